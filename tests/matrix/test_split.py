import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from mmapmatrix._store.rows import RowRange
from mmapmatrix._view.splits import split_rows
from tests.matrices import write_matrix


@pytest.fixture(scope="module")
def matrix(tmp_path_factory):
    return write_matrix(tmp_path_factory.mktemp("split") / "m.npy", np.arange(2006).reshape(-1, 2) // 2)


def parts_of(total, *fractions, seed=0):
    parts = split_rows(RowRange(range(total)), fractions, seed, True)
    return [part.between(0, len(part)) for part in parts]


@given(st.integers(0, 3000), st.lists(st.integers(0, 500), min_size=1, max_size=7).filter(any), st.integers())
def test_parts_are_disjoint_complete_and_in_order(total, weights, seed):
    fractions = np.array(weights) / sum(weights)
    parts = parts_of(total, *fractions, seed=seed)
    assert_array_equal(np.sort(np.concatenate(parts)), np.arange(total))
    for part, fraction in zip(parts, fractions, strict=True):
        assert abs(len(part) - total * fraction) <= 1
        assert (np.diff(part) > 0).all()


def test_a_seed_gives_the_same_split_in_every_release():
    assert parts_of(100, 0.9, 0.1)[1].tolist() == [29, 34, 35, 37, 48, 58, 64, 66, 85, 95]


@pytest.mark.parametrize("fraction", [0.005, 0.1, 0.5])
def test_every_row_has_the_same_chance(fraction):
    seeds = 2000
    picks = np.concatenate([parts_of(200, fraction, 1 - fraction, seed=seed)[0] for seed in range(seeds)])
    scores = (np.bincount(picks, minlength=200) - seeds * fraction) / np.sqrt(seeds * fraction * (1 - fraction))
    assert 0.8 < scores.std() < 1.2


def test_a_period_in_the_data_does_not_line_up_with_a_small_part():
    phases = parts_of(1_000_000, 0.001, 0.999)[0] % 1000
    assert np.bincount(phases // 100).min() > 60


def test_a_trillion_rows_take_no_memory():
    train, valid = split_rows(RowRange(range(10**12)), (0.9, 0.1), 0, True)
    last = np.concatenate([part.between(len(part) - 200, len(part)) for part in (train, valid)])
    assert_array_equal(np.sort(last)[-200:], np.arange(10**12 - 200, 10**12))
    assert len(pickle.dumps(train)) < 300


def test_splits_are_views_like_any_other(matrix):
    train, valid = matrix.select(slice(3, None), ["1"]).split(0.8, 0.2, seed=1)
    assert (train.shape, valid.columns) == ((800, 1), ("1",))
    assert sorted([*train["1"], *valid["1"]]) == list(range(3, 1003))
    assert_array_equal(train[[700, 2, 2]], train[:][[700, 2, 2]])
    assert_array_equal(pickle.loads(pickle.dumps(valid))[::-1], valid[:][::-1])
    assert sorted(np.concatenate([part["1"] for part in train.split(0.5, 0.5)])) == list(train["1"])
    assert list(matrix.split(0.5, 0.5, seed=1)[0]["0"]) != list(matrix.split(0.5, 0.5, seed=2)[0]["0"])


def test_a_split_by_position(matrix):
    past, future = matrix.split(0.75, 0.25, random=False)
    assert (list(past["0"]), list(future["0"])) == (list(range(752)), list(range(752, 1003)))


@pytest.mark.parametrize("fractions", [(0.8,), (80, 20), (1.5, -0.5), (float("nan"), 1), (), ([0.5, 0.5],)])
def test_bad_fractions_are_refused(matrix, fractions):
    with pytest.raises((TypeError, ValueError), match=r"split\(0.9, 0.1\)"):
        matrix.split(*fractions)


@pytest.mark.parametrize("count", [1, 7, 1200])
def test_shard(matrix, count):
    shards = [matrix.shard(count, index) for index in range(count)]
    assert_array_equal(np.concatenate([shard[:] for shard in shards]), matrix[:])
    assert max(map(len, shards)) - min(map(len, shards)) <= 1


def test_shards(matrix):
    shards = list(matrix.shards(size=500))
    assert [len(shard) for shard in shards] == [500, 500, 3]
    assert_array_equal(np.concatenate([shard[:] for shard in shards]), matrix[:])


def test_bad_shards_are_refused(matrix):
    with pytest.raises(IndexError, match="from 0 to 3"):
        matrix.shard(4, 4)
    with pytest.raises(ValueError, match="count is at least 1"):
        matrix.shard(0, 0)
    with pytest.raises(ValueError, match="size is at least 1"):
        matrix.shards(size=0)
