"""Sequences of consecutive rows as the items of an epoch. An order shuffles their numbers as it would rows."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from mmapmatrix._base import Indices, config
from mmapmatrix._base.permutations import digest_of
from mmapmatrix._base.ranges import Runs
from mmapmatrix._order.windows import Order, Tiling, Window, WindowOver
from mmapmatrix._pickles import Portable


@dataclass(frozen=True, eq=False)
class Sequences(Portable):
    """Numbered along the rows. It keeps two numbers for each group that has any."""

    length: int
    horizon: int
    stride: int
    firsts: Indices
    """Each group's first row."""
    before: Indices
    """How many sequences come before each group, and then how many there are."""

    @classmethod
    def within(cls, edges: Indices, length: int, horizon: int, stride: int) -> "Sequences":
        """`edges` has each group's first row, and then the row count."""
        counts = (np.diff(edges) - length - horizon) // stride + 1
        return cls(
            length, horizon, stride, edges[:-1][counts > 0], np.append(0, np.cumsum(counts[counts > 0]))
        )

    def __len__(self) -> int:
        return int(self.before[-1])

    @property
    def span(self) -> int:
        """The rows of a sequence with its horizon."""
        return self.length + self.horizon

    @property
    def target_steps(self) -> range:
        """The rows within a sequence that `y` comes from."""
        return range(self.length if self.horizon else self.length - 1, self.span)

    def first_rows(self, numbers: Indices) -> Indices:
        groups = np.searchsorted(self.before, numbers, "right") - 1
        return self.firsts[groups] + (numbers - self.before[groups]) * self.stride

    def rows_under(self, runs: Runs) -> Runs:
        """The rows of these runs of sequences, with any that the stride skips inside a run."""
        runs = runs.cut_at(self.before)[0]
        firsts = self.first_rows(runs.firsts)
        return Runs.covering(firsts, firsts + (runs.lengths - 1) * self.stride + self.span)

    def tiling(self, of_rows: Tiling) -> Tiling:
        """Blocks and windows of sequences, whose rows fit in the windows of `of_rows`."""
        count, groups = len(self), len(self.firsts)
        rows_each = Fraction((count - groups) * self.stride + groups * self.span, count)
        # A block's last sequence reaches into the next block, whose first rows are thus read twice.
        overlap, wanted_rows = max(self.span - self.stride, 0), of_rows.block_rows
        if overlap:
            overlap += int(np.diff(of_rows.chunks).max(initial=0))
            most_rows = max(of_rows.window_rows // config.LEAST_BLOCKS_OF_SEQUENCES, overlap // 4)
            wanted_rows = max(wanted_rows, min(config.BLOCK_OVERLAPS * overlap, most_rows))
        block = max(math.floor(wanted_rows / rows_each), 1)
        window = count
        if of_rows.rows > of_rows.window_rows:
            block_rows = max((block - 1) * rows_each + self.span, Fraction(of_rows.block_rows))
            window = max(math.floor(of_rows.window_rows * config.WINDOW_FILL * block / block_rows), 1)
        chunks = self._count_before(of_rows.chunks)
        return Tiling(count, block, window, chunks[chunks[:, 0] < chunks[:, 1]])

    def fingerprint(self) -> str:
        groups = digest_of(np.append(self.firsts, self.before))
        return f"{self.length} {self.horizon} {self.stride} {groups}"

    def _count_before(self, rows: Indices) -> Indices:
        """How many sequences start before each of these rows."""
        groups = np.maximum(np.searchsorted(self.firsts, rows, "right") - 1, 0)
        within = np.maximum(-((self.firsts[groups] - rows) // self.stride), 0)
        counts: Indices = np.minimum(self.before[groups] + within, self.before[groups + 1])
        return counts


@dataclass(frozen=True)
class SequenceOrder(Order):
    """An order of sequences, whose windows ask for all the rows of theirs."""

    numbers: Order
    sequences: Sequences

    def windows_of(self, interval: range) -> Iterator[Window]:
        for window in self.numbers.windows_of(interval):
            yield WindowOver(window, self.sequences.rows_under(window.runs))
