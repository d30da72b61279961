"""Products of stored values in float64, for correlations and fits. For few columns, our kernel beats BLAS."""

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext
from typing import Any, TypeVar

import numpy as np

from mmapmatrix._base import Array, Floats
from mmapmatrix._base.threads import interruptibly, one_blas_thread
from mmapmatrix._native import kernels

Result = TypeVar("Result")

_MOST_QUICK_COLUMNS = 500  # with more, one call of LAPACK can keep Ctrl-C waiting
_MOST_KERNEL_COLUMNS = 500 if len(kernels.instruction_sets()) > 1 else 0  # the portable kernel is no match for BLAS
_LINE_BYTES = 64


def run(routine: Callable[..., Result], matrix: Floats, *arguments: Any) -> Result:
    """Call a routine whose time grows with the cube of the columns. For many columns, Ctrl-C can interrupt it."""
    is_long = matrix.shape[1] > _MOST_QUICK_COLUMNS
    return interruptibly(routine, matrix, *arguments) if is_long else routine(matrix, *arguments)


def blas_threads_for(columns: int) -> AbstractContextManager[Any]:
    """Keep BLAS to one thread for so few columns that its threads would only wait for each other."""
    return nullcontext() if columns > _MOST_QUICK_COLUMNS else one_blas_thread()


def gram_of(matrix: Floats) -> Floats:
    with np.errstate(all="ignore"):
        return matrix.T @ matrix


def as_staged(values: Array) -> Array:
    """The values in a dtype and a layout that the kernels take."""
    is_known = values.dtype.kind != "b" and values.itemsize <= 8
    is_even = not any(stride % values.itemsize for stride in values.strides)
    return values if is_known and is_even else np.array(values, np.float64)


def zero_tile(rows: int, columns: int) -> Floats:
    """A tile of zeros, with some more columns so that each row starts on a cache line."""
    width = _padded(columns)
    memory = np.zeros(rows * width + _LINE_BYTES // 8)
    return memory[-memory.ctypes.data % _LINE_BYTES // 8 :][: rows * width].reshape(rows, width)


def column_products(tiles: Iterable[Floats], columns: int) -> Floats:
    """The Gram matrix of the first columns of tiles from `zero_tile`."""
    gram = zero_tile(_padded(columns), columns)
    if columns <= _MOST_KERNEL_COLUMNS:
        for tile in tiles:
            kernels.add_column_products(tile, gram)
        return np.where(np.tri(columns, dtype=bool), gram.T[:columns, :columns], gram[:columns, :columns])
    with np.errstate(all="ignore"):
        for tile in tiles:
            gram += run(gram_of, tile)
    return gram[:columns, :columns]


def _padded(size: int) -> int:
    return -(-size // kernels.GRAM_STEP) * kernels.GRAM_STEP
