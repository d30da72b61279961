"""The file that a `ParquetWriter` builds."""

from contextlib import closing, suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from mmapmatrix._base import DType
from mmapmatrix._table.arrow import ArrowBatches
from mmapmatrix._table.labels import NARROW_KINDS, SpelledLabels
from mmapmatrix._table.schema import Schema
from mmapmatrix._write.output_file import OutputFile

_LARGEST_DICTIONARY_BYTES = (
    1 << 30
)  # beyond its limit, pyarrow stops using a dictionary, and so loses its order


class ParquetOutput:
    def __init__(self, path: str, schema: Any, compression: str | None) -> None:
        self._syncer = OutputFile(
            path, sync_behind=False
        )  # open from the start, to hear of every failed write
        self._stream = pa.OSFile(path, "wb")
        self._writer = pq.ParquetWriter(
            self._stream,
            schema,
            compression=compression or "snappy",
            use_dictionary=[field.name for field in schema if pa.types.is_dictionary(field.type)],
            dictionary_pagesize_limit=_LARGEST_DICTIONARY_BYTES,
            write_page_checksum=True,
        )

    def append(self, rows: Any) -> None:
        self._writer.write(rows)

    def finish(self) -> None:
        self._writer.close()
        self._stream.close()
        self._syncer.sync()

    def close(self) -> None:
        """It may be called twice, or on a disk that is full."""
        for close in (self._writer.close, self._stream.close):
            with suppress(OSError, pa.ArrowException):
                close()
        self._writer.is_open = False  # or pyarrow tries once more, when the writer is collected
        self._syncer.close()


def write_again(
    path: str, out: str, schema: Schema, dtype: DType, narrow_kind: int | None, compression: str | None
) -> None:
    """Copy a file with its labels of text as one of NARROW_KINDS, or with none."""
    label_dtype = None if narrow_kind is None else np.dtype(NARROW_KINDS[narrow_kind][0])
    fields = ArrowBatches(schema, dtype, label_dtype).schema
    with pa.OSFile(path) as stream, closing(ParquetOutput(out, fields, compression)) as output:
        file = pq.ParquetFile(stream, page_checksum_verification=True)
        for group in range(file.num_row_groups):
            texts, *columns = file.read_row_group(group).columns
            if narrow_kind is not None:
                labels = SpelledLabels.of(texts.to_pylist())
                assert isinstance(labels, SpelledLabels)
                columns.insert(0, pa.array(labels.narrowed(narrow_kind), from_pandas=True))
            output.append(pa.Table.from_arrays(columns, schema=fields))
        output.finish()
