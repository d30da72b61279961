"""Reading some columns of a view as they are stored, with as little copying as their places allow."""

from collections.abc import Sequence

import numpy as np

from mmapmatrix._base import Array, Indices
from mmapmatrix._store.rows import RowRange, as_slice
from mmapmatrix._view.join_store import JoinStore, base_of
from mmapmatrix._view.view import View

_MOST_SLICES = 16  # copying a few slices is several times as fast as picking each column


class ColumnReader:
    """Gives an array for each of some groups of columns. Thread-safe.

    The two sides of a join are read apart, so that a target beside a mapped file costs no copy of its rows.
    """

    def __init__(self, view: View, groups: Sequence[Indices]) -> None:
        store = view.store
        self._groups = [view.columns.take(places) for places in groups]
        self._in_base = self._groups
        if isinstance(store, JoinStore):
            self._in_base = [store.base_columns[columns] for columns in self._groups]
        in_base = np.concatenate(self._in_base)
        self._added = np.array(sorted(np.concatenate(self._groups)[in_base < 0].tolist()), np.int64)
        stored = in_base[in_base >= 0]
        self.span = range(stored.min(), stored.max() + 1) if len(stored) else range(0)
        """The columns that are read of the stored matrix."""
        self._slices = [_slices(columns[columns >= 0] - self.span.start) for columns in self._in_base]

    def read(self, run: View) -> list[Array]:
        """`run` has some rows of the view."""
        base = base_of(run)
        stored = View(base.store, base.rows, RowRange(self.span)).read()
        arrays = [_picked(stored, slices) for slices in self._slices]
        if not len(self._added):
            return arrays
        assert isinstance(run.store, JoinStore)
        added = run.store.cells(run.rows.between(0, len(run)), self._added)
        for at, columns in enumerate(self._groups):
            if (is_added := self._in_base[at] < 0).any():
                both = np.empty((len(run), len(columns)), run.dtype)
                both[:, is_added] = added[:, np.searchsorted(self._added, columns[is_added])]
                both[:, as_slice(np.flatnonzero(~is_added))] = arrays[at]
                arrays[at] = both
        return arrays


def _slices(columns: Indices) -> list[slice] | Indices:
    """The runs of consecutive columns, unless there are many."""
    breaks = np.flatnonzero(np.diff(columns) != 1) + 1
    if len(breaks) >= _MOST_SLICES or not len(columns):
        return columns
    return [slice(run[0], run[-1] + 1) for run in np.split(columns, breaks)]


def _picked(stored: Array, slices: list[slice] | Indices) -> Array:
    if not isinstance(slices, list):
        return stored.take(slices, axis=1)
    return stored[:, slices[0]] if len(slices) == 1 else np.hstack([stored[:, each] for each in slices])
