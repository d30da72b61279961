"""Finding the positions that have some labels, by a hash table of the labels or of those that are sought."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from mmapmatrix._base import Indices, require_memory
from mmapmatrix._table.keys import ABSENT, KeyColumn, KeyTable, sorting_order

_DOING = "finding rows by label"
_SORTING_BYTES_A_ROW = 48


@dataclass(frozen=True)
class LabelRows:
    """The positions of each label of a table: those of number `n` are `positions[edges[n] : edges[n + 1]]`.

    Where no label repeats, a label's number is its position, and there are neither.
    """

    table: KeyTable
    positions: Indices | None = None
    edges: Indices | None = None

    @classmethod
    def of_all(cls, runs: Iterable[KeyColumn]) -> LabelRows:
        """`runs` are the labels of all the rows, in order."""
        table, numbers = KeyTable(_DOING), list[Indices]()
        for labels in runs:
            known, found = len(table), table.add([labels])
            if numbers or len(table) < known + len(found):
                numbers += [found] if numbers else [np.arange(known), found]
        return cls._sorted(table, np.concatenate(numbers), None) if numbers else cls(table)

    @classmethod
    def of_some(cls, wanted: KeyColumn, runs: Iterable[KeyColumn]) -> LabelRows:
        """The same for the `wanted` labels alone, in memory for their rows."""
        table, start = KeyTable.of([wanted], _DOING), 0
        numbers, positions = [np.empty(0, np.int64)], [np.empty(0, np.int64)]
        for labels in runs:
            hits = np.flatnonzero((found := table.find([labels])) != ABSENT)
            numbers.append(found[hits])
            positions.append(start + hits)
            start += len(found)
        return cls._sorted(table, np.concatenate(numbers), np.concatenate(positions))

    @classmethod
    def _sorted(cls, table: KeyTable, numbers: Indices, positions: Indices | None) -> LabelRows:
        require_memory(len(numbers) * _SORTING_BYTES_A_ROW, f"listing {len(numbers):,} rows by label", "use m.filter")
        order, edges = sorting_order([numbers]), np.zeros(len(table) + 1, np.int64)
        np.cumsum(np.bincount(numbers, minlength=len(table)), out=edges[1:])
        return cls(table, order if positions is None else positions[order], edges)

    def firsts(self, numbers: Indices) -> Indices:
        """The first position of each of these labels, or ABSENT."""
        if self.positions is None or self.edges is None:
            return numbers
        starts, firsts = self.edges[numbers], np.full(len(numbers), ABSENT)
        is_found = starts < self.edges[numbers + 1]  # which ABSENT is not, as it starts at the last edge
        firsts[is_found] = self.positions[starts[is_found]]
        return firsts

    def every(self, numbers: Indices) -> Indices:
        """All the positions of each of these labels in turn. None may be absent."""
        if self.positions is None or self.edges is None:
            return numbers
        counts = self.edges[numbers + 1] - (starts := self.edges[numbers])
        require_memory(24 * (total := int(counts.sum())), f"listing {total:,} rows by label", "use m.filter")
        places: Indices = np.repeat(starts - np.cumsum(counts) + counts, counts) + np.arange(total)
        return self.positions[places]

    def of_one(self, key: bytes | int) -> int | Indices:
        """The position of a label that one row has, ABSENT where none has it, and otherwise all its positions."""
        number = self.table.find_one(key)
        if number == ABSENT or self.positions is None or self.edges is None:
            return number
        positions = self.positions[self.edges[number] : self.edges[number + 1]]
        return int(positions[0]) if len(positions) == 1 else positions
