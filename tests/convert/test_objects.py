"""Arrays, DataFrames and Arrow streams as sources."""

import datetime
import os
import re
import subprocess
import sys
import weakref
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

import mmapmatrix as mm

VALUES = np.arange(200.0).reshape(50, 4)
BIG = 2**60 + 1


@pytest.fixture(autouse=True)
def small_pieces(in_a_folder, configure):
    configure(least_lane_cells=1, parquet_piece_cells=1)  # 16 rows


def homes(rows=50):
    return pd.DataFrame(
        {
            "area": np.arange(rows) / 2,
            "size": pd.Categorical(np.resize(["large", None, "small"], rows), ["small", "unused", "large"]),
            "rooms": pd.array(np.resize([1, 2, None, 4], rows), "Int64"),
            "city": ["Oslo"] * (rows - 1) + ["Lima"],
            "price": np.arange(rows) * 2.0,
            "sold": np.arange(rows) % 2 == 0,
        },
        pd.Index([f"h{row}" for row in range(rows)], name="id"),
    )


def as_stream(frame):
    return pa.Table.from_pandas(frame).to_reader(7)


class Foreign:
    """Another library's table, of which only the protocol is known."""

    def __init__(self, frame):
        self._table = pa.Table.from_pandas(frame)

    def __arrow_c_stream__(self, requested_schema=None):
        return self._table.__arrow_c_stream__(requested_schema)


each_form = pytest.mark.parametrize("form", [pd.DataFrame, pa.Table.from_pandas, as_stream, Foreign])


@pytest.mark.parametrize(
    "array",
    [
        VALUES,
        np.asfortranarray(VALUES),
        VALUES[::-3, ::2],
        VALUES[:, 1],
        VALUES.astype(">i4"),
        VALUES > 9,
        VALUES[:0],
    ],
)
def test_arrays_of_any_layout(array):
    m = mm.convert(array, "out.npy")
    assert_array_equal(m[:], (array if array.ndim == 2 else array[:, None]).astype("f4"), strict=True)
    assert m.index is None
    mm.verify("out.npy")


def test_an_array_takes_the_options_of_any_source():
    m = mm.convert(VALUES[:, ::-1], "out.h5", index_col=0, categorical=2, exclude=[1], nrows=20, dtype="int16")
    assert (m.columns, m.index[19], m.categories["2"][:2]) == (("2", "3"), 79, ("1", "5"))
    assert_array_equal(m[:], np.column_stack([np.arange(20), VALUES[:20, 0]]))


def test_a_transform_gets_a_copy_of_an_array_in_its_own_dtype():
    def scaled(rows):
        rows *= 4
        return rows

    array = VALUES / 4
    assert_array_equal(mm.convert(array, "out.npy", transform=scaled, dtype="uint8")[:], VALUES)
    assert_array_equal(array, VALUES / 4)


def test_a_mapped_array_is_not_its_own_output():
    np.save("in.npy", VALUES)
    mapped = np.load("in.npy", mmap_mode="r")
    assert_array_equal(mm.convert(mapped[5:], "out.npy")[:], VALUES[5:])
    with pytest.raises(ValueError, match="is a source"):
        mm.convert(mapped, "in.npy", overwrite=True)


def test_masked_values_are_missing():
    masked = np.ma.masked_equal(np.where(VALUES == 85, -(10**9), VALUES).astype(int), -(10**9))
    expected = np.where(VALUES == 85, np.nan, VALUES)
    assert_array_equal(mm.convert(masked, "a.npy", dtype="float16")[:], expected)
    assert_array_equal(mm.convert(masked, "b.npy", transform=lambda rows: rows)[:], expected)
    assert np.isnan(mm.convert(masked, "c.npy", categorical=1)[21, 1])
    with pytest.raises(ValueError, match="row 21, column '1': this value is missing"):
        mm.convert(masked, "d.npy", dtype="int64")
    with pytest.raises(ValueError, match=r"row 21.*cannot be missing"):
        mm.convert(masked, "d.npy", index_col=1)


