"""The store behind `Matrix.assign`: a view, and columns that are computed from its rows whenever they are read.

Each column that there has ever been has a *slot*: first those of the view, and then one for each formula. A column
that was replaced keeps its slot, as the formulas up to its successor still read it.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from mmapmatrix._base import Array, DType, Indices, cached_property, quoted
from mmapmatrix._native import kernels
from mmapmatrix._native.kernels import RowTable
from mmapmatrix._store.gather import Gather, Misfit, Recipe, in_runs
from mmapmatrix._store.metadata import Metadata
from mmapmatrix._store.rows import RowList, RowMap, RowRange, as_slice
from mmapmatrix._store.store import ColumnReader, Store, scan_rows, unmap
from mmapmatrix._table.casting import cast_rows
from mmapmatrix._table.side_columns import (
    NumberColumn,
    PickedColumn,
    SideColumn,
    SideKey,
    concatenated,
    missing_column,
    side_named,
)
from mmapmatrix._view.assign_functions import Formula
from mmapmatrix._view.batches import NamedBatch, in_own_dtype, own_dtype_in_batches
from mmapmatrix._view.comparing import GuardedCodes
from mmapmatrix._view.index import Index
from mmapmatrix._view.view import ALL, View

_MOST_SINGLE_INPUTS = 8


class AssignedStore(Store):
    """The rows of a view, with a column for each formula: in the place of one of that name, or else at the end."""

    keeps_kinds = True

    def __init__(self, view: View, formulas: tuple[Formula, ...]) -> None:
        self.view, self.formulas = view, formulas
        self.files, self.wrapped = view.store.files, ((view.store, view.rows),)
        self.format = f"{view.store.format.removesuffix(', assigned')}, assigned"
        self.dtype = np.result_type(view.dtype, *{each.dtype for each in formulas if each.side_type is None})
        self.width = view.shape[1]
        """The first slot of a formula."""
        self.metadata, self.slots = self._laid_out()
        self.shape = len(view), len(self.slots)
        self._stages: dict[int, View] = {}
        self._dtypes = {slot: formula.dtype for slot, formula in enumerate(formulas, self.width)}

    def _laid_out(self) -> tuple[Metadata, Indices]:
        """The metadata, and the slot of each column of the array."""
        view, schema = self.view, self.view.schema
        sides: dict[SideKey, SideColumn] = {
            key: column if view.has_all_rows else PickedColumn(column, len(view), view.rows.take)
            for key, column in view.side_columns.items()
        }
        order, names = schema.order(), [*schema.columns, *(each.name for each in self.formulas)]
        entries: list[int | SideKey] = [entry if isinstance(entry, int) else entry.key for entry in order]
        place_of = {names[entry] if isinstance(entry, int) else entry: at for at, entry in enumerate(entries)}
        latest = {each.name: each for each in self.formulas}
        for slot, formula in enumerate(self.formulas, self.width):
            name = formula.name
            at = place_of.setdefault(name, len(entries))
            entries[at : at + 1] = [slot if formula.side_type is None else name]
            if formula.side_type is not None:
                sides[name] = _ComputedSide(self, slot) if formula.values is None else formula.values
        slots: list[int] = []
        positions: dict[SideKey, int] = {}
        for entry in entries:
            if isinstance(entry, int):
                slots.append(entry)
            else:
                positions[entry] = len(slots)

        def kept(by_name: Mapping[str, Any]) -> dict[str, Any]:
            return {name: value for name, value in by_name.items() if name not in latest}

        metadata = Metadata(
            tuple(map(names.__getitem__, slots)),
            {key: sides[key] for key in positions},
            schema.index_name,
            kept(schema.categories) | {name: each.texts for name, each in latest.items() if each.texts is not None},
            positions=positions,
            units=kept(schema.units),
            ordered={*schema.ordered} - {*latest} | {name for name, each in latest.items() if each.is_ordered},
            numeric={*schema.numeric} - {*latest} | {name for name, each in latest.items() if each.is_numeric},
            ranks=kept(view.store.metadata.ranks),
        )
        return metadata, np.array(slots, np.int64)

    def read(self, start: int, stop: int) -> Array:
        return self.cells(slice(start, stop), ALL)

    def take(self, rows: Indices) -> Array:
        return self.cells(rows, ALL)

    def cells(self, rows: slice | Indices, columns: slice | Indices) -> Array:
        picked = RowRange(range(rows.start, rows.stop)) if isinstance(rows, slice) else RowList(rows)
        slots = self.slots[columns]
        stored = slots[slots < self.width]
        read = self._slots_to_read(slots)
        values = self.view.with_rows(self.view.rows.pick(picked)).read(columns=as_slice(read))
        if len(stored) < len(slots):
            return Computation(self, picked, read, values).cells(slots, values[:, _within(read, stored)])
        return np.array(self.widened(values[:, _within(read, stored)], stored), self.dtype)

    def column_reader(self, groups: Sequence[Indices]) -> ColumnReader:
        view, slots = self.view, [self.slots[columns] for columns in groups]
        inputs = self.needs(np.concatenate(slots))[0]
        stored = [*(each[each < self.width] for each in slots), inputs]
        read_stored = view.store.column_reader([view.columns.take(each) for each in stored])

        def read(rows: RowMap) -> list[Array]:
            *arrays, values = read_stored(view.rows.pick(rows))
            computation = Computation(self, rows, inputs, values)
            pairs = zip(slots, arrays, strict=True)
            return [array if array.shape[1] == len(each) else computation.cells(each, array) for each, array in pairs]

        return read

    def gatherer(self, recipes: Sequence[Recipe]) -> Gather:
        return _AssignedGather(self, recipes)

    def unmap(self, start: int, stop: int) -> None:
        unmap(self.view.store, self.view.rows, start, stop)

    def read_cost(self, rows: Indices, columns: Indices) -> int:
        read = self._slots_to_read(self.slots[columns])
        return self.view.store.read_cost(self.view.rows.take(rows), self.view.columns.take(read))

    def _slots_to_read(self, slots: Indices) -> Indices:
        """The view's slots that are among these, or that their formulas take. They rise."""
        is_read = np.zeros(self.width, bool)
        is_read[slots[slots < self.width]] = is_read[self.needs(slots)[0]] = True
        return np.flatnonzero(is_read)

    @cached_property
    def base(self) -> tuple[Store, RowMap]:
        base = self.view.base
        return base.store, base.rows

    def base_columns(self, columns: Indices) -> Indices:
        slots, found = self.slots[columns], np.full(len(columns), -1)
        is_stored = slots < self.width
        found[is_stored] = self.view.store.base_columns(self.view.columns.take(slots[is_stored]))
        return found

    def own_dtype(self, column: int) -> DType:
        return self.dtype_of(int(self.slots[column]))

    def dtype_of(self, slot: int) -> DType:
        if slot not in self._dtypes:
            self._dtypes[slot] = own_dtype_in_batches(self.view, slot)
        return self._dtypes[slot]

    @cached_property
    def is_one_part(self) -> bool:
        """Whether the rows are of one file, so that none was widened from float32."""
        return len(self.base[0].parts) == 1

    @property
    def assigned(self) -> Mapping[str, int]:
        counts = self.view.assigned
        for name in (each.name for each in self.formulas):
            counts[name] = counts[name] + 1 if name in counts else _times_replaced(self.view, name)
        return counts

    @cached_property
    def token(self) -> Any:
        return self.view.token, self.view.chosen_sides, *(each.token for each in self.formulas)

    def needs(self, slots: Indices) -> tuple[Indices, list[int]]:
        """What the formulas among these slots take: slots of the view, and of formulas with their own. Both rise."""
        found = set(slots[slots >= self.width].tolist())
        pending = list(found)
        while pending:
            inputs = set(self.formulas[pending.pop() - self.width].inputs) - found
            found |= inputs
            pending += (slot for slot in inputs if slot >= self.width)
        every = np.array(sorted(found), np.int64)
        return every[every < self.width], every[every >= self.width].tolist()

    def extended(self, formula: Formula) -> AssignedStore:
        store = AssignedStore(self.view, (*self.formulas, formula))
        store._stages = {**self._stages, len(self.formulas): View(self)}
        return store

    def stage(self, count: int) -> View:
        """The columns as they are after so many formulas, which is how the next one sees them."""
        if count not in self._stages:
            self._stages[count] = View(AssignedStore(self.view, self.formulas[:count]))
        return self._stages[count]

    def widened(self, values: Array, slots: Sequence[int] | Indices) -> Array:
        """Columns that our dtype is sure to hold. No float holds all 64-bit integers, and a change is an error."""
        if values.dtype.kind not in "iu" or values.dtype.itemsize < 8 or self.dtype.kind != "f":
            return values
        values, rounded = cast_rows(values, self.dtype)
        for slot in (int(slots[at]) for at in rounded):
            is_stored = slot < self.width
            name = quoted(self.view.names[slot] if is_stored else self.formulas[slot - self.width].name)
            remedy = f"convert with side_columns=[{name}]" if is_stored else "to round them, end with .astype(float)"
            raise ValueError(f"{name} has integers that {self.dtype}, the dtype after assign, would change; {remedy}")
        return values


