"""A generalized linear model on more inputs than rows. Newton's method runs on some columns in memory.

Under an l1 penalty those are a working set (`working_set.py`). Under ridge alone they are the rows' coordinates in
their own span (`dual.py`). A vector of coefficients has the intercept and the columns of one predictor after
the other.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from mmapmatrix._base import Floats, Indices, Mask, cached_property, counted, require_memory
from mmapmatrix._models.dual import RowSpace, dual_bytes
from mmapmatrix._models.examples import Examples
from mmapmatrix._models.folds import AlphaChoice
from mmapmatrix._models.glm_fit import GLMFit, Settings, no_convergence
from mmapmatrix._models.gram import Hessian
from mmapmatrix._models.newton import Evaluation, Goal, NoMinimum, Problem, Request, minimize, solve_alone
from mmapmatrix._models.outcomes import Outcomes
from mmapmatrix._models.solvers import FOR_A_FOLD, FOR_THE_MODEL, Descent
from mmapmatrix._models.wide import Side, WideMatrix
from mmapmatrix._models.working_set import Fitter, search, working_set_bytes
from mmapmatrix._table.products import gram_of, run
from mmapmatrix._view.splits import Folding

_THE_MODEL = Goal(decrement=1e-14, enough=1e-8, move=1e-2, reuses_hessians=False)
_A_FOLD = Goal(decrement=1e-6, enough=1e-5, move=np.inf, reuses_hessians=False)
_LEAST_NEWCOMERS = 32


def column_bytes(examples: Examples, folding: Folding, settings: Settings) -> int:
    """The least memory that `fit_by_columns` needs."""
    rows = len(examples.view)
    return working_set_bytes(rows, len(folding), 1) if settings.l1_ratio else dual_bytes(rows, len(folding))


def fit_by_columns(
    examples: Examples, folding: Folding, outcomes: Outcomes, settings: Settings, progress: bool | None
) -> GLMFit:
    columns = WideMatrix(examples, folding, settings.fit_intercept, progress, outcomes.checked)
    if outcomes.family is None:
        outcomes = outcomes.with_classes(np.unique(columns.targets))
    final = _HeldLoss(columns, outcomes, settings, None)
    folds = {side: _HeldLoss(columns, outcomes, settings, fold) for fold, side in enumerate(columns.folds)}
    if settings.l1_ratio:

        def fitters(side: Side) -> list[Fitter]:
            return [folds.get(side, final)]

        descent = Descent(settings.l1_ratio)
        means, coefficients, choice = search(columns, fitters, descent, settings.alphas, settings.standardize)
    else:
        means, coefficients, choice = _fit_ridge(columns, final, folds, settings)
    intercepts = final.intercepts - means @ coefficients * settings.fit_intercept
    estimates, target_mean = np.column_stack([intercepts, coefficients.T]), columns.target_means(columns.whole)[0]
    return GLMFit(outcomes, means, estimates, choice, columns.rows_with_target, float(target_mean), final.null)


def _fit_ridge(
    columns: WideMatrix, final: _HeldLoss, folds: dict[Side, _HeldLoss], settings: Settings
) -> tuple[Floats, Floats, AlphaChoice]:
    alphas = settings.alphas
    assert alphas is not None
    what = f"a fit of {counted(final.size, 'predictor')} on {counted(len(columns), 'row')}"
    require_memory(8 * (final.size + 8) * (final.size * len(columns)) ** 2, what, "set l1_ratio above 0")
    space, errors = RowSpace(columns, settings.standardize), np.empty((len(alphas), len(folds)))

    def path(side: Side, model: _HeldLoss, some: Floats) -> tuple[Floats, Floats]:
        coordinates, multipliers = space.coordinates(side, some.min() / model.scale)
        solutions, _, found = model.path(coordinates * side.roots, some, np.zeros((model.size, len(coordinates))))
        return multipliers @ solutions[-1].T, found

    for fold, (side, model) in enumerate(folds.items()):
        errors[:, fold] = path(side, model, alphas)[1]
    choice = AlphaChoice(alphas, errors)
    return *space.coefficients(path(columns.whole, final, np.array([choice.alpha]))[0]), choice


class _HeldLoss:
    """The loss of one side, on columns in memory. It is the `Fitter` of a working set."""

    def __init__(self, columns: WideMatrix, outcomes: Outcomes, settings: Settings, fold: int | None) -> None:
        side = columns.whole if fold is None else columns.folds[fold]
        self._loss, self._settings, self._is_final = outcomes.loss, settings, fold is None
        self._roots, self._trained, self.size = side.roots, len(side.train), outcomes.loss.size
        given, self._shares = columns.targets[side.rows], np.square(self._roots)
        self._targets = outcomes.numbered(given)[:, 0]
        self._offsets = np.broadcast_to(outcomes.offsets(given), len(given))
        trained, shares = given[: self._trained], self._shares[: self._trained]
        strata = outcomes.strata(trained)
        sums = {each: outcomes.sums(trained, shares * (strata == each)) for each in np.unique(strata).tolist()}
        self.null, self.scale = outcomes.null_model(sums, fold)
        self.intercepts = self.null
        """Those of the latest solution."""

    def path(self, values: Floats, alphas: Floats, start: Floats) -> tuple[Floats, Floats, Floats]:
        trained, size, settings = self._trained, self.size, self._settings
        rows = np.vstack([np.ones(len(self._roots)), values / self._roots])
        train, valid = np.ascontiguousarray(rows[:, :trained]), np.ascontiguousarray(rows[:, trained:])
        del rows
        is_free, units = np.ones((size, len(train)), bool), np.tile(np.append(0.0, np.ones(len(values))), size)
        is_free[:, 0] = settings.fit_intercept
        is_free[0, 0] &= size == 1  # only the differences between the intercepts of classes count

        def reach(step: Floats) -> Floats:
            return np.asarray(np.abs(_products(step.reshape(size, -1), train)).max(axis=1))

        plain = Problem(units, units, is_free.ravel(), reach, self.scale)
        here, solutions, misses, errors = np.column_stack([self.intercepts, start]), [], [], []
        for alpha in alphas.tolist():
            problem, goal = (
                plain.with_penalty(alpha, settings.l1_ratio, units),
                _THE_MODEL if self._is_final else _A_FOLD,
            )
            try:
                found = solve_alone(minimize(problem, here.ravel(), goal), lambda asked: self._evaluate(train, asked))
            except NoMinimum:
                raise no_convergence(alpha) from None
            here = found.coefficients.reshape(size, -1)
            predictors = np.hstack([_products(here, train), _products(here, valid)]) + self._offsets
            with np.errstate(over="ignore", invalid="ignore"):
                losses, gradients = self._loss.terms(self._targets, predictors)
            solutions.append(here[:, 1:])
            misses.append(-gradients[:, :trained] * self._roots[:trained])
            errors.append(2 * losses[trained:] @ self._shares[trained:])
        self.intercepts = here[:, 0]
        return np.array(solutions), np.array(misses), np.array(errors)

    def _evaluate(self, train: Floats, request: Request) -> Evaluation:
        own = slice(self._trained)
        targets, shares, roots = self._targets[own], self._shares[own], self._roots[own]
        predictors = _products(request.coefficients.reshape(self.size, -1), train) + self._offsets[own]
        with np.errstate(all="ignore"):  # the line search deals with a step that overflows
            losses, gradients = self._loss.terms(targets, predictors)
            factors, residuals = self._loss.squared_form(targets, predictors)
            curvature = _Squared(train, factors * roots, (residuals * roots).ravel(), self._is_final)
            return Evaluation(float(losses @ shares), ((gradients * shares) @ train.T).ravel(), curvature)


def _products(coefficients: Floats, rows: Floats) -> Floats:
    """`coefficients @ rows`, for coefficients that may be mostly 0."""
    used = np.flatnonzero(coefficients.any(axis=0))
    return coefficients[:, used] @ rows[used] if 3 * len(used) < len(rows) else coefficients @ rows


@dataclass(frozen=True)
class _Squared:
    """The quadratic model of the loss as a least-squares problem, |Ad + u|² / 2, as in reweighted least squares."""

    rows: Floats
    factors: Floats
    residuals: Floats
    is_final: bool

    def columns(self, places: Indices) -> Floats:
        """The columns of A at these places, as a row for each."""
        predictors, inputs = np.divmod(places, len(self.rows))
        factors = self.factors[predictors] if len(self.factors) > 1 else self.factors
        return (factors * self.rows[inputs, np.newaxis]).reshape(len(places), len(self.residuals))

    @cached_property
    def _hessian(self) -> Hessian:
        return Hessian.of_dense(run(gram_of, self.columns(np.arange(len(self.factors) * len(self.rows))).T))

    def inverse(self, l2: Floats, is_free: Mask) -> Any:
        return self._hessian.inverse(l2, is_free)

    def proximal_step(self, here: Floats, gradient: Floats, l1: Floats, l2: Floats, is_free: Mask) -> Floats:
        used, idle = np.flatnonzero((here != 0) & (l1 > 0)), np.flatnonzero(is_free & (here == 0) & (l1 > 0))
        newcomers = idle[np.argsort(-np.abs(gradient[idle]), kind="stable")[: max(len(used), _LEAST_NEWCOMERS)]]
        places, intercepts = np.append(used, newcomers), np.flatnonzero(is_free & (l1 == 0))
        # The intercepts have no penalty, so they are projected out, and found afterwards.
        columns, ones, step = self.columns(places), self.columns(intercepts), np.zeros(len(here))
        fitting = np.linalg.solve(ones @ ones.T, ones)
        if len(places):
            centred, solution = columns - (columns @ fitting.T) @ ones, here[places]
            target = solution @ centred - self.residuals + (fitting @ self.residuals) @ ones
            alpha, effort = l1[places[0]] + l2[places[0]], FOR_THE_MODEL if self.is_final else FOR_A_FOLD
            Descent(l1[places[0]] / alpha).solve(centred, target, alpha, solution, effort)
            step[places] = solution - here[places]
        step[intercepts] = -fitting @ (self.residuals + step[places] @ columns)
        return step
