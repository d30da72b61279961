"""Least squares from batches of rows, in memory that depends on the columns alone.

Each batch of [1, X, Y] is reduced to the top rows of its QR factor, and the factors are reduced in turn.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from mmapmatrix._base import Array, Floats, Mask
from mmapmatrix._base.long_calls import interruptibly

Result = TypeVar("Result")

# A batch whose unit-scaled Gram matrix has no smaller eigenvalue is factored by Cholesky, which is
# several times as fast as QR. Such a bound on every batch is one on their sum too.
_SAFE_EIGENVALUE = 1e-3
_SMALLEST_SQUARE = 1e-250  # below it, products underflow
_SHIFT_ROWS = 256
_PIECE_ROWS = 1024
_MOST_QUICK_COLUMNS = 500  # with more, one call of LAPACK can keep Ctrl-C waiting
_EPSILON = float(np.finfo(np.float64).eps)


@dataclass(frozen=True)
class Factor:
    """The rows of R that belong to [1, X], for the columns [1, X, Y] less `shift`."""

    rows: int
    shift: Floats
    upper: Floats

    @classmethod
    def of(cls, inputs: Array, targets: Floats) -> "Factor":
        """Factor at least one row, all finite."""
        unknowns = 1 + inputs.shape[1]
        step = max(len(inputs) // _SHIFT_ROWS, 1)
        sample = np.hstack([inputs[::step], targets[::step]])
        shift = np.append(0, sample[0] + (sample - sample[0]).mean(axis=0))  # exact for a constant column
        batch = np.empty((len(inputs), len(shift)))
        batch[:, 0], batch[:, 1:unknowns], batch[:, unknowns:] = 1, inputs, targets
        batch -= shift
        upper = _by_cholesky(batch, unknowns)
        return cls(len(batch), shift, _run(_by_qr, batch, unknowns) if upper is None else upper)

    def shifted(self, shift: Floats) -> Floats:
        """`upper` for another shift. That adds a multiple of the ones, which only the first row holds."""
        upper = self.upper.copy()
        upper[0] += upper[0, 0] * (self.shift - shift)
        return upper

    def merged(self, other: "Factor") -> "Factor":
        stacked = np.vstack([self.upper, other.shifted(self.shift)])
        return Factor(self.rows + other.rows, self.shift, _run(_by_qr, stacked, len(self.upper)))

    @property
    def means(self) -> Floats:
        """Of X, then Y."""
        return np.asarray(self.shift + self.upper[0] / self.upper[0, 0])[1:]


@dataclass(frozen=True)
class Solution:
    coefficients: Floats
    """A row for each input, a column for each target."""
    intercepts: Floats
    rank: int
    is_constant: Mask
    is_collinear: Mask


def solve(factor: Factor, is_used: Mask, alpha: float, fit_intercept: bool, precision: Floats) -> Solution:
    """Minimize the squared error plus `alpha` times the squared coefficients, over the inputs in use.

    `precision` is each input's relative rounding error as stored. Inputs that depend on each other to within
    it are collinear, and get the solution of least norm after scaling.
    """
    width = len(is_used)
    uncentred = factor.shifted(np.zeros_like(factor.shift))[:, 1:]
    system = factor.upper[1:, 1:] if fit_intercept else uncentred
    is_constant = is_used & ~system[:, :width].any(axis=0)
    live = np.flatnonzero(is_used & ~is_constant)
    system = np.hstack([system[:, live], system[:, width:]])
    if alpha:
        system = np.vstack([system, np.sqrt(alpha) * np.eye(len(live), system.shape[1])])

    coefficients = np.zeros((width, system.shape[1] - len(live)))
    is_collinear, rank = np.zeros(width, bool), 0
    if len(live):
        upper, right = np.hsplit(_run(_by_qr, system, len(live)), [len(live)])
        scale = _norms(upper)
        # The cap keeps a column of few distinct values far from zero from passing for rounding error.
        noise = np.minimum(precision[live] * _norms(uncentred[:, live]) / scale, 1e-3) * (alpha == 0)
        scaled, rank, is_collinear[live] = _solve_scaled(upper / scale, right, noise)
        coefficients[live] = scaled / scale[:, np.newaxis]
    intercepts = factor.means[width:] - factor.means[:width] @ coefficients
    return Solution(coefficients, intercepts * fit_intercept + 0.0, rank, is_constant, is_collinear)


def _solve_scaled(upper: Floats, right: Floats, noise: Floats) -> tuple[Floats, int, Mask]:
    size = len(upper)
    least = max(1e-8, noise.max() ** 2)
    if not _run(_has_eigenvalues_above, _run(_gram, upper), least):  # spares most fits the SVD
        left, singular, directions = _run(np.linalg.svd, upper)
        arithmetic = 4 * _EPSILON * (size + 64) * singular[0]
        is_real = singular > np.maximum(np.linalg.norm(directions * noise, axis=1), arithmetic)
        if not is_real.all():
            solution = directions[is_real].T @ (left[:, is_real].T @ right / singular[is_real, np.newaxis])
            involvement = np.linalg.norm(directions[~is_real], axis=0)
            return solution, int(is_real.sum()), involvement > 1e-3 * involvement.max()
    return np.asarray(_run(np.linalg.solve, upper, right), np.float64), size, np.zeros(size, bool)


def _by_qr(batch: Floats, unknowns: int) -> Floats:
    width = batch.shape[1]
    piece_rows = max(_PIECE_ROWS, 2 * width)
    if len(batch) >= 2 * piece_rows:
        # Pieces stay in the cache, and NumPy releases the GIL for a stack of them but not for one narrow batch.
        pieces, rest = np.split(batch, [len(batch) // piece_rows * piece_rows])
        factors = np.linalg.qr(pieces.reshape(-1, piece_rows, width), mode="r")
        batch = np.vstack([np.reshape(factors, (-1, width)), rest])
    upper = np.zeros((unknowns, width))
    upper[: len(batch)] = np.linalg.qr(batch, mode="r")[:unknowns]
    return upper


def _by_cholesky(batch: Floats, unknowns: int) -> Floats | None:
    """The same factor from the Gram matrix, or None where that would lose accuracy."""
    gram = _run(_gram, batch)
    is_zero = gram.diagonal() < _SMALLEST_SQUARE
    if not np.isfinite(gram).all() or batch[:, is_zero].any():
        return None
    live = np.flatnonzero(~is_zero[:unknowns])
    scale = np.sqrt(gram.diagonal()[live])
    scaled = gram[np.ix_(live, live)] / np.outer(scale, scale)
    if not _run(_has_eigenvalues_above, scaled, _SAFE_EIGENVALUE):
        return None
    lower = _run(np.linalg.cholesky, scaled)
    upper = np.zeros((unknowns, batch.shape[1]))
    upper[np.ix_(live, live)] = lower.T * scale
    upper[live, unknowns:] = _run(np.linalg.solve, lower, gram[live, unknowns:] / scale[:, np.newaxis])
    return upper


def _run(routine: Callable[..., Result], matrix: Floats, *arguments: Any) -> Result:
    """For each routine whose time grows with the cube of the columns."""
    is_long = matrix.shape[1] > _MOST_QUICK_COLUMNS
    return interruptibly(routine, matrix, *arguments) if is_long else routine(matrix, *arguments)


def _gram(matrix: Floats) -> Floats:
    with np.errstate(all="ignore"):
        return matrix.T @ matrix


def _has_eigenvalues_above(symmetric: Floats, bound: float) -> bool:
    try:
        np.linalg.cholesky(symmetric - bound * np.eye(len(symmetric)))
    except np.linalg.LinAlgError:
        return False
    return True


def _norms(columns: Floats) -> Floats:
    largest = np.abs(columns).max(axis=0)  # squares of the values themselves may overflow
    return np.asarray(largest * np.linalg.norm(columns / largest, axis=0))
