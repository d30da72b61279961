"""Threads share the columns of a row group, and nothing shows it but the time."""

import threading

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_array_equal

import mmapmatrix as mm
from mmapmatrix._convert.sources.parquet import ParquetFile
from tests.convert.stopping import after_block, contents, going_on, press_ctrl_c

ROWS, WIDTH, STEP = 500, 37, 30
THREADS = [1, 2, 32]
NUMBERS = np.arange(ROWS * WIDTH).reshape(ROWS, WIDTH) % 101


@pytest.fixture(autouse=True)
def small_pieces(in_a_folder, configure):
    configure(least_lane_cells=1, parquet_piece_cells=STEP * WIDTH)


def write(numbers=NUMBERS, **more):
    table = pa.table({f"x{at}": column for at, column in enumerate(numbers.T)} | more)
    pq.write_table(table, "in.parquet", row_group_size=200, write_page_checksum=True)
    return "in.parquet"


@pytest.mark.parametrize("nrows", [None, 215])
def test_the_result_is_the_same_on_any_threads(nrows):
    labels, found = [f"é{row}" for row in range(ROWS)], []
    source = write(city=[f"c{row // 9}" for row in range(ROWS)], id=labels)
    for threads in THREADS:
        options = {"index_col": "id", "categorical": "city", "nrows": nrows, "threads": threads}
        m = mm.convert(source, "out.npy", overwrite=True, **options)
        found.append(contents("out.npy"))
    assert found[0] == found[1] == found[2]
    assert_array_equal(m[:], np.column_stack([NUMBERS, np.arange(ROWS) // 9])[:nrows])
    assert m.index[:].tolist() == labels[:nrows]


def test_going_on_inside_a_row_group_with_other_threads(configure):
    configure(checkpoint_seconds=0)
    with after_block(4, press_ctrl_c), pytest.raises(KeyboardInterrupt):
        mm.convert(write(), "out.npy", threads=2)
    with going_on("(30|60|90)"):
        assert_array_equal(mm.convert("in.parquet", "out.npy", threads=32)[:], NUMBERS)


def test_two_threads_decode_one_row_group(monkeypatch):
    """The first columns come only once another thread has decoded the last, in the sample and in the pass."""
    has_decoded_last, batches_of = {size: threading.Event() for size in (200, STEP)}, ParquetFile.batches_of

    def held_back(self, group, rows, columns, size):
        if columns[0] == "x0":
            assert has_decoded_last[size].wait(30)
        for batch in batches_of(self, group, rows, columns, size):
            if columns[-1] == f"x{WIDTH - 1}":
                has_decoded_last[size].set()
            yield batch

    monkeypatch.setattr(ParquetFile, "batches_of", held_back)
    assert_array_equal(mm.convert(write(), "out.npy", threads=2, nrows=200)[:], NUMBERS[:200])
    assert all(each.is_set() for each in has_decoded_last.values())


@pytest.mark.parametrize("threads", THREADS)
def test_damage_waits_its_turn(threads, tmp_path):
    def convert(numbers):
        chunk = pq.read_metadata(write(numbers)).row_group(1).column(20)
        data = bytearray((tmp_path / "in.parquet").read_bytes())
        data[chunk.dictionary_page_offset + chunk.total_compressed_size - 1] ^= 1
        (tmp_path / "in.parquet").write_bytes(data)
        mm.convert("in.parquet", "out.npy", dtype="int8", threads=threads)

    numbers = NUMBERS.copy()
    numbers[400, 0] = 300
    with pytest.raises(mm.FormatError, match="in.parquet is cut off or damaged"):
        convert(numbers)
    numbers[199, 36] = 300
    with pytest.raises(ValueError, match="row 199, column 'x36': 300 is outside int8"):
        convert(numbers)


@pytest.mark.parametrize("kind", ["parquet", "arrow", "frame", "records"])
@pytest.mark.parametrize("threads", THREADS)
def test_the_highest_fault_of_a_split_is_told(kind, threads):
    frame = pd.DataFrame({"a": np.ones(40, int), "b": np.ones(40, np.float32), "c": 1.0})
    frame.loc[30, "a"], frame.loc[20, "b"], frame.loc[19, "c"], frame.loc[7, "c"] = 300, 0.5, 300, 0.25
    frame.to_parquet("in.parquet")
    sources = {"arrow": pa.table(frame), "frame": frame, "records": frame.to_records(index=False)}
    with pytest.raises(ValueError, match="row 7, column 'c': 0.25 is not a whole number"):
        mm.convert(sources.get(kind, "in.parquet"), "out.npy", dtype="int8", threads=threads)


@pytest.mark.parametrize("threads", THREADS)
def test_batches_that_arrow_cuts_short_are_joined(threads, monkeypatch):
    """It does so where the text of a column passes 2 GiB."""
    iter_batches = pq.ParquetFile.iter_batches

    def cut(self, size, groups, columns, **options):
        for batch in iter_batches(self, size, groups, columns, **options):
            yield from (batch[:3], batch[3:]) if "id" in columns else [batch]

    monkeypatch.setattr(pq.ParquetFile, "iter_batches", cut)
    labels = [f"r{row}" for row in range(ROWS)]
    m = mm.convert(write(id=labels), "out.npy", index_col="id", threads=threads)
    assert_array_equal(m[:], NUMBERS)
    assert m.index[:].tolist() == labels
