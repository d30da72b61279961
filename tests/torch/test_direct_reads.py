"""Beyond memory, windows are read past the page cache. The batches are the same, whatever goes wrong with that."""

import contextlib
import errno
import os
import subprocess
import sys
import threading
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import mmapmatrix as mm
from mmapmatrix._base import config
from mmapmatrix._base.ranges import Runs
from mmapmatrix._io import direct
from mmapmatrix._load import direct_reads, paging
from mmapmatrix._load.order import Window
from mmapmatrix._load.paging import WindowQueue
from mmapmatrix._native import kernels
from mmapmatrix.torch import Loader, MatrixDataset, SequenceDataset
from tests.matrices import write_matrix
from tests.store.stores import STORES
from tests.store.test_gather import gathered
from tests.torch.test_loader import VIEWS

WINDOW_BYTES = 64 << 10
VALUES = np.random.default_rng(0).normal(size=(14_001, 9)).astype(np.float32)
MAPPED = [name for name in STORES if "parts" in name and "csv" not in name] + [
    "our npy",
    "our hdf5",
    "big-endian npy",
    "contiguous hdf5 after a user block",
    "row chunks",
    "big-endian row chunks after a user block",
    "npz",
]


class Reads:
    """What the native reader was asked for. `spoil(results, buffer)` runs after each call."""

    def __init__(self):
        self.pieces, self.buffers, self.spoil = [], [], lambda results, buffer: None

    @property
    def bytes(self):
        return sum(int(pieces[:, 2].sum()) for pieces in self.pieces)


@pytest.fixture(autouse=True)
def reads(monkeypatch, configure, tmp_path):
    """There is memory for little more than two windows, and nothing counts as cached."""
    with open(tmp_path / "probe", "wb") as probe:
        if not direct.make_direct(probe.fileno()):
            pytest.skip("this file system has no direct I/O")
    os.unlink(tmp_path / "probe")
    configure(
        window_bytes=WINDOW_BYTES,
        block_bytes=8 << 10,
        direct_read_bytes=16 << 10,
        slab_bytes=10_000,
        free_memory=int(2.5 * WINDOW_BYTES),
    )
    monkeypatch.setattr(paging.Pager, "_sees_cache", False)
    seen, read = Reads(), kernels.Reader.read

    def watched(reader, pieces, buffer, results, *depths):
        read(reader, pieces, buffer, results, *depths)
        seen.pieces.append(pieces)
        seen.buffers.append(buffer)
        seen.spoil(results, buffer)

    monkeypatch.setattr(kernels.Reader, "read", watched)
    return seen


@pytest.fixture
def path(tmp_path):
    np.save(tmp_path / "m.npy", VALUES)
    return tmp_path / "m.npy"


def batches_of(matrix, shuffle=True):
    return iter(Loader(MatrixDataset(matrix, with_rows=True), 500, shuffle=shuffle))


def checked(batches, values=VALUES):
    """The numbers of the rows, once each batch is known to be right."""
    served = []
    for x, rows in batches:
        assert_array_equal(x, values[rows.numpy()])
        served += rows.tolist()
    return served


@pytest.mark.parametrize("name", MAPPED)
def test_the_batches_are_those_of_the_page_cache(name, tmp_path, reads, monkeypatch, configure):
    monkeypatch.setattr(direct_reads, "_MOST_OPEN_FILES", 2)
    monkeypatch.setattr(direct_reads, "_FAULTED_BYTES", 10_000)
    matrix = STORES[name](tmp_path, VALUES)
    views = [pick(matrix) for pick in VIEWS.values()]
    cases = [(matrix, False), *((view, True) for view in views)]
    directly = [checked(batches_of(view, shuffle), view[:]) for view, shuffle in cases]
    assert reads.bytes > VALUES.nbytes
    configure(free_memory=1 << 40)
    reads.pieces.clear()
    assert directly == [checked(batches_of(view, shuffle), view[:]) for view, shuffle in cases]
    assert not reads.pieces


def test_a_join(path, reads):
    numbers = write_matrix(path.with_name("n.npy"), np.arange(len(VALUES), dtype="f4")[:, None], ["n"])
    joined = mm.open(path).join(numbers)
    assert sorted(checked(batches_of(joined), joined[:])) == list(range(len(VALUES)))
    assert reads.bytes > VALUES.nbytes / 2


@pytest.mark.parametrize("name", ["our npy", "row chunks", "mixed parts"])
@pytest.mark.parametrize("weights", [None, 8])
@pytest.mark.parametrize("make", [MatrixDataset, partial(SequenceDataset, length=30, stride=7)])
def test_sequences_and_weighted_draws_are_those_of_the_page_cache(name, weights, make, tmp_path, reads, configure):
    dataset = make(STORES[name](tmp_path, VALUES**4), with_rows=True)
    directly = list(Loader(dataset, 500, shuffle=True, weights=weights))
    assert reads.bytes
    configure(free_memory=1 << 40)
    for (x, rows), expected in zip(directly, Loader(dataset, 500, shuffle=True, weights=weights), strict=True):
        assert_array_equal(rows, expected[1])
        assert_array_equal(x, expected[0])


