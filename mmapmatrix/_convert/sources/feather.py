"""The rows of Feather files, which are Arrow's own. A record batch takes the place of Parquet's row group."""

import threading
from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from mmapmatrix._convert.sources.parquet import ArrowFile, ParquetSource
from mmapmatrix._io.remote import RemoteFile


class FeatherFile(ArrowFile):
    has_lanes = False

    def _open(self, int96_unit: str) -> Any:
        self._stream = RemoteFile(self.path) if self.is_remote else pa.OSFile(self.path)
        self._reader, self._reading = pa.ipc.open_file(self._stream), threading.Lock()
        # The file does not list its batches' lengths, so its first column is read for them.
        first = pa.ipc.open_file(self._stream, options=pa.ipc.IpcReadOptions(included_fields=[0]))
        self.group_rows = [len(first.get_batch(at)) for at in range(first.num_record_batches)]
        return self._reader.schema

    def is_blank(self, name: str) -> bool:
        batches = self.batches([name], max(self.rows, 1))
        return all(batch.column(0).null_count == len(batch) for batch in batches)

    def reader_bytes(self, group: int, columns: int) -> int:
        return 8 * self.group_rows[group] * len(self.types)

    def _read(self, group: int, columns: list[str], size: int) -> Iterator[Any]:
        with self._reading:
            batch = self._reader.get_batch(group).select(columns)
        batch.validate(full=True)  # the format has no checksums, and a wrong offset would be read past its buffer
        return (batch.slice(start, size) for start in range(0, len(batch), size))

    def close(self) -> None:
        self._stream.close()


class FeatherSource(ParquetSource):
    file_class = FeatherFile


open_source = FeatherSource
