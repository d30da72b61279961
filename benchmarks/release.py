"""This checkout beside a release, to show what a change costs.

Each run is a fresh process that uses public names alone. It does a task once for the imports, and then times it.
"""

import os
import statistics
import warnings
from functools import partial

import numpy as np

import mmapmatrix as mm
from benchmarks.runner import apart, chosen, measure, medians, needs, show

TORCH = "from mmapmatrix.torch import *"
MODELS = "from mmapmatrix.regress import *"
PLAIN, DATED = "m = mm.open('plain.npy')", "m = mm.open('dated.npy')"
VIEW = "m.select(slice(1, None))"  # whose statistics are not stored
FRAME = f"{DATED}; frame = m.to_pandas()"
JOINED = """import pandas as pd
m = mm.open('keyed.npy'); side = pd.Series(np.arange(len(m), dtype='f4'), np.arange(len(m)), name='y')"""
CREATE = "with mm.create('out.npy', overwrite=True) as out: "


def convert(source, more="", out="out.npy"):
    return f"mm.convert({source}, {out!r}, overwrite=True, {more})"


def epoch(dataset, more=""):
    return f"for _ in Loader({dataset}, 256, shuffle=True, {more}): pass"


def often(count, work):
    return f"for at in range({count}): {work}"


# For each task: what prepares it, and what is timed.
TASKS = {
    "convert 100 × %.6f": ("", convert("'plain.csv'")),
    "convert 50,000 × %.4f": ("", convert("'wide.csv'")),
    "convert date, city and 20": ("", convert("'dated.csv'", "categorical='city'")),
    "convert to HDF5": ("", convert("'plain.csv'", out="out.h5")),
    "convert 200 files": ("", convert("'parts'")),
    "convert a tiny file, 20 times": ("", often(20, convert("'tiny.csv'"))),
    "convert a matrix": ("", convert("'plain.h5'")),
    "convert a DataFrame": (FRAME, convert("frame")),
    "convert Parquet": ("", convert("'dated.parquet'")),
    "export Parquet": ("", convert("'dated.npy'", out="out.parquet")),
    "export CSV": ("", convert("'dated.npy'", out="out.csv")),
    "sort": ("", convert("'plain.npy'", "sort_by='0'")),
    "transpose": ("", convert("'plain.npy'", "transpose=True")),
    "append 500 DataFrames": (
        FRAME,
        CREATE + "[out.append(frame[at : at + 1000]) for at in range(0, len(frame), 1000)]",
    ),
    "append 20,000 rows": (
        "row = np.ones((1, 10))",
        CREATE + "[out.append(row) for _ in range(20_000)]",
    ),
    "open a CSV": ("", "mm.open('plain.csv')"),
    "open a matrix, 100 times": ("", often(100, "mm.open('dated.npy')")),
    "pickle a view, 100 times": (
        f"import pickle; {DATED}.split(0.5, 0.5)[0]",
        often(100, "pickle.loads(pickle.dumps(m))"),
    ),
    "read 20,000 single rows": (PLAIN, often(20_000, "m[at * 7]")),
    "repr, 10 times": (DATED, often(10, "m._repr_html_()")),
    "to_pandas": (DATED, "m.to_pandas()"),
    "verify": ("", "mm.verify('plain.npy')"),
    "stats of a view": (PLAIN, f"{VIEW}.stats"),
    "stats of a tiny view, 500 times": (PLAIN, often(500, "m.select(slice(100)).stats")),
    "m @ v": (PLAIN, "m @ np.ones(100)"),
    "filter": (PLAIN, "m.filter({'3': slice(0.5, None)})"),
    "quantile": (PLAIN, "m.quantile([0.25, 0.5])"),
    "value_counts": (DATED, "m.value_counts('a')"),
    "profile": (PLAIN, "m.profile()"),
    "scatter": (f"import matplotlib; matplotlib.use('agg'); {PLAIN}", "m.plot('scatter', x='0', y='1')"),
    "split by groups": (DATED, "m.split(0.8, 0.2, groups='city')"),
    "join": (JOINED, "m.join(side).to_numpy()"),
    "epoch, .npy": (TORCH, epoch("MatrixDataset('plain.npy', target=-1)")),
    "epoch, standardized": (TORCH, epoch("MatrixDataset('dated.npy', target=-1, standardize=True)")),
    "epoch, gzip HDF5": (TORCH, epoch("MatrixDataset('gzip.h5', target=-1)")),
    "epoch, text": (f"{TORCH}; m = mm.open('plain.csv')", epoch("MatrixDataset(m, target=-1)")),
    "epoch, a join": (f"{TORCH}; {JOINED}; m = m.join(side)", epoch("MatrixDataset(m, target='y')")),
    "epoch, sequences": (TORCH, epoch("SequenceDataset('undated.npy', 16, target='a', horizon=1)")),
    "epoch, balanced": (TORCH, epoch("MatrixDataset('dated.npy', target='city')", "weights='balanced'")),
    "5,000 items of a dataset": (
        f"{TORCH}; rows = MatrixDataset('plain.npy', target=-1)",
        often(5000, "rows[at]"),
    ),
    "linear fit": (MODELS, "LinearRegressor().fit('plain.npy', target=-1)"),
    "linear fit, categories": (MODELS, "LinearRegressor().fit('dated.npy', target=-1)"),
    "linear fit, tiny, 50 times": (
        f"{MODELS}; m = mm.open('tiny.csv')",
        often(50, "LinearRegressor().fit(m, target=-1)"),
    ),
    "linear fit, wide": (MODELS, "LinearRegressor(1.0).fit('wide.npy', target=-1)"),
    "lasso path": (MODELS, "ElasticNetRegressor('auto', 1).fit('plain.npy', target=-1)"),
    "linear predict": (
        f"{MODELS}; model = LinearRegressor().fit('plain.npy', target=-1)",
        "model.predict('plain.npy')",
    ),
    "linear score, categories": (
        f"{MODELS}; model = LinearRegressor().fit('dated.npy', target=-1)",
        "model.score('dated.npy')",
    ),
    "to_xgboost": (MODELS, "to_xgboost('dated.npy', target=-1)"),
    "to_lightgbm": (MODELS, "to_lightgbm('dated.npy', target=-1).construct()"),
    "MLP fit": (f"{TORCH}; {DATED}", "MLPRegressor(32, max_iter=1).fit(m.shard(5, 0), target=-1)"),
}


