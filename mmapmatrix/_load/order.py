"""The order of an epoch, and its division among ranks and steps. docs/reference/loader.md specifies the orders.

- A *position* is a row's number in the view that is trained on.
- An *order* lists every position once for an epoch: the share of rank 0, then that of rank 1, and so on. It is never
  stored, but computed for any interval that is asked for.
- A *block* is some consecutive positions that a shuffle keeps together.
- A *window* is a set of blocks that are in memory together. An order is served one window at a time.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from fractions import Fraction
from itertools import chain
from typing import Literal

import numpy as np

from mmapmatrix._base import Array, Indices, cached_property, config, machine
from mmapmatrix._base.permutations import derive_key, digest_of, permuted
from mmapmatrix._base.ranges import Runs, equal_share
from mmapmatrix._native import kernels
from mmapmatrix._native.kernels import Permutation


def cores_of_rank() -> int:
    """This rank's share of the machine's cores."""
    return max(machine.usable_cores() // machine.local_ranks(), 1)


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
    def of(cls, rows: int, row_bytes: int, spread: Fraction, chunks: Indices, chunk_bytes: int) -> Tiling:
        """The tiling of a view. `spread` is the average distance between the stored rows of two positions, and
        `chunk_bytes` is the size of the largest chunk.
        """
        # However far apart rows are, one costs no more to read than its own block.
        position_bytes = min(row_bytes * spread, Fraction(max(config().block_bytes, chunk_bytes, row_bytes)))
        block_rows = max(config().block_bytes // position_bytes, 1)
        return cls(rows, block_rows, max(config().window_bytes // position_bytes, 1), chunks)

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

    def numbered(self) -> Window:
        """A window that serves, for each of our positions, its place in our runs laid end to end."""
        return Window(Runs.of(range(self.size)), self._key, self._served)

    def prepare(self, table: kernels.RowTable | None, threads: int, is_stopped: Callable[[], bool]) -> None:
        """Get ready for `fill`, once the rows are in memory. This is for a window whose order rests on their values."""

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
    """A window that serves what another does, or something made of that, and needs the positions of `runs` for it."""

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


# ---- The orders, and the value of a loader's `shuffle` that picks each.


class FileOrder(Order):
    """The rows as they are stored."""

    def windows_of(self, interval: range) -> Iterator[Window]:
        # Here a window only sets how far ahead to read. A short one starts sooner, but two must keep all cores busy.
        longest_chunk = int(np.diff(self.tiling.chunks).max(initial=1))
        for_cores = self.tiling.window_rows * max(cores_of_rank(), 2) // 32
        step = min(max(for_cores, 16 * longest_chunk), self.tiling.window_rows)
        for start in range(0, len(interval), step):
            part = interval[start : start + step]
            yield Window(Runs.of(part), None, range(len(part)))


class FullShuffle(Order):
    """All the positions in one window, so it is fast only where the data is cached."""

    def windows_of(self, interval: range) -> Iterator[Window]:
        yield Window(Runs.of(range(self.tiling.rows)), derive_key("rows", self.seed, self.epoch), interval)


class BlockShuffle(FullShuffle):
    """The block shuffle: permute the blocks, cut each rank's share into windows, and permute the rows of each window.

    It is CorgiPile (Xu et al., SIGMOD 2022), which reads the disk in blocks and trains nearly as a full shuffle does.
    """

    def windows_of(self, interval: range) -> Iterator[Window]:
        if self.tiling.rows <= self.tiling.window_rows:
            yield from super().windows_of(interval)
            return
        for rank in range(self.world_size):
            share = equal_share(self.tiling.rows, self.world_size, rank)
            if share.stop <= interval.start or interval.stop <= share.start:
                continue
            for part in self._window_parts(share):
                served = range(max(interval.start - part.start, 0), min(interval.stop - part.start, len(part)))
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


# ---- The first level of a shuffle: positions cut into blocks, and the blocks permuted.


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

    It keeps a few numbers for each block, as the index of compressed chunks does.
    """

    def __init__(self, edges: Indices, blocks: Indices) -> None:
        self._firsts = edges[blocks]
        self._places = np.append(0, np.cumsum(np.diff(edges)[blocks]))

    def _slot_at(self, place: int) -> tuple[int, int]:
        slot = int(np.searchsorted(self._places, place, "right")) - 1
        return slot, place - int(self._places[slot])

    def _blocks(self, start: int, stop: int) -> Runs:
        return Runs(self._firsts[start:stop].copy(), np.diff(self._places[start : stop + 1]))


# ---- Sequences of consecutive rows as the items of an epoch. An order shuffles their numbers as it would rows.


# Saved loader states rest on these three numbers, so they must never change.
_WINDOW_FILL = 0.875  # on average, since windows of sequences vary in size
_BLOCK_OVERLAPS = 4  # a block of sequences has so many times the rows that it shares with the next
_LEAST_BLOCKS_OF_SEQUENCES = 64  # in a window, even if more rows are then read twice


