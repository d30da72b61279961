"""The way out for whatever reads all rows in order."""

from collections.abc import Callable, Generator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, TypeVar

from mmapmatrix._base import Array, config, machine, ordered_map, progress_bar
from mmapmatrix._store.store import Store, scan_rows, unmap
from mmapmatrix._table.moments import Moments
from mmapmatrix._view.view import View

Result = TypeVar("Result")


def scan(view: View, work: Callable[[View], Result], **options: Any) -> Generator[Result, None, None]:
    """`work` of each run of rows, in order. The options are those of `scan_numbered`."""
    return scan_numbered(view, lambda start, run: work(run), **options)


def scan_numbered(
    view: View,
    work: Callable[[int, View], Result],
    *,
    edges: Sequence[int] | None = None,
    threads: int | None = None,
    doing: str = "reading",
    progress: bool | None = False,
    uses_blas: bool = False,
) -> Generator[Result, None, None]:
    """`work` of each run's first position and the run, in order. It runs on many threads, and reads what it needs.

    `edges` has the first row of each run, and then the row count. By default a run is a few megabytes.
    `doing` labels the progress bar. Close the generator to stop the threads.
    """
    edges = even_edges(view, scan_rows(view.store)) if edges is None else edges
    threads = max(min(machine.usable_cores(), threads or len(edges), len(edges) - 1), 1)
    results = ordered_map(lambda run: work(run[0], view.select(slice(*run))), pairwise(edges), threads)
    is_large = len(view) * view.store.row_bytes > config.UNMAP_EVERY_BYTES
    trail = Trail(view) if is_large and not can_stay_mapped(view.store) else None
    with ExitStack() as stack:
        if uses_blas and threads > 1:  # BLAS threads under ours would fight for the cores
            from threadpoolctl import threadpool_limits  # type: ignore[import-untyped,unused-ignore]

            stack.enter_context(threadpool_limits(1, "blas"))
        stack.enter_context(closing(results))
        show = stack.enter_context(progress_bar(progress, doing, len(view), " rows"))
        for stop, result in zip(edges[1:], results, strict=True):
            yield result
            show(stop)
            if trail:
                trail.unmap_up_to(stop)


def scan_into(
    out: Array, view: View, work: Callable[[int, View], Array], doing: str, **options: Any
) -> Array:
    """`out`, filled with the results of `scan_numbered` end to end."""
    done = 0
    with closing(scan_numbered(view, work, doing=doing, progress=shown_if_long(view), **options)) as parts:
        for part in parts:
            out[done : done + len(part)] = part
            done += len(part)
    return out


def even_edges(view: View, step: int) -> list[int]:
    return [*range(0, len(view), step), len(view)]


def shown_if_long(view: View, passes: int = 1) -> bool | None:
    """The `progress` for a call that has no such argument, and takes as long as `passes` plain scans."""
    store = view.store
    cost = passes * store.row_bytes
    if store.array is None and store.mapped_rows is None:
        # A row of text can be far longer than the numbers that are kept of it.
        on_disk = sum(file.size for file in store.files) // max(store.shape[0], 1)
        cost += config.DECODING_IN_SCANS * max(store.row_bytes, on_disk)
    return None if len(view) * cost > config.QUIET_SCAN_BYTES else False


def can_stay_mapped(store: Store) -> bool:
    """Pages that fit in memory are left mapped, which spares the next reader their faults."""
    return store.shape[0] * store.row_bytes <= machine.free_memory() // 2 and not machine.is_in_dask_task()


@dataclass
class Trail:
    """Unmaps the pages behind a reader. They would count as the process's memory, for which Dask stops a worker."""

    view: View
    start: int = 0

    def unmap_up_to(self, stop: int) -> None:
        if (stop - self.start) * self.view.store.row_bytes >= config.UNMAP_EVERY_BYTES:
            unmap(self.view.store, self.view.rows, self.start, stop)
            self.start = stop


def moments_of(view: View) -> Moments:
    moments = view.known_moments
    if moments is None:
        with closing(
            scan(view, lambda run: Moments.of(run.read()), doing="measuring", progress=shown_if_long(view))
        ) as parts:
            moments = view.measured_moments = Moments.merged(view.shape[1], parts)
    return moments
