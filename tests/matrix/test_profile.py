"""The figures of a profile and of value_counts are exact, and a profile shows well."""

import json
import pickle
import re
from collections import Counter
from html import unescape

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal, assert_series_equal

import mmapmatrix as mm
from mmapmatrix._base import progress
from mmapmatrix._view.view import View
from tests.matrices import write_matrix
from tests.matrix.test_quantiles import FLOATS, INTEGERS, awkward_columns, passes, saved  # noqa: F401
from tests.store.stores import STORES

PERCENTS = [1, 5, 25, 50, 75, 95, 99]
HOSTILE = "<script>\x1b[2J'$x$"


def check_column(found, column):
    values = column[column == column]
    distinct, counts = np.unique(values, return_counts=True)
    assert (found["count"], found["missing"]) == (len(values), len(column) - len(values))
    assert found["infinite"] == np.isinf(values).sum()
    assert found["distinct"] is pd.NA if len(distinct) > 1000 else found["distinct"] == len(distinct)
    common = sorted(counts[(counts >= len(values) / 20) | (len(distinct) <= 1000)], reverse=True)[:5]
    assert [count for _, count in found["commonest"]] == common
    assert all((values == value).sum() == count for value, count in found["commonest"])
    if not len(values):
        return
    assert (found["min"], found["max"]) == (values.min(), values.max())
    low, high = (np.percentile(values, PERCENTS, method=side).astype(float) for side in ("lower", "higher"))
    quantiles = np.array([found[f"{percent}%"] for percent in PERCENTS])
    assert ((low <= quantiles) & (quantiles <= high)).all()
    if np.isfinite(values).any():
        exact = values.astype(object)  # Python compares integers with floats exactly
        above = np.array([len(values), *((exact >= edge).sum() for edge in found["edges"]), 0])
        assert [found["below"], *found["histogram"], found["above"]] == (-np.diff(above)).tolist()
        assert sum(found["histogram"]) >= np.isfinite(values).sum() / 2


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("dtype", FLOATS + INTEGERS)
def test_every_figure_is_exact(tmp_path, configure, dtype):
    configure(scan_bytes=30_000)
    with np.errstate(all="ignore"):
        values = awkward_columns(dtype)
        values = np.column_stack([values, np.where(np.arange(len(values)) % 9, values[:, 0], values[3, 0])])
    profile = saved(tmp_path, values).profile()
    assert "histogram" in repr(profile)
    assert "<svg" in profile._repr_html_()
    for (_, found), column in zip(profile.to_pandas().iterrows(), values.T, strict=True):
        with np.errstate(all="ignore"):
            check_column(found, column)


def test_any_store_view_and_kernel_gives_the_same(tmp_path, configure, kernel):
    values = awkward_columns("float32")[:, 4:]
    rows, columns = values[:, 0] > 1, slice(None, None, -1)
    expected = saved(tmp_path, values[rows, columns]).profile().to_pandas()
    assert_allclose(expected["mean"].iloc[-1], values[rows, 0].mean(dtype=float))
    assert_allclose(expected["25%"].iloc[-4], np.quantile(values[rows, 3].astype(float), 0.25))
    configure(scan_bytes=10_000, counting_bytes=600_000)
    for matrix in [
        write_matrix(tmp_path / "x.h5", values, compression="gzip"),
        saved(tmp_path, values.T.copy().T),
    ]:
        found = matrix.select(rows, columns).profile().to_pandas()
        assert_frame_equal(found.set_axis(expected.index), expected, atol=1e-12)


@pytest.mark.parametrize(("count", "value"), [(1, 1e30), (300, -1e6), (7000, -999), (2, np.inf)])
def test_outliers_cannot_flatten_a_histogram(tmp_path, count, value):
    values = np.random.default_rng(0).normal(size=10_000)
    values[:count] = value
    found = saved(tmp_path, values).profile().to_pandas().iloc[0]
    assert max(found["histogram"]) < (10_000 - count) / 4
    assert count <= found["below"] + found["above"] < count + 50


@pytest.mark.parametrize("count", [1, 300])
@pytest.mark.parametrize("sign", [1, -1])
def test_outliers_do_not_cut_into_a_clean_tail(tmp_path, count, sign):
    values = np.random.default_rng(0).normal(size=400_000)
    values[:count] = sign * (1e6 + np.arange(count))
    found = saved(tmp_path, values).profile().to_pandas().iloc[0]
    assert [found["below"], found["above"]][::sign] == [0, count]
    assert np.count_nonzero(found["histogram"]) > 15


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_the_largest_floats_do_not_overflow(tmp_path, dtype):
    values = np.repeat(np.finfo(dtype).max * np.array([-1, -0.9, -0.5, 0.5, 0.9, 1], dtype), 10)
    found = saved(tmp_path, values).profile().to_pandas().iloc[0]
    assert (found["min"], found["max"], found["findings"]) == (values[0], values[-1], [])


