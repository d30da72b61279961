"""From the values of a series to its bins: their extent, a sample that shows the outliers, and round edges."""

from __future__ import annotations

import math
import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any

import numpy as np

from mmapmatrix._base import Array, Indices, Mask
from mmapmatrix._inspect.bulk import bulk_range, roomy_range
from mmapmatrix._inspect.plots.figures import Bins, Quantity
from mmapmatrix._inspect.plots.series import Series, logarithms, read_series
from mmapmatrix._inspect.preview import runs_at_random
from mmapmatrix._native import kernels
from mmapmatrix._view.reduce import Run, reduce, shown_if_long
from mmapmatrix._view.view import View, direction, positions_between, row_number

BELOW, ABOVE, MISSING = -3, -2, -1
"""The places of the three further bins that the kernels keep after an axis's own."""
FURTHER = 3

_HALF = Fraction(1, 2)
_STRIPES_SHOW_UP_TO = 20  # integers a bin; up to here each bin gets equally many, or the fuller ones would look denser
_SAMPLED_RUNS, _SAMPLED_RUN_ROWS = 1024, 4
_FEWEST_SAMPLED = 200  # fewer rows say too little about the tails of many
_SECOND, _DAY = 10**9, 86_400 * 10**9
_TIME_STEPS = (
    *(count * _SECOND for count in (1, 2, 5, 15, 30, 60, 120, 300, 900, 1800, 3600, 7200, 10_800, 21_600, 43_200)),
    *(count * _DAY for count in (1, 7, 14, 28, 91, 364)),  # whole weeks, so that no bin has more weekends than another
)
_FIRST_MONDAY = 4 * _DAY


@dataclass(frozen=True)
class Extent:
    """The lowest and highest value that is drawn, and the farthest values of all, which may be infinite."""

    low: Any
    high: Any
    lowest: Any
    highest: Any
    is_trimmed: tuple[bool, bool] = False, False

    @classmethod
    def of(cls, low: Any, high: Any) -> Extent:
        return cls(low, high, low, high)

    def merge(self, other: Extent) -> Extent:
        low, high = min(self.low, other.low), max(self.high, other.high)
        return Extent(low, high, min(self.lowest, other.lowest), max(self.highest, other.highest))


def rows_in_range(view: View, series: Series) -> View:
    """The rows that a series' range can hold. A zoom on row numbers need not read the others."""
    if not (series.is_row_numbers and series.is_bounded and direction(view)):
        return view
    kept = positions_between(view, *series.limits.tolist())
    return view.select(slice(kept.start, kept.stop))


