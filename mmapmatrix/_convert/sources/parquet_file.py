"""One Parquet file, local or behind a URL, read a few rows at a time."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import accumulate, pairwise, starmap
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from mmapmatrix._convert.sources.arrow_table import ArrowTable
from mmapmatrix._io.files import FileIdentity, changed_while_read
from mmapmatrix._io.names import is_url, source_name
from mmapmatrix._io.paths import identify
from mmapmatrix._io.remote import RemoteFile
from mmapmatrix.errors import FormatError

_BUFFER_BYTES = 16 << 10  # for each column; what passes through it is copied once more
_READER_BYTES_A_COLUMN = 3 << 20  # a page, and a dictionary both packed and decoded


class ParquetFile(ArrowTable):
    def __init__(self, path: str, int96_unit: str = "ns") -> None:
        """`int96_unit` is for the timestamps of Spark and Hive, which wrap around where it cannot hold them."""
        self.name = source_name(path)
        self.identity = identify(path) or FileIdentity.of(path)
        self._path, self.is_remote = path, is_url(path)
        # Over a network each column of a row group is one request, where a buffer would make many.
        source, buffer_size = (RemoteFile(path), 0) if self.is_remote else (pa.OSFile(path), _BUFFER_BYTES)
        with self._errors():
            self._file = pq.ParquetFile(
                source,
                buffer_size=buffer_size,
                pre_buffer=False,
                page_checksum_verification=True,
                coerce_int96_timestamp_unit=int96_unit,
            )
            self.rows: int = self._file.metadata.num_rows
            super().__init__(self.name, self._file.schema_arrow, self.rows)

    def is_int96(self, name: str) -> bool:
        return any(column.path == name and column.physical_type == "INT96" for column in self._file.schema)

    def row_bytes(self, name: str) -> int:
        """The most that a row of this column takes on average in any row group, before compression."""
        metadata = self._file.metadata
        at = next(at for at, column in enumerate(self._file.schema) if column.path == name)
        groups = map(metadata.row_group, range(metadata.num_row_groups))
        return max(
            (each.column(at).total_uncompressed_size // max(each.num_rows, 1) for each in groups), default=0
        )

    def groups(self) -> list[range]:
        """The rows of each row group."""
        metadata = self._file.metadata
        counts = (metadata.row_group(group).num_rows for group in range(metadata.num_row_groups))
        return list(starmap(range, pairwise(accumulate(counts, initial=0))))

    def reader_bytes(self, group: int, columns: int) -> int:
        """About what it takes in memory to read so many columns of a row group."""
        whole: int = self._file.metadata.row_group(group).total_byte_size
        return whole if self.is_remote else min(whole, columns * _READER_BYTES_A_COLUMN)

    def batches(self, columns: list[str], size: int) -> Iterator[Any]:
        for group, rows in enumerate(self.groups()):
            yield from (batch for _, batch in self.batches_of(group, rows, columns, size))
        self.refuse_if_changed()

    def batches_of(self, group: int, rows: range, columns: list[str], size: int) -> Iterator[tuple[int, Any]]:
        """Each with the number of its first row, and all but the last with `size` rows.

        Threads may read different groups or columns at once, with one `size`.
        """
        start, pieces = rows.start, []
        with self._errors():
            for piece in self._file.iter_batches(size, [group], columns, use_threads=False) if rows else ():
                pieces.append(piece)
                if (count := sum(map(len, pieces))) < min(size, rows.stop - start):
                    continue
                if count > min(size, rows.stop - start):
                    break
                batch, pieces = _joined(pieces), []
                yield start, batch
                start += count
        if start != rows.stop or pieces:
            raise FormatError(f"{self.name} is damaged: its row group {group} has the wrong length")

    def refuse_if_changed(self) -> None:
        if not self.is_remote and identify(self._path) != self.identity:
            raise changed_while_read(self.name)

    def close(self) -> None:
        self._file.close(force=True)

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except (pa.ArrowException, OSError) as error:
            is_ours = isinstance(error, OSError) and (error.errno or self.name in str(error))
            if is_ours or isinstance(error, MemoryError):
                raise
            raise FormatError(f"{self.name} is cut off or damaged: {error}") from error


def _joined(pieces: list[Any]) -> Any:
    """Arrow cuts a batch in pieces where a column has more than the 2 GiB of text that its type can hold."""
    if len(pieces) == 1:
        return pieces[0]
    table = pa.Table.from_batches(pieces)
    fields = [
        each.with_type(pa.large_string()) if each.type == pa.string() else each for each in table.schema
    ]
    [batch] = table.cast(pa.schema(fields)).combine_chunks().to_batches()
    return batch
