"""The means and spreads of a model's inputs and targets, in which each row counts by its weight."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mmapmatrix._base import Array, Floats
from mmapmatrix._load.encoder import Encoder, refuse_infinity
from mmapmatrix._load.features import require_some_weight
from mmapmatrix._models.design import CodedEncoder
from mmapmatrix._models.gram import Layout
from mmapmatrix._native import kernels
from mmapmatrix._table.moments import Moments, Stats
from mmapmatrix._table.products import as_staged
from mmapmatrix._view.reduce import reduce
from mmapmatrix._view.view import View


@dataclass
class WeightedMoments:
    rows_with_target: int
    """How many rows have a target, counting those that have no weight and so are not measured."""
    plain: Moments
    weighted: Moments
    """The moments with sums of weights in place of counts, which merge by the same rule."""

    @classmethod
    def of(cls, values: Array, weights: Floats | None, rows_with_target: int) -> WeightedMoments:
        """The moments of some rows whose weights are all above 0."""
        plain = Moments.of(values)
        if weights is None or not values.size:
            return cls(rows_with_target, plain, Moments(plain.rows, plain.table.copy()))
        counts, centres, _, lowest, highest = plain.table
        values, rows, centres = as_staged(values), np.arange(len(values)), np.nan_to_num(centres)
        is_full = (counts == len(values)).all()
        totals = np.full(len(counts), weights.sum()) if is_full else weights @ ~np.isnan(values)
        deviations, squares = np.empty(values.shape), np.full(len(counts), np.nan)
        with np.errstate(invalid="ignore", over="ignore"):  # the caller finds infinities by the extremes
            if kernels.stage(values, rows, centres, centres, None, deviations):
                centres = centres + weights @ deviations / np.where(totals > 0, totals, 1)
                if kernels.stage(values, rows, centres, centres, np.sqrt(weights), deviations):
                    squares = np.einsum("ij,ij->j", deviations, deviations)
        weighted = Moments(plain.rows, np.array([totals, centres, squares, lowest, highest]))
        return cls(rows_with_target, plain, weighted)

    @property
    def weights(self) -> Floats:
        """For each column, the total weight of the rows that have it."""
        totals: Floats = self.weighted.table[0]
        return totals

    def merge(self, other: WeightedMoments) -> WeightedMoments:
        rows = self.rows_with_target + other.rows_with_target
        return WeightedMoments(rows, self.plain.merge(other.plain), self.weighted.merge(other.weighted))

    def to_stats(self, columns: tuple[str, ...]) -> Stats:
        totals, means, squares, _, _ = self.weighted.table
        totals = np.where(totals > 0, totals, np.nan)
        means = np.where(np.isnan(totals), np.nan, means)
        return replace(self.plain.to_stats(columns), mean=means, std=np.sqrt(squares / totals))


@dataclass(frozen=True)
class Measures:
    """What is known of the rows that have a target."""

    stats: Stats
    """Weighted statistics of the inputs, and then of the targets."""
    rows: int
    weight: float


def measure_examples(encoder: Encoder | CodedEncoder, progress: bool | None) -> Measures:
    """One scan, or none where the stored statistics are of the very same rows."""
    view, spec = encoder.view, encoder.spec
    names = spec.input_names + spec.targets
    if not spec.categories and spec.sample_weight is None and (known := view.known_moments) is not None:
        stats = known.pick(np.concatenate([output.places for output in encoder.outputs])).to_stats(names)
        if not stats.missing[spec.width :].any() and not np.isinf([stats.min, stats.max]).any():
            return Measures(stats, len(view), len(view))

    coded = encoder if isinstance(encoder, CodedEncoder) else CodedEncoder(view, spec)
    layout = coded.layout

    def measure(run: View) -> tuple[WeightedMoments, Floats]:
        rows = coded.read(run)
        counted, tallies = rows.only(rows.has_weight), np.zeros((layout.level_count, 2))
        if len(tallies):
            ones = np.ones(len(counted))
            each = np.column_stack([ones, ones if counted.weights is None else counted.weights])
            kernels.add_level_sums(counted.levels, each, ones, tallies)
        values = np.hstack([counted.numbers, counted.targets])
        return WeightedMoments.of(values, counted.weights, int(rows.has_target.sum())), tallies

    def merge(earlier: tuple[WeightedMoments, Floats], later: Any) -> tuple[WeightedMoments, Floats]:
        return earlier[0].merge(later[0]), earlier[1] + later[1]

    moments, tallies = reduce(view, measure, merge, "measuring", progress=progress, **coded.scan_options())
    require_some_weight(moments.rows_with_target, moments.plain.rows)
    plain, weighted = (
        _with_categories(each, layout, tallies[:, at]) for at, each in enumerate([moments.plain, moments.weighted])
    )
    stats = replace(moments, plain=plain, weighted=weighted).to_stats(names)
    refuse_infinity(np.isinf([stats.min, stats.max]), names)
    return Measures(stats, moments.rows_with_target, float(moments.weights[-1]))


def _with_categories(moments: Moments, layout: Layout, by_level: Floats) -> Moments:
    """The moments of all inputs and targets, from those of the numbers and targets and a count for each level."""
    numbers = len(layout.numeric)
    table = np.empty((len(moments.table), layout.width + moments.table.shape[1] - numbers))
    table[:, layout.numeric], table[:, layout.width :] = moments.table[:, :numbers], moments.table[:, numbers:]
    for inputs, levels in zip(layout.inputs, layout.levels, strict=True):
        counts = by_level[levels][:-1]
        shares = counts / (counts.sum() or 1)
        table[0, inputs], table[1:, inputs] = counts.sum(), [shares, counts * (1 - shares), shares == 1, shares > 0]
    return Moments(moments.rows, table)
