"""The sufficient statistics of linear models that have categories: a `Gram` for each part of the rows.

Its dense columns are [1, X, Y, indicators], where the indicators mark gaps as in `statistics.py`. Products lose digits
where those columns nearly depend on each other or on the categories. The rows are then read again, less the effects of
their categories and turned to the eigenvectors that the last pass found, so that the columns are nearly orthogonal.
That is the idea of CholeskyQR2 (Fukaya, Nakatsukasa, Yanagisawa and Yamamoto, 2014), and is as accurate as QR.
"""

from __future__ import annotations

import functools
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mmapmatrix._base import Array, Floats, Indices, cached_property
from mmapmatrix._load.encoder import refuse_infinity
from mmapmatrix._models.algebra import has_eigenvalues_above, norms
from mmapmatrix._models.cluster import Cluster
from mmapmatrix._models.design import TILE_CELLS, CodedEncoder, CodedRows, numeric_names, reduce_batches
from mmapmatrix._models.examples import CANNOT_SUBTRACT, Examples
from mmapmatrix._models.gram import NULL_EIGENVALUE, Gram, Layout, inverse_root
from mmapmatrix._models.grouped import GroupedFactor
from mmapmatrix._models.moments import measure_examples
from mmapmatrix._models.statistics import PartStatistics, rows_by_part
from mmapmatrix._native import kernels
from mmapmatrix._table.products import gram_of, run, zero_tile
from mmapmatrix._view.splits import Folding

_SHIFT_ROWS = 255
_MOST_PASSES = 3  # each pass resolves seven more digits
_SAFE_EIGENVALUE = 1e-5  # of the dense columns, at unit length and less what the categories explain
_NEGLIGIBLE = 1e-9  # of the columns as stored; what products get wrong of so little is below their rounding errors
_CONSTANT = 1e-11  # of a column's length, what is left of a constant when its mean is taken off
_SAFE_TO_SQUARE = 1e100
_MOST_INDICATORS = 16  # for more features with gaps, a scan for their means costs less


@dataclass(frozen=True, eq=False)
class _Step:
    """A change of the dense columns V, but for the ones, into  (V − effects[levels]) @ turn."""

    effects: Floats
    turn: Floats
    back: Floats
    """The inverse of `turn`."""
    lengths: Floats
    """The length of each column of V."""