def descriptors_of(path):
    """Those of this file alone, since other threads of the test process open and close files of their own."""
    found = []
    for descriptor in map(int, os.listdir("/dev/fd")):
        with contextlib.suppress(OSError):  # it has been closed since
            found += [descriptor] * os.path.samestat(os.fstat(descriptor), path.stat())
    return found


@pytest.mark.parametrize("sector", [512, 4096, None])
def test_a_file_is_read_about_once_into_two_buffers(path, reads, monkeypatch, sector):
    if sector == 512 and direct.sector_bytes(path.stat().st_dev) != 512:
        pytest.skip("this disk has larger sectors")
    monkeypatch.setattr(direct, "sector_bytes", lambda device: sector)  # with none, threads read
    assert sorted(checked(batches_of(path))) == list(range(len(VALUES)))
    assert VALUES.nbytes * 0.9 < reads.bytes < VALUES.nbytes * (1.1 if sector == 512 else 1.6)
    assert len({buffer.ctypes.data for buffer in reads.buffers}) <= 2 < len(reads.buffers)
    assert {len(buffer) for buffer in reads.buffers} == {WINDOW_BYTES}
    assert max(pieces[:, 2].max() for pieces in reads.pieces) == config().direct_read_bytes  # of neighbours
    assert not descriptors_of(path)


@pytest.mark.parametrize(("windows", "ranks", "share"), [(1, 1, 0), (2.5, 1, 1), (2.5, 2, 0), (7, 1, 0.53), (10, 1, 0)])
def test_the_page_cache_keeps_what_it_has_room_for(path, reads, monkeypatch, configure, windows, ranks, share):
    configure(free_memory=int(windows * WINDOW_BYTES))
    monkeypatch.setenv("LOCAL_WORLD_SIZE", str(ranks))
    checked(batches_of(path))
    assert reads.bytes / VALUES.nbytes == pytest.approx(share, rel=0.5)
    reads.pieces.clear()
    checked(batches_of(mm.open(path).select(slice(1000))))
    assert not reads.pieces


@pytest.mark.skipif("sys.platform != 'linux'")
def test_rows_that_are_cached_are_not_read(tmp_path, reads, monkeypatch):
    monkeypatch.setattr(paging.Pager, "_sees_cache", True)
    monkeypatch.setattr(direct_reads, "_PROBE_EVERY", 1)
    values = np.zeros((300_000, 9), np.float32)
    stored = np.lib.format.open_memmap(tmp_path / "m.npy", "w+", values.dtype, values.shape)
    stored[-20_000:] = values[-20_000:] = 1  # the rest is a hole, which is not cached
    matrix = mm.open(tmp_path / "m.npy")
    checked(batches_of(matrix.select(slice(-20_000, None))), values[-20_000:])
    assert reads.pieces
    assert not reads.bytes
    checked(batches_of(matrix.select(slice(130_000, 150_000))), values[130_000:])
    assert reads.bytes


@pytest.mark.parametrize("result", [-errno.EINVAL, -errno.EFAULT, 100])
def test_a_read_that_is_refused_or_short_is_left_to_the_map(path, reads, result):
    def spoil(results, buffer):
        if len(reads.pieces) == 3:
            results[-1], buffer[:] = result, 0xFF

    reads.spoil = spoil
    assert len(checked(batches_of(path))) == len(VALUES)
    assert sum(map(np.any, reads.pieces)) == (3 if result < 0 else 8)


def test_a_file_system_without_direct_reads(path, reads, monkeypatch):
    monkeypatch.setattr(direct, "make_direct", lambda descriptor: False)
    assert len(checked(batches_of(path))) == len(VALUES)
    assert not reads.bytes


def failing(number):
    def fail(*_):
        raise OSError(number, os.strerror(number))

    return fail


def test_no_room_for_a_buffer(path, monkeypatch):
    monkeypatch.setattr(direct, "aligned_buffer", failing(errno.ENOMEM))
    assert len(checked(batches_of(path))) == len(VALUES)


@pytest.mark.parametrize("local_ranks", ["", "1"])
def test_ranks_count_as_local_unless_told(path, reads, monkeypatch, local_ranks):
    monkeypatch.setenv("LOCAL_WORLD_SIZE", local_ranks)
    ranks = [Loader(MatrixDataset(path, with_rows=True), 500, shuffle=True, rank=at, world_size=2) for at in (0, 1)]
    assert sorted(checked(ranks[0]) + checked(ranks[1])) == list(range(len(VALUES)))
    assert bool(reads.bytes) == bool(local_ranks)


