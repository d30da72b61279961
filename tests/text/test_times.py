"""Dates and times as people and programs spell them, and the text that only looks like them."""

import numpy as np
import pandas as pd
import pytest

import mmapmatrix as mm
from tests.text.columns import table_of

DAY, MINUTE, SECOND = "2024-01-31", "2024-01-31 15:04", "2024-01-31 15:04:05"
SPELLINGS = {
    DAY: [
        *["2024-01-31", "2024/01/31", "2024.1.31", "2024. 01. 31.", "2024年1月31日", " 2024-01-31 "],
        *["31/01/2024", "1/31/2024", "31.01.2024", "31. 1. 2024", "31-01-2024", "31.01.24", "1/31/24"],
        *["31 January 2024", "31-Jan-24", "31JAN2024", "31st of January 2024", "2024-Jan-31"],
        *["Jan 31, 2024", "Jan. 31 2024", "Wednesday, January 31st, 2024", "2024-01-30 24:00"],
    ],
    MINUTE: [
        *["2024-01-31T15:04", "2024-01-31 15:04", "20240131T1504", "31/01/2024 15:04", "31.1.24 15:04"],
        *["1/31/2024 3:04 PM", "1/31/2024 15:04 PM", "1/31/2024 - 15:04", "Jan 31 2024  3:04PM"],
        *["January 31, 2024 at 3:04 p.m."],
    ],
    SECOND: [
        *["2024-01-31T15:04:05", "2024-1-31 15:4:5", "2024:01:31 15:04:05", "2024-01-31_15-04-05"],
        *["20240131T150405", "20240131 150405", "20240131-15:04:05", "1/31/2024, 3:04:05\u202fPM"],
        *["Wed Jan 31 15:04:05 2024", "31JAN24:15:04:05"],
    ],
    SECOND + ".25": [
        *["2024-01-31 15:04:05.25", "2024-01-31 15:04:05,250", "2024-01-31 15:04:05:250"],
        *["2024-01-31-15.04.05.250000", "31-JAN-24 03.04.05.250000000 PM", "2024-01-31 15:04:05.2500000000"],
    ],
    SECOND + ".123456789": ["2024-01-31 15:04:05.123456789"],
    "2024-01-31 00:30": ["1/31/2024 12:30 AM"],
    "2024-01-31 12:00": ["1/31/2024 12 PM", "2024-01-31T12"],
    "1999-12-31": ["12/31/99"],
    SECOND + "+00:00": [
        *["2024-01-31T15:04:05Z", "2024-01-31 15:04:05 UTC", "2024-01-31 15:04:05+00", "20240131T150405Z"],
        *["Wed, 31 Jan 2024 15:04:05 GMT", "Wed Jan 31 15:04:05 +0000 2024", "2024-01-31 15:04:05 +0000 UTC"],
    ],
    SECOND + "+05:30": [
        *["2024-01-31T15:04:05+05:30", "2024-01-31T15:04:05+05:30[Asia/Kolkata]", "31/Jan/2024:15:04:05 +0530"],
        *["Wed Jan 31 2024 15:04:05 GMT+0530 (India Standard Time)"],
    ],
    SECOND + "-08:00": ["2024-01-31 15:04:05-08:00", "2024-01-31 15:04:05−08:00", "1/31/2024 3:04:05 PM UTC-8"],
}
LOOKALIKES = [
    *["12:30", "3:04 PM", "1/2", "2024-01", "Jan-24", "May 2024", "2024Q1", "3.11.12", "10.0.19041", "1200:10:30"],
    *["2023-02-29", "31/04/2024", "13/13/2024", "2024-01-31 25:00", "2024-01-31 10:60", "1/31/2024 13:00 AM"],
    *["2024-01-31 10:00-15:00", "2024-01-31 10-12", "2024-01-31-05:00", "2024-01-31-07", "20240131-0042"],
    *["2024-01-31 15:04 CST", "2024-01-31/2024-02-01", "2024-01-31 15:04:05.1234567891", "Mayor 3 2024"],
]


def column(read, cells, **options):
    """The matrix of these cells in a column beside the array, and that column as pandas gets it."""
    matrix = read(table_of(t=cells), index_col=None, **options)
    return matrix, matrix.to_pandas()["t"]


