"""The sufficient statistics of linear models: R factors of sets of rows, which merge, and serve any fit or test.

These are for numbers alone. `coded_statistics.py` has those for a spec with categories.

What a missing value is filled with depends on the fold, so the statistics leave that open. A feature with *gaps* gets
an indicator column, which is 1 where it is missing. Adding a multiple of that column fills the gaps with any value.
"""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, nullcontext
from dataclasses import dataclass, field, replace
from typing import Any, Generic, Protocol, Self, TypeVar

import numpy as np

from mmapmatrix._base import (
    Array,
    Floats,
    Indices,
    Mask,
    config,
    ordered_map,
    progress_bar,
    threads_for,
)
from mmapmatrix._base.threads import one_blas_thread, stop_if_abandoned
from mmapmatrix._load.encoder import EncodedRows, refuse_infinity
from mmapmatrix._load.features import Spec
from mmapmatrix._models.algebra import (
    Factor,
    r_factor_by_cholesky,
    r_factor_by_qr,
)
from mmapmatrix._models.design import TILE_CELLS
from mmapmatrix._models.examples import CANNOT_SUBTRACT, Examples
from mmapmatrix._models.folds import require_rows
from mmapmatrix._models.moments import measure_examples
from mmapmatrix._native import kernels
from mmapmatrix._table.moments import Moments
from mmapmatrix._table.products import as_staged, column_products, zero_tile
from mmapmatrix._view.reduce import Run, reduce
from mmapmatrix._view.splits import Folding

Result = TypeVar("Result")

_SHIFT_ROWS = 64

_NO_GAPS = np.empty(0, np.int64)


