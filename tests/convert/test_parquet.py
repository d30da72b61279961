"""Parquet as a source."""

import os
from datetime import date
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_array_equal

import mmapmatrix as mm
from tests.convert.copies import decoded

nan = np.nan


@pytest.fixture(autouse=True)
def small_batches(in_a_folder, configure):
    configure(least_lane_cells=1, parquet_piece_cells=1)


def parquet(path="in.parquet", **columns):
    pq.write_table(pa.table(columns), path, row_group_size=40, write_page_checksum=True)
    return path


def test_every_kind_of_number():
    source = parquet(
        whole=[1, None],
        flag=[True, None],
        half=pa.array(np.float16([0.5, nan])),
        double=[0.1, None],
        money=[Decimal("1234567.10"), None],
        nothing=[None, None],
        coded=pa.array([7, None]).dictionary_encode(),
    )
    matrix = mm.convert(source, "out.npy", dtype="float64")
    assert matrix.columns == ("whole", "flag", "half", "double", "money", "nothing", "coded")
    assert_array_equal(matrix[:], [[1, 1, 0.5, 0.1, 1234567.1, nan, 7], [nan] * 7])
    assert_array_equal(mm.convert(source, "default.npy")[:], matrix[:], strict=True)


def test_doubles_in_a_later_file_are_kept_too():
    matrix = mm.convert([parquet("a.parquet", x=np.float32([1])), parquet("b.parquet", x=[0.1])], "out.npy")
    assert matrix["x"].tolist() == [1, 0.1]


def test_large_integers_are_exact_or_noticed():
    source = parquet(id=[2**62 + 1], wide=pa.array([Decimal(2**62 + 1)], pa.decimal128(38, 0)))
    assert mm.convert(source, "exact.npy", dtype="int64")[0].tolist() == [2**62 + 1] * 2
    with pytest.raises(ValueError, match="no column of numbers.*dtype='int64'"):
        mm.convert(source, "default.npy")
    with pytest.warns(mm.MatrixWarning, match="every whole number in 'id', 'wide'"):
        mm.convert(source, "rounded.npy", dtype="float64")
    with pytest.warns(mm.MatrixWarning, match="every whole number in 'huge'"):
        matrix = mm.convert(parquet(huge=[Decimal(10**30 + 1)]), "huge.npy", dtype="float64")
    assert matrix[0, 0] == 1e30


def test_text_becomes_categories_across_files_and_row_groups():
    words = [None if n % 11 == 3 else f"w{n // 7}" for n in range(200)]
    parquet("a-1.parquet", x=range(100), word=words[:100])
    parquet("a-2.parquet", x=pa.array([], pa.int64()), word=[])
    parquet("a-10.parquet", word=pa.array(words[100:]).dictionary_encode(), x=range(100, 200))
    matrix = mm.convert("a-*.parquet", "out.npy", threads=3)
    assert matrix["x"].tolist() == list(range(200))
    assert decoded(matrix, "word") == words
    assert mm.convert("a-*.parquet", "some.npy", nrows=123, categorical=[1])["x"].tolist() == list(range(123))


def test_a_pandas_categorical_keeps_its_order():
    sizes = pd.Categorical(["large", None, "small"], ["small", "medium", "large"])
    pd.DataFrame({"size": sizes}).to_parquet("in.parquet")
    matrix = mm.convert("in.parquet", "out.npy")
    assert (matrix.categories["size"], matrix.index) == (("small", "medium", "large"), None)
    assert_array_equal(matrix["size"], [2, nan, 0])


@pytest.mark.parametrize(
    "index",
    [
        pd.Index(["a", "007", ""], name="word"),
        pd.Index([2**62, -1, 5]),
        pd.RangeIndex(10, 16, 2),
        pd.RangeIndex(3, name="step"),
        pd.date_range("2024-02-28", periods=3, name="day"),
    ],
    ids=str,
)
def test_a_pandas_index_becomes_the_labels(index):
    pd.DataFrame({"x": [1, 2, 3]}, index).to_parquet("in.parquet")
    matrix = mm.convert("in.parquet", "out.npy")
    assert (matrix.columns, matrix.index.name) == (("x",), index.name)
    assert_array_equal(matrix.index[:], index.to_numpy())


def test_slices_of_a_frame_with_no_index_of_its_own():
    frame = pd.DataFrame({"x": range(6)})
    frame[:3].to_parquet("a-1.parquet"), frame[3:].to_parquet("a-2.parquet")
    matrix = mm.convert("a-*.parquet", "out.npy")
    assert (matrix["x"].tolist(), matrix.index) == (list(range(6)), None)


def test_dates_become_the_labels_or_a_side_column():
    source = parquet(day=[date(2024, 2, 29)], x=[1], items=[[1, 2]])
    matrix = mm.convert(source, "a.npy")
    assert (matrix.columns, matrix.index[0]) == (("x", "items.0", "items.1"), np.datetime64("2024-02-29"))
    matrix = mm.convert(source, "b.npy", usecols=["x", "day"], index_col=None)
    assert (matrix.columns, matrix.side_columns, matrix["day"][0]) == (("x",), ("day",), np.datetime64("2024-02-29"))


