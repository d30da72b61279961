"""The keys of a Hive folder: columns whose values stand in the names of its subfolders, as in `year=2024/town=Ulm/`."""

import re
from collections.abc import Iterable
from contextlib import suppress
from decimal import Decimal
from typing import Any

import pyarrow as pa

from mmapmatrix._io.names import hive_keys

_INTEGER, _DATE = r"-?\d+", r"\d{4}-\d\d-\d\d"
_SPELLINGS = {
    _INTEGER: pa.int64(),
    rf"{_INTEGER}(\.\d+)?([eE][-+]?\d+)?": pa.float64(),
    _DATE: pa.date32(),
    rf"{_DATE}[ T][\d:.]+": pa.timestamp("us"),
}


def key_types(paths: Iterable[str]) -> dict[str, Any]:
    """The Arrow type of each key: numbers, dates or times where all its values are such, and otherwise categories."""
    values: dict[str, set[str]] = {}
    for name, value in (item for path in paths for item in hive_keys(path).items()):
        values.setdefault(name, set()).update([value] if value else [])
    return {name: _type_of(texts) for name, texts in values.items()}


def _type_of(texts: set[str]) -> Any:
    """A type is taken only if it keeps every digit, and keeps the values apart, as it would not `7` and `007`."""
    for spelling, kind in _SPELLINGS.items():
        if all(re.fullmatch(spelling, text, re.ASCII) for text in texts):
            with suppress(pa.ArrowInvalid):
                values = pa.array(list(texts), pa.string()).cast(kind)
                is_exact = kind != pa.float64() or all(Decimal(it) == Decimal(repr(float(it))) for it in texts)
                if is_exact and len(values.unique()) == len(texts):
                    return kind
            break
    return pa.dictionary(pa.int32(), pa.string())


def key_column(value: str | None, kind: Any, rows: int) -> Any:
    if value is None:
        return pa.nulls(rows)
    if pa.types.is_dictionary(kind):
        return pa.repeat(value, 1).dictionary_encode().take(pa.repeat(0, rows))
    return pa.repeat(pa.scalar(value).cast(kind), rows)
