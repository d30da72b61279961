import os
from functools import partial

import pandas as pd
import pytest

import mmapmatrix as mm
from mmapmatrix._base import machine
from mmapmatrix._base.machine import free_memory, require_memory

MEMINFO = {"proc/meminfo": "MemTotal: 9000 kB\nMemAvailable: 8000 kB\nHugePages_Total: 0\n"}


@pytest.mark.parametrize(
    ("files", "free"),
    [
        pytest.param({}, 8000 * 1024, id="no cgroup"),
        pytest.param({"proc/self/cgroup": "0::/\n", "sys/fs/cgroup/memory.max": "max\n"}, 8000 * 1024, id="no limit"),
        pytest.param(
            {
                "proc/self/cgroup": "0::/job/step\n",
                "sys/fs/cgroup/job/step/memory.max": "max\n",
                "sys/fs/cgroup/job/memory.max": "1000\n",
                "sys/fs/cgroup/job/memory.current": "900\n",
                "sys/fs/cgroup/job/memory.stat": "anon 400\nactive_file 200\ninactive_file 300\n",
            },
            600,
            id="version 2, on an ancestor",
        ),
        *(
            pytest.param(
                {
                    "proc/self/cgroup": "0::/\n",
                    "sys/fs/cgroup/memory.max": f"{most}\n",
                    "sys/fs/cgroup/memory.high": f"{high}\n",
                    "sys/fs/cgroup/memory.current": "900\n",
                    "sys/fs/cgroup/memory.stat": "inactive_file 30\n",
                },
                130,
                id=f"version 2, with max {most} and high {high}",
            )
            for most, high in [("max", 1000), (5000, 1000), (1000, "max")]
        ),
        pytest.param(
            {
                "proc/self/cgroup": "5:cpu:/other\n4:memory:/docker/abc\n",
                "sys/fs/cgroup/memory/memory.limit_in_bytes": "1000\n",
                "sys/fs/cgroup/memory/memory.usage_in_bytes": "1000\n",
                "sys/fs/cgroup/memory/memory.stat": "active_file 1\ntotal_active_file 50\ntotal_inactive_file 70\n",
            },
            120,
            id="version 1, mounted at the container's own group",
        ),
    ],
)
def test_free_memory_heeds_cgroups_and_counts_their_page_cache(tmp_path, files, free):
    for name, text in {**MEMINFO, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert free_memory(tmp_path) == free


def test_categories_that_would_not_fit_are_refused_at_open(configure, tmp_path):
    mm.convert(pd.DataFrame({"c": pd.Categorical([f"{n:020000}" for n in range(900)])}), tmp_path / "x.npy")
    configure(free_memory=3 << 20)
    with pytest.raises(MemoryError, match="reading the categories of .*x.npy"):
        mm.open(tmp_path / "x.npy")


def test_without_proc_it_is_the_installed_memory(tmp_path):
    assert free_memory(tmp_path) >= free_memory() > 0


def test_a_refusal_gives_both_sizes_and_the_remedy(configure):
    configure(free_memory=10**9)
    require_memory(10**9, "this", "shrink it")
    with pytest.raises(MemoryError, match="this needs 2.0 GB of memory, and 1.0 GB is free; shrink it"):
        require_memory(2 * 10**9, "this", "shrink it")


@pytest.mark.parametrize(
    ("cgroup", "files", "cores"),
    [
        ("0::/pod/app", {"pod/cpu.max": "250000 100000", "pod/app/cpu.max": "max 100000"}, 3),
        ("0::/", {"cpu.max": "50000 100000"}, 1),
        ("0::/", {"cpu.max": "max 100000"}, None),
        ("3:cpu,cpuacct:/", {"cpu/cpu.cfs_quota_us": "400000", "cpu/cpu.cfs_period_us": "100000"}, 4),
        ("3:cpu,cpuacct:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, None),
    ],
)
def test_a_container_s_quota_limits_the_threads(tmp_path, monkeypatch, cgroup, files, cores):
    for name, text in {
        "proc/self/cgroup": cgroup,
        **{f"sys/fs/cgroup/{n}": t for n, t in files.items()},
    }.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    monkeypatch.setattr(machine, "cpu_quota", partial(machine.cpu_quota, str(tmp_path)))
    monkeypatch.setattr(os, "sched_getaffinity", lambda process: range(64), raising=False)
    assert machine.usable_cores() == (cores or 64)
