"""What `scan` does besides calling its work, and what a store's reopening must not see."""

import pickle
import re
from pathlib import Path

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import mmapmatrix as mm
from mmapmatrix._io.files import MappedFile
from mmapmatrix._view.reduce import scan
from tests.matrices import write_matrix


@pytest.mark.skipif("sys.platform != 'linux'")
@pytest.mark.parametrize("free", [0, 10**10])
def test_pages_are_unmapped_behind_it_only_beyond_memory(tmp_path, configure, free):
    np.save(tmp_path / "x.npy", np.ones((40_000, 100)))
    configure(free_memory=free, unmap_every_bytes=1 << 20)
    matrix = mm.open(tmp_path / "x.npy")
    assert matrix.stats.count[0] == 40_000
    (kilobytes,) = re.findall(rf"{tmp_path}/x.npy\n(?:.*\n)*?Rss: +(\d+)", Path("/proc/self/smaps").read_text())
    assert (int(kilobytes) * 1024 > matrix.nbytes / 2) == bool(free)


def test_blas_gets_one_thread_under_ours(tmp_path, configure):
    def blas_threads(run):
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    configure(cores=2)
    view = write_matrix(tmp_path / "x.npy", np.ones((2, 1)))._view
    with threadpool_limits(2, "blas"):
        if blas_threads(None) != {2}:
            pytest.skip("this BLAS has no threads to limit")
        assert list(scan(view, blas_threads, edges=[0, 1, 2], uses_blas=True)) == [{1}, {1}]


def test_a_pickle_does_not_pick_up_a_meta_that_came_later(tmp_path):
    write_matrix(tmp_path / "x.npy", np.ones((2, 1)), ["named"])
    (tmp_path / "x.npy.meta").rename(tmp_path / "aside")
    pickled = pickle.dumps(mm.open(tmp_path / "x.npy"))
    (tmp_path / "aside").rename(tmp_path / "x.npy.meta")
    assert pickle.loads(pickled).columns == ("0",)


def test_a_file_that_is_replaced_while_it_is_opened_never_gets_its_successor_s_names(tmp_path, monkeypatch):
    write_matrix(tmp_path / "x.npy", [[1.0]], ["old"])
    open_file = MappedFile.open

    def open_then_replace(path):
        file = open_file(path)
        monkeypatch.undo()
        write_matrix(tmp_path / "x.npy", [[2.0]], ["new"])
        return file

    monkeypatch.setattr(MappedFile, "open", open_then_replace)
    matrix = mm.open(tmp_path / "x.npy")
    assert (matrix.columns, matrix[0, 0]) == (("new",), 2)
