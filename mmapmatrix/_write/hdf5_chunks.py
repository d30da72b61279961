"""The chunks of the dataset that holds a matrix's rows, plain or compressed."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, ClassVar

import numpy as np

from mmapmatrix._base import Array, DType, tuning
from mmapmatrix._store.formats.hdf5_conventions import DATASET
from mmapmatrix._write.hdf5_file import Hdf5Output


class Chunks(ABC):
    """The dataset. Rows wait until they fill its first chunk, as a small matrix is not padded to a large one."""

    filters: ClassVar[Mapping[str, Any]] = {}

    def __init__(self, output: Hdf5Output, width: int, dtype: DType, chunk_bytes: int) -> None:
        self._output, self._width, self._dtype = output, width, dtype
        self._chunk_rows = max(chunk_bytes // (width * dtype.itemsize), 1)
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

    _placed = _last_address = 0
    _blank: Array | None = None

    def place(self, values: Array) -> Callable[[], None]:
        if not self._placed and self._waiting_rows + len(values) < self._chunk_rows:
            self._wait(values)
            return lambda: None
        pieces = self._addressed(np.concatenate(self._take_waiting())) if self._waiting else []
        pieces += self._addressed(values)

        def fill() -> None:
            for piece, address in pieces:
                self._output.bytes.write(piece, address)

        return fill

    def _addressed(self, values: Array) -> list[tuple[Array, int]]:
        rows, row_bytes, pieces = self._chunk_rows, self._width * self._dtype.itemsize, []
        if self._blank is None:
            self._blank = np.empty(rows * row_bytes, np.uint8)
        with self._output.editing() as file:
            dataset = self._grown(file, self._placed + len(values))
            while len(values):
                if not (within := self._placed % rows):
                    self._last_address = self._output.reserve_chunk(dataset, self._placed, self._blank)
                piece, values = values[: rows - within], values[rows - within :]
                pieces.append((piece, self._last_address + within * row_bytes))
                self._placed += len(piece)
        return pieces


class CompressedChunks(Chunks):
    """A chunk's size is known only once it is compressed, so HDF5 gets the finished chunks, in order."""

    filters: ClassVar[Mapping[str, Any]] = {"compression": "gzip", "compression_opts": 1, "shuffle": True}

    def __init__(self, output: Hdf5Output, width: int, dtype: DType, threads: int) -> None:
        super().__init__(output, width, dtype, tuning.COMPRESSED_HDF5_CHUNK_BYTES)
        self._compressors = ThreadPoolExecutor(threads, "mmapmatrix-gzip")
        self._compressing: deque[Future[bytes]] = deque()
        self._backlog, self._stored = 16 * threads, 0

    def place(self, values: Array) -> Callable[[], list[Future[bytes]]]:
        rows, chunks = self._chunk_rows, []
        if self._waiting and self._waiting_rows + len(values) >= rows:
            head, values = np.split(values, [rows - self._waiting_rows])
            chunks.append(np.concatenate([*self._take_waiting(), head]))
        whole = len(values) - len(values) % rows
        chunks += [values[start : start + rows] for start in range(0, whole, rows)]
        if whole < len(values):
            self._wait(values[whole:])
        return lambda: [self._compressors.submit(_compress, chunk.copy()) for chunk in chunks]

    def store(self, unstored: list[Future[bytes]]) -> None:
        self._compressing += unstored
        self._store_all_but(self._backlog)

    def close(self) -> None:
        self._compressors.shutdown(cancel_futures=True)

    def _drain(self) -> None:
        self._store_all_but(0)

    def _store_all_but(self, count: int) -> None:
        ready = [self._compressing.popleft().result() for _ in range(len(self._compressing) - count)]
        if ready:
            with self._output.editing() as file:
                dataset = self._grown(file, (self._stored + len(ready)) * self._chunk_rows)
                for number, stored in enumerate(ready, self._stored):
                    self._output.store_chunk(dataset, number * self._chunk_rows, stored)
            self._stored += len(ready)


def _compress(chunk: Array) -> bytes:
    """HDF5's shuffle filter, then its gzip filter, which has zlib's framing."""
    from isal import isal_zlib

    planes = np.ascontiguousarray(chunk.view(np.uint8).reshape(-1, chunk.itemsize).T)
    return bytes(isal_zlib.compress(planes.data, 1))
