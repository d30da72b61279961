"""The stores behind `Matrix.join`: a table that is held in memory, and two views side by side."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from mmapmatrix._base import Array, DType, Indices, cached_property, quoted
from mmapmatrix._native.kernels import RowTable
from mmapmatrix._store.gather import Gather, Misfit, Recipe, gather_all, in_runs, table_of
from mmapmatrix._store.metadata import Metadata, checksum
from mmapmatrix._store.rows import RowMap, as_slice
from mmapmatrix._store.store import ColumnReader, Store, unmap
from mmapmatrix._table.casting import RoundingWarner, cast_rows
from mmapmatrix._table.categories import CategoryCoder, Words
from mmapmatrix._table.frames import Content, Frame, cast_columns, dtype_for
from mmapmatrix._table.schema import storable_names
from mmapmatrix._table.side_columns import HeldColumn, NumberColumn, PickedColumn, SideColumn, SideKey, kind_in_words
from mmapmatrix._view.view import ALL, View
from mmapmatrix._view.view_store import sides_of


class MemoryStore(Store):
    """The values of an array or a DataFrame. Unlike other stores, it is pickled as its data."""

    format = "in memory"
    files = ()

    def __init__(
        self,
        values: Array,
        columns: tuple[str, ...],
        categories: Mapping[str, tuple[str, ...]],
        own_dtypes: tuple[DType, ...] = (),
        sides: tuple[HeldColumn, ...] = (),
        side_places: tuple[tuple[str, int], ...] = (),
        ordered: tuple[str, ...] | None = None,
        numeric: tuple[str, ...] = (),
    ) -> None:
        """`own_dtypes` are those that the columns had at first. `side_places` has each side's name and position.

        Without `ordered`, as in the pickles of the releases that had none, all categories are listed in their order.
        """
        self.ordered, self.numeric = tuple(categories) if ordered is None else ordered, numeric
        self.values, self.columns, self.categories, self.own_dtypes = values, columns, categories, own_dtypes
        self.values.flags.writeable = False
        self.shape, self.dtype = (len(values), len(columns)), values.dtype
        self.sides, self.side_places = sides, side_places
        named: dict[SideKey, SideColumn] = {name: column for (name, _), column in zip(side_places, sides, strict=True)}
        self.metadata = Metadata(
            columns,
            named,
            categories=categories,
            positions={**dict(side_places)},
            ordered=self.ordered,
            numeric=numeric,
        )

    @classmethod
    def of_frame(cls, frame: Frame, least_dtype: DTypeLike, keeps_ids: bool = False) -> MemoryStore:
        """All the columns of a DataFrame, in a dtype that holds each of them and `least_dtype`.

        Times are side columns, and with `keeps_ids` so are integers that float64 does not hold.
        """
        names, columns, sides, side_places = list[str](), list[Array | Words](), list[HeldColumn](), []
        for name, column in zip(frame.names, frame.as_columns(), strict=True):
            if keeps_ids and isinstance(column, np.ndarray) and column.dtype.kind in "iu":
                whole = np.ma.filled(column, 0)
                if cast_rows(whole.reshape(-1, 1), np.dtype(np.float64))[1]:
                    column = NumberColumn.with_gaps(np.array(whole), np.ma.getmaskarray(column))
            if isinstance(column, np.ndarray | Words):
                names.append(name)
                columns.append(column)
            else:
                sides.append(column)
                side_places.append((name, len(columns)))
        own = tuple(map(dtype_for, columns))
        dtype = np.result_type(least_dtype, *set(own))
        known = frame.known_categories(Content.TEXT, Content.VECTORS, Content.OTHER)
        coder = CategoryCoder(names, known, dtype, is_fixed=False)
        values, rounded = cast_columns(columns, frame.rows, dtype, coder)
        RoundingWarner(dtype).note(rounded, names)
        storable_names(frame.names)
        return cls(
            values,
            tuple(names),
            coder.categories(),
            own,
            tuple(sides),
            tuple(side_places),
            frame.ordered,
            frame.numeric,
        )

    def picked(self, rows: Indices) -> MemoryStore:
        sides = tuple(column.read(rows.astype(np.int64)) for column in self.sides)
        columns = self.columns, self.categories, self.own_dtypes
        return MemoryStore(self.take(rows), *columns, sides, self.side_places, self.ordered, self.numeric)

    def read(self, start: int, stop: int) -> Array:
        return self.values[start:stop]

    def take(self, rows: Indices) -> Array:
        return self.values.take(rows, 0)

    def own_dtype(self, column: int) -> DType:
        return self.own_dtypes[column] if self.own_dtypes else self.dtype

    @cached_property
    def held_checksum(self) -> int:
        return checksum(self.values)

    @cached_property
    def token(self) -> Any:
        return repr((self.columns, self.categories, self.shape, self.dtype, self.held_checksum))


class JoinStore(Store):
    """A row for each of `left`, which goes on with the row of `right` that `matches` gives it.

    A match of -1 stands for none, and gives NaN. Without `matches`, rows go by position. Each side is read only for
    its own columns, so one column beside a wide file costs little, and no copy of the file's rows.
    """

    def __init__(self, left: View, right: View, matches: Array | None, dtype: DType) -> None:
        self.left, self.right, self.matches, self.dtype = left, right, matches, dtype
        self.shape = len(left), left.shape[1] + right.shape[1]
        self.wrapped = (left.store, left.rows), (right.store, right.rows)
        self.files = tuple(dict.fromkeys(left.store.files + right.store.files))
        self.format = f"{left.store.format}, joined"
        sides: dict[SideKey, SideColumn] = sides_of(left)
        positions, may_lack = dict(left.side_positions), matches is not None and matches.min(initial=0) < 0
        for key, column in (item for item in right.side_columns.items() if item[0] is not None):
            sides[key] = PickedColumn(column, len(left), self._right_rows, bool(may_lack))
            positions[key] = left.shape[1] + right.side_positions[key]
        ours, theirs = left.schema, right.schema
        self.metadata = Metadata(
            ours.columns + theirs.columns,
            sides,
            left.store.metadata.index_name,
            {**ours.categories, **theirs.categories},
            positions=positions,
            units={**ours.units, **theirs.units},
            ordered={*ours.ordered, *theirs.ordered},
            numeric={*ours.numeric, *theirs.numeric},
        )

    def read(self, start: int, stop: int) -> Array:
        return self.cells(slice(start, stop), ALL)

    def take(self, rows: Indices) -> Array:
        return self.cells(rows, ALL)

    def cells(self, rows: slice | Indices, columns: slice | Indices) -> Array:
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

    def column_reader(self, groups: Sequence[Indices]) -> ColumnReader:
        left, width = self.left, self.left.shape[1]
        are_added = [columns >= width for columns in groups]
        read_left = left.store.column_reader([left.columns.take(columns[columns < width]) for columns in groups])

        def read(rows: RowMap) -> list[Array]:
            arrays = read_left(left.rows.pick(rows))
            for at, (columns, is_added) in enumerate(zip(groups, are_added, strict=True)):
                if is_added.any():
                    both = np.empty((len(rows), len(columns)), self.dtype)
                    both[:, is_added] = self._right_cells(rows.between(0, len(rows)), columns[is_added] - width)
                    both[:, as_slice(np.flatnonzero(~is_added))] = arrays[at]
                    arrays[at] = both
            return arrays

        return read

    def gatherer(self, recipes: Sequence[Recipe]) -> Gather:
        return _JoinGather(self, recipes)

    def unmap(self, start: int, stop: int) -> None:
        """Unmap these rows of each side. One that is matched by label is read in no order, and so keeps its pages."""
        for store, rows in self.wrapped if self.matches is None else self.wrapped[:1]:
            unmap(store, rows, start, stop)

    def read_cost(self, rows: Indices, columns: Indices) -> int:
        return self.left.store.read_cost(self.left.rows.take(rows), self.left.column_numbers[:1])

    @cached_property
    def base(self) -> tuple[Store, RowMap]:
        base = self.left.base
        return base.store, base.rows

    def base_columns(self, columns: Indices) -> Indices:
        found, is_left = np.full(len(columns), -1), columns < self.left.shape[1]
        found[is_left] = self.left.store.base_columns(self.left.columns.take(columns[is_left]))
        return found

    def own_dtype(self, column: int) -> DType:
        width = self.left.shape[1]
        return self.left.own_dtype(column) if column < width else self.right.own_dtype(column - width)

    @cached_property
    def held_checksum(self) -> int | None:
        return None if self.matches is None else checksum(self.matches)

    @cached_property
    def token(self) -> Any:
        return self.left.token, self.right.token, self.held_checksum, self.dtype.str

    def _right_rows(self, rows: Indices) -> Indices:
        """The rows of the right side's store that match these, or -1."""
        matches = rows if self.matches is None else self.matches[rows].astype(np.int64)
        found = np.full(len(rows), -1)
        found[matches >= 0] = self.right.rows.take(matches[matches >= 0])
        return found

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
        """Read cells of the right side. One in memory is always a whole store, so it can do without a view's checks."""
        right = self.right
        read = right.store.cells if isinstance(right.store, MemoryStore) else right.read
        return self._cast(read(rows, columns), right, columns)

    def _cast(self, values: Array, side: View, columns: slice | Indices) -> Array:
        """A side's values for the join. No float holds all 64-bit integers, and one that would change is an error."""
        if values.dtype.kind in "iu" and values.dtype.itemsize == 8 and self.dtype.kind == "f":
            values, rounded = cast_rows(values, self.dtype)
            for place in np.arange(side.shape[1])[columns][rounded[:1]].tolist():
                name = quoted(side.names[place])
                raise ValueError(
                    f"{name} has integers that {self.dtype}, the dtype of this join, would change; convert its matrix "
                    f"with side_columns=[{name}], or leave that column out"
                )
        return values


