"""Ways to get shuffled epochs of (x, y) batches from a file whose last column is y.

Each takes the path, does what is not to be timed, and returns the function that is: it opens the
file and gives the batches, as something that can be gone through again.
"""

import warnings
from functools import partial

import numpy as np
import torch
from load_peers import BATCH_SIZE, Epochs, mapped
from torch.utils.data import BatchSampler, DataLoader, Dataset, RandomSampler

import mmapmatrix as mm
from mmapmatrix.torch import Loader, MatrixDataset


class Rows(Dataset):
    """The usual dataset over an array. It serves a row, or a batch for a list of rows."""

    def __init__(self, array):
        self.array = array

    def __len__(self):
        return len(self.array)

    def __getitem__(self, key):
        values = torch.from_numpy(self.array[key] if isinstance(key, list) else np.array(self.array[key]))
        return values[..., :-1], values[..., -1]


def mapped_tensor(path):
    with warnings.catch_warnings(action="ignore"):  # that it is read-only
        return torch.from_numpy(mapped(path))


def shuffled_batches(dataset):
    return DataLoader(
        dataset, None, sampler=BatchSampler(RandomSampler(dataset), BATCH_SIZE, drop_last=False)
    )


def loader(path, split=False, standardize=False):
    def batches():
        matrix = mm.open(path).split(0.9, 0.1)[0] if split else mm.open(path)
        return Loader(MatrixDataset(matrix, target=-1, standardize=standardize), BATCH_SIZE, shuffle=True)

    return batches


def stock_loader(path):
    return lambda: DataLoader(MatrixDataset(path, target=-1), BATCH_SIZE, shuffle=True)


def memmap_rows(path):
    return lambda: DataLoader(Rows(mapped(path)), BATCH_SIZE, shuffle=True)


def memmap_batches(path):
    return lambda: shuffled_batches(Rows(mapped(path)))


def index_select(path):
    indices = torch.randperm(len(mapped(path))).split(BATCH_SIZE)

    def epoch(table):
        for rows in indices:
            batch = torch.index_select(table, 0, rows)
            yield batch[:, :-1], batch[:, -1]

    return lambda: Epochs(partial(epoch, mapped_tensor(path)))


def h5py_rows(path):
    import h5py

    # With a chunk cache, a random row would cost its whole chunk.
    return lambda: DataLoader(Rows(h5py.File(path, rdcc_nbytes=0)["data"]), BATCH_SIZE, shuffle=True)


def hugging_face(path):
    import datasets

    def batches():
        dataset = datasets.Dataset.from_file(str(path)).with_format("numpy")
        return Epochs(lambda: ((batch["x"], batch["y"]) for batch in shuffled_batches(dataset)))

    return batches


def tensordict(path):
    from tensordict import TensorDict

    def epoch(table):
        data = TensorDict({"x": table[:, :-1], "y": table[:, -1]}, batch_size=[len(table)])
        for rows in torch.randperm(len(table)).split(BATCH_SIZE):
            batch = data[rows]
            yield batch["x"], batch["y"]

    return lambda: Epochs(partial(epoch, mapped_tensor(path)))


CONTENDERS = {
    "Loader": loader,
    "Loader, 90% split": partial(loader, split=True),
    "Loader, standardized": partial(loader, standardize=True),
    "DataLoader over MatrixDataset": stock_loader,
    "index_select, indices ready": index_select,
    "memmap with a BatchSampler": memmap_batches,
    "tensordict": tensordict,
    "memmap row by row": memmap_rows,
    "Hugging Face datasets": hugging_face,
    "h5py row by row": h5py_rows,
}
