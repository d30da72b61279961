"""The read options."""

import codecs
import dataclasses
import difflib
import operator
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

INFER: Literal["infer"] = "infer"
SPACES = r"\s+"

Column = str | int
_SEPARATOR_NAMES = {r"\t": "\t", "tab": "\t", r"\s": " ", " +": SPACES, r"\|": "|"}


@dataclass(frozen=True)
class ReadOptions:
    """pandas' names and meanings, with `exclude` and `categorical`. Build one with `of`."""

    sep: str = INFER
    header: int | Literal["infer"] | None = INFER
    names: tuple[str, ...] | None = None
    index_col: Column | None = INFER
    usecols: tuple[Column, ...] | None = None
    skiprows: tuple[tuple[int, int], ...] | Literal["infer"] = INFER
    """Ranges of line numbers from 0, rising."""
    nrows: int | None = None
    na_values: tuple[str, ...] = ()
    keep_default_na: bool = True
    decimal: str = INFER
    thousands: str | None = None
    quotechar: str | None = INFER
    comment: str | None = INFER
    encoding: str = "utf-8"
    on_bad_lines: Literal["error", "skip"] = "error"
    exclude: tuple[Column, ...] = ()
    categorical: tuple[Column, ...] = ()

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> "ReadOptions":
        """Check what a user passed, and put it in one form."""
        for name in given:
            if name not in _CHECKS:
                nearest = difflib.get_close_matches(name, _CHECKS, 1) or ["sep"] * (name == "delimiter")
                hint = (
                    f"did you mean {nearest[0]}?" if nearest else f"the read options are {', '.join(_CHECKS)}"
                )
                raise TypeError(f"there is no option {name!r}; {hint}")
        options = cls(**{name: _CHECKS[name](name, value) for name, value in given.items()})
        for pair in _DISTINCT:
            first, second = (getattr(options, name) for name in pair)
            if first == second and first not in (None, INFER):
                raise ValueError(f"{pair[0]} and {pair[1]} cannot both be {first!r}")
        return options

    def changed(self) -> dict[str, Any]:
        """The options that are not at their defaults."""
        values = ((field, getattr(self, field.name)) for field in dataclasses.fields(self))
        return {field.name: value for field, value in values if value != field.default}


def _character(name: str, value: Any) -> str | None:
    if value is None or (value == INFER and name != "thousands"):
        return value  # type: ignore[no-any-return]
    is_ascii = isinstance(value, str) and len(value) == 1 and value.isascii()
    if not is_ascii or value.isalnum() or value in "+-\r\n\0" or (value in " \t" and name in _NEVER_BLANK):
        raise ValueError(f"{name} is one ASCII character that is no letter, digit or sign, not {value!r}")
    return str(value)


def _separator(name: str, value: Any) -> str:
    value = _SEPARATOR_NAMES.get(value, value)
    return SPACES if value == SPACES else _character(name, value) or INFER


def _count(name: str, value: Any) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise TypeError(f"{name} takes a whole number, not {value!r}")
    if value < 0:
        raise ValueError(f"{name} cannot be negative")
    return operator.index(value)


def _header(name: str, value: Any) -> Any:
    if isinstance(value, bool | list | tuple):
        raise TypeError("header is the number of one line, from 0, or None where there is no header")
    return value if value in (None, INFER) else _count(name, value)


def _skiprows(name: str, value: Any) -> Any:
    if isinstance(value, str) and value == INFER:
        return value
    if isinstance(value, range) and value.step == 1:
        return ((_count(name, value.start), value.stop),) if value else ()
    if isinstance(value, Iterable):
        return tuple((line, line + 1) for line in sorted({_count(name, line) for line in value}))
    return ((0, _count(name, value)),) if value else ()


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


def _columns(name: str, value: Any) -> tuple[Column, ...]:
    return tuple(_column(name, item) for item in _several(value))


def _index_col(name: str, value: Any) -> Column | None:
    columns = () if value is False else _columns(name, value)
    if len(columns) > 1:
        raise ValueError("index_col takes one column")
    return columns[0] if columns else None


def _names(name: str, value: Any) -> tuple[str, ...] | None:
    names = tuple(map(str, _several(value)))
    if len(set(names)) < len(names):
        raise ValueError("names has a name twice")
    return names or None


def _na_values(name: str, value: Any) -> tuple[str, ...]:
    if isinstance(value, Mapping):
        raise TypeError("na_values is one list for all columns, not a dict")
    return tuple(sorted({str(item).strip() for item in _several(value)}))


def _encoding(name: str, value: Any) -> str:
    try:
        "a".encode(value or "utf-8")
    except LookupError:
        raise ValueError(f"there is no text encoding {value!r}") from None
    return codecs.lookup(value or "utf-8").name.removesuffix("-sig")


def _on_bad_lines(name: str, value: Any) -> str:
    if value not in ("error", "skip", "warn"):
        raise ValueError(f"on_bad_lines is 'error' or 'skip', not {value!r}")
    return "error" if value == "error" else "skip"  # skipping always warns


_NEVER_BLANK = ("decimal", "quotechar", "comment")
_DISTINCT = [
    ("decimal", "thousands"),
    *((first, "quotechar") for first in ("sep", "decimal", "thousands")),
    *((first, "comment") for first in ("sep", "decimal", "thousands", "quotechar")),
]
_CHECKS: dict[str, Any] = {
    "sep": _separator,
    "header": _header,
    "names": _names,
    "index_col": _index_col,
    "usecols": lambda name, value: None if value is None else _columns(name, value),
    "skiprows": _skiprows,
    "nrows": lambda name, value: None if value is None else _count(name, value),
    "na_values": _na_values,
    "keep_default_na": lambda name, value: bool(value),
    "decimal": lambda name, value: _character(name, value) or ".",
    "thousands": _character,
    "quotechar": _character,
    "comment": _character,
    "encoding": _encoding,
    "on_bad_lines": _on_bad_lines,
    "exclude": _columns,
    "categorical": _columns,
}
