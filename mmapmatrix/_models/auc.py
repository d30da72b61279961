"""The area under the ROC curve, for many groups at once, in memory that hardly grows with the rows.

The AUC is the chance that a positive row scores above a negative one, where a tie counts half (the Mann-Whitney
statistic). It is exact as long as all the scores are kept. Once they are too many, those of each *stratum*, which is
the positives or the negatives of one group, give way to K of their weighted quantiles. That moves the stratum's
distribution function, and with it the AUC, by at most 1 / (2K). Quantiles are thinned again only when several sets of
them have gathered, so the number of such levels is logarithmic in the rows (Munro and Paterson, 1980).
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from mmapmatrix._base import Array, Floats, Indices, Mask, config, require_memory

_BYTES_A_POINT = 64  # while the points are sorted
_THINNING = 8  # each level has at most an eighth of the points of the one below
_LEAST_QUANTILES = 1024
_NOISY_BITS = 12  # of a probability's 53. Equal rows in different batches may differ in the last few, and have to tie


@dataclass(frozen=True)
class Points:
    """Scored rows, or quantiles that stand for many of them."""

    keys: Array
    """The leading bits of a probability, which sort as it does, and then one bit that is set for a positive."""
    curves: Indices | None
    """Which curve each belongs to. None if there is only one."""
    weights: Floats | None

    @classmethod
    def of(cls, chances: Floats, is_positive: Mask, curves: Indices | None, weights: Floats | None) -> Points:
        keys = chances.view(np.uint64) + np.uint64(1 << (_NOISY_BITS - 1))
        keys >>= np.uint64(_NOISY_BITS)
        keys <<= np.uint64(1)
        keys |= is_positive
        return cls(keys, curves, weights)

    @classmethod
    def joined(cls, parts: list[Points]) -> Points:
        keys = np.concatenate([part.keys for part in parts])
        curves = None if parts[0].curves is None else np.concatenate([part.curve_numbers for part in parts])
        is_weighted = any(part.weights is not None for part in parts)
        return cls(keys, curves, np.concatenate([part.all_weights for part in parts]) if is_weighted else None)

    def __len__(self) -> int:
        return len(self.keys)

    @property
    def all_weights(self) -> Floats:
        return np.ones(len(self)) if self.weights is None else self.weights

    @property
    def curve_numbers(self) -> Indices:
        return np.zeros(len(self), np.int64) if self.curves is None else self.curves

    @property
    def strata(self) -> Indices:
        sides = self.keys.view(np.int64) & 1
        return sides if self.curves is None else 2 * self.curves + sides

    def take(self, places: Indices) -> Points:
        curves = None if self.curves is None else self.curves.take(places)
        return Points(self.keys.take(places), curves, None if self.weights is None else self.weights.take(places))

    def in_order(self, first_by: Indices | None) -> Points:
        """The points in the order of these numbers, and then of their keys."""
        if first_by is None and self.weights is None:
            return Points(np.sort(self.keys), None, None)
        order = np.argsort(self.keys)
        if first_by is not None:  # NumPy sorts small integers by radix
            numbers = first_by.astype(np.min_scalar_type(first_by.max(initial=0))).take(order)
            order = order.take(np.argsort(numbers, kind="stable"))
        return self.take(order)


class Curves:
    """Gathers the points of so many ROC curves."""

    def __init__(self, count: int) -> None:
        strata = 2 * max(count, 1)
        self._quantiles = max(config().counting_bytes // _BYTES_A_POINT // (_THINNING * strata), _LEAST_QUANTILES)
        self._most = _THINNING * strata * self._quantiles
        self._count, self._levels, self._sizes = count, [list[Points]()], [0]
        self._moved = np.zeros(2 * count)  # for each stratum, the most weight that may lie on the wrong side of a score
        self._room = 0

    def add(self, points: Points, level: int = 0) -> None:
        if level == len(self._levels):
            self._levels.append([])
            self._sizes.append(0)
        self._levels[level].append(points)
        self._sizes[level] += len(points)
        if (size := sum(self._sizes)) > self._room:
            self._room = size * 5 // 4
            what = f"the AUC of {self._count:,} groups and classes"
            require_memory(_BYTES_A_POINT * size, what, "take coarser groups, or fewer rows")
        if self._sizes[level] > self._most:
            full, self._levels[level], self._sizes[level] = Points.joined(self._levels[level]), [], 0
            self.add(self._thinned(full), level + 1)

    def areas(self) -> tuple[Floats, Floats]:
        """Each curve's area, and the most that it can be off. Both are NaN where one of the sides has no point."""
        if not sum(self._sizes):
            return np.full(self._count, np.nan), np.full(self._count, np.nan)
        points = Points.joined([part for level in self._levels for part in level])
        points = points.in_order(points.curves)
        scores, is_first = points.keys >> np.uint64(1), np.ones(len(points), bool)
        np.not_equal(scores[1:], scores[:-1], out=is_first[1:])
        if points.curves is not None:
            is_first[1:] |= points.curves[1:] != points.curves[:-1]
        strata = points.strata
        totals = np.bincount(strata, points.weights, 2 * self._count).astype(np.float64)
        # As shares of their stratum, so that a heavy group takes no digits from those after it in the running sum.
        shares = points.all_weights / totals.take(strata)
        positive = shares * (strata & 1)
        negative, curves = shares - positive, points.curves
        if not is_first.all():
            ties = np.flatnonzero(is_first)
            positive, negative = np.add.reduceat(positive, ties), np.add.reduceat(negative, ties)
            curves = None if curves is None else curves.take(ties)
        beaten = np.cumsum(negative) - negative / 2
        has_both = (totals.reshape(-1, 2) > 0).all(axis=1)
        if curves is None:
            areas = np.array([positive @ beaten])
        else:
            is_start = np.append(True, curves[1:] != curves[:-1])
            earlier = np.zeros(self._count)
            earlier[curves[is_start]] = (beaten - negative / 2)[is_start]
            areas = np.bincount(curves, positive * (beaten - earlier.take(curves)), self._count)
        errors = (self._moved / np.where(totals > 0, totals, 1)).reshape(-1, 2).sum(axis=1)
        return np.where(has_both, areas.clip(0, 1), np.nan), np.where(has_both, errors, np.nan)

    def _thinned(self, points: Points) -> Points:
        """The points, with K of equal weight for each stratum that has more."""
        points = points.in_order(points.strata)
        edges, count = np.append(0, np.cumsum(np.bincount(points.strata))), self._quantiles
        weights = points.all_weights
        for stratum in np.flatnonzero(np.diff(edges) > count).tolist():
            own = weights[edges[stratum] : edges[stratum + 1]]
            sums = np.cumsum(own)
            each = sums[-1] / count
            own[:] = np.bincount(sums.searchsorted((np.arange(count) + 0.5) * each), minlength=len(own)) * each
            self._moved[stratum] += each / 2
        return Points(points.keys, points.curves, weights).take(np.flatnonzero(weights))
