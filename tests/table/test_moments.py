"""Column moments, with each kernel."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from mmapmatrix._native import kernels
from mmapmatrix._table.moments import Moments
from tests.native.forcing import using_kernels

nan, inf = np.nan, np.inf


def stats_of(*pieces):
    moments = Moments.empty(np.shape(pieces[0])[1])
    for piece in pieces:
        moments.merge(Moments.of(np.asarray(piece)))
    return moments.to_stats(())


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "longdouble", "bool", "i1", "u1", "i4", "u8"])
@pytest.mark.parametrize("width", [1, 4, 7, 261])
def test_they_match_numpy(kernel, dtype, width):
    random = np.random.default_rng(0)
    values = random.integers(0, 120, (101, width)).astype(dtype)
    if values.dtype.kind == "f":
        values[random.random(values.shape) < 0.2] = nan
    stats, wide = stats_of(*np.split(values, [0, 1, 40])), values.astype(np.float64)
    assert_array_equal(stats.missing, np.isnan(wide).sum(axis=0))
    for name in ("mean", "std", "min", "max"):
        assert_allclose(getattr(stats, name), getattr(np, f"nan{name}")(wide, axis=0), rtol=1e-12)


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64", "uint8", "int64"])
def test_the_kernels_give_the_same_bits(dtype, kernel):
    values = np.frombuffer(np.random.default_rng(0).bytes(8 * 9 * 20 + 1), dtype, offset=1).reshape(-1, 9)
    table = Moments.of(values).table
    with using_kernels("portable"):
        assert_array_equal(Moments.of(values).table, table)


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64", "int8", "uint32"])
@pytest.mark.parametrize("columns", [1, 3, 8, 21, 250, 258, 530])
def test_the_kernels_give_the_same_bits_in_every_shape(dtype, columns, kernel):
    random = np.random.default_rng(columns)
    values = random.uniform(0, 100, (2 + 40_000 // columns, columns)).astype(dtype)
    if values.dtype.kind == "f":  # some tiles have these, and others do not
        values.flat[random.integers(values.size, size=8)] = [np.nan] * 5 + [np.inf, -np.inf, -0.0]
    for rows in (values, values[:1], values[:17]):
        table = Moments.of(rows).table
        with using_kernels("portable"):
            assert_array_equal(Moments.of(rows).table, table)
        assert_array_equal(table[0], (rows == rows).sum(axis=0))


def test_a_large_mean_cancels_nothing(kernel):
    noise = np.random.default_rng(0).integers(-8, 8, (10_000, 5))
    assert_allclose(stats_of(*np.array_split(1e12 + noise, 9)).std, noise.std(axis=0), rtol=1e-5)
    assert_array_equal(stats_of(*[np.full((7, 5), 0.1)] * 3).std, 0)


def test_missing_and_infinite_columns(kernel):
    stats = stats_of([[nan, nan, inf, -inf, 1]], [[nan, 1e200, 1, inf, -inf]])
    assert stats.count.tolist() == [0, 1, 2, 2, 2]
    assert_array_equal(stats.mean, [nan, 1e200, inf, nan, -inf])
    assert_array_equal(stats.min, [nan, 1e200, 1, -inf, -inf])
    assert stats.std[1] == 0
    assert not np.isfinite(stats.std[[0, 2, 3, 4]]).any()


def test_the_kernels_check_their_tables():
    with pytest.raises(ValueError, match="shape"):
        kernels.measure_moments(np.zeros((2, 3)), np.zeros((5, 2)))
    with pytest.raises(ValueError, match="shape"):
        Moments.empty(2).merge(Moments.empty(3))
