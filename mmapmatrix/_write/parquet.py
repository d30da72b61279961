"""Writing a matrix as Parquet."""

import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from mmapmatrix._base import Array, DType, require
from mmapmatrix._io.mapping import MappedFile
from mmapmatrix._store.contract import Store
from mmapmatrix._store.metadata import Metadata
from mmapmatrix._table.categories import require_codes
from mmapmatrix._table.labels import ArrayLabels, Labels, SpelledLabels
from mmapmatrix._table.schema import Schema
from mmapmatrix._write.writer import Writer

ROW_GROUP_BYTES = 32 << 20
_BYTES_OF_A_STRING = 64  # beyond its text, while it waits as a Python object


@dataclass(frozen=True)
class HeldBatch:
    values: Array
    labels: Array | None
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

    def prepare(self, values: Array, labels: Labels | None = None) -> HeldBatch:
        if values.shape[1] != self._width:
            raise ValueError(f"rows of {values.shape[1]:,} columns do not fit {self._width:,} column names")
        values = np.array(values, self.dtype)
        if labels is None or not self.keeps_labels:
            return HeldBatch(values, None, values.nbytes, frozenset(), False)
        rows = np.arange(len(labels))
        size = int(labels.sizes(rows).sum()) + len(rows) * _BYTES_OF_A_STRING * labels.dtype.hasobject
        if isinstance(labels, SpelledLabels):
            return HeldBatch(
                values, labels.take(rows), values.nbytes + size, labels.narrow_kinds(), not len(labels.text)
            )
        return HeldBatch(values, labels.take(rows), values.nbytes + size, frozenset(), False)

    def add(self, prepared: HeldBatch) -> None:
        if not self.rows:
            self._label_dtype = None if prepared.labels is None else prepared.labels.dtype
        assert (prepared.labels is None) == (self._label_dtype is None)
        if not len(prepared.values):
            return
        # Not after the batch: `_complete` needs a last row group, for the categories that no row has.
        if self._held and self._held_bytes + prepared.nbytes > ROW_GROUP_BYTES:
            self._write_group(self._describe())
        self._held.append(prepared)
        self._held_bytes += prepared.nbytes
        self.rows += len(prepared.values)
        kinds = self._narrow_kinds
        self._narrow_kinds = prepared.narrow_kinds if kinds is None else kinds & prepared.narrow_kinds
        self._has_blank_labels &= prepared.has_blank_labels

    def peak_bytes(self) -> int:
        size = os.path.getsize(self.workspace.data) if self._file else 0
        whole = size + self._held_bytes
        return 2 * whole if self._narrow_kinds else whole

    def open_result(self) -> Store:
        from mmapmatrix._store.formats.parquet import ParquetStore

        return ParquetStore(MappedFile.open(self.workspace.out), self.dtype, self._metadata, self.has_labels)

    def _complete(self, metadata: Metadata) -> None:
        from mmapmatrix._write.parquet_file import write_again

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
            write_again(
                first, self.workspace.data, self._schema(metadata), self.dtype, kind, self._compression
            )
            os.remove(first)

    def _close_files(self) -> None:
        if self._file:
            self._file.close()

    def _schema(self, metadata: Metadata) -> Schema:
        return Schema(
            metadata.columns or (), metadata.categories, self._label_dtype is not None, metadata.index_name
        )

    def _write_group(self, metadata: Metadata) -> None:
        from mmapmatrix._table.arrow import ArrowBatches
        from mmapmatrix._write.parquet_file import ParquetOutput

        held, self._held, self._held_bytes = self._held, [], 0
        values = np.concatenate([np.empty((0, self._width), self.dtype), *(batch.values for batch in held)])
        labels = None
        if self._label_dtype is not None:
            labels = ArrayLabels(
                np.concatenate([np.empty(0, self._label_dtype), *(batch.labels for batch in held)])
            )
        del held
        schema = self._schema(metadata)
        own = {
            schema.columns[at]: self._own_categories(values[:, at], schema, at) for at in schema.categorical
        }
        batches = ArrowBatches(replace(schema, categories=own), self.dtype, self._label_dtype)
        if not self._file:
            self.workspace.clear()
            self._file = ParquetOutput(self.workspace.data, batches.schema, self._compression)
        self._file.append(batches.of(values, labels))

    def _own_categories(self, codes: Array, schema: Schema, at: int) -> tuple[str, ...]:
        """The dictionary of one row group, to which `codes` are changed.

        A long one has only what the group uses and what is new, so the file still lists them all in order.
        """
        name = schema.columns[at]
        texts, listed = schema.categories[name], self._listed.get(name, 0)
        require_codes(codes, name, len(texts))
        self._listed[name] = len(texts)
        if listed <= len(codes):
            return texts
        is_present = codes == codes
        kept = np.union1d(codes[is_present].astype(np.int64), np.arange(listed, len(texts)))
        codes[is_present] = np.searchsorted(kept, codes[is_present])
        return tuple(texts[code] for code in kept.tolist())
