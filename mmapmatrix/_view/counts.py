"""`Matrix.value_counts`: one scan, in memory for the distinct values alone."""

import operator
from contextlib import closing
from typing import Any

import numpy as np

from mmapmatrix._base import Array, Indices, quoted, require, require_memory
from mmapmatrix._native import kernels
from mmapmatrix._table.keys import KeyTable, Tally, sorting_order
from mmapmatrix._table.side_columns import HeldColumn, NumberColumn
from mmapmatrix._view.groups import codes_of, key_edges, numbered_runs, typed_keys
from mmapmatrix._view.reduce import reduce
from mmapmatrix._view.sorted_groups import key_for_pandas, keys_as_shown
from mmapmatrix._view.view import View

_BYTES_A_VALUE = 56  # while the counts are sorted, and beside the texts
_REMEDY = "m.quantile and m.profile describe a column with so many"


def value_counts(view: View, column: Any, normalize: bool, dropna: bool) -> Any:
    pandas = require("pandas", "notebook")
    place = view.place_or_side(column, "value_counts")
    name, view = (column, view) if place is None else (view.names[place], view.select(columns=place))
    values, counts = (_counted_codes if name in view.categories else _counted)(view, name)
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
    runs = numbered_runs(view, key_edges(view, [name]), lambda run: keys_as_shown(run, [name]), table, "counting")
    with closing(runs):
        for numbers in runs:
            tally.add(numbers, len(table))
    return typed_keys(view, [name], table)[0], tally.counts


def _counted_codes(view: View, name: str) -> tuple[HeldColumn, Array]:
    """As in pandas, a category that no row has is there too. Missing values come last."""
    count = len(view.categories[name])

    def add(counts: Indices, run: View) -> Indices:
        kernels.tally(codes_of(run.read()[:, 0], count), counts)
        return counts

    def measure(run: View) -> Indices:
        return add(np.zeros(count + 1, np.int64), run)

    counts = reduce(view, measure, operator.iadd, "counting", add=add, edges=key_edges(view, [name]))
    kept = np.arange(count + (counts[count] > 0))
    return NumberColumn.with_gaps(kept, kept == count), counts[: len(kept)]
