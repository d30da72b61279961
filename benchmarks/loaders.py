"""The contenders of loading.py, which give shuffled (x, y) batches from a file whose last column is y.

Each takes a path and any settings, does what is not to be timed, and returns the function that is. That opens the file
and gives the batches, as something that can be gone through again. A peer may live in an environment that has neither
mmapmatrix nor torch, so the contenders do their own imports.
"""

import os
import shutil
import time
import warnings
from contextlib import closing
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from benchmarks.runner import EXACT_IN_FLOAT32, evict, files_in, measure

BATCH_SIZE = 1024
BLOCK_BYTES = 64 << 10
os.environ |= {"LITDATA_DISABLE_VERSION_CHECK": "1", "TQDM_DISABLE": "1"}


# ---- Timing and checking an epoch


def epochs(contender, path, rows, *, least=0, most=None, check=False, cold=False, **settings):
    """Whole epochs for `least` seconds. A first one that outlasts `most` is cut short, and the rest reckoned."""
    make_batches = CONTENDERS[contender].prepare(path, **settings)
    if cold:
        evict(path)

    def first_epoch():
        return (batches := make_batches()), *one_epoch(batches, rows, most)

    (batches, part, rest), figures = measure(first_epoch, watch_memory=not least)
    seconds = [figures["seconds"] + rest]
    while part == 1 and sum(seconds) < least:
        seconds.append(measure(partial(one_epoch, batches, rows, None))[1]["seconds"])
    if check:
        check_epoch(batches, rows, is_scaled="standardized" in contender, most=most)
    read = figures["read"] / sum(map(os.path.getsize, files_in(path))) / part
    return figures | {
        "rate": len(seconds) * rows / sum(seconds),
        "first": rows / seconds[0],
        "part": part,
        "read": read,
    }


def one_epoch(batches, rows, most, look_at=None):
    """The part that was served within `most` seconds of the first batch, and the seconds that the rest would take."""
    served, first = 0, None
    for step, (x, y) in enumerate(batches):
        served, now = served + y.shape[0], time.perf_counter()
        first = first or (now, served)
        if look_at and step % 256 == 0:
            look_at(np.asarray(x), np.asarray(y))
        if most and now - first[0] > most and served < rows:
            return served / rows, (now - first[0]) * (rows - served) / (served - first[1])
    assert rows - BATCH_SIZE < served <= rows, f"{served:,} rows of {rows:,}"  # peers drop the last block
    return 1, 0


def check_epoch(batches, rows, is_scaled, most):
    counts, served, first = np.zeros(min(rows * 2, EXACT_IN_FLOAT32), np.uint8), 0, None
    for batch in batches:
        x, y = map(np.asarray, batch)
        assert x.dtype == y.dtype == np.float32
        assert is_scaled or np.array_equal(x[:, 0], -y)
        counts[y.astype(np.intp)] += 1
        served, first = served + len(y), first or time.perf_counter()
        if most and time.perf_counter() - first > min(most, 1):
            break
    assert rows > EXACT_IN_FLOAT32 or np.count_nonzero(counts) == served, "a row came twice"


# ---- Ours, and what people write by hand


class Epochs:
    """A generator function as something to go through many times."""

    def __init__(self, epoch):
        self._epoch = epoch

    def __iter__(self):
        return iter(self._epoch())


def mapped(path):
    return np.asarray(np.load(path, mmap_mode="r"))  # a plain array is quicker to index than np.memmap


class Rows:
    """The usual dataset over an array. It serves a row, or a batch for a list of rows."""

    def __init__(self, array, torch):
        self.array, self.as_tensor = array, torch.from_numpy

    def __len__(self):
        return len(self.array)

    def __getitem__(self, key):
        values = self.as_tensor(self.array[key] if isinstance(key, list) else np.array(self.array[key]))
        return values[..., :-1], values[..., -1]


def mapped_tensor(path, torch):
    with warnings.catch_warnings(action="ignore"):  # that it is read-only
        return torch.from_numpy(mapped(path))