class _JoinGather:
    """Gathers a join's rows. The left side fills whole arrays, and the added columns are then written over their
    places.

    Until then, each of those places holds a second copy of one of the left side's columns. That keeps the large side
    to one native call, with no copy after it.
    """

    def __init__(self, store: JoinStore, recipes: Sequence[Recipe]) -> None:
        self._store, left, width = store, store.left, store.left.shape[1]
        wanted = np.concatenate([recipe.columns for recipe in recipes])
        self._added = np.unique(wanted[wanted >= width])
        # A right side that is in memory and in our order is gathered straight from there.
        right = store.right.store
        is_direct = isinstance(right, MemoryStore) and store.matches is None and right.dtype.itemsize <= 8
        self._right_table = table_of(right.read(0, right.shape[0])) if is_direct and len(self._added) else None
        self._left_picks: dict[int, Indices] = {}
        self._added_picks: dict[int, Indices] = {}
        """For each array, which of its columns each side's recipe makes."""
        left_recipes, self._added_recipes = [], []
        for at, recipe in enumerate(recipes):
            if (is_left := recipe.columns < width).any():
                picks = self._left_picks[at] = np.where(is_left, np.arange(len(is_left)), is_left.argmax())
                left_recipes.append(recipe.part(picks, left.columns.take(recipe.columns[picks])))
            if not is_left.all():
                picks = self._added_picks[at] = np.flatnonzero(~is_left)
                added = recipe.columns[picks]
                part = recipe.part(picks, added - width if is_direct else np.searchsorted(self._added, added))
                self._added_recipes.append(part.native(right.dtype if is_direct else store.dtype))
        self._gather_left = left.store.gatherer(left_recipes) if left_recipes else None

    def __call__(self, rows: Indices, arrays: list[Array], table: RowTable | None, run_rows: int) -> Misfit | None:
        rows = in_runs(rows, run_rows)
        if self._gather_left:
            filled = [arrays[at] for at in self._left_picks]
            if misfit := self._gather_left(self._store.left.rows.take(rows), filled, table, 1):
                return _in_whole_arrays(misfit, self._left_picks)
        return self._add(rows, arrays) if self._added_picks and len(rows) else None

    def _add(self, rows: Indices, arrays: list[Array]) -> Misfit | None:
        made = [
            np.empty((len(rows), len(picks)), arrays[at].dtype) if at in self._left_picks else arrays[at]
            for at, picks in self._added_picks.items()
        ]
        misfit: tuple[int, int, int] | None
        if self._right_table is None:
            misfit = gather_all(self._store.cells(rows, self._added), self._added_recipes, made)
        else:
            misfit = self._right_table.gather(rows, self._added_recipes, made)
        for (at, picks), values in zip(self._added_picks.items(), made, strict=True):
            if values is not arrays[at]:
                arrays[at][:, picks] = values
        return _in_whole_arrays(Misfit(*misfit), self._added_picks) if misfit else None


