"""Folds for cross-validation, as a partition and what each fold does with its parts."""

from dataclasses import dataclass
from fractions import Fraction

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from mmapmatrix._base import Indices, Mask, counted, listed
from mmapmatrix._base.permutations import derive_key
from mmapmatrix._matrix.scans.groups import distinct_groups, tell_of_doubtful_order
from mmapmatrix._matrix.scans.parts import ConsecutiveParts, GroupParts, Partition, RandomParts, share_groups
from mmapmatrix._matrix.split import Deal
from mmapmatrix._matrix.view import View
from mmapmatrix._pickles import Portable


@dataclass(frozen=True, eq=False)
class Folding(Portable):
    """So one scan can serve all the folds: sum within each part, and then add up each fold's parts.

    `partition.parts_between(start, stop)` gives the part of each row in a run of `partition.view`.
    """

    partition: Partition
    trains: Mask
    """Folds × parts: whether a fold trains on a part."""
    validates: Mask
    """Likewise. With `walk_forward`, a fold does neither with some parts."""

    def __len__(self) -> int:
        return len(self.trains)

    def pick(self, folds: slice | list[int]) -> "Folding":
        return Folding(self.partition, self.trains[folds], self.validates[folds])

    def views(self, fold: int) -> tuple[View, View]:
        view_of_parts = self.partition.view_of_parts
        return view_of_parts(self.trains[fold]), view_of_parts(self.validates[fold])


def random_folds(view: View, count: int, names: list[str] | None, seed: int) -> Folding:
    """Each row is validated on once."""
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
    """Each fold trains on what comes before the rows or groups that it validates on."""
    partition: Partition
    if names is None:
        edges, trains, validates = _walk(len(view), count, gap, counted(len(view), "row"))
        partition = ConsecutiveParts(view, edges)
    else:
        tell_of_doubtful_order(view, names)
        keys = distinct_groups(view, names).keys
        edges, trains, validates = _walk(
            len(keys), count, gap, f"{counted(len(keys), 'group')} by {listed(names)}"
        )
        partition = GroupParts(view, names, keys[edges[:-1]], np.arange(len(edges) - 1))
    return Folding(partition, trains, validates)


def _walk(total: int, count: int, gap: int, in_words: str) -> tuple[Indices, Mask, Mask]:
    """The edges of the parts of `range(total)`, and those that each fold trains and validates on."""
    size = total // (count + 1)
    if not size or total - count * size <= gap:
        raise ValueError(
            f"the matrix has {in_words}, too few to walk forward in {count} folds with gap={gap}"
        )
    starts = np.arange(total - count * size, total, size)[:, np.newaxis]
    edges = np.unique(np.concatenate([[0, total], starts[:, 0], starts[:, 0] - gap]))
    return edges, edges[1:] <= starts - gap, (starts <= edges[:-1]) & (edges[1:] <= starts + size)
