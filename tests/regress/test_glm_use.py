"""The generalized linear models as users meet them: exposures, classes, files, errors, and other libraries' tools."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
import statsmodels.api as sm
from sklearn import metrics
from sklearn.model_selection import cross_val_score
from sklearn.utils.estimator_checks import check_estimator

import mmapmatrix as mm
from mmapmatrix._models import newton
from mmapmatrix.regress import GLMRegressor, LogisticRegression
from tests.regress.glm_peers import Case, estimates_of, model_of

pytestmark = pytest.mark.usefixtures("in_a_folder")


@pytest.fixture(params=["in memory", "by passes"])
def each_way(request, configure):
    configure(fit_batch_cells=2000, fit_sample_cells=1 << 22 if request.param == "in memory" else 1)


@pytest.fixture
def frame():
    random = np.random.default_rng(0)
    age, town, years = random.uniform(18, 80, 400), random.integers(0, 3, 400), random.uniform(0.1, 2, 400)
    claims = random.poisson(years * np.exp(1 - 0.02 * age + 0.3 * town))
    size = np.array(["none", "one", "two or more"])[np.minimum(claims, 2)]
    towns = np.array(["Ash", "Birch", "Cedar"])[town]
    return pd.DataFrame({"age": age, "town": towns, "years": years, "claims": claims, "size": size})


FEATURES = ["age", "town"]

# ---- Exposure


def test_the_exposure_is_no_feature_and_is_found_again(frame):
    matrix = mm.convert(frame.drop(columns="size"), "claims.npy")
    model = GLMRegressor("poisson").fit(matrix, target="claims", exposure="years")
    assert (model.feature_names_in_, model.exposure_) == (("age", "town"), "years")
    expected, rates = model.predict(frame), model.predict(frame[FEATURES], exposure=1)
    assert expected.sum() == pytest.approx(frame["claims"].sum())
    np.testing.assert_allclose(expected, rates * frame["years"])
    np.testing.assert_allclose(model.predict(matrix, exposure="age"), rates * frame["age"])
    np.testing.assert_allclose(model.predict(frame[FEATURES], exposure=frame["years"][::-1]), expected)
    np.testing.assert_allclose(model.predict(matrix, out="out.npy", keep="age")["predicted_claims"], expected)
    assert model.predict(frame.assign(years=0.0)).max() == 0
    null = frame["years"] * frame["claims"].sum() / frame["years"].sum()
    deviances = [metrics.mean_poisson_deviance(frame["claims"], each) for each in (expected, null)]
    assert model.score(matrix) == pytest.approx(1 - deviances[0] / deviances[1])
    with pytest.raises(ValueError, match="exposure 'years', which these rows lack.*exposure=1 for the rates"):
        model.predict(frame[FEATURES])


def test_an_exposure_that_is_values_must_be_given_again(frame):
    model = GLMRegressor("poisson").fit(frame[FEATURES], frame["claims"], exposure=frame["years"].to_numpy())
    named = GLMRegressor("poisson").fit(frame, target="claims", features=FEATURES, exposure="years")
    np.testing.assert_allclose(model.coef_, named.coef_)
    pd.testing.assert_frame_equal(model.summary(frame, exposure=frame["years"]), named.summary(frame))
    for call in (model.predict, model.score, model.summary):
        with pytest.raises(ValueError, match="fitted with an exposure; give exposure="):
            call(frame)


@pytest.mark.usefixtures("each_way")
@pytest.mark.parametrize(
    ("family", "column", "value", "message"),
    [
        ("poisson", "claims", -1, "row 321 has -1 in 'claims', but a Poisson target is 0 or more"),
        ("tweedie", "claims", -0.5, "row 321 has -0.5 in 'claims', but a Tweedie target is 0 or more"),
        ("gamma", "claims", 0, "row 321 has 0 in 'claims', but a gamma target is above 0.*tweedie"),
        ("poisson", "years", 0, "row 321 has 0 in 'years', but an exposure is above 0"),
        ("binomial", "claims", 0.5, "row 321 has 0.5 in 'claims', but classes are whole numbers"),
        ("poisson", "age", np.inf, "infinite value in 'age'"),
    ],
)
def test_a_value_out_of_range_is_named_with_its_row_in_the_file(frame, family, column, value, message):
    frame = frame.drop(columns="size").assign(claims=frame["claims"] + 1.0)
    frame.loc[321, column] = value
    more = {} if family == "binomial" else {"exposure": "years"}
    with pytest.raises(ValueError, match=message):
        model_of(family).fit(mm.convert(frame, "claims.npy").select(slice(100, None)), target="claims", **more)


def test_values_out_of_range_in_wide_fits_scores_and_predictions(frame):
    with pytest.raises(ValueError, match="row 2 has -4 in 'y'"):
        GLMRegressor("poisson", alpha=1).fit(np.eye(3, 300), [1, 2, -4])
    model = GLMRegressor("poisson").fit(frame, target="claims", features=FEATURES, exposure="years")
    with pytest.raises(ValueError, match="row 0 has -1 in 'claims'"):
        model.score(frame.assign(claims=-1))
    frame.loc[7, "years"] = np.nan
    with pytest.raises(ValueError, match="row 7 has a missing value in 'years'"):
        model.predict(frame)
    with pytest.warns(mm.MatrixWarning, match="'years' is missing in 1 of 400 rows"):
        assert model.fit(frame, target="claims", features=FEATURES, exposure="years").n_samples_skipped_ == 1


@pytest.mark.parametrize(
    ("model", "arguments", "error", "message"),
    [
        (GLMRegressor("normal"), {}, ValueError, "LinearRegressor has the normal family"),
        (GLMRegressor("tweedie", power=3), {}, ValueError, "power is from 1 to 2"),
        (GLMRegressor("poisson", power=1.2), {}, ValueError, 'power is for the family "tweedie"'),
        (GLMRegressor("poisson", alpha="auto"), {}, ValueError, "with l1_ratio=0 give a list"),
        (GLMRegressor("poisson", alpha=-1), {}, ValueError, "alpha is"),
        (GLMRegressor("poisson"), {"exposure": 2}, TypeError, "exposure is a column's name"),
        (GLMRegressor("poisson"), {"exposure": "town"}, ValueError, "exposure takes a column of numbers"),
        (GLMRegressor("poisson"), {"exposure": "claims"}, ValueError, "both the target and the exposure"),
        (GLMRegressor("poisson"), {"exposure": [1, 2]}, ValueError, "exposure is a column, or a value for each"),
        (GLMRegressor("poisson"), {"target": ["claims", "years"]}, ValueError, "takes one target"),
        (GLMRegressor("poisson"), {"target": "size"}, ValueError, "categorical.*LogisticRegression"),
        (GLMRegressor("poisson"), {"target": None, "y": np.zeros(400)}, ValueError, "is 0 in all the rows"),
        (LogisticRegression(), {"target": None, "y": ["a"] * 400}, ValueError, "only one class, 'a'"),
        (LogisticRegression([1, 2]), {}, ValueError, "no row that fold . trains on has the class"),
    ],
)
def test_mistakes(frame, model, arguments, error, message):
    frame.loc[0, "claims"] = 50
    with pytest.raises(error, match=message):
        model.fit(frame, **{"target": "claims", "features": FEATURES} | arguments)


# ---- Separation, and other problems without one answer


@pytest.mark.usefixtures("each_way")
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("kind", ["complete", "along a slant", "a flag", "zeros", "a third class"])
def test_separation_is_an_error_until_there_is_a_penalty(kind, seed):
    random = np.random.default_rng(seed)
    x = pd.DataFrame(random.normal(size=(300, 3)) * [1, 1000, 0.01] + 5, columns=["a", "b", "c"])
    y, model, names = random.integers(0, 2, 300), LogisticRegression(), "'a'"
    if kind == "complete":
        y = x["a"] > 5
    elif kind == "along a slant":  # the rows on the boundary have both classes
        side = random.integers(-1, 2, 300)
        x["b"] = x["b"].round()
        x["a"], y, names = x["b"] + 500 * side, np.where(side, side > 0, y), "'a'|'b'"
    elif kind == "a third class":
        y = np.where(x["a"] > 6, 2, y)
    else:
        x["a"] = np.arange(300) % 97 == 1
        y, model = np.where(x["a"], 0, y), GLMRegressor("poisson") if kind == "zeros" else model
    with pytest.raises(ValueError, match=f"({names}).* can tell .*separation.*alpha=1e-4"):
        model.fit(x, np.asarray(y))
    assert (
        np.abs(model.set_params(alpha=1e-4, standardize=True).fit(x, np.asarray(y)).coef_ * x.std().values).max() < 30
    )


@pytest.mark.usefixtures("each_way")
def test_a_category_without_events_is_named(frame):
    frame.loc[frame["town"] == "Birch", ["claims", "size"]] = 0, "none"
    with pytest.raises(ValueError, match="no row of 'town=Birch' has a 'claims' above 0"):
        GLMRegressor("tweedie").fit(frame, target="claims", features=FEATURES)
    with pytest.raises(ValueError, match="no row of 'town=Birch' has a 'size' of the class 'one'"):
        LogisticRegression().fit(frame, target="size", features=FEATURES)
    model = GLMRegressor("poisson", alpha=[0, 1e-3, 1]).fit(frame, target="claims", features=FEATURES)
    assert model.alpha_ == 1e-3
    assert np.isinf(model.deviance_path_[-1]).all()


@pytest.mark.usefixtures("each_way")
@pytest.mark.parametrize("family", ["binomial", "poisson"])
@pytest.mark.parametrize("outlier", [-1e9, -1e4, 30])
def test_an_extreme_value_is_not_taken_for_separation(family, outlier):
    random = np.random.default_rng(1)
    x = random.normal(size=400)
    y = (random.logistic(size=400) < x) * 1.0 if family == "binomial" else random.poisson(np.exp(x / 2))
    x[77], y[77] = outlier, 0
    model = model_of(family).fit(x[:, None], y)
    means = model.predict(x[:, None]) if family == "poisson" else model.predict_proba(x[:, None])[:, 1]
    np.testing.assert_allclose([np.mean(means - y), np.mean((means - y) * x)], 0, atol=1e-6)


@pytest.mark.parametrize("outlier", [100, 1e4])
def test_a_start_that_overflows_on_a_row_outside_the_sample(outlier, configure):
    random = np.random.default_rng(0)
    x = random.normal(size=(2000, 1))
    y = random.poisson(np.exp(x[:, 0]))
    x[1001], y[1001] = outlier, 1
    expected = GLMRegressor("poisson").fit(x, y).coef_
    configure(fit_sample_cells=1, fit_batch_cells=1 << 20)
    np.testing.assert_allclose(GLMRegressor("poisson").fit(x, y).coef_, expected, rtol=1e-4)


@pytest.mark.usefixtures("each_way")
@pytest.mark.parametrize("family", ["gamma", "tweedie", "poisson"])
def test_units_change_only_the_intercept_and_the_scale_of_a_coefficient(family):
    problem = Case.of(family, 0, 300, 3).problem
    x, y = problem.numbers, problem.targets[:, 0]
    expected = model_of(family).fit(x, y).predict(x)
    for factor in (1e-12, 1e12):
        moved = x * [factor, 1, 1] + [0, 1e8, 0]
        np.testing.assert_allclose(model_of(family).fit(moved, y * factor).predict(moved), expected * factor, rtol=1e-5)


@pytest.mark.usefixtures("each_way")
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_collinear_and_constant_features(dtype):
    problem = Case.of("binomial", 0, 300, 3).problem
    x, y = problem.numbers.astype(dtype), problem.targets[:, 0]
    more = np.column_stack([x, x[:, 0] + x[:, 1], np.full(300, 0.1, dtype)])
    with pytest.warns(mm.MatrixWarning, match="never varies in training: '4'; and '0', '1'.*'3' are collinear"):
        model = LogisticRegression().fit(more, y)
    np.testing.assert_allclose(model.predict_proba(more), LogisticRegression().fit(x, y).predict_proba(x), atol=1e-5)
    assert np.abs(model.coef_).max() < 3
    assert np.isnan(model.stderr_[0]).tolist() == [True, True, False, True, True]


def test_a_fit_that_does_not_converge_is_an_error(frame, monkeypatch):
    monkeypatch.setattr(newton, "_MOST_EVALUATIONS", 2)
    model = GLMRegressor("poisson")
    with pytest.raises(ValueError, match="did not converge at alpha=0, as the coefficients of .*'age'"):
        model.fit(frame, target="claims", features=FEATURES)
    assert not hasattr(model, "coef_")
    with pytest.raises(ValueError, match="did not converge at alpha=0.01"):
        LogisticRegression(0.01, 1).fit(np.eye(4, 300), [0, 1, 0, 1])
    with pytest.raises(ValueError, match="4 rows and 300 features.*alpha of 0 has no answer"):
        LogisticRegression().fit(np.eye(4, 300), [0, 1, 0, 1])


# ---- Classes


def test_classes_go_by_their_texts_and_not_by_codes(frame):
    first, second = mm.convert(frame, "first.npy"), mm.convert(frame[::-1], "second.npy")
    model = LogisticRegression().fit(first, target="size", features=FEATURES)
    assert model.classes_.tolist() == ["none", "one", "two or more"]
    by_number = LogisticRegression().fit(frame[FEATURES], np.minimum(frame["claims"], 2) * 10 - 5)
    assert by_number.classes_.tolist() == [-5, 5, 15]
    np.testing.assert_allclose(model.predict_proba(second)[::-1], by_number.predict_proba(frame), atol=1e-9)
    accuracy = np.mean(model.predict(frame) == frame["size"])
    assert model.score(second) == pytest.approx(accuracy)
    for y in (frame["size"][::-1], frame["size"].astype("category"), list(frame["size"]), pl.Series(frame["size"])):
        other = LogisticRegression().fit(frame[FEATURES], y)
        np.testing.assert_allclose(other.predict_proba(frame), model.predict_proba(frame), atol=1e-9)
        assert model.score(frame[FEATURES], y) == other.score(frame, y) == pytest.approx(accuracy)


@pytest.mark.parametrize(
    ("y", "classes"),
    [
        ([True, False, True, False], [False, True]),
        (["a10", "a2", "a10", "a2"], ["a2", "a10"]),
        (pd.Series(pd.Categorical(["high", "low", "high", "low"], ["low", "mid", "high"], True)), ["low", "high"]),
        (pd.Series([7, 3, 7, 3], dtype="category"), [3, 7]),
    ],
)
def test_the_kinds_of_classes(y, classes):
    model = LogisticRegression(0.01).fit([[3], [0], [4], [1]], y)
    assert model.classes_.tolist() == classes
    assert model.predict([[-9], [9]]).tolist() == classes
    assert type(model.classes_.tolist()[0]) is type(classes[0])


def test_a_class_that_training_lacks_is_wrong_and_is_not_kept(frame):
    matrix = mm.convert(frame, "claims.npy")
    model = LogisticRegression().fit(matrix.filter({"claims": slice(0, 1.5)}), target="size", features=FEATURES)
    assert model.classes_.tolist() == ["none", "one"]
    assert b"two or more" not in pickle.dumps(model)
    accuracy = np.mean(model.predict(frame) == frame["size"])
    assert model.score(matrix) == model.score(frame, frame["size"]) == pytest.approx(accuracy)


def test_classes_and_probabilities_in_files(frame):
    model = LogisticRegression().fit(frame, target="size", features=FEATURES)
    chances = model.predict_proba(frame, out="chances.npy", keep="town")
    assert chances.columns == ("town", "size=none", "size=one", "size=two or more")
    np.testing.assert_array_equal(chances[:, 1:], model.predict_proba(frame))
    model.predict(frame, out="classes.csv", keep="town")
    assert pd.read_csv("classes.csv")["predicted_size"].tolist() == model.predict(frame).tolist()
    numbered = LogisticRegression().fit(frame[FEATURES], np.where(frame["claims"], 7, -1))
    np.testing.assert_array_equal(numbered.predict(frame, out="numbers.npy")["predicted_y"], numbered.predict(frame))


# ---- Errors, files, clusters and scikit-learn


@pytest.mark.parametrize("family", ["poisson", "gamma", "binomial", "multinomial"])
def test_robust_and_clustered_errors_are_those_of_statsmodels(family):
    case = Case.of(family, 10, 400, 3)
    matrix, arguments = case.store("data.npy")
    model = model_of(family).fit(matrix, **arguments)
    is_used, more = np.atleast_2d(model.coef_)[-1] != 0, {} if case.exposures is None else {"exposure": case.exposures}
    theirs = case.by_statsmodels(is_used)
    scores, bread = theirs.model.score_obs(theirs.params), np.linalg.inv(theirs.model.hessian(theirs.params))
    robust = np.sqrt(np.diag(bread @ scores.T @ scores @ bread) * 400 / (400 - len(bread)))
    clustered = np.sqrt(np.diag(sm.stats.sandwich_covariance.cov_cluster((scores, bread), np.arange(400) // 4)))
    np.testing.assert_allclose(model.summary(matrix, **more)["stderr"].dropna(), robust, rtol=1e-6)
    np.testing.assert_allclose(model.summary(matrix, groups="day", **more)["stderr"].dropna(), clustered, rtol=1e-6)
    np.testing.assert_allclose(model.summary()["p"].dropna(), np.ravel(theirs.pvalues.T), rtol=1e-5, atol=1e-12)


@pytest.mark.parametrize(
    ("model", "arguments"),
    [
        (GLMRegressor("tweedie", power=1.3), {"target": "claims", "exposure": "years"}),
        (GLMRegressor("poisson", alpha=[1e-9, 1], l1_ratio=0.5), {"target": "claims"}),
        (LogisticRegression(), {"target": "size", "sample_weight": "years"}),
    ],
)
@pytest.mark.filterwarnings("ignore:the best alpha")
def test_a_saved_or_pickled_model_is_the_same(frame, model, arguments):
    model.fit(frame, features=FEATURES, **arguments).save("model")
    for copy in (type(model).load("model"), pickle.loads(pickle.dumps(model))):
        assert copy.get_params() == model.get_params()
        np.testing.assert_array_equal(copy.predict(frame), model.predict(frame))
        np.testing.assert_array_equal(copy.deviance_path_, model.deviance_path_)
        assert copy.score(frame) == model.score(frame)
        if not model.alpha_:
            pd.testing.assert_frame_equal(copy.summary(frame), model.summary(frame))


@pytest.mark.filterwarnings("ignore::mmapmatrix.MatrixWarning")
@pytest.mark.parametrize(("family", "alpha"), [("gamma", 0), ("multinomial", [0.1, 0.01])])
def test_the_model_is_that_of_one_machine(client, configure, family, alpha):
    configure(fit_sample_cells=1, fit_batch_cells=2000)
    matrix, arguments = Case.of(family, 15, 600, 3).store("data.npy")
    here, there = (model_of(family, alpha=alpha).fit(matrix, client=it, cv=2, **arguments) for it in (None, client))
    np.testing.assert_allclose(estimates_of(there), estimates_of(here), atol=1e-5)
    np.testing.assert_allclose(there.deviance_path_, here.deviance_path_, rtol=1e-3)
    with pytest.raises(ValueError, match="row 599 has -1 in 'y'"):
        GLMRegressor("poisson").fit(matrix[["x0"]], np.append(np.ones(599), -1.0), client=client)


def test_the_model_does_not_depend_on_the_threads(configure):
    matrix, arguments = Case.of("tweedie", 11, 600, 3).store("data.npy")
    found = []
    for cores in (1, 3):
        configure(fit_sample_cells=1, cores=cores)
        found.append(estimates_of(GLMRegressor("tweedie").fit(matrix, **arguments)))
    np.testing.assert_array_equal(*found)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("model", [GLMRegressor("poisson", alpha=1e-3), LogisticRegression(1e-3)], ids=repr)
def test_the_estimator_checks(model, configure):
    configure(fit_batch_cells=1 << 20)
    results = check_estimator(model, on_fail=None)
    failed = {
        result["check_name"]: str(result["exception"])[-400:] for result in results if result["status"] == "failed"
    }
    assert set(failed) == {"check_estimators_empty_data_messages", "check_supervised_y_2d"}, failed
    assert sum(result["status"] == "passed" for result in results) > 45


def test_scikit_learn_routes_exposures_and_scores_probabilities(frame):
    x, y, years = frame[FEATURES], frame["claims"], frame["years"].to_numpy()
    with sklearn.config_context(enable_metadata_routing=True):
        model = GLMRegressor("poisson").set_fit_request(exposure=True).set_score_request(exposure=True)
        scores = cross_val_score(model, x, y, cv=2, params={"exposure": years})
    assert scores[0] == model.fit(x[200:], y[200:], exposure=years[200:]).score(x[:200], y[:200], exposure=years[:200])
    half = [(np.arange(200), np.arange(200, 400))]
    (auc,) = cross_val_score(LogisticRegression(), x, y > 0, cv=half, scoring="roc_auc")
    chances = LogisticRegression().fit(x[:200], y[:200] > 0).predict_proba(x[200:])
    assert auc == pytest.approx(metrics.roc_auc_score(y[200:] > 0, chances[:, 1]))
