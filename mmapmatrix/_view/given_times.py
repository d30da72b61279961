"""A time that a user gives, in the terms of a column's own.

Text, a date and a `Period` are read on the clock of the column's zone, unless they have an offset. A datetime64 with
a time of day is in UTC, as those that a zoned column gives are. Times with a zone never match times without one.
"""

from __future__ import annotations

import datetime
import re
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from mmapmatrix._base import Array, DType, Mask
from mmapmatrix._table.side_columns import SideType
from mmapmatrix._table.times import local_times, tzinfo_of, utc_offsets

_WITH_OFFSET = re.compile(r"(.*\d:\d\d[\d.]*) ?(Z|[-+]\d\d(:?\d\d)?)")
_CALENDAR_UNITS = ("Y", "M", "W", "D")
_FIRST_TICK, _LAST_TICK = 1 - 2**63, 2**63 - 1  # NaT lies below the first
_ATTOSECONDS = {unit: 1000**power for power, unit in enumerate(("as", "fs", "ps", "ns", "us", "ms", "s"))}
_ATTOSECONDS |= {unit: seconds * 10**18 for unit, seconds in {"m": 60, "h": 3600, "D": 86_400, "W": 604_800}.items()}
_DAYS_AROUND = np.array([-1, 1], "m8[D]")


class ZoneMismatch(TypeError):
    """Times with a zone have met times without one."""


def is_period(value: Any) -> bool:
    return hasattr(value, "start_time") and hasattr(value, "freq")


def is_one_time(value: Any) -> bool:
    return isinstance(value, str | datetime.date | np.datetime64) or is_period(value)


def as_time(value: Any, type: SideType) -> Any:
    """A value as the datetime64 that a column of this type would store for it. A period gives its start."""
    time, is_in_utc = _read(value, type)
    if is_in_utc or not type.zone:
        return time
    first, last = _moments_of(time, type.zone)
    if first < last and np.datetime_data(time.dtype)[0] not in _CALENDAR_UNITS and not is_period(value):
        raise ValueError(f"the clocks of {type.zone} show {time} twice, as they are put back; give its offset too")
    return first


def period_of(value: Any, type: SideType) -> tuple[Any, Any] | None:
    """The start and the end of what text, a date or a `Period` stands for, as "2024-02" does for a month."""
    if not is_one_time(value) or isinstance(value, datetime.datetime):
        return None
    start, is_in_utc = _read(value, type)
    if is_in_utc and not isinstance(value, str):
        return None
    tick = np.array(1, start.dtype.str.replace("M8", "m8"))
    stop = (value + 1).start_time.to_datetime64() if is_period(value) else start + tick
    if is_in_utc or not type.zone:
        return start, stop
    return _moments_of(start, type.zone)[0], _moments_of(stop, type.zone)[0]


def unit_of(value: Any, type: SideType) -> str:
    """The unit to which a time is written."""
    return np.datetime_data(_read(value, type)[0].dtype)[0]


def require_same_clock(ours: SideType, theirs: SideType) -> None:
    """Refuse to match times with a zone and times without one. Those of the early formats count as either."""
    if (ours.zone is None) != (theirs.zone is None) and not (ours.is_unmarked or theirs.is_unmarked):
        raise ZoneMismatch(
            f"times with a zone ({ours.zone or theirs.zone}) cannot be matched with times that have none; give those "
            "their zone with pandas' tz_localize, which is 'UTC' for the values of a zoned m.index"
        )


def compare_times(comparison: Any, ours: Array, theirs: Any) -> Mask:
    """Compare times by their days first. NumPy compares in the finer unit, in which a far date wraps around."""
    if not np.ndim(theirs) and comparison in (np.less, np.greater_equal) and not np.isnat(theirs):
        return within(ours, (None, theirs) if comparison is np.less else (theirs, None))
    theirs = np.broadcast_to(theirs, ours.shape)
    if theirs.dtype == ours.dtype:
        return np.asarray(comparison(ours, theirs))
    our_days, their_days = ours.astype("M8[D]"), theirs.astype("M8[D]")
    mask: Mask = comparison(our_days, their_days)
    is_close = our_days == their_days
    mask[is_close] = comparison(ours[is_close], theirs[is_close])
    return mask


def within(times: Array, period: tuple[Any, Any]) -> Mask:
    return Periods([period], times.dtype).contain(times)


