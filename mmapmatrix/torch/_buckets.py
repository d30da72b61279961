"""`BucketSampler`."""

import operator
import os
from collections.abc import Iterator

import numpy as np
from torch.utils.data import Sampler

from mmapmatrix._matrix.keys import is_scalar
from mmapmatrix._matrix.matrix import Matrix
from mmapmatrix._native.kernels import Permutation
from mmapmatrix._order.blocks import permuted
from mmapmatrix._order.keys import derive_key
from mmapmatrix._order.shares import equal_share
from mmapmatrix.torch._arguments import at_least
from mmapmatrix.torch._dataset import as_matrix


class BucketSampler(Sampler[list[int]]):
    """A `batch_sampler` for a stock `DataLoader`: rows of similar length, in random order, each once.

    Rows are ranked by the column `by` and cut into `buckets` of about equal size. A batch is drawn from
    one bucket. Each pass is the next epoch, unless `set_epoch` says otherwise. It keeps 8 bytes a row.
    """

    def __init__(
        self,
        matrix: Matrix | str | os.PathLike[str],
        by: str | int,
        batch_size: int,
        *,
        buckets: int = 10,
        seed: int = 0,
    ) -> None:
        self.batch_size = at_least(1, batch_size, "batch_size")
        self._buckets = at_least(1, buckets, "buckets")
        self._seed, self._epoch = operator.index(seed), 0
        if not is_scalar(by):
            raise TypeError(f"by is the name or position of one column, not {by!r}")
        lengths = as_matrix(matrix)[:, by]
        if np.isnan(lengths).any():
            raise ValueError(
                f"row {np.isnan(lengths).argmax():,} has no length; select the rows that have one"
            )
        # Ties are broken at random, or a bucket could be one stretch of a sorted file.
        rows = permuted(Permutation(len(lengths), derive_key("ties", seed)), 0, len(lengths))
        self._ranked = rows[np.argsort(lengths[rows], kind="stable")]

    def set_epoch(self, epoch: int) -> None:
        """Make the next pass this epoch."""
        self._epoch = at_least(0, epoch, "epoch")

    def __len__(self) -> int:
        return -(-len(self._ranked) // self.batch_size)

    def __iter__(self) -> Iterator[list[int]]:
        epoch, size, count = self._epoch, self.batch_size, min(self._buckets, len(self))
        self._epoch += 1
        # Buckets hold whole batches, so that only one batch of the epoch is short.
        shares = [equal_share(len(self), count, bucket) for bucket in range(count)]
        bucket_of = np.repeat(np.arange(count), [len(share) for share in shares])
        for batch in permuted(Permutation(len(self), derive_key("batches", self._seed, epoch)), 0, len(self)):
            share = shares[bucket_of[batch]]
            rows = self._ranked[share.start * size : share.stop * size]
            order = Permutation(len(rows), derive_key("bucket", self._seed, epoch, share.start))
            start = (int(batch) - share.start) * size
            yield rows[permuted(order, start, min(start + size, len(rows)))].tolist()
