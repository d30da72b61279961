"""`evaluate`, `importances` and `predict` for boosters, and the exposures and starting scores of their sets."""

import pickle

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from sklearn import metrics

import mmapmatrix as mm
from mmapmatrix.regress import GLMRegressor, evaluate, importances, predict, to_lightgbm, to_xgboost
from tests.regress.test_boosting import LightGBM, XGBoost

FEATURES = ["a", "home town", "b"]
OBJECTIVES = {
    "poisson": {LightGBM: "poisson", XGBoost: "count:poisson"},
    "binary": {LightGBM: "binary", XGBoost: "binary:logistic"},
    "squares": {LightGBM: "regression", XGBoost: "reg:squarederror"},
}


@pytest.fixture(params=[LightGBM, XGBoost])
def library(request):
    return request.param()


@pytest.fixture
def frame(in_a_folder, configure):
    configure(fit_batch_cells=20_000)
    random, rows = np.random.default_rng(0), 800
    a, b, town = *random.normal(size=(2, rows)).round(2), random.choice(["Oslo", "São Paulo", "Lima"], rows)
    signal, years = a + 2 * (town == "Oslo"), random.integers(1, 9, rows) / 4
    columns = {"a": np.where(random.random(rows) < 0.1, np.nan, a), "home town": town, "b": b, "years": years}
    columns |= {"y": signal + random.normal(size=rows), "claims": random.poisson(years * np.exp(signal / 2))}
    columns["two"] = np.where(random.logistic(size=rows) < signal - 1, "yes", "no")
    columns["three"] = np.array(["low", "mid", "top"])[np.digitize(columns["y"], [0, 1.5])]
    return pd.DataFrame(columns).assign(when=pd.date_range("2024-01-01", periods=rows, freq="37min"))


def reordered(frame):
    """The same rows in a file with other codes, and with its columns in another order."""
    town = frame["home town"].astype(pd.CategoricalDtype(["São Paulo", "Oslo", "Lima"]))
    return mm.convert(frame.assign(**{"home town": town}).iloc[:, ::-1], "other.npy")


def trained(library, frame, target, objective="squares", features=FEATURES, **options):
    """A booster that has been saved and loaded, and its own predictions for its training rows."""
    data = library.make(frame, target=target, features=features, **options)
    params = library.classes(3) if objective == "classes" else {"objective": OBJECTIVES[objective][type(library)]}
    booster = library.train(data, **params)[0]
    return library.reloaded(booster), booster.predict(library.make(frame, reference=booster))


def test_a_saved_booster_finds_its_target_and_matches_columns_and_categories_by_name(library, frame):
    booster, expected = trained(library, frame, "y")
    frame.iloc[:, ::-1].to_csv("rows.csv", index=False)
    for table in (reordered(frame), frame, "rows.csv"):
        np.testing.assert_allclose(predict(booster, table), expected, rtol=1e-6)
        assert evaluate(booster, table).loc["y", "r2"] == pytest.approx(metrics.r2_score(frame["y"], expected))
    assert predict(booster, "rows.csv", out="out.npy", keep="y").columns == ("y", "predicted_y")
    assert importances(pickle.loads(pickle.dumps(booster)), frame).index[-1] == "b"
    with pytest.warns(mm.MatrixWarning, match="training saw no 'home town=Rome'"):
        unseen = predict(booster, frame.assign(**{"home town": "Rome"}))
    np.testing.assert_array_equal(unseen, predict(booster, frame.assign(**{"home town": None})))


def test_a_table_of_text_is_read_with_the_categories_of_training(library, frame):
    frame = frame.replace({"Lima": "7", "Oslo": "8"})
    booster, expected = trained(library, frame, "y")
    frame[(are_digits := frame["home town"].str.isdecimal())].to_csv("digits.csv", index=False)
    np.testing.assert_allclose(predict(booster, "digits.csv"), expected[are_digits], rtol=1e-6)


