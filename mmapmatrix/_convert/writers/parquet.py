"""Writing a matrix as Parquet, through pyarrow's writer.

Batches wait in memory until they fill a row group, which one thread then encodes while the next one fills. Row groups
and their dictionaries follow from the rows alone, so the file's bytes do not depend on the number of threads.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from mmapmatrix._base import Array, Task, TaskQueue, config, require
from mmapmatrix._convert.writers.writer import Writer
from mmapmatrix._io.files import MappedFile
from mmapmatrix._io.output import OutputFile
from mmapmatrix._store.metadata import Metadata
from mmapmatrix._store.store import Store
from mmapmatrix._table.categories import require_codes, require_memory_to_export
from mmapmatrix._table.schema import Schema
from mmapmatrix._table.side_columns import HeldColumn, SideKey, Sides, TextColumn, copied

_LARGEST_DICTIONARY_BYTES = 1 << 30  # beyond it, pyarrow stops using a dictionary, and so loses its order
_BYTES_AN_ENTRY, _BYTES_A_LETTER = 180, 8  # of a dictionary, while pyarrow hashes and encodes it


@dataclass(frozen=True)
class HeldBatch:
    columns: Array
    """The values, transposed."""
    sides: Sides
    nbytes: int


class ParquetWriter(Writer):
    suffixes = (".parquet",)
    resume_obstacle = "a Parquet file is never resumed; .npy can be"
    writes_header_first = has_room_for_every_digit = True

    def __init__(
        self, out: str, dtype: DTypeLike, overwrite: bool, compression: str | None = None, threads: int = 1
    ) -> None:
        require("pyarrow", "parquet")
        super().__init__(out, dtype, overwrite, compression, threads)

    def _begin(self) -> None:
        self._file: _ParquetFile | None = None
        self._held, self._held_bytes = list[HeldBatch](), 0
        self._with_gaps: set[SideKey] = set()
        self._listed: dict[str, int] = {}
        """How many of each column's categories are in the file."""
        self._encoder = TaskQueue()
        self._encoding: Task[None] | None = None
        self._encoding_bytes = 0

    def start(self, describe: Callable[[], Metadata]) -> None:
        self._describe, self._width = describe, len(describe().columns or ())
        if not self._width:
            raise ValueError("a Parquet file has at least one column")

    def prepare(self, values: Array, sides: Sides) -> HeldBatch:
        if values.shape[1] != self._width:
            raise ValueError(f"rows of {values.shape[1]:,} columns do not fit {self._width:,} column names")
        columns = np.array(values.T, self.dtype, order="C")
        own = {key: _kept(column) for key, column in sides.items()}
        return HeldBatch(columns, own, columns.nbytes + sum(column.nbytes for column in own.values()))

    def add(self, prepared: HeldBatch) -> None:
        if not prepared.columns.size:
            return
        # A full group is written before the batch is added, so that `_complete` always has a last one, in which to list
        # the categories that no row has.
        if self._held and self._held_bytes + prepared.nbytes > config().row_group_bytes:
            self._write_group(is_last=False)
        self._held.append(prepared)
        self._held_bytes += prepared.nbytes
        self.rows += prepared.columns.shape[1]
        self._with_gaps |= {key for key, column in prepared.sides.items() if column.has_gaps}

    def peak_bytes(self) -> int:
        return self._held_bytes + self._encoding_bytes + (self._file.size if self._file else 0)

    def open_result(self) -> Store:
        from mmapmatrix._store.parquet import ParquetStore

        metadata = self._metadata
        about = {
            name: getattr(metadata, name)
            for name in ("columns", "index_name", "categories", "provenance", "units", "ordered", "numeric")
        }
        about["sides"] = [(side.key, side.position, side.key in self._with_gaps) for side in metadata.schema.sides]
        return ParquetStore(MappedFile.open(self.workspace.out), self.dtype, about)

    def _complete(self, metadata: Metadata) -> None:
        self._metadata = metadata
        file = self._write_group(is_last=True)
        self._wait_for_encoder()
        file.finish()

    def _close_files(self) -> None:
        self._encoder.finish(cancel=True)
        if self._file:
            self._file.close()

    def _write_group(self, is_last: bool) -> _ParquetFile:
        if not self._file:
            self.workspace.clear()
            self._file = _ParquetFile(self.workspace.data, self._compression)
        file, schema, held, earlier = self._file, self._describe().schema, self._held, dict(self._listed)
        # The codes are checked here and not in the task, so that an error has its place in the order.
        for at in schema.categorical:
            name, texts = schema.columns[at], schema.categories[schema.columns[at]]
            codes = np.concatenate([np.empty(0), *(batch.columns[at] for batch in held)])
            require_codes(codes, name, len(texts))
            # The coder may be ahead of these rows, by as much as the threads have read, so its later texts must wait.
            needed = len(texts) if is_last else int(np.nanmax(codes, initial=-1)) + 1
            self._listed[name] = max(earlier.get(name, 0), needed)
        schema = replace(
            schema, categories={name: schema.categories[name][:count] for name, count in self._listed.items()}
        )
        self._wait_for_encoder()
        self._encoding = self._encoder.submit(lambda: file.append(self._table_of(held, schema, earlier)))
        self._held, self._held_bytes, self._encoding_bytes = [], 0, self._held_bytes
        return file

    def _wait_for_encoder(self) -> None:
        if self._encoding:
            self._encoding.result()

    def _table_of(self, held: list[HeldBatch], schema: Schema, listed: Mapping[str, int]) -> Any:
        """The Arrow table of a row group. It empties `held`, to free the memory."""
        from mmapmatrix._table.arrow import ArrowBatches, arrow_dtype

        none = np.empty((self._width, 0), arrow_dtype(self.dtype))
        columns = np.concatenate([none, *(batch.columns for batch in held)], axis=1)
        sides = [batch.sides for batch in held]
        held.clear()
        own = {}
        for at in schema.categorical:
            name = schema.columns[at]
            own[name] = _own_categories(columns[at], schema.categories[name], listed.get(name, 0))
        require_memory_to_export(own.values(), _BYTES_AN_ENTRY, _BYTES_A_LETTER, "Parquet")
        batches = ArrowBatches(replace(schema, categories=own), self.dtype)
        return batches.table_of(columns, sides)


