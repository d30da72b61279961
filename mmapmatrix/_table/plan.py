"""What a source offers the column planner, and the plan that it gets back."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from mmapmatrix._base import DType, counted, quoted, unknown_column
from mmapmatrix._pickles import Portable
from mmapmatrix._table.option_checks import Column
from mmapmatrix._table.schema import MAX_COLUMNS, Schema

TOO_WIDE = f"the table has over {MAX_COLUMNS:,} columns, which is the limit"


@dataclass(frozen=True, kw_only=True)
class Offer(Schema):
    """What a source has. `has_labels` is about labels of its own, which are not among `columns`."""

    where: str
    """The file, for messages."""
    unusable: Mapping[str, str] = field(default_factory=dict)
    """The columns that hold neither numbers nor categories, with their types."""
    texts: Collection[str] = ()
    """The columns that hold words, which become categories only on request."""
    dtype: DType | None = None
    """That of all the columns, if they have one that can be stored."""
    is_named: bool = True
    """Without a header, options can give only positions."""
    vectors: Mapping[str, int] = field(default_factory=dict)
    """The columns whose cells hold several numbers, with how many."""
    only_as_vectors: Collection[str] = ()
    """Those of them that are expanded unasked, as they cannot pass for text."""

    def position_of(self, column: Column) -> int:
        return position_of(column, self.by_name if self.is_named else {}, len(self.columns))


class Vector(NamedTuple):
    """Of `length` elements, `elements[i]` goes to the output's column `columns[i]`."""

    length: int
    elements: list[int]
    columns: list[int]


@dataclass(frozen=True)
class Plan(Schema, Portable):
    """The output's columns. `places` and `label` are positions among the source's."""

    places: tuple[int, ...]
    label: int | None
    """None where the labels, if any, are the source's own."""
    is_fixed: bool = False
    """Whether `categories` are those of `like`, and so cannot grow."""
    left_out: tuple[str, ...] = ()
    unasked: tuple[str, ...] = ()
    """The columns that get new categories although no option asked for it."""
    given: tuple[str, ...] = ()
    """The columns whose categories were listed in `categorical`."""
    elements: tuple[int | None, ...] = ()
    """For each column, which element of the vector at its place it is. Empty where nothing is expanded."""
    lengths: tuple[tuple[int, int], ...] = ()
    """The place and the length of each vector that is expanded."""

    @property
    def vectors(self) -> dict[int, Vector]:
        """By place."""
        vectors = {place: Vector(length, [], []) for place, length in self.lengths}
        for column, element in enumerate(self.elements):
            if element is not None:
                vectors[self.places[column]].elements.append(element)
                vectors[self.places[column]].columns.append(column)
        return vectors


class PlanRefusal(ValueError):
    """The source lacks what is wanted. Its `args` are the file and the reason."""

    def __str__(self) -> str:
        return ": ".join(self.args)


def position_of(column: Column, by_name: dict[str, int], width: int) -> int:
    """A name, a position, or a position in digits, as a command line gives it."""
    if isinstance(column, str):
        if column in by_name:
            return by_name[column]
        if not (column.isascii() and column.removeprefix("-").isdigit()):
            hint = f"there is no column {quoted(column)}: the table has no header, so give positions or names"
            raise ValueError(unknown_column(column, by_name) if by_name else hint)
    if not -width <= int(column) < width:
        raise ValueError(f"there is no column at position {column}: the table has {counted(width, 'column')}")
    return int(column) % width
