"""Calls that would give a misleading model in silence."""

import json
import re

import numpy as np
import pandas as pd
import pytest

import mmapmatrix as mm
from mmapmatrix.regress import ElasticNetRegressor, LinearRegressor

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(60, 3))
Y = X @ [1, 2, 3] + RANDOM.normal(size=60)
FRAME = pd.DataFrame(np.c_[X, Y, RANDOM.permutation(60)], [f"S{at}" for at in range(60)], list("abcyt"))


@pytest.fixture
def matrix(tmp_path):
    return mm.convert(FRAME, tmp_path / "data.npy", dtype="float64")


@pytest.mark.parametrize("dtype", ["float32", "Float32", "float16"])
def test_narrow_columns_beside_wide_ones_are_collinear_within_their_own_rounding(dtype):
    frame = FRAME[["a", "b"]].astype(dtype).assign(c=lambda it: it.a + it.b)
    with pytest.warns(mm.MatrixWarning, match="are collinear"):
        model = LinearRegressor().fit(frame.assign(y=Y), target="y")
    assert model.rank_ == 2
    assert np.abs(model.coef_).max() < 3


def linear_problem(scales=1, unit=1):
    x = np.random.default_rng(1).normal(size=(500, 3))
    return x * scales, (x @ [1, 2, 3] + np.random.default_rng(2).normal(size=500)) * unit


@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize("l1_ratio", [0.5, 1])
@pytest.mark.parametrize(("scales", "unit"), [(1, 1e5), (1, 1e20), (1e-6, 1), ([1, 1, 1e6], 1), ([1e-9, 1, 1], 1e5)])
def test_the_automatic_path_goes_on_until_the_error_levels_off(scales, unit, l1_ratio, standardize):
    x, y = linear_problem(scales, unit)
    model = ElasticNetRegressor("auto", l1_ratio, standardize=standardize).fit(x, y)
    assert model.score(x, y) == pytest.approx(LinearRegressor().fit(x, y).score(x, y), abs=2e-3)
    assert model.mse_path_.shape == (len(model.alphas_), 5)
    np.testing.assert_allclose(model.alphas_[:-1] / model.alphas_[1:], 1000 ** (1 / 99))


def test_the_automatic_path_goes_on_for_a_wide_matrix(configure):
    configure(fit_batch_cells=1 << 20)
    random = np.random.default_rng(0)
    y = random.normal(size=40)
    x = y[:, np.newaxis] + random.normal(size=(40, 260))
    model = ElasticNetRegressor("auto").fit(x[:30], 1e7 * y[:30], cv=2)
    assert len(model.alphas_) > 100
    assert model.score(x[30:], 1e7 * y[30:]) > 0.9


@pytest.mark.parametrize("model", [ElasticNetRegressor([1e3, 1e2]), LinearRegressor([1e8, 1e7, 1e9])])
@pytest.mark.filterwarnings("ignore:the best alpha")
def test_a_list_that_ends_too_soon_says_what_works(model):
    x, y = linear_problem(unit=1e3)
    with pytest.warns(mm.MatrixWarning, match="is the smallest that was tried") as caught:
        assert model.fit(x, y).score(x, y) < 0.7
    advice = str(caught[0].message)
    assert model.set_params(alpha=json.loads(re.search(r"\[.*\]", advice)[0])).fit(x, y).score(x, y) > 0.9


def test_alphas_that_are_all_too_weak():
    noise = np.random.default_rng(1).normal(size=(60, 40))
    with pytest.warns(mm.MatrixWarning, match=r"is the largest .* alpha=\[10,100,"):
        LinearRegressor([0, 1, 10]).fit(noise, Y)


def test_an_edge_where_the_error_is_level_gets_no_warning():
    x = np.random.default_rng(1).normal(size=(500, 3))
    y = x @ [1, 2, 3] + np.random.default_rng(2).normal(size=500) / 5
    for model in (ElasticNetRegressor("auto", 1), LinearRegressor([1, 2, 1000])):
        assert model.fit(x, y).alpha_ == model.alphas_.min()


def errors(table, cv):
    return LinearRegressor(1).fit(table, target="y", exclude="t", cv=cv).mse_path_


def test_folds_of_other_data_need_the_same_labels(matrix, tmp_path):
    folds = matrix.folds(3, groups="t", walk_forward=True)
    for table in (
        FRAME,
        FRAME.reset_index(drop=True),
        mm.convert(FRAME, tmp_path / "b.npy", dtype="float64"),
    ):
        np.testing.assert_allclose(errors(table, folds), errors(matrix, folds))
    for table in (
        FRAME.sort_values("t"),
        mm.convert(matrix, tmp_path / "sorted.npy", sort_by="t", dtype="float64"),
    ):
        with pytest.raises(ValueError, match="of another order: row 0 is 'S0' there"):
            errors(table, folds)
    bare = mm.convert(FRAME.reset_index(drop=True), tmp_path / "bare.npy", dtype="float64")
    for table in (bare, FRAME.set_index(["a", "b"], drop=False)):
        with pytest.raises(ValueError, match="no row labels show that the order is the same"):
            errors(table, folds)


