"""Comparing a store's bytes with the checksums that were written with them.

The rows have a checksum for each *block*, which is what the writer got at a time. A side column has a single one.
"""

from collections.abc import Collection
from itertools import pairwise

import numpy as np
import xxhash

from mmapmatrix._base import Indices, config
from mmapmatrix._store.chunked import ChunkedStore
from mmapmatrix._store.metadata import StoredMetadata, checksum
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
        keeps = is_read_next and isinstance(store, ChunkedStore)
        digest = xxhash.xxh3_64()
        try:
            for start, stop in pairwise([first, *range(first - first % step + step, end, step), end]):
                rows = store.take(np.arange(start, stop)) if keeps else store.read(start, stop)
                digest.update(np.ascontiguousarray(rows, self._dtype).reshape(-1).view(np.uint8).data)
        except FormatError:
            return False
        return digest.intdigest() == int(self._expected[block])


def damaged_sides(stored: StoredMetadata, keys: Collection[SideKey]) -> list[SideKey]:
    """Those of these side columns whose checksums are wrong."""
    wanted = (item for item in stored.unchecked.items() if item[0] in keys)
    return [key for key, arrays in wanted if any(checksum(array) != digest for array, digest in arrays)]


def long_sides(stored: StoredMetadata) -> set[SideKey]:
    """The side columns that are too long to be checked on their first use."""
    sizes = {key: sum(array.nbytes for array, _ in arrays) for key, arrays in stored.unchecked.items()}
    return {key for key, size in sizes.items() if size > config().checked_label_bytes}
