"""Standard errors that trust no model of the noise, for any model that is linear in its inputs.

With H the Hessian of the loss and g the gradient of one row's loss, the coefficients have the covariance

    H⁻¹ (Σ g gᵀ) H⁻¹,

which is the sandwich of Huber (1967) and White (1980). For clusters, g is the sum over a cluster's rows (Liang and
Zeger, 1986). A row's g is its inputs times its *score*, the derivative of its weighted loss by the linear predictor,
and its weight in H is its *curvature*, the second derivative. Models differ in these two alone.

H⁻¹ is a diagonal plus a part of low rank, so no square of the largest feature's categories is ever made. Robust
errors take one pass. Clustered ones take a second, and memory for each cluster's numeric features and for each category
that it has. Ill-conditioned features add up to two passes.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from mmapmatrix._base import Floats, Indices, Mask, counted, listed, require, require_memory
from mmapmatrix._base.threads import stop_if_abandoned
from mmapmatrix._models.algebra import has_eigenvalues_above
from mmapmatrix._models.design import CodedEncoder, CodedRows, Design, DesignRows, reduce_batches
from mmapmatrix._models.gram import Gram, Hessian, Inverse, require_room_for_gram
from mmapmatrix._native import kernels
from mmapmatrix._table.products import gram_of, run
from mmapmatrix._view.reduce import Run, scan
from mmapmatrix._view.sorted_groups import SortedGroups
from mmapmatrix._view.view import row_number

Derivatives = Callable[[CodedRows, Floats], tuple[Floats, Floats]]
"""Gives the scores and the curvatures of some rows, from their linear predictors.

Predictors and scores have a column for each output. Curvatures are one for each row where the outputs are fitted apart,
and rows × outputs × outputs where they are fitted together.
"""

_LEVEL = 0.95
_MOST_PASSES = 3
_SAFE_EIGENVALUE = 1e-5  # of the numbers at unit length; below it, the rows are read again in a better basis
_CHUNK_CELLS = 1 << 21
_BYTES_A_PAIR = 80  # of a cluster and a level, while they are sorted
_FEWER_GROUPS = "choose groups that are fewer and larger"
_SAME_ROWS = "give summary the matrix that fit was given, and any y or sample_weight that it was given as values"


@dataclass(frozen=True)
class Fitted:
    """What the sandwich needs of a model."""

    estimates: Floats
    """A row for each output, of the intercept and then the coefficients."""
    is_free: Mask
    """Which of the estimates were fitted, and not fixed at 0."""
    rank: int | None
    """How many of an output's are independent, if the fit has found that more exactly than a Hessian can."""
    rows: int
    derivatives: Derivatives


def sandwich_errors(
    encoder: CodedEncoder, fitted: Fitted, groups: SortedGroups | None, progress: bool | None
) -> tuple[Floats, int]:
    """The standard error of each estimate, and their degrees of freedom. The encoder has the training rows.

    They are HC1, or with `groups` CR1, whose corrections for a finite sample are those of statsmodels and Stata.
    """
    sandwich, variances = _Sandwich(encoder, fitted, progress), np.full(fitted.estimates.shape, np.nan)
    sums = sandwich.summed(with_meat=groups is None)
    clusters = None if groups is None else sandwich.clusters(groups)
    freedom = 0
    for outputs, inverse in sandwich.inverses(sums):
        bread, freedom = sandwich.bread(inverse, len(outputs)), sums.rows - inverse.rank
        if clusters is None:
            found, correction = bread.around(sandwich.matrix(sums.meat, outputs)), float(sums.rows)
        else:
            found = clusters.variances(bread, outputs, sandwich.design)
            correction = (sums.rows - 1) * clusters.count / (clusters.count - 1)
        variances[outputs] = np.maximum(found, 0).reshape(len(outputs), -1) * (
            correction / freedom if freedom else np.nan
        )
    if clusters is not None:
        variances[:, clusters.unknowable(sandwich.design)] = np.nan
    return np.sqrt(variances), freedom if clusters is None else clusters.count - 1


