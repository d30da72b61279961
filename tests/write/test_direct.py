"""Writes past the page cache put every byte in its place, and keep the promises about disks and stops."""

import errno
import fcntl
import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import h5py
import numpy as np
import pandas as pd
import pytest

import mmapmatrix as mm
from mmapmatrix._io import direct as direct_writes
from mmapmatrix._io.output import BulkFile
from tests.convert.stopping import OPTIONS, after_block, contents, going_on, press_ctrl_c, write_table


@pytest.fixture
def disk(monkeypatch, configure):
    """Every file counts as large. Gives the offset and length of each direct write; `disk.fault` may refuse one."""
    configure(large_file_bytes=1, direct_write_bytes=4 * direct_writes._PAGE, slow_disk_bytes_a_second=0)
    make_direct, pwrite = direct_writes.make_direct, os.pwrite

    class Disk(list):
        fault = staticmethod(lambda offset, size: size)

    def watched(descriptor, data, offset):
        if fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE == os.O_WRONLY:  # as only direct writes open it
            assert offset % 4096 == len(data) % 4096 == np.frombuffer(data, np.uint8).ctypes.data % 4096 == 0
            data = data[: writes.fault(offset, len(data))]
            writes.append((offset, len(data)))
        return pwrite(descriptor, data, offset)

    writes = Disk()
    monkeypatch.setattr(direct_writes, "make_direct", lambda descriptor: make_direct(descriptor) or True)
    monkeypatch.setattr(os, "pwrite", watched)
    return writes


def write_in_any_order(path, seed, threads):
    """Gives the bytes that the file should have."""
    random = np.random.default_rng(seed)
    lengths = random.choice([1, 100, 4096, 8192, 8193, 12_287, 16_384, 20_000, 70_001], 60)
    data, file = random.bytes(lengths.sum()), BulkFile(str(path))
    file.reserve(len(data))
    steps = [*pairwise([0, *np.cumsum(lengths).tolist()]), *[None] * 4]

    def take(step):
        return file.write(data[slice(*step)], step[0]) if step else file.sync()

    try:
        with ThreadPoolExecutor(threads) as pool:
            list(pool.map(take, [steps[at] for at in random.permutation(len(steps))]))
        file.truncate(file.size)
    finally:
        file.close()
    return data


@pytest.mark.parametrize("threads", [1, 2, 32])
def test_writes_of_any_length_in_any_order(threads, disk, tmp_path):
    for seed in range(10):
        disk.clear()
        data = write_in_any_order(tmp_path / "file", seed, threads)
        assert (tmp_path / "file").read_bytes() == data
        assert sum(size for _, size in disk) > 0.7 * len(data)


def test_writes_in_order_share_their_pages(disk, tmp_path):
    file = BulkFile(str(tmp_path / "file"))
    for _ in range(50):
        file.append(bytes(30_000))
    file.sync()
    file.close()
    assert sum(size for _, size in disk) == 1_500_000 - 1_500_000 % direct_writes._PAGE


def refuse(offset, size):
    raise OSError(errno.EINVAL, "not here")


@pytest.mark.parametrize("fault", [refuse, lambda offset, size: 4096], ids=["refused", "taken in part"])
def test_what_does_not_go_directly_goes_through_the_cache(fault, disk, tmp_path):
    disk.fault = fault
    assert write_in_any_order(tmp_path / "file", 0, 4) == (tmp_path / "file").read_bytes()


def test_a_file_system_without_direct_writes(disk, monkeypatch, tmp_path):
    monkeypatch.setattr(direct_writes, "make_direct", lambda descriptor: False)
    assert write_in_any_order(tmp_path / "file", 0, 4) == (tmp_path / "file").read_bytes()
    assert not disk


