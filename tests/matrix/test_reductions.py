"""Reductions and @ have NumPy's meanings, and other libraries still take a Matrix as an array."""

import warnings

import dask.array as da
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import xgboost
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from sklearn.linear_model import Ridge
from sklearn.preprocessing import StandardScaler

import mmapmatrix as mm
from mmapmatrix._base.configuration import Config
from mmapmatrix._view.view import View
from tests.matrices import write_matrix

VALUES = np.random.default_rng(0).normal(50, 20, (203, 23)).clip(0, 120)
NAMES = [f"{nan}{name}" for name in ("sum", "mean", "var", "std", "min", "max") for nan in ("", "nan")]


@pytest.fixture(autouse=True)
def short_runs(configure):
    configure(scan_bytes=3000)


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64", "int8", "uint64", "bool", "complex64"])
def test_they_agree_with_numpy_in_float64(tmp_path, kernel, dtype):
    values = (VALUES > 50) if dtype == "bool" else VALUES.astype(dtype)
    if values.dtype.kind == "f":
        values[::7, 1] = values[:, 2] = np.nan
        values[5, 3], values[9, 4], values[100, 4] = np.inf, np.inf, -np.inf
    np.save(tmp_path / "x.npy", values)
    whole = mm.open(tmp_path / "x.npy")
    for rows, columns in [(slice(None), slice(None)), (slice(None, None, -2), [0, 6, 5]), (slice(9), [0, 1])]:
        matrix, wide = (
            whole.select(rows, columns),
            values[rows][:, columns].astype(np.result_type(dtype, "f8")),
        )
        for name in NAMES:
            for axis in (None, 0, -1, (0, 1)):
                with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
                    found, expected = (getattr(np, name)(it, axis=axis, keepdims=axis == 0) for it in (matrix, wide))
                assert np.shape(found) == np.shape(expected)
                assert_allclose(found, expected, rtol=1e-11, err_msg=f"{name} {axis}")
        for weights in (VALUES[0, : wide.shape[1]], VALUES[:2, : wide.shape[1]].T, [1] * wide.shape[1]):
            with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
                assert_allclose(matrix @ weights, wide @ weights, rtol=1e-12)


def test_a_long_float32_column_does_not_drift(tmp_path, configure):
    configure(**Config()._asdict())
    np.save(tmp_path / "x.npy", np.full((3_000_000, 2), 1013.25, "float32"))
    assert np.mean(mm.open(tmp_path / "x.npy"), axis=0).tolist() == [1013.25, 1013.25]


def test_numpy_s_further_arguments(tmp_path):
    matrix, out = write_matrix(tmp_path / "x.npy", VALUES), np.empty(23)
    assert_allclose(matrix.std(0, ddof=1), VALUES.std(0, ddof=1))
    assert_allclose(np.nanvar(matrix, 1, ddof=2), VALUES.var(1, ddof=2))
    assert np.max(matrix, 0, out) is out
    assert_array_equal(out, VALUES.max(0))
    assert matrix.mean(dtype="float32").dtype == np.float32
    assert_allclose(np.sum(matrix, where=VALUES > 50), VALUES[VALUES > 50].sum())
    assert matrix.select([]).sum(axis=0).tolist() == [0] * 23
    with pytest.raises(ValueError, match="zero-size"):
        matrix.select([]).min()
    with pytest.raises(np.exceptions.AxisError):
        matrix.sum(2)
    with pytest.raises(ValueError, match="a row for each of the 23 columns"):
        matrix @ [1, 2]


def test_integers_are_exact_or_refused(tmp_path):
    matrix = write_matrix(tmp_path / "x.npy", np.int64([[2**62 + 1, 2**62], [2, 2**62]]))
    assert matrix.select(columns=[0]).sum() == 2**62 + 3
    assert matrix.max(axis=0).tolist() == [2**62 + 1, 2**62]
    for axis in (None, 0, 1):
        with pytest.raises(OverflowError, match="float64"):
            matrix.sum(axis)
    with pytest.raises(OverflowError, match="float"):
        matrix @ [2, 2]


def test_other_functions_and_libraries_take_it_as_an_array(tmp_path, monkeypatch):
    matrix, target = write_matrix(tmp_path / "x.npy", VALUES), VALUES[:, 0]
    assert_array_equal(np.median(matrix, axis=0), np.median(VALUES, axis=0))
    assert_array_equal(np.concatenate([matrix, VALUES, matrix]), np.tile(VALUES, (3, 1)))
    assert_array_equal(np.concatenate([matrix, da.from_array(VALUES)]).compute(), np.tile(VALUES, (2, 1)))
    assert_allclose(VALUES.T @ matrix, VALUES.T @ VALUES)
    assert_array_equal(pd.DataFrame(matrix), VALUES)
    assert_allclose(da.from_array(matrix, chunks=50).std(axis=0).compute(), VALUES.std(axis=0))
    assert_allclose(StandardScaler().fit_transform(matrix), StandardScaler().fit_transform(VALUES))
    for model in (Ridge(), xgboost.XGBRegressor(n_estimators=2, n_jobs=1)):
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # XGBoost does not know our type
            assert_allclose(model.fit(matrix, target).predict(matrix), model.fit(VALUES, target).predict(VALUES))
    monkeypatch.delattr(View, "read")
    assert (np.shape(matrix), np.ndim(matrix), np.size(matrix)) == ((203, 23), 2, 203 * 23)


@pytest.fixture
def frame():
    kinds = pd.Categorical(["b", None, "a"] * 200, ["b", "unused", "a"])
    times = pd.date_range("2024-01-01", periods=600, freq="h", name="time")
    return pd.DataFrame({"x": np.float32([1.5, np.nan, 3] * 200), "kind": kinds}, times)


@pytest.fixture
def stored(frame, tmp_path):
    with mm.create(tmp_path / "frame.npy") as writer:
        writer.append(frame)
    return mm.open(tmp_path / "frame.npy")


def test_a_frame_comes_back_as_it_went_in(frame, stored):
    assert_frame_equal(stored.to_pandas(), frame, check_freq=False)
    table = pa.table(stored)
    assert (table.column_names, table["x"].null_count) == (["time", "x", "kind"], 200)
    assert_frame_equal(table.to_pandas(), frame, check_freq=False)
    assert pa.table(stored.select([])).shape == (0, 3)


def test_the_arrow_stream_is_lazy(stored, monkeypatch):
    monkeypatch.delattr(View, "read")
    reader = pa.RecordBatchReader.from_stream(stored)
    assert reader.schema.names == ["time", "x", "kind"]
    with pytest.raises(pa.ArrowException, match="read"):
        reader.read_next_batch()


def test_to_numpy_gives_an_array_of_one_s_own(stored):
    values = stored.to_numpy()
    values[0] = 9
    assert stored[0].tolist() == [1.5, 0]
    with pytest.raises(ValueError, match="row 0, column 'x': 1.5 is not a whole number"):
        stored.to_numpy("int32")


@pytest.mark.parametrize("method", ["to_numpy", "to_pandas"])
def test_what_cannot_fit_is_refused_first(tmp_path, monkeypatch, configure, method):
    np.lib.format.open_memmap(tmp_path / "x.npy", "w+", "float32", (10**7, 25))
    configure(free_memory=10**8)
    monkeypatch.delattr(View, "read")
    with pytest.raises(MemoryError, match=r"needs 1\.0 GB"):
        getattr(mm.open(tmp_path / "x.npy"), method)()
