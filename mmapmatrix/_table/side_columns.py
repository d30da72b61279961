"""Side columns: exact columns of their own type, which stand beside a matrix's array. The row labels are one.

A column holds text, times, durations, 64-bit integers or float64. `read` gives some of its rows in memory, as a
`NumberColumn` or a `TextColumn`, and those two are what sources make and writers take.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, Self

import numpy as np

from mmapmatrix._base import Array, Bytes, DType, Indices, Mask
from mmapmatrix._base.ranges import by_run
from mmapmatrix._native import kernels
from mmapmatrix._table.times import TIME_PARTS, in_seconds_or_finer, local_times, spelled_durations, utc_offsets
from mmapmatrix.errors import FormatError

_CACHED_TIMES = 1 << 15  # so many stay in the cache through the several passes that a part of them takes

SideKey = str | None
"""A side column's name, or None for the row labels, whose name may be absent or that of another column."""

EMPTY_TEXT = b"\xff"
"""How an empty text is stored, since no bytes at all stand for a missing one. It is no UTF-8, so no text has it."""


@dataclass(frozen=True)
class SideType:
    dtype: DType
    """datetime64, timedelta64, int64, uint64, float64, or object for text."""
    zone: str | None = None
    """The zone of times, which are stored in UTC: an offset such as "+01:00", or a name such as "Europe/Oslo"."""
    day_first: bool | None = None
    """How the source spelled its dates, where day and month could change places."""
    decimals: int = field(default=0, compare=False)
    """The fewest places of a second that a CSV gets. -1 allows a bare date."""
    is_unmarked: bool = field(default=False, compare=False)
    """Whether the column comes from formats 1 and 2, which do not say if times are in UTC or have no zone."""
    is_one_of_several: bool = field(default=False, compare=False)
    """Whether these times became the index only for being the first of several such columns."""

    @property
    def is_text(self) -> bool:
        return self.dtype.hasobject

    def to_json(self) -> dict[str, Any]:
        unsaid = {"zone": None, "day_first": None, "is_unmarked": False, "is_one_of_several": False}
        said = {name: value for name, value in vars(self).items() if value is not unsaid.get(name)}
        return said | {"dtype": self.dtype.str}

    @classmethod
    def from_json(cls, saved: Mapping[str, Any]) -> SideType:
        known = {each.name: saved[each.name] for each in fields(cls) if each.name in saved}
        return cls(**{**known, "dtype": np.dtype(saved["dtype"])})

    def __str__(self) -> str:
        """The type as people are told it."""
        if self.dtype.kind == "M":
            return "dates" if self.decimals < 0 else f"times in {self.zone}" if self.zone else "times"
        return {"O": "text", "m": "durations"}.get(self.dtype.kind, self.dtype.name)


TEXT, INTEGERS, FLOATS = (SideType(np.dtype(name)) for name in (object, np.int64, np.float64))


