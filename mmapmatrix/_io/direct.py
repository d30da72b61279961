"""Direct I/O: between the disk and our own memory, past the page cache."""

import contextlib
import errno
import fcntl
import functools
import mmap
import os
import sys

import numpy as np

from mmapmatrix._base import Bytes

ALIGNMENT = 4096
"""The disks in use all take direct offsets, lengths and addresses that are multiples of this."""

_REFUSALS = (errno.EINVAL, errno.ENOTSUP, errno.EOPNOTSUPP, errno.ENOTTY, errno.ENOSYS)
_HUGE_PAGE_BYTES = 2 << 20
_MADV_WIPEONFORK = 18  # from Linux 4.14 on; Python has no name for it


def make_direct(descriptor: int) -> bool:
    """Have an open file's reads and writes bypass the page cache. False where its file system refuses.

    Some agree here, and then refuse each transfer: see `is_refusal`.
    """
    try:
        if hasattr(os, "O_DIRECT"):
            fcntl.fcntl(descriptor, fcntl.F_SETFL, fcntl.fcntl(descriptor, fcntl.F_GETFL) | os.O_DIRECT)
        elif hasattr(fcntl, "F_NOCACHE"):  # macOS
            fcntl.fcntl(descriptor, fcntl.F_NOCACHE, 1)
        else:
            return False
    except OSError as error:
        if not is_refusal(error):
            raise
        return False
    return True


def is_refusal(error: OSError) -> bool:
    """Whether the same request may well succeed through the page cache."""
    return error.errno in _REFUSALS


@functools.cache
def sector_bytes(device: int) -> int | None:
    """The least that the disk under a file with this `st_dev` transfers. None unless Linux names one disk."""
    folder = f"/sys/dev/block/{os.major(device)}:{os.minor(device)}"
    for queue in ("queue", "../queue"):  # a partition has that of its disk
        with contextlib.suppress(OSError, ValueError), open(f"{folder}/{queue}/logical_block_size") as file:
            return int(file.read())
    return None


def aligned_buffer(size: int) -> Bytes:
    """Zeros that start on a page. They take memory only once written, and give it back with their last view.

    A forked process must not use them.
    """
    # Huge pages take fewer faults, and reach the disk in fewer pieces. Each has to start at a multiple of its size.
    slack = _HUGE_PAGE_BYTES if size >= _HUGE_PAGE_BYTES else 0
    memory = _never_copied_on_write(max(size + slack, 1))
    whole = np.frombuffer(memory, np.uint8)
    start = -whole.ctypes.data % _HUGE_PAGE_BYTES if slack else 0
    if slack and hasattr(mmap, "MADV_HUGEPAGE"):
        with contextlib.suppress(OSError):  # a kernel that was built without them
            memory.madvise(mmap.MADV_HUGEPAGE, start, size)
    return whole[start : start + size]


def _never_copied_on_write(size: int) -> mmap.mmap:
    """Or, after a fork, a read that was under way could end in the child's page and leave ours as it was."""
    if sys.platform == "linux":
        memory = mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE)  # shared memory gets no huge pages
        with contextlib.suppress(OSError):
            memory.madvise(_MADV_WIPEONFORK)
            return memory
    return mmap.mmap(-1, size, flags=mmap.MAP_SHARED)
