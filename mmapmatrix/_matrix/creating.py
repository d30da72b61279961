"""`create`: writing a matrix from arrays."""

import os
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from mmapmatrix._base import Array, listed, machine, tuning
from mmapmatrix._base.checks import boolean
from mmapmatrix._store.metadata import Metadata
from mmapmatrix._table.casting import RoundingNotice, Unfit, cast_rows
from mmapmatrix._table.schema import numbered_names, storable_names

if TYPE_CHECKING:
    from mmapmatrix._write.writer import Writer


class Appender:
    """What `create` gives."""

    def __init__(self, writer: "Writer", columns: tuple[str, ...] | None) -> None:
        self._writer = writer
        self._columns = columns
        self._frame_columns: tuple[str, ...] | None = None
        self._rounding = RoundingNotice(writer.dtype)
        self._batch: Array | None = None
        self._filled = 0
        self._refusal: str | None = None

    def append(self, rows: ArrayLike) -> None:
        """Add rows. A value that the dtype cannot hold is a ValueError, and then none of these rows is added.

        Args:
            rows: A two-dimensional array, or a single row. A DataFrame's columns go by their names.

        >>> with mm.create("pairs.npy") as writer:
        ...     writer.append([[1, 2], [3, 4]])
        """
        if self._refusal:
            raise ValueError(self._refusal)
        names = _column_names(rows)
        columns = self._columns or (names and storable_names(names))
        values = _as_table(rows, columns)
        columns = columns or numbered_names(values.shape[1])
        order = self._order_of(names, columns)
        pieces: Iterable[Array] = self._cast(values, order, columns)
        if values.size <= tuning.APPEND_CAST_CELLS:
            pieces = list(pieces)
        else:  # it may be a map larger than memory, so it is checked in one pass and written in another
            deque(pieces, maxlen=0)
            pieces = self._cast(values, order, columns)
        self._columns, self._frame_columns = columns, self._frame_columns or names
        # Should a write fail and the caller carry on, the file would have a gap.
        self._refusal = "an earlier append failed part-way, so this matrix cannot be finished"
        for piece in pieces:
            self._add(piece)
        self._refusal = None

    def _add(self, values: Array) -> None:
        if self._batch is None:
            shape = max(tuning.APPEND_BATCH_BYTES // (values.shape[1] * values.itemsize), 1), values.shape[1]
            self._batch = np.empty(shape, values.dtype)
        while len(values):
            piece, values = np.split(values, [len(self._batch) - self._filled])
            self._batch[self._filled : self._filled + len(piece)] = piece
            self._filled += len(piece)
            if self._filled == len(self._batch):
                self._flush()

    def _order_of(self, names: tuple[str, ...] | None, columns: tuple[str, ...]) -> list[int] | slice:
        """Where each of our columns is among `names`. Frames that `columns` renames go by position."""
        for known in (columns, self._frame_columns):
            if names is None or names == known:
                return slice(None)
            if known and set(names) == set(known) and len(set(names)) == len(names):
                places = {name: place for place, name in enumerate(names)}
                return [places[name] for name in known]
        if self._frame_columns:
            raise ValueError(
                f"these rows have the columns {listed(names or ())}, but earlier ones had {listed(self._frame_columns)}"
            )
        return slice(None)

    def _cast(self, values: Array, order: list[int] | slice, columns: tuple[str, ...]) -> Iterator[Array]:
        step, first_row = max(tuning.APPEND_CAST_CELLS // len(columns), 1), self._writer.rows + self._filled
        for start in range(0, len(values), step):
            try:
                piece, rounded = cast_rows(values[start : start + step, order], self._writer.dtype)
            except Unfit as unfit:
                raise unfit.placed(first_row + start, columns[unfit.column]) from None
            self._rounding.note(rounded, columns)
            yield piece

    def _flush(self) -> None:
        if self._batch is not None:
            self._writer.write(self._writer.prepare(self._batch[: self._filled]))
            self._filled = 0

    def _finish(self) -> None:
        if self._refusal:
            raise ValueError(self._refusal)
        if self._columns is None:
            raise ValueError("no rows were appended; give columns to create a matrix without rows")
        self._flush()
        self._writer.finish(Metadata(columns=self._columns))


def _column_names(rows: object) -> tuple[str, ...] | None:
    """Those of a DataFrame or Matrix, unless they only count the columns."""
    names = tuple(getattr(rows, "columns", ()))
    is_text = all(isinstance(name, str) for name in names)
    return names if is_text and any(name != str(place) for place, name in enumerate(names)) else None


def _as_table(rows: ArrayLike, columns: tuple[str, ...] | None) -> Array:
    if np.ma.is_masked(rows):
        raise TypeError("masked values would be stored as numbers; fill them first, with NaN for instance")
    values = np.asarray(rows)
    if values.shape == (0,) and columns:
        values = values.reshape(0, len(columns))
    if values.ndim not in (1, 2) or not values.shape[-1]:
        raise ValueError(f"append takes a row or a two-dimensional array of rows, not shape {values.shape}")
    if columns and values.shape[-1] != len(columns):
        raise ValueError(f"the matrix has {len(columns):,} columns, but these rows have {values.shape[-1]:,}")
    return np.atleast_2d(values)


@contextmanager
def create(
    out: str | os.PathLike[str],
    *,
    columns: Sequence[str] | None = None,
    dtype: DTypeLike = "float32",
    overwrite: bool = False,
    compression: str | None = None,
) -> Iterator[Appender]:
    """Write a matrix from arrays. The file appears when the `with` block ends, and not at all if it raises.

    Args:
        out: Its suffix picks `.npy` or `.h5`.
        columns: Their names. By default those of the first DataFrame, or else "0", "1", ...
        dtype: What the values are stored as. One that does not fit is an error.
        overwrite: Replace the output if it exists.
        compression: "gzip", for HDF5.

    >>> with mm.create("squares.npy", columns=["n", "square"], dtype="int64") as writer:
    ...     for n in range(3):
    ...         writer.append([n, n * n])
    >>> mm.open("squares.npy")["square"].tolist()
    [0, 1, 4]
    """
    names = None if columns is None else storable_names(columns)
    if names == ():
        raise ValueError("a matrix has at least one column")
    from mmapmatrix._write.choosing import MATRIX_WRITERS, writer_for  # late, for programs that only read

    path = os.path.expanduser(out)
    kind = writer_for(path, MATRIX_WRITERS)
    with kind(path, dtype, boolean(overwrite, "overwrite"), compression, machine.usable_cores()) as writer:
        appender = Appender(writer, names)
        try:
            yield appender
            appender._finish()
        finally:
            appender._refusal = "this matrix is finished; append inside the `with` block"
