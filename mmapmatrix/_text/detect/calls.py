"""Advice as a whole call, for Python and for the command line."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from mmapmatrix._base import DType
from mmapmatrix._io.names import source_name
from mmapmatrix._table.options import ReadOptions

_MOST_PATHS = 3
_ABOUT_LINES = {"skiprows", "nrows", "skipfooter", "header"}


class Variable(str):
    """An argument that has no spelling, and is shown by its name."""

    def __repr__(self) -> str:
        return str(self)


@dataclass(frozen=True)
class Call:
    """All but the read options."""

    function: str
    paths: Sequence[str] | Variable
    out: str | None
    keywords: Mapping[str, Any]

    @classmethod
    def of_open(cls, paths: Sequence[str], dtype: DType) -> "Call":
        return cls("open", paths, None, {} if dtype == "float32" else {"dtype": str(dtype)})

    def note_on(self, error: Exception, path: str, options: ReadOptions, changes: Mapping[str, Any]) -> None:
        """A note, so that the message is the same however the file was read."""
        is_one_of_several = isinstance(self.paths, Variable) or len(self.paths) > 1
        only_file = (
            path if is_one_of_several and changes.keys() & _ABOUT_LINES else None
        )  # other files have other lines
        arguments = [repr(only_file or self._source()), *([] if self.out is None else [repr(self.out)])]
        keywords = spelled({**self.keywords, **as_passed(options), **changes})
        error.add_note(f"The whole call: mmapmatrix.{self.function}({', '.join(arguments)}, {keywords})")
        vars(error)["_advice"] = dict(changes), only_file

    def _source(self) -> Any:
        if isinstance(self.paths, Variable) or len(self.paths) > _MOST_PATHS:
            return Variable("source")
        names = list(map(source_name, self.paths))
        return names if len(names) > 1 else names[0]


def advice_in(error: Exception) -> tuple[dict[str, Any], str | None] | None:
    """The options that were advised, and the file if they are for that one alone."""
    return vars(error).get("_advice")


def spelled(options: Mapping[str, Any]) -> str:
    return ", ".join(f"{name}={value!r}" for name, value in options.items())


def as_passed(options: ReadOptions) -> dict[str, Any]:
    """The keyword arguments that `ReadOptions.of` makes these of."""
    passed = {
        name: list(value) if isinstance(value, tuple) else value for name, value in options.changed().items()
    }
    if options.missing_by_column:
        passed["na_values"] = {column: list(texts) for column, texts in options.missing_by_column.items()}
    if given := options.given_categories:
        passed["categorical"] = {
            it: list(given[it]) if it in given else None for it in options.categorical_columns
        }
    if (ranges := passed.get("skiprows")) is not None:
        lines = range(*ranges[0]) if len(ranges) == 1 else [line for pair in ranges for line in range(*pair)]
        is_count = not lines or (lines[0] == 0 and lines[-1] == len(lines) - 1)
        passed["skiprows"] = len(lines) if is_count else lines if len(lines) > 1 else list(lines)
    return passed
