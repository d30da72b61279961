"""`mmapmatrix convert`."""

import os
import pkgutil
import sys
import time
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import Annotated, Any

from typer import Argument, Exit, Option

from mmapmatrix._cli._parameters import Key
from mmapmatrix._cli._read_flags import items, read_options
from mmapmatrix._convert.api import convert
from mmapmatrix._convert.pipeline import is_csv
from mmapmatrix._extras import require
from mmapmatrix._matrix.matrix import Matrix
from mmapmatrix._messages import byte_size, counted, printable
from mmapmatrix._text.dialect import separator_in_words
from mmapmatrix._text.options import ReadOptions


def _text(help: str, metavar: str = "CHAR") -> Any:
    return Option(help=help, metavar=metavar, show_default=False)


def command(
    sources: Annotated[
        list[str],
        Argument(
            metavar="SOURCE...",
            help="Text, Parquet, .npy, .npz or HDF5: files, globs, folders or URLs; - is standard input.",
        ),
    ],
    out: Annotated[
        str,
        Option(
            "--out",
            "-o",
            metavar="OUT",
            help="The file to write: .npy, .h5 or .csv. With --scheduler, a folder.",
        ),
    ],
    dtype: Annotated[
        str | None, _text("float32 by default; float16/64, int8 to int64, uint8 to uint64.", "TYPE")
    ] = None,
    like: Annotated[str | None, _text("Take the columns, order and codes of this matrix.", "MATRIX")] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace OUT if it exists.")] = False,
    compression: Annotated[str | None, _text("For HDF5.", "gzip")] = None,
    threads: Annotated[int | None, _text("By default, every core.", "N")] = None,
    progress: Annotated[bool | None, _text("By default, a bar on a terminal.", "")] = None,
    transform: Annotated[str | None, _text("Map each batch of rows through this.", "MODULE:FUNCTION")] = None,
    columns: Annotated[list[str] | None, _text("The output's column names.", "A,B")] = None,
    key: Key = None,
    scheduler: Annotated[str | None, _text("Run on the Dask cluster at this address.", "ADDRESS")] = None,
    sep: Annotated[str | None, _text(r"The separator; tab for tabs, \s+ for runs of spaces.")] = None,
    header: Annotated[str | None, _text("The line of names, from 0.", "N|none")] = None,
    names: Annotated[list[str] | None, _text("Names for the file's columns.", "A,B")] = None,
    index_col: Annotated[str | None, _text("The column of row labels.", "COLUMN|none")] = None,
    usecols: Annotated[list[str] | None, _text("Only these columns, by name or position.", "A,B")] = None,
    exclude: Annotated[list[str] | None, _text("Not these columns.", "A,B")] = None,
    categorical: Annotated[
        list[str] | None, _text("Turn the text of these columns into codes.", "A,B")
    ] = None,
    skiprows: Annotated[
        str | None, _text("Skip N lines; or, with a comma, these lines, from 0.", "N|I,J")
    ] = None,
    nrows: Annotated[int | None, _text("Stop after N rows.", "N")] = None,
    na_values: Annotated[list[str] | None, _text("Further spellings of a missing value.", "A,B")] = None,
    keep_default_na: Annotated[
        bool | None, _text("Whether empty, NA, null and the like are missing.", "")
    ] = None,
    decimal: Annotated[str | None, _text("The decimal point.")] = None,
    thousands: Annotated[str | None, _text("The thousands separator.")] = None,
    quotechar: Annotated[str | None, _text("The quote.", "CHAR|none")] = None,
    comment: Annotated[str | None, _text("Ignore each line from this character on.", "CHAR|none")] = None,
    encoding: Annotated[str | None, _text("By default, utf-8.", "NAME")] = None,
    on_bad_lines: Annotated[str | None, _text("By default, error.", "error|skip")] = None,
) -> None:
    """Convert a table in one pass. What is not given is detected."""
    flags = {name: value for name, value in locals().items() if name in ReadOptions.__dataclass_fields__}
    started = time.perf_counter()
    if transform:
        sys.path.append(os.getcwd())
    try:
        with _connect(scheduler) as client:
            matrix = convert(
                sources,
                out,
                dtype=dtype,
                like=like,
                overwrite=overwrite,
                compression=compression,
                threads=threads,
                progress=progress,
                transform=_function(transform) if transform else None,
                columns=items(columns) if columns else None,
                client=client,
                key=key,
                **read_options(flags),
            )
    except KeyboardInterrupt as interrupt:
        print(printable(" ".join(["interrupted.", *getattr(interrupt, "__notes__", ())])), file=sys.stderr)
        raise Exit(130) from None
    print(printable(_summary(matrix, out, time.perf_counter() - started)))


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
    store = matrix._store
    size = byte_size(sum(file.size for file in store.files))
    line = f"{out}: {matrix.shape[0]:,} × {matrix.shape[1]:,} {matrix.dtype}, {size}, {seconds:.1f} s"
    if os.path.isdir(out):
        return f"{line} ({counted(len(getattr(store, 'parts', [store])), 'part')})"
    decided = [] if is_csv(out) else _decisions(store.metadata.provenance)  # a CSV's would cost a pass
    return f"{line} ({', '.join(decided)})" if decided else line


def _decisions(provenance: Mapping[str, Any]) -> list[str]:
    sources = [source for source in provenance.get("sources", ()) if "sep" in source]
    if not sources:
        return []
    first = sources[0]
    words = [counted(len(sources), "file")] * (len(sources) > 1)
    words.append(f"separated by {separator_in_words(first['sep'])}")
    words += ["decimal comma"] * (first["decimal"] == ",")
    words.append(f"header on line {first['header_line']}" if first["header_line"] else "no header")
    words += [] if first["index_col"] is None else [f"row labels from column {first['index_col'] + 1}"]
    for name, noun in (
        ("comment_lines", "comment"),
        ("blank_lines", "blank line"),
        ("skipped_rows", "bad row"),
    ):
        if count := sum(source.get(name, 0) for source in sources):
            words.append(f"{counted(count, noun)} skipped")
    return words
