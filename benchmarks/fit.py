"""The linear models against scikit-learn's, and the summary of a sparse 1 TB file.

    python benchmarks/fit.py FOLDER [CASE ...] [--runs 3] [--cap "COMMAND ..."] [--scale 1]

The cases are ridge, lasso, collinear, wide-ridge, wide-net, beyond and terabyte. FOLDER keeps their input, 5 GB in all.
Each contender has its own process, and they take turns. Ours maps a cached file anew for each run. scikit-learn
has its data in memory, in the layout that suits it, and may overwrite it. `beyond` needs `--cap`: a command that runs
the rest of its line under a cap of 1 GiB that counts the page cache. Linux only.
"""

import argparse
import json
import multiprocessing
import shlex
import statistics
import subprocess
import sys
import threading
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from reporting import evict, recache, show

import mmapmatrix as mm
from mmapmatrix import regress

OURS, FOLDS, USED_FEATURES = "mmapmatrix", 5, 30


@dataclass(frozen=True)
class Data:
    """Every feature is its own noise, plus `shared` times one common factor. The target is the last column."""

    rows: int
    features: int
    shared: float

    def scaled(self, scale):
        is_tall = self.rows > self.features
        rows, features = (self.rows * scale, self.features) if is_tall else (self.rows, self.features * scale)
        return Data(int(rows), int(features), self.shared)

    def path_in(self, folder):
        path = folder / f"fit-{self.rows}x{self.features}-{self.shared}.npy"
        if not path.exists():
            random, step = np.random.default_rng(0), max(5_000_000 // self.features, 1)
            used, truth = (
                random.choice(self.features, USED_FEATURES, False),
                random.normal(size=USED_FEATURES),
            )
            with mm.create(path) as writer:
                for start in range(0, self.rows, step):
                    x = random.standard_normal((min(step, self.rows - start), self.features + 1), "float32")
                    noise = x[:, -1].copy()
                    x += self.shared * random.standard_normal((len(x), 1), "float32")
                    x[:, -1] = x[:, used] @ truth + 3 + noise
                    writer.append(x)
        return path


@dataclass(frozen=True)
class Contender:
    model: str
    settings: dict = field(default_factory=dict)
    dtype: str = "float32"
    order: str = "C"


@dataclass(frozen=True)
class Case:
    title: str
    data: Data
    ours: Contender
    peers: dict
    tolerance: float
    """How far our coefficients may be from the last peer's, relative to the largest."""


def peers(model, order="C", **settings):
    return {f"{model}, {dtype}": Contender(model, settings, dtype, order) for dtype in ("float32", "float64")}


TALL, WIDE, BEYOND = Data(1_000_000, 100, 1), Data(200, 100_000, 0.3), Data(1000, 1_000_000, 0)
RIDGE, LASSO_PATH = Contender("LinearRegressor", {"alpha": 1.0}), {"alpha": "auto", "l1_ratio": 1}
CASES = {
    "ridge": Case("Ridge, features correlated by 0.5", TALL, RIDGE, peers("Ridge"), 1e-9),
    "lasso": Case(
        f"A lasso path of 100 alphas with {FOLDS} folds",
        TALL,
        Contender("ElasticNetRegressor", LASSO_PATH),
        {
            f"LassoCV, float32, n_jobs={jobs}": Contender("LassoCV", {"n_jobs": jobs, "precompute": True})
            for jobs in (1, -1)
        },
        1e-2,
    ),
    "collinear": Case(
        "Ridge, features correlated by 0.9996, which calls for QR",
        Data(1_000_000, 100, 50),
        RIDGE,
        peers("Ridge"),
        1e-6,
    ),
    "wide-ridge": Case("Wide ridge", WIDE, RIDGE, peers("Ridge"), 1e-8),
    "wide-net": Case(
        "A wide elastic net",
        WIDE,
        Contender("ElasticNetRegressor", {"alpha": 0.5}),
        peers("ElasticNet", "F", alpha=0.5),
        1e-2,
    ),
}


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


def fit(contender, path, rows=None):
    """The coefficients with the intercept last, the alpha, the seconds and the memory."""
    warnings.filterwarnings("ignore", "the best alpha", mm.MatrixWarning)
    time.sleep(0.2)  # so that the last contender's BLAS threads have stopped spinning
    matrix = mm.open(path).select(slice(rows))
    if hasattr(regress, contender.model):
        model = getattr(regress, contender.model)(**contender.settings)
        _, seconds, memory = measured(lambda: model.fit(matrix, target=-1))
    else:
        from sklearn import linear_model

        model = getattr(linear_model, contender.model)(copy_X=False, **contender.settings)
        if hasattr(model, "cv"):
            model.cv = [(train.row_numbers(), valid.row_numbers()) for train, valid in matrix.folds(FOLDS)]
        x, y = matrix[:, :-1].astype(contender.dtype, contender.order), matrix[:, -1].astype(contender.dtype)
        with warnings.catch_warnings(action="ignore"):
            _, seconds, memory = measured(lambda: model.fit(x, y))
    alpha = model.alpha_ if hasattr(model, "alpha_") else model.alpha
    return np.append(model.coef_, model.intercept_).astype(float), float(alpha), seconds, memory


def objective(contender, path, line, alpha):
    """What our contender minimizes, worked out in float64 for anyone's line."""
    batches = (batch.astype(float) for batch in mm.open(path).batches(10_000))
    squares = sum(np.square(batch[:, :-1] @ line[:-1] + line[-1] - batch[:, -1]).sum() for batch in batches)
    l1, l2, ratio = (
        np.abs(line[:-1]).sum(),
        np.square(line[:-1]).sum(),
        contender.settings.get("l1_ratio", 0.5),
    )
    if contender.model == "LinearRegressor":
        return squares + alpha * l2
    return squares / 2 / len(mm.open(path)) + alpha * (ratio * l1 + (1 - ratio) / 2 * l2)


def new_process():
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))


