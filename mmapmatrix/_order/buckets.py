"""Batches of rows that are alike in one value, such as their length."""

from collections.abc import Iterator

import numpy as np

from mmapmatrix._base import Array, Indices
from mmapmatrix._base.permutations import derive_key, permuted
from mmapmatrix._base.ranges import equal_share
from mmapmatrix._native.kernels import Permutation


def rank_rows(values: Array, seed: int) -> Indices:
    # Ties are broken at random, or a bucket could be one stretch of a sorted file.
    rows = permuted(Permutation(len(values), derive_key("ties", seed)), 0, len(values))
    return rows[np.argsort(values[rows], kind="stable")]


def bucket_batches(ranked: Indices, size: int, buckets: int, seed: int, epoch: int) -> Iterator[list[int]]:
    """Buckets hold whole batches, so that only one batch of the epoch is short."""
    steps = -(-len(ranked) // size)
    count = min(buckets, steps)
    shares = [equal_share(steps, count, bucket) for bucket in range(count)]
    bucket_of = np.repeat(np.arange(count), [len(share) for share in shares])
    for batch in permuted(Permutation(steps, derive_key("batches", seed, epoch)), 0, steps):
        share = shares[bucket_of[batch]]
        rows = ranked[share.start * size : share.stop * size]
        order = Permutation(len(rows), derive_key("bucket", seed, epoch, share.start))
        start = (int(batch) - share.start) * size
        yield rows[permuted(order, start, min(start + size, len(rows)))].tolist()
