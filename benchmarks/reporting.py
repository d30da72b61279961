"""What the benchmarks share: taking turns, tables of results, and the page cache."""

import os
import statistics


def medians(runs, repeats):
    """`runs` maps names to functions that measure. Gives the median of each figure for each name."""
    rounds = [{name: measure() for name, measure in runs.items()} for _ in range(repeats)]
    return {
        name: {figure: statistics.median(results[name][figure] for results in rounds) for figure in figures}
        for name, figures in rounds[0].items()
    }


def show(title, headings, lines):
    print(f"\n{title}\n")
    for cells in (headings, ["---"] * len(headings), *lines):
        print(f"| {cells[0]:<30} | {' | '.join(f'{cell:>14}' for cell in cells[1:])} |", flush=True)


def files_in(path):
    """A file, or all those under a folder."""
    return [os.path.join(folder, name) for folder, _, names in os.walk(path) for name in names] or [path]


def evict(path):
    with open(path, "rb") as file:
        os.fsync(file.fileno())
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def recache(path):
    """Read a file afresh, so that how it was written or last read does not shape its cached pages."""
    evict(path)
    read_through(path)


def read_through(path):
    with open(path, "rb", buffering=0) as file:
        while file.read(8 << 20):
            pass
