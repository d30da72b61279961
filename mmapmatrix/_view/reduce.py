"""The way over a view's rows: `scan` gives a result for each run of them, and `reduce` merges those into one.

A *run* is some consecutive rows, by default a few megabytes. Threads work on runs side by side, but the runs are cut
at fixed places and merged in a fixed tree. So no result depends on the number of threads, not even in its last digit.
"""

from __future__ import annotations

import functools
from collections import deque
from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import closing, nullcontext
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np

from mmapmatrix._base import Array, Indices, config, machine, ordered_map, progress_bar, threads_for
from mmapmatrix._base.threads import one_blas_thread, worker_number
from mmapmatrix._store.rows import RowRange, positions
from mmapmatrix._store.store import Store, scan_rows, unmap
from mmapmatrix._table.moments import Moments
from mmapmatrix._view.view import View

Result = TypeVar("Result")

# Wide, so that few partial results are alive at once: one for each level, and five levels take 33 million runs.
_FAN_IN = 32
_MOST_WIDENING = 3
_DECODING_IN_SCANS = 64  # about how much slower text or compressed rows are than mapped ones


class Run(View):
    """The rows of a view from its position `start` on, as one thread of a scan gets them."""

    def __init__(self, view: View, start: int, stop: int) -> None:
        super().__init__(
            view.store, view.rows.pick(positions(slice(start, stop), len(view))), view.columns, view.chosen_sides
        )
        self.start, self.of_columns = start, view.of_columns


def scan(
    view: View,
    work: Callable[[Run], Result],
    *,
    step: int | None = None,
    edges: Sequence[int] | None = None,
    run_bytes: int | None = None,
    doing: str = "reading",
    progress: bool | None = False,
    uses_blas: bool = False,
) -> Generator[Result, None, None]:
    """Yield `work` of each run, in order. It runs on many threads, and reads what it needs. Close it to stop them.

    Args:
        step: The rows of a run.
        edges: In place of `step`: the first row of each run, and then the row count.
        run_bytes: The memory that `work` takes for a run, which may limit the threads. By default, that of its rows.
        doing: The label of the progress bar.
        uses_blas: Keep BLAS to one thread meanwhile, as its threads under ours would fight for the cores.
    """
    step = step or scan_rows(view.store)
    edges = [*range(0, len(view), step), len(view)] if edges is None else edges
    threads = threads_for(len(edges) - 1, run_bytes or step * view.shape[1] * view.dtype.itemsize)
    results = ordered_map(lambda ends: work(Run(view, *ends)), pairwise(edges), threads)
    is_large = len(view) * view.store.row_bytes > config().unmap_every_bytes
    trail = Trail(view) if is_large and not can_stay_mapped(view.store) else None
    with (
        one_blas_thread() if uses_blas and threads > 1 else nullcontext(),
        closing(results),
        progress_bar(progress, doing, len(view), " rows") as show,
    ):
        for stop, result in zip(edges[1:], results, strict=True):
            yield result
            show(stop)
            if trail:
                trail.unmap_up_to(stop)


def scan_into(out: Array, view: View, work: Callable[[Run], Array], doing: str, **options: Any) -> Array:
    """Fill `out` with the results of a scan, end to end, and return it."""
    done = 0
    with closing(scan(view, work, doing=doing, **{"progress": shown_if_long(view), **options})) as parts:
        for part in parts:
            out[done : done + len(part)] = part
            done += len(part)
    return out


def reduce(
    view: View,
    measure: Callable[[Run], Result],
    merge: Callable[[Result, Result], Result],
    doing: str,
    *,
    add: Callable[[Result, Run], Result] | None = None,
    **options: Any,
) -> Result:
    """One result for all the rows of a view. A view without rows gives the measure of an empty run.

    Args:
        measure: Gives the result for one run, on any thread.
        merge: Gives the result for two neighbouring spans of rows, the earlier first. It may change either.
        doing: The label of the progress bar, which shows if the scan is long.
        add: Adds a run to a result, for counts that come out the same in any order and are costly to set up.
            Each thread then keeps one result, and `measure` sees only its first run.
        options: Those of `scan`.
    """
    if not len(view):
        return measure(Run(view, 0, 0))
    totals: dict[int, Result] = {}

    def add_to_own(run: Run) -> Result:
        assert add is not None
        own = worker_number()
        totals[own] = add(totals[own], run) if own in totals else measure(run)
        return totals[own]

    options.setdefault("progress", shown_if_long(view))
    with closing(scan(view, add_to_own if add else measure, doing=doing, **options)) as results:
        if not add:
            return merged_in_tree(results, merge)
        deque(results, maxlen=0)
    return merged_in_tree(totals.values(), merge)


