"""The stores behind `m.join`."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from mmapmatrix._base import Array, DType, Indices, cached_property
from mmapmatrix._pickles import Portable, pickled_as
from mmapmatrix._store.metadata import Metadata, checksum
from mmapmatrix._store.rows import RowMap, as_slice
from mmapmatrix._store.store import Store, unmap
from mmapmatrix._table.casting import RoundingWarner, cast_rows
from mmapmatrix._table.side_columns import SideColumn
from mmapmatrix._view.view import ALL, View


@dataclass(eq=False)
class MemoryStore(Portable, Store):
    """The small side of a join. Unlike other stores, it pickles as its data."""

    values: Array
    columns: tuple[str, ...]
    categories: Mapping[str, tuple[str, ...]]
    own_dtypes: tuple[DType, ...] = ()
    """Each column's, before they were given one."""
    format = "in memory"

    def __post_init__(self) -> None:
        self.values.flags.writeable = False
        self.shape, self.dtype, self.files = (len(self.values), len(self.columns)), self.values.dtype, ()
        self.metadata = Metadata(self.columns, categories=self.categories)

    def read(self, start: int, stop: int) -> Array:
        return self.values[start:stop]

    def take(self, rows: Indices) -> Array:
        return self.values.take(rows, 0)

    @cached_property
    def token(self) -> Any:
        return repr((self.columns, self.categories, self.shape, self.dtype, checksum(self.values)))


class JoinStore(Store):
    """A row for each of `left`, which goes on with the row of `right` that `matches` gives it.

    A match of -1 stands for none, and gives NaN. Without `matches`, rows go by position.
    """

    def __init__(self, left: View, right: View, matches: Array | None, dtype: DType) -> None:
        self.left, self.right, self.matches, self.dtype = left, right, matches, dtype
        self.shape = len(left), left.shape[1] + right.shape[1]
        self.files = tuple(dict.fromkeys(left.store.files + right.store.files))
        self.format = f"{left.store.format}, joined"
        own = left.store.metadata
        labels = None if own.labels is None else _ViewLabels(own.labels, left.rows)
        self.metadata = Metadata(
            left.names + right.names, labels, own.index_name, left.categories | right.categories
        )
        self._rounding = RoundingWarner(dtype)

    def read(self, start: int, stop: int) -> Array:
        return self.cells(slice(start, stop), ALL)

    def take(self, rows: Indices) -> Array:
        return self.cells(rows, ALL)

    def opened_rows(self, rows: Indices) -> Indices:
        return self.left.store.opened_rows(self.left.rows.take(rows))

    @cached_property
    def token(self) -> Any:
        matches = None if self.matches is None else checksum(self.matches)
        return self.left.token, self.right.token, matches, self.dtype.str

    def read_cost(self, rows: Indices, columns: Indices) -> int:
        return self.left.store.read_cost(self.left.rows.take(rows), self.left.column_numbers[:1])

    def __reduce__(self) -> tuple[Any, ...]:
        return pickled_as(
            "JoinStore", left=self.left, right=self.right, matches=self.matches, dtype=self.dtype
        )

    @cached_property
    def base(self) -> View:
        """Our rows in the stored matrix that this join, and any before it, began with."""
        return base_of(self.left)

    @cached_property
    def base_columns(self) -> Indices:
        """Where each column is in the store of `base`, or -1 for one that a join added."""
        inner, numbers = self.left.store, self.left.column_numbers
        ours = inner.base_columns[numbers] if isinstance(inner, JoinStore) else numbers
        return np.append(ours, np.full(self.right.shape[1], -1))

    @property
    def aligned(self) -> Array | None:
        """The right side's values, if they are in memory and in our order."""
        store = self.right.store
        return store.values if isinstance(store, MemoryStore) and self.matches is None else None

    def cells(self, rows: slice | Indices, columns: slice | Indices) -> Array:
        """A side is read only for the columns that are its own, so one column beside a wide file costs little."""
        if isinstance(columns, slice) and columns.indices(self.shape[1]) == (0, self.shape[1], 1):
            sides = self._left_cells(rows, ALL), self._right_cells(rows, ALL)
            return np.concatenate(sides, axis=1, dtype=self.dtype)
        wanted, width = np.arange(self.shape[1])[columns], self.left.shape[1]
        ours, theirs = np.flatnonzero(wanted < width), np.flatnonzero(wanted >= width)
        count = rows.stop - rows.start if isinstance(rows, slice) else len(rows)
        out = np.empty((count, len(wanted)), self.dtype)
        if len(ours):
            out[:, as_slice(ours)] = self._left_cells(rows, as_slice(wanted[ours]))
        if len(theirs):
            out[:, as_slice(theirs)] = self._right_cells(rows, as_slice(wanted[theirs] - width))
        return out

    def unmap(self, start: int, stop: int) -> None:
        """A side that is matched by label is read in no order, and so keeps its pages."""
        for side in (self.left, self.right) if self.matches is None else (self.left,):
            unmap(side.store, side.rows, start, stop)

    def _left_cells(self, rows: slice | Indices, columns: slice | Indices) -> Array:
        return self._cast(self.left.read(rows, columns), self.left, columns)

    def _right_cells(self, rows: slice | Indices, columns: slice | Indices) -> Array:
        matches = rows if self.matches is None else self.matches[rows]
        if isinstance(matches, slice) or matches.min(initial=0) >= 0:
            return self._read_right(matches, columns)
        found = self._read_right(matches[matches >= 0], columns)
        out = np.full((len(matches), found.shape[1]), np.nan, self.dtype)
        out[matches >= 0] = found
        return out

    def _read_right(self, rows: slice | Indices, columns: slice | Indices) -> Array:
        """A side in memory is always a whole store, so it can do without a view's checks."""
        right = self.right
        read = right.store.cells if isinstance(right.store, MemoryStore) else right.read
        return self._cast(read(rows, columns), right, columns)

    def _cast(self, values: Array, side: View, columns: slice | Indices) -> Array:
        """No float holds every integer of 64 bits, so those are checked."""
        if values.dtype.kind in "iu" and values.dtype.itemsize == 8 and self.dtype.kind == "f":
            values, rounded = cast_rows(values, self.dtype)
            if rounded:
                first = 0 if side is self.left else self.left.shape[1]
                places = first + np.arange(side.shape[1])[columns][rounded]
                self._rounding.note(places.tolist(), self.metadata.columns or ())
        return values