def _in_whole_arrays(misfit: Misfit, picks: dict[int, Indices]) -> Misfit:
    array = list(picks)[misfit.array]
    return Misfit(array, misfit.row, int(picks[array][misfit.column]))


class SideValuesStore(Store):
    """Side columns of numbers, and parts of times, as the columns of an array."""

    format = "computed"
    files = ()

    def __init__(self, view: View, names: tuple[str, ...], dtype: DType) -> None:
        self.view, self.names, self.dtype = view, names, dtype
        self.shape, self.metadata = (len(view), len(names)), Metadata(names)

    def read(self, start: int, stop: int) -> Array:
        return self.take(np.arange(start, stop))

    def take(self, rows: Indices) -> Array:
        run, values = self.view.select(rows), np.empty((len(rows), len(self.names)), self.dtype)
        for at, name in enumerate(self.names):
            column = run.side(name)._read()
            values[:, at] = np.where(column.is_missing(), np.nan, column.values)
        return values

    @property
    def token(self) -> Any:
        return self.view.token, self.names


def with_values_of(view: View, names: Iterable[Any]) -> View:
    """The view with a further column for each of these that is a side column of numbers, or a part of times."""
    wanted = tuple(dict.fromkeys(filter(view.is_side, names))) if view.side_positions else ()
    for name in (name for name in wanted if view.side(name).dtype.kind not in "iuf"):
        kind = kind_in_words(view.side(name).dtype)
        advice = {"text": "convert it with categorical", "times": f"use a part of it, such as {quoted(name + '.hour')}"}
        raise TypeError(f"{quoted(name)} holds {kind}, not numbers; {advice.get(kind, 'leave it out')}")
    if not wanted:
        return view
    are_parts = all(name not in view.side_positions and not view.names_labels(name) for name in wanted)
    dtype = np.dtype(np.float32 if are_parts else np.float64)
    return View(JoinStore(view, View(SideValuesStore(view, wanted, dtype)), None, np.result_type(view.dtype, dtype)))
