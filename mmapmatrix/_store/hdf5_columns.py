"""Datasets of any type in other programs' HDF5 files, read through h5py when their rows are asked for."""

import math
import os
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np

from mmapmatrix._base import Array, DType, Indices, Mask, cached_property, quoted
from mmapmatrix._io.files import MappedFile
from mmapmatrix._io.h5py_files import h5py_file
from mmapmatrix._store.chunked import ChunkedStore
from mmapmatrix._store.metadata import hdf5_errors
from mmapmatrix._table.side_columns import (
    EMPTY_TEXT,
    FLOATS,
    INTEGERS,
    TEXT,
    HeldColumn,
    NumberColumn,
    SideColumn,
    SideType,
    TextColumn,
)
from mmapmatrix.errors import FormatError

_CHUNK_BYTES = 1 << 20
_TEXT_BYTES = 256  # a guess for a text of variable length, whose dtype tells nothing


class Hdf5Handle:
    """A file through h5py, opened on first use in each process, since a handle is not to be used after a fork."""

    def __init__(self, file: MappedFile) -> None:
        self.file = file
        self._files: dict[int, Any] = {}
        self._datasets: dict[tuple[int, str], Any] = {}

    def __getitem__(self, key: str) -> Any:
        process = os.getpid()
        if process not in self._files:
            opened = self._files[process] = h5py_file(self.file.reader(), "r", rdcc_nbytes=0)
            weakref.finalize(self, opened.close).atexit = False  # a daemon thread may still be reading then
        if (process, key) not in self._datasets:
            self._datasets[process, key] = self._files[process][key]
        return self._datasets[process, key]


def filters_of(dataset: Any, where: str) -> tuple[int, ...]:
    """HDF5's numbers for a dataset's filters. Refuses a dataset whose values cannot be read from its own file."""
    import h5py

    if dataset.is_virtual or dataset.external:
        # HDF5 serves fill values, without a word, for the parts that it cannot find.
        raise FormatError(f"{where} keeps its data in other files; open those instead")
    properties = dataset.id.get_create_plist()
    filters = tuple(properties.get_filter(at)[0] for at in range(properties.get_nfilters()))
    for number in (number for number in filters if not h5py.h5z.filter_avail(number)):
        raise FormatError(
            f"{where} needs HDF5's filter {number}, which h5py lacks; install hdf5plugin, and import it first"
        )
    return filters


def chunk_starts_for(rows: int, row_bytes: int) -> Indices:
    return np.append(np.arange(0, rows, max(_CHUNK_BYTES // max(row_bytes, 1), 1)), rows)


class DatasetRows(ChunkedStore):
    """The rows of a dataset of numbers, texts or records. As a store, it shares the bounded cache of chunks."""

    def __init__(self, handle: Hdf5Handle, dataset: Any) -> None:
        super().__init__()
        self._handle, self.name = handle, dataset.name
        self.where = f"{handle.file.path} ({quoted(dataset.name)})"
        filters_of(dataset, self.where)
        self.shape, self.dtype = (dataset.shape[0], math.prod(dataset.shape[1:])), dataset.dtype

    @cached_property
    def chunk_starts(self) -> Indices:
        return chunk_starts_for(self.shape[0], _TEXT_BYTES if self.dtype.hasobject else self.row_bytes)

    def decode(self, chunk: int) -> Array:
        rows = self.between(*self.chunk_starts[chunk : chunk + 2].tolist())
        return rows.astype(bytes) if rows.dtype.kind == "O" else rows  # so that the cache knows their size

    def between(self, start: int, stop: int) -> Array:
        """Consecutive rows, past the cache."""
        import h5py

        with hdf5_errors(self.where):
            dataset = self._handle[self.name]
            stored = dataset.id.get_type()
            if self.dtype.hasobject or stored.get_class() not in (h5py.h5t.BITFIELD, h5py.h5t.COMPOUND):
                rows: Array = dataset[start:stop]
            else:  # PyTables stores booleans as bit fields, which HDF5 cannot convert, so the bytes come as they are
                rows, wanted = np.empty((stop - start, *dataset.shape[1:]), self.dtype), dataset.id.get_space()
                if stored.get_size() != self.dtype.itemsize:
                    raise TypeError("its records have an unknown layout")
                wanted.select_hyperslab((start, *[0] * (rows.ndim - 1)), rows.shape)
                dataset.id.read(h5py.h5s.create_simple(rows.shape), wanted, rows, stored)
        return rows.reshape(stop - start, self.shape[1])


class DatasetColumn(SideColumn):
    """A side column that `make` makes of some rows of a dataset. It also gets their numbers."""

    def __init__(
        self, rows: DatasetRows, type: SideType, make: Callable[[Array, Indices], HeldColumn], has_gaps: bool = False
    ) -> None:
        self._rows, self.type, self._make, self.has_gaps = rows, type, make, has_gaps

    def __len__(self) -> int:
        return self._rows.shape[0]

    def read(self, rows: Indices) -> HeldColumn:
        with hdf5_errors(self._rows.where):
            column = self._make(self._rows.take(rows), rows)
        column.has_gaps = self.has_gaps
        return column


def side_type_for(dtype: DType) -> SideType | None:
    """The type of side column that holds every value of a dataset's dtype."""
    import h5py

    if dtype.kind == "u" and dtype.itemsize == 8:
        return SideType(np.dtype(np.uint64))
    if dtype.kind in "biuf":
        return INTEGERS if dtype.kind != "f" else FLOATS if dtype.itemsize <= 8 else None
    return TEXT if h5py.check_string_dtype(dtype) else None


def held(values: Array, type: SideType, is_missing: Mask | None = None, encoding: str = "utf-8") -> HeldColumn:
    """A dataset's values as a side column. Times come as counts of their unit, and texts as bytes."""
    is_missing = np.zeros(len(values), bool) if is_missing is None else is_missing
    if type.is_text:
        return TextColumn.of((cell.decode(encoding) for cell in values.tolist()), EMPTY_TEXT).without(is_missing)
    return NumberColumn.with_gaps(values.astype(type.dtype), is_missing, type)
