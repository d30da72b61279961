"""What sorting and transposing share. Both are external algorithms: rows are collected in *runs* that fit in memory,
those are saved in the workspace, and the output is then made of them in parts that do not depend on each other.
"""

from __future__ import annotations

import os
import shutil
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from mmapmatrix._base import Array, DType, Indices, Task, TaskQueue, config, machine, ordered_map, progress_bar
from mmapmatrix._convert.sources.source import Job
from mmapmatrix._convert.writers.spool import ColumnSpool, array_class
from mmapmatrix._convert.writers.writer import Sink, Writer
from mmapmatrix._io.output import OutputFile
from mmapmatrix._store.metadata import Metadata
from mmapmatrix._table.side_columns import SideKey, Sides, concatenated

_RUN_READ_BYTES = 1 << 20  # from each run at a time, where memory allows
_WIDE_BATCH_BYTES = 64 << 20


@dataclass(frozen=True)
class Rows:
    values: Array
    sides: Sides = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.values)

    @property
    def nbytes(self) -> int:
        return self.values.nbytes + sum(column.nbytes for column in self.sides.values())

    def take(self, rows: Indices) -> Rows:
        return Rows(self.values.take(rows, 0), {key: column.read(rows) for key, column in self.sides.items()})

    @classmethod
    def joined(cls, parts: Sequence[Rows]) -> Rows:
        return cls(np.concatenate([part.values for part in parts]), joined_sides([part.sides for part in parts]))


def joined_sides(parts: Sequence[Sides]) -> Sides:
    """The side columns that all these batches have, end to end."""
    keys = [key for key in (parts[0] if parts else ()) if all(key in part for part in parts)]
    return {key: concatenated([part[key] for part in parts]) for key in keys}


class RowFile:
    """A file of rows and their side columns, which are appended and later read on any thread."""

    def __init__(self, folder: str, dtype: DType, width: int) -> None:
        os.mkdir(folder)
        self._folder, self._file = folder, OutputFile(os.path.join(folder, "values"))
        self._spools: dict[SideKey, ColumnSpool] = {}
        self._dtype, self._width, self._row_bytes = dtype, width, width * dtype.itemsize

    def __len__(self) -> int:
        return self._file.size // self._row_bytes

    def append(self, rows: Rows) -> None:
        self._file.append(rows.values)
        for key, column in rows.sides.items():
            if key not in self._spools:
                count = len(self._spools)
                self._spools[key] = ColumnSpool(self._folder, str(count), column.type, array_class(count))
            self._spools[key].append(column)

    def read(self, ranges: Sequence[range]) -> Rows:
        values, at = np.empty((sum(map(len, ranges)), self._width), self._dtype), 0
        for each in ranges:
            self._file.read_into(values[at : at + len(each)], each.start * self._row_bytes)
            at += len(each)
        return Rows(values, {key: concatenated(list(map(spool.read, ranges))) for key, spool in self._spools.items()})

    def delete(self) -> None:
        """Close and remove the files. It is safe to call this twice."""
        self._file.close()
        while self._spools:
            self._spools.popitem()[1].close()
        shutil.rmtree(self._folder, ignore_errors=True)


# ---- The sink that stands before the writer


@dataclass(frozen=True)
class Rearranged:
    """What a rearranger has to write."""

    metadata: Metadata
    rows: int
    row_bytes: int
    """The memory that a row takes while it is loaded."""
    load: Callable[[range, int], Iterator[Rows]]
    """Gives some of the rows, in batches of a given length. It runs on any thread."""


class Rearranger(Sink):
    """A sink that stands before the writer, and passes the rows on to it in `finish`.

    Half of its memory is for two runs: one fills while a thread saves the other. A table of one run is never saved.
    """

    doing: str

    def __init__(self, writer: Writer, job: Job) -> None:
        super().__init__(writer.workspace, writer.dtype)
        self._writer, self._job = writer, job
        self._memory = min(machine.free_memory() // 2, config().most_rearranging_bytes)
        self._run_bytes = self._memory // 4
        self._bytes = 0
        self._cleanup = ExitStack()
        self._files: list[RowFile] = []
        self._saver = TaskQueue()
        self._saving: Task[None] | None = None

    def __enter__(self) -> Self:
        self._folder = self._cleanup.enter_context(self.workspace.scratch())
        return self

    def __exit__(self, *error: object) -> None:
        with self._cleanup:
            self._saver.finish()
            for file in self._files:
                file.delete()

    def peak_bytes(self) -> int:
        return 2 * self._bytes

    def finish(self, metadata: Metadata) -> None:
        asked = {"transpose": True} if self._job.transpose else {"sort_by": self._job.sort_by}
        provenance = {**metadata.provenance, "options": {**metadata.provenance.get("options", {}), **asked}}
        output, writer = self._output(replace(metadata, provenance=provenance)), self._writer
        self._wait_until_saved()
        writer.dtype, writer.source_bytes = self.dtype, self._bytes
        writer.start(lambda: output.metadata)
        step = _batch_rows(len(output.metadata.columns or ()) * self.dtype.itemsize, output.row_bytes)
        threads, size = self._threads_and_part_rows(output.row_bytes, step)

        def prepared(start: int) -> list[Any]:
            batches = output.load(range(start, min(start + size, output.rows)), step)
            return [writer.prepare(batch.values, batch.sides) for batch in batches]

        parts = ordered_map(prepared, range(0, output.rows, size), threads)
        with closing(parts), progress_bar(self._job.progress, self.doing, output.rows, " rows") as show:
            for part in parts:
                while part:
                    writer.write(part.pop(0))
                show(writer.rows)
        self.__exit__()  # closing the runs gives the disk room again for the side columns
        writer.finish(output.metadata)

    @abstractmethod
    def _output(self, metadata: Metadata) -> Rearranged:
        """What to write, now that every row has come."""

    @abstractmethod
    def _runs_in_a_part(self) -> int:
        """How many places a part of the output is read from."""

    def _new_file(self, width: int) -> RowFile:
        self._files.append(RowFile(os.path.join(self._folder, str(len(self._files))), self.dtype, width))
        return self._files[-1]

    def _save_behind(self, save: Callable[[], None]) -> None:
        self._wait_until_saved()
        self._saving = self._saver.submit(save)

    def _wait_until_saved(self) -> None:
        if self._saving:
            self._saving.result()

    def _threads_and_part_rows(self, row_bytes: int, step: int) -> tuple[int, int]:
        """How many threads make parts, and how many rows a part has.

        Parts are as small as long reads allow. Each thread holds two copies of one, and two more parts wait.
        """
        wanted = max(self._runs_in_a_part() * _RUN_READ_BYTES, config().smallest_part_bytes)
        batches = max(min(wanted, self._largest_part_bytes) // (step * row_bytes), 1)
        affordable = (self._memory // (batches * step * row_bytes) - 2) // 2
        return max(min(self._job.thread_count, affordable), 1), batches * step

    @property
    def _largest_part_bytes(self) -> int:
        return self._memory // 8


def _batch_rows(value_bytes: int, row_bytes: int) -> int:
    """The rows of a batch. They rest on the shape alone, so that checksums and statistics are the same on every
    machine.

    The statistics of a batch cost the same for any number of rows, so a wide table gets large batches.
    """
    return max(config().matrix_piece_bytes // row_bytes, min(64, _WIDE_BATCH_BYTES // value_bytes), 1)
