"""`evaluate`, `importances` and `predict` for our own models, against scikit-learn's metrics."""

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.inspection import permutation_importance

import mmapmatrix as mm
from mmapmatrix._models.auc import Curves, Points
from mmapmatrix._models.evaluation import _to_score
from mmapmatrix._models.importances import _predict_shuffled
from mmapmatrix.decomposition import PCA
from mmapmatrix.regress import GLMRegressor, LinearRegressor, LogisticRegression, evaluate, importances, predict

pytestmark = pytest.mark.filterwarnings("ignore:.*is missing in:mmapmatrix.MatrixWarning")
FEATURES = ["a", "town", "noise"]


@pytest.fixture
def frame(in_a_folder):
    random, rows = np.random.default_rng(0), 900
    a, town = random.normal(size=rows).round(1), random.choice(["Oslo", "Lima", "Accra"], rows)
    signal, years = a + (town == "Lima"), random.uniform(0.2, 2, rows)
    frame = pd.DataFrame(
        {
            "a": a,
            "town": town,
            "noise": random.integers(0, 2, rows) * 1.0,
            "y": 1e6 + signal + random.normal(size=rows),
            "z": random.normal(size=rows) - a,
            "claims": random.poisson(years * np.exp(signal / 2)) * 1.0,
            "years": years,
            "two": np.where(random.logistic(size=rows) < signal, "yes", "no"),
            "three": np.digitize(signal + random.normal(size=rows), [0, 1]) * 5.0,
            "w": random.integers(0, 4, rows) / 3,
            "era": random.choice(["e10", "e9", "e1"], rows),
        }
    )
    for name in ("a", "town", "y", "claims", "two", "three", "era"):
        frame.loc[random.random(rows) < 0.05, name] = None
    return frame


def of_numbers(truth, guess, weights):
    covariances = np.cov(truth, guess, aweights=weights)
    return {
        "rows": len(truth),
        "rmse": metrics.root_mean_squared_error(truth, guess, sample_weight=weights),
        "mae": metrics.mean_absolute_error(truth, guess, sample_weight=weights),
        "r2": metrics.r2_score(truth, guess, sample_weight=weights),
        "corr": covariances[0, 1] / np.sqrt(covariances[0, 0] * covariances[1, 1]),
    }


def expected_metrics(model, rows, target, weight):
    rows = rows.dropna(subset=target)
    truth, weights = rows[target], weight and rows[weight]
    if isinstance(model, LogisticRegression):
        chances = model.predict_proba(rows)
        scores = chances[:, 1].round(13) if chances.shape[1] == 2 else chances
        return {
            "rows": len(rows),
            "log_loss": metrics.log_loss(truth, chances, sample_weight=weights),
            "accuracy": metrics.accuracy_score(truth, model.predict(rows), sample_weight=weights),
            "auc": metrics.roc_auc_score(truth, scores, sample_weight=weights, multi_class="ovr"),
        }
    found = of_numbers(truth, guess := model.predict(rows), weights)
    if isinstance(model, GLMRegressor):
        found["deviance"] = metrics.mean_tweedie_deviance(truth, guess, sample_weight=weights, power=model.power_)
    return found


CASES = {
    "y": lambda rows: LinearRegressor().fit(rows, target="y", features=FEATURES),
    "claims": lambda rows: GLMRegressor("tweedie").fit(rows, target="claims", features=FEATURES, exposure="years"),
    "two": lambda rows: LogisticRegression().fit(rows, target="two", features=FEATURES),
    "three": lambda rows: LogisticRegression().fit(rows, target="three", features=FEATURES),
}


@pytest.mark.parametrize("weight", [None, "w"])
@pytest.mark.parametrize("target", CASES)
def test_the_metrics_are_scikit_learns_for_all_rows_and_each_group(frame, target, weight):
    model = CASES[target](frame)
    other = mm.convert(frame.iloc[::-1, ::-1], "other.npy")  # with other codes, and its columns in another order
    found, expected = evaluate(model, other, sample_weight=weight), expected_metrics(model, frame, target, weight)
    assert (found.index.tolist(), found.columns.tolist()) == ([target], list(expected))
    assert found.loc[target].to_dict() == pytest.approx(expected, rel=1e-7)
    for table in (other, frame):
        found = evaluate(model, table, by="era", sample_weight=weight)
        assert (found.index.name, found.index.tolist(), found.attrs.get("auc_error", 0)) == (
            "era",
            ["e1", "e9", "e10"],
            0,
        )
        for era, rows in frame.groupby("era"):
            assert found.loc[era].to_dict() == pytest.approx(expected_metrics(model, rows, target, weight), rel=1e-7)


