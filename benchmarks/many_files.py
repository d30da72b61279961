"""One file against the same rows in many: opening, a shuffled epoch, and `verify`, all from a warm cache.

python benchmarks/many_files.py [--rows N] [--columns N] [--parts N] [--folder PATH]
"""

import argparse
import statistics
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np

import mmapmatrix as mm
from mmapmatrix.torch import Loader, MatrixDataset


def write(folder, rows, columns, parts):
    random = np.random.default_rng(0)
    (folder / "parts").mkdir()
    with mm.create(folder / "whole.npy") as whole:
        for part in range(parts):
            values = random.random((rows // parts, columns), np.float32)
            whole.append(values)
            with mm.create(folder / "parts" / f"{part}.npy") as writer:
                writer.append(values)


def run_epoch(loader, rows):
    assert sum(map(len, loader)) == rows


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in {"rows": 4_000_000, "columns": 64, "parts": 100, "repeats": 5}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.add_argument("--folder", help="where the temporary files go")
    options = parser.parse_args()

    with tempfile.TemporaryDirectory(dir=options.folder) as name:
        folder = Path(name)
        write(folder, options.rows, options.columns, options.parts)
        tasks = {}
        for layout, source in {"one": folder / "whole.npy", "many": folder / "parts"}.items():
            matrix = mm.open(source)
            loader = Loader(MatrixDataset(matrix), 1024, shuffle=True)
            tasks["open", layout] = partial(mm.open, source)
            tasks["epoch", layout] = partial(run_epoch, loader, len(matrix))
            tasks["verify", layout] = partial(mm.verify, source, progress=False)
        seconds = {key: [] for key in tasks}
        for _ in range(options.repeats):  # in turns, so that a busy spell falls on both layouts
            for key, task in tasks.items():
                started = time.perf_counter()
                task()
                seconds[key].append(time.perf_counter() - started)

    print(
        f"{len(matrix):,} × {options.columns} float32, {matrix.nbytes / 1e9:.2f} GB; medians of {options.repeats}"
    )
    for task in ("open", "epoch", "verify"):
        one, many = (statistics.median(seconds[task, layout]) for layout in ("one", "many"))
        print(
            f"{task:7} one file {one:.4f} s, {options.parts} files {many:.4f} s: {one / many:.0%} of the rate"
        )


if __name__ == "__main__":
    main()
