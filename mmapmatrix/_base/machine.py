"""The cores, memory and file descriptors that this process may use, and how many threads follow from those."""

import contextlib
import functools
import os
import resource
import sys
from collections.abc import Iterator

from mmapmatrix._base import system
from mmapmatrix._base.configuration import config
from mmapmatrix._base.wording import byte_size

_ALWAYS_FITS = 32 << 20  # a size that is taken to fit, as asking for the free memory costs several file reads


def usable_cores() -> int:
    """How many cores this process may run on, and its container's quota lets it keep busy."""
    cores = system.allowed_cores()
    return config().cores or min(cores, cpu_quota() or cores)


def threads_for(tasks: int | None = None, bytes_each: int = 0, cores: int | None = None) -> int:
    """How many threads to share some work among: one a core, but no more than have a task and fit in memory.

    `bytes_each` is what a thread holds at a time, and all of them together get a quarter of the free memory.
    """
    threads = cores or usable_cores()
    threads = threads if tasks is None else min(threads, tasks)
    if threads > 1 and threads * bytes_each > _ALWAYS_FITS:
        threads = min(threads, free_memory() // 4 // bytes_each)
    return max(threads, 1)


def spare_descriptors() -> int:
    """How many more files this process may open."""
    limit, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    try:
        return sys.maxsize if limit == resource.RLIM_INFINITY else limit - len(os.listdir("/dev/fd"))
    except OSError:  # there is no such folder, or no descriptor to list it with
        return limit // 2


def local_ranks(unless_told: int = 1) -> int:
    """How many ranks share this machine, as torchrun tells them."""
    return max(int(os.environ.get("LOCAL_WORLD_SIZE") or unless_told), 1)


@functools.cache
def cpu_quota(root: str = "/") -> int | None:
    """The cores that the strictest of our cgroups allows, rounded up."""
    quotas = []
    for folder, is_old in _cgroups(root, "cpu"):
        with contextlib.suppress(OSError, ValueError):  # no such controller here, or a quota of "max"
            names = ["cpu.cfs_quota_us", "cpu.cfs_period_us"] if is_old else ["cpu.max"]
            quota, period = map(int, " ".join(_read(folder, name) for name in names).split())
            quotas += [-(-quota // period)] * (quota > 0)
    return min(quotas, default=None)


def is_in_dask_task() -> bool:
    """Whether this thread runs a Dask task. A worker counts mapped pages as its own memory, and pauses at its limit."""
    worker = sys.modules.get("distributed.worker")
    return hasattr(getattr(worker, "thread_state", None), "execution_state")


def fits_in_memory(size: int) -> bool:
    return size <= _ALWAYS_FITS or size <= free_memory()


def require_memory(size: int, what: str, remedy: str) -> None:
    """Raise a MemoryError if `what`, which takes `size` bytes, cannot fit."""
    if size > _ALWAYS_FITS and size > (free := free_memory()):
        raise MemoryError(f"{what} needs {byte_size(size)} of memory, and {byte_size(free)} is free; {remedy}")


def free_memory(root: str | os.PathLike[str] = "/") -> int:
    """The bytes that this process can take, within its cgroups' limits. Page cache counts as free."""
    if (given := config().free_memory) is not None:
        return given
    try:
        free = _counters(_read(root, "proc/meminfo"))["MemAvailable:"] * 1024
    except (OSError, KeyError):
        free = system.free_memory_without_proc()
    for folder, is_old in _cgroups(root, "memory"):
        # Beyond `high` a process is not killed, but slowed until it all but stands still.
        limits, usage = (["limit_in_bytes"], "usage_in_bytes") if is_old else (["max", "high"], "current")
        for limit in limits:
            with contextlib.suppress(OSError, ValueError):  # no such controller here, or a limit of "max"
                room = int(_read(folder, f"memory.{limit}")) - int(_read(folder, f"memory.{usage}"))
                if room < free:
                    counters, prefix = _counters(_read(folder, "memory.stat")), "total_" * is_old
                    cache = sum(counters.get(f"{prefix}{state}_file", 0) for state in ("active", "inactive"))
                    free = min(free, room + cache)
    return max(free, 0)


def _cgroups(root: str | os.PathLike[str], controller: str) -> Iterator[tuple[str, bool]]:
    """The folders of our cgroups and their ancestors, and whether each is of version 1."""
    try:
        lines = _read(root, "proc/self/cgroup").splitlines()
    except OSError:
        return
    for line in lines:
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            names = [name for name in path.split("/") if name]
            mount = os.path.join(root, "sys/fs/cgroup", controller if controllers else "")
            for depth in reversed(range(len(names) + 1)):
                yield os.path.join(mount, *names[:depth]), bool(controllers)


def _read(folder: str | os.PathLike[str], name: str) -> str:
    with open(os.path.join(folder, name)) as file:
        return file.read()


def _counters(text: str) -> dict[str, int]:
    return {fields[0]: int(fields[1]) for fields in map(str.split, text.splitlines())}