def shuffled_batches(dataset, data):
    return data.DataLoader(
        dataset, None, sampler=data.BatchSampler(data.RandomSampler(dataset), BATCH_SIZE, drop_last=False)
    )


def loader(path, split=False, standardize=False):
    import mmapmatrix as mm
    from mmapmatrix.torch import Loader, MatrixDataset

    def batches():
        matrix = mm.open(path).split(0.9, 0.1)[0] if split else mm.open(path)
        return Loader(MatrixDataset(matrix, target=-1, standardize=standardize), BATCH_SIZE, shuffle=True)

    return batches


def stock_loader(path):
    from torch.utils.data import DataLoader

    from mmapmatrix.torch import MatrixDataset

    return lambda: DataLoader(MatrixDataset(path, target=-1), BATCH_SIZE, shuffle=True)


def memmap_rows(path):
    import torch

    return lambda: torch.utils.data.DataLoader(Rows(mapped(path), torch), BATCH_SIZE, shuffle=True)


def memmap_batches(path):
    import torch

    return lambda: shuffled_batches(Rows(mapped(path), torch), torch.utils.data)


def index_select(path):
    import torch

    indices = torch.randperm(len(mapped(path))).split(BATCH_SIZE)

    def epoch(table):
        for rows in indices:
            batch = torch.index_select(table, 0, rows)
            yield batch[:, :-1], batch[:, -1]

    return lambda: Epochs(partial(epoch, mapped_tensor(path, torch)))


def write_hdf5(npy, out):
    import mmapmatrix as mm

    mm.convert(npy, f"{out}.h5")
    os.rename(f"{out}.h5", out)


def h5py_rows(path):
    import h5py
    import torch

    # With a chunk cache, a random row would cost its whole chunk.
    return lambda: torch.utils.data.DataLoader(
        Rows(h5py.File(path, rdcc_nbytes=0)["data"], torch), BATCH_SIZE, shuffle=True
    )


