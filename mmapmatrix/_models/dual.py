"""Ridge in its dual form, for more inputs than rows (Saunders, Gammerman and Vovk, 1998).

The coefficients that minimize |y − Xw|² + alpha |w|² are a weighted sum of the rows:

    w = Xᵀc,  where  (K + alpha I) c = y  and  K = XXᵀ.

One pass over the columns makes the *kernel* K. One eigendecomposition of it gives the *multipliers* c for any alpha,
and a second pass turns them into w.
"""

from contextlib import closing
from dataclasses import dataclass

import numpy as np

from mmapmatrix._base import Floats, Mask, WarningKind, warn
from mmapmatrix._models.examples import CANNOT_SQUARE
from mmapmatrix._models.folds import AlphaChoice
from mmapmatrix._models.solvers import commonest
from mmapmatrix._models.wide import Block, ColumnPicker, Side, WideMatrix, deviations
from mmapmatrix._table.products import gram_of, run

_SQUARES_ALIVE = 12  # at the peak, in float64 arrays of rows × rows
_SQUARES_A_FOLD = 6
_FULL_SPEED_WIDTH = 512  # with narrower blocks, adding up their kernels takes much of the time
# Eigenvalues as shares of the kernel's size, which is about 1e16 times their rounding error.
_SAFE, _USABLE, _NULL = 1e-9, 1e-12, 1e-14


@dataclass(frozen=True)
class DualSolution:
    means: Floats
    coefficients: Floats
    choice: AlphaChoice
    rank: int
    is_constant: Mask
    is_live: Mask
    """The inputs that are in use and vary."""


def dual_bytes(rows: int, folds: int) -> int:
    return 8 * (_SQUARES_ALIVE + _SQUARES_A_FOLD * folds) * rows**2


def solve_dual(
    columns: WideMatrix, alphas: Floats, may_give_up: bool, standardize: bool = False, is_for_mean: bool = False
) -> DualSolution | None:
    """Fit ridge by the dual. With `may_give_up`, the result is None where the kernel would lose too many digits.

    An alpha is set against the sum of the squared errors, or with `is_for_mean` against their mean.
    """
    sides, errors = [*columns.folds, columns.whole], np.empty((len(alphas), len(columns.folds)))
    finals: dict[bool, tuple[_Scaling, _Spectrum]] = {}
    accuracy = 1.0
    for is_penalized in sorted({bool(alpha) for alpha in alphas}):  # an alpha of 0 has a scaling of its own
        scaling = _Scaling(columns, standardize, is_penalized)
        kernels = _kernels(columns, scaling, sides)
        for fold, side in enumerate(columns.folds):
            spectrum = _Spectrum(columns, side, kernels[fold], is_for_mean)
            for at in np.flatnonzero((alphas > 0) == is_penalized):
                errors[at, fold], accuracy = (spectrum.error(alphas[at]), min(accuracy, spectrum.accuracy(alphas[at])))
        finals[is_penalized] = scaling, _Spectrum(columns, columns.whole, kernels[-1], is_for_mean)
    choice = AlphaChoice(alphas, errors)
    scaling, spectrum = finals[bool(choice.alpha)]
    if (accuracy := min(accuracy, spectrum.accuracy(choice.alpha))) < _SAFE:
        if may_give_up:
            return None
        _warn_of_lost_digits(accuracy)

    means, coefficients, is_used, varies = _coefficients(columns, scaling, spectrum.multipliers(choice.alpha))
    is_live = is_used & varies
    rank = np.count_nonzero(is_live if choice.alpha else spectrum.is_kept(0.0))
    return DualSolution(means, coefficients, choice, int(rank), is_used & ~varies, is_live)


