"""What a table's columns are, whatever holds its rows."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from mmapmatrix._base import DType, cached_property, quoted
from mmapmatrix._table.side_columns import SideKey, SideType

MAX_COLUMNS = 2_000_000
_MAX_NAME_LENGTH = 1024


class Side(NamedTuple):
    key: SideKey
    type: SideType
    position: int = 0
    """How many columns of the array stand before it."""


@dataclass(frozen=True)
class Schema:
    columns: tuple[str, ...]
    categories: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """For each categorical column, the texts of its codes. Empty where only reading the rows will show them."""
    sides: tuple[Side, ...] = ()
    """The side columns in their order, the row labels among them."""
    index_name: str | None = None
    units: Mapping[str, str] = field(default_factory=dict)
    """The unit or currency that the amounts of a column had."""
    dtype: DType | None = None
    ordered: Collection[str] = ()
    """The categorical columns whose texts are listed in their order. The others have their natural order."""
    numeric: Collection[str] = ()
    """The categorical columns that were not text in their source. A DataFrame gets the numbers that they spell."""

    @property
    def has_labels(self) -> bool:
        return any(side.key is None for side in self.sides)

    @cached_property
    def by_name(self) -> dict[str, int]:
        """Each column's position. It is made only when needed, as it takes a while for a wide table."""
        return positions_by_name(self.columns)

    @cached_property
    def categorical(self) -> list[int]:
        """The positions of the columns that have categories."""
        columns = self.columns if self.categories else ()
        return [at for at, name in enumerate(columns) if name in self.categories]

    def order(self) -> list[int | Side]:
        """All the columns in their order: the position of each in the array, or else its Side."""
        entries: list[int | Side] = list(range(len(self.columns)))
        for side in reversed(self.sides):
            entries.insert(side.position, side)
        return entries

    def names(self) -> list[str]:
        """The names of all the columns in their order, but for the row labels."""
        names = (self.columns[entry] if isinstance(entry, int) else entry.key for entry in self.order())
        return [name for name in names if name is not None]


def numbered_names(width: int) -> tuple[str, ...]:
    """The names of columns that were given none."""
    return tuple(map(str, range(width)))


def storable_names(columns: Sequence[str]) -> tuple[str, ...]:
    """`columns` as a tuple, if they can be a matrix's column names."""
    kinds = {None} if isinstance(columns, str) else set(map(type, columns))
    if not all(kind and issubclass(kind, str) for kind in kinds):
        raise TypeError("columns is a list of names, each a string")
    names = tuple(columns if kinds == {str} else map(str, columns))
    if len(set(names)) < len(names):
        raise ValueError(f"the column name {quoted(Counter(names).most_common(1)[0][0])} is given twice")
    if "\0" in "".join(names) or max(map(len, names), default=0) > _MAX_NAME_LENGTH:
        unfit = next(name for name in names if "\0" in name or len(name) > _MAX_NAME_LENGTH)
        raise ValueError(f"the column name {quoted(unfit)} has a NUL or over {_MAX_NAME_LENGTH:,} characters")
    return names


def positions_by_name(names: Sequence[str]) -> dict[str, int]:
    """The position of each name. Of a name that is there twice, the first counts."""
    by_name = {name: at for at, name in enumerate(names)}
    for at in reversed(range(len(names))) if len(by_name) < len(names) else ():
        by_name[names[at]] = at
    return by_name


def distinct_names(names: Sequence[str]) -> tuple[str, ...]:
    """Names made distinct as pandas makes them: `a`, `a.1`, and `Unnamed: 2`."""
    taken = set(names)
    if len(taken) == len(names) and "" not in taken:
        return tuple(names)
    result: dict[str, None] = {}
    repeats: Counter[str] = Counter()
    for position, written in enumerate(names):
        name = base = written or f"Unnamed: {position}"
        while name in result or (name != written and name in taken):
            repeats[base] += 1
            name = f"{base}.{repeats[base]}"
        result[name] = None
    return tuple(result)