def test_a_structured_array_has_names_categories_times_and_vectors():
    kinds = [("day", "M8[D]"), ("at", "f4", 2), ("city", "U4"), ("n", "i2")]
    records = np.array([("2024-01-02", [1, 2], "Oslo", 5), ("2024-01-03", [3, 4], "Lima", 6)], kinds)
    m = mm.convert(records, "out.npy", index_col="day", categorical="city", expand="at")
    assert (m.columns, m.categories) == (("at.0", "at.1", "city", "n"), {"city": ("Oslo", "Lima")})
    assert m[:].tolist() == [[1, 2, 0, 5], [3, 4, 1, 6]]
    assert_array_equal(m.index[:], records["day"])


@pytest.mark.parametrize("paths", [np.array, pd.Series])
def test_an_array_or_series_of_paths_still_names_files(paths):
    np.save("a.npy", VALUES)
    np.save("b.npy", VALUES)
    assert mm.convert(paths(["a.npy", "b.npy"]), "out.npy").shape == (100, 4)


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        (np.zeros((2, 2, 2)), {}, "reshape it"),
        (np.zeros((2, 2), complex), {}, "only real numbers"),
        (np.zeros((2, 2), object), {}, "pass a DataFrame"),
        (VALUES, {"sep": ";"}, "an array, not text, so sep cannot apply"),
        (VALUES, {"client": object()}, "leave out client"),
        (homes(), {"client": object()}, "cannot reach this DataFrame"),
        (homes(), {"usecols": ["prize"]}, "'prize'"),
        (pd.DataFrame({"a": [1]}, [0.5]), {}, "the index is of type float64"),
        (np.full((2, 2), BIG), {}, "no column of numbers.*dtype='int64'"),
        (pd.DataFrame([[1, 2]], columns=[1, "1"]), {}, "two columns named '1'"),
        (pd.DataFrame({"a": [1], "b": [0.5]}), {"index_col": "b"}, "0.5 cannot be a row label"),
        (pd.DataFrame({"a": [0.5, BIG]}, dtype=object), {}, "row 1, column 'a'.*more digits"),
        (pd.DataFrame({"v": [[1.0], np.array([BIG])]}), {"expand": "v"}, "row 1, column 'v.0'.*more digits"),
        (pa.chunked_array([[1]]), {}, "is not a table"),
    ],
)
def test_what_cannot_be_converted_leaves_nothing(source, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        mm.convert(source, "out.npy", **options)
    assert not os.listdir()


@each_form
def test_a_frame_keeps_its_names_labels_and_categories(form, cli):
    frame = homes()
    m = mm.convert(form(frame), "out.npy")
    assert m.categories == {"size": ("small", "unused", "large"), "city": ("Oslo", "Lima")}
    assert (m.columns, m.index.name, list(m.index)) == (tuple(frame), "id", list(frame.index))
    codes = frame.assign(size=np.resize([2, np.nan, 0], 50), city=frame.city == "Lima")
    assert_array_equal(m[:], codes.to_numpy(float, na_value=np.nan))
    shown = cli("info", "out.npy")[1]
    assert re.search(r"source\W+<\w+\.(DataFrame|Table|RecordBatchReader|Foreign)>", shown)
    assert "0x" not in shown


@each_form
def test_a_frame_takes_the_options_of_any_source(form):
    frame = homes().reset_index(drop=True)
    m = mm.convert(form(frame), "a.npy", usecols=["size", "price"], categorical={"size": ["large", "small"]}, nrows=17)
    assert (m.shape, m.index, m.categories) == ((17, 2), None, {"size": ("large", "small")})
    other = frame[["price", "size"]].assign(size=frame["size"].cat.reorder_categories(["unused", "small", "large"]))
    assert_array_equal(mm.convert(form(other), "b.npy", like=m)[:17], m[:])
    m = mm.convert(form(frame), "c.npy", index_col="size", exclude="city", transform=np.negative)
    assert (list(m.index[:3]), m[49, "price"]) == (["large", "", "small"], -98)


@pytest.mark.parametrize(
    ("index", "expected"),
    [
        (pd.RangeIndex(40, name="n"), np.arange(40)),
        (pd.RangeIndex(5, 45), np.arange(5, 45)),
        (pd.Index([BIG] * 40, object), np.full(40, BIG)),
        (pd.DatetimeIndex(["2024-01-01 01:00+01:00"] * 40), np.full(40, np.datetime64("2024-01-01"))),
    ],
)
@pytest.mark.parametrize("form", [pd.DataFrame, pa.Table.from_pandas])
def test_an_index_becomes_the_labels(form, index, expected):
    frame = pd.DataFrame({"x": np.arange(40)}, index)
    assert_array_equal(mm.convert(form(frame), "out.npy").index[:], expected)
    assert mm.convert(form(frame), "bare.npy", index_col=None).index is None


@each_form
def test_a_frame_without_rows_keeps_its_columns_and_kind_of_labels(form):
    m = mm.convert(form(pd.DataFrame({"x": [1.0]}, pd.DatetimeIndex(["2024"]))[:0]), "out.npy")
    assert (m.shape, m.columns, m.index[:].dtype.kind) == ((0, 1), ("x",), "M")


def test_a_series_and_columns_of_several_levels():
    m = mm.convert(homes()["price"], "b.npy")
    assert (m.columns, m.loc["h3"].tolist()) == (("price",), [6])
    summary = homes().groupby("city")[["price"]].agg(["min", "max"])
    assert mm.convert(summary, "c.npy").columns == ("price.min", "price.max")


def test_whole_numbers_stay_exact_unless_the_given_dtype_rounds_them():
    frame = pd.DataFrame({"a": [BIG, 1], "b": pd.array([BIG, 2], "Int64"), "c": pd.Series([BIG, 3], dtype=object)})
    assert mm.convert(frame.assign(d=1.0), "a.npy", dtype="int64")[0].tolist() == [BIG, BIG, BIG, 1]
    with pytest.warns(mm.MatrixWarning, match="every whole number in 'b'"):
        mm.convert(pd.DataFrame({"b": pd.array([BIG, None], "Int64")}), "b.npy", dtype="float64")
    m = mm.convert(frame.assign(d=0.1), "c.npy")
    assert (m.side_columns, m[0].tolist()) == (("a", "b", "c"), [0.1])
    assert [m[name].tolist() for name in "abc"] == [[BIG, 1], [BIG, 2], [BIG, 3]]


def test_columns_of_python_objects():
    frame = pd.DataFrame(
        {
            "day": [datetime.date(2024, 1, 1), None] * 10,
            "late": pd.Series([None] * 19 + ["a"], dtype=object),
            "cost": [Decimal("1.5"), None] * 10,
            "mixed": [1, "a"] * 10,
            "sparse": pd.arrays.SparseArray([0, 7] * 10),
        }
    )
    m = mm.convert(frame, "out.npy", index_col="day", categorical="late")
    assert_array_equal(m[18:], [[np.nan, 1.5, 0, 0], [0, np.nan, 1, 7]])
    assert m.categories == {"late": ("a",), "mixed": ("1", "a")}
    assert_array_equal(m.index[:2], np.array(["2024-01-01", "NaT"], "M8[us]"))


def test_columns_that_pandas_keeps_in_arrow():
    table = pa.table({"c": pa.array(["b", None, "a"]).dictionary_encode(), "n": [None, 2, 3]})
    m = mm.convert(table.to_pandas(types_mapper=pd.ArrowDtype), "out.npy", categorical="c")
    assert m.categories == {"c": ("b", "a")}
    assert_array_equal(m[:], [[0, np.nan], [np.nan, 2], [1, 3]])


@pytest.mark.slow
def test_frames_and_arrays_need_no_pyarrow():
    code = """
import sys; sys.modules["pyarrow"] = None
import pandas as pd, mmapmatrix as mm
m = mm.convert(pd.DataFrame({"a": [1], "b": ["x"]}, ["r"]), "a.npy", categorical="b")
print(m.categories, m.loc["r"], mm.convert(m[:], "b.npy").shape)"""
    printed = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert printed == "{'b': ('x',)} [1. 0.] (1, 2)\n"


def stream_of(batches):
    return pa.RecordBatchReader.from_batches(pa.schema([("x", pa.int64())]), batches)


def test_dictionaries_that_differ_from_batch_to_batch():
    def batch(places, texts):
        return pa.record_batch({"c": pa.DictionaryArray.from_arrays(places, pa.array(texts, pa.string()))})

    table = pa.Table.from_batches([batch([1, 0], ["a", "b"]), batch([1, 0], ["c", "a"]), batch([0, 1], [None, "b"])])
    m = mm.convert(table, "out.npy")
    assert m.categories == {"c": ("a", "b", "c")}
    assert_array_equal(m[:, 0], [1, 0, 0, 2, np.nan, 1])


@pytest.mark.parametrize(
    ("out", "options"),
    [
        ("taken.npy", {}),
        ("out.txt", {}),
        ("out.npy", {"usecols": ["y"]}),
        ("out.npy", {"columns": ["a", "b"]}),
    ],
)
def test_a_refusal_leaves_a_stream_unread(out, options):
    np.save("taken.npy", VALUES)
    stream = pa.table({"x": [1, 2, 3], "v": [[1]] * 3}).to_reader(1)
    with pytest.raises((ValueError, FileExistsError)):
        mm.convert(stream, out, exclude="v", **options)
    assert len(stream.read_all()) == 3


def test_a_stream_that_fails_midway_leaves_no_output(configure):
    def batches():
        yield from [pa.record_batch({"x": [1]})] * 20
        raise ConnectionError("the database went away")

    configure(checkpoint_seconds=0)
    with pytest.raises(ConnectionError, match="went away"):
        mm.convert(stream_of(batches()), "out.npy")
    assert not os.listdir()


def test_a_stream_is_read_a_few_batches_at_a_time_and_only_up_to_nrows(configure):
    configure(sample_rows=50)
    made, alive = [], []

    def batches():
        while True:
            values = np.arange(10)
            made.append(weakref.ref(values))
            alive.append(sum(each() is not None for each in made))
            yield pa.record_batch({"x": values})

    assert len(mm.convert(stream_of(batches()), "out.npy", nrows=995, threads=2)) == 995
    assert len(made) == 100
    assert max(alive) < 12


def test_the_sample_of_a_stream_is_bounded_in_bytes():
    made, alive = [], []

    def batches():
        for _ in range(30):
            values = np.zeros(1 << 19)  # 4 MiB, in a column that is left out
            made.append(weakref.ref(values))
            alive.append(sum(each() is not None for each in made))
            yield pa.record_batch({"x": [1], "v": pa.ListArray.from_arrays([0, len(values)], values)})

    schema = pa.schema({"x": pa.int64(), "v": pa.list_(pa.float64())})
    assert (
        len(mm.convert(pa.RecordBatchReader.from_batches(schema, batches()), "out.npy", exclude="v", threads=1)) == 30
    )
    assert max(alive) < 15


def test_the_length_of_a_streams_lists_is_sought_only_up_to_nrows():
    stream = pa.table({"v": [[1, 2]] * 3 + [[1], [], [1, 2, 3]]}).to_reader(1)
    assert mm.convert(stream, "out.npy", nrows=3).columns == ("v.0", "v.1")
    assert len(stream.read_all()) == 3


def test_the_levels_of_a_multiindex_become_columns():
    frame = homes().set_index("city", append=True)[["price"]]
    m = mm.convert(frame, "a.npy")
    assert (m.index.name, m.columns, m.categories) == ("id", ("city", "price"), {"city": ("Oslo", "Lima")})
    assert mm.convert(frame, "b.npy", index_col=None).columns == ("price",)


@each_form
def test_a_frame_sorted_and_transposed(form):
    frame = homes()[["area", "price"]][::-1]
    assert list(mm.convert(form(frame), "a.npy", sort_by="price").index) == list(homes().index)
    m = mm.convert(form(frame), "b.npy", transpose=True)
    pd.testing.assert_frame_equal(m.to_pandas(), frame.T, check_dtype=False, check_names=False)
