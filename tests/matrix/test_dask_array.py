import pickle
import re
from pathlib import Path

import dask.array as da
import h5py
import numpy as np
import pytest
from dask.base import tokenize

import mmapmatrix as mm
from tests.matrices import write_matrix

VALUES = np.arange(600.0).reshape(100, 6)


@pytest.mark.parametrize(("name", "compression"), [("m.npy", None), ("m.h5", "gzip")])
def test_from_array_reads_only_what_is_computed(tmp_path, monkeypatch, name, compression):
    matrix = write_matrix(tmp_path / name, VALUES, compression=compression)
    cells, getitem = [], mm.Matrix.__getitem__
    monkeypatch.setattr(mm.Matrix, "__getitem__", lambda m, key: cells.append((got := getitem(m, key)).size) or got)
    monkeypatch.setattr(mm.Matrix, "__array__", lambda *_, **__: pytest.fail("the whole matrix was asked for"))
    array = da.from_array(matrix, chunks=(10, -1))
    assert sum(cells) == 0
    np.testing.assert_array_equal(array[12:15].compute(), VALUES[12:15])
    assert 0 < sum(cells) <= 60
    np.testing.assert_array_equal(array.mean(axis=0).compute(), VALUES.mean(axis=0))
    np.testing.assert_array_equal(array[[70, 3]][:, [5, 0]].compute(), VALUES[[70, 3]][:, [5, 0]])
    np.testing.assert_array_equal(array[None, 7, ::-1].compute(), VALUES[None, 7, ::-1])


def test_the_token_names_the_file_and_the_selection(tmp_path):
    matrix = write_matrix(tmp_path / "m.npy", VALUES)
    assert tokenize(matrix) == tokenize(mm.open(tmp_path / "m.npy")) == tokenize(pickle.loads(pickle.dumps(matrix)))
    with h5py.File(tmp_path / "two.h5", "w") as file:
        file["a"], file["b"] = VALUES, -VALUES
    different = [
        matrix,
        matrix.select([0, 1]),
        matrix.select(columns=[0, 1]),
        *matrix.split(0.5, 0.5),
        *matrix.split(0.5, 0.5, seed=1),
        write_matrix(tmp_path / "m.npy", -VALUES),
        *(mm.open(tmp_path / "two.h5", key=key) for key in "ab"),
    ]
    assert len(set(map(tokenize, different))) == len(different)


def test_the_token_of_a_csv_follows_its_read_options_and_not_its_use(tmp_path):
    path = tmp_path / "m.csv"
    path.write_text("a,b\n1,2\n3,4\n")
    matrix = mm.open(path)
    before = tokenize(matrix)
    assert da.from_array(matrix).sum().compute() == 10
    assert before == tokenize(matrix) == tokenize(mm.open(path))
    others = [mm.open(path, **options) for options in ({"na_values": ["3"]}, {"dtype": "int8"}, {"categorical": ["a"]})]
    assert len({before, *map(tokenize, others)}) == 4


@pytest.mark.skipif("sys.platform != 'linux'")
@pytest.mark.parametrize("name", ["m.npy", "m.h5"])
def test_a_worker_keeps_no_pages_mapped(tmp_path, name, client_here):
    """It would count them as its own memory, and pause for good at its limit."""
    write_matrix(tmp_path / name, np.ones((40_000, 100), "float32"))
    (tmp_path / f"{name}.meta").unlink(missing_ok=True)
    matrix = mm.open(tmp_path / name)
    with client_here.as_current():
        array = client_here.persist(da.from_array(matrix, chunks=(10_000, -1)))
        assert array.sum().compute() == 4_000_000
        maps = re.findall(rf"{re.escape(name)}\n(?:.*\n)*?Rss: +(\d+)", Path("/proc/self/smaps").read_text())
    assert maps
    assert sum(map(int, maps)) * 1024 < matrix.nbytes / 3
