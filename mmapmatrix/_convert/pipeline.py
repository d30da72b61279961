"""From a source to a file. The workers read, parse and write; the caller's thread keeps count."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, nullcontext
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from mmapmatrix._base import (
    Array,
    WarningKind,
    byte_size,
    config,
    counted,
    listed,
    merging_warnings,
    progress_bar,
    quoted,
    warn,
)
from mmapmatrix._convert.checkpoint import Checkpoints
from mmapmatrix._convert.sources.source import Job, Source
from mmapmatrix._convert.transform import SourceRows, require_row_by_row
from mmapmatrix._convert.writers import writer_for
from mmapmatrix._convert.writers.writer import Sink, Writer
from mmapmatrix._store.metadata import Metadata
from mmapmatrix._table.casting import RoundingWarner, Unfit, UnfitCell, cast_rows, loses_digits
from mmapmatrix._table.categories import are_codes
from mmapmatrix._table.pieces import Batch, read_pieces
from mmapmatrix._table.plan import Plan
from mmapmatrix._table.roles import FLOAT32
from mmapmatrix._table.schema import Schema, numbered_names, storable_names
from mmapmatrix._table.side_columns import Sides
from mmapmatrix._table.survey import Basis, Replan

Hook = Callable[[Batch], Batch]


def run(
    open_source: Callable[[Basis | None], Source], job: Job, in_part: Hook | None = None
) -> tuple[Writer, Metadata | None]:
    """Write and publish `job.out`. `open_source` gets None, and for a second pass what the first has found.

    A cluster's part gives `in_part`, which sees each batch first, on any thread. A part leaves it to the whole to judge
    the plan, so after a surprise it has no file and no metadata.
    """
    basis, dtype = None, FLOAT32 if job.dtype is None else job.dtype
    # The output is claimed first, so that a refusal leaves a pipe unread.
    with (
        writer_for(job.out)(job.out, dtype, job.overwrite, job.compression, job.thread_count) as writer,
        ExitStack() as stack,
    ):
        with merging_warnings() as forget_totals:
            while True:
                try:
                    with closing(open_source(basis)) as source:
                        sink = stack.enter_context(sink_for(writer, source))
                        metadata = _Conversion(source, sink, job, in_part).run()
                    break
                except Replan as replan:
                    if in_part:
                        raise
                    basis = replan.basis
                stack.close()
                writer.restart()
                forget_totals()
        if metadata:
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
        self._survey = source.survey

    def run(self) -> Metadata | None:
        source, writer, survey = self._source, self._writer, self._survey
        if not survey.is_surprised:
            writer.start(self._shaper.metadata)
        with closing(Checkpoints(source, writer, self._resume_obstacle())) as checkpoints:
            done = checkpoints.resume()
            try:
                self._read(checkpoints, done)
                if self._in_part:
                    return None if survey.is_surprised else self._shaper.final_metadata(source.plan)
                return self._shaper.final_metadata(survey.conclude())
            except Replan:
                checkpoints.close()
                checkpoints.start_afresh()
                raise

    def _read(self, checkpoints: Checkpoints, done: int) -> None:
        source, writer, job, survey = self._source, self._writer, self._job, self._survey
        beside = os.path.dirname(writer.workspace.folder)
        self._tell_cost()
        with (
            progress_bar(job.progress, os.path.basename(job.out), source.total, initial=done) as show,
            closing(read_pieces(source.pieces(), self._prepare, job.thread_count, self._place, beside)) as results,
        ):
            try:
                for batch, (shaped, written) in results:
                    show(batch.done)
                    if shaped.needs_float64:
                        survey.note_wide_results()
                    if survey.is_surprised:
                        self._tell_cost()
                        continue
                    self._add(shaped, written)
                    if self._will_estimate and batch.done >= config().estimate_after_bytes:
                        self._warn_if_it_will_not_fit(batch.done)
                    checkpoints.save_if_due(batch)
            except UnfitCell as unfit:
                raise unfit.after(writer.rows) from None

    def _tell_cost(self) -> None:
        if not self._in_part and not (
            self._survey.basis.is_final and self._source.request.basis
        ):  # or it is told already
            self._survey.tell_cost()

    def _resume_obstacle(self) -> str | None:
        if self._in_part:
            return "a cluster writes a part again instead"
        unknown = "there is no telling whether a transform is the same as before"
        return self._writer.resume_obstacle or (unknown if self._job.transform else None)

    def _prepare(self, batch: Batch) -> tuple[Shaped, Any]:
        batch = self._in_part(batch) if self._in_part else batch
        shaped = Shaped(None) if self._survey.is_surprised else self._shaper.shape(batch)
        return shaped, None if shaped.values is None else self._writer.prepare(shaped.values, shaped.sides)

    def _place(self, ready: tuple[Shaped, Any]) -> Callable[[], tuple[Shaped, Any]]:
        shaped, prepared = ready
        fill = None if prepared is None else self._writer.place(prepared)
        return lambda: (shaped, fill and fill())

    def _add(self, shaped: Shaped, written: Any) -> None:
        self._shaper.note(shaped)
        if written is not None:
            self._writer.add(written)

    def _warn_if_it_will_not_fit(self, done: int) -> None:
        self._will_estimate = False
        peak = self._writer.peak_bytes()
        nrows = self._source.request.options.nrows or np.inf
        needed = peak * min((self._source.total or 0) / done, nrows / max(self._writer.rows, 1))
        if needed > (free := self._writer.workspace.room()):
            text = f"will need about {byte_size(needed)}, but its disk has room for {byte_size(free)}"
            warn(WarningKind.DISK_SPACE, f"{self._job.out} {text}; make room, or choose a narrower dtype")


# ---- From a source's rows to the output's: the transform, the cast, and the names and categories that follow.


@dataclass(frozen=True)
class Shaped:
    values: Array | None
    """The output's rows. None where a transform left none, as their width then means nothing."""
    sides: Sides = field(default_factory=dict)
    rounded: Sequence[int] = ()
    needs_float64: bool = False


