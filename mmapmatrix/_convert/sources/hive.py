"""The keys of a Hive folder: columns whose values stand in the names of its subfolders, as in `year=2024/town=Ulm/`."""

import datetime
import re
from collections.abc import Iterable
from itertools import takewhile
from typing import Any
from urllib.parse import unquote

import pyarrow as pa

from mmapmatrix._io.names import HIVE_KEY, source_name

_NULL = "__HIVE_DEFAULT_PARTITION__"


def keys_of(path: str) -> dict[str, str | None]:
    """The keys of the folders just above a file, from the outermost."""
    folders = takewhile(HIVE_KEY.fullmatch, reversed(source_name(path).split("/")[:-1]))
    pairs = [folder.split("=", 1) for folder in folders]
    return {unquote(name): None if value in (_NULL, "") else unquote(value) for name, value in reversed(pairs)}


def key_types(paths: Iterable[str]) -> dict[str, Any]:
    """The Arrow type of each key: integers or dates where all its values are such, and otherwise categories."""
    values: dict[str, set[str]] = {}
    for name, value in (item for path in paths for item in keys_of(path).items()):
        values.setdefault(name, set()).update([value] if value else [])
    return {name: _type_of(texts) for name, texts in values.items()}


def _type_of(texts: set[str]) -> Any:
    if all(re.fullmatch(r"-?\d{1,18}", text, re.ASCII) for text in texts):
        return pa.int64()
    try:
        is_date = all(str(datetime.date.fromisoformat(text)) == text for text in texts)
    except ValueError:
        is_date = False
    return pa.date32() if is_date else pa.dictionary(pa.int32(), pa.string())


def key_column(value: str | None, kind: Any, rows: int) -> Any:
    if value is None:
        return pa.nulls(rows)
    if pa.types.is_dictionary(kind):
        return pa.repeat(value, 1).dictionary_encode().take(pa.repeat(0, rows))
    return pa.repeat(pa.scalar(int(value) if kind == pa.int64() else datetime.date.fromisoformat(value), kind), rows)
