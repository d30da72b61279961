"""Batches gathered ahead on threads.

A thread gathers a slab of consecutive batches in one native call, so that a batch costs the caller
little more than wrapping its arrays, and threads seldom compete for the GIL.
"""

from collections.abc import Callable, Generator, Iterator, Sequence
from typing import Any

import numpy as np

from mmapmatrix._base import Array, Indices, config, machine, ordered_map
from mmapmatrix._base.buffers import Recycler
from mmapmatrix._features.encoder import Encoder
from mmapmatrix._load.paging import Pager
from mmapmatrix._load.window_queue import WindowQueue
from mmapmatrix._order.shares import Schedule
from mmapmatrix._order.windows import Order

Cut = Callable[[Indices, list[Array], Sequence[int]], Iterator[Any]]
"""Makes batches of a slab, from its positions, its arrays and the edges of its batches."""

_LEAST_LARGE_SLABS = 32  # in a pass, so that their first faults and the threads' uneven ends stay cheap


def _slab_steps(batch_bytes: int, steps: int, can_be_large: bool) -> int:
    """Each slab wakes threads and passes the GIL several times, which can cost as much as gathering a megabyte.

    Slabs are large only in the memory that the windows' buffers would otherwise take.
    """
    usual = config.SLAB_BYTES // batch_bytes
    large = min(config.SLAB_FACTOR * config.SLAB_BYTES // batch_bytes, steps // _LEAST_LARGE_SLABS)
    return min(max(usual, large if can_be_large else 0, 1), config.MOST_SLAB_BATCHES)


def prefetch_batches(
    encoder: Encoder,
    cut: Cut,
    pager: Pager,
    recycler: Recycler,
    order: Order,
    schedule: Schedule,
    rank: int,
    first_step: int,
) -> Generator[Any, None, None]:
    """A rank's batches from `first_step` on. Close the generator to stop its threads."""
    batch_bytes = schedule.batch_size * (encoder.row_bytes + 8)
    slab_steps = _slab_steps(batch_bytes, schedule.steps - first_step, pager.is_all_mapped)
    slabs = range(first_step, schedule.steps, slab_steps)
    skipped = schedule.rows_before(first_step, rank)
    cores = max(machine.usable_cores() // machine.local_ranks(), 1)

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

    gathered = ordered_map(gather_slab, slabs, min(cores, config.MOST_GATHER_THREADS, max(len(slabs), 1)))
    queue = WindowQueue(pager, order.windows(schedule.ahead_of(first_step, rank)), cores, schedule.world_size)
    keeps_slabs = False
    try:
        for batches in gathered:
            yield from batches
        # The first touch of a buffer can take as long as filling it twenty times, so the next epoch gets these.
        keeps_slabs = (
            pager.is_all_mapped and not first_step and batch_bytes <= config.SLAB_FACTOR * config.SLAB_BYTES
        )
    finally:
        queue.stop()  # first, to wake the threads that wait for a window
        gathered.close()
        if not keeps_slabs:
            recycler.clear()
        pager.give_back_memory()
