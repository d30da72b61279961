"""The bulk of each column, which is its finite values less any missing codes: its histogram, and what lies far out."""

from dataclasses import dataclass

import numpy as np

from mmapmatrix._base import Array, DType, Floats, Indices, Mask
from mmapmatrix._display.profile_columns import BINS
from mmapmatrix._matrix.scans.column_scans import ColumnScans, keys_of_edges, keys_of_values, values_of_keys
from mmapmatrix._matrix.scans.profiling.first_pass import FirstPass
from mmapmatrix._native import kernels

_PERCENTS = np.array([0, 1, 5, 25, 50, 75, 95, 99, 100])[:, np.newaxis]
_FEWEST_FOR_OUTLIERS = 20
_TAIL_EDGES = 3 * 2.0 ** np.arange(20)  # in distances from the median to the 5th or 95th percentile
_LEAST_GAP = 3  # an outlier is this many times as far from the median as the last value before it
_GAP_POWER = 7  # a clean tail that falls off as a power leaves such a gap once in about e**7 columns


@dataclass(frozen=True)
class Outliers:
    """Those at one end of each column."""

    counts: Indices
    first_rows: Indices
    nearest: Array
    farthest: Array


@dataclass(frozen=True)
class Bulk:
    percentiles: dict[int, Array]
    edges: Floats
    """A row for each column, padded with NaN. A bin has its lower edge, and not its upper."""
    counts: Indices
    """For each column: the values below the first edge, those of each bin, and last those past the last edge."""
    outliers: tuple[Outliers, Outliers]


