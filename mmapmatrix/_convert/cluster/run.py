"""A task for each part of the source, and then what makes the parts one matrix."""

import os
import shutil
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any

from mmapmatrix._base import give, listed, merging_notices, progress_bar, require
from mmapmatrix._convert.choosing import open_request
from mmapmatrix._convert.cluster.parts_folder import PartsFolder
from mmapmatrix._convert.cluster.seams import Seams
from mmapmatrix._convert.cluster.tasks import Part, Recoded, Task, write_part
from mmapmatrix._convert.source import DEFAULT_DTYPE, Job, Request
from mmapmatrix._io.names import is_url, source_name
from mmapmatrix._io.paths import is_file
from mmapmatrix._store.opening import local_files, open_parts
from mmapmatrix._store.store import Store
from mmapmatrix._table.casting import UnfitCell
from mmapmatrix._table.categories import has_same_codes, require_room
from mmapmatrix._write.writer import require_compression


def run_on_cluster(client: Any, request: Request) -> Store:
    """Write the folder `job.out`. `job.threads` is for each task; by default they share the cluster's."""
    job = request.job
    if not isinstance(client, require("distributed", "dask").Client):
        raise TypeError(f"client is a distributed.Client, not {type(client).__name__}")
    require_compression(job.compression)
    workers = max(sum(client.nthreads().values()), 1)
    with closing(PartsFolder(job.out, job.overwrite)) as folder:
        with merging_notices():
            requests = _divide(replace(request, scratch=folder.scratch), workers)
            part_job = replace(
                job,
                out=os.path.join(folder.scratch, "part.h5" if job.compression else "part.npy"),
                threads=job.threads or max(workers // len(requests), 1),
                progress=False,
            )
            tasks, parts = _write_parts(client, job, requests, part_job)
            gather = partial(_gather, client, job)
            paths = [part.path for part in _reconciled(tasks, parts, gather)]
            if len(widths := {open_parts([path]).shape[1] for path in paths} if job.transform else ()) > 1:
                raise ValueError(
                    f"the transform gives rows of {min(widths):,} and of {max(widths):,} columns"
                )
            give(*(notice for part in parts for notice in part.notices))
        folder.publish(paths)
    return open_parts(local_files(folder.path))


def _divide(request: Request, workers: int) -> list[Request]:
    """The columns are decided here, once for all the parts."""
    if request.reader != "matrix":
        for path in (path for path in request.paths if not is_url(path) and not is_file(path)):
            raise ValueError(f"a cluster reads files and URLs, and {source_name(path)} is neither")
    with closing(open_request(request)) as source:
        growing = [name for name, known in source.plan.categories.items() if not known]
        if growing and request.job.transform and request.like is None:
            raise ValueError(
                f"on a cluster the codes of {listed(growing)} are settled only after the transform has seen them; "
                "pass like, a matrix that has the categories"
            )
        return source.parts(workers)


def _write_parts(
    client: Any, job: Job, requests: list[Request], part_job: Job
) -> tuple[list[Task], list[Part]]:
    """The tasks as they ran in the end, and their parts."""
    tasks = [Task(partial(open_request, request), part_job) for request in requests]
    seams, killed = Seams(job.dtype or DEFAULT_DTYPE), require("distributed", "dask").KilledWorker

    def settle(number: int, future: Any) -> Part:
        request = requests[number]
        if request.stretch and request.stretch.is_guessed:
            error = future.exception()
            if not isinstance(error, killed) and (error or not seams.fits(future.result().reached)):
                if not error:
                    shutil.rmtree(os.path.dirname(future.result().path))
                request = seams.known(request)
                tasks[number] = Task(partial(open_request, request), part_job)
                future = _submit(client, tasks[number], 0)
        part: Part = future.result()
        return replace(part, notices=part.notices + seams.accept(request, part.reached))

    return tasks, _gather(client, job, tasks, settle)


def _submit(client: Any, task: Task, number: int) -> Any:
    return client.submit(write_part, task, pure=False, priority=-number)


def _gather(
    client: Any,
    job: Job,
    tasks: Sequence[Task],
    settle: Callable[[int, Any], Part] = lambda _, future: future.result(),
) -> list[Part]:
    """The results in order, so that the error is the one that a single machine would meet first."""
    killed = require("distributed", "dask").KilledWorker
    futures, parts = [], list[Part]()
    try:
        for number, task in enumerate(tasks):
            futures.append(_submit(client, task, number))
        with progress_bar(job.progress, job.out, len(tasks), "part") as show:
            for number, future in enumerate(futures):
                parts.append(settle(number, future))
                show(len(parts))
    except UnfitCell as unfit:
        raise unfit.after(sum(part.rows for part in parts)) from None
    except killed as error:
        raise OSError(
            f"every worker that tried part {len(parts):,} died; look at their logs and memory limits"
        ) from error
    finally:
        for future in futures:
            future.release()
    return parts


def _reconciled(
    tasks: list[Task], parts: list[Part], gather: Callable[[list[Task]], list[Part]]
) -> list[Part]:
    """The parts that have rows, some of them written again, so that all agree in labels and codes."""
    categories = _merged_categories(parts, tasks[0].job)
    filled = [at for at, part in enumerate(parts) if part.rows] or [0]
    chosen = {at: parts[at] for at in filled}

    def write_again(again: Mapping[int, Task]) -> None:
        chosen.update(zip(again, gather(list(again.values())), strict=True))

    # One machine turns labels into integers or times only if all can be, but each part has decided alone.
    # A part whose labels are all empty has dropped them, though among times they are missing times.
    kinds = {at: part.label_kinds for at, part in chosen.items() if part.label_kinds is not None}
    has_labels = any(part.has_labels for part in chosen.values())
    if has_labels and kinds:
        if frozenset.intersection(*kinds.values()):
            empty = [at for at in kinds if chosen[at].has_empty_labels]
            write_again({at: replace(tasks[at], labels="missing times") for at in empty})
        else:
            write_again({at: replace(tasks[at], labels="text") for at, some in kinds.items() if some})

    keeps_labels = all(part.has_labels for part in chosen.values())  # a transform may have dropped some
    as_is = replace(tasks[0].job, transform=None, columns=None)
    write_again(
        {
            at: Task(partial(Recoded, part.path, as_is, categories, keeps_labels), as_is)
            for at, part in chosen.items()
            if part.has_labels != keeps_labels or not _agrees(part, categories)
        }
    )
    return list(chosen.values())


def _merged_categories(parts: list[Part], job: Job) -> dict[str, tuple[str, ...]]:
    """By first appearance. A column that a transform spoilt in one part has categories in none."""
    filled = [part for part in parts if part.rows] or parts[:1]
    names = [name for name in filled[0].categories if all(name in part.categories for part in filled)]
    merged = {
        name: tuple(dict.fromkeys(chain.from_iterable(p.categories[name] for p in filled))) for name in names
    }
    for name, words in merged.items():
        require_room(name, len(words), job.dtype or DEFAULT_DTYPE)
    return merged


def _agrees(part: Part, categories: Mapping[str, tuple[str, ...]]) -> bool:
    pairs = part.categories.items()
    return all(name in categories and has_same_codes(own, categories[name]) for name, own in pairs)
