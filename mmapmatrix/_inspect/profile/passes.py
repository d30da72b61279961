"""The passes of a profile: a first that counts without knowing a column, and a last that bins its values."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from mmapmatrix._base import Array, DType, Floats, Indices, Mask, cached_property, threads_for
from mmapmatrix._inspect.profile.columns import BINS, MOST_DISTINCT
from mmapmatrix._inspect.profile.spellings import Spelling, SpellingCounter, in_use, look_alikes
from mmapmatrix._native import kernels
from mmapmatrix._table.moments import Moments
from mmapmatrix._view.column_scans import ColumnScans, Feed, keys_of_edges, keys_of_values, values_of_keys
from mmapmatrix._view.quantiles import RankSearch
from mmapmatrix._view.view import View

_MOST_CATEGORIES = 1 << 16  # the most for which each is counted
_BYTES_A_DISTINCT_VALUE = 96  # in a hash table that has just grown
_OTHER_BYTES = 4096  # for each column and thread, in any pass


@dataclass(frozen=True)
class Occurrences:
    """Some values of each column, a row for each column. The places that it does not fill have a count of 0."""

    values: Array
    counts: Indices
    first_rows: Indices
    """Where each value first occurs, as a position in the view."""

    @classmethod
    def of(cls, records: Indices, dtype: DType) -> Occurrences:
        return cls(values_of_keys(records[..., 0], dtype), records[..., 1], records[..., 2])

    @cached_property
    def floats(self) -> Floats:
        """The values as floats, with NaN in the places that are not filled."""
        return np.where(self.counts > 0, self.values.astype(np.float64), np.nan)


@dataclass(frozen=True)
class FirstPass:
    """What the first pass has counted. Each array has a value, or a row, for each column."""

    rows: int
    present: Indices
    is_categorical: Mask
    moments: Moments
    distinct: Indices
    """How many distinct values there are, or -1 for too many to count."""
    lowest: Occurrences
    highest: Occurrences
    """The highest values, from the highest down."""
    commonest: Occurrences
    """The commonest values, in the columns whose distinct values were counted."""
    stretches: Occurrences
    """The longest runs of consecutive rows with one value."""
    holes: Indices
    """The length and the first row of the longest runs of missing values."""
    first_missing: Indices
    negatives: Indices
    look_alikes: dict[int, list[list[Spelling]]]
    """For the columns that have any, the sets of categories that are spelled almost alike."""
    repeats: Indices
    """How many rows have the value of the row before."""
    rises: Indices
    falls: Indices
    is_whole: Mask
    fingerprints: Indices

    @property
    def ends(self) -> tuple[Occurrences, Occurrences]:
        return self.lowest, self.highest

    @cached_property
    def infinite(self) -> Indices:
        low, high = self.lowest, self.highest
        below, above = low.counts * (low.floats == -np.inf), high.counts * (high.floats == np.inf)
        return np.asarray(below[:, 0] + above[:, 0])

    @cached_property
    def is_sorted(self) -> Mask:
        """Whether each column is sorted. One step may go the other way, to the NaNs that sorting puts last."""
        return np.asarray(np.minimum(self.rises, self.falls) <= (self.present < self.rows))

    def has_distinct(self, least: int) -> Mask:
        return (self.distinct < 0) | (self.distinct >= least)


def least_column_bytes(rows: int) -> int:
    """The memory that a profile needs for a column, beside that of its quantiles."""
    return (min(rows, MOST_DISTINCT) * _BYTES_A_DISTINCT_VALUE + _OTHER_BYTES) * threads_for()


class _Part(NamedTuple):
    """What the first pass keeps of some consecutive rows."""

    rows: int
    sequences: kernels.Sequences
    moments: Moments
    tallies: dict[int, Indices]


def first_pass(scans: ColumnScans, search: RankSearch, known: Moments | None, with_spellings: bool) -> FirstPass:
    """Make the first pass, which also serves as the first of the search for the quantiles."""
    view, model, threads = scans.view, scans.model, scans.threads
    width, dtype = model.shape[1], model.dtype
    sizes = np.array([len(view.categories.get(name, ())) for name in view.names])
    distinct_keys = kernels.DistinctKeys(model, threads, np.clip(sizes, MOST_DISTINCT, _MOST_CATEGORIES))
    signs = kernels.CountsAbove(model, threads, keys_of_values(np.zeros((width, 1), dtype)))
    suspects = _suspects(view) if with_spellings else {}
    counters = {at: SpellingCounter.of(sets, sizes[at]) for at, sets in suspects.items() if sizes[at] > BINS}

    def measure(values: Array, feed: Feed) -> _Part:
        sequences = kernels.Sequences(model, threads)
        feed([search.kernel, distinct_keys, sequences, signs])
        tallies = {at: counter.measure(values[:, at]) for at, counter in counters.items()}
        return _Part(len(values), sequences, known or Moments.of(values), tallies)

    def merge(earlier: _Part, later: _Part) -> _Part:
        earlier.sequences.append(later.sequences)
        tallies = {at: SpellingCounter.merge(earlier.tallies[at], later.tallies[at], earlier.rows) for at in counters}
        moments = known or earlier.moments.merge(later.moments)
        return _Part(earlier.rows + later.rows, earlier.sequences, moments, tallies)

    _, sequences, moments, tallies = scans.reduce(measure, merge)
    distinct, facts = np.empty(width, np.int64), np.empty((width, 1, 7), np.int64)
    lengths = kernels.KEPT_EXTREMES, kernels.KEPT_EXTREMES, BINS, kernels.KEPT_STRETCHES
    lists = [np.zeros((width, length, 3), np.int64) for length in lengths]
    distinct_keys.fill(distinct, *lists[:3])
    sequences.fill(facts, lists[3])
    lowest, highest, commonest, stretches = (Occurrences.of(records, dtype) for records in lists)
    first_missing, repeats, rises, falls, has_fractions = facts[:, 0, :5].T
    present, from_zero = search.present(), np.empty((width, 1), np.int64)
    signs.fill(from_zero)

    def used(at: int) -> list[list[Spelling]]:
        counted = commonest.values[at], commonest.counts[at], commonest.first_rows[at]
        codes, counts, rows = (counters[at].codes, *tallies[at]) if at in counters else counted
        spellings = [Spelling(*map(int, each)) for each in zip(codes, counts, rows, strict=True) if each[1]]
        return in_use(suspects[at], spellings, view.categories[view.names[at]])

    return FirstPass(
        rows=len(view),
        present=present,
        is_categorical=np.array([name in view.categories for name in view.names]),
        moments=moments,
        distinct=distinct,
        lowest=lowest,
        highest=highest,
        commonest=commonest,
        stretches=stretches,
        holes=holes_of(sequences, width),
        first_missing=first_missing,
        negatives=present - from_zero[:, 0],
        look_alikes={at: sets for at in suspects if (sets := used(at))},
        repeats=repeats,
        rises=rises,
        falls=falls,
        is_whole=has_fractions == 0,
        fingerprints=facts[:, 0, 5:],
    )


def _suspects(view: View) -> dict[int, list[list[int]]]:
    """The `look_alikes` of the columns that have any. Very many columns may share their categories."""
    find, categories = cache(look_alikes), view.categories
    return {at: sets for at, name in enumerate(view.names) if name in categories and (sets := find(categories[name]))}


def holes_of(sequences: kernels.Sequences, width: int) -> Indices:
    holes = np.empty((width, kernels.KEPT_HOLES, 2), np.int64)
    sequences.fill_holes(holes)
    return holes


# ---- The last pass: the histogram and the outliers of each column's *bulk*, its finite values less any missing codes.

_PERCENTS = np.array([0, 1, 5, 25, 50, 75, 95, 99, 100])[:, np.newaxis]
_FEWEST_FOR_OUTLIERS = 20
_TAIL_EDGES = 3 * 2.0 ** np.arange(20)  # in distances from the median to the 5th or 95th percentile
_LEAST_GAP = 3  # an outlier is this many times as far from the median as the last value before it
_GAP_POWER = 7  # a clean tail that falls off as a power leaves such a gap once in about e**7 columns


@dataclass(frozen=True)
class Outliers:
    """The outliers at one end of each column."""

    counts: Indices
    first_rows: Indices
    nearest: Array
    farthest: Array


@dataclass(frozen=True)
class Bulk:
    percentiles: dict[int, Array]
    edges: Floats
    """The histogram's edges: a row for each column, padded with NaN. A bin has its lower edge, and not its upper."""
    counts: Indices
    """For each column: the values below the first edge, those of each bin, and last those past the last edge."""
    outliers: tuple[Outliers, Outliers]
    typical_negative: Array
    """The median of the negative values, where `few_negatives` counts any."""


