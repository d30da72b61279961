"""The sufficient statistics of linear models: R factors of sets of rows, which merge, and serve any fit or test.

What a missing value is filled with depends on the fold, so the statistics leave that open. A feature with *gaps* gets
an indicator column, which is 1 where it is missing. Adding a multiple of that column fills the gaps with any value.
"""

from __future__ import annotations

import functools
import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import closing, nullcontext
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import numpy as np

from mmapmatrix._base import (
    Array,
    Floats,
    Indices,
    Mask,
    WarningRecord,
    WarningTotal,
    collecting_warnings,
    config,
    configured,
    emit,
    merging_warnings,
    ordered_map,
    progress_bar,
    require,
    threads_for,
)
from mmapmatrix._base.configuration import Config
from mmapmatrix._base.ranges import equal_share
from mmapmatrix._base.threads import one_blas_thread, stop_if_abandoned
from mmapmatrix._load.encoder import EncodedRows, refuse_infinity
from mmapmatrix._load.features import Spec
from mmapmatrix._models.algebra import (
    Factor,
    as_staged,
    column_products,
    r_factor_by_cholesky,
    r_factor_by_qr,
    zero_tile,
)
from mmapmatrix._models.examples import CANNOT_SUBTRACT, Examples
from mmapmatrix._models.folds import require_rows
from mmapmatrix._models.moments import measure_examples
from mmapmatrix._native import kernels
from mmapmatrix._table.moments import Moments
from mmapmatrix._view.reduce import Run, merged_in_tree, reduce
from mmapmatrix._view.splits import Folding

Result = TypeVar("Result")

_SHIFT_ROWS = 64

_TILE_CELLS = 1 << 17  # as float64, they stay in a core's own cache
_NO_GAPS = np.empty(0, np.int64)


