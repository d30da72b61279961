"""The counts behind plots: rows are binned into pixels or bars by a reduction, so memory never grows with the rows.

A *series* is what a plot puts along an axis: a column, a side column or the rows' numbers.
"""

from __future__ import annotations

import math
import numbers
import operator
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any, TypeVar

import numpy as np

from mmapmatrix._base import Array, DType, Indices, Mask, config, quoted, require_memory
from mmapmatrix._inspect.plots.drawing import MOST_CATEGORIES, Apart, Band, Bars
from mmapmatrix._inspect.plots.figures import LARGEST_DRAWN, Bins, Quantity
from mmapmatrix._inspect.profile.columns import BINS, ColumnProfiles, percent
from mmapmatrix._inspect.profile.measure import measure_columns
from mmapmatrix._native import kernels
from mmapmatrix._table.side_columns import SideType
from mmapmatrix._table.times import local_times
from mmapmatrix._view.column_scans import ColumnScans, kernel_dtype, keys_of_edges, keys_of_values, run_rows
from mmapmatrix._view.given_times import as_time
from mmapmatrix._view.index import Index, spelled_numbers
from mmapmatrix._view.reduce import reduce, shown_if_long
from mmapmatrix._view.view import View, direction, positions_between, row_number, row_numbers


@dataclass(frozen=True)
class Series:
    quantity: Quantity
    dtype: DType
    """The dtype in which the kernels get the values."""
    column: int | None = None
    side: str | None = None
    side_type: SideType | None = None
    """The name of a side column, of the labels or of a part of times."""
    low: Fraction | None = None
    """The lower end of the range that the user gave. Both ends are in it."""
    high: Fraction | None = None

    @property
    def is_row_numbers(self) -> bool:
        return self.column is None and not self.side

    @property
    def is_bounded(self) -> bool:
        return self.low is not None or self.high is not None

    @property
    def limits(self) -> Array:
        """The lowest and highest value of the dtype that may be drawn. They cross if there is none.

        A float is rounded as the dtype would store it, so that 0.1 takes in the float32 that was written as 0.1.
        """
        is_float = self.dtype.kind == "f"
        most: Any = min(float(np.finfo(self.dtype).max), LARGEST_DRAWN) if is_float else np.iinfo(self.dtype).max
        least = -most if is_float or self.quantity.nanoseconds else np.iinfo(self.dtype).min  # the lowest int64 is NaT
        low = least if self.low is None else max(self.low, least)
        high = most if self.high is None else min(self.high, most)
        low, high = (float(low), float(high)) if is_float else (math.ceil(low), math.floor(high))
        return np.array([low, high] if low <= high else [1, 0], self.dtype)

    def within(self, ends: Any) -> Series:
        """This series, limited to a range. `ends` is None, or a pair of which either may be None."""
        if ends is None:
            return self
        if not is_pair(ends):
            raise TypeError(f"the range of {quoted(self.quantity.name)} is a pair (low, high), not {ends!r}")
        low, high = (None if end is None else self._exactly(end) for end in ends)
        if low is not None and high is not None and low >= high:
            raise ValueError(f"a range goes from a lower end to a higher, not from {ends[0]} to {ends[1]}")
        return replace(self, low=low, high=high)

    def _exactly(self, end: Any) -> Fraction:
        name, tick = quoted(self.quantity.name), self.quantity.nanoseconds
        if tick and (type := self.side_type):
            with suppress(TypeError, ValueError):
                if not isinstance(end, numbers.Real) and not np.isnat(time := as_time(end, type)):
                    time = local_times(np.array([time]), type.zone)[0]
                    time = time.astype(np.promote_types(time.dtype, "M8[D]"))  # months differ in length
                    return Fraction(int(time.astype(np.int64)) * _nanoseconds(time.dtype), tick)
            raise TypeError(f"{name} holds times, so its range takes the likes of '2024-02-01', not {end!r}")
        if not isinstance(end, numbers.Real):
            raise TypeError(f"{name} holds numbers, so its range cannot have the end {end!r}")
        if not abs(float(end)) <= LARGEST_DRAWN:
            raise ValueError(f"a range cannot end at {end}; None leaves an end open")
        return Fraction(int(end) if isinstance(end, numbers.Integral) else float(end))


