"""`create`: writing a matrix from arrays."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from numpy.typing import DTypeLike

from mmapmatrix._base import machine
from mmapmatrix._base.checks import boolean
from mmapmatrix._base.wording import quoted, unknown_column
from mmapmatrix._matrix.appending import Appender
from mmapmatrix._table.schema import storable_names


@contextmanager
def create(
    out: str | os.PathLike[str],
    *,
    columns: Sequence[str] | None = None,
    dtype: DTypeLike = "float32",
    overwrite: bool = False,
    compression: str | None = None,
    categories: Mapping[str, Sequence[str]] | None = None,
) -> Iterator[Appender]:
    """Write a matrix from arrays. The file appears when the `with` block ends, and not at all if it raises.

    Args:
        out: Its suffix picks `.npy` or `.h5`.
        columns: Their names. By default those of the first DataFrame, or else "0", "1", ...
        dtype: What the values are stored as. One that does not fit is an error.
        overwrite: Replace the output if it exists.
        compression: "gzip", for HDF5.
        categories: For each categorical column, the texts of its codes 0, 1, ... An appended DataFrame or
            `Matrix` may add more.

    >>> with mm.create("squares.npy", columns=["n", "square"], dtype="int64") as writer:
    ...     for n in range(3):
    ...         writer.append([n, n * n])
    >>> mm.open("squares.npy")["square"].tolist()
    [0, 1, 4]
    """
    names = None if columns is None else storable_names(columns)
    if names == ():
        raise ValueError("a matrix has at least one column")
    declared = {name: _texts(name, texts) for name, texts in dict(categories or {}).items()}
    for name in (name for name in declared if names and name not in names):
        raise ValueError(f"categories: {unknown_column(name, names or ())}")
    from mmapmatrix._write.choosing import MATRIX_WRITERS, writer_for  # late, for programs that only read

    path = os.path.expanduser(out)
    kind = writer_for(path, MATRIX_WRITERS)
    with kind(path, dtype, boolean(overwrite, "overwrite"), compression, machine.usable_cores()) as writer:
        appender = Appender(writer, names, declared)
        try:
            yield appender
            appender._finish()
        finally:
            appender._refusal = "this matrix is finished; append inside the `with` block"


def _texts(name: str, texts: Any) -> tuple[str, ...]:
    given = () if isinstance(texts, str | set) else tuple(texts)
    if (
        not all(isinstance(text, str) for text in given)
        or len(set(given)) < len(given)
        or len(given) < len(texts)
    ):
        raise ValueError(f"the categories of {quoted(name)} are a list of texts, each there once")
    return tuple(map(str, given))
