"""Standard errors, against NIST's certified values and statsmodels."""

import numpy as np
import pytest
from statsmodels.datasets import longley
from statsmodels.regression.linear_model import WLS

import mmapmatrix as mm
from mmapmatrix._models import inference
from mmapmatrix.regress import LinearRegressor, LogisticRegression
from tests.regress.peers import Panel, Problem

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


# ---- Robust and clustered errors


def table_of(peer):
    return np.column_stack([peer.params, peer.bse, peer.tvalues, peer.pvalues, peer.conf_int()])


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("seed", range(4))
def test_all_errors_with_several_categorical_features_are_those_of_statsmodels(seed, fit_intercept, monkeypatch):
    monkeypatch.setattr(inference, "_CHUNK_CELLS", 500)
    panel = Panel.of(seed)
    frame, model = panel.frame, LinearRegressor(0, fit_intercept).fit(panel.frame, **panel.arguments)
    inputs = np.hstack([np.ones((len(frame), int(fit_intercept))), panel.inputs()[:, model.coef_ != 0]])
    used = frame[frame["w"] > 0]
    peer = WLS(used["y"].to_numpy(), inputs[used.index], used["w"])
    np.testing.assert_allclose(model.summary().dropna(), table_of(peer.fit()), rtol=1e-7)
    np.testing.assert_allclose(model.summary(frame).dropna(), table_of(peer.fit(cov_type="HC1", use_t=True)), rtol=1e-7)
    by_day = table_of(peer.fit(cov_type="cluster", cov_kwds={"groups": used["day"]}, use_t=True))
    for groups in ("day", ["day"], frame["day"][::-1], [f"day {day}" for day in frame["day"]]):
        np.testing.assert_allclose(model.summary(frame, groups=groups).dropna(), by_day, rtol=1e-7)


