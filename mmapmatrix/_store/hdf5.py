"""Reading HDF5 datasets: from the map where they are stored plainly, decoded where they are not."""

import os
import weakref
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mmapmatrix._messages import notify
from mmapmatrix._native.kernels import RowTable
from mmapmatrix._store.cache import BandedStore
from mmapmatrix._store.contract import ArrayStore, Store
from mmapmatrix._store.hdf5_dataset import ChunkTable, Dataset
from mmapmatrix._store.mapping import FileIdentity, MappedFile
from mmapmatrix._store.metadata import hdf5_errors
from mmapmatrix._store.tables import table_of_chunks
from mmapmatrix.errors import FormatError

_SMALLEST_BAND_BYTES = 16 << 10
_LARGEST_BAND_BYTES = 64 << 20
_DEFLATE, _SHUFFLE = 1, 2


def open_dataset(file: MappedFile, key: str | None, quiet: bool = False) -> Store:
    """The store that suits how the dataset is laid out."""
    dataset = Dataset(file, key)
    if dataset.is_transposed and not quiet:
        notify(
            f"{file.path} is from MATLAB, which stores matrices transposed: each row here is a column there"
        )
    if dataset.offset is not None:
        return ContiguousStore(dataset, dataset.offset)
    # Our own files have all their chunks, which spares `open` a walk over them.
    if dataset.has_row_chunks and not dataset.filters and (dataset.stored or dataset.chunk_table):
        return ChunkedStore(dataset)
    return DecodedStore(dataset)


def _reopen(identity: FileIdentity, key: str) -> Store:
    return open_dataset(MappedFile.reopen(identity), key, quiet=True)


class _Hdf5Store(Store):
    def __init__(self, dataset: Dataset) -> None:
        self.dataset = dataset
        self.shape = dataset.shape
        self.dtype = dataset.dtype.newbyteorder("=")
        self.metadata = dataset.metadata
        self.files = (dataset.file.identity,)
        self.format = f"HDF5, {dataset.compression}" if dataset.compression else "HDF5"

    def __reduce__(self) -> tuple[Any, ...]:
        return _reopen, (self.dataset.file.identity, self.dataset.key)


class ContiguousStore(_Hdf5Store, ArrayStore):
    def __init__(self, dataset: Dataset, offset: int) -> None:
        _Hdf5Store.__init__(self, dataset)
        ArrayStore.__init__(self, dataset.file.array(offset, dataset.shape, dataset.dtype))


class ChunkedStore(_Hdf5Store):
    """Unfiltered chunks of whole rows, read from the map by their offsets."""

    def __init__(self, dataset: Dataset) -> None:
        super().__init__(dataset)
        assert dataset.chunk_shape is not None
        self.chunk_rows = dataset.chunk_shape[0]

    @property
    def chunk_offsets(self) -> NDArray[np.int64]:
        table = self.dataset.chunk_table
        assert table is not None
        return table.offsets

    @cached_property
    def mapped_rows(self) -> RowTable:
        starts = np.arange(0, self.shape[0], self.chunk_rows)
        ranges = np.column_stack([starts, np.minimum(starts + self.chunk_rows, self.shape[0])])
        mapped = self.dataset.file.bytes
        return table_of_chunks(mapped, ranges, self.chunk_offsets, self.shape[1], self.dataset.dtype)

    def read(self, start: int, stop: int) -> NDArray[Any]:
        chunk, first = divmod(start, self.chunk_rows)
        if start == stop or first + stop - start > self.chunk_rows:
            return self.take(np.arange(start, stop))
        offset = int(self.chunk_offsets[chunk]) + first * self.row_bytes
        rows = self.dataset.file.array(offset, (stop - start, self.shape[1]), self.dataset.dtype)
        return rows.astype(self.dtype, copy=False)

    def take(self, rows: NDArray[np.int64]) -> NDArray[Any]:
        if not len(rows):
            return np.empty((0, self.shape[1]), self.dtype)
        chunks, within = np.divmod(rows, self.chunk_rows)
        offsets = self.chunk_offsets[chunks] + within * self.row_bytes
        mapped, dtype = self.dataset.file.bytes, self.dataset.dtype
        shape = (len(mapped) - self.row_bytes + 1, self.shape[1])
        row_at_each_byte: NDArray[Any] = np.ndarray(shape, dtype, mapped, strides=(1, dtype.itemsize))
        return np.asarray(row_at_each_byte[offsets], self.dtype)


class DecodedStore(_Hdf5Store, BandedStore):
    """Any other dataset. Gzip chunks of whole rows are inflated here, where h5py would take turns."""

    def __init__(self, dataset: Dataset) -> None:
        _Hdf5Store.__init__(self, dataset)
        BandedStore.__init__(self)
        row_bytes = max(self.row_bytes, 1)
        chunk_rows = dataset.chunk_shape[0] if dataset.chunk_shape else 1
        whole_chunks = chunk_rows * -(-_SMALLEST_BAND_BYTES // (chunk_rows * row_bytes))
        self._band_rows = min(whole_chunks, max(_LARGEST_BAND_BYTES // row_bytes, 1))
        self._inflates = (
            dataset.has_row_chunks
            and dataset.filters in ((_DEFLATE,), (_SHUFFLE, _DEFLATE))
            and self._band_rows == chunk_rows
        )
        self._opened: dict[int, Any] = {}

    @cached_property
    def band_starts(self) -> NDArray[np.int64]:
        return np.append(np.arange(0, self.shape[0], self._band_rows), self.shape[0])

    def decode(self, band: int) -> NDArray[Any]:
        start = band * self._band_rows
        stop = min(start + self._band_rows, self.shape[0])
        table = self.dataset.chunk_table if self._inflates else None
        if table and not table.skipped_filters[band]:
            rows = self._inflate(table, band, f"rows {start:,} to {stop - 1:,}")[: stop - start]
        else:
            with hdf5_errors(self.dataset.where):
                rows = self._through_h5py()[start:stop].reshape(stop - start, self.shape[1])
        return rows.astype(self.dtype, copy=False)

    def _inflate(self, table: ChunkTable, chunk: int, rows: str) -> NDArray[Any]:
        from isal import isal_zlib

        size = self._band_rows * self.row_bytes
        packed = self.dataset.file.bytes[table.offsets[chunk] :][: table.sizes[chunk]]
        inflater = isal_zlib.decompressobj()
        try:
            raw = np.frombuffer(inflater.decompress(packed.data, size + 1), np.uint8)
        except isal_zlib.IsalError as error:
            raise FormatError(f"{self.dataset.where} is damaged in {rows}: {error}") from error
        if len(raw) != size or not inflater.eof:
            raise FormatError(f"{self.dataset.where} is damaged in {rows}: their chunk has the wrong length")
        planes = raw.reshape(self.dtype.itemsize if _SHUFFLE in self.dataset.filters else 1, -1)
        elements = np.empty(planes.shape[::-1], np.uint8)
        for byte, plane in enumerate(planes):  # several times as fast as NumPy's transposed copy
            elements[:, byte] = plane
        return elements.reshape(self._band_rows, -1).view(self.dataset.dtype)

    def _through_h5py(self) -> Any:
        import h5py

        process = os.getpid()  # a handle is not to be used after a fork
        if process not in self._opened:
            opened = h5py.File(self.dataset.file.reader(), "r", rdcc_nbytes=0)
            weakref.finalize(self, opened.close)
            self._opened[process] = opened[self.dataset.key]
        return self._opened[process]