@dataclass(frozen=True, eq=False)
class Sequences:
    """A view's sequences, numbered along its rows. It keeps two numbers for each group that has any."""

    length: int
    horizon: int
    stride: int
    firsts: Indices
    """Each group's first row."""
    before: Indices
    """How many sequences come before each group, and then how many there are."""

    @classmethod
    def within(cls, edges: Indices, length: int, horizon: int, stride: int) -> Sequences:
        """The sequences that fit within some groups. `edges` has each group's first row, and then the row count."""
        counts = (np.diff(edges) - length - horizon) // stride + 1
        return cls(length, horizon, stride, edges[:-1][counts > 0], np.append(0, np.cumsum(counts[counts > 0])))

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
            most_rows = max(of_rows.window_rows // _LEAST_BLOCKS_OF_SEQUENCES, overlap // 4)
            wanted_rows = max(wanted_rows, min(_BLOCK_OVERLAPS * overlap, most_rows))
        block = max(math.floor(wanted_rows / rows_each), 1)
        window = count
        if of_rows.rows > of_rows.window_rows:
            block_rows = max((block - 1) * rows_each + self.span, Fraction(of_rows.block_rows))
            window = max(math.floor(of_rows.window_rows * _WINDOW_FILL * block / block_rows), 1)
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
    """An order of sequences, whose windows ask for all the rows that their sequences have."""

    numbers: Order
    sequences: Sequences

    def windows_of(self, interval: range) -> Iterator[Window]:
        for window in self.numbers.windows_of(interval):
            yield WindowOver(window, self.sequences.rows_under(window.runs))


# ---- Sharing rows out among ranks, and a rank's rows among its steps.


def cut(intervals: Iterable[range], part: range) -> list[range]:
    """`part` of the intervals laid end to end."""
    pieces, offset = [], 0
    for interval in intervals:
        pieces.append(interval[max(part.start - offset, 0) : max(part.stop - offset, 0)])
        offset += len(interval)
    return [piece for piece in pieces if piece]


@dataclass(frozen=True)
class Schedule:
    """How ranks step through some intervals of an epoch's order, all in the same number of steps."""

    intervals: tuple[range, ...]
    world_size: int
    batch_size: int
    drop_last: bool

    def __post_init__(self) -> None:
        if self._least_share < self.steps:
            raise ValueError(
                f"{self.world_size} ranks cannot share {self.rows:,} rows in the same number of steps: some "
                f"would have {self._least_share:,} rows for {self.steps:,} steps; pass drop_last=True, or use "
                f"{'a batch_size above 1' if self._least_share else 'fewer ranks'}"
            )

    @cached_property
    def rows(self) -> int:
        return sum(map(len, self.intervals))

    @cached_property
    def steps(self) -> int:
        if self.drop_last:
            return self._least_share // self.batch_size
        return -(-self.rows // (self.world_size * self.batch_size))

    def rows_before(self, step: int, rank: int) -> int:
        """How many rows a rank is given in its first `step` steps."""
        before = step * self.batch_size
        if self.drop_last or step < self.steps - 1:
            return before
        share = len(equal_share(self.rows, self.world_size, rank))
        if step == self.steps:
            return share
        if step and before == self._least_share:
            # Some ranks would have nothing for the last step, so all halve the rows of the last two.
            return (before - self.batch_size + share + 1) // 2
        return before

    def ahead_of(self, step: int, rank: int) -> list[range]:
        """What is left of a rank's share after `step` steps."""
        share = equal_share(self.rows, self.world_size, rank)
        return cut(self.intervals, share[self.rows_before(step, rank) :])

    def left_after(self, step: int) -> tuple[range, ...]:
        """What is left of all the shares."""
        return tuple(piece for rank in range(self.world_size) for piece in self.ahead_of(step, rank))

    @property
    def _least_share(self) -> int:
        return self.rows // self.world_size


# ---- A rank's batches as lists of positions, for a loader that fetches the rows itself.


def positions_of_batches(order: Order, schedule: Schedule, rank: int) -> Iterator[list[int]]:
    windows = order.windows(schedule.ahead_of(0, rank))
    window, taken = None, 0
    for step in range(schedule.steps):
        positions = np.empty(schedule.rows_before(step + 1, rank) - schedule.rows_before(step, rank), np.int64)
        unfilled = positions
        while len(unfilled):
            if window is None or taken == len(window):
                window, taken = next(windows), 0
                window.prepare(None, 1, lambda: False)
            count = min(len(unfilled), len(window) - taken)
            window.fill(taken, unfilled[:count])
            unfilled, taken = unfilled[count:], taken + count
        yield positions.tolist()


# ---- Batches of rows that are alike in one value, such as their length.


def rank_rows(values: Array, seed: int) -> Indices:
    # Ties are broken at random, or a bucket could be one range of a sorted file.
    rows = permuted(Permutation(len(values), derive_key("ties", seed)), 0, len(values))
    return rows[np.argsort(values[rows], kind="stable")]


def bucket_batches(
    ranked: Indices, schedule: Schedule, rank: int, buckets: int, seed: int, epoch: int
) -> Iterator[list[int]]:
    """A rank's epoch of batches. In each step, all the ranks' batches come from one bucket of the ranked rows.

    Buckets hold whole steps, so only the last steps of the last rows are short.
    """
    steps, world_size = schedule.steps, schedule.world_size

    def rows_before(step: int, ranks: int = world_size) -> int:
        if step < steps - 1:
            return step * schedule.batch_size * ranks
        return sum(schedule.rows_before(step, each) for each in range(ranks))

    count = min(buckets, steps)
    shares = [equal_share(steps, count, bucket) for bucket in range(count)]
    bucket_of = np.repeat(np.arange(count), [len(share) for share in shares])
    for step in permuted(Permutation(steps, derive_key("batches", seed, epoch)), 0, steps).tolist():
        share = shares[bucket_of[step]]
        rows = ranked[rows_before(share.start) : rows_before(share.stop)]
        order = Permutation(len(rows), derive_key("bucket", seed, epoch, share.start))
        first = rows_before(step) - rows_before(share.start)
        start, stop = (first + rows_before(step + 1, ranks) - rows_before(step, ranks) for ranks in (rank, rank + 1))
        yield rows[permuted(order, start, stop)].tolist()
