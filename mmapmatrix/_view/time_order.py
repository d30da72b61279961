"""The order of a view's rows in time, by which walk-forward folds, holdouts and sequences go."""

from __future__ import annotations

from bisect import bisect_left
from contextlib import suppress
from typing import Any

import numpy as np

from mmapmatrix._base import Array, Indices, config, quoted
from mmapmatrix._store.metadata import Metadata
from mmapmatrix._store.store import Store
from mmapmatrix._table.side_columns import name_of_labels
from mmapmatrix._table.text_order import refuse_dates
from mmapmatrix._view.index import Index
from mmapmatrix._view.quantiles import values_at_ranks
from mmapmatrix._view.reduce import scan
from mmapmatrix._view.view import View, row_number

_SAMPLED_LABELS = 256


def times_to_cut_by(view: View) -> Index | None:
    """The times that a call about time goes by. Labels that spell dates are an error, as their order is unknown."""
    times, index = _first_times(view), view.index
    if times is None and index is not None and index.dtype.hasobject and not index._labels.type.is_unmarked:
        refuse_dates(name_of_labels(index.name), index[:_SAMPLED_LABELS], allows_iso=False)
    return times


def time_index(view: View) -> Index | None:
    """The times that make a table a series although nobody has said so.

    Those are its labels, or a side column by which the rows are sorted. Any other could be dates of birth.
    """
    times = times_to_cut_by(view)
    if times is None or times is view.index:
        return times
    with suppress(ValueError):  # a time is missing
        return times if _is_sorted_either_way(view) else None
    return None


def _first_times(view: View) -> Index | None:
    """The row labels if they are times, and otherwise the first side column that is."""
    if view.index is not None and view.index.dtype.kind == "M":
        return view.index
    return next(map(view.side, _side_times(view)), None)


def _side_times(view: View) -> list[str]:
    return [name for name, column in view.side_columns.items() if name is not None and column.dtype.kind == "M"]


def _is_sorted_either_way(view: View) -> bool:
    return any(first_step_back(view.select(slice(None, None, step))) is None for step in (1, -1))


def first_step_back(view: View) -> int | None:
    """The first position whose time is before that of the row above it, if any. A missing time is an error."""

    def measure(run: View) -> tuple[Any, Any, Indices]:
        times = times_of(run)
        return times[0], times[-1], np.flatnonzero(times[1:] < times[:-1])[:1] + 1

    step, last = config().labels_at_a_time, None
    for number, (first, final, steps) in enumerate(scan(view, measure, doing="reading times", step=step)):
        if last is not None and first < last:
            return number * step
        if len(steps):
            return number * step + int(steps[0])
        last = final
    return None


class Timeline:
    """The rows of a view that has times, ranked from the earliest."""

    def __init__(self, view: View, index: Index) -> None:
        self._view, self._index, self.name = view, index, name_of_labels(index.name)
        self.is_in_order = first_step_back(view) is None
        is_guess = index._labels.type.is_one_of_several if index is view.index else len(_side_times(view)) > 1
        if is_guess and not self.is_in_order and not _is_sorted_either_way(view):
            raise ValueError(
                f"the table has several columns of times, and the first, {quoted(self.name)}, is not in order; name "
                f"the one to cut by, as in groups={quoted(self.name)}, or convert with it as index_col"
            )

    def times_at(self, ranks: Indices) -> Array:
        """The times of the rows with these ranks."""
        if self.is_in_order:
            return np.asarray(self._index[ranks])
        return values_at_ranks(View(_Ticks(self._view)), ranks).view(self._index.dtype)

    def starts_of_ties(self, positions: Indices) -> Indices:
        """In rows that are in order, the first position with the same time as each of these."""
        index = self._index
        return np.array([bisect_left(index, index[at], 0, at) for at in positions.tolist()], np.int64)


def times_of(run: View) -> Array:
    index = _first_times(run)
    assert index is not None
    times: Array = index[:]
    if (is_missing := np.isnat(times)).any():
        name = quoted(name_of_labels(index.name))
        raise ValueError(
            f"row {row_number(run, int(is_missing.argmax())):,} of the file has no time in {name}, and so no place in "
            f"time; leave such rows out with matrix.filter({{{name}: slice('0001-01-01', None)}})"
        )
    return times


class _Ticks(Store):
    """A view's times as one column of int64."""

    format = "computed"
    files = ()

    def __init__(self, view: View) -> None:
        self._view, self.shape, self.dtype, self.metadata = view, (len(view), 1), np.dtype(np.int64), Metadata()

    def read(self, start: int, stop: int) -> Array:
        return self.take(np.arange(start, stop))

    def take(self, rows: Indices) -> Array:
        return times_of(self._view.select(rows)).view(np.int64).reshape(-1, 1)
