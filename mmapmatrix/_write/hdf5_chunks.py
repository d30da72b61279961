"""The chunks of the dataset that holds a matrix's rows, plain or compressed."""

import math
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import Any, ClassVar

import numpy as np

from mmapmatrix._base import Array, DType, config
from mmapmatrix._store.hdf5 import DATASET
from mmapmatrix._write.hdf5_file import ALIGNMENT, Hdf5Output

_CHUNKS_A_TASK = 8
_TASKS_A_THREAD = 2  # that are left running behind the caller's back


class Chunks(ABC):
    """The dataset. Rows wait until they fill its first chunk, as a small matrix is not padded to a large one."""

    filters: ClassVar[Mapping[str, Any]] = {}

    def __init__(self, output: Hdf5Output, width: int, dtype: DType, chunk_bytes: int) -> None:
        self._output, self._width, self._dtype = output, width, dtype
        self._row_bytes = width * dtype.itemsize
        self._chunk_rows = max(chunk_bytes // self._row_bytes, 1)
        self._waiting: list[Array] = []
        self._waiting_rows = 0
        self._dataset: Any = None

    @abstractmethod
    def place(self, values: Array) -> Callable[[], Any]: ...

    def store(self, unstored: Any) -> None:  # noqa: B027
        """Takes, in order, what the functions from `place` gave."""

    def finish(self, rows: int) -> None:
        self._chunk_rows = max(min(self._chunk_rows, rows), 1)
        self.store(self.place(np.zeros((-rows % self._chunk_rows, self._width), self._dtype))())
        self._drain()
        with self._output.editing() as file:
            self._grown(file, rows)

    def close(self) -> None:  # noqa: B027
        """Stop any threads."""

    def _drain(self) -> None:  # noqa: B027
        """Store what is still on its way."""

    def _write(self, data: Array, room: Sequence[range]) -> None:
        """Any thread may call it."""
        rest = data.reshape(-1).view(np.uint8)
        for span in _joined(room):
            self._output.bytes.write(rest[: len(span)], span.start)
            rest = rest[len(span) :]

    def _wait(self, values: Array) -> None:
        self._waiting.append(values.copy())
        self._waiting_rows += len(values)

    def _take_waiting(self) -> list[Array]:
        waiting, self._waiting, self._waiting_rows = self._waiting, [], 0
        return waiting

    def _grown(self, file: Any, rows: int) -> Any:
        """The dataset's low-level handle, with so many rows."""
        if self._dataset is None:
            layout = {
                "maxshape": (None, self._width),
                "chunks": (self._chunk_rows, self._width),
                **self.filters,
            }
            self._dataset = file.create_dataset(DATASET, (0, self._width), self._dtype, **layout).id
        self._dataset.set_extent((rows, self._width))
        return self._dataset


class PlainChunks(Chunks):
    """HDF5 only says where each chunk lies. Rows are written there from the batches that hold them."""

    def __init__(self, output: Hdf5Output, width: int, dtype: DType) -> None:
        super().__init__(output, width, dtype, config.HDF5_CHUNK_BYTES)
        # With no gap after a chunk, a batch is one write, and whole pages of it can go past the page cache.
        aligned_rows = ALIGNMENT // math.gcd(ALIGNMENT, self._row_bytes)
        self._chunk_rows = self._chunk_rows // aligned_rows * aligned_rows or self._chunk_rows
        self._placed = self._last_address = 0

    def place(self, values: Array) -> Callable[[], None]:
        if not self._placed and self._waiting_rows + len(values) < self._chunk_rows:
            self._wait(values)
            return lambda: None
        if self._waiting:
            first = np.concatenate(self._take_waiting())
            self._write(first, self._room_for(len(first)))
        return partial(self._write, values, self._room_for(len(values)))

    def _room_for(self, rows: int) -> list[range]:
        chunk_rows, row_bytes, stop, room = self._chunk_rows, self._row_bytes, self._placed + rows, []
        with self._output.editing() as file:
            dataset = self._grown(file, stop)
            while self._placed < stop:
                if not (within := self._placed % chunk_rows):
                    self._last_address = self._output.reserve_chunk(
                        dataset, self._placed, chunk_rows * row_bytes
                    )
                count, address = (
                    min(chunk_rows - within, stop - self._placed),
                    self._last_address + within * row_bytes,
                )
                room.append(range(address, address + count * row_bytes))
                self._placed += count
        return room


_Compressed = tuple[Array, list[int]]
"""Some chunks end to end, and their sizes."""


class CompressedChunks(Chunks):
    """Threads compress the chunks, and threads write them. In between, HDF5 is told their sizes in order.

    The threads are its own, as a caller that appends has only one.
    """

    filters: ClassVar[Mapping[str, Any]] = {"compression": "gzip", "compression_opts": 1, "shuffle": True}

    def __init__(self, output: Hdf5Output, width: int, dtype: DType, threads: int) -> None:
        super().__init__(output, width, dtype, config.COMPRESSED_HDF5_CHUNK_BYTES)
        self._pool = ThreadPoolExecutor(threads, "mmapmatrix-gzip")
        self._compressing: deque[Future[_Compressed]] = deque()
        self._writing: deque[Future[None]] = deque()
        self._backlog, self._stored = _TASKS_A_THREAD * threads, 0

    def place(self, values: Array) -> Callable[[], list[Future[_Compressed]]]:
        rows, runs = self._chunk_rows, []
        if self._waiting and self._waiting_rows + len(values) >= rows:
            head, values = np.split(values, [rows - self._waiting_rows])
            runs.append(np.concatenate([*self._take_waiting(), head]))
        whole, rest = np.split(values, [len(values) - len(values) % rows])
        step = _CHUNKS_A_TASK * rows
        runs += [whole[start : start + step] for start in range(0, len(whole), step)]
        if len(rest):
            self._wait(rest)
        return lambda: [self._pool.submit(_compress, run.copy(), rows) for run in runs]

    def store(self, unstored: list[Future[_Compressed]]) -> None:
        self._compressing += unstored
        self._store_all_but(self._backlog)

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)

    def _drain(self) -> None:
        self._store_all_but(0)

    def _store_all_but(self, count: int) -> None:
        while len(self._compressing) > count:
            data, sizes = self._compressing.popleft().result()
            self._writing.append(self._pool.submit(self._write, data, self._room_for(sizes)))
        while len(self._writing) > count:
            self._writing.popleft().result()

    def _room_for(self, sizes: list[int]) -> list[range]:
        room = []
        with self._output.editing() as file:
            dataset = self._grown(file, (self._stored + len(sizes)) * self._chunk_rows)
            for size in sizes:
                address = self._output.reserve_chunk(dataset, self._stored * self._chunk_rows, size)
                room.append(range(address, address + size))
                self._stored += 1
        return room


def _compress(values: Array, chunk_rows: int) -> _Compressed:
    """HDF5's shuffle filter, then its gzip filter, which has zlib's framing."""
    from isal import isal_zlib

    elements = values.view(np.uint8).reshape(len(values) // chunk_rows, -1, values.itemsize)
    shuffled = np.ascontiguousarray(elements.transpose(0, 2, 1))
    chunks = [np.frombuffer(isal_zlib.compress(planes.data, 1), np.uint8) for planes in shuffled]
    return np.concatenate(chunks), list(map(len, chunks))


def _joined(spans: Iterable[range]) -> list[range]:
    joined: list[range] = []
    for span in spans:
        start = joined.pop().start if joined and joined[-1].stop == span.start else span.start
        joined.append(range(start, span.stop))
    return joined
