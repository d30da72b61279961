"""The linear models beside scikit-learn's, and boosting by batches beside boosting from memory.

Every run is a fresh process. Ours maps a cached file. scikit-learn has its data in memory already, in the layout that
suits it, and may overwrite it.
"""

import os
import tempfile
import warnings
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

import mmapmatrix as mm
from benchmarks.runner import (
    CORES,
    apart,
    chosen,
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
from mmapmatrix import regress
from mmapmatrix.regress import to_lightgbm, to_xgboost

# ---- Linear models

OURS, FOLDS, USED_FEATURES = "mmapmatrix", 5, 30


@dataclass(frozen=True)
class Data:
    """Every feature is its own noise, plus `shared` times one common factor. The target is the last column."""

    rows: int
    features: int
    shared: float

    def path(self, options):
        is_tall = self.rows > self.features
        rows = int(self.rows * options.scale) if is_tall else self.rows
        features = self.features if is_tall else int(self.features * options.scale)
        random = np.random.default_rng(0)
        used = random.choice(features, min(USED_FEATURES, features), replace=False)
        truth = random.normal(size=len(used))

        def fill(x, numbers):
            noise = random.standard_normal(dtype="float32", out=x)[:, -1].copy()
            x += self.shared * random.standard_normal((len(x), 1), "float32")
            x[:, -1] = x[:, used] @ truth + 3 + noise

        return written(options.folder / f"fit-{rows}x{features}-{self.shared}.npy", rows, features + 1, fill)


@dataclass(frozen=True)
class Contender:
    model: str
    settings: dict = field(default_factory=dict)
    dtype: str = "float32"
    order: str = "C"


@dataclass(frozen=True)
class Problem:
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
PROBLEMS = {
    "ridge": Problem("Ridge, features correlated by 0.5", TALL, RIDGE, peers("Ridge"), 1e-9),
    "lasso": Problem(
        f"A lasso path of 100 alphas with {FOLDS} folds",
        TALL,
        Contender("ElasticNetRegressor", LASSO_PATH),
        {
            f"LassoCV, float32, n_jobs={jobs}": Contender("LassoCV", {"n_jobs": jobs, "precompute": True})
            for jobs in (1, -1)
        },
        1e-2,
    ),
    "collinear": Problem(
        "Ridge, features correlated by 0.9996, which calls for QR",
        Data(1_000_000, 100, 50),
        RIDGE,
        peers("Ridge"),
        1e-6,
    ),
    "wide-ridge": Problem("Wide ridge", WIDE, RIDGE, peers("Ridge"), 1e-8),
    "wide-net": Problem(
        "A wide elastic net",
        WIDE,
        Contender("ElasticNetRegressor", {"alpha": 0.5}),
        peers("ElasticNet", "F", alpha=0.5),
        1e-2,
    ),
}


def fit(contender, path, rows=None):
    """The figures, with the alpha, and the coefficients as `line`, whose last is the intercept."""
    if rows is None:
        fit(contender, path, 50_000)  # for the imports
    warnings.simplefilter("ignore")
    matrix = mm.open(path).select(slice(rows))
    if hasattr(regress, contender.model):
        model = getattr(regress, contender.model)(**contender.settings)
        _, figures = measure(lambda: model.fit(matrix, target=-1), watch_memory=True)
    else:
        from sklearn import linear_model

        model = getattr(linear_model, contender.model)(copy_X=False, **contender.settings)
        if hasattr(model, "cv"):
            model.cv = [(train.row_numbers(), valid.row_numbers()) for train, valid in matrix.folds(FOLDS)]
        x, y = matrix[:, :-1].astype(contender.dtype, contender.order), matrix[:, -1].astype(contender.dtype)
        _, figures = measure(lambda: model.fit(x, y), watch_memory=True)
    alpha = model.alpha_ if hasattr(model, "alpha_") else model.alpha
    return figures | {"alpha": float(alpha), "line": np.append(model.coef_, model.intercept_).tolist()}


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


def linear(options):
    """Ridge, the lasso and the elastic net, on tall and wide matrices."""
    for problem in chosen(PROBLEMS, options).values():
        path, lines = recache(problem.data.path(options)), {}

        def run(name, contender, path=path, lines=lines):
            figures = apart(fit, contender, path)
            lines[name] = np.array(figures.pop("line"))
            return figures

        contenders = {OURS: problem.ours, **problem.peers}
        results = medians({name: partial(run, name, each) for name, each in contenders.items()}, options.repeats)
        alpha, reference = results[OURS]["alpha"], lines[list(contenders)[-1]]
        objectives = {name: objective(problem.ours, path, line, alpha) for name, line in lines.items()}
        for name, figures in results.items():
            figures["excess"] = objectives[name] / objectives[OURS] - 1
            figures["apart"] = np.abs(lines[name] - reference).max() / np.abs(reference).max()
        more = {
            "private MB": megabytes("private"),
            "alpha": "{alpha:.4g}",
            "objective / ours - 1": "{excess:+.1e}",
            "off the last by": "{apart:.1e}",
        }
        show_times(f"{problem.title}: {mm.open(path).shape} float32", results, **more)
        assert min(figures["excess"] for figures in results.values()) >= -1e-12, "a peer found a better line"
        assert results[OURS]["apart"] <= problem.tolerance


CODED = {"two-of-260": (260, 260), "one-of-100000": (100_000, 12)}
CODED_ROWS, CODED_NUMBERS = 300_000, 10
_MOST_GLUM_CATEGORIES = 5000  # its direct solver keeps a square of all the inputs


def coded_data(options, sizes):
    """Columns with so many categories, then some numbers, and the target."""
    random, rows = np.random.default_rng(0), int(CODED_ROWS * options.scale)
    effects = [random.normal(size=size) for size in sizes]

    def fill(x, numbers):
        random.standard_normal(dtype="float32", out=x)
        x[:, -1] += x[:, len(sizes) : -1].sum(axis=1)
        for at, own in enumerate(effects):
            x[:, at] = codes = random.integers(0, len(own), len(x))
            x[:, -1] += own[codes]

    categories = {f"c{at}": [f"kind {code}" for code in range(size)] for at, size in enumerate(sizes)}
    names = [*categories, *(f"x{at}" for at in range(CODED_NUMBERS)), "y"]
    path = options.folder / f"coded-{rows}-{'-'.join(map(str, sizes))}.npy"
    return written(path, rows, len(names), fill, columns=names, categories=categories)


def fit_coded(contender, path):
    """The figures of a ridge fit with an alpha of 1, and its objective. The first fit is for the imports."""
    warnings.simplefilter("ignore")
    matrix = mm.open(path)
    y = matrix["y"].astype(float)
    if contender == OURS:
        model, x, fit_once = regress.LinearRegressor(1.0), matrix, lambda: model.fit(matrix, target="y")
    else:
        x = matrix.select(exclude="y").to_pandas()
        x = x.astype(dict.fromkeys(x.select_dtypes("number"), float))
        if contender == "glum":
            from glum import GeneralizedLinearRegressor

            model = GeneralizedLinearRegressor(alpha=1 / len(y), l1_ratio=0)
        else:
            from scipy import sparse
            from sklearn.linear_model import Ridge
            from sklearn.preprocessing import OneHotEncoder

            widened = OneHotEncoder().fit_transform(x.select_dtypes("category"))
            model, x = Ridge(1.0), sparse.hstack([widened, x.select_dtypes("number").to_numpy()], "csr")
        fit_once = partial(model.fit, x, y)
    fit_once()
    _, figures = measure(fit_once, watch_memory=True)
    return figures | {"objective": float(np.square(model.predict(x) - y).sum() + np.square(model.coef_).sum())}


def categories(options):
    """Ridge with categorical features, beside glum on a DataFrame and scikit-learn on a sparse matrix."""
    for sizes in chosen(CODED, options).values():
        path = recache(coded_data(options, sizes))
        names = [OURS, *["glum"] * (sum(sizes) <= _MOST_GLUM_CATEGORIES), "Ridge, sparse"]
        results = medians({name: partial(apart, fit_coded, name, path) for name in names}, options.repeats)
        for figures in results.values():
            figures["excess"] = figures["objective"] / results[OURS]["objective"] - 1
        more = {"private MB": megabytes("private"), "objective / ours - 1": "{excess:+.1e}"}
        show_times(f"Ridge with {sizes} categories: {mm.open(path).shape} float32", results, **more)
        assert min(figures["excess"] for figures in results.values()) >= -1e-12, "a peer found a better line"


def fit_on(cores, contender, path):
    os.sched_setaffinity(0, cores)
    with threadpool_limits(len(cores)):
        return {"seconds": fit(contender, path)["seconds"]}


def cores(options):
    """What the linear models gain from all the cores, against one."""
    for problem in chosen(PROBLEMS, options).values():
        path, sets = recache(problem.data.path(options)), {f"{len(CORES)} cores": CORES, "1 core": CORES[:1]}
        runs = {name: partial(apart, fit_on, allowed, problem.ours, path) for name, allowed in sets.items()}
        show_times(problem.title, medians(runs, options.repeats))


def lasso_path_here(path):
    matrix, model = mm.open(path), regress.ElasticNetRegressor(**LASSO_PATH)
    _, figures = measure(lambda: model.fit(matrix, target=-1, cv=FOLDS), watch_memory=True)
    error = model.mse_path_.mean(axis=1).min()
    assert error < 3, "the path missed the features in use"  # the noise has a variance of 1, and the target of about 30
    return figures | {
        "read": figures["read"] / matrix.nbytes,
        "used": int(np.count_nonzero(model.coef_)),
        "error": error,
    }


@needs("cap")
def beyond_memory(options):
    """A lasso path with folds on a cold wide matrix, once."""
    path = evict(BEYOND.path(options))
    columns = {
        "seconds": "{seconds:.1f}",
        "private MB": megabytes("private"),
        "reads of the file": "{read:.1f}",
        "features used": "{used}",
        "its error": "{error:.3g}",
    }
    show(
        f"100 lasso alphas with {FOLDS} folds: {mm.open(path).shape} float32",
        {OURS: apart(lasso_path_here, path, cap=options.cap)},
        columns,
    )


def gram(options):
    """Whole ridge fits with our Gram kernel, and with BLAS in its place."""
    from mmapmatrix._table import products

    def fit_with(most_columns, matrix):
        products._MOST_KERNEL_COLUMNS = most_columns
        regress.LinearRegressor(1.0).fit(matrix, target=-1)

    usual = products._MOST_KERNEL_COLUMNS
    for features in (5, 13, 29, 99):
        matrix = mm.open(recache(Data(200_000_000 // (features + 1), features, 1).path(options)))
        works = {"BLAS": partial(fit_with, 0, matrix), "the kernel": partial(fit_with, usual, matrix)}
        show_times(f"Ridge, {matrix.shape} float32", dict(reversed(median_times(works, options.repeats).items())))
    products._MOST_KERNEL_COLUMNS = usual


# ---- Boosting

BY_BATCHES, ON_DISK, IN_MEMORY = "by batches", "by batches, cache_prefix", "from memory"
CATEGORIES, ROUNDS = 20, 10
LIGHTGBM = {"learning_rate": 0.3, "force_col_wise": True, "verbose": -1}


def boosting_data(options, is_mixed):
    """A mixed file has categories in its first column, and lacks a fiftieth of its other values."""
    random, rows = np.random.default_rng(0), int(2_500_000 * options.scale)
    effects = random.normal(size=CATEGORIES)

    def fill(x, numbers):
        random.standard_normal(dtype="float32", out=x)
        y = np.sin(2 * x[:, 1]) + x[:, 2] * x[:, 3] + abs(x[:, 4]) + random.normal(0, 0.5, len(x))
        if is_mixed:
            x[random.random(x.shape, "float32") < 0.02] = np.nan
            x[:, 0] = random.integers(0, CATEGORIES, len(x))
            y += effects[x[:, 0].astype(int)]
        x[:, -1] = y

    names = [*(f"x{at}" for at in range(100)), "y"]
    categories = {"x0": [f"kind {code}" for code in range(CATEGORIES)]} if is_mixed else None
    path = options.folder / f"boosting-{rows}{'-mixed' * is_mixed}.npy"
    return written(path, rows, len(names), fill, columns=names, categories=categories)


def lightgbm_steps(contender, train, valid, folder):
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
        return booster.predict(shard[:, :-1] if contender == IN_MEMORY else to_lightgbm(shard, reference=booster))

    return make_sets, lambda data, checks: lightgbm.train(LIGHTGBM, data, ROUNDS, [checks]), predict


def xgboost_steps(contender, train, valid, folder):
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
        return xgboost.train({}, data, ROUNDS, evals=[(checks, "valid")], verbose_eval=False)

    return make_sets, fit, predict


def boost_here(steps, contender, path):
    train, valid = mm.open(path).split(0.95, 0.05, random=False)
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        make_sets, train_on, predict = steps(contender, train, valid, folder)
        sets, binning = measure(make_sets, watch_memory=True)
        booster, training = measure(lambda: train_on(*sets), watch_memory=True)
        squares = sum(np.square(predict(booster, part) - part["y"]).sum() for part in valid.shards(size=50_000))
        sets = None  # so that XGBoost removes its files before their folder goes
    seconds = {"binning": binning["seconds"], "training": training["seconds"]}
    return seconds | {
        "private": max(binning["private"], training["private"]),
        "rmse": float(squares / len(valid)) ** 0.5,
    }


def boosting(options):
    """LightGBM and XGBoost by batches, under any --cap, against the same training from memory. Each runs once."""
    problems = {
        "lightgbm-plain": (lightgbm_steps, False, BY_BATCHES),
        "xgboost-plain": (xgboost_steps, False, BY_BATCHES),
        "lightgbm-mixed": (lightgbm_steps, True, BY_BATCHES),
        "xgboost-mixed": (xgboost_steps, True, ON_DISK),
    }
    for name, (steps, is_mixed, ours) in chosen(problems, options).items():
        path, caps = boosting_data(options, is_mixed), {ours: options.cap, IN_MEMORY: ()}
        results = {way: apart(boost_here, steps, way, evict(path), cap=cap) for way, cap in caps.items()}
        columns = {
            "binning, s": "{binning:.1f}",
            "training, s": "{training:.1f}",
            "private MB": megabytes("private"),
            "held-out RMSE": "{rmse:.5f}",
        }
        show(f"{name}: {path.stat().st_size / 1e9:.2f} GB, {ROUNDS} rounds", results, columns)
        assert results[ours]["rmse"] <= 1.01 * results[IN_MEMORY]["rmse"], "it learned less by batches"


CASES = linear, categories, cores, beyond_memory, gram, boosting
