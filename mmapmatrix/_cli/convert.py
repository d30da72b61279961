"""`mmapmatrix convert`: its flags, its connection to a cluster, and the summary that it prints."""

import argparse
import os
import pkgutil
import shlex
import sys
import time
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from mmapmatrix._base import byte_size, counted, printable, require
from mmapmatrix._cli.flags import Flags, flags_of, options_of
from mmapmatrix._cli.terminal import say, show
from mmapmatrix._convert.api import convert
from mmapmatrix._inspect.summary import disk_bytes, how_it_was_read
from mmapmatrix._io.formats import format_by_name
from mmapmatrix._io.names import source_name
from mmapmatrix._matrix.matrix import Matrix
from mmapmatrix._matrix.opening import view_of
from mmapmatrix._table.options import OPTIONS
from mmapmatrix._text.detect.advice import advice_in
from mmapmatrix.errors import ParseError


def add_flags(flags: Flags) -> None:
    formats = "Text, Parquet, .npy, .npz or HDF5: files, globs, folders or URLs; - is standard input."
    flags.add_argument("sources", nargs="+", metavar="SOURCE", help=formats)
    flags.add_out("OUT", "The file to write: .npy, .h5, .csv or .parquet. With --scheduler, a folder.")
    flags.add_options(*OPTIONS)


def run(given: argparse.Namespace) -> None:
    started, options = time.perf_counter(), options_of(given)
    if transform := options.pop("transform", None):
        sys.path.append(os.getcwd())
        options["transform"] = _function(transform)
    try:
        with _connect(options.pop("client", None)) as client:
            matrix = convert(given.sources, given.out, client=client, **options)
    except KeyboardInterrupt as interrupt:
        say(" ".join(["interrupted.", *getattr(interrupt, "__notes__", ())]))
        raise
    except ParseError as error:
        if advice := advice_in(error):
            error.__notes__ = [f"The whole command: {_command(given, *advice)}"]
        raise
    show(printable(_summary(matrix, given.out, time.perf_counter() - started)))


def _command(given: argparse.Namespace, changes: Mapping[str, Any], only_file: str | None) -> str:
    """The command that was typed, with these options in place of its own."""
    sources = [only_file] if only_file else list(map(source_name, given.sources))
    sources = [typed if typed == "-" else shown for typed, shown in zip(given.sources, sources, strict=False)]
    options = options_of(given) | dict(changes)
    return shlex.join(["mmapmatrix", "convert", *sources, "-o", given.out, *flags_of(options)])


def _connect(scheduler: str | None) -> AbstractContextManager[Any]:
    if scheduler is None:
        return nullcontext()
    distributed = require("distributed", "dask")
    try:
        distributed.comm.get_address_host_port(scheduler)  # a malformed address is refused at once
        client: AbstractContextManager[Any] = distributed.Client(scheduler, set_as_default=False)
    except Exception as error:  # Dask has several kinds for this
        raise OSError(f"there is no Dask scheduler to reach at {scheduler} ({error})") from error
    return client


def _function(name: str) -> Any:
    try:
        function = pkgutil.resolve_name(name)
    except AttributeError as error:
        raise ValueError(f"--transform {name}: {error}") from None
    if not callable(function):
        raise ValueError(f"--transform {name} is no function; write MODULE:FUNCTION")
    return function


def _summary(matrix: Matrix, out: str, seconds: float) -> str:
    store = view_of(matrix).store
    size = byte_size(disk_bytes(view_of(matrix)))
    beside = f" and {counted(len(matrix.side_columns), 'side column')}" if matrix.side_columns else ""
    line = f"{out}: {matrix.shape[0]:,} × {matrix.shape[1]:,} {matrix.dtype}{beside}, {size}, {seconds:.1f} s"
    if os.path.isdir(out):
        return f"{line} ({counted(len(store.parts), 'part')})"
    has_provenance = format_by_name(out) is not None  # a CSV's provenance would cost a pass
    decided = _decisions(store.metadata.provenance) if has_provenance else []
    return f"{line} ({', '.join(decided)})" if decided else line


def _decisions(provenance: Mapping[str, Any]) -> list[str]:
    sources = [source for source in provenance.get("sources", ()) if "sep" in source]
    return [counted(len(sources), "file")] * (len(sources) > 1) + how_it_was_read(sources) if sources else []
