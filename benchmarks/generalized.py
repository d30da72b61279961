"""Logistic and Poisson regression beside glum, scikit-learn and pybiglasso.

Every run is a fresh process. Ours maps a cached file. glum and scikit-learn have their data in memory already, and
pybiglasso maps a copy in Fortran order, which suits it.
"""

import warnings
from functools import partial

import numpy as np

import mmapmatrix as mm
from benchmarks.runner import (
    apart,
    chosen,
    evict,
    measure,
    medians,
    megabytes,
    needs,
    recache,
    show,
    show_times,
    written,
)
from mmapmatrix.regress import GLMRegressor, LogisticRegression

OURS, FEATURES, FOLDS = "mmapmatrix", 100, 5
MOST_READS = 8


def data(options, family, rows, features=FEATURES, used=FEATURES, spread=1.0):
    """Features that are correlated by 0.5, and then the target. The predictor's own noise has this `spread`."""
    random = np.random.default_rng(0)
    places, truth = random.choice(features, used, replace=False), random.normal(0, spread / used**0.5, used)

    def fill(x, numbers):
        random.standard_normal(dtype="float32", out=x)
        x += random.standard_normal((len(x), 1), "float32")
        predictors = x[:, places] @ truth
        is_logistic = family == "logistic"
        x[:, -1] = random.logistic(size=len(x)) < predictors if is_logistic else random.poisson(np.exp(predictors / 2))

    return written(options.folder / f"{family}-{rows}x{features}.npy", rows, features + 1, fill)


def losses(family, y, predictors):
    """Each row's negative log likelihood, but for a constant."""
    return (np.logaddexp(0, predictors) if family == "logistic" else np.exp(predictors)) - y * predictors


def objective(family, path, line):
    batches = (batch.astype(float) for batch in mm.open(path).batches(10_000))
    total = sum(losses(family, batch[:, -1], batch[:, :-1] @ line[:-1] + line[-1]).sum() for batch in batches)
    return total / len(mm.open(path))


def model_of(library, family):
    if library == OURS:
        return LogisticRegression() if family == "logistic" else GLMRegressor(family)
    if library == "glum":
        from glum import GeneralizedLinearRegressor

        return GeneralizedLinearRegressor(family="binomial" if family == "logistic" else family, alpha=0)
    from sklearn import linear_model

    if family == "logistic":
        return linear_model.LogisticRegression(C=np.inf, solver="newton-cholesky")
    return linear_model.PoissonRegressor(alpha=0, solver="newton-cholesky")


def fit(library, dtype, family, path, rows=None):
    """The figures, and the coefficients as `line`, whose last is the intercept."""
    if rows is None:
        fit(library, dtype, family, path, 20_000)  # for the imports
    warnings.simplefilter("ignore")
    matrix, model = mm.open(path), model_of(library, family)
    matrix = matrix if rows is None else matrix.select(slice(rows))
    if library == OURS:
        _, figures = measure(lambda: model.fit(matrix, target=-1), watch_memory=True)
    else:
        x, y = matrix[:, :-1].astype(dtype), matrix[:, -1].astype(dtype)
        _, figures = measure(lambda: model.fit(x, y), watch_memory=True)
    return figures | {"line": np.append(model.coef_, model.intercept_).tolist()}


def tall(options):
    """Logistic and Poisson fits without a penalty, on a million rows of 100 features."""
    peers = [(library, dtype) for library in ("glum", "newton-cholesky") for dtype in ("float32", "float64")]
    contenders = {OURS: (OURS, "float32"), **{", ".join(peer): peer for peer in peers}}
    for family in chosen(dict.fromkeys(["logistic", "poisson"]), options):
        path, lines = recache(data(options, family, int(1_000_000 * options.scale))), {}

        def run(name, family=family, path=path, lines=lines):
            figures = apart(fit, *contenders[name], family, path)
            lines[name] = np.array(figures.pop("line"))
            return figures

        results = medians({name: partial(run, name) for name in contenders}, options.repeats)
        objectives = {name: objective(family, path, line) for name, line in lines.items()}
        for name, figures in results.items():
            figures["excess"] = objectives[name] - objectives[OURS]
        more = {"private MB": megabytes("private"), "objective - ours": "{excess:+.1e}"}
        show_times(f"A {family} fit: {mm.open(path).shape} float32", results, **more)
        assert min(figures["excess"] for figures in results.values()) >= -1e-11, "a peer found a better line"


