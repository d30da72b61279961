"""`create`: writing a matrix from arrays."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from mmapmatrix._store.casting import RoundingNotice, Unfit, cast_rows
from mmapmatrix._store.metadata import Metadata
from mmapmatrix._store.writer import Block, MatrixWriter, storable_names
from mmapmatrix._threads import usable_cores

_BLOCK_BYTES = 1 << 20


class Appender:
    """What `create` gives."""

    def __init__(self, writer: MatrixWriter, columns: tuple[str, ...] | None) -> None:
        self._writer = writer
        self._columns = columns
        self._rounding = RoundingNotice(writer.dtype)
        self._block: NDArray[Any] | None = None
        self._filled = 0
        self._refusal: str | None = None

    def append(self, rows: ArrayLike) -> None:
        """Add a two-dimensional array of rows, or a single row.

        A value that the dtype cannot hold is a ValueError, and then none of these rows is added.
        """
        if self._refusal:
            raise ValueError(self._refusal)
        values = self._checked(rows)
        if self._block is None:
            shape = (max(_BLOCK_BYTES // (values.shape[1] * values.itemsize), 1), values.shape[1])
            self._block = np.empty(shape, values.dtype)
        # Should a write fail and the caller carry on, the file would have a gap.
        self._refusal = "an earlier append failed part-way, so this matrix cannot be finished"
        while len(values):
            piece, values = np.split(values, [len(self._block) - self._filled])
            self._block[self._filled : self._filled + len(piece)] = piece
            self._filled += len(piece)
            if self._filled == len(self._block):
                self._flush()
        self._refusal = None

    def _checked(self, rows: ArrayLike) -> NDArray[Any]:
        if np.ma.is_masked(rows):
            raise TypeError(
                "masked values would be stored as numbers; fill them first, with NaN for instance"
            )
        values = np.asarray(rows)
        if values.shape == (0,) and self._columns:
            values = values.reshape(0, len(self._columns))
        if values.ndim not in (1, 2) or not values.shape[-1]:
            raise ValueError(
                f"append takes a row or a two-dimensional array of rows, not shape {values.shape}"
            )
        values = np.atleast_2d(values)
        columns = self._columns or tuple(map(str, range(values.shape[1])))
        if values.shape[1] != len(columns):
            raise ValueError(
                f"the matrix has {len(columns):,} columns, but these rows have {values.shape[1]:,}"
            )
        try:
            values, rounded = cast_rows(values, self._writer.dtype)
        except Unfit as unfit:
            raise unfit.placed(self._writer.rows + self._filled, columns) from None
        self._rounding.note(rounded, columns)
        self._columns = columns
        return values

    def _flush(self) -> None:
        if self._block is not None:
            self._writer.write(Block.of(self._block[: self._filled]))
            self._filled = 0

    def _finish(self) -> None:
        if self._refusal:
            raise ValueError(self._refusal)
        if self._columns is None:
            raise ValueError("no rows were appended; give columns to create a matrix without rows")
        self._flush()
        self._writer.finish(Metadata(columns=self._columns))


@contextmanager
def create(
    out: str | os.PathLike[str],
    *,
    columns: Sequence[str] | None = None,
    dtype: DTypeLike = "float32",
    overwrite: bool = False,
    compression: str | None = None,
) -> Iterator[Appender]:
    """Write a `.npy` or HDF5 matrix from arrays: `with create(out) as writer: writer.append(rows)`.

    The file appears when the block ends, and not at all if it raises.
    """
    names = None if columns is None else storable_names(columns)
    with MatrixWriter(os.path.expanduser(out), dtype, overwrite, compression, usable_cores()) as writer:
        appender = Appender(writer, names)
        try:
            yield appender
            appender._finish()
        finally:
            appender._refusal = "this matrix is finished; append inside the `with` block"
