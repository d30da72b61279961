import subprocess
import sys
import tracemalloc
from fractions import Fraction

import numpy as np
import pytest
from sklearn.linear_model import LinearRegression, Ridge

import mmapmatrix as mm
from mmapmatrix._load.encoder import Encoder
from mmapmatrix._models import algebra, statistics
from mmapmatrix._store.store import Store
from mmapmatrix.regress import LinearRegressor
from tests.matrices import write_matrix


@pytest.fixture
def stored(tmp_path):
    return lambda *columns, **more: write_matrix(tmp_path / "data.npy", np.column_stack(columns), **more)


def problem(rows=1000, width=4):
    random = np.random.default_rng(0)
    x = random.normal(3, np.arange(1, width + 1), (rows, width))
    return x, x @ random.normal(size=width) + 7 + random.normal(size=rows)


def exact_solution(x, y):
    """The intercept and coefficients from the normal equations, in rational arithmetic."""
    table = np.vectorize(Fraction, otypes=[object])(np.column_stack([np.ones(len(x)), x, y]))
    system = table[:, :-1].T @ table
    for at in range(len(system)):
        pivot = system[at] / system[at, at]
        system = system - np.outer(system[:, at], pivot)
        system[at] = pivot
    return system[:, -1].astype(float)


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("alpha", [0, 300.0])
@pytest.mark.parametrize("dtype", ["float64", "float32", "float16", "int16"])
def test_agrees_with_scikit_learn(stored, dtype, alpha, fit_intercept):
    x, y = (values.astype(dtype) for values in problem())
    matrix = stored(x[:, :2], y, x[:, 2:])
    model = LinearRegressor(alpha, fit_intercept).fit(matrix, target=2)
    x, y = x.astype(float), y.astype(float)
    peer = Ridge(alpha, fit_intercept=fit_intercept, solver="svd").fit(x, y)
    np.testing.assert_allclose(model.coef_, peer.coef_, rtol=1e-10)
    assert model.intercept_ == pytest.approx(peer.intercept_, rel=1e-10)
    np.testing.assert_allclose(model.predict(matrix), peer.predict(x), atol=1e-10)
    assert model.score(matrix) == pytest.approx(peer.score(x, y), rel=1e-10)
    assert (model.feature_names_in_, model.rank_) == (("0", "1", "3", "4"), 4)


def test_several_targets_and_chosen_features_of_a_view(stored):
    x, y = problem()
    view = stored(x, y, columns=list("abcdy")).select(slice(None, None, -3))
    model = LinearRegressor().fit(view, target=["y", 0], features=["d", 1])
    inputs, targets = view[["d", "b"]], view[["y", "a"]]
    peer = LinearRegression().fit(inputs, targets)
    np.testing.assert_allclose(model.coef_, peer.coef_)
    np.testing.assert_allclose(model.intercept_, peer.intercept_)
    np.testing.assert_allclose(model.predict(view), peer.predict(inputs))
    assert model.score(view) == pytest.approx(peer.score(inputs, targets))
    assert LinearRegressor().fit(view, target=["y"]).predict(view).shape == (len(view), 1)


@pytest.mark.parametrize("order", ["sorted", "shuffled"])
def test_an_ill_conditioned_polynomial_keeps_the_digits_of_qr(stored, order):
    random = np.random.default_rng(1)
    t = np.sort(random.uniform(3, 9, 300)) if order == "sorted" else random.uniform(3, 9, 300)
    x, y = t[:, np.newaxis] ** np.arange(1, 9), np.sin(t) + random.normal(0, 0.01, 300)
    model = LinearRegressor().fit(stored(x, y), target=-1)
    np.testing.assert_allclose([model.intercept_, *model.coef_], exact_solution(x, y), rtol=1e-6)


