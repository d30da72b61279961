"""Plots of every row against datashader in memory, and the browser on a sparse terabyte.

    python benchmarks/plotting.py FOLDER [--only scatter|line|browse] [--runs 5] [--points 50000000]

The plots need the `benchmark` dependency group, and `browse` needs the `browser` group and Chromium.
"""

import argparse
import io
import os
import statistics
import sys
import time
from functools import partial
from pathlib import Path

import matplotlib
import numpy as np
import pandas as pd
from matplotlib import pyplot
from reporting import evict, medians, recache, show

import mmapmatrix as mm

SQUARES, LINE_PIXELS = (256, 208), (800, 300)
HUGE_ROWS = 10**12 // 40

# Both resolve after the frame in which the grid has all its cells was painted.
_PAINTED = """
const painted = async (isReady) => {
  const frame = () => new Promise(requestAnimationFrame);
  const grid = () => document.querySelector(".mm-table[aria-busy=false]");
  while (!(grid() && isReady(grid()))) await frame();
  await frame();
};"""
OPENING = f"""async () => {{ {_PAINTED}
  const old = document.querySelector(".mm-table"), started = performance.now();
  jupyterapp.commands.execute("notebook:run-cell");
  await painted((grid) => grid !== old);
  return (performance.now() - started) / 1000;
}}"""
JUMPING = f"""async (row) => {{ {_PAINTED}
  const box = document.querySelector("[placeholder='Go to row']"), started = performance.now();
  box.value = row;
  box.dispatchEvent(new KeyboardEvent("keydown", {{ key: "Enter" }}));
  await painted((grid) => grid.querySelector(".mm-line.mm-current .mm-number")?.textContent === row);
  return (performance.now() - started) / 1000;
}}"""


def points_in(folder, count):
    """A file of ours, which has its statistics, and the same values as NumPy saves them."""
    ours, foreign = folder / f"points-{count}.npy", folder / f"plain-{count}.npy"
    if not foreign.exists():
        values = np.random.default_rng(0).standard_normal((count, 2), "float32")
        values[:, 1] += values[:, 0] / 2
        with mm.create(ours, columns=["0", "1"], overwrite=True) as writer:
            writer.append(values)
        np.save(foreign, values)
    recache(ours)
    recache(foreign)
    return mm.open(ours), mm.open(foreign)


def timed(work):
    started = time.perf_counter()
    work()
    seconds = time.perf_counter() - started
    pyplot.close("all")
    return {"seconds": seconds}


def compare(title, plot, matrices, shade, frame, ranges, runs):
    """datashader only counts, and is warm. Ours makes the whole figure, from the file."""
    import dask.dataframe

    parts = dask.dataframe.from_pandas(frame, npartitions=os.cpu_count()).persist()
    contenders = {
        "mmapmatrix": partial(plot, matrices[0]),
        "  with no stored statistics": partial(plot, matrices[1]),
        "  and saved as a PNG": lambda: plot(matrices[0]).savefig(io.BytesIO()),
        "datashader": partial(shade, frame, {}),
        "  given the ranges": partial(shade, frame, ranges),
        "  given them, on Dask": partial(shade, parts, ranges),
    }
    for work in contenders.values():
        timed(work)
    found = medians({name: partial(timed, work) for name, work in contenders.items()}, runs)
    show(title, ["", "seconds"], [(name, f"{result['seconds']:.3f}") for name, result in found.items()])


def scatter(folder, count, runs):
    import datashader

    def plot(matrix):
        return matrix.plot("scatter", x="0", y="1")

    def shade(frame, ranges):
        return datashader.Canvas(*SQUARES, **ranges).points(frame, "x", "y").values

    matrices = points_in(folder, count)
    frame = pd.DataFrame({"x": matrices[0]["0"].copy(), "y": matrices[0]["1"].copy()})
    ranges = {f"{name}_range": (float(frame[name].min()), float(frame[name].max())) for name in "xy"}
    for matrix in matrices:
        counts = plot(matrix).axes[0].images[0].get_array().filled(0)
        assert counts.sum() == count
        assert (
            np.abs(counts - shade(frame, ranges)).sum() <= count / 10_000
        )  # points on an edge may round apart
    compare(f"A scatter of {count:,} points", plot, matrices, shade, frame, ranges, runs)


def line(folder, count, runs):
    import datashader

    def plot(matrix):
        return matrix.plot("line", y="1")

    def shade(frame, ranges):
        return datashader.Canvas(*LINE_PIXELS, **ranges).line(frame, "x", "y").values

    matrices = points_in(folder, count)
    frame = pd.DataFrame({"x": np.arange(count), "y": matrices[0]["1"].copy()})
    low, high = float(frame["y"].min()), float(frame["y"].max())
    ranges = {"x_range": (0, count - 1), "y_range": (low, high)}
    their_tops = LINE_PIXELS[1] - shade(frame, ranges)[::-1].argmax(axis=0)
    our_tops = (plot(matrices[0]).axes[0].lines[0].get_ydata() - low) / (high - low) * LINE_PIXELS[1]
    assert np.quantile(np.abs(our_tops - their_tops), 0.95) <= 1
    compare(f"A line of {count:,} points", plot, matrices, shade, frame, ranges, runs)


def browse(folder, count, runs):
    """From the key that is pressed to the painted cells, in JupyterLab. The file is not cached."""
    sys.path.insert(0, str(Path(__file__).parent.parent))
    from tests.jupyterlab.lab import notebook_in

    path, rows = folder / "terabyte.npy", np.random.default_rng(0).integers(HUGE_ROWS, size=40).tolist()
    if not path.exists():
        np.lib.format.open_memmap(path, "w+", "float32", (HUGE_ROWS, 10))[rows, 0] = np.arange(1, 41)
    openings, jumps = [], []
    with notebook_in(folder) as notebook:
        notebook.run("import mmapmatrix as mm")
        notebook.type("mm.open('terabyte.npy').browse()")
        for _ in range(runs + 1):
            evict(path)
            openings.append(notebook.page.evaluate(OPENING))
        for mark, row in enumerate(rows, 1):
            jumps.append(notebook.page.evaluate(JUMPING, f"{row:,}"))
            assert [f"{row:,}", str(mark)] in [cells[:2] for cells in notebook.lines()]
    figures = {
        "opening, a new kernel's first": openings[0],
        "opening, median of the later": statistics.median(openings[1:]),
        f"a jump, median of {len(jumps)}": statistics.median(jumps),
        "a jump, slowest": max(jumps),
    }
    lines = [(name, f"{seconds:.3f}") for name, seconds in figures.items()]
    show(f"The browser on {HUGE_ROWS:,} × 10 float32, in Chromium", ["", "seconds"], lines)


if __name__ == "__main__":
    cases = {case.__name__: case for case in (scatter, line, browse)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", choices=cases)
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--points", type=int, default=50_000_000)
    given = parser.parse_args()
    given.folder.mkdir(exist_ok=True)
    matplotlib.use("agg")
    for name in [given.only] if given.only else cases:
        cases[name](given.folder.resolve(), given.points, given.runs)
