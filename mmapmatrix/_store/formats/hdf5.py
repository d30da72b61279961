"""Reading HDF5 datasets: from the map where they are stored plainly, decoded where they are not."""

import os
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np

from mmapmatrix._base import Array, Indices, Kind, cached_property, config, listed, notify
from mmapmatrix._io.files import MappedFile
from mmapmatrix._native.kernels import RowTable
from mmapmatrix._store.chunked import ChunkedStore
from mmapmatrix._store.contract import ArrayStore, Checklist, Packing, Store
from mmapmatrix._store.formats.hdf5_dataset import DEFLATE, SHUFFLE, ChunkTable, Dataset
from mmapmatrix._store.metadata import hdf5_errors
from mmapmatrix._store.row_tables import table_of_chunks
from mmapmatrix.errors import FormatError


def open_file(file: MappedFile, key: str | None, in_order: bool) -> Store:
    dataset = Dataset(file, key)
    if dataset.is_transposed:
        text = "is from MATLAB, which stores matrices transposed: each row here is a column there"
        notify(Kind.TRANSPOSED, f"{file.path} {text}", file.path)
    if dataset.passed_over:
        text = f"opened {dataset.where}, and not {listed(dataset.passed_over)}, which is no dense table"
        notify(Kind.FILES_LEFT_OUT, f"{text}; to confirm that choice, pass key", file.path)
    store = _store_for(dataset)
    if dataset.packed_by:
        store.packing = Packing(tuple(dataset.packed_by), dataset.unpacking)
    return store


def checklist(file: MappedFile, key: str | None, advance: Callable[[float], object]) -> Checklist:
    dataset = Dataset(file, key)
    store = _store_for(dataset)
    if dataset.has_row_chunks:
        _ = dataset.chunk_table  # checked here, a bad table is one fault and not one for each batch
    if dataset.stored:
        return Checklist(True, store, dataset.stored)
    return Checklist(dataset.has_filter_checksums, store if dataset.filters else None)


def _store_for(dataset: Dataset) -> Store:
    if dataset.offset is not None:
        array = dataset.file.array(dataset.offset, dataset.shape, dataset.dtype)
        return ArrayStore(array, dataset.file, "HDF5", dataset.metadata, dataset.key)
    # Our own files have all their chunks, which spares `open` a walk over them.
    if dataset.has_row_chunks and not dataset.filters and (dataset.stored or dataset.chunk_table):
        return MappedChunksStore(dataset)
    return DecodedStore(dataset)


class _Hdf5Store(Store):
    def __init__(self, dataset: Dataset) -> None:
        self.dataset, self.key = dataset, dataset.key
        self.shape = dataset.shape
        self.dtype = dataset.dtype.newbyteorder("=")
        self.metadata = dataset.metadata
        self.files = (dataset.file.identity,)
        self.format = f"HDF5, {dataset.compression}" if dataset.compression else "HDF5"


class MappedChunksStore(_Hdf5Store):
    """Unfiltered chunks of whole rows, read from the map by their offsets."""

    def __init__(self, dataset: Dataset) -> None:
        super().__init__(dataset)
        assert dataset.chunk_shape is not None
        self.chunk_rows = dataset.chunk_shape[0]
        self.maps = (dataset.file,)

    @property
    def chunk_offsets(self) -> Indices:
        table = self.dataset.chunk_table
        assert table is not None
        return table.offsets

    @cached_property
    def mapped_rows(self) -> RowTable:
        starts = np.arange(0, self.shape[0], self.chunk_rows)
        ranges = np.column_stack([starts, np.minimum(starts + self.chunk_rows, self.shape[0])])
        mapped = self.dataset.file.bytes
        return table_of_chunks(mapped, ranges, self.chunk_offsets, self.shape[1], self.dataset.dtype)

    def read(self, start: int, stop: int) -> Array:
        chunk, first = divmod(start, self.chunk_rows)
        if start == stop or first + stop - start > self.chunk_rows:
            return self.take(np.arange(start, stop))
        offset = int(self.chunk_offsets[chunk]) + first * self.row_bytes
        rows = self.dataset.file.array(offset, (stop - start, self.shape[1]), self.dataset.dtype)
        return rows.astype(self.dtype, copy=False)

    def take(self, rows: Indices) -> Array:
        if not len(rows):
            return np.empty((0, self.shape[1]), self.dtype)
        chunks, within = np.divmod(rows, self.chunk_rows)
        offsets = self.chunk_offsets[chunks] + within * self.row_bytes
        mapped, dtype = self.dataset.file.bytes, self.dataset.dtype
        shape = (len(mapped) - self.row_bytes + 1, self.shape[1])
        row_at_each_byte: Array = np.ndarray(shape, dtype, mapped, strides=(1, dtype.itemsize))
        return np.asarray(row_at_each_byte[offsets], self.dtype)


