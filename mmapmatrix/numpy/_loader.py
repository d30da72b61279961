"""`Loader`."""

import os

from mmapmatrix._load.epochs import EpochLoader
from mmapmatrix._load.ranks import checked_rank
from mmapmatrix.numpy._dataset import MatrixDataset


class Loader(EpochLoader):
    """The batches of `mmapmatrix.torch.Loader` as NumPy arrays: the same order, and the same state.

    Args:
        dataset: A `MatrixDataset` or `SequenceDataset` of this module.
        batch_size: The items of a batch, in each process.
        shuffle: True for a shuffle that stays fast beyond memory, and "full" for data that is cached.
        seed: With the epoch, it decides the order. Each pass is the next epoch.
        weights: A column to draw the items in proportion to, with replacement, or "balanced".
        drop_last: Serve full batches only, which spares `jax.jit` a second shape.
        rank: This process, from 0, such as `jax.process_index()`.
        world_size: How many processes share the items, such as `jax.process_count()`. By default one.

    >>> from mmapmatrix.numpy import Loader, MatrixDataset
    >>> [x.shape for x, y in Loader(MatrixDataset("homes.npy", target="price"), 3, shuffle=True)]
    [(3, 3), (1, 3)]
    """

    _dataset_class = MatrixDataset

    def _find_rank(self) -> tuple[int, int]:
        rank, world_size = self._given_rank, self._given_world_size
        if rank is not None and world_size is not None:
            return checked_rank(rank, world_size)
        if rank or world_size not in (None, 1):
            raise ValueError("give both rank and world_size, as mmapmatrix.numpy has no process group to ask")
        if world_size is None and int(os.environ.get("WORLD_SIZE") or 1) > 1:
            raise RuntimeError(
                f"WORLD_SIZE is {os.environ['WORLD_SIZE']}, and every process would see all rows; give rank and "
                "world_size, or world_size=1 if that is meant"
            )
        return 0, 1
