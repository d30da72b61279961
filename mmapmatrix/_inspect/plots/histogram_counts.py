"""The counts for `m.plot("hist")`: the profile's own, or else those of the user's bins, colours or log axis."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction
from typing import Any

import numpy as np

from mmapmatrix._base import DType, Indices, Mask
from mmapmatrix._inspect.plots.binning import ABOVE, BELOW, FURTHER, MISSING, Survey, round_bins
from mmapmatrix._inspect.plots.counting import Hue, Scan
from mmapmatrix._inspect.plots.figures import LARGEST_DRAWN, Bins
from mmapmatrix._inspect.plots.histogram import MOST_CATEGORIES, Apart, Bars
from mmapmatrix._inspect.plots.series import Series
from mmapmatrix._inspect.profile.columns import BINS, ColumnProfiles, percent
from mmapmatrix._inspect.profile.measure import measure_columns
from mmapmatrix._native import kernels
from mmapmatrix._view.column_scans import ColumnScans, keys_of_edges, keys_of_values, run_rows
from mmapmatrix._view.reduce import shown_if_long
from mmapmatrix._view.view import View

_EXACT_IN_FLOATS = 2**53


def histograms_of(view: View, series: Sequence[Series], bins: int | None, hue: Hue | None) -> list[Bars]:
    is_plain = [not (hue or each.side or each.quantity.is_log or any(each.keeps_extremes)) for each in series]
    columns = [each for each, plain in zip(series, is_plain, strict=True) if plain]
    others = [each for each, plain in zip(series, is_plain, strict=True) if not plain]
    picked = view.select(columns=[each.column for each in columns])
    of_columns = iter(_of_columns(picked, columns, bins) if columns else ())
    of_others = iter(_of_series(view, others, bins, hue) if others else ())
    return [next(of_columns if plain else of_others) for plain in is_plain]


def _of_series(view: View, series: Sequence[Series], bins: int | None, hue: Hue | None) -> list[Bars]:
    """The histograms that a profile does not count: of side columns, of logarithms, and by colour."""
    bulks = Survey(view, series, is_joint=False).bulks()
    axes = [round_bins(each, extent, BINS, bins) for each, extent in bulks]
    scan, histograms = Scan(view, [each for each, _ in bulks], hue), []
    for (each, extent), axis, counts, unloggable in zip(bulks, axes, scan.bars(axes), scan.unloggable, strict=True):
        name, texts, layers = each.quantity.name, each.quantity.categories, counts[: scan.coloured, :-FURTHER]
        missing = _missing(len(view) - int(counts[:, MISSING].sum()) + unloggable, len(view))
        bars = Bars(name, missing, layers, unloggable=unloggable, without_hue=int(counts[scan.coloured :].sum()))
        if texts:
            totals = layers.sum(axis=0)
            kept = np.argsort(-totals, kind="stable")[: min(MOST_CATEGORIES, present := int(np.count_nonzero(totals)))]
            histograms.append(
                replace(bars, counts=layers[:, kept], categories=[texts[at] for at in kept], kinds=present)
            )
            continue
        farthest = (None, None) if each.is_bounded or not extent else (extent.lowest, extent.highest)
        below, above = map(Apart, counts[: scan.coloured, [BELOW, ABOVE]].sum(axis=0).tolist(), farthest)
        histograms.append(replace(bars, edges=axis.edges, below=below, above=above, axis=axis))
    return histograms


def _of_columns(view: View, series: Sequence[Series], bins: int | None) -> list[Bars]:
    """A histogram of each column. They all have the same range, if one was given."""
    numbers = next((each for each in series if not each.quantity.categories), series[0])
    if numbers.low is None or numbers.high is None or view.categories:
        profiled = measure_columns(view, "plotting")
        histograms = [_from_profile(profiled, at, len(view)) for at in range(len(series))]
    else:  # a whole range takes one scan instead of the profile's four
        histograms = [Bars(each.quantity.name, "", np.zeros((1, 0), np.int64)) for each in series]
    can_be_drawn = all(each.edges is None or abs(each.edges).max() <= LARGEST_DRAWN for each in histograms)
    if bins is None and not numbers.is_bounded and can_be_drawn:
        return histograms
    axes = [_bins(each, bars, bins or BINS) for each, bars in zip(series, histograms, strict=True)]
    return _recounted(view, series, histograms, axes)


def _from_profile(columns: ColumnProfiles, at: int, rows: int) -> Bars:
    name, missing = columns.names[at], _missing(int(columns.present[at]), rows)
    if name in columns.categories:
        commonest = columns.commonest(at, MOST_CATEGORIES)
        counts, kinds = np.array([[count for _, count in commonest]], np.int64), int(columns.distinct[at])
        return Bars(name, missing, counts, categories=[str(text) for text, _ in commonest], kinds=kinds)
    found = columns.histogram_of(at)
    below, above = Apart(found.below, columns.lowest[at]), Apart(found.above, columns.highest[at])
    if not found.edges:  # all the values that there are are infinite
        return Bars(name, missing, np.zeros((1, 1), np.int64), np.array([0.0, 1.0]), (), below, above)
    edges, seen = np.array(found.edges), columns.commonest(at, BINS)
    is_whole = len(seen) == columns.distinct[at] and all(np.round(value) == value for value, _ in seen)
    if is_whole and edges[1] - edges[0] == 1:
        edges -= 0.5  # each bar stands over its number
    return Bars(name, missing, np.array([found.counts]), edges, (), below, above)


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
        return Bars(bars.name, missing, np.array([counts]), bins.edges, (), *apart, axis)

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
