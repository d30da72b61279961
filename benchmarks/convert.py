"""CSV to float32: mmapmatrix beside its peers and the floor. Linux only.

Every run is a fresh process that reads a cached file and syncs its output. Its result is checked before
its time counts. Contenders take turns, and a figure is the median of the runs. Imports are not timed.
Two peers only read into memory, and keep no file; `fread` needs R with data.table and R.utils.
Each peer first tries its batch sizes once; it goes on with the best, unless it is far behind another peer.
"""

import argparse
import importlib.metadata
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import convert_files
import h5py
import numpy as np
from convert_files import PLAIN, SHAPES, VARIED
from reporting import medians, recache, show

OURS, HDF5, ONE_CORE = "mmapmatrix", "mmapmatrix, HDF5", "mmapmatrix, one core"
APART = "control: a process a core"
RELEASE, FLOOR, INFLATING = "the release", "floor: write and sync", "inflating alone"
BATCH_MEGABYTES = {
    "polars_in_memory": (None,),
    "fread": (None,),
    "polars": (None, 4, 64),
    "pyarrow": (1, 8, 64),
    "duckdb": (4, 64),
    "pandas": (4, 64),
}
LEGENDS = {"polars_in_memory": "polars, into memory", "fread": "fread, into memory"}
FAR_BEHIND = 2.5
LONGEST_SECONDS = 120
IMPORT_SECONDS = 2


def run(table, contender, suffix="npy", timeout=None, python=sys.executable, **settings):
    with tempfile.TemporaryDirectory(dir=table.paths[0].parent) as folder:
        out = Path(folder, f"out.{suffix}")
        arguments = {
            "contender": contender,
            "name": table.name,
            "source": table.paths,
            "out": out,
            **settings,
        }
        command = [
            python,
            Path(__file__).with_name("convert_runs.py"),
            json.dumps(arguments, default=str),
        ]
        os.sync()
        printed = subprocess.run(command, check=True, stdout=subprocess.PIPE, timeout=timeout).stdout
        if suffix == "h5":
            with h5py.File(out) as file:
                table.check(file["data"])
        elif contender not in ("floor", "inflate"):
            table.check(np.load(out, mmap_mode="r"))
    return json.loads(printed.splitlines()[-1])


def run_apart(table):
    """Whole conversions that share nothing, one on each core, and the time for each: all that the cores can give."""
    cores = os.sched_getaffinity(0)
    convert = partial(run, table, "ours", start_at=time.time() + IMPORT_SECONDS)
    with ThreadPoolExecutor(len(cores)) as pool:
        results = list(pool.map(lambda core: convert(core=core), cores))
    means = {figure: statistics.mean(got[figure] for got in results) for figure in results[0]}
    return means | {"seconds": means["seconds"] / len(cores)}


def cached_table(options, name, megabytes):
    table = convert_files.make(options.folder, name, megabytes)
    for path in table.paths:
        recache(path)
    return table


def try_peers(table, peers):
    """For each peer, its best batch size and that run's figures; or why there are none."""
    best, limit = {}, LONGEST_SECONDS
    for peer in (peer for peer in peers if peer != "fread" or not SHAPES[table.name].is_parquet):
        tries, failure = [], ""
        for megabytes in BATCH_MEGABYTES[peer]:
            try:
                tries.append((megabytes, run(table, peer, timeout=limit, megabytes=megabytes)))
                limit = min(limit, 5 + 2 * FAR_BEHIND * tries[-1][1]["seconds"])
            except subprocess.TimeoutExpired:
                failure = f"over {limit:.0f}"
            except subprocess.CalledProcessError:
                failure = failure or "failed"
        best[peer] = min(tries, key=lambda tried: tried[1]["seconds"], default=(None, failure))
    return best


def compare_on(table, options):
    runs = {
        OURS: partial(run, table, "ours"),
        HDF5: partial(run, table, "ours", "h5"),
        ONE_CORE: partial(run, table, "ours", core=min(os.sched_getaffinity(0))),
        APART: partial(run_apart, table),
        FLOOR: partial(run, table, "floor", matrix_bytes=table.rows * table.piece[0].nbytes),
    }
    if options.release:
        runs[RELEASE] = partial(run, table, "ours", python=options.release)
    if SHAPES[table.name].is_gzip:
        runs[INFLATING] = partial(run, table, "inflate")
    tried = try_peers(table, options.peers)
    finished = {peer: found for peer, found in tried.items() if isinstance(found[1], dict)}
    fastest = min((figures["seconds"] for _, figures in finished.values()), default=0)
    for peer, (megabytes, figures) in finished.items():
        if figures["seconds"] < FAR_BEHIND * fastest:
            runs[peer] = partial(run, table, peer, megabytes=megabytes)
    results = medians(runs, options.repeats)
    results |= {f"{peer} (one run)": figures for peer, (_, figures) in finished.items() if peer not in runs}
    lines = [
        [
            name,
            f"{got['seconds']:.3f}",
            f"{table.text_bytes / got['seconds'] / 1e6:,.0f}",
            f"{got['seconds'] / results[OURS]['seconds']:.2f}×",
            f"{got['memory'] / 1e6:,.0f}",
            f"{got['cpu']:.2f}",
        ]
        for name, got in results.items()
    ]
    lines += [[peer, why, *[""] * 4] for peer, (_, why) in tried.items() if peer not in finished]
    headings = ["", "seconds", "MB/s", "time / ours", "peak MB", "CPU seconds"]
    show(f"{SHAPES[table.name].title}, {table.text_bytes / 1e6:,.0f} MB", headings, lines)
    return {name: table.text_bytes / got["seconds"] / 1e6 for name, got in results.items()}


