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
    with pytest.warns(mm.MatrixWarning, match="'double', 'money' are rounded to float32"):
        mm.convert(source, "default.npy")


def test_doubles_in_a_later_file_get_the_warning_too():
    with pytest.warns(mm.MatrixWarning, match="'x' are rounded to float32"):
        mm.convert([parquet("a.parquet", x=[1]), parquet("b.parquet", x=[0.1])], "out.npy")


def test_large_integers_are_exact_or_noticed():
    source = parquet(id=[2**62 + 1], wide=pa.array([Decimal(2**62 + 1)], pa.decimal128(38, 0)))
    assert mm.convert(source, "exact.npy", dtype="int64")[0].tolist() == [2**62 + 1] * 2
    for dtype in (None, "float64"):
        with pytest.warns(mm.MatrixWarning, match="every whole number in 'id', 'wide'"):
            mm.convert(source, "rounded.npy", dtype=dtype, overwrite=True)
    with pytest.warns(mm.MatrixWarning, match="every whole number in 'huge'"):
        matrix = mm.convert(parquet(huge=[Decimal(10**30 + 1)]), "huge.npy", dtype="float64")
    assert matrix[0, 0] == 1e30


def test_text_becomes_categories_across_files_and_row_groups():
    words = [None if n % 11 == 3 else f"w{n // 7}" for n in range(200)]
    parquet("a-1.parquet", x=range(100), word=words[:100])
    parquet("a-2.parquet", x=pa.array([], pa.int64()), word=[])
    parquet("a-10.parquet", word=pa.array(words[100:]).dictionary_encode(), x=range(100, 200))
    with pytest.warns(mm.MatrixWarning, match="the text in 'word' becomes the codes of categories"):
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


def test_other_types_are_left_out_with_a_warning_or_become_labels():
    source = parquet(day=[date(2024, 2, 29)], x=[1], items=[[1, 2]])
    with pytest.warns(mm.MatrixWarning, match="left out 2 columns.*'day', 'items'"):
        assert mm.convert(source, "a.npy").columns == ("x",)
    matrix = mm.convert(source, "b.npy", index_col="day", exclude=["items"])
    assert matrix.index[0] == np.datetime64("2024-02-29")
    with pytest.raises(ValueError, match="'day' is of type date"):
        mm.convert(source, "c.npy", usecols=["x", "day"])


def test_a_partitioned_folder():
    for year in (2023, 2024):
        os.makedirs(f"data/year={year}")
        parquet(f"data/year={year}/part.parquet", x=[year - 2000])
    with pytest.warns(mm.MatrixWarning, match="left out 'year'"):
        assert mm.convert("data/**/*.parquet", "out.npy")["x"].tolist() == [23, 24]


def test_like_fixes_the_codes():
    model = mm.convert(parquet("a.parquet", city=["Oslo", "Lima"], x=[1, 2]), "model.npy", categorical=["city"])
    with pytest.warns(mm.MatrixWarning, match="1 in 'city'"):
        matrix = mm.convert(parquet(x=[3, 4], city=["Lima", "Pune"]), "out.npy", like=model)
    assert_array_equal(matrix[:], [[1, 3], [nan, 4]])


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


def test_endless_texts_are_refused_unless_asked_for(configure):
    configure(max_unasked_categories=50)
    source = parquet(word=[f"w{n}" for n in range(60)])
    with (
        pytest.raises(ValueError, match="'word' has over 50 different texts"),
        pytest.warns(mm.MatrixWarning),
    ):
        mm.convert(source, "out.npy")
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


def test_a_multiindex_that_becomes_columns_is_told():
    frame = pd.DataFrame({"meter": [7, 8], "day": [1, 2], "x": np.float32([0.5, 1])}).set_index(["meter", "day"])
    frame.to_parquet("in.parquet")
    with pytest.warns(mm.MatrixWarning, match="'meter', 'day' of pandas' MultiIndex became columns"):
        assert mm.convert("in.parquet", "out.npy").columns == ("x", "meter", "day")
    assert mm.convert("in.parquet", "chosen.npy", index_col="day", exclude="meter").columns == ("x",)


@pytest.mark.parametrize("name", ["in.parquet", "in.npy"])
def test_only_values_that_float32_changes_are_said_to_be_rounded(name):
    def convert(values):
        frame = pd.DataFrame(values, columns=["0", "1"])
        frame.to_parquet(name) if name.endswith("parquet") else np.save(name, frame.to_numpy())
        return mm.convert(name, "out.npy", overwrite=True)

    exact = [[1.0, 0.5], [np.nan, np.inf]] * 200
    assert_array_equal(convert(exact), exact)
    with pytest.warns(mm.MatrixWarning, match="the values of '1' are rounded") as caught:
        convert([*exact, [2, 0.1], *exact, [3, 0.2]])
    assert len(caught) == 1