@pytest.mark.parametrize("y", [FRAME.y, FRAME[["y"]], Y, Y.astype("float32")])
def test_the_column_that_y_came_from_is_no_feature(matrix, y):
    expected = LinearRegressor().fit(X, np.asarray(y)).coef_
    for table in (matrix, FRAME):
        np.testing.assert_allclose(LinearRegressor().fit(table, y, exclude="t").coef_, expected)
        assert LinearRegressor().fit(table, y, exclude="y").feature_names_in_ == tuple("abct")
        with pytest.raises(ValueError, match="the feature 'y' has the values of y"):
            LinearRegressor().fit(table, y, features=["a", "y"])


def test_a_column_with_only_the_name_of_y_is_a_feature_if_it_is_chosen(matrix):
    with pytest.warns(mm.MatrixWarning, match="y has the name of 'y'"):
        assert LinearRegressor().fit(matrix, FRAME.y * 2).feature_names_in_ == tuple("abct")
    assert LinearRegressor().fit(matrix, FRAME.y * 2, features=["y"]).feature_names_in_ == ("y",)


def test_the_target_is_no_column_of_an_array_and_no_chosen_feature(matrix):
    x, y = linear_problem()
    with pytest.raises(ValueError, match="the feature '3' has the values of y"):
        LinearRegressor().fit(np.c_[x, y], y)
    assert LinearRegressor().fit(np.c_[x, y], y, exclude=-1).n_features_in_ == 3
    with pytest.raises(ValueError, match="'y' is there twice"):
        LinearRegressor().fit(matrix, target="y", features=["a", "y"])


def test_only_the_targets_with_gaps_are_named():
    frame = FRAME.assign(y=FRAME.y.where(FRAME.t > 2), c=FRAME.c.where(FRAME.t < 58))
    with pytest.warns(mm.MatrixWarning, match="^'y' is missing in 3 of 60 rows, left out of the fit"):
        model = LinearRegressor().fit(frame, target=["t", "y"])
    with pytest.warns(mm.MatrixWarning, match="^'y' is missing in 3 of 60 rows, left out of the score"):
        model.score(frame, frame[["t", "y"]].to_numpy())
    with pytest.warns(mm.MatrixWarning, match="^one of 'y', 'c' is missing in 5 of 60 rows"):
        LinearRegressor().fit(frame, target=["t", "y", "c"])


def test_a_column_that_differs_from_y_in_one_row_is_a_feature(matrix):
    assert "y" in LinearRegressor().fit(matrix, Y + (np.arange(60) == 1) / 100).feature_names_in_


def test_no_row_is_on_both_sides_of_a_fold(matrix):
    for cv, message in [
        ([(matrix, matrix.select(slice(30)))], "fold 0 in cv trains on 30 of"),
        ([([0, 1], [2]), ([0, 1, 2], [2, 3])], "fold 1 in cv trains on 1 of"),
    ]:
        with pytest.raises(ValueError, match=message):
            errors(matrix, cv)


def test_integers_are_the_labels_of_a_frame_where_it_has_them(tmp_path):
    frame = FRAME.set_axis([4, 3, 2, 0, 1], axis=1)
    expected = LinearRegressor().fit(X[:, :2], Y, sample_weight=FRAME.t)
    for columns in ({"exclude": 2}, {"features": [4, 3]}, {"features": frame.columns[:2]}):
        model = LinearRegressor().fit(frame, target=0, sample_weight=1, **columns)
        np.testing.assert_allclose(model.coef_, expected.coef_)
    score = expected.score(X[:, :2], Y, sample_weight=FRAME.t)
    assert model.score(frame, sample_weight=1) == pytest.approx(score)
    assert model.predict(frame, out=tmp_path / "out.npy", keep=1).columns == ("1", "predicted_0")
    assert LinearRegressor().fit(frame, target=-1).feature_names_in_ == ("4", "3", "2", "0")
    with pytest.raises(ValueError, match="no column is labelled '-1'"):
        LinearRegressor().fit(frame, target=0, features=[4, -1])


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_the_summary_is_of_the_model_as_it_was_fitted(fit_intercept, tmp_path):
    model = LinearRegressor(fit_intercept=fit_intercept).fit(X, Y)
    expected = model.summary()
    model.set_params(fit_intercept=not fit_intercept, alpha=3).save(tmp_path / "model")
    for each in (model, LinearRegressor.load(tmp_path / "model")):
        pd.testing.assert_frame_equal(each.summary(), expected)