ROW_NUMBERS = Series(Quantity("row", is_integer=True), np.dtype(np.int64))


def series_named(view: View, key: Any) -> Series:
    """The series for a column's name or position, or for the name of a side column."""
    if (column := view.place_or_side(key, "an axis")) is None:
        side = view.side(key)
        tick = _nanoseconds(side.dtype) if side.dtype.kind == "M" else None
        is_exact = tick or (side.dtype.kind == "i" and not side._labels.has_gaps)
        quantity = Quantity(key, side.dtype.kind in "iu", nanoseconds=tick)
        return Series(quantity, np.dtype(np.int64 if is_exact else np.float64), side=key, side_type=side._labels.type)
    alone = view.select(columns=column)  # so that a million names need not be made
    (name,), dtype = alone.names, kernel_dtype(view.own_dtype(column))
    categories = alone.categories.get(name, ())
    return Series(Quantity(name, dtype.kind != "f" or bool(categories), categories), dtype, column)


def read_series(run: View, series: Sequence[Series]) -> list[Array]:
    """Each series' values in a run: in place where the store allows, and otherwise from one read of all the columns."""
    columns = sorted({each.column for each in series if each.column is not None})
    if run.store.array is not None:
        values = {column: run.read(columns=column)[:, 0] for column in columns}
    else:
        values = dict(zip(columns, run.read(columns=columns).T, strict=True))

    def read(each: Series) -> Array:
        if each.column is not None:
            return values[each.column]
        return _on_an_axis(run.side(each.side)) if each.side else row_numbers(run)

    return [read(each).astype(each.dtype, copy=False) for each in series]


def _on_an_axis(side: Index) -> Array:
    """Times go by the clocks of their zone, and durations in seconds."""
    if side.dtype.hasobject:
        return spelled_numbers(side, "they have no place on an axis; leave x out for row numbers")
    column = side._read()
    if side.dtype.kind == "m":
        return np.asarray(column.values / np.timedelta64(1, "s"))
    return (
        np.where(column.is_missing(), np.nan, column.values)
        if column.has_gaps
        else local_times(column.values, side.zone)
    )


def is_pair(value: Any) -> bool:
    return isinstance(value, tuple | list | np.ndarray) and np.shape(np.array(value, object))[:1] == (2,)


def _nanoseconds(dtype: DType) -> int:
    """The nanoseconds in one step of a datetime64 dtype."""
    return int(np.array(1, dtype).astype("M8[ns]").astype(np.int64))


# ---- The scans behind plots of every row. Their memory depends on the pixels, and not on the rows.

Result = TypeVar("Result")
Extent = tuple[Any, Any] | None

_EMPTY_SPAN = np.inf, -np.inf, 0, 0, 0
_HALF = Fraction(1, 2)
_STRIPES_SHOW_UP_TO = 20  # integers a bin; up to here each bin gets equally many, or the fuller ones would look denser


def rows_in_range(view: View, series: Series) -> View:
    """The rows that a series' range can hold. A zoom on row numbers need not read the others."""
    if not (series.is_row_numbers and series.is_bounded and direction(view)):
        return view
    kept = positions_between(view, *series.limits.tolist())
    return view.select(slice(kept.start, kept.stop))


