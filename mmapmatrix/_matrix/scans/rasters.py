"""The scans behind plots of every row. Their memory depends on the pixels, and not on the rows."""

import math
import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import replace
from fractions import Fraction
from typing import Any, TypeVar

import numpy as np

from mmapmatrix._base import Array, Indices, machine, require_memory
from mmapmatrix._display.bins import LARGEST_DRAWN, Bins
from mmapmatrix._display.line_plot import Line
from mmapmatrix._matrix.numbering import direction, positions_between, row_number
from mmapmatrix._matrix.scan import scan, shown_if_long
from mmapmatrix._matrix.scans.series import Series, read_series
from mmapmatrix._matrix.view import View
from mmapmatrix._native import kernels

Result = TypeVar("Result")
Extent = tuple[Any, Any] | None

_EMPTY_SPAN = np.inf, -np.inf, 0, 0, 0
_HALF = Fraction(1, 2)
_STRIPES_SHOW_UP_TO = (
    20  # integers a bin; up to here each bin gets equally many, or the fuller would look denser
)


def rows_in_range(view: View, series: Series) -> View:
    """A zoom on row numbers need not read the other rows."""
    if not (series.is_row_numbers and series.is_bounded and direction(view)):
        return view
    kept = positions_between(view, *series.limits.tolist())
    return view.select(slice(kept.start, kept.stop))


def extents(view: View, series: Sequence[Series]) -> list[Extent]:
    """The lowest and highest finite value of each, among the rows that are within the ranges of all."""
    known = [_known_extent(view, each, series) for each in series]
    unknown = [at for at, extent in enumerate(known) if extent is None]

    def measure(values: list[Array]) -> list[Extent]:
        return [_extent_in_run(at, series, values) for at in unknown]

    def merge(found: list[Extent]) -> None:
        for at, new in zip(unknown, found, strict=True):
            old = known[at]
            known[at] = (min(old[0], new[0]), max(old[1], new[1])) if old and new else old or new

    if unknown:
        _scan(view, series, measure, merge, "measuring")
    return known


def bins_for(series: Series, extent: Extent, count: int, is_count_given: bool) -> Bins:
    """Over the series' range, and over `extent` where that is open."""
    ends = extent or [next((end for end in (series.low, series.high) if end is not None), 0)] * 2
    low = Fraction(ends[0]) if series.low is None else series.low
    high = Fraction(ends[1]) if series.high is None else series.high
    is_whole = series.quantity.is_integer and low.denominator == high.denominator == 1 and not is_count_given
    if is_whole and 0 <= high - low < (count if series.is_bounded else _STRIPES_SHOW_UP_TO * count):
        width = (high - low) // count + 1
        count = (high - low) // width + 1
        low, high = low - _HALF, low - _HALF + width * count
    elif low >= high:
        low, high = min(low, high) - _HALF, max(low, high) + _HALF
    return Bins(series.quantity, low, high, count, series.low is not None, series.high is not None)


def count_points(view: View, x: Series, across: Bins, y: Series, down: Bins) -> Indices:
    """How many rows are in each square, with a row of the result for each bin of y."""
    x_scale, y_scale = _scale(x, across), _scale(y, down)
    grids = _PerThread((down.count + 1, across.count + 1), np.int64(0))

    def count(values: list[Array]) -> None:
        kernels.count_points(values[0], x_scale, values[1], y_scale, grids.own())

    _scan(view, [x, y], count, lambda nothing: None, "plotting")
    counts: Indices = grids.stacked().sum(axis=0)[:-1, :-1]
    return counts


def count_beyond(view: View, labels: Series) -> tuple[int, int]:
    """How many labels are below their range, and how many above it. NaT is neither."""
    low = -math.inf if labels.low is None else math.ceil(labels.low)
    high = math.inf if labels.high is None else math.floor(labels.high)
    found: list[tuple[int, int]] = []

    def count(values: list[Array]) -> tuple[int, int]:
        present = values[0][values[0] != np.iinfo(np.int64).min] if labels.quantity.nanoseconds else values[0]
        return int((present < low).sum()), int((present > high).sum())

    _scan(view, [labels], count, found.append, "counting the rest")
    return sum(below for below, _ in found), sum(above for _, above in found)


