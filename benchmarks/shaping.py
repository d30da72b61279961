"""Reductions, filters and joins on a cached matrix, and sorting and transposing beyond memory.

    python benchmarks/shaping.py FOLDER [--runs 5] [--cap "COMMAND ..."] [--gigabytes 4]

With `--cap`, sorting and transposing are measured instead. It is a command that runs the rest of its line under a
memory limit that counts the page cache, such as "systemd-run --scope -p MemoryMax=1G". DuckDB takes part if it is
installed.
"""

import argparse
import importlib.util
import os
import shlex
import shutil
import subprocess
import sys
import time
import tracemalloc
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from reporting import evict, medians, recache, show

import mmapmatrix as mm

TIMED = """import os, sys, time
{setup}
started = time.perf_counter()
{work}
with open(sys.argv[2], "rb") as out:
    os.fsync(out.fileno())
print(time.perf_counter() - started)"""
OURS = "import mmapmatrix as mm"
# Its fastest settings here: no compression, and a limit that leaves the process room under the cap.
DUCKDB = """import duckdb
db = duckdb.connect(config={"memory_limit": "600MB", "temp_directory": sys.argv[2] + ".tmp"})
db.sql("set enable_progress_bar = false; set preserve_insertion_order = false")"""
CONTENDERS = {
    "copy the file": ("import shutil", "shutil.copyfile(sys.argv[1], sys.argv[2])"),
    "convert": (OURS, "mm.convert(sys.argv[1], sys.argv[2])"),
    "sort": (OURS, "mm.convert(sys.argv[1], sys.argv[2], sort_by='0')"),
    "transpose": (OURS, "mm.convert(sys.argv[1], sys.argv[2], transpose=True)"),
    "DuckDB sort": (
        DUCKDB,
        """db.sql(f"copy (from '{sys.argv[1]}' order by 1) to '{sys.argv[2]}' (compression uncompressed)")""",
    ),
}


def random_matrix(path, rows, width):
    if not path.exists():
        rng, step = np.random.default_rng(0), (8 << 20) // width
        with mm.create(path) as writer:
            for start in range(0, rows, step):
                writer.append(rng.random((min(step, rows - start), width), np.float32))
    return path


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


def check(name, source, result):
    if name == "transpose":
        assert np.array_equal(result[:, -3:].T, source[-3:])
    else:
        assert np.allclose(result.stats.mean, source.stats.mean, rtol=1e-12)
        assert (np.diff(result[::997, 0]) >= 0).all()


def under_cap(cap, name, source):
    out = source.parent / "outputs" / f"out{source.suffix}"
    shutil.rmtree(out.parent, ignore_errors=True)
    out.parent.mkdir()
    os.sync()
    evict(source)
    script = TIMED.format(setup=CONTENDERS[name][0], work=CONTENDERS[name][1])
    done = subprocess.run([*cap, sys.executable, "-c", script, source, out], capture_output=True, text=True)
    if not done.returncode and name in ("sort", "transpose"):
        check(name, mm.open(source), mm.open(out))
    shutil.rmtree(out.parent)
    if done.returncode:
        print(f"{name} failed with status {done.returncode}: {done.stderr[-300:]}", file=sys.stderr)
    return {"seconds": np.nan if done.returncode else float(done.stdout)}


def beyond_memory(folder, cap, gigabytes, runs):
    """A transposed matrix has at most 2,000,000 columns, so that one is wider."""
    lines = []
    for size in (gigabytes / 10, gigabytes):
        narrow, wide = (
            random_matrix(folder / f"{size:g}GB-{width}.npy", int(size * 1e9 / 4 / width), width)
            for width in (100, 2000)
        )
        sources = {"copy the file": narrow, "convert": narrow, "sort": narrow, "transpose": wide}
        if importlib.util.find_spec("duckdb") and size == gigabytes:
            sources["DuckDB sort"] = as_parquet(narrow)
        found = medians({name: partial(under_cap, cap, name, path) for name, path in sources.items()}, runs)
        copy = found["copy the file"]["seconds"]
        lines += [
            (f"{name}, {size:g} GB", f"{it['seconds']:.2f}", f"{it['seconds'] / copy:.2f}")
            for name, it in found.items()
        ]
    show("Under the cap, from a cold file to a synced one", ["", "seconds", "of the copy"], lines)


