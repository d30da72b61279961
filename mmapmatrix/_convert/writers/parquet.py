"""Writing a matrix as Parquet."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from mmapmatrix._base import Array, DType, machine, require
from mmapmatrix._convert.writers.writer import Writer
from mmapmatrix._io.files import MappedFile
from mmapmatrix._store.metadata import Metadata
from mmapmatrix._store.store import Store
from mmapmatrix._table.categories import require_codes
from mmapmatrix._table.schema import Schema
from mmapmatrix._table.side_columns import (
    SideColumn,
    TextColumn,
    UntypedText,
    column_of,
    concatenated,
    picked,
)

ROW_GROUP_BYTES = 30 << 20  # a little under a power of two, as the buffer that takes it grows by doubling
_COPIES_OF_A_GROUP = 3  # in the memory of the thread that encodes it


@dataclass(frozen=True)
class HeldBatch:
    columns: Array
    """A row for each."""
    labels: SideColumn | None
    nbytes: int
    narrow_kinds: frozenset[int]
    """Which of NARROW_KINDS hold these labels, if a table of text spelled them."""
    has_blank_labels: bool


class ParquetWriter(Writer):
    """Batches wait in memory until they fill a row group. The first decides whether there are labels."""

    suffixes = (".parquet",)
    resume_obstacle = "a Parquet file is never resumed; .npy can be"
    writes_header_first = has_room_for_every_digit = True

    def __init__(
        self, out: str, dtype: DTypeLike, overwrite: bool, compression: str | None = None, threads: int = 1
    ) -> None:
        require("pyarrow", "parquet")
        super().__init__(out, dtype, overwrite, compression, threads)
        self._file: Any = None
        self._held, self._held_bytes = list[HeldBatch](), 0
        self._label_dtype: DType | None = None
        self._narrow_kinds: frozenset[int] | None = None
        self._has_blank_labels = True
        self._listed: dict[str, int] = {}
        """How many of each column's categories are in the file."""

    def start(self, describe: Callable[[], Metadata]) -> None:
        self._describe, self._width = describe, len(describe().columns or ())
        if not self._width:
            raise ValueError("a Parquet file has at least one column")

    def prepare(self, values: Array, labels: SideColumn | None = None) -> HeldBatch:
        if values.shape[1] != self._width:
            raise ValueError(f"rows of {values.shape[1]:,} columns do not fit {self._width:,} column names")
        columns = np.array(values.T, self.dtype, order="C")
        if labels is None or not self.keeps_labels:
            return HeldBatch(columns, None, columns.nbytes, frozenset(), False)
        own = picked(labels, np.arange(len(labels)))
        size = columns.nbytes + 8 * len(own) + (len(own.text) if isinstance(own, TextColumn) else 0)
        if isinstance(own, UntypedText):
            return HeldBatch(columns, own, size, own.narrow_kinds(), not len(own.text))
        return HeldBatch(columns, own, size, frozenset(), False)

    def add(self, prepared: HeldBatch) -> None:
        if not self.rows:
            self._label_dtype = None if prepared.labels is None else prepared.labels.dtype
        assert (prepared.labels is None) == (self._label_dtype is None)
        if not prepared.columns.size:
            return
        # Not after the batch: `_complete` needs a last row group, for the categories that no row has.
        if self._held and self._held_bytes + prepared.nbytes > ROW_GROUP_BYTES:
            self._write_group(self._describe())
        self._held.append(prepared)
        self._held_bytes += prepared.nbytes
        self.rows += prepared.columns.shape[1]
        kinds = self._narrow_kinds
        self._narrow_kinds = prepared.narrow_kinds if kinds is None else kinds & prepared.narrow_kinds
        self._has_blank_labels &= prepared.has_blank_labels

    def peak_bytes(self) -> int:
        whole: int = self._held_bytes + (self._file.size if self._file else 0)
        return 2 * whole if self._narrow_kinds else whole

    def open_result(self) -> Store:
        from mmapmatrix._store.parquet import ParquetStore

        return ParquetStore(MappedFile.open(self.workspace.out), self.dtype, self._metadata, self.has_labels)

    def _complete(self, metadata: Metadata) -> None:
        from mmapmatrix._convert.writers.parquet_file import copy_narrowed

        self._metadata = metadata
        self._write_group(self._describe())
        self._file.finish()
        self.has_labels = self._label_dtype is not None
        if self.rows and (self._has_blank_labels or self._narrow_kinds):
            # Only the last label shows whether all are integers or times, or all blank and so no labels.
            self.has_labels = not self._has_blank_labels
            kind = min(self._narrow_kinds) if self.has_labels and self._narrow_kinds else None
            first = self.workspace.path("with_text_labels")
            os.rename(self.workspace.data, first)
            self._file.close()
            self._file = self._new_file()
            copy_narrowed(first, self._file, self._schema(metadata), self.dtype, kind)
            os.remove(first)

    def _close_files(self) -> None:
        if self._file:
            self._file.close()

    def _schema(self, metadata: Metadata) -> Schema:
        return Schema(
            metadata.columns or (), metadata.categories, self._label_dtype is not None, metadata.index_name
        )

    def _new_file(self) -> Any:
        from mmapmatrix._convert.writers.parquet_file import ParquetOutput

        fitting = machine.free_memory() // 4 // (_COPIES_OF_A_GROUP * ROW_GROUP_BYTES)
        return ParquetOutput(self.workspace.data, self._compression, max(min(self._threads, fitting), 1))

    def _write_group(self, metadata: Metadata) -> None:
        if not self._file:
            self.workspace.clear()
            self._file = self._new_file()
        schema, size = self._schema(metadata), self._held_bytes
        for at in (
            schema.categorical if self._held else ()
        ):  # here, so that the error has its place in the order
            name, codes = schema.columns[at], np.concatenate([batch.columns[at] for batch in self._held])
            require_codes(codes, name, len(schema.categories[name]))
        make_table = partial(self._table_of, self._held, schema, self._listed)
        self._held, self._held_bytes = [], 0
        self._listed = {name: len(texts) for name, texts in schema.categories.items()}
        self._file.append(make_table, size)

    def _table_of(self, held: list[HeldBatch], schema: Schema, listed: Mapping[str, int]) -> Any:
        """It runs on any thread, and empties `held`."""
        import pyarrow as pa

        from mmapmatrix._table.arrow import ArrowBatches, arrow_dtype

        none = np.empty((self._width, 0), arrow_dtype(self.dtype))
        columns, labels = np.concatenate([none, *(batch.columns for batch in held)], axis=1), None
        if self._label_dtype is not None:
            parts = [batch.labels for batch in held if batch.labels is not None]
            labels = concatenated(parts or [column_of(np.empty(0, self._label_dtype))])
        held.clear()
        own = {}
        for at in schema.categorical:
            name = schema.columns[at]
            own[name] = _own_categories(columns[at], schema.categories[name], listed.get(name, 0))
        batches = ArrowBatches(replace(schema, categories=own), self.dtype, self._label_dtype)
        return pa.Table.from_batches([batches.of_columns(columns, labels)])


def _own_categories(codes: Array, texts: tuple[str, ...], listed: int) -> tuple[str, ...]:
    """The dictionary of one row group, to which `codes` are changed. The groups before have `listed` of the texts.

    A long one has only what the group uses and what is new, so the file still lists them all in order.
    """
    if listed <= len(codes):
        return texts
    is_present = codes == codes
    kept = np.union1d(codes[is_present].astype(np.int64), np.arange(listed, len(texts)))
    codes[is_present] = np.searchsorted(kept, codes[is_present])
    return tuple(texts[code] for code in kept.tolist())
