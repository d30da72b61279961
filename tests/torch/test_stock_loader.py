"""`MatrixDataset` and `BucketSampler` in torch's own `DataLoader`."""

import numpy as np
import pytest
import torch
from torch.utils.data import (
    ConcatDataset,
    DataLoader,
    DistributedSampler,
    StackDataset,
    Subset,
    default_collate,
)

from mmapmatrix.torch import BucketSampler, MatrixDataset
from tests.matrices import write_matrix


def ids(loader):
    served = []
    for x, y in loader:
        assert torch.equal(x, torch.stack([2 * y, -y], dim=1))
        served += y.int().tolist()
    return served


def test_a_batch_is_gathered_once_and_never_split(numbered):
    made = []
    dataset = MatrixDataset(numbered, target="id", transform=lambda batch: made.append(batch) or batch)
    batches = list(DataLoader(Subset(dataset, range(1000)), 100, shuffle=True))
    assert len(made) == 10
    assert all(batch[0] is whole[0] for batch, whole in zip(batches, made, strict=True))


@pytest.mark.slow
@pytest.mark.parametrize("context", ["fork", "spawn", "forkserver"])
def test_workers(dataset, context):
    workers = 2 if context == "fork" else 1  # a fresh process takes seconds to import torch
    loader = DataLoader(
        dataset,
        64,
        shuffle=True,
        num_workers=workers,
        multiprocessing_context=context,
        persistent_workers=True,
    )
    first, second = ids(loader), ids(loader)
    assert first != second
    assert sorted(first) == sorted(second) == list(range(1003))


def test_wrappers(dataset):
    assert ids(DataLoader(Subset(dataset, [9, 3, 4]), 2)) == [9, 3, 4]
    assert ids(DataLoader(ConcatDataset([dataset, dataset]), 500)) == 2 * list(range(1003))
    assert ids(first for first, _ in DataLoader(StackDataset(dataset, dataset), 500)) == list(range(1003))
    assert ids(DataLoader(dataset, None, sampler=[[1, 2], [7]])) == [1, 2, 7]
    sampler = DistributedSampler(dataset, num_replicas=2, rank=0, shuffle=False)
    assert ids(DataLoader(dataset, 64, sampler=sampler)) == list(range(0, 1003, 2))


def test_x_and_y_of_one_shape_are_not_stacked(numbered):
    x, y = next(iter(DataLoader(MatrixDataset(numbered, features=["id"], target=["minus"]), 2)))
    assert (x.tolist(), y.tolist()) == ([[0], [1]], [[0], [-1]])


def sorting(samples):
    samples.sort(key=lambda sample: -sample[1])
    return default_collate(samples)


@pytest.mark.parametrize(
    ("collate", "expected"),
    [
        (lambda samples: [torch.stack(field) for field in zip(*samples, strict=True)], [0, 1, 2]),
        (lambda samples: default_collate([samples[at] for at in range(len(samples))]), [0, 1, 2]),
        (lambda samples: default_collate(samples[1:]), [1, 2]),
        (sorting, [2, 1, 0]),
    ],
)
def test_a_users_collate_gets_samples(dataset, collate, expected):
    assert ids(DataLoader(Subset(dataset, range(3)), 3, collate_fn=collate)) == expected


def test_samples_leave_a_worker_as_a_list(dataset):
    (samples,) = DataLoader(
        Subset(dataset, [4, 6]), 2, collate_fn=lambda it: it, num_workers=1, multiprocessing_context="fork"
    )
    assert [y.item() for _, y in samples] == [4, 6]


@pytest.mark.parametrize("collate", [None, torch.stack])
def test_no_target(numbered, collate):
    dataset = MatrixDataset(numbered)
    assert torch.equal(torch.cat(list(DataLoader(dataset, 400, collate_fn=collate))), dataset[:])


def test_a_transform_may_return_a_dict(numbered):
    dataset = MatrixDataset(numbered, transform=lambda x: {"id": x[:, 1]})
    assert next(iter(DataLoader(dataset, 3)))["id"].tolist() == [0, 1, 2]


def test_a_subclass_still_gets_single_rows(numbered):
    class Doubled(MatrixDataset):
        def __getitem__(self, row):
            return torch.cat([super().__getitem__(row)] * 2)

    assert next(iter(DataLoader(Doubled(numbered), 4))).shape == (4, 6)


@pytest.fixture
def padded(tmp_path):
    lengths = np.random.default_rng(0).geometric(1 / 12, 2003).clip(max=64)
    tokens = np.arange(64) < lengths[:, np.newaxis]
    values = np.column_stack([lengths, tokens]).astype(np.int16)
    return write_matrix(tmp_path / "m.npy", values, ["length", *(f"t{at}" for at in range(64))])


def test_buckets_save_padding(padded):
    def trim(batch):
        return batch[0][:, : batch[1].max()]

    def padding(**options):
        batches = list(DataLoader(dataset, **options))
        assert sum(x.sum() for x in batches) == padded["length"].sum()
        return sum((x == 0).sum() for x in batches)

    dataset = MatrixDataset(padded, target="length", dtype=torch.int64, transform=trim)
    plain = padding(batch_size=32, shuffle=True, generator=torch.Generator().manual_seed(0))
    assert padding(batch_sampler=BucketSampler(padded, "length", 32)) < plain / 8


@pytest.mark.parametrize(("batch_size", "buckets"), [(32, 10), (1, 1), (900, 10), (5000, 3)])
def test_buckets_serve_each_row_once_in_a_new_order(padded, batch_size, buckets):
    sampler = BucketSampler(padded, "length", batch_size, buckets=buckets)
    first, second = list(sampler), list(sampler)
    assert first != second
    assert len(first) == len(sampler)
    assert sum(len(batch) != batch_size for batch in first) <= 1
    assert sorted(row for batch in first for row in batch) == list(range(2003))
    sampler.set_epoch(0)
    assert list(sampler) == first


def test_bucket_batches_come_in_random_order(padded):
    longest = [padded[batch, "length"].max() for batch in BucketSampler(padded, "length", 8)]
    assert abs(np.corrcoef(longest, range(len(longest)))[0, 1]) < 0.25


def test_a_missing_length_is_refused(tmp_path):
    with pytest.raises(ValueError, match="row 1 has no length"):
        BucketSampler(write_matrix(tmp_path / "m.npy", [[1.0], [np.nan]]), 0, 4)
