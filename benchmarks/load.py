"""Shuffled (x, y) batches of 1,024 float32 rows: mmapmatrix beside its peers. Linux only.

Every run is a fresh process, contenders take turns, and a figure is the median of the runs. An epoch
is timed from before its file is opened. A slow peer runs for --seconds after its first batch, and the
rest of its epoch is reckoned at that rate; the table says so.
"""

import argparse
import importlib.util
import json
import os
import shlex
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import load_files
from reporting import evict, medians, recache, show

import mmapmatrix as mm
from mmapmatrix._base.tuning import WINDOW_BYTES

OURS = "Loader"
SPLIT = "Loader, 90% split"
FLOOR = "8 threads reading 64 KiB blocks"
# Without this, glibc gives a peer fresh pages for each large batch, and their faults cost more than the copy.
WARM_ALLOCATOR = {"MALLOC_MMAP_THRESHOLD_": str(32 << 20), "MALLOC_TRIM_THRESHOLD_": str(128 << 20)}
OPTIONAL_PEERS = {"tensordict": "tensordict", "Hugging Face datasets": "datasets"}


def run(measure, wrapper="", **arguments):
    script = Path(__file__).with_name("load_runs.py")
    command = [*shlex.split(wrapper), sys.executable, script, measure, json.dumps(arguments, default=str)]
    environment = {**os.environ, **(WARM_ALLOCATOR if measure == "epoch" else {})}
    done = subprocess.run(command, check=True, stdout=subprocess.PIPE, env=environment)
    return json.loads(done.stdout.splitlines()[-1])


def show_rates(title, results, with_reads=False):
    headings = ["", "M rows/s", "Loader's lead", "epoch timed", *["disk read / file"] * with_reads]
    lines = [
        [
            name,
            f"{result['rate'] / 1e6:.3g}",
            f"{results[OURS]['rate'] / result['rate']:,.2f}×",
            "whole" if result["part"] == 1 else f"{result['part']:.2%}",
            *[f"{result['read']:.2f}"] * with_reads,
        ]
        for name, result in results.items()
    ]
    show(title, headings, lines)


def rows_for(contender, path):
    matrix = mm.open(path)
    return len(matrix.split(0.9, 0.1)[0] if contender == SPLIT else matrix)


def cached(options):
    """Files in the page cache."""
    for columns in options.columns or (29, 100, 1000):
        size = (options.gigabytes or 1) * 1e9
        npy, hdf5 = (load_files.numbered(options.folder, size, columns, suffix) for suffix in ("npy", "h5"))
        rivals = ["index_select, indices ready", "memmap with a BatchSampler"]
        entries = {OURS: (OURS, npy), "Loader, HDF5": (OURS, hdf5)} | {name: (name, npy) for name in rivals}
        if options.all_peers or columns == 100:
            others = SPLIT, "Loader, standardized", "DataLoader over MatrixDataset", "memmap row by row"
            entries |= {name: (name, npy) for name in others} | {"h5py row by row": ("h5py row by row", hdf5)}
            for name, module in OPTIONAL_PEERS.items():
                if importlib.util.find_spec(module):
                    entries[name] = name, load_files.as_arrow(npy) if module == "datasets" else npy
                else:
                    print(f"{name} is left out: {module} is not installed")
        for path in {path for _, path in entries.values()}:
            recache(path)

        def timed(contender, path, check, npy=npy):
            seconds = None if contender.startswith(OURS) else options.seconds
            rows = rows_for(contender, npy)
            return lambda: run(
                "epoch", contender=contender, path=path, rows=rows, seconds=seconds, check=check
            )

        medians({name: timed(*entry, check=True) for name, entry in entries.items()}, 1)
        results = medians(
            {name: timed(*entry, check=False) for name, entry in entries.items()}, options.repeats
        )
        show_rates(f"Cached, {size / 1e9:g} GB, {columns:,} columns", results)
        if "memmap row by row" in results:
            lead = results["DataLoader over MatrixDataset"]["rate"] / results["memmap row by row"]["rate"]
            print(f"\nA stock DataLoader is {lead:.1f}× as fast over MatrixDataset as over memmap rows.")


