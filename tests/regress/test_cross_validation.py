"""What `cv` takes, and that it costs one pass."""

import numpy as np
import pytest
from sklearn.linear_model import Ridge
from sklearn.model_selection import KFold, ShuffleSplit, cross_val_score

import mmapmatrix as mm
from mmapmatrix._load.encoder import Encoder
from mmapmatrix._models import solvers
from mmapmatrix.regress import ElasticNetRegressor, LinearRegressor
from tests.matrices import write_matrix


@pytest.fixture
def matrix(tmp_path):
    x = np.random.default_rng(0).normal(size=(900, 4))
    x[:, 3] += x[:, :3] @ [1, 2, 0]
    return write_matrix(tmp_path / "data.npy", np.column_stack([np.arange(900) // 10, x]), list("gabcy"))


def errors(matrix, cv):
    return LinearRegressor(3.0).fit(matrix, target="y", exclude="g", cv=cv).mse_path_[0]


def expected(matrix, cv):
    x, y = matrix[["a", "b", "c"]], matrix["y"]
    return -cross_val_score(Ridge(3.0), x, y, cv=cv, scoring="neg_mean_squared_error")


@pytest.mark.parametrize("folds", [{}, {"groups": "g"}, {"walk_forward": True, "gap": 7}])
def test_every_alpha_fold_and_fill_comes_from_one_pass(matrix, folds, monkeypatch, tmp_path):
    values = np.array(matrix)
    values[::7, 1] = np.nan
    matrix, read, real = write_matrix(tmp_path / "gaps.npy", values, matrix.columns), [], Encoder.read
    monkeypatch.setattr(Encoder, "read", lambda self, rows: read.append(len(rows)) or real(self, rows))
    model = ElasticNetRegressor("auto").fit(matrix, target="y", cv=matrix.folds(4, **folds))
    assert (sum(read), model.mse_path_.shape) == (900, (100, 4))


def test_a_count_is_that_many_of_the_matrix_folds(matrix):
    np.testing.assert_array_equal(errors(matrix, 3), errors(matrix, matrix.folds(3)))
    np.testing.assert_allclose(errors(matrix, list(matrix.folds(3))[1:]), errors(matrix, 3)[1:])
    with pytest.warns(mm.MatrixWarning, match="is the smallest"):
        assert LinearRegressor([1, 2]).fit(matrix, target="y").mse_path_.shape == (2, 5)
    assert LinearRegressor(1).fit(matrix, target="y").mse_path_.shape == (1, 0)


@pytest.mark.parametrize("splitter", [KFold(11), ShuffleSplit(3, test_size=0.2, train_size=0.5, random_state=0)])
def test_splitters_of_scikit_learn(matrix, splitter):
    np.testing.assert_allclose(errors(matrix, splitter), expected(matrix, splitter))


def test_pairs_of_views_of_shuffled_rows(matrix):
    order = np.random.default_rng(1).permutation(900)
    view = matrix.select(order)
    for pairs in ([view.split(0.7, 0.3)], view.folds(3, walk_forward=True)):
        positions = [[np.argsort(order)[side.row_numbers()] for side in pair] for pair in pairs]
        np.testing.assert_allclose(errors(view, pairs), expected(view, positions))


def test_folds_that_cannot_be_used(matrix):
    first, second = matrix.split(0.5, 0.5)
    for cv, error, message in [
        (1, ValueError, "cv is at least 2"),
        ("5", TypeError, "number of folds"),
        ([], ValueError, "no folds"),
        (first.split(0.5, 0.5), TypeError, "single pair in a list"),
        (matrix.folds(), ValueError, "folds of 900 rows, which are not the 450"),
        (second.folds(), ValueError, "folds of other rows than are being fitted"),
        ([(first, second)], ValueError, "rows that the matrix lacks"),
        ([([0, 0, 1], [2])], ValueError, "a row twice"),
        ([([0, 1], [450])], IndexError, "out of range"),
        ([([0, 1], [2]), ([0, 1], [])], ValueError, "fold 1 has no row to validate on"),
    ]:
        with pytest.raises(error, match=message):
            errors(first, cv)


@pytest.mark.parametrize(
    "settings",
    [{"alpha": 0}, {"alpha": "best"}, {"alpha": []}, {"l1_ratio": 2}, {"alpha": "auto", "l1_ratio": 0}],
)
def test_bad_settings_of_the_elastic_net(matrix, settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        ElasticNetRegressor(**settings).fit(matrix, target="y")


def test_nearly_collinear_features_reach_the_minimum(kernel):
    """Plain descent would take millions of sweeps. At the minimum, each slope in use equals the penalty."""
    t = np.linspace(1, 2, 200)
    x, y = t[:, np.newaxis] ** np.arange(1, 9), np.sin(9 * t)
    model = ElasticNetRegressor(1e-7, l1_ratio=1).fit(x, y)
    slopes, is_used = (x - x.mean(axis=0)).T @ (y - model.predict(x)) / len(y), model.coef_ != 0
    np.testing.assert_allclose(
        slopes[is_used], 1e-7 * np.sign(model.coef_[is_used]), rtol=1e-2
    )  # rounding is 0.2% of it
    assert 3 < is_used.sum() < 8
    assert np.abs(slopes[~is_used]).max() < 1e-7


@pytest.mark.slow
def test_a_lasso_that_uses_nearly_a_column_for_each_row_reaches_its_minimum():
    random = np.random.default_rng(0)
    x, y = random.normal(size=(900, 3000)) + random.normal(size=(900, 1)), random.normal(size=900)
    model = ElasticNetRegressor(1e-3, l1_ratio=1).fit(x, y)
    slopes, is_used = (y - model.predict(x)) @ x / len(y), model.coef_ != 0
    assert is_used.sum() > 800
    np.testing.assert_allclose(slopes[is_used], 1e-3 * np.sign(model.coef_[is_used]), rtol=1e-3)
    assert np.abs(slopes[~is_used]).max() < 1.001e-3


def test_descent_that_ends_far_from_the_minimum_is_refused(monkeypatch):
    monkeypatch.setattr(solvers, "_MOST_SWEEPS", 1)
    monkeypatch.setitem(vars(solvers.FOR_THE_MODEL), "spare_work", 0)
    monkeypatch.setitem(vars(solvers.FOR_THE_MODEL), "least_patience", 0)
    x = np.random.default_rng(0).normal(size=(300, 100))
    with pytest.raises(ValueError, match="did not converge, so coef_ is inexact: at alpha=0.001 the duality gap"):
        ElasticNetRegressor(1e-3).fit(x, x.sum(axis=1))
