"""One pass from a feed to a file. The workers do all but the writing, which keeps the order."""

import os
import shutil
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mmapmatrix._convert.checkpoint import Checkpoints
from mmapmatrix._convert.feed import Feed
from mmapmatrix._convert.job import Job
from mmapmatrix._messages import byte_size, counted, notify
from mmapmatrix._progress import progress_bar
from mmapmatrix._store.casting import RoundingNotice, Unfit, cast_rows
from mmapmatrix._store.csv_output import CSV_SUFFIX, CsvWriter
from mmapmatrix._store.labels import Labels
from mmapmatrix._store.metadata import Metadata
from mmapmatrix._store.writer import Block, MatrixWriter, storable_names

_ESTIMATE_AFTER_BYTES = 16 << 20


@dataclass(frozen=True)
class _Batch:
    block: Any
    """What the writer takes; None where there are no rows."""
    width: int
    rounded: list[int]
    has_lost_labels: bool = False


def run(open_feed: Callable[[], Feed], job: Job) -> None:
    """Write and publish `job.out`."""
    with ExitStack() as stack:
        writer: MatrixWriter | CsvWriter
        if is_csv(job.out):
            feed = stack.enter_context(closing(open_feed()))
            writer = stack.enter_context(_csv_writer(feed, job))
        else:  # the output is claimed first, so that a refusal leaves a pipe unread
            writer = stack.enter_context(
                MatrixWriter(job.out, job.dtype, job.overwrite, job.compression, job.threads)
            )
            feed = stack.enter_context(closing(open_feed()))
        _Pass(feed, writer, job).run()


def is_csv(out: str) -> bool:
    return out.lower().endswith(CSV_SUFFIX)


def _csv_writer(feed: Feed, job: Job) -> CsvWriter:
    if job.compression:
        raise ValueError("a CSV is written without compression; write .h5 for that")
    metadata = feed.metadata()
    if not all(metadata.categories.values()):
        raise ValueError(
            "a CSV needs its categories before the first row; convert to .npy first, or pass like"
        )
    return CsvWriter(job.out, job.dtype, job.overwrite, _renamed(metadata, job, None))


class _Pass:
    def __init__(self, feed: Feed, writer: MatrixWriter | CsvWriter, job: Job) -> None:
        self._feed = feed
        self._writer = writer
        self._job = job
        self._source = feed.metadata()
        self._names = _renamed(self._source, job, None).columns or ()
        self._rounding = RoundingNotice(job.dtype)
        self._finish_rows = writer.render if isinstance(writer, CsvWriter) else Block.of
        self._keeps_labels = True
        self._has_estimated = False
        if job.transform and feed.has_labels and isinstance(writer, CsvWriter):
            self._drop_labels("a transform may filter rows")

    def run(self) -> None:
        feed, writer = self._feed, self._writer
        with ExitStack() as stack:
            checkpoints = None
            if isinstance(writer, MatrixWriter):
                checkpoints = stack.enter_context(closing(self._checkpoints(writer)))
                checkpoints.resume()
            name = os.path.basename(self._job.out)
            show = stack.enter_context(progress_bar(self._job.progress, name, feed.total, initial=feed.done))
            try:
                for batch in stack.enter_context(closing(feed.batches(self._prepare, self._job.threads))):
                    self._write(batch)
                    show(feed.done)
                    self._warn_if_it_will_not_fit()
                    if checkpoints:
                        checkpoints.save_if_due()
            except Unfit as unfit:
                names = (
                    self._names
                    if unfit.column < len(self._names)
                    else [str(unfit.column)] * (unfit.column + 1)
                )
                raise unfit.placed(writer.rows, names) from None
        if isinstance(writer, MatrixWriter) and feed.has_labels_as_written:
            writer.labels.narrow()
        writer.finish(_renamed(feed.metadata(), self._job, writer.width))

    def _checkpoints(self, writer: MatrixWriter) -> Checkpoints:
        obstacle = None
        if writer.is_hdf5:
            obstacle = "HDF5 has no journal, so it cannot be resumed; .npy can"
        elif self._job.transform:
            obstacle = "there is no telling whether a transform is the same as before"
        settings = {"dtype": self._job.dtype.name, "columns": self._job.columns}
        return Checkpoints(self._feed, writer, settings, obstacle)

    def _prepare(self, values: NDArray[Any], labels: Labels | None) -> _Batch:
        count = len(values)
        if self._job.transform:
            if not count:
                return _Batch(None, 0, [])
            values = np.asarray(self._job.transform(values if values.flags.writeable else values.copy()))
            if values.ndim not in (1, 2):
                raise ValueError(f"transform must give an array of rows, not one of shape {values.shape}")
            values = values.reshape(-1, 1) if values.ndim == 1 else values
        has_lost_labels = labels is not None and len(values) != count
        if self._job.transform and not len(values):
            return _Batch(None, 0, [], has_lost_labels)
        values, rounded = cast_rows(values, self._job.dtype)
        block = self._finish_rows(values, labels if self._keeps_labels and not has_lost_labels else None)
        return _Batch(block, values.shape[1], rounded, has_lost_labels)

    def _write(self, batch: _Batch) -> None:
        if batch.has_lost_labels and self._keeps_labels:
            self._drop_labels("the transform changes the number of rows")
        if batch.block is None:
            return
        if batch.width != len(self._names):
            self._names = _renamed(self._source, self._job, batch.width).columns or ()
        if batch.rounded:
            self._rounding.note(batch.rounded, self._names)
        is_stale = isinstance(batch.block, Block) and not self._keeps_labels
        self._writer.write(replace(batch.block, labels=None) if is_stale else batch.block)

    def _drop_labels(self, reason: str) -> None:
        notify(f"the row labels are left out, as {reason}")
        self._keeps_labels = False
        if isinstance(self._writer, MatrixWriter):
            self._writer.labels.drop()

    def _warn_if_it_will_not_fit(self) -> None:
        feed = self._feed
        if self._has_estimated or not feed.total or feed.done < _ESTIMATE_AFTER_BYTES:
            return
        self._has_estimated = True
        folder = self._writer.workspace.folder
        written = sum(entry.stat().st_size for entry in os.scandir(folder) if "." not in entry.name)
        needed, free = written * feed.total / feed.done, shutil.disk_usage(folder).free + written
        if needed > free:
            notify(
                f"{self._job.out} will take about {byte_size(needed)}, but its disk has room for {byte_size(free)}; "
                "make room, or choose a narrower dtype"
            )


def _renamed(source: Metadata, job: Job, width: int | None) -> Metadata:
    """The output's names and categories. `width` is that of the rows, once it is known."""
    names = source.columns or ()
    if job.columns is not None:
        expected = width if job.transform else len(names)
        if expected not in (None, len(job.columns)):
            raise ValueError(
                f"columns has {counted(len(job.columns), 'name')}, but the rows have {expected:,} columns"
            )
    renamed = job.columns or (names if width in (None, len(names)) else tuple(map(str, range(width or 0))))
    # A transform may move a column, so there a category goes with its name; otherwise with its place.
    kept = set(renamed) if job.columns or renamed is names else set()
    new_names = (
        dict(zip(names, names if job.transform else renamed, strict=True)) if source.categories else {}
    )
    categories = {
        new_names[name]: values for name, values in source.categories.items() if new_names[name] in kept
    }
    return replace(source, columns=storable_names(renamed), categories=categories)
