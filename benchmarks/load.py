"""Shuffled (x, y) batches of 1,024 float32 rows: mmapmatrix beside its peers. Linux only.

Every run is a fresh process, contenders take turns, and a figure is the median of the runs. A run is timed
from before its file is opened. On a cached file it has whole epochs until --seconds have passed. A slow
contender stops --seconds after its first batch, and the rest of its epoch is reckoned at that rate; the
table says so. A peer with several settings tries each, and keeps the best.
"""

import argparse
import json
import os
import shlex
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import load_files
from load_peers import PEERS
from reporting import evict, files_in, medians, read_through, recache, show

import mmapmatrix as mm
from mmapmatrix._base.config import WINDOW_BYTES

OURS = "Loader"
SPLIT = "Loader, 90% split"
HDF5 = "Loader, HDF5"
RELEASE = "Loader of the release"
FLOOR = "32 direct reads of 64 KiB at once"
FAR_BEHIND = 0.25  # of our rate
# Without this, glibc gives a peer fresh pages for each large batch, and their faults cost more than the copy.
WARM_ALLOCATOR = {"MALLOC_MMAP_THRESHOLD_": str(32 << 20), "MALLOC_TRIM_THRESHOLD_": str(128 << 20)}
OPTIONAL_PEERS = {"tensordict": "tensordict", "Hugging Face datasets": "datasets"}


def run(measure, wrapper="", python=sys.executable, **arguments):
    script = Path(__file__).with_name("load_runs.py")
    command = [*shlex.split(wrapper), python, script, measure, json.dumps(arguments, default=str)]
    environment = {**os.environ, **(WARM_ALLOCATOR if measure == "epochs" else {})}
    done = subprocess.run(command, check=True, stdout=subprocess.PIPE, env=environment)
    return json.loads(done.stdout.splitlines()[-1])


def rows_for(contender, path):
    matrix = mm.open(path)
    return len(matrix.split(0.9, 0.1)[0] if contender == SPLIT else matrix)


def entry(contender, npy, path=None, **more):
    """The arguments of a run. `path` has the rows of `npy` in the format that the contender reads."""
    return {"contender": contender, "path": path or npy, "rows": rows_for(contender, npy), **more}


def python_with(name, module, options):
    program = f"import importlib.util, sys; sys.exit(not importlib.util.find_spec({module!r}))"
    for python in (sys.executable, *options.pythons):
        if not subprocess.run([python, "-c", program]).returncode:
            return python
    print(f"{name} is left out: {module} is not installed")
    return None


def peer_entries(npy, where, options):
    """For each peer that is installed, an entry for each of its settings that may be the best."""
    entries, columns = {}, mm.open(npy).shape[1]
    for name, peer in PEERS.items():
        if is_chosen(name, options) and (python := python_with(name, peer.module, options)):
            path = npy.with_suffix(f".{peer.module}") if peer.write else npy
            if not path.exists():
                run("write_copy", python=python, name=name, npy=npy, out=path)
            entries[name] = [
                entry(name, npy, path, python=python, columns=columns, settings=settings)
                for settings in getattr(peer, where)
            ]
    return entries


def is_chosen(name, options):
    return name == OURS or not options.only or any(part in name for part in options.only)


def contest(entries, measure, options):
    """The first round checks the rows, and finds each contender's best entry. One far behind runs no more."""
    entries = {name: tries for name, tries in entries.items() if is_chosen(name, options)}
    best, results = {}, {}
    for name, tries in entries.items():
        for arguments in tries:
            try:
                result = measure(name, arguments, check=True)
            except subprocess.CalledProcessError as error:  # as when it is killed for its memory
                if name not in PEERS:
                    raise
                print(f"{name} failed with {arguments['settings']}: status {error.returncode}")
                continue
            if name not in best or result["rate"] > results[name][0]["rate"]:
                best[name], results[name] = arguments, [result]
    close = [name for name in results if results[name][0]["rate"] > FAR_BEHIND * results[OURS][0]["rate"]]
    for name in close * (options.repeats - 1):
        results[name].append(measure(name, best[name], check=False))
    return {
        name + "".join(f", {key}={value}" for key, value in best[name].get("settings", {}).items()): {
            figure: statistics.median(result[figure] for result in runs) for figure in runs[0]
        }
        for name, runs in results.items()
    }


