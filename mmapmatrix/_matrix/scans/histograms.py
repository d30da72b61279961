"""The counts for `m.plot("hist")`: the profile's own, or else those of the user's bins."""

import math
from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction
from typing import Any

import numpy as np

from mmapmatrix._base import DType, Indices, Mask
from mmapmatrix._display.bins import LARGEST_DRAWN, Bins
from mmapmatrix._display.hist_plot import MOST_CATEGORIES, Apart, Bars
from mmapmatrix._display.profile_columns import BINS, Columns, percent
from mmapmatrix._matrix.scan import shown_if_long
from mmapmatrix._matrix.scans.column_scans import ColumnScans, keys_of_edges, keys_of_values, run_rows
from mmapmatrix._matrix.scans.profiling.profile import measure_columns
from mmapmatrix._matrix.scans.rasters import bins_for, count_beyond, count_points, extents
from mmapmatrix._matrix.scans.series import Series
from mmapmatrix._matrix.view import View
from mmapmatrix._native import kernels

_EXACT_IN_FLOATS = 2**53


def histograms_of(view: View, series: Sequence[Series], bins: int | None) -> list[Bars]:
    columns = [each for each in series if not each.is_labels]
    picked = view.select(columns=[each.column for each in columns])
    counted = iter(_of_columns(picked, columns, bins) if columns else ())
    return [_of_labels(view, each, bins) if each.is_labels else next(counted) for each in series]


def _of_columns(view: View, series: Sequence[Series], bins: int | None) -> list[Bars]:
    """The range is the same for all."""
    if series[0].low is None or series[0].high is None or view.categories:
        profiled = measure_columns(view, "plotting")
        histograms = [_from_profile(profiled, at, len(view)) for at in range(len(series))]
    else:  # which takes one scan instead of four
        histograms = [Bars(each.quantity.name, "", np.zeros(0, np.int64)) for each in series]
    can_be_drawn = all(each.edges is None or abs(each.edges).max() <= LARGEST_DRAWN for each in histograms)
    if bins is None and not series[0].is_bounded and can_be_drawn:
        return histograms
    axes = [_bins(each, bars, bins or BINS) for each, bars in zip(series, histograms, strict=True)]
    return _recounted(view, series, histograms, axes)


def _from_profile(columns: Columns, at: int, rows: int) -> Bars:
    name, missing = columns.names[at], _missing(int(columns.present[at]), rows)
    if name in columns.categories:
        commonest = columns.commonest(at, MOST_CATEGORIES)
        counts = np.array([count for _, count in commonest], np.int64)
        return Bars(name, missing, counts, categories=[str(text) for text, _ in commonest])
    found = columns.histogram_of(at)
    below, above = Apart(found.below, columns.lowest[at]), Apart(found.above, columns.highest[at])
    if not found.edges:  # any values are infinite
        return Bars(name, missing, np.zeros(1, np.int64), np.array([0.0, 1.0]), (), below, above)
    edges, seen = np.array(found.edges), columns.commonest(at, BINS)
    is_whole = len(seen) == columns.distinct[at] and all(np.round(value) == value for value, _ in seen)
    if is_whole and edges[1] - edges[0] == 1:
        edges -= 0.5  # each bar stands over its number
    return Bars(name, missing, np.array(found.counts), edges, (), below, above)


def _missing(present: int, rows: int) -> str:
    """To three digits, unless those would read as 100% or need an exponent."""
    if present == rows:
        return ""
    share = 100 * (rows - present) / rows
    return f"{share:.3g}%" if 0.001 <= share <= 99.9 else percent(rows - present, rows)


def _bins(series: Series, bars: Bars, count: int) -> Bins:
    """An end that the user left open is that of the bulk."""
    low: Any
    high: Any
    low, high = (0.0, 1.0) if bars.edges is None else bars.edges[[0, -1]].tolist()
    low, high = min(low, LARGEST_DRAWN / 2), max(high, -LARGEST_DRAWN / 2)
    width = high - low
    if series.low is not None:
        low = series.low
        high = (
            high if high > low else max(float(bars.above.farthest or 0), low + width, low + abs(low) / 2**40)
        )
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
    """Where all values start, then each bin, and then those above; and which of these no value can reach.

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
            # Rounded as the values were, even where a join has widened them
            edges = edges.astype(series.dtype).astype(dtype)
            edges[-1] = np.nextafter(edges[-1], dtype.type(np.inf))
        edges = np.maximum(edges, np.finfo(dtype).min)  # no bin has -inf, however low it starts
    else:
        edges[-1] = np.floor(edges[-1]) + 1
    return keys_of_edges(np.append(-np.inf, edges), dtype)


def _of_labels(view: View, labels: Series, bins: int | None) -> Bars:
    """A scatter of the labels against themselves, with one bin upwards."""
    (extent,) = extents(view, [labels])
    across = bins_for(labels, extent, bins or BINS, bins is not None)
    (counts,) = count_points(view, labels, across, labels, replace(across, count=1))
    below, above = count_beyond(view, labels) if labels.is_bounded else (0, 0)
    missing = _missing(below + int(counts.sum()) + above, len(view))
    return Bars(labels.quantity.name, missing, counts, across.edges, (), Apart(below), Apart(above), across)