def test_a_partitioned_folder():
    for year in (2023, 2024):
        os.makedirs(f"data/year={year}")
        parquet(f"data/year={year}/part.parquet", x=[year - 2000])
    matrix = mm.convert("data/**/*.parquet", "out.npy")
    assert (matrix.columns, matrix[:].tolist()) == (("x", "year"), [[23, 2023], [24, 2024]])


def test_like_keeps_its_codes_and_adds_new_ones():
    model = mm.convert(parquet("a.parquet", city=["Oslo", "Lima"], x=[1, 2]), "model.npy", categorical=["city"])
    matrix = mm.convert(parquet(x=[3, 4], city=["Lima", "Pune"]), "out.npy", like=model)
    assert_array_equal(matrix[:], [[1, 3], [2, 4]])
    assert matrix.categories == {"city": ("Oslo", "Lima", "Pune")}


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"x": [1] * 70 + [None]}, "b.parquet, row 70, column 'x': this value is missing"),
        ({"x": [1] * 70 + [300]}, "b.parquet, row 70, column 'x': 300 is outside int8"),
        ({"y": [1]}, "b.parquet: its columns differ.*lacks 'x' and adds 'y'"),
        ({"x": ["one"]}, "b.parquet: its columns differ.*'x' is of type string"),
    ],
)
def test_an_error_names_the_file(columns, message):
    with pytest.raises(ValueError, match=message):
        mm.convert([parquet("a.parquet", x=[1]), parquet("b.parquet", **columns)], "out.npy", dtype="int8")
    assert sorted(os.listdir()) == ["a.parquet", "b.parquet"]


def test_more_categories_than_the_dtype_can_number():
    with pytest.raises(ValueError, match="row 128, column 'word': there are more categories"):
        mm.convert(parquet(word=[f"w{n}" for n in range(200)]), "out.npy", dtype="int8", categorical=[0])


def test_endless_texts_are_categories_only_if_asked_for(configure):
    configure(max_unasked_categories=50)
    words = [f"w{n % 60}" for n in range(180)]
    source = parquet(x=range(180), word=words)
    matrix = mm.convert(source, "default.npy")
    assert (matrix.side_columns, matrix["word"].tolist()) == (("word",), words)
    assert len(mm.convert(source, "out.npy", categorical=["word"]).categories["word"]) == 60


@pytest.mark.parametrize("damage", [lambda data: data[:-20], lambda data: data[:80] + b"\xff" + data[81:]])
def test_damage_is_an_error(damage, tmp_path):
    path = tmp_path / parquet(x=range(100))
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(mm.FormatError, match="in.parquet is cut off or damaged"):
        mm.convert(path, "out.npy")
    assert os.listdir() == ["in.parquet"]


@pytest.mark.parametrize(
    ("times", "unit"),
    [
        (["1500-06-01T12:00:00.000001", "9999-12-31", "NaT"], "us"),
        (["2024-01-01T00:00:00.000000001", "1700", "NaT"], "ns"),
    ],
)
def test_int96_timestamps_do_not_wrap(times, unit):
    times = np.array(["2000-01-01", *times], f"M8[{unit}]")
    for part, some in enumerate(np.split(times, [1])):
        table = pa.table({"time": some, "x": np.ones(len(some), "float32")})
        pq.write_table(table, f"{part}.parquet", use_deprecated_int96_timestamps=True, store_schema=False)
    if pq.read_table("1.parquet", coerce_int96_timestamp_unit=unit)["time"].to_numpy()[0] != times[1]:
        pytest.skip("an older pyarrow wraps this date as it writes it")
    assert_array_equal(mm.convert("*.parquet", "out.npy", index_col="time").index[:], times, strict=True)


def test_a_multiindex_becomes_columns():
    frame = pd.DataFrame({"meter": [7, 8], "day": [1, 2], "x": np.float32([0.5, 1])}).set_index(["meter", "day"])
    frame.to_parquet("in.parquet")
    assert mm.convert("in.parquet", "out.npy").columns == ("x", "meter", "day")
    assert mm.convert("in.parquet", "chosen.npy", index_col="day", exclude="meter").columns == ("x",)


def test_doubles_become_float32_only_if_that_keeps_them_all(configure):
    def convert(values):
        return mm.convert(parquet(a=values[:, 0], b=values[:, 1]), "out.npy", overwrite=True)[:]

    configure(sample_rows=8)
    values = np.array([[1.0, 0.5], [np.nan, np.inf]] * 200)
    assert_array_equal(convert(values), np.float32(values), strict=True)
    values[201, 1] = 0.1
    assert_array_equal(convert(values), values, strict=True)
