"""`Matrix.assign`: trying a function on a few rows, and taking in columns that are given as values."""

from __future__ import annotations

import datetime
from collections.abc import Mapping
from contextlib import suppress
from itertools import groupby
from typing import Any

import numpy as np

from mmapmatrix._base import Array, Indices, quoted, require, require_memory
from mmapmatrix._store.metadata import checksum
from mmapmatrix._store.rows import RowList, as_slice
from mmapmatrix._table.casting import cast_rows
from mmapmatrix._table.frames import Frame, for_pandas, is_counter
from mmapmatrix._table.schema import storable_names
from mmapmatrix._table.side_columns import NumberColumn, SideType
from mmapmatrix._table.times import name_of_zone
from mmapmatrix._view.assign_functions import (
    Formula,
    Function,
    called,
    categories_of,
    constant,
    frozen,
    require_same_categories,
    values_of,
)
from mmapmatrix._view.assign_store import AssignedStore, Computation, FormulaBatch, times_replaced
from mmapmatrix._view.comparing import CodedColumn, TimeColumn
from mmapmatrix._view.index import Index
from mmapmatrix._view.join import joined
from mmapmatrix._view.join_store import JoinStore, MemoryStore
from mmapmatrix._view.trial import TRIED_ROWS, are_close, works_row_by_row
from mmapmatrix._view.view import View

_TRIED_RUNS = 8  # a compressed file decodes a chunk for each


def assigned(view: View, columns: Mapping[str, Any]) -> View:
    storable_names(list(columns))
    for name in filter(view.names_labels, columns):
        raise ValueError(f"{quoted(name)} is the name of the row labels, which cannot be replaced; choose another")
    for are_values, items in groupby(columns.items(), lambda item: _has_rows(*item)):
        view = (_with_values if are_values else _with_formulas)(view, dict(items))
    return view


def _has_rows(name: str, value: Any) -> bool:
    if hasattr(value, "_view") or hasattr(value, "columns") or isinstance(value, Mapping | set):
        raise TypeError(
            f"{quoted(name)} takes a function, a single value, an array or a Series, not a {type(value).__name__}; "
            "for the columns of a table, use m.join(table)"
        )
    return (
        not callable(value)
        and not isinstance(value, str)
        and hasattr(value, "__len__")
        and getattr(value, "ndim", 1) > 0
    )


# ---- Functions


def _with_formulas(view: View, columns: Mapping[str, Any]) -> View:
    """Those of an earlier `assign` go into the same store, so that a loop of calls does not nest."""
    store = view.store
    is_whole = view.has_all_rows and view.has_all_columns and view.chosen_sides is None
    store = store if isinstance(store, AssignedStore) and is_whole else AssignedStore(view, ())
    for name, value in columns.items():
        formula = _Trial(store, name, frozen(value)).formula() if callable(value) else _constant(name, value, view)
        store = store.extended(formula)
    return View(store)


def _constant(name: str, value: Any, view: View) -> Formula:
    """A single value. A Python number leaves the dtype as it is, if that holds it."""
    if isinstance(value, str):
        return Formula(name, constant(np.array(0, np.uint8)), np.dtype(np.uint8), texts=(value,))
    zone = None
    if isinstance(value, datetime.datetime) and value.tzinfo is not None:
        zone, value = name_of_zone(value.tzinfo), value.astimezone(datetime.UTC).replace(tzinfo=None)
    if isinstance(value, datetime.date | datetime.timedelta):
        unit = "M8[us]" if isinstance(value, datetime.date) else "m8[us]"
        value = value.to_numpy() if hasattr(value, "to_numpy") else np.array(value, unit)
    if np.asarray(value).dtype.kind not in "biufmM":
        raise TypeError(f"{quoted(name)} takes a function, a single value, an array or a Series, not {value!r}")
    values = values_of(np.full(1, value), name, 1)
    if type(value) in (int, float):
        with np.errstate(all="ignore"):
            narrow = values.astype(view.dtype)
        values = narrow if narrow.item() == value or (value != value and narrow.dtype.kind == "f") else values
    return Formula(name, constant(values[0]), values.dtype, _side_type(values, zone))


def _side_type(values: Array, zone: str | None) -> SideType | None:
    """As in a conversion, times and whole numbers that float64 does not hold stand beside the array."""
    if values.dtype.kind in "iu" and cast_rows(np.ma.filled(values, 0).reshape(-1, 1), np.dtype(np.float64))[1]:
        return SideType(values.dtype)
    return SideType(values.dtype, zone if values.dtype.kind == "M" else None) if values.dtype.kind in "mM" else None


