"""The Parquet file that a conversion wrote, as a matrix. `open` takes none, as Parquet has no codes of its own."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from mmapmatrix._base import Array, DType, Indices, cached_property
from mmapmatrix._base.ranges import by_run
from mmapmatrix._io.files import FileIdentity, MappedFile
from mmapmatrix._store.chunked import ChunkedStore
from mmapmatrix._store.metadata import Metadata
from mmapmatrix._table.categories import codes_by_text
from mmapmatrix._table.side_columns import SideColumn
from mmapmatrix.errors import FormatError


class _RowGroups:
    def __init__(self, file: MappedFile) -> None:
        self._path, self._bytes = file.path, pa.py_buffer(file.bytes)
        self._footer = pq.read_metadata(pa.BufferReader(self._bytes))
        self.schema = self._footer.schema.to_arrow_schema()
        sizes = [self._footer.row_group(group).num_rows for group in range(self._footer.num_row_groups)]
        self.starts = np.cumsum([0, *sizes], dtype=np.int64)

    def read(self, group: int, columns: list[int]) -> Any:
        """Some columns of a row group. Each call has a reader of its own, as threads cannot share one."""
        try:
            file = pq.ParquetFile(pa.BufferReader(self._bytes), metadata=self._footer, page_checksum_verification=True)
            return file.reader.read_row_group(group, columns, use_threads=False).columns
        except (pa.ArrowInvalid, OSError) as error:
            raise FormatError(f"{self._path} is damaged: {error}") from error


class ParquetStore(ChunkedStore):
    """A Parquet file whose chunks are its row groups. `metadata` is the writer's, and labels are the first column."""

    format = "Parquet"
    has_checklist, has_checked_rows = False, True

    def __init__(self, file: MappedFile, dtype: DType, metadata: Metadata, has_labels: bool) -> None:
        super().__init__()
        self._groups, self.has_labels = _RowGroups(file), has_labels
        self.files, self.dtype = (file.identity,), dtype
        self.shape = int(self._groups.starts[-1]), len(metadata.columns or ())
        labels, name = (_ParquetLabels(self._groups), metadata.index_name) if has_labels else (None, None)
        self.metadata = Metadata(metadata.columns, labels, name, metadata.categories, provenance=metadata.provenance)

    @property
    def chunk_starts(self) -> Indices:
        return self._groups.starts

    def decode(self, chunk: int) -> Array:
        names, first = self.metadata.columns or (), int(self.has_labels)
        values = np.empty((len(names), int(np.diff(self.chunk_starts[chunk : chunk + 2])[0])), self.dtype)
        for at, column in enumerate(self._groups.read(chunk, list(range(first, first + len(names))))):
            if (codes := self._codes.get(names[at])) is not None:
                pieces = [
                    pa.array([codes[text] for text in piece.dictionary.to_pylist()], pa.int64()).take(piece.indices)
                    for piece in column.chunks
                ]
                column = pa.chunked_array(pieces, pa.int64())
            values[at] = column.to_numpy()
        return np.ascontiguousarray(values.T)

    @property
    def about(self) -> dict[str, Any]:
        """The metadata that the file itself lacks, which a pickle has to keep."""
        return {name: getattr(self.metadata, name) for name in ("columns", "index_name", "categories", "provenance")}

    @cached_property
    def _codes(self) -> dict[str, dict[str, int]]:
        return {name: codes_by_text(texts) for name, texts in self.metadata.categories.items()}


class _ParquetLabels(SideColumn):
    def __init__(self, groups: _RowGroups) -> None:
        self._groups, self._last = groups, (-1, pa.nulls(0))
        self.dtype = pa.nulls(0, groups.schema.field(0).type).to_numpy(zero_copy_only=False).dtype

    def __len__(self) -> int:
        return int(self._groups.starts[-1])

    def take(self, rows: Indices) -> Array:
        labels = np.empty(len(rows), self.dtype)
        for group, places, within in by_run(self._groups.starts, rows):
            last, column = self._last
            if last != group:
                column = self._groups.read(group, [0])[0]
                self._last = group, column
            labels[places] = column.take(within).to_numpy()
        return labels


def reopen_parquet(identity: FileIdentity, dtype: DType, about: Mapping[str, Any], has_labels: bool) -> ParquetStore:
    return ParquetStore(MappedFile.reopen(identity), dtype, Metadata(**about), has_labels)
