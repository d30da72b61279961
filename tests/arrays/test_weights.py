"""`Loader(weights=...)`."""

import contextlib
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from mmapmatrix.numpy import Loader, MatrixDataset, SequenceDataset
from tests.arrays.serving import beyond_memory, in_small_chunks, rows_of, run_ranks
from tests.matrices import write_matrix

ROWS = 3000
ROW = np.arange(ROWS)
WEIGHT = np.where((ROW > 700) & (ROW < 1200), 0, ROW % 7) * np.where(ROW < 2800, 0.25, 9)
KIND = np.repeat([-4, 7, 1], [2700, 270, 30])
NAMES = ["row", "w", "kind", "many"]
MANY = (np.sqrt(ROW) // 2).astype(int)
VALUES = np.column_stack([ROW, WEIGHT, KIND, MANY]).astype(np.float32)


@pytest.fixture(scope="module")
def stores(tmp_path_factory):
    folder = tmp_path_factory.mktemp("weights")
    gzip = in_small_chunks(folder / "m.h5", VALUES, NAMES, 800)
    return {"npy": write_matrix(folder / "m.npy", VALUES, NAMES), "gzip": gzip}


@pytest.fixture(scope="module")
def dataset(stores):
    return MatrixDataset(stores["npy"], target="kind", with_rows=True)


def counts_over(epochs, loader):
    batches = [batch for _ in range(epochs) for batch in loader]
    assert all((batch[0].reshape(len(batch[0]), -1)[:, 0] == batch[-1]).all() for batch in batches)
    return np.bincount(rows_of([batches]), minlength=ROWS)


def assert_drawn_by(weights, counts):
    """Each block's share of the draws is all but fixed, so the counts vary a little less than a multinomial's."""
    assert not counts[weights == 0].any()
    expected = weights[weights > 0] / weights.sum() * counts.sum()
    found = stats.chisquare(counts[weights > 0], expected)
    assert found.pvalue > 1e-3
    assert found.statistic > 0.8 * len(expected)
    thirds = [np.add.reduceat(each, [0, len(each) // 3, -100 % len(each)]) for each in (counts[weights > 0], expected)]
    assert stats.chisquare(*thirds).pvalue > 1e-3


@pytest.mark.parametrize(
    ("store", "shuffle", "is_small"),
    [("npy", False, 0), ("npy", True, 1), ("npy", "full", 1), ("gzip", True, 1)],
)
def test_rows_come_as_often_as_they_weigh(stores, store, shuffle, is_small, configure):
    configure(weights_at_a_time=300)
    with beyond_memory(480, 16_000) if is_small else contextlib.nullcontext([0]) as sizes:
        loader = Loader(MatrixDataset(stores[store], with_rows=True), 1000, shuffle=shuffle, weights="w")
        counts = counts_over(30, loader)
    assert counts.sum() == 30 * ROWS
    assert_drawn_by(WEIGHT, counts)
    assert shuffle == "full" or max(sizes) <= 1000


@pytest.mark.parametrize(("target", "classes"), [("kind", KIND), ("many", MANY)])
def test_balanced_gives_each_class_the_same_share(stores, target, classes, configure):
    configure(weights_at_a_time=300)
    dataset = MatrixDataset(stores["npy"], target=target, standardize_target=True, with_rows=True)
    with beyond_memory(480, 16_000):
        counts = counts_over(20, Loader(dataset, 1000, shuffle=True, weights="balanced"))
    _, places, sizes = np.unique(classes, return_inverse=True, return_counts=True)
    assert_drawn_by(1 / sizes[places], counts)


def test_a_light_block_is_drawn_from_without_bias(tmp_path):
    weights = np.repeat([1.0, 0.01, 0.03, 1.0], 10)
    dataset = MatrixDataset(write_matrix(tmp_path / "m.npy", weights[:, None]), with_rows=True)
    with beyond_memory(80, 10**6):
        loader = Loader(dataset, 40, weights=0)
        counts = np.bincount([row // 10 for _ in range(250) for _, rows in loader for row in rows])
    assert stats.chisquare(counts, weights[::10] / 2.04 * 10_000).pvalue > 1e-3


@pytest.mark.parametrize("seed", range(3))
def test_the_first_batch_of_each_rank_is_balanced_on_a_sorted_file(tmp_path, seed):
    classes = np.repeat([0, 1, 2], [190_000, 9_000, 1_000]).astype(np.int16)
    dataset = MatrixDataset(write_matrix(tmp_path / "m.npy", np.column_stack([classes, classes])), target=1)
    with beyond_memory(400, 200_000):
        batches = run_ranks(dataset, 3, 2000, steps=1, shuffle=True, seed=seed, weights="balanced")[0]
    for ((_, y),) in batches:
        assert np.abs(np.bincount(y.astype(int)) / len(y) - 1 / 3).max() < 0.04


@settings(max_examples=25)
@given(st.integers(1, 3), st.integers(1, 4), st.integers(2, 9), st.sampled_from([True, "full"]), st.booleans())
def test_an_epoch_has_the_same_draws_however_it_is_shared_and_resumed(
    stores, before, after, steps, shuffle, is_sequence
):
    view = stores["npy"].split(0.9, 0.1)[0] if not is_sequence else stores["npy"].select(slice(5, None))
    dataset = SequenceDataset(view, 3, stride=2, with_rows=True) if is_sequence else MatrixDataset(view, with_rows=True)
    options = {"shuffle": shuffle, "weights": "w", "seed": steps}
    with beyond_memory(480, 8000):
        alone, whole = run_ranks(dataset, 1, 500, **options)[0], run_ranks(dataset, before, 50, **options)[0]
        first, state = run_ranks(dataset, before, 50, steps=steps, **options)
        options["seed"] = 0
        alike, changed = (run_ranks(dataset, *ranks, state, **options)[0] for ranks in [(before, 50), (after, 70)])
    assert len(rows_of(alone)) == len(dataset)
    assert rows_of(alike) == rows_of(rank[steps:] for rank in whole)
    assert sorted(rows_of(first) + rows_of(changed)) == sorted(rows_of(alone))


@pytest.mark.parametrize(("horizon", "step"), [(0, 3), (2, 4)])
@pytest.mark.filterwarnings("ignore:a sequence takes")
def test_a_sequence_weighs_what_its_first_target_row_does(stores, horizon, step, configure):
    configure(weights_at_a_time=300)
    dataset = SequenceDataset(stores["npy"], 4, horizon=horizon, groups="many", target="kind", with_rows=True)
    with beyond_memory(480, 16_000):
        counts = counts_over(30, Loader(dataset, 1000, weights="w"))
    weights, firsts = np.zeros(ROWS), dataset[:][-1]
    weights[firsts] = WEIGHT[firsts + step]
    assert_drawn_by(weights, counts)


def test_weighted_epochs_are_a_format(dataset):
    found = []
    for weights, window_bytes in [("w", 10**6), ("w", 8000), ("balanced", 8000)]:
        with beyond_memory(480, window_bytes):
            batches, state = run_ranks(dataset, 2, 100, steps=12, shuffle=True, seed=5, weights=weights)
        rows = np.array(rows_of(batches))
        found.append((rows[:4].tolist(), int(rows @ np.arange(len(rows))), state["version"], state["data"]["weights"]))
    assert found == [
        ([2834, 2834, 2913, 2868], 7320157156, 3, "20e47a34ab63ff54"),
        ([2911, 2918, 2854, 481], 7297409257, 3, "20e47a34ab63ff54"),
        ([2859, 2888, 2855, 2971], 6883082775, 3, "8301c197e62a965c"),
    ]


def test_seeds_and_epochs_differ_and_a_copy_or_the_sampler_agrees(dataset):
    loader = Loader(dataset, 100, weights="balanced")
    copy = pickle.loads(pickle.dumps(loader))
    first, second = rows_of([loader]), rows_of([loader])
    assert sorted(first) != sorted(second)
    assert sorted(first) != sorted(rows_of([Loader(dataset, 100, weights="balanced", seed=1)]))
    assert rows_of([copy]) == first
    assert [row for batch in copy.batch_sampler for row in batch] == second


def test_a_state_is_refused_with_other_weights(dataset):
    for saved, given_now, words in [("w", "row", "with other"), ("w", None, "with"), (None, "w", "without")]:
        state = Loader(dataset, 9, shuffle=True, weights=saved).state_dict()
        with pytest.raises(ValueError, match=f"saved {words} weights"):
            Loader(dataset, 9, shuffle=True, weights=given_now).load_state_dict(state)


@pytest.mark.filterwarnings("ignore:the file has missing values")
@pytest.mark.parametrize(
    ("value", "weights", "message"),
    [
        (-2, "w", "row 2,500 has the weight -2 in column 'w'"),
        (np.nan, "w", "row 2,500 has a missing weight"),
        (np.inf, "w", "row 2,500 has the weight inf"),
        (0, "w", "add up to 0"),
        (np.nan, "balanced", "row 2,500 has a missing value in the target 'w'"),
        (0.5, "balanced", "the value 0.5 in row 2,500"),
        (1, np.ones(ROWS), "matrix.join"),
        (1, "wait", "no column is named 'wait'"),
    ],
)
def test_bad_weights_are_named(tmp_path, value, weights, message, configure):
    configure(block_bytes=480, weights_at_a_time=300)
    matrix = write_matrix(tmp_path / "m.npy", np.column_stack([ROW, np.where(ROW == 2500, value, 0)]), ["a", "w"])
    with pytest.raises((TypeError, ValueError, KeyError), match=message):
        Loader(MatrixDataset(matrix, target="w"), 8, weights=weights)


def test_balanced_needs_one_target_and_no_rows_give_no_batches(stores):
    with pytest.raises(ValueError, match="needs just one"):
        Loader(MatrixDataset(stores["npy"]), 8, weights="balanced")
    assert list(Loader(MatrixDataset(stores["npy"].select(slice(0))), 8, weights="w")) == []


def test_a_column_named_balanced_is_not_taken_for_the_keyword(tmp_path):
    matrix = write_matrix(tmp_path / "m.npy", VALUES, ["row", "balanced", "kind", "many"])
    dataset = MatrixDataset(matrix, target="kind", with_rows=True)
    with pytest.raises(ValueError, match="give its position, 1,"):
        Loader(dataset, 500, weights="balanced")
    assert WEIGHT[rows_of([list(Loader(dataset, 500, weights=1))])].all()
    without = MatrixDataset(matrix.select(exclude="balanced"), target="kind")
    assert 0.3 < (next(iter(Loader(without, ROWS, weights="balanced")))[1] == 1).mean() < 0.37