class _Trial:
    """Runs a function on a few rows from all over a store, to learn what it reads and gives, and that it is sound."""

    def __init__(self, store: AssignedStore, name: str, function: Function) -> None:
        self._store, self._stage, self._name, self._function = store, View(store), name, function
        rows, length = store.shape[0], TRIED_ROWS // _TRIED_RUNS
        starts = np.arange(_TRIED_RUNS) * max(rows - length, 0) // (_TRIED_RUNS - 1)
        runs = np.unique(np.add.outer(starts, np.arange(length)))
        self._rows = np.arange(rows) if rows <= TRIED_ROWS else runs
        self._inputs, self._values = np.empty(0, np.int64), np.empty((len(self._rows), 0))
        self._texts: tuple[str, ...] | None = None

    def formula(self) -> Formula:
        store, name, every = self._store, self._name, np.arange(len(self._rows))
        batch = self._batch(every)
        result = called(name, self._function, batch)
        values = values_of(result, name, len(batch))
        self._texts, is_ordered = categories_of(result) or (None, False)
        zone = self._zone(result, batch) if values.dtype.kind == "M" else None
        used = np.array(sorted(batch._used), np.int64)
        self._inputs = np.union1d(used[used < store.width], store.needs(used)[0])
        self._values = store.view.read(self._rows, as_slice(self._inputs))
        if len(every):
            self._require_soundness(every)
        return Formula(
            name,
            self._function,
            values.dtype,
            _side_type(values, zone),
            self._texts,
            is_ordered,
            tuple(used.tolist()),
            checksum(np.ma.filled(values, 0)),
        )

    def _require_soundness(self, every: Indices) -> None:
        whole, name = self._apply(every), quoted(self._name)
        if not are_close(self._apply(every), whole).all():
            raise ValueError(
                f"the function for {name} gives other values each time, and it runs whenever the column is read; draw "
                "random values once and give them as an array, or add noise with a dataset's transform"
            )
        is_sound = self._works_row_by_row(every, whole)
        if is_sound and self._values.dtype.kind == "f" and self._values.size:
            # A function that fills missing values shows itself only where there are some, so some are made.
            self._values = self._values.copy()
            places = np.arange(len(self._inputs))
            self._values[places % len(every), places] = np.nan
            with suppress(Exception):  # the function need not cope with what the column may never have
                is_sound = self._works_row_by_row(every, self._apply(every))
        if not is_sound:
            raise ValueError(
                f"the function for {name} does not work row by row: it gives other results for the same rows in other "
                "batches, or in another order. Compute what it needs of all the rows beforehand, as with m.stats or "
                'm.groupby. For lags and rolling windows, see "Make features" in the manual (docs/features.md)'
            )

    def _works_row_by_row(self, every: Indices, whole: Array) -> bool:
        ends = [every[:1], every[-1:]]  # alone, a row is its batch's lowest and highest
        is_alike = all(are_close(self._apply(row), whole)[row].all() for row in ends)
        return is_alike and works_row_by_row(self._apply, every, whole, np.ones(whole.shape[1], bool))

    def _apply(self, picked: Indices) -> Array:
        """The results for some of the trial's rows, as one column. Those that are masked count as 0."""
        result = called(self._name, self._function, self._batch(picked))
        require_same_categories(self._name, result, self._texts)
        return np.ma.filled(values_of(result, self._name, len(picked)), 0).reshape(-1, 1)

    def _batch(self, picked: Indices) -> FormulaBatch:
        rows = RowList(self._rows[picked])
        return FormulaBatch(self._stage, Computation(self._store, rows, self._inputs, self._values[picked]))

    def _zone(self, result: Any, batch: FormulaBatch) -> str | None:
        """NumPy's times have no zone, so a plain array of them is on the clock of those that the function read."""
        if isinstance(result, TimeColumn):
            return result._type.zone
        if hasattr(result, "tz_localize") and (zone := getattr(result.dtype, "tz", None)) is not None:
            return name_of_zone(zone)
        zones = {side.zone for side in batch._sides_used if side.dtype.kind == "M"}
        if len(zones) > 1 or (zones - {None} and hasattr(result, "tz_localize")):
            raise ValueError(
                f"it is unclear in which zone the times of {quoted(self._name)} are; have its function return "
                "pandas.DatetimeIndex(times).tz_localize(zone), where times that it got with a zone are in 'UTC'"
            )
        return zones.pop() if zones else None


