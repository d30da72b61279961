"""The migration of earlier releases' pickles to the saved forms of `_saving.py`. Those pickles name this module.

Release 9b27066 pickled each private object as `rebuild(its class, its fields)`, and public ones with their private
attributes. Of release fad22ad's pickles, those of the regressors still load.
"""

import sys
from dataclasses import replace
from types import ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from mmapmatrix._saving import FORM_KEY, FORMS, pickled_state, restored

# fmt: off
_FORMS = {saved_class.partition(":")[2]: form for form, (saved_class, _, _) in FORMS.items()} | {
    "reopen_store": "file", "reopen_parquet": "parquet", "reopen_text": "text",
    "Chunks": "text chunks", "RoundingNotice": "rounding", "ArrayLabels": "numbers", "TextLabels": "texts",
    "Columns": "column profiles", "Inputs": "spec",
}
# fmt: on
_FIELDS = {
    ("reopen_text", "findings"): "facts",
    ("RoundingNotice", "notices"): "count",
}

_LABEL_TYPES = [("i8", None), ("M8[us]", None), ("M8[us]", "UTC"), ("M8[ns]", None), ("M8[ns]", "UTC")]


def rebuild(name: str, fields: dict[str, Any]) -> Any:
    fields = {_FIELDS.get((name, field), field): value for field, value in fields.items()}
    if name == "Index":
        fields["labels"].type = replace(fields["labels"].type, is_unmarked=True)
    if name in ("Finding", "Folds", "Index", "Profile"):
        return getattr(sys.modules["mmapmatrix"], name)(**{k: v for k, v in fields.items() if k != "face"})
    if name in ("Plan", "Fields", "Layout", "Findings"):  # they are complete only together, in `reopen_text`
        return SimpleNamespace(**fields)
    if name == "Counts":
        fields = {key: value for key, value in fields.items() if key not in ("unseen", "summary_row", "footer")}
    elif name == "ReadOptions":
        fields["skipfooter"] = fields.get("skipfooter") or None
    if name == "IndexedFile":
        return fields
    if name == "reopen_text":
        fields = _text_store(fields["file"], fields["facts"])
    elif name == "reopen_parquet":
        fields["about"] = {**fields["about"], "sides": [(None, 0, False)] * fields.pop("has_labels")}
    elif name == "Inputs":
        target = fields["targets"][0] if fields["has_one_target"] else fields["targets"]
        fields = {
            "features": fields["features"],
            "target": target,
            "categories": fields["vocabularies"],
            "one_hot": True,
        }
    elif name == "Spec":
        fields |= {
            key: np.array(fields[key]) for key in fields if key.endswith(("fill", "mean", "scale")) and fields[key]
        }
        fields |= {key: tuple(fields[key]) for key in ("features", "target") if isinstance(fields[key], list)}
        fields["categories"] = {column: tuple(texts) for column, texts in fields["categories"].items()}
        fields["refuses_missing"] = fields["fill"] is not None
    return restored({FORM_KEY: _FORMS[name], **fields})


def _text_store(file: dict[str, Any], facts: SimpleNamespace) -> dict[str, Any]:
    """The fields of a table of text that was opened in place. It had one side column at most, its labels."""

    def made(form: str, **fields: Any) -> Any:
        return restored({FORM_KEY: form, **fields})

    layout, old, fields = file["layout"], file["layout"].plan, file["layout"].fields
    dtype, zone = (object, None) if facts.narrow_kind is None else _LABEL_TYPES[facts.narrow_kind]
    label_type = made("side type", dtype=np.dtype(dtype), zone=zone, is_unmarked=True)
    labels = (made("side", key=None, type=label_type),) * facts.has_labels
    # The places of a plan are now the fields of the first file, and here each file stands for itself.
    field_of = dict(zip(old.places, fields.of_columns, strict=True))
    plan = made(
        "plan",
        **{
            name: getattr(old, name)
            for name in ("columns", "categories", "index_name", "left_out", "given", "elements")
        },
        sides=labels,
        ordered=tuple(old.categories),
        places=fields.of_columns,
        side_places=(fields.label,) * facts.has_labels,
        verbatim_places=(fields.label,) * facts.has_labels,
        lengths=tuple((field_of[place], length) for place, length in old.lengths),
    )
    fields = made(
        "fields", **{name: getattr(fields, name) for name in ("names", "usual_count", "most_count", "missing")}
    )
    layout = made("layout", **{**vars(layout), "plan": plan, "fields": fields})
    shared = {name: getattr(facts, name) for name in ("dtype", "columns", "categories", "rounding")}
    return {
        "file": made("text file", **{**file, "layout": layout}),
        "facts": made("text facts", **shared, with_gaps=()),
    }


def upgraded_state(attributes: dict[str, Any], fields: list[str]) -> dict[str, Any]:
    """The state of a dataset, a loader, a sampler or a regressor, from its attributes in either release."""
    if (columns := attributes.pop("_schema", None)) is not None:
        attributes["_spec"] = rebuild("Inputs", vars(columns)) if isinstance(columns, Schema) else columns
    if "coef_" in attributes and "alphas_" not in attributes:  # fad22ad had no folds
        alpha = float(attributes["alpha"])
        attributes |= {"alpha_": alpha, "alphas_": np.array([alpha]), "mse_path_": np.empty((1, 0))}
    private = {name: attributes.pop(f"_{name}") for name in fields if f"_{name}" in attributes}
    return {**pickled_state(**private), "attributes": attributes}


class Schema:
    """Stands in for the class in which fad22ad pickled a regressor's columns."""


def alias_module(name: str, *classes: type) -> None:
    """Let fad22ad's pickles find these classes in a module that is gone."""
    sys.modules[name] = ModuleType(name)
    vars(sys.modules[name]).update({each.__name__: each for each in classes})
