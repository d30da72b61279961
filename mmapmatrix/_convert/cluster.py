"""Converting on a Dask cluster: a task for each part of the source, and then what makes the parts one matrix."""

from __future__ import annotations

import functools
import json
import operator
import os
import shutil
import uuid
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain
from typing import Any, Literal

import numpy as np

from mmapmatrix._base import (
    WarningKind,
    WarningRecord,
    WarningTotal,
    collecting_warnings,
    config,
    configured,
    emit,
    listed,
    machine,
    merging_warnings,
    progress_bar,
    require,
    system,
    warn,
)
from mmapmatrix._base.configuration import Config
from mmapmatrix._convert import pipeline
from mmapmatrix._convert.sources.matrix import MatrixSource, offer_of
from mmapmatrix._convert.sources.request import open_request
from mmapmatrix._convert.sources.source import DEFAULT_DTYPE, Job, Request, Source
from mmapmatrix._convert.writers import WRITERS
from mmapmatrix._convert.writers.parquet import ParquetWriter
from mmapmatrix._convert.writers.writer import require_compression
from mmapmatrix._io.formats import is_matrix_name
from mmapmatrix._io.names import is_url, source_name
from mmapmatrix._io.paths import is_file, meta_path
from mmapmatrix._io.publishing import Workspace, copy_permissions, sync_folder
from mmapmatrix._store.opening import local_files, open_parts
from mmapmatrix._store.store import Store
from mmapmatrix._table.casting import UnfitCell
from mmapmatrix._table.categories import has_same_codes, require_room
from mmapmatrix._table.options import INFER, ReadOptions
from mmapmatrix._table.pieces import Batch
from mmapmatrix._table.plan import plan_columns
from mmapmatrix._table.side_columns import NumberColumn, TextColumn, TypeEvidence, UntypedText
from mmapmatrix._text.reading import Reached
from mmapmatrix._text.seams import SectionSeams
from mmapmatrix._view.view import View


def run_on_cluster(client: Any, request: Request) -> Store:
    """Write the folder `job.out`. `job.threads` is for each task; by default they share the cluster's."""
    job = request.job
    if not isinstance(client, require("distributed", "dask").Client):
        raise TypeError(f"client is a distributed.Client, not {type(client).__name__}")
    require_compression(job.compression)
    workers = max(sum(client.nthreads().values()), 1)
    with closing(PartsFolder(job.out, job.overwrite)) as folder:
        with merging_warnings():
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
                raise ValueError(f"the transform gives rows of {min(widths):,} and of {max(widths):,} columns")
            emit(*(warning for part in parts for warning in part.warnings))
        folder.publish(paths)
    return open_parts(local_files(folder.path))


def _divide(request: Request, workers: int) -> list[Request]:
    """A request for each task. The columns are decided here, once for all the parts."""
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


def _write_parts(client: Any, job: Job, requests: list[Request], part_job: Job) -> tuple[list[PartTask], list[Part]]:
    """Run the tasks, and again any whose guessed start was wrong.

    Returns the tasks as they last ran, and their parts.
    """
    tasks = [PartTask(partial(open_request, request), part_job) for request in requests]
    seams, killed = SectionSeams(job.dtype or DEFAULT_DTYPE), require("distributed", "dask").KilledWorker

    def settle(number: int, future: Any) -> Part:
        request = requests[number]
        if request.section and request.section.is_guessed:
            error = future.exception()
            if not isinstance(error, killed) and (error or not seams.fits(future.result().reached)):
                if not error:
                    shutil.rmtree(os.path.dirname(future.result().path))
                request = replace(request, section=seams.without_guess(request.section))
                tasks[number] = PartTask(partial(open_request, request), part_job)
                future = _submit(client, tasks[number], 0)
        part: Part = future.result()
        return replace(part, warnings=part.warnings + seams.accept(request.section, part.reached, request.decided))

    return tasks, _gather(client, job, tasks, settle)


def _submit(client: Any, task: PartTask, number: int) -> Any:
    return client.submit(write_part, task, pure=False, priority=-number)


def _gather(
    client: Any,
    job: Job,
    tasks: Sequence[PartTask],
    settle: Callable[[int, Any], Part] = lambda _, future: future.result(),
) -> list[Part]:
    """The tasks' results in order, so that an error is the one that a single machine would meet first."""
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