def test_several_targets_and_more_groups_than_a_run_has_rows(frame, configure):
    frame = frame.assign(pair=np.arange(len(frame)) % 150).dropna(subset="y")
    model = LinearRegressor().fit(frame, target=["y", "z"], features=FEATURES)
    found = evaluate(model, frame, by=["pair", "noise"])
    assert found.index.names == ["target", "pair", "noise"]
    errors = (frame[["y", "z"]] - model.predict(frame)).abs().groupby([frame["pair"], frame["noise"]]).mean()
    np.testing.assert_allclose(found["mae"], [*errors["y"], *errors["z"]], rtol=1e-7)
    configure(cores=1)
    pd.testing.assert_frame_equal(evaluate(model, frame, by=["pair", "noise"]), found, check_exact=True)


def test_an_array_takes_its_targets_groups_and_weights_as_values(frame):
    rows = frame.dropna()
    x = rows[["a", "noise"]].to_numpy()
    model = LogisticRegression().fit(x, rows["two"].to_numpy())
    found = evaluate(model, x, rows["two"].to_numpy(), by=rows["era"].to_numpy(), sample_weight=rows["w"].to_numpy())
    is_first = (rows["era"] == "e1").to_numpy()
    chances, own = model.predict_proba(x)[is_first, 1], rows[is_first]
    assert found.loc["e1", "auc"] == pytest.approx(metrics.roc_auc_score(own["two"], chances, sample_weight=own["w"]))


def test_groups_without_a_figure(frame):
    model = CASES["two"](frame)
    frame.loc[frame["era"] == "e1", "two"] = "no"
    frame.loc[frame["era"] == "e9", "two"] = None
    frame.loc[frame["era"].eq("e10").idxmax(), "two"] = "maybe"
    with pytest.warns(mm.MatrixWarning, match="never saw the class of 1 of .* rows, so the log loss is infinite"):
        found = evaluate(model, frame, by="era")
    assert found["auc"].isna().tolist() == [True, True, False]
    assert (found.loc["e9", "rows"], found.loc["e10", "log_loss"]) == (0, np.inf)
    constant = evaluate(LinearRegressor().fit(frame, target="z", features="a"), frame.assign(a=0.1))
    assert np.isnan(constant.loc["z", "corr"])


def test_a_list_of_columns_is_not_taken_for_the_groups_of_as_many_rows(frame):
    model, rows = CASES["y"](frame), frame.dropna().drop_duplicates("era")[:2]
    for table in (rows, mm.convert(rows, "rows.npy", categorical=["town", "era"])):
        found = evaluate(model, table, by=["era", "town"])
        assert found.index.names == ["era", "town"]
        assert found["r2"].isna().all()  # one row has no variance to explain
        assert evaluate(model, table, by=["first", "second"]).index.tolist() == ["first", "second"]


@pytest.mark.parametrize("function", [evaluate, importances, LogisticRegression.score])
def test_classes_that_are_all_spelled_otherwise_are_refused(frame, function):
    model = CASES["two"](frame)
    for table, y in ((frame.assign(two=frame["two"].str.upper()), None), (frame, frame["two"].eq("yes").to_numpy())):
        with pytest.raises(ValueError, match="no row has any of the model's classes, which are 'two=no', 'two=yes'"):
            function(model, table, y)


@pytest.mark.parametrize("count", [1, 3])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_the_auc_of_more_rows_than_are_kept_is_within_its_bound(configure, count, is_weighted):
    configure(counting_bytes=1)
    random, rows = np.random.default_rng(0), 160_000
    chances = np.sort(random.random(rows).round(4 if is_weighted else 12))  # in order, so that no run is typical
    is_positive, curves = random.random(rows) < chances, random.integers(0, count, rows)
    weights, gathered = random.exponential(size=rows) if is_weighted else np.ones(rows), Curves(count)
    for run in np.array_split(np.arange(rows), 70):
        own = curves[run] if count > 1 else None, weights[run] if is_weighted else None
        gathered.add(Points.of(chances[run], is_positive[run], *own))
    assert sum(gathered._sizes) < rows / 3
    for at, (area, error) in enumerate(zip(*gathered.areas(), strict=True)):
        own = curves == at
        exact = metrics.roc_auc_score(is_positive[own], chances[own], sample_weight=weights[own])
        assert abs(area - exact) <= error < 0.002


@pytest.mark.parametrize("target", CASES)
def test_importances_find_what_matters(frame, target):
    model = CASES[target](frame)
    found = importances(model, frame, sample_weight="w")
    assert found.index.tolist() == FEATURES
    assert abs(found.loc["noise", "importance"]) < 0.01 < found.loc["town", "importance"]
    pd.testing.assert_frame_equal(importances(model, mm.convert(frame, "rows.npy"), sample_weight="w"), found)
    assert not importances(model, frame, rows=300).equals(importances(model, frame, rows=300, seed=1))

    _, _, examples = _to_score(model, frame.dropna(subset=target), None, None, None, None, None)
    rows, orders = model._scoring_encoder(examples).read_complete(examples.view), [np.arange(len(examples.view))[::-1]]
    by_terms, by_copies = model._predict_shuffled(rows, orders), _predict_shuffled(model, examples, orders)
    np.testing.assert_allclose(list(by_terms), list(by_copies))


