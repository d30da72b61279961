"""Checks of arguments that several functions take, and of optional dependencies."""

from __future__ import annotations

import importlib
import operator
from types import ModuleType
from typing import Any

import numpy as np


def whole_number(value: Any, name: str) -> int:
    if not hasattr(value, "__index__"):
        raise TypeError(f"{name} is a whole number, not {value!r}")
    return operator.index(value)


def at_least(least: int, value: int, name: str) -> int:
    if isinstance(value, bool):
        raise TypeError(f"{name} is a whole number, not {value!r}")
    if whole_number(value, name) < least:
        raise ValueError(f"{name} is at least {least}, not {value}")
    return operator.index(value)


def boolean(value: Any, name: str) -> bool:
    """An argument as a bool. What is true only because it is not empty, such as "no" or a list, is refused."""
    if value is None or (isinstance(value, int | float | np.bool_ | np.number) and value in (0, 1)):
        return bool(value)
    raise TypeError(f"{name} is True or False, not {value!r}")


def require_order(value: Any, name: str) -> None:
    """Refuse a set where order matters, since a set of strings iterates in another order in each process."""
    if isinstance(value, set | frozenset) and len(value) > 1:
        raise TypeError(f"{name} is taken in order, and a set has none; give a list")


def checked_progress(progress: Any) -> bool | None:
    """The argument `progress` as a bool, or None for a bar only on a terminal and in Jupyter."""
    return None if progress is None else boolean(progress, "progress")


# ---- Optional dependencies.


def require(module: str, extra: str) -> ModuleType:
    """Import `module`, or say how to install the extra that brings it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        if error.name is None or not f"{module}.".startswith(f"{error.name}."):
            raise
        raise ModuleNotFoundError(
            f"this needs {error.name}, which comes with mmapmatrix's {extra!r} extra: "
            f'run pip install ".[{extra}]" in the mmapmatrix folder, or pip install {error.name}',
            name=error.name,
        ) from None
