"""Weighted Gram matrices XᵀWX of numbers and categories, made from the codes, and the solves that they serve.

A row has one category of a feature, so that feature's own block of XᵀWX is diagonal. The largest such block is kept as
a vector and eliminated, which leaves a dense system in the other inputs alone: the Schur complement. The cost of the
largest feature thus grows with its categories, and not with their square or cube.

A *level* is a category, or a feature's missing value. Sums are kept by level, so that they serve any fill. A missing
value stands for each category's share s of the training rows, which adds a multiple of ssᵀ to the diagonal block.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from mmapmatrix._base import Array, Floats, Indices, Mask, cached_property, counted, quoted, require_memory
from mmapmatrix._base.threads import stop_if_abandoned
from mmapmatrix._load.features import Spec
from mmapmatrix._models.algebra import has_eigenvalues_above
from mmapmatrix._models.examples import CANNOT_SQUARE
from mmapmatrix._native import kernels
from mmapmatrix._table.products import column_products, gram_of, run

if TYPE_CHECKING:
    from mmapmatrix._models.design import DesignRows

NULL_EIGENVALUE = 1e-11  # at a unit diagonal; the rounding errors of sums over many rows come near it
_SQUARES_ALIVE, _STRIPS_ALIVE = 12, 8  # at the peak: arrays of others × others, and of the largest feature × others
_MOST_OTHER_LEVELS = 12_000  # a solve for so many takes minutes


@dataclass(frozen=True, eq=False)
class Layout:
    """Where a spec's inputs are among the numbers and the levels. The feature of most categories comes first."""

    width: int
    numeric: Indices
    """The inputs that are numbers."""
    features: tuple[int, ...]
    """The positions of the categorical features."""
    inputs: tuple[slice, ...]
    levels: tuple[slice, ...]
    """The levels of each of `features`: its categories, and then the missing value."""

    @classmethod
    def of(cls, spec: Spec) -> Layout:
        features = sorted(spec.one_hots, key=lambda at: spec.one_hots[at].start - spec.one_hots[at].stop)
        inputs = tuple(spec.one_hots[at] for at in features)
        edges = itertools.accumulate((group.stop - group.start + 1 for group in inputs), initial=0)
        levels = tuple(itertools.starmap(slice, itertools.pairwise(edges)))
        return cls(spec.width, np.flatnonzero(spec.is_numeric), tuple(features), inputs, levels)

    @property
    def level_count(self) -> int:
        return int(self.levels[-1].stop) if self.levels else 0

    @property
    def largest(self) -> slice:
        """The inputs of the feature that is eliminated."""
        return self.inputs[0] if self.inputs else slice(0, 0)

    @property
    def largest_levels(self) -> int:
        return int(self.levels[0].stop) if self.levels else 0

    @cached_property
    def others(self) -> Indices:
        """The inputs that are not eliminated: the numbers, and then the other categories in the order of the levels."""
        return np.concatenate([self.numeric, *(np.arange(group.start, group.stop) for group in self.inputs[1:])])

    def by_level(self, by_input: Floats, shares: Floats) -> Floats:
        """The coefficient of each level, from those of the inputs."""
        pieces = [part for at in self.inputs for part in (by_input[at], (shares[at] @ by_input[at])[np.newaxis])]
        return np.concatenate([by_input[:0], *pieces])

    def by_category(self, by_level: Floats, shares: Floats, first: int = 0) -> Floats:
        """The transpose of `by_level`: sums by level, with each missing value's shared out among its categories.

        Both the argument and the result begin with the feature at `first`, and go in the order of the levels.
        """
        pieces, done = [by_level[:0]], 0
        for group in self.inputs[first:]:
            missing = done + group.stop - group.start
            if missing < len(by_level):
                pieces.append(by_level[done:missing] + np.multiply.outer(shares[group], by_level[missing]))
            done = missing + 1
        return np.concatenate(pieces)


