"""What a worker of a cluster does: it writes one part."""

import os
import uuid
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from mmapmatrix._base import Kind, Notice, Total, collecting_notices, machine
from mmapmatrix._convert import pipeline
from mmapmatrix._convert.source import Job, Request, Source
from mmapmatrix._convert.sources.matrix import MatrixSource, offer_of
from mmapmatrix._store.opening import open_parts
from mmapmatrix._table.options import INFER, ReadOptions
from mmapmatrix._table.pieces import Batch
from mmapmatrix._table.plan import plan_columns
from mmapmatrix._table.side_columns import ArrayLabels, SpelledLabels, TextLabels
from mmapmatrix._text.reading import Reached
from mmapmatrix._view.view import View


@dataclass(frozen=True)
class Task:
    """`job.out` is a name in the run's scratch folder."""

    open_source: Callable[[], Source]
    job: Job
    labels: Literal["narrowed", "text", "missing times"] = "narrowed"
    """What becomes of labels that come as text, where a part cannot tell from its own."""


@dataclass(frozen=True)
class Part:
    path: str
    rows: int
    categories: Mapping[str, tuple[str, ...]]
    has_labels: bool
    has_empty_labels: bool
    label_kinds: frozenset[int] | None
    """Where labels come as text: which narrow kinds hold them all."""
    notices: list[Notice | Total]
    reached: Reached | None


def write_part(task: Task) -> Part:
    """Each attempt has a folder of its own: a worker that was given up for dead may still be writing."""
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
    seen: set[tuple[frozenset[int], bool]] = set()

    sources: list[Source] = []

    def open_source() -> Source:
        sources.append(task.open_source())
        return sources[0]

    def relabel(batch: Batch) -> Batch:
        if not os.path.isdir(folder):
            raise InterruptedError("the conversion that this task belongs to has ended")
        if not isinstance(labels := batch.labels, SpelledLabels):
            return batch
        if task.labels == "text":
            return replace(batch, labels=TextLabels(labels.text, labels.ends))
        if task.labels == "missing times":
            return replace(batch, labels=ArrayLabels(np.full(len(labels), "NaT", "datetime64[us]")))
        seen.add((labels.narrow_kinds(), len(labels.text) > 0))
        return batch

    with collecting_notices() as notices:
        try:
            writer, metadata = pipeline.run(open_source, job, relabel)
        except Exception as error:
            # Dask sends an error's context too, and makes a plain Exception of both if that does not unpickle.
            if error.__suppress_context__:
                error.__context__ = None
            raise
    kinds = frozenset.intersection(*(kinds for kinds, _ in seen)) if seen else None
    notices = [notice for notice in notices if notice.kind is not Kind.NO_LOCK]  # told of the whole folder
    is_empty = not any(has_text for _, has_text in seen)
    return Part(
        job.out,
        writer.rows,
        metadata.categories,
        writer.has_labels,
        is_empty,
        kinds,
        notices,
        sources[0].reached(),
    )


class Recoded(MatrixSource):
    """A finished part, with the codes of `categories`."""

    def __init__(
        self, path: str, job: Job, categories: Mapping[str, tuple[str, ...]], keeps_labels: bool
    ) -> None:
        view, options = View(open_parts([path])), ReadOptions(index_col=INFER if keeps_labels else None)
        offer = offer_of(view)
        plan = replace(plan_columns(offer, None, options, None), categories=categories, unasked=())
        super().__init__(Request("matrix", [path], job, options, view=view, decided=(offer, plan)))

    def provenance(self) -> dict[str, Any]:
        return {**self._view.store.metadata.provenance, **self._passed_over()}
