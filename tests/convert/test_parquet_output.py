"""Outputs whose names end in .parquet."""

import errno
import os
import pickle
import resource
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_array_equal

import mmapmatrix as mm
from mmapmatrix.regress import LinearRegressor

ROWS = 300


@pytest.fixture(autouse=True)
def small_groups(in_a_folder, configure):
    configure(row_group_bytes=1000, text_piece_bytes=256, matrix_piece_bytes=256)
    configure(least_lane_cells=1, parquet_piece_cells=1)


def write_csv(labels, name="id"):
    rows = [f"{label},{row / 4 if row % 7 else ''},w{row % 5 or row}" for row, label in enumerate(labels)]
    with open("in.csv", "w") as file:
        print(f"{name},x,word", *rows, sep="\n", file=file)
    return {"index_col": 0, "categorical": "word", "header": 0}


def assert_same(m, expected):
    assert (m.columns, m.categories) == (expected.columns, expected.categories)
    assert_array_equal(m[:], expected[:], strict=True)
    assert (m.index is None) == (expected.index is None)
    if m.index is not None:
        assert m.index.name == expected.index.name
        assert_array_equal(m.index[:], expected.index[:], strict=True)


@pytest.mark.parametrize(
    ("labels", "name"),
    [
        ([f"r{row}" for row in range(ROWS)], ""),
        (range(2**60, 2**60 + ROWS), "id"),
        ([*range(ROWS), "007"], "id"),
        (["", *["2024-01-02 03:04"] * ROWS], "time"),
        ([*["2024-01-02"] * ROWS, "2024-01-02T00:00:00.000000001"], ""),
        ([""] * ROWS, "id"),
    ],
)
def test_a_csv_gives_what_it_gives_as_npy(labels, name):
    options = write_csv(labels, name)
    expected = mm.convert("in.csv", "out.npy", dtype="float64", **options)  # a Parquet file is never narrowed
    m = mm.convert("in.csv", "out.parquet", **options)
    assert pq.read_metadata("out.parquet").num_row_groups > 2
    assert_same(m, expected)
    assert_same(pickle.loads(pickle.dumps(m)), expected)
    assert_same(mm.convert("out.parquet", "back.npy", dtype="float64"), expected)
    assert_array_equal(m[[250, 3, 250]], expected[[250, 3, 250]])
    frame, wanted = pd.read_parquet("out.parquet"), expected.to_pandas()
    pd.testing.assert_frame_equal(frame, wanted, check_index_type=False)
    assert frame.index.dtype.kind == wanted.index.dtype.kind
    assert not os.path.exists("out.parquet.partial")


@pytest.mark.parametrize("dtype", ["float16", "float64", "int8", "uint64"])
def test_a_matrix_keeps_its_dtype_and_its_unused_categories(dtype):
    values = np.column_stack([np.arange(ROWS) % 100, np.arange(ROWS) % 2 * 2]).astype(dtype)
    values[0, 0] = np.iinfo(dtype).max if "int" in dtype else 0.1
    with mm.create("in.npy", columns=["a", "a.b"], dtype=dtype, categories={"a.b": list("zyxw")}) as writer:
        writer.append(values)
    source = mm.open("in.npy")
    assert_same(mm.convert(source, "out.parquet"), source)
    assert pq.read_schema("out.parquet").field("a").type == pa.from_numpy_dtype(dtype.replace("16", "32"))
    assert_same(mm.convert("out.parquet", "back.npy", dtype=dtype), source)
    assert mm.convert(source.select(slice(0)), "none.parquet").shape == pd.read_parquet("none.parquet").shape == (0, 2)


def test_a_long_list_of_categories_keeps_its_order_and_is_not_in_every_row_group():
    texts = [f"{number:0400}" for number in range(3000, 0, -1)]
    frame = pd.DataFrame({"c": pd.Categorical.from_codes(np.arange(2000) * 7 % 3000, texts)})
    m = mm.convert(frame, "out.parquet")
    assert_array_equal(np.asarray(m[:, 0]), frame.c.cat.codes)
    assert list(pd.read_parquet("out.parquet").c.cat.categories) == texts
    file = pq.ParquetFile("out.parquet")
    listed = [len(file.read_row_group(at).column(0).chunk(0).dictionary) for at in range(file.num_row_groups)]
    assert len(listed) > 5
    assert sum(listed) <= len(texts) + len(frame)


@pytest.mark.parametrize(("compression", "codec"), [(None, "SNAPPY"), ("gzip", "GZIP")])
def test_compression(compression, codec):
    mm.convert("in.csv", "out.parquet", compression=compression, **write_csv(range(5)))
    assert pq.read_metadata("out.parquet").row_group(0).column(1).compression == codec


