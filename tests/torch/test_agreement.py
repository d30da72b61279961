"""Ranks that share an order: `BucketSampler`, and the check that all have the same seed."""

import numpy as np
import pytest
import torch

from mmapmatrix._load import tensors
from mmapmatrix.torch import BucketSampler, Loader, MatrixDataset


@pytest.fixture
def become(monkeypatch):
    """Makes this process one of two ranks, whose group has a store in memory."""
    store, shuffles = torch.distributed.HashStore(), [{}, {}]
    monkeypatch.setattr(torch.distributed.distributed_c10d, "_get_default_store", lambda: store)

    def become(rank):
        monkeypatch.setattr(tensors, "_shuffles", shuffles[rank])
        for name, value in {"is_initialized": True, "get_rank": rank, "get_world_size": 2}.items():
            monkeypatch.setattr(torch.distributed, name, lambda value=value: value)

    return become


SHUFFLES = {
    "loader": lambda m, seed: [
        y for _, ys in Loader(MatrixDataset(m, target=1), 99, shuffle=True, seed=seed) for y in ys
    ],
    "buckets": lambda m, seed: [row for rows in BucketSampler(m, "id", 99, seed=seed) for row in rows],
}


@pytest.mark.parametrize("serve", SHUFFLES.values(), ids=SHUFFLES)
def test_ranks_with_different_seeds_are_an_error(numbered, become, serve):
    become(0)
    first = [serve(numbered, seed) for seed in (1, 2, 1, 3)]
    become(1)
    for seed, rows in zip((1, 2, 1), first, strict=False):
        assert sorted(map(int, rows + serve(numbered, seed))) == list(range(1003))
    with pytest.raises(ValueError, match="this rank has seed=4 and another has seed=3"):
        serve(numbered, 4)


def test_ranks_with_different_splits_are_an_error(numbered, become):
    become(0)
    SHUFFLES["loader"](numbered.split(0.9, 0.1, seed=0)[0], 0)
    become(1)
    dataset = MatrixDataset(numbered.split(0.9, 0.1, seed=1)[0])
    with pytest.raises(ValueError, match="another rank has other rows"):
        list(Loader(dataset, 99, shuffle=True))
    assert sum(map(len, Loader(dataset, 99, shuffle=True, seed=5, world_size=1))) == len(dataset)


@pytest.mark.parametrize(("world_size", "batch_size"), [(2, 167), (3, 10), (7, 2), (5, 2000)])
def test_buckets_are_shared_in_equal_steps(numbered, world_size, batch_size):
    samplers = [BucketSampler(numbered, "id", batch_size, rank=at, world_size=world_size) for at in range(world_size)]
    steps = list(zip(*samplers, strict=True))
    assert (
        len(steps)
        == len(samplers[0])
        == len(Loader(MatrixDataset(numbered), batch_size, rank=0, world_size=world_size))
    )
    assert sorted(row for step in steps for batch in step for row in batch) == list(range(1003))
    assert all(0 < len(batch) <= batch_size for step in steps for batch in step)
    bucket_rows = -(-len(steps) // 10) * world_size * batch_size
    assert max(np.ptp(np.concatenate(step)) for step in steps) < bucket_rows


def test_buckets_are_not_sharded_twice_under_accelerate(numbered, become, monkeypatch):
    from accelerate import state

    become(1)
    monkeypatch.setattr(state, "is_initialized", lambda: True)
    with pytest.raises(ValueError, match="world_size=1 if its DataLoader is prepared"):
        list(BucketSampler(numbered, "id", 100))
    assert [len(list(BucketSampler(numbered, "id", 100, world_size=size))) for size in (1, 2)] == [11, 6]
