"""Each kind of finding: planted, its innocent look-alikes, and its advice as a user would type it."""

import pickle
import re
import threading
from pathlib import Path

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


def rows_of(finding):
    assert isinstance(finding.rows, mm.Matrix)
    return finding.rows.row_numbers().tolist()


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
    assert rows_of(finding) == RARE.tolist()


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
        assert rows_of(finding) == RARE.tolist()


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
    assert rows_of(finding) == rows.tolist()


def test_infinities_codes_and_outliers_in_one_column_are_each_told_once():
    values = planted(planted(planted(NORMAL, RARE, -999), [7, 900], np.inf), 55, -1e9)
    matrix = stored(planted(values, slice(100, 120), np.nan))
    code, outlier, infinite = matrix.profile().findings
    assert (code.kind, outlier.kind, infinite.kind) == ("missing_code", "outliers", "infinite")
    assert follow(outlier, matrix).row_numbers().tolist() == [55]
    assert [rows_of(each) for each in (code, outlier, infinite)] == [RARE.tolist(), [55], [7, 900]]
    assert "in 2 rows, first at row 7," in infinite.message
    assert_array_equal(follow(infinite, matrix).row_numbers(), np.setdiff1d(range(ROWS), [7, 900]))


@pytest.mark.parametrize(("values", "value"), [(NORMAL, 21.5), (NORMAL, 0), (COUNTS, 3), (SKEWED.cumsum(), 5000)])
@pytest.mark.parametrize("start", [1000, 3001, 5700])
def test_a_stuck_sensor(kernel, values, value, start):
    values = planted(values, slice(start - 1, start + 301), value + 1)
    matrix = stored(planted(values, slice(start, start + 300), value))
    finding = only_finding(matrix, "stuck")
    assert f"stays at {value} for 300 rows, from row {start:,}," in finding.message
    assert follow(finding, matrix).row_numbers().tolist() == rows_of(finding) == list(range(start, start + 300))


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
    assert len(finding.rows) == ROWS
    assert_array_equal(exact[name].astype(int), ids)
    assert not exact.profile().findings


