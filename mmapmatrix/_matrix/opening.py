"""`open`."""

from typing import Any

from numpy.typing import DTypeLike

from mmapmatrix._matrix.matrix import Matrix
from mmapmatrix._sources import Source
from mmapmatrix._store.opening import is_text, local_files, open_parts
from mmapmatrix._store.writer import storable_dtype
from mmapmatrix.errors import FormatError


def open(
    source: Source, *, key: str | None = None, dtype: DTypeLike | None = None, **read_options: Any
) -> Matrix:
    """Map `.npy`, HDF5 or `.npz` files as one `Matrix`, without reading their rows.

    `source` is a path, a glob, a folder or a list of those. The files of a glob or folder come in
    natural order (part-2 before part-10), and must agree in columns and dtype.
    `key` names the array inside HDF5 or `.npz`, where there is more than one.

    Tables of text open too, after one pass that finds their rows; these are then parsed whenever
    they are read. `dtype` (by default float32) and `read_options` are for them, as in `convert`.
    """
    paths = local_files(source)
    texts = list(filter(is_text, paths))
    if not texts:
        if given := [*read_options, *["dtype"] * (dtype is not None)]:
            raise TypeError(
                f"{given[0]} is not an option for {paths[0]}: only a table of text takes any but key"
            )
        return Matrix(open_parts(paths, key))
    if len(texts) < len(paths):  # one is likely to be made from the other, and its rows would come twice
        stored = next(path for path in paths if not is_text(path))
        raise FormatError(f"{texts[0]} is not .npy, .npz or HDF5, so it cannot be opened with {stored}")
    if key is not None:
        raise ValueError(f"{paths[0]} holds one table, so key has no meaning for it")
    # Imported here, so that programs that read no text do not pay for it.
    from mmapmatrix._store.csv import open_text
    from mmapmatrix._text.options import ReadOptions

    options = ReadOptions.of(read_options)
    return Matrix(open_text(paths, options, storable_dtype("float32" if dtype is None else dtype)))