@dataclass(frozen=True)
class RowStatistics:
    rows: int
    shift: Floats
    """What was subtracted from X, and then from Y. It is near their means, so that a large mean cancels no digits."""
    r: Floats
    """The R factor of [1, indicators, X, Y] less the shift, with 0 for what is missing."""
    gaps: Indices
    """The features that have missing values, each by its first input, rising."""
    present: Floats
    """For each input, the weight of the rows that have it."""
    first_inputs: Indices
    """For each input, the first input of its feature."""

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
        staging = _Staging(as_staged(batch.inputs), batch.targets, rows, weights, shift, [*spec.one_hots.values()])
        if (r := staging.r_factor()) is not None:
            return cls(len(rows), shift, r, _NO_GAPS, present, spec.first_inputs)

        values, gaps = batch.inputs[rows], _NO_GAPS
        counts, centres, _, lowest, highest = Moments.of(values).table
        refuse_infinity(np.isinf([lowest, highest]) & (counts > 0), spec.input_names)
        if means is not None and (counts < len(rows)).any():
            staging = replace(staging, fills=means())
            shift[: spec.width] = np.where(counts > 0, centres, means())
        else:
            shift[: spec.width] = centres
            gaps = np.flatnonzero((counts < len(rows)) & (spec.first_inputs == np.arange(spec.width)))
            staging = replace(staging, fills=centres, gaps=gaps, is_missing=np.isnan(values[:, gaps]))
            present = counts if weights is None else np.einsum("i,ij->j", weights, ~np.isnan(values))
        if (r := staging.r_factor()) is None:
            raise ValueError(CANNOT_SUBTRACT)
        return cls(len(rows), shift, r, gaps, present, spec.first_inputs)

    def merged(self, other: RowStatistics) -> RowStatistics:
        gaps, shift = (np.array(sorted({*self.gaps.tolist(), *other.gaps.tolist()}), np.int64), self.shift.copy())
        unseen = np.flatnonzero(self.present == 0)
        shift[unseen] = other.shift[unseen]
        stacked = np.vstack([self._restated(gaps, shift), other._restated(gaps, shift)])
        r = r_factor_by_qr(stacked, 1 + len(gaps) + len(self.present))
        return RowStatistics(self.rows + other.rows, shift, r, gaps, self.present + other.present, self.first_inputs)

    def filled(self, means: Floats | None = None) -> Factor:
        """The factor with each gap filled from `means`: by default with the input's mean here, or 0 if it has none."""
        if not len(self.gaps):
            return Factor(self.rows, self.shift, self.r)
        (inputs, marks), shift = self._marks(), self.shift.copy()
        r, has_any = np.delete(self.r, slice(1, 1 + len(self.gaps)), axis=1), self.present[inputs] > 0
        if means is None:
            shift[inputs] *= has_any
            offsets = r[0, 0] * r[0, 1 + inputs] / np.where(has_any, self.present[inputs], 1)
        else:
            offsets = means[inputs] - shift[inputs]
        r[:, 1 + inputs] += marks * offsets
        return Factor(self.rows, shift, r_factor_by_qr(r, 1 + len(self.present)))

    def _marks(self) -> tuple[Indices, Floats]:
        """The inputs that have gaps, and the indicator column of each."""
        inputs = np.flatnonzero(np.isin(self.first_inputs, self.gaps))
        return inputs, self.r[:, 1 + np.searchsorted(self.gaps, self.first_inputs[inputs])]

    def _restated(self, gaps: Indices, shift: Floats) -> Floats:
        """Our R factor, restated for more indicator columns and another shift."""
        change, first = self.shift - shift, 1 + len(gaps)
        change[np.flatnonzero(self.present == 0)] = 0
        r = np.zeros((len(self.r), first + len(shift)))
        r[:, 0], r[:, first:] = self.r[:, 0], self.r[:, 1 + len(self.gaps) :]
        r[0, first:] += r[0, 0] * change
        if len(self.gaps):
            r[:, 1 + np.searchsorted(gaps, self.gaps)] = self.r[:, 1 : 1 + len(self.gaps)]
            inputs, marks = self._marks()
            r[:, first + inputs] -= marks * change[inputs]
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
    one_hots: list[slice]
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
            gram = column_products(self._tiles(_TILE_CELLS), self.columns)
        except _NotFinite:
            return None
        if (r := self._r_of_gram(gram)) is not None:
            return r
        factors = [
            r_factor_by_qr(tile[:, : self.columns], self.unknowns) for tile in self._tiles(config().fit_batch_cells)
        ]
        return factors[0] if len(factors) == 1 else r_factor_by_qr(np.vstack(factors), self.unknowns)

    def _r_of_gram(self, gram: Floats) -> Floats | None:
        """The R factor by Cholesky. A one-hot group adds up to 1, which makes the Gram matrix singular.

        So one column of each group is left out, and is found from the others afterwards.
        """
        first, is_left_out, implied = 1 + len(self.gaps), np.zeros(len(gram), bool), []
        for group in self.one_hots:
            if (squares := gram.diagonal()[first:][group]).any():
                implied.append((group, first + group.start + int(squares.argmax())))
                is_left_out[implied[-1][1]] = True
        gram[is_left_out] = gram[:, is_left_out] = 0
        r = r_factor_by_cholesky(gram, self.unknowns, lambda is_asked: self._is_zero(is_asked & ~is_left_out))
        if r is not None:
            for group, column in implied:
                present = r[:, 0] - r[:, 1:first][:, self.gaps == group.start].sum(axis=1)
                r[:, column] = (1 - self.shift[group].sum()) * present - r[:, first:][:, group].sum(axis=1)
        return r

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
_ROWS_A_PART = 4096  # of a run; with fewer, factoring and merging them takes longer than their products
_BATCHES_A_RUN = 4  # of values as stored, which take no more memory than one batch of inputs in float64