def _kept(column: HeldColumn) -> HeldColumn:
    """A column that outlives its batch. Only one that views other memory, such as a parser's, has to be copied."""
    is_own = isinstance(column, TextColumn) and column.text.flags.owndata and column.ends.flags.owndata
    return column if is_own else copied(column)


def _own_categories(codes: Array, texts: tuple[str, ...], listed: int) -> tuple[str, ...]:
    """The dictionary of one row group, to which `codes` are changed. The groups before have `listed` of the texts.

    A long dictionary has only what the group uses and what is new, so the file still lists all the texts in order.
    """
    if listed <= len(codes):
        return texts
    is_present = codes == codes
    kept = np.union1d(codes[is_present].astype(np.int64), np.arange(listed, len(texts)))
    codes[is_present] = np.searchsorted(kept, codes[is_present])
    return tuple(map(texts.__getitem__, kept.tolist()))


class _ParquetFile:
    """pyarrow's writer, which learns the schema from the first row group, on a file that we sync at the end."""

    def __init__(self, path: str, compression: str | None) -> None:
        self._path, self._compression = path, compression
        self._stream = require("pyarrow", "parquet").OSFile(path, "wb")
        self._writer: Any = None

    @property
    def size(self) -> int:
        return os.path.getsize(self._path)

    def append(self, table: Any) -> None:
        """Write a table as one row group."""
        import pyarrow as pa
        import pyarrow.parquet as pq

        self._writer = self._writer or pq.ParquetWriter(
            self._stream,
            table.schema,
            compression=self._compression or "snappy",
            use_dictionary=[field.name for field in table.schema if pa.types.is_dictionary(field.type)],
            dictionary_pagesize_limit=_LARGEST_DICTIONARY_BYTES,
            write_page_checksum=True,
        )
        self._writer.write_table(table, row_group_size=max(len(table), 1))

    def finish(self) -> None:
        self._writer.close()
        self._stream.close()
        with closing(OutputFile(self._path, self.size)) as written:
            written.sync()

    def close(self) -> None:
        """Close without finishing. It is safe to call this twice, or on a disk that is too full for the footer."""
        with suppress(OSError, ValueError), closing(self._stream):
            if self._writer:
                self._writer.close()
