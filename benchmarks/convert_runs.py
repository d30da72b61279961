"""One conversion for convert.py, in a process of its own. It prints its figures as JSON.

Each contender does its imports and returns the function that is timed. Peers are told the dialect, the
schema and the categories. They drop row labels, and take no statistics and no checksums.
"""

import json
import math
import os
import sys
import time
import warnings
from pathlib import Path

import numpy as np
from convert_files import CITIES, SHAPES

BUFFER_BYTES = 1 << 20
READING_SECONDS = []  # our workers read by turns, so this is serial, as the main thread's writing is


def ours(shape, source, out, checkpoints=True):
    import h5py  # noqa: F401

    import mmapmatrix as mm
    from mmapmatrix._base import tuning
    from mmapmatrix._convert import pipeline  # noqa: F401
    from mmapmatrix._convert.sources import text  # noqa: F401
    from mmapmatrix._text.stream import TextStream

    warnings.simplefilter("ignore", mm.MatrixWarning)
    if not checkpoints:
        tuning.CHECKPOINT_SECONDS = math.inf
    next_records = TextStream.next_records

    def timed_next_records(*arguments):
        started = time.thread_time()
        block = next_records(*arguments)
        READING_SECONDS.append(time.thread_time() - started)
        return block

    TextStream.next_records = timed_next_records
    categorical = ["city"] * shape.has_date_and_city
    return lambda: mm.convert(source, out, categorical=categorical)


def floor(shape, source, out, matrix_bytes):
    """Read the file, then write and sync as many bytes as the matrix has."""
    noise = memoryview(os.urandom(BUFFER_BYTES))

    def run():
        with open(source, "rb", buffering=0) as file:
            read_to_the_end(file)
        with open(out, "wb", buffering=0) as file:
            for start in range(0, matrix_bytes, BUFFER_BYTES):
                file.write(noise[: matrix_bytes - start])
            os.fsync(file.fileno())

    return run


def inflate(shape, source, out):
    from isal import igzip

    def run():
        with igzip.open(source) as file:
            read_to_the_end(file)

    return run


def read_to_the_end(file):
    buffer = bytearray(BUFFER_BYTES)
    while file.readinto(buffer):
        pass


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


def polars(shape, source, out, megabytes):
    import polars as pl

    types = {"word": pl.String, "date": pl.String, "city": pl.Enum(CITIES)}
    schema = {field: types.get(field, pl.Float32) for field in shape.fields}

    def run():
        table = pl.scan_csv(
            source, schema=schema, separator=shape.sep, has_header=not shape.has_words, quote_char=None
        )
        if shape.has_words or shape.has_date_and_city:
            table = table.select(shape.columns)
        if shape.has_date_and_city:
            table = table.with_columns(pl.col("city").to_physical().cast(pl.Float32))
        batches = table.collect_batches(chunk_size=megabytes and batch_rows(shape, megabytes))
        save((batch.to_numpy(order="c") for batch in batches), shape, out)

    return run


def pyarrow(shape, source, out, megabytes):
    import pyarrow as pa
    from pyarrow import compute, csv

    types = {column: pa.string() if column == "city" else pa.float32() for column in shape.columns}
    cities = pa.array(CITIES)

    def rows_of(batch):
        if shape.has_date_and_city:
            codes = compute.index_in(batch["city"], cities)
            batch = batch.set_column(0, "city", codes.cast(pa.float32()))
        return batch.to_tensor().to_numpy()

    def run():
        names = shape.fields if shape.has_words else None
        batches = csv.open_csv(
            source,
            csv.ReadOptions(block_size=megabytes << 20, column_names=names),
            csv.ParseOptions(delimiter=shape.sep, quote_char=False),
            csv.ConvertOptions(column_types=types, include_columns=shape.columns),
        )
        save(map(rows_of, batches), shape, out)

    return run


def duckdb(shape, source, out, megabytes):
    import duckdb
    import pyarrow  # noqa: F401

    types = {"word": "VARCHAR", "date": "VARCHAR", "city": "city"}
    schema = {field: types.get(field, "FLOAT") for field in shape.fields}
    picked = "* EXCLUDE word" if shape.has_words else "*"
    if shape.has_date_and_city:
        picked = "* EXCLUDE date REPLACE (enum_code(city)::FLOAT AS city)"

    def run():
        connection = duckdb.connect()
        connection.execute(f"SET enable_progress_bar = false; CREATE TYPE city AS ENUM {tuple(CITIES)}")
        dialect = f"auto_detect = false, delim = '{shape.sep}', header = {not shape.has_words}, quote = ''"
        result = connection.sql(f"SELECT {picked} FROM read_csv('{source}', columns = {schema}, {dialect})")
        batches = result.to_arrow_reader(batch_rows(shape, megabytes))
        save((batch.to_tensor().to_numpy() for batch in batches), shape, out)

    return run


def pandas(shape, source, out, megabytes):
    import pandas as pd

    types = {"city": pd.CategoricalDtype(CITIES)} | {
        name: "float32" for name in shape.columns if name != "city"
    }

    def rows_of(frame):
        if shape.has_date_and_city:
            frame = frame.assign(city=frame["city"].cat.codes)
        return frame.to_numpy(np.float32)

    def run():
        frames = pd.read_csv(
            source,
            sep=shape.sep,
            names=shape.fields if shape.has_words else None,
            usecols=None if shape.columns == shape.fields else shape.columns,
            dtype=types if shape.has_date_and_city else "float32",
            na_filter=False,
            low_memory=False,
            chunksize=batch_rows(shape, megabytes),
        )
        save(map(rows_of, frames), shape, out)

    return run


def measure(contender, name, source, out, cores=None, **settings):
    contenders = {
        function.__name__: function for function in (ours, floor, inflate, polars, pyarrow, duckdb, pandas)
    }
    if cores:
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:cores])
    run = contenders[contender](SHAPES[name], source, out, **settings)
    clocks = {"seconds": time.perf_counter, "cpu": time.process_time, "main_cpu": time.thread_time}
    before = {figure: clock() for figure, clock in clocks.items()}
    run()
    figures = {figure: clock() - before[figure] for figure, clock in clocks.items()}
    peak = Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]
    return {**figures, "reading_cpu": sum(READING_SECONDS), "memory": int(peak) * 1024}


if __name__ == "__main__":
    print(json.dumps(measure(**json.loads(sys.argv[1]))))
