"""LightGBM and XGBoost fed by batches under a memory cap, against the same training from memory.

    python benchmarks/boosting.py [CASE ...] [--rows 2500000] [--features 100] [--rounds 10] [--cap COMMAND]

A case is a library and a file: lightgbm, xgboost, lightgbm-mixed or xgboost-mixed, the last two with categories
and missing values. --cap is a command that runs its arguments under a memory limit, such as
"systemd-run --user --scope -q -p MemoryMax=1G". Each run has its own process and starts with nothing cached. Loading
the file is not part of the time from memory. Linux only.
"""

import argparse
import json
import os
import shlex
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
from fit import measured
from reporting import evict, medians, show

import mmapmatrix as mm
from mmapmatrix.regress import to_lightgbm, to_xgboost

CASES = ["lightgbm", "xgboost", "lightgbm-mixed", "xgboost-mixed"]
OURS, ON_DISK, IN_MEMORY = "by batches", "by batches, cache_prefix", "from memory"
CATEGORIES = 20
LIGHTGBM = {"learning_rate": 0.3, "force_col_wise": True, "verbose": -1}
TOLERANCE = 0.01  # of the error from memory


def write_data(path, rows, features, is_mixed):
    """A mixed file has categories in its first column, and lacks a fiftieth of its other values."""
    random, names = np.random.default_rng(0), [f"x{at}" for at in range(features)]
    effects, categories = (
        random.normal(size=CATEGORIES),
        {"x0": [f"kind {code}" for code in range(CATEGORIES)]},
    )
    with mm.create(path, columns=[*names, "y"], categories=categories if is_mixed else None) as writer:
        for start in range(0, rows, 50_000):
            count = min(50_000, rows - start)
            x = random.standard_normal((count, features), "float32")
            y = np.sin(2 * x[:, 1]) + x[:, 2] * x[:, 3] + abs(x[:, 4]) + random.normal(0, 0.5, count)
            if is_mixed:
                x[random.random(x.shape, "float32") < 0.02] = np.nan
                x[:, 0] = random.integers(0, CATEGORIES, count)
                y += effects[x[:, 0].astype(int)]
            writer.append(np.column_stack([x, y.astype("float32")]))


def lightgbm_steps(contender, train, valid, rounds, folder):
    """Functions that bin, train and predict."""
    import lightgbm

    if contender == IN_MEMORY:
        x, valid_x = (part.select(exclude="y").to_numpy() for part in (train, valid))
        y, valid_y, coded = train["y"].copy(), valid["y"].copy(), [0] if train.categories else "auto"

    def make_sets():
        if contender == IN_MEMORY:
            data = lightgbm.Dataset(x, y, categorical_feature=coded, params=LIGHTGBM)
            checks = lightgbm.Dataset(valid_x, valid_y, data, categorical_feature=coded, params=LIGHTGBM)
            return data.construct(), checks.construct()
        data = to_lightgbm(train, target="y")
        data.params |= LIGHTGBM
        return data.construct(), to_lightgbm(valid, reference=data).construct()

    def predict(booster, shard):
        return booster.predict(
            shard[:, :-1] if contender == IN_MEMORY else to_lightgbm(shard, reference=booster)
        )

    return make_sets, lambda data, checks: lightgbm.train(LIGHTGBM, data, rounds, [checks]), predict


def xgboost_steps(contender, train, valid, rounds, folder):
    import xgboost

    if contender == IN_MEMORY:
        x, valid_x = (part.select(exclude="y").to_numpy() for part in (train, valid))
        y, valid_y = train["y"].copy(), valid["y"].copy()
        kinds = ["c" if name in train.categories else "q" for name in train.columns[:-1]]

    def make_sets():
        if contender == IN_MEMORY:
            options = {"feature_types": kinds, "enable_categorical": True}
            data = xgboost.QuantileDMatrix(x, y, **options)
            return data, xgboost.QuantileDMatrix(valid_x, valid_y, ref=data, **options)
        prefixes = [Path(folder, name) if contender == ON_DISK else None for name in ("train", "valid")]
        data = to_xgboost(train, target="y", cache_prefix=prefixes[0])
        return data, to_xgboost(valid, reference=data, cache_prefix=prefixes[1])

    def predict(booster, shard):
        if contender == IN_MEMORY:
            return booster.inplace_predict(shard[:, :-1])
        return booster.predict(to_xgboost(shard, reference=booster))

    def fit(data, checks):
        return xgboost.train({}, data, rounds, evals=[(checks, "valid")], verbose_eval=False)

    return make_sets, fit, predict


