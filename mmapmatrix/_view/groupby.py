"""`Matrix.groupby`: a statistic of some columns for each group, in one scan and in memory for the groups alone.

Where a run has few groups for its rows, its own thread adds the rows up, and hands over the totals. Otherwise that
would gain nothing, and it hands over the rows. Either joins the totals of all in the order of the runs, and the choice
rests on the run's keys alone, so no result depends on the threads.
"""

from __future__ import annotations

from collections import Counter
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from mmapmatrix._base import Array, Floats, Indices, listed, quoted, require, require_memory
from mmapmatrix._store.rows import RowList, RowRange, is_scalar
from mmapmatrix._store.store import span_of
from mmapmatrix._table.frames import for_pandas
from mmapmatrix._table.keys import KeyColumn, Keys, KeyTable, values_of
from mmapmatrix._table.side_columns import NumberColumn, SideType, TextColumn, kind_in_words
from mmapmatrix._view.group_totals import Statistic, Totalling
from mmapmatrix._view.groups import GROUPING_REMEDY, key_edges, numbered_results, table_of_groups
from mmapmatrix._view.sorted_groups import SortedGroups, keys_as_shown
from mmapmatrix._view.view import View, row_number
from mmapmatrix._view.weights import require_weights

_LEAST_ROWS_A_GROUP = 8  # in a run, for its thread to add them up
_SAMPLED_KEYS = 256
_LEAST_SPARE_KEYS = 2048
_ROWS = "count"


def grouped(view: View, keys: list[str], statistic: Statistic, columns: Any, weights: Any) -> Any:
    """pandas' Series for one column, or for the count of the rows, and otherwise its DataFrame."""
    pandas = require("pandas", "notebook")
    weight = None if weights is None else _weight_column(view, weights)
    counts_rows = statistic == "count" and columns is None
    names = [] if counts_rows else _value_columns(view, statistic, columns, [*keys, weight])
    grouping = _Grouping(view, keys, statistic, names, weight)
    table, totals = grouping.scan()
    groups = SortedGroups(view, keys, table)
    size = 2 * len(groups) * sum(each.bytes_a_group for each in grouping.totallings)
    require_memory(size, f"a table of {len(groups):,} groups", GROUPING_REMEDY)
    frames = [_frame(view, each, totals.pop(0).take(groups.order, 0)) for each in grouping.totallings]
    frame = frames[0] if len(frames) == 1 else pandas.concat(frames, axis=1)[names]
    frame.index = groups.index()
    return frame.iloc[:, 0] if counts_rows or is_scalar(columns) else frame


def _weight_column(view: View, key: Any) -> str:
    if not is_scalar(key):
        raise TypeError(
            f"weights is the name or position of one column, not a {type(key).__name__}; to weigh by values of your "
            "own, make them a column with matrix.assign(name=values), and give its name"
        )
    place = view.place_or_side(key, "weights")
    name: str = key if place is None else view.names[place]
    if name in view.categories or (place is None and view.side(name).dtype.kind not in "iuf"):
        raise TypeError(f"weights takes a column of numbers, and {quoted(name)} holds {_holds(view, name)}")
    return name


def _value_columns(view: View, statistic: Statistic, columns: Any, left_out: list[str | None]) -> list[str]:
    if view.dtype.kind == "c":
        raise TypeError("groupby takes no complex numbers; assign their real and imaginary parts to another matrix")
    if columns is None:
        others = {*left_out, *view.categories}
        if not (names := [name for name in view.names if name not in others]):
            raise ValueError(
                f"no column of numbers is left for the {statistic}; name a side column, or ask for count()"
            )
        return names
    if isinstance(columns, slice) or getattr(columns, "dtype", None) == np.bool_:
        names = [view.names[place] for place in view.places_of(columns).tolist()]
    else:
        given = [columns] if is_scalar(columns) else list(columns)
        names = [key if view.is_side(key) else view.names[view.place_or_side(key, "columns") or 0] for key in given]
    if not names or (repeats := [name for name, count in Counter(names).items() if count > 1]):
        raise ValueError(f"columns has {f'{listed(repeats)} twice' if names else 'no column'}")
    for name in names if statistic != "count" else ():
        kind = "O" if name in view.categories else view.side(name).dtype.kind if view.is_side(name) else "f"
        if kind == "O" or (kind, statistic) == ("M", "sum"):
            advice = (
                "subtract a start from them with assign" if kind == "M" else "group by it too, and count() the rows"
            )
            raise TypeError(f"{quoted(name)} holds {_holds(view, name)}, so it has no {statistic}; {advice}")
    return names


def _holds(view: View, name: str) -> str:
    return "categories" if name in view.categories else kind_in_words(view.side(name).dtype)