@dataclass(frozen=True)
class RowStatistics:
    rows: int
    shift: Floats
    """What was subtracted from X, and then from Y. It is near their means, so that a large mean cancels no digits."""
    r: Floats
    """The R factor of [1, indicators, X, Y] less the shift, with 0 for what is missing."""
    gaps: Indices
    """The inputs that have missing values, rising."""
    present: Floats
    """For each input, the weight of the rows that have it."""

    @classmethod
    def of(cls, batch: EncodedRows, rows: Indices, spec: Spec, means: Callable[[], Floats] | None) -> RowStatistics:
        """The statistics of one or more rows, all with targets and some weight.

        If there are `means`, they fill the gaps.
        """
        step = max(len(rows) // _SHIFT_ROWS, 1)
        sample = np.hstack([batch.inputs[rows[::step]], batch.targets[rows[::step]]]).astype(np.float64)
        with np.errstate(all="ignore"):
            shift = sample[0] + (sample - sample[0]).mean(axis=0)  # exact for a constant column
        weights = None if batch.weights is None else batch.weights[rows]
        present = np.full(spec.width, len(rows) if weights is None else weights.sum(), np.float64)
        staging = _Staging(as_staged(batch.inputs), batch.targets, rows, weights, shift)
        if (r := staging.r_factor()) is not None:
            return cls(len(rows), shift, r, _NO_GAPS, present)

        values, gaps = batch.inputs[rows], _NO_GAPS
        counts, centres, _, lowest, highest = Moments.of(values).table
        refuse_infinity(np.isinf([lowest, highest]) & (counts > 0), spec.input_names)
        if means is not None and (counts < len(rows)).any():
            staging = replace(staging, fills=means())
            shift[: spec.width] = np.where(counts > 0, centres, means())
        else:
            shift[: spec.width] = centres
            gaps = np.flatnonzero(counts < len(rows))
            staging = replace(staging, fills=centres, gaps=gaps, is_missing=np.isnan(values[:, gaps]))
            present = counts if weights is None else np.einsum("i,ij->j", weights, ~np.isnan(values))
        if (r := staging.r_factor()) is None:
            raise ValueError(CANNOT_SUBTRACT)
        return cls(len(rows), shift, r, gaps, present)

    @property
    def nbytes(self) -> int:
        return self.r.nbytes

    def merged(self, other: RowStatistics) -> RowStatistics:
        gaps, shift = (np.array(sorted({*self.gaps.tolist(), *other.gaps.tolist()}), np.int64), self.shift.copy())
        unseen = np.flatnonzero(self.present == 0)
        shift[unseen] = other.shift[unseen]
        stacked = np.vstack([self._restated(gaps, shift), other._restated(gaps, shift)])
        r = r_factor_by_qr(stacked, 1 + len(gaps) + len(self.present))
        return RowStatistics(self.rows + other.rows, shift, r, gaps, self.present + other.present)

    def filled(self, means: Floats | None = None) -> Factor:
        """The factor with each gap filled from `means`: by default with the input's mean here, or 0 if it has none."""
        if not len(self.gaps):
            return Factor(self.rows, self.shift, self.r)
        inputs, marks, shift = self.gaps, self._marks, self.shift.copy()
        r, has_any = np.delete(self.r, slice(1, 1 + len(self.gaps)), axis=1), self.present[inputs] > 0
        if means is None:
            shift[inputs] *= has_any
            offsets = r[0, 0] * r[0, 1 + inputs] / np.where(has_any, self.present[inputs], 1)
        else:
            offsets = means[inputs] - shift[inputs]
        r[:, 1 + inputs] += marks * offsets
        return Factor(self.rows, shift, r_factor_by_qr(r, 1 + len(self.present)))

    @property
    def _marks(self) -> Floats:
        """The indicator column of each of `gaps`."""
        return self.r[:, 1 : 1 + len(self.gaps)]

    def _restated(self, gaps: Indices, shift: Floats) -> Floats:
        """Our R factor, restated for more indicator columns and another shift."""
        change, first = self.shift - shift, 1 + len(gaps)
        change[np.flatnonzero(self.present == 0)] = 0
        r = np.zeros((len(self.r), first + len(shift)))
        r[:, 0], r[:, first:] = self.r[:, 0], self.r[:, 1 + len(self.gaps) :]
        r[0, first:] += r[0, 0] * change
        if len(self.gaps):
            r[:, 1 + np.searchsorted(gaps, self.gaps)] = self._marks
            r[:, first + self.gaps] -= self._marks * change[self.gaps]
        return r


class _NotFinite(Exception):
    pass


@dataclass(frozen=True)
class _Staging:
    """Turns rows into float64 a tile at a time, so that they are multiplied while they are in the cache."""

    inputs: Array
    targets: Floats
    rows: Indices
    weights: Floats | None
    shift: Floats
    fills: Floats | None = None
    gaps: Indices = field(default_factory=_NO_GAPS.copy)
    is_missing: Mask | None = None
    """Where values are missing, with a column for each of `gaps`."""

    @property
    def unknowns(self) -> int:
        return 1 + len(self.gaps) + int(self.inputs.shape[1])

    @property
    def columns(self) -> int:
        return self.unknowns + int(self.targets.shape[1])

    def r_factor(self) -> Floats | None:
        """The rows' R factor, by Cholesky where that is safe and else by QR.

        None if a value is infinite, or lacks a fill.
        """
        try:
            gram = column_products(self._tiles(TILE_CELLS), self.columns)
        except _NotFinite:
            return None
        if (r := r_factor_by_cholesky(gram, self.unknowns, self._is_zero)) is not None:
            return r
        factors = [
            r_factor_by_qr(tile[:, : self.columns], self.unknowns) for tile in self._tiles(config().fit_batch_cells)
        ]
        return factors[0] if len(factors) == 1 else r_factor_by_qr(np.vstack(factors), self.unknowns)

    def _is_zero(self, is_asked: Mask) -> bool:
        width = self.inputs.shape[1]
        first = self.unknowns - width
        columns = np.flatnonzero(is_asked[first : self.unknowns])
        values = np.hstack([self.inputs[:, columns][self.rows], self.targets[:, is_asked[self.unknowns :]][self.rows]])
        if self.fills is not None:
            np.copyto(values[:, : len(columns)], self.fills[columns], where=np.isnan(values[:, : len(columns)]))
        return not is_asked[:first].any() and bool((values == self.shift[is_asked[first:]]).all())

    def _tiles(self, cells: int) -> Iterator[Floats]:
        """The rows as tiles of about so many cells. Each tile is overwritten by the next."""
        unknowns, columns, width = self.unknowns, self.columns, self.inputs.shape[1]
        step = min(max(cells // columns, 2 * columns), len(self.rows))
        buffer, shift = zero_tile(step, columns), self.shift
        buffer[:, 0] = 1
        for start in range(0, len(self.rows), step):
            stop_if_abandoned()
            rows = self.rows[start : start + step]
            tile, scales = buffer[: len(rows)], None
            if self.is_missing is not None:
                tile[:, 1 : unknowns - width] = self.is_missing[start : start + step]
            if self.weights is not None:
                tile[:, 0] = scales = np.sqrt(self.weights[start : start + step])
                tile[:, 1 : unknowns - width] *= scales[:, np.newaxis]
            if not (
                kernels.stage(
                    self.inputs, rows, shift[:width], self.fills, scales, tile[:, unknowns - width : unknowns]
                )
                and kernels.stage(self.targets, rows, shift[width:], None, scales, tile[:, unknowns:columns])
            ):
                raise _NotFinite
            yield tile


# ---- The one pass over the rows: statistics for each part, from which each fold's two sides are merged.

_SQUARES_ALIVE = 20  # at the peak, in float64 arrays of columns × columns
_SQUARES_A_PART = 4
_SQUARES_A_FOLD = 16  # while a thread works on it
_QUICK_FOLD_BYTES = 1 << 21
_ROWS_A_PART = 4096  # of a run; with fewer, factoring and merging them takes longer than their products
_BATCHES_A_RUN = 4  # of values as stored, which take no more memory than one batch of inputs in float64


class _Factor(Protocol):
    @property
    def means(self) -> Floats: ...


Filled = TypeVar("Filled", bound=_Factor)


class _Statistics(Protocol):
    @property
    def nbytes(self) -> int: ...

    def merged(self, other: Self) -> Self: ...

    def filled(self, means: Floats | None = None) -> Any: ...


Statistics = TypeVar("Statistics", bound=_Statistics)


@dataclass
class PartStatistics(Generic[Statistics, Filled]):
    """The statistics of each part of a partition, for the parts that have some weight."""

    rows: int = 0
    """How many rows have a target."""
    parts: dict[int, Statistics] = field(default_factory=dict)
    progress: bool | None = False
    """Whether to show the folds' progress, where they are large enough to take a while."""
    _halves: dict[tuple[int, int], Statistics | None] = field(default_factory=dict)
    """The unions of halves, quarters and so on, by first part and count. With them, k folds take k log k merges."""

    def merge(self, later: Self) -> Self:
        self.rows += later.rows
        for part, statistics in later.parts.items():
            self.parts[part] = self.parts[part].merged(statistics) if part in self.parts else statistics
        return self

    def of_all_parts(self, folding: Folding) -> Statistics:
        statistics = self._union(np.ones(folding.trains.shape[1], bool))
        assert statistics is not None
        return statistics

    def whole(self, folding: Folding) -> Filled:
        factor: Filled = self.of_all_parts(folding).filled()
        return factor

    def map_folds(self, work: Callable[[int, Filled, Filled], Result], folding: Folding) -> list[Result]:
        """`work` of each fold, with the factors of its training and validation rows, both filled with the training
        means. The folds run side by side.
        """

        def of_fold(fold: int) -> Result:
            train, valid = self._union(folding.trains[fold]), self._union(folding.validates[fold])
            require_rows(fold, train is not None, valid is not None)
            assert train is not None
            assert valid is not None
            training = train.filled()
            return work(fold, training, valid.filled(training.means))

        if not len(folding):
            return []
        size, found = max(part.nbytes for part in self.parts.values()), []
        threads = threads_for(len(folding), _SQUARES_A_FOLD * size)
        results = ordered_map(of_fold, range(len(folding)), threads)
        bar = progress_bar(self.progress if size > _QUICK_FOLD_BYTES else False, "validating", len(folding), "fold")
        with one_blas_thread() if threads > 1 else nullcontext(), closing(results), bar as show:
            for result in results:
                found.append(result)
                show(len(found))
        return found

    def _union(self, is_chosen: Mask, start: int = 0) -> Statistics | None:
        """The merged statistics of the chosen parts, where `is_chosen` begins with the part `start`."""
        if len(is_chosen) == 1 or not is_chosen.any():
            return self.parts.get(start) if is_chosen[0] else None
        is_whole, middle, span = is_chosen.all(), len(is_chosen) // 2, (start, len(is_chosen))
        if is_whole and span in self._halves:
            return self._halves[span]
        left, right = self._union(is_chosen[:middle], start), self._union(is_chosen[middle:], start + middle)
        found = left.merged(right) if left and right else left or right
        return self._halves.setdefault(span, found) if is_whole else found


RowParts = PartStatistics[RowStatistics, Factor]


def statistics_bytes(examples: Examples, folding: Folding) -> int:
    """The memory that a fit by rows takes at its peak, as far as can be told before any row is read."""
    spec, gaps = examples.spec, 0
    if len(folding) and (moments := examples.view.base.stored_moments) is not None:
        gaps = min(int(np.count_nonzero(moments.to_stats(()).missing)), len(spec.features))
    squares = _SQUARES_ALIVE + _SQUARES_A_PART * (folding.trains.shape[1] - 1)
    columns = spec.width + len(spec.targets) + gaps
    return 8 * int(squares) * columns * columns


def summarize(
    examples: Examples, folding: Folding, progress: bool | None = False, share: range | None = None
) -> RowParts:
    """The statistics of all the rows, or of one `share` of them for a cluster's task."""
    encoder, spec, parts = examples.encoder(), examples.spec, folding.trains.shape[1]
    means = None
    if share is None and not len(folding):
        # With one set of fills for all rows, a scan for them costs less than a column for each feature's gaps.
        means = _once(lambda: np.nan_to_num(measure_examples(encoder, False).stats.mean[: spec.width]))
    first = 0 if share is None else share.start
    view = examples.view if share is None else examples.view.select(slice(first, share.stop))

    def measure(run: Run) -> RowParts:
        encoded, start = encoder.read(run), first + run.start
        rows = np.flatnonzero(encoded.has_weight)
        homes = folding.partition.parts_between(start, start + len(run))[rows] if parts > 1 else None
        by_part = {part: RowStatistics.of(encoded, some, spec, means) for part, some in rows_by_part(rows, homes)}
        return PartStatistics(int(np.count_nonzero(encoded.has_target)), by_part)

    wanted = min(parts * _ROWS_A_PART, 4 * encoder.scan_options(_BATCHES_A_RUN)["step"]) if parts > 1 else 0
    options = encoder.scan_options(_BATCHES_A_RUN, least_rows=max(wanted, 2 * spec.width))
    return reduce(view, measure, PartStatistics.merge, "fitting", progress=progress, **options)


def rows_by_part(rows: Indices, homes: Indices | None) -> Iterator[tuple[int, Indices]]:
    if homes is None or not len(rows):
        return iter([(0, rows)] if len(rows) else [])
    order = np.argsort(homes.astype(np.min_scalar_type(homes.max())), kind="stable")  # quick for a narrow dtype
    counts = np.bincount(homes)
    present = np.flatnonzero(counts)
    return zip(present.tolist(), np.split(rows[order], np.cumsum(counts[present])[:-1]), strict=True)


def _once(compute: Callable[[], Floats]) -> Callable[[], Floats]:
    lock, cached = threading.Lock(), functools.cache(compute)

    def result() -> Floats:
        with lock:
            return cached()

    return result
