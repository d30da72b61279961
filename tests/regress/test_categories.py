"""Linear fits of categories, which are never widened, against fits of the same columns widened."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import ElasticNet, Ridge

import mmapmatrix as mm
from mmapmatrix._load.encoder import Encoder
from mmapmatrix._models import coded_statistics, linear
from mmapmatrix._store.store import Store
from mmapmatrix.regress import ElasticNetRegressor, LinearRegressor
from tests.matrices import write_matrix
from tests.regress.peers import Panel, Problem

pytestmark = [
    pytest.mark.filterwarnings("ignore:.* is missing in:mmapmatrix.MatrixWarning"),
    pytest.mark.filterwarnings("ignore:the best alpha:mmapmatrix.MatrixWarning"),
]


@pytest.fixture
def passes(monkeypatch):
    """A list that grows with each pass over the rows."""
    made, real = [], coded_statistics._summarize
    monkeypatch.setattr(coded_statistics, "_summarize", lambda *them, **named: made.append(1) or real(*them, **named))
    return made


def coded(codes):
    return pd.Categorical.from_codes(codes, [f"k{code}" for code in range(max(codes) + 1)])


def widened_fit(frame, model, **arguments):
    """The fit by QR of the inputs that `model` uses, as numbers."""
    wide = pd.get_dummies(frame, prefix_sep="=", dtype=float)
    names = [name for name, value in zip(model.coef_names_, model.coef_, strict=True) if value]
    return LinearRegressor(**model.get_params()).fit(wide, target="y", features=names, **arguments)


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("seed", range(4))
def test_ridge_and_its_folds(seed, fit_intercept, passes):
    panel, alphas = Panel.of(seed), [1e-3, 2, 300]
    model = LinearRegressor(alphas, fit_intercept).fit(panel.frame, **panel.arguments, cv=panel.folds)
    peer = panel.fitted(Ridge(model.alpha_, fit_intercept=fit_intercept))
    np.testing.assert_allclose(model.coef_, peer.coef_, atol=1e-8)
    np.testing.assert_allclose(model.predict(panel.frame), peer.predict(panel.inputs()), atol=1e-8)
    np.testing.assert_allclose(model.mse_path_, panel.errors(lambda it: Ridge(it, fit_intercept=fit_intercept), alphas))
    assert len(passes) == 1


@pytest.mark.parametrize("most_widened", [0, 1000])
@pytest.mark.parametrize(
    ("seed", "l1_ratio", "fit_intercept"), [(0, 1, True), (1, 0.5, False), (3, 0.9, True), (2, 0, True)]
)
def test_the_elastic_net_and_its_folds(seed, l1_ratio, fit_intercept, most_widened, monkeypatch):
    monkeypatch.setattr(linear, "_MOST_WIDENED_CATEGORIES", most_widened)
    panel, alphas = Panel.of(seed), [0.3, 0.01]

    def peer(alpha):
        ridge = Ridge(alpha, fit_intercept=fit_intercept)
        net = ElasticNet(alpha, l1_ratio=l1_ratio, fit_intercept=fit_intercept, tol=1e-12, max_iter=100_000)
        return net if l1_ratio else ridge

    model = ElasticNetRegressor(alphas, l1_ratio, fit_intercept).fit(panel.frame, **panel.arguments, cv=panel.folds)
    expected = panel.fitted(peer(model.alpha_), is_for_mean=True).predict(panel.inputs())
    np.testing.assert_allclose(model.predict(panel.frame), expected, atol=1e-6)
    np.testing.assert_allclose(model.mse_path_, panel.errors(peer, alphas, is_for_mean=True), rtol=1e-3)


@pytest.mark.filterwarnings("ignore:training saw no:mmapmatrix.MatrixWarning")
@pytest.mark.parametrize("standardize", [True, False])
def test_elimination_follows_the_same_automatic_path(standardize, monkeypatch, tmp_path):
    matrix, arguments = Problem.of(15, 300, 3).store(tmp_path / "data.npy")
    arguments["features"], arguments["exclude"] = ["x0", "kind"], None
    dense = ElasticNetRegressor("auto", 0.8, standardize=standardize).fit(matrix, **arguments, cv=2)
    monkeypatch.setattr(linear, "_MOST_WIDENED_CATEGORIES", 0)
    model = ElasticNetRegressor("auto", 0.8, standardize=standardize).fit(matrix, **arguments, cv=2)
    np.testing.assert_allclose(model.alphas_, dense.alphas_)
    np.testing.assert_allclose(model.mse_path_, dense.mse_path_, rtol=1e-3)
    np.testing.assert_allclose(model.coef_, dense.coef_, atol=1e-6)


@pytest.mark.parametrize("model", [LinearRegressor(), LinearRegressor(0.5), ElasticNetRegressor(1e-5, 1)], ids=repr)
def test_a_hundred_thousand_categories(model, tmp_path, configure, monkeypatch):
    configure(fit_batch_cells=1 << 20)
    monkeypatch.setattr(Encoder, "one_hot_tables", {})
    random, count = np.random.default_rng(0), 100_000
    codes, effects = np.arange(3 * count) % count, random.normal(size=count)
    x = random.normal(size=len(codes)) + effects[codes]
    y = 2 * x + 3 * effects[codes] + random.normal(size=len(codes))
    names = {"id": tuple(map(str, range(count)))}
    matrix = write_matrix(tmp_path / "data.npy", np.column_stack([codes, x, y]), ["id", "x", "y"], categories=names)
    residuals = y - model.fit(matrix, target="y").predict(matrix)
    slopes = np.append(np.bincount(codes, residuals), x @ residuals)
    if isinstance(model, LinearRegressor):
        np.testing.assert_allclose(slopes, model.alpha * model.coef_, atol=1e-6)
    else:
        penalty, is_used = model.alpha * len(y), model.coef_ != 0
        np.testing.assert_allclose(slopes[is_used], penalty * np.sign(model.coef_[is_used]), atol=1e-3)
        assert np.abs(slopes[~is_used]).max() <= penalty
    assert abs(residuals.mean()) < 1e-8


def test_predictions_take_no_memory_for_each_category_of_each_row(configure):
    configure(fit_batch_cells=1 << 20)
    frame = pd.DataFrame({"id": coded(np.arange(6000) % 2000), "y": np.arange(6000) % 2000})
    model = LinearRegressor().fit(frame, target="y")
    tracemalloc.start()
    assert model.score(frame) == pytest.approx(1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2_000_000


@pytest.mark.parametrize(("free", "error"), [(10**9, MemoryError), (10**13, ValueError)])
def test_two_large_features_are_refused_before_a_row_is_read(free, error, tmp_path, monkeypatch, configure):
    names = dict.fromkeys(["user", "item"], tuple(map(str, range(20_000))))
    matrix = write_matrix(tmp_path / "data.npy", np.zeros((9, 3)), ["user", "item", "y"], categories=names)
    configure(free_memory=free)
    monkeypatch.setattr(Store, "column_reader", None)
    with pytest.raises(error, match=r"'user' with 20,000 categories and 'item' with 20,000 .*only one.*exclude"):
        LinearRegressor(1).fit(matrix, target="y")


# ---- Accuracy, where products alone would lose it


def hard_frame(kind):
    random, rows = np.random.default_rng(1), 600
    zone, shift, x = random.integers(0, 12, rows), random.integers(0, 3, rows), random.normal(size=rows)
    far = random.normal(size=12)[zone] + random.normal(size=3)[shift]
    numbers = {
        "polynomial": {f"x{power}": (x / 9 + 1) ** power for power in range(1, 8)},
        "within the categories": {"x": x + 1e7 * far},
        "exact target": {"x": x},
        "huge": {"x": x * 1e200},
        "tiny": {"x": x * 1e-200},
        "offset": {"x": x + 1e10},
    }[kind]
    y = x + far + random.normal(size=rows) * (1e-7 if kind == "exact target" else 1)
    return pd.DataFrame({"zone": coded(zone), **numbers, "shift": coded(shift), "y": y, "w": random.random(rows)})


@pytest.mark.parametrize("kind", ["polynomial", "within the categories", "exact target", "huge", "tiny", "offset"])
def test_the_digits_of_qr_are_kept(kind):
    frame = hard_frame(kind)
    model = LinearRegressor().fit(frame, target="y", sample_weight="w", cv=3)
    peer = widened_fit(frame, model, sample_weight="w", cv=3)
    np.testing.assert_allclose(model.summary().dropna()[["coef", "stderr"]], peer.summary()[["coef", "stderr"]], 2e-6)
    np.testing.assert_allclose(model.mse_path_, peer.mse_path_, rtol=2e-6)
    assert model.rank_ == peer.rank_


def test_gaps_in_ill_conditioned_columns(passes):
    frame = hard_frame("within the categories").assign(z=lambda rows: rows["w"].where(rows.index < 400))
    model = LinearRegressor().fit(frame, target="y", exclude="w", cv=3)
    assert len(passes) == 2
    peer = widened_fit(frame, model, cv=3)
    np.testing.assert_allclose(model.coef_[model.coef_ != 0], peer.coef_, rtol=1e-6)
    np.testing.assert_allclose(model.mse_path_, peer.mse_path_, rtol=1e-7)


def test_gaps_in_many_columns_take_their_means():
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(300, 20))).rename(columns=str)
    frame = frame.mask(random.random(frame.shape) < 0.2).assign(c=coded(np.arange(300) % 3), y=random.random(300))
    model = LinearRegressor(1).fit(frame, target="y")
    np.testing.assert_allclose(model.coef_, widened_fit(frame, model).coef_)


@pytest.mark.parametrize("kind", ["nested", "a number of each zone", "a rounded number of each zone", "twice"])
def test_collinear_inputs_get_the_answer_of_least_norm(kind):
    frame = hard_frame("offset").drop(columns="w")
    zone = frame["zone"].cat.codes.to_numpy()
    frame["more"] = {
        "nested": coded(zone // 4),
        "a number of each zone": np.sqrt(zone.astype(float)),
        "a rounded number of each zone": np.sqrt(zone.astype(np.float32)),
        "twice": frame["x"] * 2,
    }[kind]
    with pytest.warns(mm.MatrixWarning, match="collinear") as ours:
        model = LinearRegressor().fit(frame, target="y")
    with pytest.warns(mm.MatrixWarning, match="collinear") as theirs:
        peer = widened_fit(frame, model)
    assert (model.rank_, str(ours[0].message)) == (peer.rank_, str(theirs[0].message))
    np.testing.assert_allclose(model.coef_[model.coef_ != 0], peer.coef_, rtol=1e-6)
    np.testing.assert_allclose(model.stderr_[model.coef_ != 0], peer.stderr_, rtol=1e-6)
    assert np.count_nonzero(model.coef_ == 0) == 2 + (kind == "nested")


def test_constants_get_zero():
    frame = hard_frame("offset").assign(same=0.1, late=np.where(np.arange(600) < 300, np.nan, 0.7), none=np.nan)
    with pytest.warns(mm.MatrixWarning, match="never varies in training: 'same', 'late', 'none'$"):
        model = LinearRegressor().fit(frame, target="y", sample_weight="w")
    np.testing.assert_allclose(model.coef_[model.coef_ != 0], widened_fit(frame, model, sample_weight="w").coef_)


def test_a_column_of_zeros_in_one_fold_gets_no_coefficient_there():
    frame = hard_frame("within the categories").drop(columns=["w", "shift"]).assign(once=np.arange(600) == 2)
    model = LinearRegressor(fit_intercept=False).fit(frame, target="y", cv=3)
    np.testing.assert_allclose(model.mse_path_, widened_fit(frame, model, cv=3).mse_path_, rtol=1e-6)


def test_a_stray_code_is_refused_unless_its_row_has_no_target(tmp_path):
    values = np.array([[0, 1], [1, 3], [2.5, np.nan]])
    matrix = write_matrix(tmp_path / "data.npy", values, ["c", "y"], categories={"c": ("a", "b")})
    model = LinearRegressor().fit(matrix, target="y")
    assert model.coef_.tolist() == pytest.approx([0, 2])
    with pytest.raises(ValueError, match="2.5 in the column 'c' is not one of the codes"):
        model.predict(matrix)
