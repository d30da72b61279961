"""`corr`, `cov` and `corrwith` against pandas, and `numpy.corrcoef` and `numpy.cov` against NumPy."""

from fractions import Fraction

import matplotlib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal, assert_series_equal

import mmapmatrix as mm
from mmapmatrix._view.view import View
from tests.matrices import write_matrix


def assert_like_pandas(matrix, frame, columns=None):
    assert_frame_equal(matrix.corr(), expected := frame.corr(), rtol=0, atol=1e-10)
    sizes = np.nan_to_num(frame.std().to_numpy())
    sizes = np.outer(sizes, sizes) + 1e-300
    assert_frame_equal(matrix.cov() / sizes, frame.cov(min_periods=2) / sizes, rtol=0, atol=1e-9)
    for name in columns or frame.columns[:: max(frame.shape[1] // 3, 1)]:
        assert_series_equal(matrix.corrwith(name), expected[name], rtol=0, atol=1e-10)


def random_values(random, rows, width):
    """Correlated columns, each with its own share of gaps; some are constant, or nearly so."""
    values = random.normal(size=(rows, width)) + random.normal(size=(rows, 1)) + random.normal(0, 10, width)
    values[:, random.random(width) < 0.15] = 0.1
    is_rare = random.random(width) < 0.15
    values[:, is_rare] = random.random((rows, is_rare.sum())) < 0.05
    values[random.random(values.shape) < random.choice([0, 0, 0.02, 0.3, 0.7, 0.98, 1], width)] = np.nan
    values[: random.integers(rows), random.integers(width)] = np.nan
    return values


@pytest.mark.parametrize("seed", range(30))
def test_any_gaps_and_runs_agree_with_pandas(tmp_path, configure, seed):
    random = np.random.default_rng(seed)
    values = random_values(random, random.choice([2, 7, 60, 900]), random.choice([1, 3, 9, 21]))
    values = values.astype(random.choice(["f2", "f4", "f8"]))
    configure(scan_bytes=int(random.choice([200, 5000, 1 << 20])))
    matrix = write_matrix(tmp_path / "m.npy", values)
    assert_like_pandas(matrix, pd.DataFrame(values.astype("f8"), columns=matrix.columns))


def test_each_kernel_agrees_with_pandas(tmp_path, kernel):
    values = random_values(np.random.default_rng(0), 700, 261).astype("f4")
    matrix = write_matrix(tmp_path / "m.npy", values)
    assert_like_pandas(matrix, pd.DataFrame(values.astype("f8"), columns=matrix.columns))


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint32", "int64", ">f4"])
def test_any_dtype_layout_and_view(tmp_path, configure, dtype):
    configure(scan_bytes=300)
    values = np.random.default_rng(0).integers(0, 3, (90, 6)).astype(dtype)
    np.save(tmp_path / "m.npy", np.asfortranarray(values))
    matrix, frame = mm.open(tmp_path / "m.npy"), pd.DataFrame(values.astype("f8"), columns=list("012345"))
    assert_like_pandas(matrix, frame)
    assert_like_pandas(matrix.select(slice(None, None, -2), [4, 0, 1]), frame.iloc[::-2, [4, 0, 1]])


@pytest.mark.parametrize("share", [0, 0.1, 0.8])
def test_a_large_mean_costs_no_digits(tmp_path, configure, share):
    configure(scan_bytes=2000)
    random = np.random.default_rng(0)
    small = random.integers(-50, 50, (2000, 3)) + random.integers(-50, 50, (2000, 1)) + 0.0
    small[random.random(small.shape) < share] = np.nan
    matrix = write_matrix(tmp_path / "m.npy", small + np.array([1e15, -3e12, 0]))
    expected = pd.DataFrame(small)
    assert_allclose(matrix.corr(), expected.corr(), rtol=1e-13)
    assert_allclose(matrix.cov(), expected.cov(), rtol=1e-13)
    assert_allclose(matrix.corrwith(0), expected.corr()[0], rtol=1e-13)


def test_outliers_in_the_rows_that_a_pair_lacks_cost_no_digits(tmp_path):
    values = np.random.default_rng(0).integers(0, 100, (300, 2)) / 8
    x, y = ([Fraction(it) for it in column] for column in values[3:].T)
    exact = (sum(a * b for a, b in zip(x, y, strict=True)) - sum(x) * sum(y) / len(x)) / (len(x) - 1)
    expected = np.corrcoef(values[3:].T)[0, 1]
    values[:3] = 1e14, np.nan
    matrix = write_matrix(tmp_path / "m.npy", values)
    assert_allclose(matrix.cov().iloc[0, 1], float(exact), rtol=1e-13)
    assert_allclose([matrix.corr().iloc[0, 1], matrix.corrwith(0).iloc[1], matrix.corrwith(1).iloc[0]], expected, 1e-12)


@pytest.mark.parametrize("unit", [1e-200, 1e-130, 1e160, 1.7e308])
def test_values_whose_squares_are_out_of_range(tmp_path, unit):
    values = np.random.default_rng(0).uniform(-1, 1, (50, 2))
    values[3, 1] = np.nan
    matrix, expected = write_matrix(tmp_path / "m.npy", values * [unit, 1]), pd.DataFrame(values)
    assert_allclose(matrix.corr(), expected.corr(), rtol=1e-12)
    assert_allclose(matrix.corrwith(0), expected.corr()[0], rtol=1e-12)
    assert_allclose(matrix.cov().iloc[1], expected.cov()[1] * [unit, 1], rtol=1e-12)


def test_an_infinity_counts_as_missing(tmp_path):
    values = np.random.default_rng(0).normal(size=(40, 3))
    values[:30, 0], values[35, 1] = np.inf, -np.inf
    matrix = write_matrix(tmp_path / "m.npy", values)
    assert_like_pandas(matrix, pd.DataFrame(np.where(np.isinf(values), np.nan, values), columns=matrix.columns))


def test_too_few_rows_or_columns(tmp_path):
    matrix = write_matrix(tmp_path / "m.npy", np.eye(3))
    for rows in (0, 1):
        view = matrix.select(slice(rows))
        assert_array_equal([view.corr(), view.cov()], np.full((2, 3, 3), np.nan))
        assert_array_equal(view.corrwith(0), [np.nan] * 3)
    assert matrix.select(columns=slice(0)).corr().shape == (0, 0)


def test_the_threads_change_no_digit(tmp_path, configure):
    matrix, found = write_matrix(tmp_path / "m.npy", random_values(np.random.default_rng(1), 3000, 8)), []
    for cores in (1, 3):
        configure(scan_bytes=3000, cores=cores)
        found.append(np.vstack([matrix.corr(), matrix.cov(), matrix.corrwith(0)]))
    assert_array_equal(*found)
    assert_array_equal(found[0][:8], found[0][:8].T)


@pytest.fixture
def trips():
    random = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "far": random.random(200),
            "zone": pd.Categorical(random.choice(["a", "b"], 200)),
            "count": random.integers(0, 9, 200),
            "end": pd.Timestamp("2024-01-01") + pd.to_timedelta(random.integers(0, 10**6, 200), "s"),
            "note": [f"n{at}" for at in range(200)],
            "fare": random.random(200),
        },
        pd.date_range("2024-01-01", periods=200, freq="h", name="start"),
    )


