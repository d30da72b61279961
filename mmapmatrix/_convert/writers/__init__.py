"""Choosing the writer, by the output's name."""

from collections.abc import Sequence

from mmapmatrix._base import either
from mmapmatrix._convert.writers.csv import CsvWriter
from mmapmatrix._convert.writers.matrix import Hdf5Writer, NpyWriter
from mmapmatrix._convert.writers.parquet import ParquetWriter
from mmapmatrix._convert.writers.writer import Writer
from mmapmatrix._io.names import source_name

MATRIX_WRITERS: list[type[Writer]] = [NpyWriter, Hdf5Writer]
WRITERS: list[type[Writer]] = [*MATRIX_WRITERS, CsvWriter, ParquetWriter]


def writer_for(out: str, writers: Sequence[type[Writer]] = WRITERS) -> type[Writer]:
    for writer in writers:
        if out.lower().endswith(writer.suffixes):
            return writer
    suffixes = either([suffix for writer in writers for suffix in writer.suffixes])
    raise ValueError(f"the output's name picks its format, so it ends in {suffixes}: {source_name(out)} does not")
