"""Cutting a matrix's positions into disjoint parts that take no memory."""

import bisect
import itertools
import math
import numbers
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from mmapmatrix._base import Array, Indices, cached_property
from mmapmatrix._base.checks import count_from, whole_number
from mmapmatrix._base.permutations import derive_key, keyed
from mmapmatrix._base.ranges import equal_share
from mmapmatrix._native import kernels
from mmapmatrix._pickles import Portable
from mmapmatrix._store.rows import ComposedRows, RowMap, RowRange

# Seeded folds rest on these three.
_ROUND_ROWS = 64
_PATTERN_ROWS = 1 << 16
_LEAST_PATTERNS = 64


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


@dataclass(frozen=True)
class Deal(Portable):
    """`range(total)` dealt out at random to `count` parts, whose sizes differ by at most one.

    The rows are cut into rounds, and each round follows one of many random patterns that give every part
    the same number of rows. A last, short round has a pattern of its own.
    """

    total: int
    count: int
    key: int

    @property
    def round_rows(self) -> int:
        return self.count * max(_ROUND_ROWS // self.count, 1)

    @cached_property
    def patterns(self) -> Indices:
        """The part of each row of a round. The last pattern is the short round's, and ends in -1."""
        size, short = self.round_rows, self.total % self.round_rows
        count = min(max(_PATTERN_ROWS // size, _LEAST_PATTERNS), 1 + self.total // size * _LEAST_PATTERNS)
        draws = keyed(self.key, np.arange((count + 1) * size)).reshape(-1, size)
        patterns = np.argsort(draws, kind="stable") % self.count
        patterns[-1, :short], patterns[-1, short:] = (
            np.argsort(draws[-1, :short], kind="stable") % self.count,
            -1,
        )
        return patterns

    def patterns_of(self, rounds: Indices) -> Indices:
        last = len(self.patterns) - 1
        drawn = (keyed(self.key + 1, rounds) >> np.uint64(32)).view(np.int64) * last >> 32
        return np.where(rounds == self.total // self.round_rows, last, drawn)

    def parts_between(self, start: int, stop: int) -> Indices:
        first, skipped = divmod(start, self.round_rows)
        rounds = np.arange(first, -(-stop // self.round_rows))
        return self.patterns[self.patterns_of(rounds)].reshape(-1)[skipped : skipped + stop - start]


@dataclass(frozen=True)
class DealtRows(RowMap):
    """The rows of some parts of a deal, rising."""

    deal: Deal
    parts: tuple[int, ...]

    def __len__(self) -> int:
        size, spare = divmod(self.deal.total, self.deal.count)
        return size * len(self.parts) + bisect.bisect_left(self.parts, spare)

    def take(self, positions: Indices) -> Indices:
        members = self._members
        each = members.shape[1]
        rounds = positions // each
        places = (self.deal.patterns_of(rounds) - rounds) * each + positions
        rows: Indices = rounds * self.deal.round_rows + members.reshape(-1)[places]
        return rows

    def fingerprint(self) -> str:
        return f"dealt:{','.join(map(str, self.parts))}/{self.deal.count}/{self.deal.total}:{self.deal.key:x}"

    @property
    def spread(self) -> Fraction:
        return Fraction(self.deal.total, len(self))

    @cached_property
    def _members(self) -> Array:
        """For each pattern, the places in a round of our rows."""
        deal = self.deal
        places = np.argsort(~np.isin(deal.patterns, self.parts), kind="stable")
        each = deal.round_rows // deal.count * len(self.parts)
        return np.ascontiguousarray(places[:, :each], np.min_scalar_type(-deal.round_rows))


def is_drawn_at_random(rows: RowMap) -> bool:
    """Whether a random split or fold has taken rows from in between these."""
    if isinstance(rows, ComposedRows):
        return is_drawn_at_random(rows.outer) or is_drawn_at_random(rows.inner)
    return isinstance(rows, DealtRows) or (isinstance(rows, RandomRows) and len(rows) < rows.total)


def shares_of(fractions: Sequence[float]) -> list[Fraction]:
    """The fractions of `Matrix.split`, checked, and adding up to exactly 1."""
    if not fractions or not all(isinstance(part, numbers.Real) for part in fractions):
        raise TypeError("split takes a fraction for each part, as in split(0.9, 0.1)")
    if not all(part >= 0 for part in fractions) or not math.isclose(sum(fractions), 1, rel_tol=1e-6):
        raise ValueError(
            f"the fractions must add up to 1 and not be negative, as in split(0.9, 0.1); these are {fractions}"
        )
    exact = [Fraction(float(part)) for part in fractions]
    total = sum(exact)
    return [part / total for part in exact]


def split_rows(rows: RowMap, fractions: Sequence[float], seed: int, random: bool) -> list[RowMap]:
    """The parts of `rows` for `Matrix.split`."""
    edges = [0, *(round(len(rows) * part) for part in itertools.accumulate(shares_of(fractions)))]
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
    count, index = count_from(1, count, "count"), whole_number(index, "index")
    if not 0 <= index < count:
        raise IndexError(f"shard(count={count}, index={index}): the index runs from 0 to {count - 1}")
    return rows.pick(RowRange(equal_share(len(rows), count, index)))
