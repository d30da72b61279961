"""How features become *places* in the network's tables of embeddings, alike in training and in prediction.

A number's place is its bin among the training rows' quantiles, plus how far into that bin it lies. A category's place
is its code. Each feature's last place is for a missing value.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from mmapmatrix._base import Array, Floats, Indices, Mask
from mmapmatrix._load.encoder import refuse_infinity
from mmapmatrix._load.features import Spec
from mmapmatrix._models.design import numeric_names
from mmapmatrix._models.gram import Layout
from mmapmatrix._native import kernels
from mmapmatrix._view.quantiles import quantile
from mmapmatrix._view.view import View

_TAILS = np.array([0.001, 0.005])  # so that an outlier does not stretch a whole bin
_MOST_BINS, _FEWEST_BINS = 48, 12
_FEATURES_WITH_MOST_BINS = 64  # each step goes over all bins of all numbers, so a wider table has fewer
_FEATURES_AT_FULL_SIZE = 16


def find_edges(view: View, spec: Spec) -> Floats:
    """For each number, its distinct quantiles and then infinities. One that is always missing has the edge 0."""
    if not (names := numeric_names(spec)):
        return np.empty((0, 1))
    bins = min(max(_MOST_BINS * _FEATURES_WITH_MOST_BINS // len(names), _FEWEST_BINS), _MOST_BINS)
    shares = np.sort([*np.linspace(0, 1, bins + 1), *_TAILS, *(1 - _TAILS)])
    found = quantile(view.select(columns=names), "quantile", True, axis=0, q=shares, method="nearest")
    edges = np.nan_to_num(found.T.astype(np.float64))
    edges[:, 1:][edges[:, 1:] == edges[:, :-1]] = np.inf
    edges.sort(axis=1)
    return np.ascontiguousarray(edges[:, : np.isfinite(edges).sum(axis=1).max()])


class Bins:
    """Finds the places of numbers. One that was never missing in training takes its mean where it is missing."""

    def __init__(self, spec: Spec, edges: Floats, means: Floats, has_gaps: Mask) -> None:
        count, slots = edges.shape
        self._spec, self.slots = spec, slots + 1
        """`slots` counts the whole places of a number."""
        self.edges = np.full((count, kernels.EDGE_SLOTS), np.inf)
        self.edges[:, :slots] = edges
        self.missing = np.full(count, slots, np.float32)
        self.missing = np.where(has_gaps, self.missing, self.places(means[np.newaxis])[0])

    def __len__(self) -> int:
        return len(self.edges)

    def places(self, numbers: Array) -> Array:
        places = np.empty(numbers.shape, np.float32)
        numbers = numbers if numbers.dtype in (np.float32, np.float64) else numbers.astype(np.float64)
        if not kernels.find_places(numbers, self.edges, self.missing, places):
            refuse_infinity(np.isinf(numbers), numeric_names(self._spec))
        return places


def level_starts(layout: Layout) -> Indices:
    """Each categorical feature's first row of their table, in the layout's order, and then the number of rows."""
    return np.array([0, *(levels.stop for levels in layout.levels)], np.int64)


@dataclass(frozen=True)
class Sizes:
    """The length of a number's embedding, and of a category's."""

    number: int
    category: int

    @classmethod
    def of(cls, layout: Layout, embedding_size: int) -> Sizes:
        """The first layer's work grows with all embeddings together, so those of a wide table are shorter.

        They are cut to a power of two, for which the look-up has vector code.
        """
        share = _FEATURES_AT_FULL_SIZE * embedding_size // (len(layout.numeric) + len(layout.features))
        half_of_one_hot = layout.level_count // (2 * len(layout.features) or 1)
        sizes = max(share, 1), max(share, half_of_one_hot, 1)
        return cls(*(embedding_size if size >= embedding_size else 1 << (size.bit_length() - 1) for size in sizes))
