"""Splits and folds: cutting a view's positions into small descriptions of parts, and finding their overlaps."""

from __future__ import annotations

import bisect
import itertools
import math
import numbers
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from fractions import Fraction
from typing import cast

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from mmapmatrix._base import (
    Array,
    Bytes,
    Indices,
    Mask,
    at_least,
    cached_property,
    counted,
    listed,
    quoted,
    require_memory,
)
from mmapmatrix._base.checks import whole_number
from mmapmatrix._base.permutations import derive_key, keyed, permuted
from mmapmatrix._base.ranges import equal_share
from mmapmatrix._native import kernels
from mmapmatrix._native.kernels import Permutation
from mmapmatrix._store.rows import ComposedRows, RowMap, RowRange, RowRuns
from mmapmatrix._table.keys import values_of
from mmapmatrix._table.side_columns import name_of_labels
from mmapmatrix._view.filter import passing_rows
from mmapmatrix._view.groups import KEY_PASSES, Groups, key_edges, keys_in
from mmapmatrix._view.reduce import Run, scan, shown_if_long
from mmapmatrix._view.time_order import Timeline, times_to_cut_by
from mmapmatrix._view.view import View

# Seeded folds rest on these three sizes, so they must never change.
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
        kernels.find_in_choice(self.total, chosen, self.key, self.is_left == (chosen == self.left), positions, rows)
        return rows

    def fingerprint(self) -> str:
        return f"{'left' if self.is_left else 'right'}:{self.left}/{self.total}:{self.key:x}"

    @property
    def spread(self) -> Fraction:
        return Fraction(max(self.total, 1), max(len(self), 1))


@dataclass(frozen=True)
class Deal:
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
        patterns[-1, :short], patterns[-1, short:] = (np.argsort(draws[-1, :short], kind="stable") % self.count, -1)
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
    count, index = at_least(1, count, "count"), whole_number(index, "index")
    if not 0 <= index < count:
        raise IndexError(f"shard(count={count}, index={index}): the index runs from 0 to {count - 1}")
    return rows.pick(RowRange(equal_share(len(rows), count, index)))


# ---- Partitions: each row of a view in one numbered part. Splits by groups and folds are made of parts.


@dataclass(frozen=True, eq=False)
class Partition(ABC):
    """Each row of a view in one numbered part."""

    view: View

    @abstractmethod
    def parts_between(self, start: int, stop: int) -> Indices:
        """The part of each of these positions."""

    @abstractmethod
    def positions_in(self, is_chosen: Mask) -> RowMap:
        """The positions of the chosen parts' rows, rising."""

    def view_of_parts(self, is_chosen: Mask) -> View:
        return self.view.with_rows(self.view.rows.pick(self.positions_in(is_chosen)))


@dataclass(frozen=True, eq=False)
class ConsecutiveParts(Partition):
    """Parts of consecutive rows. Only neighbouring ones may be chosen together."""

    edges: Indices
    """Where each part starts, and then the row count."""

    def parts_between(self, start: int, stop: int) -> Indices:
        edges: Indices = np.clip(self.edges, start, stop)
        return np.repeat(np.arange(len(edges) - 1), edges[1:] - edges[:-1])

    def positions_in(self, is_chosen: Mask) -> RowMap:
        chosen = np.flatnonzero(is_chosen)
        return RowRange(range(self.edges[chosen[0]], self.edges[chosen[-1] + 1]))


@dataclass(frozen=True, eq=False)
class RandomParts(Partition):
    deal: Deal

    def parts_between(self, start: int, stop: int) -> Indices:
        return self.deal.parts_between(start, stop)

    def positions_in(self, is_chosen: Mask) -> RowMap:
        return DealtRows(self.deal, tuple(np.flatnonzero(is_chosen).tolist()))


