"""The first level of a shuffle: positions cut into blocks, and the blocks permuted."""

from abc import ABC, abstractmethod

import numpy as np

from mmapmatrix._base import Indices
from mmapmatrix._base.permutations import permuted
from mmapmatrix._base.ranges import Runs
from mmapmatrix._native.kernels import Permutation


class ShuffledBlocks(ABC):
    """A sequence of all the positions. A slot is a block's place in it."""

    def runs(self, part: range) -> Runs:
        """A part of the sequence, which is not empty."""
        first_slot, skipped = self._slot_at(part.start)
        runs = self._blocks(first_slot, self._slot_at(part.stop - 1)[0] + 1)
        runs.firsts[0] += skipped
        runs.lengths[0] -= skipped
        runs.lengths[-1] -= runs.lengths.sum() - len(part)
        return runs

    @abstractmethod
    def _slot_at(self, place: int) -> tuple[int, int]:
        """The slot that a place in the sequence falls in, and how far into it."""

    @abstractmethod
    def _blocks(self, start: int, stop: int) -> Runs:
        """The blocks in these slots, as fresh arrays."""


class EvenBlocks(ShuffledBlocks):
    """Blocks of one length, but for a short last one. Nothing is stored."""

    def __init__(self, rows: int, block_rows: int, key: int) -> None:
        count = -(-rows // block_rows)
        self._rows, self._block_rows = rows, block_rows
        self._permutation = Permutation(count, key)
        self._shortfall = count * block_rows - rows
        self._after_short = (self._permutation.position_of(count - 1) + 1) * block_rows - self._shortfall

    def _slot_at(self, place: int) -> tuple[int, int]:
        return divmod(place + (self._shortfall if place >= self._after_short else 0), self._block_rows)

    def _blocks(self, start: int, stop: int) -> Runs:
        firsts = permuted(self._permutation, start, stop) * self._block_rows
        return Runs(firsts, np.minimum(self._rows - firsts, self._block_rows))


class UnevenBlocks(ShuffledBlocks):
    """The blocks between given edges, in the order `blocks`.

    It keeps a few numbers a block, as the index of compressed chunks does.
    """

    def __init__(self, edges: Indices, blocks: Indices) -> None:
        self._firsts = edges[blocks]
        self._places = np.append(0, np.cumsum(np.diff(edges)[blocks]))

    def _slot_at(self, place: int) -> tuple[int, int]:
        slot = int(np.searchsorted(self._places, place, "right")) - 1
        return slot, place - int(self._places[slot])

    def _blocks(self, start: int, stop: int) -> Runs:
        return Runs(self._firsts[start:stop].copy(), np.diff(self._places[start : stop + 1]))
