"""What differs between operating systems. No other Python file asks which one it runs on."""

import contextlib
import ctypes
import functools
import mmap
import sys
from typing import Any

PAGE_BYTES = mmap.PAGESIZE
"""4 KiB on x86, 16 KiB on Apple's processors, and up to 64 KiB on ARM servers."""
HUGE_PAGE_BYTES = 2 << 20

_MADV_HUGEPAGE = 14


def allocate(descriptor: int, offset: int, size: int) -> None:
    """Try to set room aside on the disk. The file may grow by it, and a failure is no error."""
    # Where a file system lacks this call, `os.posix_fallocate` would write to every block instead.
    if sys.platform == "linux" and (call := _c_function("fallocate64") or _c_function("fallocate")):
        call(descriptor, 0, ctypes.c_int64(offset), ctypes.c_int64(size))


def ask_for_huge_pages(memory: mmap.mmap, start: int, size: int) -> None:
    """They take fewer faults. macOS has no such advice."""
    if sys.platform == "linux":
        with contextlib.suppress(OSError):  # a kernel that was built without them
            memory.madvise(_MADV_HUGEPAGE, start, size)


@functools.cache
def _c_function(name: str) -> Any:
    return getattr(ctypes.CDLL(None), name, None)