@pytest.mark.parametrize(("target", "objective"), [("two", "binary"), ("three", "classes")])
def test_classes_keep_their_texts(library, frame, target, objective):
    booster, chances = trained(library, frame, target, objective)
    other, truth = reordered(frame), frame[target]
    np.testing.assert_allclose(predict(booster, other), chances, rtol=1e-5)
    expected = [len(frame), metrics.log_loss(truth, chances), metrics.roc_auc_score(truth, chances, multi_class="ovr")]
    assert evaluate(booster, other).loc[target, ["rows", "log_loss", "auc"]].tolist() == pytest.approx(expected, 1e-4)
    written = predict(booster, other, out="out.npy", probabilities=True)
    assert written.columns == tuple(f"{target}={text}" for text in sorted(set(truth)))
    assert library.make(other, target=target, reference=booster).classes == tuple(sorted(set(truth)))


def test_an_exposure_is_the_log_of_a_starting_score_and_is_found_again(library, frame):
    booster, own = trained(library, frame, "claims", "poisson", exposure="years")
    totals = own * frame["years"] if isinstance(library, LightGBM) else own
    np.testing.assert_allclose(predict(booster, reordered(frame)), totals, rtol=1e-5)
    doubled = predict(booster, frame, exposure=2, init_score=np.log(frame["years"])[::-1])
    np.testing.assert_allclose(doubled, 2 * totals, rtol=1e-5)
    np.testing.assert_allclose(predict(booster, frame[FEATURES], exposure=1), totals / frame["years"], rtol=1e-5)
    deviance = metrics.mean_poisson_deviance(frame["claims"], totals)
    assert evaluate(booster, frame).loc["claims", "deviance"] == pytest.approx(deviance, rel=1e-5)
    with pytest.raises(ValueError, match="the exposure 'years', which these rows lack"):
        predict(booster, frame[FEATURES])
    with pytest.raises(ValueError, match="row 0 has 0 in 'years', but an exposure is above 0"):
        library.make(frame.assign(years=0), target="claims", exposure="years")
    with pytest.raises(ValueError, match="an exposure needs a log link"):
        predict(trained(library, frame, "claims")[0], frame, exposure="years")


@pytest.mark.parametrize("kind", [LightGBM, XGBoost, GLMRegressor])
def test_an_exposure_must_be_assigned_as_it_was_for_training(frame, kind):
    def in_months(rows):
        return rows.assign(years=lambda r: 12 * r["years"])

    train, valid = mm.convert(frame, "rows.npy").split(0.7, 0.3)
    columns = {"target": "claims", "features": FEATURES, "exposure": "years"}
    if kind is GLMRegressor:
        GLMRegressor("poisson").fit(in_months(train), **columns).save("claims.model")
        model = GLMRegressor.load("claims.model")
    else:
        data = kind.make(in_months(train), **columns)
        model = kind().reloaded(kind().train(data, objective=OBJECTIVES["poisson"][kind])[0])
        with pytest.raises(ValueError, match="'years' was replaced with values computed by assign"):
            kind.make(valid, reference=data)
    for function in (predict, evaluate, importances):
        with pytest.raises(ValueError, match="'years' was replaced with values computed by assign"):
            function(model, valid)
    expected = predict(model, valid, exposure=12) * valid["years"]
    np.testing.assert_allclose(predict(model, in_months(valid)), expected, rtol=1e-5)


def test_an_exposure_must_have_the_unit_of_training(library, frame):
    for unit in ("kg", "lb"):
        frame.assign(years=frame["years"].astype(str) + f" {unit}").to_csv(f"{unit}.csv", index=False)
    data = library.make("kg.csv", target="claims", features=FEATURES, exposure="years")
    booster = library.train(data, objective=OBJECTIVES["poisson"][type(library)])[0]
    with pytest.raises(ValueError, match="'years'.*(kg.*lb|lb.*kg)"):
        predict(booster, "lb.csv")


def test_lightgbms_folds_keep_the_exposure(frame):
    matrix, params = mm.convert(frame, "rows.npy"), {"objective": "poisson", "verbose": -1}
    ours = to_lightgbm(matrix, target="claims", features=["b"], exposure="years")
    theirs = lightgbm.Dataset(matrix[:, ["b"]], frame["claims"], init_score=np.log(frame["years"]))
    found = [lightgbm.cv(params, data, 3, folds=matrix.folds(3))["valid poisson-mean"] for data in (ours, theirs)]
    np.testing.assert_allclose(*found, rtol=1e-6)


