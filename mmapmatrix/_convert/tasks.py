"""What a worker of a cluster does: it writes one part."""

import os
import uuid
from collections.abc import Callable, Generator, Mapping
from contextlib import closing
from dataclasses import dataclass, fields, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from mmapmatrix._convert import pipeline
from mmapmatrix._convert.feed import Feed, Prepare, Ready
from mmapmatrix._convert.job import Job
from mmapmatrix._convert.matrix_feed import MatrixFeed, plan_matrix
from mmapmatrix._matrix.matrix import Matrix
from mmapmatrix._messages import withholding_notices
from mmapmatrix._store.labels import ArrayLabels, Labels, TextLabels
from mmapmatrix._store.metadata import Metadata
from mmapmatrix._store.opening import open_store
from mmapmatrix._store.spool import narrower_kinds
from mmapmatrix._text.options import INFER, ReadOptions
from mmapmatrix._text.tally import Tally, give_notices
from mmapmatrix._threads import usable_cores


@dataclass(frozen=True)
class Task:
    """`job.out` is a name in the run's scratch folder."""

    open_feed: Callable[[], Feed]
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
    """Where labels come as text: the `narrower_kinds` of them all."""
    tallies: list[tuple[str, Tally]]
    notices: list[str]
    """Other than those of `tallies`, which are given for all parts together."""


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
    job = replace(task.job, out=os.path.join(folder, name), threads=min(task.job.threads, usable_cores()))
    with withholding_notices() as notices:
        feed = _PartFeed(task, folder)
        with closing(feed):
            written = pipeline.run(lambda: feed, job)
    tallies = _tallies(written.metadata.provenance)
    with withholding_notices() as counted:
        give_notices(tallies, has_one_field=True)
    kinds = frozenset.intersection(*feed.label_kinds) if feed.label_kinds else None
    others = [notice for notice in notices if notice not in counted]
    return Part(
        job.out,
        written.rows,
        written.metadata.categories,
        written.has_labels,
        not feed.has_label_text,
        kinds,
        tallies,
        others,
    )


def open_again(path: str, categories: Mapping[str, tuple[str, ...]], keeps_labels: bool) -> Feed:
    """A finished part, with the codes of `categories`."""
    part = Matrix(open_store(path))
    plan = plan_matrix(part, ReadOptions(index_col=INFER if keeps_labels else None), None)
    return MatrixFeed(part, replace(plan, categories=categories), part.dtype, part._store.metadata.provenance)


class _PartFeed(Feed):
    """Keeps no checkpoints, stops once its run has ended, and notes what its labels could be read as."""

    def __init__(self, task: Task, folder: str) -> None:
        self._feed = task.open_feed()
        self._folder = folder
        self.total = None
        self.dtype = self._feed.dtype
        self.has_labels = self._feed.has_labels
        self.has_labels_as_written = self._feed.has_labels_as_written and task.labels == "narrowed"
        self._has_missing_times = task.labels == "missing times"
        self.has_label_text = False
        self.label_kinds: set[frozenset[int]] = set()

    def metadata(self) -> Metadata:
        return self._feed.metadata()

    def batches(self, prepare: Prepare[Ready], threads: int) -> Generator[Ready, None, None]:
        def noting(values: NDArray[Any], labels: Labels | None) -> Ready:
            if not os.path.isdir(self._folder):
                raise InterruptedError("the conversion that this task belongs to has ended")
            if self.has_labels_as_written and isinstance(labels, TextLabels):
                self.label_kinds.add(narrower_kinds(labels))
                if len(labels.text):
                    self.has_label_text = True
            if self._has_missing_times:
                labels = ArrayLabels(np.full(len(values), "NaT", "datetime64[us]"))
            return prepare(values, labels)

        return self._feed.batches(noting, threads)

    def close(self) -> None:
        self._feed.close()


def _tallies(provenance: Mapping[str, Any]) -> list[tuple[str, Tally]]:
    names = {field.name for field in fields(Tally)}
    return [
        (record.get("path", ""), Tally(**{name: record[name] for name in names & record.keys()}))
        for record in (*provenance.get("sources", ()), provenance)
    ]
