"""`open`."""

import os

from mmapmatrix._matrix.matrix import Matrix
from mmapmatrix._store.opening import open_store


def open(source: str | os.PathLike[str], *, key: str | None = None) -> Matrix:
    """Map a `.npy` or HDF5 file as a `Matrix`, without reading its rows.

    `key` names the dataset inside HDF5, where there is more than one.
    """
    return Matrix(open_store(os.path.expanduser(source), key))
