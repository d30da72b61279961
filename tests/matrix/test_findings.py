"""Each kind of finding: planted, its innocent look-alikes, and its advice as a user would type it."""

import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import mmapmatrix as mm
from tests.matrices import write_matrix

ROWS = 6000
RARE = np.arange(1234, ROWS, 120)  # 40 rows
MINUTES = np.datetime64("2024-01-01", "us") + np.arange(ROWS).astype("m8[m]")


@pytest.fixture(autouse=True)
def short_runs(in_a_folder, configure):
    configure(scan_bytes=4000, labels_at_a_time=1000)


def draw(name, *arguments):
    return getattr(np.random.default_rng(0), name)(*arguments, size=ROWS).astype(float)


def planted(values, rows, value):
    values = values.copy()
    values[rows] = value
    return values


def stored(values, name="x", dtype="float32", **options):
    columns = np.asarray(values).reshape(ROWS, -1).astype(dtype)
    return write_matrix("x.npy", columns, [name, "y", "z"][: columns.shape[1]], **options)


def only_finding(matrix, kind):
    (finding,) = matrix.profile().findings
    assert finding.kind == kind, finding.message
    return finding


def advice(finding):
    return re.findall("`(.*?)`", finding.message)


def follow(finding, matrix):
    return eval(advice(finding)[-1], {"m": matrix, "mm": mm})


NORMAL, COUNTS, SKEWED = draw("normal", 20, 5), draw("poisson", 4), draw("lognormal", 0, 1)
AGES = draw("integers", 18, 90)


@pytest.mark.parametrize(
    ("values", "code", "dtype"),
    [
        (NORMAL, -999.9, "float32"),
        (NORMAL - 20, -999.9, "float64"),
        (NORMAL - 20, -200, "float32"),
        (SKEWED * 1e5, -999, "float32"),
        (SKEWED, 9999, "float16"),
        (NORMAL, 9.969209968386869e36, "float32"),
        (AGES, -1, "int8"),
        (AGES, -(2**63), "int64"),
        (COUNTS, 65535, "uint16"),
        (draw("integers", 1, 6), 99, "float32"),
    ],
)
def test_a_missing_code(values, code, dtype):
    matrix = stored(planted(values, RARE, code), dtype=dtype)
    finding = only_finding(matrix, "missing_code")
    assert finding.column == "x"
    assert "in 40 rows (0.7%), first at row 1,234." in finding.message
    assert_array_equal(follow(finding, matrix).row_numbers(), np.setdiff1d(range(ROWS), RARE))


def test_several_codes_become_missing_when_the_source_is_converted_as_advised():
    values = planted(planted(planted(NORMAL, RARE, -9999), RARE + 1, -9998), RARE + 2, 999.9)
    pd.DataFrame({"it's \\": values, "y": np.arange(ROWS) - 9999}).to_csv("x.csv", index=False)
    matrix = mm.convert("x.csv", "x.npy")
    finding = only_finding(matrix, "missing_code")
    assert "is -9999, -9998 or 999.9 in 120 rows" in finding.message
    assert len(follow(finding, matrix)) == ROWS - 120
    clean = eval(f"mm.convert('x.csv', 'clean.npy', {advice(finding)[0]})")
    assert clean.stats.missing.tolist() == [120, 0]
    assert not clean.profile().findings


def test_na_values_is_not_advised_where_it_would_not_work(configure):
    configure(scan_bytes=1 << 20)
    values = planted(NORMAL, RARE, -999.9)
    np.savetxt("wide.csv", [values, SKEWED], delimiter=",")
    doubles = pd.Series(SKEWED, name="y")
    for matrix in (mm.convert("wide.csv", "turned.npy", transpose=True), stored(values).join(doubles)):
        finding = only_finding(matrix, "missing_code")
        assert "is -999.9 in" in finding.message
        assert len(advice(finding)) == 1
        assert len(follow(finding, matrix)) == ROWS - 40


@pytest.mark.parametrize(
    ("values", "spikes", "dtype"),
    [
        (NORMAL, [1e6], "float32"),
        (NORMAL, [-150, -3e30], "float32"),
        (SKEWED, [1e5, 3e5, 1e300], "float64"),
        (COUNTS, [500] * 5, "int32"),
        (1e9 + NORMAL, [0], "float64"),
        (NORMAL, 1000 + draw("exponential", 100)[:200], "float32"),
    ],
)
def test_far_outliers(values, spikes, dtype):
    rows = 1234 + 7 * np.arange(len(spikes))
    matrix = stored(planted(values, rows, spikes), dtype=dtype)
    finding = only_finding(matrix, "outliers")
    assert re.search(rf"has {len(spikes)} values? far .* at row 1,234\.", finding.message)
    assert_array_equal(follow(finding, matrix).row_numbers(), rows)


