"""With a time index, cuts go by time, and a time that a user gives is read in the column's zone."""

import datetime
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import mmapmatrix as mm
from mmapmatrix._view.time_order import time_index
from mmapmatrix.numpy import SequenceDataset

pytestmark = pytest.mark.usefixtures("in_a_folder")
HOURS = pd.date_range("2024-10-26", "2024-11-01", freq="h", tz="Europe/Oslo", name="t")


def stored(times, name="m", **more):
    frame = pd.DataFrame({"row": range(len(times)), **more}, pd.Index(times, name="t"))
    return mm.convert(frame, f"{name}.npy", overwrite=True)


def days(numbers):
    return np.datetime64("2024-01-01") + np.asarray(numbers).astype("m8[D]")


@pytest.mark.parametrize(
    "order", [np.sort, lambda it: np.sort(it)[::-1], lambda it: it], ids=["rising", "falling", "any"]
)
@pytest.mark.parametrize("gap", [0, 40])
def test_walking_forward_never_trains_on_the_present_or_the_future(order, gap, configure):
    configure(labels_at_a_time=64)
    numbers = order(np.random.default_rng(0).integers(100, size=1000))
    ends = np.sort(numbers)[[250, 500, 750]].tolist()
    folds = stored(days(numbers)).folds(3, walk_forward=True, gap=gap)
    for (train, valid), start, stop, rank in zip(folds, ends, [*ends[1:], 100], [250, 500, 750], strict=True):
        assert train.row_numbers().tolist() == np.flatnonzero(numbers < np.sort(numbers)[rank - gap]).tolist()
        assert valid.row_numbers().tolist() == np.flatnonzero((numbers >= start) & (numbers < stop)).tolist()


@pytest.mark.parametrize(
    ("times", "message"),
    [
        (days([0] * 6), "same time in 't'"),
        (days([0, 1, 2, 2, 2, 2]), "a fold would have none"),
        ([*days([0, 1, 2]), None], "row 3 of the file has no time in 't'"),
    ],
)
def test_what_cannot_be_cut_by_time_is_refused(times, message):
    with pytest.raises(ValueError, match=message):
        stored(pd.to_datetime(times)).folds(2, walk_forward=True)


def test_of_several_columns_of_times_one_that_is_out_of_order_must_be_named():
    frame = pd.DataFrame({"born": days([3, 1, 2, 0]), "seen": days(range(10, 14)), "x": 1})
    with pytest.raises(ValueError, match="several columns of times.*groups='born'"):
        mm.convert(frame, "m.npy").folds(2, walk_forward=True)
    assert mm.open("m.npy").folds(2, groups="seen", walk_forward=True)[1][1].row_numbers().tolist() == [3]
    assert mm.convert(frame, "named.npy", index_col="born").folds(2, walk_forward=True)[1][1].row_numbers() == [0]


@pytest.mark.parametrize("options", [{"index_col": "t"}, {"categorical": "t"}, {"side_columns": "t"}])
def test_dates_that_are_text_are_never_ordered_as_text(options):
    Path("in.csv").write_text("x,t\n1,02/01/2024\n2,01/02/2024\n3,03/01/2024\n")
    with pytest.warns(mm.MatrixWarning) if "categorical" not in options else np.errstate():
        m = mm.convert("in.csv", "m.npy", **options)
    calls = [
        lambda: mm.convert(m, "sorted.npy", sort_by="t"),
        lambda: m.filter({"t": slice("01/02/2024", None)}),
        lambda: m.folds(2, groups=None if m.index is not None else "t", walk_forward=True),
        lambda: m.split(0.5, 0.5, groups="t", random=False),
    ]
    for call in calls:
        with pytest.raises(ValueError, match=r"holds dates as text.*parse_dates=\['t'\]"):
            call()


@pytest.mark.parametrize("text", ["2024-10-27", "2024-10", "2024-10-28 05"])
def test_text_and_a_period_mean_that_span_in_the_zone(text):
    m, expected = stored(HOURS), np.atleast_1d(pd.Series(range(len(HOURS)), HOURS).loc[text]).tolist()
    for wanted in (text, pd.Period(text)):
        assert m.filter({"t": wanted})["row"].tolist() == np.ravel(m.loc[wanted, "row"]).tolist() == expected
        assert m.filter({"t": slice(wanted, None)})[0, "row"] == expected[0]


@pytest.mark.parametrize(
    "midnight",
    ["2024-10-28", datetime.date(2024, 10, 28), np.datetime64("2024-10-28"), HOURS[49], np.datetime64("2024-10-27T23")],
)
def test_a_day_begins_at_midnight_in_the_zone(midnight):
    m = stored(HOURS, end=HOURS)
    for mask in (m.index >= midnight, m["end"] >= midnight):
        assert mask.argmax() == 49
    assert len(m.filter(lambda rows: rows["end"] < midnight)) == 49


def test_an_hour_that_the_clocks_show_twice_needs_its_offset():
    m = stored(HOURS)
    with pytest.raises(ValueError, match="twice"):
        m.filter({"t": slice("2024-10-27 02:00", None)})
    assert m.filter({"t": slice("2024-10-27 02:00+01:00", None)})[0, "row"] == 27