def compare(options):
    """Each shape, with every contender."""
    libraries = dict.fromkeys(
        peer.removesuffix("_in_memory") for peer in ("numpy", *options.peers) if peer != "fread"
    )
    versions = [f"{name} {importlib.metadata.version(name)}" for name in libraries]
    print(f"{len(os.sched_getaffinity(0))} cores, {', '.join(versions)}")
    rates = {}
    for name in options.shapes:
        table = cached_table(options, name, options.megabytes)
        rates[name] = compare_on(table, options)
    by_peer = {
        name: {peer.split()[0]: rate for peer, rate in found.items() if peer.split()[0] in options.peers}
        for name, found in rates.items()
    }
    leads = [rates[name][OURS] / max(by_peer[name].values()) for name in PLAIN if by_peer.get(name)]
    if leads:
        print(
            f"\nLead over the fastest peer, {len(leads)} plain shapes: {statistics.geometric_mean(leads):.2f}×"
        )
    if gains := [
        rates[name][OURS] / rates[name][RELEASE] for name in PLAIN if RELEASE in rates.get(name, ())
    ]:
        print(f"Over the release, {len(gains)} plain shapes: {statistics.geometric_mean(gains):.2f}×")
    if options.chart:
        draw(
            {SHAPES[name].title: {OURS: rates[name][OURS], **by_peer[name]} for name in rates}, options.chart
        )


def draw(rates, path):
    from matplotlib.figure import Figure

    figure = Figure((8, 0.62 * len(rates) + 0.8), layout="constrained")
    axes = figure.subplots()
    colours = ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#999999"]
    contenders = [it for it in (OURS, *BATCH_MEGABYTES) if any(it in of for of in rates.values())]
    height = 0.84 / len(contenders)
    for place, (contender, colour) in enumerate(zip(contenders, colours, strict=False)):
        found = {
            row + height * (place + 0.5) - 0.42: of[contender]
            for row, of in enumerate(rates.values())
            if contender in of
        }
        bars = axes.barh(
            list(found),
            list(found.values()),
            0.95 * height,
            label=LEGENDS.get(contender, contender),
            color=colour,
        )
        axes.bar_label(bars, fmt="{:,.0f}", padding=2, fontsize=6.5)
    axes.set_yticks(range(len(rates)), [title.replace("`", "") for title in rates])
    axes.set(xlabel="MB of text a second", ylim=(len(rates) - 0.5, -0.5))
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, loc="center right")
    figure.savefig(path, dpi=110)


def scale(options):
    """Time per byte and memory at two sizes, and what checkpoints cost at the larger."""
    for name, larger in (("decimals", 5000), ("labels", 420)):
        small, large = (cached_table(options, name, size) for size in (larger / 10, larger))
        entries = {"small": (small, True), "large": (large, True), "large, no checkpoints": (large, False)}
        runs = {title: partial(run, table, "ours", checkpoints=on) for title, (table, on) in entries.items()}
        lines = [
            [
                title,
                f"{table.text_bytes / 1e6:,.0f}",
                f"{table.rows:,}",
                f"{got['seconds'] / table.text_bytes * 1e9:.3f}",
                f"{got['memory'] / 1e6:.0f}",
            ]
            for title, got in medians(runs, options.repeats).items()
            for table in [entries[title][0]]
        ]
        show(SHAPES[name].title, ["", "MB", "rows", "seconds a GB", "peak MB"], lines)


def serial(options):
    """The share of the processor time that is done in order, or holds the GIL."""
    lines = []
    for name in options.shapes:
        table = cached_table(options, name, options.megabytes)
        got = medians({OURS: partial(run, table, "ours", serial_share=True)}, options.repeats)[OURS]
        shares = [
            seconds / got["cpu"] for seconds in (got["in_order"], got["gil"], got["in_order"] + got["gil"])
        ]
        lines.append([SHAPES[name].title, f"{got['cpu']:.2f}", *(f"{share:.1%}" for share in shares)])
    show(f"{options.megabytes:g} MB", ["", "CPU seconds", "in order", "GIL elsewhere", "together"], lines)


def epoch(options):
    """A conversion and then a shuffled epoch, which has to read what was written past the page cache."""
    table = cached_table(options, "decimals", options.megabytes)
    pythons = {OURS: sys.executable} | ({RELEASE: options.release} if options.release else {})
    runs = {
        f"{name}{', then an epoch' * then}": partial(run, table, "ours", python=python, then_epoch=then)
        for name, python in pythons.items()
        for then in (False, True)
    }
    lines = [[name, f"{got['seconds']:.3f}"] for name, got in medians(runs, options.repeats).items()]
    show(SHAPES["decimals"].title, ["", "seconds"], lines)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    default_folder = Path(tempfile.gettempdir()) / "mmapmatrix-convert"
    parser.add_argument("--folder", type=Path, default=default_folder, help="where files are made and kept")
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=PLAIN + VARIED)
    parser.add_argument("--peers", nargs="*", choices=BATCH_MEGABYTES, default=list(BATCH_MEGABYTES))
    parser.add_argument("--megabytes", type=float, default=400, help="of text in each file")
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--chart", metavar="PNG", help="draw the rates")
    parser.add_argument("--release", metavar="PYTHON", help="one that has an earlier release, as a contender")
    for task in (scale, serial, epoch):
        parser.add_argument(
            f"--{task.__name__}", dest="task", action="store_const", const=task, help=task.__doc__
        )
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    (options.task or compare)(options)


if __name__ == "__main__":
    main()
