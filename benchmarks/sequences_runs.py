"""One measurement for sequences.py, in a process of its own. It prints its result as JSON."""

import json
import os
import resource
import sys
import time

import numpy as np
import torch
from reporting import evict
from sequences_files import CYCLE, METER_ROWS, SIGNALS
from torch.utils.data import DataLoader, Dataset, RandomSampler

import mmapmatrix as mm
from mmapmatrix.torch import Loader, MatrixDataset, SequenceDataset

LENGTH, HORIZON, SEQUENCES_A_BATCH, ROWS_A_BATCH = 96, 24, 256, 1024
EACH_METER = METER_ROWS - LENGTH - HORIZON + 1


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
    "Loader, standardized": lambda path: Loader(
        ours(path, standardize=True), SEQUENCES_A_BATCH, shuffle=True
    ),
    "DataLoader over SequenceDataset": lambda path: stock_loader(ours(path), 0),
    "DataLoader over memmap slices": lambda path: stock_loader(MemmapSlices(path), 0),
    "the same, a worker a core": lambda path: stock_loader(MemmapSlices(path), len(os.sched_getaffinity(0))),
}


def timed(path, make_loader, look_at, seconds, is_cold):
    """The rate from the first batch on if `seconds` cut the epoch short, and otherwise that of all of it."""

    def disk_bytes():
        return resource.getrusage(resource.RUSAGE_SELF).ru_inblock * 512

    began = time.perf_counter()
    loader = make_loader()
    setup = time.perf_counter() - began
    if is_cold:
        evict(path)  # again, since the set-up's scan has left some of it cached
    served, first, read, start = 0, None, disk_bytes(), time.perf_counter()
    for step, (x, y) in enumerate(loader):
        served += y.shape[0]
        if step % 256 == 0:
            look_at(x.numpy(), y.numpy())
        first = first or (time.perf_counter(), served)
        if seconds and time.perf_counter() - first[0] > seconds:
            rate = (served - first[1]) / (time.perf_counter() - first[0])
            break
    else:
        rate = served / (time.perf_counter() - start)
        assert served == len(loader.dataset)
    read = (disk_bytes() - read) / os.path.getsize(path)
    return {"rate": rate, "part": served / len(loader.dataset), "read": read, "setup": setup}


def sequence_epoch(contender, path, seconds, is_cold=False):
    def check(x, y):
        assert x.shape[1:] == (LENGTH, 20)
        if "standardized" not in contender:
            assert (np.diff(np.hstack([x[:, :, 0], y])) % CYCLE == 1).all()

    return timed(path, lambda: CONTENDERS[contender](path), check, seconds, is_cold)


def weighted_epoch(path, target, weights, is_cold=False):
    shares = []

    def make_loader():
        dataset = MatrixDataset(path, target=target, features=slice(-3))
        return Loader(dataset, ROWS_A_BATCH, shuffle=True, weights=weights)

    result = timed(path, make_loader, lambda x, y: shares.append(float(y.mean())), None, is_cold)
    assert abs(np.mean(shares) - (0.5 if weights == "balanced" else 0.01)) < 0.05
    return {**result, "first": shares[0]}


def trained_errors(path, test_path, shuffle, seeds):
    """The test error of a forecaster after one epoch."""
    torch.set_num_threads(1)
    train = SequenceDataset(path, 32, horizon=4, groups="meter", target="load", features=SIGNALS)
    test_x, test_y = SequenceDataset(test_path, 32, like=train)[:]
    errors = []
    for seed in range(seeds):
        torch.manual_seed(seed)
        layers = torch.nn.Linear(96, 64), torch.nn.ReLU(), torch.nn.Linear(64, 64), torch.nn.ReLU()
        model = torch.nn.Sequential(torch.nn.Flatten(), *layers, torch.nn.Linear(64, 4))
        loader = Loader(train, SEQUENCES_A_BATCH, shuffle=shuffle, seed=seed)
        optimizer = torch.optim.Adam(model.parameters(), 3e-3, fused=True)
        schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, len(loader))
        for x, y in loader:
            optimizer.zero_grad()
            torch.nn.functional.mse_loss(model(x), y).backward()
            optimizer.step()
            schedule.step()
        errors.append(torch.nn.functional.mse_loss(model(test_x), test_y).item())
    return errors


if __name__ == "__main__":
    measure = {each.__name__: each for each in (sequence_epoch, weighted_epoch, trained_errors)}[sys.argv[1]]
    print(json.dumps(measure(**json.loads(sys.argv[2]))))
