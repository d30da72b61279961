"""What differs between Linux and macOS. No other Python file asks which one it runs on.

`_native/system.hpp` is its twin for C++. Files under /proc and /sys are read elsewhere, by code that does without them.
"""

import contextlib
import ctypes
import errno
import fcntl
import functools
import mmap
import os
import sys
import unicodedata
from typing import Any

PAGE_BYTES = mmap.PAGESIZE
"""The size of a page: 4 KiB on x86, 16 KiB on Apple's processors, and up to 64 KiB on ARM servers."""
HUGE_PAGE_BYTES = 2 << 20

_MOST_TRANSFER_BYTES = (1 << 31) - HUGE_PAGE_BYTES  # Linux cuts a read or write of 2 GiB short, and macOS refuses it
_UNSUPPORTED = (errno.EINVAL, errno.ENOTSUP, errno.EOPNOTSUPP, errno.ENOTTY, errno.ENOSYS)
_MADV_HUGEPAGE, _MADV_WIPEONFORK = 14, 18  # Linux's numbers, which not every build of Python has names for
_TMPFS_AND_RAMFS = (0x01021994, 0x858458F6)
_ACCESS_LISTS = ("system.posix_acl_access", "system.posix_acl_default")

# ---- Files


def is_unsupported(error: OSError) -> bool:
    """Whether the file system lacks what was asked for, and nothing is wrong with the file."""
    return error.errno in _UNSUPPORTED


def read_at(descriptor: int, buffer: Any, offset: int) -> int:
    """Read into a flat buffer of bytes, and give their number. It may be less than fits."""
    room = memoryview(buffer)[:_MOST_TRANSFER_BYTES]
    if hasattr(os, "preadv"):
        return os.preadv(descriptor, [room], offset)
    data = os.pread(descriptor, len(room), offset)  # this Python was built for macOS 10
    room[: len(data)] = data
    return len(data)


def write_at(descriptor: int, data: memoryview, offset: int) -> int:
    """Write at an offset, and return the number of bytes written, which may be less than all."""
    return os.pwrite(descriptor, data[:_MOST_TRANSFER_BYTES], offset)


def sync(descriptor: int) -> None:
    """Wait until a file or folder would outlast a power cut. On macOS, `fsync` leaves it in the drive's own cache."""
    if sys.platform == "darwin":
        try:
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
            return
        except OSError as error:
            if not is_unsupported(error):  # as it is on network drives
                raise
    os.fsync(descriptor)


def bypass_cache(descriptor: int) -> None:
    """Keep an open file's reads and writes out of the page cache."""
    if sys.platform == "darwin":
        fcntl.fcntl(descriptor, fcntl.F_NOCACHE, 1)
    else:
        fcntl.fcntl(descriptor, fcntl.F_SETFL, fcntl.fcntl(descriptor, fcntl.F_GETFL) | os.O_DIRECT)


def allocate(descriptor: int, offset: int, size: int) -> None:
    """Try to set room aside on a disk, but never in memory. The file may grow by it, and a failure is no error.

    macOS's F_PREALLOCATE is left alone. Its room lies past the end of the file, so writes would still lengthen it.
    """
    # Where a file system lacks this call, `os.posix_fallocate` would write to every block instead.
    call = (_c_function("fallocate64") or _c_function("fallocate")) if sys.platform == "linux" else None
    if call and not is_in_memory(descriptor):
        call(descriptor, 0, ctypes.c_int64(offset), ctypes.c_int64(size))


def is_in_memory(file: str | int) -> bool:
    """Whether a file or folder is on tmpfs or ramfs, where its room counts as the memory of whoever takes it."""
    if sys.platform == "linux":
        about = (ctypes.c_ulong * 32)()  # room for a `struct statfs`, which starts with the file system's type
        call, which = ("fstatfs", file) if isinstance(file, int) else ("statfs", os.fsencode(file))
        return not _c_function(call)(which, about) and about[0] in _TMPFS_AND_RAMFS
    return False


