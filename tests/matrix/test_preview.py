import re

import h5py
import numpy as np
import pandas as pd
import pytest

import mmapmatrix as mm
from mmapmatrix._inspect.preview import spread_rows
from mmapmatrix._store import store as store_module
from mmapmatrix._store.hdf5 import DecodedStore
from tests.matrices import write_matrix


@pytest.fixture
def frame():
    kinds = pd.Categorical(["dog", None, "cat", "dog"] * 5, ["dog", "cat"])
    days = pd.Index(np.arange(20).astype("M8[D]").astype("M8[s]"))
    return pd.DataFrame({"mass": [1, 2, np.nan, 8.5] * 5, "kind": kinds}, days)


@pytest.fixture
def matrix(frame, tmp_path):
    values = np.column_stack([frame["mass"], frame["kind"].cat.codes.replace(-1, np.nan)])
    kinds = {"kind": ("dog", "cat")}
    return write_matrix(tmp_path / "m.npy", values, list(frame), index=frame.index.to_numpy(), categories=kinds)


def sparse_terabyte(path, width, fortran=False):
    np.lib.format.open_memmap(path, "w+", "float32", (10**12 // 4 // width, width), fortran)
    return mm.open(path)


@pytest.mark.parametrize("n", [0, 3, 99])
def test_head_and_tail(matrix, frame, n):
    pd.testing.assert_frame_equal(matrix.head(n), frame.head(n))
    pd.testing.assert_frame_equal(matrix.tail(n), frame.tail(n))
    pd.testing.assert_frame_equal(matrix.select(slice(None, None, -2)).head(n), frame[::-2].head(n))


def test_a_frame_is_a_copy_with_row_numbers_where_there_are_no_labels(tmp_path):
    matrix = write_matrix(tmp_path / "m.npy", np.arange(20, dtype="float16").reshape(10, 2))
    tail = matrix.tail(2)
    tail.iloc[0, 0] = -1
    assert (tail.index.tolist(), matrix[8, 0]) == ([8, 9], 16)
    with pytest.raises(ValueError, match="n is at least 0"):
        matrix.head(-1)


def test_sample(matrix, frame):
    sample = matrix.sample(8, seed=1)
    pd.testing.assert_frame_equal(sample, frame.loc[sample.index])
    assert sample.index.nunique() == 8
    assert sample.equals(matrix.sample(8, seed=1))
    assert not sample.equals(matrix.sample(8, seed=2))
    assert len(matrix.sample(99)) == 20


@pytest.mark.parametrize("rows", [slice(None), slice(3, 17)])
def test_describe(matrix, frame, rows):
    described, mass = matrix.select(rows).describe(), frame["mass"][rows]
    expected = [mass.count(), mass.isna().sum(), mass.mean(), mass.std(ddof=0), mass.min(), mass.max()]
    assert described["mass"].tolist() == pytest.approx(expected)
    assert described["kind"].dropna().index.tolist() == ["count", "missing"]
    assert described.columns.name is None


def test_column_names_complete(matrix):
    assert matrix._ipython_key_completions_() == ["mass", "kind"]


@pytest.mark.parametrize(("width", "fortran"), [(4, False), (50_000, False), (100, True)])
def test_a_preview_of_a_terabyte_reads_little(tmp_path, monkeypatch, width, fortran):
    whole, cells, read_cells = (
        sparse_terabyte(tmp_path / "huge.npy", width, fortran),
        [],
        store_module.read_cells,
    )

    def counting(store, rows, columns):
        cells.append(len(rows) * len(columns))
        assert sum(cells) < 6_000_000
        return read_cells(store, rows, columns)

    monkeypatch.setattr(store_module, "read_cells", counting)
    assert "1.0 TB on disk" in whole._repr_html_()
    assert "from a sample" in repr(whole.split(0.5, 0.5)[0])
    assert len(whole.sample(3)) == len(whole.tail(3)) == 3
    if not fortran:
        assert whole.describe().columns.name.startswith("sample of")
    assert cells


@pytest.mark.parametrize("step", [1, 100_003])
def test_sampled_rows_span_the_matrix_within_the_budget(tmp_path, step):
    matrix = sparse_terabyte(tmp_path / "huge.npy", 10).select(slice(None, None, step))
    positions = spread_rows(matrix._view, 4096, 64, 40 << 20)
    assert (positions[0], positions[-1]) == (0, len(matrix) - 1)
    assert (np.diff(positions) > 0).all()
    assert 64 <= len(np.unique(positions * step * 40 >> 19)) <= 80


@pytest.mark.parametrize("parts", [1, 2])
def test_large_compressed_chunks_are_sampled_sparingly(tmp_path, monkeypatch, parts):
    for part in range(parts):
        with h5py.File(tmp_path / f"{part}.h5", "w") as file:
            file.create_dataset("data", (200 << 20, 1), "float32", chunks=(1 << 20, 1), compression="gzip")
    decoded, decode = [], DecodedStore.decode
    monkeypatch.setattr(DecodedStore, "decode", lambda store, chunk: decoded.append(chunk) or decode(store, chunk))
    assert "from a sample" in repr(mm.open(tmp_path))
    assert 2 <= len(decoded) <= 8


def test_a_copy_beyond_the_free_memory_is_refused(tmp_path, configure):
    configure(free_memory=10**9)
    with h5py.File(tmp_path / "packed.h5", "w") as file:
        file.create_dataset("data", (10**8, 10), "float32", chunks=(1000, 10), compression="gzip")
    with pytest.raises(MemoryError, match=r"needs 4.0 GB of memory, and 1.0 GB is free.*m\.batches"):
        np.asarray(mm.open(tmp_path / "packed.h5"))

    huge = sparse_terabyte(tmp_path / "huge.npy", 10)
    assert np.asarray(huge).shape == huge.shape  # a view of the map
    for copy in (
        lambda m: m.to_numpy() if np.__version__ < "2" else np.array(m),  # NumPy 1 copies without saying so
        lambda m: np.asarray(m, "float64"),
        lambda m: m[:, [0, 5, 1]],
        lambda m: m.head(10**9),
    ):
        with pytest.raises(MemoryError, match="batches"):
            copy(huge)


@pytest.mark.parametrize(("cycles", "period"), [(1022, 1440), (511, 1024), (3066, 24), (399, 1440)])
def test_a_sample_does_not_fall_in_with_a_cycle(tmp_path, cycles, period):
    cycle = 15 - 10 * np.cos(np.arange(period) / period * 2 * np.pi)
    np.save(tmp_path / "days.npy", np.tile(cycle, cycles).astype("float32"))
    matrix = mm.open(tmp_path / "days.npy")
    assert float(re.search(r"\n0 +0% +(\S+)", repr(matrix))[1]) == pytest.approx(15, abs=1)
    assert matrix.describe().loc["mean", "0"] == pytest.approx(15, abs=1)
    assert repr(matrix) == repr(mm.open(tmp_path / "days.npy"))
