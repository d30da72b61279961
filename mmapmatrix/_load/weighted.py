"""Epochs that are sampled with replacement, in proportion to weights, and still read whole blocks.

It is two-stage sampling. An epoch has as many numbered *draws* as items. Each block gets consecutive draws, as many as
its share of the weight. The draws are shuffled as rows would be, and each then picks an item of its block by their
weights. So only the blocks' sums are kept, and an item's own weight is read when its block is in memory anyway.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mmapmatrix._base import Array, Floats, Indices, Stopped, cached_property, config, ordered_map, quoted, threads_for
from mmapmatrix._base.permutations import derive_key, digest_of, keyed
from mmapmatrix._base.ranges import Runs
from mmapmatrix._load.dataset import RowDataset
from mmapmatrix._load.encoder import Encoder
from mmapmatrix._load.features import Spec, weight_column
from mmapmatrix._load.order import (
    BlockShuffle,
    FullShuffle,
    Order,
    Sequences,
    ShuffledBlocks,
    Tiling,
    UnevenBlocks,
    Window,
    WindowOver,
)
from mmapmatrix._matrix.opening import view_of
from mmapmatrix._native import kernels
from mmapmatrix._native.kernels import RowTable
from mmapmatrix._store.store import scan_rows
from mmapmatrix._view.join_store import with_values_of
from mmapmatrix._view.reduce import scan, shown_if_long
from mmapmatrix._view.view import View
from mmapmatrix._view.weights import require_weights

_PIECE_BLOCKS = 2  # one read of a block serves at most the draws of so many average blocks; states rest on it

_LONGEST_LIST = 32  # shorter lists would need more padding, which spoils the evenness


@dataclass(frozen=True, eq=False)
class BlockWeights:
    sums: Floats
    """The sum of the weights in each block of the tiling."""
    read: Callable[[Indices, kernels.RowTable | None], Floats]
    """Gives the weights of some items, from a table where one holds their rows."""


@dataclass(frozen=True)
class WeightedOrder(Order):
    weights: BlockWeights
    is_full: bool

    def windows_of(self, interval: range) -> Iterator[Window]:
        key, edges = derive_key("draws", self.seed, self.epoch), self.tiling.edges
        for window in self._shuffle.windows_of(interval):
            draws, blocks = window.runs.cut_at(self._draw_edges)
            items = Runs(edges[blocks], edges[blocks + 1] - edges[blocks])
            yield _DrawnWindow(window, draws, items, key, self.weights)

    @cached_property
    def _draw_edges(self) -> Indices:
        """Each block's first draw, and then the number of draws. Shares are rounded at random, and so without bias."""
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
        # A heavy block's draws go in several pieces, to different windows. Each piece costs a block's read.
        counts, blocks = np.diff(self._draw_edges), len(self.weights.sums)
        pieces = -(-counts // (_PIECE_BLOCKS * -(-tiling.rows // blocks)))
        of_block = np.repeat(np.arange(blocks), pieces)
        within = Runs(np.zeros_like(pieces), pieces).positions()
        edges = self._draw_edges[of_block] + counts[of_block] * within // pieces[of_block]
        return _PieceShuffle(tiling, *settings, np.append(edges, tiling.rows), np.diff(tiling.edges)[of_block])


@dataclass(frozen=True)
class _PieceShuffle(BlockShuffle):
    """A shuffle of draws in which each window has pieces from all along the file, in proportion and not just
    on average.
    """

    edges: Indices
    costs: Indices
    """For each piece, how many items its block has."""

    @cached_property
    def _pieces(self) -> Indices:
        return evenly_shuffled(len(self.costs), derive_key("pieces", self.seed, self.epoch))

    @cached_property
    def _blocks(self) -> ShuffledBlocks:
        return UnevenBlocks(self.edges, self._pieces)

    def _window_parts(self, share: range) -> Iterator[range]:
        """A rank's share in parts whose blocks fit in a window. The cuts fall between pieces."""
        pieces, slots = Runs.of(share).cut_at(np.append(0, np.cumsum(np.diff(self.edges)[self._pieces])))
        costs = self.costs[self._pieces[slots]]
        total, room = int(costs.sum()), max(self.tiling.window_rows - int(costs.max()), 1)
        count = -(-total // room)
        windows = (np.cumsum(costs) - costs) // -(-total // count)
        starts = pieces.firsts[np.flatnonzero(np.diff(windows, prepend=-1))]
        return itertools.starmap(range, itertools.pairwise([*starts.tolist(), share.stop]))


def evenly_shuffled(count: int, key: int) -> Indices:
    """A random order of `range(count)`, any slice of which is spread evenly over it.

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
    """A window that serves the item that each of another's draws picks.

    Each run of `draws` picks from one of `blocks`.
    """

    def __init__(self, window: Window, draws: Runs, blocks: Runs, key: int, weights: BlockWeights) -> None:
        super().__init__(window.numbered(), Runs.covering(*blocks.ranges.T))
        self._draws, self._blocks, self._draw_key, self._read = draws, blocks, key, weights.read

    def prepare(self, table: kernels.RowTable | None, threads: int, is_stopped: Callable[[], bool]) -> None:
        draws, blocks = self._draws, self._blocks
        places = np.append(0, np.cumsum(draws.lengths))
        is_small = (blocks.firsts + blocks.lengths).max() <= np.iinfo(np.int32).max
        self._drawn = np.empty(places[-1], np.int32 if is_small else np.int64)
        steps = np.cumsum(np.maximum(blocks.lengths, draws.lengths)) // config().weights_at_a_time

        def draw(part: tuple[int, int]) -> None:
            start, stop = part
            if is_stopped():
                raise Stopped
            some = Runs(blocks.firsts[start:stop], blocks.lengths[start:stop])
            drawn = np.empty(places[stop] - places[start], np.int64)
            weights = self._read(some.positions(), table)
            runs = some.firsts, some.lengths, draws.firsts[start:stop], draws.lengths[start:stop]
            kernels.draw_items(self._draw_key, weights, np.column_stack(runs), drawn)
            self._drawn[places[start] : places[stop]] = drawn

        cuts = [0, *(np.flatnonzero(np.diff(steps)) + 1).tolist(), len(steps)]
        list(ordered_map(draw, itertools.pairwise(cuts), threads_for(len(cuts) - 1, cores=threads)))

    def fill(self, start: int, positions: Indices) -> None:
        self.inner.fill(start, positions)
        positions[:] = self._drawn.take(positions)


# ---- The weights of `Loader(weights=...)`: each block's sum, found by a scan, and the way to each item's own.

_MOST_BALANCED_CLASSES = 1_000_000

_FEW_CLASSES = 16  # up to so many, each block's counts are kept, which saves a second scan


@dataclass(frozen=True, eq=False)
class ItemWeights:
    """The items' weights. An item weighs its value in the one column of `view`, or else what its value's class does."""

    view: View
    sequences: Sequences | None
    sums: Floats
    classes: Floats | None = None
    class_weights: Floats | None = None

    def rows_of(self, items: Indices) -> Indices:
        """The row that each item's weight comes from. For a sequence, it is the first row of its `y`."""
        sequences = self.sequences
        return items if sequences is None else sequences.first_rows(items) + sequences.target_steps[0]

    def weights_of(self, values: Floats) -> Floats:
        if self.classes is None or self.class_weights is None:
            return values
        return self.class_weights[_places_among(self.classes, values)]

    def for_order(self) -> BlockWeights:
        encoder = Encoder(self.view, Spec(self.view.names, categories=self.view.categories))

        def read(items: Indices, table: RowTable | None) -> Floats:
            values = encoder.allocate(len(items))
            encoder.gather(self.rows_of(items), values, table)
            return self.weights_of(values[0][:, 0])

        return BlockWeights(self.sums, read)

    def fingerprint(self) -> str:
        kind = "column" if self.classes is None else "classes"
        return f"{kind} {self.view.names[0]} {digest_of(self.sums, '<f8')}"


def measure_weights(dataset: RowDataset, key: Any, tiling: Tiling) -> ItemWeights:
    view, spec = view_of(dataset._matrix), dataset._spec
    is_balanced = isinstance(key, str) and key == "balanced"
    if is_balanced and key in view.by_name and key not in spec.targets:
        raise ValueError(
            f'weights="balanced" could also mean the column of that name; give its position, {view.by_name[key]}, '
            'to draw by it, or make the dataset of matrix.select(exclude="balanced") to even out the classes'
        )
    if is_balanced and len(spec.targets) != 1:
        raise ValueError('weights="balanced" evens out the classes of one target, so the dataset needs just one')
    view = with_values_of(view, [key])
    name = spec.targets[0] if is_balanced else weight_column(view, key, "weights")
    weights = ItemWeights(view.select(columns=name), dataset._sequences, np.empty(0))
    if not tiling.rows:
        return weights
    weights = _balanced(weights, tiling) if is_balanced else _summed(weights, tiling)
    with np.errstate(over="ignore"):
        total = weights.sums.sum()
    if not 0 < total < np.inf:
        raise ValueError(f"the weights in {quoted(name)} add up to {total:g}, so nothing can be drawn by them")
    return weights


def _summed(weights: ItemWeights, tiling: Tiling) -> ItemWeights:
    sums = []
    for run in _scan_blocks(weights, tiling):
        values = weights.weights_of(run.values)
        require_weights(values, weights.view.names[0], run.rows.__getitem__)
        sums.append(np.bincount(run.blocks, values))  # bincount adds in order, and so alike on every machine
    return replace(weights, sums=np.concatenate(sums))


def _balanced(weights: ItemWeights, tiling: Tiling) -> ItemWeights:
    """Weights that give each class that occurs the same total."""
    classes: Floats = np.empty(0)
    counts: Array = np.empty(0)
    tables = []
    for run in _scan_blocks(weights, tiling):
        found = np.unique(run.values)
        _require_classes(found, run, weights.view.names[0])
        places = _places_among(found, run.values)
        classes, merged = np.unique(np.append(classes, found), return_inverse=True)
        counts = np.bincount(merged, np.append(counts, np.bincount(places)))
        if len(classes) > _MOST_BALANCED_CLASSES:
            raise _not_classes(weights.view.names[0], f"over {_MOST_BALANCED_CLASSES:,} different values")
        if len(classes) <= _FEW_CLASSES:
            table = np.bincount(run.blocks * len(found) + places, minlength=(run.blocks[-1] + 1) * len(found))
            tables.append((found, table.reshape(-1, len(found)).astype(np.min_scalar_type(table.max()))))
    weights = replace(weights, classes=classes, class_weights=1 / counts)
    if len(classes) > _FEW_CLASSES:
        return _summed(weights, tiling)
    sums = [np.cumsum(table * weights.weights_of(found), axis=1)[:, -1].copy() for found, table in tables]
    return replace(weights, sums=np.concatenate(sums))


def _places_among(classes: Floats, values: Floats) -> Indices:
    """Each value's place among the classes. A search is slow, and most classes are just the numbers from 0."""
    if classes[0] == 0 and classes[-1] == len(classes) - 1:
        return values.astype(np.int64)
    return np.searchsorted(classes, values)


def _require_classes(found: Floats, run: _Run, name: str) -> None:
    for value in found[~np.isfinite(found) | (found != np.floor(found))][:1]:
        if not np.isnan(value):
            raise _not_classes(name, f"the value {value:g} in row {run.rows[(run.values == value).argmax()]:,}")
        raise ValueError(
            f"row {run.rows[np.isnan(run.values).argmax()]:,} has a missing value in the target {quoted(name)}, "
            'and so no class for weights="balanced"; select the rows that have a target'
        )


def _not_classes(name: str, found: str) -> ValueError:
    return ValueError(
        f'weights="balanced" needs a target of classes, as categories or whole numbers, and {quoted(name)} has '
        f"{found}; give weights the name of a column of weights instead"
    )


@dataclass(frozen=True)
class _Run:
    """The items of some whole blocks."""

    rows: Indices
    values: Floats
    blocks: Indices
    """Each item's block, numbered from 0 within the run."""


def _scan_blocks(weights: ItemWeights, tiling: Tiling) -> Iterator[_Run]:
    view, edges = weights.view, tiling.edges
    starts = weights.rows_of(edges[:-1])
    step = min(scan_rows(view.store), config().weights_at_a_time)
    cuts = np.append(np.flatnonzero(np.diff(starts // step, prepend=-1)), len(starts))
    row_edges = [0, *starts[cuts[1:-1]].tolist(), len(view)]
    runs = scan(
        view,
        lambda run: run.read()[:, 0].astype(np.float64),
        edges=row_edges,
        doing="weighing",
        progress=shown_if_long(view),
    )
    with closing(runs):
        for values, first_row, start, stop in zip(runs, row_edges, cuts, cuts[1:], strict=False):
            rows = weights.rows_of(np.arange(edges[start], edges[stop]))
            blocks = np.repeat(np.arange(stop - start), np.diff(edges[start : stop + 1]))
            yield _Run(rows, values if len(rows) == len(values) else values[rows - first_row], blocks)
