"""The order of a view's rows in time, by which walk-forward folds, holdouts and sequences go."""

from __future__ import annotations

from bisect import bisect_left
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


def time_index(view: View) -> Index | None:
    """The row labels, if they are times. Dates that are still text are an error, as their order is unknown."""
    index = view.index
    if index is not None and index.dtype.hasobject and not index._labels.type.is_unmarked:
        refuse_dates(name_of_labels(index.name), index[:_SAMPLED_LABELS])
    return index if index is not None and index.dtype.kind == "M" else None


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
    """The rows of a view that has a time index, ranked from the earliest."""

    def __init__(self, view: View, index: Index) -> None:
        self._view, self._index, self.name = view, index, name_of_labels(index.name)
        self.is_in_order = first_step_back(view) is None
        if not self.is_in_order and index._labels.type.is_one_of_several:
            raise ValueError(
                f"the table has several columns of times, and {quoted(self.name)}, which became its index, is not in "
                f"order; name the one to cut by, as in groups={quoted(self.name)}, or convert with it as index_col"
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
    index = run.index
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
    """A view's time index as one column of int64."""

    format = "computed"
    files = ()

    def __init__(self, view: View) -> None:
        self._view, self.shape, self.dtype, self.metadata = view, (len(view), 1), np.dtype(np.int64), Metadata()

    def read(self, start: int, stop: int) -> Array:
        return self.take(np.arange(start, stop))

    def take(self, rows: Indices) -> Array:
        return times_of(self._view.select(rows)).view(np.int64).reshape(-1, 1)
