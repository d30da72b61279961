"""Ridge and the elastic net against scikit-learn, from summaries and from columns."""

import numpy as np
import pytest
from sklearn.linear_model import ElasticNet, ElasticNetCV, Ridge

import mmapmatrix as mm
from mmapmatrix.regress import ElasticNetRegressor, LinearRegressor
from tests.matrices import write_matrix
from tests.regress.peers import Problem

pytestmark = pytest.mark.filterwarnings("ignore:.* is missing in:mmapmatrix.MatrixWarning")

FOLDS = [
    {},
    {"walk_forward": True, "gap": 2},
    {"groups": "day"},
    {"groups": "day", "walk_forward": True},
    {"seed": 1},
]


@pytest.fixture(params=[(90, 6), (40, 70)], ids=["tall", "wide"])
def shape(request, configure):
    configure(
        least_wide_inputs=0,
        fit_batch_cells=600 if request.param[0] > request.param[1] else 1600,
        panel_bytes=14_000,
    )
    configure(working_set_bytes=0)  # so that it takes many passes
    return request.param


def compare(model, make_peer, seed, shape, path, tolerance):
    problem = Problem.of(seed, *shape)
    matrix, arguments = problem.store(path)
    folds, standardize = matrix.folds(3, **FOLDS[seed % len(FOLDS)]), getattr(model, "standardize", False)
    model.fit(matrix, cv=folds, **arguments)
    errors = problem.errors(make_peer, model.alphas_, folds, standardize)
    np.testing.assert_allclose(model.mse_path_, errors, rtol=tolerance)
    assert model.alpha_ == model.alphas_[errors.mean(axis=1).argmin()]
    coefficients, predictions = problem.fitted(make_peer(model.alpha_), np.arange(len(matrix)), standardize)
    np.testing.assert_allclose(model.coef_, coefficients, atol=tolerance)
    np.testing.assert_allclose(model.predict(matrix), predictions, atol=10 * tolerance)
    return coefficients


@pytest.mark.parametrize("seed", range(16))
@pytest.mark.filterwarnings("ignore:the best alpha:mmapmatrix.MatrixWarning")
def test_ridge(seed, shape, tmp_path):
    model = LinearRegressor([30.0, 0.3, 3000.0], fit_intercept=seed % 3 > 0)

    def peer(alpha):
        return Ridge(alpha, fit_intercept=model.fit_intercept, solver="svd")

    compare(model, peer, seed, shape, tmp_path / "data.npy", 1e-8)
    assert model.alphas_.tolist() == model.alpha


@pytest.mark.parametrize("seed", range(16))
@pytest.mark.filterwarnings("ignore:the best alpha:mmapmatrix.MatrixWarning")
def test_the_elastic_net(seed, shape, tmp_path):
    settings = {"l1_ratio": [1, 0.5, 0.9, 0.05, 0][seed * 3 % 16 % 5], "fit_intercept": seed % 3 > 0}
    model = ElasticNetRegressor([0.2, 2, 0.5], standardize=seed % 7 < 3, **settings)

    def peer(alpha):
        return ElasticNet(alpha, tol=1e-11, max_iter=100_000, **settings)

    coefficients = compare(model, peer, seed, shape, tmp_path / ("data.npy", "data.h5")[seed % 5 == 0], 1e-5)
    assert model.alphas_.tolist() == [2, 0.5, 0.2]
    assert ((model.coef_ == 0) == (np.abs(coefficients) < 1e-12)).all()


@pytest.mark.parametrize("seed", [0, 1])
def test_the_automatic_path_is_that_of_scikit_learn(seed, shape):
    problem = Problem.of(seed, *shape)
    x, y, rows = problem.numbers, problem.targets[:, 0], np.arange(shape[0])
    folds = [(rows[rows % 2 != fold], rows[rows % 2 == fold]) for fold in range(2)]
    model = ElasticNetRegressor("auto").fit(x, y, sample_weight=problem.weights, cv=folds)
    peer = ElasticNetCV(cv=folds, tol=1e-10, max_iter=100_000).fit(x, y, sample_weight=problem.weights)
    np.testing.assert_allclose(model.alphas_, peer.alphas_, rtol=1e-10)
    np.testing.assert_allclose(model.mse_path_, peer.mse_path_, rtol=1e-3)
    assert model.alpha_ == pytest.approx(peer.alpha_)
    np.testing.assert_allclose(model.coef_, peer.coef_, atol=1e-6)


@pytest.mark.parametrize("seed", [0, 3, 7])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_with_no_penalty_columns_give_the_model_that_summaries_give(seed, fit_intercept, tmp_path, configure):
    problem, models = Problem.of(seed, 24, 40), []
    problem.numbers[1], problem.numbers[:, 3] = problem.numbers[0], 7.1
    matrix, arguments = problem.store(tmp_path / "data.npy")
    if seed:  # a row that is there twice, and has two targets
        matrix = matrix.select(slice(1, None))
    for least_wide in (0, 1000):
        configure(least_wide_inputs=least_wide)
        with pytest.warns(mm.MatrixWarning, match="are collinear"):
            models.append(LinearRegressor(0, fit_intercept).fit(matrix, cv=2, **arguments))
    np.testing.assert_allclose(models[0].coef_, models[1].coef_, atol=1e-9)
    np.testing.assert_allclose(models[0].mse_path_, models[1].mse_path_, rtol=1e-8)
    assert models[0].rank_ == models[1].rank_
    assert np.isnan(models[0].stderr_).all()


def test_a_fold_keeps_its_digits_far_from_zero_and_across_scales(tmp_path):
    problem = Problem.of(4, 90, 6)
    problem.numbers = problem.numbers.round(2) * 128 // 1
    matrix, arguments = problem.store(tmp_path / "near.npy")
    expected = LinearRegressor([0, 1e-9]).fit(matrix, cv=3, **arguments).mse_path_
    values = np.array(matrix)
    values[:, 0], values[:, 2] = values[:, 0] + 2.0**36, values[:, 2] * 1e14
    far = LinearRegressor([0, 1e-9]).fit(write_matrix(tmp_path / "far.npy", values, matrix.columns), cv=3, **arguments)
    np.testing.assert_allclose(far.mse_path_, expected, rtol=1e-6)
