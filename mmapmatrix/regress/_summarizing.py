"""The one pass over the rows: a summary for each part, from which each fold's two sides are merged."""

import functools
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, field

import numpy as np

from mmapmatrix._base import Floats, Indices, Mask, config
from mmapmatrix._view.join_store import base_of
from mmapmatrix._view.reduce import even_edges, scan_numbered
from mmapmatrix._view.splits import Folding
from mmapmatrix._view.view import View
from mmapmatrix.regress._examples import Examples
from mmapmatrix.regress._factors import Factor
from mmapmatrix.regress._folds import require_rows
from mmapmatrix.regress._summary import Summary

_SQUARES_ALIVE = 20  # at the peak, in float64 arrays of columns × columns
_SQUARES_A_PART = 4
_BATCHES_A_RUN = 4  # of values as stored, which take no more memory than one batch of inputs in float64


@dataclass
class Summaries:
    """Those of the parts that have some weight."""

    rows: int = 0
    """That have a target."""
    parts: dict[int, Summary] = field(default_factory=dict)

    @classmethod
    def merged(cls, stretches: Iterable["Summaries"]) -> "Summaries":
        total = cls()
        for stretch in stretches:
            total.rows += stretch.rows
            for part, summary in stretch.parts.items():
                total.parts[part] = total.parts[part].merged(summary) if part in total.parts else summary
        return total

    def whole(self) -> Factor:
        return functools.reduce(Summary.merged, self.parts.values()).filled()

    def folds(self, folding: Folding) -> Iterator[tuple[Factor, Factor]]:
        """The training and validation rows of each fold, both filled with the training means."""
        known: dict[tuple[int, int], Summary | None] = {}

        def union(is_chosen: Mask, start: int, stop: int) -> Summary | None:
            """Halves are remembered, so that k folds take k log k merges."""
            if stop - start == 1 or not is_chosen[start:stop].any():
                return self.parts.get(start) if is_chosen[start] else None
            is_whole, middle = is_chosen[start:stop].all(), (start + stop) // 2
            if is_whole and (start, stop) in known:
                return known[start, stop]
            left, right = union(is_chosen, start, middle), union(is_chosen, middle, stop)
            found = left.merged(right) if left and right else left or right
            return known.setdefault((start, stop), found) if is_whole else found

        for fold, sides in enumerate(zip(folding.trains, folding.validates, strict=True)):
            train, valid = (union(side, 0, len(side)) for side in sides)
            require_rows(fold, train is not None, valid is not None)
            assert train is not None
            assert valid is not None
            training = train.filled()
            yield training, valid.filled(training.means)


def summary_bytes(examples: Examples, folding: Folding) -> int:
    """The memory that a fit from summaries takes at its peak, as far as can be told before any row is read."""
    inputs, gaps = examples.inputs, 0
    if len(folding) and (moments := base_of(examples.view).stored_moments) is not None:
        gaps = min(int(np.count_nonzero(moments.to_stats(()).missing)), len(inputs.features))
    squares = _SQUARES_ALIVE + _SQUARES_A_PART * (folding.trains.shape[1] - 1)
    columns = inputs.width + len(inputs.targets) + gaps
    return 8 * int(squares) * columns * columns


def summarize(
    examples: Examples, folding: Folding, progress: bool | None = False, stretch: range | None = None
) -> Summaries:
    """Of all rows, or on one thread of a `stretch` of them, as a cluster's task."""
    encoder, inputs, parts = examples.encoder(), examples.inputs, folding.trains.shape[1]
    # With one set of fills for all rows, a scan for them costs less than a column for each feature's gaps.
    has_one_fill = stretch is None and not len(folding)
    means = (
        _once(lambda: np.nan_to_num(encoder.measure(False).stats.mean[: inputs.width]))
        if has_one_fill
        else None
    )
    first = 0 if stretch is None else stretch.start
    view = examples.view if stretch is None else examples.view.select(slice(first, stretch.stop))

    def summarize_run(start: int, run: View) -> Summaries:
        batch, stop = encoder.read(run), start + len(run)
        rows = np.flatnonzero(batch.has_weight)
        homes = folding.partition.parts_between(first + start, first + stop)[rows] if parts > 1 else None
        summaries = {part: Summary.of(batch, some, inputs, means) for part, some in _by_part(rows, homes)}
        return Summaries(int(np.count_nonzero(batch.has_target)), summaries)

    cells = config.FIT_BATCH_CELLS * (1 if inputs.one_hots else _BATCHES_A_RUN)
    step = max(min(cells // encoder.row_cells, config.FIT_BATCH_CELLS // 4), 2 * inputs.width)
    threads = max(
        config.FIT_CELLS_IN_FLIGHT * cells // config.FIT_BATCH_CELLS // (step * encoder.row_cells), 1
    )
    runs = scan_numbered(
        view,
        summarize_run,
        edges=even_edges(view, step),
        threads=threads if stretch is None else 1,
        doing="fitting",
        progress=progress,
        uses_blas=True,
    )
    with closing(runs):
        return Summaries.merged(runs)


def _by_part(rows: Indices, homes: Indices | None) -> Iterator[tuple[int, Indices]]:
    if homes is None or not len(rows):
        return iter([(0, rows)] if len(rows) else [])
    order = np.argsort(
        homes.astype(np.min_scalar_type(homes.max())), kind="stable"
    )  # quick for a narrow dtype
    counts = np.bincount(homes)
    present = np.flatnonzero(counts)
    return zip(present.tolist(), np.split(rows[order], np.cumsum(counts[present])[:-1]), strict=True)


def _once(compute: Callable[[], Floats]) -> Callable[[], Floats]:
    lock, cached = threading.Lock(), functools.cache(compute)

    def result() -> Floats:
        with lock:
            return cached()

    return result
