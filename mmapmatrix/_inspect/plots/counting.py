"""The scans behind plots of every row. Rows are binned by a reduction, so memory never grows with them.

A raster has a *layer* for each colour of `hue` and a last one for the rows whose hue is missing, or else just one.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mmapmatrix._base import Array, Floats, Indices, config, require_memory
from mmapmatrix._base.threads import worker_number
from mmapmatrix._inspect.plots.binning import FURTHER, Scale, Survey, category_bins, scale_of
from mmapmatrix._inspect.plots.figures import Bins, Colouring
from mmapmatrix._inspect.plots.series import Series, read_series
from mmapmatrix._native import kernels
from mmapmatrix._table.keys import KeyTable
from mmapmatrix._table.side_columns import SideType
from mmapmatrix._view.group_totals import Totalling
from mmapmatrix._view.reduce import Run, reduce, shown_if_long
from mmapmatrix._view.view import View

_EMPTY_SPAN = np.inf, -np.inf, 0, 0, 0
_MOMENT_BYTES = 80  # for each bin of a run: the kernel's sums, the moments, and the arrays between the two


@dataclass(frozen=True)
class Hue:
    """The series that decides each row's layer."""

    series: Series
    scale: Scale
    colouring: Colouring
    distinct: KeyTable | None = None
    """Its values, if `scale` takes their numbers in this table and not the values themselves."""

    def axis(self, values: Array) -> Any:
        return values if self.distinct is None else self.distinct.find([values]), *self.scale