class DecodedStore(_Hdf5Store, ChunkedStore):
    """Any other dataset. Gzip chunks of whole rows are inflated here, where h5py would take turns."""

    def __init__(self, dataset: Dataset) -> None:
        _Hdf5Store.__init__(self, dataset)
        ChunkedStore.__init__(self)
        row_bytes = max(self.row_bytes, 1)
        stored_rows = dataset.chunk_shape[0] if dataset.chunk_shape else 1
        whole_chunks = stored_rows * -(-config.SMALLEST_DECODED_CHUNK_BYTES // (stored_rows * row_bytes))
        self._chunk_rows = min(whole_chunks, max(config.LARGEST_DECODED_CHUNK_BYTES // row_bytes, 1))
        is_gzip = dataset.filters in ((DEFLATE,), (SHUFFLE, DEFLATE))
        self._inflates = is_gzip and dataset.has_row_chunks and self._chunk_rows == stored_rows
        self._opened: dict[int, Any] = {}

    @cached_property
    def chunk_starts(self) -> Indices:
        return np.append(np.arange(0, self.shape[0], self._chunk_rows), self.shape[0])

    def decode(self, chunk: int) -> Array:
        start = chunk * self._chunk_rows
        stop = min(start + self._chunk_rows, self.shape[0])
        table = self.dataset.chunk_table if self._inflates else None
        if table and not table.skipped_filters[chunk]:
            rows = self._inflate(table, chunk, f"rows {start:,} to {stop - 1:,}")[: stop - start]
        else:
            with hdf5_errors(self.dataset.where):
                rows = self._through_h5py()[start:stop].reshape(stop - start, self.shape[1])
        return rows.astype(self.dtype, copy=False)

    def _inflate(self, table: ChunkTable, chunk: int, rows: str) -> Array:
        from isal import isal_zlib

        size = self._chunk_rows * self.row_bytes
        packed = self.dataset.file.bytes[table.offsets[chunk] :][: table.sizes[chunk]]
        inflater = isal_zlib.decompressobj()
        try:
            raw = np.frombuffer(inflater.decompress(packed.data, size + 1), np.uint8)
        except isal_zlib.IsalError as error:
            raise FormatError(f"{self.dataset.where} is damaged in {rows}: {error}") from error
        if len(raw) != size or not inflater.eof:
            raise FormatError(f"{self.dataset.where} is damaged in {rows}: their chunk has the wrong length")
        planes = raw.reshape(self.dtype.itemsize if SHUFFLE in self.dataset.filters else 1, -1)
        elements = np.empty(planes.shape[::-1], np.uint8)
        for byte, plane in enumerate(planes):  # several times as fast as NumPy's transposed copy
            elements[:, byte] = plane
        return elements.reshape(self._chunk_rows, -1).view(self.dataset.dtype)

    def _through_h5py(self) -> Any:
        import h5py

        process = os.getpid()  # a handle is not to be used after a fork
        if process not in self._opened:
            opened = h5py.File(self.dataset.file.reader(), "r", rdcc_nbytes=0)
            weakref.finalize(self, opened.close)
            self._opened[process] = opened[self.dataset.key]
        return self._opened[process]
