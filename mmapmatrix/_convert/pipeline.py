"""One pass from a feed to a file. The workers do all but the writing, which keeps the order."""

import os
import shutil
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mmapmatrix._convert.checkpoint import Checkpoints
from mmapmatrix._convert.feed import Feed
from mmapmatrix._convert.job import Job
from mmapmatrix._messages import byte_size, counted, listed, notify, quoted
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
    highest_codes: dict[str, float] = field(default_factory=dict)
    """After a transform, for each categorical column. Infinite where it holds what is no code."""


@dataclass(frozen=True)
class Written:
    rows: int
    dtype: np.dtype[Any]
    metadata: Metadata
    has_labels: bool


class UnfitCell(ValueError):
    """Its `args` are the row of the output, the column's name and the reason."""

    def __str__(self) -> str:
        row, column, reason = self.args
        return f"row {row:,}, column {quoted(column)}: {reason}"

    def after(self, rows: int) -> "UnfitCell":
        """The same, with so many more rows above it."""
        return UnfitCell(rows + self.args[0], *self.args[1:])


def run(open_feed: Callable[[], Feed], job: Job) -> Written:
    """Write and publish `job.out`."""
    with ExitStack() as stack:
        writer: MatrixWriter | CsvWriter
        if is_csv(job.out):
            if job.compression:
                raise ValueError("a CSV is written without compression; write .h5 for that")
            writer = CsvWriter(job.out, job.overwrite)
        else:
            writer = MatrixWriter(job.out, job.dtype, job.overwrite, job.compression, job.threads)
        stack.enter_context(writer)  # the output is claimed first, so that a refusal leaves a pipe unread
        feed = stack.enter_context(closing(open_feed()))
        return _Pass(feed, writer, replace(job, dtype=feed.dtype)).run()


def is_csv(out: str) -> bool:
    return out.lower().endswith(CSV_SUFFIX)


class _Pass:
    def __init__(self, feed: Feed, writer: MatrixWriter | CsvWriter, job: Job) -> None:
        self._feed = feed
        self._writer = writer
        self._job = job
        self._source = feed.metadata()
        renamed = _renamed(self._source, job, None)
        self._names = renamed.columns or ()
        self._rounding = RoundingNotice(job.dtype)
        self._finish_rows = writer.render if isinstance(writer, CsvWriter) else Block.of
        self._keeps_labels = True
        self._has_estimated = False
        self._highest_codes: dict[str, float] = {}
        coded = renamed.categories if job.transform else {}
        self._coded = {name: at for at, name in enumerate(self._names) if name in coded}
        self._width = len(self._names)
        if isinstance(writer, CsvWriter):
            if job.transform and feed.has_labels:  # lines that are written cannot lose their labels later
                self._drop_labels("a transform may filter rows")
            writer.describe(renamed, lambda: _renamed(feed.metadata(), job, None))

    def run(self) -> Written:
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
            except UnfitCell as unfit:
                raise unfit.after(writer.rows) from None
        if isinstance(writer, MatrixWriter) and feed.has_labels_as_written:
            writer.labels.narrow()
        metadata = self._without_spoilt_categories(_renamed(feed.metadata(), self._job, writer.width))
        has_labels = writer.has_labels if isinstance(writer, CsvWriter) else writer.labels.dtype is not None
        writer.finish(metadata)
        return Written(writer.rows, self._job.dtype, metadata, has_labels)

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
            values = _as_rows(self._job.transform(values if values.flags.writeable else values.copy()))
        has_lost_labels = labels is not None and len(values) != count
        if self._job.transform and not len(values):
            return _Batch(None, 0, [], has_lost_labels)
        width = values.shape[1]
        if width != self._width and (self._job.columns or isinstance(self._writer, CsvWriter)):
            _renamed(self._source, self._job, width)
            raise ValueError(f"the transform gives {counted(width, 'column')}; name them with columns")
        try:
            values, rounded = cast_rows(values, self._job.dtype)
        except Unfit as unfit:
            names = _renamed(self._source, self._job, width).columns or ()
            raise UnfitCell(unfit.row, names[unfit.column], str(unfit)) from None
        coded = self._coded if width == self._width else {}
        highest = {name: _highest_code(values[:, at]) for name, at in coded.items()}
        block = self._finish_rows(values, labels if self._keeps_labels and not has_lost_labels else None)
        return _Batch(block, width, rounded, has_lost_labels, highest)

    def _write(self, batch: _Batch) -> None:
        if batch.has_lost_labels and self._keeps_labels:
            self._drop_labels("the transform changes the number of rows")
        if batch.block is None:
            return
        if batch.width != len(self._names):
            self._names = _renamed(self._source, self._job, batch.width).columns or ()
        if batch.rounded:
            self._rounding.note(batch.rounded, self._names)
        for name, code in batch.highest_codes.items():
            self._highest_codes[name] = max(self._highest_codes.get(name, code), code)
        is_stale = isinstance(batch.block, Block) and not self._keeps_labels
        self._writer.write(replace(batch.block, labels=None) if is_stale else batch.block)

    def _without_spoilt_categories(self, metadata: Metadata) -> Metadata:
        highest = self._highest_codes
        kept = {
            name: words for name, words in metadata.categories.items() if highest.get(name, -1) < len(words)
        }
        if spoilt := [name for name in metadata.categories if name not in kept]:
            notify(
                f"the categories of {listed(spoilt)} are left out, as the transform gives values that are no codes"
            )
        return replace(metadata, categories=kept)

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
        rows = os.path.getsize(self._writer.workspace.data) if self._writer.rows else 0
        spools = self._writer.labels.arrays.values() if isinstance(self._writer, MatrixWriter) else ()
        labels = sum(spooled.file.size for spooled in spools)
        nrows = self._source.provenance.get("options", {}).get("nrows") or np.inf
        growth = min(feed.total / feed.done, nrows / max(self._writer.rows, 1))
        # The labels wait in files of their own, and so are there twice at the end.
        needed, free = (rows + 2 * labels) * growth, shutil.disk_usage(folder).free + rows + labels
        if needed > free:
            notify(
                f"{self._job.out} will need about {byte_size(needed)}, but its disk has room for {byte_size(free)}; "
                "make room, or choose a narrower dtype"
            )


def _as_rows(result: Any) -> NDArray[Any]:
    """What a transform gave, with one value a row as one column."""
    if np.ma.is_masked(result):
        raise TypeError("transform gave masked values, which would be stored as numbers; fill them with NaN")
    values = np.asarray(result)
    if values.ndim not in (1, 2):
        what = "None" if result is None else f"one of shape {values.shape}"
        raise ValueError(f"transform must give an array of rows, not {what}")
    return values.reshape(-1, 1) if values.ndim == 1 else values


def _highest_code(column: NDArray[Any]) -> float:
    codes = column[column == column].astype(np.float64)
    return float(codes.max(initial=-1)) if ((codes >= 0) & (codes == np.floor(codes))).all() else np.inf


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
    pairs = zip(names, names if job.transform else renamed, strict=True) if source.categories else ()
    categories = {
        new: source.categories[old] for old, new in pairs if old in source.categories and new in kept
    }
    return replace(source, columns=storable_names(renamed), categories=categories)