def test_times_with_a_zone_never_match_times_without_one():
    zoned, plain = stored(HOURS, "zoned"), stored(HOURS.tz_convert(None), "plain")
    calls = [
        lambda: zoned.join(plain.to_pandas()["row"].rename("other")),
        lambda: plain.join(zoned.to_pandas()["row"].rename("other")),
        lambda: zoned.filter({"t": pd.Timestamp("2024-10-27")}),
        lambda: plain.filter({"t": "2024-10-27T00:00+02:00"}),
        lambda: plain.loc[HOURS[0]],
        lambda: zoned["t"] < plain["t"],
        lambda: zoned.index == plain.index,
        lambda: plain.index == HOURS,
    ]
    for call in calls:
        with pytest.raises(TypeError, match="times with a zone"):
            call()
    with pytest.raises(mm.FormatError, match="have a zone in .*zoned.npy, but none in .*plain.npy"):
        mm.open(["zoned.npy", "plain.npy"])


def test_the_times_of_a_released_file_match_either_kind():
    for path in (Path(__file__).parents[1] / "fixtures/releases/9b27066/stored").glob("visits.npy*"):
        shutil.copy(path, ".")
    for visits in (mm.open("visits.npy"), mm.convert("visits.npy", "copy.npy")):
        for day in (pd.Timestamp("2024-01-02"), pd.Timestamp("2024-01-02 01:00+01:00")):
            joined = visits.join(pd.Series([1.0], [day], name="y"), how="inner")
            assert joined.row_numbers().tolist() == list(range(30, 60))


def test_the_same_labels_in_the_same_order_join_by_position():
    m = stored(days([0, 0, 1]))
    assert m.join(pd.Series([7.0, 8, 9], m.index[:], name="r"))["r"].tolist() == [7, 8, 9]
    with pytest.raises(ValueError, match="more than once"):
        m.join(pd.Series([7.0, 8, 9], m.index[::-1], name="r"))


@pytest.mark.parametrize("as_given", [np.asarray, list, pd.Series])
def test_a_mask_is_no_value_for_a_filter(as_given):
    m = stored(days(range(5)))
    with pytest.raises(TypeError, match=r"is a mask.*m.select\(mask\)"):
        m.filter({"row": as_given(m["row"] > 2)})


def test_times_beside_labels_of_ids_count_too():
    m = mm.convert(
        pd.DataFrame({"id": [f"n{it}" for it in range(9)], "t": days(range(9))[::-1], "y": range(9)}), "m.npy"
    )
    assert m.index.name == "id"
    assert [valid["y"].tolist() for _, valid in m.folds(2, walk_forward=True)] == [[3, 4, 5], [0, 1, 2]]
    with pytest.raises(ValueError, match="the time in 't' goes back"):
        SequenceDataset(m, 3, target="y", horizon=1)


@pytest.mark.parametrize(("numbers", "is_series"), [(range(9), True), (range(9, 0, -1), True), ([2, 0, 1], False)])
def test_unasked_a_side_column_counts_only_if_the_rows_are_sorted_by_it(numbers, is_series):
    m = mm.convert(pd.DataFrame({"t": days(numbers), "y": 1}), "m.npy", index_col=None)
    assert (time_index(m._view) is not None) == is_series


@pytest.mark.parametrize("texts", [["2024-01-03", "2024-01-02", "2024-01-01"], ["2024-12", "2024-11", "2024-10"]])
def test_labels_that_spell_dates_are_not_cut_by_position(texts):
    with pytest.raises(ValueError, match="holds dates as text"):
        stored(texts).folds(2, walk_forward=True)


@pytest.mark.parametrize("spelling", ["%b %Y", "%B %Y", "%b-%y", "%m/%Y", "Q1 %Y"])
def test_months_and_quarters_are_not_sorted_as_text(spelling):
    months = pd.DataFrame({"x": 1, "month": pd.date_range("2023-11", periods=4, freq="MS").strftime(spelling)})
    with pytest.raises(ValueError, match="holds dates as text"):
        mm.convert(months, "m.npy", sort_by="month")


@pytest.mark.parametrize("day", [datetime.date(2024, 10, 27), np.datetime64("2024-10-27")])
def test_a_date_means_its_whole_day(day):
    m = stored(HOURS)
    assert len(m.filter({"t": day})) == len(m.loc[day]) == 25


@pytest.mark.parametrize("labels", [list("abcd"), days(range(4)), [7, 5, 6, 8], None])
def test_a_series_as_a_mask_must_be_in_the_order_of_the_rows(labels):
    frame = pd.DataFrame({"x": [1.0, 2, 3, 4]}, labels)
    m = mm.convert(frame, "m.npy")
    assert m.select(frame["x"] > 3)["x"].tolist() == m[frame["x"] > 3, "x"].tolist() == [4]
    with pytest.raises(ValueError, match="in another order"):
        m.select(frame["x"].sort_values(ascending=False) > 3)