def write_inputs(folder):
    """The release writes them, so that both can read them."""
    random = np.random.default_rng(0)

    def lines(rows, columns, spelling):
        return [",".join(spelling % value for value in row) + "\n" for row in random.normal(size=(rows, columns))]

    piece = "".join(lines(2000, 100, "%.6f"))
    (folder / "plain.csv").write_text(piece * 200)
    (folder / "wide.csv").write_text("".join(lines(10, 50_000, "%.4f")) * 50)
    dated = [f"2024-01-{at % 28 + 1:02},city {at % 200},{line}" for at, line in enumerate(lines(5000, 20, "%.4f"))]
    (folder / "dated.csv").write_text(",".join(["date", "city", *"abcdefghijklmnopqrst"]) + "\n" + "".join(dated) * 100)
    (folder / "tiny.csv").write_text("".join(lines(100, 5, "%.3f")))
    (folder / "parts").mkdir()
    for part in range(200):
        (folder / "parts" / f"{part}.csv").write_text(piece[: piece.index("\n", 500_000) + 1])
    mm.convert(folder / "dated.csv", folder / "dated.npy", categorical="city")
    for name, compression in [("plain.npy", None), ("plain.h5", None), ("gzip.h5", "gzip")]:
        mm.convert(folder / "plain.csv", folder / name, compression=compression)
    mm.convert(folder / "wide.csv", folder / "wide.npy")
    mm.convert(folder / "dated.npy", folder / "undated.npy", index_col=None)
    mm.convert(folder / "dated.npy", folder / "dated.parquet")
    with mm.create(folder / "keyed.npy") as writer:
        writer.append(plain := mm.open(folder / "plain.npy"), index=random.permutation(len(plain)))


def task_here(folder, setup, work):
    os.chdir(folder)
    warnings.simplefilter("ignore")
    names, code = {"mm": mm, "np": np}, compile(work, "task", "exec")
    exec(f"{setup}\n{work}", names)
    return measure(partial(exec, code, names))[1]


@needs("release")
def tasks(options):
    """Fifty everyday tasks, here and in the release."""
    if not (folder := options.folder / "release").exists():
        folder.mkdir()
        apart(write_inputs, folder, python=options.release)
    results = {}
    for name, task in chosen(TASKS, options).items():
        runs = {python: partial(apart, task_here, folder, *task, python=python) for python in (options.release, None)}
        then, now = (figures["seconds"] for figures in medians(runs, options.repeats).values())
        results[name] = {"then": then, "now": now, "ratio": now / then}
    show(
        "Beside the release",
        results,
        {"release, s": "{then:.3f}", "this, s": "{now:.3f}", "this / release": "{ratio:.2f}"},
    )
    print(f"\nGeometric mean: {statistics.geometric_mean(figures['ratio'] for figures in results.values()):.2f}")


CASES = (tasks,)
