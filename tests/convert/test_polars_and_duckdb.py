"""Into a matrix and out again, with the libraries themselves."""

import duckdb
import numpy as np
import polars as pl
import pytest

import mmapmatrix as mm

SIZES = pl.Enum(["S", "M", "L"])
FRAME = pl.DataFrame({"id": ["a", "b", "c"], "x": [1.5, None, 3.0], "size": pl.Series(["L", "S", None], dtype=SIZES)})
VALUES = [[1.5, 2], [np.nan, 0], [3, np.nan]]


@pytest.mark.parametrize("source", [FRAME, FRAME.lazy()], ids=["eager", "lazy"])
def test_polars_in_and_out(source, tmp_path):
    m = mm.convert(source, tmp_path / "m.npy", index_col="id")
    np.testing.assert_array_equal(m[:], VALUES)
    assert m.categories == {"size": ("S", "M", "L")}
    assert pl.DataFrame(m).to_dicts() == FRAME.to_dicts()
    mm.convert(m, tmp_path / "m.parquet")
    assert pl.read_parquet(tmp_path / "m.parquet").to_dicts() == FRAME.to_dicts()


def test_a_polars_series(tmp_path):
    m = mm.convert(pl.Series("x", [1, 2]), tmp_path / "m.npy")
    assert (m.columns, m[:].tolist()) == (("x",), [[1], [2]])


def test_duckdb_in_and_out(tmp_path):
    with duckdb.connect() as db:
        query = db.sql("select i, i % 7 as x, ['N', 'S'][i % 2 + 1] as site from range(5000) t(i)")
        m = mm.convert(query, tmp_path / "m.npy", index_col="i", categorical="site", sort_by="x")
        assert m.index[:3].tolist() == [0, 7, 14]
        totals = "select site::varchar, sum(x), max(i) from {} group by 1 order by 1"
        assert db.sql(totals.format("m")).fetchall() == db.sql(totals.format("query")).fetchall()


@pytest.mark.parametrize("mistake", [{"dtype": "int8"}, {"usecols": ["absent"]}])
def test_a_failed_conversion_leaves_the_connection_free(mistake, tmp_path):
    with duckdb.connect() as db:
        with pytest.raises((ValueError, KeyError)) as kept:  # as a notebook keeps the last traceback
            mm.convert(db.sql("select i from range(30000000) t(i)"), tmp_path / "m.npy", **mistake)
        assert kept.tb
        assert db.sql("select 1").fetchall() == [(1,)]