def test_infinities_codes_and_outliers_in_one_column_are_each_told_once():
    values = planted(planted(planted(NORMAL, RARE, -999), [7, 900], np.inf), 55, -1e9)
    matrix = stored(planted(values, slice(100, 200), np.nan))
    code, outlier, infinite = matrix.profile().findings
    assert (code.kind, outlier.kind, infinite.kind) == ("missing_code", "outliers", "infinite")
    assert follow(outlier, matrix).row_numbers().tolist() == [55]
    assert "in 2 rows, first at row 7," in infinite.message
    assert_array_equal(follow(infinite, matrix).row_numbers(), np.setdiff1d(range(ROWS), [7, 900]))


@pytest.mark.parametrize(("values", "value"), [(NORMAL, 21.5), (NORMAL, 0), (COUNTS, 3), (SKEWED.cumsum(), 5000)])
@pytest.mark.parametrize("start", [1000, 3001, 5700])
def test_a_stuck_sensor(kernel, values, value, start):
    values = planted(values, slice(start - 1, start + 301), value + 1)
    matrix = stored(planted(values, slice(start, start + 300), value))
    finding = only_finding(matrix, "stuck")
    assert f"stays at {value} for 300 rows, from row {start:,}," in finding.message
    assert follow(finding, matrix).row_numbers().tolist() == list(range(start, start + 300))


@pytest.mark.parametrize(
    ("name", "first", "is_shuffled", "dtype"),
    [
        ("n", 2**25, False, "float32"),
        ("userId", 10**9, True, "float32"),
        ("order_id", 2**60, False, "float64"),
    ],
)
def test_rounded_ids(name, first, is_shuffled, dtype):
    ids = first + (np.random.default_rng(0).permutation(ROWS) if is_shuffled else np.arange(ROWS))
    pd.DataFrame({name: ids, "y": NORMAL}).to_csv("x.csv", index=False)
    with pytest.warns(mm.MatrixWarning, match="rounded"):
        finding = only_finding(mm.convert("x.csv", "x.npy", dtype=dtype), "rounded_ids")
    exact = eval(f"mm.convert('x.csv', 'exact.npy', {advice(finding)[0]})")
    assert_array_equal(exact[name].astype(int), ids)
    assert not exact.profile().findings


@pytest.mark.parametrize(
    ("values", "kind", "words"),
    [
        (planted(NORMAL, slice(10, 5410), np.nan), "mostly_missing", "in 5,400 rows (90%), first at row 10."),
        (NORMAL * np.nan, "mostly_missing", "is missing in every row."),
        (np.full(ROWS, 0.1), "constant", "is 0.1 in every row."),
        (planted(np.zeros(ROWS), RARE, np.nan), "constant", "is 0 in every row that has a value."),
        (planted(SKEWED, RARE, np.nan), "duplicate", "equals 'x' in every row."),
    ],
)
@pytest.mark.parametrize("memory", [1, 1 << 28])
def test_a_column_to_leave_out(configure, values, kind, words, memory):
    configure(counting_bytes=memory)  # with little, each column is a group of its own
    matrix = stored(np.column_stack([planted(SKEWED, RARE, np.nan), COUNTS, values]))
    finding = only_finding(matrix, kind)
    assert finding.column == "z"
    assert words in finding.message
    assert follow(finding, matrix).columns == ("x", "y")


def test_a_column_that_is_there_twice_goes_by_its_position():
    matrix = stored(planted(NORMAL, 5, np.inf)).select(columns=[0, 0])
    _, infinite, duplicate = matrix.profile().findings
    assert follow(infinite, matrix).shape == (ROWS - 1, 2)
    assert follow(duplicate, matrix).shape == (ROWS, 1)


