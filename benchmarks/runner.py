"""What every benchmark uses: one timer, fresh processes, turns, tables, input files and the page cache.

A measurement is a dict of *figures*, such as `{"seconds": 0.2}`. Nothing at the top of this file imports mmapmatrix,
since a fresh process may run in a peer's own environment.
"""

import json
import os
import pickle
import resource
import statistics
import subprocess
import sys
import threading
import time
from functools import partial
from pathlib import Path

import numpy as np

CORES = sorted(os.sched_getaffinity(0))
EXACT_IN_FLOAT32 = 1 << 24
_PIECE_BYTES = 32 << 20
# Without these, glibc gives a peer fresh pages for each large batch, and their faults cost more than the copy.
WARM_ALLOCATOR = {"MALLOC_MMAP_THRESHOLD_": str(32 << 20), "MALLOC_TRIM_THRESHOLD_": str(128 << 20)}


def needs(option):
    """Marks a case that cannot run without this option."""
    return lambda case: setattr(case, "needs", option) or case


def chosen(named, options):
    """The entries of a dict that --only asks for, or all of them if it asks for none of these."""
    return {name: entry for name, entry in named.items() if any(text in name for text in options.only)} or named


# ---- Measuring


def measure(work, watch_memory=False):
    """The result of `work()`, and its figures.

    They are `seconds`, `cpu` seconds, the bytes `read` from the disk, and the process's `peak` resident bytes. With
    `watch_memory`, a thread also polls the anonymous memory, for its peak (`private`) and what the work `added`.
    """
    readings, is_done = [_status("RssAnon")], threading.Event()

    def watch():
        while not is_done.wait(0.005):
            readings.append(_status("RssAnon"))

    if watch_memory:
        threading.Thread(target=watch, daemon=True).start()
    clocks = {"read": _disk_bytes, "cpu": time.process_time, "seconds": time.perf_counter}
    before = {figure: clock() for figure, clock in clocks.items()}
    result = work()
    figures = {figure: clocks[figure]() - before[figure] for figure in reversed(clocks)}
    is_done.set()
    private = max([*readings, _status("RssAnon")])
    return result, figures | {"peak": _status("VmHWM"), "private": private, "added": private - readings[0]}


def timed(work):
    """The figures of `work()` in this process."""
    time.sleep(0.2)  # the BLAS threads of the contender before spin for a while
    return measure(work)[1]


def _status(name):
    return int(Path("/proc/self/status").read_text().split(f"{name}:")[1].split()[0]) * 1024


def _disk_bytes():
    return 512 * sum(resource.getrusage(who).ru_inblock for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))


def apart(function, *arguments, python=None, cap=(), timeout=None, environment=None, **keywords):
    """What a function of this package returns in a fresh process, of any Python and under any memory cap."""
    # The checkout comes last on the path, so that the Python of a release imports its own mmapmatrix.
    start = f"import sys; sys.path.append({str(Path(__file__).parents[1])!r}); import {__name__} as r; r._serve()"
    done = subprocess.run(
        [*cap, python or sys.executable, "-P", "-c", start],
        input=pickle.dumps(partial(function, *arguments, **keywords)),
        stdout=subprocess.PIPE,
        env=os.environ | (environment or {}),
        timeout=timeout,
        check=True,
    )
    return json.loads(done.stdout)


def _serve():
    with open(os.dup(1), "w") as answer:
        os.dup2(2, 1)  # whatever a peer prints
        json.dump(pickle.load(sys.stdin.buffer)(), answer)
    os._exit(0)  # a peer that was cut short may leave threads that never end


def medians(runs, repeats):
    """The median figures of each function in `runs`. They take turns, so that a busy spell falls on all of them."""
    rounds = [{name: runs[name]() for name in list(runs)[:: -1 if turn % 2 else 1]} for turn in range(repeats)]
    return {
        name: {figure: statistics.median(each[name][figure] for each in rounds) for figure in rounds[0][name]}
        for name in runs
    }


def median_times(works, repeats):
    """`medians` for functions that are timed in this process."""
    return medians({name: partial(timed, work) for name, work in works.items()}, repeats)


# ---- Tables


def show(title, results, columns):
    """A row for each result. `columns` has for each heading a format string of the figures, or a function of them."""
    rows = [
        [
            name,
            *(cell.format(**figures) if isinstance(cell, str) else cell(figures) for cell in columns.values()),
        ]
        for name, figures in results.items()
    ]
    print(f"\n{title}\n")
    for name, *cells in (["", *columns], ["---"] * (1 + len(columns)), *rows):
        print(f"| {name:<34} | {' | '.join(f'{cell:>14}' for cell in cells)} |", flush=True)


def against(base, figure="seconds"):
    """A column of a figure as a multiple of that in `base`."""
    return lambda figures: f"{figures[figure] / base[figure]:,.2f}×"


def megabytes(figure):
    return lambda figures: f"{figures[figure] / 1e6:,.0f}"


def show_times(title, results, **more):
    """Seconds, and their ratio to those of the first result."""
    first = next(iter(results))
    show(title, results, {"seconds": "{seconds:.4g}", "time / the first's": against(results[first]), **more})


def show_errors(title, errors):
    """Test errors over some seeds, for each value of `shuffle`."""
    results = {
        f"shuffle={shuffle!r}": {"mean": statistics.mean(found), "lowest": min(found), "highest": max(found)}
        for shuffle, found in errors.items()
    }
    columns = {figure: f"{{{figure}:.4f}}" for figure in ("mean", "lowest", "highest")}
    show(title, results, columns | {"against full": against(results["shuffle='full'"], "mean")})


# ---- Files


def written(path, rows, width, fill=None, **options):
    """A matrix of uniform float32, made once and then kept. `fill(piece, row_numbers)` may overwrite any of it."""
    import mmapmatrix as mm

    if not path.exists():
        random, step = np.random.default_rng(0), max(_PIECE_BYTES // (4 * width), 1)
        with mm.create(path, **options) as writer:
            for start in range(0, rows, step):
                piece = random.random((min(step, rows - start), width), np.float32).astype(options.get("dtype", "f4"))
                if fill:
                    fill(piece, np.arange(start, start + len(piece)))
                writer.append(piece)
    return path


def sparse(path, size, width, fortran_order=False):
    """A new float32 .npy of zeros, which takes no room on the disk, and of which nothing is cached."""
    path.unlink(missing_ok=True)
    np.lib.format.open_memmap(path, "w+", np.float32, (int(size) // (4 * width), width), fortran_order)
    return path


def files_in(path):
    """A file, or all those under a folder."""
    return [os.path.join(folder, name) for folder, _, names in os.walk(path) for name in names] or [path]


def evict(path):
    for name in files_in(path):
        with open(name, "rb") as file:
            os.fsync(file.fileno())
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    return path


def read_through(path):
    for name in files_in(path):
        with open(name, "rb", buffering=0) as file:
            while file.read(8 << 20):
                pass
    return path


def recache(path):
    """Read a file afresh, so that how it was written or last read does not shape its cached pages."""
    return read_through(evict(path))
