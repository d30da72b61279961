"""Passes over a fit's rows on a Dask cluster: workers measure shares of the rows, and the results merge here.

A view travels as its path, so the workers must see the same files.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator
from types import TracebackType
from typing import Any, Self, TypeVar

from mmapmatrix._base import (
    WarningRecord,
    WarningTotal,
    collecting_warnings,
    config,
    configured,
    emit,
    merging_warnings,
    progress_bar,
    require,
)
from mmapmatrix._base.configuration import Config
from mmapmatrix._base.ranges import equal_share
from mmapmatrix._view.reduce import merged_in_tree
from mmapmatrix._view.view import View

Result = TypeVar("Result")

_TASKS_A_THREAD = 2  # under way or waiting to be merged, which bounds the results that the cluster holds


def require_client(client: Any) -> None:
    if not isinstance(client, require("distributed", "dask").Client):
        raise TypeError(f"client is a distributed.Client, not {type(client).__name__}")


class Cluster:
    """A cluster that holds `common`, the arguments that every task of a fit has, until the `with` block ends."""

    def __init__(self, client: Any, view: View, *common: Any) -> None:
        self._client, self._rows = client, len(view)
        self._at_once = _TASKS_A_THREAD * max(sum(client.nthreads().values()), 1)
        by_size = -(-len(view) * view.store.row_bytes // config().cluster_part_bytes)
        self._count = min(max(by_size, self._at_once), len(view))
        # The job is sent once, as a task. Data from `scatter` would be lost with the worker that has it.
        self._job = client.submit(_Job, common, config(), pure=False)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None) -> None:
        self._job.release()

    def reduce(
        self,
        measure: Callable[..., Result],
        merge: Callable[[Result, Result], Result],
        doing: str,
        progress: bool | None,
    ) -> Result:
        """Merge `measure(*common, share=positions)` of each share of the rows, in order. `measure` must pickle."""
        waiting: deque[Any] = deque()

        def in_order() -> Iterator[Result]:
            with progress_bar(progress, doing, self._count, "part") as show:
                for done in range(self._count):
                    for number in range(done + len(waiting), min(done + self._at_once, self._count)):
                        share = equal_share(self._rows, self._count, number)
                        task = self._client.submit(_Job.run, self._job, measure, share, pure=False, priority=-number)
                        waiting.append(task)
                    result, warnings = waiting[0].result()
                    waiting.popleft().release()
                    emit(*warnings)
                    yield result
                    show(done + 1)

        try:
            with merging_warnings():
                return merged_in_tree(in_order(), merge)
        except require("distributed", "dask").KilledWorker as error:
            raise OSError(
                "every worker that tried a part of the rows died; look at their logs and memory limits"
            ) from error
        finally:
            for future in waiting:
                future.release()


class _Job:
    """What all the tasks of one fit share. Each takes one thread, since the cluster runs them side by side."""

    def __init__(self, common: tuple[Any, ...], sizes: Config) -> None:
        self._common, self._sizes = common, sizes

    def run(self, measure: Callable[..., Result], share: range) -> tuple[Result, list[WarningRecord | WarningTotal]]:
        with collecting_warnings() as warnings, configured(self._sizes, cores=1):
            return measure(*self._common, share=share), warnings
