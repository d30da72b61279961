"""Converting on a Dask cluster: a task for each part of the source, and then what makes the parts one matrix."""

from __future__ import annotations

import json
import os
import shutil
import uuid
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from mmapmatrix._base import (
    DType,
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
)
from mmapmatrix._base.configuration import Config
from mmapmatrix._convert import pipeline
from mmapmatrix._convert.sources.matrix import MatrixSource, offer_of
from mmapmatrix._convert.sources.request import open_request
from mmapmatrix._convert.sources.source import Job, Request, Source
from mmapmatrix._convert.writers import WRITERS
from mmapmatrix._convert.writers.parquet import ParquetWriter
from mmapmatrix._convert.writers.writer import require_compression
from mmapmatrix._io.formats import is_matrix_name
from mmapmatrix._io.names import source_name
from mmapmatrix._io.paths import meta_path
from mmapmatrix._io.publishing import Workspace, copy_permissions, sync_folder
from mmapmatrix._store.metadata import RANKS
from mmapmatrix._store.opening import local_files, open_parts
from mmapmatrix._store.store import Store
from mmapmatrix._table.casting import UnfitCell
from mmapmatrix._table.categories import has_same_codes, require_room
from mmapmatrix._table.evidence import Evidence
from mmapmatrix._table.options import ReadOptions
from mmapmatrix._table.pieces import Batch
from mmapmatrix._table.plan import Plan, plan_columns
from mmapmatrix._table.roles import Draft
from mmapmatrix._table.survey import Basis, Replan
from mmapmatrix._text.files import can_be_read_again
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
        with merging_warnings() as forget_totals:
            request = replace(request, scratch=folder.scratch)
            while True:
                try:
                    tasks, parts, plan = _run_once(client, request, workers)
                    break
                except Replan as replan:
                    request = replace(request, basis=replan.basis)
                    forget_totals()
            gather = partial(_gather, client, job)
            paths = [part.path for part in _reconciled(tasks, parts, plan, gather)]
            if len(widths := {open_parts([path]).shape[1] for path in paths} if job.transform else ()) > 1:
                raise ValueError(f"the transform gives rows of {min(widths):,} and of {max(widths):,} columns")
            emit(*(warning for part in parts for warning in part.warnings))
        folder.publish(paths)
    return open_parts(local_files(folder.path))


