"""`Matrix.index` and `Matrix.loc`: row labels, and finding them."""

from __future__ import annotations

import datetime
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence, Sized
from contextlib import closing
from functools import partialmethod
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from mmapmatrix._base import (
    Array,
    DType,
    Indices,
    Mask,
    cached_property,
    config,
    machine,
    ordered_map,
    progress_bar,
    quoted,
    require_memory,
)
from mmapmatrix._native import kernels
from mmapmatrix._saving import pickled_state, saved_fields
from mmapmatrix._store.rows import RowMap, RowRange, is_scalar, positions
from mmapmatrix._table.casting import as_int64
from mmapmatrix._table.keys import ABSENT, KeyColumn
from mmapmatrix._table.side_columns import (
    HeldColumn,
    NumberColumn,
    SideColumn,
    SideType,
    TextColumn,
    TimePart,
    gap_value,
    in_unit,
    name_of_labels,
)
from mmapmatrix._table.text_order import refuse_dates, spelled_number
from mmapmatrix._table.times import local_times
from mmapmatrix._view.given_times import (
    ZoneMismatch,
    as_time,
    compare_times,
    is_one_time,
    is_period,
    period_of,
    require_same_clock,
    unit_of,
    within,
)
from mmapmatrix._view.label_rows import LabelRows

_TIME_UNITS = ("Y", "M", "D", "h", "m", "s", "ms", "us", "ns")  # from the coarsest
_SEARCHES_BY_SCAN = 2  # a hash table of the labels costs several scans, and only more searches repay it
_TABLE_BYTES_A_LABEL = 48
_SAMPLED_LABELS = 256


