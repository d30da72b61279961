"""The first pass of a tall generalized linear model. It checks the targets, measures the inputs, and keeps a sample.

Rows are tallied by their part of the folds and by their *stratum*, which is their class, or whether their target is
above 0. The sample takes more than its share of a rare stratum, at a lower weight, since those rows say the most.
"""

from __future__ import annotations

import copy
import functools
import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from mmapmatrix._base import Floats, Indices, Mask, config
from mmapmatrix._load.encoder import refuse_infinity
from mmapmatrix._load.features import Spec
from mmapmatrix._models.design import CodedEncoder, CodedRows, numeric_names, reduce_batches
from mmapmatrix._models.examples import CANNOT_SQUARE, Examples
from mmapmatrix._models.gram import Layout
from mmapmatrix._models.moments import WeightedMoments
from mmapmatrix._models.outcomes import Outcomes
from mmapmatrix._models.statistics import rows_by_part
from mmapmatrix._view.splits import Folding
from mmapmatrix._view.view import View

_LEAST_ROWS_AN_INPUT = 20  # with fewer, a sample's Hessian is a poor guess
_MOST_SAMPLE_ROWS = 1 << 16


@dataclass
class Tally:
    """The measures of some rows that have some weight."""

    moments: WeightedMoments
    """Those of the numeric features."""
    levels: Floats
    """The weight of each level."""
    sums: Floats
    """What `Outcomes.sums` gives."""

    def merge(self, other: Tally) -> Tally:
        self.moments = self.moments.merge(other.moments)
        self.levels += other.levels
        self.sums += other.sums
        return self


@dataclass
class Survey:
    rows: int = 0
    """How many rows have a target."""
    tallies: dict[tuple[int, float], Tally] = field(default_factory=dict)
    """The tally of each part and stratum that has some weight."""
    sample: dict[int, list[CodedRows]] = field(default_factory=dict)
    """Pieces of the sample, for each part."""

    def merge(self, later: Survey) -> Survey:
        self.rows += later.rows
        for key, tally in later.tallies.items():
            self.tallies[key] = self.tallies[key].merge(tally) if key in self.tallies else tally
        for part, pieces in later.sample.items():
            self.sample.setdefault(part, []).extend(pieces)
        return self

    @property
    def strata(self) -> Floats:
        return np.unique([stratum for _, stratum in self.tallies])

    def by_stratum(self, is_chosen: Mask) -> dict[float, Tally]:
        """The tallies of the chosen parts together."""
        found: dict[float, Tally] = {}
        for (part, stratum), tally in sorted(self.tallies.items()):
            if is_chosen[part]:
                found[stratum] = found[stratum].merge(tally) if stratum in found else copy.deepcopy(tally)
        return found

    def take_sample(self, batch_rows: int) -> list[tuple[int, CodedRows]]:
        """The sample as batches, each with its part. The survey then no longer has it."""
        batches = []
        for part in sorted(self.sample):
            rows = _joined(self.sample.pop(part))
            step = math.ceil(len(rows) / math.ceil(len(rows) / batch_rows))
            batches += [(part, rows.only(slice(at, at + step))) for at in range(0, len(rows), step)]
        return batches