def logistic_here(path):
    matrix = mm.open(path)
    _, figures = measure(lambda: LogisticRegression().fit(matrix, target=-1), watch_memory=True)
    return figures | {"read": figures["read"] / matrix.nbytes}


@needs("cap")
def beyond_memory(options):
    """A logistic fit on a cold file of 4 GB, once."""
    path = evict(data(options, "logistic", int(10_000_000 * options.scale)))
    figures = apart(logistic_here, path, cap=options.cap)
    columns = {"seconds": "{seconds:.1f}", "private MB": megabytes("private"), "reads of the file": "{read:.1f}"}
    show(f"A logistic fit: {mm.open(path).shape} float32", {OURS: figures}, columns)
    assert figures["read"] <= MOST_READS


def our_path(path, alphas):
    matrix, model = mm.open(path), LogisticRegression(alphas, l1_ratio=1, standardize=True)
    warnings.simplefilter("ignore")
    _, figures = measure(lambda: model.fit(matrix, target=-1, cv=matrix.folds(FOLDS)), watch_memory=True)
    error = model.deviance_path_.mean(axis=1).min()
    return figures | {"alpha": model.alpha_, "error": error, "used": int(np.count_nonzero(model.coef_))}


def their_path(path, alphas):
    """pybiglasso has no cross-validation, so it follows the path on each fold, and then on all rows to the best."""
    from pybiglasso import biglasso

    matrix, x = mm.open(path), np.load(by_columns(path), mmap_mode="r")
    y, folds = matrix[:, -1].astype(float), [[side.row_numbers() for side in fold] for fold in matrix.folds(FOLDS)]
    follow = partial(biglasso, y=y, stop_on_saturation=False)
    follow(x[:, :50], nlambda=3, row_indices=folds[0][0])  # for the compiler

    def errors_of(train, valid):
        found = follow(x, lambdas=alphas, row_indices=train)
        used = np.unique(found.coef.nonzero()[0])
        predictors = x[:, used][valid] @ found.coef[used].toarray() + found.intercept
        return 2 * losses("logistic", y[valid, np.newaxis], predictors).mean(axis=0)

    def work():
        errors = np.mean([errors_of(*fold) for fold in folds], axis=0)
        final = follow(x, lambdas=alphas[: errors.argmin() + 1]).coef[:, [-1]]
        return {"alpha": alphas[errors.argmin()], "error": errors.min(), "used": int(final.count_nonzero())}

    found, figures = measure(work, watch_memory=True)
    return figures | found


def by_columns(path):
    copy = path.with_suffix(".fortran.npy")
    if not copy.exists():
        np.save(copy, np.asfortranarray(mm.open(path)[:, :-1]))
    return copy


def wide(options):
    """A logistic lasso path of 100 alphas with folds, on 1,000 rows of 100,000 features."""
    path = recache(data(options, "logistic", 1000, int(100_000 * options.scale), used=10, spread=3))
    x, y = np.load(recache(by_columns(path)), mmap_mode="r"), mm.open(path)[:, -1]
    highest = float(np.abs((y - y.mean()) @ x / x.std(axis=0)).max() / len(y))
    alphas = np.geomspace(highest, highest / 20, 100).tolist()  # pybiglasso's own range for so many features
    runs = {OURS: partial(apart, our_path, path, alphas), "pybiglasso": partial(apart, their_path, path, alphas)}
    results = medians(runs, options.repeats)
    more = {"private MB": megabytes("private"), "alpha": "{alpha:.4g}", "deviance": "{error:.4f}", "used": "{used:.0f}"}
    show_times(f"100 logistic lasso alphas with {FOLDS} folds: {mm.open(path).shape} float32", results, **more)
    assert results[OURS]["error"] <= 1.001 * results["pybiglasso"]["error"]


CASES = tall, beyond_memory, wide
