"""Checks of arguments that several functions take."""

import operator
from typing import Any

import numpy as np


def at_least(least: int, value: int, name: str) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise TypeError(f"{name} is a whole number, not {value!r}")
    if value < least:
        raise ValueError(f"{name} is at least {least}, not {value}")
    return operator.index(value)


def boolean(value: Any, name: str) -> bool:
    """Refuses what would pass for True only because it is not empty, such as "no" or a list."""
    if value is None or (isinstance(value, int | float | np.bool_ | np.number) and value in (0, 1)):
        return bool(value)
    raise TypeError(f"{name} is True or False, not {value!r}")