def trace_lines(view: View, x: Series, across: Bins, ys: Sequence[Series]) -> tuple[list[Line], int]:
    """Also gives how many rows have their x in a bin."""
    scale, total = _scale(x, across), 0
    spans = _PerThread((len(ys), across.count + 1, len(_EMPTY_SPAN)), np.array(_EMPTY_SPAN))

    def widen(values: list[Array]) -> int:
        pairs = zip(values[1:], spans.own(), strict=True)
        return max(kernels.widen_spans(values[0], scale, y, own) for y, own in pairs)

    def add(within: int) -> None:
        nonlocal total
        total += within

    _scan(view, [x, *ys], widen, add, "plotting")
    lines = []
    for y, of_threads in zip(ys, spans.stacked()[:, :, :-1].swapaxes(0, 1), strict=True):
        low, high = of_threads[..., 0].min(axis=0), of_threads[..., 1].max(axis=0)
        is_empty = low > high
        low[is_empty] = high[is_empty] = np.nan
        missing, below, above = of_threads[..., 2:].any(axis=0).T
        marks = missing, below | (low < -LARGEST_DRAWN), above | (high > LARGEST_DRAWN)
        low, high = np.clip([low, high], -LARGEST_DRAWN, LARGEST_DRAWN)
        lines.append(Line(y.quantity, low, high, marks))
    return lines, total


class _PerThread:
    """An array for each thread to add to. One for each run would cost more to merge than to fill."""

    def __init__(self, shape: tuple[int, ...], start: Any) -> None:
        self._blank = np.broadcast_to(start, shape)
        size = 2 * (machine.usable_cores() + 1) * self._blank.nbytes
        require_memory(size, "a plot with so many bins", "ask for fewer")
        self._arrays: dict[int, Array] = {}

    def own(self) -> Array:
        thread = threading.get_ident()
        if thread not in self._arrays:
            self._arrays[thread] = self._blank.copy()
        return self._arrays[thread]

    def stacked(self) -> Array:
        return np.stack(list(self._arrays.values()) or [self._blank])


def _scan(
    view: View,
    series: Sequence[Series],
    work: Callable[[list[Array]], Result],
    take: Callable[[Result], None],
    doing: str,
) -> None:
    progress = shown_if_long(view, passes=2)
    with closing(
        scan(view, lambda run: work(read_series(run, series)), doing=doing, progress=progress)
    ) as results:
        for result in results:
            take(result)


def _scale(series: Series, bins: Bins) -> tuple[Array, float, float, int]:
    low = bins.low if series.low is None else series.low
    high = bins.high if series.high is None else series.high
    limits = replace(series, low=low, high=high).limits
    bins_per_unit = min(bins.count / (bins.high - bins.low), Fraction(sys.float_info.max))
    return limits, float(Fraction(limits[0].item()) - bins.low), float(bins_per_unit), bins.count


def _known_extent(view: View, series: Series, together: Sequence[Series]) -> Extent:
    """One that needs no scan."""
    if series.low is not None and series.high is not None:
        return series.low, series.high
    if series.is_row_numbers and direction(view) and len(view):
        ends = row_number(view, 0), row_number(view, len(view) - 1)
        return min(ends), max(ends)
    moments = view.known_moments
    if series.column is None or moments is None or any(each.is_bounded for each in together):
        return None
    stats = moments.pick(np.array([series.column])).to_stats(("",))
    low, high = stats.min.item(), stats.max.item()
    return (low, high) if -(2**53) < low <= high < 2**53 else None  # beyond, they may be rounded or infinite


def _extent_in_run(at: int, series: Sequence[Series], values: Sequence[Array]) -> Extent:
    kept: Any = slice(None)
    for other, its_values in zip(series, values, strict=True):
        if other.is_bounded and other is not series[at]:
            low, high = other.limits
            kept = (its_values >= low) & (its_values <= high)
    extent = np.empty(2, series[at].dtype)
    return (
        tuple(extent.tolist()) if kernels.find_extent(values[at][kept], series[at].limits, extent) else None
    )
