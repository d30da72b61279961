"""What an order is. docs/reference/loader.md describes those that there are.

- A *position* is a row's number in the view that is trained on.
- An *order* lists every position once for an epoch: the share of rank 0, then that of rank 1, and so on.
  It is never stored, but computed for any interval that is asked for.
- A *window* is a set of positions that are in memory together. An order is served one window at a time.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from fractions import Fraction
from itertools import chain

import numpy as np

from mmapmatrix._base import Indices, cached_property, config
from mmapmatrix._base.permutations import digest_of
from mmapmatrix._base.ranges import Runs
from mmapmatrix._native import kernels


def past_chunks(cuts: Indices, chunks: Indices) -> Indices:
    """Each cut, put off to the end of the chunk that it would divide. A chunk is a start and a stop."""
    if not len(chunks):
        return cuts
    starts, stops = chunks[np.minimum(np.searchsorted(chunks[:, 1], cuts, "right"), len(chunks) - 1)].T
    return np.where((starts < cuts) & (cuts < stops), stops, cuts)


@dataclass(frozen=True, eq=False)
class Tiling:
    """How the positions of a view are cut into blocks and windows."""

    rows: int
    block_rows: int
    window_rows: int
    chunks: Indices
    """A start and a stop position for each run that is decoded whole, and so stays in one block."""

    @classmethod
    def of(cls, rows: int, row_bytes: int, spread: Fraction, chunks: Indices, chunk_bytes: int) -> "Tiling":
        """`spread` is the average distance between the stored rows of two positions.

        `chunk_bytes` is the size of the largest chunk."""
        # However far apart rows are, one costs no more to read than its own block.
        position_bytes = min(row_bytes * spread, Fraction(max(config.BLOCK_BYTES, chunk_bytes, row_bytes)))
        block_rows = max(config.BLOCK_BYTES // position_bytes, 1)
        return cls(rows, block_rows, max(config.WINDOW_BYTES // position_bytes, 1), chunks)

    @cached_property
    def edges(self) -> Indices:
        """Where blocks start, and then `rows`."""
        edges = past_chunks(np.append(np.arange(0, self.rows, self.block_rows), self.rows), self.chunks)
        return edges[np.diff(edges, prepend=-1) > 0]

    def fingerprint(self) -> str:
        if self.rows <= self.window_rows:
            return "one window"
        return f"{self.block_rows} {self.window_rows} {digest_of(self.chunks)}"


class Window:
    """The positions of `runs`, as they stand or else permuted by `key`. Only the part `served` of them is due."""

    def __init__(self, runs: Runs, key: int | None, served: range) -> None:
        self.runs = runs
        self.size, self._ends = int(runs.lengths.sum()), np.cumsum(runs.lengths)
        self._shifts = runs.firsts + runs.lengths - self._ends
        self._key, self._served = key, served
        self._permutation = None if key is None else kernels.Permutation(self.size, key)
        self._sequence = kernels.Runs(runs.firsts, runs.lengths)

    def __len__(self) -> int:
        return len(self._served)

    def numbered(self) -> "Window":
        """One that serves, for each of our positions, its place in the runs laid end to end."""
        return Window(Runs.of(range(self.size)), self._key, self._served)

    def prepare(self, table: kernels.RowTable | None, threads: int, is_stopped: Callable[[], bool]) -> None:
        """Comes before `fill`, once the rows are in memory: for a window whose order rests on their values."""

    def fill(self, start: int, positions: Indices) -> None:
        """Write the positions that are served from `start` on."""
        start += self._served.start
        if self._permutation is not None:
            self._permutation.fill(start, positions, self._sequence)
        elif len(self._ends) == 1:  # the same as below, but faster
            np.add(np.arange(start, start + len(positions)), self._shifts[0], out=positions)
        else:
            places = np.arange(start, start + len(positions))
            positions[:] = places + self._shifts[np.searchsorted(self._ends, places, "right")]


class WindowOver(Window):
    """Serves what another window does, or something made of that, and needs the positions of `runs` for it."""

    def __init__(self, inner: Window, runs: Runs) -> None:
        self.inner, self.runs, self.size = inner, runs, int(runs.lengths.sum())

    def __len__(self) -> int:
        return len(self.inner)

    def prepare(self, table: kernels.RowTable | None, threads: int, is_stopped: Callable[[], bool]) -> None:
        self.inner.prepare(table, threads, is_stopped)

    def fill(self, start: int, positions: Indices) -> None:
        self.inner.fill(start, positions)


@dataclass(frozen=True)
class Order(ABC):
    tiling: Tiling
    seed: int
    epoch: int
    world_size: int

    def windows(self, intervals: Iterable[range]) -> Iterator[Window]:
        return chain.from_iterable(map(self.windows_of, intervals))

    @abstractmethod
    def windows_of(self, interval: range) -> Iterator[Window]:
        """The windows that serve an interval of the order, which is not empty."""
