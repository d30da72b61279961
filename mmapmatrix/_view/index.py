"""`Matrix.index` and `Matrix.loc`: row labels, and finding them."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Sequence
from functools import partialmethod
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from mmapmatrix._base import (
    Array,
    DType,
    Indices,
    Mask,
    cached_property,
    config,
    quoted,
    require_memory,
)
from mmapmatrix._saving import pickled_state, saved_fields
from mmapmatrix._store.rows import RowMap, RowRange, is_scalar, positions
from mmapmatrix._table.side_columns import HeldColumn, SideColumn, SideType, column_of, gap_value, name_of_labels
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

_TIME_UNITS = ("Y", "M", "D", "h", "m", "s", "ms", "us", "ns")  # from the coarsest
_CACHED_PIECES = 32  # 16 bytes a label: at most 128 MiB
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
        self._sorted_pieces: dict[int, tuple[Indices, NDArray[np.intp]]] = {}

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
        column = self._read()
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
        return self._find(labels, counts_repeats=False)[0]

    def _find(self, labels: Iterable[Any], counts_repeats: bool) -> tuple[Indices, Mask]:
        """Each label's first position, and whether it comes again.

        To know that, every piece of the index is searched.
        """
        wanted, is_possible = self._as_labels(labels)
        found, hits = np.full(len(wanted), -1, np.int64), np.zeros(len(wanted), np.int64)
        pending, keys, enough = np.flatnonzero(is_possible), _sort_keys(wanted), 1 + counts_repeats
        for piece in self._pieces:
            if not len(pending):
                break
            sorted_keys, order = self._sorted_piece(piece)
            sought, places = pending, np.searchsorted(sorted_keys, keys[pending])
            while True:  # another round finds a repeat, or passes a collision of two texts' hashes
                is_hit = (places < len(order)) & (sorted_keys[places % len(order)] == keys[sought])
                sought, places = sought[is_hit], places[is_hit]
                if not len(sought):
                    break
                rows = piece.start + order[places]
                is_equal = self[rows] == wanted[sought]
                is_first = is_equal & (hits[sought] == 0)
                found[sought[is_first]] = rows[is_first]
                hits[sought] += is_equal
                goes_on = hits[sought] < enough
                sought, places = sought[goes_on], places[goes_on] + 1
            pending = pending[hits[pending] < enough]
        return found, hits > 1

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

    def _rows_with(self, labels: Array) -> list[Indices]:
        """All the positions of each of some different labels, which are in our dtype."""
        sought = Index(column_of(labels), RowRange(range(len(labels))), None)
        rows, owners = [], []
        for piece in self._pieces:
            found = sought._find(self[piece], counts_repeats=False)[0]
            rows.append(piece.start + np.flatnonzero(found >= 0))
            owners.append(found[found >= 0])
        owner = np.concatenate(owners)
        edges = np.cumsum(np.bincount(owner, minlength=len(labels)))[:-1]
        return np.split(np.concatenate(rows)[np.argsort(owner, kind="stable")], edges)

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
        """Pickle a copy of the labels. The sorted pieces stay behind, since another process has other hashes."""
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
            if isinstance(value, Index) or (hasattr(value, "tz_localize") and not is_one_time(value)):
                zone = getattr(getattr(value, "dtype", None), "tz", None)
                require_same_clock(
                    type, value._labels.type if isinstance(value, Index) else SideType(type.dtype, zone and str(zone))
                )
            value = np.asarray(as_time(value, type) if is_one_time(value) else value, "datetime64")
        elif type.is_text and comparison not in (np.equal, np.not_equal):
            refuse_dates(name_of_labels(self.name), self[:_SAMPLED_LABELS])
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

    __eq__ = partialmethod(_compare, np.equal)
    __ne__ = partialmethod(_compare, np.not_equal)
    __lt__, __le__ = partialmethod(_compare, np.less), partialmethod(_compare, np.less_equal)
    __gt__, __ge__ = partialmethod(_compare, np.greater), partialmethod(_compare, np.greater_equal)

    def _sorted_piece(self, piece: slice) -> tuple[Indices, NDArray[np.intp]]:
        if piece.start in self._sorted_pieces:
            return self._sorted_pieces[piece.start]
        keys = _sort_keys(self[piece])
        order = np.argsort(keys, kind="stable")
        if piece.start < _CACHED_PIECES * config().labels_at_a_time:
            self._sorted_pieces[piece.start] = keys[order], order
        return keys[order], order

    def _as_labels(self, labels: Iterable[Any]) -> tuple[Array, Mask]:
        """`labels` in our dtype, and which of them it can hold."""
        if isinstance(labels, np.ndarray) and labels.dtype == self.dtype != object:
            return labels, np.ones(len(labels), bool)
        exact = [_as_label(label, self._labels.type) for label in labels]
        filler = np.zeros((), self.dtype)[()]
        wanted = np.array([filler if label is None else label for label in exact], self.dtype)
        return wanted, np.array([label is not None for label in exact], bool)


def bounded_runs(sides: Iterable[SideColumn], rows: RowMap, step: int) -> Iterator[slice]:
    """The positions of `rows`, `step` at a time, and fewer where their texts would take too much memory."""
    texts = [column for column in sides if column.type.is_text]
    for start in range(0, len(rows), step):
        edges = [start, min(start + step, len(rows))]
        if texts:
            numbers = rows.between(*edges)
            batches = np.cumsum(sum(column.sizes(numbers) for column in texts)) // config().label_bytes_at_a_time
            edges[1:1] = (start + 1 + np.flatnonzero(np.diff(batches))).tolist()
        yield from itertools.starmap(slice, pairwise(edges))


def _sort_keys(labels: Array) -> Indices:
    if labels.dtype.hasobject:
        return np.fromiter(map(hash, labels), np.int64, len(labels))
    return (labels + 0.0 if labels.dtype.kind == "f" else labels).view(np.int64)  # so that -0.0 finds 0.0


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
        index = require_index(self._matrix.index)
        labels, *columns = key if isinstance(key, tuple) else (key,)
        return self._matrix[(rows_by_label(index, labels), *columns)]


def rows_by_label(index: Index, labels: Any) -> Any:
    """The rows for `loc` and `select`: a position for a label that one row has, and otherwise an array."""
    if isinstance(labels, slice):
        raise TypeError(
            "loc takes a label or a list of them, and so does select; for a range, use a mask such as m.index >= x"
        )
    if isinstance(labels, Iterable) and not isinstance(labels, str):
        wanted = labels if isinstance(labels, np.ndarray) else list(labels)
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
    rows, is_repeated = index._find(wanted, counts_repeats=True)
    if (rows < 0).any():
        raise KeyError(f"no row has the label {wanted[int(rows.argmin())]!r}")
    if not is_repeated.any():
        return rows
    firsts = np.unique(rows[is_repeated])
    every = dict(zip(firsts.tolist(), index._rows_with(index[firsts]), strict=True))
    return np.concatenate([every.get(row, [row]) for row in rows.tolist()])


def _as_label(label: Any, type: SideType) -> Any:
    """`label` as a column of this type holds it, or None where that would be another label."""
    dtype = type.dtype
    if dtype.hasobject:
        return str(label) if isinstance(label, str) else None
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