def compare(case, folder, runs, scale):
    data = case.data.scaled(scale)
    recache(path := data.path_in(folder))
    contenders = {OURS: case.ours, **case.peers}
    with ExitStack() as stack:
        processes = {name: stack.enter_context(new_process()) for name in contenders}

        def turn(rows=None):
            return {
                name: processes[name].submit(fit, each, path, rows).result()
                for name, each in contenders.items()
            }

        turn(min(data.rows, 50_000))  # for the imports
        rounds = [turn() for _ in range(runs)]
    (our_line, alpha, *_), (reference, *_), lines = rounds[0][OURS], [*rounds[0].values()][-1], []
    our_seconds = statistics.median(each[OURS][2] for each in rounds)
    least = objective(case.ours, path, our_line, alpha)
    for name, (line, own_alpha, *_) in rounds[0].items():
        seconds, memory = (
            statistics.median(each[name][2] for each in rounds),
            max(each[name][3] for each in rounds),
        )
        excess = objective(case.ours, path, line, alpha) / least - 1
        difference = np.abs(line - reference).max() / np.abs(reference).max()
        if excess < -1e-12 or (name == OURS and difference > case.tolerance):
            raise SystemExit(
                f"{name}: the objective is {excess:+.1e} of ours, and the lines are {difference:.1e} apart"
            )
        figures = f"{seconds:.3f}", f"{seconds / our_seconds:.2f}", f"{memory:.0f}", f"{own_alpha:.4g}"
        lines.append([name, *figures, f"{excess:+.1e}", f"{difference:.1e}"])
    headings = ["", "seconds", "× ours", "private MB", "alpha", "objective vs ours", "off the last by"]
    show(f"{case.title}: {data.rows:,} × {data.features:,} float32", headings, lines)


def fit_beyond_memory(path):
    """This runs under the cap."""
    matrix, model = mm.open(path), regress.ElasticNetRegressor(**LASSO_PATH)
    _, seconds, memory = measured(lambda: model.fit(matrix, target=-1, cv=FOLDS))
    read = int(Path("/proc/self/io").read_text().partition("read_bytes:")[2].split()[0])
    best = model.mse_path_.mean(axis=1).min()
    print(
        json.dumps(
            [seconds, memory, read / matrix.nbytes, model.alpha_, int(np.count_nonzero(model.coef_)), best]
        )
    )


def beyond(folder, cap, scale):
    data = BEYOND.scaled(scale)
    evict(path := data.path_in(folder))
    code = f"import fit; fit.fit_beyond_memory({str(path.resolve())!r})"
    done = subprocess.run(
        [*cap, sys.executable, "-c", code], cwd=Path(__file__).parent, check=True, stdout=subprocess.PIPE
    )
    figures = json.loads(done.stdout)
    if figures[-1] > 3:  # the noise has a variance of 1, and the target one of about 30
        raise SystemExit(f"the path did not find the features in use: its best error is {figures[-1]:.3g}")
    show(
        f"100 lasso alphas with {FOLDS} folds, under the cap: a cold {data.rows:,} × {data.features:,} float32",
        ["", "seconds", "private MB", "reads of the file", "alpha", "features used", "its error"],
        [[OURS, *(f"{figure:.4g}" for figure in figures)]],
    )


def summarize(path):
    html, seconds, _ = measured(lambda: (matrix := mm.open(path))._repr_html_() + repr(matrix))
    assert html.count("1.0 TB on disk") == 2
    return seconds


def terabyte(folder, runs):
    path, lines = folder / "sparse.npy", []
    for width, order in ((100, "C"), (50_000, "C"), (100, "F")):
        times = []
        for _ in range(runs):  # a new file each time, so that none of it is cached
            np.lib.format.open_memmap(path, "w+", "float32", (10**12 // 4 // width, width), order == "F")
            with new_process() as process:
                times.append(process.submit(summarize, path).result())
            path.unlink()
        lines.append([f"{width:,} columns, {order} order", f"{statistics.median(times):.3f}"])
    show("Open and summarize (HTML and text) a sparse 1 TB file", ["", "seconds"], lines)


def main():
    names = [*CASES, "beyond", "terabyte"]
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"Of {', '.join(names)}. By default, all.")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--cap", type=shlex.split)
    parser.add_argument("--scale", type=float, default=1, help="For the longer side of each matrix.")
    given = parser.parse_args()
    if set(given.cases) - set(names) or ("beyond" in given.cases and not given.cap):
        parser.error(f"the cases are {', '.join(names)}, and beyond needs --cap")
    given.folder.mkdir(parents=True, exist_ok=True)
    for name in given.cases or names:
        if name in CASES:
            compare(CASES[name], given.folder, given.runs, given.scale)
        elif name == "terabyte":
            terabyte(given.folder, given.runs)
        elif given.cap:
            beyond(given.folder, given.cap, given.scale)


if __name__ == "__main__":
    main()
