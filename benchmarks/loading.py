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
from benchmarks.loaders import BATCH_SIZE, BY_BLOCKS, CONTENDERS, QUICK, Epochs, epochs, loader, one_epoch, write_copy
from benchmarks.runner import (
    CORES,
    EXACT_IN_FLOAT32,
    WARM_ALLOCATOR,
    against,
    apart,
    chosen,
    evict,
    measure,
    median_times,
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
from mmapmatrix._base import config, configured

OURS, SPLIT = "Loader", "Loader, 90% split"
FAR_BEHIND = 0.25  # of our rate
INFORMATIVE = 16
GPU_BATCH = 8192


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
        results = contest(found, run, options.repeats)
        more = {"first epoch": millions("first"), "against Loader's": against(results[OURS], "first")}
        show_rates(title, results, more)


def rates_here(epoch_of, rows, repeats):
    """The rows a second of functions that each serve an epoch in this process, after one that is not timed."""
    for epoch in epoch_of.values():
        epoch()
    return {name: each | {"rate": rows / each["seconds"]} for name, each in median_times(epoch_of, repeats).items()}


def nan_check(options):
    """The share of a cached epoch that goes into refusing NaN and infinities. The aim is under 5%."""
    from mmapmatrix.torch import Loader, MatrixDataset

    def epoch(path, **arguments):
        batches = Loader(MatrixDataset(path, target=-1, **arguments), BATCH_SIZE, shuffle=True)
        return partial(one_epoch, batches, len(batches.dataset), None)

    results = {}
    for columns, standardize in ((29, False), (100, False), (100, True), (1000, False)):
        path = read_through(numbered(options, 1e9, columns))
        epoch_of = {fill: epoch(path, standardize=standardize, fill_missing=fill) for fill in (None, "keep")}
        checked, kept = rates_here(epoch_of, len(mm.open(path)), 3 * options.repeats).values()
        shares = {figure: 1 - kept[figure] / checked[figure] for figure in ("seconds", "cpu")}
        results[f"{columns:,} columns{', standardized' * standardize}"] = checked | shares
    columns = {"M rows/s": millions("rate"), "share of time": "{seconds:.1%}", "share of CPU": "{cpu:.1%}"}
    show('The check for NaN, against fill_missing="keep"', results, columns)


def cores(options):
    """A cached epoch at 100 columns, gathered by more and more of the cores."""
    from mmapmatrix.torch import Loader, MatrixDataset

    dataset = MatrixDataset(read_through(numbered(options, 1e9, 100)), target=-1)
    counts = sorted({min(1 << power, len(CORES)) for power in range(len(CORES).bit_length() + 1)})

    def epoch(batches, count):
        with configured(cores=count):
            one_epoch(batches, len(dataset), None)

    for shuffle in (True, False):
        epoch_of = {str(count): partial(epoch, Loader(dataset, GPU_BATCH, shuffle=shuffle), count) for count in counts}
        results = rates_here(epoch_of, len(dataset), options.repeats)
        columns = {"M rows/s": millions("rate"), "against one": against(results["1"], "rate")}
        show(f"Cores, with shuffle={shuffle} and batches of {GPU_BATCH:,}", results, columns)


def gpu(options):
    """100 columns on their way to a GPU, in batches of 8,192. It needs a CUDA device.

    The aims are half the rate of bare pinned copies, and training at 90% of its speed with the table on the card.
    """
    import torch
    from torch import nn

    from mmapmatrix.torch import Loader, MatrixDataset

    if not torch.cuda.is_available():
        print("\nloading.gpu is left out, as torch finds no CUDA device")
        return
    path, device = read_through(numbered(options, 4e9, 100)), torch.device("cuda")
    dataset = MatrixDataset(path, target=-1)
    rows, row_bytes = len(dataset), 4 * 100
    all_x, all_y = (field.to(device) for field in dataset[:])
    pinned = torch.zeros(4 * GPU_BATCH * row_bytes, dtype=torch.uint8).pin_memory()

    def pinned_copies():
        landing = torch.empty_like(pinned, device=device)
        for start in range(0, rows * row_bytes, len(pinned)):
            size = min(rows * row_bytes - start, len(pinned))
            landing[:size].copy_(pinned[:size], non_blocking=True)
        torch.cuda.synchronize()

    def from_the_card():
        for picked in torch.randperm(rows, device=device).split(GPU_BATCH):
            yield all_x[picked], all_y[picked]

    def one_by_one():
        for batch in on_cpu:
            yield [field.pin_memory().to(device, non_blocking=True) for field in batch]

    on_cpu, on_gpu = (Loader(dataset, GPU_BATCH, shuffle=True, device=each) for each in (None, device))
    for batch, expected in zip(on_gpu, on_cpu, strict=True):
        assert all(torch.equal(ours.cpu(), theirs) for ours, theirs in zip(batch, expected, strict=True))
    sources = {"the table on the card": Epochs(from_the_card), OURS: on_gpu, "a copy a tensor": Epochs(one_by_one)}

    model = nn.Sequential(nn.Linear(99, 256), nn.ReLU(), nn.Linear(256, 256), nn.ReLU(), nn.Linear(256, 1)).to(device)
    optimizer = torch.optim.AdamW(model.parameters(), fused=True)

    def train(x, y):
        optimizer.zero_grad()
        nn.functional.mse_loss(model(x)[:, 0], y).backward()
        optimizer.step()

    def epoch(batches, step):
        for x, y in batches:
            step(x, y)
        torch.cuda.synchronize()

    for title, step, limit in (
        ("Batches alone", lambda x, y: None, {"bare pinned copies": pinned_copies}),
        ("Training two layers of 256", train, {}),
    ):
        epoch_of = limit | {name: partial(epoch, batches, step) for name, batches in sources.items()}
        results = rates_here(epoch_of, rows, options.repeats)
        columns = {
            "M rows/s": millions("rate"),
            "GB/s": lambda figures: f"{figures['rate'] * row_bytes / 1e9:.1f}",
            "against the first": against(next(iter(results.values())), "rate"),
        }
        show(f"{title}, on {torch.cuda.get_device_name()}", results, columns)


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


CASES = cached, nan_check, cores, gpu, beyond_memory, compressed, first_batch, quality
