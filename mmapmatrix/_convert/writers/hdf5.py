"""Writing HDF5 files and their chunks. HDF5 is never shown a failed write, as it may crash on one."""

from __future__ import annotations

import math
import os
import signal
import threading
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from functools import partial
from typing import Any, ClassVar

import numpy as np

from mmapmatrix._base import Array, DType, Task, TaskQueue, config
from mmapmatrix._base.threads import stop_if_exiting
from mmapmatrix._io.files import seal
from mmapmatrix._io.h5py_files import h5py_file
from mmapmatrix._io.output import BulkFile
from mmapmatrix._store.hdf5 import DATASET

ALIGNMENT = 64


class Hdf5Output:
    def __init__(self, output: BulkFile, headroom: int = 0, align_from: int = 4096) -> None:
        """With `headroom`, the file has an array after so many bytes, and that is to be its first dataset.

        HDF5 is shown an empty file, and told to start a large dataset at a multiple of the headroom.
        Otherwise whatever has at least `align_from` bytes starts at a multiple of ALIGNMENT.
        """
        self.bytes = output
        """The file itself. Any thread may write to it, in the room that HDF5 has reserved."""
        self._stream = _UnfailingStream(self.bytes)
        with _interrupts_deferred():
            # The 1.8 format is the oldest with checksums on its headers, and every tool reads it.
            self._file = h5py_file(
                self._stream, "w", libver=("v108", "v108"), rdcc_nbytes=0,
                alignment_threshold=headroom or align_from, alignment_interval=headroom or ALIGNMENT,
            )  # fmt: skip

    @contextmanager
    def editing(self) -> Iterator[Any]:
        """Lend the h5py file. A write that failed meanwhile is raised on leaving."""
        stop_if_exiting()
        try:
            with _interrupts_deferred():
                yield self._file
        finally:
            if self._stream.failure:
                raise self._stream.failure

    def reserve_dataset(self, group: Any, name: str, length: int, dtype: DType) -> tuple[Any, int]:
        """A new dataset in one piece, and the address at which its bytes are to be written."""
        from h5py import h5d, h5p

        properties = h5p.create(h5p.DATASET_CREATE)
        properties.set_alloc_time(h5d.ALLOC_TIME_EARLY)
        properties.set_fill_time(h5d.FILL_TIME_NEVER)
        dataset = group.create_dataset(name, (length,), dtype, dcpl=properties)
        address = dataset.id.get_offset() if length else 0
        self._stream.reach(address + length * dtype.itemsize)
        return dataset, address

    def reserve_chunk(self, dataset: Any, row: int, size: int) -> int:
        """The address at which the chunk that starts at `row` is to be written.

        HDF5 allocates a chunk only to write it, and finding its address afterwards takes a walk over all chunks.
        So it is given a blank one to write, and the stream notes the place and writes nothing.
        """
        from h5py._objects import phil

        stream = self._stream
        if len(stream.blank) < size:
            stream.blank = np.empty(size, np.uint8)
        stream.blank_at = None
        with phil:  # h5py's lock, which its version 3.12 forgets to take here
            dataset.write_direct_chunk((row, 0), stream.blank[:size])
        if stream.blank_at is None:
            raise RuntimeError("this version of HDF5 does not write a direct chunk from its caller's memory")
        return stream.blank_at

    def finish(self) -> None:
        with self.editing() as file:
            file.close()
        self.bytes.truncate(self.bytes.size)
        self.bytes.sync()
        seal(self.bytes.path)

    def close(self) -> None:
        with closing(self.bytes), _interrupts_deferred():
            self._file.close()


@contextmanager
def _interrupts_deferred() -> Iterator[None]:
    """Hold Ctrl-C back: raised inside one of the stream's methods, it would be a failed write."""
    handler = signal.getsignal(signal.SIGINT)
    if threading.current_thread() is not threading.main_thread() or not callable(handler):
        yield
        return
    caught: list[Any] = []
    signal.signal(signal.SIGINT, lambda *arguments: caught.append(arguments))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
        if caught:
            handler(*caught[0])


