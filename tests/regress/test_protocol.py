"""Arrays, frames and weights, and the regressors in scikit-learn's tools."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from sklearn.base import clone
from sklearn.linear_model import ElasticNet
from sklearn.metrics import r2_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import mmapmatrix as mm
from mmapmatrix.regress import ElasticNetRegressor, LinearRegressor
from mmapmatrix.torch import MLPRegressor

# docs/reference/models.md lists the checks that do not apply.
WORDING = {"check_estimators_empty_data_messages"}
# The network's sums in float32 may round differently for a row that stands elsewhere in its batch.
ROUNDING = {"check_methods_sample_order_invariance", "check_methods_subset_invariance"}
MODELS = {
    "linear": (LinearRegressor(), WORDING),
    "net": (ElasticNetRegressor(1e-3), WORDING),
    "mlp": (
        MLPRegressor(16, batch_size=128, max_iter=8, learning_rate_init=0.02, early_stopping=False),
        WORDING | {"check_sample_weight_equivalence_on_dense_data"},
    ),
}


@pytest.fixture(params=MODELS)
def model(request):
    return clone(MODELS[request.param][0])


@pytest.fixture
def frame():
    random = np.random.default_rng(0)
    size, town = random.normal(90, 20, 600), random.integers(0, 3, 600)
    columns = {
        "size": size,
        "town": np.array(["Ash", "Birch", "Cedar"])[town],
        "w": random.uniform(0, 2, 600),
    }
    price = 2 * size + np.array([0, 90, -40])[town] + random.normal(size=600)
    return pd.DataFrame({**columns, "price": price}, pd.Index(np.arange(600) + 5000, name="id"))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", MODELS)
def test_the_estimator_checks(name):
    model, expected = MODELS[name]
    results = check_estimator(model, on_fail=None)
    failed = {result["check_name"] for result in results if result["status"] == "failed"}
    assert failed - (ROUNDING if name == "mlp" else set()) == expected
    assert sum(result["status"] == "passed" for result in results) > 45


def test_a_search_over_a_pipeline(frame):
    def search(model):
        grid = {f"{type(model).__name__.lower()}__alpha": [0.01, 1, 30]}
        return GridSearchCV(make_pipeline(StandardScaler(), model), grid, cv=3).fit(
            frame[["size", "w"]], frame["price"]
        )

    ours, theirs = search(ElasticNetRegressor()), search(ElasticNet(tol=1e-12))
    np.testing.assert_allclose(ours.cv_results_["mean_test_score"], theirs.cv_results_["mean_test_score"], atol=1e-7)
    with pytest.raises(ValueError, match="no setting 'alfa', only 'alpha', 'fit_intercept'"):
        LinearRegressor().set_params(alfa=1)


def test_frames_arrays_and_matrices_give_one_model(model, frame, tmp_path):
    matrix = mm.convert(frame, tmp_path / "homes.npy", dtype="float64", categorical="town")
    expected = model.fit(matrix, target="price", sample_weight="w").predict(matrix)
    assert model.feature_names_in_ == ("size", "town")
    dated = frame.assign(day=pd.Timestamp("2020-01-01"))
    for table in (dated.iloc[:, ::-1], pl.from_pandas(frame), matrix[["size", "town"]]):
        np.testing.assert_allclose(model.predict(table), expected)
    for fitted in (
        clone(model).fit(dated, target=-2, exclude="day", sample_weight=2),
        clone(model).fit(frame[["size", "town"]], frame["price"], sample_weight=frame["w"]),
        clone(model).fit(matrix, matrix["price"], exclude=["price", -2], sample_weight=matrix["w"]),
    ):
        np.testing.assert_allclose(fitted.predict(matrix), expected, rtol=1e-3 if hasattr(model, "tol") else 1e-9)
    one = pd.DataFrame({"size": [80.0, 80.0], "town": [None, "Ash"]})
    assert model.predict(one[:1].astype({"town": float})) == pytest.approx(model.predict(one)[:1])


def test_weights_choose_what_is_learned_and_scored(model):
    x = np.random.default_rng(0).normal(size=(1000, 1))
    weights = np.tile([3e-9, 1e-9, 0, 0], 250)
    y = x[:, 0] * np.tile([4, -4, 50, np.nan], 250)
    with pytest.warns(mm.MatrixWarning, match="missing in 250"):
        model.fit(x, y, sample_weight=weights * (1e9 if hasattr(model, "l1_ratio") else 1))
    assert np.polyfit(x[:, 0], model.predict(x), 1)[0] == pytest.approx(2, abs=0.4)
    y = np.nan_to_num(y)
    assert model.score(x, y, sample_weight=weights) == pytest.approx(
        r2_score(y, model.predict(x), sample_weight=weights)
    )


def test_the_network_validates_on_a_pair(frame):
    x, y = frame[["size", "town"]], frame["price"]
    network = MLPRegressor(8, max_iter=1).fit(x[:500], y[:500], valid=(x[500:], y[500:]))
    assert network.validation_scores_ == pytest.approx([network.score(x[500:], y[500:])], abs=1e-4)


def test_arguments_that_do_not_fit(model, frame):
    x, y = frame[["size", "town"]], frame["price"]
    for arguments, error, message in [
        ({"y": "price"}, TypeError, "as target="),
        ({"y": y, "target": "size"}, ValueError, "not both"),
        ({"y": y.to_numpy()[1:]}, ValueError, r"600 rows, but its shape is \(599,\)"),
        ({"y": y.round().astype("category")}, ValueError, "categorical"),
        ({"y": y, "sample_weight": -y}, ValueError, "row 0 has the weight -.* in sample_weight"),
        ({"y": y, "sample_weight": y * np.nan}, ValueError, "row 0 has a missing weight in sample_weight"),
        ({"y": y, "sample_weight": y * 0}, ValueError, "zero in every row"),
        ({"y": y, "sample_weight": "town"}, ValueError, "categorical"),
        ({"y": y, "exclude": "sise"}, KeyError, "did you mean 'size'"),
        ({"y": y, "exclude": [0, 1]}, ValueError, "at least one feature"),
    ]:
        with pytest.raises(error, match=message):
            model.fit(x, **arguments)


def test_kept_columns_come_before_the_predictions(frame, tmp_path):
    model = LinearRegressor().fit(frame, target="price")
    matrix = mm.convert(frame, tmp_path / "homes.npy", dtype="float64", categorical="town").select(
        slice(None, None, -1)
    )
    for table in (matrix, frame[::-1]):
        kept = model.predict(table, out=tmp_path / "out.h5", keep=["price", 1], overwrite=True).to_pandas()
        assert list(kept) == ["price", "town", "predicted_price"]
        assert kept[["price", "town"]].to_dict() == frame[["price", "town"]].to_dict()
        np.testing.assert_allclose(kept["predicted_price"], model.predict(frame[::-1]))
    with pytest.warns(mm.MatrixWarning, match="cannot hold every whole number in 'serial'"):
        model.predict(frame.assign(serial=2**53 + 1), out=tmp_path / "out.csv", keep="serial")
    with pytest.raises(ValueError, match="needs out="):
        model.predict(matrix, keep="town")


def test_a_pipeline_scores_and_routes_weights_with_metadata_routing(frame):
    x, y, w = frame[["size"]], frame["price"], frame["w"].to_numpy()

    def scores(model):
        plain = make_pipeline(StandardScaler(), clone(model)).fit(x, y)
        model = clone(model.set_fit_request(sample_weight=True).set_score_request(sample_weight=True))
        weighted = make_pipeline(StandardScaler().set_fit_request(sample_weight=False), model)
        return plain.score(x, y), weighted.fit(x, y, sample_weight=w).score(x, y, sample_weight=w)

    with sklearn.config_context(enable_metadata_routing=True):
        assert scores(ElasticNetRegressor(0.1)) == pytest.approx(scores(ElasticNet(0.1, tol=1e-12)), abs=1e-9)
        # Only ours is held to this, since scikit-learn's own estimators request weights by themselves from 1.10 on.
        with pytest.raises(ValueError, match="not explicitly set as requested"):
            make_pipeline(StandardScaler(), ElasticNetRegressor(0.1)).fit(x, y).score(x, y, sample_weight=w)


def test_a_search_takes_the_folds_of_a_matrix(frame, tmp_path):
    matrix, x, y = mm.convert(frame, tmp_path / "homes.npy", dtype="float64"), frame[["size"]], frame["price"]
    folds = matrix.folds(3, groups="town")
    search = GridSearchCV(LinearRegressor(), {"alpha": [1.0]}, cv=folds, scoring="neg_mean_squared_error").fit(x, y)
    expected = LinearRegressor(1.0).fit(matrix, target="price", features=["size"], cv=folds).mse_path_
    assert -search.best_score_ == pytest.approx(expected.mean())
    with pytest.raises(ValueError, match="folds of 600 rows, and the data has 10"):
        search.fit(x[:10], y[:10])
