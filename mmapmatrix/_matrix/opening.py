"""`open`."""

from mmapmatrix._matrix.matrix import Matrix
from mmapmatrix._sources import Source
from mmapmatrix._store.opening import local_files, open_parts


def open(source: Source, *, key: str | None = None) -> Matrix:
    """Map `.npy`, HDF5 or `.npz` files as one `Matrix`, without reading their rows.

    `source` is a path, a glob, a folder or a list of those. The files of a glob or folder come in
    natural order (part-2 before part-10), and must agree in columns and dtype.
    `key` names the array inside HDF5 or `.npz`, where there is more than one.
    """
    return Matrix(open_parts(local_files(source), key))
