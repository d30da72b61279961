"""The contenders of converting.py.

Each takes a shape, a list of files and the output. It does its imports, and returns the function that is timed. Peers
are told the dialect, the schema and the categories. They drop row labels, and take no statistics and no checksums.
"""

import importlib
import mmap
import os
import pkgutil
import subprocess
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from benchmarks.runner import CORES

CITIES = [f"city {number}" for number in range(200)]
BUFFER_BYTES = 1 << 20
DIRECT_BYTES = 4 << 20


def ours(shape, source, out, dtype="float32", sizes=None, then_epoch=False):
    """Without `sizes` for the configuration, this runs under the Python of a release as well."""
    import h5py  # noqa: F401

    import mmapmatrix as mm

    if shape.is_parquet:
        import pyarrow.compute
        import pyarrow.parquet  # noqa: F401
    if then_epoch:
        from mmapmatrix.torch import Loader, MatrixDataset
    converter = importlib.import_module("mmapmatrix._convert")
    for module in pkgutil.walk_packages(converter.__path__, "mmapmatrix._convert."):
        if shape.is_parquet or not any(word in module.name for word in ("arrow", "parquet", "pandas", "frame")):
            importlib.import_module(module.name)  # `convert` would import these at its first call
    warnings.simplefilter("ignore", mm.MatrixWarning)
    options = {"categorical": ["city"]} if shape.has_date_and_city else {"index_col": "id"} if shape.has_ids else {}

    def run():
        matrix = mm.convert(source, out, dtype=dtype, **options)
        for _ in Loader(MatrixDataset(matrix, target=-1), 1024, shuffle=True) if then_epoch else ():
            pass

    return importlib.import_module("mmapmatrix._base").configured(**sizes)(run) if sizes else run


def floor(shape, source, out, matrix_bytes):
    """Write and sync as many bytes as the matrix has, in the fastest way that we know: direct, four at a time."""
    noise = mmap.mmap(-1, DIRECT_BYTES, flags=mmap.MAP_PRIVATE)
    noise.madvise(mmap.MADV_HUGEPAGE)
    noise[:] = os.urandom(DIRECT_BYTES)

    def run():
        descriptor = os.open(out, os.O_WRONLY | os.O_CREAT | os.O_DIRECT)
        os.posix_fallocate(descriptor, 0, matrix_bytes)
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda start: os.pwrite(descriptor, noise, start), range(0, matrix_bytes, DIRECT_BYTES)))
        os.fsync(descriptor)
        os.close(descriptor)

    return run


def read_cold(shape, source, out):
    """Read the source past the page cache, in the fastest way that we know: direct, four at a time."""

    def read(path, starts):
        descriptor, buffer = os.open(path, os.O_RDONLY | os.O_DIRECT), mmap.mmap(-1, DIRECT_BYTES)
        for start in starts:
            os.preadv(descriptor, [buffer], start)
        os.close(descriptor)

    def run():
        for path in source:
            starts = range(0, path.stat().st_size, DIRECT_BYTES)
            with ThreadPoolExecutor(4) as pool:
                list(pool.map(read, [path] * 4, [starts[first::4] for first in range(4)]))

    return run


def inflate(shape, source, out):
    from isal import isal_zlib

    def run():
        buffer = bytearray(BUFFER_BYTES)
        for path in source:
            with open(path, "rb", buffering=0) as file:
                unpacked = isal_zlib._GzipReader(file, BUFFER_BYTES)
                while unpacked.readinto(buffer):
                    pass

    return run


def save(batches, shape, out):
    header = {"descr": "<f4", "fortran_order": False, "shape": (0, len(shape.columns))}
    with open(out, "wb") as file:
        np.lib.format.write_array_header_1_0(file, header)
        rows = 0
        for batch in batches:
            file.write(np.ascontiguousarray(batch, np.float32))
            rows += len(batch)
        file.seek(0)
        np.lib.format.write_array_header_1_0(file, {**header, "shape": (rows, len(shape.columns))})
        file.flush()
        os.fsync(file.fileno())


