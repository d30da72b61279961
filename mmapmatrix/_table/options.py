"""The options of `convert` and `open`: their checks, and the one table that gives their keywords, flags and help.

A check takes an option's name and its value, and returns the value in its one normal form.
"""

from __future__ import annotations

import codecs
import dataclasses
import operator
import re
from collections.abc import Callable, Iterable, Mapping, Set
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, TypeVar

from numpy.typing import ArrayLike

from mmapmatrix._base import Array, DType, at_least, cached_property
from mmapmatrix._base.checks import boolean, require_order
from mmapmatrix._io.names import StorageOptions
from mmapmatrix._table.casting import storable_dtype
from mmapmatrix._table.schema import storable_names

INFER: Literal["infer"] = "infer"
SPACES = r"\s+"

Column = str | int
TextsOfColumn = tuple[Column, tuple[str, ...]]
"""An item of a dict from columns to texts. As a pair it can be hashed, and JSON keeps a position apart from a name."""
_SEPARATOR_NAMES = {r"\t": "\t", "tab": "\t", r"\s": " ", " +": SPACES, r"\|": "|"}
_NEVER_BLANK = ("decimal", "quotechar", "comment")

_DIRECTIVES = "YymdjbBaAHIMSfpzZ%"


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
        raise TypeError("header is the number of one line, from 0, a list of them, or None where there is no header")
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
            raise TypeError(f"categorical gives {column!r} a list of texts, in the order of their codes, not {given!r}")
        texts = tuple(map(str, _several(given)))
        if len(set(texts)) < len(texts):
            raise ValueError(f"categorical gives {column!r} the same text twice")
        items.append((_column(name, column), texts) if texts else _column(name, column))
    return tuple(items)


def side_columns(name: str, value: Any) -> tuple[Column | tuple[Column, str], ...]:
    if not isinstance(value, Mapping):
        return columns(name, value)
    if others := [kind for kind in value.values() if kind not in (None, "text", str)]:
        raise ValueError(f"side_columns gives a column 'text', or None for the type that suits it, not {others[0]!r}")
    return tuple((_column(name, column), "text") if kind else _column(name, column) for column, kind in value.items())


def parse_dates(name: str, value: Any) -> bool | tuple[Column, ...]:
    return value if isinstance(value, bool) else columns(name, value)


def date_format(name: str, value: Any) -> str | tuple[tuple[Column, str], ...]:
    if isinstance(value, Mapping):
        return tuple((_column(name, column), str(date_format(name, text))) for column, text in value.items())
    if not isinstance(value, str):
        raise TypeError(f"date_format is a format such as '%d/%m/%Y', or a dict from columns to such, not {value!r}")
    if value in ("ISO8601", "mixed"):  # pandas' words for what is detected anyway
        return ""
    if unknown := set(re.findall("%(.?)", value)) - set(_DIRECTIVES):
        raise ValueError(f"date_format has %{min(unknown)}, but takes only {' '.join('%' + it for it in _DIRECTIVES)}")
    return value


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


# ---- The one table of options. Each field gives a keyword, a flag of the command, and the help of both.

Function = TypeVar("Function", bound=Callable[..., Any])
Transform = Callable[[Array], ArrayLike]


_Check = Callable[[str, Any], Any]


class Option(NamedTuple):
    form: str
    """How its value is typed after the flag: a key of `_cli/flags.py`'s FORMS."""
    metavar: str
    help: str
    check: _Check = lambda name, value: value
    flag: str | None = None
    """The flag's name, where it differs from the keyword."""


def _option(default: Any, *about: Any, **more: Any) -> Any:
    return field(default=default, metadata={"option": Option(*about, **more)})


def _or_none(check: _Check) -> _Check:
    return lambda name, value: None if value is None else check(name, value)


def _switch(name: str, value: Any) -> bool:
    return boolean(value, name)