def timed(work):
    time.sleep(0.2)  # BLAS threads spin for a while after a call
    started = time.perf_counter()
    work()
    return {"seconds": time.perf_counter() - started}


def allocated(work):
    """The result, and the most megabytes that Python and NumPy held for it."""
    tracemalloc.start()
    result, peak = work(), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return result, peak / 1e6


def epoch(matrix, target):
    from mmapmatrix.torch import Loader, MatrixDataset

    loader = Loader(MatrixDataset(matrix, target=target), 1024, shuffle=True)
    return lambda: sum(len(x) for x, _ in loader)


def in_memory(folder, runs):
    path = random_matrix(folder / "cached.npy", 2_500_000, 100)
    recache(path)
    whole, array, weights = mm.open(path), np.load(path), np.ones(100, np.float32)
    view, values = (
        whole.select(slice(1, None)),
        array[1:],
    )  # of all rows, the stored statistics have the answers
    condition = {"3": slice(0.5, None), "70": slice(None, 0.5)}
    side = pd.Series(np.arange(len(whole), dtype=np.float32), name="y")
    keyed = mm.open(_with_shuffled_labels(path)).join(side.set_axis(pd.Index(np.arange(len(side)))))
    half = whole.filter({"0": slice(0.5, None)})
    pairs = {
        **{
            f"{name}(axis={axis})": [partial(getattr(each, name), axis=axis) for each in (view, values)]
            for name, axis in [("sum", None), ("mean", 0), ("mean", 1), ("std", 0), ("max", 0), ("max", None)]
        },
        "m @ v": [lambda: view @ weights, lambda: values @ weights],
        "filter on two columns": [
            lambda: view.filter(condition),
            lambda: (values[:, 3] >= 0.5) & (values[:, 70] < 0.5),
        ],
    }
    lines = []
    for name, (ours, theirs) in pairs.items():
        fresh = partial(_afresh, view, ours)
        (result, megabytes), expected = allocated(fresh), theirs()
        if isinstance(result, mm.Matrix):
            assert np.array_equal(result.row_numbers() - 1, np.flatnonzero(expected))
        else:
            assert np.allclose(result, expected, rtol=0.02)  # NumPy's float32 sums drift
        found = medians({"ours": partial(timed, fresh), "NumPy": partial(timed, theirs)}, runs)
        seconds = [it["seconds"] for it in found.values()]
        lines.append(
            (name, *(f"{it:.3f}" for it in seconds), f"{seconds[1] / seconds[0]:.2f}", f"{megabytes:.0f}")
        )
    show("2,500,000 × 100 float32, cached", ["", "ours, s", "NumPy, s", "speed-up", "our MB"], lines)
    epochs = {
        "plain": epoch(whole, "99"),
        "half filtered": epoch(half, "99"),
        "joined with a column": epoch(keyed, "y"),
    }
    for work in epochs.values():
        work()
    found = medians({name: partial(timed, work) for name, work in epochs.items()}, runs)
    lines = [
        (name, f"{it['seconds']:.3f}", f"{found['plain']['seconds'] / it['seconds']:.2f}")
        for name, it in found.items()
    ]
    show("A shuffled epoch", ["", "seconds", "of plain rate"], lines)


def _afresh(view, work):
    view._view.measured_moments = None  # a view keeps the statistics that it has measured
    return work()


def _with_shuffled_labels(path):
    out, matrix = path.with_name("labelled.npy"), mm.open(path)
    if not out.exists():
        with mm.create(out) as writer:
            writer.append(matrix, index=np.random.default_rng(1).permutation(len(matrix)))
    recache(out)
    return out


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--cap", type=shlex.split)
    parser.add_argument("--gigabytes", type=float, default=4)
    given = parser.parse_args()
    given.folder.mkdir(exist_ok=True)
    if given.cap:
        beyond_memory(given.folder, given.cap, given.gigabytes, given.runs)
    else:
        in_memory(given.folder, given.runs)
