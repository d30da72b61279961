"""Starting up, many files against one, and a CSV that is opened in place."""

import io
import subprocess
import sys
from functools import partial

import numpy as np
from torch.utils.data import DataLoader, Dataset

import mmapmatrix as mm
from benchmarks.loaders import BATCH_SIZE, one_epoch
from benchmarks.runner import (
    CORES,
    EXACT_IN_FLOAT32,
    against,
    measure,
    median_times,
    medians,
    recache,
    show,
    show_times,
    sparse,
    written,
)
from mmapmatrix.torch import Loader, MatrixDataset


def startup(options):
    """A fresh process that imports mmapmatrix or runs `info`, against one that imports NumPy."""
    large = int(5_000_000 * options.scale)
    paths = [
        written(options.folder / f"{rows}.{suffix}", rows, 100)
        for rows, suffix in [(25_000, "npy"), (large, "npy"), (large, "h5")]
    ]
    paths.append(sparse(options.folder / "sparse.npy", 1e12, 100))
    commands = {f"import {name}": ["-c", f"import {name}"] for name in ("numpy", "mmapmatrix")}
    commands |= {f"info {path.name}": ["-m", "mmapmatrix", "info", path] for path in paths}
    commands[f"info --json {paths[1].name}"] = ["-m", "mmapmatrix", "info", "--json", paths[1]]

    def run(arguments):
        return measure(partial(subprocess.run, [sys.executable, *arguments], check=True, stdout=subprocess.DEVNULL))[1]

    runs = {name: partial(run, arguments) for name, arguments in commands.items()}
    show_times("A fresh process", medians(runs, 6 * options.repeats))
    paths[-1].unlink()


def many_files(options):
    """One cached file against the same rows in 100: opening, a shuffled epoch, and `verify`."""
    rows = int(40_000 * options.scale)
    whole = written(options.folder / f"whole-{rows}.npy", 100 * rows, 64)
    if not (parts := options.folder / f"parts-{rows}").exists():
        parts.mkdir()
        for number, shard in enumerate(mm.open(whole).shards(size=rows)):
            mm.convert(shard, parts / f"{number}.npy")
    sources = {"one file": recache(whole), "100 files": recache(parts)}
    tasks = {
        "Opening": lambda source: partial(mm.open, source),
        "An epoch": lambda source: partial(
            one_epoch, Loader(MatrixDataset(source, target=-1), BATCH_SIZE, shuffle=True), 100 * rows, None
        ),
        "Verifying": lambda source: partial(mm.verify, source, progress=False),
    }
    for title, prepared in tasks.items():
        show_times(title, median_times({name: prepared(source) for name, source in sources.items()}, options.repeats))


# ---- Text in place


def write_csv(path, size, columns):
    """Random numbers of six digits, and then the row's number. Gives the row count."""
    piece = io.StringIO()
    np.savetxt(piece, np.random.default_rng(0).normal(size=(500_000 // columns, columns - 1)), "%.6g", ",")
    lines, rows = piece.getvalue().splitlines(), 0
    with path.open("w") as file:
        file.write("".join(f"x{column}," for column in range(columns - 1)) + "id\n")
        while file.tell() < size:
            file.writelines(f"{line},{(rows + at) % EXACT_IN_FLOAT32}\n" for at, line in enumerate(lines))
            rows += len(lines)
    return rows


class SeekAndReadline(Dataset):
    """The usual dataset: an offset for each line, and a file for each worker."""

    def __init__(self, path):
        self.path, self.file = path, None
        with path.open("rb") as file:
            self.offsets = np.cumsum(np.fromiter(map(len, file), np.int64))[:-1]

    def __len__(self):
        return len(self.offsets)

    def __getitem__(self, row):
        self.file = self.file or self.path.open("rb")
        self.file.seek(self.offsets[row])
        values = np.fromstring(self.file.readline(), np.float32, sep=",")
        return values[:-1], values[-1]


def our_epoch(matrix):
    return [y.numpy().copy() for _, y in Loader(MatrixDataset(matrix, target="id"), BATCH_SIZE, shuffle=True)]


def their_epoch(dataset, workers):
    """The figures of an epoch, reckoned from its first five seconds."""
    dataset.file = None  # or forked workers would share its position
    batches = DataLoader(dataset, BATCH_SIZE, shuffle=True, num_workers=workers)
    (_, rest), figures = measure(partial(one_epoch, batches, len(dataset), 5))
    return {"seconds": figures["seconds"] + rest}


def text_in_place(options):
    """A cached CSV: indexing against converting, and an epoch against seek and readline, without either's index."""
    path, out = options.folder / "in-place.csv", options.folder / "in-place.npy"
    for columns in (10, 100):
        rows = write_csv(path, 1e9 * options.scale, columns)
        matrix, theirs, title = mm.open(path), SeekAndReadline(path), f"{rows:,} × {columns} as text"
        for row in np.random.default_rng(0).integers(rows, size=100).tolist():
            np.testing.assert_allclose(matrix[row], np.append(*theirs[row]), rtol=2e-7)
        assert np.array_equal(np.sort(np.concatenate(our_epoch(matrix))), np.sort(np.arange(rows) % EXACT_IN_FLOAT32))
        works = {"index": partial(mm.open, path), "convert": partial(mm.convert, path, out, overwrite=True)}
        show_times(title, median_times(works, options.repeats))
        results = median_times({"Loader": partial(our_epoch, matrix)}, options.repeats)
        results |= {
            f"seek and readline, {workers} workers": their_epoch(theirs, workers)
            for workers in (0, len(CORES), 2 * len(CORES))
        }
        show(
            f"An epoch of {title}",
            results,
            {"seconds": "{seconds:.3g}", "time / ours": against(results["Loader"])},
        )
    path.unlink()


CASES = startup, many_files, text_in_place