# fmt: off
@dataclass(frozen=True)
class ConvertOptions:
    """What `convert` makes of the rows."""

    dtype: DType | None = _option(None, "text", "TYPE",
        "float16, float32, float64, or int or uint of 8 to 64 bits. Each value is correctly rounded, and one that "
        "does not fit is an error. By default float32 if that keeps every value, and otherwise float64.",
        _or_none(lambda name, value: storable_dtype(value)))
    like: Any = _option(None, "text", "MATRIX",
        "Take the columns, side columns and category codes of this matrix. New categories get the next codes.")
    overwrite: bool = _option(False, "flag", "", "Replace the output if it exists.", _switch)
    compression: str | None = _option(None, "text", "gzip", "gzip, for HDF5 and Parquet.")
    threads: int | None = _option(None, "integer", "N", "By default, every core that the process may use.",
        _or_none(lambda name, value: at_least(1, value, name)))
    progress: bool | None = _option(None, "switch", "", "Show a bar. By default, on a terminal and in Jupyter.",
        _or_none(_switch))
    transform: Transform | None = _option(None, "text", "MODULE:FUNCTION",
        "Maps each batch of rows to the rows to write, on many threads. It works row by row, and may change the width.",
        _or_none(function))
    columns: tuple[str, ...] | None = _option(None, "list", "A,B", "The output's column names.",
        _or_none(lambda name, value: storable_names(value)))
    client: Any = _option(None, "text", "ADDRESS", flag="scheduler",
        help="Run on this Dask cluster, whose workers share the file system. The output is then a folder of parts.")
    key: str | None = _option(None, "text", "NAME", "The array inside an HDF5 or .npz file.")
    transpose: bool = _option(False, "flag", "", "Rows become columns, and labels and names change places.",
        _switch)
    sort_by: tuple[Column, ...] | None = _option(None, "list", "A,B",
        "Sort the rows by these columns or side columns of the output: stable, rising, and missing values last.",
        _or_none(ordered_columns))
    storage_options: StorageOptions | None = _option(None, "dict", "JSON",
        'For fsspec, to reach URLs, such as {"anon": true}. They are never stored.',
        _or_none(lambda name, value: StorageOptions.of(value)))


@dataclass(frozen=True)
class ReadOptions:
    """How a table is read: pandas' options, and a few of our own. Build one with `of`."""

    sep: str = _option(INFER, "text", "TEXT", r"The separator; tab for tabs, \s+ for runs of spaces.", separator)
    header: int | tuple[int, ...] | Literal["infer"] | None = _option(INFER, "lines", "N|I,J|none",
        "The line of names, from 0, or a list of lines, whose names are joined with a point.", header)
    names: tuple[str, ...] | None = _option(None, "list", "A,B",
        "Names for the file's columns, or for the usecols.", names)
    index_col: Column | None = _option(INFER, "optional", "COLUMN|none",
        "The column of row labels. By default a first column of ids, or else the first column of times.", index_col)
    usecols: tuple[Column, ...] | Callable[[Any], Any] | None = _option(None, "list", "A,B",
        "Only these columns, by name or position. In Python, also a function of the name.", _or_none(usecols))
    """A function stays here only until `resolved`, as it could not be stored."""
    skiprows: tuple[tuple[int, int], ...] | Literal["infer"] = _option(INFER, "lines", "N|I,J",
        "Skip so many lines, or a list of lines, from 0.", skiprows)
    """Ranges of line numbers from 0, rising."""
    nrows: int | None = _option(None, "integer", "N", "Stop after so many rows.", _or_none(count))
    na_values: tuple[str | TextsOfColumn, ...] = _option((), "list or dict", "A,B",
        'Further spellings of a missing value; by column, {"age": [-1]}.', na_values)
    keep_default_na: bool = _option(True, "switch", "", "Whether an empty cell, NA, null and the like are missing.",
        _switch)
    decimal: str = _option(INFER, "text", "CHAR", "The decimal point.", lambda *given: character(*given) or ".")
    thousands: str | None = _option(None, "text", "CHAR", "The thousands separator.", character)
    quotechar: str | None = _option(INFER, "optional", "CHAR|none", "The quote.", character)
    comment: str | None = _option(INFER, "optional", "CHAR|none", "Ignore each line from this on.", character)
    encoding: str = _option("utf-8", "text", "NAME", "By default, utf-8.", encoding)
    on_bad_lines: str = _option("error", "text", "error|skip", "error, the default, or skip.", on_bad_lines)
    exclude: tuple[Column, ...] = _option((), "list", "A,B", "Leave out these columns.", columns)
    categorical: tuple[Column | TextsOfColumn, ...] = _option((), "list or dict", "A,B",
        """Store these columns as categories, even numbers. {"y": ["no", "yes"]} allows just these, in order.""",
        categorical)
    skipfooter: int | None = _option(None, "integer", "N",
        "Skip so many lines at the end of each file. 0 keeps a last row whose label is Total or the like.",
        _or_none(count))
    expand: tuple[Column, ...] = _option((), "list", "A,B",
        "Turn these columns of vectors, such as [0.1, 0.2], into the columns name.0, name.1, ... By default, those "
        "whose lengths nearly all agree.", columns)
    side_columns: tuple[Column | tuple[Column, str], ...] = _option((), "list or dict", "A,B",
        """Keep these columns beside the array, exactly. {"zip": "text"} keeps one as text.""", side_columns)
    parse_dates: bool | tuple[Column, ...] = _option((), "list or switch", "A,B|true|false",
        "These columns hold times, even if they look like 20240131. True means the row labels, and False none.",
        parse_dates)
    date_format: str | tuple[tuple[Column, str], ...] | None = _option(None, "text or dict", "FORMAT",
        "How the parse_dates are spelled, such as %d.%m.%y, or a dict of that by column.", _or_none(date_format))
    dayfirst: bool | None = _option(None, "switch", "",
        "Whether 01/02/2024 is the first of February, in a column that does not show it.", _or_none(_switch))

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> ReadOptions:
        """Check what a user passed, and put it in one form."""
        for name in given.keys() - READ_OPTIONS.keys():
            import difflib  # late, to keep `import mmapmatrix` quick

            nearest = difflib.get_close_matches(name, READ_OPTIONS, 1) or ["sep"] * (name == "delimiter")
            hint = (
                f"did you mean {nearest[0]}?"
                if nearest
                else f"the read options are {', '.join(READ_OPTIONS)}"
            )
            raise TypeError(f"there is no option {name!r}; {hint}")
        options = cls(**checked(given))
        for pair in _DISTINCT:
            first, second = (getattr(options, name) for name in pair)
            if first == second and first not in (None, INFER):
                raise ValueError(f"{pair[0]} and {pair[1]} cannot both be {first!r}")
        for name in ("quotechar", "comment") if options.sep not in (INFER, SPACES) else ():
            if (mark := getattr(options, name)) and mark in options.sep:
                raise ValueError(f"{name} cannot be {mark!r}, which is a part of sep")
        if isinstance(options.date_format, str) and options.date_format and not options.parse_dates:
            raise ValueError("date_format is for the columns of parse_dates; name them there, or give it as a dict")
        return options

    @property
    def side_column_names(self) -> tuple[Column, ...]:
        return tuple(item[0] if isinstance(item, tuple) else item for item in self.side_columns)

    @property
    def text_columns(self) -> tuple[Column, ...]:
        return tuple(item[0] for item in self.side_columns if isinstance(item, tuple))

    @property
    def date_formats(self) -> dict[Column, str]:
        """The columns that are said to hold times, each with its format, which is empty for the usual spellings."""
        common = self.date_format if isinstance(self.date_format, str) else ""
        own = dict(self.date_format) if isinstance(self.date_format, tuple) else {}
        return dict.fromkeys(self.parse_dates if isinstance(self.parse_dates, tuple) else (), common) | own

    @property
    def categorical_columns(self) -> tuple[Column, ...]:
        return tuple(item[0] if isinstance(item, tuple) else item for item in self.categorical)

    @property
    def given_categories(self) -> dict[Column, tuple[str, ...]]:
        return dict(item for item in self.categorical if isinstance(item, tuple))

    @cached_property
    def missing_everywhere(self) -> tuple[str, ...]:
        return tuple(item for item in self.na_values if isinstance(item, str))

    @property
    def missing_by_column(self) -> dict[Column, tuple[str, ...]]:
        return dict(item for item in self.na_values if isinstance(item, tuple))

    def resolved(self, columns: Iterable[Column]) -> ReadOptions:
        """These options, with a function for `usecols` replaced by the columns that it picks."""
        if not callable(self.usecols):
            return self
        return dataclasses.replace(self, usecols=tuple(filter(self.usecols, columns)))

    def changed(self) -> dict[str, Any]:
        """The options that are not at their defaults."""
        values = ((each, getattr(self, each.name)) for each in dataclasses.fields(self))
        return {each.name: value for each, value in values if value != each.default}
