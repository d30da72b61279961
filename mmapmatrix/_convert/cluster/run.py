"""A task for each part of the source, and then what makes the parts one matrix."""

import os
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import Any

from mmapmatrix._base.extras import require
from mmapmatrix._base.notices import give, merging_notices
from mmapmatrix._base.progress import progress_bar
from mmapmatrix._base.wording import listed
from mmapmatrix._convert.choosing import open_request
from mmapmatrix._convert.cluster.parts_folder import PartsFolder
from mmapmatrix._convert.cluster.reconciling import reconciled
from mmapmatrix._convert.cluster.tasks import Part, Task, write_part
from mmapmatrix._convert.source import Job, Request
from mmapmatrix._io.paths import is_file, is_url, source_name
from mmapmatrix._store.contract import Store
from mmapmatrix._store.opening import local_files, open_parts
from mmapmatrix._table.casting import UnfitCell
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
            tasks = [Task(partial(open_request, each), part_job) for each in requests]
            gather = partial(_gather, client, job)
            parts = gather(tasks)
            paths = [part.path for part in reconciled(tasks, parts, gather)]
            if len(widths := {open_parts([path]).shape[1] for path in paths} if job.transform else ()) > 1:
                raise ValueError(
                    f"the transform gives rows of {min(widths):,} and of {max(widths):,} columns"
                )
            give(*(notice for part in parts for notice in part.notices))
        folder.publish(paths)
    return open_parts(local_files(job.out))


def _divide(request: Request, workers: int) -> list[Request]:
    """The columns are decided here, once for all the parts."""
    if request.reader != "matrix":
        for path in (path for path in request.paths if not is_url(path) and not is_file(path)):
            raise ValueError(f"a cluster reads files and URLs, and {source_name(path)} is neither")
        request = replace(
            request, paths=[path if is_url(path) else os.path.abspath(path) for path in request.paths]
        )
    with closing(open_request(request)) as source:
        growing = [name for name, known in source.plan.categories.items() if not known]
        if growing and request.job.transform and request.like is None:
            raise ValueError(
                f"on a cluster the codes of {listed(growing)} are settled only after the transform has seen them; "
                "pass like, a matrix that has the categories"
            )
        return source.parts(workers)


def _gather(client: Any, job: Job, tasks: Sequence[Task]) -> list[Part]:
    """The results in order, so that the error is the one that a single machine would meet first."""
    killed = require("distributed", "dask").KilledWorker
    futures, parts = [], list[Part]()
    try:
        for number, task in enumerate(tasks):
            futures.append(client.submit(write_part, task, pure=False, priority=-number))
        with progress_bar(job.progress, job.out, len(tasks), "part") as show:
            for future in futures:
                parts.append(future.result())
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