def base_of(view: View) -> View:
    """The same rows without what joins added. Only they are paged and gathered natively."""
    store = view.store
    return store.base.with_rows(store.base.rows.pick(view.rows)) if isinstance(store, JoinStore) else view


def own_dtype(view: View, place: int) -> DType:
    """That of a column of floats before any join widened it, which says how its values were rounded."""
    store, column = view.store, int(view.columns.between(place, place + 1)[0])
    own = view.dtype
    if isinstance(store, JoinStore):
        width = store.left.shape[1]
        own = own_dtype(store.left, column) if column < width else own_dtype(store.right, column - width)
    elif isinstance(store, MemoryStore) and store.own_dtypes:
        own = store.own_dtypes[column]
    return own if own.kind == "f" else view.dtype


def with_sides(view: View) -> Iterator[View]:
    """The view, and then those that were joined to make it."""
    yield view
    if isinstance(view.store, JoinStore):
        yield from with_sides(view.store.left)
        yield from with_sides(view.store.right)


class _ViewLabels(SideColumn):
    def __init__(self, labels: SideColumn, rows: RowMap) -> None:
        self._labels, self._rows, self.dtype = labels, rows, labels.dtype

    def __len__(self) -> int:
        return len(self._rows)

    def take(self, rows: Indices) -> Array:
        return self._labels.take(self._rows.take(rows))

    def sizes(self, rows: Indices) -> Indices:
        return self._labels.sizes(self._rows.take(rows))
