"""Filters by many values and periods, and what calls on a column of many categories leave untouched."""

import datetime

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import mmapmatrix as mm
from mmapmatrix._table import text_order
from mmapmatrix._table.side_columns import TextColumn
from mmapmatrix._view import given_times

MANY = 12_000


@pytest.fixture
def users(tmp_path):
    texts = [f"u{number}" for number in np.random.default_rng(0).permutation(MANY)]
    codes = np.append(np.arange(MANY), [-1, 5])
    frame = pd.DataFrame({"user": pd.Categorical.from_codes(codes, texts), "x": np.arange(MANY + 2)})
    return mm.convert(frame, tmp_path / "users.npy"), frame


@pytest.fixture(params=[None, "Europe/Oslo"])
def hours(request, tmp_path):
    times = pd.Series(pd.date_range("2024-03-20", periods=500, freq="47min", tz=request.param, unit="ns"))
    frame = pd.DataFrame({"time": times, "other": times.mask(times.index % 7 == 3), "x": np.arange(500)})
    return mm.convert(frame, tmp_path / "hours.npy", index_col="time"), frame


def test_a_preview_of_very_many_categories_has_only_its_own(users):
    matrix, frame = users
    shown = matrix.tail(3)["user"]
    assert shown.astype(object).tolist() == frame["user"].tail(3).astype(object).tolist()
    assert len(shown.cat.categories) == 2


def test_a_few_texts_are_found_without_hashing_the_others(users, monkeypatch):
    matrix, frame = users
    monkeypatch.setattr(text_order, "codes_by_text", None)
    wanted = frame["user"][5]
    assert matrix.filter({"user": wanted})["x"].tolist() == [5, MANY + 1]
    assert matrix.filter({"user": [wanted, None]})["x"].tolist() == [5, MANY, MANY + 1]
    assert matrix.filter(lambda rows: rows["user"] == wanted)["x"].tolist() == [5, MANY + 1]
    assert (matrix["user"] == matrix["user"]).sum() == MANY + 1


def test_only_the_texts_of_the_rows_are_put_in_order(users, monkeypatch, configure):
    matrix, frame = users
    configure(scan_bytes=64)
    compared, compare = [], text_order._Signs._compared
    monkeypatch.setattr(text_order._Signs, "_compared", lambda self, it: compared.extend(it) or compare(self, it))
    some, expected = matrix.select(slice(40)), [at for at in range(40) if int(frame["user"][at][1:]) < 5000]
    assert some.filter({"user": slice(None, "u5000")})["x"].tolist() == expected
    assert some.filter(lambda rows: rows["user"] < "u5000")["x"].tolist() == expected
    assert len(compared) == 40


def test_numbers_that_share_a_float_are_told_apart():
    order = text_order.CategoryOrder("id", ("9007199254740993", "9007199254740992", "7", "7.0", "x"), False)
    assert [order.codes_of(value) for value in (2**53 + 1, 2**53, 7, 8)] == [[0], [1], [2, 3], []]
    assert_array_equal(order.signs_against(2**53)(np.array([0, 1, 2, 4, np.nan])), [1, 0, -1, np.nan, np.nan])


@pytest.mark.parametrize("name", ["time", "other"])
def test_many_periods_take_one_search_for_a_run(hours, name, monkeypatch):
    matrix, frame = hours
    searches, contain = [], given_times.Periods.contain
    monkeypatch.setattr(given_times.Periods, "contain", lambda self, it: searches.append(1) or contain(self, it))
    days = ["2024-03-21", "2024-03-22", datetime.date(2024, 3, 31), "2024-04", "2024-04-02", "1500", "2900-01-01"]
    found = matrix.filter({name: [*days, frame[name][1], None]})
    day = frame[name].dt.strftime("%m-%d")
    expected = day.isin(["03-21", "03-22", "03-31"]) | (day >= "04") | (frame.index == 1) | frame[name].isna()
    assert_array_equal(found["x"], frame["x"][expected])
    assert len(searches) == 1


@pytest.mark.parametrize("name", ["time", "other"])
def test_a_day_means_the_same_in_a_function_as_in_a_dict(hours, name):
    matrix, frame = hours
    is_that_day = (frame[name].dt.strftime("%F") == "2024-03-31").to_numpy()
    for condition in (
        {name: "2024-03-31"},
        lambda rows: rows[name] == "2024-03-31",
        lambda rows: ~(datetime.date(2024, 3, 31) != rows[name]),
        lambda rows: np.isin(rows[name], ["2024-03-31", "1999"]),
        lambda rows: (rows[name] >= "2024-03-31") & (rows[name] < "2024-04") & (rows[name] < "2900"),
    ):
        assert_array_equal(matrix.filter(condition)["x"], frame["x"][is_that_day])
    assert_array_equal(matrix[name] == "2024-03-31", is_that_day)


@pytest.mark.parametrize("name", ["id", "note"])
def test_texts_are_filtered_without_being_decoded(tmp_path, monkeypatch, name):
    texts = ["b", "é", None, "ab", "", "a"]
    frame = pd.DataFrame({"id": [text or "z" for text in texts], "note": texts, "x": np.arange(6)})
    matrix = mm.convert(frame, tmp_path / "texts.npy", index_col="id", side_columns=["note"])
    assert matrix.filter(lambda rows: np.char.startswith(rows[name].astype(str), "a"))["x"].tolist() == [3, 5]
    assert matrix.filter({name: slice("a", "b")})["x"].tolist() == [3, 5]
    monkeypatch.setattr(TextColumn, "take", None)
    blank = [2, 4] * (name == "note")
    for condition, expected in [
        ({name: "a"}, [5]),
        ({name: ["é", "b", "c"]}, [0, 1]),
        ({name: ["", "c"]}, blank),
        ({name: ""}, blank),
        ({name: None}, blank[:1]),
        (lambda rows: rows[name] == "ab", [3]),
        (lambda rows: np.isin(rows[name], ["ab", "é"]), [1, 3]),
    ]:
        assert matrix.filter(condition)["x"].tolist() == expected


def test_a_missing_integer_passes_no_test_of_a_function(tmp_path):
    frame = pd.DataFrame({"n": pd.array([1, None, 2**60 + 1], "Int64"), "x": [0, 1, 2]})
    matrix = mm.convert(frame, tmp_path / "gaps.npy")
    assert matrix.filter(lambda rows: rows["n"] < 5)["x"].tolist() == [0]