@dataclass
class _Sums:
    """The sums over the rows. The Gram matrices go by pairs of outputs, but a Hessian that all share has no key."""

    gradient: Floats
    rows_with_target: int = 0
    rows: int = 0
    hessian: dict[tuple[int, ...], Gram] = field(default_factory=dict)
    meat: dict[tuple[int, ...], Gram] = field(default_factory=dict)
    squares: Any = 0.0
    """For each output, the sums of score², of curvature, and of curvature × linear predictor²."""

    def merge(self, other: _Sums) -> _Sums:
        self.gradient += other.gradient
        self.rows_with_target += other.rows_with_target
        self.rows += other.rows
        self.squares = self.squares + other.squares
        for ours, theirs in ((self.hessian, other.hessian), (self.meat, other.meat)):
            ours |= {key: ours[key].merge(gram) if key in ours else gram for key, gram in theirs.items()}
        return self


@dataclass(frozen=True)
class _Bread:
    """How a gradient g moves the estimates: by  diagonal * g + left @ right.T @ g."""

    diagonal: Floats
    left: Floats
    right: Floats

    def around(self, meat: Hessian) -> Floats:
        across = meat.times(self.right)
        return self.variances(meat.diagonal(), across, self.right.T @ across)

    def variances(self, squares: Floats, across: Floats, among: Floats) -> Floats:
        """The sandwich's diagonal. With h = right.T @ g, the arguments are the sums of g², g hᵀ and h hᵀ."""
        of_low_rank = 2 * self.diagonal[:, np.newaxis] * across + self.left @ among
        return np.asarray(np.square(self.diagonal) * squares + (of_low_rank * self.left).sum(axis=1))


