"""Assigned columns in other processes, lambdas included, and in the network."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from torch.utils.data import DataLoader

import mmapmatrix as mm
from mmapmatrix.regress import LinearRegressor
from mmapmatrix.torch import Loader, MatrixDataset, MLPRegressor, SequenceDataset

ROWS = 500


@pytest.fixture
def view(tmp_path):
    scale = np.float32(3)
    matrix = mm.convert(np.arange(2 * ROWS, dtype=np.float32).reshape(ROWS, 2), tmp_path / "m.npy", columns=["a", "b"])
    return matrix.assign(p=lambda r: r["a"] * scale, q=lambda r: np.maximum(r["p"], r["b"]), one=1, n=np.arange(ROWS))


def expected_rows():
    number = np.arange(ROWS)
    return np.stack([2 * number, 2 * number + 1, 6 * number, np.maximum(6 * number, 1), number**0, number], axis=1)


@pytest.mark.parametrize("context", ["fork", pytest.param("spawn", marks=pytest.mark.slow)])
def test_workers_of_a_stock_loader_compute_them(view, context):
    loader = DataLoader(MatrixDataset(view), 64, num_workers=1, multiprocessing_context=context)
    assert_array_equal(torch.cat(list(loader)), expected_rows())


@pytest.mark.slow
def test_workers_of_dask_compute_them(view, client, tmp_path):
    import dask.array

    assert_array_equal(client.compute(dask.array.from_array(view, (200, -1))).result(), expected_rows())
    sums = client.gather(client.map(lambda shard: shard["q"].sum(), list(view.shards(size=200))))
    assert sum(sums) == expected_rows()[:, 3].sum()
    model = LinearRegressor().fit(view, target="p", features=["n"], client=client)
    assert_allclose(model.coef_, [6])
    assert_array_equal(mm.convert(view, f"{tmp_path}/parts/", client=client)[:], expected_rows())


def test_sequences_have_them(view):
    x, y = next(iter(Loader(SequenceDataset(view, 3, horizon=1, target="q", features=["b", "p"]), 8)))
    rows = expected_rows()
    assert_array_equal(x, [rows[first : first + 3, 1:3] for first in range(8)])
    assert_array_equal(y, rows[3:11, 3:4])


@pytest.mark.slow
def test_the_network_fits_them_and_says_that_they_were_computed(view, tmp_path):
    copy = mm.convert(view, tmp_path / "copy.npy")
    ours, theirs = (MLPRegressor((4,), max_iter=1).fit(it, target="n", features=["p", "b"]) for it in (view, copy))
    assert_allclose(ours.predict(view), theirs.predict(copy))
    ours.save(tmp_path / "network.model")
    with pytest.raises(KeyError, match="lacks 'p', which was computed with assign"):
        MLPRegressor.load(tmp_path / "network.model").predict(tmp_path / "m.npy")