def test_value_counts_keep_the_dtype_that_a_join_widened(tmp_path):
    matrix = write_matrix(tmp_path / "m.npy", np.array([[0, 0.1], [0, 0.1]], np.float32), ["key", "x"])
    joined = matrix.join(pd.DataFrame({"large": [2**24 + 1] * 2}))
    assert joined.dtype == np.float64
    assert_series_equal(joined.value_counts("x"), matrix.value_counts("x"))


def test_value_counts_of_long_doubles(tmp_path):
    values = np.array([1, 2.5, np.nan, 2.5], np.longdouble)
    assert saved(tmp_path, values).value_counts(0).to_dict() == {2.5: 2, 1: 1}
    values[0] += np.finfo(np.longdouble).eps
    if values[0] != float(values[0]):  # on some machines they are plain doubles
        with pytest.raises(TypeError, match="cannot tell apart"):
            saved(tmp_path, values).value_counts(0)


def test_a_flag_with_an_infinity_keeps_its_histogram(tmp_path):
    found = saved(tmp_path, np.array([0, 1, 1, np.inf])).profile().to_pandas().iloc[0]
    assert (found["histogram"], found["edges"], found["above"]) == ([1, 2], [0, 1, 2], 1)


@pytest.mark.parametrize("store", STORES)
def test_every_kind_of_store(tmp_path, store):
    values = np.random.default_rng(0).integers(0, 100, (300, 4)).astype("float32")
    matrix = STORES[store](tmp_path, values)
    assert_array_equal(matrix.profile().to_pandas()["50%"], np.median(values, axis=0))
    assert matrix.value_counts(2).to_dict() == Counter(values[:, 2].tolist())


def test_it_reads_the_values_four_times_at_most(tmp_path, passes):  # noqa: F811
    random = np.random.default_rng(0)
    values = np.column_stack([random.normal(size=50_000), 1.7e9 + 1e6 * random.random(50_000)])
    for dtype in ("float32", "float64"):
        matrix = saved(tmp_path, values.astype(dtype))
        matrix.profile()
        assert 2 <= passes(matrix) <= 4


def test_a_few_columns_of_a_compressed_file_are_decoded_once(tmp_path, passes):  # noqa: F811
    view = write_matrix(tmp_path / "x.h5", awkward_columns("float32"), compression="gzip").select(columns=[7])
    view.profile()
    assert passes(view) == 1


def test_a_few_columns_of_a_wide_file_beyond_memory(tmp_path, configure):
    values = np.random.default_rng(0).normal(size=(100, 5000))
    configure(free_memory=4_000_000)
    assert_array_equal(saved(tmp_path, values).quantile(), np.quantile(values, 0.5, axis=0))


@pytest.mark.parametrize("shape", [(0, 2), (3, 0), (1, 2)])
@pytest.mark.parametrize("dtype", [bool, np.longdouble])
def test_next_to_nothing(tmp_path, shape, dtype):
    profile = saved(tmp_path, np.ones(shape, dtype)).profile()
    assert profile.findings == []
    assert profile.to_pandas()["count"].tolist() == [shape[0]] * shape[1]
    assert all(
        ("No findings" if all(shape) else "no values") in text for text in (repr(profile), profile._repr_html_())
    )


def test_complex_numbers_are_refused(tmp_path):
    matrix = saved(tmp_path, np.ones((2, 2), complex))
    for method in (matrix.profile, matrix.quantile):
        with pytest.raises(TypeError, match="complex numbers have no order"):
            method()


@pytest.fixture
def hostile(tmp_path):
    values = np.float32([[0, 1], [0, np.inf], [0, 2]])
    names, labels = [HOSTILE, f"{HOSTILE}é"], [f"{HOSTILE}{row}" for row in range(3)]
    return write_matrix(tmp_path / "<i>.npy", values, names, index=labels, categories={HOSTILE: (HOSTILE,)})


def test_users_text_stays_text(hostile):
    profile = hostile.profile()
    page = profile._repr_html_()
    assert not re.search("<script|<i>|\x1b", page)
    assert "&lt;script&gt;" in page
    assert "\x1b" not in repr(profile) + "".join(finding.message for finding in profile.findings)
    codes = [unescape(code) for code in re.findall("<code>(.*?)</code>", page)]
    assert [eval(code, {"m": hostile}).shape for code in codes] == [(2, 2), (3, 1)]
    assert profile.to_pandas().loc[HOSTILE, "commonest"] == [(HOSTILE, 3)]
    assert repr(pickle.loads(pickle.dumps(profile))) == repr(profile)


