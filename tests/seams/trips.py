"""A raw table of taxi trips, and a whole project on it: from the CSV to the answers for next month's file."""

import numpy as np
import pandas as pd

import mmapmatrix as mm
from mmapmatrix import regress

ABSURD_FARE = 99_999
FEATURES = ["distance", "zone", "tip", "pickup.hour", "usual"]


def raw_trips(count, start="2024-01-01", days=60, first_id=0):
    """As a company's export has them: ids, two times, categories, money, and one fare that is absurd."""
    rng = np.random.default_rng(first_id)
    pickup = pd.Timestamp(start) + pd.to_timedelta(np.sort(rng.integers(0, days * 86_400, count)), unit="s")
    zone = rng.integers(0, 8, count)
    distance = np.round(rng.uniform(0.1, 8, count), 2)
    minutes = rng.gamma(20, (4 + 2 * distance) * (1 + zone / 8) / 20)
    fare = np.round(3 + 2.5 * distance + 0.3 * minutes, 2)
    tip = np.where(rng.random(count) < 0.02, np.nan, np.round(3 * rng.random(count), 2))
    fare[count // 3] = ABSURD_FARE
    return pd.DataFrame(
        {
            "id": [f"T{first_id + row:09}" for row in range(count)],
            "pickup": pickup,
            "dropoff": pickup + pd.to_timedelta(np.round(60 * minutes), unit="s"),
            "vendor": rng.choice(["VTS", "CMT", "Curb"], count),
            "zone": np.array(["Zürich", "NA", *(f"Zone {number}" for number in range(6))])[zone],
            "distance": distance,
            "fare": [f"${amount:,.2f}" for amount in fare],
            "tip": tip,
            "disputed": np.where(rng.random(count) < 1 / (1 + np.exp(4 - 0.6 * distance)), "yes", "no"),
        }
    )


def converted(sources, folder, layout):
    """One matrix of the CSVs. Each part is converted alone, and so has category codes of its own."""
    if layout == "parts":
        return mm.open([mm.convert(source, folder / f"part-{at}.npy") for at, source in enumerate(sources)])
    return mm.convert(sources, folder / f"trips.{layout}")


def with_minutes(trips):
    return trips.assign(minutes=lambda rows: (rows["dropoff"] - rows["pickup"]) / np.timedelta64(1, "m"))


def with_usual(trips, usual):
    return trips.join(usual.rename("usual"), on=["zone", "vendor"], how="left")


def fit_lightgbm(past, target, folds):
    import lightgbm

    params = {"objective": "binary" if target == "disputed" else "l2", "verbose": -1, "learning_rate": 0.3}
    return lightgbm.train(params, regress.to_lightgbm(past, target=target, features=FEATURES), 15)


def fit_xgboost(past, target, folds):
    import xgboost

    params = {"objective": "binary:logistic" if target == "disputed" else "reg:squarederror", "max_depth": 4}
    return xgboost.train(params, regress.to_xgboost(past, target=target, features=FEATURES), 15)


def fit_network(past, target, folds):
    from mmapmatrix.torch import MLPClassifier, MLPRegressor

    kind = MLPClassifier if target == "disputed" else MLPRegressor
    return kind((32,), max_iter=15, learning_rate_init=0.01).fit(past, target=target, features=FEATURES)


def by_folds(kind, *arguments, **options):
    return lambda past, target, folds: kind(*arguments, **options).fit(past, target=target, features=FEATURES, cv=folds)


ALPHAS = [1e-4, 1e-2, 10]
MODELS = {
    "ridge": ("minutes", by_folds(regress.LinearRegressor, [1e-3, 1, 1e6])),
    "elastic net": ("minutes", by_folds(regress.ElasticNetRegressor, ALPHAS)),
    "gamma": ("minutes", by_folds(regress.GLMRegressor, "gamma", alpha=ALPHAS)),
    "logistic": ("disputed", by_folds(regress.LogisticRegression, ALPHAS)),
    **{
        f"{name} on {target}": (target, fit)
        for name, fit in [("network", fit_network), ("LightGBM", fit_lightgbm), ("XGBoost", fit_xgboost)]
        for target in ("minutes", "disputed")
    },
}
"""The target of each kind of model, and what fits it to the past."""
