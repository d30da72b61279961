"""Epochs that are drawn with replacement, in proportion to weights, and still read whole blocks.

An epoch has a numbered *ticket* for each item. Each block gets consecutive tickets, as many as its share of the
weight. The tickets are shuffled as rows would be, and each then draws an item of its block by their weights.
So only the blocks' sums are kept, and an item's own weight is read when its block is in memory anyway.
"""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from mmapmatrix._base import Floats, Indices, Stopped, cached_property, config, ordered_map
from mmapmatrix._base.permutations import derive_key, keyed
from mmapmatrix._base.ranges import Runs
from mmapmatrix._native import kernels
from mmapmatrix._order.blocks import ShuffledBlocks, UnevenBlocks
from mmapmatrix._order.orders import BlockShuffle, FullShuffle
from mmapmatrix._order.windows import Order, Window, WindowOver

_LONGEST_LIST = 32  # shorter lists would need more padding, which spoils the evenness


@dataclass(frozen=True, eq=False)
class BlockWeights:
    sums: Floats
    """One for each block of the tiling."""
    read: Callable[[Indices, kernels.RowTable | None], Floats]
    """The weights of some items, from a table where one holds their rows."""


@dataclass(frozen=True)
class WeightedOrder(Order):
    weights: BlockWeights
    is_full: bool

    def windows_of(self, interval: range) -> Iterator[Window]:
        key, edges = derive_key("draws", self.seed, self.epoch), self.tiling.edges
        for window in self._shuffle.windows_of(interval):
            tickets, blocks = window.runs.cut_at(self._ticket_edges)
            items = Runs(edges[blocks], edges[blocks + 1] - edges[blocks])
            yield _DrawnWindow(window, tickets, items, key, self.weights)

    @cached_property
    def _ticket_edges(self) -> Indices:
        """Each block's first ticket, and then their count. Shares are rounded at random, and so without bias."""
        reached = np.append(0, np.cumsum(self.weights.sums))
        exact = reached / reached[-1] * self.tiling.rows
        whole = exact.astype(np.int64)
        chances = (keyed(derive_key("tickets", self.seed, self.epoch), whole) >> np.uint64(11)) / 2**53
        edges: Indices = whole + (chances < exact - whole)
        return edges

    @cached_property
    def _shuffle(self) -> Order:
        tiling, settings = self.tiling, (self.seed, self.epoch, self.world_size)
        if self.is_full or tiling.rows <= tiling.window_rows:
            return FullShuffle(tiling, *settings)
        # A heavy block's tickets go in several pieces, to different windows. Each piece costs a block's read.
        counts, blocks = np.diff(self._ticket_edges), len(self.weights.sums)
        pieces = -(-counts // (config.PIECE_BLOCKS * -(-tiling.rows // blocks)))
        of_block = np.repeat(np.arange(blocks), pieces)
        within = Runs(np.zeros_like(pieces), pieces).positions()
        edges = self._ticket_edges[of_block] + counts[of_block] * within // pieces[of_block]
        return _PieceShuffle(
            tiling, *settings, np.append(edges, tiling.rows), np.diff(tiling.edges)[of_block]
        )


@dataclass(frozen=True)
class _PieceShuffle(BlockShuffle):
    """Of tickets. Each window has pieces from all along the file, in proportion and not just on average."""

    edges: Indices
    costs: Indices
    """For each piece, the items of its block."""

    @cached_property
    def _pieces(self) -> Indices:
        return evenly_shuffled(len(self.costs), derive_key("pieces", self.seed, self.epoch))

    @cached_property
    def _blocks(self) -> ShuffledBlocks:
        return UnevenBlocks(self.edges, self._pieces)

    def _window_parts(self, share: range) -> Iterator[range]:
        """Cut between pieces, so that the blocks of each part fit in a window."""
        pieces, slots = Runs.of(share).cut_at(np.append(0, np.cumsum(np.diff(self.edges)[self._pieces])))
        costs = self.costs[self._pieces[slots]]
        total, room = int(costs.sum()), max(self.tiling.window_rows - int(costs.max()), 1)
        count = -(-total // room)
        windows = (np.cumsum(costs) - costs) // -(-total // count)
        starts = pieces.firsts[np.flatnonzero(np.diff(windows, prepend=-1))]
        return itertools.starmap(range, itertools.pairwise([*starts.tolist(), share.stop]))


def evenly_shuffled(count: int, key: int) -> Indices:
    """A random order of `range(count)`, any stretch of which is spread evenly over it.

    It is cut into short lists, each in random order. Neighbouring lists are then merged until one is left. A
    merge takes one from each list in turn, and a coin says which of each two comes first.
    """
    list_count = 1 << (count // _LONGEST_LIST).bit_length()
    size = list_count * -(-count // list_count)
    padded = np.full(size, -1)
    padded[np.arange(count) * size // count] = np.arange(count)
    order = np.argsort(keyed(key, np.arange(size)).reshape(list_count, -1), kind="stable")
    lists = np.take_along_axis(padded.reshape(list_count, -1), order, axis=1)
    while len(lists) > 1:
        left, right = lists[0::2], lists[1::2]
        bits = keyed(derive_key("merge", key, len(lists)), np.arange(size // 2)).reshape(left.shape)
        coins = bits >> np.uint64(63)
        pairs = np.stack([np.where(coins, left, right), np.where(coins, right, left)], -1)
        lists = pairs.reshape(len(left), -1)
    return lists[lists >= 0]


class _DrawnWindow(WindowOver):
    """Serves the item that each of another window's tickets draws. A run of `tickets` draws from one of `blocks`."""

    def __init__(self, window: Window, tickets: Runs, blocks: Runs, key: int, weights: BlockWeights) -> None:
        super().__init__(window.numbered(), Runs.covering(*blocks.ranges.T))
        self._tickets, self._blocks, self._draw_key, self._read = tickets, blocks, key, weights.read

    def prepare(self, table: kernels.RowTable | None, threads: int, is_stopped: Callable[[], bool]) -> None:
        tickets, blocks = self._tickets, self._blocks
        places = np.append(0, np.cumsum(tickets.lengths))
        is_small = (blocks.firsts + blocks.lengths).max() <= np.iinfo(np.int32).max
        self._drawn = np.empty(places[-1], np.int32 if is_small else np.int64)
        steps = np.cumsum(np.maximum(blocks.lengths, tickets.lengths)) // config.WEIGHTS_AT_A_TIME

        def draw(part: tuple[int, int]) -> None:
            start, stop = part
            if is_stopped():
                raise Stopped
            some = Runs(blocks.firsts[start:stop], blocks.lengths[start:stop])
            drawn = np.empty(places[stop] - places[start], np.int64)
            weights = self._read(some.positions(), table)
            runs = some.firsts, some.lengths, tickets.firsts[start:stop], tickets.lengths[start:stop]
            kernels.draw_items(self._draw_key, weights, np.column_stack(runs), drawn)
            self._drawn[places[start] : places[stop]] = drawn

        cuts = [0, *(np.flatnonzero(np.diff(steps)) + 1).tolist(), len(steps)]
        threads = min(threads, len(cuts) - 1, config.MOST_GATHER_THREADS)
        list(ordered_map(draw, itertools.pairwise(cuts), threads))

    def fill(self, start: int, positions: Indices) -> None:
        self.inner.fill(start, positions)
        positions[:] = self._drawn.take(positions)
