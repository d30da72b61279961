"""The Parquet file that a conversion wrote, as a matrix. `open` takes none, as Parquet has no codes of its own."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from mmapmatrix._base import Array, DType, Indices, cached_property
from mmapmatrix._io.files import FileIdentity, MappedFile
from mmapmatrix._store.chunked import ChunkedStore
from mmapmatrix._store.metadata import Metadata
from mmapmatrix._table.arrow import held_column, side_type_of
from mmapmatrix._table.categories import codes_by_text
from mmapmatrix._table.side_columns import TEXT, HeldColumn, SideColumn, SideType, missing_column, read_by_runs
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
    """A Parquet file whose chunks are its row groups. `about` is what the writer knew of its columns."""

    format = "Parquet"
    has_checklist, has_checked_rows = False, True

    def __init__(self, file: MappedFile, dtype: DType, about: Mapping[str, Any]) -> None:
        """`about` has the fields of a `Metadata`, but for each side its key, position and whether it has gaps."""
        super().__init__()
        self._groups, self.about = _RowGroups(file), about
        self.files, self.dtype = (file.identity,), dtype
        self.shape = int(self._groups.starts[-1]), len(about["columns"])
        fields = {key: position + number for number, (key, position, _) in enumerate(about["sides"])}
        self._fields = np.delete(np.arange(len(self._groups.schema)), list(fields.values())).tolist()
        sides = {key: _ParquetColumn(self._groups, fields[key], has_gaps) for key, _, has_gaps in about["sides"]}
        positions = {key: position for key, position, _ in about["sides"]}
        self.metadata = Metadata(
            **{"ordered": tuple(about["categories"]), **about, "sides": sides}, positions=positions
        )

    @property
    def chunk_starts(self) -> Indices:
        return self._groups.starts

    def decode(self, chunk: int) -> Array:
        names = self.metadata.columns or ()
        values = np.empty((len(names), int(np.diff(self.chunk_starts[chunk : chunk + 2])[0])), self.dtype)
        for at, column in enumerate(self._groups.read(chunk, self._fields)):
            if (codes := self._codes.get(names[at])) is not None:
                pieces = [
                    pa.array([codes[text] for text in piece.dictionary.to_pylist()], pa.int64()).take(piece.indices)
                    for piece in column.chunks
                ]
                column = pa.chunked_array(pieces, pa.int64())
            values[at] = column.to_numpy()
        return np.ascontiguousarray(values.T)

    @cached_property
    def _codes(self) -> dict[str, dict[str, int]]:
        return {name: codes_by_text(texts) for name, texts in self.metadata.categories.items()}


class _ParquetColumn(SideColumn):
    def __init__(self, groups: _RowGroups, field: int, has_gaps: bool) -> None:
        self._groups, self._field, self.has_gaps = groups, field, has_gaps
        kind = groups.schema.field(field).type
        self.type = side_type_of(kind) or (
            TEXT if pa.types.is_large_string(kind) else SideType(np.dtype(kind.to_pandas_dtype()))
        )
        self._last = -1, missing_column(self.type)

    def __len__(self) -> int:
        return int(self._groups.starts[-1])

    def read(self, rows: Indices) -> HeldColumn:
        return read_by_runs(self._groups.starts, rows, self._read_in, self.type)

    def _read_in(self, group: int, rows: Indices) -> HeldColumn:
        last, column = self._last
        if last != group:
            column = held_column(self._groups.read(group, [self._field])[0].combine_chunks(), self.type)
            self._last = group, column
        return column.read(rows)


def reopen_parquet(identity: FileIdentity, dtype: DType, about: Mapping[str, Any]) -> ParquetStore:
    return ParquetStore(MappedFile.reopen(identity), dtype, about)
