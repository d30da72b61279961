"""This checkout beside a release: `python benchmarks/beside_release.py PYTHON`, where PYTHON has the release.

Each run is a fresh process that uses public names alone, and the two take turns.
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import mmapmatrix as mm

PRELUDE = """
import time, warnings, h5py, mmapmatrix as mm
warnings.simplefilter("ignore")
{imports}
def run():
    {work}
run()
started = time.perf_counter()
run()
print(time.perf_counter() - started)
"""
TORCH = "from mmapmatrix.torch import *"
LINEAR = "from mmapmatrix.regress import *; model = LinearRegressor().fit('{0}', target=-1)"
CONVERT = "mm.convert({}, 'out.npy', overwrite=True, {})"
EPOCH = "for _ in Loader(MatrixDataset({!r}, target=-1), 256, shuffle=True): pass"
CASES = {
    "convert 100 x %.6f": ("", CONVERT.format("'plain.csv'", "")),
    "convert 50,000 x %.4f": ("", CONVERT.format("'wide.csv'", "")),
    "convert date, city and 20": ("", CONVERT.format("'dated.csv'", "categorical='city'")),
    "convert 200 files": ("", CONVERT.format("'parts'", "")),
    "convert a matrix": ("", CONVERT.format("'plain.h5'", "")),
    "open a CSV": ("", "mm.open('plain.csv')"),
    "stats of a view": ("", "mm.open('plain.npy').select(slice(1, None)).stats"),
    "verify": ("", "mm.verify('plain.npy')"),
    "epoch, .npy": (TORCH, EPOCH.format("plain.npy")),
    "epoch, gzip HDF5": (TORCH, EPOCH.format("gzip.h5")),
    "linear fit": (LINEAR.format("plain.npy"), "model.fit('plain.npy', target=-1)"),
    "linear fit, categories": (LINEAR.format("dated.npy"), "model.fit('dated.npy', target=-1)"),
    "linear predict": (LINEAR.format("plain.npy"), "model.predict('plain.npy')"),
    "MLP fit": (TORCH, "MLPRegressor(32, max_iter=1).fit(mm.open('dated.npy').shard(5, 0), target=-1)"),
}


def write_inputs(folder):
    random = np.random.default_rng(0)

    def lines(rows, columns, spelling):
        return [
            ",".join(spelling % value for value in row) + "\n" for row in random.normal(size=(rows, columns))
        ]

    piece = "".join(lines(2000, 100, "%.6f"))
    (folder / "plain.csv").write_text(piece * 200)
    (folder / "wide.csv").write_text("".join(lines(10, 50_000, "%.4f")) * 50)
    dated = [
        f"2024-01-{at % 28 + 1:02},city {at % 200},{line}" for at, line in enumerate(lines(5000, 20, "%.4f"))
    ]
    (folder / "dated.csv").write_text(
        ",".join(["date", "city", *"abcdefghijklmnopqrst"]) + "\n" + "".join(dated) * 100
    )
    (folder / "parts").mkdir()
    for part in range(200):
        (folder / "parts" / f"{part}.csv").write_text(piece[: piece.index("\n", 500_000) + 1])
    mm.convert(folder / "dated.csv", folder / "dated.npy", categorical="city")
    for name, compression in [("plain.npy", None), ("plain.h5", None), ("gzip.h5", "gzip")]:
        mm.convert(folder / "plain.csv", folder / name, compression=compression)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("python")
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--only", default="", help="Only the cases with this in their name.")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        write_inputs(Path(folder))
        print("| Case | Release, s | This, s | This / release |\n|---|---|---|---|")
        for name, (imports, work) in CASES.items():
            if given.only not in name:
                continue
            seconds = {given.python: [], sys.executable: []}
            for turn in range(given.runs):
                for python in list(seconds)[:: -1 if turn % 2 else 1]:
                    program = PRELUDE.format(imports=imports, work=work)
                    seconds[python].append(
                        float(subprocess.check_output([python, "-c", program], cwd=folder))
                    )
            then, now = map(statistics.median, seconds.values())
            print(f"| {name} | {then:.3f} | {now:.3f} | {now / then:.2f} |", flush=True)


if __name__ == "__main__":
    main()