def gram_bytes(spec: Spec, copies: int = 1, kept: int = 0) -> int:
    """The memory to solve `copies` of a spec's Gram matrices at once, beside `kept` more."""
    layout = Layout.of(spec)
    others = 2 + len(layout.others) + len(spec.targets)
    solving = others * (_SQUARES_ALIVE * others + _STRIPS_ALIVE * layout.largest_levels)
    return 8 * (copies * solving + kept * Gram.cells(layout))


def require_room_for_gram(spec: Spec, copies: int = 1, kept: int = 0) -> None:
    """Refuse a spec whose Gram matrices cannot be solved. The arguments are those of `gram_bytes`."""
    layout = Layout.of(spec)
    what, remedy = f"an exact fit of {counted(spec.width, 'input')}", "choose fewer with features (--features)"
    if len(layout.features) > 1:
        names = [spec.features[at] for at in layout.features[:2]]
        sizes = [f"{quoted(name)} with {len(spec.categories[name]):,} categories" for name in names]
        what = f"an exact fit of {' and '.join(sizes)}" + " and others" * (len(layout.features) > 2)
        remedy = (
            "only one feature may have very many categories, so leave out the others with exclude (--exclude), "
            "merge their rare categories, or use MLPRegressor (--model mlp) or boosting"
        )
    require_memory(gram_bytes(spec, copies, kept), what, remedy)
    if layout.level_count - layout.largest_levels > _MOST_OTHER_LEVELS:
        raise ValueError(f"{what} would take too long; {remedy}")


class Gram:
    """The weighted products of some dense columns and of the levels. The first dense column is the ones."""

    def __init__(self, layout: Layout, columns: int | None = None) -> None:
        columns = 1 + len(layout.numeric) if columns is None else columns
        self.products = np.zeros((columns, columns))
        self.sums = np.zeros((layout.level_count, columns))
        """For each level, the weighted sum of each dense column."""
        self.pairs = np.zeros((layout.level_count, layout.level_count - layout.largest_levels))
        """The weight that each level shares with each level of a later feature."""

    @staticmethod
    def cells(layout: Layout) -> int:
        columns = 1 + len(layout.numeric)
        return columns**2 + layout.level_count * (columns + layout.level_count - layout.largest_levels)

    def add(self, rows: DesignRows, weights: Floats) -> None:
        """Add the rows [1, X], whose weights may have either sign."""
        self.add_tiles(rows.tiles(np.sqrt(np.maximum(weights, 0))))
        if (weights < 0).any():
            self.add_tiles(rows.tiles(np.sqrt(np.maximum(-weights, 0))), -1)

    def add_tiles(self, tiles: Iterable[tuple[Floats, Array]], sign: int = 1) -> None:
        """Add tiles from `zero_tile`, each with its levels. Their rows are times the square roots of their weights."""

        def with_levels_added() -> Iterator[Floats]:
            for tile, levels in tiles:
                stop_if_abandoned()
                if len(self.sums):
                    scales = sign * tile[:, 0]
                    kernels.add_level_sums(levels, tile, scales, self.sums)
                    if self.pairs.size:
                        kernels.add_level_pairs(levels, scales * tile[:, 0], self.pairs)
                yield tile

        with np.errstate(all="ignore"):  # whoever solves finds what overflowed
            self.products += sign * column_products(with_levels_added(), len(self.products))

    def merge(self, other: Gram) -> Gram:
        with np.errstate(all="ignore"):
            self.products += other.products
            self.sums += other.sums
            self.pairs += other.pairs
        return self

    def blocks(self) -> tuple[Floats, Floats]:
        """The products of the others, which are the dense columns and then the levels of the later features.

        The first block has those with the largest feature's levels, and the second those among themselves.
        """
        if not np.isfinite(self.products).all():
            raise ValueError(CANNOT_SQUARE)
        first = len(self.sums) - self.pairs.shape[1]
        sums, pairs = self.sums[first:], self.pairs[first:]
        among = np.block([[self.products, sums.T], [sums, pairs + pairs.T + np.diag(sums[:, 0])]])
        return np.hstack([self.sums[:first], self.pairs[:first]]), among


