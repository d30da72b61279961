"""Scans for the kernels that keep something for each column and each thread."""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

import numpy as np

from mmapmatrix._base import Array, DType, Floats, Indices, Mask, config, configured, machine, threads_for
from mmapmatrix._base.threads import worker_number
from mmapmatrix._native import kernels
from mmapmatrix._store.gather import table_of
from mmapmatrix._store.store import scan_rows
from mmapmatrix._view.reduce import Run, can_stay_mapped, reduce
from mmapmatrix._view.view import View

_LEAST_MAPPED_ROWS = 512  # a kernel has a cost for each column of each run
_MOST_RUNS_AS_ONE = 8  # so that Ctrl-C is not kept waiting for a few columns of a wide file
_LEAST_SKIPPED_BYTES = 32 << 10  # of a row, for a disk to gain by skipping most of it

Feed = Callable[[Sequence[kernels.ColumnKernel]], None]
"""Hands the values of a run to some kernels."""
Result = TypeVar("Result")


def counting_bytes() -> int:
    """The memory for the counts of all the columns that are scanned together. Each thread has counts of its own."""
    return min(config().counting_bytes * max(threads_for(), 2) // 2, machine.free_memory() // 4)


def scans_by_group(
    view: View, column_bytes: int, doing: str, progress: bool | None
) -> Iterator[tuple[int, "ColumnScans"]]:
    """Cut the columns into as few groups as leave each column `column_bytes`. Yields each one's start, and its scans.

    All the groups are read in the same runs of rows.
    """
    width = view.shape[1]
    count = -(-width // max(counting_bytes() // column_bytes, 1))
    step = run_rows(view.select(columns=slice(-(-width // count))))
    for number in range(count):
        start, stop = width * number // count, width * (number + 1) // count
        label = f"{doing}, part {number + 1} of {count}" if count > 1 else doing
        yield start, ColumnScans(view.select(columns=slice(start, stop)), step, label, progress)


def run_rows(view: View) -> int:
    """How many rows to read at a time. A few columns of a wide store get more than all of them would."""
    width = max(view.shape[1], 1)
    rows = scan_rows(view.store) * (min(view.store.shape[1] // width, _MOST_RUNS_AS_ONE) or 1)
    if view.store.array is None:
        return rows
    return max(rows, min(_LEAST_MAPPED_ROWS, config().scan_bytes // (width * view.dtype.itemsize)))


def kernel_dtype(dtype: DType) -> DType:
    """The dtype in which the kernels get such values, as they know neither bool nor long double."""
    return np.dtype(np.uint8 if dtype.kind == "b" else np.float64 if dtype.itemsize > 8 else dtype)


def values_of_keys(keys: Indices, dtype: DType) -> Array:
    """The values that some *keys* stand for.

    The kernels work on keys, which are integers that compare as the values do.
    """
    values = np.empty((1, keys.size), kernel_dtype(dtype))
    kernels.values_of_keys(np.ascontiguousarray(keys).reshape(-1), values)
    return values.reshape(keys.shape)


def keys_of_values(values: Array) -> Indices:
    keys = np.empty(values.size, np.int64)
    kernels.keys_of_values(np.ascontiguousarray(values).reshape(1, -1), keys)
    return keys.reshape(values.shape)


def keys_of_edges(edges: Floats, dtype: DType) -> tuple[Indices, Mask]:
    """The key of the first value at or past each edge, and which edges no value can reach."""
    with np.errstate(all="ignore"):
        if dtype.kind == "f":
            is_past_all, values = np.isnan(edges), edges.astype(dtype)
        else:
            limits, whole = np.iinfo(dtype), np.ceil(edges)
            is_past_all, values = (~(whole < float(limits.max + 1)), np.maximum(whole, float(limits.min)).astype(dtype))
    return np.where(is_past_all, np.iinfo(np.int64).max, keys_of_values(values)), is_past_all


class ColumnScans:
    """Passes over one view. With `is_pooled`, the kernels get all its values as one column."""

    def __init__(self, view: View, step: int, doing: str, progress: bool | None, is_pooled: bool = False) -> None:
        self.view, self.threads = view, threads_for()
        self.rows, width = (len(view) * view.shape[1], 1) if is_pooled else view.shape
        self.model = np.empty((0, width), kernel_dtype(view.dtype))
        """An array without rows, which tells a kernel the width and the dtype."""
        store = view.store
        is_small_part = 4 * view.shape[1] <= store.shape[1]
        # Decoding whole rows again for a few of their columns would cost more than all the rest.
        holds = is_small_part and store.array is None and view.nbytes <= counting_bytes()
        self._held: dict[int, Array] | None = {} if holds else None
        self._requests = is_small_part and store.row_bytes >= _LEAST_SKIPPED_BYTES and not can_stay_mapped(store)
        self._step, self._doing, self._progress, self._passes = step, doing, progress, 0

    def feed(self, *fed: kernels.ColumnKernel) -> None:
        """One pass, in which the kernels get every row."""
        self.reduce(lambda values, feed: feed(fed), lambda earlier, later: None)

    def reduce(self, measure: Callable[[Array, Feed], Result], merge: Callable[[Result, Result], Result]) -> Result:
        """One pass, in which `measure` gets each run's values and a way to feed them to kernels."""

        def measure_run(run: Run) -> Result:
            values = self._values(run).astype(self.model.dtype, copy=False).reshape(-1, self.model.shape[1])
            return measure(values, lambda fed: kernels.read_pieces(values, run.start, worker_number(), fed))

        self._passes += 1
        doing = f"{self._doing}, pass {self._passes}"
        with configured(cores=self.threads):  # the kernels have counts for just so many threads
            return reduce(self.view, measure_run, merge, doing, step=self._step, progress=self._progress)

    def _values(self, run: Run) -> Array:
        if self._held is not None:
            if run.start not in self._held:
                self._held[run.start] = run.read()
            return self._held[run.start]
        values = run.read()
        if self._requests and not values.flags.writeable and values.strides[0] > values.strides[1] > 0:
            # A page that is not yet there when it is touched brings in its neighbours, and so every other column.
            rows = np.arange(len(values))
            table_of(values).request(np.column_stack([rows, rows + 1]))
        return values
