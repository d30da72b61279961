"""What an epoch reads, holds and lets go of."""

import itertools
import time
import tracemalloc

import numpy as np
import pytest

import mmapmatrix as mm
from mmapmatrix._base import system
from mmapmatrix._load import paging
from mmapmatrix._load.encoder import Encoder
from mmapmatrix._store.hdf5 import DecodedStore
from mmapmatrix.torch import Loader, MatrixDataset
from tests.matrices import write_matrix

WINDOW_BYTES = 4 << 20
VALUES = np.arange(24 << 18, dtype=np.float32).reshape(-1, 96)


@pytest.fixture(autouse=True)
def six_windows(configure):
    configure(window_bytes=WINDOW_BYTES, decode_bytes=300_000, slab_bytes=50_000, cores=2)


@pytest.fixture(scope="module")
def compressed(tmp_path_factory):
    return write_matrix(tmp_path_factory.mktemp("paging") / "m.h5", VALUES, compression="gzip")


@pytest.mark.parametrize("shuffle", [False, True])
@pytest.mark.parametrize(
    "pick",
    [lambda m: m, lambda m: m.split(0.9, 0.1)[0], lambda m: m.split(0.9, 0.1)[1], lambda m: m.shard(2, 1)],
)
def test_a_chunk_is_inflated_about_once_and_two_windows_are_held(compressed, pick, shuffle, monkeypatch):
    decoded, decode = [], DecodedStore.decode
    monkeypatch.setattr(DecodedStore, "decode", lambda store, chunk: decoded.append(chunk) or decode(store, chunk))
    loader = Loader(MatrixDataset(pick(compressed)), 64, shuffle=shuffle)
    tracemalloc.start()
    try:
        for step, _ in enumerate(loader):
            time.sleep(0.05 if step == 0 else 0)  # a slow model lets the threads run as far ahead as they will
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert 0 < len(decoded) <= 1.1 * len(set(decoded))
    assert peak < 2.7 * WINDOW_BYTES


def test_a_poor_order_for_compressed_data_gets_a_warning(compressed, configure):
    with pytest.warns(mm.MatrixWarning, match="use shuffle=True"):
        Loader(MatrixDataset(compressed), 8, shuffle="full").state_dict()
    configure(coarse_chunk_bytes=1000)
    with pytest.warns(mm.MatrixWarning, match="convert it"):
        Loader(MatrixDataset(compressed), 8, shuffle=True).state_dict()


@pytest.mark.skipif("sys.platform != 'linux'")
@pytest.mark.parametrize(("free", "stays"), [(0, False), (2**40, True)])
def test_pages_are_let_go_unless_there_is_room(tmp_path, configure, free, stays):
    configure(free_memory=free)
    np.save(tmp_path / "m.npy", VALUES)
    loader = Loader(MatrixDataset(tmp_path / "m.npy"), 64)
    list(loader)
    with open("/proc/self/smaps") as maps:
        resident = 1024 * int(maps.read().split(f"{tmp_path / 'm.npy'}\n")[1].split("Rss:")[1].split()[0])
    assert (resident > VALUES.nbytes / 2) == stays


@pytest.mark.skipif("sys.platform != 'linux'")
def test_pages_are_asked_for_unless_they_are_known_to_be_cached(tmp_path, monkeypatch):
    def is_asked_for():
        asked.clear()
        assert sum(map(len, Loader(MatrixDataset(tmp_path / "m.npy"), 4096, shuffle=True))) == len(VALUES)
        return any(map(len, asked))

    asked = []
    monkeypatch.setattr(paging.RowTable, "request", lambda table, ranges: asked.append(ranges))
    np.lib.format.open_memmap(tmp_path / "m.npy", "w+", VALUES.dtype, VALUES.shape)  # sparse, so not cached
    assert is_asked_for()
    np.save(tmp_path / "m.npy", VALUES)
    assert not is_asked_for()
    monkeypatch.setattr(system.os, "access", lambda path, mode: False)
    assert is_asked_for()


@pytest.mark.parametrize("shuffle", [False, True, "full"])
def test_memory_does_not_grow_with_the_rows(tmp_path, shuffle):
    np.lib.format.open_memmap(tmp_path / "m.npy", "w+", np.float32, (10**10, 25))
    tracemalloc.start()
    try:
        train = mm.open(tmp_path / "m.npy").split(0.9, 0.1)[0]
        loader = Loader(MatrixDataset(train), 8, shuffle=shuffle, rank=5, world_size=8)
        assert next(iter(loader)).shape == (8, 25)
        assert tracemalloc.get_traced_memory()[1] < 2 << 20
    finally:
        tracemalloc.stop()
        (tmp_path / "m.npy").unlink()


def test_windows_mix_files_of_every_kind(tmp_path):
    names = ["0.npy", "1.h5", "2.h5", "3.npy", "4.h5"]
    for name, part in zip(names, np.split(VALUES, [9000, 30_000, 31_001, 50_000]), strict=True):
        write_matrix(tmp_path / name, part, compression="gzip" if name in ("1.h5", "4.h5") else None)
    dataset = MatrixDataset([tmp_path / name for name in names], with_rows=True)
    served = []
    for x, rows in Loader(dataset, 1000, shuffle=True):
        assert np.array_equal(x, VALUES[rows])
        served += rows.tolist()
    assert sorted(served) == list(range(len(VALUES)))
    assert np.ptp(served[:1000]) > 41_000


@pytest.mark.skipif("sys.platform != 'linux'")
@pytest.mark.parametrize("steps", [500, None])
def test_read_ahead_is_off_for_just_as_long_as_a_pass_beyond_memory(tmp_path, configure, steps):
    def is_off():
        with open("/proc/self/smaps") as maps:
            return " rr" in maps.read().split(f"{tmp_path / 'm.npy'}\n")[1].split("VmFlags:")[1].splitlines()[0]

    configure(free_memory=0)
    np.save(tmp_path / "m.npy", VALUES)
    loader = Loader(MatrixDataset(tmp_path / "m.npy"), 64, shuffle=True)
    for step, _ in enumerate(loader):
        assert step or is_off()
        if step == steps:
            break
    assert not is_off()


def test_breaking_out_waits_for_a_slow_read(compressed, monkeypatch):
    fill, calls, running = Encoder.gather, itertools.count(), []

    def slow_fill(self, positions, *arguments):
        next(calls)
        running.append(None)
        time.sleep(1.5 if positions[0] else 0.1)  # a thread left behind would abort the process at exit
        fill(self, positions, *arguments)
        running.pop()

    monkeypatch.setattr(Encoder, "gather", slow_fill)
    next(iter(Loader(MatrixDataset(compressed), 64)))
    assert next(calls) > 1
    assert not running
