"""Gathering batches ahead on threads.

A *slab* is some consecutive batches, which one thread gathers in one native call. A batch then costs the caller little
more than wrapping its arrays, and threads seldom compete for the GIL.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterator
from functools import partial
from itertools import chain
from typing import Any, ClassVar, Generic, TypeVar

import numpy as np

from mmapmatrix._base import Array, Indices, config, ordered_map, threads_for
from mmapmatrix._base.buffers import Recycler
from mmapmatrix._load.dataset import RowDataset
from mmapmatrix._load.encoder import Encoder
from mmapmatrix._load.order import Order, Schedule, cores_of_rank
from mmapmatrix._load.paging import Pager, WindowQueue

Slab = TypeVar("Slab")
Gather = Callable[[list[Array]], Indices]
"""Fills the arrays of a slab, and returns the positions of its rows."""

_LEAST_LARGE_SLABS = 32  # in a pass, so that their first faults and the threads' uneven ends stay cheap


class Carrier(ABC, Generic[Slab]):
    """The memory that the slabs of one pass are gathered into, and their way from there to the caller."""

    slab_factor: ClassVar[int]
    """A long pass from the page cache gets slabs of up to so many times the usual size."""

    def start(self, most_rows: int, slabs: int, threads: int) -> int:
        """Get ready for so many slabs of at most so many rows, and say how many of the threads may gather them."""
        return threads

    @abstractmethod
    def fill(self, edges: list[int], gather: Gather) -> Slab:
        """Make a slab whose batches lie between these rows. Several threads call this at once."""

    @abstractmethod
    def batches(self, slabs: Iterator[Slab]) -> Iterator[Any]:
        """The batches of these slabs, on the caller's thread."""

    @abstractmethod
    def finish(self, keeps_memory: bool) -> None:
        """End the pass, once no thread gathers. With `keeps_memory`, the next pass may have the same memory."""


class HostCarrier(Carrier[Iterator[Any]]):
    """Serves batches where they were gathered. A slab's memory is used again once none of its batches is left."""

    slab_factor = 4

    def __init__(self, dataset: RowDataset, recycler: Recycler) -> None:
        self._encoder, self._cut, self._recycler = dataset._encoder, dataset._cut, recycler

    def fill(self, edges: list[int], gather: Gather) -> Iterator[Any]:
        arrays = self._encoder.allocate(edges[-1], self._recycler.empty)
        return self._cut(gather(arrays), arrays, edges)

    def batches(self, slabs: Iterator[Iterator[Any]]) -> Iterator[Any]:
        return chain.from_iterable(slabs)

    def finish(self, keeps_memory: bool) -> None:
        if not keeps_memory:
            self._recycler.clear()


def prefetch_batches(
    encoder: Encoder, carrier: Carrier[Any], pager: Pager, order: Order, schedule: Schedule, rank: int, first_step: int
) -> Generator[Any, None, None]:
    """A rank's batches from `first_step` on. Close the generator to stop its threads."""
    batch_bytes = schedule.batch_size * (encoder.row_bytes + 8)
    # Slabs are large only in the memory that the windows' buffers would otherwise take.
    most_bytes = config().slab_bytes * (carrier.slab_factor if pager.is_all_mapped else 1)
    slab_steps = _slab_steps(batch_bytes, schedule.steps - first_step, most_bytes)
    slabs = range(first_step, schedule.steps, slab_steps)
    skipped = schedule.rows_before(first_step, rank)
    cores = cores_of_rank()

    def gather(first_place: int, arrays: list[Array]) -> Indices:
        positions, done = np.empty(len(arrays[0]), np.int64), 0
        while done < len(positions):
            place = first_place + done
            with queue.borrow(place, first_place + len(positions)) as (held, rows):
                part = slice(done, done + rows)
                held.window.fill(place - held.start, positions[part])
                encoder.gather(positions[part], [array[part] for array in arrays], held.table)
            done = part.stop
        return positions

    def make_slab(first: int) -> Any:
        steps = range(first, min(first + slab_steps, schedule.steps) + 1)
        start = schedule.rows_before(first, rank)
        edges = [schedule.rows_before(step, rank) - start for step in steps]
        return carrier.fill(edges, partial(gather, start - skipped))

    most_rows = min(slab_steps * schedule.batch_size, schedule.rows_before(schedule.steps, rank) - skipped)
    threads = carrier.start(most_rows, len(slabs), threads_for(len(slabs), slab_steps * batch_bytes, cores))
    gathered = ordered_map(make_slab, slabs, threads)
    queue = WindowQueue(pager, order.windows(schedule.ahead_of(first_step, rank)), cores, schedule.world_size)
    keeps_memory = False
    try:
        yield from carrier.batches(gathered)
        # The first touch of a buffer can take as long as filling it twenty times, so the next epoch gets the same ones.
        keeps_memory = pager.is_all_mapped and not first_step and batch_bytes <= most_bytes
    finally:
        queue.stop()  # first, to wake the threads that wait for a window
        gathered.close()
        carrier.finish(keeps_memory)
        pager.give_back_memory()


def _slab_steps(batch_bytes: int, steps: int, most_bytes: int) -> int:
    """How many batches a slab has. Each slab passes the GIL several times, which costs as much as gathering 1 MB."""
    usual = config().slab_bytes // batch_bytes
    large = min(most_bytes // batch_bytes, steps // _LEAST_LARGE_SLABS)
    return min(max(usual, large, 1), config().most_slab_batches)
