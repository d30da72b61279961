"""Shuffled (x, y) batches of 1,024 float32 rows, beside the peers.

Every run is a fresh process, and is timed from before its file is opened. A slow contender is stopped early, and the
rest of its epoch is reckoned at that rate; the table says so. A peer tries each of its settings, and keeps the best.
"""

import importlib.util
import mmap
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np

import mmapmatrix as mm
from benchmarks.loaders import BATCH_SIZE, BY_BLOCKS, CONTENDERS, QUICK, epochs, loader, write_copy
from benchmarks.runner import (
    EXACT_IN_FLOAT32,
    WARM_ALLOCATOR,
    against,
    apart,
    chosen,
    evict,
    measure,
    medians,
    megabytes,
    needs,
    read_through,
    recache,
    show,
    show_errors,
    show_times,
    sparse,
    written,
)
from mmapmatrix._base import config

OURS, SPLIT = "Loader", "Loader, 90% split"
FAR_BEHIND = 0.25  # of our rate
INFORMATIVE = 16


def numbered(options, size, columns, suffix="npy", **settings):
    """Random rows that end with their number and start with its negative, so that a batch can be checked."""

    def fill(piece, numbers):
        piece[:, -1] = numbers % EXACT_IN_FLOAT32
        piece[:, 0] = -piece[:, -1]

    rows = int(size * options.scale) // (4 * columns)
    return written(options.folder / f"numbered-{rows}x{columns}.{suffix}", rows, columns, fill, **settings)


def rows_served(name, path):
    return len(mm.open(path).split(0.9, 0.1)[0] if name == SPLIT else mm.open(path))


def python_with(module, options):
    if importlib.util.find_spec(module):
        return sys.executable
    program = f"import importlib.util, sys; sys.exit(not importlib.util.find_spec({module!r}))"
    return next((python for python in options.pythons if not subprocess.run([python, "-c", program]).returncode), None)


def entries(contenders, npy, where, options):
    """For each contender that is installed, the arguments of `epochs` for each of its settings."""
    found = {}
    for name, contender in ({OURS: CONTENDERS[OURS]} | chosen(contenders, options)).items():
        if not (python := python_with(contender.module, options)):
            print(f"{name} is left out, as {contender.module} is not installed")
            continue
        path = npy.with_suffix(f".{contender.module}") if contender.write else npy
        if getattr(contender, where) and not path.exists():
            apart(write_copy, name, npy, path, python=python)
        shared = {"contender": name, "path": path, "rows": rows_served(name, npy), "python": python}
        shared |= {"columns": mm.open(npy).shape[1]} if name in BY_BLOCKS else {}
        found[name] = [(shared, settings) for settings in getattr(contender, where)]
    if options.release:
        found["Loader of the release"] = [(found[OURS][0][0] | {"python": options.release}, {})]
    return found


def contest(found, run, repeats):
    """A first round checks the rows, and finds each contender's best settings. One that is far behind runs no more."""
    best = {}
    for name, tries in found.items():
        for shared, settings in tries:
            attempt = partial(run, environment=WARM_ALLOCATOR, **shared, **settings)
            try:
                figures = attempt(check=True)
            except subprocess.CalledProcessError as error:  # as when it is killed for its memory
                if name not in BY_BLOCKS:
                    raise
                print(f"{name} failed with {settings}: status {error.returncode}")
                continue
            if name not in best or figures["rate"] > best[name][2]["rate"]:
                best[name] = (
                    name + "".join(f", {key}={value}" for key, value in settings.items()),
                    attempt,
                    figures,
                )
    least = FAR_BEHIND * best[OURS][2]["rate"]
    close = {title: attempt for title, attempt, figures in best.values() if figures["rate"] > least}
    return {title: figures for title, _, figures in best.values()} | medians(close, repeats)


def millions(figure):
    return lambda figures: f"{figures[figure] / 1e6:.3g}"


def show_rates(title, results, more):
    columns = {
        "M rows/s": millions("rate"),
        "against Loader": against(results[OURS], "rate"),
        "epoch timed": "{part:.2%}",
    }
    show(title, results, columns | more)


def cached(options):
    """Files in the page cache, for a second each. The slow contenders run at one width."""

    def run(check=False, **arguments):
        (recache if check else read_through)(arguments["path"])  # each time, since some hosts drop idle pages
        return apart(epochs, least=1, most=1, check=check, **arguments)

    for columns in (29, 100, 1000):
        found = entries(CONTENDERS if columns == 100 else QUICK, numbered(options, 1e9, columns), "cached", options)
        title = f"Cached, {options.scale:g} GB, {columns:,} columns"
        show_rates(title, contest(found, run, options.repeats), {"first epoch": millions("first")})


@needs("cap")
def beyond_memory(options):
    """An evicted file that is larger than the memory which --cap allows."""

    def run(**arguments):
        most = None if arguments["contender"] in (OURS, SPLIT) else 3
        return apart(epochs, cap=options.cap, most=most, cold=True, **arguments)

    npy = numbered(options, 4e9, 100)
    results = contest(entries(CONTENDERS, npy, "beyond", options), run, options.repeats)
    results |= medians({"32 direct reads of 64 KiB at once": partial(random_blocks, npy)}, options.repeats)
    more = {"disk read / file": "{read:.2f}", "private MB": megabytes("added")}
    show_rates(f"Evicted, {4 * options.scale:g} GB, 100 columns, under the cap", results, more)


