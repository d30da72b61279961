"""More features than rows. test_like_scikit_learn.py has the rest."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Lasso, Ridge

import mmapmatrix as mm
from mmapmatrix._base import machine
from mmapmatrix.regress import ElasticNetRegressor, LinearRegressor
from tests.matrices import write_matrix


@pytest.fixture(autouse=True)
def several_blocks(configure):
    configure(fit_batch_cells=20_000)


def problem(rows=30, width=700):
    random = np.random.default_rng(0)
    x = random.integers(0, 100, (rows, width)).astype(float)
    return x, x[:, [5, -1]] @ [0.3, -0.2] + random.normal(size=rows)


@pytest.mark.parametrize(("dtype", "order"), [("float32", "C"), ("float16", "C"), ("uint8", "C"), ("int64", "F")])
def test_every_dtype_and_kernel_gives_the_same(dtype, order, kernel):
    x, y = problem(29, 701)
    stored = x.astype(dtype, order)
    for rows in (slice(None), slice(None, None, -1)):
        model = LinearRegressor(50).fit(stored[rows], y[rows])
        np.testing.assert_allclose(model.coef_, Ridge(50).fit(x, y).coef_, atol=1e-13)
    tall = LinearRegressor(50).fit(stored.T[:, 1:], x[0])
    np.testing.assert_allclose(tall.coef_, Ridge(50).fit(x.T[:, 1:], x[0]).coef_, atol=1e-13)


def test_more_rows_than_our_own_kernel_takes():
    x, y = problem(510, 520)
    np.testing.assert_allclose(LinearRegressor(1e4).fit(x, y).coef_, Ridge(1e4).fit(x, y).coef_, atol=1e-11)


@pytest.mark.parametrize("name", ["genes.npy", "genes.h5"])
def test_some_rows_of_a_join(name, tmp_path, configure):
    configure(free_memory=50_000)  # so that columns are asked of the disk
    x, y = problem()
    genes = write_matrix(tmp_path / name, x[:, :-1].astype("float32"), compression="gzip" if "h5" in name else None)
    part = genes.join(pd.DataFrame({"age": y, "dose": x[:, -1]})).split(0.8, 0.2)[0]
    rows = part.row_numbers()
    for model, peer in ((LinearRegressor(9), Ridge(9)), (ElasticNetRegressor(2, 1), Lasso(2, tol=1e-12))):
        np.testing.assert_allclose(model.fit(part, target="age").coef_, peer.fit(x[rows], y[rows]).coef_, atol=1e-8)


@pytest.mark.parametrize("model", [LinearRegressor(1), ElasticNetRegressor(5, 1)], ids=["ridge", "lasso"])
def test_memory_is_far_below_the_matrix(model, tmp_path, configure):
    configure(working_set_bytes=1 << 20, fit_batch_cells=100_000, cores=2)
    matrix = write_matrix(tmp_path / "wide.npy", np.column_stack(problem(150, 20_000)))
    model.fit(matrix.select(slice(9), slice(300)), target=-1)  # so that late imports are not counted
    tracemalloc.start()
    model.fit(matrix, target=-1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < matrix.nbytes / 4
    assert model.score(matrix) > 0.9


def test_the_elastic_net_goes_by_columns_where_summaries_would_not_fit(configure):
    x, y = problem(520, 500)
    configure(free_memory=35 << 20)
    np.testing.assert_allclose(
        ElasticNetRegressor(9, 1).fit(x, y).coef_, Lasso(9, tol=1e-12).fit(x, y).coef_, atol=1e-9
    )
    with pytest.raises(MemoryError, match="520 rows and 500 features"):
        ElasticNetRegressor([9, 8], 0).fit(x, y)


def test_a_feature_that_dwarfs_the_rest_costs_no_digits_in_silence(monkeypatch):
    x, y = problem(30, 300)
    fitted = {}
    for scale in (1e6, 1e12):  # so large that the penalty is nothing to it, which makes the two fits alike
        fitted[scale] = x * np.append(scale, np.ones(299))
        fitted[scale] = LinearRegressor(100).fit(fitted[scale], y).coef_[1:]
    np.testing.assert_allclose(fitted[1e12], fitted[1e6], atol=1e-12)
    monkeypatch.setattr(machine, "fits_in_memory", lambda size: False)
    with pytest.warns(mm.MatrixWarning, match="may have only . digits"):
        LinearRegressor(100).fit(x * np.append(1e5, np.ones(299)), y)
    with pytest.raises(ValueError, match="rescale features"):
        LinearRegressor(100).fit(x * np.append(1e12, np.ones(299)), y)


@pytest.mark.parametrize("model", [LinearRegressor(1), ElasticNetRegressor()], ids=["ridge", "net"])
@pytest.mark.parametrize(
    ("row", "value", "message"), [(0, np.inf, "in '640'"), (9, -np.inf, "in '640'"), (9, 1e200, "square")]
)
def test_values_that_cannot_be_fitted(model, row, value, message):
    x, y = problem()
    x[row, 640] = value
    with pytest.raises(ValueError, match=message):
        model.fit(x, y)


def test_a_constant_feature_gets_zero_and_a_warning():
    x, y = problem()
    x[:, 3], x[:, 400] = 0.1, np.nan
    with pytest.warns(mm.MatrixWarning, match="never varies in training: '3', '400'$"):
        assert not LinearRegressor(1).fit(x, y).coef_[[3, 400]].any()
