"""`create`: writing a matrix from arrays."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from numpy.typing import DTypeLike

from mmapmatrix._base import machine, quoted, unknown_column
from mmapmatrix._base.checks import boolean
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
    declared = {} if categories is None else _declared(categories)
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


def _declared(categories: Any) -> dict[str, tuple[str, ...]]:
    if not isinstance(categories, Mapping) or not all(isinstance(name, str) for name in categories):
        raise TypeError("categories is a dict from the names of columns to their texts")
    return {name: _texts(name, texts) for name, texts in categories.items()}


def _texts(name: str, texts: Any) -> tuple[str, ...]:
    is_list = isinstance(texts, Iterable) and not isinstance(texts, str | set | frozenset)
    given = tuple(texts) if is_list else ()
    if not is_list or not all(isinstance(text, str) for text in given) or len(set(given)) < len(given):
        raise ValueError(f"the categories of {quoted(name)} are a list of texts, each there once")
    return tuple(map(str, given))
