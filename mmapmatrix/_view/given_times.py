"""A time that a user gives, in the terms of a column's own.

Text, a date and a `Period` are read on the clock of the column's zone, unless they have an offset. A datetime64 with
a time of day is in UTC, as those that a zoned column gives are. Times with a zone never match times without one.
"""

import datetime
import re
from typing import Any

import numpy as np

from mmapmatrix._base import Array, Mask
from mmapmatrix._table.side_columns import SideType
from mmapmatrix._table.times import local_times, tzinfo_of, utc_offsets

_WITH_OFFSET = re.compile(r"(.*\d:\d\d[\d.]*) ?(Z|[-+]\d\d(:?\d\d)?)")
_CALENDAR_UNITS = ("Y", "M", "W", "D")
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
    stop = (value + 1).start_time.to_datetime64() if is_period(value) else start + 1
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
    theirs = np.broadcast_to(theirs, ours.shape)
    if theirs.dtype == ours.dtype:
        return np.asarray(comparison(ours, theirs))
    our_days, their_days = ours.astype("M8[D]"), theirs.astype("M8[D]")
    mask: Mask = comparison(our_days, their_days)
    is_close = our_days == their_days
    mask[is_close] = comparison(ours[is_close], theirs[is_close])
    return mask


def within(times: Array, period: tuple[Any, Any]) -> Mask:
    return compare_times(np.greater_equal, times, period[0]) & compare_times(np.less, times, period[1])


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
    time = value.to_datetime64() if hasattr(value, "to_datetime64") else np.datetime64(value)
    return time, not isinstance(value, str) and np.datetime_data(time.dtype)[0] not in _CALENDAR_UNITS


def _moments_of(local: Any, zone: str) -> tuple[Any, Any]:
    """The first and the last moment at which a zone's clocks show a time. One that they skip gives the next."""
    local = local.astype(np.promote_types(local.dtype, "M8[s]"))
    moments = local - utc_offsets(local + _DAYS_AROUND, zone).astype("m8[s]")
    shown = moments[local_times(moments, zone) == local]
    return (shown.min(), shown.max()) if len(shown) else (moments.max(), moments.max())
