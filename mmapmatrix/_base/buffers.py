"""Memory that is used again, because a fresh page costs a fault, and often more than filling it does."""

from __future__ import annotations

import math
import weakref
from collections import deque
from collections.abc import Callable, Sized
from contextlib import suppress
from typing import Generic, TypeVar

import numpy as np

from mmapmatrix._base.configuration import config
from mmapmatrix._base.types import Array, Bytes, DType

Buffer = TypeVar("Buffer", bound=Sized)

_LINE_BYTES = 64
_MOST_IDLE_BUFFERS = 8


class BufferPool(Generic[Buffer]):
    """Idle buffers of one kind. `make` gives a new one of at least some length. Any thread may use it."""

    def __init__(self, make: Callable[[int], Buffer], most_idle: int | None = None) -> None:
        self._make = make
        self._idle: deque[Buffer] = deque(maxlen=most_idle)

    @property
    def has_idle(self) -> bool:
        return bool(self._idle)

    def take(self, length: int) -> Buffer:
        """The buffer that came back last, which is likeliest to be cached, or a new one if that is too short."""
        with suppress(IndexError):
            if len(buffer := self._idle.pop()) >= length:
                return buffer
        return self._make(length)

    def give_back(self, buffer: Buffer) -> None:
        self._idle.append(buffer)

    def clear(self) -> None:
        self._idle.clear()


class Recycler:
    """Lends arrays to callers that never give them back: their memory returns once the last view of it is gone."""

    def __init__(self) -> None:
        self._pools: dict[int, BufferPool[Bytes]] = {}

    def empty(self, shape: tuple[int, int], dtype: DType) -> Array:
        size = math.prod(shape) * dtype.itemsize
        if size < config().least_recycled_bytes:
            return np.empty(shape, dtype)
        pool = self._pools.setdefault(size, BufferPool(line_aligned_bytes, _MOST_IDLE_BUFFERS))
        buffer = pool.take(size)
        # An array over a memoryview is the `base` of all its views, so it lives as long as any of them.
        array = np.frombuffer(buffer.data, dtype)
        weakref.finalize(array, _give_back, weakref.ref(pool), buffer).atexit = False
        return array.reshape(shape)

    def clear(self) -> None:
        """Free the idle memory now, and what is still lent once its arrays are gone."""
        self._pools = {}


def line_aligned_bytes(size: int) -> Bytes:
    """Uninitialized bytes that start on a line of the processor's cache."""
    memory = np.empty(size + _LINE_BYTES, np.uint8)
    return memory[-memory.ctypes.data % _LINE_BYTES :][:size]


def _give_back(reference: weakref.ref[BufferPool[Bytes]], buffer: Bytes) -> None:
    if (pool := reference()) is not None:
        pool.give_back(buffer)