@pytest.mark.parametrize("threads", [1, 2, 32])
def test_other_readers_find_every_row_group(threads):
    duckdb, polars = pytest.importorskip("duckdb"), pytest.importorskip("polars")
    options = write_csv(range(ROWS))
    expected = mm.convert("in.csv", "out.npy", dtype="float64", **options).to_pandas().reset_index()
    mm.convert("in.csv", "out.parquet", threads=threads, **options)
    with duckdb.connect() as connection:
        found = [connection.sql("from 'out.parquet'").df(), polars.read_parquet("out.parquet").to_pandas()]
    for frame in found:
        pd.testing.assert_frame_equal(frame.astype({"word": str}), expected.astype({"word": str}))
    footer, end = pq.read_metadata("out.parquet"), len("PAR1")
    assert footer.num_row_groups > 2
    for chunk in (footer.row_group(at).column(it) for at in range(footer.num_row_groups) for it in range(3)):
        assert (chunk.dictionary_page_offset or chunk.data_page_offset) == end
        end += chunk.total_compressed_size
    assert pq.read_table("out.parquet", filters=[("id", "=", 250)])["x"].to_pylist() == [62.5]


def test_the_bytes_do_not_depend_on_the_threads():
    options = write_csv(range(ROWS))
    for threads in (1, 2, 32):
        mm.convert("in.csv", f"{threads}.parquet", threads=threads, **options)
    assert pq.read_metadata("1.parquet").num_row_groups > 2
    assert Path("1.parquet").read_bytes() == Path("2.parquet").read_bytes() == Path("32.parquet").read_bytes()


def test_a_failure_leaves_the_old_output():
    options = write_csv(range(ROWS))
    old = mm.convert("in.csv", "out.parquet", **options)
    with open("in.csv", "a") as file:
        file.write("1,oops,w\n")
    with pytest.raises(FileExistsError):
        mm.convert("in.csv", "out.parquet", **options)
    with pytest.raises(mm.ParseError):
        mm.convert("in.csv", "out.parquet", overwrite=True, **options)
    with pytest.raises(ValueError, match="not the codes"):
        mm.convert(old, "bad.parquet", transform=lambda rows: rows + 0.5, index_col=None)
    assert sorted(os.listdir()) == ["in.csv", "out.parquet"]
    assert len(pd.read_parquet("out.parquet")) == ROWS


def test_a_full_disk():
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2000, limits[1]))
    try:
        with pytest.raises(OSError, match=r"no room to write out\.parquet") as caught:
            mm.convert(np.random.default_rng(0).random((2000, 2)), "out.parquet")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (caught.value.errno, os.listdir()) == (errno.EFBIG, [])


def test_without_pyarrow_no_row_is_read():
    code = """
import sys; sys.modules["pyarrow"] = None
import mmapmatrix as mm
try: mm.convert("-", "out.parquet")
except ImportError as error: print(error, sys.stdin.read())"""
    printed = subprocess.run([sys.executable, "-c", code], input="a\n1\n", capture_output=True, text=True).stdout
    assert "needs pyarrow" in printed
    assert printed.endswith("a\n1\n\n")
    assert not os.listdir()


def test_the_command_and_open(cli):
    write_csv(range(ROWS))
    status, printed, _ = cli("convert", "in.csv", "-o", "out.parquet", "--categorical", "word")
    assert status == 0
    assert printed.startswith("out.parquet: 300 × 3 float64")
    assert "header on line 1" in printed
    with pytest.raises(mm.FormatError, match="it is Parquet, so convert it first"):
        mm.open("out.parquet")


def test_predictions():
    frame = pd.DataFrame({"x": [1.0, 2, 3], "y": [2.0, 4, 6]}, pd.Index(list("abc"), name="id"))
    m = mm.convert(frame, "in.parquet")
    LinearRegressor().fit(m, target="y").predict(m, out="out.parquet")
    pd.testing.assert_frame_equal(pd.read_parquet("out.parquet"), frame[["y"]].add_prefix("predicted_"))


@pytest.mark.parametrize("change", [{"sort_by": "word"}, {"sort_by": "id"}, {"transpose": True, "exclude": "word"}])
def test_sorted_and_transposed(change):
    options = {**write_csv(range(ROWS, 0, -1)), **change}
    if "transpose" in change:
        del options["categorical"]
    expected = mm.convert("in.csv", "out.npy", dtype="float64", **options)
    assert_same(mm.convert("in.csv", "out.parquet", **options), expected)
    assert_same(mm.convert("out.parquet", "back.npy", dtype="float64"), expected)
