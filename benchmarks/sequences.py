"""Sequences of 96 × 20 beside a DataLoader over np.memmap, and weighted epochs beside plain ones.

Every run is a fresh process. "Set-up" is the time to make the dataset and the loader, with their scans. It comes once,
and is not in an epoch's rate or reading.
"""

from functools import partial

import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset, RandomSampler

import mmapmatrix as mm
from benchmarks.loaders import BATCH_SIZE, one_epoch
from benchmarks.loading import error_after_an_epoch, millions
from benchmarks.runner import (
    CORES,
    EXACT_IN_FLOAT32,
    WARM_ALLOCATOR,
    against,
    apart,
    evict,
    measure,
    medians,
    needs,
    recache,
    show,
    show_errors,
    written,
)
from mmapmatrix._base import config
from mmapmatrix.torch import Loader, MatrixDataset, SequenceDataset

LENGTH, HORIZON, SEQUENCES_A_BATCH, METER_ROWS = 96, 24, 256, 50_000
EACH_METER = METER_ROWS - LENGTH - HORIZON + 1
SIGNALS = ["load", "heat", "level"]
SLICES = "DataLoader over memmap slices", "the same, a worker a core"
SHARED_COLUMNS = {"epoch timed": "{part:.1%}", "disk read / file": "{read:.2f}", "set-up, s": "{setup:.2f}"}


def timed_epoch(path, make_loader, look_at, most, is_cold):
    loader, setup = measure(make_loader)
    if is_cold:
        evict(path)  # again, since the set-up's scan has left some of it cached
    (part, rest), figures = measure(partial(one_epoch, loader, len(loader.dataset), most, look_at))
    rate, read = (
        len(loader.dataset) / (figures["seconds"] + rest),
        figures["read"] / path.stat().st_size / part,
    )
    return {"rate": rate, "part": part, "read": read, "setup": setup["seconds"]}


def run(function, path, *arguments, cap=()):
    """With a `cap`, the file is evicted first."""
    return apart(function, evict(path) if cap else path, *arguments, bool(cap), cap=cap, environment=WARM_ALLOCATOR)


# ---- Sequences


class MemmapSlices(Dataset):
    """What people write today. It is told where the meters start, and takes its slices from a plain array."""

    def __init__(self, path):
        self.rows = np.asarray(np.load(path, mmap_mode="c"))

    def __len__(self):
        return len(self.rows) // METER_ROWS * EACH_METER

    def __getitem__(self, number):
        end = number // EACH_METER * METER_ROWS + number % EACH_METER + LENGTH
        x, y = self.rows[end - LENGTH : end, :-1], self.rows[end : end + HORIZON, 0]
        return torch.from_numpy(x), torch.from_numpy(y)


def ours(matrix, **options):
    return SequenceDataset(matrix, LENGTH, horizon=HORIZON, groups="meter", target="load", **options)


def stock_loader(dataset, workers):
    """Drawing with replacement spares it the list of all the numbers that `shuffle=True` would make first."""
    sampler = RandomSampler(dataset, replacement=True)
    return DataLoader(dataset, SEQUENCES_A_BATCH, sampler=sampler, num_workers=workers)


CONTENDERS = {
    "Loader": lambda path: Loader(ours(path), SEQUENCES_A_BATCH, shuffle=True),
    "Loader, a fold by meter": lambda path: Loader(
        ours(mm.open(path).folds(3, groups="meter")[0][0]), SEQUENCES_A_BATCH, shuffle=True
    ),
    "Loader, standardized": lambda path: Loader(ours(path, standardize=True), SEQUENCES_A_BATCH, shuffle=True),
    "DataLoader over SequenceDataset": lambda path: stock_loader(ours(path), 0),
    SLICES[0]: lambda path: stock_loader(MemmapSlices(path), 0),
    SLICES[1]: lambda path: stock_loader(MemmapSlices(path), len(CORES)),
}


