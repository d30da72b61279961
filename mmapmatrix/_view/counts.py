"""`Matrix.value_counts`: one scan, in memory for the distinct values alone."""

from contextlib import closing
from typing import Any

import numpy as np

from mmapmatrix._base import Array, quoted, require, require_memory
from mmapmatrix._table.frames import for_pandas
from mmapmatrix._table.keys import KeyColumn, KeyTable, Tally, sorting_order
from mmapmatrix._table.side_columns import HeldColumn, NumberColumn, TextColumn
from mmapmatrix._view.groups import key_edges, numbered_runs, typed_keys
from mmapmatrix._view.view import View

_BYTES_A_VALUE = 56  # while the counts are sorted, and beside the texts
_REMEDY = "m.quantile and m.profile describe a column with so many"


def value_counts(view: View, column: Any, normalize: bool, dropna: bool) -> Any:
    pandas = require("pandas", "notebook")
    place = view.place_or_side(column, "value_counts")
    name, view = (column, view) if place is None else (view.names[place], view.select(columns=place))
    values, counts = _counted(view, name)
    if name in view.categories:
        values, counts = _by_code(values.values, counts, len(view.categories[name]))
    size = len(counts) * _BYTES_A_VALUE + values.nbytes
    require_memory(size, f"listing {len(counts):,} different values of {quoted(name)}", _REMEDY)
    order = sorting_order([-counts])
    if dropna and not (view.names_labels(name) and values.type.is_text):
        order = order[~values.is_missing()[order]]
    values, counts = values.read(order), counts[order]
    if name in view.categories:
        index = pandas.Categorical.from_codes(np.maximum(values.values, -1), list(view.categories[name]))
    else:
        index = key_for_pandas(view, name, values)
    series = pandas.Series(counts, pandas.Index(index, name=name, copy=False), name="count", copy=False)
    return (series / series.sum()).rename("proportion") if normalize else series


def _counted(view: View, name: str) -> tuple[HeldColumn, Array]:
    """The distinct values in the order of their first rows, and their counts."""
    table, tally = KeyTable(f"counting {quoted(name)}", _REMEDY), Tally()
    runs = numbered_runs(view, key_edges(view, [name]), lambda run: [key_as_shown(run, name)], table, "counting")
    with closing(runs):
        for numbers in runs:
            tally.add(numbers, len(table))
    return typed_keys(view, [name], table)[0], tally.counts


def _by_code(codes: Array, counts: Array, count: int) -> tuple[HeldColumn, Array]:
    """As in pandas, a category that no row has is there too. Missing values come last."""
    every = np.zeros(count + 1, np.int64)
    every[np.where(codes == codes, codes.astype(np.float64), count).astype(np.int64)] = counts
    kept = np.arange(count + (every[count] > 0))
    return NumberColumn.with_gaps(kept, kept == count), every[: len(kept)]


def key_as_shown(run: View, name: str) -> KeyColumn:
    """A column with the values that pandas gets. Widened by a join, 0.1 would count as 0.10000000149."""
    if not run.is_side(name):
        column = run.select(columns=name)
        return column.read_as_written()[:, 0].astype(column.own_dtype(0), copy=False)
    side = run.side(name)._shared()
    return side.as_served() if isinstance(side, TextColumn) and run.names_labels(name) else side


def key_for_pandas(view: View, name: str, values: HeldColumn) -> Any:
    """Some values of a column that is not categorical, as pandas can index by them."""
    if view.is_side(name):
        return for_pandas(values, empty_is_missing=not view.names_labels(name))
    return _indexable(values.values, name)


def _indexable(values: Array, name: Any) -> Array:
    """Values in a dtype that pandas can index by, which neither float16 nor long double is."""
    if values.dtype == np.float16:
        return values.astype(np.float32)
    if values.dtype.char not in "gG":
        return values
    with np.errstate(over="ignore"):
        doubles = values.astype(np.float64 if values.dtype.kind == "f" else np.complex128)
    if not np.array_equal(doubles, values, equal_nan=True):
        raise TypeError(
            f"{quoted(name)} has long doubles that pandas cannot tell apart; "
            "count them with numpy.unique(..., return_counts=True)"
        )
    return doubles