@dataclass
class PartStatistics:
    """The statistics of each part of a partition, for the parts that have some weight."""

    rows: int = 0
    """How many rows have a target."""
    parts: dict[int, RowStatistics] = field(default_factory=dict)
    _halves: dict[tuple[int, int], RowStatistics | None] = field(default_factory=dict)
    """The unions of halves, quarters and so on, by first part and count. With them, k folds take k log k merges."""

    def merge(self, later: PartStatistics) -> PartStatistics:
        self.rows += later.rows
        for part, statistics in later.parts.items():
            self.parts[part] = self.parts[part].merged(statistics) if part in self.parts else statistics
        return self

    def whole(self, folding: Folding) -> Factor:
        statistics = self._union(np.ones(folding.trains.shape[1], bool))
        assert statistics is not None
        return statistics.filled()

    def map_folds(self, work: Callable[[int, Factor, Factor], Result], folding: Folding) -> list[Result]:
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
        threads = threads_for(len(folding), _SQUARES_A_FOLD * max(part.r.nbytes for part in self.parts.values()))
        results = ordered_map(of_fold, range(len(folding)), threads)
        with one_blas_thread() if threads > 1 else nullcontext(), closing(results):
            return list(results)

    def _union(self, is_chosen: Mask, start: int = 0) -> RowStatistics | None:
        """The merged statistics of the chosen parts, where `is_chosen` begins with the part `start`."""
        if len(is_chosen) == 1 or not is_chosen.any():
            return self.parts.get(start) if is_chosen[0] else None
        is_whole, middle, span = is_chosen.all(), len(is_chosen) // 2, (start, len(is_chosen))
        if is_whole and span in self._halves:
            return self._halves[span]
        left, right = self._union(is_chosen[:middle], start), self._union(is_chosen[middle:], start + middle)
        found = left.merged(right) if left and right else left or right
        return self._halves.setdefault(span, found) if is_whole else found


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
) -> PartStatistics:
    """The statistics of all the rows, or of one `share` of them for a cluster's task."""
    encoder, spec, parts = examples.encoder(), examples.spec, folding.trains.shape[1]
    means = None
    if share is None and not len(folding):
        # With one set of fills for all rows, a scan for them costs less than a column for each feature's gaps.
        means = _once(lambda: np.nan_to_num(measure_examples(encoder, False).stats.mean[: spec.width]))
    first = 0 if share is None else share.start
    view = examples.view if share is None else examples.view.select(slice(first, share.stop))

    def measure(run: Run) -> PartStatistics:
        encoded, start = encoder.read(run), first + run.start
        rows = np.flatnonzero(encoded.has_weight)
        homes = folding.partition.parts_between(start, start + len(run))[rows] if parts > 1 else None
        by_part = {part: RowStatistics.of(encoded, some, spec, means) for part, some in _by_part(rows, homes)}
        return PartStatistics(int(np.count_nonzero(encoded.has_target)), by_part)

    batches = 1 if spec.one_hots else _BATCHES_A_RUN
    wanted = min(parts * _ROWS_A_PART, 4 * encoder.scan_options(batches)["step"]) if parts > 1 else 0
    options = encoder.scan_options(batches, least_rows=max(wanted, 2 * spec.width))
    return reduce(view, measure, PartStatistics.merge, "fitting", progress=progress, **options)


def _by_part(rows: Indices, homes: Indices | None) -> Iterator[tuple[int, Indices]]:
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


# ---- The same pass on a Dask cluster: workers measure shares of the rows, and their statistics merge here.

_TASKS_A_THREAD = 2  # under way or waiting to be merged, which bounds the statistics that the cluster holds


def require_client(client: Any) -> None:
    if not isinstance(client, require("distributed", "dask").Client):
        raise TypeError(f"client is a distributed.Client, not {type(client).__name__}")


def summarize_on_cluster(client: Any, examples: Examples, folding: Folding, progress: bool | None) -> PartStatistics:
    """`summarize` on a cluster. A view travels as its path, so the workers must see the same files."""
    view, at_once = examples.view, _TASKS_A_THREAD * max(sum(client.nthreads().values()), 1)
    count = min(max(-(-len(view) * view.store.row_bytes // config().cluster_part_bytes), at_once), len(view))
    # The job is sent once, as a task. Data from `scatter` would be lost with the worker that has it.
    shared = client.submit(_Job, examples, folding, config(), pure=False)
    waiting: deque[Any] = deque()

    def in_order() -> Iterator[PartStatistics]:
        with progress_bar(progress, "fitting", count, "part") as show:
            for done in range(count):
                for number in range(done + len(waiting), min(done + at_once, count)):
                    share = equal_share(len(view), count, number)
                    waiting.append(client.submit(_Job.summarize, shared, share, pure=False, priority=-number))
                statistics, warnings = waiting[0].result()
                waiting.popleft().release()
                emit(*warnings)
                yield statistics
                show(done + 1)

    try:
        with merging_warnings():
            return merged_in_tree(in_order(), PartStatistics.merge)
    except require("distributed", "dask").KilledWorker as error:
        raise OSError(
            "every worker that tried a part of the rows died; look at their logs and memory limits"
        ) from error
    finally:
        for future in (*waiting, shared):
            future.release()


class _Job:
    """What all the tasks of one fit share. Each takes one thread, since the cluster runs them side by side."""

    def __init__(self, examples: Examples, folding: Folding, sizes: Config) -> None:
        self._examples, self._folding, self._sizes = examples, folding, sizes

    def summarize(self, share: range) -> tuple[PartStatistics, list[WarningRecord | WarningTotal]]:
        with collecting_warnings() as warnings, configured(self._sizes, cores=1):
            return summarize(self._examples, self._folding, share=share), warnings