@dataclass(frozen=True, eq=False)
class Hessian:
    """XᵀWX for the intercept and the inputs. At the places `largest` and `others` its blocks are

    [ diag(weights) + missing · shares sharesᵀ    cross ]
    [ crossᵀ                                      among ]
    """

    largest: slice
    others: Indices
    weights: Floats
    missing: float
    shares: Floats
    cross: Floats
    among: Floats

    @classmethod
    def of(cls, gram: Gram, layout: Layout, shares: Floats) -> Hessian:
        columns, (cross, among) = len(gram.products), gram.blocks()

        def filled(block: Floats) -> Floats:
            return np.hstack([block[:, :columns], layout.by_category(block[:, columns:].T, shares, 1).T])

        weights, group = gram.sums[: layout.largest_levels, 0], layout.largest
        return cls(
            slice(1 + group.start, 1 + group.stop),
            np.concatenate([[0], 1 + layout.others]),
            weights[:-1].copy(),
            float(weights[-1:].sum()),
            shares[group],
            layout.by_category(filled(cross), shares),
            filled(filled(among).T),
        )

    @classmethod
    def of_dense(cls, square: Floats) -> Hessian:
        """Any symmetric matrix, with no block to eliminate."""
        none = np.empty(0)
        return cls(slice(0, 0), np.arange(len(square)), none, 0.0, none, square[:0], square)

    def __len__(self) -> int:
        return len(self.weights) + len(self.others)

    def joined(self, largest: Floats, others: Floats) -> Floats:
        """One array in the order of the coefficients, from its two parts."""
        whole = np.empty((len(self), *others.shape[1:]), others.dtype)
        whole[self.largest], whole[self.others] = largest, others
        return whole

    def diagonal(self) -> Floats:
        return self.joined(self.weights + self.missing * self.shares**2, self.among.diagonal())

    def times(self, vectors: Floats) -> Floats:
        largest, others = vectors[self.largest], vectors[self.others]
        own = (largest.T * self.weights).T + np.multiply.outer(self.shares, self.missing * (self.shares @ largest))
        return self.joined(own + self.cross @ others, self.cross.T @ largest + self.among @ others)

    def dense(self) -> Floats:
        own = np.diag(self.weights) + self.missing * np.outer(self.shares, self.shares)
        return self.joined(self.joined(own, self.cross.T).T, self.joined(self.cross, self.among).T)

    def complement(self, reciprocals: Floats) -> tuple[Floats, Floats]:
        """The Schur complement of the largest block, given the reciprocals of its diagonal part, and a vector c.

        That block's inverse is diag(reciprocals) − ccᵀ, by the Sherman–Morrison formula.
        """
        leaning = reciprocals * self.shares
        correction = leaning * np.sqrt(self.missing / (1 + self.missing * (self.shares @ leaning)))
        kept, along = np.flatnonzero(reciprocals), correction @ self.cross
        explained = run(gram_of, self.cross[kept] * np.sqrt(reciprocals[kept, np.newaxis]))
        return self.among - explained + np.outer(along, along), correction

    def inverse(self, l2: Floats | float, is_free: Mask, rank: int | None = None) -> Inverse:
        """The inverse of H + diag(l2) at the free places, or a generalized one if that is singular.

        `rank` is for a caller who knows better than the products can tell.
        """
        l2 = np.broadcast_to(l2, len(self))
        own = self.weights + l2[self.largest]
        reciprocals = np.divide(1, own, out=np.zeros(len(own)), where=is_free[self.largest] & (own > 0))
        complement, correction = self.complement(reciprocals)
        sizes = (np.sqrt(np.maximum(self.diagonal() + l2, 0)) * is_free)[self.others]
        wanted = None if rank is None else rank - int(np.count_nonzero(reciprocals))
        return Inverse(
            self, reciprocals, correction, *inverse_root(complement + np.diag(l2[self.others]), sizes, wanted)
        )

    def descend(self, right: Floats, l1: Floats, l2: Floats, is_free: Mask, start: Floats) -> Floats:
        """The w that minimizes  wᵀHw / 2 − rightᵀw + Σ l1 |w| + Σ l2 w² / 2,  with 0 where it is not free."""
        from mmapmatrix._models.block_descent import descend_by_blocks

        return descend_by_blocks(self, right, l1, l2, is_free, start)