def bulk_ranks(first: FirstPass, codes: tuple[Mask, Mask]) -> tuple[Indices, Indices]:
    """The ranks of the bulk's percentiles among all the values, and how many values it has."""
    below, above = (
        (end.counts * np.logical_or.accumulate(marks[:, ::-1], axis=1)[:, ::-1]).sum(axis=1)
        for end, marks in zip(first.ends, _left_out(first, codes), strict=True)
    )
    sizes = np.maximum(first.present - below - above, 0)
    # Counted from the nearer end, and rounded inwards, so that a short column's last value is not its 95th percentile.
    last = np.maximum(sizes - 1, 0)
    from_end = np.minimum(-(-last * np.minimum(_PERCENTS, 100 - _PERCENTS) // 100), last // 2)
    return below * (sizes > 0) + np.where(_PERCENTS <= 50, from_end, last - from_end), sizes


def last_pass(
    scans: ColumnScans, first: FirstPass, codes: tuple[Mask, Mask], found: Array, sizes: Indices
) -> Bulk:
    """`found` has the values at the ranks of `bulk_ranks`."""
    dtype, width = found.dtype, len(sizes)
    found = np.where(sizes > 0, found, dtype.type(0))
    percentiles = dict(zip(_PERCENTS[:, 0].tolist(), found, strict=True))
    at = {percent: values.astype(np.float64) for percent, values in percentiles.items()}
    with np.errstate(all="ignore"):
        edges = _round_edges(*_histogram_range(at, first), first.is_whole, dtype)
        edges[sizes == 0] = np.nan
        spreads = _spreads(at)
        is_judged = (sizes >= _FEWEST_FOR_OUTLIERS) & ~first.is_categorical & (spreads[0] > 0)
        low, high = (np.where(is_judged, spread, np.inf)[:, np.newaxis] * _TAIL_EDGES for spread in spreads)
        tail_edges = at[50][:, np.newaxis] + np.hstack([-low[:, ::-1], high])
    skipped = [
        np.where(marks, end.values, percentiles[50][:, np.newaxis])
        for end, marks in zip(first.ends, _left_out(first, codes), strict=True)
    ]
    edge_keys, is_past_all = keys_of_edges(edges, dtype)
    histograms = kernels.CountsAbove(scans.model, scans.threads, edge_keys)
    tail_keys = keys_of_edges(tail_edges, dtype)[0]
    tails = kernels.Tails(scans.model, scans.threads, tail_keys, keys_of_values(np.hstack(skipped)))
    scans.feed(histograms, tails)

    above, bins = np.empty(edges.shape, np.int64), np.zeros((width, tail_keys.shape[1] + 1, 4), np.int64)
    histograms.fill(above)
    tails.fill(bins)
    above[is_past_all] = 0
    past_last = above[np.arange(width), np.maximum((~np.isnan(edges)).sum(axis=1) - 1, 0)]
    in_bins = np.where(np.isnan(edges[:, 1:]), 0, -np.diff(above))
    middle, judged_sizes = len(_TAIL_EDGES), sizes * is_judged
    return Bulk(
        percentiles,
        edges,
        np.column_stack([first.present - above[:, 0], in_bins, past_last]),
        (
            _outliers(bins[:, middle - 1 :: -1][..., [3, 1, 2, 0]], at[50], spreads[0], judged_sizes, dtype),
            _outliers(bins[:, middle + 1 :], at[50], spreads[1], judged_sizes, dtype),
        ),
    )


def _left_out(first: FirstPass, codes: tuple[Mask, Mask]) -> tuple[Mask, Mask]:
    """Marks for the places of the lowest and the highest values."""
    return codes[0] | (first.lowest.floats == -np.inf), codes[1] | (first.highest.floats == np.inf)


def _spreads(at: dict[int, Floats]) -> tuple[Floats, Floats]:
    """How far the bulk reaches below and above its median. Both are 0 only where 98% of it is one value."""
    low, high = (np.where(at[95] > at[5], at[inner], at[outer]) for inner, outer in ((5, 1), (95, 99)))
    least = high / 4 - low / 4
    return np.maximum(at[50] - low, least), np.maximum(high - at[50], least)


def _histogram_range(at: dict[int, Floats], first: FirstPass) -> tuple[Floats, Floats]:
    """All of a normal column, and of any other as much as leaves its middle half a few bins."""
    most = np.where(at[75] > at[25], 12 * (at[75] - at[25]), np.inf)
    below, above = (np.where(spread > 0, np.minimum(3.5 * spread, most), np.inf) for spread in _spreads(at))
    mirrored = {100 - percent: -values for percent, values in at.items()}
    return -_upper_end(mirrored, below, -first.lowest.floats), _upper_end(at, above, first.highest.floats)


def _upper_end(at: dict[int, Floats], reach: Floats, highest: Floats) -> Floats:
    """The last value within `reach` of the median, so that the histogram stops at the gap before an outlier."""
    limit = np.minimum(at[50] + reach, at[100])
    known = np.fmax.reduce(np.where(highest <= limit[:, np.newaxis], highest, np.nan), axis=1)
    # Where all the highest values lie beyond, the tail's slope tells about where it ends.
    guessed = at[99] + np.maximum(5 * (at[99] - at[95]), (at[99] - at[50]) / 3)
    return np.where(np.isnan(known), np.minimum(limit, guessed), known)


def _round_edges(low: Floats, high: Floats, is_whole: Mask, dtype: DType) -> Floats:
    """Bins of 1, 2 or 5 times a power of ten. Other widths would make a comb of values that were rounded."""
    precision = float(np.finfo(dtype if dtype.kind == "f" else np.float64).eps)
    least = np.maximum(high / (BINS - 2) - low / (BINS - 2), 2 * precision * np.maximum(abs(low), abs(high)))
    least = np.maximum(least, np.where(is_whole, 1, 1e-300))[:, np.newaxis]
    exponent = np.floor(np.log10(least))
    leading = least / 10**exponent
    multiple = np.select([leading <= 1, leading <= 2, leading <= 5], [1, 2, 5], 10)
    steps = (np.floor(low[:, np.newaxis] / (multiple * 10**exponent)) + np.arange(BINS + 1)) * multiple
    edges: Floats = np.where(
        exponent < 0, steps / 10**-exponent, steps * 10**exponent
    )  # 7 / 10 is 0.7; 7 * 0.1 is not
    edges = edges.astype(dtype).astype(np.float64) if dtype.kind == "f" else edges
    edges[:, 0] = np.where(np.isfinite(edges[:, 0]), np.minimum(edges[:, 0], low), low)
    edges[:, 1:][edges[:, :-1] > high[:, np.newaxis]] = np.nan
    return edges


def _outliers(bins: Indices, median: Floats, spread: Floats, sizes: Indices, dtype: DType) -> Outliers:
    """The values beyond the first gap that the tail before it cannot explain. A heavy tail needs a wider gap.

    `bins` go outwards, each with its nearest key, its count, its first row and its farthest key.
    """
    nearest, farthest = values_of_keys(bins[..., 0], dtype), values_of_keys(bins[..., 3], dtype)
    counts, columns = bins[..., 1], np.arange(len(bins))
    with np.errstate(all="ignore"):
        near, far = (
            np.where(counts > 0, abs(values - median[:, np.newaxis]) / spread[:, np.newaxis], 0)
            for values in (nearest.astype(np.float64), farthest.astype(np.float64))
        )
        reached = np.maximum.accumulate(
            np.column_stack([np.full(len(bins), _TAIL_EDGES[0]), far[:, :-1]]), axis=1
        )
        heaviness = np.log(reached) / np.log(sizes / 20 + 4)[:, np.newaxis]
        is_after_gap = near >= reached * np.maximum(_LEAST_GAP, np.exp(_GAP_POWER * heaviness))
    is_out = np.logical_or.accumulate(is_after_gap, axis=1) & (counts > 0) & (sizes > 0)[:, np.newaxis]
    return Outliers(
        counts=(counts * is_out).sum(axis=1),
        first_rows=np.where(is_out, bins[..., 2], np.iinfo(np.int64).max).min(axis=1),
        nearest=nearest[columns, is_out.argmax(axis=1)],
        farthest=farthest[columns, -1 - is_out[:, ::-1].argmax(axis=1)],
    )