def _reconciled(tasks: list[PartTask], parts: list[Part], gather: Callable[[list[PartTask]], list[Part]]) -> list[Part]:
    """The parts that have rows, some of them written again, so that all agree in labels and codes."""
    categories = _merged_categories(parts, tasks[0].job)
    filled = [at for at, part in enumerate(parts) if part.rows] or [0]
    chosen = {at: parts[at] for at in filled}

    def write_again(again: Mapping[int, PartTask]) -> None:
        chosen.update(zip(again, gather(list(again.values())), strict=True))

    # One machine turns labels into integers or times only if all can be, but each part has decided alone.
    evidence = {at: part.label_evidence for at, part in chosen.items() if part.label_evidence != TypeEvidence()}
    if any(part.has_labels for part in chosen.values()):
        if functools.reduce(operator.and_, evidence.values(), TypeEvidence()).chosen is None:
            write_again({at: replace(tasks[at], labels="text") for at, own in evidence.items() if own.types})
        else:  # a part whose labels are all empty has dropped them, though among times they are missing times
            empty = [at for at, own in evidence.items() if not own.has_text]
            write_again({at: replace(tasks[at], labels="missing times") for at in empty})

    keeps_labels = all(part.has_labels for part in chosen.values())  # a transform may have dropped some
    as_is = replace(tasks[0].job, transform=None, columns=None)
    write_again(
        {
            at: PartTask(partial(Recoded, part.path, as_is, categories, keeps_labels), as_is)
            for at, part in chosen.items()
            if part.has_labels != keeps_labels or not _agrees(part, categories)
        }
    )
    return list(chosen.values())


def _merged_categories(parts: list[Part], job: Job) -> dict[str, tuple[str, ...]]:
    """All the parts' categories by first appearance. A column that a transform spoilt in one part has none in any."""
    filled = [part for part in parts if part.rows] or parts[:1]
    names = [name for name in filled[0].categories if all(name in part.categories for part in filled)]
    merged = {name: tuple(dict.fromkeys(chain.from_iterable(p.categories[name] for p in filled))) for name in names}
    for name, words in merged.items():
        require_room(name, len(words), job.dtype or DEFAULT_DTYPE)
    return merged


def _agrees(part: Part, categories: Mapping[str, tuple[str, ...]]) -> bool:
    pairs = part.categories.items()
    return all(name in categories and has_same_codes(own, categories[name]) for name, own in pairs)


# ---- What a worker of a cluster does: it writes one part.


@dataclass(frozen=True)
class PartTask:
    """What a worker needs to write one part. `job.out` is a name in the run's scratch folder."""

    open_source: Callable[[], Source]
    job: Job
    labels: Literal["untyped", "text", "missing times"] = "untyped"
    """What labels from a table of text are taken for, where a part cannot tell that from its own."""
    sizes: Config = field(default_factory=config)


@dataclass(frozen=True)
class Part:
    path: str
    rows: int
    categories: Mapping[str, tuple[str, ...]]
    has_labels: bool
    label_evidence: TypeEvidence
    warnings: list[WarningRecord | WarningTotal]
    reached: Reached | None


def write_part(task: PartTask) -> Part:
    """Write one part.

    Each attempt has a folder of its own, as a worker that was given up for dead may still be writing.
    """
    scratch, name = os.path.split(task.job.out)
    folder = os.path.join(scratch, uuid.uuid4().hex)
    try:
        os.mkdir(folder)
    except FileNotFoundError:
        raise FileNotFoundError(
            f"a worker cannot see {scratch}; the output must be on a file system that all share, under one path"
        ) from None
    threads = min(task.job.thread_count, machine.usable_cores())
    job = replace(task.job, out=os.path.join(folder, name), threads=threads)

    sources: list[Source] = []

    def open_source() -> Source:
        sources.append(task.open_source())
        return sources[0]

    def relabel(batch: Batch) -> Batch:
        if not os.path.isdir(folder):
            raise InterruptedError("the conversion that this task belongs to has ended")
        if not isinstance(labels := batch.labels, UntypedText):
            return batch
        if task.labels == "text":
            return replace(batch, labels=TextColumn(labels.text, labels.ends))
        if task.labels == "missing times":
            return replace(batch, labels=NumberColumn(np.full(len(labels), "NaT", "datetime64[us]")))

        return batch

    with collecting_warnings() as warnings, configured(task.sizes):
        try:
            writer, metadata = pipeline.run(open_source, job, relabel)
        except Exception as error:
            # Dask sends an error's context too, and makes a plain Exception of both if that does not unpickle.
            if error.__suppress_context__:
                error.__context__ = None
            raise

    # That warning is given once, about the whole folder.
    warnings = [warning for warning in warnings if warning.kind is not WarningKind.NO_LOCK]

    return Part(
        job.out,
        writer.rows,
        metadata.categories,
        writer.has_labels,
        writer.label_evidence,
        warnings,
        sources[0].reached(),
    )


