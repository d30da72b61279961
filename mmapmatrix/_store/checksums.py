"""Comparing a store's bytes with the checksums that were written with them.

The rows have a checksum for each *block*, which is what the writer got at a time. A side column has a single one.
"""

import threading
from collections.abc import Collection, Sequence
from itertools import pairwise, starmap

import numpy as np
import xxhash

from mmapmatrix._base import Array, Indices, config
from mmapmatrix._store.chunked import ChunkedStore
from mmapmatrix._store.metadata import StoredMetadata
from mmapmatrix._store.store import Store, scan_rows
from mmapmatrix._table.side_columns import SideKey
from mmapmatrix.errors import FormatError


class Blocks:
    """The blocks of one file of ours."""

    def __init__(self, store: Store, stored: StoredMetadata) -> None:
        assert stored.metadata.checksums is not None
        self._store, self._dtype = store, stored.dtype
        stops, self._expected = stored.metadata.checksums.T
        self.bounds: Indices = np.append(0, stops.astype(np.int64))
        """The first row of each block, and then the row count."""
        if self.bounds[-1] != stored.shape[0] or (np.diff(self.bounds) <= 0).any():
            raise FormatError(f"{store.identity.path} is damaged: its checksums do not cover its rows")

    def of_rows(self, rows: Indices) -> Indices:
        return np.searchsorted(self.bounds, rows, "right") - 1

    def is_sound(self, block: int, is_read_next: bool = False) -> bool:
        """Whether a block has its checksum. `is_read_next` keeps decoded rows in the cache, for their reader."""
        store, (first, end) = self._store, self.bounds[block : block + 2].tolist()
        step = getattr(store, "chunk_rows", 0) or scan_rows(store)  # a read within one mapped chunk copies nothing
        runs = starmap(store.read, pairwise([first, *range(first - first % step + step, end, step), end]))
        digest = xxhash.xxh3_64()
        try:
            for rows in store.by_chunk(first, end, True) if is_read_next and isinstance(store, ChunkedStore) else runs:
                digest.update(np.ascontiguousarray(rows, self._dtype).reshape(-1).view(np.uint8).data)
        except FormatError:
            return False
        return digest.intdigest() == int(self._expected[block])


class SideChecksum:
    """The checksum of a side column, taken in steps, so that a reader finds the same pages in memory."""

    def __init__(self, arrays: Sequence[tuple[Array, int]]) -> None:
        self._arrays, self._lock = arrays, threading.Lock()
        self._digests, self._lengths = [xxhash.xxh3_64() for _ in arrays], [0] * len(arrays)

    def advance(self, rows: int) -> None:
        """Take in the column as far as its first so many rows. Any thread may call this."""
        self._advance([rows, int(self._arrays[0][0][rows - 1]) if len(self._arrays) > 1 else 0])

    def is_right(self) -> bool:
        self._advance([len(array) for array, _ in self._arrays])
        return [each.intdigest() for each in self._digests] == [expected for _, expected in self._arrays]

    def _advance(self, stops: Sequence[int]) -> None:
        with self._lock:
            for at, (array, _) in enumerate(self._arrays):
                more = array[self._lengths[at] : max(stops[at], 0)]
                self._digests[at].update(more.view(np.uint8).data)
                self._lengths[at] += len(more)


def damaged_sides(stored: StoredMetadata, keys: Collection[SideKey]) -> list[SideKey]:
    """Those of these side columns whose checksums are wrong."""
    return [key for key, arrays in stored.unchecked.items() if key in keys and not SideChecksum(arrays).is_right()]


def long_sides(stored: StoredMetadata) -> set[SideKey]:
    """The side columns that are too long to be checked on their first use."""
    sizes = {key: sum(array.nbytes for array, _ in arrays) for key, arrays in stored.unchecked.items()}
    return {key for key, size in sizes.items() if size > config().checked_label_bytes}
