"""Choosing the writer, by the output's name."""

from collections.abc import Sequence

from mmapmatrix._base import either
from mmapmatrix._io.names import source_name
from mmapmatrix._write.csv import CsvWriter
from mmapmatrix._write.hdf5 import Hdf5Writer
from mmapmatrix._write.npy import NpyWriter
from mmapmatrix._write.parquet import ParquetWriter
from mmapmatrix._write.writer import Writer

MATRIX_WRITERS: list[type[Writer]] = [NpyWriter, Hdf5Writer]
WRITERS: list[type[Writer]] = [*MATRIX_WRITERS, CsvWriter, ParquetWriter]


def writer_for(out: str, writers: Sequence[type[Writer]] = WRITERS) -> type[Writer]:
    for writer in writers:
        if out.lower().endswith(writer.suffixes):
            return writer
    suffixes = either([suffix for writer in writers for suffix in writer.suffixes])
    raise ValueError(
        f"the output's name picks its format, so it ends in {suffixes}: {source_name(out)} does not"
    )
