"""Arrow's columns into rows, against NumPy's casts."""

import numpy as np
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from mmapmatrix._native import kernels

TYPES = ["i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f4", "f8"]


def batch_of(arrays):
    return pa.RecordBatch.from_arrays(arrays, [str(at) for at in range(len(arrays))])


def interleaved(batch, places, dtype):
    values, findings = np.full((len(batch), max(places) + 1), -7, dtype), np.empty(len(places), np.uint8)
    moves = np.array([(0, field, place) for field, place in enumerate(places)])
    kernels.interleave([batch.__arrow_c_array__()], moves, values, findings)
    return values, findings.tolist()


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("rows", [0, 1, 2100])
def test_every_type_with_nulls_an_offset_and_gaps(dtype, rows, kernel):
    random, places = np.random.default_rng(0), [*range(23), 25, 24, *range(27, 32)]
    numbers = random.integers(-100, 100, (rows + 5, len(places)))
    numbers[:, 1:8:2], numbers[:, 11:18:2], numbers[:, 21:28:2] = (
        np.abs(numbers[:, first : first + 7 : 2]) for first in (1, 11, 21)
    )
    is_null = (random.random(numbers.shape) < 0.3) & (np.arange(len(places)) % 3 == 0)
    arrays = [pa.array(numbers[:, at].astype(TYPES[at % 10]), mask=is_null[:, at]) for at in range(len(places))]
    values, findings = interleaved(batch_of(arrays)[5:], places, dtype)
    assert_array_equal(values[:, places], np.where(is_null, np.nan, numbers)[5:])
    assert (values[:, [23, 26]] == -7).all()
    assert not any(findings)


@pytest.mark.parametrize(
    ("value", "kind", "dtype", "finding"),
    [
        (2**24 - 1, "i4", "f4", 0),
        (-(2**24) - 1, "i4", "f4", kernels.IS_LARGE),
        (2**53 - 1, "u8", "f8", 0),
        (2**53 + 1, "i8", "f8", kernels.IS_LARGE),
        (2**64 - 1, "u8", "f4", kernels.IS_LARGE),
        (0.1, "f8", "f4", kernels.IS_ROUNDED),
        (1e-60, "f8", "f4", kernels.IS_ROUNDED),
        (1e60, "f8", "f4", kernels.IS_LARGE | kernels.IS_ROUNDED),
        (np.nan, "f8", "f4", 0),
        (1e60, "f8", "f8", 0),
    ],
)
def test_findings_are_only_about_values_that_are_there(value, kind, dtype, finding, kernel):
    column = np.zeros(1500, kind)
    column[1111] = value
    arrays = [pa.array(column, mask=np.arange(1500) == null) for null in (-1, 3, 1111)]
    assert interleaved(batch_of(arrays), [0, 1, 2], dtype)[1] == [finding, finding, 0]


@pytest.mark.parametrize(
    ("move", "rows"), [((1, 0, 0), 2), ((0, 2, 0), 2), ((0, 0, -1), 2), ((0, 1, 0), 2), ((0, 0, 0), 3)]
)
def test_what_does_not_fit_is_refused(move, rows):
    batch = batch_of([pa.array([1, 2]), pa.array(["a", "b"]).dictionary_encode()])
    with pytest.raises(ValueError, match="out of range|not of plain numbers|lengths differ"):
        kernels.interleave([batch.__arrow_c_array__()], np.array([move]), np.empty((rows, 1)), np.empty(1, "u1"))
