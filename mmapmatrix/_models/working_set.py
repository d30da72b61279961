"""The elastic net on more columns than memory holds, by working sets that are checked against the KKT conditions.

With the residual r = y − Xw, the Karush-Kuhn-Tucker (KKT) conditions say that a coefficient of 0 is optimal where

    |xⱼᵀr| ≤ alpha l1_ratio.

We call |xⱼᵀr| the column's *slope*. Most coefficients stay 0, so each model holds a *working set* of columns, and
solves its next few alphas on those alone. One pass then checks the conditions for all models and all other columns: a
solution stands if no column violates them. The same pass brings back the columns that came nearest, as the next working
set. See Qian et al. (2020), whose BASIL fits the lasso to genomes in this way.

The same holds for any convex loss, with minus its gradient by each row's predictor as the residual.
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from mmapmatrix._base import Floats, Indices, config, machine, ordered_map, require_memory, threads_for
from mmapmatrix._base.threads import one_blas_thread
from mmapmatrix._models.examples import CANNOT_SQUARE
from mmapmatrix._models.folds import AlphaChoice, follow_path
from mmapmatrix._models.solvers import FOR_A_FOLD, FOR_THE_MODEL, Descent, Effort
from mmapmatrix._models.wide import Block, ColumnPicker, Side, WideMatrix, deviations

_LEAST_CANDIDATES, _FEW_CANDIDATES, _USUAL_CANDIDATES = 16, 256, 1024
_COLUMNS_A_CANDIDATE = 32  # with more candidates, moving them costs more than the passes that they save
_COPIES = 3  # of a candidate: in the working set, on its way into the next, and while that is put together


def working_set_bytes(rows: int, folds: int, targets: int) -> int:
    """The least memory that a fit needs: the candidates and residuals of each model, and a column for each thread."""
    return 8 * rows * ((folds + 1) * targets * (_COPIES * _LEAST_CANDIDATES + 2 * MOST_ALPHAS_A_PASS) + 8)


def fit_by_working_sets(
    columns: WideMatrix, descent: Descent, alphas: Floats | None, standardize: bool
) -> tuple[Floats, Floats, AlphaChoice]:
    """Fit the elastic net. Returns the means, the coefficients and the choice of alpha."""

    def fitters(side: Side) -> list[Fitter]:
        effort = FOR_THE_MODEL if side is columns.whole else FOR_A_FOLD
        targets = columns.centred_targets(side)[side.rows] * side.roots[:, np.newaxis]
        return [_Squares(target.copy(), len(side.train), descent, effort) for target in targets.T]

    means, coefficients, choice = search(columns, fitters, descent, alphas, standardize)
    return np.append(means, columns.target_means(columns.whole)), coefficients, choice


def search(
    columns: WideMatrix,
    fitters: Callable[[Side], list[Fitter]],
    descent: Descent,
    alphas: Floats | None,
    standardize: bool,
) -> tuple[Floats, Floats, AlphaChoice]:
    """Fit each side's models. Returns the inputs' means, a column of coefficients for each predictor, and the alpha."""
    by_side = [(side, fitters(side)) for side in (columns.whole, *columns.folds)]
    room = min(config().working_set_bytes, machine.free_memory() // 3) // (8 * _COPIES * len(columns))
    wanted = min(
        max(2 * len(columns), _USUAL_CANDIDATES), max(columns.spec.width // _COLUMNS_A_CANDIDATE, _FEW_CANDIDATES)
    )
    count = max(min(room // len(by_side) // len(by_side[0][1]), wanted), _LEAST_CANDIDATES)
    finals, *folds = [[Search(columns, side, each, count, descent.l1_ratio) for each in own] for side, own in by_side]
    tested = [model for fold in folds for model in fold]

    means = _check(columns, [*finals, *tested], standardize)

    def errors_of(path: Floats) -> Floats:
        done = len(tested[0].errors) if tested else 0
        _follow(columns, tested, path, standardize)
        errors = np.array([np.mean([model.errors[done:] for model in fold], axis=0) for fold in folds])
        return errors.reshape(len(folds), len(path) - done).T

    if alphas is None:
        choice = follow_path(descent.highest_alpha(max(model.steepest.max() for model in finals)), errors_of)
    else:
        choice = AlphaChoice(alphas, errors_of(alphas))
    folds.clear()
    tested.clear()
    _follow(columns, finals, np.array([choice.alpha]), standardize)

    coefficients = np.zeros((columns.spec.width, len(finals), len(finals[0].start)))
    for at, model in enumerate(finals):
        coefficients[model.held.inputs, at] = (model.start / model.held.scales).T
    return means, coefficients.reshape(len(coefficients), -1), choice


class Fitter(Protocol):
    """One model's loss, on columns in memory. Those are as `Held.values` has them.

    A solution has a row of coefficients for each of the model's `size` predictors.
    """

    size: int

    def path(self, values: Floats, alphas: Floats, start: Floats) -> tuple[Floats, Floats, Floats]:
        """For each alpha: the solution, its weighted residuals on the training rows, and its validation error."""


@dataclass
class _Squares:
    target: Floats
    trained: int
    descent: Descent
    effort: Effort
    size: int = 1

    def path(self, values: Floats, alphas: Floats, start: Floats) -> tuple[Floats, Floats, Floats]:
        trained, solutions = self.trained, np.zeros((len(alphas), 0))
        if len(values):
            columns = np.ascontiguousarray(values[:, :trained])
            solutions = self.descent.path(columns, self.target[:trained], alphas, start[0], self.effort)
        misses = self.target - solutions @ values
        return solutions[:, np.newaxis], misses[:, np.newaxis, :trained], np.square(misses[:, trained:]).sum(axis=1)


def _follow(columns: WideMatrix, models: list[Search], alphas: Floats, standardize: bool) -> None:
    """Take each model through all the falling alphas."""
    while unfinished := [model for model in models if len(model.errors) < len(alphas)]:
        threads = threads_for(len(unfinished))
        with (
            one_blas_thread(),
            closing(ordered_map(lambda model: model.propose(alphas), unfinished, threads)) as proposals,
        ):
            list(proposals)
        _check(columns, unfinished, standardize)
        for model in unfinished:
            model.accept()


def _check(columns: WideMatrix, models: list[Search], standardize: bool) -> Floats:
    """One pass of KKT checks. As it costs nothing more, it returns the inputs' means over the first model's rows."""
    shares = np.array([model.side.shares for model in models])
    weightings = np.vstack([shares, *(model.residuals for model in models)])
    stops = len(models) + np.cumsum([len(model.residuals) for model in models])

    def of_block(block: Block) -> tuple[Floats, list[Screening]]:
        products, spreads = block.plain_products(weightings), None
        if standardize and products is not None:
            spreads = deviations(block.filled(columns.whole), shares)
        findings, means, scales = [], block.shift, np.ones(len(block.shift))
        pick: ColumnPicker
        for at, model in enumerate(models):
            own = [at, *range(stops[at] - len(model.residuals), stops[at])]
            if products is None:
                values = block.filled(model.side)
                found, pick = weightings[own] @ values, values.T.__getitem__
            else:
                found, pick = products[own], block.plain_columns
            if standardize:
                scales = deviations(values, shares[[at]])[0] if spreads is None else spreads[at]
                scales = np.where(scales > 0, scales, 1)
            findings.append(model.look_at(block.inputs.start, pick, found[0], scales, found[1:]))
            means = means if at else means + found[0]
        return means, findings

    means = []
    with closing(columns.map(of_block, "checking columns")) as blocks:
        for block_means, findings in blocks:
            means.append(block_means)
            for model, finding in zip(models, findings, strict=True):
                model.take(finding)
    return np.concatenate(means)


# ---- One model's search for its columns: what it holds, what it proposes, and what it makes of a pass.

MOST_ALPHAS_A_PASS = 32
_SLACK = 1 + 1e-9  # for the rounding of a slope


@dataclass
class Held:
    """Columns in memory, centred, scaled and weighted."""

    inputs: Indices
    scales: Floats
    values: Floats
    """A row for each input, with its values in the training rows and then in the validation rows."""

    @classmethod
    def blank(cls, count: int, rows: int) -> Held:
        return cls(np.zeros(count, np.int64), np.ones(count), np.empty((count, rows)))

    def __getitem__(self, key: Indices) -> Held:
        return Held(self.inputs[key], self.scales[key], self.values[key])

    def __setitem__(self, key: Indices, other: Held) -> None:
        self.inputs[key], self.scales[key], self.values[key] = other.inputs, other.scales, other.values


@dataclass(frozen=True)
class Screening:
    """What the KKT check found in one block, for one model."""

    steepest: Floats
    """For each residual, the steepest slope outside the working set."""
    candidates: Held
    scores: Floats


class Search:
    """The working set of one target on one side.

    Its first pass has the residual of the model without columns, to find candidates by.
    """

    held: Held
    """The columns in use. During a pass, these are only those sure to stay, and the others are among the candidates."""
    start: Floats
    """The coefficients to go on from, and at the end the last solution."""
    errors: list[float]
    """The error on the validation rows, for each alpha that is done."""
    residuals: Floats
    """The residual of each proposed solution. They are weighted, so that the product of one with a column is its slope.
    """
    steepest: Floats
    """For each residual, the steepest slope that the pass has met so far."""
    _scores: Floats
    """For each candidate, its steepest slope against a residual of length 1. A free place has 0."""

    def __init__(self, columns: WideMatrix, side: Side, fitter: Fitter, count: int, l1_ratio: float) -> None:
        self.side, self._fitter, self._l1_ratio, self._centres = side, fitter, l1_ratio, columns.fit_intercept
        self._rows, self._roots, self._trained = side.rows, side.roots, len(side.train)
        self._count, self._reach = min(count, columns.spec.width), MOST_ALPHAS_A_PASS
        self._candidates = Held.blank(self._count, len(self._rows))
        self.start, self.errors = np.zeros((fitter.size, 0)), []
        self._await_pass(Held.blank(0, len(self._rows)), np.ones(1), self.start)

    def propose(self, alphas: Floats) -> None:
        """Take in the candidates, and solve the next alphas."""
        found, kept = np.flatnonzero(self._scores > 0), len(self.held.inputs)
        what, remedy = (
            f"a working set of {kept + len(found):,} columns",
            "raise alpha or l1_ratio, so that fewer are used",
        )
        require_memory(2 * 8 * len(self._rows) * (kept + len(found)), what, remedy)
        places = np.argsort(np.argsort(np.append(self.held.inputs, self._candidates.inputs[found])))
        working, start = Held.blank(len(places), len(self._rows)), np.zeros((len(self.start), len(places)))
        working[places[:kept]], working[places[kept:]], start[:, places[:kept]] = (
            self.held,
            self._candidates[found],
            self.start,
        )
        self._await_pass(working, alphas[len(self.errors) :][: self._reach], start)

    def look_at(self, first: int, pick: ColumnPicker, means: Floats, scales: Floats, products: Floats) -> Screening:
        """Check a block's columns, given their `products` with the residuals.

        This runs on any thread, and changes nothing.
        """
        slopes = np.abs(products) / scales
        low, high = np.searchsorted(self._solved_on, [first, first + len(scales)])
        slopes[:, self._solved_on[low:high] - first] = 0
        scores = (slopes / self._lengths).max(axis=0)
        picked = np.flatnonzero(scores > self._least_score)  # the least score only rises, so a stale one does no harm
        if len(picked) > self._count:
            picked = np.sort(picked[np.argpartition(-scores[picked], self._count)[: self._count]])
        values = pick(picked).take(self._rows, axis=1)
        values -= means[picked, np.newaxis] * self._centres
        values *= self._roots / scales[picked, np.newaxis]
        return Screening(slopes.max(axis=1, initial=0), Held(first + picked, scales[picked], values), scores[picked])

    def take(self, finding: Screening) -> None:
        self.steepest = np.maximum(self.steepest, finding.steepest)
        self._offer(finding.candidates, finding.scores)

    def accept(self) -> None:
        """Keep the proposed solutions up to the first that violates the KKT conditions."""
        if not np.isfinite(self.steepest).all():
            raise ValueError(CANNOT_SQUARE)
        stands = np.asarray((self.steepest <= self._limits * _SLACK).reshape(len(self._proposals), -1).all(axis=1))
        done = len(stands) if stands.all() else int(stands.argmin())
        self.errors += self._proposed_errors[:done].tolist()
        self.start = self._proposals[min(done, len(stands) - 1)]
        self._reach = min(max(2 * done, len(stands) // 2, 1), MOST_ALPHAS_A_PASS)

    def _await_pass(self, working: Held, alphas: Floats, start: Floats) -> None:
        proposals, misses, self._proposed_errors = self._fitter.path(working.values, alphas, start)
        trained, limits = self._trained, np.repeat(alphas * self._l1_ratio, len(start))
        misses = misses.reshape(len(limits), trained)
        self.residuals = np.zeros((len(limits), len(self.side.shares)))
        self.residuals[:, self._rows[:trained]] = misses * self._roots[:trained]
        if self._centres:  # centred residuals are why the blocks need no centring
            self.residuals -= np.outer(self.residuals.sum(axis=1), self.side.shares)
        lengths = np.linalg.norm(misses, axis=1, keepdims=True)
        self._lengths, self._limits, self.steepest = (np.where(lengths > 0, lengths, 1), limits, np.zeros(len(limits)))

        # A column that descent left a little too steep stays too, or two could drive each other out for ever.
        slopes = np.abs(misses @ working.values[:, :trained].T)
        stays = proposals.any(axis=(0, 1)) | (slopes > limits[:, np.newaxis]).any(axis=0)
        kept, idle = np.flatnonzero(stays), np.flatnonzero(~stays)
        self._solved_on, self.held, self._proposals = working.inputs, working[kept], proposals[..., kept]
        self._scores, self._least_score = np.zeros(self._count), 0.0
        self._offer(working[idle], (slopes / self._lengths).max(axis=0)[idle])

    def _offer(self, columns: Held, scores: Floats) -> None:
        """Let the better of these columns take the places of the worst candidates."""
        if len(scores):
            is_out = np.zeros(self._count + len(scores), bool)
            is_out[np.argpartition(np.append(self._scores, scores), len(scores) - 1)[: len(scores)]] = True
            places, better = np.flatnonzero(is_out[: self._count]), np.flatnonzero(~is_out[self._count :])
            self._candidates[places], self._scores[places] = columns[better], scores[better]
            self._least_score = self._scores.min()
