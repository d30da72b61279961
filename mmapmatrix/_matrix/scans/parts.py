"""Partitions: each row of a view in one numbered part. Splits by groups and folds are made of parts."""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from mmapmatrix._base import Array, Indices, Mask, counted, listed
from mmapmatrix._base.permutations import derive_key, permuted
from mmapmatrix._matrix.scans.filtering import passing_rows
from mmapmatrix._matrix.scans.groups import differs_from_last, distinct_groups, rows_at_a_time, stretches_in
from mmapmatrix._matrix.split import Deal, DealtRows
from mmapmatrix._matrix.view import View
from mmapmatrix._native.kernels import Permutation
from mmapmatrix._pickles import Portable
from mmapmatrix._store.rows import RowMap, RowRange, RowRuns


@dataclass(frozen=True, eq=False)
class Partition(Portable, ABC):
    """Its memory grows with the groups at most, never with the rows."""

    view: View

    @abstractmethod
    def parts_between(self, start: int, stop: int) -> Indices:
        """The part of each of these positions."""

    @abstractmethod
    def positions_in(self, is_chosen: Mask) -> RowMap:
        """Those of the chosen parts, rising."""

    def view_of_parts(self, is_chosen: Mask) -> View:
        return self.view.with_rows(self.view.rows.pick(self.positions_in(is_chosen)))


@dataclass(frozen=True, eq=False)
class ConsecutiveParts(Partition):
    """Only neighbouring parts may be chosen together."""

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
    """The groups from each of the rising `keys` up to the next are in one of `parts`."""

    names: list[str]
    keys: Array
    parts: Indices

    @classmethod
    def of(cls, view: View, names: list[str], keys: Array, parts: Indices) -> "GroupParts":
        """From the part of every group."""
        is_first = differs_from_last(parts)
        return cls(view, names, keys[is_first], parts[is_first])

    def parts_between(self, start: int, stop: int) -> Indices:
        return self._parts_of(self.view.select(slice(start, stop)))

    def positions_in(self, is_chosen: Mask) -> RowMap:
        step = rows_at_a_time(self.view, self.names)
        words = passing_rows(self.view, lambda run: is_chosen[self._parts_of(run)], step, "splitting")
        return RowRuns.smallest(words)

    def _parts_of(self, run: View) -> Indices:
        found = stretches_in(run, self.names)
        return np.repeat(self.parts[np.searchsorted(self.keys, found.keys, "right") - 1], found.lengths)


def share_groups(view: View, names: list[str], shares: Sequence[Fraction], seed: int | None) -> GroupParts:
    """Whole groups, as near to these shares of the rows as they come. With no seed they stay in rising order."""
    groups = distinct_groups(view, names)
    count, wanted = len(groups.keys), [part for part, share in enumerate(shares) if share]
    if count < len(wanted):
        raise ValueError(
            f"the rows have {counted(count, 'group')} by {listed(names)}, too few for {len(wanted)} parts"
        )
    order = np.arange(count)
    if seed is not None:
        order = permuted(Permutation(count, derive_key("groups", seed)), 0, count)
    rows_before, cuts = np.append(0, np.cumsum(groups.lengths[order])), [0]
    for at, share in enumerate(itertools.accumulate(shares[part] for part in wanted)):
        goal = round(share * len(view))
        cut = int(np.searchsorted(rows_before, goal))
        if cut and goal - rows_before[cut - 1] < rows_before[cut] - goal:
            cut -= 1
        cuts.append(min(max(cut, cuts[-1] + 1), count - (len(wanted) - 1 - at)))  # a group at least for each
    parts = np.empty(count, np.int64)
    parts[order] = np.repeat(wanted, np.diff(cuts))
    return GroupParts.of(view, names, groups.keys, parts)
