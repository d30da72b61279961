"""Joins by several keys, with other libraries' tables, and with a right side that does not fit in memory."""

import numpy as np
import pandas as pd
import pytest

import mmapmatrix as mm
from mmapmatrix._base import configured, machine


@pytest.fixture
def trips(tmp_path):
    frame = pd.DataFrame(
        {
            "zone": pd.Categorical(["b", "a", "b", None, "a"]),
            "lane": [1.0, 2, 2, 1, 2],
            "at": pd.to_datetime(
                ["2024-03-01 23:30", "2024-03-02 01:00", "2024-03-01 08:00", None, "2024-03-02 09:00"]
            ),
        },
        pd.Index(list("vwxyz"), name="id"),
    )
    return mm.convert(frame, tmp_path / "trips.npy")


TOLLS = pd.DataFrame({"zone": ["a", "b", "b", None], "lane": [2, 1, 2, 1], "toll": [7.5, 3, 4, 9]})


def as_kind(kind):
    if kind in ("columns", "levels", "swapped levels"):
        return TOLLS if kind == "columns" else TOLLS.set_index(["zone", "lane"][:: 1 if kind == "levels" else -1])
    table = pytest.importorskip("pyarrow").table(TOLLS)
    if kind == "polars":
        return pytest.importorskip("polars").from_arrow(table)
    if kind.startswith("duckdb"):
        connection = pytest.importorskip("duckdb").connect()
        connection.register("tolls", table)
        return (connection.sql if kind == "duckdb" else connection.execute)("from tolls")
    return table if kind == "arrow" else table.to_reader()


@pytest.mark.parametrize(
    "kind", ["columns", "levels", "swapped levels", "arrow", "reader", "polars", "duckdb", "duckdb execute"]
)
def test_any_table_is_matched_by_several_keys_and_gaps_match_nothing(trips, kind):
    joined = trips.join(as_kind(kind), on=["zone", "lane"], how="left")
    assert joined.columns == ("zone", "lane", "toll")
    np.testing.assert_array_equal(joined["toll"], [3, 7.5, 4, np.nan, 7.5])


def test_an_arrow_table_is_matched_by_our_labels_and_keeps_long_integers(trips):
    table = pytest.importorskip("pyarrow").table({"id": list("zyxwv"), "ticket": [2**60 + 1, None, 3, 4, 5]})
    assert trips.join(table)["ticket"].tolist() == [5, 4, 3, None, 2**60 + 1]


def test_duckdb_totals_by_day_join_back(trips):
    days = pytest.importorskip("duckdb").sql(
        'select "at"::date as "at.date", sum(lane::int) as lanes, count(*) as rides from trips group by 1'
    )
    joined = trips.join(days, on="at.date", how="inner")
    assert (list(joined.index), joined["lanes"].tolist(), joined["rides"].tolist()) == (
        list("vwxz"),
        [3, 4, 3, 4],
        [2] * 4,
    )


@pytest.mark.parametrize(
    ("other", "on", "message"),
    [
        (TOLLS.set_index(["zone", "lane"]), "zone", "index has 2 levels"),
        (TOLLS.iloc[[0, 1, 0]], ["zone", "lane"], r"label \('a', '2'\) more than once"),
        (TOLLS[:2].set_index("zone")["toll"], None, "to match our column 'zone' pass on='zone'"),
        (TOLLS[:2], ["zone", "lane"], r"2 of 5 rows found no match.*\('b', '2'\)"),
    ],
)
def test_mistakes_with_several_keys(trips, other, on, message):
    with pytest.raises(ValueError, match=message):
        trips.join(other, on=on)


def test_a_right_side_that_does_not_fit_is_matched_in_parts(tmp_path, monkeypatch):
    labels = pd.Index([f"u{number}" for number in range(900)], name="id")
    left = mm.convert(pd.DataFrame({"a": np.arange(900.0)}, labels), tmp_path / "a.npy")
    right = mm.convert(pd.DataFrame({"b": np.arange(900.0)}, labels).sample(frac=1, random_state=0), tmp_path / "b.npy")
    monkeypatch.setattr(machine, "fits_in_memory", lambda size: False)
    with configured(free_memory=1000, labels_at_a_time=128):
        assert left.join(right)["b"].tolist() == list(range(900))
        with pytest.raises(ValueError, match="more than once"):
            left.join(right.select([*range(900), 0]))
