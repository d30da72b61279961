"""Side columns: exact columns of their own type, which stand beside a matrix's array. The row labels are one.

A table of text does not say what type its labels have. They arrive as `UntypedText`, and only the last of them
shows whether all are integers or times. `TypeEvidence` is the one place that decides that, for every writer, for
the sort, for a cluster and for text that is opened in place.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np

from mmapmatrix._base import Array, Bytes, DType, Indices
from mmapmatrix._base.ranges import by_run
from mmapmatrix._native import kernels
from mmapmatrix.errors import FormatError


class SideColumn(ABC):
    """One value a row, read on demand. `dtype` is int64, datetime64, or object for text."""

    dtype: DType

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def take(self, rows: Indices) -> Array:
        """The values of `rows`, as a fresh array."""

    def sizes(self, rows: Indices) -> Indices:
        """About how many bytes each value takes. By default, as many as the longest of a few."""
        if not self.dtype.hasobject or not len(rows):
            return np.full(len(rows), self.dtype.itemsize)
        return np.full(len(rows), max(map(len, self.take(rows[:: -(-len(rows) // 16)]))))

    def evidence(self) -> TypeEvidence:
        """What these values say of the type that their whole column is stored in. Most have their type already."""
        return TypeEvidence(frozenset(), has_text=True)


@dataclass(eq=False)
class NumberColumn(SideColumn):
    """A side column of integers or times."""

    values: Array

    def __post_init__(self) -> None:
        self.dtype = self.values.dtype

    def __len__(self) -> int:
        return len(self.values)

    def take(self, rows: Indices) -> Array:
        return self.values[rows]


@dataclass(eq=False)
class TextColumn(SideColumn):
    """UTF-8 strings laid end to end in `text`; `ends` says where each stops."""

    text: Bytes
    ends: Indices
    dtype = np.dtype(object)

    @classmethod
    def of(cls, strings: Iterable[str]) -> Self:
        encoded = [string.encode() for string in strings]
        lengths = np.fromiter(map(len, encoded), np.int64, len(encoded))
        return cls(np.frombuffer(b"".join(encoded), np.uint8), np.cumsum(lengths))

    @classmethod
    def of_integers(cls, values: Array) -> Self:
        column, nothing = np.ascontiguousarray(values).reshape(-1, 1), cls.of([])
        lines = kernels.format_lines(column, nothing.text, None, nothing.text, nothing.ends, np.zeros(2, np.int64))
        is_break = lines == ord("\n")
        return cls(lines[~is_break], np.flatnonzero(is_break) - np.arange(len(values)))

    def __len__(self) -> int:
        return len(self.ends)

    def sizes(self, rows: Indices) -> Indices:
        return np.maximum(self.ends[rows] - np.where(rows > 0, self.ends[rows - 1], 0), 0)

    def take(self, rows: Indices) -> Array:
        labels = np.empty(len(rows), object)
        if not len(rows):
            return labels
        stops = self.ends[rows]
        starts = np.where(rows > 0, self.ends[rows - 1], 0)
        if starts.min() < 0 or stops.max() > len(self.text) or (stops < starts).any():
            raise FormatError("the row labels are damaged: they point outside their text")
        try:
            if np.array_equal(starts[1:], stops[:-1]):  # slices of bytes are three times as fast
                run = self.text[starts[0] : stops[-1]].tobytes()
                bounds = [0, *(stops - starts[0]).tolist()]
                labels[:] = [run[start:stop].decode() for start, stop in pairwise(bounds)]
            else:
                spans = zip(starts.tolist(), stops.tolist(), strict=True)
                text = self.text.data
                labels[:] = [str(text[start:stop], "utf-8") for start, stop in spans]
        except UnicodeDecodeError:
            raise FormatError("the row labels are damaged: they are not UTF-8") from None
        return labels


class UntypedText(TextColumn):
    """Cells as a table of text spells them. They become integers or times if all in their column are such."""

    def evidence(self) -> TypeEvidence:
        types = frozenset(at for at in range(len(COLUMN_TYPES)) if self.parsed_as(at) is not None)
        return TypeEvidence(types, has_text=len(self.text) > 0)

    def parsed_as(self, column_type: int) -> Array | None:
        """The values in one of COLUMN_TYPES, or None unless it holds every one."""
        (dtype, parse), values = COLUMN_TYPES[column_type], np.empty(len(self), np.int64)
        return values.view(dtype) if parse(self.text, self.ends, values) else None


class ColumnType(NamedTuple):
    dtype: DType
    parse: Callable[[Bytes, Indices, Indices], bool]
    """Fills the last array from a text and its ends, and says whether every cell was of this type."""


COLUMN_TYPES = [
    ColumnType(np.dtype(np.int64), kernels.parse_integer_labels),
    *(
        ColumnType(np.dtype(f"M8[{unit}]"), partial(kernels.parse_time_labels, decimals=decimals, zoned=zoned))
        for unit, decimals in (("us", 6), ("ns", 9))
        for zoned in (False, True)
    ),
]
"""What untyped text can become, in order of preference. Checkpoints and pickles hold places in this list."""


@dataclass(frozen=True)
class TypeEvidence:
    """What some cells allow their column to be. `&` combines that of several batches, in any order."""

    types: frozenset[int] = frozenset(range(len(COLUMN_TYPES)))
    """The places in COLUMN_TYPES of those that hold every cell."""
    has_text: bool = False
    """Whether any cell is not empty. A first column that is all empty labels nothing, and is dropped."""

    @classmethod
    def of(cls, column: SideColumn | None) -> TypeEvidence:
        return cls() if column is None else column.evidence()

    def __and__(self, other: TypeEvidence) -> TypeEvidence:
        return TypeEvidence(self.types & other.types, self.has_text or other.has_text)

    @property
    def chosen(self) -> int | None:
        """The type to store the column in, or None to leave it as it is."""
        return min(self.types, default=None)


def name_of_labels(index_name: str | None) -> str:
    """What arguments and messages call the row labels, which may have no name of their own."""
    return index_name or "index"


def kind_in_words(dtype: DType) -> str:
    return {"O": "text", "M": "times"}.get(dtype.kind, "integers")


def column_of(values: Array) -> SideColumn:
    return TextColumn.of(values) if values.dtype.hasobject else NumberColumn(values)


class CheckedColumn(SideColumn):
    """A column whose `check` has to pass before its first value is served."""

    def __init__(self, labels: SideColumn, check: Callable[[], None]) -> None:
        self.dtype = labels.dtype
        self._labels = labels
        self._check = check
        self._is_checked = False

    def __len__(self) -> int:
        return len(self._labels)

    def sizes(self, rows: Indices) -> Indices:
        return self._labels.sizes(rows)

    def take(self, rows: Indices) -> Array:
        if not self._is_checked:
            self._check()
            self._is_checked = True
        return self._labels.take(rows)


class ChainedColumn(SideColumn):
    """The columns of several files, end to end: times in the finest of their units, and a mix of kinds as text."""

    def __init__(self, parts: Sequence[SideColumn]) -> None:
        dtypes = {part.dtype for part in parts}
        is_one_kind = len({dtype.kind for dtype in dtypes}) == 1
        self.dtype = np.result_type(*dtypes) if is_one_kind else np.dtype(object)
        self._parts = parts
        self._starts = np.cumsum([0, *map(len, parts)], dtype=np.int64)

    def __len__(self) -> int:
        return int(self._starts[-1])

    def take(self, rows: Indices) -> Array:
        labels = np.empty(len(rows), self.dtype)
        for at, places, within in by_run(self._starts, rows):
            labels[places] = self._in_our_dtype(self._parts[at].take(within))
        return labels

    def sizes(self, rows: Indices) -> Indices:
        sizes = np.empty(len(rows), np.int64)
        for at, places, within in by_run(self._starts, rows):
            sizes[places] = self._parts[at].sizes(within)
        return sizes

    def _in_our_dtype(self, labels: Array) -> Array:
        if labels.dtype == self.dtype:
            return labels
        if self.dtype.hasobject:
            return labels.astype(str)
        finer = labels.astype(self.dtype)
        has_wrapped = (finer.astype(labels.dtype) != labels) & ~np.isnat(labels)
        if has_wrapped.any():
            raise FormatError(
                f"the row label {labels[has_wrapped][0]} is outside {self.dtype}, the unit of another file's "
                "labels; open the files apart"
            )
        return finer


def picked(labels: SideColumn, rows: Indices) -> SideColumn:
    """A copy of some rows of a column. Text is never decoded, and untyped text stays untyped."""
    if not isinstance(labels, TextColumn):
        return column_of(labels.take(rows))
    sizes = labels.sizes(rows)
    text = np.empty(sizes.sum(), np.uint8)
    kernels.pick_texts(labels.text, labels.ends[rows], sizes, text)
    return type(labels)(text, np.cumsum(sizes))


def concatenated(parts: Sequence[SideColumn]) -> SideColumn:
    """A copy of the columns of several batches, which are of one class, end to end."""
    texts = [part for part in parts if isinstance(part, TextColumn)]
    if not texts:
        return NumberColumn(np.concatenate([part.take(np.arange(len(part))) for part in parts]))
    starts = np.cumsum([0, *(len(part.text) for part in texts)])
    ends = np.concatenate([part.ends + start for part, start in zip(texts, starts, strict=False)])
    return type(texts[0])(np.concatenate([part.text for part in texts]), ends)
