"""`Matrix.nlargest` and `Matrix.nsmallest`: one scan, in memory for about twice the rows that are asked for."""

from contextlib import closing
from typing import Any

import numpy as np

from mmapmatrix._base import Array, Indices, quoted, require_memory
from mmapmatrix._table.keys import Ranks, key_ranks, order_by_ranks, values_of
from mmapmatrix._table.side_columns import NumberColumn
from mmapmatrix._table.text_order import by_code
from mmapmatrix._view.groups import key_edges
from mmapmatrix._view.reduce import Run, scan, shown_if_long
from mmapmatrix._view.sorted_groups import keys_as_shown
from mmapmatrix._view.view import View

_BYTES_A_ROW = 112  # of those that are asked for, while twice as many are compared

Candidates = tuple[Array, Indices]
"""The values of some rows, and their positions, which rise."""


def extreme_rows(view: View, count: int, column: Any, is_largest: bool) -> View:
    """The rows with the largest or smallest values, from the most extreme. Ties keep their order; gaps come last."""
    call = "nlargest" if is_largest else "nsmallest"
    place = view.place_or_side(column, call)
    name = column if place is None else view.names[place]
    side = view.side(name)._labels if place is None else None
    if side.type.is_text if side is not None else view.dtype.kind == "c":
        raise TypeError(
            f"{call} goes by real numbers, times or categories, and {quoted(name)} has none of those; "
            "mmapmatrix.convert(m, out, sort_by=...) sorts by text"
        )
    if name in view.categories:
        view.order_of(name).require_meaning()
    count = min(count, len(view))
    require_memory(count * _BYTES_A_ROW, f"putting {count:,} rows in order", "use convert(m, out, sort_by=...)")
    search = _Search(name, count, is_largest, side is not None and side.has_gaps)
    return view.select(search.positions(view) if count else slice(0))


class _Search:
    """Keeps the best rows so far. Only a value that beats the last of them is looked at again."""

    def __init__(self, name: str, count: int, is_largest: bool, has_gaps: bool) -> None:
        self._name, self._count, self._is_largest, self._has_gaps = name, count, is_largest, has_gaps
        self._bound: Any = None
        """The last of the best values in earlier runs. A thread may see an old one, which costs only time."""

    def positions(self, view: View) -> Indices:
        parts, size = list[Candidates](), 0
        edges = key_edges(view, [self._name])
        with closing(scan(view, self._candidates, edges=edges, doing="ranking", progress=shown_if_long(view))) as runs:
            for part in runs:
                parts.append(part)
                size += len(part[0])
                if size >= 2 * self._count:
                    parts, size = [self._best_of(parts)], self._count
                    last = parts[0][0][[self._ranks(parts[0][0]).argmax()]]
                    self._bound = None if self._column(last).is_missing()[0] else last[0]
        values, positions = self._best_of(parts)
        return positions[order_by_ranks([self._ranks(values)], len(values))]

    def _candidates(self, run: Run) -> Candidates:
        values, bound = values_of(keys_as_shown(run, [self._name])[0]), self._bound
        if self._name in run.categories:
            values = by_code(run.order_of(self._name).ranks, values, np.nan)
        if bound is None:
            return self._best_of([(values, np.arange(run.start, run.start + len(run)))])
        places = np.flatnonzero(values > bound if self._is_largest else values < bound)
        return self._best_of([(values[places], run.start + places)])

    def _best_of(self, parts: list[Candidates]) -> Candidates:
        values, positions = (np.concatenate(arrays) for arrays in zip(*parts, strict=True))
        if len(values) <= self._count:
            return values, positions
        ranks = self._ranks(values)
        last = np.partition(ranks, self._count - 1)[self._count - 1]
        is_kept = ranks < last
        is_kept[np.flatnonzero(ranks == last)[: self._count - np.count_nonzero(is_kept)]] = True
        return values[is_kept], positions[is_kept]

    def _column(self, values: Array) -> NumberColumn:
        return NumberColumn(values, has_gaps=self._has_gaps)

    def _ranks(self, values: Array) -> Ranks:
        """Ranks that are lowest for the best values, and highest for missing ones."""
        ranks = key_ranks(column := self._column(values))
        if self._is_largest:
            np.invert(ranks, out=ranks)
            if (is_missing := column.is_missing()).any():
                ranks -= ranks.dtype.type(1)  # no other value has the rank 0 now, and this frees the highest
                ranks[is_missing] = np.iinfo(ranks.dtype).max
        return ranks