def extents(view: View, series: Sequence[Series]) -> list[Extent]:
    """The lowest and highest finite value of each series, among the rows that are within the ranges of all."""
    known = [_known_extent(view, each, series) for each in series]
    unknown = [at for at, extent in enumerate(known) if extent is None]

    def measure(values: list[Array]) -> list[Extent]:
        return [_extent_in_run(at, series, values) for at in unknown]

    def merge(earlier: list[Extent], later: list[Extent]) -> list[Extent]:
        pairs = zip(earlier, later, strict=True)
        return [(min(old[0], new[0]), max(old[1], new[1])) if old and new else old or new for old, new in pairs]

    found: list[Extent] = _reduce(view, series, measure, merge, "measuring") if unknown else []
    measured = iter(found)
    return [extent or next(measured) for extent in known]


def bins_for(series: Series, extent: Extent, count: int, is_count_given: bool) -> Bins:
    """Equal bins over the series' range, and over `extent` where that is open."""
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
    blank = np.broadcast_to(np.int64(0), (down.count + 1, across.count + 1))

    def count(grid: Array, values: list[Array]) -> None:
        kernels.count_points(values[0], x_scale, values[1], y_scale, grid)

    return _drawn(view, [x, y], blank, count, operator.iadd)[:-1, :-1]


def count_beyond(view: View, labels: Series) -> tuple[int, int]:
    """How many labels are below their range, and how many above it. NaT is neither."""
    low = -math.inf if labels.low is None else math.ceil(labels.low)
    high = math.inf if labels.high is None else math.floor(labels.high)

    def count(values: list[Array]) -> Indices:
        present = values[0][values[0] != np.iinfo(np.int64).min] if labels.quantity.nanoseconds else values[0]
        return np.array([(present < low).sum(), (present > high).sum()])

    below, above = _reduce(view, [labels], count, operator.add, "counting the rest").tolist()
    return below, above


def trace_lines(view: View, x: Series, across: Bins, ys: Sequence[Series]) -> tuple[list[Band], int]:
    """The band of each of `ys`, and how many rows have their x in a bin."""
    scale, counts = _scale(x, across), list[int]()
    blank = np.broadcast_to(np.array(_EMPTY_SPAN), (len(ys), across.count + 1, len(_EMPTY_SPAN)))

    def widen(spans: Array, values: list[Array]) -> None:
        pairs = zip(values[1:], spans, strict=True)
        counts.append(max(kernels.widen_spans(values[0], scale, y, own) for y, own in pairs))

    def merge(ours: Array, theirs: Array) -> Array:
        return np.dstack([np.minimum(ours[..., 0], theirs[..., 0]), np.maximum(ours[..., 1:], theirs[..., 1:])])

    lines = []
    for y, spans in zip(ys, _drawn(view, [x, *ys], blank, widen, merge)[:, :-1], strict=True):
        low, high = spans[:, 0], spans[:, 1]
        is_empty = low > high
        low[is_empty] = high[is_empty] = np.nan
        missing, below, above = spans[:, 2:].T != 0
        marks = missing, below | (low < -LARGEST_DRAWN), above | (high > LARGEST_DRAWN)
        low, high = np.clip([low, high], -LARGEST_DRAWN, LARGEST_DRAWN)
        lines.append(Band(y.quantity, low, high, marks))
    return lines, sum(counts)


def _reduce(
    view: View,
    series: Sequence[Series],
    measure: Callable[[list[Array]], Result],
    merge: Callable[[Result, Result], Result],
    doing: str,
) -> Result:
    """A reduction whose `measure` gets the values of each series."""
    progress = shown_if_long(view, passes=2)
    return reduce(view, lambda run: measure(read_series(run, series)), merge, doing, progress=progress)


def _drawn(
    view: View,
    series: Sequence[Series],
    blank: Array,
    draw: Callable[[Array, list[Array]], None],
    merge: Callable[[Array, Array], Array],
) -> Array:
    """A raster of all the rows. Each thread draws on one copy of `blank`, as one for each run would cost more."""
    require_memory(2 * blank.nbytes, "a plot with so many bins", "ask for fewer")

    def add(raster: Array, run: View) -> Array:
        draw(raster, read_series(run, series))
        return raster

    options = {"run_bytes": blank.nbytes + config().scan_bytes, "progress": shown_if_long(view, passes=2)}
    return reduce(view, lambda run: add(blank.copy(), run), merge, "plotting", add=add, **options)


