"""Decoded bands of rows, for stores that cannot be mapped."""

import itertools
import os
import threading
import weakref
from abc import abstractmethod
from collections import OrderedDict
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mmapmatrix._native.kernels import RowTable
from mmapmatrix._store.contract import Store
from mmapmatrix._store.tables import Ranges, rows_in, table_of_ranges

CACHE_BYTES = 256 << 20


class _BandCache:
    """The most recently used bands of all stores, so that many files take no more memory than one."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._lock = threading.RLock()  # a store may be collected while the lock is held
        self._bands: OrderedDict[tuple[int, int], NDArray[Any]] = OrderedDict()
        self._bytes = 0

    def get(self, key: tuple[int, int]) -> NDArray[Any] | None:
        with self._lock:
            band = self._bands.get(key)
            if band is not None:
                self._bands.move_to_end(key)
            return band

    def put(self, key: tuple[int, int], band: NDArray[Any]) -> None:
        with self._lock:
            if self._bands.setdefault(key, band) is band:
                self._bytes += band.nbytes
            while self._bytes > CACHE_BYTES and len(self._bands) > 1:
                self._bytes -= self._bands.popitem(last=False)[1].nbytes

    def forget(self, store: int) -> None:
        with self._lock:
            for key in [key for key in list(self._bands) if key[0] == store]:
                self._bytes -= self._bands.pop(key).nbytes


_cache = _BandCache()
_store_numbers = itertools.count()
os.register_at_fork(after_in_child=_cache.reset)  # another thread may have held the lock


class BandedStore(Store):
    """A store that is decoded one band of rows at a time."""

    def __init__(self) -> None:
        self._number = next(_store_numbers)
        weakref.finalize(self, _cache.forget, self._number).atexit = False

    @property
    @abstractmethod
    def band_starts(self) -> NDArray[np.int64]:
        """The first row of each band, rising, and then the row count."""

    @abstractmethod
    def decode(self, band: int) -> NDArray[Any]:
        """One band as a fresh row-major array, past the cache. Called from many threads."""

    def read(self, start: int, stop: int) -> NDArray[Any]:
        out = np.empty((stop - start, self.shape[1]), self.dtype)
        row = start
        while row < stop:
            band = int(np.searchsorted(self.band_starts, row, "right")) - 1
            first, end = self.band_starts[band : band + 2].tolist()
            # A scan has no use for a band that it has read whole.
            rows = self._band(band, keep=row > first or stop < end)[row - first : stop - first]
            out[row - start : row - start + len(rows)] = rows
            row = end
        return out

    def take(self, rows: NDArray[np.int64]) -> NDArray[Any]:
        out = np.empty((len(rows), self.shape[1]), self.dtype)
        bands = np.searchsorted(self.band_starts, rows, "right") - 1
        order = np.argsort(bands, kind="stable")
        for places in np.split(order, np.flatnonzero(np.diff(bands[order])) + 1) if len(rows) else []:
            band = int(bands[places[0]])
            out[places] = self._band(band, keep=True)[rows[places] - self.band_starts[band]]
        return out

    @property
    def bands(self) -> Ranges:
        bands = np.column_stack([self.band_starts[:-1], self.band_starts[1:]])
        return bands[bands[:, 0] < bands[:, 1]]

    def hold(self, ranges: Ranges) -> RowTable:
        rows = rows_in(ranges)
        out = np.empty((len(rows), self.shape[1]), self.dtype)
        first, last = (np.searchsorted(self.band_starts, rows[[0, -1]], "right") - 1).tolist()
        starts = self.band_starts[first : last + 2]
        cuts = np.searchsorted(rows, starts)
        for at in np.flatnonzero(np.diff(cuts)).tolist():
            band, places = self._band(first + at, keep=False), slice(cuts[at], cuts[at + 1])
            out[places] = band if len(band) == len(rows[places]) else band[rows[places] - starts[at]]
        return table_of_ranges(out, ranges)

    def _band(self, band: int, keep: bool) -> NDArray[Any]:
        rows = _cache.get((self._number, band))
        if rows is None:
            rows = self.decode(band)
            if keep:
                _cache.put((self._number, band), rows)
        return rows