class _UnfailingStream:
    """The file object that h5py writes to. It keeps the first error to itself, and writes no more."""

    def __init__(self, output: BulkFile) -> None:
        self.failure: BaseException | None = None
        self.blank: Array = np.empty(0, np.uint8)
        self.blank_at: int | None = None
        self._output = output
        self._position = self._size = 0

    def reach(self, size: int) -> None:
        self._size = max(self._size, size)
        if size > self._output.size:
            self._attempt(self._output.reserve, size - self._output.size)

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def tell(self) -> int:
        return self._position

    def read(self, size: int) -> bytes:
        data = bytes(self._attempt(self._output.read, size, self._position) or b"").ljust(size, b"\0")
        self._position += size
        return data

    def write(self, data: Any) -> int:
        size = memoryview(data).nbytes
        self.reach(self._position + size)
        if np.may_share_memory(self.blank, np.frombuffer(data, np.uint8)):
            self.blank_at = self._position
        else:
            self._attempt(self._output.rewrite, data, self._position)
        self._position += size
        return size

    def truncate(self, size: int) -> int:
        if self._size:  # the truncation that opens a new file must spare an array that lies in it
            self._attempt(self._output.truncate, size)
        self._size = size
        return size

    def flush(self) -> None:
        """Do nothing, as nothing is buffered."""

    def _attempt(self, action: Any, *arguments: Any) -> Any:
        if self.failure is None:
            try:
                return action(*arguments)
            except BaseException as error:
                self.failure = error.with_traceback(None)  # the frames hold a view of HDF5's buffer
        return None


# ---- The chunks of the dataset that holds a matrix's rows, plain or compressed.

_CHUNKS_A_TASK = 8
_TASKS_A_THREAD = 2  # the most that are left running behind the caller's back


class ChunkWriter(ABC):
    """The writer of the dataset. Rows wait until they fill a chunk, so a small matrix is not padded to a large one."""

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
        """Finish, in order, what the functions from `place` have begun."""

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
        """Write data into the room that was reserved for it. Any thread may call this."""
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
            layout = {"maxshape": (None, self._width), "chunks": (self._chunk_rows, self._width), **self.filters}
            self._dataset = file.create_dataset(DATASET, (0, self._width), self._dtype, **layout).id
        self._dataset.set_extent((rows, self._width))
        return self._dataset


class PlainChunks(ChunkWriter):
    """Unfiltered chunks. HDF5 only says where each lies, and rows are written there straight from their batches."""

    def __init__(self, output: Hdf5Output, width: int, dtype: DType) -> None:
        super().__init__(output, width, dtype, config().hdf5_chunk_bytes)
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
                    self._last_address = self._output.reserve_chunk(dataset, self._placed, chunk_rows * row_bytes)
                count, address = (
                    min(chunk_rows - within, stop - self._placed),
                    self._last_address + within * row_bytes,
                )
                room.append(range(address, address + count * row_bytes))
                self._placed += count
        return room


_Compressed = tuple[Array, list[int]]
"""Some chunks end to end, and their sizes."""


class CompressedChunks(ChunkWriter):
    """Gzip chunks. Threads compress them, HDF5 is told their sizes in order, and then threads write them.

    This class starts those tasks itself, as a caller that appends has only one thread.
    """

    filters: ClassVar[Mapping[str, Any]] = {"compression": "gzip", "compression_opts": 1, "shuffle": True}

    def __init__(self, output: Hdf5Output, width: int, dtype: DType, threads: int) -> None:
        super().__init__(output, width, dtype, config().compressed_hdf5_chunk_bytes)
        self._tasks = TaskQueue(threads)
        self._compressing: deque[Task[_Compressed]] = deque()
        self._writing: deque[Task[None]] = deque()
        self._backlog, self._stored = _TASKS_A_THREAD * threads, 0

    def place(self, values: Array) -> Callable[[], list[Task[_Compressed]]]:
        rows, runs = self._chunk_rows, []
        if self._waiting and self._waiting_rows + len(values) >= rows:
            head, values = np.split(values, [rows - self._waiting_rows])
            runs.append(np.concatenate([*self._take_waiting(), head]))
        whole, rest = np.split(values, [len(values) - len(values) % rows])
        step = _CHUNKS_A_TASK * rows
        runs += [whole[start : start + step] for start in range(0, len(whole), step)]
        if len(rest):
            self._wait(rest)
        return lambda: [self._tasks.submit(_compress, run.copy(), rows) for run in runs]

    def store(self, unstored: list[Task[_Compressed]]) -> None:
        self._compressing += unstored
        self._store_all_but(self._backlog)

    def close(self) -> None:
        self._tasks.finish(cancel=True)

    def _drain(self) -> None:
        self._store_all_but(0)

    def _store_all_but(self, count: int) -> None:
        while len(self._compressing) > count:
            data, sizes = self._compressing.popleft().result()
            self._writing.append(self._tasks.submit(self._write, data, self._room_for(sizes)))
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
    """Compress chunks as HDF5's shuffle filter and then its gzip filter would. The latter has zlib's framing."""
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