def meters(options, size):
    """20 features and then the meter. The first is the row's number, so that a batch can be checked."""

    def fill(piece, numbers):
        piece[:, 0], piece[:, -1] = numbers % EXACT_IN_FLOAT32, numbers // METER_ROWS

    rows, names = (
        max(int(size * options.scale) // (4 * 21 * METER_ROWS), 3) * METER_ROWS,
        ["load", *map(str, range(19)), "meter"],
    )
    return written(options.folder / f"meters-{rows}.npy", rows, len(names), fill, columns=names)


def sequence_epoch(path, contender, most, is_cold):
    def check(x, y):
        assert x.shape[1:] == (LENGTH, 20)
        assert "standardized" in contender or (np.diff(np.hstack([x[:, :, 0], y])) % EXACT_IN_FLOAT32 == 1).all()

    return timed_epoch(path, partial(CONTENDERS[contender], path), check, most, is_cold)


def show_sequences(title, path, results):
    best = max((results[name] for name in SLICES if name in results), key=lambda figures: figures["rate"])
    columns = {"sequences/s": "{rate:,.0f}", "against slices": against(best, "rate")} | SHARED_COLUMNS
    show(f"{title}, {path.stat().st_size / 1e9:.2g} GB", results, columns)


def cached(options):
    """Sequences from a file in the page cache."""
    path = recache(meters(options, 0.4e9))
    runs = {name: partial(run, sequence_epoch, path, name, 1) for name in CONTENDERS}
    show_sequences("Cached", path, medians(runs, options.repeats))


@needs("cap")
def beyond_memory(options):
    """One whole epoch of sequences from an evicted file."""
    path, limits = meters(options, 2e9), {"Loader": None, SLICES[0]: 2}
    results = {name: run(sequence_epoch, path, name, most, cap=options.cap) for name, most in limits.items()}
    show_sequences("Evicted", path, results)


def simulated(folder, count, hours, width, seed):
    """Meters whose rhythm and level change along the file: the worst case for a shuffle by blocks.

    Unused columns make it many windows long with few rows to train on.
    """
    random, level = np.random.default_rng(seed), np.linspace(-1, 1, count)
    heat = np.zeros((hours, count))
    for hour, push in enumerate(random.normal(0, 0.3, heat.shape)):
        heat[hour] = 0.95 * heat[hour - 1] + push
    phase = np.arange(hours)[:, None] * (0.5 + 0.3 * level) + random.uniform(0, 7, count)
    load = level + np.sin(phase) * (1 + 0.5 * np.tanh(np.roll(heat, 6, 0))) + random.normal(0, 0.2, heat.shape)
    table = np.stack(np.broadcast_arrays(load, heat, level, np.arange(count)), -1).swapaxes(0, 1).reshape(-1, 4)

    def fill(piece, numbers):
        piece[:, :4] = table[numbers]

    names = [*SIGNALS, "meter", *(f"unused{at}" for at in range(width - 4))]
    return written(folder / f"simulated-{count}x{hours}x{width}-{seed}.npy", len(table), width, fill, columns=names)


def forecast_error(path, test_path, shuffle, seed):
    train = SequenceDataset(path, 32, horizon=4, groups="meter", target="load", features=SIGNALS)
    batches = Loader(train, SEQUENCES_A_BATCH, shuffle=shuffle, seed=seed)
    return error_after_an_epoch(batches, *SequenceDataset(test_path, 32, like=train)[:], seed)


def quality(options):
    """Whether overlapping sequences train as well in blocks as fully shuffled."""
    path = simulated(options.folder, 200, max(int(2000 * options.scale), 100), 700, seed=0)
    test_path = simulated(options.folder, 200, 300, 4, seed=1)
    errors = {
        shuffle: [apart(forecast_error, path, test_path, shuffle, seed) for seed in range(options.repeats)]
        for shuffle in ("full", True, False)
    }
    windows = path.stat().st_size / config().window_bytes
    show_errors(f"Test MSE of a forecaster after one epoch, {windows:.1f} windows sorted by meter", errors)


# ---- Weights

WEIGHINGS = {
    "plain": ("sorted", None),
    "by a column": ("sorted", "weight"),
    "balanced, sorted by class": ("sorted", "balanced"),
    "balanced, scattered": ("scattered", "balanced"),
}


def rare_classes(options, size):
    """It ends with a weight, and with two classes of 1%: one at the end of the file, and one all over it."""
    rows, names = int(size * options.scale) // 400, [*map(str, range(97)), "weight", "sorted", "scattered"]

    def fill(piece, numbers):
        piece[:, -2], piece[:, -1] = numbers >= 0.99 * rows, numbers * 0.6180339887 % 1 < 0.01

    return written(options.folder / f"classes-{rows}.npy", rows, len(names), fill, columns=names)


def weighted_epoch(path, target, weights, is_cold):
    shares = []

    def make_loader():
        return Loader(MatrixDataset(path, target=target, features=slice(-3)), BATCH_SIZE, shuffle=True, weights=weights)

    figures = timed_epoch(path, make_loader, lambda x, y: shares.append(float(y.mean())), None, is_cold)
    assert abs(np.mean(shares) - (0.5 if weights == "balanced" else 0.01)) < 0.05
    return figures | {"first": shares[0]}


def weights(options):
    """Weighted epochs from a cached file, and with --cap from an evicted one."""
    for cap in [(), options.cap] if options.cap else [()]:
        path = rare_classes(options, 4e9) if cap else recache(rare_classes(options, 1e9))
        runs = {name: partial(run, weighted_epoch, path, *given, cap=cap) for name, given in WEIGHINGS.items()}
        results = medians(runs, 1 if cap else options.repeats)
        columns = {
            "M rows/s": millions("rate"),
            "against plain": against(results["plain"], "rate"),
            "rare in batch 1": "{first:.1%}",
        }
        show(
            f"{'Evicted' if cap else 'Cached'}, {path.stat().st_size / 1e9:.2g} GB",
            results,
            columns | SHARED_COLUMNS,
        )


CASES = cached, beyond_memory, quality, weights
