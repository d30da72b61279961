"""How many cores and how much memory this process may use."""

import contextlib
import os
from collections.abc import Iterator
from typing import TYPE_CHECKING

from mmapmatrix._base.wording import byte_size

if TYPE_CHECKING:
    from pathlib import Path

_ALWAYS_FITS = 32 << 20  # asking costs several file reads, too many for every batch


def usable_cores() -> int:
    """How many cores this process may run on."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def require_memory(size: int, what: str, remedy: str) -> None:
    """Raise a MemoryError if `what`, which takes `size` bytes, cannot fit."""
    if size > _ALWAYS_FITS and size > (free := free_memory()):
        raise MemoryError(
            f"{what} needs {byte_size(size)} of memory, and {byte_size(free)} is free; {remedy}"
        )


def free_memory(root: str | os.PathLike[str] = "/") -> int:
    """The bytes that this process can take, within its cgroups' limits. Page cache counts as free."""
    from pathlib import Path  # late, to keep `import mmapmatrix` quick

    root = Path(root)
    try:
        free = _counters(root / "proc/meminfo")["MemAvailable:"] * 1024
    except (OSError, KeyError):  # macOS tells only what is installed
        free = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    for folder, limit_file, usage_file, prefix in _cgroups(root):
        with contextlib.suppress(OSError, ValueError):  # no such controller here, or a limit of "max"
            room = int((folder / limit_file).read_text()) - int((folder / usage_file).read_text())
            if room < free:
                counters = _counters(folder / "memory.stat")
                cache = sum(counters.get(f"{prefix}{state}_file", 0) for state in ("active", "inactive"))
                free = min(free, room + cache)
    return max(free, 0)


def _cgroups(root: "Path") -> Iterator[tuple["Path", str, str, str]]:
    """Our cgroups and their ancestors, of version 2 and version 1, with the names that each uses."""
    try:
        lines = (root / "proc/self/cgroup").read_text().splitlines()
    except OSError:
        return
    for line in lines:
        _, controllers, path = line.split(":", 2)
        group = (root / path.lstrip("/")).relative_to(root)
        for level in (group, *group.parents):
            if not controllers:
                yield root / "sys/fs/cgroup" / level, "memory.max", "memory.current", ""
            elif "memory" in controllers.split(","):
                folder = root / "sys/fs/cgroup/memory" / level
                yield folder, "memory.limit_in_bytes", "memory.usage_in_bytes", "total_"


def _counters(path: "Path") -> dict[str, int]:
    return {fields[0]: int(fields[1]) for fields in map(str.split, path.read_text().splitlines())}
