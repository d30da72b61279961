"""The first pass of a tall generalized linear model. It checks the targets, measures the inputs, and keeps a sample.

Rows are tallied by their part of the folds and by their *stratum*, which is their class, or whether their target is
above 0. The sample takes more than its share of a rare stratum, at a lower weight, since those rows say the most.
"""

from __future__ import annotations

import copy
import functools
import math
from collections.abc import Iterator
from dataclasses import dataclass, field, fields, replace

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
_ROWS_A_SAMPLED_ROW = 8  # at least, so that fitting the sample takes less time than one pass


@dataclass
class Tally:
    """The measures of some rows that have some weight."""

    levels: Floats
    """The weight of each level."""
    sums: Floats
    """What `Outcomes.sums` gives."""

    def merge(self, other: Tally) -> Tally:
        self.levels += other.levels
        self.sums += other.sums
        return self


@dataclass
class Survey:
    rows: int = 0
    """How many rows have a target."""
    tallies: dict[tuple[int, float], Tally] = field(default_factory=dict)
    """The tally of each part and stratum that has some weight."""
    moments: dict[int, WeightedMoments] = field(default_factory=dict)
    """Those of the numeric features, for each part."""
    sample: dict[int, list[CodedRows]] = field(default_factory=dict)
    """Pieces of the sample, for each part."""

    def merge(self, later: Survey) -> Survey:
        self.rows += later.rows
        for key, tally in later.tallies.items():
            self.tallies[key] = self.tallies[key].merge(tally) if key in self.tallies else tally
        for part, moments in later.moments.items():
            self.moments[part] = self.moments[part].merge(moments) if part in self.moments else moments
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
    features, rows, cells = len(examples.spec.features), len(examples.view), config().fit_sample_cells
    wanted = max(
        min(cells // features, _MOST_SAMPLE_ROWS, rows // _ROWS_A_SAMPLED_ROW), _LEAST_ROWS_AN_INPUT * features
    )
    return 1.0 if rows <= 2 * wanted or rows * features * _ROWS_A_SAMPLED_ROW <= cells else wanted / rows


def survey(
    examples: Examples, folding: Folding, outcomes: Outcomes, progress: bool | None = False, share: range | None = None
) -> Survey:
    """The survey of all the rows, or of one `share` of them for a cluster's task."""
    encoder, rate, first = _Checking(examples, outcomes), sample_share(examples), share.start if share else 0
    level_count, known = encoder.layout.level_count, None if share else _known_moments(encoder, folding)

    def add(total: Survey, batch: CodedRows, start: int) -> None:
        total.rows += int(np.count_nonzero(batch.has_target))
        for part, own in parts_of(batch, folding, first + start):
            rows, found = batch if len(own) == len(batch) else batch.only(own), Survey()
            if known is None:
                found.moments[part] = WeightedMoments.of(rows.numbers, rows.weights, len(rows))
            strata = outcomes.strata(rows.targets)
            outcomes.require_few_classes(len(distinct := np.unique(strata)))
            for stratum in distinct.tolist():
                some = np.flatnonzero(strata == stratum)
                weights, levels = np.ones(len(some)) if rows.weights is None else rows.weights[some], rows.levels[some]
                by_level = np.bincount(levels.ravel(), np.repeat(weights, levels.shape[1]), level_count)
                sums = outcomes.sums(rows.targets[some], weights)
                found.tallies[part, stratum] = Tally(by_level.astype(np.float64), sums)
                count = min(math.ceil(rate * max(len(some), len(own) / (2 * len(distinct)))), len(some))
                picked = np.arange(count) * len(some) // count
                raised = weights[picked] * (sums[0] / weights[picked].sum())
                found.sample.setdefault(part, []).append(replace(rows.only(some[picked]), weights=raised))
            total.merge(found)
        outcomes.require_few_classes(len({stratum for _, stratum in total.tallies}))

    view = None if share is None else examples.view.select(slice(share.start, share.stop))
    cells = level_count * folding.trains.shape[1]
    total = reduce_batches(encoder, Survey, add, Survey.merge, "measuring", cells=cells, view=view, progress=progress)
    return total if known is None else replace(total, moments={0: known})


def _known_moments(encoder: CodedEncoder, folding: Folding) -> WeightedMoments | None:
    """The stored moments of the numeric features, if they are those of the very rows that are fitted."""
    moments = encoder.view.known_moments
    if moments is None or folding.trains.shape[1] > 1 or encoder.spec.sample_weight is not None:
        return None
    if moments.pick(encoder.outputs[1].places).to_stats(()).missing.any():
        return None
    moments = moments.pick(np.delete(encoder.outputs[0].places, encoder.layout.features))
    return WeightedMoments(moments.rows, moments, copy.deepcopy(moments))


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


def _joined(pieces: list[CodedRows]) -> CodedRows:
    return CodedRows(*(np.concatenate([getattr(piece, each.name) for piece in pieces]) for each in fields(CodedRows)))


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
    def of(cls, found: Survey, is_chosen: Mask, spec: Spec, layout: Layout) -> Inputs:
        """Those of the chosen parts."""
        tally = functools.reduce(Tally.merge, found.by_stratum(is_chosen).values())
        own_moments = [copy.deepcopy(each) for part, each in sorted(found.moments.items()) if is_chosen[part]]
        moments = functools.reduce(WeightedMoments.merge, own_moments)
        weight, rows, stats = float(tally.sums[0]), moments.plain.rows, moments.to_stats(())
        refuse_infinity(np.isinf([stats.min, stats.max]), numeric_names(spec))
        table, varies = np.zeros((4, spec.width)), stats.min < stats.max
        spreads = np.where(varies, stats.std * np.sqrt(moments.weights / weight), 0)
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
        means, deviations, lowest, highest = table
        return cls(means, deviations, lowest, highest, has_gaps, rows, weight)