def sample_share(examples: Examples) -> float:
    """The share of the rows that the sample takes. With 1, the fit needs no further pass."""
    features = len(examples.spec.features)
    rows = max(min(config().fit_sample_cells // features, _MOST_SAMPLE_ROWS), _LEAST_ROWS_AN_INPUT * features)
    return 1.0 if len(examples.view) <= 2 * rows else rows / len(examples.view)


def survey(
    examples: Examples, folding: Folding, outcomes: Outcomes, progress: bool | None = False, share: range | None = None
) -> Survey:
    """The survey of all the rows, or of one `share` of them for a cluster's task."""
    encoder, rate, first = _Checking(examples, outcomes), sample_share(examples), share.start if share else 0
    level_count = encoder.layout.level_count

    def add(total: Survey, batch: CodedRows, start: int) -> None:
        total.rows += int(np.count_nonzero(batch.has_target))
        for part, own in parts_of(batch, folding, first + start):
            groups = list(_by_value(own, outcomes.strata(batch.targets)[own], outcomes))
            for stratum, positions in groups:
                rows = batch.only(positions)
                weights = np.ones(len(rows)) if rows.weights is None else rows.weights
                levels = np.bincount(rows.levels.ravel(), np.repeat(weights, rows.levels.shape[1]), level_count)
                moments = WeightedMoments.of(rows.numbers, rows.weights, len(rows))
                tally = Tally(moments, levels.astype(np.float64), outcomes.sums(rows.targets, weights))
                count = min(math.ceil(rate * max(len(rows), len(own) / (2 * len(groups)))), len(rows))
                picked = np.arange(count) * len(rows) // count
                sampled = replace(rows.only(picked), weights=weights[picked] * (weights.sum() / weights[picked].sum()))
                total.merge(Survey(0, {(part, stratum): tally}, {part: [sampled]}))
        outcomes.require_few_classes(len({stratum for _, stratum in total.tallies}))

    view = None if share is None else examples.view.select(slice(share.start, share.stop))
    return reduce_batches(encoder, Survey, add, Survey.merge, "measuring", view=view, progress=progress)


class _Checking(CodedEncoder):
    def __init__(self, examples: Examples, outcomes: Outcomes) -> None:
        super().__init__(examples.view, examples.spec)
        self._outcomes = outcomes

    def read(self, run: View) -> CodedRows:
        rows = super().read(run)
        self._outcomes.checked(rows.targets, rows.has_weight, run)
        return rows


def parts_of(batch: CodedRows, folding: Folding, start: int) -> Iterator[tuple[int, Indices]]:
    """Each part's rows that have some weight, in a batch that begins at the position `start`."""
    rows = np.flatnonzero(batch.has_weight)
    has_parts = folding.trains.shape[1] > 1
    return rows_by_part(rows, folding.partition.parts_between(start, start + len(batch))[rows] if has_parts else None)


def _by_value(rows: Indices, values: Floats, outcomes: Outcomes) -> Iterator[tuple[float, Indices]]:
    distinct = np.unique(values)
    outcomes.require_few_classes(len(distinct))
    return ((value, rows[values == value]) for value in distinct.tolist())


def _joined(pieces: list[CodedRows]) -> CodedRows:
    return CodedRows(*(np.concatenate([vars(piece)[name] for piece in pieces]) for name in vars(pieces[0])))


@dataclass(frozen=True)
class Inputs:
    """What some training rows show of each input."""

    means: Floats
    deviations: Floats
    """The standard deviations once the gaps are filled. They are exactly 0 for constants."""
    lowest: Floats
    highest: Floats
    has_gaps: bool
    rows: int
    weight: float

    @classmethod
    def of(cls, tallies: list[Tally], spec: Spec, layout: Layout) -> Inputs:
        tally = functools.reduce(Tally.merge, tallies[1:], copy.deepcopy(tallies[0]))
        weight, rows, stats = float(tally.sums[0]), tally.moments.plain.rows, tally.moments.to_stats(())
        refuse_infinity(np.isinf([stats.min, stats.max]), numeric_names(spec))
        table, varies = np.zeros((4, spec.width)), stats.min < stats.max
        spreads = np.where(varies, stats.std * np.sqrt(tally.moments.weights / weight), 0)
        if not (np.isfinite(spreads) & ((spreads > 0) == varies)).all():
            raise ValueError(CANNOT_SQUARE)
        table[:, layout.numeric] = np.nan_to_num(
            [np.where(varies, stats.mean, stats.min), spreads, stats.min, stats.max]
        )
        has_gaps = bool(stats.missing.any())
        for inputs, levels in zip(layout.inputs, layout.levels, strict=True):
            own, missing = tally.levels[levels][:-1], tally.levels[levels][-1]
            shares = own / (own.sum() or 1)
            table[:, inputs] = shares, np.sqrt(shares * (1 - shares) * own.sum() / weight), shares == 1, shares > 0
            has_gaps |= bool(missing)
        return cls(*table, has_gaps, rows, weight)
