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
from mmapmatrix._store.writer import storable_dtype, storable_names
from mmapmatrix._threads import usable_cores


def convert(
    source: Source,
    out: PathName,
    *,
    dtype: DTypeLike = "float32",
    like: Matrix | PathName | None = None,
    overwrite: bool = False,
    compression: str | None = None,
    threads: int | None = None,
    progress: bool | None = None,
    transform: Transform | None = None,
    columns: Sequence[str] | None = None,
    **read_options: Any,
) -> Matrix:
    """Read `source` once, write it to `out`, and open the result.

    `source` is a path, glob, folder, URL or list of those; "-" is standard input. The suffix of `out`
    picks `.npy` or `.h5`. It appears whole or not at all.

    - `dtype`: every cell is parsed to it, correctly rounded; one that does not fit is a ParseError.
    - `like`: a matrix whose columns, order and category codes this one is to have.
    - `compression`: "gzip", for HDF5.
    - `threads`: by default, every core that the process may use.
    - `progress`: by default, a bar on a terminal and in Jupyter.
    - `transform`: maps each batch of rows, on many threads; it may filter rows or change the width.
    - `columns`: the output's column names.
    - `read_options`: `sep`, `header`, `names`, `index_col`, `usecols`, `skiprows`, `nrows`, `na_values`,
      `keep_default_na`, `decimal`, `thousands`, `quotechar`, `comment`, `encoding` and `on_bad_lines` as
      in pandas; `exclude` and `categorical` take columns. What is not given is detected.
    """
    # Imported here, so that programs that only read do not pay for it.
    from mmapmatrix._convert import feeds, pipeline

    if is_url(out):
        raise ValueError("the output must be a local file, as a memory map needs one; upload it afterwards")
    if threads is not None and operator.index(threads) < 1:
        raise ValueError(f"threads is at least 1, not {threads}")
    if transform is not None and not callable(transform):
        raise TypeError("transform is a function from an array of rows to an array of rows")
    job = Job(
        out=os.path.expanduser(out),
        dtype=storable_dtype(dtype),
        overwrite=overwrite,
        compression=compression,
        threads=threads or usable_cores(),
        progress=progress,
        transform=transform,
        columns=None if columns is None else storable_names(columns),
    )
    model = like if like is None or isinstance(like, Matrix) else open_matrix(like)
    pipeline.run(feeds.opener(source, job, model, read_options), job)
    return open_matrix(job.out)
