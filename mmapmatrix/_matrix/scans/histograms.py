"""The counts for `m.plot("hist")`: the profile's own, or else those of the user's bins."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mmapmatrix._base import Floats, Indices
from mmapmatrix._display.bins import LARGEST_DRAWN
from mmapmatrix._display.hist_plot import MOST_CATEGORIES, Apart, Bars
from mmapmatrix._display.profile_columns import BINS, Columns
from mmapmatrix._matrix.scan import shown_if_long
from mmapmatrix._matrix.scans.column_scans import ColumnScans, run_rows
from mmapmatrix._matrix.scans.profiling.bulk import _keys_of_edges
from mmapmatrix._matrix.scans.profiling.profile import profile_of
from mmapmatrix._matrix.scans.rasters import bins_for, count_points, extents
from mmapmatrix._matrix.scans.series import Series
from mmapmatrix._matrix.view import View
from mmapmatrix._native import kernels


def histograms_of(view: View, series: Sequence[Series], bins: int | None) -> list[Bars]:
    columns = [each for each in series if not each.is_labels]
    picked = view.select(columns=[each.column for each in columns])
    counted = iter(_of_columns(picked, columns, bins) if columns else ())
    return [_of_labels(view, each, bins) if each.is_labels else next(counted) for each in series]


def _of_columns(view: View, series: Sequence[Series], bins: int | None) -> list[Bars]:
    """The range is the same for all."""
    if series[0].low is None or series[0].high is None or view.categories:
        with np.errstate(over="ignore"):  # in the findings, which are not wanted here
            profiled = profile_of(view)._columns
        histograms = [_from_profile(profiled, at, len(view)) for at in range(len(series))]
    else:  # which takes one scan instead of four
        histograms = [Bars(each.quantity.name, 0, np.zeros(0, np.int64)) for each in series]
    can_be_drawn = all(each.edges is None or abs(each.edges).max() <= LARGEST_DRAWN for each in histograms)
    if bins is None and not series[0].is_bounded and can_be_drawn:
        return histograms
    edges = np.array(
        [_edges(each, bars, bins or BINS) for each, bars in zip(series, histograms, strict=True)]
    )
    return _recounted(view, series, histograms, edges)


def _from_profile(columns: Columns, at: int, rows: int) -> Bars:
    name, missing = columns.names[at], 1 - int(columns.present[at]) / rows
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


def _edges(series: Series, bars: Bars, count: int) -> Floats:
    """An end that the user left open is that of the bulk."""
    low, high = (0.0, 1.0) if bars.edges is None else bars.edges[[0, -1]].tolist()
    low, high = min(low, LARGEST_DRAWN / 2), max(high, -LARGEST_DRAWN / 2)
    width = high - low
    if series.low is not None:
        low = float(series.low)
        high = high if high > low else max(float(bars.above.farthest or 0), low + width)
    if series.high is not None:
        high = float(series.high)
        low = (
            low
            if series.low is not None or low < high
            else min(float(bars.below.farthest or 0), high - width)
        )
    return np.linspace(max(low, -LARGEST_DRAWN), min(high, LARGEST_DRAWN), count + 1)


def _recounted(view: View, series: Sequence[Series], histograms: list[Bars], edges: Floats) -> list[Bars]:
    """As `numpy.histogram` counts: a bin has its lower edge, and the last has its upper too."""
    scans = ColumnScans(view, run_rows(view), "plotting", shown_if_long(view, passes=4))
    dtype, starts = scans.model.dtype, np.column_stack([np.full(len(edges), -np.inf), edges])
    with np.errstate(over="ignore"):
        for row, each in zip(starts, series, strict=True):
            if each.dtype.kind == "f":  # rounded as its values were, even where a join has widened them
                row[:] = row.astype(each.dtype)
        last = starts[:, -1]
        last[:] = np.nextafter(last.astype(dtype), np.inf) if dtype.kind == "f" else np.floor(last) + 1
    keys, is_past_all = _keys_of_edges(starts, dtype)
    kernel, at_least = kernels.CountsAbove(scans.model, scans.threads, keys), np.empty(starts.shape, np.int64)
    scans.feed(kernel)
    kernel.fill(at_least)
    at_least[is_past_all] = 0

    def recounted(bars: Bars, own_edges: Floats, from_edge: Indices) -> Bars:
        below, *counts, above = (-np.diff(from_edge, append=0)).tolist()
        apart = replace(bars.below, count=below), replace(bars.above, count=above)
        return Bars(bars.name, 1 - int(from_edge[0]) / len(view), np.array(counts), own_edges, (), *apart)

    return [
        bars if each.quantity.categories else recounted(bars, *counted)
        for each, bars, *counted in zip(series, histograms, edges, at_least, strict=True)
    ]


def _of_labels(view: View, labels: Series, bins: int | None) -> Bars:
    """A scatter of the labels against themselves, with one bin upwards."""
    (extent,) = extents(view, [labels])
    across = bins_for(labels, extent, bins or BINS, bins is not None)
    (counts,) = count_points(view, labels, across, labels, replace(across, count=1))
    missing = 0 if labels.is_bounded else 1 - int(counts.sum()) / len(view)
    return Bars(labels.quantity.name, missing, counts, across.edges, axis=across)