@pytest.mark.parametrize(("time", "cells"), SPELLINGS.items(), ids=SPELLINGS)
def test_each_spelling_gives_its_time_and_offset(read, time, cells):
    matrix = read(table_of(**{f"t{at}": [cell, cell] for at, cell in enumerate(cells)}), index_col=None)
    found = matrix.to_pandas().iloc[1, 1:]
    assert (matrix.columns, matrix.warned) == (("x",), "")
    expected = pd.Timestamp(time).isoformat()
    assert [cell for cell, got in zip(cells, found, strict=True) if got.isoformat() != expected] == []


def test_lookalikes_stay_text(read):
    matrix = read(table_of(**{f"t{at}": [cell, cell] for at, cell in enumerate(LOOKALIKES)}))
    assert [texts[0] for texts in matrix.categories.values()] == LOOKALIKES


@pytest.mark.parametrize(("last", "first"), [("31/12/2023", "2023-02-01"), ("12/31/2023", "2023-01-02")])
@pytest.mark.parametrize("rows", [1, 20_000])
def test_the_whole_column_says_whether_the_day_is_first(read, last, first, rows):
    matrix, times = column(read, ["01/02/2023"] * rows + [last])
    assert (times.iloc[[0, -1]].tolist(), matrix.warned) == ([pd.Timestamp(first), pd.Timestamp("2023-12-31")], "")


@pytest.mark.parametrize(
    ("cells", "warning"),
    [
        (["01/02/2023", "03/04/2023"], "dayfirst"),
        (["31/12/2023", "12/31/2023"], "some of its dates have the day first"),
        (["23/12/31", "24/01/15"], "could stand first or last"),
        (["12/31/55", "12/31/70"], "either century"),
        (["2024-01-31 10:00Z", "2024-01-31 10:00"], "some have none"),
        (["2024-01-31", "2024-02-01", "0000-00-00"], "'0000-00-00'.*na_values"),
        (["2024-01-31", "2024-02-01", "-1"], "numbers among its times"),
        (["9999-12-31", "2024-01-31 00:00:00.1234567"], "nanoseconds"),
    ],
)
def test_a_column_in_doubt_stays_text_and_says_why(tmp_path, cells, warning):
    (tmp_path / "in.csv").write_text(table_of(t=cells))
    with pytest.warns(mm.MatrixWarning, match=f"kept 't' as text.*{warning}"):
        assert list(mm.convert(tmp_path / "in.csv", tmp_path / "out.npy")["t"]) == cells


@pytest.mark.parametrize(
    ("cell", "options", "time"),
    [
        ("01/02/2023", {"dayfirst": True}, "2023-02-01"),
        ("01/02/2023", {"dayfirst": False}, "2023-01-02"),
        ("1.2.23", {"parse_dates": ["t"], "dayfirst": True}, "2023-02-01"),
        ("20240131", {"parse_dates": ["t"]}, DAY),
        ("20240131150405", {"parse_dates": ["t"]}, SECOND),
        ("2024-01-31 15", {"parse_dates": ["t"]}, "2024-01-31 15:00"),
        ("2024", {"parse_dates": ["t"]}, "2024-01-01"),
        ("Jan-24", {"parse_dates": ["t"], "date_format": "%b-%y"}, "2024-01-01"),
    ],
)
def test_options_settle_what_the_cells_cannot(read, cell, options, time):
    assert column(read, [cell], **options)[1].tolist() == [pd.Timestamp(time)]


def test_a_cell_that_is_no_time_is_an_error_where_times_were_asked_for(read):
    with pytest.raises(mm.ParseError, match=r"line 3, column 2 \('t'\): 'soon' is no time.*na_values"):
        column(read, [DAY, "soon"], parse_dates=["t"])


def test_missing_times_and_several_offsets(read):
    times = column(read, ["2024-01-31 10:00+01:00", "", "NaT", "NA", "2024-07-31 10:00+02:00"])[1]
    assert str(times.dt.tz) == "UTC"
    np.testing.assert_array_equal(times.dt.hour, [9, np.nan, np.nan, np.nan, 8])
