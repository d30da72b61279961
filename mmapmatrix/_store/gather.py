"""Gathering rows into batches natively: tables of where rows lie in memory, and recipes for what to make of them.

A `RowTable` may have gaps, and asking it for a row in one is an IndexError. `RowTable.join(tables, shifts)` makes
one of several. `request` and `release` page the mapped rows of any table in and out, and pass over the rest.
"""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from mmapmatrix._base import Array, Bytes, DType, Floats, Indices, Mask
from mmapmatrix._base.ranges import Runs
from mmapmatrix._native import kernels
from mmapmatrix._native.kernels import RowTable

__all__ = [
    "Gather",
    "Misfit",
    "Ranges",
    "Recipe",
    "RowTable",
    "are_cached",
    "gather_all",
    "in_runs",
    "pick_cells",
    "ranges_within",
    "rows_in",
    "table_of",
    "table_of_chunks",
    "table_of_ranges",
]

_LEAST_GATHERED_CELLS = 4096  # fewer do not repay a recipe
_LEAST_CELLS_A_PIECE = 4  # of consecutive columns, for the kernel to beat `take`

Ranges = Indices
"""Ranges of rows in shape (n, 2), as starts and stops. They rise, and none is empty or overlaps another."""


class Misfit(NamedTuple):
    """The place of a value that the dtype of its array cannot hold."""

    array: int
    row: int
    column: int


Gather = Callable[[Indices, list[Array], RowTable | None, int], Misfit | None]
"""Fills an array for each recipe with these rows of a store, from a table where the caller holds them. Each row
stands for a run of so many consecutive ones."""


class Recipe(NamedTuple):
    """How one array is made of stored rows. A value is recoded, then filled if missing, then shifted and scaled."""

    columns: Indices
    element: tuple[str, int]
    """The kind and the size of the array's values."""
    recodings: Mapping[int, list[float]]
    """For some of the array's columns, the new code for each stored one."""
    adjustments: Floats | None
    """Three rows, with each column's fill, shift and factor."""
    must_be_finite: bool = False
    """Whether a NaN or an infinity in the array is a misfit."""
    is_blank: Mask | None = None
    """The array's columns that a wrapper fills afterwards, so that they need not be gathered."""

    def part(self, picks: Indices, columns: Indices) -> "Recipe":
        """The recipe for only the array's columns `picks`, which are at `columns` of some other rows."""
        listed = enumerate(picks.tolist() if self.recodings else ())
        recodings = {at: self.recodings[pick] for at, pick in listed if pick in self.recodings}
        adjustments = None if self.adjustments is None else self.adjustments[:, picks]
        is_blank = None if self.is_blank is None else self.is_blank[picks]
        return self._replace(columns=columns, recodings=recodings, adjustments=adjustments, is_blank=is_blank)

    def leaving(self, is_blank: Mask) -> "Recipe":
        return self._replace(is_blank=is_blank if self.is_blank is None else is_blank | self.is_blank)

    def native(self, stored: DType) -> kernels.Recipe:
        source = stored.kind.replace("b", "u"), min(stored.itemsize, 8)
        fill, shift, factor = ([], [], []) if self.adjustments is None else self.adjustments.tolist()
        columns, blanks = self.columns.tolist(), [] if self.is_blank is None else np.flatnonzero(self.is_blank).tolist()
        return kernels.Recipe(
            source, self.element, columns, self.recodings, fill, shift, factor, self.must_be_finite, blanks
        )


def gather_all(values: Array, recipes: list[kernels.Recipe], arrays: list[Array]) -> Misfit | None:
    """Make an array of all the rows of `values` by each recipe."""
    table = table_of(values.astype(np.float64) if values.itemsize > 8 else values)  # the kernel knows no long double
    misfit = table.gather(np.arange(len(values)), recipes, arrays)
    return Misfit(*misfit) if misfit else None


