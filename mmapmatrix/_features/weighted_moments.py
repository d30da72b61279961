"""Column statistics in which each row counts by its weight."""

from dataclasses import dataclass, replace

import numpy as np

from mmapmatrix._base import Array, Floats
from mmapmatrix._table.moments import Moments, Stats


@dataclass
class WeightedMoments:
    plain: Moments
    weighted: Moments
    """With sums of weights in place of counts, which merge by the same rule."""

    @classmethod
    def of(cls, values: Array, weights: Floats | None) -> "WeightedMoments":
        """The weights are above 0."""
        plain = Moments.of(values)
        if weights is None or not len(values):
            return cls(plain, Moments(plain.rows, plain.table.copy()))
        _, centres, _, lowest, highest = plain.table
        is_present = ~np.isnan(values)
        with np.errstate(invalid="ignore", over="ignore"):  # the caller finds infinities by the extremes
            deviations = np.where(is_present, values - centres, 0)
            totals = weights @ is_present
            offsets = weights @ deviations / np.where(totals > 0, totals, 1)
            squares = weights @ np.square(np.where(is_present, deviations - offsets, 0))
        return cls(
            plain, Moments(plain.rows, np.array([totals, centres + offsets, squares, lowest, highest]))
        )

    @property
    def rows(self) -> int:
        return self.plain.rows

    @property
    def totals(self) -> Floats:
        """For each column, the weight of the rows that have it."""
        totals: Floats = self.weighted.table[0]
        return totals

    def merge(self, other: "WeightedMoments") -> None:
        self.plain.merge(other.plain)
        self.weighted.merge(other.weighted)

    def to_stats(self, columns: tuple[str, ...]) -> Stats:
        totals, means, squares, _, _ = self.weighted.table
        totals = np.where(totals > 0, totals, np.nan)
        means = np.where(np.isnan(totals), np.nan, means)
        return replace(self.plain.to_stats(columns), mean=means, std=np.sqrt(squares / totals))
