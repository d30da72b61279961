"""The orders, and the value of a loader's `shuffle` that picks each."""

from collections.abc import Iterator
from typing import Literal

import numpy as np

from mmapmatrix._base import cached_property
from mmapmatrix._base.permutations import derive_key, permuted
from mmapmatrix._base.ranges import Runs, equal_share
from mmapmatrix._native.kernels import Permutation
from mmapmatrix._order.blocks import EvenBlocks, ShuffledBlocks, UnevenBlocks
from mmapmatrix._order.windows import Order, Window


class FileOrder(Order):
    """The rows as they are stored."""

    def windows_of(self, interval: range) -> Iterator[Window]:
        # Here a window only sets how far ahead to read, and a short one starts sooner.
        longest_chunk = int(np.diff(self.tiling.chunks).max(initial=1))
        step = min(max(self.tiling.window_rows // 16, 16 * longest_chunk), self.tiling.window_rows)
        for start in range(0, len(interval), step):
            part = interval[start : start + step]
            yield Window(Runs.of(part), None, range(len(part)))


class FullShuffle(Order):
    """All the positions in one window, so it is fast only where the data is cached."""

    def windows_of(self, interval: range) -> Iterator[Window]:
        yield Window(Runs.of(range(self.tiling.rows)), derive_key("rows", self.seed, self.epoch), interval)


class BlockShuffle(FullShuffle):
    """Permutes the blocks, cuts each rank's share of them into windows, and permutes the rows of each window."""

    def windows_of(self, interval: range) -> Iterator[Window]:
        if self.tiling.rows <= self.tiling.window_rows:
            yield from super().windows_of(interval)
            return
        for rank in range(self.world_size):
            share = equal_share(self.tiling.rows, self.world_size, rank)
            if share.stop <= interval.start or interval.stop <= share.start:
                continue
            for part in self._window_parts(share):
                served = range(
                    max(interval.start - part.start, 0), min(interval.stop - part.start, len(part))
                )
                if served:
                    key = derive_key("window", self.seed, self.epoch, part.start)
                    yield Window(self._blocks.runs(part), key, served)

    def _window_parts(self, share: range) -> Iterator[range]:
        count = -(-len(share) // self.tiling.window_rows)
        for number in range(count):
            within = equal_share(len(share), count, number)
            yield share[within.start : within.stop]

    @cached_property
    def _blocks(self) -> ShuffledBlocks:
        key = derive_key("blocks", self.seed, self.epoch)
        if len(self.tiling.chunks):
            count = len(self.tiling.edges) - 1
            return UnevenBlocks(self.tiling.edges, permuted(Permutation(count, key), 0, count))
        return EvenBlocks(self.tiling.rows, self.tiling.block_rows, key)


Shuffle = bool | Literal["full"]
ORDERS: dict[Shuffle, type[Order]] = {False: FileOrder, True: BlockShuffle, "full": FullShuffle}
