"""The file that a `ParquetWriter` builds.

pyarrow writes a file on one thread. So each row group is encoded as a small file of its own, in memory, on any
thread. Their bodies are laid end to end, and their footers become one.
"""

from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from mmapmatrix._base import Bytes, DType
from mmapmatrix._io.output import BulkFile
from mmapmatrix._native import kernels
from mmapmatrix._table.arrow import ArrowBatches, array_of_labels, text_labels
from mmapmatrix._table.schema import Schema
from mmapmatrix._table.side_columns import NARROW_KINDS, NumberColumn, UntypedText

_MAGIC = b"PAR1"  # a file is this, the body, the footer, the footer's length, and this again
_LENGTH_BYTES = 4
_LARGEST_DICTIONARY_BYTES = 1 << 30  # beyond it, pyarrow stops using a dictionary, and so loses its order


class ParquetOutput:
    def __init__(self, path: str, compression: str | None, threads: int) -> None:
        self._file, self._compression, self._threads = BulkFile(path), compression, threads
        self._pool = ThreadPoolExecutor(threads, "mmapmatrix-parquet")
        self._encoding: deque[tuple[Future[Bytes], int]] = deque()
        self._footer: Any = None
        self._file.reserve(len(_MAGIC))

    @property
    def size(self) -> int:
        """What is still being encoded counts as it was given."""
        return self._file.size + sum(size for _, size in self._encoding)

    def append(self, make_table: Callable[[], Any], size: int = 0) -> None:
        """`make_table` gives a table on another thread. A later call raises its errors."""
        self._encoding.append((self._pool.submit(lambda: _encoded(make_table(), self._compression)), size))
        self._store_all_but(self._threads)

    def finish(self) -> None:
        self._store_all_but(0)
        self._footer.write_metadata_file(sink := pa.BufferOutputStream())
        self._file.append(sink.getvalue()[len(_MAGIC) :])
        self._file.write(_MAGIC, 0)
        self._file.truncate(self._file.size)
        self._file.sync()

    def close(self) -> None:
        """It may be called twice, or on a disk that is full."""
        with closing(self._file):
            self._pool.shutdown(cancel_futures=True)
            self._encoding.clear()

    def _store_all_but(self, count: int) -> None:
        while len(self._encoding) > count:
            whole = self._encoding.popleft()[0].result()[len(_MAGIC) : -len(_MAGIC)]
            length = int.from_bytes(whole[-_LENGTH_BYTES:].tobytes(), "little")
            body, footer = np.split(whole[:-_LENGTH_BYTES], [-length])
            moved = _parsed(kernels.moved_parquet_footer(footer, self._file.size - len(_MAGIC)))
            self._file.append(body)
            if self._footer is None:
                self._footer = moved
            else:
                self._footer.append_row_groups(moved)


def _encoded(table: Any, compression: str | None) -> Bytes:
    pq.write_table(
        table,
        sink := pa.BufferOutputStream(),
        compression=compression or "snappy",
        use_dictionary=[field.name for field in table.schema if pa.types.is_dictionary(field.type)],
        dictionary_pagesize_limit=_LARGEST_DICTIONARY_BYTES,
        write_page_checksum=True,
        write_page_index=False,
    )
    return np.frombuffer(sink.getvalue(), np.uint8)


def _parsed(footer: bytes) -> Any:
    length = len(footer).to_bytes(_LENGTH_BYTES, "little")
    return pq.read_metadata(pa.BufferReader(b"".join([_MAGIC, footer, length, _MAGIC])))


def copy_narrowed(path: str, output: ParquetOutput, schema: Schema, dtype: DType, kind: int | None) -> None:
    """Copy a file with its labels of text as one of NARROW_KINDS, or with none."""
    label_dtype = None if kind is None else np.dtype(NARROW_KINDS[kind][0])
    fields = ArrowBatches(schema, dtype, label_dtype).schema

    def table_of(group: int) -> Any:
        texts, *columns = file.read_row_group(group, use_threads=False).columns
        if kind is not None:
            own = text_labels(texts.combine_chunks())
            narrowed = UntypedText(own.text, own.ends).narrowed(kind)
            assert narrowed is not None
            columns.insert(0, array_of_labels(NumberColumn(narrowed)))
        return pa.Table.from_arrays(columns, schema=fields)

    with pa.OSFile(path) as stream, closing(output):
        file = pq.ParquetFile(stream, page_checksum_verification=True, pre_buffer=False)
        for group in range(file.num_row_groups):
            output.append(partial(table_of, group))
        output.finish()