def _scale(series: Series, bins: Bins) -> tuple[Array, float, float, int]:
    low = bins.low if series.low is None else series.low
    high = bins.high if series.high is None else series.high
    limits = replace(series, low=low, high=high).limits
    bins_per_unit = min(bins.count / (bins.high - bins.low), Fraction(sys.float_info.max))
    return limits, float(Fraction(limits[0].item()) - bins.low), float(bins_per_unit), bins.count


def _known_extent(view: View, series: Series, together: Sequence[Series]) -> Extent:
    """A series' extent if it is known without a scan, and else None."""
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
    return tuple(extent.tolist()) if kernels.find_extent(values[at][kept], series[at].limits, extent) else None


# ---- The counts for `m.plot("hist")`: the profile's own, or else those of the user's bins.

_EXACT_IN_FLOATS = 2**53


def histograms_of(view: View, series: Sequence[Series], bins: int | None) -> list[Bars]:
    columns = [each for each in series if not each.side]
    picked = view.select(columns=[each.column for each in columns])
    counted = iter(_of_columns(picked, columns, bins) if columns else ())
    return [_of_side(view, each, bins) if each.side else next(counted) for each in series]


def _of_columns(view: View, series: Sequence[Series], bins: int | None) -> list[Bars]:
    """A histogram of each column. They all have the same range, if one was given."""
    if series[0].low is None or series[0].high is None or view.categories:
        profiled = measure_columns(view, "plotting")
        histograms = [_from_profile(profiled, at, len(view)) for at in range(len(series))]
    else:  # a whole range takes one scan instead of the profile's four
        histograms = [Bars(each.quantity.name, "", np.zeros(0, np.int64)) for each in series]
    can_be_drawn = all(each.edges is None or abs(each.edges).max() <= LARGEST_DRAWN for each in histograms)
    if bins is None and not series[0].is_bounded and can_be_drawn:
        return histograms
    axes = [_bins(each, bars, bins or BINS) for each, bars in zip(series, histograms, strict=True)]
    return _recounted(view, series, histograms, axes)


def _from_profile(columns: ColumnProfiles, at: int, rows: int) -> Bars:
    name, missing = columns.names[at], _missing(int(columns.present[at]), rows)
    if name in columns.categories:
        commonest = columns.commonest(at, MOST_CATEGORIES)
        counts = np.array([count for _, count in commonest], np.int64)
        return Bars(name, missing, counts, categories=[str(text) for text, _ in commonest])
    found = columns.histogram_of(at)
    below, above = Apart(found.below, columns.lowest[at]), Apart(found.above, columns.highest[at])
    if not found.edges:  # all the values that there are are infinite
        return Bars(name, missing, np.zeros(1, np.int64), np.array([0.0, 1.0]), (), below, above)
    edges, seen = np.array(found.edges), columns.commonest(at, BINS)
    is_whole = len(seen) == columns.distinct[at] and all(np.round(value) == value for value, _ in seen)
    if is_whole and edges[1] - edges[0] == 1:
        edges -= 0.5  # each bar stands over its number
    return Bars(name, missing, np.array(found.counts), edges, (), below, above)


def _missing(present: int, rows: int) -> str:
    """The share of missing values, to three digits unless those would read as 100% or need an exponent."""
    if present == rows:
        return ""
    share = 100 * (rows - present) / rows
    return f"{share:.3g}%" if 0.001 <= share <= 99.9 else percent(rows - present, rows)