class Shaper:
    """Turns a source's batches into the output's. `shape` runs on any thread, and `note` takes its results in order."""

    def __init__(self, source: Source, job: Job, needs_names: bool) -> None:
        """`needs_names` refuses a transform whose rows have another width than the names that are known now."""
        self._source, self._job = source, job
        self._width: int | None = None
        self._names = storable_names(self._names_for(None))
        self._needs_names = needs_names or bool(job.columns)
        watched = Schema(self._names, self.metadata().categories if job.transform else {})
        self._coded = {self._names[at]: at for at in watched.categorical}
        self._is_tried = False
        self._described: tuple[dict[str, int], Metadata] | None = None
        self._rounding = RoundingWarner(source.dtype)

    def shape(self, batch: Batch) -> Shaped:
        values, transform = batch.values, self._job.transform
        if transform and len(values):
            values = self._transformed(batch, transform)
        if transform and not len(values):
            return Shaped(None)
        width = values.shape[1]
        if width != len(self._names) and self._needs_names:
            self._names_for(width)  # this refuses `columns` of another length
            raise ValueError(f"the transform gives {counted(width, 'column')}; name them with columns")
        survey = self._source.survey
        if (
            transform
            and survey.draft.dtype is None
            and survey.dtype == FLOAT32
            and values.dtype.kind in "iuf"
            and loses_digits(values)
        ):
            return Shaped(None, needs_float64=True)
        try:
            values, rounded = cast_rows(values, self._source.dtype)
        except Unfit as unfit:
            raise unfit.placed(0, self._names_for(width)[unfit.column]) from None
        for name, at in self._coded.items() if width == len(self._names) else ():
            if not are_codes(values[:, at], self._source.coder.sizes()[name]).all():
                raise ValueError(
                    f"the transform gives {quoted(name)} values that are not the codes of its categories, whose texts "
                    "would be lost; leave that column as it is, list it in exclude, or rename it with columns"
                )
        return Shaped(values, batch.sides, rounded)

    def _transformed(self, batch: Batch, transform: Callable[[Any], Any]) -> Array:
        plan = self._source.plan
        rows = SourceRows(batch.values, batch.sides, plan, self._describe_source)
        if not self._is_tried:
            self._is_tried = len(batch.values) > 1
            require_row_by_row(transform, rows, keeps_names=not self._job.columns)
        values = rows.transformed(transform)
        if plan.sides and len(values) != len(batch.values):
            named = [side.key for side in plan.sides if side.key is not None]
            beside = ["row labels"] * plan.has_labels + [f"side columns {listed(named)}"] * bool(named)
            options = ["index_col=None"] * plan.has_labels + ["exclude"] * (bool(named) or plan.label is not None)
            raise ValueError(
                f"the transform changes the number of rows, which the {' and the '.join(beside)} cannot follow; "
                "choose rows with matrix.filter and convert that view, "
                f"or do without them through {' and '.join(options)}"
            )
        return values

    def _describe_source(self) -> Metadata:
        """The source's categories so far. They are listed again only once they have grown."""
        coder, described = self._source.coder, self._described
        if described is None or described[0] != coder.sizes():
            metadata = Metadata(categories=coder.categories(sizes := coder.sizes()), ordered=self._source.plan.ordered)
            described = self._described = sizes, metadata
        return described[1]

    def note(self, shaped: Shaped) -> None:
        if shaped.values is not None and self._width is None:
            self._width = shaped.values.shape[1]
        if shaped.rounded:
            self._rounding.note(shaped.rounded, self._names_for(self._width))

    def metadata(self) -> Metadata:
        """The output's names, and its categories so far."""
        plan, known = self._source.plan, self._source.coder.categories()
        names = self._names_for(self._width)
        if self._job.transform:  # a transform may move a column, so categories go with their names
            kept = set(names) if self._job.columns or names is plan.columns else ()
            categories = {name: texts for name, texts in known.items() if name in kept}
        else:
            categories = {names[at]: known[plan.columns[at]] for at in plan.categorical}
        for name in (
            side.key for side in plan.sides if side.key is not None and names is not plan.columns and side.key in names
        ):
            raise ValueError(
                f"columns has {quoted(name)}, which is the name of a side column; leave that out with exclude"
            )
        renamed = dict(zip(plan.columns, names, strict=False)) if plan.units else {}
        units = {} if self._job.transform else {renamed.get(name, name): unit for name, unit in plan.units.items()}
        moved = {} if self._job.transform else {plan.columns[at]: names[at] for at in plan.categorical}
        ordered, numeric = ({moved.get(name, name) for name in each} for each in (plan.ordered, plan.numeric))
        is_same_width = len(names) == len(plan.columns)
        sides = tuple(side._replace(position=side.position if is_same_width else 0) for side in plan.sides)
        return Metadata.of(Schema(names, categories, sides, plan.index_name, units, None, ordered, numeric))

    def final_metadata(self, plan: Plan) -> Metadata:
        return replace(self.metadata(), provenance=self._source.provenance(plan))

    def _names_for(self, width: int | None) -> tuple[str, ...]:
        """The output's column names. `width` is that of the rows, once it is known."""
        names, given = self._source.plan.columns, self._job.columns
        expected = width if self._job.transform else len(names)
        if given is not None and expected not in (None, len(given)):
            raise ValueError(f"columns has {counted(len(given), 'name')}, but the rows have {expected:,} columns")
        return given or (names if width is None or width == len(names) else numbered_names(width))


# ---- What stands between a source and its writer.


def require_possible(job: Job, has_like: bool, has_client: bool) -> None:
    if job.sort_by is not None and not job.sort_by:
        raise ValueError("sort_by names no column")
    if job.transpose and (job.sort_by or has_like):
        raise ValueError(
            f"{'sort_by' if job.sort_by else 'like'} could be about the columns before transpose or after it; "
            "convert twice, with one of them each time"
        )
    if has_client and (job.transpose or job.sort_by):
        raise ValueError(
            f"{'transpose' if job.transpose else 'sort_by'} runs on one machine; "
            "convert on the cluster first, and then convert its result without client"
        )


def sink_for(writer: Writer, source: Source) -> AbstractContextManager[Sink]:
    # These are imported late, as most conversions need neither.
    if source.request.job.transpose:
        from mmapmatrix._convert.transpose import Transposer

        return Transposer(writer, source)
    if source.request.job.sort_by:
        from mmapmatrix._convert.sort import Sorter

        return Sorter(writer, source)
    return nullcontext(writer)