def test_side_columns_parts_of_times_and_assigned_columns(tmp_path, trips):
    matrix = mm.convert(trips, tmp_path / "m.npy", side_columns=["count"]).assign(both=lambda r: r["far"] + r["fare"])
    numbers = trips.assign(both=trips["far"] + trips["fare"]).select_dtypes("number")
    assert_like_pandas(matrix, numbers, ["count", "both"])
    hours = pd.Series(trips.index.hour, trips.index, name="start.hour")
    assert_series_equal(matrix.corrwith("start.hour"), numbers.corrwith(hours).rename("start.hour"))
    chosen = trips[["fare"]].assign(**{"end.day": trips["end"].dt.day, "far": trips["far"]})
    assert_like_pandas(matrix.select(columns=["fare", "end.day", "far"]), chosen)
    assert_like_pandas(matrix.select(columns=["count"]), trips[["count"]])


@pytest.mark.parametrize(
    ("column", "error", "message"),
    [
        ("zone", TypeError, r"categories.*m\.groupby\('zone'\)"),
        ("end", TypeError, "end.hour"),
        ("note", TypeError, "holds text"),
        ("faer", KeyError, "fare"),
        (np.ones(200), TypeError, r"m\.assign\(y=values\)"),
        (1.5, TypeError, "one column's name"),
    ],
)
def test_corrwith_says_what_it_takes(tmp_path, trips, column, error, message):
    with pytest.raises(error, match=message):
        mm.convert(trips, tmp_path / "m.npy").corrwith(column)