class Survey:
    """The extents of some series, and a sample of their values. Neither takes a scan of its own if it can be had free.

    With `is_joint` the series are the axes of one plot, and only the rows within the ranges of all count.
    """

    def __init__(self, view: View, series: Sequence[Series], is_joint: bool = True) -> None:
        self._view, self._series, self._is_joint = view, series, is_joint
        rows, most = len(view), _SAMPLED_RUNS * _SAMPLED_RUN_ROWS
        self._positions = np.arange(rows) if rows <= most else runs_at_random(rows, _SAMPLED_RUNS, _SAMPLED_RUN_ROWS)
        self._parts: dict[int, list[Array]] = {}
        known = [self._known_extent(each) for each in series]
        self.extents = known if all(known) else self._scan(known)

    @property
    def has_sample(self) -> bool:
        """Whether the sample is at hand, or quick to read. Rows that must be decoded are sampled in passing."""
        return bool(self._parts) or self._view.store.array is not None or self._view.store.mapped_rows is not None

    def take_sample(self, run: Run, values: Sequence[Array]) -> None:
        """Keep the sampled rows of a run. Any scan of the view may call this, with the values of our series first."""
        start, stop = self._positions.searchsorted([run.start, run.start + len(run)])
        if start < stop:
            kept = self._positions[start:stop] - run.start
            self._parts[run.start] = [each[kept] for each in values[: len(self._series)]]

    def bulks(self) -> list[tuple[Series, Extent | None]]:
        """Each series, marked as integers if its sample is whole numbers, with its extent less the far outliers."""
        if not self.has_sample:
            self._scan(self.extents)
        elif not self._parts:
            self._parts[0] = read_series(self._view.select(self._positions), self._series)
        if not self._parts:
            return list(zip(self._series, self.extents, strict=True))
        values = [np.concatenate(parts) for parts in zip(*self._parts.values(), strict=True)]
        return [self._bulk(at, values) for at in range(len(values))]

    def _bulk(self, at: int, values: list[Array]) -> tuple[Series, Extent | None]:
        series, extent = self._series[at], self.extents[at]
        if extent is None or series.is_row_numbers or series.quantity.categories:
            return series, extent
        sample = values[at][self._kept(at, values)]
        sample = sample[_is_within(series, sample)].astype(np.float64)
        if len(sample) < _FEWEST_SAMPLED and len(self._positions) < len(self._view):
            return series, extent
        is_whole = series.dtype.kind != "f"
        if not (is_whole or series.quantity.is_log) and len(sample) and abs(sample).max() < 2**53:
            is_whole = bool((sample == sample.round()).all()) and extent.low % 1 == extent.high % 1 == 0
            series = replace(series, quantity=replace(series.quantity, is_integer=is_whole))
        low, high = (roomy_range if self._is_joint else bulk_range)(sample, float(extent.low), float(extent.high))
        cuts_low = low > float(extent.low) and series.low is None and not series.keeps_extremes[0]
        cuts_high = high < float(extent.high) and series.high is None and not series.keeps_extremes[1]
        low, high = (math.floor(low), math.ceil(high)) if is_whole else (low, high)
        low, high = low if cuts_low else extent.low, high if cuts_high else extent.high
        return series, replace(extent, low=low, high=high, is_trimmed=(cuts_low, cuts_high))

    def _known_extent(self, series: Series) -> Extent | None:
        view = self._view
        if series.low is not None and series.high is not None:
            return Extent.of(series.low, series.high)
        if series.quantity.categories:
            return Extent.of(0, len(series.quantity.categories) - 1)
        low: float
        high: float
        if series.is_row_numbers and direction(view) and len(view):
            low, high = sorted([row_number(view, 0), row_number(view, len(view) - 1)])
        else:
            moments, together = view.known_moments, self._series if self._is_joint else [series]
            if series.column is None or moments is None or any(each.is_bounded for each in together):
                return None
            stats = moments.pick(np.array([series.column])).to_stats(("",))
            low, high = stats.min.item(), stats.max.item()
        if not -(2**53) < low <= high < 2**53:  # beyond, they may be rounded or infinite
            return None
        if series.quantity.is_log:
            return Extent.of(*logarithms(np.array([low, high])).tolist()) if low > 0 else None
        return Extent.of(low, high)

    def _scan(self, known: list[Extent | None]) -> list[Extent | None]:
        def measure(run: Run) -> list[Extent | None]:
            self.take_sample(run, values := read_series(run, self._series))
            return [extent or self._extent_in_run(at, values) for at, extent in enumerate(known)]

        def merge(earlier: list[Extent | None], later: list[Extent | None]) -> list[Extent | None]:
            return [old.merge(new) if old and new else old or new for old, new in zip(earlier, later, strict=True)]

        found = reduce(self._view, measure, merge, "measuring", progress=shown_if_long(self._view, passes=2))
        return [extent if extent and extent.low <= extent.high else None for extent in found]

    def _kept(self, at: int, values: Sequence[Array]) -> Any:
        """Which rows are within the range of the other axis."""
        others = [it for it, each in enumerate(self._series) if self._is_joint and it != at and each.is_bounded]
        return _is_within(self._series[others[0]], values[others[0]]) if others else slice(None)

    def _extent_in_run(self, at: int, values: Sequence[Array]) -> Extent | None:
        series, own = self._series[at], values[at][self._kept(at, values)]
        limits, wide, found = series.limits, series.limits, np.empty(2, series.dtype)
        if series.dtype.kind == "f" and limits[0] <= limits[1]:
            wide[:] = -np.inf if series.low is None else wide[0], np.inf if series.high is None else wide[1]
        if not kernels.find_extent(own, wide, found):
            return None
        lowest, highest = found.tolist()
        if (found[0] < limits[0] or found[1] > limits[1]) and not kernels.find_extent(own, limits, found):
            return Extent(math.inf, -math.inf, lowest, highest)
        low, high = found.tolist()
        return Extent(low, high, lowest, highest)


def _is_within(series: Series, values: Array) -> Mask:
    low, high = series.limits
    is_within: Mask = (values >= low) & (values <= high)
    return is_within


def bins_for(series: Series, extent: Extent | None, count: int, is_count_given: bool) -> Bins:
    """Equal bins over the series' range, and over `extent` where that is open."""
    only = next((end for end in (series.low, series.high) if end is not None), 0)
    ends = (extent.low, extent.high) if extent else (only, only)
    low = Fraction(ends[0]) if series.low is None else series.low
    high = Fraction(ends[1]) if series.high is None else series.high
    is_whole = series.quantity.is_integer and low.denominator == high.denominator == 1 and not is_count_given
    if is_whole and 0 <= high - low < (count if series.is_bounded else _STRIPES_SHOW_UP_TO * count):
        width = (high - low) // count + 1
        count = (high - low) // width + 1
        low, high = low - _HALF, low - _HALF + width * count
    elif high - low <= 1e-12 * series.quantity.is_log:
        low, high = min(low, high) - _HALF, max(low, high) + _HALF
    return Bins(series.quantity, low, high, count, series.low is not None, series.high is not None)