@dataclass(frozen=True, eq=False)
class _Basis:
    """How rows become the dense columns: the numbers and targets less `shift`, in `units`, and then by `steps`."""

    layout: Layout
    shift: Floats
    units: Floats
    marks_gaps: bool = True
    """False if the shift has the very means that fill the gaps."""
    gaps: tuple[int, ...] = ()
    """The numbers that are known to have gaps, rising."""
    steps: tuple[_Step, ...] = ()

    @classmethod
    def of(cls, encoder: CodedEncoder, may_measure: bool, progress: bool | None) -> _Basis:
        """The basis that the first rows suggest. A poor one only costs a pass."""
        first, layout = encoder.read(encoder.view.select(slice(_SHIFT_ROWS))), encoder.layout
        values = np.hstack([first.numbers, first.targets])[first.has_weight].astype(np.float64)
        values = np.sort(np.where(np.isfinite(values), values, np.nan), axis=0)
        counts = np.count_nonzero(~np.isnan(values), axis=0)
        shift = np.nan_to_num(values[counts // 2, np.arange(len(counts))]) if len(values) else np.zeros(len(counts))
        sizes = np.abs(np.nan_to_num(values)).max(axis=0, initial=0)
        units = np.where((sizes > _SAFE_TO_SQUARE) | (sizes > 0) & (sizes < 1 / _SAFE_TO_SQUARE), sizes, 1)
        if may_measure and np.count_nonzero(counts < len(values)) > _MOST_INDICATORS:
            shift[: len(layout.numeric)] = np.nan_to_num(measure_examples(encoder, progress).stats.mean[layout.numeric])
            return cls(layout, shift, units, marks_gaps=False)
        return cls(layout, shift, units)

    @property
    def places(self) -> Indices:
        """Where the numbers and the targets are among all inputs and targets."""
        numeric = self.layout.numeric
        return np.append(numeric, self.layout.width + np.arange(len(self.shift) - len(numeric)))

    def tiles(self, batch: CodedRows, rows: Indices, gaps: tuple[int, ...]) -> Iterator[tuple[Floats, Array]]:
        """Some rows, as `Gram.add_tiles` takes them."""
        numbers, marks, columns = batch.numbers.shape[1], 1 + len(self.shift), 1 + len(self.shift) + len(gaps)
        step = max(TILE_CELLS // max(columns, kernels.GRAM_STEP), 2 * columns)
        buffer, (fills, centres) = zero_tile(min(step, len(rows)), columns), np.split(self.shift, [numbers])
        for some in np.split(rows, range(step, len(rows), step)):
            tile, levels = buffer[: len(some)], batch.levels.take(some, axis=0)
            scales = None if batch.weights is None else np.sqrt(batch.weights[some])
            tile[:, 0] = 1 if scales is None else scales
            if not (
                kernels.stage(batch.numbers, some, fills, fills, scales, tile[:, 1 : 1 + numbers])
                and kernels.stage(batch.targets, some, centres, None, scales, tile[:, 1 + numbers : marks])
            ):
                raise ValueError(CANNOT_SUBTRACT)
            if (self.units != 1).any():
                tile[:, 1:marks] /= self.units
            if gaps:
                tile[:, marks:columns] = np.isnan(batch.numbers[np.ix_(some, np.array(gaps))]) * tile[:, :1]
            for each in self.steps:
                effects = sum(each.effects.take(own, axis=0) for own in levels.T)
                tile[:, 1:columns] = (tile[:, 1:columns] - effects * tile[:, :1]) @ each.turn
            yield tile, levels


@dataclass(eq=False)
class CodedStatistics:
    basis: _Basis
    rows: int
    gaps: tuple[int, ...]
    """The numbers that have an indicator."""
    gram: Gram

    @classmethod
    def empty(cls, basis: _Basis, gaps: tuple[int, ...]) -> CodedStatistics:
        return cls(basis, 0, gaps, Gram(basis.layout, 1 + len(basis.shift) + len(gaps)))

    @property
    def nbytes(self) -> int:
        return self.gram.products.nbytes + self.gram.sums.nbytes + self.gram.pairs.nbytes

    def add(self, batch: CodedRows, rows: Indices, gaps: tuple[int, ...]) -> None:
        """Add some rows, in which no other numbers than `gaps` are missing."""
        self._mark(gaps)
        self.gram.add_tiles(self.basis.tiles(batch, rows, self.gaps))
        self.rows += len(rows)

    def merged(self, other: CodedStatistics) -> CodedStatistics:
        gaps = tuple(sorted({*self.gaps, *other.gaps}))
        total = CodedStatistics.empty(self.basis, gaps)
        total.gram.merge(self._gram_for(gaps)).merge(other._gram_for(gaps))
        total.rows = self.rows + other.rows
        return total

    def _mark(self, gaps: tuple[int, ...]) -> None:
        gaps = tuple(sorted({*self.gaps, *gaps}))
        self.gram, self.gaps = self._gram_for(gaps), gaps

    def _gram_for(self, gaps: tuple[int, ...]) -> Gram:
        """Our Gram matrix, with columns of zeros for further indicators."""
        if gaps == self.gaps:
            return self.gram
        marks, gram = 1 + len(self.basis.shift), CodedStatistics.empty(self.basis, gaps).gram
        ours = np.append(np.arange(marks), marks + np.searchsorted(gaps, self.gaps))
        gram.products[np.ix_(ours, ours)], gram.sums[:, ours] = self.gram.products, self.gram.sums
        gram.pairs = self.gram.pairs
        return gram

    @cached_property
    def _elimination(self) -> _Elimination:
        return _Elimination(self.gram, self.basis.layout)

    def better_basis(self) -> _Basis | None:
        """A basis in which another pass would be more accurate, or None if this one is safe."""
        basis, found = self.basis, self._elimination
        lengths = np.sqrt(self.gram.products.diagonal()[1:])
        if basis.steps:
            back = functools.reduce(np.matmul, [step.back for step in reversed(basis.steps)])
            stored = basis.steps[0].lengths
            watched = np.eye(len(lengths))[:, lengths * norms((back / np.where(stored, stored, 1)).T) > _NEGLIGIBLE]
        else:  # the indicators may depend on each other, as only the filled columns count
            watched = self._filling(self._mean_offsets(self.gram.products[0, 1:], self.gram.products[0, 0]))
        sizes = lengths @ np.abs(watched)
        watched = watched[:, sizes > 0] / sizes[sizes > 0]
        if run(has_eigenvalues_above, watched.T @ found.unexplained @ watched, _SAFE_EIGENVALUE):
            return None
        live, (_, vectors) = np.ix_(lengths > 0, lengths > 0), _spectrum(found.unexplained, lengths)
        turn, back, sizes = np.eye(len(lengths)), np.eye(len(lengths)), lengths[lengths > 0]
        turn[live], back[live] = vectors / sizes[:, np.newaxis], vectors.T * sizes
        return replace(basis, gaps=self.gaps, steps=(*basis.steps, _Step(found.effects(), turn, back, lengths)))

    def filled(self, means: Floats | None = None) -> GroupedFactor:
        """The factor with each gap filled from `means`: by default with the input's mean here, or 0 if it has none."""
        basis, layout, weights = self.basis, self.basis.layout, self._elimination.weights
        (dense, later), levels, is_training = self._unturned(), len(weights), means is None
        if means is None:
            offsets = self._mean_offsets(weights @ dense[:levels], weights.sum())
            means = self._means(basis.shift + offsets * basis.units)
        else:
            offsets = (means[basis.places] - basis.shift) / basis.units
        filling = self._filling(offsets) * ~np.isnan(offsets)
        dense = dense @ filling
        dense[:levels] -= np.nan_to_num(offsets)
        if is_training:
            # A column may be constant in these rows alone, and its rounding errors must not pass for values.
            root = np.sqrt(weights.sum())
            spreads = np.hypot(norms(dense[levels:]), norms(dense[:levels] * np.sqrt(weights)[:, np.newaxis]))
            noise = _CONSTANT * root * np.abs(np.nan_to_num(offsets))
            if basis.steps:
                noise += _CONSTANT / 100 * basis.steps[0].lengths[: len(offsets)]
            dense[:, spreads <= noise] = 0
            means[basis.places] *= np.abs(means[basis.places]) / basis.units * root > noise

        numbers, targets = np.hsplit(dense * basis.units, [len(layout.numeric)])
        categories, shares = layout.by_category(later.T, means, 1).T, means[layout.others[len(layout.numeric) :]]
        categories[:levels] -= shares
        categories[:, is_training & (shares == 1)] = 0
        table = np.hstack([numbers, categories, targets])
        return GroupedFactor(self.rows, layout, means, weights, table[:levels], table[levels:])

    def _unturned(self) -> tuple[Floats, Floats]:
        """A row of means for each level of the largest feature, and then the rows of the factor within those levels.

        One array has the dense columns but the ones, as they were before any step, and one has the later levels.
        """
        found, levels = self._elimination, len(self._elimination.weights)
        _, dense, later = np.hsplit(np.vstack([found.level_means, found.within()]), [1, len(self.gram.products)])
        for step in reversed(self.basis.steps):
            dense = dense @ step.back + later @ step.effects[levels:]
            dense[:levels] += step.effects[:levels]
        return dense, later

    def _means(self, of_dense: Floats) -> Floats:
        """The means of all inputs and targets, given those of the numbers and targets."""
        layout = self.basis.layout
        means = np.empty(layout.width + len(of_dense) - len(layout.numeric))
        means[self.basis.places] = np.nan_to_num(of_dense)
        for inputs, levels in zip(layout.inputs, layout.levels, strict=True):
            counts = self.gram.sums[levels, 0][:-1]
            means[inputs] = counts / (counts.sum() or 1)
        return means

    def _mean_offsets(self, sums: Floats, weight: float) -> Floats:
        """How far each mean is from the shift, given the sums of the dense columns. NaN for a column with no value."""
        count = len(self.basis.shift)
        present = np.full(count, weight)
        present[list(self.gaps)] -= sums[count:]
        return sums[:count] / np.where(present > _CONSTANT * weight, present, np.nan)

    def _filling(self, offsets: Floats) -> Floats:
        """The matrix that makes filled numbers and targets of the dense columns."""
        identity = np.eye(len(offsets))
        return np.vstack([identity, (identity * np.nan_to_num(offsets))[list(self.gaps)]])


class _Elimination:
    """A Gram matrix, factored by blocks: the largest feature, then the later ones, and then the dense columns."""

    def __init__(self, gram: Gram, layout: Layout) -> None:
        (cross, among), dense = gram.blocks(), len(gram.products)
        self.weights, self._dense, self._lengths = cross[:, 0].copy(), dense, np.sqrt(among.diagonal())
        divisors = np.where(self.weights > 0, self.weights, 1)[:, np.newaxis]
        self.level_means = cross / divisors
        within = among - run(gram_of, cross / np.sqrt(divisors))
        within[0] = within[:, 0] = 0
        # A feature's levels add up to the ones, so one of them follows from the others.
        sizes = self._lengths[dense:].copy()
        for levels in layout.levels[1:]:
            own = sizes[levels.start - len(cross) : levels.stop - len(cross)]
            own[own.argmax()] = 0
        self._root, _ = inverse_root(within[dense:, dense:], sizes)
        self._later = self._root.T @ within[dense:]
        self.unexplained = within[1:dense, 1:dense] - gram_of(self._later[:, 1:dense])
        """The Gram matrix of the dense columns but the ones, less what all the levels explain."""

    def effects(self) -> Floats:
        """The coefficients of the levels, in a least-squares fit of each dense column but the ones."""
        later = self._root @ self._later[:, 1 : self._dense]
        return np.vstack([self.level_means[:, 1 : self._dense] - self.level_means[:, self._dense :] @ later, later])

    def within(self) -> Floats:
        """A factor of the dense columns and the later levels, less their means in each level of the largest feature."""
        lengths = self._lengths[1 : self._dense]
        values, vectors = _spectrum(self.unexplained, lengths)
        is_real = values > NULL_EIGENVALUE
        rows = np.zeros((np.count_nonzero(is_real), len(self._lengths)))
        rows[:, 1 + np.flatnonzero(lengths)] = (vectors[:, is_real] * np.sqrt(values[is_real])).T * lengths[lengths > 0]
        return np.vstack([self._later, rows])


def _spectrum(products: Floats, lengths: Floats) -> tuple[Floats, Floats]:
    """The eigenvalues and eigenvectors of the products of those columns that have a length, each divided by it."""
    sizes = lengths[lengths > 0]
    return run(np.linalg.eigh, products[np.ix_(lengths > 0, lengths > 0)] / np.outer(sizes, sizes))


CodedParts = PartStatistics[CodedStatistics, GroupedFactor]


def summarize_coded(examples: Examples, folding: Folding, client: Any, progress: bool | None) -> CodedParts:
    """The statistics of all the rows. That takes one pass, or up to three for nearly dependent columns."""
    encoder = CodedEncoder(examples.view, examples.spec)
    basis: _Basis | None = _Basis.of(encoder, client is None and not len(folding), progress)
    with nullcontext() if client is None else Cluster(client, examples.view, examples, folding) as cluster:
        while basis is not None:
            if cluster is None:
                found = _summarize(examples, folding, basis=basis, progress=progress)
            else:
                found = cluster.reduce(
                    functools.partial(_summarize, basis=basis), PartStatistics.merge, "fitting", progress
                )
            is_last = not found.parts or len(basis.steps) + 1 == _MOST_PASSES
            basis = None if is_last else found.of_all_parts(folding).better_basis()
    return found


def _summarize(
    examples: Examples, folding: Folding, basis: _Basis, progress: bool | None = False, share: range | None = None
) -> CodedParts:
    """One pass over all the rows, or over one `share` of them for a cluster's task."""
    encoder, parts = CodedEncoder(examples.view, examples.spec), folding.trains.shape[1]
    offset = 0 if share is None else share.start
    view = examples.view if share is None else examples.view.select(slice(offset, share.stop))

    def add(total: CodedParts, batch: CodedRows, first: int) -> None:
        rows = np.flatnonzero(batch.has_weight)
        gaps: tuple[int, ...] = ()
        if not np.isfinite(batch.numbers).all():
            refuse_infinity(np.isinf(numbers := batch.numbers[rows]), numeric_names(examples.spec))
            gaps = tuple(np.flatnonzero(np.isnan(numbers).any(axis=0) & basis.marks_gaps).tolist())
        start = offset + first
        homes = folding.partition.parts_between(start, start + len(batch))[rows] if parts > 1 else None
        for part, some in rows_by_part(rows, homes):
            if part not in total.parts:
                total.parts[part] = CodedStatistics.empty(basis, basis.gaps)
            total.parts[part].add(batch, some, gaps)
        total.rows += int(np.count_nonzero(batch.has_target))

    cells = parts * Gram.cells(encoder.layout)
    return reduce_batches(
        encoder, PartStatistics, add, PartStatistics.merge, "fitting", cells=cells, view=view, progress=progress
    )
