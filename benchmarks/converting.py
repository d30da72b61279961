"""CSV to a matrix, beside the peers and the disk's own limit.

Every run is a fresh process that syncs its output, and its result is checked. Its source is cached, and imports are not
timed. Each peer first tries its batch sizes once, and goes on with the best unless it is far behind another peer.
"""

import gzip
import importlib.metadata
import math
import os
import shutil
import signal
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import h5py
import numpy as np

import mmapmatrix as mm
from benchmarks import converters
from benchmarks.converters import CITIES
from benchmarks.runner import (
    CORES,
    apart,
    chosen,
    evict,
    measure,
    median_times,
    medians,
    megabytes,
    recache,
    show,
    show_times,
)

# ---- The tables. Each is one random piece over and over, so that a result can be checked.

_PIECE_CELLS = 1_000_000
_PIECES_A_ROW_GROUP = 10


def normal(random, shape):
    return random.normal(size=shape)


def pixels(random, shape):
    return random.integers(1, 256, shape) * (random.random(shape) < 0.2)


@dataclass(frozen=True)
class Shape:
    title: str
    numbers: int
    """How many columns of numbers."""
    spell: Callable[[float], str]
    draw: Callable = normal
    sep: str = ","
    line_end: str = "\n"
    has_words: bool = False
    """Each row opens with a word of its own, and there is no header."""
    has_date_and_city: bool = False
    has_ids: bool = False
    """Each row opens with its number, under the name `id`."""
    is_gzip: bool = False
    is_parquet: bool = False
    files: int = 1

    @property
    def fields(self):
        before = ["word"] * self.has_words + ["id"] * self.has_ids + ["date", "city"] * self.has_date_and_city
        return before + [f"x{column}" for column in range(self.numbers)]

    @property
    def columns(self):
        return [field for field in self.fields if field not in ("word", "id", "date")]

    def piece(self):
        """Its lines, but for the words and ids, and the values that they spell."""
        rows = max(_PIECE_CELLS // self.numbers, 1)
        drawn = self.draw(np.random.default_rng(0), (rows, self.numbers))
        cells = [list(map(self.spell, row)) for row in drawn.tolist()]
        values = np.array([list(map(float, row)) for row in cells], np.float32)
        if self.has_date_and_city:
            codes = np.append(np.arange(len(CITIES)), np.random.default_rng(1).integers(len(CITIES), size=rows))
            dates = np.datetime64("2020-01-01") + np.arange(rows) // 50
            cells = [[str(dates[at]), CITIES[codes[at]], *row] for at, row in enumerate(cells)]
            values = np.column_stack([codes[:rows].astype(np.float32), values])
        return [self.sep.join(row) + self.line_end for row in cells], values


SHAPES = {
    "decimals": Shape("100 × `%.6f`", 100, "{:.6f}".format),
    "scientific": Shape("29 × `%.18e`", 29, "{:.18e}".format),
    "shortest": Shape("50 × `repr(float)`", 50, repr),
    "pixels": Shape("785 pixels, 80% zeros", 785, str, pixels),
    "wide": Shape("50,000 × `%.4f`", 50_000, "{:.4f}".format),
    "tabs": Shape("100 × `%.6f`, tabs and CRLF", 100, "{:.6f}".format, sep="\t", line_end="\r\n"),
    "words": Shape("word vectors of 300", 300, "{:.5g}".format, sep=" ", has_words=True),
    "mixed": Shape("date, city and 20 × `%.4f`", 20, "{:.4f}".format, has_date_and_city=True),
    "gzip": Shape("100 × `%.6f`, gzip", 100, "{:.6f}".format, is_gzip=True),
    "short": Shape("`id` and 3 × `%.2f`", 3, "{:.2f}".format, has_ids=True),
    "gzips": Shape("100 × `%.6f`, 50 gzip files", 100, "{:.6f}".format, is_gzip=True, files=50),
    "parquet": Shape("100 × `%.6f`, as Parquet", 100, "{:.6f}".format, is_parquet=True),
    "labels": Shape("a word and 2 × `%.2f`", 2, "{:.2f}".format, sep=" ", has_words=True),
}
PLAIN = ["decimals", "scientific", "shortest", "pixels", "wide"]
VARIED = ["tabs", "words", "mixed", "short", "gzip", "gzips", "parquet"]


@dataclass(frozen=True)
class Table:
    name: str
    paths: list[Path]
    text_bytes: int
    rows: int
    piece: np.ndarray

    def check(self, result, dtype):
        """Raises unless `result` is the whole table. The piece went through doubles, so a last bit may differ."""
        if result.shape != (self.rows, self.piece.shape[1]) or (dtype and result.dtype != dtype):
            raise ValueError(f"the result is {result.shape} {result.dtype}")
        for start in range(0, self.rows, len(self.piece)):
            rows = result[start : start + len(self.piece)].astype(np.float32, copy=False)
            if not np.array_equal(rows, self.piece):
                np.testing.assert_allclose(rows, self.piece, rtol=2**-23)


def cached_table(options, name, megabytes=400):
    """The files are written once, and kept in the folder."""
    folder, megabytes = options.folder, megabytes * options.scale
    shape = SHAPES[name]
    lines, values = shape.piece()
    label = "w{:08} " if shape.has_words else "1{:08}," if shape.has_ids else ""
    piece_bytes = sum(map(len, lines)) + len(label.format(0)) * len(lines)
    pieces = max(round(megabytes * 1e6 / piece_bytes / shape.files), 1)
    suffix = "parquet" if shape.is_parquet else "csv.gz" if shape.is_gzip else "csv"
    paths = [folder / f"{name}-{megabytes:g}-{number:02}.{suffix}" for number in range(shape.files)]
    if not paths[-1].exists():
        unfinished = folder / "unfinished"
        if shape.is_parquet:
            write_parquet(unfinished, shape, lines, pieces)
        else:
            write_text(unfinished, shape, lines, pieces, label)
        for path in paths[:-1]:
            shutil.copy(unfinished, path)
        unfinished.rename(paths[-1])
    return Table(
        name,
        list(map(recache, paths)),
        shape.files * pieces * piece_bytes,
        shape.files * pieces * len(lines),
        values,
    )


def write_text(path, shape, lines, pieces, label):
    text = "".join(lines).encode()
    with gzip.open(path, "wb", 6) if shape.is_gzip else path.open("wb") as file:
        if not shape.has_words:
            file.write((shape.sep.join(shape.fields) + shape.line_end).encode())
        for first in range(0, pieces * len(lines), len(lines)):
            if label:
                text = "".join(label.format(row) + line for row, line in enumerate(lines, first)).encode()
            file.write(text)


def write_parquet(path, shape, lines, pieces):
    """float64, as pandas would save it. There is no dictionary, as only the repeated piece would make one pay."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    piece = pa.table(list(np.loadtxt(lines, delimiter=shape.sep).T), shape.fields)
    table = pa.concat_tables([piece] * pieces)
    pq.write_table(table, path, row_group_size=_PIECES_A_ROW_GROUP * len(piece), use_dictionary=False)


# ---- Beside the peers

OURS, RELEASE = "mmapmatrix", "the release"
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


def convert_here(contender, name, source, out, core=None, start_at=None, **settings):
    """A contender's timed function may give its own figures, or what is left to do once the clock has stopped."""
    if core is not None:
        os.sched_setaffinity(0, [core])
    work = getattr(converters, contender)(SHAPES[name], source, out, **settings)
    if start_at:
        time.sleep(start_at - time.time())  # it raises where the imports took too long
    result, figures = measure(work)
    if callable(result):
        result()
    return result if isinstance(result, dict) else figures


def run(table, contender, suffix="npy", function=convert_here, is_cold=False, **settings):
    with tempfile.TemporaryDirectory(dir=table.paths[0].parent) as folder:
        out, dtype = Path(folder, f"out.{suffix}"), settings.get("dtype", "float32")
        os.sync()
        for path in table.paths if is_cold else ():
            evict(path)
        figures = apart(function, contender, table.name, table.paths, out, **settings)
        if suffix == "h5":
            with h5py.File(out) as file:
                table.check(file["data"], dtype)
        elif contender not in ("floor", "inflate", "read_cold"):
            table.check(result := np.load(out, mmap_mode="r"), dtype)
            figures["bits"] = 8 * result.itemsize
    return figures


def run_on_each_core(table):
    """The time for each of several conversions that share nothing, one on each core: all that the cores can give."""
    convert = partial(run, table, "ours", start_at=time.time() + IMPORT_SECONDS)
    with ThreadPoolExecutor(len(CORES)) as pool:
        results = list(pool.map(lambda core: convert(core=core), CORES))
    means = {figure: statistics.mean(got[figure] for got in results) for figure in results[0]}
    return means | {"seconds": means["seconds"] / len(CORES)}


def try_peers(table, peers):
    """The best batch size of each peer that finishes, with that run's figures."""
    best, limit = {}, LONGEST_SECONDS
    for peer in (peer for peer in peers if peer != "fread" or not SHAPES[table.name].is_parquet):
        for size in BATCH_MEGABYTES[peer]:
            try:
                figures = run(table, peer, timeout=limit, megabytes=size)
            except (subprocess.TimeoutExpired, subprocess.CalledProcessError) as error:
                print(f"{peer}, batches of {size} MB: {type(error).__name__}, with a limit of {limit:.0f} s")
                continue
            limit = min(limit, 5 + 2 * FAR_BEHIND * figures["seconds"])
            if peer not in best or figures["seconds"] < best[peer][1]["seconds"]:
                best[peer] = size, figures
    return best


def rates_on(table, peers, options):
    runs = {
        OURS: partial(run, table, "ours"),
        "mmapmatrix, default dtype": partial(run, table, "ours", dtype=None),
        "mmapmatrix, HDF5": partial(run, table, "ours", "h5"),
        "mmapmatrix, one core": partial(run, table, "ours", core=CORES[0]),
        "control: a process a core": partial(run_on_each_core, table),
        "floor: write and sync": partial(run, table, "floor", matrix_bytes=table.rows * table.piece[0].nbytes),
    }
    if options.release:
        runs[RELEASE] = partial(run, table, "ours", python=options.release)
    if SHAPES[table.name].is_gzip:
        runs["inflating alone"] = partial(run, table, "inflate")
    tried = try_peers(table, peers)
    fastest = min((figures["seconds"] for _, figures in tried.values()), default=0)
    for peer, (size, figures) in tried.items():
        if figures["seconds"] < FAR_BEHIND * fastest:
            runs[peer] = partial(run, table, peer, megabytes=size)
    results = medians(runs, options.repeats)
    results |= {f"{peer} (one run)": figures for peer, (_, figures) in tried.items() if peer not in runs}
    for figures in results.values():
        figures["rate"] = table.text_bytes / figures["seconds"]
    more = {"MB/s": megabytes("rate"), "peak MB": megabytes("peak"), "CPU seconds": "{cpu:.2f}"}
    show_times(f"{SHAPES[table.name].title}, {table.text_bytes / 1e6:,.0f} MB", results, **more)
    return {name.removesuffix(" (one run)"): figures["rate"] / 1e6 for name, figures in results.items()}


def peers(options):
    """Each shape of table, with every contender. `fread` needs R with data.table and R.utils."""
    names = [peer for peer in chosen(BATCH_MEGABYTES, options) if peer != "fread" or shutil.which("Rscript")]
    libraries = "numpy", "polars", "pyarrow", "duckdb", "pandas"
    print(", ".join(f"{name} {importlib.metadata.version(name)}" for name in libraries))
    rates = {
        name: rates_on(cached_table(options, name), names, options)
        for name in chosen(dict.fromkeys(PLAIN + VARIED), options)
    }
    for title, others in (("the fastest peer", names), (RELEASE, [RELEASE])):
        best = {name: max(rates[name].get(other, 0) for other in others) for name in PLAIN if name in rates}
        if leads := [rates[name][OURS] / rate for name, rate in best.items() if rate]:
            print(f"\nLead over {title}, {len(leads)} plain shapes: {statistics.geometric_mean(leads):.2f}×")
    if options.chart:
        draw({SHAPES[name].title: found for name, found in rates.items()}, options.chart)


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


def dtypes(options):
    """What the default dtype and float64 cost beside float32, and beside a release's default."""
    for name in chosen(dict.fromkeys([*PLAIN, "short", "parquet"]), options):
        table = cached_table(options, name)
        runs = {f"dtype={it!r}": partial(run, table, "ours", dtype=it) for it in ("float32", None, "float64")}
        runs |= {RELEASE: partial(run, table, "ours", python=options.release)} if options.release else {}
        runs["writing float64 alone"] = partial(run, table, "floor", matrix_bytes=table.rows * table.piece[0].size * 8)
        more = {"bits": lambda figures: f"{figures.get('bits', 64):.0f}", "CPU seconds": "{cpu:.2f}"}
        show_times(SHAPES[name].title, medians(runs, options.repeats), **more)


def uncached(options):
    """A source that is not in the page cache, beside the disk's own rate."""
    table = cached_table(options, "decimals", 4000)
    runs = {
        "reading alone": partial(run, table, "read_cold", is_cold=True),
        "writing alone": partial(run, table, "floor", matrix_bytes=table.rows * table.piece[0].nbytes),
        OURS: partial(run, table, "ours", is_cold=True, dtype=None),
    }
    rate = {"MB of text a second": lambda figures: f"{table.text_bytes / figures['seconds'] / 1e6:,.0f}"}
    show_times(SHAPES["decimals"].title, medians(runs, options.repeats), **rate)


def growth(options):
    """Time per byte and memory at two sizes, and what checkpoints cost at the larger."""
    for name, larger in (("decimals", 5000), ("labels", 420)):
        small, large = (cached_table(options, name, size) for size in (larger / 10, larger))

        def per_byte(table, **sizes):
            figures = run(table, "ours", sizes=sizes)
            return figures | {
                "size": table.text_bytes,
                "rows": table.rows,
                "pace": figures["seconds"] / table.text_bytes * 1e9,
            }

        runs = {
            "small": partial(per_byte, small),
            "large": partial(per_byte, large),
            "large, no checkpoints": partial(per_byte, large, checkpoint_seconds=math.inf),
        }
        columns = {
            "MB": megabytes("size"),
            "rows": "{rows:,.0f}",
            "seconds a GB": "{pace:.3f}",
            "peak MB": megabytes("peak"),
        }
        show(SHAPES[name].title, medians(runs, options.repeats), columns)


def then_an_epoch(options):
    """A conversion and then a shuffled epoch, which has to read what was written past the page cache."""
    table = cached_table(options, "decimals")
    pythons = {OURS: None} | ({RELEASE: options.release} if options.release else {})
    runs = {
        f"{name}{', then an epoch' * then}": partial(run, table, "ours", python=python, then_epoch=then)
        for name, python in pythons.items()
        for then in (False, True)
    }
    show_times(SHAPES["decimals"].title, medians(runs, options.repeats))


# ---- The serial share, as in Amdahl's law

SAMPLES_A_SECOND = 2000
IN_ORDER_FRAMES = ("<module> (", "commit (", "_place (", "_next_item (", "write (mmapmatrix/_io/output")


def serial_share(options):
    """The share of the processor time that more cores could not divide. It needs py-spy.

    Thread clocks count the work that is done in order: the caller's thread, the turns, and the cutting of pieces.
    Writes through the page cache count too, as a file takes one at a time. py-spy samples who holds the GIL elsewhere.
    The conversion has one thread, so that no waiting counts, and py-spy has a core to itself.
    """
    names = chosen(dict.fromkeys(PLAIN + VARIED), options)
    runs = {
        SHAPES[name].title: partial(run, cached_table(options, name), "ours", function=serial_here) for name in names
    }
    columns = {"CPU seconds": "{cpu:.2f}", "in order": "{in_order:.1%}", "GIL elsewhere": "{gil:.1%}"}
    show("The serial share", medians(runs, options.repeats), columns)


def serial_here(contender, name, source, out):
    from mmapmatrix._base import threads
    from mmapmatrix._io.output import OutputFile
    from mmapmatrix._table import pieces

    work = converters.ours(SHAPES[name], source, out, sizes={"cores": 1})
    in_order, depth = [], threading.local()

    @contextmanager
    def clocked(sign=1):
        is_counted = threading.current_thread() is not threading.main_thread()
        is_counted &= getattr(depth, "value", 0) == (sign < 0)
        depth.value, started = getattr(depth, "value", 0) + sign, time.thread_time()
        try:
            yield
        finally:
            depth.value -= sign
            in_order.append(sign * is_counted * (time.thread_time() - started))

    take = threads.Turns.take

    @contextmanager
    def clocked_take(self, number):
        with take(self, number), clocked():
            yield

    threads.Turns.take = clocked_take
    threads._Stream._next_item = clocked()(threads._Stream._next_item)
    pieces._advance = clocked(-1)(pieces._advance)  # other threads would take these steps side by side
    OutputFile.write = clocked()(OutputFile.write)
    with sampling_the_gil() as stacks:
        main = time.thread_time()
        cpu, main = measure(work)[1]["cpu"], time.thread_time() - main
    elsewhere = sum(
        count
        for stack, count in stacks.items()
        if "_advance (" in stack or not any(frame in stack for frame in IN_ORDER_FRAMES)
    )
    return {"cpu": cpu, "in_order": (main + sum(in_order)) / cpu, "gil": elsewhere / SAMPLES_A_SECOND / cpu}


@contextmanager
def sampling_the_gil():
    """Yields a dict, which gets the number of samples for each stack."""
    stacks = Counter()
    with tempfile.NamedTemporaryFile("r") as samples:
        options = f"--gil --idle --nonblocking --format raw --rate {SAMPLES_A_SECOND} --pid {os.getpid()}"
        command = [
            Path(sys.executable).with_name("py-spy"),
            "record",
            *options.split(),
            "--output",
            samples.name,
        ]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as spy:
            if "Sampling" not in spy.stdout.readline():
                raise RuntimeError("py-spy could not attach; it needs the right to trace its parent")
            yield stacks
            spy.send_signal(signal.SIGINT)
            spy.communicate()
        for line in samples:
            stack, _, count = line.rpartition(" ")
            stacks[stack] = int(count)


# ---- Vectors in a cell

DIGITS = {"8 decimals": "{:.8f}".format, "17 digits": repr, "pixels": lambda x: str(int(abs(x) * 900))}


def as_numpy_prints(cells):
    padded = [cell.rjust(len(cells[0].lstrip("-")) + 1) for cell in cells]
    return '"[' + "\n ".join(" ".join(padded[at : at + 6]) for at in range(0, len(cells), 6)) + ']"'


FORMS = {
    "plain": ",".join,
    "a list": lambda cells: '"[' + ", ".join(cells) + ']"',
    "NumPy's, with line breaks": as_numpy_prints,
    "PostgreSQL's": lambda cells: '"{' + ",".join(cells) + '}"',
    "spaces": " ".join,
    "bars": "|".join,
}


def vectors(options):
    """384 numbers in one cell, against the same numbers in plain columns."""
    block, out = (
        (np.random.default_rng(0).normal(size=(500, 384)) / 20).tolist(),
        options.folder / "vectors.npy",
    )
    for digits, spell in DIGITS.items():
        cells, works = [list(map(spell, row)) for row in block], {}
        for number, (form, join) in enumerate(FORMS.items()):
            names, expand = (",".join(f"v{at}" for at in range(384)), []) if form == "plain" else ("v", "v")
            lines = "".join(f"{at},{join(row)}\n" for at, row in enumerate(cells))
            (path := options.folder / f"vectors-{number}.csv").write_text(
                f"id,{names}\n" + lines * math.ceil(80 * options.scale)
            )
            works[form] = partial(mm.convert, path, out, expand=expand, overwrite=True)
            assert np.array_equal(works[form]()[-len(block) :, 1:], np.array(cells, float).astype(np.float32))
        show_times(f"Vectors, {digits}", median_times(works, options.repeats))


CASES = peers, dtypes, uncached, growth, then_an_epoch, serial_share, vectors
