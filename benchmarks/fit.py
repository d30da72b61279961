"""The linear fit against scikit-learn's in memory, and the summary of a sparse 1 TB file.

    python benchmarks/fit.py [--rows 2500000] [--features 100] [--repeats 3] [--folder DIR]

Each run has its own process and a cached file. Loading the file into memory is not part of
scikit-learn's time, and it may overwrite its copy (copy_X=False). Linux only.
"""

import argparse
import multiprocessing
import os
import statistics
import tempfile
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

import mmapmatrix as mm
from mmapmatrix.regress import LinearRegressor

OURS, REFERENCE = "mmapmatrix", "scikit-learn, float64"
# For each contender, how far its coefficients may be from the reference's, relative to the largest.
TOLERANCES = {REFERENCE: 1e-12, "scikit-learn, float32": 1e-3, OURS: 1e-9}


def write_data(path, rows, features, shared):
    """Every feature is `shared` times one common factor, plus its own noise."""
    random = np.random.default_rng(0)
    weights = random.normal(size=features)
    with mm.create(path, overwrite=True) as writer:
        for start in range(0, rows, 50_000):
            count = min(50_000, rows - start)
            x = random.standard_normal((count, features), "float32") + shared * random.normal(size=(count, 1))
            writer.append(np.column_stack([x, x @ weights + 3 + random.normal(size=count)]))


def private_megabytes():
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith("RssAnon")) * 1024 / 1e6


def measured(work):
    """The result, the seconds, and the whole process's peak private memory, polled every 5 ms."""
    readings, done = [private_megabytes()], threading.Event()

    def poll():
        while not done.wait(0.005):
            readings.append(private_megabytes())

    threading.Thread(target=poll, daemon=True).start()
    start = time.perf_counter()
    result = work()
    seconds = time.perf_counter() - start
    done.set()
    return result, seconds, max(readings)


def fit(contender, path):
    if contender == OURS:
        model, seconds, memory = measured(lambda: LinearRegressor().fit(mm.open(path), target=-1))
    else:
        from sklearn.linear_model import LinearRegression

        stored, dtype = np.load(path, mmap_mode="r"), contender.split()[-1]
        x, y = stored[:, :-1].astype(dtype), stored[:, -1].astype(dtype)
        model, seconds, memory = measured(lambda: LinearRegression(copy_X=False).fit(x, y))
    return np.append(model.coef_, model.intercept_), seconds, memory


def summarize(path):
    html, seconds, _ = measured(lambda: (matrix := mm.open(path))._repr_html_() + repr(matrix))
    assert html.count("1.0 TB on disk") == 2
    return seconds


def in_new_process(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(function, *arguments).result()


def compare_fits(path, repeats):
    runs = {contender: [] for contender in TOLERANCES}
    for _ in range(repeats):
        for contender, results in runs.items():
            results.append(in_new_process(fit, contender, path))
    reference = runs[REFERENCE][0][0]
    ours = statistics.median(seconds for _, seconds, _ in runs[OURS])
    print(f"{'':24}{'seconds':>8}{'× ours':>8}{'private MB':>12}{'coefficients differ by':>24}")
    for contender, results in runs.items():
        coefficients, times, memories = zip(*results, strict=True)
        difference = np.abs(np.array(coefficients) - reference).max() / np.abs(reference).max()
        if contender == OURS and difference > TOLERANCES[OURS]:
            raise SystemExit(f"our coefficients differ from the reference's by {difference:.1e}")
        seconds = statistics.median(times)
        verdict = "" if difference <= TOLERANCES[contender] else "  (not the same answer)"
        print(
            f"{contender:24}{seconds:8.2f}{seconds / ours:8.1f}{max(memories):12.0f}{difference:24.1e}{verdict}"
        )


def time_summaries(path, repeats):
    for width, order in ((100, "C"), (50_000, "C"), (100, "F")):
        times = []
        for _ in range(repeats):  # a new file each time, so that none of it is cached
            np.lib.format.open_memmap(path, "w+", "float32", (10**12 // 4 // width, width), order == "F")
            times.append(in_new_process(summarize, path))
            path.unlink()
        print(f"{width:7,} columns, {order} order: {statistics.median(times):.3f} s")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=2_500_000)
    parser.add_argument("--features", type=int, default=100)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--folder", help="where the data is written")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=options.folder) as folder:
        shape = f"{options.rows:,} × {options.features} float32 on {len(os.sched_getaffinity(0))} cores"
        for kind, shared in (("correlated by 0.5", 1), ("correlated by 0.9996, which calls for QR", 50)):
            print(f"\nLinear fit, {shape}, features {kind}")
            write_data(Path(folder, "data.npy"), options.rows, options.features, shared)
            compare_fits(Path(folder, "data.npy"), options.repeats)
        print("\nOpen and summarize (HTML and text) a sparse 1 TB file")
        time_summaries(Path(folder, "sparse.npy"), options.repeats)


if __name__ == "__main__":
    main()
