"""The pass over the rows on a Dask cluster: workers summarize stretches of them, and the summaries merge here."""

from collections import deque
from collections.abc import Iterator
from typing import Any

from mmapmatrix._base import (
    Notice,
    Total,
    collecting_notices,
    config,
    give,
    merging_notices,
    progress_bar,
    require,
)
from mmapmatrix._base.ranges import equal_share
from mmapmatrix._view.splits import Folding
from mmapmatrix.regress._examples import Examples
from mmapmatrix.regress._summarizing import Summaries, summarize

_TASKS_A_THREAD = 2  # under way or waiting to be merged, which bounds the summaries that the cluster holds


def require_client(client: Any) -> None:
    if not isinstance(client, require("distributed", "dask").Client):
        raise TypeError(f"client is a distributed.Client, not {type(client).__name__}")


def summarize_on_cluster(
    client: Any, examples: Examples, folding: Folding, progress: bool | None
) -> Summaries:
    """A view travels as its path, so the workers must see the same files. Dask runs a lost task again."""
    view, at_once = examples.view, _TASKS_A_THREAD * max(sum(client.nthreads().values()), 1)
    count = min(max(-(-len(view) * view.store.row_bytes // config.CLUSTER_PART_BYTES), at_once), len(view))
    # Sent once, as a task and not by `scatter`, whose data would be lost with the worker that has it.
    shared = client.submit(_Job, examples, folding, pure=False)
    waiting: deque[Any] = deque()

    def in_order() -> Iterator[Summaries]:
        with progress_bar(progress, "fitting", count, "part") as show:
            for done in range(count):
                for number in range(done + len(waiting), min(done + at_once, count)):
                    stretch = equal_share(len(view), count, number)
                    waiting.append(
                        client.submit(_Job.summarize, shared, stretch, pure=False, priority=-number)
                    )
                summaries, notices = waiting[0].result()
                waiting.popleft().release()
                give(*notices)
                yield summaries
                show(done + 1)

    try:
        with merging_notices():
            return Summaries.merged(in_order())
    except require("distributed", "dask").KilledWorker as error:
        raise OSError(
            "every worker that tried a part of the rows died; look at their logs and memory limits"
        ) from error
    finally:
        for future in (*waiting, shared):
            future.release()


class _Job:
    def __init__(self, examples: Examples, folding: Folding) -> None:
        self._examples, self._folding = examples, folding

    def summarize(self, stretch: range) -> tuple[Summaries, list[Notice | Total]]:
        with collecting_notices() as notices:
            return summarize(self._examples, self._folding, stretch=stretch), notices
