"""The code for macOS, run with stand-ins for its calls."""

import errno
import fcntl
import mmap
import os
import stat
import tempfile
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import mmapmatrix as mm
from mmapmatrix._base import machine, system
from mmapmatrix._io import direct
from mmapmatrix._io import direct as direct_writes
from mmapmatrix.numpy import Loader, MatrixDataset

F_NOCACHE, F_FULLFSYNC = 48, 51
NOT_ON_MACOS = """O_DIRECT sched_getaffinity posix_fadvise posix_fallocate copy_file_range fdatasync memfd_create
listxattr getxattr setxattr removexattr""".split()  # noqa: SIM905
VALUES = np.arange(240_000, dtype="float32").reshape(-1, 4)


class Mac:
    """Answers the calls that only macOS has, and lists what was done to files."""

    def __init__(self):
        self.events, self.failure = [], None
        self.counters = {
            b"vm.page_free_count": 100,
            b"vm.page_pageable_external_count": 20_000,
            b"vm.page_purgeable_count": 3,
        }

    def fcntl(self, descriptor, command, *arguments):
        assert (command, *arguments) in [(F_FULLFSYNC,), (F_NOCACHE, 1)]
        if self.failure:
            raise OSError(self.failure, os.strerror(self.failure))
        status = os.fstat(descriptor)
        self.events.append((command, "folder" if stat.S_ISDIR(status.st_mode) else status.st_ino))

    def fsync(self, descriptor):
        self.events.append("fsync")

    def sysctlbyname(self, name, value, size, new_value, new_size):
        if name not in self.counters:
            return -1
        value[0], size[0] = self.counters[name], 4
        return 0


@pytest.fixture
def mac(monkeypatch):
    mac = Mac()
    for name in NOT_ON_MACOS:
        monkeypatch.delattr(os, name, raising=False)
    monkeypatch.setattr(system, "sys", SimpleNamespace(platform="darwin"))
    monkeypatch.setattr(system, "_c_function", {"sysctlbyname": mac.sysctlbyname}.__getitem__)
    monkeypatch.setattr(system, "PAGE_BYTES", 16 << 10)
    monkeypatch.setattr(direct_writes, "_PAGE", 16 << 10)
    monkeypatch.setattr(fcntl, "F_NOCACHE", F_NOCACHE, raising=False)
    monkeypatch.setattr(fcntl, "F_FULLFSYNC", F_FULLFSYNC, raising=False)
    monkeypatch.setattr(fcntl, "fcntl", mac.fcntl)
    monkeypatch.setattr(os, "fsync", mac.fsync)
    monkeypatch.setattr(direct, "sector_bytes", lambda device: None)
    return mac


@pytest.fixture
def source(tmp_path):
    np.savetxt(tmp_path / "m.csv", VALUES, "%d", ",", header="a,b,c,d", comments="")
    return tmp_path / "m.csv"


@pytest.mark.parametrize("name", ["m.npy", "m.h5", "copy.csv"])
def test_an_output_leaves_the_drive_s_cache_before_it_gets_its_name(mac, source, name, monkeypatch):
    out, replace = source.with_name(name), os.replace
    out.touch()
    monkeypatch.setattr(os, "replace", lambda old, new: (mac.events.append(new), replace(old, new)))
    mm.convert(source, out, overwrite=True)
    renamed = mac.events.index(str(out))
    assert (F_FULLFSYNC, out.stat().st_ino) in mac.events[:renamed]
    assert mac.events[renamed + 1] == (F_FULLFSYNC, "folder")
    assert "fsync" not in mac.events
    assert_array_equal(mm.open(out)[:], VALUES)


def test_a_network_drive_gets_a_plain_sync(mac, source):
    mac.failure = errno.ENOTSUP
    assert_array_equal(mm.convert(source, source.with_suffix(".npy"))[:], VALUES)
    assert set(mac.events) == {"fsync"}


def test_a_failed_full_sync_is_not_hidden_by_a_plain_one(mac, source):
    mac.failure = errno.EIO
    with pytest.raises(OSError, match=os.strerror(errno.EIO)):
        mm.convert(source, source.with_suffix(".npy"))
    assert not source.with_suffix(".npy").exists()