# ---- Arrays and Series, which are held in memory and joined


def _with_values(view: View, columns: Mapping[str, Any]) -> View:
    known = {name for name in columns if name in view.by_name or name in view.side_positions}
    order = dict.fromkeys([*view.schema.names(), *columns])
    result = view.without(list(known)) if known else view
    by_position = {name: value for name, value in columns.items() if not _has_labels(value, view)}
    if by_position:
        held = View(_held({name: _checked(name, value, len(view)) for name, value in by_position.items()}))
        result = View(JoinStore(result, held, None, np.result_type(view.dtype, held.dtype)))
    for name in (name for name in columns if name not in by_position):
        try:
            result = joined(result, columns[name].rename(name), None, "exact")
        except ValueError as error:
            reason = str(error).partition("; pass how=")[0]
            raise ValueError(
                f"the Series for {quoted(name)} is matched with the rows by its labels, but {reason}. To go by "
                "position give series.to_numpy(), and to leave gaps use m.join(series, how='left')"
            ) from None
    given = tuple((name, times_replaced(view, name)) for name in columns)
    is_in_order = result.schema.names() == list(order)
    return View(AssignedStore(result if is_in_order else _in_order(result, list(order), view), (), given))


def _in_order(view: View, names: list[str], original: View) -> View:
    """The columns and side columns by these names, with the labels where the original has them."""
    picked = view.select(columns=names)
    labels = [(None, original.side_positions[None])] if None in original.side_positions else []
    sides = sorted([*labels, *(picked.chosen_sides or ())], key=lambda side: side[1])
    return View(picked.store, picked.rows, picked.columns, tuple((key, min(at, picked.shape[1])) for key, at in sides))


def _has_labels(value: Any, view: View) -> bool:
    """A Series that only counts its rows has no labels, unless the view's are whole numbers that it could mean."""
    is_numbered = view.index is not None and view.index.dtype.kind in "iu"
    return hasattr(value, "iloc") and (is_numbered or not is_counter(value.index))


def _checked(name: str, value: Any, rows: int) -> Any:
    shape = getattr(value, "shape", (len(value),))
    if shape not in ((rows,), (rows, 1)):
        raise ValueError(
            f"{quoted(name)} needs a value for each of the {rows:,} rows, but its shape is {shape}; where the values "
            "are for the matrix that this view was picked from, assign first and pick the rows afterwards"
        )
    return value[:, 0] if len(shape) > 1 else value


def _held(columns: Mapping[str, Any]) -> MemoryStore:
    """A copy of some columns. Plain arrays of numbers do without pandas."""
    rows = len(next(iter(columns.values())))
    remedy = "give a function, or store them with mmapmatrix.create and join that"
    require_memory(8 * rows * len(columns), f"holding {len(columns):,} × {rows:,} values", remedy)
    arrays = [
        np.asarray(value) for value in columns.values() if type(value) in (np.ndarray, np.memmap, list, tuple, range)
    ]
    are_numbers = all(it.ndim == 1 and it.dtype.kind in "biuf" and _side_type(it, None) is None for it in arrays)
    if len(arrays) == len(columns) and are_numbers:
        own = tuple(array.dtype.newbyteorder("=") for array in arrays)
        return MemoryStore(np.stack(arrays, axis=1, dtype=np.result_type(*own)), tuple(columns), {}, own)
    pandas = require("pandas", "notebook")
    frame = pandas.DataFrame({name: _for_a_frame(value, pandas) for name, value in columns.items()}, copy=True)
    return MemoryStore.of_frame(Frame(frame), bool, keeps_ids=True)


def _for_a_frame(value: Any, pandas: Any) -> Any:
    """Values without labels, in which those of a matrix keep their categories, their zone and their gaps."""
    if isinstance(value, CodedColumn):
        order, codes = value._order, np.nan_to_num(np.asarray(value, np.float64), nan=-1).astype(np.int64)
        return pandas.Categorical.from_codes(codes, order.texts, order.is_listed_in_order)
    if isinstance(value, TimeColumn):
        return for_pandas(NumberColumn(np.asarray(value), value._type), True)
    if isinstance(value, Index):
        return for_pandas(value._read(), True)
    if isinstance(value, np.ma.MaskedArray) and value.dtype.kind in "iu":
        return pandas.arrays.IntegerArray(np.asarray(value), np.ma.getmaskarray(value))
    value = value.to_pandas() if hasattr(value, "to_pandas") else value
    return value.array if hasattr(value, "iloc") else value