def _times_replaced(view: View, name: str) -> int:
    """What `Store.assigned` has for a name once it has been assigned on this view."""
    return view.store.assigned.get(name, 0) + 1 if name in view.by_name or view.is_side(name) else 0


def _within(read: Indices, wanted: Indices) -> slice | Indices:
    return as_slice(np.searchsorted(read, wanted))


class Computation:
    """The columns of some rows. Each formula runs at most once for them."""

    def __init__(self, store: AssignedStore, rows: RowMap, read: Indices, values: Array) -> None:
        """`values` has the slots `read` of the view, which rise."""
        self.store, self.rows, self._read, self._values = store, rows, read, values
        self.results: dict[int, Any] = {}
        """For each slot, the column as a function gets it."""

    def column(self, slot: int) -> Any:
        store, results = self.store, self.results
        if slot in results:
            return results[slot]
        if slot < store.width:
            results[slot] = in_own_dtype(np.ascontiguousarray(self._stored_column(slot)), store.dtype_of(slot))
            return results[slot]
        is_ready = all(each < store.width or each in results for each in store.formulas[slot - store.width].inputs)
        # In order, since a long chain of formulas that called each other would overflow the stack.
        for each in [slot] if is_ready else store.needs(np.array([slot]))[1]:
            if each not in results:
                results[each] = self._computed(each - store.width)
        return results[slot]

    def _stored_column(self, slot: int) -> Array:
        """`stored` for one column, with little overhead, as a loader comes here for every input of every slab."""
        place = self._read.searchsorted(slot)
        is_read = place < len(self._read) and self._read[place] == slot
        return self._values[:, place] if is_read and self.store.is_one_part else self.stored(np.array([slot]))[:, 0]

    def stored(self, slots: Indices) -> Array:
        """Some of the view's columns, as a function gets them."""
        places = self._read.searchsorted(slots)
        is_read = not len(slots) or (places.max() < len(self._read) and np.array_equal(self._read[places], slots))
        run = self._run.select(columns=as_slice(slots))
        return run.as_written(self._values[:, as_slice(places)]) if is_read else run.read_as_written()

    def cell_column(self, slot: int) -> Array:
        """A formula's column in values that the store's dtype holds."""
        store, column = self.store, self.column(slot)
        if type(column) is np.ndarray:
            return column if column.dtype.kind == "f" else store.widened(column[:, np.newaxis], [slot])[:, 0]
        if store.dtype.kind != "f":
            raise ValueError(
                f"{quoted(store.formulas[slot - store.width].name)} has missing values, which {store.dtype} cannot "
                "hold; end its function with .astype(float)"
            )
        return np.where(column.mask, np.nan, store.widened(column.filled(0)[:, np.newaxis], [slot])[:, 0])

    def cells(self, slots: Indices, stored: Array, dtype: DType | None = None) -> Array:
        """Any slots as a fresh array, where `stored` has those of the view among them."""
        is_stored = slots < self.store.width
        out = np.empty((len(self.rows), len(slots)), dtype or self.store.dtype)
        if stored.size:
            stored = stored if out.dtype.kind != "f" else self.store.widened(stored, slots[is_stored])
            out[:, as_slice(np.flatnonzero(is_stored))] = stored
        for at in np.flatnonzero(~is_stored).tolist():
            out[:, at] = self.cell_column(int(slots[at]))
        return out

    def _computed(self, number: int) -> Array | NumberColumn:
        formula = self.store.formulas[number]
        if formula.values is not None:
            return np.asarray(formula.values[self.rows.between(0, len(self.rows))])
        if len(self.rows):
            return formula.apply(FormulaBatch(self.store.stage(number), self))
        empty = np.empty(0, formula.dtype)
        return empty if formula.side_type is None else NumberColumn(empty, formula.side_type)

    @cached_property
    def _run(self) -> View:
        return self.store.view.with_rows(self.store.view.rows.pick(self.rows))


