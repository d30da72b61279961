"""Least squares, ridge and the elastic net with categories, by eliminating the feature that has the most.

Each row is its level's mean plus a deviation. So for coefficients g of the levels and w of the other inputs,

    |y − Xw − g[level]|²  =  |W (w, −1)|²  +  Σ weight[l] (g[l] + M[l] (w, −1))²,

where M has the means of [X, y] in each level, and W is a factor of the deviations. Given w, each g[l] has a closed
form. Putting that back leaves a least-squares problem in w alone, with at most one more row for each level, and QR
solves it with no cancellation. Without a penalty this is the within estimator of Frisch, Waugh and Lovell.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from mmapmatrix._base import Floats, Mask, cached_property, require_memory
from mmapmatrix._load.features import Spec
from mmapmatrix._models.algebra import Factor, norms, r_factor_by_qr
from mmapmatrix._models.block_descent import descend_by_blocks
from mmapmatrix._models.examples import CANNOT_SQUARE
from mmapmatrix._models.gram import Hessian, Layout
from mmapmatrix._models.solvers import (
    Descent,
    Effort,
    Solution,
    are_involved,
    solve_each,
    solve_scaled,
    stored_noise,
    used_inputs,
)
from mmapmatrix._table.products import gram_of, run

_NOISE_OF_COUNTS = 1e-10  # the relative error of a category's column in W, which comes from sums of weights
_QRS_AN_SVD = 6  # in time, for square matrices of one size
_TOLERANCE_OF_A_GAP = 1e-5  # a Newton step's promise is a less cautious measure than the duality gap


@dataclass(frozen=True, eq=False)
class GroupedFactor:
    """Stands for some rows in any least-squares problem. Its columns are the layout's `others`, then the targets."""

    rows: int
    layout: Layout
    means: Floats
    """The training means of all inputs and targets. They fill the gaps, and each column is less its mean."""
    weights: Floats
    """The weight of each level of the largest feature. The last is that of the rows that miss it."""
    level_means: Floats
    within: Floats
    """A factor of the rows less their levels' means."""

    @property
    def weight(self) -> float:
        return float(self.weights.sum())

    @property
    def shares(self) -> Floats:
        return self.means[self.layout.largest]

    @cached_property
    def column_means(self) -> Floats:
        return np.append(self.means[self.layout.others], self.means[self.layout.width :])

    def lengths(self, is_centred: bool) -> Floats:
        """The length of each input's column, and then of each target's."""
        layout, weights, shares, lengths = self.layout, self.weights, self.shares, np.empty(len(self.means))
        columns = np.hypot(norms(self.within), norms(self.level_means * np.sqrt(weights)[:, np.newaxis]))
        lengths[layout.others], lengths[layout.width :] = np.split(columns, [len(layout.others)])
        lengths[layout.largest] = np.sqrt(weights[:-1] * (1 - shares))
        return lengths if is_centred else np.hypot(lengths, np.sqrt(self.weight) * self.means)

    def squared_errors(self, coefficients: Floats, centre: Floats | float) -> Floats:
        """As `Factor.squared_errors`."""
        layout, offsets, errors = self.layout, self.means - centre, []
        for each in coefficients:
            factors = np.vstack([each[layout.others], -np.eye(each.shape[1])])
            misses = self.level_means @ factors + (offsets[: layout.width] @ each - offsets[layout.width :])
            misses[:-1] += each[layout.largest] - self.shares @ each[layout.largest]
            errors.append(self.weights @ np.square(misses) + np.square(self.within @ factors).sum(axis=0))
        return np.array(errors)

    def widened(self) -> Factor:
        """The R factor of the same rows, with a column for every input."""
        layout, levels = self.layout, len(self.weights)
        rows = np.zeros((levels + len(self.within), 1 + len(self.means)))
        rows[:, 1 + np.append(layout.others, np.arange(layout.width, len(self.means)))] = np.vstack(
            [self.level_means, self.within]
        )
        rows[:levels, 0], rows[: levels - 1, 1:][:, layout.largest] = 1, np.eye(levels - 1) - self.shares
        rows[:levels] *= np.sqrt(self.weights)[:, np.newaxis]
        return Factor(self.rows, self.means, r_factor_by_qr(rows, 1 + layout.width))


