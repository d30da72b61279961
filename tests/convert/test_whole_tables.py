"""A table that is converted with no options and then exported has every cell that it had."""

import gzip
import os
import threading
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet as pq
import pytest

import mmapmatrix as mm
from tests.convert.tables import as_arrow, as_csv, cells_meant, cells_of_arrow, cells_of_csv, random_table

SEEDS = int(os.environ.get("MMAPMATRIX_TEST_SEEDS", 3))
OUTPUTS = {"m.npy": {}, "m.h5": {}, "packed.h5": {"compression": "gzip"}, "m.csv": {}, "m.parquet": {}}
THREADS = (1, 2, 32)


@pytest.fixture(autouse=True)
def small_pieces(in_a_folder, configure):
    configure(head_bytes=2048, sample_block_bytes=256, sample_rows=40, text_piece_bytes=4096, text_piece_factor=1)
    configure(matrix_piece_bytes=4096, parquet_piece_cells=900, least_lane_cells=1, index_piece_bytes=4096)


def written(name, data):
    Path(name).write_bytes(data)
    return name


def saved(name, save, arrow, **options):
    save(arrow, name, **options)
    return name


def pipe(table):
    Path("pipe").unlink(missing_ok=True)
    os.mkfifo("pipe")
    threading.Thread(target=written, args=("pipe", as_csv(table)), daemon=True).start()
    return "pipe"


def frame(table):
    return as_arrow(table).to_pandas(types_mapper={pa.int64(): pd.Int64Dtype(), pa.uint64(): pd.UInt64Dtype()}.get)


def created(table):
    with mm.create("created.npy", overwrite=True) as writer:
        writer.append(frame(table))
    return "created.npy"


def csv_parts(table):
    return [written("a.csv", as_csv(table, slice(4))), written("b.csv", as_csv(table, slice(4, None)))]


def parquet_parts(table):
    arrow = as_arrow(table)
    return [saved("a.parquet", pq.write_table, arrow[:4]), saved("b.parquet", pq.write_table, arrow[4:])]


TEXT_SOURCES = {
    "csv": lambda table: written("in.csv", as_csv(table)),
    "gzip": lambda table: written("in.csv.gz", gzip.compress(as_csv(table))),
    "csv parts": csv_parts,
    "pipe": pipe,
    "opened csv": lambda table: mm.open(written("in.csv", as_csv(table))),
}
SOURCES = TEXT_SOURCES | {
    "parquet": lambda table: saved("in.parquet", pq.write_table, as_arrow(table), row_group_size=200),
    "parquet parts": parquet_parts,
    "feather": lambda table: saved("in.feather", pa.feather.write_feather, as_arrow(table), chunksize=200),
    "arrow": as_arrow,
    "stream": lambda table: as_arrow(table).to_reader(100),
    "pandas": frame,
    "polars": lambda table: pl.from_arrow(as_arrow(table)),
    "create": created,
}
READ_ONCE = ("pipe", "stream")


def assert_has_every_cell(path, table, is_text):
    cells = cells_of_csv(path, table) if path.endswith(".csv") else cells_of_arrow(pq.read_table(path), table, is_text)
    assert list(cells) == list(table)
    for name, meant in cells_meant(table).items():
        assert cells[name] == meant, name


def assert_whole(matrix, table, is_text):
    for path in ("back.csv", "back.parquet"):
        mm.convert(matrix, path, overwrite=True)
        assert_has_every_cell(path, table, is_text)


def layout(matrix):
    return matrix.dtype, matrix.columns, matrix.side_columns, dict(matrix.categories), matrix[:].tobytes()


@pytest.mark.parametrize("number", range(SEEDS))
@pytest.mark.parametrize("source", SOURCES)
def test_every_cell_comes_back(source, number):
    seed = [list(SOURCES).index(source), number]
    table = random_table(seed, has_surprises=source not in READ_ONCE)
    results = []
    for at, (out, options) in enumerate(OUTPUTS.items()):
        matrix = mm.convert(SOURCES[source](table), out, threads=THREADS[(at + number) % 3], **options)
        if out.endswith((".csv", ".parquet")):
            assert_has_every_cell(out, table, source in TEXT_SOURCES)
            assert len(matrix[:]) == len(table["x"].values)
        else:
            assert_whole(matrix, table, source in TEXT_SOURCES)
            results.append(layout(matrix))
    assert results[0] == results[1] == results[2]


@pytest.mark.parametrize("number", range(SEEDS))
@pytest.mark.parametrize("source", ["csv", "csv parts", "parquet parts"])
def test_a_cluster_gives_what_one_machine_gives(source, number, client, configure):
    configure(smallest_cluster_text_bytes=1, cluster_part_bytes=30_000)
    table = random_table([99, number])
    matrix = mm.convert(SOURCES[source](table), "parts/", client=client)
    assert_whole(matrix, table, source in TEXT_SOURCES)
    assert layout(matrix) == layout(mm.convert(SOURCES[source](table), "m.npy"))


@pytest.mark.parametrize("number", range(4 * SEEDS))
def test_the_result_does_not_depend_on_the_sample(number, configure):
    source = SOURCES["csv"](random_table([98, number]))
    results = []
    for blocks, size in [(0, 256), (3, 64), (16, 256)]:
        configure(sample_blocks=blocks, sample_block_bytes=size)
        results.append(layout(mm.convert(source, "m.npy", overwrite=True)))
    assert results[0] == results[1] == results[2]


@pytest.mark.parametrize("number", ["1234567.25", "743246.875", "99999997952"])
@pytest.mark.parametrize("read", [str, pd.read_csv])
def test_a_number_that_float32_holds_but_would_print_otherwise_needs_float64(number, read):
    text = f"x,y\n0.5,1\n{number},2\n"
    mm.convert(mm.convert(read(written("in.csv", text.encode())), "m.npy"), "back.csv")
    assert Path("back.csv").read_text() == text


@pytest.mark.parametrize("spelling", ["%.18e", "%.9g", "%s"])
@pytest.mark.parametrize("scale", [1, 1e6])
def test_full_float32_values_stay_float32(spelling, scale):
    values = (np.random.default_rng(0).normal(size=(300, 2)) * scale).astype("f4")
    np.savetxt("in.csv", values, spelling, ",")
    np.testing.assert_array_equal(mm.convert("in.csv", "m.npy")[:], values, strict=True)
