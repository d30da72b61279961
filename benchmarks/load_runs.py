"""One measurement for load.py, in a process of its own. It prints its result as JSON."""

import collections
import json
import os
import resource
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch
from load_contenders import BATCH_SIZE, CONTENDERS
from load_files import INFORMATIVE, LARGEST_ID, regression_rows

from mmapmatrix._store.formats.hdf5 import DecodedStore
from mmapmatrix.torch import Loader, MatrixDataset


def disk_bytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_inblock * 512


def private_bytes():
    with open("/proc/self/status") as status:
        return int(status.read().split("RssAnon:")[1].split()[0]) * 1024


class PeakMemory:
    """The most private memory taken inside a `with` block, beyond what there was before it."""

    def __enter__(self):
        self.bytes, self._before, self._done = 0, private_bytes(), threading.Event()
        self._thread = threading.Thread(target=self._watch)
        self._thread.start()
        return self

    def __exit__(self, *exception):
        self._done.set()
        self._thread.join()

    def _watch(self):
        is_last = False
        while not is_last:
            is_last = self._done.wait(0.005)
            self.bytes = max(self.bytes, private_bytes() - self._before)


def epoch(contender, path, rows, seconds, check):
    """An epoch that outlasts `seconds` is cut short, and the rest of it reckoned at the rate so far."""
    make_batches = CONTENDERS[contender](path)
    counts = np.zeros(LARGEST_ID if check else 0, np.uint8)
    served, first, read, start = 0, None, disk_bytes(), time.perf_counter()
    for x, y in make_batches():
        served += y.shape[0]
        if check:
            assert x.dtype == y.dtype == torch.float32
            assert "standardized" in contender or np.array_equal(x.numpy()[:, 0], -y.numpy())
            counts[y.numpy().astype(np.intp)] += 1
        now = time.perf_counter()
        first = first or now
        if seconds and now - first > seconds and served < rows:
            elapsed = first - start + (now - first) * (rows - BATCH_SIZE) / (served - BATCH_SIZE)
            break
    else:
        elapsed = time.perf_counter() - start
        assert served == rows, f"{served:,} rows of {rows:,}"
    assert not check or rows > LARGEST_ID or np.count_nonzero(counts) == served, "a row came twice"
    return {
        "rate": rows / elapsed,
        "part": served / rows,
        "read": (disk_bytes() - read) / os.path.getsize(path),
    }


def random_blocks(path, rows):
    """What the disk can do: 8 threads that read each 64 KiB block once, in random order."""
    size, descriptor = os.path.getsize(path), os.open(path, os.O_RDONLY)
    os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_RANDOM)
    offsets = np.random.default_rng(0).permutation(np.arange(0, size, 64 << 10))

    def read_all(share):
        buffer = bytearray(64 << 10)
        return sum(os.preadv(descriptor, [buffer], offset) for offset in share.tolist())

    read, start = disk_bytes(), time.perf_counter()
    with ThreadPoolExecutor(8) as pool:
        assert sum(pool.map(read_all, np.array_split(offsets, 8))) == size
    return {"rate": rows / (time.perf_counter() - start), "part": 1, "read": (disk_bytes() - read) / size}


def inflations(contender, path, rows):
    decoded, decode = collections.deque(), DecodedStore.decode
    DecodedStore.decode = lambda store, chunk: decoded.append(chunk) or decode(store, chunk)
    with PeakMemory() as peak:
        result = epoch(contender, path, rows, None, check=False)
    return {**result, "inflations": len(decoded) / len(set(decoded)), "memory": peak.bytes}


def first_batch(contender, path):
    with PeakMemory() as peak:
        start = time.perf_counter()
        batches = iter(CONTENDERS[contender](path)())
        assert len(next(batches)[1]) == BATCH_SIZE
        seconds = time.perf_counter() - start
    return {"seconds": seconds, "memory": peak.bytes}


def trained_error(path, shuffle, seed):
    """The test error of an MLP after one epoch."""
    torch.manual_seed(seed)
    torch.set_num_threads(1)
    layers = torch.nn.Linear(INFORMATIVE, 64), torch.nn.ReLU(), torch.nn.Linear(64, 64), torch.nn.ReLU()
    model = torch.nn.Sequential(*layers, torch.nn.Linear(64, 1), torch.nn.Flatten(0))
    batches = Loader(
        MatrixDataset(path, target=-1, features=slice(INFORMATIVE)), 512, shuffle=shuffle, seed=seed
    )
    optimizer = torch.optim.Adam(model.parameters(), 3e-3, fused=True)
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, len(batches))
    for x, y in batches:
        optimizer.zero_grad()
        torch.nn.functional.mse_loss(model(x), y).backward()
        optimizer.step()
        schedule.step()
    x, y = map(torch.from_numpy, regression_rows(200_000, seed=1))
    return {"error": torch.nn.functional.mse_loss(model(x), y).item()}


if __name__ == "__main__":
    measures = epoch, random_blocks, inflations, first_batch, trained_error
    measure = {function.__name__: function for function in measures}[sys.argv[1]]
    print(json.dumps(measure(**json.loads(sys.argv[2]))))
