"""One pass from a source to a file. The workers read, parse and write; the caller's thread keeps count."""

import os
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import replace
from typing import Any

import numpy as np

from mmapmatrix._base import Kind, byte_size, config, merging_notices, notify, progress_bar
from mmapmatrix._convert.checkpoint import Checkpoints
from mmapmatrix._convert.rearranging.choosing import sink_for
from mmapmatrix._convert.shaping import Shaped, Shaper
from mmapmatrix._convert.source import DEFAULT_DTYPE, Job, Source
from mmapmatrix._store.metadata import Metadata
from mmapmatrix._table.casting import UnfitCell
from mmapmatrix._table.pieces import Batch, read_splits
from mmapmatrix._write.choosing import writer_for
from mmapmatrix._write.writer import Sink, Writer

Hook = Callable[[Batch], Batch]


def run(open_source: Callable[[], Source], job: Job, in_part: Hook | None = None) -> tuple[Writer, Metadata]:
    """Write and publish `job.out`. A cluster's part gives `in_part`, which sees each batch first, on any thread."""
    kind, dtype = writer_for(job.out), job.dtype or DEFAULT_DTYPE
    # The output is claimed first, so that a refusal leaves a pipe unread.
    with (
        kind(job.out, dtype, job.overwrite, job.compression, job.thread_count) as writer,
        ExitStack() as stack,
    ):
        with merging_notices(), closing(open_source()) as source:
            sink = stack.enter_context(sink_for(writer, source))
            metadata = _Conversion(source, sink, job, in_part).run()
        sink.finish(metadata)
    return writer, metadata


class _Conversion:
    def __init__(self, source: Source, writer: Sink, job: Job, in_part: Hook | None) -> None:
        self._source, self._writer, self._job, self._in_part = source, writer, job, in_part
        # With transpose, `columns` names what the rows become.
        shaping = replace(job, columns=None) if job.transpose else job
        self._shaper = Shaper(source, shaping, needs_names=writer.writes_header_first)
        self._will_estimate = bool(source.total) and not in_part
        writer.dtype, writer.source_bytes = source.dtype, source.total or 0
        if writer.writes_header_first and job.transform and source.plan.has_labels:
            self._drop_labels("a transform may filter rows")
        writer.start(self._shaper.metadata)

    def run(self) -> Metadata:
        source, writer, job = self._source, self._writer, self._job
        with ExitStack() as stack:
            checkpoints = stack.enter_context(closing(Checkpoints(source, writer, self._resume_obstacle())))
            done = checkpoints.resume()
            bar = progress_bar(job.progress, os.path.basename(job.out), source.total, initial=done)
            show = stack.enter_context(bar)
            beside = os.path.dirname(writer.workspace.folder)
            results = read_splits(source.splits(), self._prepare, job.thread_count, self._place, beside)
            stack.callback(results.close)
            try:
                for batch, (shaped, written) in results:
                    self._add(shaped, written)
                    show(batch.done)
                    if self._will_estimate and batch.done >= config.ESTIMATE_AFTER_BYTES:
                        self._warn_if_it_will_not_fit(batch.done)
                    checkpoints.save_if_due(batch)
            except UnfitCell as unfit:
                raise unfit.after(writer.rows) from None
        return self._shaper.final_metadata()

    def _resume_obstacle(self) -> str | None:
        if self._in_part:
            return "a cluster writes a part again instead"
        unknown = "there is no telling whether a transform is the same as before"
        return self._writer.resume_obstacle or (unknown if self._job.transform else None)

    def _prepare(self, batch: Batch) -> tuple[Shaped, Any]:
        shaped = self._shaper.shape(self._in_part(batch) if self._in_part else batch)
        return shaped, None if shaped.values is None else self._writer.prepare(shaped.values, shaped.labels)

    def _place(self, ready: tuple[Shaped, Any]) -> Callable[[], tuple[Shaped, Any]]:
        shaped, prepared = ready
        fill = None if prepared is None else self._writer.place(prepared)
        return lambda: (shaped, fill and fill())

    def _add(self, shaped: Shaped, written: Any) -> None:
        if shaped.has_lost_labels and self._writer.keeps_labels:
            self._drop_labels("the transform changes the number of rows")
        self._shaper.note(shaped)
        if written is not None:
            self._writer.add(written)

    def _drop_labels(self, reason: str) -> None:
        notify(Kind.LABELS_CHANGED, f"the row labels are left out, as {reason}")
        self._writer.keeps_labels = False

    def _warn_if_it_will_not_fit(self, done: int) -> None:
        self._will_estimate = False
        peak = self._writer.peak_bytes()
        nrows = self._source.request.options.nrows or np.inf
        needed = peak * min((self._source.total or 0) / done, nrows / max(self._writer.rows, 1))
        if needed > (free := self._writer.workspace.room()):
            text = f"will need about {byte_size(needed)}, but its disk has room for {byte_size(free)}"
            notify(Kind.DISK_SPACE, f"{self._job.out} {text}; make room, or choose a narrower dtype")
