"""The files in `extensions/` are a new source, store, reduction, model and order. Each works as docs/code.md says."""

import pickle
import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import mmapmatrix as mm
from mmapmatrix._io.formats import FORMATS, Format, FormatKind
from mmapmatrix._load.order import ORDERS
from mmapmatrix._matrix.opening import view_of
from mmapmatrix.regress import LinearRegressor
from mmapmatrix.torch import Loader, MatrixDataset
from tests.extensions import counting_reduction, mean_model, raw_store, reversed_order, sqlite_source
from tests.matrices import write_matrix

VALUES = np.float32([[row, row % 3] for row in range(2500)])


@pytest.fixture
def register(monkeypatch):
    """Stands for putting the file in its folder, and its row in the table of formats."""
    before = list(FORMATS)

    def add(package, module, row):
        monkeypatch.setitem(sys.modules, f"mmapmatrix.{package}.{row.module}", module)
        FORMATS.insert(0, row)

    yield add
    FORMATS[:] = before


def test_a_source(register, tmp_path, client_here):
    register("_convert.sources", sqlite_source, Format(FormatKind.SOURCE, "SQLite", b"SQLite format 3", "sqlite"))
    path = sqlite_source.write(tmp_path / "rows.db", VALUES)
    matrix = mm.convert(path, tmp_path / "out.npy", usecols=["b"], index_col="a", nrows=2100)
    assert_array_equal(matrix, VALUES[:2100, 1:])
    assert_array_equal(matrix.index, np.arange(2100))
    assert_array_equal(mm.convert(path, tmp_path / "parts", client=client_here), VALUES)


def test_a_store(register, tmp_path):
    register("_store", raw_store, Format(FormatKind.STORE, ".raw", b"RAW!", "raw", (".raw",)))
    (tmp_path / "rows.raw").write_bytes(b"RAW!" + np.int32(2).tobytes() + VALUES.tobytes())
    matrix = mm.open(tmp_path)
    assert_array_equal(matrix, VALUES)
    assert_array_equal(pickle.loads(pickle.dumps(matrix)), VALUES)
    assert_array_equal(mm.convert(tmp_path / "rows.raw", tmp_path / "out.h5"), VALUES)
    assert LinearRegressor().fit(matrix, target=1).n_samples_seen_ == 2500


def test_a_reduction(tmp_path, configure):
    configure(scan_bytes=100)
    matrix = write_matrix(tmp_path / "rows.npy", VALUES)
    assert counting_reduction.count_zeros(view_of(matrix)).tolist() == [1, 834]


def test_a_model(tmp_path):
    matrix = write_matrix(tmp_path / "rows.npy", VALUES)
    mean_model.MeanRegressor(factor=2.0).fit(matrix, target=0).save(tmp_path / "mean.model")
    model = pickle.loads(pickle.dumps(mean_model.MeanRegressor.load(tmp_path / "mean.model")))
    assert_array_equal(model.predict(matrix), np.full(2500, 2499.0))
    assert model.set_params(factor=1.0).fit(matrix, target=0).score(matrix) == pytest.approx(0)


def test_an_order(tmp_path, monkeypatch):
    monkeypatch.setitem(ORDERS, "reversed", reversed_order.ReversedOrder)
    loader = Loader(MatrixDataset(write_matrix(tmp_path / "rows.npy", VALUES)), 1000, shuffle="reversed")
    assert_array_equal(next(iter(loader)), VALUES[:1499:-1])
    loader.load_state_dict(loader.state_dict())
    assert_array_equal(np.concatenate(list(loader)), VALUES[1499::-1])
