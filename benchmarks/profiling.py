"""Exact quartiles beside polars, and a profile beside those quartiles and beyond memory.

    python benchmarks/profiling.py FOLDER [quartiles] [profile] [capped] [--runs 5] [--cap "COMMAND ..."] [--scale 1]

`capped` needs `--cap`: a command that runs the rest of its line under a memory limit that counts the page cache, such
as "systemd-run --scope -p MemoryMax=1G". It counts the bytes that came from the disk, which Linux alone tells.
"""

import argparse
import shlex
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from reporting import evict, medians, recache, show
from shaping import timed

import mmapmatrix as mm

QUARTILES = [0.25, 0.5, 0.75]
DRAWS = {
    "normal": lambda rng, shape: rng.standard_normal(shape, np.float32),
    "skewed": lambda rng, shape: np.exp(rng.standard_normal(shape, np.float32)),
    "rounded": lambda rng, shape: (20 + 5 * rng.standard_normal(shape, np.float32)).round(1),
    "counts": lambda rng, shape: np.floor(3 * rng.standard_exponential(shape, np.float32)),
    "flags": lambda rng, shape: rng.random(shape, np.float32) < 0.3,
    "doubles": lambda rng, shape: rng.standard_normal(shape),
}
MIXED = ["normal", "skewed", "rounded", "counts", "flags"]
CAPPED = """import sys, time
import mmapmatrix as mm
def bytes_read():
    return int(dict(line.split(": ") for line in open("/proc/self/io"))["read_bytes"])
matrix, before, started = mm.open(sys.argv[1]), bytes_read(), time.perf_counter()
kinds = [finding.kind for finding in matrix.profile().findings]
print(time.perf_counter() - started, (bytes_read() - before) / matrix.nbytes)
assert "missing_code" in kinds"""


def made(folder, kinds, rows, width=100):
    """Equally many columns of each kind. The first has -999.9 in its last rows."""
    path = folder / f"{'-'.join(kinds)}-{rows}x{width}.npy"
    if not path.exists():
        rng, step = np.random.default_rng(0), (2 << 20) // width
        with mm.create(path, dtype="float64" if kinds == ["doubles"] else "float32") as writer:
            for start in range(0, rows, step):
                shape = min(step, rows - start), width // len(kinds)
                values = np.hstack([DRAWS[kind](rng, shape) for kind in kinds])
                values[max(rows - 40 - start, 0) :, 0] = -999.9
                writer.append(values)
    return path


def in_polars(frame):
    """The ways to ask it. Recent versions take all the shares at once."""
    each = [pl.all().quantile(share, "linear").name.suffix(f" {share}") for share in QUARTILES]
    ways = {"one by one": lambda: frame.select(each).to_numpy().reshape(3, -1)}
    try:
        together = pl.all().quantile(QUARTILES, "linear")
        frame.head(2).select(together)
    except (TypeError, pl.exceptions.PolarsError):
        return ways
    return ways | {"together": lambda: np.transpose(frame.select(together).row(0))}


def quartiles(given):
    lines = []
    for kind in ("normal", "doubles"):
        path = made(given.folder, [kind], int(1e6 * given.scale))
        recache(path)
        matrix = mm.open(path)
        ways = {
            "ours": partial(matrix.quantile, QUARTILES),
            **in_polars(pl.from_numpy(np.asfortranarray(matrix), orient="row")),
        }
        expected = np.quantile(matrix[:, :2], QUARTILES, axis=0)
        first, *others = (work() for work in ways.values())
        assert np.array_equal(first[:, :2], expected)
        assert all(np.allclose(first, other, rtol=1e-6) for other in others)
        found = medians({name: partial(timed, work) for name, work in ways.items()}, given.runs)
        ours = found.pop("ours")["seconds"]
        for way, each in found.items():
            theirs = each["seconds"]
            lines.append((f"{matrix.dtype}, {way}", f"{ours:.3f}", f"{theirs:.3f}", f"{theirs / ours:.2f}"))
    title = f"Quartiles of {len(matrix):,} × 100, cached, and in polars in memory"
    show(title, ["", "ours, s", "polars, s", "speed-up"], lines)


def profile(given):
    lines = []
    for kinds in (["normal"], MIXED):
        path = made(given.folder, kinds, int(2.5e6 * given.scale))
        recache(path)
        whole = mm.open(path)
        views = [("mixed" if kinds == MIXED else "normal", whole)]
        views += [("its counts and flags", whole.select(columns=slice(60, None)))] * (kinds == MIXED)
        for name, matrix in views:
            report = matrix.profile()
            assert np.array_equal(report.to_pandas()[["25%", "50%", "75%"]].T, matrix.quantile(QUARTILES))
            assert [each.kind for each in report.findings] == ["missing_code"] * (matrix is whole)
            ways = {"quartiles": partial(matrix.quantile, QUARTILES), "profile": matrix.profile}
            found = medians({way: partial(timed, work) for way, work in ways.items()}, given.runs)
            short, long = (each["seconds"] for each in found.values())
            lines.append(
                (f"{name}, {matrix.nbytes / 1e9:g} GB", f"{short:.3f}", f"{long:.3f}", f"{long / short:.2f}")
            )
    show("A profile of cached float32", ["", "quartiles, s", "profile, s", "ratio"], lines)


def capped(given):
    lines = []
    for rows, width in [(int(1e7 * given.scale), 100), (int(1e4 * given.scale), 50_000)]:
        path = made(given.folder, MIXED, rows, width)
        evict(path)
        done = subprocess.run(
            [*given.cap, sys.executable, "-c", CAPPED, path], stdout=subprocess.PIPE, check=True
        )
        seconds, reads = map(float, done.stdout.split())
        lines.append(
            (f"{rows:,} × {width:,}, {rows * width * 4 / 1e9:g} GB", f"{seconds:.1f}", f"{reads:.2f}")
        )
    show("A profile of a cold file under the cap, once", ["", "seconds", "times read"], lines)


if __name__ == "__main__":
    cases = {case.__name__: case for case in (quartiles, profile, capped)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("cases", nargs="*", help="By default, all that can run.")
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--cap", type=shlex.split, default=[])
    parser.add_argument("--scale", type=float, default=1, help="Multiplies the rows.")
    given = parser.parse_intermixed_args()
    if set(given.cases) - cases.keys() or ("capped" in given.cases and not given.cap):
        parser.error(f"the cases are {', '.join(cases)}, and the last needs --cap")
    given.folder.mkdir(exist_ok=True)
    for name in given.cases or [name for name in cases if given.cap or name != "capped"]:
        cases[name](given)