def random_blocks(path):
    """What the disk can do: 32 threads that read each 64 KiB block once, directly and in random order."""
    size, descriptor = os.path.getsize(path), os.open(evict(path), os.O_RDONLY | os.O_DIRECT)
    shares = np.array_split(np.random.default_rng(0).permutation(np.arange(0, size, 64 << 10)), 32)

    def read_all(share):
        buffer = mmap.mmap(-1, 64 << 10)
        return sum(os.preadv(descriptor, [buffer], offset) for offset in share.tolist())

    with ThreadPoolExecutor(32) as pool:
        total, figures = measure(lambda: sum(pool.map(read_all, shares)))
    os.close(descriptor)
    assert total == size
    return figures | {
        "rate": len(mm.open(path)) / figures["seconds"],
        "part": 1,
        "read": figures["read"] / size,
    }


def compressed(options):
    """Gzip HDF5: how often a chunk is inflated, and how much is held."""
    path = numbered(options, 1e9, 100, "gzip.h5", compression="gzip")
    runs = {name: partial(apart, counted_epoch, name, path, cap=options.cap) for name in (OURS, SPLIT)}
    columns = {
        "M rows/s": millions("rate"),
        "inflations / chunk": "{inflations:.3f}",
        "windows held": "{windows:.2f}",
    }
    show(f"Gzip HDF5, {options.scale:g} GB inflated", medians(runs, options.repeats), columns)


def counted_epoch(name, path):
    from mmapmatrix._store.hdf5 import DecodedStore

    decoded, decode = [], DecodedStore.decode
    DecodedStore.decode = lambda store, chunk: decoded.append(chunk) or decode(store, chunk)
    figures = epochs(name, path, rows_served(name, path))
    return figures | {
        "inflations": len(decoded) / len(set(decoded)),
        "windows": figures["added"] / config().window_bytes,
    }


def first_batch(options):
    """How soon a sparse terabyte gives a batch, and in how much memory beyond the imports'."""
    path = options.folder / "sparse.npy"

    def run(split):
        return apart(first_batch_here, sparse(path, 1e12 * options.scale, 100), split, cap=options.cap)

    results = medians({OURS: partial(run, False), SPLIT: partial(run, True)}, options.repeats)
    path.unlink()
    show_times(f"The first batch of a sparse {options.scale:g} TB", results, **{"private MB": megabytes("added")})


def first_batch_here(path, split):
    make_batches = loader(path, split)
    (_, (_, y)), figures = measure(lambda: (batches := iter(make_batches()), next(batches)), watch_memory=True)
    assert len(y) == BATCH_SIZE
    return figures


def regression_rows(count, seed):
    """Features, and a noisy nonlinear target."""
    random = np.random.default_rng(seed)
    x = random.standard_normal((count, INFORMATIVE), np.float32)
    y = np.sin(2 * x[:, 0]) + x[:, 1] * x[:, 2] + np.abs(x[:, 3]) + 0.3 * x[:, 4:].sum(axis=1)
    return x, y + 0.3 * random.standard_normal(count, np.float32)


def quality(options):
    """A model trained on a file sorted by its target, which is the worst case for a shuffle by blocks."""
    rows = int(2e9 * options.scale) // (4 * 256)  # unused columns make it many windows long with few rows to train on
    x, y = regression_rows(rows, seed=0)
    order = np.argsort(y)

    def fill(piece, numbers):
        piece[:, :INFORMATIVE], piece[:, -1] = x[order[numbers]], y[order[numbers]]

    path = written(options.folder / f"sorted-{rows}.npy", rows, 256, fill)
    errors = {
        shuffle: [apart(trained_error, path, shuffle, seed) for seed in range(options.repeats)]
        for shuffle in ("full", True, False)
    }
    show_errors(
        f"Test MSE after one epoch, {path.stat().st_size / config().window_bytes:.1f} windows sorted by target",
        errors,
    )


def trained_error(path, shuffle, seed):
    from mmapmatrix.torch import Loader, MatrixDataset

    batches = Loader(MatrixDataset(path, target=-1, features=slice(INFORMATIVE)), 512, shuffle=shuffle, seed=seed)
    return error_after_an_epoch(batches, *regression_rows(200_000, seed=1), seed)


def error_after_an_epoch(batches, test_x, test_y, seed):
    """The test MSE of a small MLP."""
    import torch
    from torch import nn

    torch.manual_seed(seed)
    torch.set_num_threads(1)
    test_x, test_y = torch.as_tensor(test_x), torch.as_tensor(test_y)
    hidden = nn.Linear(test_x[0].numel(), 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU()
    model = nn.Sequential(nn.Flatten(), *hidden, nn.Linear(64, test_y[0].numel()))
    optimizer = torch.optim.Adam(model.parameters(), 3e-3, fused=True)
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, len(batches))
    for x, y in batches:
        optimizer.zero_grad()
        nn.functional.mse_loss(model(x).view_as(y), y).backward()
        optimizer.step()
        schedule.step()
    return nn.functional.mse_loss(model(test_x).view_as(test_y), test_y).item()


CASES = cached, beyond_memory, compressed, first_batch, quality
