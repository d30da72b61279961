"""The one table of options. Each field gives a keyword, a flag of the command, and the help of both."""

import dataclasses
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, TypeVar

from numpy.typing import ArrayLike

from mmapmatrix._base import Array, DType
from mmapmatrix._base.checks import boolean, count_from
from mmapmatrix._io.names import StorageOptions
from mmapmatrix._pickles import Portable
from mmapmatrix._table import option_checks as check
from mmapmatrix._table.casting import storable_dtype
from mmapmatrix._table.option_checks import INFER, SPACES, Column, TextsOfColumn
from mmapmatrix._table.schema import storable_names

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
    """Where it differs from the keyword."""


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
        "does not fit is an error. By default float32; a matrix written to .csv or .parquet keeps its own.",
        _or_none(lambda name, value: storable_dtype(value)))
    like: Any = _option(None, "text", "MATRIX", "Take the columns, their order and the category codes of this matrix.")
    overwrite: bool = _option(False, "flag", "", "Replace the output if it exists.", _switch)
    compression: str | None = _option(None, "text", "gzip", "gzip, for HDF5 and Parquet.")
    threads: int | None = _option(None, "integer", "N", "By default, every core that the process may use.",
        _or_none(lambda name, value: count_from(1, value, name)))
    progress: bool | None = _option(None, "switch", "", "Show a bar. By default, on a terminal and in Jupyter.",
        _or_none(_switch))
    transform: Transform | None = _option(None, "text", "MODULE:FUNCTION",
        "Maps each batch of rows, on many threads. It may drop rows or change the width.", _or_none(check.function))
    columns: tuple[str, ...] | None = _option(None, "list", "A,B", "The output's column names.",
        _or_none(lambda name, value: storable_names(value)))
    client: Any = _option(None, "text", "ADDRESS", flag="scheduler",
        help="Run on this Dask cluster, whose workers share the file system. The output is then a folder of parts.")
    key: str | None = _option(None, "text", "NAME", "The array inside an HDF5 or .npz file.")
    transpose: bool = _option(False, "flag", "", "Rows become columns, and labels and names change places.",
        _switch)
    sort_by: tuple[Column, ...] | None = _option(None, "list", "A,B",
        "Sort the rows by these columns of the output, or by the labels' name: stable, rising, and NaN last.",
        _or_none(check.ordered_columns))
    storage_options: StorageOptions | None = _option(None, "dict", "JSON",
        'For fsspec, to reach URLs, such as {"anon": true}. They are never stored.',
        _or_none(lambda name, value: StorageOptions.of(value)))


@dataclass(frozen=True)
class ReadOptions(Portable):
    """pandas' names and meanings, with `exclude`, `categorical` and `expand`. Build one with `of`."""

    sep: str = _option(INFER, "text", "TEXT", r"The separator; tab for tabs, \s+ for runs of spaces.", check.separator)
    header: int | tuple[int, ...] | Literal["infer"] | None = _option(INFER, "lines", "N|I,J|none",
        "The line of names, from 0, or a list of lines, whose names are joined with a point.", check.header)
    names: tuple[str, ...] | None = _option(None, "list", "A,B",
        "Names for the file's columns, or for the usecols.", check.names)
    index_col: Column | None = _option(INFER, "optional", "COLUMN|none", "The column of row labels.", check.index_col)
    usecols: tuple[Column, ...] | Callable[[Any], Any] | None = _option(None, "list", "A,B",
        "Only these columns, by name or position. In Python, also a function of the name.", _or_none(check.usecols))
    """A function stays only until `resolved`, as it could not be stored."""
    skiprows: tuple[tuple[int, int], ...] | Literal["infer"] = _option(INFER, "lines", "N|I,J",
        "Skip so many lines, or a list of lines, from 0.", check.skiprows)
    """Ranges of line numbers from 0, rising."""
    nrows: int | None = _option(None, "integer", "N", "Stop after so many rows.", _or_none(check.count))
    na_values: tuple[str | TextsOfColumn, ...] = _option((), "list or dict", "A,B",
        'Further spellings of a missing value; by column, {"age": [-1]}.', check.na_values)
    keep_default_na: bool = _option(True, "switch", "", "Whether an empty cell, NA, null and the like are missing.",
        _switch)
    decimal: str = _option(INFER, "text", "CHAR", "The decimal point.", lambda *given: check.character(*given) or ".")
    thousands: str | None = _option(None, "text", "CHAR", "The thousands separator.", check.character)
    quotechar: str | None = _option(INFER, "optional", "CHAR|none", "The quote.", check.character)
    comment: str | None = _option(INFER, "optional", "CHAR|none", "Ignore each line from this on.", check.character)
    encoding: str = _option("utf-8", "text", "NAME", "By default, utf-8.", check.encoding)
    on_bad_lines: str = _option("error", "text", "error|skip", "error, the default, or skip.", check.on_bad_lines)
    exclude: tuple[Column, ...] = _option((), "list", "A,B", "Leave out these columns.", check.columns)
    categorical: tuple[Column | TextsOfColumn, ...] = _option((), "list or dict", "A,B",
        """Turn these columns' text into codes. {"y": ["no", "yes"]} allows just these, in order.""",
        check.categorical)
    skipfooter: int = _option(0, "integer", "N", "Skip so many lines at the end of each file.", check.count)
    expand: tuple[Column, ...] = _option((), "list", "A,B",
        "Turn these columns of vectors, such as [0.1, 0.2], into the columns name.0, name.1, ...", check.columns)

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> "ReadOptions":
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
        return options

    @property
    def categorical_columns(self) -> tuple[Column, ...]:
        return tuple(item[0] if isinstance(item, tuple) else item for item in self.categorical)

    @property
    def named_columns(self) -> set[Column]:
        """Those that `categorical` or `usecols` ask for."""
        return {*self.categorical_columns, *(self.usecols if isinstance(self.usecols, tuple) else ())}

    @property
    def given_categories(self) -> dict[Column, tuple[str, ...]]:
        return dict(item for item in self.categorical if isinstance(item, tuple))

    @property
    def missing_everywhere(self) -> tuple[str, ...]:
        return tuple(item for item in self.na_values if isinstance(item, str))

    @property
    def missing_by_column(self) -> dict[Column, tuple[str, ...]]:
        return dict(item for item in self.na_values if isinstance(item, tuple))

    def resolved(self, columns: Iterable[Column]) -> "ReadOptions":
        """With the columns that a function for `usecols` picks, in its place."""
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
OPTIONS_OF_ANY_SOURCE = ("usecols", "exclude", "nrows", "index_col", "categorical", "expand")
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
