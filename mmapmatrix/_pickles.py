"""The migration of earlier releases' pickles to the saved forms of `_saving.py`. Those pickles name this module.

Release 9b27066 pickled each private object as `rebuild(its class, its fields)`, and public ones with their private
attributes. Of release fad22ad's pickles, those of the regressors still load.
"""

import sys
from types import ModuleType
from typing import Any

import numpy as np

from mmapmatrix._saving import FORM_KEY, FORMS, pickled_state, restored

# fmt: off
_FORMS = {saved_class.partition(":")[2]: form for form, (saved_class, _, _) in FORMS.items()} | {
    "reopen_store": "file", "reopen_parquet": "parquet", "reopen_text": "text", "Findings": "text facts",
    "Chunks": "text chunks", "RoundingNotice": "rounding", "ArrayLabels": "numbers", "TextLabels": "texts",
    "Columns": "column profiles", "Inputs": "spec",
}
# fmt: on
_FIELDS = {
    ("reopen_text", "findings"): "facts",
    ("Findings", "narrow_kind"): "label_type",
    ("RoundingNotice", "notices"): "count",
}


def rebuild(name: str, fields: dict[str, Any]) -> Any:
    fields = {_FIELDS.get((name, field), field): value for field, value in fields.items()}
    if name in ("Finding", "Folds", "Index", "Profile"):
        return getattr(sys.modules["mmapmatrix"], name)(**{k: v for k, v in fields.items() if k != "face"})
    if name == "Inputs":
        target = fields["targets"][0] if fields["has_one_target"] else fields["targets"]
        fields = {
            "features": fields["features"],
            "target": target,
            "categories": fields["vocabularies"],
            "one_hot": True,
        } | {"target": fields["targets"][0] if fields["has_one_target"] else fields["targets"]}
    elif name == "Spec":
        fields |= {
            key: np.array(fields[key]) for key in fields if key.endswith(("fill", "mean", "scale")) and fields[key]
        }
        fields |= {key: tuple(fields[key]) for key in ("features", "target") if isinstance(fields[key], list)}
        fields["categories"] = {column: tuple(texts) for column, texts in fields["categories"].items()}
    return restored({FORM_KEY: _FORMS[name], **fields})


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
