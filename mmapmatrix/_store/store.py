"""What every store provides, and reading any rows and columns of one.

A *store* holds the rows of a stored matrix, and can read them in any order. A new format needs only `read` and
`take`; the other members have defaults that are right for any store. A store that wraps another, as a join does,
forwards them to its parent. tests/store/test_contract.py holds every store to this contract.
"""

from __future__ import annotations

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from mmapmatrix._base import Array, DType, Indices, Mask, cached_property, config, machine, require_memory
from mmapmatrix._io.files import FileIdentity, MappedFile
from mmapmatrix._native import kernels
from mmapmatrix._native.kernels import RowTable
from mmapmatrix._saving import reduced
from mmapmatrix._store.gather import (
    Gather,
    Misfit,
    Ranges,
    Recipe,
    gather_all,
    in_runs,
    pick_cells,
    rows_in,
    table_of,
    table_of_ranges,
)
from mmapmatrix._store.metadata import Metadata, StoredMetadata
from mmapmatrix._store.rows import RowMap, RowRange
from mmapmatrix.errors import FormatError

_READ_AHEAD_BYTES = 512 << 10  # what one touch of a cold map costs

MATLAB = "MATLAB_class"
"""The attribute that marks an array of MATLAB's, which HDF5 sees transposed."""

ASSIGNED = "assigned"
"""The key of `Store.assigned` in the provenance."""

_MOST_SLICES = 16  # copying a few slices is several times as fast as picking each column

ColumnReader = Callable[[RowMap], list[Array]]
"""Reads some rows of a store, as an array for each of some groups of columns."""