@pytest.mark.parametrize(("model", "target"), [(LinearRegressor(), "y"), (GLMRegressor("poisson"), "claims")])
def test_importances_are_scikit_learns(frame, model, target):
    x, y = frame.dropna()[["a", "noise"]].to_numpy(), frame.dropna()[target].to_numpy()
    theirs = permutation_importance(model.fit(x, y), x, y, n_repeats=10, random_state=0)
    ours = importances(model, x, y, repeats=50).sort_index()
    np.testing.assert_allclose(ours["importance"], theirs.importances_mean, rtol=0.06, atol=0.002)


def test_the_sample_grows_until_it_has_rows_with_a_target(frame):
    model = CASES["y"](frame)
    frame.loc[40:, "y"] = None
    assert importances(model, frame, rows=20)["importance"].max() > 0.1


def test_predict_is_the_models_own_and_names_its_column_whatever_is_kept(frame):
    model, classifier = CASES["claims"](frame), CASES["two"](frame)
    np.testing.assert_array_equal(predict(model, frame, exposure=1), model.predict(frame, exposure=1))
    np.testing.assert_array_equal(predict(classifier, frame), classifier.predict(frame))
    assert predict(classifier, frame, out="chances.npy", probabilities=True).columns == ("two=no", "two=yes")
    assert predict(model, frame, out="bare.npy").columns == ("predicted_claims",)
    assert predict(model, frame, out="kept.npy", keep="claims").columns == ("claims", "predicted_claims")
    with pytest.raises(ValueError, match="keep has 'predicted_claims', and so has what the model writes"):
        predict(model, frame.assign(predicted_claims=1), out="twice.npy", keep="predicted_claims")


@pytest.mark.parametrize("zone", [None, "Asia/Tokyo"])
def test_a_frames_time_index_has_parts(frame, zone):
    frame.index = pd.date_range("2024-01-01", periods=len(frame), freq="37min", tz=zone, name="when")
    model = LinearRegressor().fit(frame, target="z", features=["a", "when.hour"])
    plain = frame.assign(hour=frame.index.hour, day=frame.index.day).reset_index(drop=True)
    expected = LinearRegressor().fit(plain, target="z", features=["a", "hour"])
    for table in (frame, frame.reset_index(), mm.convert(frame, "rows.npy")):
        np.testing.assert_allclose(model.predict(table), expected.predict(plain), atol=1e-9)
        np.testing.assert_allclose(evaluate(model, table, by="when.day"), evaluate(expected, plain, by="day"))
        np.testing.assert_allclose(model.summary(table, groups="when.day"), expected.summary(plain, groups="day"))
    assert predict(model, frame, out="out.npy", keep="when.day")["when.day"].tolist() == plain["day"].tolist()


def test_side_columns_may_be_the_target_and_the_weights(frame):
    matrix = mm.convert(frame, "rows.npy", side_columns=["z", "w"])
    model = LinearRegressor().fit(matrix, target="z", features=FEATURES, sample_weight="w")
    expected = of_numbers(frame["z"], model.predict(matrix), frame["w"])
    assert evaluate(model, matrix, sample_weight="w").loc["z"].to_dict() == pytest.approx(expected)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda model, rows: evaluate(PCA(1).fit(rows[["z", "w"]]), rows), TypeError, "not this PCA"),
        (lambda model, rows: evaluate(LinearRegressor(), rows), ValueError, "not fitted"),
        (lambda model, rows: evaluate(model, rows, exposure="years"), ValueError, "exposure is for GLMRegressor"),
        (lambda model, rows: evaluate(model, rows, target="z"), ValueError, "this model's target is 'y'"),
        (lambda model, rows: evaluate(model, rows, by="month"), KeyError, "month"),
        (lambda model, rows: evaluate(model, rows[:0]), ValueError, "no rows"),
        (lambda model, rows: importances(model, rows.assign(y=np.nan)), ValueError, "missing in all of them"),
        (lambda model, rows: importances(model, rows.assign(y=0.1)), ValueError, "the same in all 900 sampled rows"),
        (lambda model, rows: predict(model, rows, probabilities=True), ValueError, "has no probabilities"),
    ],
)
def test_mistakes(frame, call, error, message):
    with pytest.raises(error, match=message):
        call(CASES["y"](frame), frame)
