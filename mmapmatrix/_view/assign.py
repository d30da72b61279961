"""`Matrix.assign`: trying a function on a few rows, and taking in columns that are given as values."""

from __future__ import annotations

import datetime
from collections.abc import Mapping
from contextlib import suppress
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
from mmapmatrix._view.assign_store import AssignedStore, Computation, FormulaBatch
from mmapmatrix._view.comparing import CodedColumn, TimeColumn
from mmapmatrix._view.index import Index
from mmapmatrix._view.join import joined
from mmapmatrix._view.join_store import MemoryStore
from mmapmatrix._view.trial import TRIED_ROWS, are_close, works_row_by_row
from mmapmatrix._view.view import View

_TRIED_RUNS = 8  # a compressed file decodes a chunk for each


def assigned(view: View, columns: Mapping[str, Any]) -> View:
    storable_names(list(columns))
    for name in filter(view.names_labels, columns):
        raise ValueError(f"{quoted(name)} is the name of the row labels, which cannot be replaced; choose another")
    # Those of an earlier call go into the same store, so that a loop of calls does not nest.
    store = view.store
    is_whole = view.has_all_rows and view.has_all_columns and view.chosen_sides is None
    store = store if isinstance(store, AssignedStore) and is_whole else AssignedStore(view, ())
    for name, value in columns.items():
        if _has_rows(name, value):
            formula = _given(name, value, view)
        else:
            formula = _Trial(store, name, frozen(value)).formula() if callable(value) else _constant(name, value, view)
        store = store.extended(formula)
    return View(store)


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


# ---- Functions and single values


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
            inputs=tuple(used.tolist()),
            tried=checksum(np.ma.filled(values, 0)),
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


# ---- Arrays and Series, which are held in memory


def _given(name: str, value: Any, view: View) -> Formula:
    remedy = "give a function, or join a Series or a matrix that has them"
    require_memory(8 * len(view), f"holding the {len(view):,} values of {quoted(name)}", remedy)
    has_labels = _has_labels(value, view)
    value = value if has_labels else _checked(name, value, len(view))
    if type(value) in (np.ndarray, np.memmap, list, tuple, range):  # plain numbers do without pandas
        array = np.asarray(value)
        if array.ndim == 1 and array.dtype.kind in "biuf" and _side_type(array, None) is None:
            array = np.array(array, array.dtype.newbyteorder("="))
            return Formula(name, None, array.dtype, values=array)
    pandas = require("pandas", "notebook")
    frame = pandas.DataFrame({name: _for_a_frame(value, pandas)}, copy=True)
    held = MemoryStore.of_frame(Frame(frame), bool, keeps_ids=True)
    held = held.picked(_matches(name, value, view, pandas)) if has_labels else held
    if held.sides:
        return Formula(name, None, held.sides[0].type.dtype, held.sides[0].type, values=held.sides[0])
    kinds = held.categories.get(name), name in held.ordered, name in held.numeric
    are_booleans = frame[name].dtype.kind == "b" and held.dtype.kind != "f"  # a frame's come as uint8, or with NaN
    values = held.values[:, 0].astype(bool if are_booleans else held.dtype, copy=False)
    return Formula(name, None, values.dtype, None, *kinds, values=values)


def _matches(name: str, series: Any, view: View, pandas: Any) -> Indices:
    """Where a Series has the label of each row."""
    numbered = pandas.Series(np.arange(len(series), dtype=np.float64), series.index, name=name)
    try:
        return joined(view.select(columns=slice(0)), numbered, None, "exact").read()[:, 0].real.astype(np.int64)
    except ValueError as error:
        reason = str(error).partition("; pass how=")[0]
        raise ValueError(
            f"the Series for {quoted(name)} is matched with the rows by its labels, but {reason}. To go by "
            "position give series.to_numpy(), and to leave gaps use m.join(series, how='left')"
        ) from None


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
