"""Memory is bounded by bytes, however long the labels and categories are."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest

import mmapmatrix as mm
from mmapmatrix._native import kernels

ROWS, LENGTH = 12_000, 4000


def label(row):
    return f"r{row}".ljust(LENGTH, "x")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("long")
    frame = pd.DataFrame({"a": np.arange(ROWS, dtype="float32")}, pd.Index(map(label, range(ROWS)), name="id"))
    frame.to_parquet(folder / "labels.parquet")
    (folder / "labels.csv").write_text("id,a\n" + "".join(f"{label(row)},{row}\n" for row in range(ROWS)))
    mm.convert(folder / "labels.csv", folder / "labels.npy")
    pd.DataFrame({"a": pd.Categorical.from_codes(np.arange(ROWS) % 2, map(label, range(2))), "b": 1}).to_parquet(
        folder / "coded.parquet"
    )
    mm.convert(folder / "coded.parquet", folder / "coded.npy")
    return folder


def convert(source, out):
    return lambda folder: len(mm.convert(folder / source, folder / out, overwrite=True, threads=1))


USES = {
    "a copy": convert("labels.npy", "copy.npy"),
    "CSV": convert("labels.npy", "copy.csv"),
    "from Parquet": convert("labels.parquet", "copy.npy"),
    "categories to CSV": convert("coded.npy", "copy.csv"),
    "a look-up": lambda folder: 1 + mm.open(folder / "labels.npy").loc[label(ROWS - 1), "a"],
    "a look-up in text": lambda folder: 1 + mm.open(folder / "labels.csv").loc[label(ROWS - 1), "a"],
    "a comparison": lambda folder: 1 + (mm.open(folder / "labels.npy").index != label(0)).sum(),
    "iteration": lambda folder: sum(1 for _ in mm.open(folder / "labels.npy").index),
}


@pytest.mark.slow
@pytest.mark.parametrize("use", USES)
def test_long_texts_are_taken_a_few_at_a_time(folder, use, configure):
    configure(label_bytes_at_a_time=1 << 20, index_piece_bytes=1 << 18)
    tracemalloc.start()
    try:
        assert USES[use](folder) == ROWS
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < ROWS * LENGTH / 2
    if "CSV" in use:
        assert (folder / "copy.csv").stat().st_size > ROWS * LENGTH


def test_a_csv_s_batch_lists_only_the_categories_that_it_uses(tmp_path, monkeypatch, configure):
    """Listing all of them for each batch took time that grew with their square."""
    text = "word,x\n" + "".join(f"{f'w{row}' if row % 9 else ''},{row}\n" for row in range(20_000))
    (tmp_path / "in.csv").write_text(text)
    configure(text_piece_bytes=4096)
    listed, format_lines = [], kernels.format_lines
    monkeypatch.setattr(kernels, "format_lines", lambda *given: listed.append(len(given[3])) or format_lines(*given))
    mm.convert(tmp_path / "in.csv", tmp_path / "out.csv", categorical="word")
    assert (tmp_path / "out.csv").read_text() == text
    assert 17_000 < sum(listed) <= 20_000
