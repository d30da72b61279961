"""The generalized linear models beside statsmodels and scikit-learn, by each of their methods."""

import numpy as np
import pytest
from sklearn import metrics

from mmapmatrix._models import glm_rows
from mmapmatrix._models.design import CodedEncoder
from mmapmatrix.regress import GLMRegressor, LogisticRegression
from tests.matrices import write_matrix
from tests.regress.glm_peers import CLASSES, POWERS, Case, estimates_of, model_of

pytestmark = [
    pytest.mark.usefixtures("in_a_folder"),
    pytest.mark.filterwarnings("ignore:.* is missing in:mmapmatrix.MatrixWarning"),
    pytest.mark.filterwarnings("ignore:the best alpha:mmapmatrix.MatrixWarning"),
    pytest.mark.filterwarnings("ignore:'C' was deprecated:FutureWarning"),  # scikit-learn before 1.10 has no other way
]
FAMILIES = [*POWERS, *CLASSES]
# Each has two or three of weights, categories, missing values and an exposure, and the first and last none and all.
SEEDS = [0, 3, 6, 9, 12, 15]


@pytest.fixture(params=["in memory", "by passes"])
def tolerance(request, configure):
    configure(fit_batch_cells=2000, fit_sample_cells=1 << 22 if request.param == "in memory" else 1)
    return 1e-7 if request.param == "in memory" else 2e-4


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("family", FAMILIES)
def test_coefficients_and_errors_are_those_of_statsmodels(family, seed, tolerance):
    case = Case.of(family, seed & ~1 if family == "multinomial" else seed, 500, 4)  # MNLogit takes no weights
    matrix, arguments = case.store("data.npy")
    model = model_of(family).fit(matrix, **arguments)
    is_used = np.atleast_2d(model.coef_)[-1] != 0
    assert is_used.sum() == 4 + 2 * (case.problem.codes is not None)
    theirs, places = case.by_statsmodels(is_used), np.append(True, is_used)
    ours, errors = estimates_of(model), model._standard_errors
    if family == "multinomial":
        assert not ours[0].any()
        ours, errors = ours[1:], errors[1:]
    np.testing.assert_allclose(ours[:, places], np.atleast_2d(theirs.params.T), atol=tolerance / 100)
    np.testing.assert_allclose(errors[:, places], np.atleast_2d(theirs.bse.T), rtol=tolerance * 5)
    assert np.isnan(errors[:, ~places]).all()
    if family in POWERS:
        assert model.dispersion_ == pytest.approx(theirs.scale, rel=1e-5)


@pytest.mark.parametrize("seed", [0, 6, 15])
@pytest.mark.parametrize("family", FAMILIES)
def test_a_ridge_path_is_that_of_scikit_learn(family, seed, tolerance):
    case, alphas, standardize = Case.of(family, seed, 400, 3, has_rare_category=True), [0.3, 0.2, 0.1, 0.01], seed > 0
    matrix, arguments = case.store("data.npy")
    folds = matrix.folds(2, groups="day", walk_forward=seed == 6)
    model = model_of(family, alpha=alphas[::-1], standardize=standardize).fit(matrix, cv=folds, **arguments)
    assert model.alphas_.tolist() == alphas
    expected = case.deviance_path(alphas, folds, standardize=standardize)
    np.testing.assert_allclose(model.deviance_path_, expected, rtol=2e-4)
    estimates, predictions = case.by_scikit_learn(model.alpha_, standardize=standardize)
    np.testing.assert_allclose(estimates_of(model), estimates, atol=max(tolerance / 10, 1e-6))
    if family in CLASSES:
        np.testing.assert_allclose(model.predict_proba(matrix), predictions, atol=1e-5)
        np.testing.assert_array_equal(model.predict(matrix), predictions.argmax(axis=1))
    else:
        np.testing.assert_allclose(model.predict(matrix, exposure=case.exposures), predictions, rtol=1e-4)


