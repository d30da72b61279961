"""Checking the value of a read option, and putting it in one form. Each function takes the name and the value."""

import codecs
import operator
import re
from collections.abc import Callable, Iterable, Mapping, Set
from typing import Any, Literal

from mmapmatrix._base import at_least
from mmapmatrix._base.checks import require_order

INFER: Literal["infer"] = "infer"
SPACES = r"\s+"

Column = str | int
TextsOfColumn = tuple[Column, tuple[str, ...]]
"""An item of a dict. As a pair it can be hashed, and JSON keeps a position apart from a name."""
_SEPARATOR_NAMES = {r"\t": "\t", "tab": "\t", r"\s": " ", " +": SPACES, r"\|": "|"}
_NEVER_BLANK = ("decimal", "quotechar", "comment")


def character(name: str, value: Any) -> str | None:
    if value is None or (value == INFER and name != "thousands"):
        return value  # type: ignore[no-any-return]
    is_ascii = isinstance(value, str) and len(value) == 1 and value.isascii()
    if not is_ascii or value.isalnum() or value in "+-\r\n\0" or (value in " \t" and name in _NEVER_BLANK):
        raise ValueError(f"{name} is one ASCII character that is no letter, digit or sign, not {value!r}")
    return str(value)


def separator(name: str, value: Any) -> str:
    value = _SEPARATOR_NAMES.get(value, value)
    if value in (SPACES, INFER):
        return str(value)
    if not isinstance(value, str) or (len(value) < 2 and value.isascii()):
        return character(name, value) or INFER
    if value.isalpha() or re.search(r"[\d\r\n\0\\+]|^\[.*\]$|^-|-$", value):
        raise ValueError(
            "sep is the separator's own characters, such as ';' or '::', or r'\\s+' for runs of spaces; "
            f"it is no word or pattern and holds no part of a number, so it cannot be {value!r}"
        )
    return value


def count(name: str, value: Any) -> int:
    return at_least(0, value, name)


def header(name: str, value: Any) -> Any:
    if isinstance(value, bool):
        raise TypeError(
            "header is the number of one line, from 0, a list of them, or None where there is no header"
        )
    if isinstance(value, str) or not isinstance(value, Iterable):
        return value if value in (None, INFER) else count(name, value)
    lines = tuple(count(name, line) for line in value)
    if not lines or len(set(lines)) < len(lines):
        raise ValueError(f"header lists one or more lines, each once, not {list(lines)}")
    return lines if len(lines) > 1 else lines[0]


def skiprows(name: str, value: Any) -> Any:
    if isinstance(value, str) and value == INFER:
        return value
    if isinstance(value, range) and value.step == 1:
        return ((count(name, value.start), value.stop),) if value else ()
    if isinstance(value, Iterable):
        return tuple((line, line + 1) for line in sorted({count(name, line) for line in value}))
    return ((0, count(name, value)),) if value else ()


def _column(name: str, value: Any) -> Column:
    if isinstance(value, str):
        return str(value)
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise TypeError(f"{name} takes column names or positions, not {value!r}")
    return operator.index(value)


def _several(value: Any) -> tuple[Any, ...]:
    if value is None:
        return ()
    return tuple(value) if isinstance(value, Iterable) and not isinstance(value, str) else (value,)


def columns(name: str, value: Any) -> tuple[Column, ...]:
    return tuple(_column(name, item) for item in _several(value))


def ordered_columns(name: str, value: Any) -> tuple[Column, ...]:
    require_order(value, name)
    return columns(name, value)


def usecols(name: str, value: Any) -> tuple[Column, ...] | Callable[[Any], Any]:
    return value if callable(value) else columns(name, value)


def categorical(name: str, value: Any) -> tuple[Column | TextsOfColumn, ...]:
    if not isinstance(value, Mapping):
        return columns(name, value)
    items: list[Column | TextsOfColumn] = []
    for column, given in value.items():
        if given is not None and (isinstance(given, str | Set) or not isinstance(given, Iterable)):
            raise TypeError(
                f"categorical gives {column!r} a list of texts, in the order of their codes, not {given!r}"
            )
        texts = tuple(map(str, _several(given)))
        if len(set(texts)) < len(texts):
            raise ValueError(f"categorical gives {column!r} the same text twice")
        items.append((_column(name, column), texts) if texts else _column(name, column))
    return tuple(items)


def index_col(name: str, value: Any) -> Column | None:
    given = () if value is False else columns(name, value)
    if len(given) > 1:
        raise ValueError("index_col takes one column")
    return given[0] if given else None


def names(name: str, value: Any) -> tuple[str, ...] | None:
    require_order(value, name)
    given = tuple(map(str, _several(value)))
    if len(set(given)) < len(given):
        raise ValueError("names has a name twice")
    return given or None


def na_values(name: str, value: Any) -> tuple[str | TextsOfColumn, ...]:
    if isinstance(value, Mapping):
        return tuple((_column(name, column), _spellings(values)) for column, values in value.items())
    return _spellings(value)


def _spellings(value: Any) -> tuple[str, ...]:
    return tuple(sorted({str(item).strip() for item in _several(value)}))


def encoding(name: str, value: Any) -> str:
    try:
        "a".encode(value or "utf-8")
    except LookupError:
        raise ValueError(f"there is no text encoding {value!r}") from None
    return codecs.lookup(value or "utf-8").name.removesuffix("-sig")


def on_bad_lines(name: str, value: Any) -> str:
    if value not in ("error", "skip", "warn"):
        raise ValueError(f"on_bad_lines is 'error' or 'skip', not {value!r}")
    return "error" if value == "error" else "skip"  # skipping always warns


def function(name: str, value: Any) -> Any:
    if not callable(value):
        raise TypeError(f"{name} is a function from an array of rows to an array of rows")
    return value