@pytest.mark.parametrize(
    ("values", "kind", "words"),
    [
        (planted(NORMAL, slice(10, 5410), np.nan), "mostly_missing", "(90%), first at row 10. They are one stretch"),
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
    assert rows_of(finding) == np.flatnonzero(np.isnan(values)).tolist() if "missing" in kind else finding.rows is None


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
    "missing at random": planted(NORMAL, COUNTS > 4, np.nan),
    "missing every night": planted(NORMAL, np.arange(ROWS) % 600 > 400, np.nan),
    "the start of a moving average": planted(NORMAL, slice(200), np.nan),
    "sorted, with the missing last": np.sort(planted(NORMAL, COUNTS > 5, np.nan)),
    "signed": NORMAL - 20,
    "a tail that runs past zero": NORMAL - 8,
    "a skewed tail that runs past zero": draw("gumbel", 15, 10),
    "noise about zero at night": np.where(COUNTS > 4, SKEWED * 300, planted(np.zeros(ROWS), RARE, -NORMAL[RARE] / 99)),
    "rare moves either way": np.where(COUNTS > 8, NORMAL - 20, 0),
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
    assert rows_of(finding) == [1998, 2000]


@pytest.mark.parametrize("name", ["x", "index"])
def test_newest_first_with_a_step_forward(name):
    matrix = stored(COUNTS, name, index=planted(MINUTES, [999, 1000], MINUTES[[1000, 999]])[::-1])
    assert rows_of(only_finding(matrix, "time_goes_back")) == [4999, 5000]


def test_times_that_repeat_are_no_finding():
    assert stored(COUNTS, index=planted(MINUTES, [1000, 4000], MINUTES[[999, 3999]])).profile().findings == []
    assert stored(COUNTS, index=MINUTES[np.arange(ROWS) // 12]).profile().findings == []


def test_times_that_are_in_order_of_their_own():
    meters, times = np.arange(ROWS) // 500, MINUTES[np.arange(ROWS) % 500]
    by_time = np.argsort(times, kind="stable")
    for series, labels in [(meters, times), (meters[by_time], times[by_time]), (COUNTS, MINUTES[::-1])]:
        assert stored(np.column_stack([NORMAL, series]), index=labels).profile().findings == []
    assert stored(NORMAL, index=MINUTES).select(by_time).profile().findings == []
    only_finding(stored(NORMAL, index=times), "time_goes_back")


def test_a_view_gives_the_true_numbers_of_its_rows():
    values = planted(planted(NORMAL, 4000, 1e6), slice(5000, 5400), 21)
    view = stored(values).select(slice(2000, None, 2)).join(pd.Series(SKEWED[:2000], name="y"))
    outlier, stuck = view.profile().findings
    assert "at row 4,000." in outlier.message
    assert "for 200 rows, from row 5,000," in stuck.message
    assert follow(stuck, view).row_numbers().tolist() == rows_of(stuck) == list(range(5000, 5400, 2))
    assert (rows_of(outlier), outlier.rows.columns) == ([4000], ("x", "y"))


def test_the_rows_of_a_code_in_a_float32_part_among_float64():
    parts = [
        write_matrix(f"{dtype}.h5", values.astype(dtype)[:, None])
        for dtype, values in (("f4", planted(NORMAL, RARE, -999.9)), ("f8", NORMAL))
    ]
    assert rows_of(only_finding(mm.open(parts), "missing_code")) == RARE.tolist()


def test_a_pickled_profile_has_its_rows_and_outlives_its_file():
    with stored(planted(NORMAL, RARE, -999)) as matrix:
        saved = pickle.dumps(matrix.select(slice(2000)).profile())
    assert rows_of(pickle.loads(saved).findings[0]) == RARE[RARE < 2000].tolist()
    assert b"_inspect" not in saved
    Path("x.npy").rename("gone.npy")
    profile = pickle.loads(pickle.dumps(pickle.loads(saved)))
    assert "is -999 in 7 rows" in repr(profile)
    with pytest.raises(FileNotFoundError):
        len(profile.findings[0].rows)


def test_a_profile_of_a_view_that_cannot_be_pickled_still_can():
    lock = threading.Lock()
    profile = stored(planted(NORMAL, 5, np.inf)).assign(y=lambda rows: rows["x"] + lock.locked()).profile()
    assert rows_of(profile.findings[0]) == [5]
    loaded = pickle.loads(pickle.dumps(profile))
    assert (loaded.findings, loaded.findings[0].rows) == (profile.findings, None)


@pytest.mark.parametrize("name", ["profile", "finding"])
def test_a_released_pickle_shows_and_has_no_rows(name):
    loaded = pickle.loads((Path(__file__).parents[1] / f"fixtures/releases/9b27066/stored/{name}.pickle").read_bytes())
    assert getattr(loaded, "findings", [loaded])[0].rows is None
    assert "repeats the one before" in repr(loaded)
    assert name == "finding" or "Time repeats" in loaded._repr_html_()


@pytest.mark.parametrize(("start", "stop"), [(0, 700), (1001, 1100), (255, 2817), (5900, ROWS)])
@pytest.mark.parametrize("run_bytes", [4000, 1 << 20])
def test_a_missing_stretch(kernel, configure, start, stop, run_bytes):
    configure(scan_bytes=run_bytes)
    values = planted(planted(NORMAL, np.arange(3000, 5800, 7), np.nan), slice(start, stop), np.nan)
    matrix = stored(values)
    finding = only_finding(matrix, "missing_stretch")
    assert re.search(rf"of {stop - start:,} rows .* from row {start:,} to (row {stop - 1:,}|the end)", finding.message)
    assert follow(finding, matrix).row_numbers().tolist() == rows_of(finding) == list(range(start, stop))


def test_two_missing_stretches_of_a_side_column():
    rows = [*range(900, 1200), *range(4000, 4100)]
    frame = pd.DataFrame({"x": NORMAL, "note": planted(np.arange(ROWS).astype(str).astype(object) + "a", rows, None)})
    profile = mm.convert(frame, "x.npy").profile()
    (finding,) = profile.findings
    assert (finding.column, rows_of(finding)) == ("note", rows)
    assert "from row 900 to row 1,199, and in 1 more." in finding.message
    assert profile.to_pandas().loc["note", ["findings", "missing_share"]].tolist() == [["missing_stretch"], 400 / ROWS]
    assert all("400 (6.7%)" in text for text in (repr(profile), profile._repr_html_()))


@pytest.mark.parametrize(
    ("name", "values", "dtype"),
    [
        ("x", 3 + 8 * SKEWED, "float32"),
        ("x", SKEWED * (COUNTS > 3), "float64"),
        ("x", (100 * SKEWED).round() + 2, "int32"),
        ("unitPrice", NORMAL + 1, "float32"),
        ("total_amount", 1000 + NORMAL, "float32"),
    ],
)
def test_a_few_negative_amounts(name, values, dtype):
    rows = np.flatnonzero(values > np.median(values))[100:2000:190]
    matrix = stored(planted(values, rows, -values[rows]), name, dtype)
    finding = only_finding(matrix, "negatives")
    assert re.search(rf"is negative in 10 rows .* at row {rows[values[rows].argmax()]:,}\.", finding.message)
    assert follow(finding, matrix).row_numbers().tolist() == rows_of(finding) == rows.tolist()


def test_negative_amounts_beside_a_code_and_in_a_signed_column():
    values = planted(3 + 8 * SKEWED, [7, 8, 4000], [-12.5, -20.25, -9.5])
    code, negatives = stored(planted(values, RARE, -9999)).profile().findings
    assert (rows_of(code), rows_of(negatives)) == (RARE.tolist(), [7, 8, 4000])
    assert "in 3 rows, down to -20.25 at row 8." in negatives.message
    assert stored(values, "net_income").profile().findings == []
    assert stored(NORMAL - 15, "amount").profile().findings == []


def categories(texts, codes):
    return stored(codes, categories={"x": tuple(texts)})


@pytest.mark.parametrize("others", [3, 70_000])
@pytest.mark.parametrize(
    ("usual", "rare", "shown"),
    [
        ("Lima", "LIMA", "'LIMA'"),
        ("NY", "ny", "'ny'"),
        ("Lima", "Lima ", "'Lima '"),
        ("New York", "NewYork", "'NewYork'"),
        ("New York", "New\xa0York", r"'New\xa0York'"),
        ("Z\xfcrich", "Zu\u0308rich", r"'Zu\u0308rich'"),
    ],
)
def test_categories_that_are_spelled_twice(usual, rare, shown, others):
    texts = [rare, usual, *map("town {}".format, range(others))]
    codes = planted(planted(1 + np.arange(ROWS) % 4.0, RARE, 0), 5, np.nan)
    matrix = categories(texts, codes)
    finding = only_finding(matrix, "spellings")
    assert (
        f"(1,500 rows) and {shown} (40 rows) as different categories. A rarer spelling is at row 1,234."
        in finding.message
    )
    assert follow(finding, matrix).row_numbers().tolist() == rows_of(finding) == RARE.tolist()
    assert matrix.select(slice(1000)).profile().findings == []


def test_several_sets_of_spellings():
    codes = planted(planted(np.arange(ROWS) % 2, RARE, 2), [9, 10], [3, 4])
    finding = only_finding(categories(["yes", "no", "Yes", "No", "NO"], codes), "spellings")
    assert "'Yes' (40 rows) as different categories, and 1 more such set." in finding.message
    assert rows_of(finding) == [9, 10, *RARE]


@pytest.mark.parametrize(
    "texts",
    [
        ["AA", "Aa", "aa"],
        ["mW", "MW"],
        ["1 23", "12 3"],
        ["resume", "r\xe9sum\xe9"],
        sorted({"".join(key) for key in np.random.default_rng(0).choice(list("abcdABCD123"), (2000, 5))}),
    ],
)
def test_categories_that_are_meant_to_differ(texts):
    assert categories(texts, draw("integers", 0, len(texts))).profile().findings == []


def timed(times, name="x.npy", **columns):
    values = np.random.default_rng(1).normal(size=len(times))
    return mm.convert(pd.DataFrame({**columns, "time": times, "x": values}), name)


def events(mean, count=ROWS):
    return pd.Timestamp("2024-01-01") + pd.to_timedelta(np.random.default_rng(0).exponential(mean, count).cumsum(), "s")


def at_work(times):
    return times[(times.day_of_week < 5) & (times.hour >= 9) & (times.hour < 17)]


def without(times, start, stop):
    return times[(times < start) | (times >= stop)]


HOURS, DAYS = pd.date_range("2024-01-01", periods=ROWS, freq="h"), pd.date_range("2019-01-01", "2024-12-31")


@pytest.mark.parametrize(
    ("times", "start", "stop", "length"),
    [
        (HOURS, "2024-02-07 13:00", "2024-02-07 14:00", "2 hours"),
        (HOURS, "2024-02-10", "2024-02-12", "2.04 days"),
        (HOURS.tz_localize("UTC").tz_convert("Asia/Tokyo"), "2024-03-05", "2024-03-06", "25 hours"),
        (HOURS.repeat(3), "2024-02-07", "2024-02-08", "25 hours"),
        (at_work(HOURS), "2024-04-01", "2024-05-01", "32.7 days"),
        (events(60), "2024-01-02 10:00", "2024-01-02 14:00", "4.0[0-9] hours"),
        (pd.date_range("2000-01-01", periods=200, freq="MS"), "2005-03-01", "2005-04-01", "59 days"),
    ],
)
@pytest.mark.parametrize("order", [1, -1])
def test_a_gap_in_time(times, start, stop, length, order):
    times = without(times, start, stop)[::order]
    finding = only_finding(timed(times), "time_gap")
    assert re.match(f"'time' has no rows for {length}, between .*[^s]\\. To look", finding.message)
    edges = [times[times < start].max(), times[times >= stop].min()]
    assert rows_of(finding) == np.flatnonzero(times.isin(edges)).tolist()


def test_gaps_in_a_side_column_and_in_all_of_several_series():
    times = without(without(HOURS[:2000], "2024-01-10", "2024-01-11"), "2024-03-01", "2024-03-05")
    matrix = timed(times, id=[f"trip {row}" for row in range(len(times))])
    finding = only_finding(matrix, "time_gap")
    assert "between 2024-02-29T23:00:00 and 2024-03-05T00:00:00. That is the longest of 2 gaps." in finding.message
    assert (matrix.side_columns, rows_of(finding)) == (("time",), [215, 216, 1415, 1416])
    assert follow(finding, matrix).row_numbers().tolist() == list(range(1413, 1419))
    both = timed(
        times.append(without(HOURS[:2000], "2024-03-01", "2024-03-05")), "y.npy", meter=np.arange(3784) >= 1880
    )
    assert rows_of(only_finding(both, "time_gap")) == [1415, 1416, 3319, 3320]


def test_one_stray_time_is_a_gap():
    assert rows_of(only_finding(timed(events(60).insert(0, pd.Timestamp("1700-01-01"))), "time_gap")) == [0, 1]


UNBROKEN = {
    "nights and weekends": at_work(HOURS),
    "one night": at_work(pd.date_range("2024-01-02", "2024-01-04", freq="min")),
    "one weekend": at_work(pd.date_range("2024-01-03", "2024-01-11", freq="min")),
    "two weekends": pd.bdate_range("2024-01-03", periods=13).repeat(5),
    "Easter": without(at_work(HOURS), "2024-03-29", "2024-04-02"),
    "business days, with holidays": DAYS[(DAYS.day_of_week < 5) & (DAYS.day_of_year > 1) & (DAYS.day_of_year != 359)],
    "closed every August": DAYS[DAYS.month != 8][:700],
    "months": pd.date_range("2000-01-01", periods=200, freq="MS"),
    "clocks that go forward": without(HOURS, "2024-03-31 02:00", "2024-03-31 03:00"),
    "events": events(60),
    "events in whole seconds": events(0.3).floor("s"),
    "events at work": at_work(events(300)),
    "a sample": HOURS[np.random.default_rng(0).random(ROWS) < 0.8],
    "a slow start": pd.Timestamp("2020-01-01") + pd.to_timedelta(np.sort(-draw("exponential", 100)), "D"),
}


@pytest.mark.parametrize("name", UNBROKEN)
def test_pauses_that_are_no_gaps(name):
    assert timed(UNBROKEN[name]).profile().findings == []
