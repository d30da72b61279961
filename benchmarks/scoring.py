"""`evaluate`, `importances` and `predict` beside scikit-learn's metrics and the boosters' own `predict`.

Ours maps a cached file. The peers have the features in memory already, in one contiguous array.
"""

import numpy as np
import pandas as pd
from sklearn import linear_model, metrics
from sklearn.inspection import permutation_importance

import mmapmatrix as mm
from benchmarks.runner import chosen, median_times, recache, show_times, written
from mmapmatrix import regress

OURS, FEATURES, ERAS = "mmapmatrix", 20, 500
NAMES = [f"x{at}" for at in range(FEATURES)]


def data(options, rows):
    """The matrix, and in memory its features and its other columns."""
    rows, random = int(rows * options.scale), np.random.default_rng(0)
    truth = random.normal(size=FEATURES)

    def fill(x, numbers):
        signal = (x[:, :FEATURES] - 0.5) @ truth
        x[:, -3], x[:, -2] = signal + random.normal(size=len(x)), random.logistic(size=len(x)) < signal - 2
        x[:, -1] = numbers * ERAS // rows

    columns = [*NAMES, "amount", "event", "era"]
    matrix = mm.open(recache(written(options.folder / f"scored-{rows}.npy", rows, len(columns), fill, columns=columns)))
    return matrix, np.ascontiguousarray(matrix[:, :FEATURES]), pd.DataFrame({it: matrix[it] for it in columns[-3:]})


def models(matrix, x, others):
    """For each target, our model and scikit-learn's with the same coefficients."""
    some, pairs = slice(50_000), {}
    for target, ours, theirs in (
        ("amount", regress.LinearRegressor(), linear_model.LinearRegression()),
        ("event", regress.LogisticRegression(), linear_model.LogisticRegression()),
    ):
        ours.fit(matrix.select(some), target=target, features=NAMES)
        theirs.fit(x[some], others[target][some])
        theirs.coef_[:], theirs.intercept_ = ours.coef_, np.float32(ours.intercept_)
        pairs[target] = ours, theirs
    return pairs


def their_metrics(target, truth, guess):
    if target == "event":
        accuracy = metrics.accuracy_score(truth, guess > 0.5)
        return [metrics.log_loss(truth, guess), accuracy, metrics.roc_auc_score(truth, guess)]
    each = metrics.root_mean_squared_error, metrics.mean_absolute_error, metrics.r2_score
    return [*(metric(truth, guess) for metric in each), np.corrcoef(truth, guess)[0, 1]]


def evaluate(options):
    """All metrics of a linear and a logistic model on 4 million rows, for all of them and for each of 500 eras."""
    matrix, x, others = data(options, 4_000_000)
    for target, (ours, theirs) in chosen(models(matrix, x, others), options).items():
        for by in (None, "era"):

            def own(model=ours, by=by):
                return regress.evaluate(model, matrix, by=by).to_numpy()[:, 1:]

            def peer(model=theirs, by=by, target=target):
                guess = model.predict(x) if target == "amount" else model.predict_proba(x)[:, 1]
                parts = [slice(None)] if by is None else others.groupby(by).indices.values()
                return [their_metrics(target, others[target].to_numpy()[rows], guess[rows]) for rows in parts]

            np.testing.assert_allclose(own(), peer(), atol=1e-3)
            title = f"The metrics of {target!r}{'' if by is None else ' by era'}: {x.shape} float32"
            show_times(title, median_times({OURS: own, "scikit-learn": peer}, options.repeats))


def importances(options):
    """Permutation importances of a linear model's 20 features, by five shuffles of 100,000 rows."""
    matrix, x, others = data(options, 100_000)
    ours, theirs = models(matrix, x, others)["amount"]
    works = {
        OURS: lambda: regress.importances(ours, matrix, rows=len(x)).loc[NAMES, "importance"],
        "scikit-learn": lambda: permutation_importance(theirs, x, others["amount"]).importances_mean,
    }
    np.testing.assert_allclose(*(work() for work in works.values()), atol=0.03)
    show_times(f"Permutation importances: {x.shape} float32", median_times(works, options.repeats))


def predict(options):
    """The predictions of 100 trees for a million rows, beside each library's own from memory."""
    import lightgbm
    import xgboost

    matrix, x, _ = data(options, 1_000_000)
    train, columns = matrix.select(slice(50_000)), {"target": "amount", "features": NAMES}
    light = lightgbm.train({"verbose": -1}, regress.to_lightgbm(train, **columns), 100)
    extreme = xgboost.train({}, regress.to_xgboost(train, **columns), 100)
    boosters = {"LightGBM": (light, light.predict), "XGBoost": (extreme, extreme.inplace_predict)}
    for name, (booster, own) in chosen(boosters, options).items():
        works = {OURS: lambda booster=booster: regress.predict(booster, matrix), name: lambda own=own: own(x)}
        np.testing.assert_array_equal(*(work() for work in works.values()))
        show_times(f"{name}'s predictions: {x.shape} float32", median_times(works, options.repeats))


CASES = [evaluate, importances, predict]
