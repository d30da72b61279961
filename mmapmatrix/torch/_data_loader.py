"""`Loader`."""

from collections.abc import Iterator
from typing import Any

import torch

from mmapmatrix._load.epochs import EpochLoader
from mmapmatrix._order.orders import Shuffle
from mmapmatrix.torch._dataset import MatrixDataset
from mmapmatrix.torch._device import checked_device, on_device
from mmapmatrix.torch._ranks import find_rank


class Loader(EpochLoader):
    """Batches of a `MatrixDataset`, prefetched on threads, with every row once an epoch across all ranks.

    Each pass is the next epoch, unless `set_epoch` says otherwise or the last pass took only one batch.

    Args:
        dataset: A `MatrixDataset`, or a `SequenceDataset`, whose sequences then stand for the rows.
        batch_size: The rows of a batch, on each rank.
        shuffle: True permutes blocks of the file and then the rows within large windows of them, which
            stays fast beyond memory. "full" permutes all rows at once, for data that is cached.
        seed: With the epoch, it decides the order.
        weights: Draw `len(dataset)` rows an epoch with replacement, always shuffled: in proportion to this
            column, or with "balanced", equally often from each of the target's classes.
        drop_last: Serve full batches only.
        rank: This process, from 0. By default that of `torch.distributed`, once it has a process group.
        world_size: How many processes share the rows, by the same default. 1 serves all rows here.
        device: Where to put the batches: the tensors in their tuples, lists, mappings and dataclasses,
            and whatever has a `to` method.

    >>> from mmapmatrix.torch import Loader, MatrixDataset
    >>> loader = Loader(MatrixDataset("homes.npy", target="price"), 3, shuffle=True)
    >>> [tuple(x.shape) for x, y in loader]
    [(3, 3), (1, 3)]
    """

    _dataset_class = MatrixDataset
    prefetch_factor = None
    """Only for Accelerate's `skip_first_batches`, whose own default a `DataLoader` with no workers refuses."""

    def __init__(
        self,
        dataset: MatrixDataset,
        batch_size: int,
        *,
        shuffle: Shuffle = False,
        seed: int = 0,
        weights: str | int | None = None,
        drop_last: bool = False,
        rank: int | None = None,
        world_size: int | None = None,
        device: torch.device | str | int | None = None,
    ) -> None:
        super().__init__(
            dataset,
            batch_size,
            shuffle=shuffle,
            seed=seed,
            weights=weights,
            drop_last=drop_last,
            rank=rank,
            world_size=world_size,
        )
        self._device = None if device is None else checked_device(device)

    def _find_rank(self) -> tuple[int, int]:
        return find_rank(self._given_rank, self._given_world_size)

    def _deliver(self, batches: Iterator[Any]) -> Iterator[Any]:
        return batches if self._device is None else on_device(batches, self._device)