@pytest.mark.parametrize(("seed", "l1_ratio"), [(0, 1), (7, 0.5)])
@pytest.mark.parametrize("family", CLASSES)
def test_an_elastic_net_path_is_that_of_scikit_learn(family, seed, l1_ratio, tolerance):
    case, alphas = Case.of(family, seed, 300, 4), [0.05, 0.03, 0.01]
    matrix, arguments = case.store("data.npy")
    folds, settings = matrix.folds(2), {"l1_ratio": l1_ratio, "standardize": True}
    model = model_of(family, alpha=alphas, **settings).fit(matrix, cv=folds, **arguments)
    np.testing.assert_allclose(model.deviance_path_, case.deviance_path(alphas, folds, **settings), rtol=1e-3)
    np.testing.assert_allclose(model.coef_, case.by_scikit_learn(model.alpha_, **settings)[0][:, 1:], atol=1e-4)


@pytest.mark.parametrize(("seed", "l1_ratio", "fit_intercept"), [(0, 1, True), (15, 1, True), (14, 0.5, False)])
@pytest.mark.parametrize("family", FAMILIES)
def test_an_elastic_net_is_at_its_minimum(family, seed, l1_ratio, fit_intercept, tolerance):
    case = Case.of(family, seed, 600, 8, has_rare_category=True)
    matrix, arguments = case.store("data.npy")
    model = model_of(family, alpha=0.03, l1_ratio=l1_ratio, standardize=seed > 0, fit_intercept=fit_intercept)
    assert case.violation(model.fit(matrix, **arguments)) < 1e-4
    assert 0 < np.count_nonzero(model.coef_) < model.coef_.size


@pytest.mark.parametrize("family", ["poisson", "binomial"])
def test_the_automatic_path_starts_where_the_first_coefficient_comes_in(family, configure):
    configure(fit_batch_cells=1 << 20)
    matrix, arguments = Case.of(family, 11, 300, 5).store("data.npy")
    model = model_of(family, alpha="auto", l1_ratio=1, standardize=True).fit(matrix, cv=2, **arguments)
    highest, errors = model.alphas_[0], model.deviance_path_.mean(axis=1)
    assert len(model.alphas_) == 100
    assert model.alpha_ == model.alphas_[errors.argmin()] < highest / 3
    for factor, count in (1.001, 0), (0.999, 1):
        assert np.count_nonzero(model.set_params(alpha=highest * factor).fit(matrix, **arguments).coef_) == count


@pytest.mark.parametrize("family", FAMILIES)
def test_the_score_is_that_of_scikit_learn(family):
    case = Case.of(family, 7, 300, 3)
    matrix, arguments = case.store("data.npy")
    model = model_of(family, alpha=0.01).fit(matrix.select(slice(200)), **arguments)
    rows, weights = case.problem.used(np.arange(200, 300))
    given = case.problem.targets[rows, 0], model.predict(matrix)[rows]
    if family in CLASSES:
        expected = metrics.accuracy_score(*given, sample_weight=weights)
    else:
        expected = metrics.d2_tweedie_score(*given, sample_weight=weights, power=POWERS[family])
    assert model.score(matrix.select(slice(200, None)), sample_weight="w") == pytest.approx(expected)


# ---- Wide matrices


@pytest.fixture
def is_wide(configure, monkeypatch):
    configure(least_wide_inputs=10, fit_batch_cells=4000, working_set_bytes=1)
    monkeypatch.delattr(glm_rows, "survey")


@pytest.mark.usefixtures("is_wide")
@pytest.mark.parametrize(("seed", "l1_ratio"), [(0, 1), (15, 1), (9, 0.4), (0, 0), (15, 0)])
@pytest.mark.parametrize("family", FAMILIES)
def test_a_wide_fit_is_at_its_minimum(family, seed, l1_ratio):
    case = Case.of(family, seed, 50, 120)
    matrix, arguments = case.store("data.npy")
    model = model_of(family, alpha=0.03, l1_ratio=l1_ratio, standardize=seed > 0, fit_intercept=seed != 9)
    assert case.violation(model.fit(matrix, **arguments)) < 1e-3
    assert model.coef_.any()