@dataclass(frozen=True)
class _Largest:
    """The best coefficients of the largest feature, given what each level's rows lack on average."""

    weights: Floats
    shares: Floats
    reciprocals: Floats
    """One over each category's weight and penalty, or 0 if it gets no coefficient."""

    @cached_property
    def missing(self) -> float:
        """The weight of the missing value's row. It is less than its level's, as the categories give way to it."""
        return float(self.weights[-1] / (1 + self.weights[-1] * (np.square(self.shares) @ self.reciprocals)))

    def of_missing(self, means: Floats) -> Floats:
        """What the missing value's rows still lack, once each category has the coefficient that suits itself."""
        return np.asarray(means[-1] - (self.shares * self.weights[:-1] * self.reciprocals) @ means[:-1])

    def coefficients(self, means: Floats) -> Floats:
        pulls = self.weights[:-1, np.newaxis] * means[:-1] + np.outer(
            self.shares, self.missing * self.of_missing(means)
        )
        return np.asarray(self.reciprocals[:, np.newaxis] * pulls)

    def variances(self) -> tuple[Floats, float]:
        """Of each coefficient, and of their mean by the shares, were the other coefficients known."""
        leaning = self.reciprocals * self.shares
        total = float(self.shares @ leaning)
        return self.reciprocals - self.missing * np.square(leaning), total / (1 + self.weights[-1] * total)


def solve_grouped(factor: GroupedFactor, spec: Spec, alpha: float, fit_intercept: bool, precision: Floats) -> Solution:
    """What `solve` gives for the widened factor."""
    layout, width, ones, group = factor.layout, spec.width, int(fit_intercept), factor.layout.largest
    lengths, is_used = factor.lengths(fit_intercept), used_inputs(spec, factor.means, alpha, fit_intercept)
    is_constant = is_used & (lengths[:width] == 0)
    is_live, weights = is_used & ~is_constant, factor.weights[:-1]
    reciprocals = np.divide(1, weights + alpha, out=np.zeros(len(weights)), where=is_live[group])
    largest = _Largest(factor.weights, factor.shares, reciprocals)

    # The unknowns are the intercept of the centred columns, and then the live inputs.
    kept = np.flatnonzero(np.append(is_live[layout.others], np.ones(len(spec.targets), bool)))
    live = layout.others[is_live[layout.others]]
    unknowns, means = ones + len(live), factor.level_means[:, kept]
    means = np.hstack([np.ones((len(means), 1)), means]) if fit_intercept else means + factor.column_means[kept]
    left_over = weights * np.where(is_live[group], alpha * reciprocals, 1)
    rows = [
        np.pad(factor.within[:, kept], [(0, 0), (ones, 0)]),
        means[:-1][left_over > 0] * np.sqrt(left_over[left_over > 0, np.newaxis]),
        np.sqrt(largest.missing) * largest.of_missing(means),
        np.sqrt(alpha) * np.eye(len(live) if alpha else 0, means.shape[1], ones),
    ]
    r = r_factor_by_qr(np.vstack(rows), unknowns)
    (upper, right), unexplained = np.hsplit(r[:-1], [unknowns]), r[-1, unknowns:]
    sizes = np.hypot(lengths[:width], np.sqrt(alpha))
    scale, noise = np.append(np.sqrt([factor.weight] * ones), sizes[live]), np.zeros(unknowns)
    if not alpha:
        stored = stored_noise(precision[live], factor.lengths(False)[live], sizes[live])
        noise[ones:] = np.where(spec.is_numeric[live], stored, _NOISE_OF_COUNTS)
    upper = upper / scale
    scaled, inverse, null = solve_scaled(upper, right, noise, wants_inverse=not alpha)

    def by_input(directions: Floats, targets: Floats | float = 0.0) -> Floats:
        unscaled, found = directions / scale[:, np.newaxis], np.zeros((width, directions.shape[1]))
        found[live], found[group] = unscaled[ones:], largest.coefficients(targets - means[:, :unknowns] @ unscaled)
        return found

    coefficients, is_collinear = by_input(scaled, means[:, unknowns:]), np.zeros(width, bool)
    if null.size:
        coefficients, is_collinear = _of_least_norm(coefficients, by_input(null), sizes)
    rank = int(np.count_nonzero(is_live)) - null.shape[1]
    errors = np.full((1 + width, len(unexplained)), np.nan)
    if inverse is not None and not alpha and (freedom := factor.rows - rank - ones) > 0:
        if null.size:
            unexplained = np.hypot(unexplained, norms(right - upper @ scaled))
        influences, (own, of_mean) = by_input(inverse), largest.variances()
        spreads = np.append(np.nan, norms(influences.T))
        spreads[1:][group] = np.hypot(spreads[1:][group], np.sqrt(np.maximum(own, 0)))
        spreads[1:][is_collinear | ~is_live] = np.nan
        if fit_intercept and not null.size:
            spreads[0] = np.sqrt(1 / factor.weight + of_mean + np.square(factor.means[:width] @ influences).sum())
        errors = np.outer(spreads, unexplained / np.sqrt(freedom))
    return Solution(coefficients, rank, is_constant, is_collinear, errors)


