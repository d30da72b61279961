"""Files opened for direct I/O, and the buffers that it needs."""

import errno
import fcntl
import os

import pytest

from mmapmatrix._io import direct


@pytest.mark.parametrize("size", [0, 1, 4096, (2 << 20) + 5])
def test_a_buffer_is_aligned_and_writable(size):
    buffer = direct.aligned_buffer(size)
    assert (len(buffer), buffer.ctypes.data % direct.ALIGNMENT, buffer.any()) == (size, 0, False)
    buffer[:] = 7
    assert buffer.sum() == 7 * size


def test_a_direct_file_is_read_into_such_a_buffer(tmp_path):
    (tmp_path / "file").write_bytes(written := os.urandom(5000))
    buffer = direct.aligned_buffer(8192)
    with open(tmp_path / "file", "rb", buffering=0) as file:
        direct.make_direct(file.fileno())
        assert file.readinto(buffer) == 5000
    assert buffer[:5000].tobytes() == written


def test_only_a_refusal_is_passed_over(monkeypatch):
    with pytest.raises(OSError, match="descriptor"):
        direct.make_direct(1 << 20)

    def refuse(*_):
        raise OSError(errno.EINVAL, "refused")

    monkeypatch.setattr(fcntl, "fcntl", refuse)
    assert not direct.make_direct(0)