def test_a_slow_disk_leaves_cached_what_fits_in_memory(disk, configure, tmp_path):
    configure(slow_disk_bytes_a_second=1e18, slow_disk_after_seconds=0, free_memory=2 * 10 * 65536)
    file = BulkFile(str(tmp_path / "file"))
    for number in range(12):
        file.append(bytes([number]) * 65536)
        file.sync()
    file.close()
    assert {offset // 65536 for offset, _ in disk} == {0, 10, 11}
    assert (tmp_path / "file").read_bytes() == b"".join(bytes([number]) * 65536 for number in range(12))


@pytest.fixture
def source(monkeypatch, configure, tmp_path, small_steps):
    configure(text_piece_bytes=40_000, hdf5_chunk_bytes=30_000)
    return write_table(tmp_path / "table.csv", range(30_000))


@pytest.mark.parametrize("threads", [1, 2, 32])
@pytest.mark.parametrize("name", ["x.npy", "x.h5"])
def test_the_file_is_the_one_that_the_cache_gives(name, threads, source, tmp_path, request):
    mm.convert(source, cached := tmp_path / f"cached-{name}", threads=1, **OPTIONS)
    disk = request.getfixturevalue("disk")
    m = mm.convert(source, out := tmp_path / name, threads=threads, **OPTIONS)
    assert sum(size for _, size in disk) > m.nbytes // 2
    assert (contents(out), out.stat().st_size) == (contents(cached), cached.stat().st_size)
    if name == "x.npy":
        assert out.read_bytes() == cached.read_bytes()
    else:
        with h5py.File(out) as file:
            np.testing.assert_array_equal(file["data"], m[:])
            assert file["mmapmatrix/index_text"][:].tobytes().decode() == "".join(m.index[:])


@pytest.mark.parametrize("threads", [1, 2, 32])
@pytest.mark.parametrize("compression", [None, "gzip"])
def test_neighbouring_chunks_are_written_together(compression, threads, disk, configure, tmp_path):
    """Each is smaller than two pages, and alone would go through the cache."""
    configure(hdf5_chunk_bytes=7000, compressed_hdf5_chunk_bytes=4500)
    values, out = np.random.default_rng(0).random((20_001, 7), np.float32), tmp_path / "x.h5"
    frame = pd.DataFrame(values, np.arange(len(values)) ** 2)
    m = mm.convert(frame, out, compression=compression, threads=threads)
    assert sum(size for _, size in disk) > m.nbytes // 2
    assert contents(out)["labels"][2] == frame.index.tolist()
    with h5py.File(out) as file:
        np.testing.assert_array_equal(file["data"], values)


def test_a_full_disk_under_compressed_chunks(disk, tmp_path):
    def refuse(offset, size):
        raise OSError(errno.ENOSPC, "full")

    disk.fault, threads = refuse, threading.active_count()
    with pytest.raises(OSError, match="no room"):
        mm.convert(np.random.default_rng(0).random((9000, 50), np.float32), tmp_path / "x.h5", compression="gzip")
    assert (list(tmp_path.iterdir()), threading.active_count()) == ([], threads)


@pytest.mark.parametrize("threads", [1, 32])
@pytest.mark.parametrize("stop", ["Ctrl-C", "full disk"])
def test_a_stopped_conversion_goes_on(stop, threads, source, disk, tmp_path):
    mm.convert(source, tmp_path / "unbroken.npy", **OPTIONS)
    out, is_full = tmp_path / "x.npy", []

    def fill_up(offset, size):
        if is_full and offset > 200_000:
            raise OSError(errno.ENOSPC, "full")
        return size

    disk.fault = fill_up
    action = press_ctrl_c if stop == "Ctrl-C" else lambda: is_full.append(True)
    stopped = pytest.raises(KeyboardInterrupt) if stop == "Ctrl-C" else pytest.raises(OSError, match="no room")
    with after_block(9, action), stopped:
        mm.convert(source, out, threads=threads if stop == "Ctrl-C" else 1, **OPTIONS)
    assert not out.exists()
    is_full.clear()
    with going_on():
        mm.convert(source, out, threads=threads, **OPTIONS)
    assert contents(out) == contents(tmp_path / "unbroken.npy")


def test_ctrl_c_while_rows_are_copied_closes_an_hdf5_file(source, disk, monkeypatch, configure, tmp_path):
    whole_pages = direct_writes.DirectWrites._whole_pages

    def interrupted(self, *arguments):
        if threading.current_thread() is threading.main_thread():  # it pads the last chunk
            raise KeyboardInterrupt
        return whole_pages(self, *arguments)

    monkeypatch.setattr(direct_writes.DirectWrites, "_whole_pages", interrupted)
    configure(hdf5_chunk_bytes=300_000)
    with pytest.raises(KeyboardInterrupt):
        mm.convert(source, tmp_path / "x.h5", **OPTIONS)
    assert list(tmp_path.iterdir()) == [source]
    for thread in (each for each in threading.enumerate() if each.name == "mmapmatrix"):
        thread.join(30)  # an idle one ends by itself
        assert not thread.is_alive()


def test_hdf5_reads_its_last_chunk_back_only_once_it_is_written(source, disk, monkeypatch, configure, tmp_path):
    """It does so to clear the rows past the end, and then writes the whole chunk again."""
    mm.convert(source, tmp_path / "x.npy", **OPTIONS)
    to_disk, rewrite = direct_writes.DirectWrites._to_disk, BulkFile.rewrite
    configure(hdf5_chunk_bytes=200_000)
    monkeypatch.setattr(direct_writes.DirectWrites, "_to_disk", lambda *given: time.sleep(0.01) or to_disk(*given))
    monkeypatch.setattr(
        BulkFile, "rewrite", lambda *given: time.sleep(0.1 * (len(given[1]) > 150_000)) or rewrite(*given)
    )
    mm.convert(source, tmp_path / "x.h5", **OPTIONS)
    assert contents(tmp_path / "x.h5")["data"] == contents(tmp_path / "x.npy")["data"]
