"""Quantiles equal NumPy's, to the last bit, and take few scans."""

import warnings

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from numpy.testing import assert_allclose, assert_array_equal

import mmapmatrix as mm
from mmapmatrix._view.view import View
from tests.matrices import write_matrix

FLOATS = ["float16", "float32", "float64"]
INTEGERS = [f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)]
SHARES = [0.5, 0, 0.001, 0.25, 1 / 3, 0.75, 0.999, 1]


def saved(folder, values):
    path = folder / f"{len(list(folder.iterdir()))}.npy"
    np.save(path, values)
    return mm.open(path)


def in_numpy(function, values, *arguments, **options):
    """NumPy's result, but for the NaN that it makes of an infinite neighbour: there the nearer value counts."""
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        result = function(values, *arguments, **options)
        is_ours = options.get("method", "linear") in ("linear", "midpoint") and options.get("axis") != -1
        if isinstance(values, mm.Matrix) or "median" in function.__name__ or not is_ours or not np.isnan(result).any():
            return result
        low, high = (function(values, *arguments, **options | {"method": side}) for side in ("lower", "higher"))
        return np.where(np.isnan(result), np.where(low == high, low, low + high), result).astype(result.dtype)[()]


def awkward_columns(dtype, rows=3001):
    rng, dtype = np.random.default_rng(0), np.dtype(dtype)
    any_bits = rng.integers(0, 256, rows * dtype.itemsize, np.uint8).view(dtype)
    columns = [any_bits, np.sort(any_bits), rng.choice(any_bits[:5], rows), np.full(rows, any_bits[0])]
    columns += [rng.poisson(3, rows), rng.random(rows) < 0.3, 100 + rng.normal(0, 1e-3, rows)]
    if dtype.kind == "f":
        normal = rng.normal(size=rows)
        columns += [
            normal,
            normal.round(1),
            normal * 0,
            np.where(normal > 0, normal, np.nan),
            normal * np.nan,
        ]
        columns += [np.where(abs(normal) > 1, normal * np.inf, normal), normal * np.finfo(dtype).tiny / 8]
    return np.column_stack([column.astype(dtype) for column in columns])


def test_an_infinite_neighbour_makes_no_nan(tmp_path):
    matrix = saved(tmp_path, np.array([[2], [7], [np.inf]]))
    assert matrix.quantile([0.25, 0.5, 0.75, 1])[:, 0].tolist() == [4.5, 7, np.inf, np.inf]


@pytest.fixture
def passes(monkeypatch):
    """Gives how many times the values of a matrix have been read since it was last asked."""
    sizes, read = [], View.read
    monkeypatch.setattr(View, "read", lambda view: sizes.append(view.nbytes) or read(view))
    return lambda matrix: sum(sizes.pop() for _ in range(len(sizes))) / matrix.nbytes


@pytest.mark.slow
@settings(max_examples=150, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.data(), st.sampled_from(FLOATS + INTEGERS), st.lists(st.floats(0, 1), min_size=1, max_size=40))
def test_any_values_give_what_numpy_gives(tmp_path, configure, data, dtype, shares):
    pool = data.draw(arrays.arrays(dtype, st.integers(1, 40), fill=st.nothing()))
    shape = data.draw(st.integers(1, 1500)), data.draw(st.integers(1, 19))
    values = np.random.default_rng(0).choice(pool, shape)
    configure(counting_bytes=data.draw(st.sampled_from([100_000, 1 << 28])))
    matrix = saved(tmp_path, values)
    low, high = (in_numpy(np.nanquantile, values, shares, 0, method=side) for side in ("lower", "higher"))
    assert_array_equal(np.nanquantile(matrix, shares, 0, method="lower"), low, strict=True)
    assert_array_equal(np.nanquantile(matrix, shares, 0, method="higher"), high, strict=True)
    limits = (np.finfo if dtype in FLOATS else np.iinfo)(dtype)
    values[np.isfinite(values) & (abs(values / 2) > limits.max / 8)] = 1  # where NumPy would overflow
    expected = in_numpy(np.nanquantile, values, shares, axis=0)
    assert_array_equal(saved(tmp_path, values).quantile(shares), expected)


@pytest.mark.parametrize("dtype", FLOATS + INTEGERS)
def test_every_rank_is_found_in_little_memory_or_much(tmp_path, configure, kernel, dtype):
    values = awkward_columns(dtype)
    matrix = saved(tmp_path, values)
    configure(scan_bytes=30_000)
    for memory, shares in [(1 << 28, SHARES), (1 << 28, np.linspace(0, 1, 301)), (1, [0.3])]:
        configure(counting_bytes=memory)
        expected = in_numpy(np.nanquantile, values, shares, axis=0, method="nearest")
        assert_array_equal(np.nanquantile(matrix, shares, axis=0, method="nearest"), expected, strict=True)


@pytest.mark.parametrize("dtype", FLOATS + INTEGERS)
def test_rows_that_are_wider_than_a_vector(tmp_path, kernel, dtype):
    values = awkward_columns(dtype, 1100)
    values = np.hstack([np.roll(values, 100 * turn, axis=0) for turn in range(5)])[:, :35]
    matrix = saved(tmp_path, values)
    for rows, columns in [(slice(None), slice(None)), (slice(None, None, -1), slice(3, 20))]:
        expected = in_numpy(np.nanquantile, values[rows, columns], SHARES, axis=0, method="nearest")
        found = np.nanquantile(matrix.select(rows, columns), SHARES, axis=0, method="nearest")
        assert_array_equal(found, expected, strict=True)