@pytest.mark.filterwarnings("ignore:.* is missing in:mmapmatrix.MatrixWarning")
@pytest.mark.parametrize("seed", [0, 5, 10, 15])
def test_a_loaded_model_of_several_targets_has_robust_errors(seed, tmp_path):
    problem = Problem.of(seed, 300, 4)
    matrix, arguments = problem.store(tmp_path / "data.npy")
    LinearRegressor().fit(matrix, **arguments).save(tmp_path / "model")
    model, (rows, weights) = LinearRegressor.load(tmp_path / "model"), problem.used(np.arange(300))
    inputs = np.hstack([np.ones((300, 1)), problem.inputs(rows, weights)[:, model.coef_[0] != 0]])
    for groups, options in [
        (None, {"cov_type": "HC1"}),
        ("day", {"cov_type": "cluster", "cov_kwds": {"groups": rows // 4}}),
    ]:
        table = model.summary(tmp_path / "data.npy", groups=groups)
        for at, name in enumerate(arguments["target"]):
            peer = WLS(problem.targets[rows, at], inputs[rows], weights).fit(use_t=True, **options)
            np.testing.assert_allclose(table.loc[name].dropna(), table_of(peer), rtol=1e-7)


@pytest.mark.parametrize("shops_a_group", [1, 2])
def test_categories_that_each_lie_within_one_group_have_no_clustered_errors(shops_a_group):
    panel = Panel.of(0)
    model, groups = (
        LinearRegressor().fit(panel.frame, **panel.arguments),
        panel.frame["shop"].cat.codes // shops_a_group,
    )
    inputs = np.hstack([np.ones((400, 1)), panel.inputs()[:, model.coef_ != 0]])
    peer = WLS(panel.frame["y"], inputs).fit(cov_type="cluster", cov_kwds={"groups": groups})
    errors = model.summary(panel.frame, groups=groups).query("coef != 0")["stderr"]
    is_nested = errors.index.str.startswith(("shop=", "(intercept)"))
    assert is_nested.sum() > 10
    np.testing.assert_allclose(errors, np.where(is_nested, np.nan, peer.bse), rtol=1e-7)


def test_robust_errors_of_an_ill_conditioned_polynomial_keep_their_digits():
    random = np.random.default_rng(0)
    x, y = (1 + random.random((300, 1))) ** np.arange(1, 9), random.normal(size=300)
    q, r = np.linalg.qr(np.column_stack([np.ones(300), x]))
    influences = np.linalg.solve(r, q.T) * (y - q @ (q.T @ y))
    model = LinearRegressor().fit(x, y)
    np.testing.assert_allclose(
        model.summary(x, y)["stderr"], np.linalg.norm(influences, axis=1) * (300 / 291) ** 0.5, 1e-5
    )
    np.testing.assert_allclose(model.summary(x, y, groups=np.arange(300))["stderr"], model.summary(x, y)["stderr"])


def test_collinear_features_leave_the_robust_errors_of_the_others():
    x = np.random.default_rng(0).normal(size=(50, 3))
    with pytest.warns(mm.MatrixWarning, match="collinear"):
        errors = LinearRegressor().fit(x[:, [0, 1, 1]], x[:, 2]).summary(x[:, [0, 1, 1]], x[:, 2])["stderr"]
    expected = LinearRegressor().fit(x[:, :2], x[:, 2]).summary(x[:, :2], x[:, 2])["stderr"]["0"]
    np.testing.assert_allclose(errors, [np.nan, expected, np.nan, np.nan])


def test_an_outlier_that_a_fit_explains_fully_leaves_the_robust_errors():
    random = np.random.default_rng(0)
    x = random.normal(size=(300, 1))
    y = (x[:, 0] + random.logistic(size=300) > 0).astype(int)
    y[0], errors = 0, []
    for x[0, 0] in (-1e3, -1e10):
        errors.append(LogisticRegression().fit(x, y).summary(x, y)["stderr"])
    np.testing.assert_allclose(*errors, rtol=1e-5)


def test_the_groups_of_a_dataframe_may_be_its_labels_a_position_or_a_part_of_a_time():
    frame = Panel.of(0).frame[["a", "day", "y"]]
    model = LinearRegressor().fit(frame, target="y", features=["a"])
    expected = model.summary(frame, groups="day")
    timed = frame.assign(at=np.datetime64("2024-01-01") + frame["day"].to_numpy().astype("m8[D]"))
    for table, groups in [(frame.set_index("day"), "day"), (frame, 1), (timed, "at"), (timed, "at.dayofyear")]:
        np.testing.assert_allclose(model.summary(table, groups=groups), expected)
    with pytest.raises(KeyError, match="no column is named 'week'"):
        model.summary(frame, groups="week")


def test_an_exact_fit_has_no_robust_error():
    x = np.random.default_rng(0).normal(size=(50, 2))
    assert LinearRegressor().fit(x, x @ [1, 2]).summary(x, x @ [1, 2])["stderr"].max() < 1e-14


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model, frame: model.summary(groups="day"), r"summary\(matrix, groups="),
        (lambda model, frame: model.summary(frame[:300]), "fitted on 400 rows, and this matrix has 300"),
        (lambda model, frame: model.summary(frame[:0]), "fitted on 400 rows, and this matrix has 0"),
        (lambda model, frame: model.summary(frame.assign(y=frame["a"])), "not the best fit of these rows"),
        (lambda model, frame: model.summary(frame, sample_weight=np.ones(400)), "not the best fit of these rows"),
        (lambda model, frame: model.summary(frame.drop(columns="w")), "weighted by 'w'"),
        (lambda model, frame: model.summary(frame.assign(one=1), groups="one"), "at least two"),
        (lambda model, frame: model.summary(frame.assign(day=frame["day"][1:]), groups="day"), "row 0 is in no group"),
        (lambda model, frame: model.summary(frame, groups=np.arange(3)), "400 rows, but its shape"),
    ],
)
def test_mistakes(call, message):
    panel = Panel.of(1)
    with pytest.raises(ValueError, match=message):
        call(LinearRegressor().fit(panel.frame, **panel.arguments), panel.frame)