class FormulaBatch(NamedBatch):
    """What a formula's function gets: the columns of a stage, from a computation that has some of them already."""

    _coded_class = GuardedCodes

    def __init__(self, stage: View, computation: Computation) -> None:
        super().__init__(stage.with_rows(computation.rows))
        assert isinstance(stage.store, AssignedStore)
        self._computation, self._slots = computation, stage.store.slots
        self._used: set[int] = set()
        self._sides_used: list[Index] = []

    def _column(self, place: int) -> Array:
        self._used.add(slot := int(self._slots[place]))
        column: Array = self._computation.column(slot).view()
        return column

    def _cells(self, places: Indices) -> Array:
        computation, slots = self._computation, self._slots[places]
        self._used.update(slots.tolist())
        stored = computation.stored(slots[slots < computation.store.width])
        return computation.cells(slots, stored, self.dtype)

    def _side(self, name: str) -> Index:
        sides = self._run.side_columns
        key = name if name in sides else name.rpartition(".")[0]
        if isinstance(side := sides.get(key), _ComputedSide):
            self._used.add(side.slot)
            column = side_named(name, {key: self._computation.column(side.slot)}, None)
            assert column is not None
            found = Index(column, RowRange(range(len(self))), name)
        else:
            found = super()._side(name)
        self._sides_used.append(found)
        return found


