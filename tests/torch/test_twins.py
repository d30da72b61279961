"""`mmapmatrix.numpy` beside `mmapmatrix.torch`, and sequences in torch's own loader."""

import inspect
import itertools
import json
import sys

import numpy as np
import pytest
import torch
from numpy.testing import assert_array_equal
from torch.utils.data import DataLoader

import mmapmatrix.numpy as for_arrays
import mmapmatrix.torch as for_tensors

DATASETS = {
    "rows": lambda module, m: module.MatrixDataset(m, target="id", standardize=True, with_rows=True),
    "sequences": lambda module, m: module.SequenceDataset(m, 5, horizon=2, target="id", sample_weight=0),
}


def assert_same_batches(arrays, tensors):
    assert len(arrays) == len(tensors) > 0
    for ours, theirs in zip(itertools.chain(*arrays), itertools.chain(*tensors), strict=True):
        assert type(ours) is np.ndarray
        assert ours.flags.writeable
        assert_array_equal(ours, theirs.numpy(), strict=True)


@pytest.mark.parametrize("kind", DATASETS)
@pytest.mark.parametrize(
    "options", [{}, {"shuffle": True, "seed": 3}, {"weights": "double", "rank": 1, "world_size": 2}]
)
def test_the_same_seed_gives_the_same_batches_and_a_state_moves(numbered, small_windows, kind, options):
    arrays, tensors = (
        module.Loader(DATASETS[kind](module, numbered), 32, **options) for module in (for_arrays, for_tensors)
    )
    assert arrays.dataset.spec == tensors.dataset.spec
    whole = list(arrays)
    assert_same_batches(whole, list(tensors))
    for giver, taker in ((arrays, tensors), (tensors, arrays)):
        giver.set_epoch(0)
        list(itertools.islice(giver, 7))
        taker.load_state_dict(json.loads(json.dumps(giver.state_dict())))
        assert_same_batches(whole[7:], [tuple(map(torch.as_tensor, batch)) for batch in taker])


@pytest.mark.parametrize("name", for_arrays.__all__)
def test_they_take_the_same_arguments(name):
    def defaults(module):
        parameters = inspect.signature(getattr(module, name)).parameters.values()
        return [
            (each.name, each.kind, each.name == "dtype" or each.default) for each in parameters if each.name != "device"
        ]

    assert defaults(for_arrays) == defaults(for_tensors)


def test_like_crosses_over_but_a_loader_does_not(numbered):
    tensors = for_tensors.MatrixDataset(numbered, target="id", standardize=True, dtype=torch.float16)
    arrays = for_arrays.MatrixDataset(numbered, like=tensors)
    assert_same_batches([arrays[5:9]], [tensors[5:9]])
    with pytest.raises(TypeError, match=r"takes the datasets of mmapmatrix\.torch"):
        for_tensors.Loader(arrays, 4)
    with pytest.raises(TypeError, match=r"takes the datasets of mmapmatrix\.numpy"):
        for_arrays.Loader(tensors, 4)


def test_an_array_dataset_checks_its_dtype_and_transforms_one_row(numbered, monkeypatch):
    for dtype in (torch.float32, complex, "text", None):
        with pytest.raises(TypeError, match="real NumPy dtype"):
            for_arrays.MatrixDataset(numbered, dtype=dtype)
    dataset = for_arrays.MatrixDataset(numbered, dtype="int16", transform=lambda x: {"sum": x.sum(axis=1)})
    assert dataset[5] == {"sum": 10}
    monkeypatch.setitem(sys.modules, "ml_dtypes", None)
    with pytest.raises(TypeError, match="pip install ml_dtypes"):
        for_arrays.MatrixDataset(numbered, like=for_tensors.MatrixDataset(numbered, dtype=torch.bfloat16))[0]


def test_an_array_loader_does_not_guess_its_rank(numbered, monkeypatch):
    dataset = for_arrays.MatrixDataset(numbered)
    with pytest.raises(ValueError, match="give both"):
        len(for_arrays.Loader(dataset, 10, world_size=2))
    with pytest.raises(ValueError, match="cannot be 2"):
        for_arrays.Loader(dataset, 10, rank=2, world_size=2)
    monkeypatch.setenv("WORLD_SIZE", "2")
    with pytest.raises(RuntimeError, match="every process would see all rows"):
        len(for_arrays.Loader(dataset, 10))
    assert len(for_arrays.Loader(dataset, 10, world_size=1)) == 101


@pytest.mark.parametrize(
    "options",
    [{}, {"num_workers": 1}, {"collate_fn": lambda items: torch.utils.data.default_collate(list(items))}],
)
def test_sequences_come_through_a_stock_loader(numbered, options):
    dataset = for_tensors.SequenceDataset(numbered, 6, horizon=2, stride=3, target="id", with_rows=True)
    x, y, rows = map(torch.cat, zip(*DataLoader(dataset, 50, shuffle=True, **options), strict=True))
    assert sorted(rows.tolist()) == list(range(0, 996, 3))
    assert_array_equal(x[:, :, 1], rows[:, None] + torch.arange(6))
    assert_array_equal(y, rows[:, None] + torch.arange(6, 8))
