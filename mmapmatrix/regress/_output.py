"""Streaming predictions to a file."""

import os
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from mmapmatrix._matrix.matrix import Matrix
from mmapmatrix._matrix.opening import open as open_matrix
from mmapmatrix._store.csv_output import CSV_SUFFIX, CsvWriter
from mmapmatrix._store.labels import ArrayLabels, Labels, TextLabels
from mmapmatrix._store.metadata import Metadata
from mmapmatrix._store.writer import HDF5_SUFFIXES, NPY_SUFFIX, Block, MatrixWriter


def write_predictions(
    blocks: Iterable[NDArray[np.float64]], source: Matrix, targets: tuple[str, ...], out: str, overwrite: bool
) -> Matrix | None:
    """Write a row for each of `source`, under its label. The file appears whole or not at all."""
    refuse_own_file(source, out)
    suffix = os.path.splitext(out)[1].lower()
    if suffix not in (NPY_SUFFIX, *HDF5_SUFFIXES, CSV_SUFFIX):
        raise ValueError(f"predictions go to a .npy, .h5 or .csv file, not to {out}")
    metadata = Metadata(columns=targets, index_name=None if source.index is None else source.index.name)
    is_csv = suffix == CSV_SUFFIX
    writer = CsvWriter(out, overwrite) if is_csv else MatrixWriter(out, "float64", overwrite)
    with writer:
        if isinstance(writer, CsvWriter):
            writer.describe(metadata)
        for block in blocks:
            writer.write(Block.of(block, _labels(source, writer.rows, writer.rows + len(block))))
        writer.finish(metadata)
    return None if is_csv else open_matrix(out)


def refuse_own_file(source: Matrix, out: str) -> None:
    if os.path.exists(out) and any(os.path.samefile(file.path, out) for file in source._store.files):
        raise ValueError(f"{out} is the data itself; write to another file")


def _labels(source: Matrix, start: int, stop: int) -> Labels | None:
    if source.index is None:
        return None
    labels = source.index[start:stop]
    return TextLabels.of(labels) if labels.dtype.hasobject else ArrayLabels(labels)