class _Sandwich:
    def __init__(self, encoder: CodedEncoder, fitted: Fitted, progress: bool | None) -> None:
        spec, self._encoder, self._fitted, self._progress = encoder.spec, encoder, fitted, progress
        assert spec.fill is not None
        self._outputs = np.flatnonzero(fitted.is_free.any(axis=1)).tolist()  # a reference class has no estimates
        require_room_for_gram(spec, kept=4 * len(self._outputs))
        self.design = Design(spec, spec.fill, centred=bool(fitted.is_free[:, 0].any()))
        self._plain = Design(spec, spec.fill, centred=False)
        self._centred = fitted.estimates.T.copy()
        self._centred[0] += self.design.shift @ self._centred[1 + self.design.layout.numeric]
        """The estimates for the design's shifted numbers, with a column for each output."""
        self._turn: Floats | None = None
        """What the numbers are multiplied by, so that they are nearly orthogonal."""

    def summed(self, with_meat: bool) -> _Sums:
        """One pass over the rows, or more where the numbers are ill conditioned."""
        layout = self.design.layout

        def add_to(grams: dict[tuple[int, ...], Gram], key: tuple[int, ...], x: DesignRows, weights: Floats) -> None:
            if key not in grams:
                grams[key] = Gram(layout)
            grams[key].add(x, weights)

        def add(total: _Sums, batch: CodedRows, first: int) -> None:
            total.rows_with_target += int(np.count_nonzero(batch.has_target))
            if not len(batch := batch.only(batch.has_weight)):
                return
            x, linear, scores, curvatures = self._terms(batch)
            pairs = [(at, at) for at in self._outputs]
            if curvatures.ndim == 1:
                add_to(total.hessian, (), x, curvatures)
                own = np.broadcast_to(curvatures[:, np.newaxis], scores.shape)
            else:
                pairs, own = (
                    list(itertools.combinations_with_replacement(self._outputs, 2)),
                    curvatures.diagonal(0, 1, 2),
                )
                for one, other in pairs:
                    add_to(total.hessian, (one, other), x, curvatures[:, one, other])
            for one, other in pairs if with_meat else ():
                add_to(total.meat, (one, other), x, scores[:, one] * scores[:, other])
            squares = np.array([each.sum(axis=0) for each in (np.square(scores), own, own * np.square(linear))])
            total.merge(_Sums(x.transposed_times(scores), 0, len(batch), squares=squares))

        def start() -> _Sums:
            return _Sums(np.zeros(self._centred.shape))

        cells = 2 * len(self._outputs) * Gram.cells(layout)
        for passes in itertools.count(1):
            sums = reduce_batches(
                self._encoder, start, add, _Sums.merge, "summarizing", cells=cells, progress=self._progress
            )
            if sums.rows_with_target != self._fitted.rows or not sums.rows:
                raise ValueError(
                    f"the model was fitted on {counted(self._fitted.rows, 'row')}, and this matrix has "
                    f"{sums.rows and sums.rows_with_target:,} with a target; {_SAME_ROWS}"
                )
            if passes == _MOST_PASSES or not (self._improves_shift(sums) or self._improves_turn(sums)):
                break
        return sums

    def inverses(self, sums: _Sums) -> Iterator[tuple[list[int], Inverse]]:
        """Each set of outputs that were fitted together, with the inverse of their Hessian."""
        is_free, shared = self._fitted.is_free, sums.hessian.get(())
        sets = [self._outputs] if shared is None else [[at] for at in self._outputs]
        hessian = self.matrix(sums.hessian, self._outputs) if shared is None else self.design.hessian(shared)
        inverse = hessian.inverse(0.0, is_free[sets[0]].ravel(), self._fitted.rank)
        for outputs in sets:
            # At the minimum, a Newton step gains nothing beside the noise, the fit's tolerance and rounding errors.
            gradient, (scores, curvature, linear) = (
                sums.gradient.T[outputs].ravel(),
                sums.squares[:, outputs].sum(axis=1),
            )
            if gradient @ inverse.times(gradient) > (1e-3 + 1e-9 * sums.rows) * scores / curvature + 1e-14 * linear:
                raise ValueError(f"the model is not the best fit of these rows and weights; {_SAME_ROWS}")
            yield outputs, inverse

    def matrix(self, grams: dict[tuple[int, ...], Gram], outputs: list[int]) -> Hessian:
        """The Gram matrices of some outputs, as one."""
        if len(outputs) == 1:
            return self.design.hessian(grams[outputs[0], outputs[0]])
        size = len(outputs) * len(self._centred)
        require_memory(8 * 8 * size**2, f"the errors of {size:,} coefficients", "choose fewer features or classes")
        blocks = {pair: self.design.hessian(gram).dense() for pair, gram in grams.items()}
        return Hessian.of_dense(np.block([[blocks[min(a, b), max(a, b)] for b in outputs] for a in outputs]))

    def bread(self, inverse: Inverse, outputs: int) -> _Bread:
        diagonal, right, signs = inverse.parts()
        left, numeric = right * signs, 1 + self.design.layout.numeric
        for own in np.split(left, outputs):
            if self._turn is not None:
                own[numeric] = self._turn @ own[numeric]
            own[:] = self.design.uncentred(own)
        return _Bread(diagonal, left, right)

    def clusters(self, groups: SortedGroups) -> _Clusters:
        """One more pass, for each group's gradient."""
        clusters = _Clusters(len(groups), self.design, len(self._fitted.estimates))

        def gradients(some: Run) -> tuple[Indices, Floats, _Pairs] | None:
            batch = self._encoder.read(some)
            numbers = groups.numbers_between(some.start, some.start + len(some))
            for at in np.flatnonzero((numbers < 0) & batch.has_weight)[:1].tolist():
                raise ValueError(
                    f"row {row_number(some, at):,} is in no group, as it misses {listed(groups.names)}; "
                    "leave such rows out of the fit with filter, or give them a group with assign"
                )
            if not len(numbers := numbers[batch.has_weight]):
                return None
            x, _, scores, _ = self._terms(batch.only(batch.has_weight))
            return clusters.of_rows(numbers, x, scores)

        options = self._encoder.scan_options()
        with closing(
            scan(self._encoder.view, gradients, doing="clustering", progress=self._progress, **options)
        ) as runs:
            for found in filter(None, runs):
                clusters.add(*found)
        if clusters.count < 2:
            raise ValueError(f"errors by groups need at least two, and all rows have the same {listed(groups.names)}")
        return clusters

    def _terms(self, batch: CodedRows) -> tuple[DesignRows, Floats, Floats, Floats]:
        """The rows' inputs in the present basis, and their linear predictors, scores and curvatures."""
        x = self.design.rows(batch)
        linear = x.times(self._centred)
        if self._turn is not None:
            x = DesignRows(self._plain, x.filled @ self._turn, batch.levels)
        return x, linear, *self._fitted.derivatives(batch, linear)

    def _improves_shift(self, sums: _Sums) -> bool:
        """Centre the numbers by the curvatures, if an outlier with none has drawn a mean far from the other rows."""
        products = next(iter(sums.hessian.values())).products
        offsets = products[0, 1:] / products[0, 0]
        is_far = offsets * products[0, 1:] > (1 - _SAFE_EIGENVALUE) * products.diagonal()[1:]
        is_free, numeric = self._fitted.is_free[self._outputs[0]], 1 + self.design.layout.numeric
        if self._turn is not None or not is_free[0] or not (is_far & is_free[numeric]).any():
            return False
        self.design.shift = self.design.shift + offsets
        self._centred[0] = self._fitted.estimates[:, 0] + self.design.shift @ self._centred[numeric]
        return True

    def _improves_turn(self, sums: _Sums) -> bool:
        """Turn independent but ill-conditioned numbers to their eigenvectors. False if there is no need or no way."""
        is_free, numeric = self._fitted.is_free[self._outputs[0]], self.design.layout.numeric
        if self._fitted.rank != np.count_nonzero(is_free):
            return False
        free = np.flatnonzero(is_free[1 + numeric])
        products = sums.hessian[()].blocks()[1][np.ix_(1 + free, 1 + free)]
        sizes = np.sqrt(products.diagonal())
        if not sizes.all() or run(has_eigenvalues_above, scaled := products / np.outer(sizes, sizes), _SAFE_EIGENVALUE):
            return False
        turn = np.eye(len(numeric))
        turn[np.ix_(free, free)] = run(np.linalg.eigh, scaled)[1] / sizes[:, np.newaxis]
        self._turn = turn if self._turn is None else self._turn @ turn
        return True


