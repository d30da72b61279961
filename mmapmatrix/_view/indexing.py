"""`m[rows]` and `m[rows, columns]`: the array that a view gives for what a user puts between brackets."""

from __future__ import annotations

from typing import Any, cast

import numpy as np

from mmapmatrix._base import Array, Indices, machine
from mmapmatrix._store.rows import RowRange, has_names, is_scalar, positions
from mmapmatrix._store.store import scan_rows
from mmapmatrix._view.comparing import CodedColumn, TimeColumn
from mmapmatrix._view.view import ALL, View, require_aligned_mask

_PLAIN_KEYS = frozenset({int, slice, np.int64, np.int32})
"""The types of key that NumPy takes just as a view does, and for which it copies nothing."""


class Indexer:
    """Reads a view by key. Users call it in loops, so NumPy alone serves the keys that it can from a mapped array."""

    def __init__(self, view: View) -> None:
        self._view, self._require_whole = view, view.store.require_whole
        array, rows, columns = view.store.array, view.rows, view.columns
        self._scattered_rows = None if isinstance(rows, RowRange) else rows
        self._mapped: Array | None = None
        """Our columns in the file's map, if strides can express them: of our rows, or of all if ours are scattered."""
        if array is not None and array.dtype == view.dtype and isinstance(columns, RowRange):
            self._mapped = array[rows.slice if isinstance(rows, RowRange) else ALL, columns.slice]
        self._most_rows = scan_rows(view.store)
        """Of a list of rows that is copied with no look at the free memory."""

    def __getitem__(self, key: Any) -> Any:
        if self._mapped is not None and not machine.is_in_dask_task():
            self._require_whole()
            try:
                if (cells := self._from_map(self._mapped, key)) is not None:
                    return cells
            except (IndexError, KeyError, TypeError, ValueError, OverflowError):
                pass  # the general way explains the mistake
        return self._read(key)

    def _from_map(self, mapped: Array, key: Any) -> Any:
        """None for a key that needs the general way."""
        rows, column = key if type(key) is tuple else (ALL, key) if type(key) is str else (key, ALL)
        view, kind = self._view, type(rows)
        if column is not ALL:
            column = view.by_name[column] if type(column) is str else column
            if type(column) not in _PLAIN_KEYS:
                return None
            if type(column) is not slice and view.categories and view.names[column] in view.categories:
                return None
        if kind is np.ndarray or kind is list:
            if len(rows) > self._most_rows or (rows := np.asarray(rows)).dtype.kind != "i" or rows.ndim != 1:
                return None
        elif kind not in _PLAIN_KEYS:
            return None
        elif self._scattered_rows is None:
            return mapped[rows, column]
        elif kind is slice:
            return None
        if self._scattered_rows is not None:
            rows = self._scattered_rows.take(position_array(rows, len(view), "row"))
        # `take` is the quicker, but would first copy an array that is not in one piece.
        is_whole = column is ALL and mapped.flags.c_contiguous and mapped.flags.aligned
        cells = mapped.take(rows, 0) if is_whole else mapped[rows, column]
        return cells[0] if kind in _PLAIN_KEYS else cells

    def _read(self, key: Any) -> Any:
        if not isinstance(key, tuple) or (len(key) > 2 and all(isinstance(item, str) for item in key)):
            key = (ALL, key) if has_names(key) else (key, ALL)
        if len(key) > 2:
            raise IndexError(f"a matrix has 2 dimensions, but {len(key)} were indexed")
        rows, columns = (*key, ALL, ALL)[:2]
        view = self._view
        require_aligned_mask(view, rows)
        if columns is ALL:
            return view.read(rows)[0] if is_scalar(rows) else view.read(rows)
        if isinstance(columns, str) and view.is_side(columns):
            values = TimeColumn.of(view.select(rows).side(columns))
            return values[0] if is_scalar(rows) else values
        picked = view.select(rows, columns)
        if picked.chosen_sides:
            view.places_of(columns)  # it says that a side column is no part of an array
        if view.store.keeps_kinds and len(picked) > 2 * self._most_rows:  # assigned columns are work for every core
            from mmapmatrix._view.export import to_numpy  # late, to keep `import mmapmatrix` quick

            cells = to_numpy(picked, None)
        else:
            cells = picked.read()
        if picked.shape[1] == 1 and (is_scalar(columns) or has_names(columns)) and picked.categories:
            cells = CodedColumn.of(cells, picked.order_of(*picked.categories))
        return cells[0 if is_scalar(rows) else ALL, 0 if is_scalar(columns) else ALL]


def position_array(key: Any, length: int, axis: str) -> Indices:
    """`positions` as a fresh array, with a short way for one position and for an array that needs no change."""
    if type(key) is int:
        if 0 <= key < length:
            return np.array((key,))
    elif type(key) is list or type(key) is np.ndarray:
        key = np.array(key)
        # As unsigned, a negative position is too large. On a batch's rows, `argmax` takes a quarter of `max`'s time.
        if key.dtype == np.int64 and key.ndim == 1 and len(key) and 0 <= key[key.view(np.uint64).argmax()] < length:
            return cast(Indices, key)
    picked = positions(key, length, axis)
    return picked.between(0, len(picked))
