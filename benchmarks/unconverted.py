"""A CSV in place: indexing against our conversion, and a shuffled epoch against seek and readline.

    python benchmarks/unconverted.py [--megabytes 1000] [--columns 10 100] [--repeats 3] [--folder DIR]

The file is cached. Our epoch is a whole one, from the Loader's creation to its last batch, and is
checked. The other dataset is timed for some seconds after its first batch, with each number of
workers, and its best rate counts. Neither side's index is part of its epoch.
"""

import argparse
import io
import os
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset

import mmapmatrix as mm
from mmapmatrix.torch import Loader, MatrixDataset

BATCH_SIZE = 1024
LARGEST_ID = 1 << 24  # float32 is exact up to here
CORES = len(os.sched_getaffinity(0))


def write_csv(path, size, columns):
    """Random numbers of six digits, and then the row's number. Gives the row count."""
    piece = io.StringIO()
    np.savetxt(piece, np.random.default_rng(0).normal(size=(500_000 // columns, columns - 1)), "%.6g", ",")
    lines, rows = piece.getvalue().splitlines(), 0
    with path.open("w") as file:
        file.write("".join(f"x{column}," for column in range(columns - 1)) + "id\n")
        while file.tell() < size:
            file.writelines(f"{line},{(rows + at) % LARGEST_ID}\n" for at, line in enumerate(lines))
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


def median_seconds(work, repeats, after=lambda: None):
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
        after()
    return statistics.median(times)


def our_epoch(matrix):
    loader = Loader(MatrixDataset(matrix, target="id"), BATCH_SIZE, shuffle=True)
    return [y.numpy().copy() for _, y in loader]


def their_rate(dataset, workers, seconds):
    dataset.file = None  # or forked workers would share its position
    batches = iter(DataLoader(dataset, BATCH_SIZE, shuffle=True, num_workers=workers))
    next(batches)
    start, rows = time.perf_counter(), 0
    for _, y in batches:
        rows += len(y)
        if time.perf_counter() - start > seconds:
            break
    return rows / (time.perf_counter() - start)


def compare(path, rows, repeats, seconds):
    out, megabytes = path.with_suffix(".npy"), path.stat().st_size / 1e6
    matrix, theirs = mm.open(path), SeekAndReadline(path)
    for row in np.random.default_rng(0).integers(rows, size=100).tolist():
        np.testing.assert_allclose(matrix[row], np.append(*theirs[row]), rtol=2e-7)
    served = np.sort(np.concatenate(our_epoch(matrix)))
    if not np.array_equal(served, np.sort(np.arange(rows) % LARGEST_ID)):
        raise SystemExit("our epoch did not serve each row once")

    converting = median_seconds(
        lambda: mm.convert(path, out, overwrite=True, progress=False), repeats, out.unlink
    )
    indexing = median_seconds(lambda: mm.open(path), repeats)
    print(f"  convert            {megabytes / converting:12,.0f} MB/s")
    print(
        f"  index              {megabytes / indexing:12,.0f} MB/s    {converting / indexing:.1f}× (the aim is 2×)"
    )
    rates = {workers: their_rate(theirs, workers, seconds) for workers in sorted({0, CORES, 2 * CORES})}
    workers = max(rates, key=rates.get)
    ours = rows / median_seconds(lambda: our_epoch(matrix), repeats)
    print(f"  seek and readline  {rates[workers]:12,.0f} rows/s  with {workers} workers")
    print(f"  Loader             {ours:12,.0f} rows/s  {ours / rates[workers]:.1f}× (the aim is 20×)")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--megabytes", type=float, default=1000)
    parser.add_argument("--columns", type=int, nargs="+", default=[10, 100])
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=5, help="for each run of the other dataset")
    parser.add_argument("--folder", help="where the data is written")
    options = parser.parse_args()
    for columns in options.columns:
        with tempfile.TemporaryDirectory(dir=options.folder) as folder:
            path = Path(folder, "table.csv")
            rows = write_csv(path, options.megabytes * 1e6, columns)
            print(
                f"{rows:,} × {columns}, {path.stat().st_size / 1e6:,.0f} MB, {CORES} cores, torch {torch.__version__}"
            )
            compare(path, rows, options.repeats, options.seconds)


if __name__ == "__main__":
    main()