class Periods:
    """Spans of time, each from its start up to its end, against which times of one dtype are tested in one search."""

    def __init__(self, periods: Iterable[tuple[Any, Any]], dtype: DType) -> None:
        """A start or an end of None is open."""
        self._dtype = np.promote_types(dtype, "M8[D]")
        spans = [
            (_FIRST_TICK if start is None else self._tick(start), _LAST_TICK if end is None else self._tick(end))
            for start, end in periods
        ]
        edges: list[int] = []
        for start, end in sorted(span for span in spans if span[0] < span[1]):
            if edges and start <= edges[-1]:
                edges[-1] = max(edges[-1], end)
            else:
                edges += start, end
        self._edges = np.array(edges, np.int64)

    @classmethod
    def of(cls, values: Iterable[Any], type: SideType) -> Periods:
        """Text, a date or a `Period` stands for its whole period, and any other time for an instant."""

        def span(value: Any) -> tuple[Any, Any]:
            if period := period_of(value, type):
                return period
            time = as_time(value, type)
            return time, _Past(time)

        spans = (span(value) for value in values if value is not None and value == value)
        return cls((each for each in spans if not np.isnat(each[0])), type.dtype)

    def contain(self, times: Array) -> Mask:
        ticks, edges = times.astype(self._dtype, copy=False).view(np.int64), self._edges
        if len(edges) == 2:
            return np.asarray((ticks >= edges[0]) & (ticks < edges[1]))
        return np.asarray(edges.searchsorted(ticks, "right") & 1, bool)

    def _tick(self, edge: Any) -> int:
        """The first of our ticks that is not before an edge. Python's integers keep a far date from wrapping around."""
        time = edge.time if isinstance(edge, _Past) else edge
        time = time.astype("M8[D]") if np.datetime_data(time.dtype)[0] in "YM" else time
        attoseconds = int(time.astype(np.int64)) * _attoseconds_in(time.dtype) + isinstance(edge, _Past)
        return min(max(-(-attoseconds // _attoseconds_in(self._dtype)), _FIRST_TICK), _LAST_TICK)


class _Past(NamedTuple):
    """The end of the period that has only this instant."""

    time: Any


def _attoseconds_in(dtype: DType) -> int:
    unit, count = np.datetime_data(dtype)
    return int(count * _ATTOSECONDS[unit])


def _read(value: Any, type: SideType) -> tuple[Any, bool]:
    """A value as a datetime64, and whether that is in UTC rather than on the column's clock."""
    if is_period(value):
        return value.start_time.to_datetime64(), False
    if isinstance(value, datetime.datetime) and value == value:
        require_same_clock(type, SideType(type.dtype, None if value.tzinfo is None else str(value.tzinfo)))
        in_utc = value.astimezone(datetime.UTC).replace(tzinfo=None) if value.tzinfo else value
        return in_utc.to_datetime64() if hasattr(in_utc, "to_datetime64") else np.datetime64(in_utc), True
    if isinstance(value, str) and (zoned := _WITH_OFFSET.fullmatch(value)):
        zone = zoned[2].replace("Z", "UTC")
        require_same_clock(type, SideType(type.dtype, zone))
        return np.datetime64(zoned[1]) - np.timedelta64(tzinfo_of(zone).utcoffset(None), "us").astype("m8[m]"), True
    if isinstance(value, str) and value.isdecimal() and len(value) > 4:  # NumPy would take "20240201" for a year
        if len(value) != 8:
            raise ValueError(f"{value!r} is no date; write it as YYYY-MM-DD")
        value = f"{value[:4]}-{value[4:6]}-{value[6:]}"
    if value is None or (isinstance(value, str) and value.lower() in ("", "nat")):
        value = np.datetime64("NaT", "s")  # NumPy would give it no unit, and warn of that
    time = value.to_datetime64() if hasattr(value, "to_datetime64") else np.datetime64(value)
    return time, not isinstance(value, str) and np.datetime_data(time.dtype)[0] not in _CALENDAR_UNITS


def _moments_of(local: Any, zone: str) -> tuple[Any, Any]:
    """The first and the last moment at which a zone's clocks show a time. One that they skip gives the next."""
    local = local.astype(np.promote_types(local.dtype, "M8[s]"))
    moments = local - utc_offsets(local + _DAYS_AROUND, zone).astype("m8[s]")
    shown = moments[local_times(moments, zone) == local]
    return (shown.min(), shown.max()) if len(shown) else (moments.max(), moments.max())