class Index:
    """Row labels, read from disk when asked for. Text comes as `str`, in arrays of dtype object.

    Comparing it with a value gives a mask: `m.select(m.index < "2024-01-01")`.

    >>> index = mm.open("homes.npy").index
    >>> index.name, index[0], (index > "b").tolist()
    ('id', 'a', [False, False, True, True])
    """

    __hash__ = None  # type: ignore[assignment]

    def __init__(self, labels: SideColumn, rows: RowMap, name: str | None) -> None:
        self._labels = labels
        self._rows = rows
        self._name = name
        self._label_rows: LabelRows | None = None
        self._searches = 0

    @property
    def name(self) -> str | None:
        """The name of the column that the labels came from, if it had one."""
        return self._name

    @property
    def dtype(self) -> DType:
        """The labels' dtype: int64, datetime64, or object for text."""
        return self._labels.dtype

    @property
    def zone(self) -> str | None:
        """The zone of times, which come in UTC, if they have one."""
        return self._labels.type.zone

    def _read(self) -> HeldColumn:
        return self._labels.read(self._rows.between(0, len(self)))

    def _shared(self, piece: slice = slice(None)) -> HeldColumn:
        """The labels at some consecutive positions, with no copy where they lie in a row. They must not be changed."""
        start, stop, _ = piece.indices(len(self))
        if isinstance(self._rows, RowRange) and (rows := self._rows.rows[start:stop]).step == 1 and rows:
            return self._labels.between(rows.start, rows.stop)
        return self._labels.read(self._rows.between(start, stop))

    def _values(self) -> Array:
        """What `m[name]` gives: a read-only view where one can be had, and masked where integers are missing."""
        labels, rows = self._labels, self._rows
        if isinstance(rows, RowRange) and not labels.has_gaps and (mapped := labels.mapped()) is not None:
            values = mapped[rows.slice].view()
            values.flags.writeable = False
            return values
        require_memory(
            len(self) * (64 if labels.type.is_text else 16), f"{len(self):,} values", "go through m.shards(size=...)"
        )
        column = self._shared() if isinstance(labels, TimePart) else self._read()  # a part is computed afresh
        return (
            np.ma.MaskedArray(column.values, is_gap)
            if labels.has_gaps and (is_gap := column.is_missing()).any()
            else column.values
        )

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, key: Any) -> Any:
        rows = self._rows.pick(positions(key, len(self)))
        labels = self._labels.take(rows.between(0, len(rows)))
        return labels[0] if is_scalar(key) else labels

    def __iter__(self) -> Iterator[Any]:
        for piece in self._pieces:
            yield from self[piece]

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise ValueError("row labels cannot be had without a copy")
        return np.asarray(self[:], dtype)

    def __contains__(self, label: object) -> bool:
        period = self._rows_in_period(label)
        return bool(self.get_indexer([label])[0] >= 0 if period is None else len(period))

    def get_indexer(self, labels: Iterable[Any]) -> Indices:
        """Each label's position: the first of duplicates, and -1 for one that is absent.

        Args:
            labels: A list or an array of them.

        >>> mm.open("homes.npy").index.get_indexer(["c", "z"]).tolist()
        [2, -1]
        """
        if isinstance(labels, str):
            raise TypeError("get_indexer takes a list of labels, not one")
        label_rows, numbers = self._find(labels)
        return label_rows.firsts(numbers)

    def _find(self, labels: Iterable[Any]) -> tuple[LabelRows, Indices]:
        """The positions of some labels, and each one's number among those, or ABSENT."""
        wanted, is_possible = self._as_labels(labels)
        if self.dtype.hasobject:
            keys: KeyColumn = TextColumn.of_texts(kernels.Texts(wanted))
        else:
            keys, is_possible = wanted, is_possible & ~NumberColumn(wanted, has_gaps=self._labels.has_gaps).is_missing()
        self._searches += 1
        runs = (labels for (labels,) in served_runs([self]))
        is_due = self._searches > _SEARCHES_BY_SCAN or len(self) <= max(len(wanted), config().labels_at_a_time)
        if self._label_rows is None and is_due and machine.fits_in_memory(2 * self._table_bytes):
            self._label_rows = LabelRows.of_all(runs)
        label_rows = self._label_rows or LabelRows.of_some(keys, runs)
        return label_rows, np.where(is_possible, label_rows.table.find([keys]), ABSENT)

    @cached_property
    def _table_bytes(self) -> int:
        """About the most memory that a hash table of the labels takes, with some to spare."""
        sample = self._rows.take(np.arange(0, len(self), len(self) // _SAMPLED_LABELS + 1))
        return len(self) * (_TABLE_BYTES_A_LABEL + 2 * int(self._labels.sizes(sample).sum()) // max(len(sample), 1))

    def _part(self, positions: range) -> Index:
        return Index(self._labels, self._rows.pick(RowRange(positions)), self._name)

    def _rows_of_one(self, label: Any) -> int | Indices:
        """What `LabelRows.of_one` gives, if the labels are in a table and this one is of their very type, or ABSENT."""
        if self._label_rows is None:
            return ABSENT
        if (kind := self.dtype.kind) == "O":
            return self._label_rows.of_one(label.encode(errors="surrogatepass")) if isinstance(label, str) else ABSENT
        if kind == "M" and is_one_time(label):
            is_instant = isinstance(label, datetime.datetime) or getattr(label, "dtype", None) == self.dtype
            time = _as_label(label, self._labels.type) if is_instant else None
            return ABSENT if time is None else self._label_rows.of_one(int(time.view(np.int64)))
        is_whole = type(label) in (int, np.int64) and kind == "i" and -(2**63) < label < 2**63
        return self._label_rows.of_one(int(label)) if is_whole else ABSENT

    def _rows_in_period(self, key: Any) -> Indices | None:
        """The rows within a period, if `key` is one that is coarser than our times, as "2024-02" is for days."""
        type = self._labels.type
        try:
            period = period_of(key, type) if self.dtype.kind == "M" else None
        except ValueError:
            return None
        if period is None or (not is_period(key) and unit_of(key, type) not in _TIME_UNITS[: self._finest_unit]):
            return None
        runs = [piece.start + np.flatnonzero(within(self[piece], period)) for piece in self._pieces]
        return np.concatenate([np.empty(0, np.int64), *runs])

    @cached_property
    def _finest_unit(self) -> int:
        """The first of _TIME_UNITS that holds every label. Days are stored as microseconds, so the dtype cannot say."""
        at = 0
        for piece in self._pieces:
            times = self[piece]
            times = local_times(times[~np.isnat(times)], self.zone)
            while at < len(_TIME_UNITS) - 1 and (times.astype(f"M8[{_TIME_UNITS[at]}]") != times).any():
                at += 1
        return at

    def __repr__(self) -> str:
        shown = [repr(label if self.dtype.hasobject else str(label)) for label in self[:5]]
        shown = [text.strip("'") for text in shown] if self.dtype.kind == "i" else shown
        kind = "text" if self.dtype.hasobject else self.dtype
        more = ", ..." if len(self) > len(shown) else ""
        return f"Index([{', '.join(shown)}{more}], length={len(self)}, dtype={kind}, name={self.name!r})"

    def __getstate__(self) -> dict[str, Any]:
        """Pickle a copy of the labels, without their hash table."""
        return pickled_state(labels=self._read(), name=self._name)

    def __setstate__(self, state: dict[str, Any]) -> None:
        fields = saved_fields(state)
        Index.__init__(self, rows=RowRange(range(len(fields["labels"]))), **fields)

    @cached_property
    def _pieces(self) -> list[slice]:
        return list(bounded_runs([self._labels], self._rows, config().labels_at_a_time))

    def _compare(self, comparison: np.ufunc, value: Any) -> Mask:
        type = self._labels.type
        if self.dtype.kind == "M":
            if comparison in (np.equal, np.not_equal) and (period := period_of(value, type)):
                return self._mask_by(lambda labels: comparison(within(labels.values, period), True))
            if isinstance(value, Index) or (hasattr(value, "tz_localize") and not is_one_time(value)):
                zone = getattr(getattr(value, "dtype", None), "tz", None)
                require_same_clock(
                    type, value._labels.type if isinstance(value, Index) else SideType(type.dtype, zone and str(zone))
                )
            value = np.asarray(as_time(value, type) if is_one_time(value) else value, "datetime64")
        elif type.is_text and comparison not in (np.equal, np.not_equal):
            refuse_dates(name_of_labels(self.name), self[:_SAMPLED_LABELS])
        if type.is_text and isinstance(value, str):
            return self._mask_by(lambda labels: comparison(labels.compared(value), 0))
        value = np.asarray(value)
        others = np.broadcast_to(value.astype(object) if self.dtype.hasobject else value, len(self))
        mask = np.empty(len(self), bool)
        for part in self._pieces:
            if self.dtype.kind == "M":
                mask[part] = compare_times(comparison, self[part], others[part])
            else:
                mask[part] = comparison(values := self[part], others[part])
                if self._labels.has_gaps and comparison is not np.not_equal:
                    mask[part] &= values != gap_value(self.dtype)
        return mask

    def _mask_by(self, test: Callable[[Any], Mask]) -> Mask:
        mask = np.empty(len(self), bool)
        for piece in self._pieces:
            mask[piece] = test(self._shared(piece))
        return mask

    __eq__ = partialmethod(_compare, np.equal)
    __ne__ = partialmethod(_compare, np.not_equal)
    __lt__, __le__ = partialmethod(_compare, np.less), partialmethod(_compare, np.less_equal)
    __gt__, __ge__ = partialmethod(_compare, np.greater), partialmethod(_compare, np.greater_equal)

    def _as_labels(self, labels: Iterable[Any]) -> tuple[Array, Mask]:
        """`labels` in our dtype, and which of them it can hold."""
        if isinstance(labels, np.ndarray) and labels.dtype == self.dtype != object:
            return labels, np.ones(len(labels), bool)
        if self.dtype.hasobject:
            texts = labels.tolist() if hasattr(labels, "tolist") else list(labels)
            if set(map(type, texts)) <= {str}:
                return np.fromiter(texts, object, len(texts)), np.ones(len(texts), bool)
            is_text = np.array([isinstance(text, str) for text in texts])
            return np.array([str(text) if isinstance(text, str) else "" for text in texts], object), is_text
        labels = labels if isinstance(labels, Sized) else list(labels)
        if (alike := _as_plain_labels(labels, self._labels.type)) is not None:
            return alike
        exact = [_as_label(label, self._labels.type) for label in labels]
        filler = np.zeros((), self.dtype)[()]
        wanted = np.array([filler if label is None else label for label in exact], self.dtype)
        return wanted, np.array([label is not None for label in exact], bool)


def served_runs(indexes: Sequence[Index]) -> Iterator[list[HeldColumn]]:
    """Some columns of the same rows, piece by piece and read ahead. An empty text and a missing one come alike."""

    def read(piece: slice) -> list[HeldColumn]:
        columns = [index._shared(piece) for index in indexes]
        return [column.as_served() if isinstance(column, TextColumn) else column for column in columns]

    rows = indexes[0]._rows
    pieces = list(bounded_runs([index._labels for index in indexes], rows, config().labels_at_a_time))
    runs = ordered_map(read, pieces, 1) if len(pieces) > 1 else (read(piece) for piece in pieces)
    is_long = len(rows) * _TABLE_BYTES_A_LABEL > config().quiet_scan_bytes
    with closing(runs), progress_bar(None if is_long else False, "reading labels", len(rows), " rows") as show:
        for piece, columns in zip(pieces, runs, strict=True):
            yield columns
            show(piece.stop)


def bounded_runs(sides: Iterable[SideColumn], rows: RowMap, step: int) -> Iterator[slice]:
    """The positions of `rows`, `step` at a time, and fewer where their texts would take too much memory."""
    texts = [column for column in sides if column.type.is_text]
    for start in range(0, len(rows), step):
        edges = [start, min(start + step, len(rows))]
        if texts and not _are_short(texts, rows, *edges):
            numbers = rows.between(*edges)
            batches = np.cumsum(sum(column.sizes(numbers) for column in texts)) // config().label_bytes_at_a_time
            edges[1:1] = (start + 1 + np.flatnonzero(np.diff(batches))).tolist()
        yield from itertools.starmap(slice, pairwise(edges))


def _are_short(texts: list[SideColumn], rows: RowMap, start: int, stop: int) -> bool:
    """Whether these texts are known to fit in one run, without a look at each."""
    if not isinstance(rows, RowRange) or rows.rows.step < 0:
        return False
    first, last = rows.rows[start], rows.rows[stop - 1]
    sizes = [column.bytes_between(first, last + 1) for column in texts]
    return None not in sizes and sum(filter(None, sizes)) < config().label_bytes_at_a_time


def require_index(index: Index | None) -> Index:
    if index is None:
        raise TypeError("this matrix has no row labels; convert it with index_col to keep some")
    return index


def spelled_numbers(index: Index, otherwise: str) -> Array:
    """The float64 that each label of text spells, or NaN for an empty one. Labels such as 0.25 are stored as text.

    `otherwise` ends the error for a label that is no number.
    """
    texts = index[:]
    for text in (text for text in texts if text and spelled_number(text) is None):
        name = quoted(name_of_labels(index.name))
        raise TypeError(f"the labels {name} are text, and {quoted(text)} is no number, so {otherwise}")
    return np.where(texts == "", np.nan, texts).astype(np.float64)


# ---- `m.loc` and `m.select(labels=...)`: from labels to rows.


class Locator:
    """`m.loc[label]`, `m.loc[labels]`, and either with columns after a comma."""

    def __init__(self, matrix: Any) -> None:
        self._matrix = matrix

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, tuple) and key and isinstance(key[0], slice) and key[0] == slice(None):
            return self._matrix[key]  # all the rows, with or without labels
        index = require_index(self._matrix.index)
        if not isinstance(key, tuple):
            return self._matrix[rows_by_label(index, key)]
        return self._matrix[(rows_by_label(index, key[0]), *key[1:])]


def rows_by_label(index: Index, labels: Any) -> Any:
    """The rows for `loc` and `select`: a position for a label that one row has, and otherwise an array."""
    if not isinstance(rows := index._rows_of_one(labels), int) or rows != ABSENT:
        return rows
    if isinstance(labels, slice):
        raise TypeError(
            "loc takes a label or a list of them, and so does select; for a range, use a mask such as m.index >= x"
        )
    if isinstance(labels, Iterable) and not isinstance(labels, str):
        is_whole = getattr(labels, "dtype", None) == np.int64
        wanted = np.asarray(labels) if is_whole or isinstance(labels, np.ndarray) else list(labels)
        is_mask = len(wanted) and isinstance(wanted[0], bool | np.bool_)
        return np.asarray(wanted) if is_mask else _rows_of_labels(index, wanted)
    if isinstance(labels, bool | np.bool_):
        return np.array([labels])
    period = index._rows_in_period(labels)
    if period is not None and not len(period):
        raise KeyError(f"no row has a label within {labels!r}")
    rows = _rows_of_labels(index, [labels]) if period is None else period
    return rows[0] if period is None and len(rows) == 1 else rows


def _rows_of_labels(index: Index, wanted: Sequence[Any] | Array) -> Indices:
    """All the rows with each label in turn. An absent label is an error."""
    label_rows, numbers = index._find(wanted)
    if (is_absent := label_rows.firsts(numbers) == ABSENT).any():
        raise KeyError(f"no row has the label {wanted[int(is_absent.argmax())]!r}")
    return label_rows.every(numbers)


def _as_plain_labels(labels: Any, ours: SideType) -> tuple[Array, Mask] | None:
    """What `Index._as_labels` gives, for whole numbers or times that need not be looked at one by one."""
    dtype = getattr(labels, "dtype", None)
    if ours.dtype == np.int64:
        is_whole = dtype.kind in "iu" if isinstance(dtype, np.dtype) else set(map(type, labels)) == {int}
        return as_int64(whole) if is_whole and (whole := np.asarray(labels)).dtype.kind in "iu" else None
    if ours.dtype.kind != "M" or getattr(dtype, "kind", "") != "M" or not hasattr(labels, "tz_localize"):
        return None
    zone = getattr(dtype, "tz", None)
    if zone is None and not isinstance(dtype, np.dtype):
        return None
    require_same_clock(ours, SideType(ours.dtype, zone and str(zone)))
    times = in_unit(labels.values, ours.dtype)
    return None if times is None else (times, ~np.isnat(times))


def _as_label(label: Any, type: SideType) -> Any:
    """`label` as a column of this type holds it, or None where that would be another label."""
    dtype = type.dtype
    try:
        if dtype.kind == "M":
            time = as_time(label, type)
            return time.astype(dtype) if time.astype(dtype).astype(time.dtype) == time else None
        if dtype.kind in "fm":
            return None if isinstance(label, str) else np.array(label, dtype)[()]
        number = int(label)
        return dtype.type(number) if label in (number, str(number)) else None
    except ZoneMismatch:
        raise
    except (TypeError, ValueError, OverflowError):
        return None
