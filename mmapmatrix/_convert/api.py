"""`mmapmatrix.convert`: its documentation, its checks, and its choice between one machine and a cluster."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from numpy.typing import DTypeLike

from mmapmatrix._io.names import is_url
from mmapmatrix._io.paths import PathName, Paths
from mmapmatrix._matrix.matrix import Matrix
from mmapmatrix._matrix.opening import open as open_matrix
from mmapmatrix._matrix.opening import view_of
from mmapmatrix._table.options import OPTIONS, Column, Transform, checked, with_help_of


@with_help_of(OPTIONS)
def convert(
    source: Matrix | Paths | Any,
    out: PathName,
    *,
    dtype: DTypeLike | None = None,
    like: Matrix | PathName | None = None,
    overwrite: bool = False,
    compression: str | None = None,
    threads: int | None = None,
    progress: bool | None = None,
    transform: Transform | None = None,
    columns: Sequence[str] | None = None,
    client: Any = None,
    key: str | None = None,
    transpose: bool = False,
    sort_by: Column | Sequence[Column] | None = None,
    storage_options: Mapping[str, Any] | None = None,
    **read_options: Any,
) -> Matrix:
    """Write a table as a matrix, and open the result.

    With no options every cell is kept. Numbers go in the array, and so does text that repeats, as categories. Times,
    other text and integers too long for float64 become side columns. One of those may be the row labels.

    The options from `sep` on are the `read_options`. They have pandas' meanings, and what you do not give is
    detected. Sources other than text take only `index_col`, `usecols`, `nrows`, `exclude`, `categorical`, `expand`,
    `side_columns`, `parse_dates`, `date_format` and `dayfirst`.

    Args:
        source: A `Matrix`, a path, glob, folder or URL, or a list of those: text, Parquet, Feather, `.npy`, `.npz`
            or HDF5. "-" is standard input. Or a NumPy array, a DataFrame or Series of pandas or polars, or
            anything with `__arrow_c_stream__`, such as a DuckDB relation, which is read batch by batch.
        out: Its suffix picks `.npy`, `.h5`, `.csv` or `.parquet`. It appears whole or not at all, and is as
            private as the most private of its local sources.
        {options}

    >>> import mmapmatrix as mm
    >>> rows = ["a,2,50,Oslo,300", "b,3,80,Lima,400", "c,4,110,Oslo,620", "d,1,30,Lima,150"]
    >>> with open("homes.csv", "w") as file:
    ...     print("id,rooms,area,city,price", *rows, sep="\\n", file=file)
    >>> m = mm.convert("homes.csv", "homes.npy", overwrite=True)
    >>> m.shape, m.columns, m.categories["city"]
    ((4, 4), ('rooms', 'area', 'city', 'price'), ('Oslo', 'Lima'))
    >>> m.loc["b"].tolist()
    [3.0, 80.0, 1.0, 400.0]
    >>> import numpy as np
    >>> mm.convert(np.eye(2), "eye.npy", columns=["x", "y"], overwrite=True)[:, "y"].tolist()
    [0.0, 1.0]
    """
    given = {name: value for name, value in locals().items() if name in OPTIONS.keys() - {"like", "client"}}
    # These are imported here, so that programs that only read do not pay for them.
    from mmapmatrix._convert import pipeline
    from mmapmatrix._convert.pipeline import require_possible
    from mmapmatrix._convert.sources.request import make_request, mapped_files, open_request
    from mmapmatrix._convert.sources.source import Job
    from mmapmatrix._convert.writers import writer_for
    from mmapmatrix._io.publishing import Readers, readable_only_by
    from mmapmatrix._io.remote import keeping_open

    if is_url(out):
        raise ValueError("a memory map needs a local file, so the output cannot be a URL; upload it afterwards")
    path = os.path.expanduser(out)
    if client is None and (path.endswith(os.sep) or os.path.isdir(path)):
        raise IsADirectoryError(
            f"{os.fspath(out)} is a folder, and only a cluster writes one; "
            "name a .npy, .h5 or .csv file, or pass client (--scheduler)"
        )
    never_narrows = client is None and writer_for(path).has_room_for_every_digit
    job = Job(out=path, **checked(given))
    require_possible(job, has_like=like is not None, has_client=client is not None)
    if isinstance(source, list | tuple) and any(isinstance(each, Matrix) for each in source):
        source = open_matrix(source)
    model = None if like is None else view_of(like)
    request = make_request(source, job, None if model is None else model.schema, read_options)
    if client is not None and request.table is not None:
        raise ValueError(
            f"a cluster's workers read files, and cannot reach this {type(source).__name__}; "
            "leave out client, or write it to Parquet files first"
        )
    lent = model.paths if model is not None and model.categories else []  # the output gets those texts too
    with readable_only_by(Readers.of([*request.paths, *mapped_files(source), *lent])), keeping_open(request.paths):
        if client is not None:
            from mmapmatrix._convert.cluster import run_on_cluster

            return Matrix(run_on_cluster(client, request))
        request = replace(request, never_narrows=never_narrows)
        writer, _ = pipeline.run(lambda basis: open_request(replace(request, basis=basis)), job)
    return Matrix(writer.open_result())