@pytest.mark.parametrize("closeness", [1, 0.1, 0.03, 1e-3, 1e-5])
def test_is_accurate_on_both_sides_of_the_fast_route(stored, closeness):
    x, _ = problem(300, 3)
    x[:, 1] = x[:, 0] + closeness * x[:, 1]
    y = x @ [1, 2, 3] + 4
    model = LinearRegressor().fit(stored(x, y), target=-1)
    np.testing.assert_allclose(model.coef_, exact_solution(x, y)[1:], rtol=1e-12 + 1e-14 / closeness)


def test_a_long_block_is_factored_in_pieces():
    block = np.column_stack(problem(5000))
    root = algebra.r_factor_by_qr(block, 4)
    np.testing.assert_allclose(np.abs(root), np.abs(np.linalg.qr(block, mode="r")), rtol=1e-10)


def test_well_conditioned_blocks_take_the_fast_route():
    x, y = problem()
    block = np.column_stack([np.ones(len(x)), x - 3, np.zeros(len(x)), y])
    root = algebra.r_factor_by_cholesky(block.T @ block, 6, lambda mask: not block[:, mask].any())
    np.testing.assert_allclose(root.T @ root, block.T @ block, atol=1e-8)
    block[:, 2] = block[:, 1] + 1e-4 * block[:, 2]
    assert algebra.r_factor_by_cholesky(block.T @ block, 6, lambda mask: True) is None


@pytest.mark.parametrize(("scale", "offset"), [(1e-170, 0), (1e170, 0), (1, 1e11)])
def test_extreme_scales_and_offsets(stored, scale, offset):
    x, y = problem(300, 3)
    x[:, 0] = x[:, 0] * scale + offset
    model = LinearRegressor().fit(stored(x, y), target=-1)
    np.testing.assert_allclose([model.intercept_, *model.coef_], exact_solution(x, y), rtol=1e-10)


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_collinear_columns_get_a_small_answer_and_a_warning(stored, dtype):
    x, y = problem()
    values = np.column_stack([x, 1e6 * (x[:, 0] + x[:, 1]), y]).astype(dtype)
    matrix = stored(values, columns=["a", "b", "c", "d", "sum", "y"])
    with pytest.warns(mm.MatrixWarning, match="^'a', 'b', 'sum' are collinear"):
        model = LinearRegressor().fit(matrix, target="y")
    assert model.rank_ == 4
    assert np.abs(model.coef_).max() < 3
    np.testing.assert_allclose(model.predict(matrix), LinearRegression().fit(x, y).predict(x), atol=1e-4)
    assert LinearRegressor(alpha=1).fit(matrix, target="y").score(matrix) > 0.5  # and no warning


def test_a_constant_column_gets_zero(stored):
    x, y = problem()
    with pytest.warns(mm.MatrixWarning, match="never varies in training: '0', '1'"):
        model = LinearRegressor().fit(stored(np.full((1000, 2), [0.1, np.nan]), x, y), target=-1)
    np.testing.assert_allclose(model.coef_, [0, 0, *LinearRegression().fit(x, y).coef_])


@pytest.mark.parametrize("rows", [1, 3])
def test_fewer_rows_than_features(stored, rows):
    x, y = problem(rows, 6)
    with pytest.warns(mm.MatrixWarning):
        model = LinearRegressor().fit(matrix := stored(x, y), target=-1)
    np.testing.assert_allclose(model.predict(matrix), y)
    assert model.rank_ == rows - 1


def test_missing_targets_are_left_out_and_missing_features_take_the_training_mean(stored):
    x, y = problem()
    x[700::7, 1], y[x[:, 1] > 5] = np.nan, np.nan
    kept = ~np.isnan(y)
    filled = np.where(np.isnan(x), np.nanmean(x[kept], axis=0), x)
    peer = LinearRegression().fit(filled[kept], y[kept])
    matrix = stored(x, y)
    with pytest.warns(mm.MatrixWarning, match=f"'4' is missing in {(~kept).sum()} of 1,000 rows"):
        model = LinearRegressor().fit(matrix, target=-1)
    assert (model.n_samples_seen_, model.n_samples_skipped_) == (kept.sum(), (~kept).sum())
    np.testing.assert_allclose(model.predict(matrix), peer.predict(filled))
    with pytest.warns(mm.MatrixWarning, match="left out of the score"):
        assert model.score(matrix) == pytest.approx(peer.score(filled[kept], y[kept]))