def merged_in_tree(results: Iterable[Result], merge: Callable[[Result, Result], Result]) -> Result:
    """Merge one or more results in order: every `_FAN_IN` of them into one, every `_FAN_IN` of those, and so on."""
    unfinished: list[Result] = []  # the node that is being filled at each level, from the highest
    for count, result in enumerate(results):
        while True:
            count, place = divmod(count, _FAN_IN)
            result = merge(unfinished.pop(), result) if place else result
            if place < _FAN_IN - 1:
                break
        unfinished.append(result)
    return functools.reduce(merge, unfinished)


def reduce_distinct(
    view: View,
    measure: Callable[[Run], Result],
    combine: Callable[[list[Result]], Result],
    size_of: Callable[[Result], int],
    doing: str,
    least_size: int = 0,
    **options: Any,
) -> Result:
    """`reduce`, for results that grow with the distinct values, so that merging each run in turn would be quadratic.

    Results wait in a list, and `combine` makes them one only when the later ones outweigh the first and `least_size`.
    Memory thus follows the distinct values, and each is combined only a few times.
    """

    def merge(earlier: list[Result], later: list[Result]) -> list[Result]:
        parts = earlier + later
        is_due = sum(map(size_of, parts[1:])) > max(size_of(parts[0]), least_size)
        return [combine(parts)] if is_due else parts

    return combine(reduce(view, lambda run: [measure(run)], merge, doing, **options))


def moments_of(view: View) -> Moments:
    """The moments of a view's columns: the stored ones, or else those of one scan, which the view keeps."""
    if (moments := view.known_moments) is None:
        rows, places = in_whole_rows(view)
        moments = reduce(rows, lambda run: Moments.of(run.read()), Moments.merge, "measuring")
        moments = view.measured_moments = moments if rows is view else moments.pick(places)
    return moments


def in_whole_rows(view: View) -> tuple[View, Indices]:
    """A view for work on each column apart, and where our columns are in it.

    That is all the columns of a mapped array if ours are most of them, since copying ours out costs more than the work
    on the others does. Otherwise it is the view itself.
    """
    store = view.store
    is_worth_it = store.shape[1] <= _MOST_WIDENING * view.shape[1] and not view.has_all_columns
    if is_worth_it and has_mapped_rows(view):
        return View(store, view.rows), view.column_numbers
    return view, np.arange(view.shape[1])


def has_mapped_rows(view: View) -> bool:
    """Whether the whole rows of a view lie end to end in a map, so that a kernel can read them where they are."""
    array, rows = view.store.array, view.rows
    is_run = isinstance(rows, RowRange) and rows.rows.step == 1
    return is_run and array is not None and array.flags.c_contiguous and array.dtype == view.dtype


def shown_if_long(view: View, passes: int = 1) -> bool | None:
    """The `progress` for a call that has no such argument, and takes as long as `passes` plain scans."""
    store = view.store
    cost = passes * store.row_bytes
    if store.array is None and store.mapped_rows is None:
        # A row of text can be far longer than the numbers that are kept of it.
        on_disk = sum(file.size for file in store.files) // max(store.shape[0], 1)
        cost += _DECODING_IN_SCANS * max(store.row_bytes, on_disk)
    return None if len(view) * cost > config().quiet_scan_bytes else False


def can_stay_mapped(store: Store) -> bool:
    """Whether a store's pages fit in memory, and are left mapped to spare the next reader their faults."""
    return store.shape[0] * store.row_bytes <= machine.free_memory() // 2 and not machine.is_in_dask_task()


@dataclass
class Trail:
    """Unmaps the pages behind a reader. They would count as the process's memory, for which Dask stops a worker."""

    view: View
    start: int = 0

    def unmap_up_to(self, stop: int) -> None:
        if (stop - self.start) * self.view.store.row_bytes >= config().unmap_every_bytes:
            unmap(self.view.store, self.view.rows, self.start, stop)
            self.start = stop
