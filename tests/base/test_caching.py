"""What one matrix computes never holds up another."""

import threading
from concurrent.futures import ThreadPoolExecutor

import h5py
import numpy as np

import mmapmatrix as mm


def test_one_matrix_s_stats_do_not_block_another_s(tmp_path, monkeypatch):
    with h5py.File(tmp_path / "slow.h5", "w") as file:
        file.create_dataset("data", data=np.ones((9, 2)), chunks=(3, 1))
    np.save(tmp_path / "quick.npy", np.ones((3, 2)))
    slow, quick = mm.open(tmp_path / "slow.h5"), mm.open(tmp_path / "quick.npy")
    is_reading, may_go_on, read = threading.Event(), threading.Event(), h5py.Dataset.__getitem__
    monkeypatch.setattr(h5py.Dataset, "__getitem__", lambda *key: (is_reading.set(), may_go_on.wait(), read(*key))[2])
    with ThreadPoolExecutor(2) as pool:
        waiting = pool.submit(lambda: slow.stats)
        try:
            assert is_reading.wait(20)
            assert pool.submit(lambda: quick.stats).result(20).count.tolist() == [3, 3]
        finally:
            may_go_on.set()
        assert waiting.result().count.tolist() == [9, 9]
