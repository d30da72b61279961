"""Views of views as rows and sequences, weighted, on several ranks and resumed, against NumPy."""

import pickle
import random

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from torch.utils.data import DataLoader

import mmapmatrix.torch
from mmapmatrix._base import configured
from mmapmatrix.numpy import Loader, MatrixDataset, SequenceDataset
from tests.arrays.serving import beyond_memory, rows_of, run_ranks
from tests.seams import steps
from tests.seams.meters import first_rows_of_sequences, numbers_of, stored_readings

pytestmark = pytest.mark.filterwarnings("ignore:.*(across those gaps|missing values|too short)")

LENGTH, HORIZON = 5, 2
NUMBERS, CODES = ["degrees", "shape.1", "volts", "shape.0", "load"], ["site", "state"]
OPTIONS = {
    "features": ["degrees", "site", "shape.1", "volts", "state", "shape.0", "load"],
    "target": "id",
    "sample_weight": "trust",
    "standardize": True,
    "fill_missing": "mean",
    "split_categorical": True,
    "with_rows": True,
}


def expected_fields(both):
    """The numbers, codes, targets and weights of each row."""
    frame, categories = both.frame, both.matrix.categories
    numbers = frame[NUMBERS].to_numpy(float)
    numbers = np.nan_to_num((numbers - np.nanmean(numbers, axis=0)) / np.nanstd(numbers, axis=0))
    codes = numbers_of(frame, CODES, categories)
    codes = np.where(np.isnan(codes), [len(categories[name]) for name in CODES], codes)
    return numbers, codes, frame["id"].to_numpy(), frame["trust"].to_numpy()


def check_batches(batches, both, x_steps=0, y_steps=0):
    numbers, codes, targets, weights = expected_fields(both)
    for (x, coded), y, weight, rows in batches:
        x_rows, y_rows = np.add.outer(np.asarray(rows), x_steps), np.add.outer(np.asarray(rows), y_steps)
        assert_allclose(x, numbers[x_rows], atol=1e-6)
        assert_array_equal(coded, codes[x_rows])
        assert_array_equal(y, targets[y_rows])
        assert_array_equal(weight, weights[y_rows])


def check_sequences(batches, both):
    check_batches(batches, both, np.arange(LENGTH), LENGTH + np.arange(HORIZON))


def interrupted_epoch(dataset, **options):
    """Two ranks take three steps, and three ranks of new processes the rest. Gives all their batches."""
    before, state = run_ranks(dataset, 2, 8, steps=3, **options)
    after, _ = run_ranks(pickle.loads(pickle.dumps(dataset)), 3, 11, state, **options)
    unbroken, _ = run_ranks(dataset, 2, 8, **options)
    assert sorted(rows_of(before + after)) == sorted(rows_of(unbroken))
    return [batch for rank in before + after for batch in rank]


@pytest.fixture(params=["cached", "beyond memory"])
def memory(request, monkeypatch):
    if request.param == "cached":
        yield
        return
    with beyond_memory(300, 6000), configured(free_memory=10**8), pytest.MonkeyPatch.context() as patch:
        patch.setattr("mmapmatrix._load.paging.can_stay_mapped", lambda store: False)
        yield


@pytest.mark.parametrize("number", steps.chains(1, 8))
def test_rows(stored, memory, number, request, tmp_path):
    others = [*steps.KEEPING_SERIES, *steps.SAVING, steps.scramble, steps.split]
    both = steps.after(steps.random_steps(request.node.name, others), stored, tmp_path)
    dataset = MatrixDataset(both.matrix, **OPTIONS)
    batches = interrupted_epoch(dataset, shuffle=True)
    check_batches(batches, both)
    assert sorted(rows_of([batches])) == list(range(len(both.frame)))

    batches = interrupted_epoch(dataset, weights="trust")
    check_batches(batches, both)
    drawn = both.frame["trust"].to_numpy()[rows_of([batches])]
    assert len(drawn) == len(both.frame)
    assert drawn.min() == 1
    assert 0.7 < (drawn == 5).mean() < 0.95


@pytest.mark.slow
@pytest.mark.parametrize("number", steps.chains(1, 8))
def test_sequences(stored, memory, number, request, tmp_path):
    chosen = steps.random_steps(request.node.name, [*steps.KEEPING_SERIES, *steps.SAVING])
    both, stride = steps.after(chosen, stored, tmp_path), random.Random(request.node.name).choice([1, 3])
    dataset = SequenceDataset(
        both.matrix, LENGTH, horizon=HORIZON, stride=stride, groups="meter", max_gap=False, **OPTIONS
    )
    firsts = first_rows_of_sequences(both.frame, LENGTH + HORIZON, stride)
    batches = interrupted_epoch(dataset, shuffle=True)
    check_sequences(batches, both)
    assert sorted(rows_of([batches])) == firsts

    batches = interrupted_epoch(dataset, weights="trust")
    check_sequences(batches, both)
    assert len(rows_of([batches])) == len(firsts)
    assert set(rows_of([batches])) <= {row for row in firsts if both.frame["trust"].iloc[row + LENGTH]}


@pytest.mark.slow
@pytest.mark.parametrize(("stored", "saving"), [("gzip", []), ("parts", [steps.save_in_parts])], indirect=["stored"])
def test_expanded_joined_filtered_sorted_windowed_weighted_and_resumed(stored, saving, memory, tmp_path):
    """The random chains above may each leave a step out. This has them all, with a join on each side of the sort."""
    before = [steps.join_stored_owners, steps.filter_by_time, steps.scramble]
    afterwards = [steps.join_weather, steps.filter_by_values]
    both = steps.after([*before, steps.sort_into_hdf5, *saving, *afterwards], stored, tmp_path)
    dataset = SequenceDataset(both.matrix, LENGTH, horizon=HORIZON, groups="meter", **OPTIONS)
    firsts = first_rows_of_sequences(both.frame, LENGTH + HORIZON, 1)
    batches = interrupted_epoch(dataset, weights="trust")
    check_sequences(batches, both)
    assert len(rows_of([batches])) == len(firsts)
    assert set(rows_of([batches])) <= {row for row in firsts if both.frame["trust"].iloc[row + LENGTH]}


@pytest.mark.slow
def test_spawned_workers_serve_the_draws_of_a_rank(tmp_path, tmp_path_factory):
    stored = stored_readings(tmp_path_factory.mktemp("meters"), "mixed parts")
    chosen = [steps.join_stored_owners, steps.filter_by_values, steps.join_joined_weather, steps.walk_forward]
    both = steps.after(chosen, stored, tmp_path)
    shape = {"length": LENGTH, "horizon": HORIZON, "groups": "meter"}
    order = {"weights": "stress", "rank": 1, "world_size": 2}
    dataset = mmapmatrix.torch.SequenceDataset(both.matrix, **shape, **OPTIONS)
    sampler = mmapmatrix.torch.Loader(dataset, 16, **order).batch_sampler
    batches = list(DataLoader(dataset, batch_sampler=sampler, num_workers=1, multiprocessing_context="spawn"))
    check_sequences(batches, both)
    twin = Loader(SequenceDataset(both.matrix, **shape, **OPTIONS), 16, **order)
    assert rows_of([batches]) == rows_of([twin])