class RunReader:
    """Reads some columns of the array for each run in one go, so that it is decoded or computed only once."""

    def __init__(self, view: View, names: list[str]) -> None:
        self._view, store = view, view.store
        numbers = np.unique(view.columns.take(np.array([view.by_name[name] for name in names], np.int64)))
        span = span_of(numbers)
        is_mapped = store.array is not None and store.array.dtype == store.dtype and isinstance(view.rows, RowRange)
        # The columns in between cost nothing in a map, and in a copy less than picking would. A wrapper computes them.
        if is_mapped or len(span) == len(numbers) or (len(span) <= 2 * len(numbers) and not store.wrapped):
            numbers = np.arange(span.start, span.stop)
        self._numbers = numbers
        self._columns = RowRange(span) if len(span) == len(numbers) else RowList(numbers)

    def places_of(self, names: list[str]) -> Indices:
        """Where these columns are in what `read` gives."""
        places = np.array([self._view.by_name[name] for name in names], np.int64)
        return self._numbers.searchsorted(self._view.columns.take(places))

    def read(self, run: View) -> Array:
        if not len(self._numbers):
            return np.empty((len(run), 0), run.dtype)
        return View(run.store, run.rows, self._columns).read_as_written()


@dataclass(frozen=True)
class _Rows:
    """The rows of a run, with the values for each totalling."""

    values: list[tuple[Array, Indices]]
    weights: Floats | None


