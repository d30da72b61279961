"""Scans for the kernels that keep something for each column and each thread."""

import queue
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from typing import Any

import numpy as np

from mmapmatrix._base import Array, DType, Floats, Indices, Mask, config, machine
from mmapmatrix._native import kernels
from mmapmatrix._store.row_tables import table_of
from mmapmatrix._store.store import scan_rows
from mmapmatrix._view.reduce import can_stay_mapped, even_edges, scan_numbered
from mmapmatrix._view.view import View

_MOST_THREADS = 16  # each has its own counts, and more would only wait on memory
_LEAST_MAPPED_ROWS = 512  # a kernel pays for each column of each run
_MOST_RUNS_AS_ONE = 8  # so that Ctrl-C is not kept waiting for a few columns of a wide file
_LEAST_SKIPPED_BYTES = 32 << 10  # of a row, for a disk to gain by skipping most of it

Give = Callable[[Sequence[kernels.ColumnKernel]], None]


def thread_count() -> int:
    return min(machine.usable_cores(), _MOST_THREADS)


def counting_bytes() -> int:
    """The memory for the counts of all the columns that are scanned together."""
    return min(config.COUNTING_BYTES, machine.free_memory() // 4)


def scans_by_group(
    view: View, column_bytes: int, doing: str, progress: bool | None
) -> Iterator[tuple[int, "ColumnScans"]]:
    """As few groups of consecutive columns as leave each column `column_bytes`: where each starts, and its scans.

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
    return max(rows, min(_LEAST_MAPPED_ROWS, config.SCAN_BYTES // (width * view.dtype.itemsize)))


def kernel_dtype(dtype: DType) -> DType:
    """The kernels know neither bool nor long double."""
    return np.dtype(np.uint8 if dtype.kind == "b" else np.float64 if dtype.itemsize > 8 else dtype)


def values_of_keys(keys: Indices, dtype: DType) -> Array:
    """The kernels work on keys, which are integers that compare as the values do."""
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
            is_past_all, values = (
                ~(whole < float(limits.max + 1)),
                np.maximum(whole, float(limits.min)).astype(dtype),
            )
    return np.where(is_past_all, np.iinfo(np.int64).max, keys_of_values(values)), is_past_all


class ColumnScans:
    """Passes over one view. With `is_pooled`, the kernels get all its values as one column."""

    def __init__(
        self, view: View, step: int, doing: str, progress: bool | None, is_pooled: bool = False
    ) -> None:
        self.view, self.threads = view, thread_count()
        self.rows, width = (len(view) * view.shape[1], 1) if is_pooled else view.shape
        self.model = np.empty((0, width), kernel_dtype(view.dtype))
        """Tells a kernel the width and the dtype."""
        store = view.store
        is_small_part = 4 * view.shape[1] <= store.shape[1]
        # Decoding whole rows again for a few of their columns would cost more than all the rest.
        holds = is_small_part and store.array is None and view.nbytes <= counting_bytes()
        self._held: dict[int, Array] | None = {} if holds else None
        self._requests = (
            is_small_part and store.row_bytes >= _LEAST_SKIPPED_BYTES and not can_stay_mapped(store)
        )
        self._step, self._doing, self._progress, self._passes = step, doing, progress, 0

    def feed(self, *fed: kernels.ColumnKernel) -> None:
        """One pass, in which the kernels get every row."""
        self.feed_runs(lambda values, give: give(fed), lambda result: None)

    def feed_runs(
        self,
        work: Callable[[Array, Give], Any],
        take: Callable[[Any], object],
    ) -> None:
        """One pass. `work` gets a run's values and a way to give them to kernels; `take` gets its results."""
        numbers: queue.SimpleQueue[int] = queue.SimpleQueue()
        for number in range(self.threads):
            numbers.put(number)

        def read(start: int, run: View) -> Any:
            values = (
                self._values(start, run).astype(self.model.dtype, copy=False).reshape(-1, self.model.shape[1])
            )
            number = numbers.get()
            try:
                return work(values, lambda fed: kernels.read_pieces(values, start, number, fed))
            finally:
                numbers.put(number)

        self._passes += 1
        results = scan_numbered(
            self.view,
            read,
            edges=even_edges(self.view, self._step),
            threads=self.threads,
            doing=f"{self._doing}, pass {self._passes}",
            progress=self._progress,
        )
        with closing(results):
            for result in results:
                take(result)

    def _values(self, start: int, run: View) -> Array:
        if self._held is not None:
            if start not in self._held:
                self._held[start] = run.read()
            return self._held[start]
        values = run.read()
        if self._requests and not values.flags.writeable and values.strides[0] > values.strides[1] > 0:
            # A page that is not yet there when it is touched brings in its neighbours, and so every other column.
            rows = np.arange(len(values))
            table_of(values).request(np.column_stack([rows, rows + 1]))
        return values