# fmt: on


_DISTINCT = [
    ("decimal", "thousands"),
    *((first, "quotechar") for first in ("sep", "decimal", "thousands")),
    *((first, "comment") for first in ("sep", "decimal", "thousands", "quotechar")),
]


READ_OPTIONS = {each.name: each.metadata["option"] for each in dataclasses.fields(ReadOptions)}
OPTIONS: dict[str, Option] = {
    each.name: each.metadata["option"] for each in dataclasses.fields(ConvertOptions)
} | READ_OPTIONS
OPTIONS_OF_ANY_SOURCE = (
    "usecols",
    "exclude",
    "nrows",
    "index_col",
    "categorical",
    "expand",
    "side_columns",
    "parse_dates",
    "date_format",
    "dayfirst",
)
"""The read options that are not about text."""


def checked(given: Mapping[str, Any]) -> dict[str, Any]:
    return {name: OPTIONS[name].check(name, value) for name, value in given.items()}


def with_help_of(names: Iterable[str]) -> Callable[[Function], Function]:
    """Puts the help of these options in place of `{options}` in a function's docstring."""

    def fill_in(function: Function) -> Function:
        before, _, after = (function.__doc__ or "").partition("{options}")
        indent = "\n" + before.rpartition("\n")[2]
        function.__doc__ = before + indent.join(f"{name}: {OPTIONS[name].help}" for name in names) + after
        return function

    return fill_in