class _Grouping:
    """One scan. The columns of the array are totalled together, and each side column by itself."""

    def __init__(self, view: View, keys: list[str], statistic: Statistic, names: list[str], weight: str | None) -> None:
        self._view, self._keys, self._weight = view, keys, weight
        self._used = [*keys, *names, *filter(None, [weight])]
        self._reader = RunReader(view, [name for name in self._used if name in view.by_name])
        self._places = {
            name: int(self._reader.places_of([name])[0]) for name in (*keys, weight) if name in view.by_name
        }
        in_array = [name for name in names if name in view.by_name]
        self._value_places = self._reader.places_of(in_array)
        self._sides = [name for name in names if name not in view.by_name]
        totalling = partial(Totalling, statistic, is_weighted=weight is not None)
        self.totallings = [totalling(in_array, SideType(view.dtype), False)] if in_array else []
        for name in self._sides:
            side = view.side(name)._labels
            self.totallings.append(totalling([name], _PRESENCE if side.type.is_text else side.type, side.has_gaps))
        self.totallings = self.totallings or [totalling([_ROWS], _PRESENCE, False)]

    def scan(self) -> tuple[KeyTable, list[Array]]:
        """The keys of all the rows, and each totalling's totals in the order of their numbers."""
        table, totals = table_of_groups(self._keys), [each.zeros(0) for each in self.totallings]
        edges = key_edges(self._view, self._used)
        with closing(numbered_results(self._view, edges, self._measure, table, "grouping")) as runs:
            for numbers, result in runs:
                self._make_room(totals, len(table))
                for at, (each, own) in enumerate(zip(self.totallings, totals, strict=True)):
                    if isinstance(result, _Rows):
                        each.add(own, numbers, result.values[at], result.weights)
                    else:
                        each.merge(own, numbers, result[at])
        return table, totals

    def _make_room(self, totals: list[Array], groups: int) -> None:
        if groups <= len(totals[0]):
            return
        room = max(groups, len(totals[0]) * 5 // 4)
        size = room * sum(each.bytes_a_group for each in self.totallings)
        # The result takes as much again, which is asked for now so that a scan that cannot end well stops early.
        require_memory(2 * size - sum(own.nbytes for own in totals), f"the totals of {groups:,} groups", _REMEDY)
        for own in totals:
            own.resize((room, *own.shape[1:]), refcheck=False)

    def _measure(self, run: View) -> tuple[Keys, _Rows | list[Array]]:
        cells = self._reader.read(run)
        keys = [self._column(run, cells, name) for name in self._keys]
        rows = _Rows(self._values(run, cells), self._weights(run, cells))
        if len(keys) == 1 and not keys[0].dtype.hasobject and (found := self._totals_by_key(values_of(keys[0]), rows)):
            return found
        table = table_of_groups(self._keys)
        if (numbers := _numbers_if_few(table, keys)) is None:
            return keys, rows
        totals = [each.zeros(len(table)) for each in self.totallings]
        for each, own, values in zip(self.totallings, totals, rows.values, strict=True):
            each.add(own, numbers, values, rows.weights)
        return table.keys(), totals

    def _totals_by_key(self, key: Array, rows: _Rows) -> tuple[Keys, list[Array]] | None:
        """The groups of a run and their totals with no hash table, if its keys are whole numbers in a narrow range."""
        key_numbers = key.view(np.uint8) if key.dtype == np.bool_ else key
        if not (likely := _likely_range(key_numbers)):
            return None
        totals = []
        for each, values in zip(self.totallings, rows.values, strict=True):
            if (found := each.totals_by_key(key_numbers, likely, values, rows.weights)) is None:
                return None
            distinct, own = found
            totals.append(own)
        return [distinct.astype(key.dtype)], totals

    def _column(self, run: View, cells: Array, name: str) -> KeyColumn:
        if name not in self._places:
            return keys_as_shown(run, [name])[0]
        return cells[:, self._places[name]].astype(run.own_dtype(run.by_name[name]), copy=False)

    def _values(self, run: View, cells: Array) -> list[tuple[Array, Indices]]:
        arrays = [(cells, self._value_places)] if len(self._value_places) else []
        for side in keys_as_shown(run, self._sides):
            values = np.where(side.is_missing(), np.nan, 0.0) if isinstance(side, TextColumn) else values_of(side)
            arrays.append((np.require(values, values.dtype.newbyteorder("="))[:, np.newaxis], _FIRST))
        arrays = arrays or [(np.broadcast_to(0.0, (len(run), 1)), _FIRST)]
        return [each.for_kernel(*array) for each, array in zip(self.totallings, arrays, strict=True)]

    def _weights(self, run: View, cells: Array) -> Floats | None:
        if self._weight is None:
            return None
        column = self._column(run, cells, self._weight)
        weights = values_of(column).astype(np.float64)
        if isinstance(column, NumberColumn) and column.has_gaps:
            weights[column.is_missing()] = np.nan
        require_weights(weights, self._weight, partial(row_number, run))
        return weights


_PRESENCE = SideType(np.dtype(np.float64))
"""Texts, and rows, can only be counted. So a number stands for each, and NaN for a missing one."""
_FIRST = np.zeros(1, np.int64)
_REMEDY = "take coarser groups, or fewer columns at a time"


def _likely_range(key: Array) -> range | None:
    """Some whole numbers that a sample of a run's keys lies well within, unless those would be many for the rows."""
    most = len(key) // _LEAST_ROWS_A_GROUP
    if not most or key.dtype.kind not in "iuf" or key.itemsize > 8 or not key.dtype.isnative:
        return None
    sample = key[:: -(-len(key) // _SAMPLED_KEYS)]
    low, high = float(np.fmin.reduce(sample)), float(np.fmax.reduce(sample))
    if not (high - low < most and -(2**30) < low < 2**30):
        return None
    spare = min(max(2 * int(high - low), _LEAST_SPARE_KEYS), most - int(high - low) - 1)
    return range(int(low) - spare // 4, int(high) + 1 + spare - spare // 4)


def _numbers_if_few(table: KeyTable, keys: Keys) -> Indices | None:
    """Each row's number in an empty table, or None if there are many groups for the rows, as the first few may show."""
    most = len(keys[0]) // _LEAST_ROWS_A_GROUP
    table.add([column[:most] if isinstance(column, np.ndarray) else column.between(0, most) for column in keys])
    if 3 * len(table) >= 2 * most:  # so many random rows show 63% of so many groups
        return None
    numbers = table.add(keys)
    return numbers if len(table) <= most else None


def _frame(view: View, totalling: Totalling, totals: Array) -> Any:
    """The result of one totalling as a DataFrame, in which a missing value is as in `to_pandas`."""
    pandas = require("pandas", "notebook")
    values, is_missing = totalling.result(totals)
    names, dtype = totalling.names, values.dtype
    if dtype.kind == "f":
        values[is_missing] = np.nan
        values = values.astype(np.float32) if dtype == np.float16 else values
    elif dtype.kind in "Mm" or is_missing.any():
        type = replace(totalling.type, dtype=dtype, zone=totalling.type.zone if dtype.kind == "M" else None)
        arrays = [_with_gaps(values[:, at].copy(), is_missing[:, at], type) for at in range(len(names))]
        return pandas.DataFrame(dict(zip(names, arrays, strict=True)), copy=False)
    frame = pandas.DataFrame(values, columns=names, copy=False)
    if totalling.statistic in ("min", "max") and view.store.wrapped and names[0] in view.by_name and dtype.kind == "f":
        narrow = [name for name in names if view.own_dtype(view.by_name[name]) == np.float32 != dtype]
        return frame.astype(dict.fromkeys(narrow, np.float32))  # widened by a join, 0.1 would show as 0.10000000149
    return frame


def _with_gaps(values: Array, is_missing: Array, type: SideType) -> Any:
    if values.dtype.kind in "Mm":
        return for_pandas(NumberColumn.with_gaps(values, is_missing, type), True)
    arrays = require("pandas", "notebook").arrays
    return (arrays.BooleanArray if values.dtype.kind == "b" else arrays.IntegerArray)(values, is_missing.copy())
