"""`Matrix.nlargest` and `Matrix.nsmallest`: one scan, in memory for about twice the rows that are asked for."""

from contextlib import closing
from typing import Any

import numpy as np

from mmapmatrix._base import Indices, quoted, require_memory
from mmapmatrix._table.keys import Ranks, key_ranks, order_by_ranks
from mmapmatrix._table.side_columns import HeldColumn, NumberColumn, TextColumn, concatenated
from mmapmatrix._table.text_order import by_code, refuse_dates
from mmapmatrix._view.groups import key_edges
from mmapmatrix._view.reduce import Run, scan, shown_if_long
from mmapmatrix._view.sorted_groups import keys_as_shown
from mmapmatrix._view.view import View

_BYTES_A_ROW = 112  # of those that are asked for, while twice as many are compared
_COPIES_OF_A_TEXT = 6  # twice as many rows, in parts, joined and picked from
_SAMPLED_TEXTS = 256

Candidates = tuple[HeldColumn, Indices]
"""The values of some rows, and their positions, which rise."""


def extreme_rows(view: View, count: int, column: Any, is_largest: bool) -> View:
    """The rows with the largest or smallest values, from the most extreme. Ties keep their order; gaps come last."""
    call = "nlargest" if is_largest else "nsmallest"
    place = view.place_or_side(column, call)
    name = column if place is None else view.names[place]
    if place is not None and view.dtype.kind == "c":
        raise TypeError(f"{call} needs an order, and {quoted(name)} has complex numbers")
    if name in view.categories:
        view.order_of(name).require_meaning()
    elif place is None and view.side(name).dtype.hasobject:
        refuse_dates(name, view.side(name)[:_SAMPLED_TEXTS])
    count = min(count, len(view))
    size = count * bytes_a_ranked_row(view, name)
    require_memory(size, f"putting {count:,} rows in order", "use convert(m, out, sort_by=...)")
    return view.select(_Search(name, count, is_largest).positions(view) if count else slice(0))


def bytes_a_ranked_row(view: View, name: str) -> int:
    """About the memory that `extreme_rows` takes for each row that it gives."""
    if not (len(view) and view.is_side(name) and view.side(name).dtype.hasobject):
        return _BYTES_A_ROW
    sample = view.rows.take(np.arange(0, len(view), len(view) // _SAMPLED_TEXTS + 1))
    return 2 * _BYTES_A_ROW + _COPIES_OF_A_TEXT * int(view.side(name)._labels.sizes(sample).mean())


class _Search:
    """Keeps the best rows so far. Only a value that beats the last of them is looked at again."""

    def __init__(self, name: str, count: int, is_largest: bool) -> None:
        self._name, self._count, self._is_largest = name, count, is_largest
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
                    last = parts[0][0].read(self._ranks(parts[0][0]).argmax(0, keepdims=True))
                    self._bound = None if last.is_missing()[0] else last.values[0]
        values, positions = self._best_of(parts)
        return positions[order_by_ranks([self._ranks(values)], len(values))]

    def _candidates(self, run: Run) -> Candidates:
        column, bound = keys_as_shown(run, [self._name])[0], self._bound
        if isinstance(column, np.ndarray):
            is_coded = self._name in run.categories
            column = NumberColumn(by_code(run.order_of(self._name).ranks, column, np.nan) if is_coded else column)
        if bound is None:
            return self._best_of([(column, np.arange(run.start, run.start + len(run)))])
        values, bound = (column.compared(bound), 0) if isinstance(column, TextColumn) else (column.values, bound)
        places = np.flatnonzero(values > bound if self._is_largest else values < bound)
        return self._best_of([(column.read(places), run.start + places)])

    def _best_of(self, parts: list[Candidates]) -> Candidates:
        values, positions = concatenated([part[0] for part in parts]), np.concatenate([part[1] for part in parts])
        if len(values) <= self._count:
            return values, positions
        ranks = self._ranks(values)
        last = np.partition(ranks, self._count - 1)[self._count - 1]
        is_kept = ranks < last
        is_kept[np.flatnonzero(ranks == last)[: self._count - np.count_nonzero(is_kept)]] = True
        return values.read(kept := np.flatnonzero(is_kept)), positions[kept]

    def _ranks(self, column: HeldColumn) -> Ranks:
        """Ranks that are lowest for the best values, and highest for missing ones."""
        ranks = key_ranks(column)
        if self._is_largest:
            np.invert(ranks, out=ranks)
            if (is_missing := column.is_missing()).any():
                ranks -= ranks.dtype.type(1)  # no other value has the rank 0 now, and this frees the highest
                ranks[is_missing] = np.iinfo(ranks.dtype).max
        return ranks
