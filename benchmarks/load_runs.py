"""One measurement for load.py, in a process of its own. It prints its result as JSON.

It may run where a peer is installed and mmapmatrix or torch is not, so those are imported late.
"""

import collections
import json
import mmap
import os
import resource
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import load_peers
import numpy as np
from load_peers import BATCH_SIZE, LARGEST_ID
from reporting import evict, files_in


def disk_bytes():
    return (
        sum(resource.getrusage(who).ru_inblock for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
        * 512
    )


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


def prepared(contender, path, columns=None, settings=None):
    if contender in load_peers.PEERS:
        return load_peers.contender(contender, columns, settings)(path)
    from load_contenders import CONTENDERS

    return CONTENDERS[contender](path)


def epochs(contender, path, rows, *, least=0, most=None, check=False, cold=False, **options):
    """Whole epochs for `least` seconds. A first one that outlasts `most` is cut short, and the rest reckoned."""
    make_batches = prepared(contender, path, **options)
    for file in files_in(path) if cold else ():
        evict(file)
    read, memory, start = disk_bytes(), private_bytes(), time.perf_counter()
    batches = make_batches()
    part, seconds, peak = one_epoch(batches, rows, most)
    first = elapsed = time.perf_counter() - start + seconds
    read, count = (disk_bytes() - read) / sum(map(os.path.getsize, files_in(path))) / part, 1
    while part == 1 and elapsed < least:
        one_epoch(batches, rows, None)
        elapsed, count = time.perf_counter() - start, count + 1
    if check:
        check_epoch(batches, rows, is_scaled="standardized" in contender, most=most)
    rates = {"rate": count * rows / elapsed, "first": rows / first}
    return {**rates, "part": part, "read": read, "memory": peak - memory}


def one_epoch(batches, rows, most):
    """The part that was served, the seconds that the rest would take, and the most private memory that was seen."""
    served, first, looked, peak = 0, None, 0, 0
    for _, y in batches:
        served += y.shape[0]
        now = time.perf_counter()
        first = first or (now, served)
        if now - looked > 0.05:
            looked, peak = now, max(peak, private_bytes())
        if most and now - first[0] > most and served < rows:
            return served / rows, (now - first[0]) * (rows - served) / (served - first[1]), peak
    assert rows - BATCH_SIZE < served <= rows, f"{served:,} rows of {rows:,}"  # peers drop the last block
    return 1, 0, peak


def check_epoch(batches, rows, is_scaled, most):
    counts, served, first = np.zeros(min(rows * 2, LARGEST_ID), np.uint8), 0, None
    for batch in batches:
        x, y = map(np.asarray, batch)
        assert x.dtype == y.dtype == np.float32
        assert is_scaled or np.array_equal(x[:, 0], -y)
        counts[y.astype(np.intp)] += 1
        served, first = served + len(y), first or time.perf_counter()
        if most and time.perf_counter() - first > min(most, 1):
            break
    assert rows > LARGEST_ID or np.count_nonzero(counts) == served, "a row came twice"


def random_blocks(path, rows):
    """What the disk can do: 32 threads that read each 64 KiB block once, directly and in random order."""
    size, descriptor = os.path.getsize(path), os.open(path, os.O_RDONLY | os.O_DIRECT)
    offsets = np.random.default_rng(0).permutation(np.arange(0, size, 64 << 10))

    def read_all(share):
        buffer = mmap.mmap(-1, 64 << 10)
        return sum(os.preadv(descriptor, [buffer], offset) for offset in share.tolist())

    read, start = disk_bytes(), time.perf_counter()
    with ThreadPoolExecutor(32) as pool:
        assert sum(pool.map(read_all, np.array_split(offsets, 32))) == size
    rate = rows / (time.perf_counter() - start)
    return {"rate": rate, "first": rate, "part": 1, "read": (disk_bytes() - read) / size, "memory": 0}


def inflations(contender, path, rows):
    import load_contenders  # noqa: F401  # before the memory is watched

    from mmapmatrix._store.hdf5 import DecodedStore

    decoded, decode = collections.deque(), DecodedStore.decode
    DecodedStore.decode = lambda store, chunk: decoded.append(chunk) or decode(store, chunk)
    with PeakMemory() as peak:
        result = epochs(contender, path, rows)
    return {**result, "inflations": len(decoded) / len(set(decoded)), "memory": peak.bytes}


def first_batch(contender, path):
    make_batches = prepared(contender, path)
    with PeakMemory() as peak:
        start = time.perf_counter()
        batches = iter(make_batches())
        assert len(next(batches)[1]) == BATCH_SIZE
        seconds = time.perf_counter() - start
    return {"seconds": seconds, "memory": peak.bytes}


def trained_error(path, shuffle, seed):
    """The test error of an MLP after one epoch."""
    import torch
    from load_files import INFORMATIVE, regression_rows

    from mmapmatrix.torch import Loader, MatrixDataset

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
    measures = epochs, load_peers.write_copy, random_blocks, inflations, first_batch, trained_error
    measure = {function.__name__: function for function in measures}[sys.argv[1]]
    print(json.dumps(measure(**json.loads(sys.argv[2]))), flush=True)
    os._exit(0)  # a peer that was cut short may leave threads that never end