def _bins(series: Series, bars: Bars, count: int) -> Bins:
    """The user's bins. An end that they left open is that of the profile's histogram."""
    low: Any
    high: Any
    low, high = (0.0, 1.0) if bars.edges is None else bars.edges[[0, -1]].tolist()
    low, high = min(low, LARGEST_DRAWN / 2), max(high, -LARGEST_DRAWN / 2)
    width = high - low
    if series.low is not None:
        low = series.low
        high = high if high > low else max(float(bars.above.farthest or 0), low + width, low + abs(low) / 2**40)
    if series.high is not None:
        high = series.high
        if series.low is None and low >= high:
            low = min(float(bars.below.farthest or 0), high - width, high - abs(high) / 2**40)
    low, high = Fraction(max(low, -LARGEST_DRAWN)), Fraction(min(high, LARGEST_DRAWN))
    return Bins(series.quantity, low, high, count)


def _recounted(view: View, series: Sequence[Series], histograms: list[Bars], axes: list[Bins]) -> list[Bars]:
    scans = ColumnScans(view, run_rows(view), "plotting in the given bins", shown_if_long(view, passes=4))
    of_columns = (_start_keys(each, bins, scans.model.dtype) for each, bins in zip(series, axes, strict=True))
    keys, is_past_all = map(np.array, zip(*of_columns, strict=True))
    kernel, at_least = kernels.CountsAbove(scans.model, scans.threads, keys), np.empty(keys.shape, np.int64)
    scans.feed(kernel)
    kernel.fill(at_least)
    at_least[is_past_all] = 0

    def recounted(bars: Bars, bins: Bins, from_edge: Indices) -> Bars:
        below, *counts, above = (-np.diff(from_edge, append=0)).tolist()
        apart = replace(bars.below, count=below), replace(bars.above, count=above)
        missing, axis = _missing(int(from_edge[0]), len(view)), bins if bins.origin else None
        return Bars(bars.name, missing, np.array(counts), bins.edges, (), *apart, axis)

    return [
        bars if each.quantity.categories else recounted(bars, bins, from_edge)
        for each, bars, bins, from_edge in zip(series, histograms, axes, at_least, strict=True)
    ]


def _start_keys(series: Series, bins: Bins, dtype: DType) -> tuple[Indices, Mask]:
    """The first key of all values, of each bin, and of those above; and which of these no value can reach.

    As `numpy.histogram` counts: a bin has its lower edge, and the last has its upper too.
    """
    if dtype.kind != "f" and max(abs(bins.low), abs(bins.high)) >= _EXACT_IN_FLOATS:
        limits, width = np.iinfo(dtype), (bins.high - bins.low) / bins.count
        firsts = (math.ceil(bins.low + at * width) for at in range(bins.count))
        wholes = np.array([limits.min, *firsts, math.floor(bins.high) + 1], object)
        return keys_of_values(wholes.clip(limits.min, limits.max).astype(dtype)), wholes > limits.max
    edges = np.linspace(float(bins.low), float(bins.high), bins.count + 1)
    if dtype.kind == "f":
        with np.errstate(over="ignore"):
            # The edges are rounded as the values were, even where a join has widened them.
            edges = edges.astype(series.dtype).astype(dtype)
            edges[-1] = np.nextafter(edges[-1], dtype.type(np.inf))
        edges = np.maximum(edges, np.finfo(dtype).min)  # no bin has -inf, however low it starts
    else:
        edges[-1] = np.floor(edges[-1]) + 1
    return keys_of_edges(np.concatenate([[-np.inf], edges]), dtype)


def _of_side(view: View, side: Series, bins: int | None) -> Bars:
    """A histogram of a side column, counted as a scatter of it against itself with one bin upwards."""
    (extent,) = extents(view, [side])
    across = bins_for(side, extent, bins or BINS, bins is not None)
    (counts,) = count_points(view, side, across, side, replace(across, count=1))
    below, above = count_beyond(view, side) if side.is_bounded else (0, 0)
    missing = _missing(below + int(counts.sum()) + above, len(view))
    return Bars(side.quantity.name, missing, counts, across.edges, (), Apart(below), Apart(above), across)
