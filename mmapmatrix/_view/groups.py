"""The groups of a view, which are its rows that agree in some columns or in their label, and `value_counts`."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any

import numpy as np

from mmapmatrix._base import (
    Array,
    Indices,
    Mask,
    config,
    printable,
    quoted,
    require,
    require_memory,
)
from mmapmatrix._store.rows import has_names, is_scalar
from mmapmatrix._store.store import scan_rows
from mmapmatrix._table.frames import for_pandas
from mmapmatrix._table.side_columns import gap_value
from mmapmatrix._table.text_order import by_code, ranks_of, refuse_dates
from mmapmatrix._table.times import TIME_PARTS
from mmapmatrix._view.column_scans import run_rows
from mmapmatrix._view.reduce import Run, reduce_distinct, shown_if_long
from mmapmatrix._view.view import View, row_number


@dataclass(frozen=True)
class Stretches:
    """A run-length encoding of rows by their group's key, from the view's position `start` on."""

    keys: Array
    lengths: Indices
    start: int = 0


def group_columns(view: View, groups: Any) -> list[str]:
    """The names in a `groups` argument. One may be that of the row labels."""
    given = [groups] if is_scalar(groups) else groups
    # Some of `frame.columns` are names, but a Series of texts has values.
    if has_names(given) and not hasattr(given, "iloc"):
        given = list(given)
    if not isinstance(given, list | tuple) or not given or not all(map(is_scalar, given)):
        raise _not_columns(groups)
    if len(set(given)) < len(given) or len(given) > view.shape[1] + len(view.side_positions) * (1 + len(TIME_PARTS)):
        raise _not_columns(groups)
    places = [view.place_or_side(key, "groups") for key in given]
    return [key if place is None else view.names[place] for key, place in zip(given, places, strict=True)]


def _not_columns(groups: Any) -> TypeError:
    return TypeError(
        f"groups is a column, a side column, the name of the row labels, or a list of different ones, which this "
        f"{type(groups).__name__} is not; to group by values of your own, make them a column with "
        "matrix.join(series), and give its name"
    )


def stretches_in(run: View, names: list[str]) -> Stretches:
    """The run-length encoding of some rows. Keys sort as their values do, and those of several columns are records."""
    columns = [_values(run, name) for name in names]
    firsts = np.flatnonzero(reduce(np.logical_or, map(differs_from_last, columns)))
    keys = [values[firsts] for values in columns]
    for name, values in zip(names, keys, strict=True):
        has_gaps = run.is_side(name) and run.side(name)._labels.has_gaps
        is_missing = values == gap_value(values.dtype) if has_gaps else values != values
        if is_missing.any():
            raise _missing_group(run, name, int(firsts[is_missing.argmax()]))
    return Stretches(keys[0] if len(keys) == 1 else _records(keys), np.diff(firsts, append=len(run)))


def _values(run: View, name: str) -> Array:
    if run.is_side(name):
        return np.asarray(run.side(name))
    return np.ascontiguousarray(run.read(columns=name)[:, 0])  # so that the file's rows are walked once


def _records(columns: list[Array]) -> Array:
    records = np.empty(len(columns[0]), [(f"f{at}", values.dtype) for at, values in enumerate(columns)])
    for at, values in enumerate(columns):
        records[f"f{at}"] = values
    return records


def _missing_group(run: View, name: str, position: int) -> ValueError:
    row = row_number(run, position)
    texts = f"list(matrix.categories[{quoted(name)}])" if name in run.categories else None
    least = "'0001-01-01'" if run.is_side(name) and run.side(name).dtype.kind == "M" else "-numpy.inf"
    return ValueError(
        f"row {row:,} of the file has no value in {quoted(name)}, and so is in no group; leave such rows out "
        f"with matrix.filter({{{quoted(name)}: {texts or f'slice({least}, None)'}}})"
    )


def rows_at_a_time(view: View, names: list[str]) -> int:
    has_labels = any(view.is_side(name) for name in names)
    return min(scan_rows(view.store), config().labels_at_a_time) if has_labels else scan_rows(view.store)


def _collect(view: View, names: list[str], compact: Callable[[Stretches], Stretches]) -> Stretches:
    """The run-length encoding of all the rows, in one scan. `compact` shortens it on the way, to bound the memory."""

    def combine(parts: list[Stretches]) -> Stretches:
        keys, lengths = zip(*((part.keys, part.lengths) for part in parts), strict=True)
        return compact(Stretches(np.concatenate(keys), np.concatenate(lengths), parts[0].start))

    def measure(run: Run) -> Stretches:
        return replace(stretches_in(run, names), start=run.start)

    step = rows_at_a_time(view, names)
    return reduce_distinct(view, measure, combine, lambda part: len(part.keys), "grouping", step=step)


def distinct_groups(view: View, names: list[str]) -> Stretches:
    """Each group once, in rising order, as if its rows were together."""

    def merge(found: Stretches) -> Stretches:
        order = _sorting_order(found.keys)
        return _without_repeats(found.keys[order], found.lengths[order])

    return _collect(view, names, merge)


def consecutive_groups(view: View, names: list[str]) -> Indices:
    """Each group's first row, and then the row count. A group that comes back later is an error."""
    return np.append(0, np.cumsum(_collect(view, names, partial(_chained, view, names)).lengths))


