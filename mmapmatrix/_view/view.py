"""`View`: some rows and columns of a store. Inner code takes this, and `Matrix` is its public face."""

from __future__ import annotations

import reprlib
from bisect import bisect_left
from collections.abc import Callable, Iterator
from functools import wraps
from typing import Any, TypeVar

import numpy as np

from mmapmatrix._base import Array, DType, Indices, Mask, cached_property, quoted, unknown_column
from mmapmatrix._native import kernels
from mmapmatrix._saving import reduced
from mmapmatrix._store.rows import (
    RowList,
    RowMap,
    RowMask,
    RowRange,
    as_slice,
    column_positions,
    has_names,
    is_scalar,
    is_slice_of_names,
    positions,
)
from mmapmatrix._store.store import Store, read_and_unmap
from mmapmatrix._table.moments import Moments
from mmapmatrix._table.schema import Schema, Side, positions_by_name
from mmapmatrix._table.side_columns import HeldColumn, SideColumn, SideKey, Sides, name_of_labels, side_named
from mmapmatrix._table.text_order import CategoryOrder
from mmapmatrix._table.times import TIME_PARTS
from mmapmatrix._view.index import Index, bounded_runs

ALL = slice(None)
Value = TypeVar("Value")

ChosenSides = tuple[tuple[SideKey, int], ...]
"""Some side columns in their order, each with how many of a view's columns stand before it."""


def _of_columns(compute: Callable[[View], Value]) -> cached_property[Value]:
    """A property that does not depend on the rows. With a million columns, each run of a scan cannot make its own."""

    @wraps(compute)
    def shared(view: View) -> Any:
        known, name = view.of_columns, compute.__name__
        return known[name] if name in known else known.setdefault(name, compute(view))

    return cached_property(shared)


