"""Folders of Parquet and Feather files: Hive's keys, Delta tables, and parts whose types differ."""

import datetime
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.dataset
import pyarrow.feather
import pyarrow.parquet as pq
import pytest

import mmapmatrix as mm

pytestmark = pytest.mark.usefixtures("in_a_folder")

WRITERS = {"parquet": pq.write_table, "feather": pa.feather.write_feather}
each_format = pytest.mark.parametrize("format", WRITERS)


def cells_of(matrix, name):
    frame = matrix.to_pandas().reset_index().sort_values("x")
    return [None if pd.isna(cell) else cell for cell in frame[name]]


@each_format
@pytest.mark.parametrize(
    "keys",
    [
        ["a/b", "New York", "100%", None, "x=y", "é", "a+b"],
        [2024, -1, None],
        [2**63 - 1, 5],
        [0.5, -1e-7, None],
        ["007", "7"],
        [datetime.date(2024, 2, 29), None],
        [datetime.datetime(2024, 2, 29, 1, 2, 3), None],
    ],
    ids=str,
)
def test_the_keys_of_a_hive_folder_become_columns(format, keys):
    count = len(keys)
    table = pa.table({"x": range(count), "outer": [at % 2 for at in range(count)], "the key": keys})
    options = {"format": format, "partitioning": ["outer", "the key"], "partitioning_flavor": "hive"}
    pa.dataset.write_dataset(table, "data", **options)
    matrix = mm.convert("data", "out.npy")
    assert cells_of(matrix, "outer") == table["outer"].to_pylist()
    assert cells_of(matrix, "the key") == [pd.Timestamp(it) if isinstance(it, datetime.date) else it for it in keys]


def test_keys_take_the_options_of_any_column():
    pd.DataFrame({"x": [1, 2, 3], "town": ["Ulm", "Ulm", "Rio"]}).to_parquet("data", partition_cols=["town"])
    assert mm.convert("data", "a.npy", usecols=["town"])[:].tolist() == [[0], [1], [1]]
    assert mm.convert("data", "b.npy", exclude="town", nrows=2)[:].tolist() == [[3], [1]]
    assert cells_of(mm.convert("data/town=Ulm", "c.npy"), "town") == ["Ulm", "Ulm"]


@pytest.mark.parametrize("source", ["table", "table/*/*.parquet", "table/year=2024"])
def test_a_delta_table_is_refused_by_name(source):
    pd.DataFrame({"x": [1], "year": [2024]}).to_parquet("table", partition_cols=["year"])
    os.mkdir("table/_delta_log")
    with pytest.raises(mm.FormatError, match="is a Delta table"):
        mm.convert(source, "out.npy")


@each_format
@pytest.mark.parametrize("blank", [pa.null(), pa.int32(), pa.string()], ids=str)
@pytest.mark.parametrize("cell", [0.1, 2**62 + 1, "Oslo", pd.Timestamp("2024-01-02", tz="Asia/Tokyo")], ids=str)
def test_a_column_that_is_all_null_in_a_part_takes_the_others_type(format, blank, cell):
    for part, column in enumerate([pa.nulls(1, blank), [cell], pa.nulls(1, blank)]):
        WRITERS[format](pa.table({"x": [part], "c": column}), f"{part}.{format}")
    assert cells_of(mm.convert(f"*.{format}", "out.npy"), "c") == [None, cell, None]


@pytest.mark.parametrize("compression", ["uncompressed", "lz4", "zstd"])
def test_feather_keeps_a_frames_index_and_categories(compression):
    frame = pd.DataFrame(
        {"x": np.arange(50) / 7, "size": pd.Categorical(["S", "L"] * 25, ["S", "M", "L"])},
        pd.Index([f"r{row}" for row in range(50)], name="id"),
    )
    pa.feather.write_feather(frame, "in.arrow", compression=compression, chunksize=16)
    pd.testing.assert_frame_equal(mm.convert("in.arrow", "out.npy").to_pandas(), frame)
    pd.testing.assert_frame_equal(mm.convert("in.arrow", "some.npy", nrows=20).to_pandas(), frame[:20])
    with pytest.raises(mm.FormatError, match="it is Feather, so convert it first"):
        mm.open("in.arrow")


def test_a_feather_file_that_is_cut_off():
    pa.feather.write_feather(pa.table({"x": range(100)}), "in.feather")
    Path("in.feather").write_bytes(Path("in.feather").read_bytes()[:-20])
    with pytest.raises(mm.FormatError, match="in.feather is cut off or damaged"):
        mm.convert("in.feather", "out.npy")
