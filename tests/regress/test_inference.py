"""Standard errors, against NIST's certified values and statsmodels."""

import numpy as np
import pytest
from statsmodels.datasets import longley
from statsmodels.regression.linear_model import WLS

import mmapmatrix as mm
from mmapmatrix.regress import LinearRegressor
from tests.regress.peers import Problem

# From NIST's Statistical Reference Datasets, with the intercept first.
LONGLEY = [890420.383607373, 84.9149257747669, 0.0334910077722432, 0.488399681651699]
LONGLEY += [0.214274163161675, 0.226073200069370, 455.478499142212]


def test_the_certified_values_of_nist():
    data = longley.load_pandas()
    np.testing.assert_allclose(LinearRegressor().fit(data.exog, data.endog).summary()["stderr"], LONGLEY, rtol=1e-11)
    through_zero = LinearRegressor(fit_intercept=False).fit(np.c_[60:71], np.r_[130:141])
    np.testing.assert_allclose(through_zero.stderr_, [0.0165289256198347], rtol=1e-12)
    powers = np.c_[0:21] ** np.arange(1, 6)
    assert LinearRegressor().fit(powers, 1 + powers.sum(axis=1)).stderr_.max() < 1e-8


@pytest.mark.filterwarnings("ignore:.* is missing in:mmapmatrix.MatrixWarning")
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("seed", [0, 1, 10, 15])
def test_the_summary_is_that_of_statsmodels(seed, fit_intercept, tmp_path):
    problem = Problem.of(seed, 700, 4)
    matrix, arguments = problem.store(tmp_path / "data.npy")
    LinearRegressor(0, fit_intercept).fit(matrix, **arguments).save(tmp_path / "model")
    model = LinearRegressor.load(tmp_path / "model")
    rows, weights = problem.used(np.arange(700))
    is_used = model.coef_[0] != 0  # not the reference category, nor an absent one
    assert (np.isnan(model.stderr_) == ~is_used).all()
    inputs = np.hstack([np.ones((700, int(fit_intercept))), problem.inputs(rows, weights)[:, is_used]])
    for at, name in enumerate(arguments["target"]):
        peer = WLS(problem.targets[rows, at], inputs[rows], weights).fit()
        expected = np.column_stack([peer.params, peer.bse, peer.tvalues, peer.pvalues, peer.conf_int()])
        np.testing.assert_allclose(model.summary().loc[name].dropna(), expected, rtol=1e-7)


def test_a_near_perfect_fit_keeps_the_digits_of_its_errors():
    x = np.random.default_rng(0).normal(size=(500, 3))
    noisy, exact = (LinearRegressor().fit(x[:, :2], x @ [1, 2, noise]) for noise in (1, 1e-8))
    np.testing.assert_allclose(exact.stderr_, noisy.stderr_ * 1e-8, rtol=1e-6)


def test_only_collinear_features_lose_their_errors():
    x = np.random.default_rng(0).normal(size=(50, 3))
    with pytest.warns(mm.MatrixWarning, match="collinear"):
        errors = LinearRegressor().fit(x[:, [0, 1, 1]], x[:, 2]).stderr_
    np.testing.assert_allclose(errors, [LinearRegressor().fit(x[:, :2], x[:, 2]).stderr_[0], np.nan, np.nan])


def test_a_penalty_leaves_none():
    model = LinearRegressor().fit(np.c_[0:5], np.r_[0:5] ** 2)
    assert list(model.summary().index) == ["(intercept)", "0"]
    model.set_params(alpha=1).fit(np.c_[0:5], np.r_[0:5] ** 2)
    assert not hasattr(model, "stderr_")
    with pytest.raises(ValueError, match="fit with alpha=0"):
        model.summary()