def _of_least_norm(coefficients: Floats, null: Floats, sizes: Floats) -> tuple[Floats, Mask]:
    """The least of the coefficients that fit as well, for columns scaled to one length, and which are collinear."""
    moved = np.flatnonzero(null.any(axis=1))
    sizes, is_collinear = sizes[moved, np.newaxis], np.zeros(len(null), bool)
    basis, _ = run(np.linalg.qr, null[moved] * sizes)
    coefficients[moved] -= basis @ (basis.T @ (coefficients[moved] * sizes)) / sizes
    is_collinear[moved] = are_involved(basis)
    return coefficients, is_collinear


def solve_each_grouped(
    factor: GroupedFactor, spec: Spec, alphas: Floats, fit_intercept: bool, precision: Floats
) -> Floats:
    """The coefficients for each alpha: by a QR for each, or by one SVD of all the inputs if that is less work."""
    others, positive = len(factor.layout.others) + 1, alphas > 0
    by_svd = positive & (_QRS_AN_SVD * spec.width**3 < positive.sum() * (spec.width + others) * others**2)
    found = _stack_for(alphas, (spec.width, len(spec.targets)))
    if by_svd.any():
        found[by_svd] = solve_each(factor.widened(), spec, alphas[by_svd], fit_intercept, precision)
    for at in np.flatnonzero(~by_svd):
        found[at] = solve_grouped(factor, spec, alphas[at], fit_intercept, precision).coefficients
    return found


def _stack_for(alphas: Floats, shape: tuple[int, ...]) -> Floats:
    """Room for the coefficients of each alpha."""
    size = 8 * len(alphas) * math.prod(shape)
    require_memory(size, f"trying {len(alphas):,} alphas on {shape[0]:,} inputs", "give a shorter list as alpha")
    return np.empty((len(alphas), *shape))


class GroupedNet:
    """As `solvers.DenseNet`, for a feature of too many categories to widen."""

    def __init__(self, factor: GroupedFactor, descent: Descent, fit_intercept: bool, standardize: bool) -> None:
        layout, root, self._l1_ratio = factor.layout, np.sqrt(factor.weight), descent.l1_ratio
        width, unknowns, weights = layout.width, 1 + len(layout.others), factor.weights / factor.weight
        deviations, lengths = factor.lengths(True)[:width] / root, factor.lengths(fit_intercept) / root
        self._scales = np.where(standardize & (deviations > 0), deviations, 1)
        self.input_norms, self.target_norms = lengths[:width] / self._scales, lengths[width:]
        self._is_free = np.append(fit_intercept, self.input_norms > 0)

        means = factor.level_means + factor.column_means * (not fit_intercept)
        means = np.hstack([np.ones((len(means), 1)), means])
        among = run(gram_of, means * np.sqrt(weights)[:, np.newaxis])
        among[1:, 1:] += run(gram_of, factor.within / root)
        if not np.isfinite(among).all():
            raise ValueError(CANNOT_SQUARE)
        cross = layout.by_category(means * weights[:, np.newaxis], factor.means)
        self._hessian = Hessian(
            slice(1 + layout.largest.start, 1 + layout.largest.stop),
            np.append(0, 1 + layout.others),
            weights[:-1],
            float(weights[-1]),
            factor.shares,
            np.ascontiguousarray(cross[:, :unknowns]),
            among[:unknowns, :unknowns],
        )
        self._right = self._hessian.joined(cross[:, unknowns:], among[:unknowns, unknowns:])

    @property
    def steepest(self) -> float:
        return float(np.abs(self._right[1:].T / self._scales).max())

    def path(self, alphas: Floats, start: Floats, effort: Effort) -> Floats:
        hessian, scales, found = self._hessian, np.append(0, self._scales), _stack_for(alphas, start.shape)
        now = np.pad(start, [(1, 0), (0, 0)])
        now[0] = -hessian.shares @ now[hessian.largest]
        for alpha, solution in zip(alphas, found, strict=True):
            l1, l2 = alpha * self._l1_ratio * scales, alpha * (1 - self._l1_ratio) * np.square(scales)
            for at, right in enumerate(self._right.T):
                now[:, at] = descend_by_blocks(
                    hessian, right.copy(), l1, l2, self._is_free, now[:, at], _TOLERANCE_OF_A_GAP * effort.enough
                )
            solution[:] = now[1:]
        return found