@pytest.mark.parametrize(("has_missing", "is_view", "passes"), [(0, 0, 1), (0, 1, 1), (1, 0, 1), (1, 1, 2)])
def test_reads_the_rows_again_only_for_means_that_are_not_stored(stored, monkeypatch, has_missing, is_view, passes):
    x, y = problem()
    x[500::9, 0] = np.nan if has_missing else 0
    matrix, read, real = stored(x, y).select(slice(is_view, None)), [], Encoder.read
    monkeypatch.setattr(Encoder, "read", lambda self, rows: read.append(len(rows)) or real(self, rows))
    model = LinearRegressor().fit(matrix, target=-1)
    assert sum(read) == passes * len(matrix)
    x, y = x[is_view:], y[is_view:]
    peer = LinearRegression().fit(np.where(np.isnan(x), np.nanmean(x, axis=0), x), y)
    np.testing.assert_allclose(model.coef_, peer.coef_)


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("alpha", [0, 50.0])
def test_categories_are_one_hot(stored, alpha, fit_intercept):
    x, y = problem()
    codes = np.random.default_rng(2).integers(0, 3, (1000, 2)).astype(float)
    y += np.array([5, -9, 2])[codes[:, 0].astype(int)]
    codes[::11, 0] = np.nan
    one_hot = np.hstack([np.where(np.isnan(code), np.nan, code == range(3)) for code in np.hsplit(codes, 2)])
    inputs = np.hstack([np.where(np.isnan(one_hot), np.nanmean(one_hot, axis=0), one_hot), x])
    matrix = stored(codes, x, y, categories={"0": ("u", "v", "w", "zero rows"), "1": ("p", "q", "r")})
    model = LinearRegressor(alpha, fit_intercept).fit(matrix, target=-1)
    peer = Ridge(alpha or 1e-7, fit_intercept=fit_intercept).fit(inputs, y)
    np.testing.assert_allclose(model.predict(matrix), peer.predict(inputs), atol=1e-5)
    assert model.coef_names_[2:8] == ("0=w", "0=(unused 3)", "1=p", "1=q", "1=r", "2")


def test_categories_take_the_fast_route(stored, monkeypatch, configure):
    configure(fit_batch_cells=1 << 20)
    monkeypatch.setattr(statistics, "r_factor_by_qr", None)
    x, y = problem()
    codes = np.arange(1000) % 3
    model = LinearRegressor(5).fit(stored(codes, x, y, categories={"0": ("u", "v", "w")}), target=-1)
    np.testing.assert_allclose(model.coef_, Ridge(5).fit(np.hstack([np.eye(3)[codes], x]), y).coef_)


def test_memory_does_not_grow_with_the_rows(stored):
    matrix = stored(*problem(100_000))
    LinearRegressor().fit(matrix.select(slice(1000)), target=-1)  # so that late imports are not counted
    tracemalloc.start()
    LinearRegressor().fit(matrix, target=-1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < matrix.nbytes / 4


def test_too_many_features_are_refused_with_the_way_out(monkeypatch):
    monkeypatch.setattr(Store, "column_reader", None)  # before any row is read
    with pytest.raises(MemoryError, match=r"199,999 features needs .* TB.*features.*MLPRegressor"):
        LinearRegressor().fit(np.broadcast_to(np.uint8(0), (150_000, 200_000)), target=0)


@pytest.mark.parametrize("alpha", [-1, np.nan, np.inf])
def test_a_bad_alpha(stored, alpha):
    with pytest.raises(ValueError, match="alpha"):
        LinearRegressor(alpha).fit(stored(*problem()), target=0)


def test_needs_neither_torch_nor_pandas():
    code = "import sys, mmapmatrix.regress; assert not {'torch', 'pandas', 'scipy'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