INNOCENT = {
    "a scale up to 99": draw("integers", 0, 100),
    "a true -999": draw("integers", -999, 1000),
    "-1, 0 and 1": draw("integers", -1, 2),
    "clipped at -1": (NORMAL / 10 - 2).clip(-1, 1),
    "9 or 10": 9 + (COUNTS > 4),
    "0 or 9": 9 * (COUNTS > 4),
    "-999 or 999": np.where(COUNTS > 4, -999, 999),
    "three prices": np.array([499, 799, 999])[draw("integers", 0, 3).astype(int)],
    "zero or an amount": (NORMAL + 100) * (COUNTS > 5),
    "a heavy tail": draw("lognormal", 0, 2.5),
    "two clusters": NORMAL + 1000 * (COUNTS > 5),
    "a rare flag": planted(np.zeros(ROWS), [5, 4000], 1),
    "huge but finite": NORMAL * 1e36,
    "nights without sun": (np.sin(np.arange(ROWS) / 40) * SKEWED).clip(0),
    "an idle machine": planted(SKEWED * (COUNTS > 1), slice(1000, 2000), 0),
    "group numbers": np.arange(ROWS) ** 0.5 // 1,
    "sorted, with many zeros": np.sort(SKEWED * (COUNTS > 4)),
    "a coarse sensor": (draw("normal", 0, 0.2).cumsum()).round(),
    "large measurements": SKEWED * 1e10,
    "sorted large measurements": np.sort(SKEWED * 1e10),
    "a long gap": planted(NORMAL, slice(1000, 3500), np.nan),
    "all but constant": planted(np.ones(ROWS), ROWS - 1, 1.0000001),
}


@pytest.mark.parametrize("name", INNOCENT)
def test_an_innocent_column(name):
    assert stored(INNOCENT[name]).profile().findings == []


@pytest.mark.parametrize(("first", "dtype"), [(0, "float32"), (2**25, "float64"), (2**60, "int64")])
def test_ids_that_fit(first, dtype):
    assert stored(first + np.arange(ROWS), "id", dtype).profile().findings == []


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_columns_that_are_nearly_the_same(kernel, dtype):
    swapped = planted(COUNTS, [1, 1001], COUNTS[[1001, 1]])
    assert COUNTS[1] != COUNTS[1001]
    values = np.column_stack([COUNTS, swapped, planted(COUNTS, ROWS - 1, np.nan)])
    assert stored(values, dtype=dtype).profile().findings == []


def test_categories_are_not_judged_as_numbers():
    codes = planted(planted(draw("integers", 0, 3), RARE, 999), slice(100, 600), 1)
    assert stored(codes, categories={"x": tuple(map("c{}".format, range(1000)))}).profile().findings == []


@pytest.mark.parametrize("rows", [100, 3000])
def test_many_clean_columns(configure, rows):
    configure(scan_bytes=1 << 20)
    random, shape = np.random.default_rng(0), (rows, 100)
    blocks = [random.normal(size=shape), random.lognormal(size=shape), random.exponential(size=shape)]
    blocks += [random.poisson(np.geomspace(1, 100, 100), shape), random.negative_binomial(0.5, 0.1, shape)]
    blocks += [random.random(shape) < np.linspace(0.1, 0.9, 100), random.normal(10, 4, shape).round()]
    assert write_matrix("x.npy", np.hstack(blocks).astype("float32")).profile().findings == []


def test_time_that_goes_back():
    times = planted(planted(MINUTES, slice(2000, None), MINUTES[2000:] - np.timedelta64(3630, "s")), 1999, "NaT")
    matrix = stored(np.column_stack([NORMAL, COUNTS]), index=times)
    finding = only_finding(matrix, "time_goes_back")
    assert "go back once, at row 2,000 (2024-01-02T08:19:30), after row 1,998 (" in finding.message
    assert follow(finding, matrix).profile().findings == []


@pytest.mark.parametrize("name", ["x", "index"])
def test_time_that_repeats(name):
    matrix = stored(COUNTS, name, index=planted(MINUTES, [1000, 4000], MINUTES[[999, 3999]]))
    finding = only_finding(matrix, "time_repeats")
    assert "of 2 rows repeats the one before, first at row 1,000 (" in finding.message
    assert follow(finding, matrix).row_numbers().tolist() == [999, 1000]


def test_times_that_are_in_order_of_their_own():
    meters, times = np.arange(ROWS) // 500, MINUTES[np.arange(ROWS) % 500]
    by_time = np.argsort(times, kind="stable")
    for series, labels in [(meters, times), (meters[by_time], times[by_time]), (COUNTS, MINUTES[::-1])]:
        assert stored(np.column_stack([NORMAL, series]), index=labels).profile().findings == []
    assert stored(NORMAL, index=MINUTES).select(by_time).profile().findings == []
    only_finding(stored(NORMAL, index=times), "time_goes_back")
    only_finding(stored(NORMAL, index=times[by_time]), "time_repeats")


def test_a_view_gives_the_true_numbers_of_its_rows():
    values = planted(planted(NORMAL, 4000, 1e6), slice(5000, 5400), 21)
    view = stored(values).select(slice(2000, None, 2)).join(pd.Series(SKEWED[:2000], name="y"))
    outlier, stuck = view.profile().findings
    assert "at row 4,000." in outlier.message
    assert "for 200 rows, from row 5,000," in stuck.message
    assert follow(stuck, view).row_numbers().tolist() == list(range(5000, 5400, 2))
