"""Time zones, and the parts of a time, such as its hour, which are computed on the clock of its own zone."""

import datetime
import re
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mmapmatrix._base import Array

_DAY = 86_400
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
        distinct, places = np.unique(seconds, return_inverse=True)
        offsets = [datetime.datetime.fromtimestamp(second, rules).utcoffset() for second in distinct.tolist()]
        return np.array([each.total_seconds() if each else 0 for each in offsets], np.int32)[places]

    # Python is asked once for each day. Only on a day whose two ends differ is it asked for each time.
    seconds = times.astype("M8[s]").view(np.int64).clip(_FIRST_SECOND, _LAST_SECOND)
    midnights = seconds // _DAY * _DAY
    offsets = at(midnights)
    changes = offsets != at(midnights + _DAY)
    offsets[changes] = at(seconds[changes])
    return offsets


def local_times(times: Array, zone: str | None) -> Array:
    """Times in UTC as the clocks of a zone show them."""
    return times + utc_offsets(times, zone).astype("m8[s]") if zone else times


def _count(times: Array, unit: str, within: str) -> Array:
    """How many whole units each time lies after the start of its year, month, day or hour."""
    return np.asarray(times.astype(f"M8[{unit}]") - times.astype(f"M8[{within}]")).view(np.int64)


TIME_PARTS: dict[str, Callable[[Array], Array]] = {
    "year": lambda times: times.astype("M8[Y]").view(np.int64) + 1970,
    "month": lambda times: _count(times, "M", "Y") + 1,
    "day": lambda times: _count(times, "D", "M") + 1,
    "hour": lambda times: _count(times, "h", "D"),
    "minute": lambda times: _count(times, "m", "h"),
    "dayofweek": lambda times: (
        (times.astype("M8[D]").view(np.int64) + 3) % 7
    ),  # from Monday, and 1970 began on Thursday
    "dayofyear": lambda times: _count(times, "D", "Y") + 1,
    "date": lambda times: times.astype("M8[D]").astype("M8[s]"),
}
"""Each part of local times, as pandas counts it."""