def pick_cells(values: Array, rows: slice | Indices, columns: slice | Indices, out: Array) -> None:
    """Fill `out` with some rows and columns of an array, by whichever way is the fastest for their layout.

    NumPy spends several nanoseconds on each row of a strided copy, and on each cell where both axes are listed.
    """
    if isinstance(rows, slice):
        values = values[rows]
    is_plain = values.flags.c_contiguous and values.flags.aligned and out.flags.c_contiguous and out.flags.aligned
    if not is_plain or values.dtype != out.dtype or values.itemsize > 8 or out.size < _LEAST_GATHERED_CELLS:
        is_listed = not isinstance(rows, slice) and not isinstance(columns, slice)
        picked = slice(None) if isinstance(rows, slice) else rows[:, np.newaxis] if is_listed else rows
        out[...] = values[picked, columns]
        return
    numbers = np.arange(*columns.indices(values.shape[1])) if isinstance(columns, slice) else columns
    pieces = 1 + np.count_nonzero(np.diff(numbers) != 1)
    if isinstance(rows, slice) and pieces == 1 and len(numbers) in (1, values.shape[1]):
        out[...] = values[:, numbers[0] : numbers[-1] + 1]
    elif isinstance(rows, slice) and len(numbers) < _LEAST_CELLS_A_PIECE * pieces:
        values.take(numbers, 1, out, "clip")  # the default mode would fill a buffer first
    else:
        bits = np.dtype(f"u{values.itemsize}")
        recipe = Recipe(numbers, ("u", bits.itemsize), {}, None).native(bits)
        firsts, run_rows = (np.zeros(1, np.int64), len(values)) if isinstance(rows, slice) else (rows, 1)
        table_of(values).gather(firsts, [recipe], [out.view(bits)], run_rows)


def in_runs(firsts: Indices, run_rows: int) -> Indices:
    """The rows of runs that have `run_rows` each."""
    return firsts if run_rows == 1 else np.add.outer(firsts, np.arange(run_rows)).reshape(-1)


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
    """A table of the rows of `ranges`, which the array `rows` holds end to end."""
    lengths = ranges[:, 1] - ranges[:, 0]
    offsets = (np.cumsum(lengths) - lengths) * (rows.shape[1] * rows.itemsize)
    buffer = np.ascontiguousarray(rows).reshape(-1).view(np.uint8)
    return _row_major(buffer, ranges, offsets, rows.shape[1], rows.dtype, is_mapped=False)


def table_of_chunks(mapped: Bytes, ranges: Ranges, offsets: Indices, width: int, dtype: DType) -> RowTable:
    """A table of row-major `ranges` that lie at `offsets` in the `bytes` of a `MappedFile`."""
    return _row_major(mapped, ranges, offsets, width, dtype, is_mapped=_map_under(mapped) is mapped)


def are_cached(table: RowTable, ranges: Ranges) -> Mask:
    """Whether each range seems to be in memory. To a process that may not write a file, Linux says yes to all."""
    answers = np.empty(len(ranges), bool)
    table.find_cached(np.ascontiguousarray(ranges), answers)
    return answers


def ranges_within(ranges: Ranges, start: int, stop: int) -> Ranges:
    """The parts of `ranges` that lie between `start` and `stop`."""
    first, end = np.searchsorted(ranges[:, 1], start, "right"), np.searchsorted(ranges[:, 0], stop)
    return np.clip(ranges[first : end if start < stop else first], start, stop)


def rows_in(ranges: Ranges) -> Indices:
    """The numbers of all the rows in `ranges`."""
    return Runs(ranges[:, 0], ranges[:, 1] - ranges[:, 0]).positions()


def _row_major(buffer: Bytes, ranges: Ranges, offsets: Indices, width: int, dtype: DType, is_mapped: bool) -> RowTable:
    segments, size = np.column_stack([ranges, offsets]), dtype.itemsize
    return RowTable(buffer, segments, width, size, width * size, size, not dtype.isnative, is_mapped)


def _map_under(array: Array) -> Bytes | None:
    """The mapped file that an array is a view of, if any.

    Only such memory may be released: any other would be erased.
    """
    while isinstance(array.base, np.ndarray):
        array = array.base
    owner = getattr(array.base, "obj", array.base)
    return array if type(owner).__module__ == "nanobind" and not array.flags.writeable else None