def _run_once(client: Any, request: Request, workers: int) -> tuple[list[PartTask], list[Part], Plan]:
    """Write all the parts by one plan, which is decided here. Raises Replan if their rows together want another."""
    job = request.job
    if request.reader != "matrix":
        for path in (path for path in request.paths if not can_be_read_again(path)):
            raise ValueError(f"a cluster reads files and URLs, and {source_name(path)} is neither")
    with closing(open_request(request)) as source:
        survey, requests = source.survey, source.parts(workers)
    growing = [name for name, known in survey.plan.categories.items() if not known]
    if growing and job.transform and request.like is None:
        raise _codes_are_late(growing)
    if request.basis is None:
        survey.tell_cost()
    name = "part.h5" if job.compression else "part.npy"
    threads = job.threads or max(workers // len(requests), 1)
    part_job = replace(job, out=os.path.join(request.scratch or "", name), threads=threads, progress=False)
    tasks, parts = _write_parts(client, job, requests, part_job, survey.dtype)
    for part in parts:
        survey.add_state(part.survey)
    try:
        if request.basis is None:
            survey.tell_cost()
        return tasks, parts, survey.conclude()
    except Replan:
        for part in parts:
            shutil.rmtree(os.path.dirname(part.path))
        raise


def _codes_are_late(names: list[str]) -> ValueError:
    return ValueError(
        f"on a cluster the codes of {listed(names)} are settled only after the transform has seen them; "
        "pass like, a matrix that has all the categories"
    )


def _write_parts(
    client: Any, job: Job, requests: list[Request], part_job: Job, dtype: DType
) -> tuple[list[PartTask], list[Part]]:
    """Run the tasks, and again any whose guessed start was wrong.

    Returns the tasks as they last ran, and their parts.
    """

    def task_for(request: Request) -> PartTask:
        return PartTask(partial(open_request, request), part_job, bool(request.section and request.section.is_guessed))

    tasks, seams = list(map(task_for, requests)), SectionSeams(dtype)

    def settle(number: int, future: Any) -> Part:
        request = requests[number]
        section = request.section
        if section and section.is_guessed and not ((guessed := future.result()) and seams.fits(guessed.reached)):
            if guessed:
                shutil.rmtree(os.path.dirname(guessed.path))
            request = replace(request, section=seams.without_guess(section))
            tasks[number] = task_for(request)
            future = _submit(client, tasks[number], 0)
        part: Part = future.result()
        return replace(part, warnings=part.warnings + seams.accept(request.section, part.reached))

    return tasks, _gather(client, job, tasks, settle)


def _submit(client: Any, task: PartTask, number: int) -> Any:
    return client.submit(try_part if task.is_guessed else write_part, task, pure=False, priority=-number)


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


def _reconciled(
    tasks: list[PartTask], parts: list[Part], plan: Plan, gather: Callable[[list[PartTask]], list[Part]]
) -> list[Part]:
    """The parts that have rows, some of them written again, so that all agree in their codes."""
    categories = _merged_categories(parts, plan)
    if tasks[0].job.transform and (
        grown := [it for it in categories if len(categories[it]) > len(plan.categories.get(it, categories[it]))]
    ):
        raise _codes_are_late(grown)
    filled = [at for at, part in enumerate(parts) if part.rows] or [0]
    chosen = {at: parts[at] for at in filled}
    as_is = replace(tasks[0].job, transform=None, columns=None, dtype=plan.dtype)
    again = {
        at: PartTask(partial(Recoded, part.path, as_is, categories), as_is)
        for at, part in chosen.items()
        if not _agrees(part, categories)
    }
    chosen.update(zip(again, gather(list(again.values())), strict=True))
    return list(chosen.values())


def _merged_categories(parts: list[Part], plan: Plan) -> dict[str, tuple[str, ...]]:
    """All the parts' categories by first appearance. A column that a transform spoilt in one part has none in any."""
    filled = [part for part in parts if part.rows] or parts[:1]
    names = [name for name in filled[0].categories if all(name in part.categories for part in filled)]
    merged = {name: tuple(dict.fromkeys(chain.from_iterable(p.categories[name] for p in filled))) for name in names}
    for name, words in merged.items():
        require_room(name, len(words), np.dtype(plan.dtype))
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
    is_guessed: bool = False
    """Whether the part starts where a record only seems to."""
    sizes: Config = field(default_factory=config)


@dataclass(frozen=True)
class Part:
    path: str
    rows: int
    categories: Mapping[str, tuple[str, ...]]
    survey: dict[str, Any]
    """What its rows have shown. After a surprise there is no file at `path`."""
    warnings: list[WarningRecord | WarningTotal]
    reached: Reached | None


def try_part(task: PartTask) -> Part | None:
    """`write_part` from a guessed start. A failure may be the guess's, so it gives None, and Dask logs no error."""
    with suppress(Exception):
        return write_part(task)
    return None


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

    def open_source(basis: Basis | None) -> Source:
        sources.append(task.open_source())
        return sources[0]

    def stop_if_dismissed(batch: Batch) -> Batch:
        if not os.path.isdir(folder):
            raise InterruptedError("the conversion that this task belongs to has ended")
        return batch

    with collecting_warnings() as warnings, configured(task.sizes):
        try:
            writer, metadata = pipeline.run(open_source, job, stop_if_dismissed)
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
        metadata.categories if metadata else {},
        sources[0].survey.state(),
        warnings,
        sources[0].reached(),
    )


class Recoded(MatrixSource):
    """A source that reads a finished part with the codes of `categories`."""

    def __init__(self, path: str, job: Job, categories: Mapping[str, tuple[str, ...]]) -> None:
        view, options = View(open_parts([path])), ReadOptions()
        offer = offer_of(view)
        plan = replace(plan_columns(offer, None, options, None, is_dtype_given=True), categories=categories)
        evidence = Evidence.blank(len(offer.columns))
        draft = Draft(plan=plan, head=evidence, dtype=view.dtype, is_dtype_given=True)
        super().__init__(
            Request("matrix", [path], job, options, view=view, decided=(offer, draft), basis=Basis(evidence, True))
        )

    def provenance(self, plan: Plan) -> dict[str, Any]:
        metadata = self._view.store.metadata
        return {**metadata.provenance, RANKS: metadata.ranks}


# ---- A folder of parts, which appears only when it is whole.

MANIFEST = ".mmapmatrix-parts"
"""The file that lists those that were written, so that `overwrite` deletes no others."""
_MANIFEST_VERSION = 1


class PartsFolder:
    """The output folder.

    Tasks write below `scratch`, whose name is this run's alone, so no other's straggler gets in.
    """

    def __init__(self, out: str, overwrite: bool) -> None:
        if out.lower().endswith(ParquetWriter.suffixes):
            raise ValueError(f"a cluster writes a folder of matrices, not {out}; to write Parquet, leave out client")
        if is_matrix_name(out) or any(out.lower().endswith(writer.suffixes) for writer in WRITERS):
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
        for name in _names_in(workspace.data):
            workspace.readers.restrict(os.path.join(workspace.data, name))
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
