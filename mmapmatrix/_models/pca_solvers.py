"""The leading singular values and vectors of a centred matrix X, from plain arrays and from products with it.

They are those of an R factor of X, or come from the eigenvectors of XᵀX or of XXᵀ, whichever is smaller. Where even
that square is costly, a block Lanczos method finds its leading eigenvectors from a few products with it.
"""

from collections.abc import Callable
from itertools import count as counting

import numpy as np

from mmapmatrix._base import Floats
from mmapmatrix._table.products import gram_of, run

_ROUGH_TOLERANCE = 1e-3  # the most that an iterated eigenpair's residual is, as a share of its eigenvalue
_FINE_TOLERANCE, _FINE_PASSES = 1e-5, 8  # eigenvalues that stand out reach it in so few passes
_ROUNDING = 1e-12  # of the largest eigenvalue, below which a residual is noise
_SAFE_EIGENVALUE = 1e-7  # of the largest; squaring leaves a smaller one fewer than nine digits
_SPARE_VECTORS, _MOST_BLOCKS, _KEPT_BLOCKS = 10, 12, 4
_ALWAYS_EXACT = 1000  # a square of this side is decomposed in a fraction of a second
_PASSES = 6  # of a typical iteration
# Costs, in multiplications of a Gram matrix: of reading a cell, of a multiplication with only a few vectors, and of
# an eigendecomposition for each cube of its side.
_CELL_COST, _THIN_PRODUCT_COST, _EIGH_COST = 20, 1.6, 3


def eigenpairs(symmetric: Floats) -> tuple[Floats, Floats]:
    """The eigenvalues from the largest, and their eigenvectors as columns."""
    values, vectors = run(np.linalg.eigh, symmetric)
    return np.maximum(values[::-1], 0), vectors[:, ::-1]


def of_factor(rows: Floats, count_for: Callable[[Floats], int]) -> tuple[Floats, Floats]:
    """The squared singular values of some rows, and their right singular vectors as rows.

    `count_for` says how many are wanted, given all the squares.
    """
    squares, vectors = eigenpairs(run(gram_of, rows))
    count = count_for(squares)
    if squares[count - 1] >= _SAFE_EIGENVALUE * squares[0]:
        return squares[:count], vectors[:, :count].T
    _, values, axes = run(np.linalg.svd, rows, False)
    return values[:count] ** 2, axes[:count]


def of_projections(projections: Floats) -> tuple[Floats, Floats]:
    """The same from UᵀX, where U has leading eigenvectors of XXᵀ. The rows are the singular vectors but for length."""
    squares = np.einsum("ij,ij->i", projections, projections)
    if squares[-1] > _SAFE_EIGENVALUE * squares[0]:
        projections /= np.sqrt(squares)[:, np.newaxis]
        return squares, projections
    _, values, axes = run(np.linalg.svd, projections, False)  # a row of rounding errors is orthogonal to no other
    return values**2, axes


def is_iterating_quicker(count: int, rows: int, columns: int) -> bool:
    """Whether iterating for `count` components is likely to save enough time to be worth its inexactness."""
    (size, longer), block = sorted((rows, columns)), count + _SPARE_VECTORS
    iterating = _PASSES * (2 * _THIN_PRODUCT_COST * block + _CELL_COST)
    exact = size / 2 + _EIGH_COST * size**2 / longer
    return size > max(_ALWAYS_EXACT, (_MOST_BLOCKS + 1) * block) and iterating < exact


def iterating_bytes(count: int, size: int) -> int:
    return 5 * 8 * _MOST_BLOCKS * (count + _SPARE_VECTORS) * size


def leading_eigenpairs(times: Callable[[Floats], Floats], size: int, count: int) -> tuple[Floats, Floats]:
    """`eigenpairs`, but only the first `count`, of a positive semidefinite A that `times` multiplies columns by.

    This is block Lanczos from a seeded random block (Musco and Musco, 2015), with thick restarts (Wu and Simon, 2000).
    The basis grows by the residuals Av − λv of the best pairs so far. A has an eigenvalue within a residual's norm of
    each λ, and the iteration ends when all those norms are small.
    """
    block = count + _SPARE_VECTORS
    basis = images = np.empty((size, 0))
    residuals = np.random.default_rng(0).standard_normal((size, block))
    for passes in counting(1):
        fresh = np.ascontiguousarray(run(np.linalg.qr, np.hstack([basis, residuals])).Q[:, basis.shape[1] :])
        basis, images = np.hstack([basis, fresh]), np.hstack([images, times(fresh)])
        values, turns = eigenpairs(basis.T @ images)
        vectors = basis @ turns[:, :block]
        residuals = images @ turns[:, :block] - vectors * values[:block]
        tolerance = _FINE_TOLERANCE if passes < _FINE_PASSES else _ROUGH_TOLERANCE
        relative = residuals[:, :count] / (values[0] or 1)  # the squares of the residuals themselves may overflow
        if (np.linalg.norm(relative, axis=0) <= tolerance * values[:count] / (values[0] or 1) + _ROUNDING).all():
            break
        if basis.shape[1] >= _MOST_BLOCKS * block:
            basis, images = basis @ turns[:, : _KEPT_BLOCKS * block], images @ turns[:, : _KEPT_BLOCKS * block]
    return values[:count], vectors[:, :count]


def with_signs(axes: Floats) -> Floats:
    """The rows with scikit-learn's signs: the largest entry is positive. Of a tie but for rounding, the first is."""
    for axis in axes:
        sizes = np.abs(axis)
        axis *= np.sign(axis[np.argmax(sizes >= (1 - 1e-10) * sizes.max())])
    return axes
