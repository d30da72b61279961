"""`convert`."""

import operator
import os
from collections.abc import Sequence
from typing import Any

from numpy.typing import DTypeLike

from mmapmatrix._convert.job import Job, Transform
from mmapmatrix._matrix.matrix import Matrix
from mmapmatrix._matrix.opening import open as open_matrix
from mmapmatrix._sources import PathName, Source, is_url
from mmapmatrix._store.writer import HDF5_SUFFIXES, NPY_SUFFIX, storable_dtype, storable_names
from mmapmatrix._threads import usable_cores


def convert(
    source: Matrix | Source,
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
    **read_options: Any,
) -> Matrix:
    """Read `source` once, write it to `out`, and open the result.

    `source` is a `Matrix`, or a path, glob, folder, URL or list of those: text, Parquet, `.npy`, `.npz`
    or HDF5. "-" is standard input. The suffix of `out` picks `.npy`, `.h5` or `.csv`. It appears whole
    or not at all.

    - `dtype`: the output's. Each value is correctly rounded to it, and one that does not fit is an error.
      By default float32, with a notice if the source has float64; a matrix written to `.csv` keeps its own.
    - `like`: a matrix whose columns, order and category codes this one is to have.
    - `compression`: "gzip", for HDF5.
    - `threads`: by default, every core that the process may use.
    - `progress`: by default, a bar on a terminal and in Jupyter.
    - `transform`: maps each batch of rows, on many threads; it may filter rows or change the width.
    - `columns`: the output's column names.
    - `client`: a Dask client, whose workers share this file system. `out` is then a folder of parts.
    - `key`: the array inside HDF5 or `.npz`.
    - `read_options`: `sep`, `header`, `names`, `index_col`, `usecols`, `skiprows`, `nrows`, `na_values`,
      `keep_default_na`, `decimal`, `thousands`, `quotechar`, `comment`, `encoding` and `on_bad_lines` as
      in pandas; `exclude` and `categorical` take columns. What is not given is detected. Sources other
      than text take `usecols`, `exclude`, `nrows`, `index_col` and `categorical`.
    """
    # Imported here, so that programs that only read do not pay for it.
    from mmapmatrix._convert import feeds, pipeline

    if is_url(out):
        raise ValueError(
            "a memory map needs a local file, so the output cannot be a URL; upload it afterwards"
        )
    if client is None and (os.fspath(out).endswith(os.sep) or os.path.isdir(os.path.expanduser(out))):
        raise IsADirectoryError(
            f"{os.fspath(out)} is a folder, and only a cluster writes one; "
            "name a .npy, .h5 or .csv file, or pass client (--scheduler)"
        )
    if client is None and not os.fspath(out).lower().endswith((NPY_SUFFIX, *HDF5_SUFFIXES, ".csv")):
        raise ValueError(
            f"the output's name picks its format, so it ends in .npy, .h5, .hdf5 or .csv: {os.fspath(out)} does not"
        )
    if threads is not None and operator.index(threads) < 1:
        raise ValueError(f"threads is at least 1, not {threads}")
    if transform is not None and not callable(transform):
        raise TypeError("transform is a function from an array of rows to an array of rows")
    job = Job(
        out=os.path.expanduser(out),
        dtype=storable_dtype("float32" if dtype is None else dtype),
        is_default_dtype=dtype is None,
        overwrite=overwrite,
        compression=compression,
        threads=threads or usable_cores(),
        progress=progress,
        transform=transform,
        columns=None if columns is None else storable_names(columns),
    )
    model = like if like is None or isinstance(like, Matrix) else open_matrix(like)
    sources = feeds.Sources.of(source, job.out, key, model, read_options)
    if client is not None:
        from mmapmatrix._convert import cluster

        return cluster.run(client, sources, job, threads)
    written = pipeline.run(lambda: sources.open_feed(job), job)
    if pipeline.is_csv(job.out):
        from mmapmatrix._convert.csv_result import open_written_csv

        return open_written_csv(job.out, written)
    return open_matrix(job.out)
