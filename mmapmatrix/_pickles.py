"""Pickles that outlive a move of the code. Never move or rename this file.

A pickle names a public class, or `rebuild` and a key of `_HOMES`, and no other code of ours. When a class
moves, change its home here. Its fields are part of the format: a new one needs a default.
"""

import dataclasses
import importlib
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

_HOMES = {
    "_io.files": "FileIdentity",
    "_table.casting": "RoundingWarner",
    "_table.side_columns": "NumberColumn TextColumn",
    "_table.moments": "Stats",
    "_table.options": "ReadOptions",
    "_table.plan": "Plan",
    "_text.reading": "Counts",
    "_text.layout": "Dialect Fields Layout",
    "_store.parts": "ConcatStore",
    "_store.parquet": "reopen_parquet",
    "_store.text": "reopen_text ChunkIndex SharedFacts IndexedFile",
    "_store.opening": "reopen_store",
    "_inspect.profile.findings": "Finding",
    "_inspect.profile.report": "Profile",
    "_inspect.profile.columns": "ColumnProfiles",
    "_inspect.summary": "Heading",
    "_view.index": "Index",
    "_store.rows": "ComposedRows RowList RowMask RowRange RowRuns",
    "_view.join_store": "JoinStore MemoryStore",
    "_view.view": "View",
    "_view.splits": "Deal DealtRows RandomRows Folding ConsecutiveParts GroupParts RandomParts",
    "_matrix.matrix": "Folds",
    "_load.features": "Inputs Spec",
    "_load.order": "Sequences",
    "_load.weighted": "ItemWeights",
    "_load.state": "Pass Position Stage",
    "torch": "Loader",
}

_RENAMED = {
    "ArrayLabels": "NumberColumn",
    "TextLabels": "TextColumn",
    "Chunks": "ChunkIndex",
    "Findings": "SharedFacts",
    "Columns": "ColumnProfiles",
    "RoundingNotice": "RoundingWarner",
}


def rebuild(name: str, fields: dict[str, Any]) -> Any:
    return _find(name)(**fields)


def pickled_as(name: str, /, **fields: Any) -> tuple[Any, ...]:
    """What `__reduce__` gives, for an object that `name(**fields)` makes again."""
    return rebuild, (name, fields)


class Portable:
    """The base of a private dataclass that is pickled. List it in `_HOMES`."""

    def __reduce__(self: Any) -> tuple[Any, ...]:
        fields = {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}
        return pickled_as(type(self).__name__, **fields)


def make_public(module: str, *classes: type) -> None:
    """Have pickles and `help` name these classes by their public module."""
    for each in classes:
        each.__module__ = module


def _find(name: str) -> Any:
    name = _RENAMED.get(name, name)
    home = next(home for home, names in _HOMES.items() if name in names.split())
    return getattr(importlib.import_module(f"mmapmatrix.{home}"), name)


# Release fad22ad pickled private names. Those whose modules are gone are served from here.


class _Record:
    """An old object that only passes its attributes on."""


def _old_store(identity: Any, key: str | None, digest: int | None = None) -> Any:
    return _find("reopen_store")(identity, key, digest)


def _old_text_rows(file: Any, findings: Any) -> Any:
    if not hasattr(findings, "today"):  # the files of one matrix share it
        names, codes = findings.vocabularies._names, findings.vocabularies._codes
        categories = {name: tuple(map(bytes.decode, texts)) for name, texts in zip(names, codes, strict=True)}
        rounding = _find("RoundingNotice")(*vars(findings.rounding).values())
        known = file.table.schema.columns, categories, findings.has_labels, findings.narrower
        findings.today = _find("Findings")(findings.dtype, *known, rounding)
    table = {name: value for name, value in vars(file.table).items() if name != "notices"}
    schema, fields = table.pop("schema"), table["fields"]
    known = (schema.columns, dict.fromkeys(schema.categorical, ()), schema.has_index, schema.index_name)
    plan = _find("Plan")(*known, fields.of_columns, fields.label, left_out=schema.left_out)
    layout = _find("Layout")(plan=plan, **table)
    return _find("IndexedFile")(file.identity, layout, file.bands, file.tally), findings.today


_OLD_NAMES: dict[str, dict[str, Any]] = {
    "_stats": {"Stats": "Stats"},
    "_store.csv": {"TextRows": _old_text_rows, "_reopen": lambda parts: _find("reopen_text")(*parts)},
    "_store.csv_bands": {"Bands": "ChunkIndex"},
    "_store.csv_index": {"Findings": _Record, "IndexedFile": _Record},
    "_store.casting": {"RoundingNotice": _Record},
    "_store.hdf5": {"_reopen": _old_store},
    "_store.labels": {"ArrayLabels": "ArrayLabels", "TextLabels": "TextLabels"},
    "_store.mapping": {"FileIdentity": "FileIdentity"},
    "_store.npy": {"_reopen": lambda identity, digest: _old_store(identity, None, digest)},
    "_store.npz": {"_reopen": _old_store},
    "_text.columns": {"Fields": "Fields", "Schema": _Record},
    "_text.options": {"ReadOptions": "ReadOptions"},
    "_text.table": {"Table": _Record},
    "_text.tally": {"Tally": "Counts"},
    "_text.vocabularies": {"Vocabularies": _Record},
    "regress._schema": {"Schema": "Inputs"},
    "torch._loader": {"Loader": "Loader", "_Pass": "Pass"},
    "torch._spec": {"Spec": "Spec"},
    "torch._state": {"Position": "Position", "Stage": "Stage"},
}


class _OldModules:
    """An importer, asked only for modules that are not there. They get no names but the pickled ones."""

    def find_spec(self, name: str, *unused: Any) -> ModuleSpec | None:
        is_old = name.startswith("mmapmatrix.") and name.partition(".")[2] in _OLD_NAMES
        return ModuleSpec(name, self) if is_old else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        """Python's own will do."""

    def exec_module(self, module: ModuleType) -> None:
        for name, today in _OLD_NAMES[module.__name__.partition(".")[2]].items():
            setattr(module, name, _find(today) if isinstance(today, str) else today)


sys.meta_path.append(_OldModules())