class RowSpace:
    """Ridge under any loss. The coefficients lie in the span of the training rows, which has few dimensions.

    So each side is fitted on the rows' coordinates in an orthonormal basis of that span, under the same penalty.
    """

    def __init__(self, columns: WideMatrix, standardize: bool) -> None:
        self._columns, self._scaling = columns, _Scaling(columns, standardize, is_penalized=True)
        sides = [*columns.folds, columns.whole]
        self._kernels = dict(zip(sides, _kernels(columns, self._scaling, sides), strict=True))

    def coordinates(self, side: Side, least_alpha: float) -> tuple[Floats, Floats]:
        """A row for each basis vector, with the coordinates of `side.rows`, and its multipliers."""
        spectrum = _Spectrum(self._columns, side, self._kernels[side], is_for_mean=True)
        if (accuracy := spectrum.accuracy(least_alpha)) < _SAFE:
            _warn_of_lost_digits(accuracy)
        return spectrum.basis()

    def coefficients(self, multipliers: Floats) -> tuple[Floats, Floats]:
        """The inputs' means, and the coefficients that these multipliers of all the rows stand for."""
        means, coefficients, _, _ = _coefficients(self._columns, self._scaling, multipliers)
        return means[: len(coefficients)], coefficients


def _warn_of_lost_digits(accuracy: float) -> None:
    remedy = "rescale features that are far larger than the rest, or raise alpha"
    if accuracy < _USABLE:
        raise ValueError(f"the rows are too nearly alike for a fit of so many features in float64; {remedy}")
    digits = int(16 + np.log10(accuracy))
    warn(WarningKind.INEXACT_FIT, f"the rows are so nearly alike that the fit may have only {digits} digits; {remedy}")


@dataclass(frozen=True)
class _Scaling:
    """How the inputs are scaled. Of the many solutions without a penalty, ours has the least norm after scaling."""

    columns: WideMatrix
    standardize: bool
    is_penalized: bool

    @property
    def is_plain(self) -> bool:
        return self.is_penalized and not self.standardize

    @property
    def least_width(self) -> int:
        """The fewest columns of a block.

        Plain ones are read in place, and so fast that the cost of setting each up shows.
        """
        return self.columns.batch_width if self.is_plain else 1

    def factors(self, block: Block, values: Floats, side: Side) -> Floats:
        """What each input is multiplied by: 0 for one that is not used."""
        if self.is_plain:
            return np.ones(values.shape[1])
        is_centred = self.is_penalized or self.columns.fit_intercept
        sizes = deviations(values, side.shares[np.newaxis])[0] if is_centred else np.sqrt(side.shares @ values**2)
        factors = 1 / np.where(sizes > 0, sizes, 1)
        first = next(iter(self.columns.spec.one_hots.values()), None)
        for group in [] if self.is_penalized else block.one_hots:
            is_first = first is not None and first.start == block.inputs.start + group.start
            if group.stop > group.start and (self.columns.fit_intercept or not is_first):
                factors[group.start + commonest(side.shares @ values[:, group])] = 0
        return factors


