"""`BucketSampler`."""

from collections.abc import Iterator

import numpy as np
from torch.utils.data import Sampler

from mmapmatrix._base import at_least
from mmapmatrix._base.checks import whole_number
from mmapmatrix._io.paths import Paths
from mmapmatrix._matrix.matrix import Matrix
from mmapmatrix._matrix.opening import view_of
from mmapmatrix._order.buckets import bucket_batches, rank_rows
from mmapmatrix._store.rows import is_scalar


class BucketSampler(Sampler[list[int]]):
    """A `batch_sampler` for a stock `DataLoader`: rows of similar length, in random order, each once.

    Each pass is the next epoch, unless `set_epoch` says otherwise. It keeps 8 bytes a row.

    Args:
        matrix: A `Matrix`, or whatever `mmapmatrix.open` takes.
        by: The column that the rows are ranked by.
        batch_size: The rows of a batch, which all come from one bucket.
        buckets: How many parts of about equal size the ranked rows are cut into.
        seed: With the epoch, it decides the order.

    >>> from mmapmatrix.torch import BucketSampler
    >>> sampler = BucketSampler("homes.npy", "area", 2, buckets=2)
    >>> sorted(map(sorted, sampler))
    [[0, 3], [1, 2]]
    """

    def __init__(
        self, matrix: Matrix | Paths, by: str | int, batch_size: int, *, buckets: int = 10, seed: int = 0
    ) -> None:
        self.batch_size = at_least(1, batch_size, "batch_size")
        self._buckets = at_least(1, buckets, "buckets")
        self._seed, self._epoch = whole_number(seed, "seed"), 0
        if not is_scalar(by):
            raise TypeError(
                f"by is the name or position of one column, not a {type(by).__name__}; to rank by values of "
                "your own, make them a column with matrix.join(series), and give its name"
            )
        lengths = view_of(matrix).read(columns=by)[:, 0]
        if np.isnan(lengths).any():
            raise ValueError(
                f"row {np.isnan(lengths).argmax():,} has no length; select the rows that have one"
            )
        self._ranked = rank_rows(lengths, self._seed)

    def set_epoch(self, epoch: int) -> None:
        """Make the next pass this epoch.

        Args:
            epoch: From 0.

        >>> from mmapmatrix.torch import BucketSampler
        >>> sampler = BucketSampler("homes.npy", "area", 2, buckets=2)
        >>> sampler.set_epoch(3)
        """
        self._epoch = at_least(0, epoch, "epoch")

    def __len__(self) -> int:
        return -(-len(self._ranked) // self.batch_size)

    def __iter__(self) -> Iterator[list[int]]:
        self._epoch += 1
        yield from bucket_batches(self._ranked, self.batch_size, self._buckets, self._seed, self._epoch - 1)