def copy_access_lists(old: str, new: str) -> None:
    """Copy a file's POSIX access control lists (ACLs).

    On Linux, a mode's group bits are the mask of its ACL, so the mode without the ACL would open the file up. On macOS
    the mode stands apart from the ACL, which is not copied.
    """
    if sys.platform == "linux":
        try:
            wanted, inherited = os.listxattr(old), os.listxattr(new)
        except OSError:  # this file system has none
            return
        for name in _ACCESS_LISTS:
            if name in wanted:
                os.setxattr(new, name, os.getxattr(old, name))
            elif name in inherited:
                os.removexattr(new, name)


def access_list(path: str | int) -> bytes | None:
    """A file's access list. None if it has none, or if Python cannot read one on this system."""
    if sys.platform == "linux":
        with contextlib.suppress(OSError):
            return os.getxattr(path, "system.posix_acl_access")
    return None


# ---- Names. A Mac's disk may be mounted anywhere, so these rules hold on every system.


def folded(path: str) -> str:
    """A form that is equal for two paths that differ only in case or in Unicode normalization, as a Mac
    compares them.
    """
    return unicodedata.normalize("NFD", path.casefold())


def is_finder_file(name: str) -> bool:
    """Whether macOS left this file in a folder that was looked at, or beside a file on a disk without attributes."""
    return name == ".DS_Store" or name.startswith("._")


# ---- Memory


def ask_for_huge_pages(memory: mmap.mmap, start: int, size: int) -> None:
    """Ask for transparent huge pages, which take fewer faults. macOS has no such advice."""
    if sys.platform == "linux":
        with contextlib.suppress(OSError):  # a kernel that was built without them
            memory.madvise(_MADV_HUGEPAGE, start, size)


def memory_never_copied_on_write(size: int) -> mmap.mmap:
    """Anonymous memory that a fork does not make copy-on-write.

    Otherwise a direct read that was under way could end in the child's copy of a page, and leave ours as it was.
    """
    if sys.platform == "linux":
        memory = mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE)  # shared memory gets no huge pages
        with contextlib.suppress(OSError):  # before Linux 4.14
            memory.madvise(_MADV_WIPEONFORK)
            return memory
    return mmap.mmap(-1, size, flags=mmap.MAP_SHARED)


def free_memory_without_proc() -> int:
    """The free memory where there is no /proc.

    On macOS, it is the pages that are unused, hold files or may be purged.
    """
    if sys.platform == "darwin":
        counts = [_sysctl(f"vm.page_{kind}_count") for kind in ("free", "pageable_external", "purgeable")]
        if None not in counts:
            return sum(filter(None, counts)) * PAGE_BYTES
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def trim_heap() -> None:
    """Return freed memory to the system. glibc keeps it for the thread that freed it, which other allocators do not."""
    if sys.platform == "linux" and (call := _c_function("malloc_trim")):
        call(0)


def sees_cached_pages(path: str) -> bool:
    """Whether `mincore` tells the truth about this file. Linux reports all pages as cached to who may not write it."""
    return sys.platform != "linux" or os.access(path, os.W_OK)


# ---- Processors


def allowed_cores() -> int:
    """How many cores this process may be scheduled on. macOS binds no process to cores."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _sysctl(name: str) -> int | None:
    """One of macOS's counters. It has 4 bytes or 8, and is little-endian, so 8 zeroed bytes can take either."""
    value, size = ctypes.c_uint64(0), ctypes.c_size_t(8)
    call = _c_function("sysctlbyname")
    failed = call(name.encode(), ctypes.pointer(value), ctypes.pointer(size), None, ctypes.c_size_t(0))
    return None if failed else value.value


@functools.cache
def _c_function(name: str) -> Any:
    return getattr(ctypes.CDLL(None), name, None)
