"""Groups as pandas has them: sorted by their keys, without the rows that lack one, and under an index.

Splits have their own rules in `groups.py`, as their seeded results must never change.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence
from contextlib import closing
from functools import partial, reduce
from typing import Any

import numpy as np

from mmapmatrix._base import Array, Indices, cached_property, listed, quoted, require, require_memory
from mmapmatrix._table.categories import distinct_values
from mmapmatrix._table.frames import for_pandas, sorted_dtype
from mmapmatrix._table.keys import ABSENT, KeyColumn, KeyTable, Ranks, key_ranks, order_by_ranks
from mmapmatrix._table.natural_order import natural_ranks
from mmapmatrix._table.side_columns import HeldColumn, NumberColumn, TextColumn
from mmapmatrix._view.groups import (
    GROUPING_REMEDY,
    group_columns,
    key_edges,
    numbered_runs,
    table_of_groups,
    typed_keys,
)
from mmapmatrix._view.view import View

_BYTES_A_KEY = 64  # of one column, while the groups are sorted or pandas indexes them


class SortedGroups:
    """The groups of a view, numbered from 0 in the order of their keys. Its memory grows with the groups alone."""

    def __init__(self, view: View, names: list[str], table: KeyTable) -> None:
        """`table` has the `keys_as_shown` of every row."""
        self.view, self.names, self._table = view, names, table
        keys = typed_keys(view, names, table)
        keys = [
            it.with_gaps_empty() if isinstance(it, TextColumn) and view.names_labels(name) else it
            for name, it in zip(names, keys, strict=True)
        ]
        self._require_room(len(table), sum(column.nbytes for column in keys))
        kept = np.flatnonzero(~reduce(np.logical_or, (column.is_missing() for column in keys)))
        keys = keys if len(kept) == len(table) else [column.read(kept) for column in keys]
        order = order_by_ranks(map(self._ranks, reversed(names), reversed(keys)), len(kept))
        self.order: Indices = kept[order]
        """Each group's number in the table."""
        self._keys = [column.read(order) for column in keys]

    @classmethod
    def of(cls, view: View, groups: Any, argument: str) -> SortedGroups:
        """Find the groups in one scan of their keys. `groups` is what the user passed as `argument`."""
        names = group_columns(view, groups, argument)
        table, read = table_of_groups(names), partial(keys_as_shown, names=names)
        with closing(numbered_runs(view, key_edges(view, names), read, table, "grouping")) as runs:
            deque(runs, maxlen=0)
        return cls(view, names, table)

    def __len__(self) -> int:
        return len(self.order)

    def numbers_between(self, start: int, stop: int) -> Indices:
        """The group of each of these positions of the view, or ABSENT where a key is missing. Thread-safe."""
        return self._numbers[self._table.find(keys_as_shown(self.view.select(slice(start, stop)), self.names))]

    def index(self) -> Any:
        """The keys as pandas' Index, or for several columns its MultiIndex."""
        pandas = require("pandas", "notebook")
        self._require_room(len(self), sum(column.nbytes for column in self._keys))
        levels = list(map(self._level, self.names, self._keys))
        if len(levels) == 1:
            return pandas.Index(levels[0], name=self.names[0], copy=False)
        return pandas.MultiIndex.from_arrays(levels, names=self.names)

    @cached_property
    def _numbers(self) -> Indices:
        numbers = np.full(len(self._table), ABSENT)
        numbers[self.order] = np.arange(len(self))
        return numbers

    def _ranks(self, name: str, column: HeldColumn) -> Ranks:
        if name in self.view.categories:
            used, places = self._distinct(column)
            return key_ranks(self.view.order_of(name).ranks_among(used)[places])
        return key_ranks(natural_ranks(column) if isinstance(column, TextColumn) else column)

    def _level(self, name: str, column: HeldColumn) -> Any:
        if name not in self.view.categories:
            return key_for_pandas(self.view, name, column)
        used, places = self._distinct(column)
        order = self.view.order_of(name)
        by_rank = order_by_ranks([key_ranks(order.ranks_among(used))], len(used))
        ranks = np.empty(len(used), np.int64)
        ranks[by_rank] = np.arange(len(used))
        dtype = sorted_dtype(order, used[by_rank], name in self.view.store.metadata.numeric)
        return require("pandas", "notebook").Categorical.from_codes(ranks[places], dtype=dtype)

    def _distinct(self, column: HeldColumn) -> tuple[Indices, Indices | slice]:
        """The distinct codes among some keys, and the place of each key among those."""
        codes = column.values.astype(np.int64)
        return (codes, slice(None)) if len(self.names) == 1 else distinct_values(codes)

    def _require_room(self, count: int, key_bytes: int) -> None:
        size = count * len(self.names) * _BYTES_A_KEY + key_bytes
        require_memory(size, f"ordering {count:,} groups by {listed(self.names)}", GROUPING_REMEDY)


def keys_as_shown(run: View, names: Sequence[str]) -> list[KeyColumn]:
    """Some columns with the values that pandas gets. Widened by a join, 0.1 would count as 0.10000000149."""

    def shown(name: str) -> KeyColumn:
        if not run.is_side(name):
            column = run.select(columns=name)
            return column.read_as_written()[:, 0].astype(column.own_dtype(0), copy=False)
        side = run.side(name)._shared()
        return side.as_served() if isinstance(side, TextColumn) and run.names_labels(name) else side

    return list(map(shown, names))


def key_for_pandas(view: View, name: str, values: HeldColumn) -> Any:
    """Some values of a column that is not categorical, as pandas can index by them."""
    if not view.is_side(name):
        return _indexable(values.values, name)
    if values.has_gaps and not values.is_missing().any():
        values = NumberColumn(values.values, values.type)
    return for_pandas(values, empty_is_missing=not view.names_labels(name))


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
