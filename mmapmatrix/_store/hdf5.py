"""Reading HDF5 datasets: from the map where they are stored plainly, decoded where they are not."""

from __future__ import annotations

import io
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np

from mmapmatrix._base import Array, DType, Indices, cached_property, config, listed, quoted
from mmapmatrix._io.files import MappedFile, is_sealed
from mmapmatrix._native.kernels import RowTable
from mmapmatrix._store.anndata import anndata_metadata
from mmapmatrix._store.chunked import ChunkedStore
from mmapmatrix._store.gather import table_of_chunks
from mmapmatrix._store.hdf5_columns import Hdf5Handle, filters_of
from mmapmatrix._store.metadata import (
    GROUP,
    Metadata,
    StoredMetadata,
    digest_of_text,
    hdf5_errors,
    open_hdf5,
    read_metadata,
)
from mmapmatrix._store.packing import UnpackedStore, packing_of
from mmapmatrix._store.pandas_hdf5 import FrameStore, is_pandas_group
from mmapmatrix._store.store import MATLAB, ArrayStore, Checklist, Store, require_matrix
from mmapmatrix.errors import FormatError

_LARGEST_DECODED_CHUNK_BYTES = 64 << 20  # the order of an epoch rests on it


def open_file(file: MappedFile, key: str | None, in_order: bool) -> Store:
    dataset = _find(file, key)
    if isinstance(dataset, FrameStore):
        return dataset
    store = _store_for(dataset)
    store.stored = dataset.stored
    if dataset.is_turned:
        store.applied, store.metadata = frozenset([MATLAB]), Metadata(digest=digest_of_text(MATLAB))
    return UnpackedStore(store, dataset.packing, dataset.where) if dataset.packing else store


def open_bare(file: MappedFile, key: str | None, in_order: bool) -> Store:
    dataset = _find(file, key, is_bare=True)
    return dataset if isinstance(dataset, FrameStore) else _store_for(dataset)


def checklist(file: MappedFile, key: str | None, advance: Callable[[float], object]) -> Checklist:
    dataset = _find(file, key)
    if isinstance(dataset, FrameStore):
        return Checklist(False, dataset)
    store = _store_for(dataset)
    if dataset.has_row_chunks:
        dataset.chunk_table  # noqa: B018  (checked here, a bad table is one fault and not one for each batch)
    if dataset.stored:
        return Checklist(True, store, dataset.stored)
    return Checklist(dataset.has_filter_checksums, store if dataset.filters else None)


def _find(file: MappedFile, key: str | None, is_bare: bool = False) -> Hdf5Dataset | FrameStore:
    with open_hdf5(file) as opened:
        choice = choose_dataset(opened, key, file.path)
        if isinstance(choice, str):
            return _described(Hdf5Handle(file), opened, opened[choice], is_bare)
    raise choice


def _described(handle: Hdf5Handle, opened: Any, item: Any, is_bare: bool) -> Hdf5Dataset | FrameStore:
    if not is_pandas_group(item):
        return Hdf5Dataset(handle, opened, item, is_bare)
    frame = FrameStore(handle, item)
    if frame.sole_dataset is None:
        return frame
    dataset = Hdf5Dataset(handle, opened, opened[frame.sole_dataset])
    dataset.key, dataset.metadata = item.name, frame.metadata
    return dataset


def _store_for(dataset: Hdf5Dataset) -> Store:
    if dataset.offset is not None:
        array = dataset.file.array(dataset.offset, dataset.shape, dataset.dtype, fortran=dataset.is_turned)
        return ArrayStore(array, dataset.file, "HDF5", dataset.metadata, dataset.key)
    # Our own files have all their chunks, which spares `open` a walk over them.
    if dataset.has_row_chunks and not dataset.filters and (dataset.stored or dataset.chunk_table):
        return MappedChunksStore(dataset)
    return DecodedStore(dataset)


