"""Learning how the bytes of a dataset in an HDF5 file are laid out."""

import io
import math
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from mmapmatrix._base import DType, Indices, cached_property, quoted
from mmapmatrix._io.files import MappedFile
from mmapmatrix._store.contract import require_matrix
from mmapmatrix._store.formats.hdf5_conventions import DATASET, Choice, choose_dataset, unpacking_of
from mmapmatrix._store.metadata import GROUP, Metadata, StoredMetadata, open_hdf5, read_metadata
from mmapmatrix.errors import FormatError

DEFLATE, SHUFFLE, _FLETCHER32 = 1, 2, 3  # HDF5's numbers for its filters


@dataclass(frozen=True)
class ChunkTable:
    """Where each chunk of whole rows lies in the file, in row order."""

    offsets: Indices
    sizes: Indices
    skipped_filters: Indices


class Dataset:
    """What h5py says of one dataset. It keeps nothing of h5py's open."""

    def __init__(self, file: MappedFile, key: str | None) -> None:
        self.file = file
        with open_hdf5(file) as opened:
            choice = choose_dataset(opened, key, file.path)
            if isinstance(choice, Choice):
                self.passed_over = choice.passed_over
                self._describe(opened, opened[choice.key])
        if isinstance(choice, Exception):
            raise choice

    def _describe(self, opened: Any, dataset: Any) -> None:
        import h5py

        self.key: str = dataset.name
        self.where = f"{self.file.path} ({quoted(self.key)})"
        self.dtype: DType = dataset.dtype
        require_matrix(self.where, dataset.shape or (), self.dtype)
        if dataset.is_virtual or dataset.external:
            # HDF5 serves fill values, without a word, for the parts that it cannot find.
            raise FormatError(f"{self.where} keeps its data in other files; open those instead")
        self.shape = _as_two(dataset.shape)
        self.chunk_shape = _as_two(dataset.chunks) if dataset.chunks else None
        properties = dataset.id.get_create_plist()
        self.filters = tuple(properties.get_filter(at)[0] for at in range(properties.get_nfilters()))
        for number in (number for number in self.filters if not h5py.h5z.filter_avail(number)):
            raise FormatError(
                f"{self.where} needs HDF5's filter {number}, which h5py lacks; "
                "install hdf5plugin, and import it first"
            )
        self.compression: str | None = dataset.compression
        self.is_transposed = "MATLAB_class" in dataset.attrs
        self.packed_by, self.unpacking = unpacking_of(dataset) if len(dataset.attrs) else ([], "x")
        self._user_block: int = opened.userblock_size
        # h5py also reports types of odd precision or layout as the nearest dtype.
        self._is_plain = dataset.id.get_type() == h5py.h5t.py_create(self.dtype, logical=True)
        # Data that was never written has an offset too, where there is a user block.
        is_written = self.chunk_shape is None and dataset.id.get_storage_size() == dataset.nbytes
        self.offset: int | None = dataset.id.get_offset() if is_written and self._is_plain else None

        self.stored: StoredMetadata | None = None
        if self.key == f"/{DATASET}" and GROUP in opened:
            self.stored = read_metadata(opened, self.file)
            if (self.stored.shape, self.stored.dtype) != (self.shape, self.dtype):
                raise FormatError(
                    f"{self.where} is damaged or was changed: it is {self.shape} {self.dtype}, "
                    f"but was written as {self.stored.shape} {self.stored.dtype}"
                )

    @property
    def metadata(self) -> Metadata:
        return self.stored.metadata if self.stored else Metadata()

    @property
    def has_filter_checksums(self) -> bool:
        """Whether decoding a chunk checks it, as gzip does with its Adler-32."""
        return DEFLATE in self.filters or _FLETCHER32 in self.filters

    @property
    def has_row_chunks(self) -> bool:
        """Whether each chunk, once unfiltered, is whole rows of `dtype`, and HDF5 can say where they are."""
        is_whole = self._is_plain and self.chunk_shape is not None and self.chunk_shape[1] == self.shape[1]
        return is_whole and _offsets_count_user_block() is not None

    @cached_property
    def chunk_table(self) -> ChunkTable | None:
        """Checked against the file. None where some chunks were never written, or HDF5 cannot place them."""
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
                opened[self.key].id.chunk_iter(note)
        if found < count and not self.stored:
            return None
        offsets, sizes, skipped_filters = np.ascontiguousarray(table.T)
        order = np.argsort(offsets)
        limits = np.append(offsets[order][1:], len(self.file.bytes))
        raw_size = math.prod(self.chunk_shape) * self.dtype.itemsize
        is_misplaced = (offsets < 0).any() or (sizes[order] > limits - offsets[order]).any()
        if found != count or is_misplaced or (not self.filters and (sizes != raw_size).any()):
            raise FormatError(
                f"{self.where} is damaged: its chunks are missing, overlap or lie outside the file"
            )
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
