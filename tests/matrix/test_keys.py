"""Keys beyond the integers, slices and masks that the contract suite draws."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from tests.matrices import write_matrix

VALUES = np.arange(900).reshape(300, 3)


@pytest.fixture(scope="module")
def matrix(tmp_path_factory):
    return write_matrix(tmp_path_factory.mktemp("keys") / "x.npy", VALUES, ["price", "area", "0"])


@pytest.mark.parametrize(
    ("key", "expected"),
    [
        ("area", VALUES[:, 1]),
        ("0", VALUES[:, 2]),
        (["area"], VALUES[:, [1]]),
        (np.array(["0", "price"]), VALUES[:, [2, 0]]),
        (pd.Index(["0", "price"]), VALUES[:, [2, 0]]),
        ((5, ["area", -1, "area"]), VALUES[5, [1, 2, 1]]),
        ((..., 1), VALUES[:, 1]),
        ((), VALUES),
        (np.array(7), VALUES[7]),
        (np.int8(-128), VALUES[-128]),
        (np.array([-128, 127], np.int8), VALUES[[-128, 127]]),
        (np.array([299], np.uint64), VALUES[[299]]),
        (range(5, 2, -1), VALUES[5:2:-1]),
        (pd.Series([4, 2]), VALUES[[4, 2]]),
        (pd.Series(VALUES[:, 0] < 6), VALUES[:2]),
        (([1, 2], [0, 1]), VALUES[1:3, :2]),
    ],
)
def test_keys(matrix, key, expected):
    assert_array_equal(matrix[key], expected, strict=True)


@pytest.mark.parametrize("key", [np.array([2**64 - 1], np.uint64), [2**64], 2**64, None, {1}, [1.0], np.True_])
def test_keys_that_could_wrap_or_be_cut(matrix, key):
    with pytest.raises(IndexError):
        matrix[key]


def test_an_unknown_name_gets_the_nearest(matrix):
    with pytest.raises(KeyError, match="did you mean 'price'"):
        matrix["Prices"]


def test_a_view_does_not_follow_its_key(matrix):
    rows = np.array([1, 2])
    view = matrix.select(rows)
    rows[:] = 10**9
    assert_array_equal(view[:], VALUES[1:3])


def test_a_slice_is_a_read_only_view(matrix):
    assert np.shares_memory(matrix[2:9], matrix["area"])
    assert not matrix[2:9].flags.writeable