def test_large_files_are_written_and_read_past_the_cache(mac, source, configure):
    configure(large_file_bytes=1)
    matrix = mm.convert(source, out := source.with_suffix(".npy"))
    assert (F_NOCACHE, out.stat().st_ino) in mac.events

    mac.events.clear()
    configure(window_bytes=128 << 10, free_memory=VALUES.nbytes // 2)
    batches = list(Loader(MatrixDataset(matrix, with_rows=True), 1000, shuffle=True))
    served, rows = map(np.concatenate, zip(*batches, strict=True))
    assert_array_equal(served[np.argsort(rows)], VALUES)
    assert (F_NOCACHE, out.stat().st_ino) in mac.events


def test_free_memory_takes_in_cached_files_and_counts_large_pages(mac, tmp_path):
    assert machine.free_memory(tmp_path) == 20_103 * 16_384
    del mac.counters[b"vm.page_purgeable_count"]
    assert machine.free_memory(tmp_path) == os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def test_linux_s_own_calls_and_advice_are_never_used(mac, tmp_path, monkeypatch):
    monkeypatch.setattr(mmap, "mmap", type("Map", (mmap.mmap,), {"madvise": None}))
    monkeypatch.setattr(os, "access", lambda path, mode: False)
    system.trim_heap()
    assert not direct.aligned_buffer(3 << 20).any()
    assert system.sees_cached_pages(str(tmp_path))
    assert system.allowed_cores() == os.cpu_count()


@pytest.mark.parametrize("has_preadv", [True, False])
def test_no_transfer_is_longer_than_macos_takes(mac, source, monkeypatch, has_preadv):
    def limited(call, size_of):
        def transfer(descriptor, data, offset):
            assert size_of(data) <= 100_000
            return call(descriptor, data, offset)

        return transfer

    assert system._MOST_TRANSFER_BYTES < 2**31
    monkeypatch.setattr(system, "_MOST_TRANSFER_BYTES", 100_000)
    monkeypatch.setattr(os, "pwrite", limited(os.pwrite, len))
    monkeypatch.setattr(os, "preadv", limited(os.preadv, lambda buffers: len(buffers[0])))
    if not has_preadv:
        monkeypatch.delattr(os, "preadv")
    assert_array_equal(mm.convert(source, source.with_suffix(".npy"), sort_by="a")[:], VALUES)
    assert_array_equal(mm.open(source)[30_000], VALUES[30_000])


@pytest.mark.parametrize(("name", "other"), [("m.npy", "M.NPY"), ("caf\xe9.npy", "cafe\u0301.npy")])
def test_two_spellings_of_one_file_are_not_served_twice(tmp_path, name, other):
    first, second = tmp_path / name, tmp_path / other
    np.save(first, VALUES)
    if not second.exists():  # this disk tells them apart, so a hard link stands in
        second.write_bytes(first.read_bytes())
        assert len(mm.open([first, second])) == 2 * len(VALUES)
        second.unlink()
        second.hardlink_to(first)
    with pytest.raises(ValueError, match="named twice"):
        mm.open([first, second])


def test_the_finder_s_files_do_not_block_an_output(source, monkeypatch):
    def unlink_both(path, unlink=os.unlink):
        """Whichever is listed first, the other is gone by its turn."""
        for each in litter if path in map(str, litter) else [path]:
            unlink(each)

    (folder := source.with_suffix(".npy.partial")).mkdir()
    for path in (litter := [folder / ".DS_Store", folder / "._.DS_Store"]):
        path.touch()
    monkeypatch.setattr(os, "unlink", unlink_both)
    assert len(mm.convert(source, source.with_suffix(".npy"))) == len(VALUES)
    assert not folder.exists()


@pytest.mark.skipif(not os.path.isdir("/dev/shm"), reason="this system has no tmpfs there")
def test_no_room_is_allocated_ahead_in_memory():
    assert not system.is_in_memory("/proc")
    with tempfile.TemporaryFile(dir="/dev/shm") as file:
        system.allocate(file.fileno(), 0, 1 << 20)
        assert os.fstat(file.fileno()).st_blocks == 0