def _kernels(columns: WideMatrix, scaling: _Scaling, sides: list[Side]) -> list[Floats]:
    def of_block(block: Block) -> Floats:
        """A block's share of the kernel: one for all sides if it is plain, and else one for each."""
        if scaling.is_plain and (kernel := block.plain_kernel()) is not None:
            return kernel[np.newaxis]
        kernels = np.empty((len(sides), len(columns), len(columns)))
        for at, side in enumerate(sides):
            values = block.filled(side)
            kernels[at] = run(gram_of, (values * scaling.factors(block, values, side)).T)
        return kernels

    totals: dict[int, Floats] = {}
    least_width = max(min(len(columns), _FULL_SPEED_WIDTH), scaling.least_width)
    cells = len(sides) * len(columns) ** 2
    with closing(columns.map(of_block, "fitting", least_width, cells)) as blocks:
        for found in blocks:
            if totals.setdefault(len(found), found) is not found:
                totals[len(found)] += found
    kernels = list(np.asarray(sum(totals.values())))
    if not all(np.isfinite(kernel).all() for kernel in kernels):
        raise ValueError(CANNOT_SQUARE)
    return kernels * (len(sides) // len(kernels))


class _Spectrum:
    """The eigendecomposition of a side's kernel, after which any alpha costs little."""

    def __init__(self, columns: WideMatrix, side: Side, kernel: Floats, is_for_mean: bool) -> None:
        train, self._side = side.train, side
        self._unit = 1.0 if is_for_mean else 1 / side.weight
        self._roots, self._targets = np.sqrt(side.shares[train]), columns.centred_targets(side)
        self._size = float(side.shares @ kernel.diagonal()) or 1.0
        if columns.fit_intercept:
            means = kernel @ side.shares
            kernel = kernel - means - means[:, np.newaxis] + side.shares @ means
        self._to_valid = kernel[side.valid][:, train]
        weighted = kernel[train][:, train] * np.outer(self._roots, self._roots)
        if columns.fit_intercept:  # centring leaves one direction empty, and this puts it last, to be dropped
            weighted += 2 * self._size * np.outer(self._roots, self._roots)
        values, vectors = run(np.linalg.eigh, weighted)
        kept = slice(len(values) - columns.fit_intercept)
        self._values, self._vectors = values[kept], vectors[:, kept]
        self._along = self._vectors.T @ (self._targets[train] * self._roots[:, np.newaxis])

    def is_kept(self, alpha: float) -> Mask:
        """Which eigenvectors count.

        Without a penalty, a direction in which the rows do not differ has no multiplier.
        """
        return np.asarray(self._values > (-np.inf if alpha else _NULL * self._size))

    def accuracy(self, alpha: float) -> float:
        return float((self._values[self.is_kept(alpha)].min(initial=self._size) + alpha * self._unit) / self._size)

    def multipliers(self, alpha: float) -> Floats:
        """The multipliers c for an alpha, with a row for each training row and a column for each target."""
        kept = self.is_kept(alpha)
        spread = np.maximum(self._values[kept], 0) + alpha * self._unit
        return np.asarray(
            self._vectors[:, kept] @ (self._along[kept] / spread[:, np.newaxis]) * self._roots[:, np.newaxis]
        )

    def basis(self) -> tuple[Floats, Floats]:
        kept, roots = self.is_kept(0.0), self._roots[:, np.newaxis]
        vectors, lengths = self._vectors[:, kept], np.sqrt(self._values[kept])
        multipliers = vectors * roots / lengths
        return np.vstack([vectors * lengths / roots, self._to_valid @ multipliers]).T.copy(), multipliers

    def error(self, alpha: float) -> float:
        valid = self._side.valid
        misses = self._to_valid @ self.multipliers(alpha) - self._targets[valid]
        return float(self._side.valid_shares[valid] @ np.square(misses).mean(axis=1))


def _coefficients(columns: WideMatrix, scaling: _Scaling, multipliers: Floats) -> tuple[Floats, Floats, Mask, Mask]:
    """The means and the coefficients, and which inputs are used, and which vary."""
    whole = columns.whole
    if columns.fit_intercept:  # the multipliers then add up to 0, which is why the blocks need no centring
        multipliers = multipliers - np.outer(whole.shares, multipliers.sum(axis=0))
    weightings = np.vstack([whole.shares, multipliers.T])

    def of_block(block: Block) -> tuple[Floats, Floats, Mask, Mask]:
        factors = np.ones(len(block.shift))
        pick: ColumnPicker = block.plain_columns
        if not scaling.is_plain or (products := block.plain_products(weightings)) is None:
            values = block.filled(whole)
            factors, products, pick = (scaling.factors(block, values, whole), weightings @ values, values.T.__getitem__)
        means, is_numeric = block.shift + products[0], columns.spec.is_numeric[block.inputs]
        varies = products.any(axis=0) & is_numeric
        if not varies.all():
            doubtful = pick(np.flatnonzero(~varies))
            varies[~varies] = (doubtful != doubtful[:, :1] * columns.fit_intercept).any(axis=1)
        return (means, (products[1:] * (factors**2 * varies)).T, (factors > 0) & (is_numeric | (means > 0)), varies)

    means, coefficients, is_used, varies = map(
        np.concatenate, zip(*columns.map(of_block, "finishing", scaling.least_width), strict=True)
    )
    return np.append(means, columns.target_means(whole)), coefficients, is_used, varies
