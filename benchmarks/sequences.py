"""Sequences of 96 × 20 beside a DataLoader over np.memmap, and weighted epochs beside plain ones. Linux only.

Every run is a fresh process, contenders take turns, and a figure is the median of the runs. "Set-up" is the time to
make the dataset and the loader, with their scans; it comes once, and is not in an epoch's rate or reading.
"""

import argparse
import json
import os
import shlex
import statistics
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import sequences_files as files
from reporting import evict, medians, recache, show

from mmapmatrix._base.config import WINDOW_BYTES

SLICES = "DataLoader over memmap slices", "the same, a worker a core"
WEIGHINGS = {
    "plain": ("sorted", None),
    "by a column": ("sorted", "weight"),
    "balanced, sorted by class": ("sorted", "balanced"),
    "balanced, scattered": ("scattered", "balanced"),
}


def run(measure, wrapper="", **arguments):
    """With a `wrapper`, the file is evicted first."""
    if wrapper:
        evict(arguments["path"])
        arguments["is_cold"] = True
    script = Path(__file__).with_name("sequences_runs.py")
    command = [*shlex.split(wrapper), sys.executable, script, measure, json.dumps(arguments, default=str)]
    # So that glibc does not give a peer fresh pages for each batch.
    warm = {"MALLOC_MMAP_THRESHOLD_": str(32 << 20), "MALLOC_TRIM_THRESHOLD_": str(128 << 20)}
    done = subprocess.run(command, check=True, stdout=subprocess.PIPE, env=os.environ | warm)
    return json.loads(done.stdout.splitlines()[-1])


def show_sequences(title, results):
    best = max(results[name]["rate"] for name in SLICES if name in results)
    lines = [
        [
            name,
            f"{each['rate'] / 1e3:,.1f}",
            f"{each['rate'] / best:,.2f}×",
            f"{each['part']:.1%}",
            f"{each['read']:.2f}" if each["part"] == 1 else "",
            f"{each['setup']:.2f}",
        ]
        for name, each in results.items()
    ]
    show(title, ["", "k sequences/s", "against slices", "epoch timed", "disk read/file", "set-up, s"], lines)


def sequences(options):
    """Sequences from a file in the page cache."""
    path = files.meters(options.folder, 0.4e9 * options.scale)
    recache(path)
    names = (
        "Loader",
        "Loader, a fold by meter",
        "Loader, standardized",
        "DataLoader over SequenceDataset",
        *SLICES,
    )
    runs = {name: partial(run, "sequence_epoch", contender=name, path=path, seconds=1) for name in names}
    show_sequences(f"Cached, {path.stat().st_size / 1e9:.2g} GB", medians(runs, options.repeats))


def sequences_beyond(options):
    """One whole epoch of sequences from an evicted file, under --wrapper."""
    path = files.meters(options.folder, 2e9 * options.scale)
    results = {
        name: run("sequence_epoch", options.wrapper, contender=name, path=path, seconds=seconds)
        for name, seconds in (("Loader", None), (SLICES[0], 2))
    }
    show_sequences(f"Evicted, {path.stat().st_size / 1e9:.2g} GB", results)


def show_weighted(title, path, wrapper, repeats):
    runs = {
        name: partial(run, "weighted_epoch", wrapper, path=path, target=target, weights=weights)
        for name, (target, weights) in WEIGHINGS.items()
    }
    results = medians(runs, repeats)
    lines = [
        [
            name,
            f"{each['rate'] / 1e6:.3g}",
            f"{each['rate'] / results['plain']['rate']:.0%}",
            f"{each['first']:.1%}",
            f"{each['read']:.2f}",
            f"{each['setup']:.2f}",
        ]
        for name, each in results.items()
    ]
    headings = ["", "M rows/s", "of plain", "rare in batch 1", "disk read/file", "set-up, s"]
    show(
        f"{title}, {path.stat().st_size / 1e9:.2g} GB of {path.stem.partition('x')[2]} columns",
        headings,
        lines,
    )


def weights(options):
    """Weighted epochs from a file in the page cache."""
    path = files.rare_classes(options.folder, 1e9 * options.scale, options.columns)
    recache(path)
    show_weighted("Cached", path, "", options.repeats)


def weights_beyond(options):
    """One weighted epoch of each kind from an evicted file, under --wrapper."""
    show_weighted(
        "Evicted",
        files.rare_classes(options.folder, 4e9 * options.scale, options.columns),
        options.wrapper,
        1,
    )


def quality(options):
    """Whether overlapping sequences train as well in blocks as fully shuffled."""
    path = files.simulated(options.folder, 200, max(int(2000 * options.scale), 100), 700, seed=0)
    test_path = files.simulated(options.folder, 200, 300, 4, seed=1)
    errors = {
        shuffle: run("trained_errors", path=path, test_path=test_path, shuffle=shuffle, seeds=options.repeats)
        for shuffle in ("full", True, False)
    }
    lines = [
        [
            f"shuffle={shuffle!r}",
            *(f"{figure(each):.4f}" for figure in (statistics.mean, min, max)),
            f"{statistics.mean(each) / statistics.mean(errors['full']):.3f}×",
        ]
        for shuffle, each in errors.items()
    ]
    windows = path.stat().st_size / WINDOW_BYTES
    title = f"Test MSE of a forecaster after one epoch, {windows:.1f} windows sorted by meter, {options.repeats} seeds"
    show(title, ["", "mean", "lowest", "highest", "against full"], lines)


def main():
    cases = (sequences, sequences_beyond, weights, weights_beyond, quality)
    by_name = {case.__name__.replace("_", "-"): case for case in cases}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--case", choices=by_name, action="append", help="by default all")
    default_folder = Path(tempfile.gettempdir()) / "mmapmatrix-sequences"
    parser.add_argument("--folder", type=Path, default=default_folder, help="where files are made and kept")
    parser.add_argument("--scale", type=float, default=1, help="of the files' sizes, which add up to 8.5 GB")
    parser.add_argument("--columns", type=int, default=100, help="for the weights")
    parser.add_argument("--repeats", type=int, default=3, help="runs of each cached contender, or seeds")
    parser.add_argument("--wrapper", help="caps memory, as in 'systemd-run --user --scope -p MemoryMax=1G'")
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    for name in options.case or by_name:
        if name.endswith("beyond") and not options.wrapper:
            print(f"\n{name} is left out: it needs --wrapper")
        else:
            by_name[name](options)


if __name__ == "__main__":
    main()
