"""Time zones, and the parts of a time, such as its hour, which are computed on the clock of its own zone."""

import datetime
import re
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mmapmatrix._base import Array

_DAY = 86_400
_SECONDS_IN = {"s": 1, "m": 60, "h": 3600, "D": _DAY}
_NAT = -(2**63)
_CHANGING = 2 * _DAY  # in place of an offset, for a day on which that changes
_FIRST_SECOND, _LAST_SECOND = -62_135_000_000, 253_402_000_000  # within the years 1 to 9999 of Python's datetime


def zone_of_offset(minutes: int) -> str:
    return f"{'-' if minutes < 0 else '+'}{abs(minutes) // 60:02}:{abs(minutes) % 60:02}" if minutes else "UTC"


def name_of_zone(zone: Any) -> str:
    """How a zone of Python's, pytz's or dateutil's is stored. One that has no name and no fixed offset becomes UTC."""
    path = str(getattr(zone, "_filename", ""))
    if name := getattr(zone, "key", None) or getattr(zone, "zone", None) or path.partition("zoneinfo/")[2]:
        return str(name)
    return zone_of_offset((zone.utcoffset(None) or datetime.timedelta()) // datetime.timedelta(minutes=1))


@cache
def tzinfo_of(zone: str) -> datetime.tzinfo:
    if offset := re.fullmatch(r"([-+])(\d\d):?(\d\d)?", zone):
        size = datetime.timedelta(hours=int(offset[2]), minutes=int(offset[3] or 0))
        return datetime.timezone(-size if offset[1] == "-" else size)
    import zoneinfo  # late, to keep `import mmapmatrix` quick

    try:
        return datetime.UTC if zone == "UTC" else zoneinfo.ZoneInfo(zone)
    except zoneinfo.ZoneInfoNotFoundError:
        raise ValueError(f"this machine does not know the time zone {zone!r}; run pip install tzdata") from None


def utc_offsets(times: Array, zone: str) -> NDArray[np.int32]:
    """How many seconds the zone's clocks are ahead of UTC at each of these times."""
    rules = tzinfo_of(zone)
    if isinstance(rules, datetime.timezone):
        return np.full(len(times), rules.utcoffset(None).total_seconds(), np.int32)

    def at(seconds: Array) -> NDArray[np.int32]:
        offsets = [datetime.datetime.fromtimestamp(second, rules).utcoffset() for second in seconds.tolist()]
        return np.array([each.total_seconds() if each else 0 for each in offsets], np.int32)

    def throughout(days: Array) -> Array:
        offsets = at(days * _DAY)
        return np.where(offsets == at(days * _DAY + _DAY), offsets, np.int32(_CHANGING))

    # Python is asked once for each day. Only on a day whose two ends differ is it asked for each time.
    seconds = _counts(times, "s").clip(_FIRST_SECOND, _LAST_SECOND)
    offsets: NDArray[np.int32] = _by_distinct(throughout, seconds // _DAY)
    changes = np.flatnonzero(offsets == _CHANGING)
    offsets[changes] = _by_distinct(at, seconds[changes])
    return offsets


def local_times(times: Array, zone: str | None) -> Array:
    """Times in UTC as the clocks of a zone show them."""
    return times + utc_offsets(times, zone).astype("m8[s]") if zone else times


def _counts(times: Array, unit: str) -> Array:
    """Whole days, or units of the clock, since 1970. NaT gets another time's count, so that it widens no range."""
    times, ticks = in_seconds_or_finer(times)
    counts, step = times.view(np.int64), _SECONDS_IN[unit]
    if counts.min(initial=0) == _NAT:
        counts = np.where(counts == _NAT, 0 if (last := counts.max()) == _NAT else last, counts)
    return np.asarray(counts // (ticks * step) if ticks * step < 2**63 else counts // ticks // step)


def _by_distinct(function: Callable[[Array], Array], numbers: Array) -> Array:
    """A costly function of integers, computed once for each distinct one."""
    if not len(numbers) or (size := int(numbers.max()) - (low := int(numbers.min())) + 1) > 8 * len(numbers):
        distinct, places = np.unique(numbers, return_inverse=True)
        return function(distinct)[places]
    places, is_there = numbers - low, np.zeros(size, bool)
    is_there[places] = True
    results = function(np.flatnonzero(is_there) + low)
    table = np.empty(size, results.dtype)
    table[is_there] = results
    return table.take(places)


def in_seconds_or_finer(values: Array) -> tuple[Array, int]:
    """Times or durations in such a unit, and how many of that make a second."""
    second = np.array(1, f"{values.dtype.kind}8[s]")
    values = values.astype(np.promote_types(values.dtype, second.dtype), copy=False)
    return values, int(second.astype(values.dtype).view(np.int64))


def spelled_durations(durations: Array) -> Iterator[str]:
    """Each as pandas writes and reads it: `1 days 02:03:04.500`, or `-1 days +23:00:00` for an hour back."""
    durations, ticks = in_seconds_or_finer(durations)
    for count in durations.view(np.int64).tolist():
        seconds, fraction = divmod(count, ticks)
        days, seconds = divmod(seconds, _DAY)
        clock = f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"
        yield f"{days} days {'+' * (days < 0)}{clock}" + f".{str(ticks + fraction)[1:]}" * (fraction > 0)


def _of_calendar(part: Callable[[Array], Array]) -> Callable[[Array], Array]:
    return lambda times: _by_distinct(lambda days: part(days.view("M8[D]")), _counts(times, "D"))


def _count(days: Array, unit: str, within: str) -> Array:
    """How many whole units each day lies after the start of its year or month."""
    return np.asarray(days.astype(f"M8[{unit}]") - days.astype(f"M8[{within}]")).view(np.int64)


def _remainder(counts: Array, period: int) -> Array:
    """`counts % period`, which NumPy computes several times as slowly."""
    whole: Array = counts // period
    whole *= period
    np.subtract(counts, whole, out=whole)
    return whole


TIME_PARTS: dict[str, Callable[[Array], Array]] = {
    "year": _of_calendar(lambda days: days.astype("M8[Y]").view(np.int64) + 1970),
    "month": _of_calendar(lambda days: _count(days, "M", "Y") + 1),
    "day": _of_calendar(lambda days: _count(days, "D", "M") + 1),
    "hour": lambda times: _remainder(_counts(times, "h"), 24),
    "minute": lambda times: _remainder(_counts(times, "m"), 60),
    # From Monday, and 1970 began on a Thursday.
    "dayofweek": lambda times: _remainder(_counts(times, "D") + 3, 7),
    "dayofyear": _of_calendar(lambda days: _count(days, "D", "Y") + 1),
    "date": lambda times: (_counts(times, "D") * _DAY).view("M8[s]"),
}
"""Each part of local times, as pandas counts it. What it gives for NaT means nothing."""
