"""Every type of Arrow means the same in a table, in a DataFrame that Arrow backs, and appended."""

import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import mmapmatrix as mm

pytestmark = pytest.mark.usefixtures("in_a_folder")

X = np.array([0.5, 1.5, 2.5], np.float32)
MOMENTS = [datetime.datetime(2024, 1, 1, 3), datetime.datetime(2024, 7, 2)]
DATES = [moment.date() for moment in MOMENTS]
IN_OSLO = list(pd.DatetimeIndex(MOMENTS, tz="UTC").tz_convert("Europe/Oslo"))
SPANS = [datetime.timedelta(1), datetime.timedelta(0, 5)]


def with_gap(values, kind=None):
    return pa.array([*values, None], kind)


def coded(values):
    return pa.DictionaryArray.from_arrays(with_gap([1, 0], pa.int8()), values)


COLUMNS = {
    "bool": (with_gap([True, False]), [1, 0]),
    "long integers": (with_gap([2**60 + 1, 2]), [2**60 + 1, 2]),
    "float16": (with_gap([1.5, 2]).cast(pa.float16()), [1.5, 2]),
    "string_view": (with_gap("ba", pa.string_view()), ["b", "a"]),
    "binary_view": (with_gap([b"b", b"\xff"], pa.binary_view()), ["62", "ff"]),
    "decimal32": (with_gap([Decimal("1.25"), Decimal(2)], pa.decimal32(7, 2)), [1.25, 2]),
    "hundreds": (with_gap([Decimal(100), Decimal(200)], pa.decimal32(5, -2)), [100, 200]),
    "decimal64": (with_gap([Decimal(10**17 + 1), Decimal(2)], pa.decimal64(18, 0)), [10**17 + 1, 2]),
    "date32": (with_gap(DATES), list(map(pd.Timestamp, DATES))),
    "zoned": (with_gap(MOMENTS, pa.timestamp("ms", "Europe/Oslo")), IN_OSLO),
    "duration": (with_gap(SPANS, pa.duration("s")), SPANS),
    "time": (with_gap([datetime.time(1), datetime.time(2, 3)], pa.time32("s")), ["01:00:00", "02:03:00"]),
    "struct": (with_gap([{"a": 1}, {"a": 2}]), ['{"a": 1}', '{"a": 2}']),
    "bool8": (pa.ExtensionArray.from_storage(pa.bool8(), with_gap([1, 0], pa.int8())), [1, 0]),
    "coded views": (coded(pa.array(["a" * 20, "b"], pa.string_view())), ["b", "a" * 20]),
    "coded dates": (coded(pa.array(DATES[::-1])), list(map(pd.Timestamp, DATES))),
    "coded null": (pa.DictionaryArray.from_arrays(pa.array([1, 0, 2]), with_gap("ab")), ["b", "a"]),
    "runs": (pa.RunEndEncodedArray.from_arrays(pa.array([1, 2, 3], pa.int32()), with_gap("ba")), ["b", "a"]),
}


def frame_with(array):
    return pd.DataFrame({"x": X, "c": pd.arrays.ArrowExtensionArray(array)})


def indexed_by(array):
    return pd.DataFrame({"x": X[: len(array)]}, pd.Index(pd.arrays.ArrowExtensionArray(array)))


def appended(frame):
    with mm.create("t.npy") as writer:
        writer.append(frame.iloc[:2])
        writer.append(frame.iloc[2:])
    return mm.open("t.npy")


WAYS = {
    "table": lambda array: mm.convert(pa.table({"x": X, "c": array}), "t.npy"),
    "frame": lambda array: mm.convert(frame_with(array), "t.npy"),
    "beside": lambda array: mm.convert(frame_with(array), "t.npy", side_columns=["c"]),
    "appended": lambda array: appended(frame_with(array)),
}


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("kind", COLUMNS)
def test_a_column_keeps_its_values_and_its_gap(kind, way):
    array, expected = COLUMNS[kind]
    column = WAYS[way](array).to_pandas().reset_index()["c"]
    assert column.iloc[:2].tolist() == expected
    assert column.isna().tolist() == [False, False, True]


@pytest.mark.parametrize("store", [lambda frame: mm.convert(frame, "t.npy"), appended], ids=["converted", "appended"])
@pytest.mark.parametrize("kind", ["long integers", "string_view", "decimal64", "date32", "zoned", "coded views"])
def test_an_index_becomes_the_labels(kind, store):
    array, expected = COLUMNS[kind]
    index = store(indexed_by(array[:2])).to_pandas().index
    assert index.tolist() == expected
    assert str(getattr(index, "tz", None)) == ("Europe/Oslo" if kind == "zoned" else "None")


def test_an_index_of_another_type_is_refused_with_the_way_on():
    with pytest.raises(ValueError, match="the index is of type bool.*reset_index"):
        mm.convert(indexed_by(pa.array([True, False])), "t.npy")


def test_lists_of_short_decimals_are_vectors():
    lists = with_gap([[Decimal(1), Decimal("2.5")], [Decimal(3), None]], pa.list_(pa.decimal32(5, 1)))
    matrix = mm.convert(frame_with(lists), "t.npy", exclude=["x"])
    np.testing.assert_array_equal(matrix, [[1, 2.5], [3, np.nan], [np.nan, np.nan]])


def test_short_decimals_in_parquet():
    pq.write_table(pa.table({"c": COLUMNS["decimal32"][0]}), "t.parquet")
    np.testing.assert_array_equal(mm.convert("t.parquet", "t.npy"), [[1.25], [2], [np.nan]])


def test_the_chunks_of_a_column_may_have_their_own_dictionaries():
    chunks = pa.chunked_array([pa.array(texts).dictionary_encode() for texts in (["b", "a"], ["c"])])
    assert mm.convert(frame_with(chunks), "t.npy").to_pandas()["c"].tolist() == ["b", "a", "c"]


def with_int128(values):
    return pl.DataFrame({"x": X, "c": pl.Series(values, dtype=pl.Int128)})


@pytest.mark.parametrize("is_lazy", [False, True])
@pytest.mark.parametrize("options", [{"exclude": ["c"]}, {"exclude": [-1]}, {"usecols": ["x"]}], ids=str)
def test_an_int128_of_polars_can_be_left_out(options, is_lazy):
    table = with_int128([2**127 - 1, 2, None])
    matrix = mm.convert(table.lazy() if is_lazy else table, "t.npy", **options)
    assert matrix.to_pandas().to_dict("list") == {"x": X.tolist()}


@pytest.mark.parametrize(("first", "expected"), [(7, 7), (2**60 + 1, 2**60 + 1), (2**127 - 1, str(2**127 - 1))])
def test_an_int128_of_polars_keeps_every_digit(first, expected):
    assert mm.convert(with_int128([first, 2, None]), "t.npy").to_pandas().reset_index()["c"].tolist()[0] == expected


def test_objects_of_polars_are_refused_unless_they_are_left_out():
    table = pl.DataFrame({"x": X, "c": pl.Series([object()] * 3, dtype=pl.Object)})
    with pytest.raises(TypeError, match="'c' is of type Object.*leave it out"):
        mm.convert(table, "t.npy")
    assert mm.convert(table, "t.npy", exclude=["c"]).columns == ("x",)