def show_rates(title, results, more):
    """`more` has a heading and a function of a result for each further column."""
    headings = ["", "M rows/s", "Loader's lead", "epoch timed", *more]
    lines = [
        [
            name,
            f"{result['rate'] / 1e6:.3g}",
            f"{results[OURS]['rate'] / result['rate']:,.2f}×",
            "whole" if result["part"] == 1 else f"{result['part']:.2%}",
            *(cell(result) for cell in more.values()),
        ]
        for name, result in results.items()
    ]
    show(title, headings, lines)
    if any(name.startswith(tuple(PEERS)) for name in results):
        print("\nA batch of ours mixes rows from 256 MiB, and one of a peer from 2 to 32 MiB.")


def ours_and_release(npy, options):
    release = {RELEASE: [entry(OURS, npy, python=options.release)]} if options.release else {}
    return {OURS: [entry(OURS, npy)], **release}


def cached(options):
    """Files in the page cache."""
    size, seconds = (options.gigabytes or 1) * 1e9, options.seconds or 1

    def measure(name, arguments, check):
        for file in files_in(arguments["path"]):  # each time, since some hosts drop pages that lie idle
            (recache if check else read_through)(file)
        return run("epochs", least=seconds, most=seconds, check=check, **arguments)

    for columns in options.columns or (29, 100, 1000):
        npy = load_files.numbered(options.folder, size, columns)
        entries = ours_and_release(npy, options)
        if is_chosen(HDF5, options):
            entries[HDF5] = [entry(OURS, npy, load_files.numbered(options.folder, size, columns, "h5"))]
        names = ["index_select, indices ready", "memmap with a BatchSampler"]
        entries |= {name: [entry(name, npy)] for name in names}
        if options.all_peers or columns == 100:
            entries |= peer_entries(npy, "cached", options) | lesser_entries(npy, size, columns, options)
        results = contest(entries, measure, options)
        first = {"first epoch": lambda result: f"{result['first'] / 1e6:.3g}"}
        show_rates(f"Cached, {size / 1e9:g} GB, {columns:,} columns", results, first)
        if HDF5 in results:
            print(f"\nHDF5 runs at {results[HDF5]['rate'] / results[OURS]['rate']:.0%} of the .npy's rate.")
        if {"DataLoader over MatrixDataset", "memmap row by row"} <= results.keys():
            lead = results["DataLoader over MatrixDataset"]["rate"] / results["memmap row by row"]["rate"]
            print(f"A stock DataLoader is {lead:.1f}× as fast over MatrixDataset as over memmap rows.")


def lesser_entries(npy, size, columns, options):
    """Our other ways, and the usual ones that were not made for speed."""
    names = SPLIT, "Loader, standardized", "DataLoader over MatrixDataset", "memmap row by row"
    entries = {name: [entry(name, npy)] for name in names}
    if is_chosen(name := "h5py row by row", options):
        entries[name] = [entry(name, npy, load_files.numbered(options.folder, size, columns, "h5"))]
    for name, module in OPTIONAL_PEERS.items():
        if is_chosen(name, options) and (python := python_with(name, module, options)):
            path = load_files.as_arrow(npy) if module == "datasets" else npy
            entries[name] = [entry(name, npy, path, python=python)]
    return entries


def beyond(options):
    """An evicted file that is larger than the memory which --wrapper allows."""
    if not options.wrapper:
        sys.exit("give --wrapper: a command that runs another under a memory cap that counts the page cache")
    size, seconds = (options.gigabytes or 4) * 1e9, options.seconds or 3

    def measure(name, arguments, check):
        for file in files_in(arguments["path"]):
            evict(file)
        if name == FLOOR:
            return run("random_blocks", options.wrapper, path=arguments["path"], rows=arguments["rows"])
        most = None if name in (OURS, RELEASE, SPLIT) else seconds
        return run("epochs", options.wrapper, most=most, check=check, cold=True, **arguments)

    for columns in options.columns or (100,):
        npy = load_files.numbered(options.folder, size, columns)
        entries = ours_and_release(npy, options) | {name: [entry(name, npy)] for name in (SPLIT, FLOOR)}
        entries |= peer_entries(npy, "beyond", options)
        entries["memmap with a BatchSampler"] = [entry("memmap with a BatchSampler", npy)]
        more = {
            "disk read / file": lambda result: f"{result['read']:.2f}",
            "private MiB": lambda result: f"{result['memory'] / 2**20:.0f}",
        }
        title = f"Evicted, {size / 1e9:g} GB, {columns:,} columns, under {options.wrapper}"
        show_rates(title, contest(entries, measure, options), more)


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
        "--seconds", type=float, help="how long a run lasts: 1 if cached, and 3 beyond memory"
    )
    shared.add_argument("--release", help="a Python that has an earlier release")
    shared.add_argument("--pythons", nargs="+", default=[], help="others, in which to look for the peers")
    shared.add_argument(
        "--only", nargs="+", help="Loader, and the contenders with one of these in their names"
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
