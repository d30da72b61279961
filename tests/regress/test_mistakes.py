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


@pytest.mark.parametrize(
    ("model", "scales", "unit"),
    [
        (ElasticNetRegressor("auto"), 1, 1e5),
        (ElasticNetRegressor("auto", standardize=True), 1, 1e7),
        (ElasticNetRegressor("auto", 1), [1, 1, 1e6], 1),
        (LinearRegressor([1e8, 1e7, 1e9]), 1, 1),
    ],
)
@pytest.mark.filterwarnings("ignore:the best alpha")
def test_a_path_that_ends_too_soon_says_what_works(model, scales, unit):
    x = np.random.default_rng(1).normal(size=(500, 3))
    x, y = x * scales, (x @ [1, 2, 3] + np.random.default_rng(2).normal(size=500)) * unit
    with pytest.warns(mm.MatrixWarning, match="is the smallest that was tried") as caught:
        assert model.fit(x, y).score(x, y) < 0.7
    advice = str(caught[0].message)
    assert model.set_params(alpha=json.loads(re.search(r"\[.*\]", advice)[0])).fit(x, y).score(x, y) > 0.9
    if isinstance(model, ElasticNetRegressor):
        assert "l1_ratio=1 and standardize=True" in advice
        assert model.set_params(alpha="auto", l1_ratio=1, standardize=True).fit(x, y).score(x, y) > 0.9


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
        with pytest.warns(mm.MatrixWarning, match="matched by position"):
            np.testing.assert_allclose(errors(table, folds), errors(matrix, folds))


@pytest.mark.parametrize("y", [FRAME.y, FRAME.y * 2, FRAME[["y"]], Y, Y.astype("float32")])
def test_the_column_that_y_came_from_is_no_feature(matrix, y):
    expected = LinearRegressor().fit(X, np.asarray(y)).coef_
    for table in (matrix, FRAME):
        with pytest.warns(mm.MatrixWarning, match="name or the values of 'y', left out"):
            np.testing.assert_allclose(LinearRegressor().fit(table, y, exclude="t").coef_, expected)
        assert LinearRegressor().fit(table, y, exclude="y").feature_names_in_ == tuple("abct")
        assert LinearRegressor().fit(table, y, features=["y"]).feature_names_in_ == ("y",)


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
    assert model.predict(frame, out=tmp_path / "out.npy", keep=1).columns == ("1", "0")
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
