"""A view as a whole array, a DataFrame or an Arrow stream."""

from collections import deque
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from mmapmatrix._base import Array, require, require_memory
from mmapmatrix._store.store import copy_cells, scan_rows
from mmapmatrix._table.casting import Unfit, cast_rows
from mmapmatrix._table.frames import frame_of
from mmapmatrix._view.reduce import Run, scan, scan_into, shown_if_long
from mmapmatrix._view.used_categories import UsedCategories
from mmapmatrix._view.view import View

_FEWEST_ARROW_ROWS = 256  # each column of each batch is an object of its own
_LARGEST_BATCH_BYTES = 16 << 20


def to_numpy(view: View, dtype: DTypeLike | None) -> Array:
    wanted = np.dtype(view.dtype if dtype is None else dtype)
    if wanted.kind not in "biufcO":  # text would be cut to the dtype's length
        raise TypeError(f"dtype is one of numbers, such as float64, not {wanted}")
    rows, width = view.shape
    remedy = "select fewer rows or columns, or go through m.batches(size)"
    require_memory(rows * width * wanted.itemsize, f"an array of {rows:,} × {width:,} values", remedy)

    out = np.empty(view.shape, wanted)
    is_cast = wanted != view.dtype and wanted.kind in "iuf" and view.dtype.kind in "iuf"

    def fill(run: Run) -> None:
        part = out[run.start : run.start + len(run)]
        if wanted == view.dtype and view.store.array is not None:
            view.store.require_whole()
            copy_cells(view.store, run.rows, run.columns, part)
            return
        try:
            part[...] = cast_rows(run.read(), wanted)[0] if is_cast else run.read()
        except Unfit as unfit:
            raise unfit.placed(run.start, view.names[unfit.column]) from None

    deque(scan(view, fill, progress=shown_if_long(view)), maxlen=0)
    return out


def to_pandas(view: View) -> Any:
    require("pandas", "notebook")
    rows, width = view.shape
    some = view.rows.take(np.arange(0, rows, rows // 1000 + 1))
    columns = view.side_columns.values()
    side_bytes = sum(int(it.sizes(some).sum()) * (rows // 1000 + 1) + 64 * rows * it.type.is_text for it in columns)
    dtype = np.dtype(np.float32) if view.dtype == np.float16 else view.dtype
    remedy = "select or filter fewer rows, or hand the matrix to DuckDB or polars, which stream it"
    require_memory(rows * width * dtype.itemsize + side_bytes, f"a DataFrame of {rows:,} × {width:,} values", remedy)
    values = scan_into(np.empty(view.shape, dtype), view, View.read_as_written, "reading")
    return frame_of(values, view.schema, view.read_sides(), range(rows), view.order_of)


def arrow_reader(view: View) -> Any:
    """An Arrow RecordBatchReader of a view. No row is read until a batch is asked for."""
    arrow = require("pyarrow", "parquet")
    from mmapmatrix._table.arrow import ArrowBatches

    def read() -> Iterator[Any]:
        used = UsedCategories.of_view(view)
        batches = ArrowBatches(used.schema, view.dtype)
        # A reader may go through the dictionaries of every batch, so these must not outnumber its rows by much.
        entries = max(map(len, used.schema.categories.values()), default=0)
        step = max(scan_rows(view.store), min(entries, _LARGEST_BATCH_BYTES // max(view.store.row_bytes, 1)))
        step = max(step, _FEWEST_ARROW_ROWS)
        edges = [0, *(run.stop for run in view.bounded_runs(step))]
        yield from scan(
            view, lambda run: batches.of(used.recoded(run.read_as_written()), run.read_sides()), edges=edges
        )

    return arrow.RecordBatchReader.from_batches(ArrowBatches(view.schema, view.dtype).schema, read())