class SideColumn(ABC):
    """One value a row, read on demand."""

    type: SideType
    has_gaps = False
    """Whether the column has integers, and their `gap_value` stands for a missing one."""

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def read(self, rows: Indices) -> HeldColumn:
        """A copy of some rows. Text is never decoded."""

    @property
    def dtype(self) -> DType:
        return self.type.dtype

    def take(self, rows: Indices) -> Array:
        """The values of `rows`, as a fresh array. A missing text is empty."""
        return self.read(rows).values

    def between(self, start: int, stop: int) -> HeldColumn:
        """Some consecutive rows, which may be the column's own memory and so must not be changed."""
        return self.read(np.arange(start, stop))

    def mapped(self) -> Array | None:
        """All the values, where they lie in one array already."""
        return None

    def sizes(self, rows: Indices) -> Indices:
        """About how many bytes each value takes. By default, as many as the longest of a few."""
        if not self.type.is_text or not len(rows):
            return np.full(len(rows), self.dtype.itemsize)
        return np.full(len(rows), max(map(len, self.take(rows[:: -(-len(rows) // 16)]))))

    def bytes_between(self, start: int, stop: int) -> int | None:
        """The sum of the `sizes` of some consecutive rows, where it is known at once."""
        return None


class NumberColumn(SideColumn):
    """Integers, floats, times or durations in one array."""

    def __init__(self, values: Array, type: SideType | None = None, has_gaps: bool = False) -> None:
        self.values, self.type, self.has_gaps = values, type or SideType(values.dtype), has_gaps

    @classmethod
    def with_gaps(cls, values: Array, is_missing: Mask, type: SideType | None = None) -> NumberColumn:
        """A column that takes `values` over, and lacks those that `is_missing` marks."""
        has_gaps = values.dtype.kind in "iu" and bool(is_missing.any())
        if has_gaps and (values[~is_missing] == gap_value(values.dtype)).any():
            raise no_room_for_gaps(values.dtype)
        values[is_missing] = gap_value(values.dtype)
        return cls(values, type, has_gaps)

    def __len__(self) -> int:
        return len(self.values)

    def read(self, rows: Indices) -> NumberColumn:
        return NumberColumn(self.values[rows], self.type, self.has_gaps)

    def between(self, start: int, stop: int) -> NumberColumn:
        return NumberColumn(self.values[start:stop], self.type, self.has_gaps)

    def mapped(self) -> Array:
        return self.values

    @property
    def nbytes(self) -> int:
        return self.values.nbytes

    def is_missing(self) -> Mask:
        if self.dtype.kind not in "iu":
            return np.asarray(np.isnan(self.values))
        return self.values == gap_value(self.dtype) if self.has_gaps else np.zeros(len(self), bool)

    def has_reserved_value(self) -> bool:
        """Whether the value that marks a gap is a real one here, so that these rows cannot join any with gaps."""
        return self.dtype.kind in "iu" and not self.has_gaps and bool((self.values == gap_value(self.dtype)).any())

    def spelled(self) -> TextColumn:
        """The values as a CSV has them, with no text for a missing one."""
        if self.dtype.kind == "M":
            times, ticks = in_seconds_or_finer(self.values)
            if ticks <= 10**9:
                offsets = utc_offsets(times, self.type.zone) if self.type.zone else None
                counts = np.ascontiguousarray(times).view(np.int64)
                decimals = -1 if self.dtype == "M8[D]" else self.type.decimals
                return TextColumn.of_texts(kernels.format_times(counts, ticks, decimals, offsets))
        if self.dtype.kind in "Mm":
            texts = map(str, self.values) if self.dtype.kind == "M" else spelled_durations(self.values)
            return TextColumn.of(texts).without(self.is_missing())
        column, none = np.ascontiguousarray(self.values).reshape(-1, 1), TextColumn.of([])
        lines = kernels.format_lines(column, [], none.text, none.ends, np.zeros(2, np.int64))
        is_break = lines == ord("\n")
        return TextColumn(lines[~is_break], np.flatnonzero(is_break) - np.arange(len(self))).without(self.is_missing())


@dataclass(eq=False)
class TextColumn(SideColumn):
    """UTF-8 strings laid end to end in `text`; `ends` says where each stops."""

    text: Bytes
    ends: Indices
    type = TEXT

    @classmethod
    def of(cls, strings: Iterable[str], empty: bytes = b"") -> Self:
        """A column of these strings. With `empty=EMPTY_TEXT`, an empty one is not missing."""
        encoded = [string.encode() or empty for string in strings]
        lengths = np.fromiter(map(len, encoded), np.int64, len(encoded))
        return cls(np.frombuffer(b"".join(encoded), np.uint8), np.cumsum(lengths))

    @classmethod
    def of_texts(cls, texts: kernels.Texts) -> Self:
        return cls(texts.text, texts.ends)

    def __len__(self) -> int:
        return len(self.ends)

    @property
    def values(self) -> Array:
        return self.take(np.arange(len(self)))

    @property
    def nbytes(self) -> int:
        return self.text.nbytes + self.ends.nbytes

    def is_missing(self) -> Mask:
        is_missing = np.empty(len(self), bool)
        is_missing[:1], is_missing[1:] = self.ends[:1] == 0, self.ends[1:] == self.ends[:-1]
        return is_missing

    def is_empty(self) -> Mask:
        """Which texts are `EMPTY_TEXT`."""
        if not self.has_reserved_value():
            return np.zeros(len(self), bool)
        return np.asarray((np.diff(self.ends, prepend=0) == 1) & (self.text[self.ends - 1] == ord(EMPTY_TEXT)))

    def as_served(self) -> TextColumn:
        """These texts with the empty ones stored as missing, since `take` gives both alike."""
        return self.without(self.is_empty()) if self.has_reserved_value() else self

    def with_gaps_empty(self) -> TextColumn:
        """These texts with `EMPTY_TEXT` for the missing ones."""
        if not (is_missing := self.is_missing()).any():
            return self
        return TextColumn(
            np.insert(self.text, self.ends[is_missing], ord(EMPTY_TEXT)), self.ends + np.cumsum(is_missing)
        )

    def has_reserved_value(self) -> bool:
        """Whether some text is `EMPTY_TEXT`."""
        return bool(self.text.max(initial=0) == ord(EMPTY_TEXT))

    def spelled(self) -> TextColumn:
        return self

    def cell(self, row: int) -> bytes:
        return self.text[self.ends[row - 1] if row else 0 : self.ends[row]].tobytes()

    def without(self, is_dropped: Mask) -> TextColumn:
        """These texts, with those that `is_dropped` marks missing."""
        if not is_dropped.any():
            return self
        sizes = np.diff(self.ends, prepend=0)
        return TextColumn(self.text[np.repeat(~is_dropped, sizes)], np.cumsum(np.where(is_dropped, 0, sizes)))

    def sizes(self, rows: Indices) -> Indices:
        return np.maximum(self.ends[rows] - np.where(rows > 0, self.ends[rows - 1], 0), 0)

    def bytes_between(self, start: int, stop: int) -> int:
        return int(self.ends[stop - 1]) - int(self.ends[start - 1] if start else 0)

    def between(self, start: int, stop: int) -> TextColumn:
        first, ends = int(self.ends[start - 1]) if 0 < start < stop else 0, self.ends[start:stop]
        if len(ends) and (not 0 <= first <= ends[0] or ends[-1] > len(self.text) or (ends[1:] < ends[:-1]).any()):
            raise _points_outside()
        return TextColumn(self.text[first : ends[-1] if len(ends) else 0], ends - first)

    def read(self, rows: Indices) -> TextColumn:
        ends = np.empty(len(rows), np.int64)
        if (size := kernels.picked_ends(self.ends, len(self.text), rows, ends)) is None:
            raise _points_outside()
        text = np.empty(size, np.uint8)
        kernels.copy_picked(self.text, self.ends, rows, text)
        return TextColumn(text, ends)

    def take(self, rows: Indices) -> Array:
        picked = TextColumn.read(self, rows)
        try:
            return np.fromiter(kernels.decode_texts(picked.text, picked.ends), object, len(rows))
        except UnicodeDecodeError:
            raise FormatError("the row labels or a side column are damaged: they are not UTF-8") from None

    def compared(self, bound: str) -> Array:
        """-1, 0 or 1 for each text that is below, at or above `bound`. A missing text is empty."""
        signs = np.empty(len(self), np.int8)
        kernels.compare_texts(
            self.text, self.ends, np.frombuffer(bound.encode(errors="surrogatepass"), np.uint8), signs
        )
        return signs


HeldColumn = NumberColumn | TextColumn
Sides = Mapping[SideKey, HeldColumn]
"""The side columns of some rows."""


def _points_outside() -> FormatError:
    return FormatError("the row labels or a side column are damaged: they point outside their text")


def gap_value(dtype: DType) -> Any:
    """What a missing value is stored as. Integers have none of their own, and give up their most unlikely one."""
    if dtype.kind in "iu":
        return dtype.type(np.iinfo(dtype).min if dtype.kind == "i" else np.iinfo(dtype).max)
    return np.nan if dtype.kind == "f" else np.array("NaT", dtype)[()]


def no_room_for_gaps(dtype: DType) -> ValueError:
    return ValueError(
        f"a side column of {dtype} cannot have both missing values and {gap_value(dtype)}, which stands for them; "
        "keep it as text with side_columns, as in side_columns={'id': 'text'}"
    )


def name_of_labels(index_name: str | None) -> str:
    """What arguments and messages call the row labels, which may have no name of their own."""
    return index_name or "index"


def kind_in_words(dtype: DType) -> str:
    return {"O": "text", "M": "times", "m": "durations", "f": "numbers"}.get(dtype.kind, "integers")


def column_of(values: Array) -> HeldColumn:
    return TextColumn.of(values) if values.dtype.hasobject else NumberColumn(values)


def missing_column(type: SideType, rows: int = 0) -> HeldColumn:
    """So many missing values."""
    if type.is_text:
        return TextColumn(np.empty(0, np.uint8), np.zeros(rows, np.int64))
    return NumberColumn.with_gaps(np.empty(rows, type.dtype), np.ones(rows, bool), type)


def copied(column: SideColumn) -> HeldColumn:
    return column.read(np.arange(len(column)))


def concatenated(parts: Sequence[HeldColumn]) -> HeldColumn:
    """A copy of several columns of one type, end to end."""
    texts = [part for part in parts if isinstance(part, TextColumn)]
    if texts:
        starts = np.cumsum([0, *(len(part.text) for part in texts)])
        ends = np.concatenate([part.ends + start for part, start in zip(texts, starts, strict=False)])
        return TextColumn(np.concatenate([part.text for part in texts]), ends)
    has_gaps = any(part.has_gaps for part in parts)
    if has_gaps and any(part.has_reserved_value() for part in parts if isinstance(part, NumberColumn)):
        raise no_room_for_gaps(parts[0].dtype)
    return NumberColumn(np.concatenate([part.values for part in parts]), parts[0].type, has_gaps)


def spread(column: HeldColumn, is_present: Mask) -> HeldColumn:
    """A column with these values where `is_present`, and missing ones elsewhere."""
    places = np.where(is_present, np.cumsum(is_present) - 1, len(column))
    return column if is_present.all() else concatenated([column, missing_column(column.type, 1)]).read(places)


def read_by_runs(
    starts: Indices, rows: Indices, read: Callable[[int, Indices], HeldColumn], type: SideType
) -> HeldColumn:
    """Some rows of a column that lies in runs from these `starts`. `read` gets a run's number and rows within it."""
    pieces, order, done = [], np.empty(len(rows), np.int64), 0
    for at, places, within in by_run(starts, rows):
        pieces.append(read(at, within))
        order[places], done = done + np.arange(len(within)), done + len(within)
    return concatenated(pieces or [missing_column(type)]).read(order)


# ---- Columns that read from others


class CheckedColumn(SideColumn):
    """A column whose `check` has to pass before its first value is served."""

    def __init__(self, column: SideColumn, check: Callable[[], None]) -> None:
        self.type, self.has_gaps = column.type, column.has_gaps
        self._column, self._check = column, check
        self._is_checked = False

    def __len__(self) -> int:
        return len(self._column)

    def sizes(self, rows: Indices) -> Indices:
        return self._column.sizes(rows)

    def bytes_between(self, start: int, stop: int) -> int | None:
        return self._column.bytes_between(start, stop)

    def read(self, rows: Indices) -> HeldColumn:
        return self._checked.read(rows)

    def between(self, start: int, stop: int) -> HeldColumn:
        return self._checked.between(start, stop)

    def take(self, rows: Indices) -> Array:
        return self._checked.take(rows)

    def mapped(self) -> Array | None:
        return self._checked.mapped()

    @property
    def _checked(self) -> SideColumn:
        if not self._is_checked:
            self._check()
            self._is_checked = True
        return self._column


class PickedColumn(SideColumn):
    """Some rows of another column. `pick` gives its row for each of ours, or with `may_lack` -1 for none."""

    def __init__(
        self, column: SideColumn, rows: int, pick: Callable[[Indices], Indices], may_lack: bool = False
    ) -> None:
        self.type, self.has_gaps = column.type, column.has_gaps or (may_lack and column.dtype.kind in "iu")
        self._column, self._rows, self._pick = column, rows, pick

    def __len__(self) -> int:
        return self._rows

    def read(self, rows: Indices) -> HeldColumn:
        picked = self._pick(rows)
        if picked.min(initial=0) >= 0:
            return self._column.read(picked)
        return spread(self._column.read(picked[picked >= 0]), picked >= 0)

    def sizes(self, rows: Indices) -> Indices:
        picked, sizes = self._pick(rows), np.zeros(len(rows), np.int64)
        sizes[picked >= 0] = self._column.sizes(picked[picked >= 0])
        return sizes


class ChainedColumn(SideColumn):
    """The columns of several files, end to end: times in the finest of their units, and a mix of kinds as text."""

    def __init__(self, parts: Sequence[SideColumn]) -> None:
        self.type = common_type([part.type for part in parts])
        self.has_gaps = self.dtype.kind in "iu" and any(part.has_gaps for part in parts)
        self._parts = parts
        self._starts = np.cumsum([0, *map(len, parts)], dtype=np.int64)

    def __len__(self) -> int:
        return int(self._starts[-1])

    def read(self, rows: Indices) -> HeldColumn:
        return read_by_runs(
            self._starts, rows, lambda at, within: self._in_our_type(self._parts[at].read(within)), self.type
        )

    def between(self, start: int, stop: int) -> HeldColumn:
        parts = [self._in_our_type(part.between(*rows)) for part, rows in self._spans(start, stop)]
        return parts[0] if len(parts) == 1 else concatenated(parts or [missing_column(self.type)])

    def bytes_between(self, start: int, stop: int) -> int | None:
        sizes = [part.bytes_between(*rows) for part, rows in self._spans(start, stop)]
        return None if None in sizes else sum(filter(None, sizes))

    def _spans(self, start: int, stop: int) -> Iterator[tuple[SideColumn, tuple[int, int]]]:
        """The parts that have some of these rows, each with their start and stop in it."""
        first, last = np.searchsorted(self._starts, [start, stop - 1], "right").tolist()
        for at in range(first - 1, last if start < stop else 0):
            before, part = int(self._starts[at]), self._parts[at]
            if len(part):
                yield part, (max(start - before, 0), min(stop - before, len(part)))

    def sizes(self, rows: Indices) -> Indices:
        sizes = np.empty(len(rows), np.int64)
        for at, places, within in by_run(self._starts, rows):
            sizes[places] = self._parts[at].sizes(within)
        return sizes

    def _in_our_type(self, column: HeldColumn) -> HeldColumn:
        if self.type.is_text:
            return column.spelled()
        if (values := in_unit(column.values, self.dtype)) is None:
            raise FormatError(
                f"a row label or a time is outside {self.dtype}, the unit that another file has; open the files apart"
            )
        return NumberColumn(values, self.type, column.has_gaps)


def common_type(types: Sequence[SideType]) -> SideType:
    """The type that holds the values of all these. Times in several zones keep their moments, in UTC."""
    if len({each.dtype.kind for each in types}) > 1:
        return TEXT
    marked = [each for each in types if not each.is_unmarked]
    zones = {each.zone for each in marked or types}
    zone = None if None in zones else zones.pop() if len(zones) == 1 else "UTC"
    dtype = np.result_type(*{each.dtype for each in types})
    return replace((marked or types)[0], dtype=dtype, zone=zone, decimals=max(each.decimals for each in types))


def in_unit(times: Array, dtype: DType) -> Array | None:
    """Times or durations in another unit, or None if that would change one."""
    if times.dtype == dtype:
        return times
    try:
        changed = times.astype(dtype)
        return changed if np.array_equal(changed.astype(times.dtype), times, equal_nan=True) else None
    except OverflowError:
        return None


class TimePart(SideColumn):
    """A part of a column's times, such as their hour."""

    def __init__(self, times: SideColumn, part: str) -> None:
        self.type = SideType(np.dtype("M8[s]"), decimals=-1) if part == "date" else INTEGERS
        self.has_gaps = part != "date"
        self._times, self._part = times, part

    def __len__(self) -> int:
        return len(self._times)

    def read(self, rows: Indices) -> NumberColumn:
        return self._part_of(self._times.take(rows))

    def between(self, start: int, stop: int) -> NumberColumn:
        return self._part_of(self._times.between(start, stop).values)

    def _part_of(self, times: Array) -> NumberColumn:
        times, values = local_times(times, self._times.type.zone), np.empty(len(times), self.dtype)
        has_gaps = False
        for start in range(0, len(times), _CACHED_TIMES):
            some, part = times[start : start + _CACHED_TIMES], values[start : start + _CACHED_TIMES]
            part[:] = TIME_PARTS[self._part](some)
            if (is_missing := np.isnat(some)).any():
                part[is_missing], has_gaps = gap_value(self.dtype), self.has_gaps
        return NumberColumn(values, self.type, has_gaps)


def side_named(name: Any, sides: Mapping[SideKey, SideColumn], index_name: str | None) -> SideColumn | None:
    """The side column that a name means: one of `sides`, the row labels, or a part of times, as "pickup.hour" is."""
    if not isinstance(name, str):
        return None
    if name in sides or (None in sides and name == name_of_labels(index_name)):
        return sides[name if name in sides else None]
    stem, _, part = name.rpartition(".")
    times = side_named(stem, sides, index_name) if part in TIME_PARTS else None
    return TimePart(times, part) if times is not None and times.dtype.kind == "M" else None