def test_very_many_columns_stay_readable(tmp_path, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    values = np.random.default_rng(0).normal(size=(30, 3000)).astype("float32")
    values[:, ::3], values[5, 1001:1031:3] = 0, np.inf
    matrix = saved(tmp_path, values)
    profile = matrix.profile()
    lines = repr(profile).splitlines()
    assert len(lines) < 70
    assert len(profile._repr_html_()) < 60_000
    table = lines[next(at for at, line in enumerate(lines) if line.startswith("column")) : -2]
    assert max(map(len, table)) <= 80
    assert {"0", "1001", "2999", "…"} <= {line.split()[0] for line in table}
    messages, narrower = (eval(line, {"m": matrix}) for line in lines if " for f in " in line)
    assert len(messages) == 10
    assert narrower.shape == (30, 2000)


@pytest.mark.slow
def test_all_of_87_columns_show_and_a_hundred_thousand_stay_small(tmp_path):
    profile = saved(tmp_path, np.random.default_rng(0).normal(size=(30, 87))).profile()
    assert re.findall(r"<tr><th>(\d+)</th>", profile._repr_html_()) == list(map(str, range(87)))
    page = saved(tmp_path, np.zeros((2, 100_000), "int8")).profile()._repr_html_()
    assert len(page) < 60_000
    assert all(text in page for text in ("<th>99999</th>", "99,980 more columns"))


def test_the_command(hostile, cli, tmp_path):
    path = tmp_path / "<i>.npy"
    status, text, _ = cli("profile", path)
    assert status == 0
    assert text.startswith(repr(hostile.profile()))
    names = {}
    exec(re.findall("`(.*)`", text)[-1], names)
    assert names["m"].shape == (3, 2)

    report = json.loads(cli("profile", path, "--json")[1], parse_constant=pytest.fail)
    assert [each["kind"] for each in report["findings"]] == ["infinite", "constant"]
    assert {"min": 1, "50%": 2, "max": None, "infinite": 1}.items() <= report["columns"][1].items()

    page = cli("profile", "--html", path)[1]
    assert page.startswith("<!DOCTYPE html>")
    assert page.isascii()
    assert not re.search("<script|<i>", page)
    assert cli("profile", path, "--json", "--html")[0] == 2


@pytest.mark.parametrize("call", [mm.Matrix.profile, mm.Matrix.quantile, lambda m: m.value_counts(0)])
def test_a_long_call_shows_progress_and_stops_at_ctrl_c(tmp_path, monkeypatch, configure, capsys, call):
    matrix, reads, read = saved(tmp_path, np.arange(100_000.0)), [], View.read

    def interrupted(view):
        reads.append(view)
        if len(reads) == 5:
            raise KeyboardInterrupt
        return read(view)

    configure(scan_bytes=800, quiet_scan_bytes=1000)
    monkeypatch.setattr(progress, "_is_watched", lambda: True)
    monkeypatch.setattr(View, "read", interrupted)
    with pytest.raises(KeyboardInterrupt):
        call(matrix)
    assert len(reads) < 200
    assert " rows/s" in capsys.readouterr().err


@pytest.mark.parametrize("options", [{}, {"dropna": False}, {"normalize": True}])
@pytest.mark.parametrize("rows", [slice(None), slice(None, None, -3), slice(0)])
def test_value_counts_are_those_of_pandas(tmp_path, configure, options, rows):
    configure(scan_bytes=4000)
    random = np.random.default_rng(0)
    values = np.column_stack([random.normal(size=2000).round(1), random.poisson(0.3, 2000)]).astype("float16")
    values[::11] = np.nan
    labels, categories = [f"r{row % 7}" for row in range(2000)], {"c": tuple("zyxwvuts")}
    matrix = write_matrix(tmp_path / "x.h5", values, ["x", "c"], index=labels, categories=categories).select(rows)
    frame = matrix.to_pandas().rename_axis("index").reset_index()
    for column, name in [("x", "x"), (-1, "c"), ("index", "index")]:
        found, expected = matrix.value_counts(column, **options), frame[name].value_counts(**options)
        assert found.is_monotonic_decreasing or found.isna().all()
        assert_series_equal(found.sort_index(), expected.sort_index())


def test_value_counts_of_many_large_integers(tmp_path, configure):
    matrix = saved(tmp_path, 2**62 + np.arange(700_000) % 600_000)
    counts = matrix.value_counts(0)
    assert_array_equal(counts.index, 2**62 + np.arange(600_000))
    assert counts.tolist() == [2] * 100_000 + [1] * 500_000
    configure(free_memory=1000)  # it counts only for more than 32 MiB, hence so many values
    with pytest.raises(MemoryError, match="different values of '0'"):
        matrix.value_counts(0)
    with pytest.raises(KeyError, match="no column is named 'x'"):
        matrix.value_counts("x")
    with pytest.raises(TypeError, match="one column's name or position"):
        matrix.value_counts(["0"])
