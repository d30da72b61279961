"""`Loader` across many files."""

import numpy as np
import pytest

import mmapmatrix as mm
from mmapmatrix.torch import Loader, MatrixDataset
from tests.store.stores import STORES

ROWS = 24_000
VALUES = np.arange(ROWS, dtype=np.float32)[:, np.newaxis] + np.float32([0, 0.5])


@pytest.fixture(params=["one window", "many windows"], autouse=True)
def window(request, configure):
    if request.param == "many windows":
        configure(block_bytes=200, window_bytes=40_000)


@pytest.fixture(scope="module", params=["npy parts", "mapped parts", "mixed parts"])
def parts(request, tmp_path_factory):
    return STORES[request.param](tmp_path_factory.mktemp("parts"), VALUES)


def epoch(matrix, **options):
    batches = [batch.numpy() for batch in Loader(MatrixDataset(matrix), 500, shuffle=True, **options)]
    assert all((batch[:, 1] == batch[:, 0] + 0.5).all() for batch in batches)
    return [batch[:, 0].astype(int) for batch in batches]


def test_ranks_get_even_shares_of_uneven_files(parts):
    shares = [np.concatenate(epoch(parts, rank=rank, world_size=3)) for rank in range(3)]
    assert [len(share) for share in shares] == [ROWS // 3] * 3
    assert np.array_equal(np.sort(np.concatenate(shares)), np.arange(ROWS))


def test_a_view_across_files(parts):
    view = parts.split(0.7, 0.3)[1]
    assert np.array_equal(np.sort(np.concatenate(epoch(view))), view[:, 0])


def test_how_mapped_rows_are_filed_does_not_change_the_order(tmp_path):
    for number, piece in enumerate(np.split(VALUES, 100)):
        np.save(tmp_path / f"part-{number}.npy", piece)
    np.save(tmp_path / "whole.npy", VALUES)
    batches = epoch(mm.open(tmp_path / "part-*"))
    assert np.array_equal(np.concatenate(batches), np.concatenate(epoch(mm.open(tmp_path / "whole.npy"))))
    assert len(np.unique(batches[0] // (ROWS // 100))) > 50
