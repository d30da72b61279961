"""Cutting a matrix's positions into disjoint parts that take no memory."""

import itertools
import math
import numbers
import operator
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from mmapmatrix._base import Indices
from mmapmatrix._matrix.rows import RowMap, RowRange
from mmapmatrix._native import kernels
from mmapmatrix._order.keys import derive_key
from mmapmatrix._order.shares import equal_share


@dataclass(frozen=True)
class RandomRows(RowMap):
    """One side of a random cut of `range(total)` into `left` rows and the rest. Both sides rise."""

    total: int
    left: int
    is_left: bool
    key: int

    def __len__(self) -> int:
        return self.left if self.is_left else self.total - self.left

    def take(self, positions: Indices) -> Indices:
        chosen = min(self.left, self.total - self.left)
        rows = np.empty(len(positions), np.int64)
        kernels.find_in_choice(
            self.total, chosen, self.key, self.is_left == (chosen == self.left), positions, rows
        )
        return rows

    def fingerprint(self) -> str:
        return f"{'left' if self.is_left else 'right'}:{self.left}/{self.total}:{self.key:x}"

    @property
    def spread(self) -> Fraction:
        return Fraction(max(self.total, 1), max(len(self), 1))


def split_rows(rows: RowMap, fractions: Sequence[float], seed: int, random: bool) -> list[RowMap]:
    """The parts of `rows` for `Matrix.split`."""
    if not fractions or not all(isinstance(part, numbers.Real) for part in fractions):
        raise TypeError("split takes a fraction for each part, as in split(0.9, 0.1)")
    if not all(part >= 0 for part in fractions) or not math.isclose(sum(fractions), 1, rel_tol=1e-6):
        raise ValueError(
            f"the fractions must add up to 1 and not be negative, as in split(0.9, 0.1); these are {fractions}"
        )
    sums = list(itertools.accumulate(Fraction(float(part)) for part in fractions))
    edges = [0, *(round(len(rows) * part / sums[-1]) for part in sums)]
    if random:
        return _cut_at_random(rows, edges, seed)
    return [rows.pick(RowRange(range(start, stop))) for start, stop in itertools.pairwise(edges)]


def _cut_at_random(rows: RowMap, edges: list[int], seed: int) -> list[RowMap]:
    """Halve the list of parts again and again, so that a row of one of k parts costs log k steps."""
    if len(edges) == 2:
        return [rows]
    middle = len(edges) // 2
    key = derive_key("split", seed, edges[0], edges[-1])
    left, right = (
        rows.pick(RandomRows(len(rows), edges[middle] - edges[0], is_left, key)) for is_left in (True, False)
    )
    return _cut_at_random(left, edges[: middle + 1], seed) + _cut_at_random(right, edges[middle:], seed)


def shard_rows(rows: RowMap, count: int, index: int) -> RowMap:
    """The rows for `Matrix.shard`."""
    count, index = operator.index(count), operator.index(index)
    if count < 1:
        raise ValueError(f"there is at least one shard, not {count}")
    if not 0 <= index < count:
        raise IndexError(f"shard(count={count}, index={index}): the index runs from 0 to {count - 1}")
    return rows.pick(RowRange(equal_share(len(rows), count, index)))