class Recoded(MatrixSource):
    """A source that reads a finished part with the codes of `categories`."""

    def __init__(self, path: str, job: Job, categories: Mapping[str, tuple[str, ...]], keeps_labels: bool) -> None:
        view, options = View(open_parts([path])), ReadOptions(index_col=INFER if keeps_labels else None)
        offer = offer_of(view)
        plan = replace(plan_columns(offer, None, options, None), categories=categories, unasked=())
        super().__init__(Request("matrix", [path], job, options, view=view, decided=(offer, plan)))

    def provenance(self) -> dict[str, Any]:
        return {**self._view.store.metadata.provenance, **self._passed_over()}


# ---- A folder of parts, which appears only when it is whole.

MANIFEST = ".mmapmatrix-parts"
"""The file that lists those that were written, so that `overwrite` deletes no others."""
_MANIFEST_VERSION = 1


class PartsFolder:
    """The output folder.

    Tasks write below `scratch`, whose name is this run's alone, so no other's straggler gets in.
    """

    def __init__(self, out: str, overwrite: bool) -> None:
        if out.lower().endswith(ParquetWriter.suffixes):  # folders are often named so
            warn(WarningKind.OUTPUT_NAME, f"{out} will be a folder of matrices; to write Parquet, leave out client")
        elif is_matrix_name(out) or any(out.lower().endswith(writer.suffixes) for writer in WRITERS):
            raise ValueError(f"a cluster writes a folder of parts, so out is a name like 'parts/', not {out}")
        self._out, self.path = out, os.path.realpath(out)
        self._overwrite = overwrite
        self._refuse_unless_replaceable()
        self._workspace = Workspace(out, overwrite=True)
        self.scratch = self._workspace.path(f"tasks-{uuid.uuid4().hex}")
        try:
            self._workspace.clear()
            os.mkdir(self.scratch)
        except BaseException:
            self.close()
            raise

    def publish(self, parts: Sequence[str]) -> None:
        """Put these finished files in the folder, in this order, and the folder in place."""
        workspace = self._workspace
        os.mkdir(workspace.data)
        for number, part in enumerate(parts):
            path = os.path.join(workspace.data, f"part-{number:05}{os.path.splitext(part)[1]}")
            os.rename(part, path)
            if part.endswith(".npy"):
                os.rename(meta_path(part), meta_path(path))
        manifest = {"format_version": _MANIFEST_VERSION, "files": _names_in(workspace.data)}
        with open(os.path.join(workspace.data, MANIFEST), "w") as file:
            json.dump(manifest, file)
            file.flush()
            system.sync(file.fileno())
        sync_folder(workspace.data)
        self._dismiss_tasks()
        self._refuse_unless_replaceable()
        self._keep_permissions()
        earlier = workspace.path("earlier")
        try:
            with suppress(FileNotFoundError):  # a rename cannot replace a folder that has files
                os.rename(workspace.out, earlier)
            workspace.publish()
        except BaseException:
            if os.path.exists(earlier) and not os.path.exists(workspace.out):
                os.rename(earlier, workspace.out)
            raise

    def close(self) -> None:
        self._dismiss_tasks()
        self._workspace.discard()

    def _keep_permissions(self) -> None:
        """Give each part the permissions of the one that it replaces, or else of the earlier folder's first part."""
        earlier = _names_in(self.path)
        parts, known = [name for name in earlier if name != MANIFEST], set(earlier)
        for name in _names_in(self._workspace.data) if parts else ():
            old = os.path.join(self.path, name if name in known else parts[0])
            copy_permissions(old, os.path.join(self._workspace.data, name))
        copy_permissions(self.path, self._workspace.data)

    def _dismiss_tasks(self) -> None:
        """Remove the scratch folder. It is renamed first, so that no task can add to it meanwhile."""
        dismissed = f"{self.scratch}-dismissed"
        with suppress(FileNotFoundError):
            os.rename(self.scratch, dismissed)
        shutil.rmtree(dismissed, ignore_errors=True)

    def _refuse_unless_replaceable(self) -> None:
        out, path = self._out, self.path
        if os.path.exists(path) and not os.path.isdir(path):
            raise FileExistsError(f"{out} is a file, and a cluster writes a folder; choose another name")
        names = set(_names_in(path))
        ours: set[str] = set()
        with suppress(OSError, ValueError, LookupError, TypeError), open(os.path.join(path, MANIFEST)) as file:
            ours = {*json.load(file)["files"], MANIFEST}
        if others := sorted(names - ours):
            raise FileExistsError(
                f"{out} holds {listed(others)}, which no cluster conversion wrote, so it is never replaced; "
                "choose another folder"
            )
        if names and not self._overwrite:
            raise FileExistsError(f"{out} exists; pass overwrite=True (--overwrite) to replace it")


def _names_in(folder: str) -> list[str]:
    names = os.listdir(folder) if os.path.isdir(folder) else []
    return sorted(name for name in names if not system.is_finder_file(name))
