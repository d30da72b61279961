"""Reading some rows and columns of a store, with little memory beyond the result."""

import numpy as np

from mmapmatrix._base import Array, DType, config, machine, require_memory
from mmapmatrix._matrix.rows import RowMap, RowRange
from mmapmatrix._store.contract import Store


def scan_rows(store: Store) -> int:
    """How many rows to read at a time."""
    return max(config.SCAN_BYTES // max(store.row_bytes, 8), 1)


def read_array(store: Store, rows: RowMap, columns: RowMap, dtype: DType, copy: bool) -> Array:
    """`read_cells` in any dtype; with `copy`, never a view."""
    values = read_cells(store, rows, columns)
    if dtype == store.dtype and (values.flags.writeable or not copy):
        return values
    _require_room(len(rows), len(columns), dtype)
    return values.astype(dtype)


def read_cells(store: Store, rows: RowMap, columns: RowMap) -> Array:
    """A read-only view where strides can say it, and otherwise a fresh array."""
    store.require_whole()
    array = store.array
    if array is not None and isinstance(columns, RowRange):
        array = array[:, columns.slice]
        if isinstance(rows, RowRange) and array.dtype == store.dtype:
            return array[rows.slice]

    picked = columns.slice if isinstance(columns, RowRange) else columns.between(0, len(columns))
    is_run = isinstance(rows, RowRange) and rows.rows.step == 1

    def piece(start: int, stop: int) -> Array:
        if array is not None:
            numbers = rows.between(start, stop)
            return array[numbers] if isinstance(picked, slice) else array[numbers[:, np.newaxis], picked]
        if is_run:
            first = int(rows.between(start, start + 1)[0])
            return store.cells(slice(first, first + stop - start), picked)
        return store.cells(rows.between(start, stop), picked)

    step = scan_rows(store)
    if 0 < len(rows) <= step and columns == RowRange(range(store.shape[1])):
        return piece(0, len(rows)).astype(store.dtype, copy=False)
    _require_room(len(rows), len(columns), store.dtype)
    out = np.empty((len(rows), len(columns)), store.dtype)
    for start in range(0, len(rows) if out.size else 0, step):
        out[start : start + step] = piece(start, min(start + step, len(rows)))
    return out


def _require_room(rows: int, columns: int, dtype: DType) -> None:
    """Refuse a copy that would not fit in memory."""
    size = rows * columns * dtype.itemsize
    require_memory(size, f"a copy of {rows:,} × {columns:,} values", "go through them with m.batches(size)")


def without_mapped_pages(store: Store, rows: RowMap, cells: Array) -> Array:
    """`cells` in memory of their own, with the pages that they came from unmapped. Too many are left as they are."""
    is_view = not cells.flags.writeable
    if store.mapped_rows is None or not cells.size or (is_view and cells.nbytes > machine.free_memory() // 4):
        return cells
    cells = cells.copy() if is_view else cells
    unmap(store, rows, 0, len(rows))
    return cells


def unmap(store: Store, rows: RowMap, start: int, stop: int) -> None:
    """`Store.unmap` for the rows under these positions, of which there is one or more."""
    some = rows.take(np.linspace(start, stop - 1, 64).astype(np.int64))
    store.unmap(int(some.min()), int(some.max()) + 1)
