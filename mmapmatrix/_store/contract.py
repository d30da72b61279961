"""What every store provides. tests/store/test_contract.py holds each of them to it."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mmapmatrix._native.kernels import RowTable
from mmapmatrix._store.mapping import FileIdentity
from mmapmatrix._store.metadata import Metadata
from mmapmatrix._store.tables import Ranges, rows_in, table_of, table_of_ranges
from mmapmatrix.errors import FormatError


class Store(ABC):
    """The rows of a stored matrix. Immutable and thread-safe.

    Callers check their indices first. Results have `dtype`, which is in the machine's byte order.
    A store has no `close`: its maps and handles go with the last reference to them, so that no
    array is ever left over unmapped memory.
    """

    shape: tuple[int, int]
    dtype: np.dtype[Any]
    metadata: Metadata
    files: tuple[FileIdentity, ...]
    format: str
    """For people: 'npy', 'HDF5', 'HDF5, gzip'."""

    array: NDArray[Any] | None = None
    """The whole matrix as stored, where it is a single strided array in a map."""

    @abstractmethod
    def read(self, start: int, stop: int) -> NDArray[Any]:
        """Consecutive rows: a fresh array, or a read-only view."""

    @abstractmethod
    def take(self, rows: NDArray[np.int64]) -> NDArray[Any]:
        """Rows in any order, with repeats, as a fresh array."""

    @abstractmethod
    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle as the way to reopen the very same files, never as data."""

    @property
    def row_bytes(self) -> int:
        return self.shape[1] * self.dtype.itemsize

    # The next three serve training. The defaults are right for any store, but copy.

    @property
    def mapped_rows(self) -> RowTable | None:
        """Every row, where all are mapped. It is asked for at each batch, so cache it."""
        return None

    @property
    def bands(self) -> Ranges:
        """The ranges of rows that can only be decoded whole. A shuffled epoch keeps each in one block."""
        return np.empty((0, 2), np.int64)

    def hold(self, ranges: Ranges) -> RowTable:
        """A table with at least these rows, of which there is one or more.

        Mapped rows are not read. The others are decoded now, on this thread and each band once, and
        take their own size in memory for as long as the table lives.
        """
        if self.mapped_rows is not None:
            return self.mapped_rows
        return table_of_ranges(self.take(rows_in(ranges)), ranges)


class ArrayStore(Store):
    """A store whose `array` is there."""

    array: NDArray[Any]

    def __init__(self, array: NDArray[Any]) -> None:
        self.array = array[:, np.newaxis] if array.ndim == 1 else array
        self.shape = (self.array.shape[0], self.array.shape[1])
        self.dtype = array.dtype.newbyteorder("=")

    def read(self, start: int, stop: int) -> NDArray[Any]:
        return self.array[start:stop].astype(self.dtype, copy=False)

    def take(self, rows: NDArray[np.int64]) -> NDArray[Any]:
        return self.array[rows].astype(self.dtype, copy=False)

    @cached_property
    def mapped_rows(self) -> RowTable:
        return table_of(self.array)


def require_matrix(where: str, shape: tuple[int, ...], dtype: np.dtype[Any]) -> None:
    """Refuse an array that is not a table of numbers."""
    if dtype.hasobject:
        raise FormatError(
            f"{where} holds Python objects, which are never unpickled; save it with a numeric dtype"
        )
    if dtype.kind not in "biufc":
        raise FormatError(f"{where} has dtype {dtype}, not a numeric one; save it as one array of numbers")
    if len(shape) not in (1, 2):
        raise FormatError(f"{where} has shape {shape}; a matrix has one or two dimensions, so reshape it")
