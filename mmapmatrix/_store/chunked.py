"""Decoded chunks of rows, for stores that cannot be mapped."""

import itertools
import os
import threading
import weakref
from abc import abstractmethod
from collections import OrderedDict
from collections.abc import Iterator

import numpy as np

from mmapmatrix._base import Array, Indices, config
from mmapmatrix._base.ranges import by_run
from mmapmatrix._native.kernels import RowTable
from mmapmatrix._store.gather import Ranges, rows_in, table_of_ranges
from mmapmatrix._store.store import Store, count_distinct

_DECODING_COST = 2  # what a decoded byte costs, in mapped ones


class _ChunkCache:
    """The most recently used chunks of all stores, so that many files take no more memory than one."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._lock = threading.RLock()  # a store may be collected while the lock is held
        self._chunks: OrderedDict[tuple[int, int], Array] = OrderedDict()
        self._bytes = 0

    def get(self, key: tuple[int, int]) -> Array | None:
        with self._lock:
            chunk = self._chunks.get(key)
            if chunk is not None:
                self._chunks.move_to_end(key)
            return chunk

    def put(self, key: tuple[int, int], chunk: Array) -> None:
        with self._lock:
            if self._chunks.setdefault(key, chunk) is chunk:
                self._bytes += chunk.nbytes
            while self._bytes > config().cache_bytes and len(self._chunks) > 1:
                self._bytes -= self._chunks.popitem(last=False)[1].nbytes

    def forget(self, store: int) -> None:
        with self._lock:
            for key in [key for key in list(self._chunks) if key[0] == store]:
                self._bytes -= self._chunks.pop(key).nbytes


_cache = _ChunkCache()
_store_numbers = itertools.count()
os.register_at_fork(after_in_child=_cache.reset)  # another thread may have held the lock


class ChunkedStore(Store):
    """A store that is decoded one chunk of rows at a time."""

    def __init__(self) -> None:
        self._number = next(_store_numbers)
        weakref.finalize(self, _cache.forget, self._number).atexit = False

    @property
    @abstractmethod
    def chunk_starts(self) -> Indices:
        """The first row of each chunk, rising, and then the row count."""

    @abstractmethod
    def decode(self, chunk: int) -> Array:
        """One chunk as a fresh row-major array, past the cache. Called from many threads."""

    def read(self, start: int, stop: int) -> Array:
        out, filled = np.empty((stop - start, self.shape[1]), self.dtype), 0
        for rows in self.by_chunk(start, stop):
            out[filled : filled + len(rows)] = rows
            filled += len(rows)
        return out

    def by_chunk(self, start: int, stop: int, keep: bool = False) -> Iterator[Array]:
        """These rows, as views of their chunks. `keep` leaves all of those in the cache."""
        row = start
        while row < stop:
            chunk = int(np.searchsorted(self.chunk_starts, row, "right")) - 1
            first, end = self.chunk_starts[chunk : chunk + 2].tolist()
            # A scan has no use for a chunk that it has read whole.
            yield self._chunk(chunk, keep or row > first or stop < end)[row - first : stop - first]
            row = end

    def take(self, rows: Indices) -> Array:
        out = np.empty((len(rows), self.shape[1]), self.dtype)
        for chunk, places, within in by_run(self.chunk_starts, rows):
            out[places] = self._chunk(chunk, keep=True)[within]
        return out

    @property
    def chunks(self) -> Ranges:
        chunks = np.column_stack([self.chunk_starts[:-1], self.chunk_starts[1:]])
        return chunks[chunks[:, 0] < chunks[:, 1]]

    def hold(self, ranges: Ranges) -> RowTable:
        rows = rows_in(ranges)
        out = np.empty((len(rows), self.shape[1]), self.dtype)
        first, last = (np.searchsorted(self.chunk_starts, rows[[0, -1]], "right") - 1).tolist()
        starts = self.chunk_starts[first : last + 2]
        cuts = np.searchsorted(rows, starts)
        for at in np.flatnonzero(np.diff(cuts)).tolist():
            chunk, places = self._chunk(first + at, keep=False), slice(cuts[at], cuts[at + 1])
            out[places] = chunk if len(chunk) == len(rows[places]) else chunk[rows[places] - starts[at]]
        return table_of_ranges(out, ranges)

    def read_cost(self, rows: Indices, columns: Indices) -> int:
        ends = np.searchsorted(self.chunk_starts, rows, "right")
        chunk_rows = int((self.chunk_starts[ends] - self.chunk_starts[ends - 1]).max())
        return _DECODING_COST * count_distinct(ends) * chunk_rows * self.row_bytes

    def _chunk(self, chunk: int, keep: bool) -> Array:
        rows = _cache.get((self._number, chunk))
        if rows is None:
            rows = self.decode(chunk)
            if keep:
                _cache.put((self._number, chunk), rows)
        return rows
