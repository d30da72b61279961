"""What every store provides. tests/store/test_contract.py holds each of them to it."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mmapmatrix._store.mapping import FileIdentity
from mmapmatrix._store.metadata import Metadata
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
