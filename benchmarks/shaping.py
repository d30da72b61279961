"""Reductions, filters and joins on a cached matrix, and sorting and transposing beyond memory."""

import os
import shutil
import subprocess
import tempfile
import tracemalloc
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import mmapmatrix as mm
from benchmarks.runner import (
    apart,
    evict,
    measure,
    median_times,
    medians,
    megabytes,
    needs,
    recache,
    show,
    show_times,
    written,
)


def uniform(options, size, width=100):
    rows = int(size * options.scale) // (4 * width)
    return written(options.folder / f"uniform-{rows}x{width}.npy", rows, width)


def reductions(options):
    """A cached view whose statistics are not stored, against NumPy on the array in memory."""
    whole = mm.open(path := recache(uniform(options, 1e9)))
    values, weights, results = np.load(path)[1:], np.ones(100, np.float32), {}
    calls = [("sum", None), ("mean", 0), ("mean", 1), ("std", 0), ("max", 0), ("max", None)]
    ours = {f"{name}(axis={axis})": partial(getattr(np, name), axis=axis) for name, axis in calls}
    ours["m @ v"] = lambda matrix: matrix @ weights
    theirs = ours | {"filter on two columns": lambda array: (array[:, 3] >= 0.5) & (array[:, 70] < 0.5)}
    ours["filter on two columns"] = lambda matrix: matrix.filter({"3": slice(0.5, None), "70": slice(None, 0.5)})
    for name, call in ours.items():
        # A new view each time, since a view keeps the statistics that it has measured.
        works = {
            "ours": lambda call=call: call(whole.select(slice(1, None))),
            "NumPy": partial(theirs[name], values),
        }
        tracemalloc.start()
        result, allocated = works["ours"](), tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        if isinstance(result, mm.Matrix):
            assert np.array_equal(result.row_numbers() - 1, np.flatnonzero(works["NumPy"]()))
        else:
            assert np.allclose(result, works["NumPy"](), rtol=0.02)  # NumPy's float32 sums drift
        own, other = (figures["seconds"] for figures in median_times(works, options.repeats).values())
        results[name] = {"own": own, "other": other, "gain": other / own, "allocated": allocated}
    columns = {
        "ours, s": "{own:.3f}",
        "NumPy, s": "{other:.3f}",
        "speed-up": "{gain:.2f}×",
        "our MB": megabytes("allocated"),
    }
    show(f"{whole.shape} float32, cached", results, columns)


def epochs(options):
    """A shuffled epoch over a filtered view and over a join, against a plain one."""
    from mmapmatrix.torch import Loader, MatrixDataset

    whole = mm.open(path := recache(uniform(options, 1e9)))
    if not (labelled := path.with_suffix(".labelled.npy")).exists():
        with mm.create(labelled) as writer:
            writer.append(whole, index=np.random.default_rng(1).permutation(len(whole)))
    side = pd.Series(np.arange(len(whole), dtype=np.float32), np.arange(len(whole)), name="y")
    views = {
        "plain": whole,
        "half filtered": whole.filter({"0": slice(0.5, None)}),
        "joined with a column": mm.open(recache(labelled)).join(side),
    }

    def epoch(loader):
        assert sum(len(x) for x, _ in loader) == len(loader.dataset)

    works = {
        name: partial(epoch, Loader(MatrixDataset(view, target=-1), 1024, shuffle=True)) for name, view in views.items()
    }
    median_times(works, 1)
    show_times("A shuffled epoch", median_times(works, options.repeats))


# ---- Beyond memory


def duckdb_sort(source, out):
    """At its fastest settings here: no compression, and a limit that leaves the process room under the cap."""
    import duckdb

    database = duckdb.connect(config={"memory_limit": "600MB", "temp_directory": f"{out}.tmp"})
    database.sql("set enable_progress_bar = false; set preserve_insertion_order = false")
    database.sql(f"copy (from '{source}' order by 1) to '{out}' (compression uncompressed)")


REARRANGERS = {
    "copy the file": shutil.copyfile,
    "convert": mm.convert,
    "sort": partial(mm.convert, sort_by="0"),
    "transpose": partial(mm.convert, transpose=True),
    "DuckDB sort": duckdb_sort,
}


def rearrange_here(name, source, out):
    def work():
        REARRANGERS[name](source, out)
        with open(out, "rb") as file:
            os.fsync(file.fileno())

    return {"seconds": measure(work)[1]["seconds"]}


def under_cap(cap, name, source):
    with tempfile.TemporaryDirectory(dir=source.parent) as folder:
        out = Path(folder, f"out{source.suffix}")
        os.sync()
        try:
            figures = apart(rearrange_here, name, evict(source), out, cap=cap)
        except subprocess.CalledProcessError as error:  # as when it is killed for its memory
            print(f"{name} failed with status {error.returncode}")
            return {"seconds": np.nan}
        if name == "transpose":
            assert np.array_equal(mm.open(out)[:, -3:].T, mm.open(source)[-3:])
        elif name == "sort":
            assert np.allclose(mm.open(out).stats.mean, mm.open(source).stats.mean, rtol=1e-12)
            assert (np.diff(mm.open(out)[::997, 0]) >= 0).all()
    return figures


def as_parquet(path):
    import pyarrow as pa
    import pyarrow.parquet as pq

    out = path.with_suffix(".parquet")
    if not out.exists():
        batches = pa.RecordBatchReader.from_stream(mm.open(path))
        with pq.ParquetWriter(out, batches.schema, compression="none", use_dictionary=False) as writer:
            for batch in batches:
                writer.write_batch(batch)
    return out


@needs("cap")
def beyond_memory(options):
    """Sorting and transposing, from a cold file to a synced one."""
    for size in (0.4e9, 4e9):
        sources = dict.fromkeys(["copy the file", "convert", "sort"], uniform(options, size))
        sources["transpose"] = uniform(options, size, 2000)  # its rows must not outnumber the most columns
        if size == 4e9:
            sources["DuckDB sort"] = as_parquet(sources["sort"])
        runs = {name: partial(under_cap, options.cap, name, path) for name, path in sources.items()}
        show_times(f"{size * options.scale / 1e9:g} GB, under the cap", medians(runs, options.repeats))


CASES = reductions, epochs, beyond_memory