def round_bins(series: Series, extent: Extent | None, most: int, given: int | None) -> Bins:
    """Up to about `most` bins of a round width, unless the user has given their number or their range."""
    if series.quantity.categories:
        return category_bins(series)
    if given or series.is_bounded or extent is None or extent.low == extent.high:
        is_one_value = not (given or series.is_bounded) and (extent is None or extent.low == extent.high)
        return bins_for(series, extent, given or (1 if is_one_value else most), bool(given))
    low, high, tick = Fraction(extent.low), Fraction(extent.high), series.quantity.nanoseconds
    width, zero = _round_up((high - low) / most), Fraction(0)
    if tick:
        least = (high - low) * tick / most
        steps = (step for step in _TIME_STEPS if step >= least > _SECOND // 2)
        longer = _TIME_STEPS[-1] * _round_up(least / _TIME_STEPS[-1]) if least > _SECOND else _round_up(least)
        width = max(Fraction(next(steps, longer)) / tick, Fraction(1))
        zero = Fraction(_FIRST_MONDAY // tick if width * tick > _DAY else 0)
    elif series.quantity.is_integer:
        width, zero = max(width, Fraction(1)), -_HALF
    start = zero + (low - zero) // width * width
    count = (high - start) // width + 1 if tick else math.ceil((high - start) / width)
    return Bins(series.quantity, start, start + count * width, count, are_round=not series.quantity.is_integer)


def category_bins(series: Series) -> Bins:
    count = len(series.quantity.categories)
    return Bins(series.quantity, -_HALF, count - _HALF, count)


def _round_up(least: Fraction) -> Fraction:
    """The next number that is 1, 2 or 5 times a power of ten."""
    power: Fraction = Fraction(10) ** math.floor(math.log10(max(float(least), 1e-300)))
    return next((step * power for step in (1, 2, 5) if step * power >= least), 10 * power)


Scale = tuple[Array, float, float, int, bool, Array | None]
"""How the kernels turn values into bins, as `_native/stats/rasters.hpp` says."""


def scale_of(series: Series, bins: Bins) -> Scale:
    if series.places is not None:
        width = (bins.high - bins.low) / bins.count
        table = np.minimum((series.places - float(bins.low)) // float(width), bins.count - 1)
        table = np.where(series.places < 0, bins.count + FURTHER + ABOVE, table)
        return table_scale(series, 0, table.astype(np.int64), bins.count + FURTHER + MISSING)
    low = bins.low if series.low is None else series.low
    high = bins.high if series.high is None else series.high
    limits = replace(series, low=low, high=high).limits
    bins_per_unit = min(bins.count / (bins.high - bins.low), Fraction(sys.float_info.max))
    offset = float(Fraction(limits[0].item()) - bins.low)
    if bins.are_round:  # a value that was written as an edge belongs above it, though rounding has put it just below
        precision = float(np.finfo(series.dtype).eps) if series.dtype.kind == "f" else 0
        error = precision / 2 * float(max(abs(low), abs(high))) + float(high - low) * 1e-15
        offset += min(error, float(high - low) / bins.count / 4)
    return limits, offset, float(bins_per_unit), bins.count, bool(series.quantity.nanoseconds), None


def table_scale(series: Series, first: int, table: Indices, otherwise: int) -> Scale:
    """A scale by which the whole number `first + n` has the bin `table[n]`, and any other value the bin `otherwise`."""
    numbers = replace(series, places=None, low=None, high=None)
    bins = Bins(Quantity(""), first - _HALF, first + len(table) - _HALF, len(table))
    return *scale_of(numbers, bins)[:-1], np.append(table, [otherwise] * FURTHER).astype(np.int32)


def left_out(series: Series, extent: Extent | None, counts: Indices, unloggable: int) -> list[str]:
    """In words, the outliers that were trimmed from an axis and the values that a log axis cannot show.

    `counts` has the rows of each bin, and of the further ones.
    """
    notes = [not_positive(unloggable)] if unloggable else []
    if extent:
        sides = zip(extent.is_trimmed, counts[[BELOW, ABOVE]].tolist(), (extent.lowest, extent.highest), strict=True)
        for outwards, (is_trimmed, count, farthest) in zip((-1, 1), sides, strict=True):
            notes += [beyond(count, outwards, series.quantity.spell(farthest))] if is_trimmed and count else []
    return notes


def not_positive(count: int) -> str:
    return f"{count:,} zero or negative"


def beyond(count: int, outwards: int, farthest: str | None) -> str:
    where, way = ("below", "down") if outwards < 0 else ("above", "up")
    return f"{count:,} {where}" + (f", {'at' if count == 1 else f'{way} to'} {farthest}" if farthest else "")