def test_counts_past_sixteen_bits(tmp_path, kernel):
    rng, rows = np.random.default_rng(0), 300_000
    columns = [rng.random(rows) < 0.3, np.arange(rows) > 200_000, rng.uniform(1, 1.01, rows)]
    values = np.column_stack(columns).astype("float32")
    shares = np.linspace(0, 1, 11)
    expected = np.quantile(values, shares, axis=0, method="lower")
    assert_array_equal(np.quantile(saved(tmp_path, values), shares, axis=0, method="lower"), expected)


def as_in_numpy_2(expected, found, has_swapped_axes):
    """NumPy 1 puts the rows' axis between those of `q`, and gives NaN alone another dtype than a number."""
    if np.isnan(expected).all():
        expected = expected.astype(found.dtype)
    return expected.swapaxes(1, 2) if has_swapped_axes else expected


@pytest.mark.parametrize("dtype", ["float32", "int16"])
@pytest.mark.parametrize("nan", ["", "nan"])
def test_numpys_functions_come_here(tmp_path, monkeypatch, dtype, nan):
    values = awkward_columns(dtype, 60)[:, 4:]
    matrix = saved(tmp_path, values)
    monkeypatch.setattr(mm.Matrix, "__array__", None)
    calls = [
        ("median", {}),
        ("percentile", {"q": [[10], [50]]}),
        ("quantile", {"q": 0.3}),
        ("quantile", {"q": 1}),
    ]
    calls += [("quantile", {"q": SHARES, "method": method}) for method in ("linear", "midpoint", "hazen")]
    for name, options in calls:
        for axis, keepdims in [(None, False), (0, False), (0, True), (-1, False), ((0, 1), True)]:
            found, expected = (
                in_numpy(getattr(np, nan + name), each, axis=axis, keepdims=keepdims, **options)
                for each in (matrix, values)
            )
            if np.lib.NumpyVersion(np.__version__) < "2.0.0":
                expected = as_in_numpy_2(expected, found, np.ndim(options.get("q")) > 1 and nan and axis == -1)
            assert type(found) is type(expected)
            assert_array_equal(found, expected, f"{name} {options} {axis}", strict=True)
    out = np.empty(values.shape[1])
    assert np.median(matrix, 0, out, overwrite_input=True) is out
    assert_array_equal(out, in_numpy(np.median, values, 0))


def test_any_store_and_view(tmp_path, configure):
    configure(scan_bytes=30_000)
    values = awkward_columns("float32")[:, 4:]
    for matrix in [
        write_matrix(tmp_path / "x.h5", values, compression="gzip"),
        saved(tmp_path, values),
        saved(tmp_path, np.asfortranarray(values)),
        saved(tmp_path, values.astype(">f4")),
    ]:
        for rows, columns in [(slice(None, None, -2), slice(None, None, -1)), (values[:, 0] > 2, [3, 3, 0])]:
            expected = in_numpy(np.nanquantile, values[rows][:, columns], SHARES, axis=0)
            assert_array_equal(matrix.select(rows, columns).quantile(SHARES), expected)


def test_the_gap_between_two_values_may_overflow(tmp_path):
    assert saved(tmp_path, np.int8([[-128], [127]])).quantile(0.5) == [-0.5]
    assert saved(tmp_path, np.int64([[-(2**63)], [2**62]])).quantile(0.5) == [-(2.0**61)]
    assert saved(tmp_path, np.float16([[-60_000], [60_000]])).quantile(0.75) == [30_000]
    assert_allclose(np.median(saved(tmp_path, np.array([[1.5e308], [1.7e308]]))), 1.6e308)


def test_bools_long_doubles_and_no_rows(tmp_path):
    assert saved(tmp_path, np.array([[True], [False]])).quantile([0.25]).tolist() == [[0.25]]
    wide = 1 + np.arange(3, dtype=np.longdouble)[:, None] * np.finfo(np.longdouble).eps
    assert saved(tmp_path, wide).quantile() == wide[1]
    assert_array_equal(saved(tmp_path, np.zeros((0, 3))).quantile([0, 1]), np.full((2, 3), np.nan))
    assert saved(tmp_path, np.zeros((5, 3))).quantile([]).shape == (0, 3)


def test_it_takes_three_scans_at_most(tmp_path, passes):
    rng = np.random.default_rng(0)
    normal = rng.normal(size=300_000)
    times = np.append(1.7e9 + rng.random(300_000) * 1e6, -999)
    for values, most in [
        (rng.poisson(3, 300_000).astype("f4"), 1),
        (normal.astype("f4"), 2),
        (normal, 2),
        (times, 3),
    ]:
        matrix = saved(tmp_path, values)
        assert_array_equal(matrix.quantile(SHARES)[:, 0], np.quantile(values, SHARES))
        assert 1 <= passes(matrix) <= most


def test_values_that_change_between_scans_are_an_error(tmp_path, monkeypatch):
    matrix, rng = saved(tmp_path, np.zeros((5000, 1))), np.random.default_rng(0)
    monkeypatch.setattr(View, "read", lambda view: rng.normal(size=view.shape))
    with pytest.raises(ValueError, match="the values changed while"):
        matrix.quantile(SHARES)


@pytest.mark.parametrize(
    ("q", "error", "message"),
    [
        (95, ValueError, "not 95; for a percentile, write 0.95"),
        ([0.5, np.nan], ValueError, "from 0 to 1, not nan"),
        ("price", TypeError, "q is a number from 0 to 1"),
    ],
)
def test_a_bad_share_is_named(tmp_path, q, error, message):
    with pytest.raises(error, match=message):
        saved(tmp_path, np.zeros((2, 2))).quantile(q)