def batch_rows(shape, megabytes):
    return max((megabytes << 20) // (4 * len(shape.columns)), 1)


def polars_dialect(shape):
    import polars as pl

    types = {"word": pl.String, "date": pl.String, "id": pl.Int64, "city": pl.Enum(CITIES)}
    schema = {field: types.get(field, pl.Float32) for field in shape.fields}
    return {"schema": schema, "separator": shape.sep, "has_header": not shape.has_words, "quote_char": None}


def polars(shape, source, out, megabytes):
    import polars as pl

    dialect = polars_dialect(shape)

    def run():
        table = pl.scan_parquet(source).cast(pl.Float32) if shape.is_parquet else pl.scan_csv(source, **dialect)
        if shape.columns != shape.fields:
            table = table.select(shape.columns)
        if shape.has_date_and_city:
            table = table.with_columns(pl.col("city").to_physical().cast(pl.Float32))
        batches = table.collect_batches(chunk_size=megabytes and batch_rows(shape, megabytes))
        save((batch.to_numpy(order="c") for batch in batches), shape, out)

    return run


def polars_in_memory(shape, source, out, megabytes):
    """It keeps no file. Its frame is saved after the clock has stopped, to be checked."""
    import polars as pl

    dialect, wanted = polars_dialect(shape), None if shape.columns == shape.fields else shape.columns

    def run():
        if shape.is_parquet:
            frame = pl.read_parquet(source)
        elif len(source) > 1:
            frame = pl.scan_csv(source, **dialect).collect()
        else:
            frame = pl.read_csv(source[0], columns=wanted and [shape.fields.index(name) for name in wanted], **dialect)
        return lambda: save([frame.select(pl.all().to_physical().cast(pl.Float32)).to_numpy()], shape, out)

    return run


# R prints its seconds, processor seconds and peak bytes. Then it saves the columns as float32, to be checked.
FREAD = """
suppressMessages(library(data.table))
given <- commandArgs(trailingOnly = TRUE)
classes <- readLines("stdin")
setDTthreads(as.integer(given[4]))
read <- function(path) {
  fread(path, sep = given[2], header = as.logical(given[3]), colClasses = classes, quote = "", showProgress = FALSE)
}

started <- proc.time()
tables <- lapply(given[-(1:4)], read)
taken <- proc.time() - started
peak <- as.numeric(gsub("[^0-9]", "", grep("VmHWM", readLines("/proc/self/status"), value = TRUE)))
cat(taken[["elapsed"]], taken[["user.self"]] + taken[["sys.self"]], peak * 1024, "\\n")

out <- file(given[1], "wb")
for (column in if (length(tables) > 1) rbindlist(tables) else tables[[1]]) {
  writeBin(if (is.character(column)) match(column, unique(column)) - 1 else column, out, size = 4)
}
close(out)
"""


def fread(shape, source, out, megabytes):
    """data.table, into memory. R reports its own figures, as it has to start first."""
    classes = [
        {"word": "NULL", "id": "NULL", "date": "NULL", "city": "character"}.get(it, "double") for it in shape.fields
    ]
    script = out.with_suffix(".R")
    script.write_text(FREAD)
    settings = [out, shape.sep, str(not shape.has_words).upper(), str(len(CORES))]

    def run():
        printed = subprocess.run(
            ["Rscript", script, *settings, *source],
            input="\n".join([*classes, ""]),
            text=True,
            check=True,
            stdout=subprocess.PIPE,
        ).stdout
        columns = np.fromfile(out, np.float32).reshape(len(shape.columns), -1)
        save([columns.T], shape, out)
        return dict(zip(("seconds", "cpu", "peak"), map(float, printed.split()), strict=True))

    return run


def pyarrow(shape, source, out, megabytes):
    import pyarrow as pa
    from pyarrow import compute, csv, parquet

    types = {column: pa.string() if column == "city" else pa.float32() for column in shape.columns}
    cities = pa.array(CITIES)

    def rows_of(batch):
        if shape.has_date_and_city:
            codes = compute.index_in(batch["city"], cities)
            batch = batch.set_column(0, "city", codes.cast(pa.float32()))
        return batch.to_tensor().to_numpy()

    def run():
        names = shape.fields if shape.has_words else None
        options = (
            csv.ReadOptions(block_size=megabytes << 20, column_names=names),
            csv.ParseOptions(delimiter=shape.sep, quote_char=False),
            csv.ConvertOptions(column_types=types, include_columns=shape.columns),
        )
        if shape.is_parquet:
            batches = parquet.ParquetFile(source[0]).iter_batches(batch_rows(shape, megabytes))
        else:
            batches = (batch for path in source for batch in csv.open_csv(path, *options))
        save(map(rows_of, batches), shape, out)

    return run


def duckdb(shape, source, out, megabytes):
    import duckdb
    import pyarrow  # noqa: F401

    types = {"word": "VARCHAR", "id": "BIGINT", "date": "VARCHAR", "city": "city"}
    schema = {field: types.get(field, "FLOAT") for field in shape.fields}
    picked = "* EXCLUDE word" if shape.has_words else "* EXCLUDE id" if shape.has_ids else "*"
    if shape.has_date_and_city:
        picked = "* EXCLUDE date REPLACE (enum_code(city)::FLOAT AS city)"

    def run():
        connection = duckdb.connect()
        connection.execute(f"SET enable_progress_bar = false; CREATE TYPE city AS ENUM {tuple(CITIES)}")
        dialect = f"auto_detect = false, delim = '{shape.sep}', header = {not shape.has_words}, quote = ''"
        text = f"SELECT {picked} FROM read_csv({list(map(str, source))}, columns = {schema}, {dialect})"
        result = connection.sql(
            f"SELECT COLUMNS(*)::FLOAT FROM read_parquet({list(map(str, source))})" if shape.is_parquet else text
        )
        batches = result.to_arrow_reader(batch_rows(shape, megabytes))
        save((batch.to_tensor().to_numpy() for batch in batches), shape, out)

    return run


def pandas(shape, source, out, megabytes):
    import pandas as pd

    types = {"city": pd.CategoricalDtype(CITIES)} | {name: "float32" for name in shape.columns if name != "city"}

    def rows_of(frame):
        if shape.has_date_and_city:
            frame = frame.assign(city=frame["city"].cat.codes)
        return frame.to_numpy(np.float32)

    def frames(path):
        if shape.is_parquet:
            return [pd.read_parquet(path)]
        return pd.read_csv(
            path,
            sep=shape.sep,
            names=shape.fields if shape.has_words else None,
            usecols=None if shape.columns == shape.fields else shape.columns,
            dtype=types if shape.has_date_and_city else "float32",
            na_filter=False,
            low_memory=False,
            chunksize=batch_rows(shape, megabytes),
        )

    return lambda: save((rows_of(frame) for path in source for frame in frames(path)), shape, out)