def write_arrow(npy, out):
    """The Arrow stream that Hugging Face datasets maps, with x as one fixed-size column."""
    import pyarrow as pa

    table = mapped(npy)
    schema = pa.schema({"x": pa.list_(pa.float32(), table.shape[1] - 1), "y": pa.float32()})
    with pa.ipc.new_stream(str(out), schema) as writer:
        for rows in np.array_split(table, table.nbytes // (32 << 20) + 1):
            x = pa.FixedSizeListArray.from_arrays(rows[:, :-1].ravel(), table.shape[1] - 1)
            writer.write_batch(pa.record_batch([x, pa.array(rows[:, -1].copy())], schema=schema))


def hugging_face(path):
    import datasets
    from torch.utils import data

    def batches():
        dataset = datasets.Dataset.from_file(str(path)).with_format("numpy")
        return Epochs(lambda: ((batch["x"], batch["y"]) for batch in shuffled_batches(dataset, data)))

    return batches


def tensordict(path):
    import torch
    from tensordict import TensorDict

    def epoch(table):
        data = TensorDict({"x": table[:, :-1], "y": table[:, -1]}, batch_size=[len(table)])
        for rows in torch.randperm(len(table)).split(BATCH_SIZE):
            batch = data[rows]
            yield batch["x"], batch["y"]

    return lambda: Epochs(partial(epoch, mapped_tensor(path, torch)))


# ---- The loaders that were built for data beyond memory
#
# With a row as its sample, each would be many times as slow, so a sample is a block of rows. The rows of some blocks
# are then mixed and cut into batches. They mix far fewer than `Loader` does, which is quicker and shuffles less well.


def block_rows(columns):
    """A multiple of 16, so that groups of blocks make whole batches."""
    return max(BLOCK_BYTES // (4 * columns) // 16, 1) * 16


def whole_blocks(npy):
    """All but the last few rows."""
    rows = mapped(npy)
    size = block_rows(rows.shape[1])
    return rows[: len(rows) // size * size].reshape(-1, size, rows.shape[1])


def mixed(groups, columns):
    """Batches of each group of blocks."""
    random = np.random.default_rng(0)
    for group in groups:
        rows = np.asarray(group).reshape(-1, columns)
        order = random.permutation(len(rows))
        for start in range(0, len(rows), BATCH_SIZE):
            batch = rows.take(order[start : start + BATCH_SIZE], 0)
            yield batch[:, :-1], batch[:, -1]


def write_ffcv(npy, out):
    from ffcv.fields import NDArrayField
    from ffcv.writer import DatasetWriter

    blocks = whole_blocks(npy)
    fields = {"rows": NDArrayField(blocks.dtype, blocks.shape[1:])}
    DatasetWriter(str(out), fields, page_size=2 << 20, num_workers=1).from_indexed_dataset(blocks[:, None])


def ffcv(path, columns, os_cache, blocks):
    """Its quasi-random order draws from two pages of 2 MiB for each sample of a batch."""
    from ffcv.fields.decoders import NDArrayDecoder
    from ffcv.loader import Loader, OrderOption

    options = {
        "order": OrderOption.QUASI_RANDOM,
        "pipelines": {"rows": [NDArrayDecoder()]},
        "drop_last": False,
    }
    loader = Loader(str(path), blocks, os_cache=os_cache, seed=0, **options)
    # It compiles its pipeline in the first epoch, which is spared the timing and cut short.
    order = loader.traversal_order.sample_order
    loader.traversal_order.sample_order = lambda epoch: order(epoch)[:blocks]
    list(loader)
    loader.traversal_order.sample_order = order

    def epoch():
        with closing(iter(loader)) as groups:  # or its thread keeps its pages after a break
            yield from mixed((group for (group,) in groups), columns)

    return lambda: Epochs(epoch)


def write_litdata(npy, out):
    from litdata.streaming import Cache
    from litdata.streaming.item_loader import TokensLoader

    os.mkdir(out)
    cache = Cache(str(out), chunk_bytes="64MB", item_loader=TokensLoader())
    for number, block in enumerate(whole_blocks(npy)):
        cache[number] = block.ravel()
    cache.done()
    cache.merge()


def litdata(path, columns, workers, blocks):
    """Its loader for tokens, which maps its chunks, is the quickest that it has."""
    from litdata import StreamingDataLoader, StreamingDataset
    from litdata.streaming.item_loader import TokensLoader

    def batches():
        items = TokensLoader(block_rows(columns) * columns)
        dataset = StreamingDataset(str(path), item_loader=items, shuffle=True, drop_last=False)
        loader = StreamingDataLoader(dataset, batch_size=blocks, num_workers=workers)
        return Epochs(lambda: mixed(loader, columns))

    return batches


def scdataset(path, columns, workers, kibibytes):
    from scdataset import BlockShuffling, scDataset
    from torch.utils.data import DataLoader

    def batches():
        strategy = BlockShuffling(block_size=max((kibibytes << 10) // (4 * columns), 1))
        # Eight batches travel from a worker as one.
        dataset = scDataset(mapped(path), strategy, batch_size=8 * BATCH_SIZE, fetch_factor=8, seed=0)
        loader = DataLoader(dataset, batch_size=None, num_workers=workers)
        return Epochs(lambda: ((rows[:, :-1], rows[:, -1]) for all in loader for rows in all.split(BATCH_SIZE)))

    return batches


def write_zarr(npy, out):
    import zarr

    rows = mapped(npy)
    chunks = block_rows(rows.shape[1]), rows.shape[1]
    shards = 1024 * chunks[0], chunks[1]
    array = zarr.create_array(out, shape=rows.shape, dtype="f4", chunks=chunks, shards=shards, compressors=None)
    for start in range(0, len(rows), shards[0]):
        array[start : start + shards[0]] = rows[start : start + shards[0]]


def annbatch(path, columns, kibibytes):
    """Over uncompressed sharded Zarr, read by zarrs."""
    import zarr
    from annbatch import Loader

    zarr.config.set({"codec_pipeline.path": "zarrs.ZarrsCodecPipeline"})
    rows, count = block_rows(columns) * (kibibytes // 64), (32 << 10) // kibibytes

    def batches():
        loader = Loader(chunk_size=rows, preload_nchunks=count, batch_size=BATCH_SIZE, shuffle=True)
        loader.add_dataset(zarr.open_array(path, mode="r"))
        return Epochs(lambda: ((batch["X"][:, :-1], batch["X"][:, -1]) for batch in loader))

    return batches


class BlocksOfNpy:
    """A source for grain, which reads exactly the block that is asked for."""

    def __init__(self, path, rows):
        stored = np.load(path, mmap_mode="r")
        self._offset, self._size, self._count = stored.offset, rows * stored.strides[0], len(stored) // rows
        self._descriptor = os.open(path, os.O_RDONLY)
        os.posix_fadvise(self._descriptor, 0, 0, os.POSIX_FADV_RANDOM)

    def __len__(self):
        return self._count

    def __getitem__(self, block):
        return np.frombuffer(os.pread(self._descriptor, self._size, self._offset + block * self._size), "f4")


def grain(path, columns, threads, blocks):
    import grain

    def batches():
        groups = grain.MapDataset.source(BlocksOfNpy(path, block_rows(columns))).shuffle(seed=0).batch(blocks)
        ready = groups.map(lambda group: list(mixed([group], columns)))
        loader = ready.to_iter_dataset(grain.ReadOptions(threads, prefetch_buffer_size=threads))
        return Epochs(lambda: (batch for group in loader for batch in group))

    return batches


class Contender(NamedTuple):
    prepare: Any
    module: str = "mmapmatrix"
    """What must be installed."""
    write: Any = None
    """Makes the contender's own format of a .npy, unless it reads that."""
    cached: tuple[dict[str, Any], ...] = ({},)
    """The settings to try on a cached file."""
    beyond: tuple[dict[str, Any], ...] = ()
    """The settings to try beyond memory."""


def each(name, values, **others):
    return tuple({name: value, **others} for value in values)


QUICK = {
    "Loader": Contender(loader, beyond=({},)),
    "Loader, HDF5": Contender(loader, "h5py", write_hdf5),
    "index_select, indices ready": Contender(index_select),
    "memmap with a BatchSampler": Contender(memmap_batches, beyond=({},)),
}
LESSER = {
    "Loader, 90% split": Contender(partial(loader, split=True), beyond=({},)),
    "Loader, standardized": Contender(partial(loader, standardize=True)),
    "DataLoader over MatrixDataset": Contender(stock_loader),
    "memmap row by row": Contender(memmap_rows),
    "h5py row by row": Contender(h5py_rows, "h5py", write_hdf5),
    "tensordict": Contender(tensordict, "tensordict"),
    "Hugging Face datasets": Contender(hugging_face, "datasets", write_arrow),
}
BY_BLOCKS = {
    "FFCV": Contender(
        ffcv,
        "ffcv",
        write_ffcv,
        each("os_cache", [True], blocks=64),
        each("blocks", [32, 64], os_cache=False),
    ),
    "litdata": Contender(
        litdata, "litdata", write_litdata, each("workers", [0], blocks=64), each("workers", [0, 2], blocks=64)
    ),
    "scDataset": Contender(
        scdataset,
        "scdataset",
        None,
        each("workers", [0, 2], kibibytes=64),
        each("workers", [0, 2], kibibytes=2048),
    ),
    "annbatch": Contender(annbatch, "annbatch", write_zarr, each("kibibytes", [64]), each("kibibytes", [64, 1024])),
    "grain": Contender(grain, "grain", None, each("threads", [2], blocks=64), each("threads", [8, 32], blocks=64)),
}
CONTENDERS = QUICK | LESSER | BY_BLOCKS


def write_copy(name, npy, out):
    unfinished = f"{out}.unfinished"
    shutil.rmtree(unfinished, ignore_errors=True)
    CONTENDERS[name].write(npy, unfinished)
    os.rename(unfinished, out)
