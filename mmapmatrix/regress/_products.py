"""Products of stored values in float64: by our own kernels where they beat BLAS, which is for few unknowns."""

from collections.abc import Iterable

import numpy as np

from mmapmatrix._base import Array, Floats, Indices
from mmapmatrix._native import kernels
from mmapmatrix.regress._factors import gram_of, run

_MOST_UNKNOWNS = 500 if len(kernels.instruction_sets()) > 1 else 0  # the portable kernel is no match for BLAS
_MOST_WEIGHTINGS = 4
_LINE_BYTES = 64


def as_staged(values: Array) -> Array:
    """In a dtype and layout that the kernels take."""
    is_known = values.dtype.kind != "b" and values.itemsize <= 8
    is_even = not any(stride % values.itemsize for stride in values.strides)
    return values if is_known and is_even else np.array(values, np.float64)


def zero_tile(rows: int, columns: int) -> Floats:
    """With some more columns, so that each row starts a line of the cache."""
    width = _padded(columns)
    memory = np.zeros(rows * width + _LINE_BYTES // 8)
    return memory[-memory.ctypes.data % _LINE_BYTES // 8 :][: rows * width].reshape(rows, width)


def column_products(tiles: Iterable[Floats], columns: int) -> Floats:
    """The Gram matrix of the first columns of tiles from `zero_tile`."""
    gram = zero_tile(_padded(columns), columns)
    if columns <= _MOST_UNKNOWNS:
        for tile in tiles:
            kernels.add_column_products(tile, gram)
        return mirrored(gram[:columns, :columns])
    with np.errstate(all="ignore"):
        for tile in tiles:
            gram += run(gram_of, tile)
    return gram[:columns, :columns]


def row_products(values: Array, rows: Indices, shift: Floats) -> Floats | None:
    """The upper triangle of the Gram matrix of `values[rows] - shift`, by rows. None if a value is not finite."""
    if len(rows) > _MOST_UNKNOWNS:
        return None if (tile := staged(values, rows, shift)) is None else run(gram_of, tile.T)
    gram = zero_tile(_padded(len(rows)), len(rows))
    return gram[: len(rows), : len(rows)] if kernels.add_row_products(values, rows, shift, gram) else None


def weighted_rows(values: Array, rows: Indices, shift: Floats, weightings: Floats) -> Floats | None:
    """`weightings @ (values[rows] - shift)`. None if a value is not finite."""
    if len(weightings) > _MOST_WEIGHTINGS or values.strides[1] != values.itemsize:
        return None if (tile := staged(values, rows, shift)) is None else weightings @ tile
    sums = np.zeros((len(weightings), len(shift)))
    return sums if kernels.add_weighted_rows(values, rows, shift, weightings, sums) else None


def staged(values: Array, rows: Indices, shift: Floats, fills: Floats | None = None) -> Floats | None:
    """`values[rows] - shift`. None if a value is infinite, or is missing and has no fill."""
    tile = np.empty((len(rows), len(shift)))
    return tile if kernels.stage(values, rows, shift, fills, None, tile) else None


def mirrored(upper: Floats) -> Floats:
    return np.where(np.tri(len(upper), dtype=bool), upper.T, upper)


def _padded(size: int) -> int:
    return -(-size // kernels.GRAM_STEP) * kernels.GRAM_STEP
