"""Batches gathered ahead on threads.

A thread gathers a slab of consecutive batches in one native call, so that a batch costs the caller
little more than wrapping its arrays, and threads seldom compete for the GIL.
"""

import math
import weakref
from collections.abc import Callable, Generator, Iterator, Sequence
from typing import Any

import numpy as np

from mmapmatrix._base import Array, Bytes, DType, Indices, machine, ordered_map, tuning
from mmapmatrix._features.encoder import Encoder
from mmapmatrix._load.paging import Pager
from mmapmatrix._load.window_queue import WindowQueue
from mmapmatrix._order.shares import Schedule
from mmapmatrix._order.windows import Order

Cut = Callable[[Indices, list[Array], Sequence[int]], Iterator[Any]]
"""Makes batches of a slab, from its positions, its arrays and the edges of its batches."""

_MOST_IDLE_BUFFERS = 8
_LEAST_LARGE_SLABS = 32  # in a pass, so that their first faults and the threads' uneven ends stay cheap
_LINE_BYTES = 64


class _Recycler:
    """Memory comes back here once no batch is left on it, since fresh pages cost a fault each."""

    def __init__(self) -> None:
        self._idle: dict[int, list[Bytes]] = {}

    def empty(self, shape: tuple[int, int], dtype: DType) -> Array:
        size = math.prod(shape) * dtype.itemsize
        if size < tuning.LEAST_RECYCLED_BYTES:
            return np.empty(shape, dtype)
        try:
            buffer = self._idle.setdefault(size, []).pop()
        except IndexError:
            buffer = np.empty(size + _LINE_BYTES, np.uint8)
            buffer = buffer[-buffer.ctypes.data % _LINE_BYTES :][:size]
        # An array over a memoryview is the `base` of all its views, so it lives as long as any of them.
        array = np.frombuffer(buffer.data, dtype)
        weakref.finalize(array, _Recycler._take_back, weakref.ref(self), buffer).atexit = False
        return array.reshape(shape)

    @staticmethod
    def _take_back(reference: "weakref.ref[_Recycler]", buffer: Bytes) -> None:
        recycler = reference()
        if recycler is not None and len(recycler._idle[len(buffer)]) < _MOST_IDLE_BUFFERS:
            recycler._idle[len(buffer)].append(buffer)


def _slab_steps(batch_bytes: int, steps: int, can_be_large: bool) -> int:
    """Each slab wakes threads and passes the GIL several times, which can cost as much as gathering a megabyte.

    Slabs are large only in the memory that the windows' buffers would otherwise take.
    """
    usual = tuning.SLAB_BYTES // batch_bytes
    large = min(tuning.SLAB_FACTOR * tuning.SLAB_BYTES // batch_bytes, steps // _LEAST_LARGE_SLABS)
    return min(max(usual, large if can_be_large else 0, 1), tuning.MOST_SLAB_BATCHES)


def prefetch_batches(
    encoder: Encoder, cut: Cut, pager: Pager, order: Order, schedule: Schedule, rank: int, first_step: int
) -> Generator[Any, None, None]:
    """A rank's batches from `first_step` on. Close the generator to stop its threads."""
    batch_bytes = schedule.batch_size * (encoder.row_bytes + 8)
    slab_steps = _slab_steps(batch_bytes, schedule.steps - first_step, pager.needs_no_buffers)
    slabs = range(first_step, schedule.steps, slab_steps)
    skipped = schedule.rows_before(first_step, rank)
    cores = max(machine.usable_cores() // machine.local_ranks(), 1)
    recycler = _Recycler()

    def gather_slab(first: int) -> Iterator[Any]:
        steps = range(first, min(first + slab_steps, schedule.steps) + 1)
        start = schedule.rows_before(first, rank)
        edges = [schedule.rows_before(step, rank) - start for step in steps]
        positions, arrays = np.empty(edges[-1], np.int64), encoder.allocate(edges[-1], recycler.empty)
        done = 0
        while done < len(positions):
            place = start - skipped + done
            with queue.borrow(place, place + len(positions) - done) as (held, rows):
                part = slice(done, done + rows)
                held.window.fill(place - held.start, positions[part])
                encoder.fill(positions[part], [array[part] for array in arrays], held.table)
            done = part.stop
        return cut(positions, arrays, edges)

    gathered = ordered_map(gather_slab, slabs, min(cores, tuning.MOST_GATHER_THREADS, max(len(slabs), 1)))
    queue = WindowQueue(pager, order.windows(schedule.ahead_of(first_step, rank)), cores, schedule.world_size)
    try:
        for batches in gathered:
            yield from batches
    finally:
        queue.stop()  # first, to wake the threads that wait for a window
        gathered.close()
        pager.give_back_memory()