def run_here(case, contender, path, rounds):
    train, valid = mm.open(path).split(0.95, 0.05, random=False)
    steps = lightgbm_steps if case.startswith("lightgbm") else xgboost_steps
    with tempfile.TemporaryDirectory(dir=Path(path).parent) as folder:
        make_sets, fit, predict = steps(contender, train, valid, int(rounds), folder)

        def work():
            start, sets = time.perf_counter(), make_sets()
            return time.perf_counter() - start, fit(*sets)

        (binning, booster), seconds, memory = measured(work)
        squares = sum(
            np.square(predict(booster, part) - part["y"]).sum() for part in valid.shards(size=50_000)
        )
    rmse = float(squares / len(valid)) ** 0.5
    print(json.dumps({"binning": binning, "training": seconds - binning, "memory": memory, "rmse": rmse}))


def run_apart(case, contender, path, options):
    evict(path)
    cap = [] if contender == IN_MEMORY else shlex.split(options.cap)
    command = [*cap, sys.executable, __file__, "--run", case, contender, str(path), str(options.rounds)]
    done = subprocess.run(command, stdout=subprocess.PIPE, text=True)
    if done.returncode:
        raise SystemExit(f"{case} {contender} ended with status {done.returncode}")
    return json.loads(done.stdout.splitlines()[-1])


def compare(case, options):
    is_mixed = case.endswith("mixed")
    path = options.folder / f"boosting-{options.rows}x{options.features}{'-mixed' * is_mixed}.npy"
    if not path.exists():
        write_data(path, options.rows, options.features, is_mixed)
    contenders = [ON_DISK if case == "xgboost-mixed" else OURS, IN_MEMORY]
    results = medians(
        {name: partial(run_apart, case, name, path, options) for name in contenders}, options.repeats
    )
    cores, cap = len(os.sched_getaffinity(0)), f"batches under {options.cap}" if options.cap else "no cap"
    show(
        f"{case}: {path.stat().st_size / 1e9:.2f} GB, {options.rounds} rounds, {cores} cores, {cap}",
        ["", "binning s", "training s", "private MB", "held-out RMSE"],
        [
            [
                name,
                f"{it['binning']:.1f}",
                f"{it['training']:.1f}",
                f"{it['memory']:.0f}",
                f"{it['rmse']:.5f}",
            ]
            for name, it in results.items()
        ],
    )
    if results[contenders[0]]["rmse"] > (1 + TOLERANCE) * results[IN_MEMORY]["rmse"]:
        raise SystemExit(f"{case} learned less by batches than from memory")


def main():
    if sys.argv[1:2] == ["--run"]:
        return run_here(*sys.argv[2:])
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument(
        "cases", nargs="*", metavar="CASE", help=f"of {', '.join(CASES)}; by default the first two"
    )
    parser.add_argument("--rows", type=int, default=2_500_000)
    parser.add_argument("--features", type=int, default=100)
    parser.add_argument("--rounds", type=int, default=10)
    parser.add_argument("--repeats", type=int, default=1)
    parser.add_argument("--cap", default="", help="a command that limits the memory of the runs by batches")
    parser.add_argument(
        "--folder", type=Path, default=Path(tempfile.gettempdir()), help="where the data is kept"
    )
    options = parser.parse_args()
    if unknown := set(options.cases) - set(CASES):
        parser.error(f"there is no case {unknown.pop()}")
    for case in options.cases or CASES[:2]:
        compare(case, options)
    return None


if __name__ == "__main__":
    main()