def test_training_refuses_offsets_that_its_objective_cannot_use(library, frame):
    with pytest.raises(ValueError, match="an exposure needs a log link"):
        library.train(library.make(frame, target="claims", features=FEATURES, exposure="years"))
    with pytest.raises(ValueError, match="init_score has one score for each row, but the objective 'multi"):
        library.train(library.make(frame, target="three", features=FEATURES, init_score="years"), **library.classes(3))


def test_an_objective_of_ones_own_may_take_an_exposure(frame):
    def poisson(scores, data):
        return np.exp(scores) - data.get_label(), np.exp(scores)

    columns = {"target": "claims", "features": FEATURES, "exposure": "years"}
    assert lightgbm.train({"objective": poisson, "verbose": -1}, to_lightgbm(frame, **columns), 2).num_trees() == 2
    assert xgboost.train({}, to_xgboost(frame, **columns), 2, obj=poisson).num_boosted_rounds() == 2


def test_a_booster_of_rates_keeps_its_intercept_under_an_exposure(library, frame):
    booster, rates = trained(library, frame, "claims", "poisson")
    np.testing.assert_allclose(predict(booster, frame, exposure=1), rates, rtol=1e-6)
    np.testing.assert_allclose(predict(booster, frame, exposure="years"), rates * frame["years"], rtol=1e-6)
    with pytest.raises(ValueError, match="trained without init_score"):
        evaluate(booster, frame, init_score="years")
    with pytest.raises(ValueError, match=r"regress\.predict"):
        library.make(frame, reference=booster, exposure="years")


def test_an_exposure_that_is_a_feature_too_is_shuffled_only_as_that(library, frame):
    frame = frame.assign(copy=frame["years"])
    found = [
        importances(trained(library, frame, "claims", "poisson", ["a", name], exposure="years")[0], frame)
        for name in ("years", "copy")
    ]
    np.testing.assert_array_equal(*found)


def test_lightgbm_takes_any_target_above_zero_for_the_second_class(frame):
    frame = frame.assign(sign=np.where(frame["two"] == "yes", 1, -1))
    found = [evaluate(trained(LightGBM(), frame, target, "binary")[0], frame) for target in ("sign", "two")]
    np.testing.assert_array_equal(*found)


def test_a_booster_with_numbered_classes_says_that_it_lacks_their_texts(frame):
    model = lightgbm.LGBMClassifier(n_estimators=2, verbose=-1).fit(frame[["a"]], frame["two"])
    with pytest.raises(ValueError, match="knows its classes only by their numbers, but 'two' is categorical"):
        evaluate(model.booster_, reordered(frame), target="two")


@pytest.mark.parametrize(
    ("target", "objective", "offset", "metric"),
    [
        ("claims", "poisson", "exposure", "rmse"),
        ("y", "squares", "init_score", "rmse"),
        ("two", "binary", "init_score", "log_loss"),
    ],
)
def test_offsets_reach_validation_and_further_training(library, frame, target, objective, offset, metric):
    train, valid = mm.convert(frame[[*FEATURES, "years", target]], "rows.npy").split(0.7, 0.3)
    params = {"objective": OBJECTIVES[objective][type(library)]}
    is_lightgbm, own_metric = isinstance(library, LightGBM), metric.replace("_", "")
    params["metric" if is_lightgbm else "eval_metric"] = "binary_" * (is_lightgbm and target == "two") + own_metric
    data, booster = library.make(train, target=target, **{offset: "years"}), None
    for _ in range(2):
        booster, errors = library.train(data, library.make(valid, reference=data), model=booster, **params)
        assert evaluate(booster, valid).loc[target, metric] == pytest.approx(errors[-1], rel=1e-5)
        data = library.make(train, target=target, reference=booster)
    assert sorted(importances(booster, valid, repeats=1).index) == sorted(FEATURES)


