"""Training straight from a CSV."""

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader

import mmapmatrix as mm
from mmapmatrix.torch import Loader, MatrixDataset


@pytest.fixture(params=[1, 3], ids=["one file", "three files"])
def matrix(request, tmp_path, configure):
    configure(largest_text_chunk_bytes=90)
    for number, rows in enumerate(np.array_split(np.arange(1003), request.param)):
        lines = (f"{2 * row},{row}\n" + "\n" * 100 * (row % 250 == 7) for row in rows.tolist())
        (tmp_path / f"{number}.csv").write_text("double,id\n" + "".join(lines))
    return mm.open(tmp_path / "*.csv")


def ids(loader):
    x, y = map(torch.cat, zip(*loader, strict=True))
    assert torch.equal(x[:, 0], 2 * y)
    return y.int().tolist()


@pytest.mark.parametrize("shuffle", [False, True])
def test_the_loader_serves_each_row_once(matrix, small_windows, shuffle):
    served = ids(Loader(MatrixDataset(matrix, target="id"), 64, shuffle=shuffle))
    assert sorted(served) == list(range(1003))
    assert (served != sorted(served)) == shuffle


def test_a_split(matrix, small_windows):
    train, _ = matrix.split(0.8, 0.2)
    assert sorted(ids(Loader(MatrixDataset(train, target="id"), 64, shuffle=True))) == sorted(train["id"])


@pytest.mark.slow
@pytest.mark.parametrize("matrix", [3], indirect=True)
def test_spawned_workers(matrix):
    dataset = MatrixDataset(matrix, target="id")
    loader = DataLoader(dataset, 64, shuffle=True, num_workers=1, multiprocessing_context="spawn")
    assert sorted(ids(loader)) == list(range(1003))
