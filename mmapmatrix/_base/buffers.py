"""The memory that batches are gathered into."""

import math
import weakref

import numpy as np

from mmapmatrix._base import Array, Bytes, DType, config

_MOST_IDLE_BUFFERS = 8
_LINE_BYTES = 64


class Recycler:
    """Memory comes back here once no batch is left on it, since fresh pages cost a fault each."""

    def __init__(self) -> None:
        self._idle: dict[int, list[Bytes]] = {}

    def clear(self) -> None:
        """Also lets go of what batches are still on, once they are gone."""
        self._idle = {}

    def empty(self, shape: tuple[int, int], dtype: DType) -> Array:
        size = math.prod(shape) * dtype.itemsize
        if size < config.LEAST_RECYCLED_BYTES:
            return np.empty(shape, dtype)
        try:
            buffer = self._idle.setdefault(size, []).pop()
        except IndexError:
            buffer = np.empty(size + _LINE_BYTES, np.uint8)
            buffer = buffer[-buffer.ctypes.data % _LINE_BYTES :][:size]
        # An array over a memoryview is the `base` of all its views, so it lives as long as any of them.
        array = np.frombuffer(buffer.data, dtype)
        weakref.finalize(array, Recycler._take_back, weakref.ref(self), buffer).atexit = False
        return array.reshape(shape)

    @staticmethod
    def _take_back(reference: "weakref.ref[Recycler]", buffer: Bytes) -> None:
        recycler = reference()
        idle = None if recycler is None else recycler._idle.get(len(buffer))
        if idle is not None and len(idle) < _MOST_IDLE_BUFFERS:
            idle.append(buffer)
