"""Direct I/O: between the disk and our own memory, past the page cache."""

import contextlib
import functools
import os

import numpy as np

from mmapmatrix._base import Bytes, system

ALIGNMENT = 4096
"""The disks in use all take direct offsets, lengths and addresses that are multiples of this."""


def make_direct(descriptor: int) -> bool:
    """Have an open file's reads and writes bypass the page cache. False where its file system refuses.

    Some agree here, and then refuse each transfer: see `is_refusal`.
    """
    try:
        system.bypass_cache(descriptor)
    except OSError as error:
        if not is_refusal(error):
            raise
        return False
    return True


def is_refusal(error: OSError) -> bool:
    """Whether the same request may well succeed through the page cache."""
    return system.is_unsupported(error)


@functools.cache
def sector_bytes(device: int) -> int | None:
    """The least that the disk under a file with this `st_dev` transfers. None unless Linux names one disk."""
    folder = f"/sys/dev/block/{os.major(device)}:{os.minor(device)}"
    for place in ("queue", "../queue"):  # a partition has that of its disk
        with contextlib.suppress(OSError, ValueError), open(f"{folder}/{place}/logical_block_size") as file:
            return int(file.read())
    return None


def aligned_buffer(size: int) -> Bytes:
    """Zeros that start on a page. They take memory only once written, and give it back with their last view.

    A forked process must not use them.
    """
    # Huge pages take fewer faults, and reach the disk in fewer pieces. Each has to start at a multiple of its size.
    slack = system.HUGE_PAGE_BYTES if size >= system.HUGE_PAGE_BYTES else 0
    memory = system.memory_never_copied_on_write(max(size + slack, 1))
    whole = np.frombuffer(memory, np.uint8)
    start = -whole.ctypes.data % system.HUGE_PAGE_BYTES if slack else 0
    if slack:
        system.ask_for_huge_pages(memory, start, size)
    return whole[start : start + size]
