"""Rows that are spread over consecutive runs, such as the files of one matrix."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mmapmatrix._base import Indices


def by_run(starts: Indices, rows: Indices) -> Iterator[tuple[int, NDArray[np.intp], Indices]]:
    """For each run with some of `rows`: its number, their places in `rows`, and their places in the run.

    `starts` has the first row of each run, and then the row count. A run may be empty.
    """
    if not len(rows):
        return
    runs = np.searchsorted(starts, rows, "right") - 1
    order = np.argsort(runs.astype(np.min_scalar_type(len(starts))), kind="stable")  # a radix sort
    runs = runs[order]
    within = rows[order] - starts[runs]
    bounds = [0, *(np.flatnonzero(np.diff(runs)) + 1).tolist(), len(rows)]
    for run, start, stop in zip(runs[bounds[:-1]].tolist(), bounds, bounds[1:], strict=False):
        yield run, order[start:stop], within[start:stop]


@dataclass(frozen=True, eq=False)
class Runs:
    """Runs of consecutive positions, laid end to end."""

    firsts: Indices
    lengths: Indices

    @classmethod
    def of(cls, positions: range) -> "Runs":
        return cls(np.array([positions.start]), np.array([len(positions)]))

    @classmethod
    def covering(cls, firsts: Indices, stops: Indices) -> "Runs":
        """The positions of some intervals, which may overlap, rising and each once."""
        order = np.argsort(firsts)
        firsts, stops = firsts[order], np.maximum.accumulate(stops[order])
        gaps = np.flatnonzero(firsts[1:] > stops[:-1])
        firsts = firsts[np.append(0, gaps + 1)]
        return cls(firsts, stops[np.append(gaps, -1)] - firsts)

    @property
    def ranges(self) -> Indices:
        """The start and the stop of each run, as two columns."""
        return np.column_stack([self.firsts, self.firsts + self.lengths])

    def positions(self) -> Indices:
        positions = np.repeat(self.firsts + self.lengths - np.cumsum(self.lengths), self.lengths)
        positions += np.arange(len(positions))
        return positions

    def cut_at(self, edges: Indices) -> tuple["Runs", Indices]:
        """The same positions in runs that cross none of the rising `edges`, and the last edge before each.

        The edges run from 0 to beyond the last position, and may repeat.
        """
        stops = self.firsts + self.lengths
        before = np.searchsorted(edges, self.firsts, "right") - 1
        counts = np.searchsorted(edges, stops) - before
        which = Runs(before, counts).positions()
        firsts = np.maximum(np.repeat(self.firsts, counts), edges[which])
        lengths = np.minimum(np.repeat(stops, counts), edges[which + 1]) - firsts
        return Runs(firsts[lengths > 0], lengths[lengths > 0]), which[lengths > 0]


def equal_share(total: int, count: int, index: int) -> range:
    """One of `count` consecutive parts of `range(total)`. The first ones take a spare row each."""
    size, spare = divmod(total, count)
    return range(index * size + min(index, spare), (index + 1) * size + min(index + 1, spare))
