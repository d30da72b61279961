"""The order of an epoch, one window at a time. docs/training.md describes it."""

import hashlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from mmapmatrix._native import kernels
from mmapmatrix._order.blocks import EvenBlocks, Runs, ShuffledBlocks, UnevenBlocks
from mmapmatrix._order.keys import derive_key
from mmapmatrix._order.shares import equal_share

BLOCK_BYTES = 64 << 10
WINDOW_BYTES = 256 << 20

Shuffle = bool | Literal["full"]


def past_bands(cuts: NDArray[np.int64], bands: NDArray[np.int64]) -> NDArray[np.int64]:
    """Each cut, put off to the end of the band that it would divide. A band is a start and a stop."""
    if not len(bands):
        return cuts
    starts, stops = bands[np.minimum(np.searchsorted(bands[:, 1], cuts, "right"), len(bands) - 1)].T
    return np.where((starts < cuts) & (cuts < stops), stops, cuts)


@dataclass(frozen=True, eq=False)
class Tiling:
    """How the positions of a view are cut into blocks and windows."""

    rows: int
    block_rows: int
    window_rows: int
    bands: NDArray[np.int64]
    """A start and a stop position for each run that is decoded whole, and so stays in one block."""

    @classmethod
    def of(
        cls, rows: int, row_bytes: int, spread: Fraction, bands: NDArray[np.int64], band_bytes: int
    ) -> "Tiling":
        """`spread` stored rows lie under each position. `band_bytes` is the size of the largest band."""
        # However far apart rows are, one costs no more to read than its own block.
        position_bytes = min(row_bytes * spread, Fraction(max(BLOCK_BYTES, band_bytes, row_bytes)))
        return cls(rows, max(BLOCK_BYTES // position_bytes, 1), max(WINDOW_BYTES // position_bytes, 1), bands)

    @cached_property
    def edges(self) -> NDArray[np.int64]:
        """Where blocks start, and then `rows`."""
        edges = past_bands(np.append(np.arange(0, self.rows, self.block_rows), self.rows), self.bands)
        return edges[np.diff(edges, prepend=-1) > 0]

    def fingerprint(self) -> str:
        if self.rows <= self.window_rows:
            return "one window"
        bands = hashlib.sha256(np.ascontiguousarray(self.bands, "<i8").tobytes()).hexdigest()
        return f"{self.block_rows} {self.window_rows} {bands}"


class Window:
    """Positions that are in memory together, and the part of their order that is to be served."""

    def __init__(self, runs: Runs, key: int | None, served: range) -> None:
        self.runs = runs
        self.size = int(runs.lengths.sum())
        self._served = served
        self._permutation = None if key is None else kernels.Permutation(self.size, key)
        self._sequence = kernels.Runs(runs.firsts, runs.lengths)

    def __len__(self) -> int:
        return len(self._served)

    def fill(self, start: int, positions: NDArray[np.int64]) -> None:
        """Write the positions that are served from `start` on."""
        start += self._served.start
        if self._permutation is None:
            start += int(self.runs.firsts[0])
            positions[:] = np.arange(start, start + len(positions))
        else:
            self._permutation.fill(start, positions, self._sequence)


@dataclass(frozen=True)
class EpochOrder:
    """Every position once: the order of rank 0, then that of rank 1, and so on."""

    tiling: Tiling
    shuffle: Shuffle
    seed: int
    epoch: int
    world_size: int

    def windows(self, intervals: Iterable[range]) -> Iterator[Window]:
        """The windows that serve these intervals of the order, none of which is empty."""
        rows = self.tiling.rows
        for interval in intervals:
            if not self.shuffle:
                yield from self._in_file_order(interval)
            elif self.shuffle == "full" or rows <= self.tiling.window_rows:
                yield Window(Runs.of(range(rows)), derive_key("rows", self.seed, self.epoch), interval)
            else:
                yield from self._shuffled(interval)

    def _in_file_order(self, interval: range) -> Iterator[Window]:
        # Here a window only sets how far ahead to read, and a short one starts sooner.
        longest_band = int(np.diff(self.tiling.bands).max(initial=1))
        step = min(max(self.tiling.window_rows // 16, 16 * longest_band), self.tiling.window_rows)
        for start in range(0, len(interval), step):
            part = interval[start : start + step]
            yield Window(Runs.of(part), None, range(len(part)))

    def _shuffled(self, interval: range) -> Iterator[Window]:
        for rank in range(self.world_size):
            share = equal_share(self.tiling.rows, self.world_size, rank)
            if share.stop <= interval.start or interval.stop <= share.start:
                continue
            count = -(-len(share) // self.tiling.window_rows)
            for number in range(count):
                within = equal_share(len(share), count, number)
                part = share[within.start : within.stop]
                served = range(
                    max(interval.start - part.start, 0), min(interval.stop - part.start, len(part))
                )
                if served:
                    key = derive_key("window", self.seed, self.epoch, part.start)
                    yield Window(self._blocks.runs(part), key, served)

    @cached_property
    def _blocks(self) -> ShuffledBlocks:
        key = derive_key("blocks", self.seed, self.epoch)
        if len(self.tiling.bands):
            return UnevenBlocks(self.tiling.edges, key)
        return EvenBlocks(self.tiling.rows, self.tiling.block_rows, key)