class Scan:
    """One pass over some series, and over the hue. Afterwards `unloggable` has a count for each series."""

    def __init__(self, view: View, series: Sequence[Series], hue: Hue | None, survey: Survey | None = None) -> None:
        self._view, self._series, self._hue, self._survey = view, series, hue, survey
        self.coloured = len(hue.colouring.labels) if hue else 1
        """How many layers are drawn."""
        self._layers = self.coloured + bool(hue)
        self._unloggable: dict[int, Indices] = {}  # for each thread

    @property
    def unloggable(self) -> list[int]:
        counts: list[int] = sum(self._unloggable.values(), np.zeros(len(self._series), np.int64)).tolist()
        return counts

    def points(self, across: Bins, down: Bins) -> Indices:
        """For two series, how many rows are in each layer, bin of y and bin of x, with the further bins."""
        x_scale, y_scale = map(scale_of, self._series, (across, down))
        blank = np.broadcast_to(np.int64(0), (self._layers, down.count + FURTHER, across.count + FURTHER))

        def count(grid: Array, values: list[Array], hue: Any) -> None:
            kernels.count_points((values[0], *x_scale), (values[1], *y_scale), hue, grid)

        return self._drawn(blank, count, operator.iadd)

    def bars(self, bins: Sequence[Bins]) -> list[Indices]:
        """For each series, how many rows are in each layer and bin, with the further bins."""
        scales = list(map(scale_of, self._series, bins))
        ends = np.cumsum([self._layers * (each.count + FURTHER) for each in bins])

        def count(flat: Array, values: list[Array], hue: Any) -> None:
            for own, scale, counts in zip(values, scales, np.split(flat, ends[:-1]), strict=True):
                # A histogram is a scatter against the hue, or against an axis on which all rows have one bin.
                down = hue or (own, scale[0], 0, 0, 1, False, np.zeros(1 + FURTHER, np.int32))
                kernels.count_points((own, *scale), down, None, counts.reshape(1, self._layers, -1))

        flat = self._drawn(np.broadcast_to(np.int64(0), ends[-1]), count, operator.iadd)
        return [counts.reshape(self._layers, -1) for counts in np.split(flat, ends[:-1])]

    def spans(self, across: Bins, prepare: Callable[[Series, Array], Array]) -> tuple[Floats, int]:
        """For each series after the first, a `Span` in each drawn layer and bin; and how many rows those hold."""
        (x, *ys), counts = self._series, list[int]()
        scale = scale_of(x, across)
        blank = np.broadcast_to(_EMPTY_SPAN, (len(ys), self._layers, across.count + FURTHER, len(_EMPTY_SPAN)))

        def widen(spans: Array, values: list[Array], hue: Any) -> None:
            pairs, axis = zip(map(prepare, ys, values[1:]), spans, strict=True), (values[0], *scale)
            counts.append(max(kernels.widen_spans(axis, y, hue, self.coloured, own) for y, own in pairs))

        def merge(ours: Array, theirs: Array) -> Array:
            np.minimum(ours[..., 0], theirs[..., 0], out=ours[..., 0])
            np.maximum(ours[..., 1], theirs[..., 1], out=ours[..., 1])
            ours[..., 2:] += theirs[..., 2:]
            return ours

        return self._drawn(blank, widen, merge)[:, : self.coloured, :-FURTHER], sum(counts)

    def moments(self, across: Bins) -> tuple[Floats, Floats, Floats]:
        """For each series after the first, each layer and each bin with the further ones: the count of the finite
        values, their mean, and their standard deviation with ddof 1.
        """
        x, *ys = self._series
        scale, shape = scale_of(x, across), (len(ys), self._layers, across.count + FURTHER)
        run_bytes = _MOMENT_BYTES * math.prod(shape)
        require_memory(4 * run_bytes, "a plot with so many bins", "ask for fewer")
        totalling = Totalling("std", [""], SideType(np.dtype(float)), False, False)
        everywhere = np.arange(math.prod(shape))

        def measure(run: Run) -> Floats:
            (values, hue), sums = self._read(run), np.zeros((*shape, 4))
            for y, y_values, own in zip(ys, values[1:], sums, strict=True):
                kernels.add_to_sums((values[0], *scale), placed(y, y_values), hue, own)
            count, first, distances, squares = sums.reshape(-1, 4).T
            with np.errstate(all="ignore"):
                step = distances / np.maximum(count, 1)
                return np.column_stack([count, first + step, np.maximum(squares - step * distances, 0)])[..., None]

        def merge(earlier: Floats, later: Floats) -> Floats:
            totalling.merge(earlier, everywhere, later)
            return earlier

        totals = reduce(self._view, measure, merge, "plotting", **self._options(run_bytes))
        count, mean, squares = totals[..., 0].T.reshape(3, *shape)
        deviation = np.sqrt(squares / np.maximum(count - 1, 1))
        return count, np.where(count > 0, mean, np.nan), np.where(count > 1, deviation, np.nan)

    def _read(self, run: Run) -> tuple[list[Array], Any]:
        unloggable = self._unloggable.setdefault(worker_number(), np.zeros(len(self._series), np.int64))
        values = read_series(run, [*self._series, self._hue.series] if self._hue else self._series, unloggable)
        if self._survey:
            self._survey.take_sample(run, values)
        return (values[:-1], self._hue.axis(values[-1])) if self._hue else (values, None)

    def _drawn(
        self, blank: Array, draw: Callable[[Array, list[Array], Any], None], merge: Callable[[Array, Array], Array]
    ) -> Array:
        """A raster of all the rows. Each thread draws on one copy of `blank`, as one for each run would cost more."""
        require_memory(2 * blank.nbytes, "a plot with so many bins", "ask for fewer")

        def add(raster: Array, run: Run) -> Array:
            draw(raster, *self._read(run))
            return raster

        options = self._options(blank.nbytes)
        return reduce(self._view, lambda run: add(blank.copy(), run), merge, "plotting", add=add, **options)

    def _options(self, raster_bytes: int) -> dict[str, Any]:
        return {"run_bytes": raster_bytes + config().scan_bytes, "progress": shown_if_long(self._view, passes=2)}


def placed(series: Series, values: Array) -> Array:
    """Values as heights: for categories, the places of their codes."""
    if series.places is None or (series.places == np.arange(len(series.places))).all():
        return values
    is_code = (values >= 0) & (values < len(series.places))
    return np.where(is_code, series.places[np.where(is_code, values, 0).astype(np.intp)], np.nan)


def commonest(view: View, series: Series, most: int) -> tuple[Series, int]:
    """A series of categories with only the `most` commonest, in their order; and how many categories have rows."""
    texts = series.quantity.categories
    assert series.places is not None
    (counts,) = Scan(view, [series], None).bars([category_bins(series)])
    counts = counts[0, :-FURTHER]
    kept = np.sort(np.argsort(-counts, kind="stable")[: max(min(most, np.count_nonzero(counts)), 1)])
    places = np.full(len(texts), -1)
    places[kept] = np.arange(len(kept))
    quantity = replace(series.quantity, categories=tuple(texts[at] for at in kept))
    return replace(series, quantity=quantity, places=places[series.places]), int(np.count_nonzero(counts))
