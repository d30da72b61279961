"""The loaders that were built for data beyond memory, each at the settings that suit it best.

Nothing here imports mmapmatrix, so a peer may live in another environment. With a row as its sample, each would
be many times as slow, so a sample is a block of rows. The rows of some blocks are then mixed and cut into batches.
They mix far fewer than `Loader` does, which is quicker and shuffles less well.

Each contender takes a path and one of its settings, does what is not to be timed, and returns the function that is.
"""

import os
import shutil
from contextlib import closing
from functools import partial
from typing import Any, NamedTuple

import numpy as np

BATCH_SIZE = 1024
BLOCK_BYTES = 64 << 10
LARGEST_ID = 1 << 24  # rows carry their numbers, which float32 holds exactly up to here
os.environ |= {"LITDATA_DISABLE_VERSION_CHECK": "1", "TQDM_DISABLE": "1"}


class Epochs:
    """A generator function as something to go through many times."""

    def __init__(self, epoch):
        self._epoch = epoch

    def __iter__(self):
        return iter(self._epoch())


def mapped(path):
    return np.asarray(np.load(path, mmap_mode="r"))  # a plain array is quicker to index than np.memmap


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
    loader = Loader(path, blocks, os_cache=os_cache, seed=0, **options)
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
        dataset = StreamingDataset(path, item_loader=items, shuffle=True, drop_last=False)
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
        return Epochs(
            lambda: ((rows[:, :-1], rows[:, -1]) for all in loader for rows in all.split(BATCH_SIZE))
        )

    return batches


def write_zarr(npy, out):
    import zarr

    rows = mapped(npy)
    chunks = block_rows(rows.shape[1]), rows.shape[1]
    shards = 1024 * chunks[0], chunks[1]
    array = zarr.create_array(
        out, shape=rows.shape, dtype="f4", chunks=chunks, shards=shards, compressors=None
    )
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


class Peer(NamedTuple):
    module: str
    contender: Any
    cached: list[dict[str, Any]]
    """The settings to try on a cached file."""
    beyond: list[dict[str, Any]]
    write: Any = None
    """Makes its own format of a .npy, unless it reads that."""


def each(name, values, **others):
    return [{name: value, **others} for value in values]


PEERS = {
    "FFCV": Peer(
        "ffcv",
        ffcv,
        each("os_cache", [True], blocks=64),
        each("blocks", [32, 64], os_cache=False),
        write_ffcv,
    ),
    "litdata": Peer(
        "litdata", litdata, each("workers", [0], blocks=64), each("workers", [0, 2], blocks=64), write_litdata
    ),
    "scDataset": Peer(
        "scdataset",
        scdataset,
        each("workers", [0, 2], kibibytes=64),
        each("workers", [0, 2], kibibytes=2048),
    ),
    "annbatch": Peer(
        "annbatch", annbatch, each("kibibytes", [64]), each("kibibytes", [64, 1024]), write_zarr
    ),
    "grain": Peer("grain", grain, each("threads", [2], blocks=64), each("threads", [8, 32], blocks=64)),
}


def write_copy(name, npy, out):
    unfinished = f"{out}.unfinished"
    shutil.rmtree(unfinished, ignore_errors=True)
    PEERS[name].write(npy, unfinished)
    os.rename(unfinished, out)
    return {}


def contender(name, columns, settings):
    return partial(PEERS[name].contender, columns=columns, **settings)