def test_assigned_columns_and_parts_of_times(library, frame):
    def with_features(path):
        return mm.open(path).assign(c=lambda r: r["a"] * 2)

    frame.rename(columns={"when": "pickup time"}).to_csv("rows.csv", index=False)
    booster, expected = trained(library, with_features("rows.csv"), "y", features=["c", "pickup time.hour"])
    np.testing.assert_allclose(predict(booster, with_features("rows.csv")), expected, rtol=1e-6)
    assert len(evaluate(booster, with_features("rows.csv"), by="pickup time.dayofweek")) == 7
    with pytest.raises(KeyError, match="'c', which was computed with assign"):
        predict(booster, "rows.csv")


def test_a_frames_time_index_has_parts(library, frame):
    indexed, features = frame.set_index("when"), ["a", "when.hour"]
    booster, expected = trained(library, indexed, "y", features=features)
    np.testing.assert_array_equal(trained(library, frame, "y", features=features)[1], expected)
    for table in (indexed, frame, mm.convert(indexed, "rows.npy")):
        np.testing.assert_allclose(predict(booster, table), expected, rtol=1e-6)


@pytest.mark.parametrize(
    "model",
    [
        lightgbm.LGBMRegressor(n_estimators=5, verbose=-1),
        lightgbm.LGBMClassifier(n_estimators=5, verbose=-1),
        xgboost.XGBRegressor(n_estimators=5, enable_categorical=True),
        xgboost.XGBClassifier(n_estimators=5, enable_categorical=True),
    ],
    ids=lambda model: type(model).__name__,
)
def test_the_estimators_of_scikit_learns_kind(frame, model):
    frame = frame.replace("São Paulo", "Rio").assign(number=(frame["two"] == "yes") * 1)
    target = {"LGBMClassifier": "three", "XGBClassifier": "number"}.get(type(model).__name__, "y")
    x, other = frame[FEATURES].astype({"home town": "category"}), mm.convert(frame.iloc[::-1, ::-1], "other.npy")
    model.set_params(n_jobs=1).fit(x, frame[target])
    np.testing.assert_array_equal(predict(model, other)[::-1], model.predict(x))
    found = evaluate(model, other, target=target)
    assert found.iloc[0]["r2" if target == "y" else "accuracy"] == pytest.approx(model.score(x, frame[target]))
    with pytest.raises(ValueError, match="does not know its target.*target="):
        evaluate(model, other)


def test_a_booster_of_an_array_takes_only_arrays(library, frame):
    x, y = frame[["a", "years", "b"]].abs().round().to_numpy(), frame["y"].to_numpy()
    data = lightgbm.Dataset(x, y) if isinstance(library, LightGBM) else xgboost.DMatrix(x, y)
    booster = library.train(data)[0]
    assert evaluate(booster, x, y).loc["y", "r2"] == pytest.approx(metrics.r2_score(y, library.predict(booster, x)))
    with pytest.raises(ValueError, match="no feature names"):
        predict(booster, reordered(frame))


def test_early_stopping_counts_until_training_goes_on(frame):
    train, valid = mm.convert(frame[[*FEATURES, "y"]], "rows.npy").split(0.7, 0.3)
    data, params = to_xgboost(train, target="y"), {"nthread": 1, "eta": 1}
    options = {"evals": [(to_xgboost(valid, reference=data), "valid")], "verbose_eval": False}
    booster = xgboost.train(params, data, 20, early_stopping_rounds=3, **options)
    assert evaluate(booster, valid).loc["y", "rmse"] == pytest.approx(booster.best_score, rel=1e-5)
    booster = xgboost.train(params, data, 2, xgb_model=booster)
    np.testing.assert_array_equal(predict(booster, valid), booster.predict(to_xgboost(valid, reference=booster)))


def test_classes_under_an_objective_for_numbers_are_not_scored(frame):
    booster = lightgbm.train({"verbose": -1}, to_lightgbm(frame, target="three", features=FEATURES), 2)
    with pytest.raises(ValueError, match="'three' has classes, but the objective 'regression' gives no probabilities"):
        evaluate(booster, frame)