class View:
    """Some rows and columns of a store, immutable and thread-safe. Its methods take keys as `m[rows, columns]` does."""

    def __init__(
        self,
        store: Store,
        rows: RowMap | None = None,
        columns: RowMap | None = None,
        chosen_sides: ChosenSides | None = None,
    ) -> None:
        """`chosen_sides` has the side columns other than the labels. By default they are all the store's."""
        self.store, self.chosen_sides = store, chosen_sides
        self.rows = RowRange(range(store.shape[0])) if rows is None else rows
        self.columns = RowRange(range(store.shape[1])) if columns is None else columns
        self.shape = len(self.rows), len(self.columns)
        self.dtype = store.dtype
        self.of_columns: dict[str, Any] = {}
        """What has been worked out from the columns alone, which views of other rows share."""
        self.measured_moments: Moments | None = None
        """The moments that `moments_of` has measured, kept so that it scans only once."""

    def __len__(self) -> int:
        return self.shape[0]

    def __reduce__(self) -> tuple[Any, ...]:
        return reduced(self)

    def select(self, rows: Any = ALL, columns: Any = ALL) -> View:
        """Some rows and columns. A choice of columns keeps the labels, and those side columns that it names."""
        if columns is ALL or columns is ...:
            return self.with_rows(self._pick_rows(rows))
        sides: list[tuple[SideKey, int]] = []
        if is_slice_of_names(columns):
            names = self._names_between(columns, with_sides=True)
            columns = names if any(map(self.is_side, names)) else as_slice(self.places_of(names))
        if has_names(columns) and self.side_positions:
            keys, columns = [columns] if isinstance(columns, str) else list(columns), []
            for key in keys:
                if self.is_side(key) and not self.names_labels(key):
                    sides.append((key, len(columns)))
                else:
                    columns.append(key)
            columns = columns or slice(0)
        return View(self.store, self._pick_rows(rows), self._pick_columns(columns), tuple(dict(sides).items()))

    def without(self, columns: Any) -> View:
        """The other columns and side columns, in their order."""
        columns = self._names_between(columns, with_sides=True) if is_slice_of_names(columns) else columns
        keys = [columns] if isinstance(columns, str) else list(columns) if has_names(columns) else None
        gone = {
            key for key in keys or () if isinstance(key, str) and key in self.side_positions and key not in self.by_name
        }
        is_kept = np.ones(self.shape[1], bool)
        in_array = columns if keys is None else [key for key in keys if key not in gone] or slice(0)
        is_kept[self.places_of(in_array)] = False
        sides = tuple((key, int(is_kept[:at].sum())) for key, at in self.side_positions.items() if key not in gone)
        return View(self.store, self.rows, self._pick_columns(np.flatnonzero(is_kept)), sides)

    def without_sides(self) -> View:
        return View(self.store, self.rows, self.columns, ())

    def with_rows(self, rows: RowMap) -> View:
        """The same columns of these rows of the store."""
        view = View(self.store, rows, self.columns, self.chosen_sides)
        view.of_columns = self.of_columns
        return view

    def where(self, is_kept: Mask) -> View:
        """The rows of a mask, as `select(is_kept)` gives them, but in at most a bit a row."""
        words = np.zeros(-(-len(self) // 64), "<u8")
        words.view(np.uint8)[: -(-len(self) // 8)] = np.packbits(is_kept, bitorder="little")
        return self.with_rows(self.rows.pick(RowMask.smallest(words)))

    def read(self, rows: Any = ALL, columns: Any = ALL) -> Array:
        """Some cells, always in two dimensions: a read-only view where strides allow, and otherwise a fresh array."""
        return read_and_unmap(self.store, self._pick_rows(rows), self._pick_columns(columns))

    def read_as_written(self) -> Array:
        """All the cells. A float32 part among float64 ones gets no digits that it never had: 0.1 stays 0.1."""
        return self.as_written(self.read())

    def as_written(self, values: Array) -> Array:
        """What `read_as_written` makes of all the cells."""
        is_narrow = self.narrow_cells()
        return values if is_narrow is None or not is_narrow.any() else _widened(values, is_narrow)

    def narrow_cells(self) -> Mask | None:
        """Which cells were float32 before they were put below rows of float64, if any can have been."""
        base, rows = self.store.base
        if len(base.parts) == 1 or base.dtype != np.float64:
            return None
        columns = self.store.base_columns(self.column_numbers)
        found = base.narrow_cells(rows.take(self.rows.between(0, len(self))), np.maximum(columns, 0))
        return None if found is None else found & (columns >= 0)

    def read_for_export(self, dtype: DType) -> Array:
        """All the cells for a file of this dtype that other programs read, where no float32 gains digits."""
        values = self.read_as_written()
        if dtype != np.float64 or self.dtype.kind != "f" or not (self.store.wrapped or self.dtype == np.float32):
            return values
        is_narrow = np.array([self.own_dtype(place) == np.float32 for place in range(self.shape[1])], bool)
        return _widened(values, np.s_[:, is_narrow])

    def places_of(self, key: Any) -> Indices:
        """Columns by name, by position or a mix of them, as positions."""
        key = self._names_between(key, with_sides=False) if is_slice_of_names(key) else key
        if not has_names(key):  # so that a million names need not be made
            return column_positions(key, {}, self.shape[1])
        try:
            return column_positions(key, self.by_name, self.shape[1])
        except KeyError:
            for name in filter(self.is_side, [key] if isinstance(key, str) else key):
                what = "the name of the row labels, which are m.index" if self.names_labels(name) else "a side column"
                raise KeyError(
                    f"no column of the array is named {quoted(name)}: that is {what}; read it alone, as m[{name!r}]"
                ) from None
            if not self.side_positions:
                raise
        unknown = next(
            it for it in ([key] if isinstance(key, str) else key) if isinstance(it, str) and it not in self.by_name
        )
        stem = unknown.rpartition(".")[0]
        if self.is_side(stem) and self.side(stem).dtype.kind == "M":
            raise KeyError(f"no column is named {quoted(unknown)}; the parts of a time are {', '.join(TIME_PARTS)}")
        sides = [name_of_labels(self.store.metadata.index_name) if it is None else it for it in self.side_positions]
        raise KeyError(unknown_column(unknown, [*self.names, *sides]))

    def place_or_side(self, key: Any, argument: str) -> int | None:
        """The position of one column, or None for what `side` gives. `argument` is what was passed `key`."""
        if not is_scalar(key) or isinstance(key, bool):
            raise TypeError(f"{argument} takes one column's name or position, not {reprlib.repr(key)}")
        return None if self.is_side(key) else int(self.places_of(key)[0])

    def names_labels(self, key: Any) -> bool:
        """Whether `key` is the name of the row labels, and of no column."""
        index = self._index
        is_theirs = isinstance(key, str) and index is not None and key == name_of_labels(index.name)
        return is_theirs and key not in self.by_name and key not in self.side_positions

    def is_side(self, key: Any) -> bool:
        """Whether `key` names a side column, the row labels or a part of times, and no column of the array."""
        return self._side_named(key) is not None and key not in self.by_name

    def side(self, name: str) -> Index:
        """What a name stands for if it `is_side`, read on demand."""
        column = self._side_named(name)
        assert column is not None
        self.store.require_whole()
        return self._index if self._index is not None and self.names_labels(name) else Index(column, self.rows, name)

    def read_side(self, key: SideKey) -> HeldColumn:
        self.store.require_whole()
        return self.side_columns[key].read(self.rows.between(0, len(self)))

    def read_sides(self) -> Sides:
        return {key: self.read_side(key) for key in self.side_positions}

    def bounded_runs(self, step: int) -> Iterator[slice]:
        """The positions, `step` at a time, and fewer where their side columns would take too much memory."""
        return bounded_runs(self.side_columns.values(), self.rows, step)

    @_of_columns
    def side_positions(self) -> dict[SideKey, int]:
        """The side columns in their order, with the labels, each with how many columns stand before it."""
        metadata = self.store.metadata
        if self.chosen_sides is None:
            return {key: min(metadata.positions.get(key, 0), self.shape[1]) for key in metadata.sides}
        chosen = dict(self.chosen_sides)
        return chosen if None in chosen or None not in metadata.sides else {None: 0, **chosen}

    @_of_columns
    def side_columns(self) -> dict[SideKey, SideColumn]:
        """Those of the whole store that this view has, and the parts of times that it has chosen."""
        sides, index_name = self.store.metadata.sides, self.store.metadata.index_name
        found = {key: sides[key] if key in sides else side_named(key, sides, index_name) for key in self.side_positions}
        return {key: column for key, column in found.items() if column is not None}

    def _side_named(self, key: Any) -> SideColumn | None:
        return side_named(key, self.side_columns, self.store.metadata.index_name) if isinstance(key, str) else None

    @_of_columns
    def names(self) -> tuple[str, ...]:
        stored = self.store.metadata.columns
        if stored is not None and self.columns == RowRange(range(len(stored))):
            return stored
        return tuple(map(str if stored is None else stored.__getitem__, self.column_numbers.tolist()))

    @_of_columns
    def by_name(self) -> dict[str, int]:
        """Each column's position."""
        return positions_by_name(self.names)

    @_of_columns
    def categories(self) -> dict[str, tuple[str, ...]]:
        stored = self.store.metadata.categories
        if len(stored) > len(self.columns):
            return {name: stored[name] for name in self.names if name in stored}
        return {name: texts for name, texts in stored.items() if name in self.by_name}

    def order_of(self, name: str) -> CategoryOrder:
        """How the texts of a categorical column compare."""
        return self.store.metadata.order_of(name)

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
        index, metadata = self.index, self.store.metadata
        sides = tuple(Side(key, self.side_columns[key].type, position) for key, position in self.side_positions.items())
        units = {
            name: unit for name, unit in metadata.units.items() if name in self.by_name or name in self.side_positions
        }
        index_name, ordered = None if index is None else index.name, self.categories.keys() & metadata.ordered
        numeric = self.categories.keys() & metadata.numeric
        return Schema(self.names, self.categories, sides, index_name, units, self.dtype, ordered, numeric)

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
    def has_all_columns(self) -> bool:
        return self.columns == RowRange(range(self.store.shape[1]))

    @property
    def assigned(self) -> dict[str, int]:
        """Our columns and side columns that `assign` made, each with how often it was replaced."""
        found = self.store.assigned.items()
        return {name: count for name, count in found if name in self.by_name or name in self.side_positions}

    @property
    def stored_moments(self) -> Moments | None:
        """Our columns' moments over all the rows of the store, where those cost no scan."""
        self.store.require_whole()  # it forgets the moments of a file that has been written to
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

    def with_wrapped(self) -> Iterator[View]:
        """This view, and then the rows of each store that its own store wraps, at any depth."""
        yield self
        for store, rows in self.store.wrapped:
            yield from View(store, rows).with_wrapped()

    def own_dtype(self, place: int) -> DType:
        """The dtype that a column of floats had before any join widened it, which says how it was rounded."""
        own = self.store.own_dtype(int(self.columns.between(place, place + 1)[0]))
        return own if own.kind == "f" else self.dtype

    def _pick_rows(self, key: Any) -> RowMap:
        return self.rows if key is ALL else self.rows.pick(positions(key, len(self)))

    def _names_between(self, key: slice, with_sides: bool) -> list[str]:
        """The columns from one name to another in the order in which they are shown. As in pandas, both ends count."""
        names, step = self.schema.names() if self.side_positions else self.names, 1 if key.step is None else key.step

        def place_of(end: Any) -> int:
            if not isinstance(end, str):
                raise TypeError(f"a slice of columns has names or positions, not both: {key.start!r} to {key.stop!r}")
            if end not in self.by_name and end not in self.side_positions:
                self.places_of(end)  # it says why not
            return names.index(end)

        first, last = (None if end is None else place_of(end) for end in (key.start, key.stop))
        stop = None if last is None or (step < 0 and not last) else last + (1 if step > 0 else -1)
        if not (picked := names[first:stop:step]):
            raise ValueError(
                f"the column {quoted(key.start)} comes {'after' if step > 0 else 'before'} {quoted(key.stop)}"
            )
        return [name for name in picked if with_sides or name in self.by_name]

    def _pick_columns(self, key: Any) -> RowMap:
        key = as_slice(self.places_of(key)) if is_slice_of_names(key) else key
        if not has_names(key):
            return self.columns if key is ALL else self.columns.pick(positions(key, self.shape[1], "column"))
        numbers = self.places_of(key)
        if len(numbers) == 1:  # as a range, one column of a .npy is a view
            return self._pick_columns(int(numbers[0]))
        return self.columns.pick(RowList(numbers))


# ---- The numbers that a view's rows have in the matrix that was opened, which are those shown to the user.


def _widened(values: Array, cells: Any) -> Array:
    """A copy in float64, in which these cells, which float32 holds, have the value of their shortest decimal."""
    values = values.astype(np.float64)
    narrow = np.ascontiguousarray(values[cells])
    kernels.widen_as_written(narrow.reshape(-1))
    values[cells] = narrow
    return values


def require_aligned_mask(view: View, rows: Any) -> None:
    """Refuse a Series of booleans whose labels are not the view's in its order, as it would be taken by position."""
    if not hasattr(rows, "to_frame") or not hasattr(rows, "loc") or rows.dtype.kind != "b" or len(rows) != len(view):
        return
    from mmapmatrix._table.frames import is_counter, labels_of_index  # late, to keep `import mmapmatrix` quick

    theirs, ours = rows.index, view.index
    if theirs.dtype.kind in "iu" and (ours is None or ours.dtype.kind not in "iu" or is_counter(theirs)):
        is_aligned = theirs.is_monotonic_increasing
    else:
        labels = None if ours is None else labels_of_index(theirs.rename("labels"))
        is_aligned = ours is None or labels is None or np.array_equal(labels.values, ours[:], ours.dtype.kind == "M")
    if not is_aligned:
        raise ValueError(
            "this Series has other labels than the rows, or has them in another order; align it with "
            "mask.reindex(m.index[:]) or mask.sort_index(), or give mask.to_numpy() to go by position"
        )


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
