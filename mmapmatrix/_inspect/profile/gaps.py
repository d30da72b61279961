"""Gaps in time: long pauses that neither the pauses around them nor the calendar explain.

A *pause* is the time from one distinct time to the next, whatever the order of the rows. So where a table has many
series, a pause is a time in which none has a row. Only the longest pauses are kept, which bounds the memory.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mmapmatrix._base import Array, Floats, Indices
from mmapmatrix._table.times import in_seconds_or_finer, local_times

_KEPT_PAUSES = 1024
_FEWEST_ROWS = 20
_REACH, _REACH_IF_EVEN = 40, 10  # a pause is compared with those within so many times its length
_TIMES_AS_LONG, _IF_EVEN, _AT_AN_END = 5, 1.5, 100  # than the second longest of those
_HOUR, _DAY, _WEEK, _YEAR = 3600, 86_400, 7 * 86_400, 365.2425 * 86_400
_SUNDAY = 3 * _DAY  # the first of 1970
_SHIFTS = np.array([*range(-8, 0), *range(1, 9)])


@dataclass(frozen=True)
class Spans:
    """Where some rows lie in time: spans in rising order, with the longest pauses between them. Times are ticks."""

    firsts: Indices
    lasts: Indices
    counts: Indices
    run_starts: Indices
    """For each span, where the run starts that has its last time."""
    floor: int
    """No pause within a span is longer than this."""
    step: float
    """The usual pause in the first run, which tells whether a series is evenly spaced."""
    has_repeats: bool

    @classmethod
    def of(cls, ticks: Indices, start: int) -> Spans:
        """Those of the run at `start`, from its times in rising order."""
        pauses = _differences(ticks[1:], ticks[:-1])
        step = float(np.median(pauses[:: len(pauses) // 1000 + 1])) if len(pauses) else 0.0
        cuts, floor = _longest(pauses)
        firsts, lasts = np.append(0, cuts + 1), np.append(cuts, len(pauses))
        starts = np.full(len(firsts), start)
        return cls(ticks[firsts], ticks[lasts], lasts - firsts + 1, starts, floor, step, not pauses.all())

    def merged(self, other: Spans) -> Spans:
        order = np.argsort(np.append(self.firsts, other.firsts), kind="stable")
        firsts, lasts, counts, starts = (
            np.append(getattr(self, name), getattr(other, name))[order]
            for name in ("firsts", "lasts", "counts", "run_starts")
        )
        reached = np.maximum.accumulate(lasts)
        latest = np.maximum.accumulate(np.where(lasts == reached, np.arange(len(lasts)), 0))
        cuts, floor = _longest(_differences(np.maximum(firsts[1:], reached[:-1]), reached[:-1]))
        heads, tails = np.append(0, cuts + 1), np.append(cuts, len(lasts) - 1)
        return Spans(
            firsts[heads],
            reached[tails],
            np.add.reduceat(counts, heads),
            starts[latest[tails]],
            max(floor, self.floor, other.floor),
            self.step or other.step,
            self.has_repeats or other.has_repeats or bool((firsts[1:] <= reached[:-1]).any()),
        )


def _differences(later: Indices, earlier: Indices) -> Array:
    """Unsigned, since three centuries of nanoseconds overflow int64."""
    return np.asarray(later.view(np.uint64) - earlier.view(np.uint64))


def _longest(pauses: Array) -> tuple[Indices, int]:
    """The places of the longest pauses, and a length that no other exceeds."""
    # The longest of a part bound those of the whole, which spares most of the sorting.
    floor = _longest(pauses[::16])[1] if len(pauses) > 32 * _KEPT_PAUSES else 0
    places = np.flatnonzero(pauses > np.uint64(floor))
    if len(places) > _KEPT_PAUSES:
        floor = int(np.sort(pauses[places])[-_KEPT_PAUSES - 1])
        places = places[pauses[places] > np.uint64(floor)]
    return places, floor


class Gap(NamedTuple):
    seconds: float
    before: np.datetime64
    after: np.datetime64
    run_start: int
    """Where the run starts that has the time `before`."""


def gaps_in(spans: Spans, dtype: np.dtype[np.datetime64], zone: str | None) -> list[Gap]:
    """The gaps, from the longest."""
    rows = int(spans.counts.sum())
    if rows < _FEWEST_ROWS or len(spans.firsts) < 2:
        return []
    ends = spans.lasts[:-1].view(dtype), spans.firsts[1:].view(dtype)
    lengths = _differences(spans.firsts[1:], spans.lasts[:-1]).astype(np.float64)
    step = spans.step if spans.floor else float(np.median(lengths))
    least = spans.floor or step
    # In an even series a single row can be seen to lack. Times that repeat are events, which may pause by chance.
    short = np.count_nonzero((lengths > _IF_EVEN * step) & (lengths < _TIMES_AS_LONG * step))
    is_even = not spans.has_repeats and least <= 1.25 * step and short <= max(rows / 100, 1)
    rows_before = np.cumsum(spans.counts[:-1])
    found = []
    begins, stops = spans.lasts[:-1].astype(np.float64), spans.firsts[1:].astype(np.float64)
    for at in np.flatnonzero(lengths > (_IF_EVEN if is_even else _TIMES_AS_LONG) * least).tolist():
        reach = (_REACH_IF_EVEN if is_even else _REACH) * lengths[at]
        near = lengths[np.searchsorted(stops, begins[at] - reach) : np.searchsorted(begins, stops[at] + reach)]
        usual = max(np.sort(near)[-3], least) if len(near) >= 3 else least  # one other gap nearby does not hide it
        # The first and the last few of random times are always far apart.
        factor = _AT_AN_END if min(rows_before[at], rows - rows_before[at]) < 10 else _TIMES_AS_LONG
        if lengths[at] > usual * (_IF_EVEN if is_even and usual <= 1.25 * step else factor):
            found.append(at)
    tick = _seconds(np.array([1]).view(dtype))[0]
    calendar = _Calendar(spans, dtype, zone, step * tick)
    return [
        Gap(lengths[at] * tick, ends[0][at], ends[1][at], int(spans.run_starts[at]))
        for at in sorted(found, key=lambda at: -lengths[at])
        if not calendar.explains(at)
    ]


def _seconds(times: Array) -> Floats:
    times, ticks = in_seconds_or_finer(times)
    return np.asarray(times.view(np.int64) / ticks)


class _Calendar:
    """The pauses in seconds by the local clock, and which of them are nights, weekends or yearly closures."""

    def __init__(self, spans: Spans, dtype: np.dtype[np.datetime64], zone: str | None, step: float) -> None:
        firsts, lasts = (_seconds(local_times(ticks.view(dtype), zone)) for ticks in (spans.firsts, spans.lasts))
        self.begins, self.stops, self._range = lasts[:-1], firsts[1:], (firsts[0], lasts[-1])
        self._has_zone, self._step, self._least = bool(zone), step, _IF_EVEN * step

    def explains(self, at: int) -> bool:
        begin, stop = float(self.begins[at]), float(self.stops[at])
        length = stop - begin

        def covers(moment: float, period: float) -> bool:
            return 0 < (moment - begin) % period < length

        # Where the table is too short to show a second night or weekend, the clock must tell.
        is_night = 6 * _HOUR <= length < _DAY and covers(3 * _HOUR, _DAY)
        is_weekend = _DAY <= length < 5 * _DAY and covers(_SUNDAY + 12 * _HOUR, _WEEK)
        periods = (_DAY, is_night), (_WEEK, is_weekend), (_YEAR, False)
        if any(length < period and self._recurs(begin, length, period, by_itself) for period, by_itself in periods):
            return True
        # Clocks go forward by an hour on a Sunday night in spring, which is September or October in the south.
        is_due = (begin - _SUNDAY) % _WEEK < 3 * _HOUR and int(begin % _YEAR / _YEAR * 12) + 1 in (3, 4, 9, 10)
        return is_due and not self._has_zone and abs(length - self._step - _HOUR) < 60

    def _recurs(self, begin: float, length: float, period: float, by_itself: bool) -> bool:
        """Whether the neighbouring days, weeks or years mostly pause at this time too."""
        moments = begin + length / 2 + period * _SHIFTS
        moments = moments[(self._range[0] <= moments) & (moments <= self._range[1])]
        if not len(moments):
            return by_itself
        at = np.maximum(np.searchsorted(self.begins, moments) - 1, 0)
        begins, stops = self.begins[at], self.stops[at]
        pauses = (begins < moments) & (moments < stops) & (stops - begins >= max(length / _TIMES_AS_LONG, self._least))
        return bool(2 * np.count_nonzero(pauses) >= len(moments))


def duration_in_words(seconds: float) -> str:
    """A length of time in the largest unit of which it has two: '90 minutes', '2.5 days'."""
    units = (("year", _YEAR), ("day", _DAY), ("hour", _HOUR), ("minute", 60), ("second", 1), ("millisecond", 1e-3))
    name, size = next((unit for unit in units if seconds >= 2 * unit[1]), ("microsecond", 1e-6))
    return f"{seconds / size:.3g} {name}s"
