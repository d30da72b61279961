"""Choosing the source for what the user passed.

A kind of source is a row of `_io/formats.py` and a module of `sources/`, whose `open_source(request)` gives
a Source. Every format that opens in place is read by `sources/matrix.py`, and all else is taken for text.
"""

import importlib
import io
import os
import re
import sys
import zipfile
from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from mmapmatrix._base import require
from mmapmatrix._convert.sources.source import Job, Request, Source
from mmapmatrix._io.formats import (
    NPY,
    NPZ,
    START_BYTES,
    Format,
    FormatKind,
    format_by_content,
    format_by_name,
    format_by_start,
)
from mmapmatrix._io.names import as_typed, is_url, own_name, resolved, source_name
from mmapmatrix._io.paths import Paths, expand_sources, is_file, is_same_file, refuse_output_among
from mmapmatrix._io.remote import RemoteFile
from mmapmatrix._matrix.matrix import Matrix
from mmapmatrix._matrix.opening import view_of
from mmapmatrix._table.options import OPTIONS_OF_ANY_SOURCE, ReadOptions
from mmapmatrix._table.schema import Schema

_ARRAY = Format(FormatKind.SOURCE, "an array", b"", "memory")
_FRAME = Format(FormatKind.SOURCE, "a DataFrame", b"", "memory")
_ARROW_STREAM = Format(FormatKind.SOURCE, "an Arrow stream", b"", "arrow", needs=("pyarrow", "parquet"))
_NOT_A_TABLE = re.compile(r"(?i)(^|/)(readme|licen[cs]e)[^/]*$|\.(md|rst|json|ya?ml|toml|log|crc|md5|sha256|py|ipynb)$")


def make_request(source: Any, job: Job, like: Schema | None, given: Mapping[str, Any]) -> Request:
    """The request for a source, after those checks of `convert`'s arguments that take no reading."""
    options, view, table = ReadOptions.of(given), None, None
    found: Format | None
    if isinstance(source, Matrix):
        view = view_of(source)
        found, paths = NPY, view.paths
    elif found := _format_of_object(source):
        table, paths = source, []
        refuse_output_among(mapped_files(source), job.out)
    else:
        found, paths = _find_files(source, job)
    refuse_output_among(paths, job.out)
    where, kind = source_name(paths[0]) if view is None and paths else "the source", _kind(found)
    if found and (others := [name for name in options.changed() if name not in OPTIONS_OF_ANY_SOURCE]):
        raise ValueError(
            f"{where} is {kind}, not text, so {' and '.join(others)} cannot apply; it takes "
            f"{', '.join(OPTIONS_OF_ANY_SOURCE)}" + (", and columns renames" if "names" in others else "")
        )
    reader = "text" if found is None else "matrix" if found.kind is FormatKind.STORE else found.module
    if job.key is not None and (view is not None or reader != "matrix"):
        raise ValueError(f"key names an array inside an HDF5 or .npz file, but {where} is {kind}")
    if found and found.needs:
        require(*found.needs)
    return Request(reader, paths, job, options, like, view, table)


def mapped_files(source: Any) -> list[str]:
    """The file behind an array that is a memory map."""
    return [os.fspath(source.filename)] if isinstance(source, np.memmap) and source.filename else []


def open_request(request: Request) -> Source:
    module = importlib.import_module(f"mmapmatrix._convert.sources.{request.reader}")
    source: Source = module.open_source(request)
    return source


def _format_of_object(source: Any) -> Format | None:
    """The format of a table in memory. None for what may name files, as an array or a Series of paths does."""
    pandas, kind = sys.modules.get("pandas"), type(source)
    is_frame = pandas is not None and isinstance(source, pandas.DataFrame | pandas.Series)
    is_arrow = hasattr(kind, "__arrow_c_stream__") or kind.__name__ == "LazyFrame"
    if not (is_frame or is_arrow or isinstance(source, np.ndarray)):
        if getattr(source, "ndim", 0) == 2:
            as_array = "its toarray()" if hasattr(kind, "toarray") else "numpy.asarray of it"
            raise TypeError(
                f"this {kind.__name__} cannot be a source; pass {as_array}, "
                "or write it piece by piece with mmapmatrix.create"
            )
        return None
    is_column = source.ndim == 1 if isinstance(source, np.ndarray) else kind.__name__ == "Series"
    if is_column and len(source) and all(isinstance(item, str | bytes | os.PathLike) for item in source):
        return None
    return _FRAME if is_frame else _ARROW_STREAM if is_arrow else _ARRAY


def _find_files(source: Paths, job: Job) -> tuple[Format | None, list[str]]:
    """The format and the files of a source, which must all be of one kind."""
    if isinstance(source, Iterable) and not isinstance(source, str | bytes) and not hasattr(source, "read"):
        source = list(source)
    out, options = job.out, job.storage_options
    paths = resolved(expand_sources(source, _tables_among, options), options)
    formats = {path: _format_of(path) for path in paths}
    kinds = {path: _kind(found) for path, found in formats.items()}
    # An earlier output among files of another kind is no source, unless it is named as one.
    named = set(map(os.fsdecode, source if isinstance(source, list) else [source]))  # type: ignore[arg-type]
    matched, counts = (path for path in paths if as_typed(path) not in named), Counter(kinds.values())
    earlier = [path for path in matched if counts[kinds[path]] == 1 and is_same_file(path, out)]
    if earlier and len(paths) > 1:
        paths.remove(earlier[0])
    for other in (path for path in paths if kinds[path] != kinds[paths[0]]):
        refuse_output_among(paths, out)  # an output among the sources is the likelier cause
        raise ValueError(
            f"the sources are of different kinds: {source_name(paths[0])} is {kinds[paths[0]]}, "
            f"but {source_name(other)} is {kinds[other]}; "
            "pick one kind with a glob, or convert each kind apart and open the results together"
        )
    return formats[paths[0]], paths


def _tables_among(files: list[str]) -> list[str]:
    return [file for file in files if not _NOT_A_TABLE.search(file)]


def _kind(found: Format | None) -> str:
    return "text" if found is None else "a matrix" if found.kind is FormatKind.STORE else found.name


def _format_of(path: str) -> Format | None:
    """A file's format: by content if it is local, and by suffix for a URL that has one. None is text, as a pipe is."""
    name = own_name(path)
    if is_url(path) and not os.path.splitext(name)[1]:
        with RemoteFile(path) as file:
            found = format_by_start(file.read(START_BYTES) or b"", FormatKind.STORE, FormatKind.SOURCE)
        return None if found is NPZ else found  # most zip archives hold text
    if not is_file(path):
        return format_by_name(name, with_rare=True) if is_url(path) else None
    with io.FileIO(path) as local:
        start = local.read(START_BYTES)
        local.seek(0)
        found = format_by_content(local)
    if found is NPZ:
        with suppress(zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
            return NPZ if any(member.endswith(".npy") for member in archive.namelist()) else None
        found = None
    # A binary file goes by its name, as its own reader says best what is damaged.
    return found or (format_by_name(name, with_rare=True) if b"\0" in start or not start else None)