def few_negatives(first: FirstPass, codes: tuple[Mask, Mask]) -> Indices:
    """How many values of the bulk are negative, or 0 where they are over 2% of it."""
    counts = first.negatives - (first.lowest.counts * _left_out(first, codes)[0]).sum(axis=1)
    return np.where((counts * 50 <= first.present) & ~first.is_categorical, counts, 0)


def bulk_ranks(first: FirstPass, codes: tuple[Mask, Mask]) -> tuple[Indices, Indices]:
    """The ranks of the bulk's percentiles and of its typical negative value, and how many values it has."""
    below, above = (
        (end.counts * np.logical_or.accumulate(marks[:, ::-1], axis=1)[:, ::-1]).sum(axis=1)
        for end, marks in zip(first.ends, _left_out(first, codes), strict=True)
    )
    sizes = np.maximum(first.present - below - above, 0)
    # A rank is counted from the nearer end and rounded inwards, so a short column's last value is no 95th percentile.
    last = np.maximum(sizes - 1, 0)
    from_end = np.minimum(-(-last * np.minimum(_PERCENTS, 100 - _PERCENTS) // 100), last // 2)
    in_bulk = np.where(_PERCENTS <= 50, from_end, last - from_end)
    return below * (sizes > 0) + np.vstack([in_bulk, np.minimum(few_negatives(first, codes) // 2, last)]), sizes


def last_pass(scans: ColumnScans, first: FirstPass, codes: tuple[Mask, Mask], found: Array, sizes: Indices) -> Bulk:
    """Make the last pass. `found` has the values at the ranks that `bulk_ranks` gave."""
    dtype, width = found.dtype, len(sizes)
    found = np.where(sizes > 0, found, dtype.type(0))
    percentiles = dict(zip(_PERCENTS[:, 0].tolist(), found[:-1], strict=True))
    at = {percent: values.astype(np.float64) for percent, values in percentiles.items()}
    with np.errstate(all="ignore"):
        edges = _round_edges(*histogram_range(at, first.lowest.floats, first.highest.floats), first.is_whole, dtype)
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
        found[-1],
    )


def _left_out(first: FirstPass, codes: tuple[Mask, Mask]) -> tuple[Mask, Mask]:
    """Which of the lowest and of the highest values are not in the bulk: the missing codes and the infinities."""
    return codes[0] | (first.lowest.floats == -np.inf), codes[1] | (first.highest.floats == np.inf)


def _spreads(at: dict[int, Floats]) -> tuple[Floats, Floats]:
    """How far the bulk reaches below and above its median. Both are 0 only where 98% of it is one value."""
    low, high = (np.where(at[95] > at[5], at[inner], at[outer]) for inner, outer in ((5, 1), (95, 99)))
    least = high / 4 - low / 4
    return np.maximum(at[50] - low, least), np.maximum(high - at[50], least)


def histogram_range(at: dict[int, Floats], lowest: Floats, highest: Floats) -> tuple[Floats, Floats]:
    """A histogram's range: all of a normal column, and of any other as much as leaves its middle half a few bins."""
    most = np.where(at[75] > at[25], 12 * (at[75] - at[25]), np.inf)
    below, above = (np.where(spread > 0, np.minimum(3.5 * spread, most), np.inf) for spread in _spreads(at))
    mirrored = {100 - percent: -values for percent, values in at.items()}
    return -_upper_end(mirrored, below, -lowest), _upper_end(at, above, highest)


def _upper_end(at: dict[int, Floats], reach: Floats, highest: Floats) -> Floats:
    """The last value within `reach` of the median, so that the histogram stops at the gap before an outlier."""
    limit = np.minimum(at[50] + reach, at[100])
    known = np.fmax.reduce(np.where(highest <= limit[:, np.newaxis], highest, np.nan), axis=1)
    # Where all the highest values lie beyond, the tail's slope tells about where it ends.
    guessed = at[99] + np.maximum(5 * (at[99] - at[95]), (at[99] - at[50]) / 3)
    return np.where(np.isnan(known), np.minimum(limit, guessed), known)


def _round_edges(low: Floats, high: Floats, is_whole: Mask, dtype: DType) -> Floats:
    """Edges that are 1, 2 or 5 times a power of ten apart.

    Other widths would make a comb of values that were rounded.
    """
    precision = float(np.finfo(dtype if dtype.kind == "f" else np.float64).eps)
    least = np.maximum(high / (BINS - 2) - low / (BINS - 2), 2 * precision * np.maximum(abs(low), abs(high)))
    least = np.maximum(least, np.where(is_whole, 1, 1e-300))[:, np.newaxis]
    exponent = np.floor(np.log10(least))
    leading = least / 10**exponent
    multiple = np.select([leading <= 1, leading <= 2, leading <= 5], [1, 2, 5], 10)
    steps = (np.floor(low[:, np.newaxis] / (multiple * 10**exponent)) + np.arange(BINS + 1)) * multiple
    edges: Floats = np.where(exponent < 0, steps / 10**-exponent, steps * 10**exponent)  # 7 / 10 is 0.7; 7 * 0.1 is not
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
        reached = np.maximum.accumulate(np.column_stack([np.full(len(bins), _TAIL_EDGES[0]), far[:, :-1]]), axis=1)
        heaviness = np.log(reached) / np.log(sizes / 20 + 4)[:, np.newaxis]
        is_after_gap = near >= reached * np.maximum(_LEAST_GAP, np.exp(_GAP_POWER * heaviness))
    is_out = np.logical_or.accumulate(is_after_gap, axis=1) & (counts > 0) & (sizes > 0)[:, np.newaxis]
    return Outliers(
        counts=(counts * is_out).sum(axis=1),
        first_rows=np.where(is_out, bins[..., 2], np.iinfo(np.int64).max).min(axis=1),
        nearest=nearest[columns, is_out.argmax(axis=1)],
        farthest=farthest[columns, -1 - is_out[:, ::-1].argmax(axis=1)],
    )


# ---- Which of a column's lowest and highest values look like codes for a missing value, such as -999.

_NINES = [10**digits - 1 for digits in range(2, 8)]
_OF_EITHER_SIGN = [
    *_NINES,
    *(nines - less for nines in _NINES[1:] for less in (1, 2)),
    *(float(f"{nines}.{fraction}") for nines in _NINES[1:4] for fraction in (9, 99, 999)),
    *(7777, 8888, 2**15 - 1, 2**31 - 1, 1e20, 1e30, 1e35, 1e36, 1e38, 9.969209968386869e36),
    *(float(np.finfo(dtype).max) for dtype in (np.float32, np.float64)),
]
_CUSTOMARY = np.array(
    [
        *_OF_EITHER_SIGN,
        *(-code for code in _OF_EITHER_SIGN),
        *(9, -9, -9.99, -9.999, -99.9, -99.99, -99.999, -999.25, -777, -888),
        *(-(2**15), 2**16 - 1, -(2**31), 2**32 - 1, -(2**63), 2**63 - 1),
    ],
    np.float64,
)
_MANY_VALUES = 10  # with fewer, a column is a scale or a list of options, and gaps in it are natural
_JUDGED = 4  # values at each end. Each needs two further in to compare it with


def missing_codes(first: FirstPass) -> tuple[Mask, Mask]:
    """Which values of `first.lowest` and of `first.highest` look like codes for a missing value."""
    with np.errstate(all="ignore"):
        return _codes_at(first, first.lowest, first.highest, 1), _codes_at(first, first.highest, first.lowest, -1)


def _codes_at(first: FirstPass, end: Occurrences, opposite: Occurrences, inwards: int) -> Mask:
    """Which values at one end look like codes. `inwards` is the sign of a step from this end towards the other."""
    finite = np.where(np.isfinite(end.floats), end.floats, np.nan)
    values, neighbours = finite[:, :_JUDGED], finite[:, 1 : _JUDGED + 1]
    counts, neighbour_counts = end.counts[:, :_JUDGED], end.counts[:, 1 : _JUDGED + 1]
    has_many = first.has_distinct(_MANY_VALUES)[:, np.newaxis]

    # The other end may have codes or outliers of its own, so where there are many values we look past a few.
    outermost = np.where(np.isinf(opposite.floats[:, :1]), opposite.floats[:, 1:2], opposite.floats[:, :1])
    range_of_rest = inwards * (np.where(has_many, opposite.floats[:, 3:4], outermost) - neighbours)
    steps = abs(np.diff(finite))
    gaps = steps[:, :_JUDGED]
    is_far = gaps >= np.where(has_many, 0.5, np.where(values < 0, 2, 7)) * range_of_rest
    shortest_step, longest_step = (each.accumulate(steps[:, :0:-1], axis=1)[:, ::-1] for each in (np.fmin, np.fmax))
    is_far &= ~(gaps < 6 * shortest_step) | ~has_many
    # Of just two values, such as 0 and 9, or -999 and 999, either is far from the other.
    is_far &= has_many | (range_of_rest > 0) | ((abs(values) >= 99) & (abs(neighbours) < abs(values) / 2))
    is_apart = has_many & (gaps >= 5 * longest_step)
    is_only_negative = has_many & (values < 0) & (neighbours >= 0)
    is_piled_up = counts >= 2 * neighbour_counts + 10

    is_customary = _is_customary(values, end.values.dtype)
    least_count = np.where(abs(values) < 99, 3, np.where(values < 0, 1, 2))
    stands_out = is_far | is_only_negative | (is_apart & is_piled_up)
    is_code = is_customary & (counts >= least_count) & stands_out
    # Any other whole number needs more against it. Zero is too often meant.
    is_whole = has_many & (values == values.round()) & (values != 0)
    is_code |= is_whole & is_only_negative & (counts >= 5) & (is_apart | ((values == -1) & is_piled_up))
    too_many_for_outliers = np.maximum(np.where(values < 0, 0, first.present[:, np.newaxis] // 25), 20)
    is_code |= is_whole & (gaps >= range_of_rest) & (counts >= too_many_for_outliers)
    is_code &= inwards * values < 0  # a low code is negative, and a high one positive

    # Of -9999 and -9998, only the second has a gap beside it.
    is_past_a_code = np.logical_or.accumulate(is_code[:, ::-1], axis=1)[:, ::-1]
    marks = np.zeros(end.counts.shape, bool)
    marks[:, :_JUDGED] = (is_code | (is_past_a_code & is_customary)) & ~first.is_categorical[:, np.newaxis]
    return marks


def _is_customary(values: Floats, dtype: DType) -> Mask:
    """Which values are customary codes, such as -999, also as float32 rounds them, since a join may have
    widened them.
    """
    rounded = _CUSTOMARY.astype(np.float16 if dtype == np.float16 else np.float32)
    return np.isin(values, np.append(_CUSTOMARY, rounded))