class _ComputedSide(SideColumn):
    """A formula's times, durations or long integers."""

    def __init__(self, store: AssignedStore, slot: int) -> None:
        type = store.formulas[slot - store.width].side_type
        assert type is not None
        self.slot, self.type, self.has_gaps = slot, type, type.dtype.kind in "iu"
        self._view, self._formulas = store.view, store.formulas

    def __len__(self) -> int:
        return len(self._view)

    @cached_property
    def _store(self) -> AssignedStore:
        """A store of its own, since a cycle of references would keep the files mapped after `close`."""
        return AssignedStore(self._view, self._formulas)

    def read(self, rows: Indices) -> NumberColumn:
        store, step = self._store, scan_rows(self._store)
        inputs, parts = store.needs(np.array([self.slot]))[0], []
        for start in range(0, len(rows), step):
            some = RowList(rows[start : start + step])
            values = store.view.with_rows(store.view.rows.pick(some)).read(columns=as_slice(inputs))
            parts.append(Computation(store, some, inputs, values).column(self.slot))
        return NumberColumn(concatenated(parts or [missing_column(self.type)]).values, self.type, self.has_gaps)


class _AssignedGather:
    """Gathers rows for a loader.

    One call of the view's own gatherer fills the arrays but for the computed places, and also picks the formulas'
    inputs while each row is in the cache. One more pass over each array then puts the computed columns in.
    """

    def __init__(self, store: AssignedStore, recipes: Sequence[Recipe]) -> None:
        self._store, view = store, store.view
        self._stored: list[int] = []
        """The arrays that have some of the view's columns."""
        self._added: dict[int, tuple[list[int], list[int], list[kernels.Recipe]]] = {}
        """For each array with computed columns: their places, their slots, and a recipe for each."""
        stored_recipes = []
        for at, recipe in enumerate(recipes):
            slots = store.slots[recipe.columns]
            if (is_stored := slots < store.width).any():
                picks = np.where(is_stored, np.arange(len(slots)), is_stored.argmax())
                stored_recipes.append(recipe.part(picks, view.columns.take(slots[picks])).leaving(~is_stored))
                self._stored.append(at)
            if places := np.flatnonzero(~is_stored).tolist():
                own = [recipe.part(np.array([place]), np.zeros(1, np.int64)).native(self._dtype) for place in places]
                self._added[at] = places, slots[places].tolist(), own
        inputs = store.needs(store.slots[np.concatenate([recipe.columns for recipe in recipes])])[0]
        self._inputs = inputs if view.dtype.itemsize <= 8 and view.dtype.kind != "c" else inputs[:0]
        # A few inputs get an array each, since NumPy is several times as fast on values that lie end to end.
        self._is_by_column = len(self._inputs) <= _MOST_SINGLE_INPUTS
        for some in self._inputs.reshape(-1, 1) if self._is_by_column else [self._inputs]:
            stored_recipes.append(Recipe(view.columns.take(some), (view.dtype.kind, view.dtype.itemsize), {}, None))
        self._gather_stored = view.store.gatherer(stored_recipes) if stored_recipes else None

    def __call__(self, rows: Indices, arrays: list[Array], table: RowTable | None, run_rows: int) -> Misfit | None:
        store, view, rows = self._store, self._store.view, in_runs(rows, run_rows)
        values = np.empty((len(rows), len(self._inputs)), view.dtype, "F" if self._is_by_column else "C")
        if self._gather_stored:
            inputs = list(values.T[:, :, np.newaxis]) if self._is_by_column else [values]
            filled = [*(arrays[at] for at in self._stored), *inputs]
            if misfit := self._gather_stored(view.rows.take(rows), filled, table, 1):
                return misfit._replace(array=self._stored[misfit.array])
        computation = Computation(store, RowList(rows), self._inputs, values)
        for at, (places, slots, recipes) in self._added.items():
            columns = [
                np.ascontiguousarray(computation.cell_column(slot), self._dtype).view(np.uint8) for slot in slots
            ]
            if found := kernels.put_columns(columns, recipes, places, arrays[at]):
                return Misfit(at, *found)
        return None

    @property
    def _dtype(self) -> DType:
        """That of the computed columns on their way to the kernel, which knows no long double."""
        return self._store.dtype if self._store.dtype.itemsize <= 8 else np.dtype(np.float64)
