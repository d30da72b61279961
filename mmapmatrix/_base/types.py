"""Short names for the types of arrays, and a cached property without a lock."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Generic, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Indices = NDArray[np.int64]
"""Rows, columns, positions, offsets or counts."""
Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]
Bytes = NDArray[np.uint8]
DType = np.dtype[Any]


# ---- A property that is computed once.

Value = TypeVar("Value")


class cached_property(Generic[Value]):
    """A property that is computed once. That of functools holds one lock for all instances, before Python 3.12.

    There, a long scan of one matrix would block every other, and a fork could inherit the lock held.
    Here two threads may both compute the value, and then both get the one that was stored first.
    """

    def __init__(self, compute: Callable[[Any], Value]) -> None:
        self._compute = compute
        self.__doc__ = compute.__doc__

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, instance: Any, owner: type | None = None) -> Value:
        found = self if instance is None else vars(instance).setdefault(self._name, self._compute(instance))
        return cast(Value, found)