def beyond(options):
    """An evicted file that is larger than the memory which --wrapper allows."""
    if not options.wrapper:
        sys.exit("give --wrapper: a command that runs another under a memory cap that counts the page cache")
    size = (options.gigabytes or 4) * 1e9
    for columns in options.columns or (100,):
        path = load_files.numbered(options.folder, size, columns)

        def cold(name, path=path):
            evict(path)
            rows = rows_for(name, path)
            if name == FLOOR:
                return run("random_blocks", options.wrapper, path=path, rows=rows)
            seconds = None if name.startswith(OURS) else options.seconds
            return run(
                "epoch", options.wrapper, contender=name, path=path, rows=rows, seconds=seconds, check=True
            )

        names = OURS, SPLIT, FLOOR, "memmap with a BatchSampler"
        results = medians({name: lambda name=name: cold(name) for name in names}, options.repeats)
        show_rates(f"Evicted, {size / 1e9:g} GB, {columns:,} columns, under {options.wrapper}", results, True)


def compressed(options):
    """Gzip HDF5: how often a chunk is inflated, and how much is held."""
    size = (options.gigabytes or 1) * 1e9
    path = load_files.numbered(options.folder, size, (options.columns or [100])[0], "h5", "gzip")

    def counted(name):
        return lambda: run(
            "inflations", options.wrapper, contender=name, path=path, rows=rows_for(name, path)
        )

    lines = [
        [name, f"{got['rate'] / 1e6:.3g}", f"{got['inflations']:.3f}", f"{got['memory'] / WINDOW_BYTES:.2f}"]
        for name, got in medians({name: counted(name) for name in (OURS, SPLIT)}, options.repeats).items()
    ]
    show(
        f"Gzip HDF5, {size / 1e9:g} GB inflated",
        ["", "M rows/s", "inflations/chunk", "memory, windows"],
        lines,
    )


def first_batch(options):
    """How soon a huge sparse file gives a batch, and in how much memory beyond the imports'."""
    size = (options.gigabytes or 1000) * 1e9
    path = load_files.sparse(options.folder, size, (options.columns or [100])[0])

    def cold(name):
        evict(path)
        return run("first_batch", options.wrapper, contender=name, path=path)

    try:
        results = medians({name: lambda name=name: cold(name) for name in (OURS, SPLIT)}, options.repeats)
    finally:
        path.unlink()
    lines = [[name, f"{got['seconds']:.2f}", f"{got['memory'] / 1e6:.0f}"] for name, got in results.items()]
    show(f"First batch of a sparse file of {size / 1e9:,g} GB", ["", "seconds", "private MB"], lines)


def quality(options):
    """A model trained on a file sorted by its target, with the windowed shuffle and a full one."""
    size = (options.gigabytes or 2) * 1e9
    path = load_files.sorted_by_target(options.folder, size, (options.columns or [256])[0])
    seeds = range(options.repeats)
    errors = {
        shuffle: [run("trained_error", path=path, shuffle=shuffle, seed=seed)["error"] for seed in seeds]
        for shuffle in ("full", True, False)
    }
    full = statistics.mean(errors["full"])
    lines = [
        [
            f"shuffle={shuffle!r}",
            *(f"{value:.4f}" for value in (mean, min(found), max(found))),
            f"{mean / full - 1:+.1%}",
        ]
        for shuffle, found in errors.items()
        for mean in [statistics.mean(found)]
    ]
    title = (
        f"Test MSE after one epoch, {size / WINDOW_BYTES:.1f} windows sorted by target, {len(seeds)} seeds"
    )
    show(title, ["", "mean", "lowest", "highest", "against full"], lines)


def main():
    shared = argparse.ArgumentParser(add_help=False)
    default_folder = Path(tempfile.gettempdir()) / "mmapmatrix-load"
    shared.add_argument("--folder", type=Path, default=default_folder, help="where files are made and kept")
    shared.add_argument("--gigabytes", type=float, help="the size of each file")
    shared.add_argument("--columns", type=int, nargs="+")
    shared.add_argument("--repeats", type=int, default=3, help="runs of each contender, or seeds")
    shared.add_argument(
        "--seconds", type=float, default=2, help="how long a peer may run; 0 for whole epochs"
    )
    shared.add_argument(
        "--all-peers", action="store_true", help="the slow peers at every width, not just 100"
    )
    shared.add_argument("--wrapper", default="", help="as in 'systemd-run --user --scope -p MemoryMax=1G'")
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True)
    for command in (cached, beyond, compressed, first_batch, quality):
        name = command.__name__.replace("_", "-")
        commands.add_parser(name, parents=[shared], help=command.__doc__).set_defaults(command=command)
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    options.command(options)


if __name__ == "__main__":
    main()