class _Hdf5Store(Store):
    def __init__(self, dataset: Hdf5Dataset) -> None:
        self.dataset, self.key = dataset, dataset.key
        self.shape = dataset.shape
        self.dtype = dataset.dtype.newbyteorder("=")
        self.metadata = dataset.metadata
        self.files = (dataset.file.identity,)
        self.format = f"HDF5, {dataset.compression}" if dataset.compression else "HDF5"


class MappedChunksStore(_Hdf5Store):
    """Unfiltered chunks of whole rows, read from the map by their offsets."""

    def __init__(self, dataset: Hdf5Dataset) -> None:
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
    """A dataset that cannot be mapped.

    Gzip chunks of whole rows are inflated here, as h5py's lock would serialize them.
    """

    def __init__(self, dataset: Hdf5Dataset) -> None:
        _Hdf5Store.__init__(self, dataset)
        ChunkedStore.__init__(self)
        row_bytes = max(self.row_bytes, 1)
        stored_rows = dataset.chunk_shape[0] if dataset.chunk_shape else 1
        whole_chunks = stored_rows * -(-config().smallest_decoded_chunk_bytes // (stored_rows * row_bytes))
        self._chunk_rows = min(whole_chunks, max(_LARGEST_DECODED_CHUNK_BYTES // row_bytes, 1))
        is_gzip = dataset.filters in ((DEFLATE,), (SHUFFLE, DEFLATE))
        self._inflates = is_gzip and dataset.has_row_chunks and self._chunk_rows == stored_rows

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
                values = self.dataset.handle[self.dataset.name]
                rows = values[:, start:stop].T if self.dataset.is_turned else values[start:stop]
        return np.ascontiguousarray(rows, self.dtype).reshape(stop - start, self.shape[1])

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


# ---- Learning how the bytes of a dataset in an HDF5 file are laid out.

DEFLATE, SHUFFLE, _FLETCHER32 = 1, 2, 3  # HDF5's numbers for its filters


@dataclass(frozen=True)
class ChunkTable:
    """Where each chunk of whole rows lies in the file, in row order."""

    offsets: Indices
    sizes: Indices
    skipped_filters: Indices


class Hdf5Dataset:
    """What h5py says of one dataset. It keeps none of h5py's objects open."""

    def __init__(self, handle: Hdf5Handle, opened: Any, dataset: Any, is_bare: bool = False) -> None:
        """`is_bare` ignores what other programs say of the array."""
        import h5py

        self.handle, self.file = handle, handle.file
        self.name: str = dataset.name
        self.key = self.name
        """What `open` takes for it. That is the name of the group, where the dataset is a frame's array."""
        self.where = f"{self.file.path} ({quoted(self.key)})"
        self.dtype: DType = dataset.dtype
        require_matrix(self.where, dataset.shape or (), self.dtype)
        self.filters = filters_of(dataset, self.where)
        has_attributes = not is_bare and len(dataset.attrs) > 0
        self.is_turned = has_attributes and dataset.ndim == 2 and MATLAB in dataset.attrs
        """Whether our rows are its columns. The shapes here are ours."""
        axes = slice(None, None, -1 if self.is_turned else 1)
        self.shape = _as_two(dataset.shape[axes])
        self.chunk_shape = _as_two(dataset.chunks[axes]) if dataset.chunks else None
        self.compression: str | None = dataset.compression
        self.packing = packing_of(dataset.attrs, self.dtype) if has_attributes else {}
        self._user_block: int = opened.userblock_size
        # h5py also reports types of odd precision or layout as the nearest dtype.
        self._is_plain = dataset.id.get_type() == h5py.h5t.py_create(self.dtype, logical=True)
        # Data that was never written has an offset too, where there is a user block.
        is_written = self.chunk_shape is None and dataset.id.get_storage_size() == dataset.nbytes
        self.offset: int | None = dataset.id.get_offset() if is_written and self._is_plain else None

        self.stored: StoredMetadata | None = None
        self.metadata = Metadata()
        if self.key == f"/{DATASET}" and GROUP in opened:
            self.stored = read_metadata(opened, self.file)
            if (self.stored.shape, self.stored.dtype) != (self.shape, self.dtype):
                raise FormatError(
                    f"{self.where} is damaged or was changed: it is {self.shape} {self.dtype}, "
                    f"but was written as {self.stored.shape} {self.stored.dtype}. To read it anyway, delete its group "
                    f"{GROUP!r} with h5py, which loses the names, categories and side columns"
                )
            self.metadata = self.stored.metadata
            if not is_sealed(self.file.identity):
                self.metadata = replace(self.metadata, moments=None)
        elif not is_bare and _is_anndata(opened):
            self.metadata = anndata_metadata(opened, handle, self.name, self.shape)

    @property
    def has_filter_checksums(self) -> bool:
        """Whether decoding a chunk checks it, as gzip does with its Adler-32."""
        return DEFLATE in self.filters or _FLETCHER32 in self.filters

    @property
    def has_row_chunks(self) -> bool:
        """Whether each chunk, once unfiltered, is whole rows of `dtype`, and HDF5 can say where they are."""
        is_whole = self._is_plain and self.chunk_shape is not None and self.chunk_shape[1] == self.shape[1]
        return is_whole and not self.is_turned and _offsets_count_user_block() is not None

    @cached_property
    def chunk_table(self) -> ChunkTable | None:
        """The chunks' places, checked against the file.

        None where some were never written, or HDF5 cannot place them.
        """
        assert self.chunk_shape is not None
        rows, count = self.chunk_shape[0], -(-self.shape[0] // self.chunk_shape[0])
        is_complete, found = count <= len(self.file.bytes), 0
        table = np.full((count if is_complete else 0, 3), -1, np.int64)

        base = 0 if _offsets_count_user_block() else self._user_block

        def note(chunk: Any) -> None:
            nonlocal found
            # Where only the columns are unlimited, HDF5's newer format lists each chunk as a further column.
            if not any(chunk.chunk_offset[1:]):
                table[chunk.chunk_offset[0] // rows] = base + chunk.byte_offset, chunk.size, chunk.filter_mask
                found += 1

        if is_complete:
            with open_hdf5(self.file) as opened:
                opened[self.name].id.chunk_iter(note)
        if found < count and not self.stored:
            return None
        offsets, sizes, skipped_filters = np.ascontiguousarray(table.T)
        order = np.argsort(offsets)
        limits = np.append(offsets[order][1:], len(self.file.bytes))
        raw_size = math.prod(self.chunk_shape) * self.dtype.itemsize
        is_misplaced = (offsets < 0).any() or (sizes[order] > limits - offsets[order]).any()
        if found != count or is_misplaced or (not self.filters and (sizes != raw_size).any()):
            raise FormatError(f"{self.where} is damaged: its chunks are missing, overlap or lie outside the file")
        return ChunkTable(offsets, sizes, skipped_filters)


def _as_two(shape: tuple[int, ...]) -> tuple[int, int]:
    return shape[0], shape[1] if len(shape) == 2 else 1


@cache
def _offsets_count_user_block() -> bool | None:
    """Whether this HDF5 counts chunk offsets from the file's start, as it does from 1.14.4 on.

    None if it cannot list chunks soundly at all. It is tried out, as distributions carry fixes back.
    """
    import h5py

    stream, values, chunks = io.BytesIO(), np.arange(1, 33, dtype=np.uint8).reshape(4, 8), list[Any]()
    with h5py.File(stream, "w", userblock_size=512) as file:
        dataset = file.create_dataset(DATASET, data=values, chunks=(2, 8))
        if hasattr(dataset.id, "chunk_iter"):  # from HDF5 1.10.10 and 1.12.3 on
            dataset.id.chunk_iter(chunks.append)
    start = stream.getvalue().find(values[2:].tobytes())
    shifts = [start - chunk.byte_offset for chunk in chunks if chunk.chunk_offset == (2, 0)]
    return {0: True, 512: False}.get(shifts[0]) if shifts else None


# ---- What other tools mean by their HDF5 files: which dataset is the matrix.

DATASET = "data"
_SPARSE_MEMBERS = (("data", "indices", "indptr"), ("data", "ir", "jc"))  # SciPy's names, and MATLAB's


def choose_dataset(opened: Any, key: str | None, path: str) -> str | Exception:
    """The key of the matrix. An error is returned, since whatever is raised inside h5py counts as damage."""
    if not key and _is_sparse(opened):  # its dataset `data` has only the values that are not zero
        return _sparse_error(path, "/")
    is_anndata = not key and not _is_dataset(opened, DATASET) and _is_anndata(opened)
    key = key or (DATASET if _is_dataset(opened, DATASET) else "X" if is_anndata else None)
    if key and (_is_dataset(opened, key) or is_pandas_group(_item(opened, key))):
        return key
    if key and _is_sparse(_item(opened, key)):
        return _sparse_error(path, key)
    sizes, sparse = _survey(opened)
    tables = list(sizes[2] or sizes[1])
    if key:
        choose = "; choose one with key" if is_anndata and tables else ""
        return KeyError(f"{path} has no dataset {quoted(key)}; it has {listed(tables) or 'none'}{choose}")
    if not sizes[2] and len(sparse) == 1:
        return choose_dataset(opened, sparse[0], path)
    if len(tables) > 1:
        return ValueError(f"{path} has several datasets; choose one of {listed(tables)} with key")
    if not tables:
        return FormatError(f"{path} has no numeric dataset of one or two dimensions")
    own_size = (sizes[2] or sizes[1])[tables[0]]
    if rivals := [*sparse, *(name for name, size in (sizes[1] | sizes[3]).items() if size > own_size)]:
        return ValueError(
            f"{path} has the table {quoted(tables[0])}, but its main array may be {listed(rivals)}; "
            f"to open that table, pass key={tables[0]!r}"
        )
    return tables[0]


def _sparse_error(path: str, key: str) -> FormatError:
    return FormatError(
        f"{path} holds {quoted(key)} as a sparse matrix, and only dense ones can be opened; load it with the "
        "tool that wrote it, and append X[start:stop].toarray(), some rows at a time, to mmapmatrix.create"
    )


def _item(opened: Any, key: str) -> Any:
    """The item under a key. None where there is nothing, or only a link to another file."""
    import h5py

    return None if isinstance(opened.get(key, getlink=True), h5py.ExternalLink) else opened.get(key)


def _is_dataset(opened: Any, key: str) -> bool:
    import h5py

    return isinstance(_item(opened, key), h5py.Dataset)


def _is_anndata(opened: Any) -> bool:
    """Whether a file is AnnData, whose matrix is X. Its other datasets, such as a UMAP's coordinates, describe that."""
    if "X" in opened:
        return "obsm" in opened or ("obs" in opened and "var" in opened) or _is_sparse(_item(opened, "X"))
    return str(opened.attrs.get("encoding-type")) == "anndata"


def _is_sparse(item: Any) -> bool:
    import h5py

    return isinstance(item, h5py.Group) and any(all(name in item for name in names) for names in _SPARSE_MEMBERS)


def _survey(opened: Any) -> tuple[dict[int, dict[str, int]], list[str]]:
    """The sizes of the numeric datasets of 1, 2 and 3 or more dimensions, and the sparse matrices.

    A frame of pandas counts as one table, in place of the datasets that it is made of.
    """
    sizes: dict[int, dict[str, int]] = {1: {}, 2: {}, 3: {}}
    sparse, frames = list[str](), list[str]()

    def note(name: str, item: Any) -> None:
        if name.startswith(tuple(frames)):
            return
        if is_pandas_group(item):
            frames.append(f"{name}/")
            sizes[2][name] = sum(getattr(member, "size", 0) for member in item.values())
        elif _is_sparse(item):
            sparse.append(name)
        elif getattr(item, "ndim", 0) and item.dtype.kind in "biufc":
            sizes[min(item.ndim, 3)][name] = item.size

    opened.visititems(note)
    return sizes, sparse
