"""The linear algebra of least squares: any number of rows [1, X, Y] are reduced to a small R factor.

If A = QR, then |Aw| = |Rw| for every w. So the triangular R stands for A in any least-squares problem, and the R of two
sets of rows is that of their two Rs stacked. That is tall-skinny QR, or TSQR (Demmel, Grigori, Hoemmen and Langou,
2012). Where A is well conditioned, the Cholesky factor of the Gram matrix AᵀA is the same R, and much cheaper.

Our *R factor* keeps R's top rows, one for each column of [1, X], and then one more. That last row has, for each target,
the length of the residual that those columns leave.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from mmapmatrix._base import Array, Floats, Indices
from mmapmatrix._native import kernels
from mmapmatrix._table.products import run

# Rows are factored by Cholesky, which is several times as fast as QR, if their Gram matrix, scaled to a unit diagonal,
# has no eigenvalue below this. Such a bound on every batch is one on their sum too.
_SAFE_EIGENVALUE = 1e-3
_SAFE_UNEXPLAINED = 1e-6  # of a target's squares; a smaller difference of them would have few digits
_SMALLEST_SQUARE = 1e-250  # below it, products underflow
_PIECE_ROWS = 1024


@dataclass(frozen=True)
class Factor:
    """The R factor of some rows [1, X, Y], each less `shift` and times the square root of its weight.

    Only its first row has an entry in the column of ones. So the other rows are the factor of the centred [X, Y].
    """

    rows: int
    shift: Floats
    """What was subtracted from each column of X, and then of Y."""
    r: Floats

    @property
    def weight(self) -> float:
        return float(self.r[0, 0] ** 2)

    @property
    def means(self) -> Floats:
        """The weighted mean of each column of X, and then of Y."""
        return np.asarray(self.shift + self.r[0, 1:] / self.r[0, 0])

    def about(self, centre: Floats | float) -> Floats:
        """A factor of the rows of [X, Y] less `centre`.

        A shift adds a multiple of the ones, and so changes only row 0.
        """
        rows = self.r[:, 1:].copy()
        rows[0] += self.r[0, 0] * (self.shift - centre)
        return rows

    def squared_errors(self, coefficients: Floats, centre: Floats | float) -> Floats:
        """For each of a stack of coefficients and each target, the weighted sum of squared errors about `centre`."""
        inputs, targets = np.hsplit(self.about(centre), [coefficients.shape[1]])
        return np.asarray(np.square(inputs @ coefficients - targets).sum(axis=1))

    def system(self, fit_intercept: bool) -> Floats:
        """A factor of the rows of [X, Y], which are centred if there is an intercept."""
        return self.r[1:, 1:] if fit_intercept else self.about(0.0)


def r_factor_by_qr(rows: Floats, unknowns: int) -> Floats:
    """The R factor of some rows, by Householder QR. The columns after the first `unknowns` are the targets."""
    upper = run(upper_by_qr, rows)
    r = np.zeros((unknowns + 1, rows.shape[1]))
    r[: min(len(upper), unknowns)] = upper[:unknowns]
    r[-1, unknowns:] = norms(upper[unknowns:, unknowns:])
    return r


def upper_by_qr(rows: Floats) -> Floats:
    width = rows.shape[1]
    piece_rows = max(_PIECE_ROWS, 2 * width)
    if len(rows) >= 2 * piece_rows:
        # TSQR: the pieces stay in the cache, and NumPy releases the GIL for a stack of them but not for one narrow
        # batch.
        pieces, rest = np.split(rows, [len(rows) // piece_rows * piece_rows])
        factors = np.linalg.qr(pieces.reshape(-1, piece_rows, width), mode="r")
        rows = np.vstack([np.reshape(factors, (-1, width)), rest])
    return np.asarray(np.linalg.qr(rows, mode="r"))


def r_factor_by_cholesky(gram: Floats, unknowns: int, is_zero: Callable[[Any], bool]) -> Floats | None:
    """The R factor from the Gram matrix, by Cholesky. None where squaring the condition number would lose accuracy.

    `is_zero` tells whether the columns of a mask hold nothing but zeros, and not just values too small to square.
    """
    squares = gram.diagonal()
    is_tiny = squares < _SMALLEST_SQUARE
    if not np.isfinite(gram).all() or (is_tiny.any() and not is_zero(is_tiny)):
        return None
    # A column of zeros stands in as a unit vector of its own, which touches no other.
    scale = np.sqrt(np.where(is_tiny, 1, squares))
    scaled = gram / np.outer(scale, scale)
    np.fill_diagonal(scaled, 1)
    if not run(has_eigenvalues_above, scaled[:unknowns, :unknowns], _SAFE_EIGENVALUE):
        return None
    # The targets' own products change nothing in the rows that are kept. These make the whole positive definite.
    targets = len(gram) - unknowns
    scaled[unknowns:, unknowns:] = (targets + 1) * np.eye(targets)
    r = np.zeros((unknowns + 1, len(gram)))
    np.multiply(run(np.linalg.cholesky, scaled).T[:unknowns], np.where(is_tiny, 0, scale), out=r[:-1])
    unexplained = squares[unknowns:] - np.square(r[:, unknowns:]).sum(axis=0)
    if (unexplained < _SAFE_UNEXPLAINED * squares[unknowns:]).any():
        return None
    r[-1, unknowns:] = np.sqrt(unexplained)
    return r


def has_eigenvalues_above(symmetric: Floats, bound: float) -> bool:
    lowered = symmetric.copy()
    np.fill_diagonal(lowered, symmetric.diagonal() - bound)
    try:
        np.linalg.cholesky(lowered)
    except np.linalg.LinAlgError:
        return False
    return True


def norms(columns: Floats) -> Floats:
    largest = np.abs(columns).max(axis=0, initial=0)  # squares of the values themselves may overflow
    return np.asarray(largest * np.linalg.norm(columns / np.where(largest > 0, largest, 1), axis=0))


# ---- Products of stored values in float64

_MOST_WEIGHTINGS = 4


def weighted_rows(values: Array, rows: Indices, shift: Floats, weightings: Floats) -> Floats | None:
    """`weightings @ (values[rows] - shift)`. None if a value is not finite."""
    if len(weightings) > _MOST_WEIGHTINGS or values.strides[1] != values.itemsize:
        return None if (tile := staged(values, rows, shift)) is None else weightings @ tile
    sums = np.zeros((len(weightings), len(shift)))
    return sums if kernels.add_weighted_rows(values, rows, shift, weightings, sums) else None


def staged(values: Array, rows: Indices, shift: Floats, fills: Floats | None = None) -> Floats | None:
    """`values[rows] - shift`. None if a value is infinite, or is missing and has no fill."""
    tile = np.empty((len(rows), len(shift)))
    return tile if not tile.size or kernels.stage(values, rows, shift, fills, None, tile) else None
