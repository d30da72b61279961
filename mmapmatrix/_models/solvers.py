"""The solvers of the linear models. They take R factors or plain arrays, and know nothing of views."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from mmapmatrix._base import Floats, Mask, WarningKind, warn
from mmapmatrix._base.threads import stop_if_abandoned
from mmapmatrix._load.features import Spec
from mmapmatrix._models.algebra import Factor, has_eigenvalues_above, norms, r_factor_by_qr
from mmapmatrix._models.examples import CANNOT_SQUARE
from mmapmatrix._native import kernels
from mmapmatrix._table.products import gram_of, run

_EPSILON = float(np.finfo(np.float64).eps)
_SAFE_CONDITION = 1e6  # up to this, one SVD of the unscaled inputs is as good for a fold as a QR for each alpha


@dataclass(frozen=True)
class Solution:
    coefficients: Floats
    """The coefficients, with a row for each input and a column for each target."""
    rank: int
    is_constant: Mask
    is_collinear: Mask
    standard_errors: Floats
    """Their standard errors, after a first row for the intercept. NaN where there is none, as with any penalty."""


def solve(factor: Factor, spec: Spec, alpha: float, fit_intercept: bool, precision: Floats) -> Solution:
    """Ridge, or least squares for an alpha of 0: minimize |y − Xw|² + alpha |w|².

    The penalty goes in as further rows, sqrt(alpha) I, and one QR then solves the whole (Björck, *Numerical Methods for
    Least Squares Problems*, 1996). The standard errors are s sqrt(diag((XᵀX)⁻¹)), where s² is the residual's variance.

    `precision` is each input's relative rounding error as stored. Inputs that depend on each other to within it are
    collinear, and get the solution of least norm after scaling.
    """
    width, system = spec.width, factor.system(fit_intercept)
    is_used = used_inputs(spec, factor.means, alpha, fit_intercept)
    is_constant = is_used & ~system[:, :width].any(axis=0)
    live = np.flatnonzero(is_used & ~is_constant)
    system = np.hstack([system[:, live], system[:, width:]])
    if alpha:
        system = np.vstack([system, np.sqrt(alpha) * np.eye(len(live), system.shape[1])])
    r = r_factor_by_qr(system, len(live))
    (upper, right), unexplained = np.hsplit(r[:-1], [len(live)]), r[-1, len(live) :]
    scale = norms(upper)
    noise = stored_noise(precision[live], norms(factor.about(0.0)[:, live]), scale) * (alpha == 0)
    upper = upper / scale

    coefficients, is_collinear = np.zeros((width, len(unexplained))), np.zeros(width, bool)
    scaled, inverse, null = solve_scaled(upper, right, noise, wants_inverse=not alpha)
    coefficients[live], is_collinear[live] = scaled / scale[:, np.newaxis], are_involved(null)
    rank = len(live) - null.shape[1]
    errors = np.full((1 + width, len(unexplained)), np.nan)
    if inverse is not None and not alpha and (freedom := factor.rows - rank - fit_intercept) > 0:
        if rank < len(live):
            unexplained = np.hypot(unexplained, norms(right - upper @ scaled))
        spreads = np.full(1 + width, np.nan)
        spreads[1 + live] = np.where(is_collinear[live], np.nan, norms(inverse.T) / scale)
        if fit_intercept and rank == len(live):
            spreads[0] = np.hypot(factor.weight**-0.5, np.linalg.norm(factor.means[live] / scale @ inverse))
        errors = np.outer(spreads, unexplained / np.sqrt(freedom))
    return Solution(coefficients, rank, is_constant, is_collinear, errors)


def solve_each(factor: Factor, spec: Spec, alphas: Floats, fit_intercept: bool, precision: Floats) -> Floats:
    """The coefficients for each alpha, from one SVD X = U S Vᵀ:  w = V diag(s / (s² + alpha)) Uᵀy."""
    system = factor.system(fit_intercept)
    left, singular, directions = run(_thin_svd, system[:, : spec.width])
    along = left.T @ system[:, spec.width :]

    def coefficients(alpha: float) -> Floats:
        if not alpha or not singular[0] < _SAFE_CONDITION * np.hypot(singular[-1], np.sqrt(alpha)):
            return solve(factor, spec, alpha, fit_intercept, precision).coefficients
        lengths = np.hypot(singular, np.sqrt(alpha))
        return np.asarray(directions.T @ (along * (singular / lengths / lengths)[:, np.newaxis]))

    return np.array([coefficients(alpha) for alpha in alphas])


def used_inputs(spec: Spec, means: Floats, alpha: float, fit_intercept: bool) -> Mask:
    """The inputs that get a coefficient. A one-hot group sums to 1 as the intercept does, so one is the reference.

    That is its commonest category, unless a penalty makes the solution unique anyway.
    """
    is_used = spec.is_numeric | (means[: spec.width] > 0)
    groups = [group for group in spec.one_hots.values() if is_used[group].any()]
    for group in [] if alpha else groups if fit_intercept else groups[1:]:
        is_used[group.start + commonest(means[group])] = False
    return is_used


def commonest(shares: Floats) -> int:
    """The place of the largest share, and of equal ones the first, whatever their last digits are."""
    return int((shares >= shares.max() * (1 - 1e-12)).argmax())


def stored_noise(precision: Floats, lengths: Floats, scale: Floats) -> Floats:
    """The rounding error of columns with these lengths as stored, once they are centred and divided by `scale`."""
    # The cap keeps a column of few distinct values far from zero from passing for rounding error.
    return np.minimum(precision * lengths / scale, 1e-3)


def solve_scaled(
    upper: Floats, right: Floats, noise: Floats, wants_inverse: bool
) -> tuple[Floats, Floats | None, Floats]:
    """Solve `upper @ w = right`, by a truncated SVD if `upper` is singular to within its `noise`.

    Returns w, the pseudoinverse up to a rotation, and an orthonormal basis of the null space. The second has a column
    for each independent direction. It is None only if the rank is full and it is not wanted.
    """
    size, least = len(upper), max(1e-8, noise.max(initial=0) ** 2)
    if not run(has_eigenvalues_above, run(gram_of, upper), least):  # a Cholesky test, which spares most fits the SVD
        left, singular, directions = run(np.linalg.svd, upper)
        arithmetic = 4 * _EPSILON * (size + 64) * max(singular[0], 1)
        is_real = singular > np.maximum(np.linalg.norm(directions * noise, axis=1), arithmetic)
        if not is_real.all():
            inverse = directions[is_real].T / singular[is_real]
            return inverse @ (left[:, is_real].T @ right), inverse, directions[~is_real].T
    solution = np.asarray(run(np.linalg.solve, upper, right), np.float64)
    return solution, run(np.linalg.inv, upper) if wants_inverse else None, np.empty((size, 0))


def are_involved(null: Floats) -> Mask:
    """Which columns are collinear, from an orthonormal basis of their null space."""
    involvement = np.linalg.norm(null, axis=1)
    return np.asarray(involvement > 1e-3 * involvement.max(initial=0))


def _thin_svd(matrix: Floats) -> tuple[Floats, Floats, Floats]:
    return np.linalg.svd(matrix, full_matrices=False)


# ---- The elastic net, by coordinate descent along a path of alphas (Friedman, Hastie and Tibshirani, 2010).

_EXACT = 1e-14
_WORK_A_CALL, _MOST_WORK_FOR_A_SOLVE = 2e8, 2e10  # Ctrl-C is heard between calls
_MOST_SWEEPS = 5000


@dataclass(frozen=True)
class Effort:
    """When descent stops. Duality gaps are shares of the target's mean square, as scikit-learn's `tol` is.

    Work counts multiplications. Descent first spends `spare_work` on an exact solution, which small problems reach.
    Then a gap of `enough` will do, and it gives up after `least_patience` at the earliest.
    """

    spare_work: float
    enough: float
    least_patience: float


FOR_A_FOLD = Effort(spare_work=4e6, enough=1e-4, least_patience=1e8)
FOR_THE_MODEL = Effort(spare_work=5e7, enough=1e-7, least_patience=4e9)


@dataclass
class Descent:
    """Solves the elastic net for one alpha after another, and remembers those that did not converge. Thread-safe."""

    l1_ratio: float
    unconverged: list[tuple[Effort, float, float]] = field(default_factory=list)

    def solve(self, columns: Floats, target: Floats, alpha: float, coefficients: Floats, effort: Effort) -> None:
        """Improve the `coefficients` w in place, towards the minimum of

            |y − Xw|² / 2  +  alpha l1_ratio |w|₁  +  alpha (1 − l1_ratio) |w|² / 2.

        `columns` is Xᵀ, and `target` is y. The caller has weighted their rows. `_native/fit/descent.cpp` does the work.
        """
        problem = columns, target, alpha * self.l1_ratio, alpha * (1 - self.l1_ratio)
        size, patience = float(target @ target), max(effort.least_patience, 2 * _MOST_SWEEPS * columns.size)
        gap = kernels.descend(*problem, _EXACT * size, effort.spare_work, coefficients)
        while gap > effort.enough * size and patience > 0:
            stop_if_abandoned()
            work = min(max(_WORK_A_CALL, 50 * columns.size, _work_for_a_solve(coefficients, len(target))), patience)
            gap, patience = (kernels.descend(*problem, effort.enough * size, work, coefficients), patience - work)
        if not np.isfinite(gap):
            raise ValueError(CANNOT_SQUARE)
        if gap > effort.enough * size:
            self.unconverged.append((effort, alpha, gap / size))

    def path(self, columns: Floats, target: Floats, alphas: Iterable[float], start: Floats, effort: Effort) -> Floats:
        """A row of coefficients for each of the falling alphas. Each solution is the warm start of the next."""
        coefficients, found = start.copy(), []
        for alpha in alphas:
            self.solve(columns, target, alpha, coefficients, effort)
            found.append(coefficients.copy())
        return np.array(found)

    def highest_alpha(self, steepest: float) -> float:
        """The least alpha that keeps w at 0, which is max |Xᵀy| / l1_ratio."""
        if not np.isfinite(steepest):
            raise ValueError(CANNOT_SQUARE)
        return steepest / self.l1_ratio or 1.0  # with no slope at all, any alpha gives the same model

    def mild_alpha(self, column_norms: Floats, target_norms: Floats) -> float:
        """An alpha that would take about a hundredth off the coefficient of any column that alone gave a target."""
        column, target = (each[each > 0].min(initial=np.inf) for each in (column_norms, target_norms))
        by_squares = column**2 / (1 - self.l1_ratio) if self.l1_ratio < 1 else np.inf
        return float(0.01 * min(column * target / self.l1_ratio, by_squares))

    def report(self, alphas: Floats) -> None:
        """Refuse a model that is far from its minimum, and warn of lesser shortfalls at these alphas."""
        for effort, what in ((FOR_THE_MODEL, "coef_"), (FOR_A_FOLD, "mse_path_")):
            if failures := [
                (gap, alpha) for each, alpha, gap in self.unconverged if each is effort and alpha in alphas
            ]:
                gap, alpha = max(failures)
                text = (
                    f"coordinate descent did not converge, so {what} is inexact: at alpha={alpha:.3g} the duality "
                    f"gap is {gap:.1e} of the target's variance, above {effort.enough:.0e}; nearly collinear "
                    "features cause this, so raise alpha, lower l1_ratio or set standardize=True"
                )
                if effort is FOR_THE_MODEL and gap > FOR_A_FOLD.enough:
                    raise ValueError(text)
                warn(WarningKind.INEXACT_FIT, text)


def _work_for_a_solve(coefficients: Floats, rows: int) -> float:
    """The multiplications that one call of the kernel needs to reach its active-set solve, or 0 if they are too many.

    The kernel makes that Cholesky solve only after its sweeps have cost as much, and counts from 0 in each call.
    Without the solve, descent barely converges when there are about as many nonzero coefficients as rows.
    """
    used = np.count_nonzero(coefficients)
    work = 1.5 * used**2 * (rows + used / 3)
    return work if work <= _MOST_WORK_FOR_A_SOLVE else 0


class DenseNet:
    """The elastic net of some rows, from their R factor. With `standardize`, the norms are those of scaled inputs."""

    def __init__(self, factor: Factor, descent: Descent, fit_intercept: bool, standardize: bool) -> None:
        width, root = len(factor.r) - 2, np.sqrt(factor.weight)
        rows, deviations = factor.system(fit_intercept).T / root, norms(factor.system(True)[:, :width]) / root
        self._descent, self._scales = descent, np.where(standardize & (deviations > 0), deviations, 1)
        self._columns = np.ascontiguousarray(rows[:width] / self._scales[:, np.newaxis])
        self._targets = np.ascontiguousarray(rows[width:])
        self.input_norms, self.target_norms = norms(self._columns.T), norms(self._targets.T)

    @property
    def steepest(self) -> float:
        """The largest slope of the squared error, where all coefficients are 0."""
        return float(np.abs(self._columns @ self._targets.T).max())

    def path(self, alphas: Iterable[float], start: Floats, effort: Effort) -> Floats:
        """The coefficients for each of the falling alphas. Each has a row an input and a column a target."""
        found = [
            self._descent.path(self._columns, target, alphas, own * self._scales, effort) / self._scales
            for target, own in zip(self._targets, start.T, strict=True)
        ]
        return np.stack(found, axis=-1)