def test_very_many_columns_are_refused_for_all_pairs_and_served_for_one(tmp_path, configure):
    values = np.random.default_rng(0).integers(0, 200, (20, 50_000), "uint8")
    matrix = write_matrix(tmp_path / "m.npy", values)
    configure(free_memory=1 << 30, scan_bytes=1000)
    with pytest.raises(MemoryError, match=r"50,000 columns needs.*m\.corrwith"):
        matrix.corr()
    scores = (values - values.mean(axis=0)) / values.std(axis=0)
    assert_allclose(matrix.corrwith(-1), scores[:, -1] @ scores / 20, atol=1e-13)


@pytest.mark.parametrize("width", [1, 4])
@pytest.mark.parametrize(
    ("function", "options"),
    [(np.corrcoef, {}), (np.cov, {}), (np.cov, {"bias": True}), (np.cov, {"ddof": 3, "dtype": "f4"})],
)
def test_numpy_takes_the_scan_for_columns(tmp_path, monkeypatch, width, function, options):
    values = np.random.default_rng(0).normal(size=(30, width)).astype("f4")
    values[3, 2:3], values[4, 3:] = np.nan, np.inf
    matrix = write_matrix(tmp_path / "m.npy", values)
    with np.errstate(invalid="ignore"):
        expected = function(values, rowvar=False, **options)
    monkeypatch.delattr(mm.Matrix, "__array__")
    monkeypatch.delattr(mm.Matrix, "__getitem__")
    found = function(matrix, rowvar=False, **options)
    assert type(found) is type(expected)
    assert_allclose(found, expected, rtol=1e-5, strict=True)


def test_numpy_keeps_its_other_meanings(tmp_path, configure):
    values = np.random.default_rng(0).normal(size=(6, 3))
    matrix = write_matrix(tmp_path / "m.npy", values)
    assert_allclose(np.corrcoef(matrix), np.corrcoef(values))
    assert_allclose(np.cov(matrix, values[:, :1], False), np.cov(values, values[:, :1], False))
    assert_allclose(np.cov(matrix, rowvar=False, fweights=range(6)), np.cov(values.T, fweights=range(6)))
    configure(free_memory=1 << 30)
    with pytest.raises(MemoryError, match=r"100,000 rows with each other.*rowvar=False"):
        np.corrcoef(write_matrix(tmp_path / "tall.npy", np.zeros((100_000, 2), "u1")))


def test_the_plot_is_exact_where_that_is_quick(tmp_path, configure, monkeypatch):
    matplotlib.use("agg")
    values = np.random.default_rng(0).integers(0, 100, (300_000, 2), "u1")
    matrix = write_matrix(tmp_path / "m.npy", values)
    axes = matrix.plot("corr").axes[0]
    assert axes.get_title() == "300,000 rows"
    assert_allclose(axes.images[0].get_array(), np.corrcoef(values.T), rtol=1e-9)
    configure(quiet_scan_bytes=1000)
    rows, read = [], View.read
    monkeypatch.setattr(View, "read", lambda view: rows.append(len(view)) or read(view))
    assert matrix.plot("corr").axes[0].get_title() == f"{sum(rows):,} rows sampled from 300,000"
    matplotlib.pyplot.close("all")