@dataclass(frozen=True)
class _Pairs:
    """The sums of the scores for each pair of a cluster and a level that occurs."""

    keys: Indices
    """The cluster times the number of levels, plus the level. They rise."""
    sums: Floats

    @classmethod
    def of(cls, keys: Indices, scores: Floats) -> _Pairs:
        distinct, places = np.unique(keys, return_inverse=True)
        return cls(distinct, _sums_by(places, len(distinct), scores))


class _Clusters:
    """Each cluster's gradient: whole for the intercept and the numbers, and as pairs for the levels."""

    def __init__(self, count: int, design: Design, outputs: int) -> None:
        self._levels, columns = design.layout.level_count, 1 + len(design.layout.numeric)
        require_memory(8 * count * outputs * columns, f"errors by {count:,} groups", _FEWER_GROUPS)
        self._dense, self._has_rows = np.zeros((count, outputs, columns)), np.zeros(count, bool)
        self._pairs: list[_Pairs] = []

    @property
    def count(self) -> int:
        return int(np.count_nonzero(self._has_rows))

    def of_rows(self, clusters: Indices, x: DesignRows, scores: Floats) -> tuple[Indices, Floats, _Pairs]:
        """What `add` takes for some rows. It runs on any thread."""
        distinct, places = np.unique(clusters, return_inverse=True)
        dense = np.empty((len(distinct), *self._dense.shape[1:]))
        dense[:, :, 0] = _sums_by(places, len(distinct), scores)
        for at, own in enumerate(scores.T):
            dense[:, at, 1:] = _sums_by(places, len(distinct), x.filled, own)
        keys = (clusters[:, np.newaxis] * self._levels + x.levels).ravel()
        return distinct, dense, _Pairs.of(keys, np.repeat(scores, x.levels.shape[1], axis=0))

    def add(self, clusters: Indices, dense: Floats, pairs: _Pairs) -> None:
        self._dense[clusters] += dense
        self._has_rows[clusters] = True
        self._pairs.append(pairs)
        if sum(len(each.keys) for each in self._pairs) >= 2 * len(self._pairs[0].keys):  # so each is sorted a few times
            self._combined()

    def unknowable(self, design: Design) -> Mask:
        """The estimates of which the clusters can tell no error.

        Where each category of a feature lies within one cluster, its coefficient takes up that cluster's noise and
        leaves a gradient of 0. So does the intercept, which is that of the reference.
        """
        counts = np.bincount(self._combined().keys % max(self._levels, 1), minlength=self._levels)
        is_unknowable = np.zeros(1 + design.layout.width, bool)
        for inputs, levels in zip(design.layout.inputs, design.layout.levels, strict=True):
            if counts[levels][:-1].max(initial=0) == 1:
                is_unknowable[0] = is_unknowable[1:][inputs] = True
        return is_unknowable

    def _combined(self) -> _Pairs:
        if len(parts := self._pairs) > 1:
            size = sum(_BYTES_A_PAIR * len(each.keys) + 2 * each.sums.nbytes for each in parts)
            require_memory(size, f"errors by {len(self._dense):,} groups", _FEWER_GROUPS)
            keys, sums = np.concatenate([each.keys for each in parts]), np.vstack([each.sums for each in parts])
            self._pairs = [_Pairs.of(keys, sums)]
        return self._pairs[0]

    def variances(self, bread: _Bread, outputs: list[int], design: Design) -> Floats:
        layout, pairs, rank = design.layout, self._combined(), bread.right.shape[1]
        clusters, levels = np.divmod(pairs.keys, max(self._levels, 1))
        rights = [
            (own[np.append(0, 1 + layout.numeric)], layout.by_level(own[1:], design.means))
            for own in np.split(bread.right, len(outputs))
        ]
        # The largest feature's missing value moves each category by its share, which is one more column of low rank.
        group, missing = slice(1 + layout.largest.start, 1 + layout.largest.stop), layout.largest_levels - 1
        leaning = np.zeros(len(bread.diagonal))
        leaning[group] = bread.diagonal[group] * design.means[layout.largest]
        among, by_level = np.zeros((rank + 1, rank + 1)), np.zeros((self._levels, rank + 1))
        for some, held in _chunks(clusters, len(self._dense), max(_CHUNK_CELLS // rank, 1)):
            stop_if_abandoned()
            places, moves = clusters[held] - some.start, np.zeros((some.stop - some.start, rank + 1))
            for at, (of_dense, of_levels) in zip(outputs, rights, strict=True):
                moves[:, :rank] += self._dense[some, at] @ of_dense
                moves[:, :rank] += _sums_by(places, len(moves), of_levels[levels[held]], pairs.sums[held, at])
            sums = pairs.sums[held, outputs[0]].copy()  # outputs that are fitted together have no diagonal part
            moves[places[levels[held] == missing], rank] = sums[levels[held] == missing]
            among += gram_of(moves)
            if len(places):
                kernels.add_level_sums(levels[held, np.newaxis].astype(np.int32), moves[places], sums, by_level)
        squares, across = np.zeros(len(leaning)), np.zeros((len(leaning), rank + 1))
        squares[group] = np.bincount(levels, np.square(pairs.sums[:, outputs[0]]), self._levels)[:missing]
        across[group] = by_level[:missing]
        return _Bread(bread.diagonal, np.column_stack([bread.left, leaning]), bread.right).variances(
            squares, across, among
        )


def _chunks(clusters: Indices, count: int, size: int) -> Iterator[tuple[slice, slice]]:
    """Consecutive clusters and their pairs, about `size` of either at a time. `clusters` has that of each pair."""
    edges = np.union1d(np.append(np.arange(0, count, size), count), clusters[::size])
    for ends, held in zip(itertools.pairwise(edges), itertools.pairwise(np.searchsorted(clusters, edges)), strict=True):
        yield slice(*ends), slice(*held)


def _sums_by(places: Indices, count: int, values: Floats, weights: Floats | None = None) -> Floats:
    """The weighted sum of the rows of `values` at each of `count` places."""
    sums = np.zeros((count, values.shape[1]))
    if values.size:
        weights = np.ones(len(values)) if weights is None else np.ascontiguousarray(weights)
        kernels.add_level_sums(places[:, np.newaxis].astype(np.int32), np.ascontiguousarray(values), weights, sums)
    return sums


def coefficient_table(
    estimates: Floats, errors: Floats, freedom: int | None, names: Sequence[str], outputs: Sequence[Any] | None
) -> Any:
    """The DataFrame of estimates and their t tests, or z tests where there is no `freedom`.

    The arrays have a row for each output and a column for each name.
    """
    pandas, special = require("pandas", "notebook"), require("scipy.special", "notebook")
    estimates, errors, upper = estimates.ravel(), errors.ravel(), (1 + _LEVEL) / 2
    with np.errstate(divide="ignore", invalid="ignore"):  # an exact fit has no error
        ratios = estimates / errors
    if freedom is None:
        tests, margins = {"z": ratios, "p": 2 * special.ndtr(-np.abs(ratios))}, special.ndtri(upper) * errors
    else:
        tests = {"t": ratios, "p": 2 * special.stdtr(freedom, -np.abs(ratios))}
        margins = special.stdtrit(freedom, upper) * errors
    columns = {"coef": estimates, "stderr": errors, **tests, "lower": estimates - margins, "upper": estimates + margins}
    return pandas.DataFrame(columns, names if outputs is None else pandas.MultiIndex.from_product([outputs, names]))