class Store(ABC):
    """The rows of a stored matrix. Immutable and thread-safe.

    Callers check their indices first. Results have `dtype`, which is in the machine's byte order.
    A store has no `close`: its maps and handles go with the last reference to them, so that no
    array is ever left over unmapped memory.
    """

    shape: tuple[int, int]
    dtype: DType
    metadata: Metadata
    files: tuple[FileIdentity, ...]
    format: str
    """The format as people are told it: 'npy', 'HDF5', 'HDF5, gzip'."""

    key: str | None = None
    """Which array of its file this is, in a format that can hold several."""

    stored: StoredMetadata | None = None
    """The checksums that its rows and side columns were written with, if it is one file of ours."""
    applied: frozenset[str] = frozenset()
    """The attributes of its file by which its values differ from the stored ones, such as `scale_factor`."""

    maps: tuple[MappedFile, ...] = ()
    """The files that the mapped rows of its tables lie in. Beyond memory, training reads these directly."""

    array: Array | None = None
    """The whole matrix as stored, where it is a single strided array in a map."""
    has_checklist = True
    """Whether `verify` takes its file by the path. If not, it reads the rows of this store."""
    has_checked_rows = False
    """Whether reading the rows compares them with checksums from when they were written."""
    wrapped: tuple[tuple[Store, RowMap], ...] = ()
    """The stores that this one wraps, each with the rows that it takes of it."""
    held_checksum: int | None = None
    """A checksum of whatever the store holds in memory and no file has."""
    keeps_kinds = False
    """Whether a function of a batch gets booleans and integers in their `own_dtype`, as it does floats."""
    _next_look = 0.0

    @abstractmethod
    def read(self, start: int, stop: int) -> Array:
        """Consecutive rows: a fresh array, or a read-only view."""

    @abstractmethod
    def take(self, rows: Indices) -> Array:
        """Rows in any order, with repeats, as a fresh array."""

    def cells(self, rows: slice | Indices, columns: slice | Indices) -> Array:
        """Some columns of what `read` or `take` gives. A store may have a way that spares it the others."""
        values = self.read(rows.start, rows.stop) if isinstance(rows, slice) else self.take(rows)
        if isinstance(columns, slice):
            return values[:, columns]
        pick_cells(values, slice(None), columns, out := np.empty((len(values), len(columns)), values.dtype))
        return out

    def unmap(self, start: int, stop: int) -> None:
        """Let go of the pages of these rows. They stay in the page cache, and are mapped again if read."""
        if self.mapped_rows is not None:
            self.mapped_rows.release(np.array([[start, stop]]))

    def __reduce__(self) -> tuple[Any, ...]:
        return reduced(self)

    @property
    def identity(self) -> FileIdentity:
        """The identity of the store's file, if it has just one."""
        return self.files[0]

    @property
    def digest(self) -> int | None:
        """What tells the names and the meaning that its file gives the array from any other. None if it gives none."""
        return self.metadata.digest

    @property
    def conventions(self) -> frozenset[str]:
        """What is `applied` to this store, or to any that it is made of."""
        inner = [*(part for part in self.parts if part is not self), *(store for store, _ in self.wrapped)]
        return self.applied.union(*(store.conventions for store in inner))

    @property
    def assigned(self) -> Mapping[str, int]:
        """The columns that `assign` made, here or before they were stored, each with how often it was replaced."""
        inner = [*(part for part in self.parts if part is not self), *(store for store, _ in self.wrapped)]
        own = self.metadata.provenance.get(ASSIGNED, {})
        return {name: count for each in (own, *(store.assigned for store in inner)) for name, count in each.items()}

    @property
    def is_unpacked(self) -> bool:
        """Whether any values are scaled, shifted or made missing as they are read."""
        return bool(self.conventions - {MATLAB})

    @property
    def is_turned(self) -> bool:
        """Whether any rows are the columns of a file, as MATLAB's are."""
        return MATLAB in self.conventions

    def require_whole(self) -> None:
        """Refuse a file that was cut short, whose map would end the process with SIGBUS. Call this before a read.

        It also drops the stored statistics of a file that was written to since it was opened.
        Calls pass unchecked for as long as keeps the cost small, with any number of files and on any disk.
        """
        start = time.monotonic()
        if start >= self._next_look:
            for file in self.files:
                if file.require_whole() and self.metadata.moments:
                    self.metadata = replace(self.metadata, moments=None)
            self._next_look = start + (time.monotonic() - start) / config().looking_share_of_time

    @property
    def row_bytes(self) -> int:
        return self.shape[1] * self.dtype.itemsize

    @property
    def parts(self) -> tuple[Store, ...]:
        """The stores of its single files."""
        return (self,)

    @property
    def token(self) -> Any:
        """A token that is equal for two opens of the same unchanged data, and different for any other."""
        return repr((self.files, self.key, self.digest))

    # A store that wraps another forwards the next three to its parent.

    @property
    def base(self) -> tuple[Store, RowMap]:
        """The matrix that was opened, whose rows are the ones that are numbered and paged, and our rows in it."""
        return self, RowRange(range(self.shape[0]))

    def base_columns(self, columns: Indices) -> Indices:
        """Where these columns are in the `base`, or -1 for one that a wrapper added."""
        return columns

    def own_dtype(self, column: int) -> DType:
        """The dtype that a column had before it was put beside others."""
        return self.dtype

    def narrow_cells(self, rows: Indices, columns: Indices) -> Mask | None:
        """Which of these cells were float32 before they were put below rows of float64, if any can have been."""
        return None

    def column_reader(self, groups: Sequence[Indices]) -> ColumnReader:
        """A reader of these groups of columns that copies as little as their places allow. Thread-safe.

        A wrapper may give a group in its parent's narrower dtype.
        """
        span = span_of(np.concatenate(groups))
        picks = [_as_slices(columns - span.start) for columns in groups]

        def read(rows: RowMap) -> list[Array]:
            cells = read_and_unmap(self, rows, RowRange(span))
            return [_picked(cells, each) for each in picks]

        return read

    def gatherer(self, recipes: Sequence[Recipe]) -> Gather:
        """A function that gathers any rows into an array for each recipe. Thread-safe."""
        return partial(_gather, self, [recipe.native(self.dtype) for recipe in recipes])

    def read_cost(self, rows: Indices, columns: Indices) -> int:
        """About how many bytes come from the disk for these cells of a cold file. There is at least one row."""
        if self.array is None:
            touches = count_distinct(rows * self.row_bytes // _READ_AHEAD_BYTES)
            touches *= -(-self.row_bytes // _READ_AHEAD_BYTES)
        else:
            touches = count_distinct(rows * self.array.strides[0] // _READ_AHEAD_BYTES)
            touches *= count_distinct(columns * self.array.strides[1] // _READ_AHEAD_BYTES)
        return min(touches * _READ_AHEAD_BYTES, self.shape[0] * self.row_bytes)

    # The next three serve a loader's paging. The defaults are right for any store, but copy.

    @property
    def mapped_rows(self) -> RowTable | None:
        """A table of every row, if all are mapped. It is asked for at each batch, so a subclass should cache it."""
        return None

    @property
    def chunks(self) -> Ranges:
        """The ranges of rows that can only be decoded whole. A shuffled epoch keeps each in one block."""
        return np.empty((0, 2), np.int64)

    def hold(self, ranges: Ranges) -> RowTable:
        """A table with at least these rows, of which there is one or more.

        Mapped rows are not read. The others are decoded now, on this thread and each chunk once, and
        take their own size in memory for as long as the table lives.
        """
        if self.mapped_rows is not None:
            return self.mapped_rows
        return table_of_ranges(self.take(rows_in(ranges)), ranges)


class ArrayStore(Store):
    """A matrix that is one array in a mapped file."""

    array: Array

    def __init__(
        self, array: Array, file: MappedFile, format: str, metadata: Metadata | None = None, key: str | None = None
    ) -> None:
        self.files, self.format, self.key = (file.identity,), format, key
        self.maps = (file,)
        self.metadata = metadata or Metadata()
        self.array = array[:, np.newaxis] if array.ndim == 1 else array
        self.shape = (self.array.shape[0], self.array.shape[1])
        self.dtype = array.dtype.newbyteorder("=")

    def read(self, start: int, stop: int) -> Array:
        return self.array[start:stop].astype(self.dtype, copy=False)

    def take(self, rows: Indices) -> Array:
        return self.array[rows].astype(self.dtype, copy=False)

    @cached_property
    def mapped_rows(self) -> RowTable:
        return table_of(self.array)


class ConvertedStore(Store):
    """The rows of a store of one file, changed as they are read."""

    def __init__(self, inner: Store, dtype: DType) -> None:
        self.inner, self.dtype = inner, dtype
        self.shape, self.files, self.format, self.key = inner.shape, inner.files, inner.format, inner.key

    @abstractmethod
    def convert(self, rows: Array) -> Array:
        """Rows of the inner store as ours. It may change them, if they are writeable."""

    def read(self, start: int, stop: int) -> Array:
        return self.convert(self.inner.read(start, stop))

    def take(self, rows: Indices) -> Array:
        return self.convert(self.inner.take(rows))

    def unmap(self, start: int, stop: int) -> None:
        self.inner.unmap(start, stop)

    def read_cost(self, rows: Indices, columns: Indices) -> int:
        return self.inner.read_cost(rows, np.arange(self.shape[1]))

    @property
    def chunks(self) -> Ranges:
        return self.inner.chunks

    def hold(self, ranges: Ranges) -> RowTable:
        """Copy the rows. Their mapped pages are asked for all at once, and let go again afterwards."""
        if (mapped := self.inner.mapped_rows) is None:
            return super().hold(ranges)
        mapped.request(ranges)
        table = super().hold(ranges)
        mapped.release(ranges)
        return table


@dataclass(frozen=True)
class Checklist:
    """What `verify` has to do for one file."""

    has_checksums: bool
    store: Store | None = None
    """A store whose rows are all to be read, which finds any damage that decoding can find."""
    stored: StoredMetadata | None = None
    """The checksums of those rows, if we wrote them."""


def count_distinct(values: Indices) -> int:
    return 1 + int(np.count_nonzero(np.diff(np.sort(values))))  # np.unique imports numpy.ma, which is slow


def require_matrix(where: str, shape: tuple[int, ...], dtype: DType) -> None:
    """Refuse an array that is not a table of numbers."""
    if dtype.hasobject:
        raise FormatError(f"{where} holds Python objects, which are never unpickled; save it with a numeric dtype")
    if dtype.kind not in "biufc":
        raise FormatError(f"{where} has dtype {dtype}, not a numeric one; save it as one array of numbers")
    if len(shape) not in (1, 2):
        raise FormatError(f"{where} has shape {shape}; a matrix has one or two dimensions, so reshape it")


# ---- Reading some rows and columns of a store, with little memory beyond the result.


def scan_rows(store: Store) -> int:
    """How many rows to read at a time."""
    return max(config().scan_bytes // max(store.row_bytes, 8), 1)


def read_array(store: Store, rows: RowMap, columns: RowMap, dtype: DType, copy: bool) -> Array:
    """`read_cells` in any dtype; with `copy`, never a view."""
    values = read_cells(store, rows, columns)
    if dtype == store.dtype and (values.flags.writeable or not copy):
        return values
    _require_room(len(rows), len(columns), dtype)
    return values.astype(dtype)


def read_cells(store: Store, rows: RowMap, columns: RowMap) -> Array:
    """Some cells of a store: a read-only view where strides can express them, and otherwise a fresh array."""
    store.require_whole()
    array = store.array
    if (
        array is not None
        and array.dtype == store.dtype
        and isinstance(rows, RowRange)
        and isinstance(columns, RowRange)
    ):
        return array[rows.slice, columns.slice]
    if 0 < len(rows) <= scan_rows(store) and columns == RowRange(range(store.shape[1])):
        picked = _as_key(rows, 0, len(rows))
        cells = store.cells(picked, slice(0, store.shape[1], 1)) if array is None else array[picked]
        return cells.astype(store.dtype, copy=False)
    _require_room(len(rows), len(columns), store.dtype)
    out = np.empty((len(rows), len(columns)), store.dtype)
    copy_cells(store, rows, columns, out)
    return out


def copy_cells(store: Store, rows: RowMap, columns: RowMap, out: Array) -> None:
    """Fill `out` with what `read_cells` gives. The caller has called `require_whole`."""
    picked = columns.slice if isinstance(columns, RowRange) else columns.between(0, len(columns))
    step = scan_rows(store)
    for start in range(0, len(rows) if out.size else 0, step):
        some = _as_key(rows, start, min(start + step, len(rows)))
        if store.array is None:
            out[start : start + step] = store.cells(some, picked)
        else:
            pick_cells(store.array, some, picked, out[start : start + step])


def _as_key(rows: RowMap, start: int, stop: int) -> slice | Indices:
    """The rows at some positions: a slice if they are consecutive."""
    if isinstance(rows, RowRange) and rows.rows.step == 1:
        return slice(rows.rows.start + start, rows.rows.start + stop)
    return rows.between(start, stop)


def _require_room(rows: int, columns: int, dtype: DType) -> None:
    """Refuse a copy that would not fit in memory."""
    size = rows * columns * dtype.itemsize
    require_memory(size, f"a copy of {rows:,} × {columns:,} values", "go through them with m.batches(size)")


def read_and_unmap(store: Store, rows: RowMap, columns: RowMap) -> Array:
    """`read_cells`, but in a Dask task the cells are copied and their pages unmapped, unless they are too many.

    A Dask worker counts mapped pages as its own memory.
    """
    cells = read_cells(store, rows, columns)
    if not machine.is_in_dask_task() or store.mapped_rows is None or not cells.size:
        return cells
    if not cells.flags.writeable:
        if cells.nbytes > machine.free_memory() // 4:
            return cells
        cells = cells.copy()
    unmap(store, rows, 0, len(rows))
    return cells


def unmap(store: Store, rows: RowMap, start: int, stop: int) -> None:
    """`Store.unmap` for the rows under these positions, of which there is one or more."""
    some = rows.take(np.linspace(start, stop - 1, 64).astype(np.int64))
    store.unmap(int(some.min()), int(some.max()) + 1)


def span_of(columns: Indices) -> range:
    """The columns from the lowest of these to the highest."""
    return range(columns.min(), columns.max() + 1) if len(columns) else range(0)


def _as_slices(columns: Indices) -> list[slice] | Indices:
    """The runs of consecutive columns, unless there are many."""
    breaks = np.flatnonzero(np.diff(columns) != 1) + 1
    if len(breaks) >= _MOST_SLICES or not len(columns):
        return columns
    return [slice(run[0], run[-1] + 1) for run in np.split(columns, breaks)]


def _picked(cells: Array, slices: list[slice] | Indices) -> Array:
    if not isinstance(slices, list):
        return cells.take(slices, axis=1)
    return cells[:, slices[0]] if len(slices) == 1 else np.hstack([cells[:, each] for each in slices])


def _gather(
    store: Store,
    recipes: list[kernels.Recipe],
    rows: Indices,
    arrays: list[Array],
    table: RowTable | None,
    run_rows: int,
) -> Misfit | None:
    if store.dtype.itemsize <= 8 and (table := table or store.mapped_rows) is not None:
        found = table.gather(rows, recipes, arrays, run_rows)
        return Misfit(*found) if found else None
    rows, step = in_runs(rows, run_rows), 8 * scan_rows(store)
    for start in range(0, len(rows), step):
        some = rows[start : start + step]
        is_run = len(some) > 1 and bool((np.diff(some) == 1).all())
        taken = store.read(int(some[0]), int(some[-1]) + 1) if is_run else store.take(some)
        if misfit := gather_all(taken, recipes, [out[start : start + step] for out in arrays]):
            return misfit._replace(row=start + misfit.row)
    return None
