"""A cast keeps a number, rounds it to a float, or refuses it."""

import itertools
import math

import numpy as np
import pytest

from mmapmatrix._table.casting import Unfit, cast_rows

INTEGERS = ["int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64"]
FLOATS = ["float16", "float32", "float64"]
EDGES = {
    sign * 2**bits + gap
    for sign in (1, -1)
    for bits in (0, 7, 8, 11, 15, 16, 24, 31, 32, 53, 63, 64)
    for gap in (-1, 0, 1)
}


def edges(dtype):
    """The values near every dtype's limits that `dtype` holds, as Python's exact numbers."""
    if dtype in INTEGERS:
        return [edge for edge in EDGES if np.iinfo(dtype).min <= edge <= np.iinfo(dtype).max]
    with np.errstate(over="ignore"):
        return np.array([*map(float, EDGES), 0.5, -0.5, 1e300, math.inf, math.nan]).astype(dtype).tolist()


@pytest.mark.parametrize("source", INTEGERS + FLOATS)
def test_integers_are_exact_or_refused(source):
    for target, value in itertools.product(map(np.dtype, INTEGERS), edges(source)):
        values = np.array([[value]], source)
        if np.iinfo(target).min <= value <= np.iinfo(target).max and value == int(value):
            result, rounded = cast_rows(values, target)
            assert (result.dtype, result.item(), rounded) == (target, value, [])
        else:
            with pytest.raises(Unfit):
                cast_rows(values, target)


@pytest.mark.parametrize("source", INTEGERS)
def test_an_integer_that_a_float_rounds_is_reported(source):
    for target, value in itertools.product(map(np.dtype, FLOATS), edges(source)):
        values = np.array([[0, value]], source)
        if target == np.float16 and abs(value) >= 65520:
            with pytest.raises(Unfit, match="outside float16"):
                cast_rows(values, target)
        else:
            result, rounded = cast_rows(values, target)
            assert rounded == ([] if result[0, 1].item() == value else [1]), (target, value)


def test_narrowing_a_float_reports_ids_alone():
    values = np.array([[0.1, 2**24 + 1, 2**24 + 0.5, 1e30, math.inf, math.nan]])
    assert cast_rows(values, np.dtype("float32"))[1] == [1]
