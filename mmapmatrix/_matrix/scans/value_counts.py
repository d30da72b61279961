"""`m.value_counts`: one scan, in memory for the distinct values alone."""

from contextlib import closing
from typing import Any

import numpy as np

from mmapmatrix._base import Array, quoted, require, require_memory
from mmapmatrix._matrix.index import require_index
from mmapmatrix._matrix.join_store import own_dtype
from mmapmatrix._matrix.scan import even_edges, scan, shown_if_long
from mmapmatrix._matrix.scans.column_scans import run_rows
from mmapmatrix._matrix.view import View

_MOST_RUN_ROWS = 1 << 18
_BYTES_A_VALUE = 96  # while counts are merged


def value_counts(view: View, column: Any, normalize: bool, dropna: bool) -> Any:
    pandas = require("pandas", "notebook")
    place = view.place_or_labels(column, "value_counts")
    is_labels = place is None
    picked = view if is_labels else view.select(columns=place)
    name = column if is_labels else picked.names[0]

    def count(run: View) -> Any:
        values: Array = require_index(run.index)[:] if is_labels else run.read()[:, 0]
        if not is_labels:  # widened by a join, 0.1 would be counted as 0.10000000149
            values = values.astype(own_dtype(picked, 0), copy=False)
        return pandas.Series(_for_pandas(values, name)).value_counts(sort=False, dropna=dropna)

    def merged(parts: list[Any]) -> Any:
        """The values stay in the order of their first rows."""
        size = sum(map(len, parts))
        remedy = "m.quantile and m.profile describe a column with so many"
        require_memory(
            size * _BYTES_A_VALUE, f"counting some {size:,} different values of {quoted(name)}", remedy
        )
        return pandas.concat(parts).groupby(level=0, sort=False, dropna=False).sum()

    edges = even_edges(view, min(run_rows(picked), _MOST_RUN_ROWS))
    parts, unmerged = list[Any](), 0
    with closing(scan(picked, count, edges=edges, doing="counting", progress=shown_if_long(view, 4))) as runs:
        for counts in runs:
            parts.append(counts)
            unmerged += len(counts) + 100  # each Series has a cost of its own
            if unmerged > max(len(parts[0]), _MOST_RUN_ROWS):  # so that no value is merged many times
                parts, unmerged = [merged(parts)], 0
    counts = merged(parts) if parts else count(picked)
    if not is_labels and name in view.categories:
        counts = _by_category(pandas, counts, view.categories[name])
    counts = counts.sort_values(ascending=False, kind="stable").rename_axis(name)
    return (counts / counts.sum()).rename("proportion") if normalize else counts


def _for_pandas(values: Array, name: Any) -> Array:
    """It can index by neither float16 nor long doubles."""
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


def _by_category(pandas: Any, counts: Any, texts: tuple[str, ...]) -> Any:
    """As in pandas, a category that no row has is there too."""
    codes = np.nan_to_num(counts.index.to_numpy(np.float64), nan=-1).astype(np.int64)
    every = [*range(len(texts)), *codes[codes < 0]]
    counts = counts.set_axis(codes).reindex(every, fill_value=0)
    return counts.set_axis(pandas.CategoricalIndex(pandas.Categorical.from_codes(every, list(texts))))
