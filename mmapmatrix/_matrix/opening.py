"""`mmapmatrix.open`, and the view of any argument that stands for a matrix."""

import os
from collections.abc import Iterable, Iterator
from typing import Any, cast

from numpy.typing import DTypeLike

from mmapmatrix._io.names import source_name
from mmapmatrix._io.paths import PathName, Paths
from mmapmatrix._matrix.matrix import Matrix
from mmapmatrix._store.opening import is_text, local_files, open_parts, store_names
from mmapmatrix._store.parts import ConcatStore, require_like_labels
from mmapmatrix._store.store import Store
from mmapmatrix._table.casting import storable_dtype
from mmapmatrix._table.options import READ_OPTIONS, ReadOptions, with_help_of
from mmapmatrix._view.view import View
from mmapmatrix.errors import FormatError


@with_help_of(READ_OPTIONS)
def open(
    source: Paths | Matrix | Iterable[Matrix | PathName],
    *,
    key: str | None = None,
    dtype: DTypeLike | None = None,
    **read_options: Any,
) -> Matrix:
    """Map `.npy`, HDF5 or `.npz` files as one `Matrix`, without reading their rows.

    Tables of text open too, as the matrix that `convert` would make, after a pass that finds their rows. Those are
    then parsed whenever they are read. The options from `sep` on are the `read_options`, which are for such tables.

    Args:
        source: A path, a glob, a folder or a list of those. The files of a glob or folder come in natural
            order (part-2 before part-10), and must have the same columns. A list may also have matrices and views.
        key: The array inside HDF5 or `.npz`, where there is more than one.
        dtype: For a table of text. By default float32 if that keeps every value, and otherwise float64.
        {options}

    >>> mm.open("homes.npy").shape  # written by the example of `convert`
    (4, 4)
    >>> mm.open("homes.csv", usecols=["area", "price"])[-1].tolist()
    [30.0, 150.0]
    """
    source = list(source) if isinstance(source, Iterator) else source
    given: list[Any] = list(source) if isinstance(source, list | tuple) else [source]
    if any(isinstance(each, Matrix) for each in given):
        if key is not None or dtype is not None or read_options:
            raise TypeError("open takes no options where a source is a Matrix; open the others first")
        return _end_to_end([view_of(each) for each in given])
    paths = local_files(cast(Paths, source))
    names = list(map(source_name, paths))
    texts = [source_name(path) for path in paths if is_text(path)]
    if not texts:
        if given := [*read_options, *["dtype"] * (dtype is not None)]:
            raise TypeError(f"{given[0]} is not an option for {names[0]}: only a table of text takes any but key")
        return Matrix(open_parts(paths, key))
    if len(texts) < len(paths):  # one is likely to be made from the other, and its rows would come twice
        stored = next(name for name in names if name not in texts)
        raise FormatError(f"{texts[0]} is not {store_names()}, so it cannot be opened with {stored}")
    if key is not None:
        raise ValueError(f"{names[0]} holds one table, so key has no meaning for it")
    # Imported here, so that programs that read no text do not pay for it.
    from mmapmatrix._store.text import open_text

    options = ReadOptions.of(read_options)
    dtype = None if dtype is None else storable_dtype(dtype)
    return Matrix(open_text(paths, options, dtype))


def _end_to_end(views: list[View]) -> Matrix:
    from mmapmatrix._view.view_store import ViewStore

    if len(views) == 1:
        return Matrix(views[0].store, views[0].rows, views[0].columns, views[0].chosen_sides)
    parts: list[Store] = []
    for view in views:
        is_whole = view.has_all_rows and view.has_all_columns and view.chosen_sides is None
        parts += view.store.parts if is_whole and not view.store.wrapped else [ViewStore(view)]
    require_like_labels(parts)
    return Matrix(ConcatStore(parts))


def view_of(source: Matrix | Paths) -> View:
    """What inner code makes of any argument that is "a matrix": a Matrix, or whatever `open` takes."""
    if isinstance(source, Matrix):
        return source._view
    if not isinstance(source, str | os.PathLike | list | tuple):
        raise TypeError(
            f"give a Matrix or a path, not {type(source).__name__}; m[rows] is an array but m.select(rows) is a "
            "Matrix, and mmapmatrix.convert stores an array or a DataFrame"
        )
    return open(source)._view