def inverse_root(products: Floats, sizes: Floats, rank: int | None = None) -> tuple[Floats, Floats]:
    """A matrix R such that RRᵀ is a generalized inverse of some products, and the directions in which they vanish.

    `sizes` has the lengths that rounding errors are relative to. A column of size 0 is left out.
    """
    live = np.flatnonzero(sizes)
    scaled = products[np.ix_(live, live)] / np.outer(sizes[live], sizes[live])
    if rank in (None, len(live)) and run(has_eigenvalues_above, scaled, 100 * NULL_EIGENVALUE):
        root, null = run(np.linalg.inv, run(np.linalg.cholesky, scaled)).T, np.empty((len(live), 0))
    else:
        values, vectors = run(np.linalg.eigh, scaled)
        is_real = values > NULL_EIGENVALUE * max(values.max(initial=0), 1)
        if rank is not None:
            is_real = (values > 0) & (np.arange(len(live)) >= len(live) - rank)
        root, null = vectors[:, is_real] / np.sqrt(values[is_real]), vectors[:, ~is_real]
    directions = np.zeros((len(sizes), len(live)))
    directions[live] = np.hstack([root, null]) / sizes[live, np.newaxis]
    return directions[:, : root.shape[1]], directions[:, root.shape[1] :]


@dataclass(frozen=True, eq=False)
class Inverse:
    """The inverse of a Hessian, as a diagonal and a part of low rank."""

    hessian: Hessian
    reciprocals: Floats
    correction: Floats
    root: Floats
    """The inverse of the Schur complement is `root @ root.T`."""
    null: Floats
    """The directions in which that complement is singular."""

    @property
    def rank(self) -> int:
        return int(np.count_nonzero(self.reciprocals) + self.root.shape[1])

    @cached_property
    def is_collinear(self) -> Mask:
        if not self.null.size:
            return np.zeros(len(self.hessian), bool)
        scaled = self._extended(self.null) * np.sqrt(np.abs(self.hessian.diagonal()))[:, np.newaxis]
        involvement = np.linalg.norm(scaled, axis=1)
        return np.asarray(involvement > 1e-5 * involvement.max())

    def times(self, vectors: Floats) -> Floats:
        hessian = self.hessian
        largest = self._of_largest(vectors[hessian.largest])
        solved = self._extended(self.root @ (self.root.T @ (vectors[hessian.others] - hessian.cross.T @ largest)))
        solved[hessian.largest] += largest
        return solved

    def diagonal(self) -> Floats:
        diagonal, columns, signs = self.parts()
        return np.asarray(diagonal + np.square(columns) @ signs)

    def parts(self) -> tuple[Floats, Floats, Floats]:
        """The inverse as  diag(diagonal) + columns diag(signs) columnsᵀ."""
        zeros, joined = np.zeros(len(self.root)), self.hessian.joined
        columns = np.column_stack([self._extended(self.root), joined(self.correction, zeros)])
        return joined(self.reciprocals, zeros), columns, np.append(np.ones(self.root.shape[1]), -1.0)

    def _of_largest(self, vectors: Floats) -> Floats:
        return np.asarray(
            (vectors.T * self.reciprocals).T - np.multiply.outer(self.correction, self.correction @ vectors)
        )

    def _extended(self, others: Floats) -> Floats:
        """Changes of the other coefficients, with those of the largest feature that best make up for them."""
        return self.hessian.joined(-self._of_largest(self.hessian.cross @ others), others)