def order_of_groups(view: View, names: list[str], keys: Array, is_for_time: bool) -> Indices:
    """The order of distinct, rising keys by what they mean: categories go by their texts, and not by their codes.

    With `is_for_time`, later groups are taken to lie later, so other texts get their natural order too.
    """
    if not any(name in view.categories for name in names) and not (is_for_time and keys.dtype.hasobject):
        return np.arange(len(keys))
    columns = [keys[field] for field in keys.dtype.names] if keys.dtype.names else [keys]
    for at, name in enumerate(names):
        if name in view.categories:
            if is_for_time:
                view.order_of(name).require_meaning()
            columns[at] = by_code(view.order_of(name).ranks, columns[at], -1)
        elif is_for_time and columns[at].dtype.hasobject:
            refuse_dates(name, columns[at])
            columns[at] = columns[at] if view.side(name)._labels.type.is_unmarked else ranks_of(list(columns[at]))
    return np.lexsort(columns[::-1])


def _without_repeats(keys: Array, lengths: Indices) -> Stretches:
    firsts = np.flatnonzero(differs_from_last(keys))
    return Stretches(keys[firsts], np.add.reduceat(lengths, firsts))


def _chained(view: View, names: list[str], found: Stretches) -> Stretches:
    """Join neighbouring runs of one group. A key that still comes twice after that is an error."""
    whole = _without_repeats(found.keys, found.lengths)
    order = _sorting_order(whole.keys)
    if len(again := order[~differs_from_last(whole.keys[order])]):
        row = found.start + int(whole.lengths[: again.min()].sum())
        first = view.select(slice(row, row + 1))
        group = ", ".join(f"{name}={_shown(first, name)}" for name in names)
        raise ValueError(
            f"the group {printable(group)} comes back in row {row:,}, but a group's rows must be consecutive; "
            f"sort them with convert(..., sort_by={names!r}), which keeps their order within each group"
        )
    return replace(whole, start=found.start)


def _shown(row: View, name: str) -> str:
    value = _values(row, name)[0]
    if name in row.categories:
        return quoted(row.categories[name][int(value)])
    return quoted(value) if isinstance(value, str) else str(value).removesuffix(".0")


def _sorting_order(keys: Array) -> Indices:
    """A stable sorting order of the keys. NumPy sorts records some ten times faster field by field."""
    if keys.dtype.names:
        return np.lexsort([keys[field] for field in reversed(keys.dtype.names)])
    return np.argsort(keys, kind="stable")


def differs_from_last(values: Array) -> Mask:
    """Whether each value differs from the one before it. The first does."""
    differs = np.ones(len(values), bool)
    differs[1:] = values[1:] != values[:-1]
    return differs


# ---- `m.value_counts`: one scan, in memory for the distinct values alone.

_MOST_RUN_ROWS = 1 << 18
_BYTES_A_VALUE = 96  # while counts are merged


def value_counts(view: View, column: Any, normalize: bool, dropna: bool) -> Any:
    pandas = require("pandas", "notebook")
    place = view.place_or_side(column, "value_counts")
    is_side = place is None
    picked = view if is_side else view.select(columns=place)
    name = column if is_side else picked.names[0]

    def count(run: View) -> Any:
        if is_side:
            side = for_pandas(run.side(column)._read(), empty_is_missing=not run.names_labels(column))
            return pandas.Series(side).value_counts(sort=False, dropna=dropna)
        # Widened by a join, 0.1 would be counted as 0.10000000149.
        values = run.read_as_written()[:, 0].astype(picked.own_dtype(0), copy=False)
        return pandas.Series(_for_pandas(values, name)).value_counts(sort=False, dropna=dropna)

    def merged(parts: list[Any]) -> Any:
        """The sum of some counts, with the values in the order of their first rows."""
        size = sum(map(len, parts))
        remedy = "m.quantile and m.profile describe a column with so many"
        require_memory(size * _BYTES_A_VALUE, f"counting some {size:,} different values of {quoted(name)}", remedy)
        return pandas.concat(parts).groupby(level=0, sort=False, dropna=False).sum()

    def size_of(counts: Any) -> int:
        return len(counts) + 100  # each Series has a cost of its own

    options = {"step": min(run_rows(picked), _MOST_RUN_ROWS), "progress": shown_if_long(view, 4)}
    counts = reduce_distinct(picked, count, merged, size_of, "counting", _MOST_RUN_ROWS, **options)
    if not is_side and name in view.categories:
        counts = _by_category(pandas, counts, view.categories[name])
    counts = counts.sort_values(ascending=False, kind="stable").rename_axis(name)
    return (counts / counts.sum()).rename("proportion") if normalize else counts


def _for_pandas(values: Array, name: Any) -> Array:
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


def _by_category(pandas: Any, counts: Any, texts: tuple[str, ...]) -> Any:
    """Counts of codes as counts of categories. As in pandas, a category that no row has is there too."""
    codes = np.nan_to_num(counts.index.to_numpy(np.float64), nan=-1).astype(np.int64)
    every = [*range(len(texts)), *codes[codes < 0]]
    counts = counts.set_axis(codes).reindex(every, fill_value=0)
    return counts.set_axis(pandas.CategoricalIndex(pandas.Categorical.from_codes(every, list(texts))))