@pytest.mark.usefixtures("is_wide")
def test_a_wide_automatic_path_finds_the_features_in_use(configure):
    configure(fit_batch_cells=1 << 20, working_set_bytes=1 << 20)
    random = np.random.default_rng(0)
    x = random.normal(size=(160, 300))
    model = LogisticRegression("auto", 1).fit(x, random.logistic(size=160) < 4 * x[:, 7] - 4 * x[:, 250], cv=2)
    assert sorted(np.abs(model.coef_[0]).argsort()[-2:]) == [7, 250]
    assert model.deviance_path_.shape == (100, 2)


@pytest.mark.parametrize("l1_ratio", [0, 0.7])
@pytest.mark.parametrize("family", ["tweedie", *CLASSES])
def test_a_wide_path_is_that_of_the_tall_method(family, l1_ratio, configure):
    matrix, arguments = Case.of(family, 15, 40, 45).store("data.npy")
    models = []
    for least in (10, 1000):
        configure(least_wide_inputs=least, fit_batch_cells=1000)
        model = model_of(family, alpha=[0.5, 0.2, 0.1], l1_ratio=l1_ratio, standardize=True)
        models.append(model.fit(matrix, cv=2, **arguments))
    np.testing.assert_allclose(*(model.deviance_path_ for model in models), rtol=3e-3)
    np.testing.assert_allclose(*map(estimates_of, models), atol=1e-5)


# ---- What a fit costs


@pytest.fixture
def rows_read(monkeypatch):
    counts, read = [], CodedEncoder.read
    monkeypatch.setattr(CodedEncoder, "read", lambda self, run: counts.append(len(run)) or read(self, run))
    return counts


@pytest.mark.parametrize("intercept", [0, -5])
@pytest.mark.parametrize("is_sorted", [False, True])
def test_a_logistic_fit_reads_its_rows_a_few_times(intercept, is_sorted, rows_read, configure):
    configure(fit_batch_cells=1 << 16, fit_sample_cells=40_000)
    random = np.random.default_rng(0)
    x = random.normal(size=(60_000, 10)) + random.normal(size=(60_000, 1))
    y = random.logistic(size=len(x)) < x @ random.normal(0, 0.4, 10) + intercept
    order = np.argsort(y) if is_sorted else slice(None)
    model = LogisticRegression().fit(write_matrix("data.npy", np.column_stack([x, y])[order]), target=-1)
    assert sum(rows_read) <= 6 * len(x)
    misses = model.predict_proba(x)[:, 1] - y
    np.testing.assert_allclose(misses @ x / len(x), 0, atol=1e-7)


def test_a_path_takes_many_alphas_in_each_pass(rows_read, configure):
    configure(fit_batch_cells=1 << 16, fit_sample_cells=2000)
    matrix, arguments = Case.of("binomial", 0, 3000, 5).store("data.npy")
    model = LogisticRegression("auto", 1, standardize=True).fit(matrix, cv=2, **arguments)
    assert len(model.alphas_) == 100
    assert sum(rows_read) <= 50 * len(matrix)


def test_very_many_categories_are_not_widened(configure):
    configure(fit_batch_cells=1 << 20)
    random, count = np.random.default_rng(0), 20_000
    codes = np.arange(3 * count) % count
    counts = 1 + random.poisson(random.uniform(1, 9, count)[codes])
    texts = {"shop": [f"s{code}" for code in range(count)]}
    matrix = write_matrix("data.npy", np.column_stack([codes, counts]) * 1.0, ["shop", "n"], categories=texts)
    expected = (np.bincount(codes, counts) / 3)[codes]
    np.testing.assert_allclose(GLMRegressor("poisson").fit(matrix, target="n").predict(matrix), expected, rtol=1e-6)