@dataclass(frozen=True, eq=False)
class GroupParts(Partition):
    """Parts by ranges of values: the rows from each of the rising `keys` up to the next are in one of `parts`."""

    names: list[str]
    keys: Array
    """Those of several columns are records."""
    parts: Indices

    def parts_between(self, start: int, stop: int) -> Indices:
        return self._parts_of(self.view.select(slice(start, stop)))

    def positions_in(self, is_chosen: Mask) -> RowMap:
        step = int(np.diff(key_edges(self.view, self.names)).max(initial=1))
        words = passing_rows(self.view, lambda run: is_chosen[self._parts_of(run)], step, "splitting")
        return RowRuns.smallest(words)

    def _parts_of(self, run: View) -> Indices:
        columns = list(map(values_of, keys_in(run, self.names)))
        keys = columns[0] if len(columns) == 1 else np.rec.fromarrays(columns, self.keys.dtype)
        return self.parts[np.searchsorted(self.keys, keys, "right") - 1]


@dataclass(frozen=True, eq=False)
class ListedParts(Partition):
    """Any parts, with each row's number spelled out in as few bits as the parts need."""

    planes: Bytes
    """For each bit of a part's number, from the lowest, the bytes of a `RowMask`."""

    @classmethod
    def of(cls, groups: Groups, parts: Indices) -> ListedParts:
        """The partition in which each group is in its entry of `parts`."""
        view, highest = groups.view, int(parts.max())
        shape = max(highest.bit_length(), 1), -(-len(view) // 64) * 8
        require_memory(math.prod(shape), f"noting the part of {len(view):,} rows", "split each of m.shards(size=...)")
        planes, narrow = np.zeros(shape, np.uint8), parts.astype(np.min_scalar_type(highest))

        def note(run: Run) -> None:
            own = narrow.take(groups.numbers_in(run))
            for bit, plane in enumerate(planes):
                plane[run.start // 8 :][: -(-len(run) // 8)] = np.packbits(own & (1 << bit) != 0, bitorder="little")

        progress = shown_if_long(view, KEY_PASSES)
        with closing(scan(view, note, edges=groups.edges, doing="splitting", progress=progress)) as runs:
            deque(runs, maxlen=0)
        return cls(view, planes)

    def parts_between(self, start: int, stop: int) -> Indices:
        bits = np.unpackbits(self.planes[:, start // 8 : -(-stop // 8)], axis=1, bitorder="little")
        parts = bits[-1].astype(np.min_scalar_type((1 << len(bits)) - 1))
        for plane in bits[-2::-1]:
            parts += parts + plane
        return np.asarray(parts[start % 8 :][: stop - start], np.int64)

    def positions_in(self, is_chosen: Mask) -> RowMap:
        words = self._words_of(is_chosen, len(self.planes)).copy()
        words[-1] &= np.uint64((1 << ((len(self.view) - 1) % 64 + 1)) - 1)
        return RowRuns.smallest(words)

    def _words_of(self, is_chosen: Mask, bits: int) -> Array:
        """The mask of the rows whose lowest `bits` spell a chosen number, by Shannon's expansion in the highest."""
        if is_chosen.all() or not is_chosen.any():
            return np.broadcast_to(np.array(-int(is_chosen.any())).astype("<u8"), self.planes.shape[1] // 8)
        is_high, half = self.planes[bits - 1].view("<u8"), 1 << (bits - 1)
        low = self._words_of(is_chosen[:half], bits - 1) & ~is_high
        return np.asarray(low | self._words_of(is_chosen[half : 2 * half], bits - 1) & is_high)


def share_groups(view: View, names: list[str], shares: Sequence[Fraction], seed: int | None) -> Partition:
    """Parts of whole groups, as near to these shares of the rows as they come.

    With no seed, they stay in rising order.
    """
    groups = Groups.of(view, names)
    count, wanted = len(groups), [part for part, share in enumerate(shares) if share]
    if count < len(wanted):
        raise ValueError(f"the rows have {counted(count, 'group')} by {listed(names)}, too few for {len(wanted)} parts")
    order = groups.order(is_for_time=seed is None)
    if seed is not None:
        order = order[permuted(Permutation(count, derive_key("groups", seed)), 0, count)]
    rows_before, cuts = np.append(0, np.cumsum(groups.sizes[order])), [0]
    for at, share in enumerate(itertools.accumulate(shares[part] for part in wanted)):
        goal = round(share * len(view))
        cut = int(np.searchsorted(rows_before, goal))
        if cut and goal - rows_before[cut - 1] < rows_before[cut] - goal:
            cut -= 1
        cuts.append(min(max(cut, cuts[-1] + 1), count - (len(wanted) - 1 - at)))  # a group at least for each
    parts = np.empty(count, np.int64)
    parts[order] = np.repeat(wanted, np.diff(cuts))
    return ListedParts.of(groups, parts)


# ---- Folds for cross-validation, as a partition and what each fold does with its parts.


@dataclass(frozen=True, eq=False)
class Folding:
    """Folds as choices among the parts of a partition. One scan serves them all: sum each part, then add up a fold's.

    `partition.parts_between(start, stop)` gives the part of each row in a run of `partition.view`.
    """

    partition: Partition
    trains: Mask
    """Folds × parts: whether a fold trains on a part."""
    validates: Mask
    """Folds × parts: whether a fold validates on a part. With `walk_forward`, it does neither with some."""

    def __len__(self) -> int:
        return len(self.trains)

    def pick(self, folds: slice | list[int]) -> Folding:
        return Folding(self.partition, self.trains[folds], self.validates[folds])

    def views(self, fold: int) -> tuple[View, View]:
        view_of_parts = self.partition.view_of_parts
        return view_of_parts(self.trains[fold]), view_of_parts(self.validates[fold])


def random_folds(view: View, count: int, names: list[str] | None, seed: int) -> Folding:
    """K-fold cross-validation: each row is validated on once."""
    partition: Partition
    if names is not None:
        partition = share_groups(view, names, [Fraction(1, count)] * count, seed)
    elif len(view) < count:
        raise ValueError(f"the matrix has {counted(len(view), 'row')}, too few for {count} folds")
    else:
        partition = RandomParts(view, Deal(len(view), count, derive_key("folds", seed)))
    # The identity matrix as overlapping views, since there may be a fold for each of very many groups.
    is_middle = np.arange(1 - count, count) == 0
    return Folding(partition, *(sliding_window_view(line, count)[::-1] for line in (~is_middle, is_middle)))


def forward_folds(view: View, count: int, names: list[str] | None, gap: int) -> Folding:
    """Walk-forward folds: each trains on what comes before the rows or groups that it validates on."""
    if names is None:
        edges, trains, validates = _walk(len(view), count, gap, counted(len(view), "row"))
        folding = Folding(parts_in_time(view, edges), trains, validates)
        _require_rows_to_validate(folding)
        return folding
    groups = Groups.of(view, names)
    edges, trains, validates = _walk(len(groups), count, gap, f"{counted(len(groups), 'group')} by {listed(names)}")
    parts = np.empty(len(groups), np.int64)
    parts[groups.order(is_for_time=True)] = np.repeat(np.arange(len(edges) - 1), np.diff(edges))
    return Folding(ListedParts.of(groups, parts), trains, validates)


def _require_rows_to_validate(folding: Folding) -> None:
    parts = folding.partition
    starts = parts.keys if isinstance(parts, GroupParts) else cast(ConsecutiveParts, parts).edges[:-1]
    has_rows = np.append(starts[:-1] < starts[1:], True)
    if not (folding.validates & has_rows).any(axis=1).all():
        times = times_to_cut_by(parts.view)
        name = quoted(name_of_labels(None if times is None else times.name))
        raise ValueError(
            f"so many rows have the same time in {name} that a fold would have none to validate on; ask for fewer "
            f"folds, or pass groups={name}"
        )


def parts_in_time(view: View, edges: Indices) -> Partition:
    """The rows from the earliest, cut at these ranks. Without times, they are taken to be in order.

    Rows with the same time stay in one part, but for those of a sorted file of the early formats, which keeps its cuts.
    """
    if (index := times_to_cut_by(view)) is None:
        return ConsecutiveParts(view, edges)
    timeline = Timeline(view, index)
    if timeline.is_in_order and index._labels.type.is_unmarked:
        return ConsecutiveParts(view, edges)
    starts = timeline.times_at(edges[:-1])
    if starts[0] == starts[1]:
        raise ValueError(
            f"the earliest {counted(int(edges[1]), 'row')} and more have the same time in {quoted(timeline.name)}, so "
            f"there is no cutting them by time there; ask for fewer parts, or pass groups={quoted(timeline.name)}"
        )
    if timeline.is_in_order:
        return ConsecutiveParts(view, np.append(timeline.starts_of_ties(edges[:-1]), len(view)))
    return GroupParts(view, [timeline.name], starts, np.arange(len(starts)))


def past_and_future(view: View, future_rows: int) -> tuple[View, View]:
    """A view without about so many of its latest rows, and those."""
    parts = parts_in_time(view, np.array([0, len(view) - future_rows, len(view)]))
    return parts.view_of_parts(np.array([True, False])), parts.view_of_parts(np.array([False, True]))


def _walk(total: int, count: int, gap: int, in_words: str) -> tuple[Indices, Mask, Mask]:
    """The edges of the parts of `range(total)`, and those that each fold trains and validates on."""
    size = total // (count + 1)
    if not size or total - count * size <= gap:
        raise ValueError(f"the matrix has {in_words}, too few to walk forward in {count} folds with gap={gap}")
    starts = np.arange(total - count * size, total, size)[:, np.newaxis]
    edges = np.unique(np.concatenate([[0, total], starts[:, 0], starts[:, 0] - gap]))
    return edges, edges[1:] <= starts - gap, (starts <= edges[:-1]) & (edges[1:] <= starts + size)


# ---- The rows that two views have in common, whatever joins and lists of parts they were reached through.

ABSENT = -1
_SAMPLED_ROWS = 4096


def sampled_positions(view: View) -> Indices:
    """Some evenly spread positions, few enough for a check that costs the same for any number of rows."""
    return np.linspace(0, len(view) - 1, min(len(view), _SAMPLED_ROWS)).round().astype(np.int64)


def share_a_file(ours: View, theirs: View) -> bool:
    return not _part_starts(ours).keys().isdisjoint(_part_starts(theirs))


def stored_rows(ours: View, theirs: View, positions: Indices) -> Indices:
    """Where the rows at these positions of `theirs` are in the matrix that was opened for `ours`, or ABSENT."""
    our_starts, their_starts = _part_starts(ours), _part_starts(theirs)
    if not their_starts:
        return np.full(len(positions), ABSENT)
    rows, starts = theirs.base.rows.take(positions), np.array(list(their_starts.values()))
    parts = np.searchsorted(starts, rows, "right") - 1
    moved = np.array([our_starts.get(token, ABSENT) for token in their_starts])[parts]
    return np.where(moved == ABSENT, ABSENT, moved + rows - starts[parts])


def positions_in(ours: View, theirs: View, positions: Indices) -> Indices:
    """Where the rows at these positions of `theirs` are in `ours`, or ABSENT."""
    if not len(ours) or not share_a_file(ours, theirs):
        return np.full(len(positions), ABSENT)
    rows, wanted, last = ours.base.rows, stored_rows(ours, theirs, positions), len(ours) - 1
    if rows.spread is not None:  # they rise, and so need not be listed
        found = np.minimum(rows.count_below(wanted), last)
    else:
        order = np.argsort(listed := rows.between(0, len(rows)))
        found = order[np.minimum(np.searchsorted(listed, wanted, sorter=order), last)]
    return np.where(rows.take(found) == wanted, found, ABSENT)


def _part_starts(view: View) -> dict[str, int]:
    """The first row of each part, by its token. Values in memory are in no file."""
    parts = [part for part in view.base.store.parts if part.files]
    starts = np.cumsum([0, *(part.shape[0] for part in parts)]).tolist()
    return {repr(part.token): start for part, start in zip(parts, starts, strict=False)}
