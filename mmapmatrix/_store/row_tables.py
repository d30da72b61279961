"""Making `RowTable`s: the native lists of where rows lie in memory, which batches are gathered from.

A table may have gaps, and asking it for a row in one is an IndexError. `RowTable.join(tables, shifts)`
makes one of several. `request` and `release` page the mapped rows of any table and pass over the rest.
"""

import numpy as np

from mmapmatrix._base import Array, Bytes, DType, Indices, Mask
from mmapmatrix._base.ranges import Runs
from mmapmatrix._native.kernels import RowTable

__all__ = [
    "Ranges",
    "RowTable",
    "are_cached",
    "ranges_within",
    "rows_in",
    "table_of",
    "table_of_chunks",
    "table_of_ranges",
]

Ranges = Indices
"""Shape (n, 2): a start and a stop row each. They rise, and none is empty or overlaps another."""


def table_of(array: Array, first: int = 0) -> RowTable:
    """The rows of a two-dimensional array, numbered from `first`. A view of a mapped file is not copied."""
    mapped = _map_under(array)
    if mapped is None or not array.size or min(array.strides) < 0:
        return table_of_ranges(array, np.array([[first, first + len(array)]]))
    offset = array.ctypes.data - mapped.ctypes.data
    segments = np.array([[first, first + len(array), offset]])
    width, size = array.shape[1], array.itemsize
    strides = array.strides[0], array.strides[1] if width > 1 else size
    return RowTable(mapped, segments, width, size, *strides, not array.dtype.isnative, True)


def table_of_ranges(rows: Array, ranges: Ranges) -> RowTable:
    """`rows` holds those of `ranges`, end to end."""
    lengths = ranges[:, 1] - ranges[:, 0]
    offsets = (np.cumsum(lengths) - lengths) * (rows.shape[1] * rows.itemsize)
    buffer = np.ascontiguousarray(rows).reshape(-1).view(np.uint8)
    return _row_major(buffer, ranges, offsets, rows.shape[1], rows.dtype, is_mapped=False)


def table_of_chunks(mapped: Bytes, ranges: Ranges, offsets: Indices, width: int, dtype: DType) -> RowTable:
    """Row-major `ranges` that lie at `offsets` in the `bytes` of a `MappedFile`."""
    return _row_major(mapped, ranges, offsets, width, dtype, is_mapped=_map_under(mapped) is mapped)


def are_cached(table: RowTable, ranges: Ranges) -> Mask:
    """Whether each range seems to be in memory. To a process that may not write a file, Linux says yes to all."""
    answers = np.empty(len(ranges), bool)
    table.find_cached(np.ascontiguousarray(ranges), answers)
    return answers


def ranges_within(ranges: Ranges, start: int, stop: int) -> Ranges:
    """What lies of `ranges` between `start` and `stop`."""
    first, end = np.searchsorted(ranges[:, 1], start, "right"), np.searchsorted(ranges[:, 0], stop)
    return np.clip(ranges[first : end if start < stop else first], start, stop)


def rows_in(ranges: Ranges) -> Indices:
    """The numbers of all the rows in `ranges`."""
    return Runs(ranges[:, 0], ranges[:, 1] - ranges[:, 0]).positions()


def _row_major(
    buffer: Bytes, ranges: Ranges, offsets: Indices, width: int, dtype: DType, is_mapped: bool
) -> RowTable:
    segments, size = np.column_stack([ranges, offsets]), dtype.itemsize
    return RowTable(buffer, segments, width, size, width * size, size, not dtype.isnative, is_mapped)


def _map_under(array: Array) -> Bytes | None:
    """The array from `map_file` that this is a view of. To release any other memory would erase it."""
    while isinstance(array.base, np.ndarray):
        array = array.base
    owner = getattr(array.base, "obj", array.base)
    return array if type(owner).__module__ == "nanobind" and not array.flags.writeable else None
