"""`View`: some rows and columns of a store. Inner code takes this, and `Matrix` is its public face."""

from __future__ import annotations

import reprlib
from bisect import bisect_left
from collections.abc import Iterator
from typing import Any

import numpy as np

from mmapmatrix._base import Array, DType, Indices, Mask, cached_property, quoted
from mmapmatrix._saving import reduced
from mmapmatrix._store.rows import RowList, RowMap, RowMask, RowRange, column_positions, has_names, is_scalar, positions
from mmapmatrix._store.store import Store, read_and_unmap
from mmapmatrix._table.moments import Moments
from mmapmatrix._table.schema import Schema, positions_by_name
from mmapmatrix._table.side_columns import SideColumn, column_of, name_of_labels
from mmapmatrix._view.index import Index

ALL = slice(None)


class View:
    """Some rows and columns of a store, immutable and thread-safe. Its methods take keys as `m[rows, columns]` does."""

    def __init__(self, store: Store, rows: RowMap | None = None, columns: RowMap | None = None) -> None:
        self.store = store
        self.rows = RowRange(range(store.shape[0])) if rows is None else rows
        self.columns = RowRange(range(store.shape[1])) if columns is None else columns
        self.shape = len(self.rows), len(self.columns)
        self.dtype = store.dtype
        self.measured_moments: Moments | None = None
        """The moments that `moments_of` has measured, kept so that it scans only once."""

    def __len__(self) -> int:
        return self.shape[0]

    def __reduce__(self) -> tuple[Any, ...]:
        return reduced(self)

    def select(self, rows: Any = ALL, columns: Any = ALL) -> View:
        return View(self.store, self._pick_rows(rows), self._pick_columns(columns))

    def with_rows(self, rows: RowMap) -> View:
        """The same columns of these rows of the store."""
        return View(self.store, rows, self.columns)

    def where(self, is_kept: Mask) -> View:
        """The rows of a mask, as `select(is_kept)` gives them, but in at most a bit a row."""
        words = np.zeros(-(-len(self) // 64), "<u8")
        words.view(np.uint8)[: -(-len(self) // 8)] = np.packbits(is_kept, bitorder="little")
        return self.with_rows(self.rows.pick(RowMask.smallest(words)))

    def read(self, rows: Any = ALL, columns: Any = ALL) -> Array:
        """Some cells, always in two dimensions: a read-only view where strides allow, and otherwise a fresh array."""
        return read_and_unmap(self.store, self._pick_rows(rows), self._pick_columns(columns))

    def places_of(self, key: Any) -> Indices:
        """Columns by name, by position or a mix of them, as positions."""
        if not has_names(key):  # so that a million names need not be made
            return column_positions(key, {}, self.shape[1])
        try:
            return column_positions(key, self.by_name, self.shape[1])
        except KeyError:
            for name in filter(self.names_labels, [key] if isinstance(key, str) else key):
                raise KeyError(
                    f"no column is named {quoted(name)}: that is the name of the row labels, which are m.index"
                ) from None
            raise

    def place_or_labels(self, key: Any, argument: str) -> int | None:
        """The position of one column, or None for the row labels. `argument` is what was passed `key`."""
        if not is_scalar(key) or isinstance(key, bool):
            raise TypeError(f"{argument} takes one column's name or position, not {reprlib.repr(key)}")
        return None if self.names_labels(key) else int(self.places_of(key)[0])

    def names_labels(self, key: Any) -> bool:
        """Whether `key` is the name of the row labels, and of no column."""
        index = self._index
        is_theirs = isinstance(key, str) and index is not None and key == name_of_labels(index.name)
        return is_theirs and key not in self.by_name

    def read_labels(self) -> SideColumn | None:
        index = self.index
        return None if index is None else column_of(index[:])

    @cached_property
    def names(self) -> tuple[str, ...]:
        stored = self.store.metadata.columns
        if stored is not None and self.columns == RowRange(range(len(stored))):
            return stored
        return tuple(map(str if stored is None else stored.__getitem__, self.column_numbers.tolist()))

    @cached_property
    def by_name(self) -> dict[str, int]:
        """Each column's position."""
        return positions_by_name(self.names)

    @cached_property
    def categories(self) -> dict[str, tuple[str, ...]]:
        stored = self.store.metadata.categories
        if len(stored) > len(self.columns):
            return {name: stored[name] for name in self.names if name in stored}
        return {name: texts for name, texts in stored.items() if name in self.by_name}

    @property
    def index(self) -> Index | None:
        self.store.require_whole()  # HDF5 has the labels in the same file
        return self._index

    @cached_property
    def _index(self) -> Index | None:
        metadata = self.store.metadata
        return None if metadata.labels is None else Index(metadata.labels, self.rows, metadata.index_name)

    @property
    def schema(self) -> Schema:
        index = self.index
        return Schema(self.names, self.categories, index is not None, None if index is None else index.name)

    @property
    def column_numbers(self) -> Indices:
        """Where our columns are in the store."""
        return self.columns.between(0, len(self.columns))

    @property
    def nbytes(self) -> int:
        return self.shape[0] * self.shape[1] * self.dtype.itemsize

    @property
    def paths(self) -> list[str]:
        return [file.path for file in self.store.files]

    @property
    def has_all_rows(self) -> bool:
        return self.rows == RowRange(range(self.store.shape[0]))

    @property
    def stored_moments(self) -> Moments | None:
        """Our columns' moments over all the rows of the store, where those cost no scan."""
        moments = self.store.metadata.moments
        return None if moments is None else moments.pick(self.column_numbers)

    @property
    def known_moments(self) -> Moments | None:
        """The moments of our rows, if they are stored or were measured earlier."""
        return self.measured_moments or (self.stored_moments if self.has_all_rows else None)

    @property
    def token(self) -> tuple[Any, ...]:
        """A token that names the data without reading it."""
        return self.store.token, self.rows.fingerprint(), self.columns.fingerprint()

    @property
    def base(self) -> View:
        """The same rows in the matrix that was opened, with all its columns and none that a join has added."""
        store, rows = self.store.base
        return View(store, rows.pick(self.rows) if store is not self.store else self.rows)

    def with_sides(self) -> Iterator[View]:
        """This view, and then the rows of each store that its own store wraps, at any depth."""
        yield self
        for store, rows in self.store.sides:
            yield from View(store, rows).with_sides()

    def own_dtype(self, place: int) -> DType:
        """The dtype that a column of floats had before any join widened it, which says how it was rounded."""
        own = self.store.own_dtype(int(self.columns.between(place, place + 1)[0]))
        return own if own.kind == "f" else self.dtype

    def _pick_rows(self, key: Any) -> RowMap:
        return self.rows if key is ALL else self.rows.pick(positions(key, len(self)))

    def _pick_columns(self, key: Any) -> RowMap:
        if not has_names(key):
            return self.columns if key is ALL else self.columns.pick(positions(key, self.shape[1], "column"))
        numbers = self.places_of(key)
        if len(numbers) == 1:  # as a range, one column of a .npy is a view
            return self._pick_columns(int(numbers[0]))
        return self.columns.pick(RowList(numbers))


# ---- The numbers that a view's rows have in the matrix that was opened, which are those shown to the user.


def row_numbers(view: View, positions: Indices | None = None) -> Indices:
    """The numbers of the rows at these positions, or of all."""
    rows = view.rows.between(0, len(view)) if positions is None else view.rows.take(positions)
    return view.store.base[1].take(rows)


def row_number(view: View, position: int) -> int:
    return int(row_numbers(view, np.array([position]))[0])


def direction(view: View) -> int:
    """1 where the numbers rise from each row to the next, -1 where they fall, and 0 where they may do either."""
    rows = view.base.rows
    if isinstance(rows, RowRange):
        return 1 if rows.rows.step > 0 else -1
    return int(rows.spread is not None)


def positions_between(view: View, low: float, high: float) -> range:
    """The positions of the rows numbered from `low` to `high`, both included. The view must have a direction."""
    sign = direction(view)
    first, last = sorted((sign * low, sign * high))
    positions = range(len(view))
    start = bisect_left(positions, True, key=lambda at: sign * row_number(view, at) >= first)
    return range(start, bisect_left(positions, True, start, key=lambda at: sign * row_number(view, at) > last))
