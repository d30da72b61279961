"""No NaN or infinity is served, unless `fill_missing` keeps it."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import mmapmatrix as mm
from mmapmatrix.numpy import Loader, MatrixDataset, SequenceDataset
from tests.matrices import write_matrix
from tests.store.stores import STORES

NAN, INF = np.nan, np.inf


@pytest.fixture
def matrix(tmp_path):
    values = np.float32([[1, 2, 3, 0], [3, NAN, 4, 1], [5, 6, NAN, 0], [-INF, 8, 1, 1], [1, 1, 1, NAN]])
    return write_matrix(tmp_path / "m.npy", values, ["a", "b", "y", "c"], categories={"c": ("u", "v")})


@pytest.mark.parametrize("stored", ["f2", "f4", "f8", ">f4"])
@pytest.mark.parametrize("width", [1, 3, 8, 21, 600])
def test_each_place_of_a_row_is_watched(tmp_path, kernel, stored, width):
    largest = np.finfo(stored).max
    clean = np.resize(np.array([largest, -largest, 0, np.finfo(stored).tiny], stored), (40, width)).astype(stored)
    places = sorted({0, 1 % width, width // 2, (width - 2) % width, width - 1})
    values = np.concatenate([clean] * (len(places) + 1)).astype(stored)
    for at, (column, bad) in enumerate(zip(places, [NAN, INF, -INF, -NAN, NAN], strict=False), 1):
        values[40 * at + 17, column] = bad
    np.save(tmp_path / "m.npy", values)
    for dtype in {np.dtype(stored).name, "float64"}:
        rows, sequences = (
            MatrixDataset(tmp_path / "m.npy", dtype=dtype),
            SequenceDataset(tmp_path / "m.npy", 40, stride=40, dtype=dtype),
        )
        assert_array_equal(rows[:40], clean)
        assert_array_equal(sequences[0], clean)
        for at, column in enumerate(places, 1):
            for dataset, key in ((rows, slice(40 * at, 40 * at + 40)), (sequences, at)):
                with pytest.raises(ValueError, match=f"row {40 * at + 17} has .* in column '{column}', which would"):
                    dataset[key]


@pytest.mark.parametrize("make", STORES.values(), ids=STORES)
def test_every_store_is_checked(make, tmp_path):
    values = np.ones((2500, 9), np.float32)
    values[2100, 4] = NAN
    dataset = MatrixDataset(make(tmp_path, values), target=0)
    assert dataset[:2100][0].sum() == 2100 * 8
    for serve in (lambda: dataset[2100], lambda: list(Loader(dataset, 64, shuffle=True))):
        with pytest.raises(ValueError, match="row 2,100 has a missing value in column '4'"):
            serve()


def test_the_gaps_of_a_left_join_are_refused_or_filled(tmp_path):
    left = mm.convert(pd.DataFrame({"x": [1, 2, 3]}, list("abc")), tmp_path / "m.npy")
    joined = left.join(pd.DataFrame({"z": [7, 9]}, list("ca")), how="left")
    with pytest.raises(ValueError, match="row 1 has a missing value in column 'z'"):
        list(Loader(MatrixDataset(joined), 3))
    assert MatrixDataset(joined, fill_missing="mean")[:].tolist() == [[1, 9], [2, 8], [3, 7]]


@pytest.mark.parametrize(
    ("options", "fault", "can_be_filled"),
    [
        ({"features": "b"}, "row 1 has a missing value in column 'b'", True),
        ({"features": "b", "standardize": True}, "row 1 has a missing value in column 'b'", True),
        ({"features": "c"}, "row 4 has a missing value in column 'c'", True),
        ({"features": "b", "target": "y", "fill_missing": 0}, "row 2 has a missing value in column 'y'", False),
        ({"features": "a", "fill_missing": 0}, "row 3 has -inf in column 'a'", False),
        ({"features": "a", "dtype": np.float16}, "row 3 has -inf in column 'a'", False),
    ],
)
def test_each_remedy_works(matrix, options, fault, can_be_filled):
    dataset = MatrixDataset(matrix, with_rows=True, **options)
    with pytest.raises(ValueError, match=fault) as raised:
        dataset[:]
    message = str(raised.value)
    mended = eval(message.partition("out with ")[2].partition(", or pass")[0], {"matrix": matrix, "numpy": np})
    assert len(MatrixDataset(mended, with_rows=True, **options)[:][-1]) == 4
    kept = MatrixDataset(matrix, like=dataset, fill_missing="keep", with_rows=True)[:]
    assert sum(np.count_nonzero(~np.isfinite(field)) for field in kept) == 1
    assert ('fill_missing="mean"' in message) == can_be_filled
    if can_be_filled:
        assert np.isfinite(MatrixDataset(matrix, fill_missing="mean", **options)[:]).all()


@pytest.mark.parametrize("carry", [lambda ds: ds, lambda ds: json.loads(json.dumps(ds.spec))], ids=["itself", "spec"])
def test_like_and_pickles_carry_the_choice(matrix, carry):
    keeps, refuses = (pickle.loads(pickle.dumps(MatrixDataset(matrix, fill_missing=it))) for it in ("keep", None))
    assert_array_equal(MatrixDataset(matrix, like=carry(keeps))[:], matrix[:])
    with pytest.raises(ValueError, match="row 1 has a missing value"):
        MatrixDataset(matrix, like=carry(refuses))[:]


def test_keep_lets_no_dtype_make_an_infinity(tmp_path):
    matrix = write_matrix(tmp_path / "m.npy", [[NAN], [70_000]])
    with pytest.raises(ValueError, match="row 1 has 70000.0 .* float16 cannot hold"):
        MatrixDataset(matrix, dtype=np.float16, fill_missing="keep")[:]