def test_a_failing_disk_is_an_error_that_names_the_file(path, reads, monkeypatch):
    matrix = mm.open(path)
    monkeypatch.setattr(os, "pread", failing(errno.EIO))
    reads.spoil = lambda results, buffer: results.fill(-errno.EIO)
    with pytest.raises(OSError, match=rf"{os.strerror(errno.EIO)}.*m\.npy"):
        checked(batches_of(matrix))


def replace(path):
    np.save(path.with_name("new.npy"), -VALUES)
    os.replace(path.with_name("new.npy"), path)


@pytest.mark.parametrize("change", [replace, os.unlink, lambda path: os.utime(path, (5, 5))])
def test_a_file_that_is_replaced_deleted_or_touched_keeps_its_rows(path, reads, change):
    reads.spoil = lambda *_: len(reads.pieces) == 2 and change(path)
    assert len(checked(batches_of(path))) == len(VALUES)


@pytest.mark.parametrize("shuffle", [False, True])
@pytest.mark.parametrize("change", [lambda path: os.truncate(path, 5000), lambda path: np.save(path, -VALUES)])
def test_a_file_that_is_cut_or_written_over_is_an_error(path, reads, monkeypatch, configure, change, shuffle):
    configure(block_bytes=24 << 10)
    monkeypatch.setattr(direct, "sector_bytes", lambda device: 4096)
    # The windows leave room in their buffers, so that no row is left to the map, which would give SIGBUS.
    matrix = mm.open(path).select(slice(5500))
    os.utime(path, (5, 5))
    reads.spoil = lambda *_: len(reads.pieces) == 2 and change(path)
    with pytest.raises(mm.FormatError, match=r"m\.npy was replaced or changed"):
        checked(batches_of(matrix, shuffle))


def test_breaking_out_cancels_the_reads(path, reads, monkeypatch, configure):
    cancel, is_cancelled = kernels.Reader.cancel, threading.Event()
    monkeypatch.setattr(kernels.Reader, "cancel", lambda reader: (cancel(reader), is_cancelled.set()))
    reads.spoil = lambda *_: len(reads.pieces) > 1 and is_cancelled.wait()
    configure(slab_bytes=1)
    next(iter(Loader(MatrixDataset(path), 4, shuffle=True)))
    assert is_cancelled.is_set()
    assert len(reads.pieces) <= 2


@pytest.mark.parametrize("name", ["our npy", "our gzip hdf5"])
def test_runs_may_overlap_and_repeat(tmp_path, reads, name):
    runs = Runs(np.array([5000, 100, 5000, 150, 14_000, 160] * 3), np.array([300, 100, 300, 400, 1, 5] * 3))
    window = Window(runs, 1, range(runs.lengths.sum()))
    queue = WindowQueue(paging.Pager(STORES[name](tmp_path, VALUES)._view), iter([window]), 1)
    try:
        with queue.borrow(0, len(window)) as (held, count):
            window.fill(0, rows := np.empty(count, np.int64))
            assert_array_equal(gathered(held.table, rows), VALUES[rows])
            with pytest.raises(IndexError):
                gathered(held.table, [4000])
    finally:
        queue.stop()
    assert reads.bytes < 751 * 36 + 6 * direct.ALIGNMENT


@pytest.mark.parametrize("queued", [0, 3, 1000])
def test_the_native_reader(path, queued):
    reader, buffer, results = kernels.Reader(), np.zeros(40_000, np.uint8), np.empty(402, np.int64)
    stored = path.read_bytes()
    with open(path, "rb") as file:
        pieces = [[file.fileno(), 1000 * at, 99, 99 * at] for at in range(400)]
        pieces = np.array([*pieces, [file.fileno(), len(stored) - 7, 99, 39_900], [1 << 20, 0, 1, 0]])
        reader.read(pieces, buffer, results, queued, 4)
        assert results.tolist() == [99] * 400 + [7, -errno.EBADF]
        assert buffer[:39_600].tobytes() == b"".join(stored[1000 * at :][:99] for at in range(400))
        reader.cancel()
        reader.read(pieces, buffer, results, queued, 4)
        assert set(results.tolist()) == {-errno.ECANCELED}
        for size, place in (-1, 1), (1, -1), (1, 40_000), (40_001, 0):
            with pytest.raises(ValueError, match="outside"):
                reader.read(np.array([[file.fileno(), 0, size, place]]), buffer, results[:1], queued, 4)


FORKS = """
import os, sys
import numpy as np
from mmapmatrix._io import direct
from mmapmatrix._native import kernels

def read():
    buffer, results = direct.aligned_buffer(4096), np.empty(1, np.int64)
    kernels.Reader().read(np.array([[os.open(sys.argv[1], os.O_RDONLY), 0, 4096, 0]]), buffer, results, 8, 1)
    return results[0] == 4096 and buffer[1:6].tobytes() == b"NUMPY"

assert read()
if not os.fork():
    os._exit(0 if read() and read() else 1)
assert os.wait()[1] == 0 and read()
"""


def test_a_forked_process_reads_through_a_queue_of_its_own(path):
    subprocess.run([sys.executable, "-c", FORKS, path], check=True)
