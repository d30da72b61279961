import numpy as np
import pytest
from numpy.testing import assert_array_equal

from mmapmatrix._base.permutations import derive_key, permuted
from mmapmatrix._native.kernels import Permutation


def shuffled(size, seed):
    return permuted(Permutation(size, derive_key("test", seed)), 0, size)


def test_every_size_is_a_permutation(kernel):
    for size in [*range(600), 1023, 1024, 1025, 65_536, 131_071, 131_072]:
        assert_array_equal(np.sort(shuffled(size, size)), np.arange(size))


@pytest.mark.parametrize("size", [5, 1000, 2**32 + 7, 2**60])
def test_any_part_is_computed_alone_and_can_be_undone(size, kernel):
    permutation, start = Permutation(size, 7), max(size - 300, 2)
    values = permuted(permutation, start, size).tolist()
    assert [permutation.position_of(value) for value in values] == list(range(start, size))
    with pytest.raises(ValueError, match="out of range"):
        permuted(permutation, start, size + 1)


def deviation(counts):
    """How many standard deviations the chi-squared of uniform `counts` is from its mean."""
    freedom = counts.size - 1
    return abs(((counts - counts.mean()) ** 2).sum() / counts.mean() - freedom) / np.sqrt(2 * freedom)


def test_all_orders_of_a_few_rows_are_equally_likely():
    _, counts = np.unique([shuffled(4, seed) for seed in range(6000)], axis=0, return_counts=True)
    assert len(counts) == 24
    assert deviation(counts) < 4


@pytest.mark.parametrize("lag", [1, 2, 512, 1024])
def test_neighbours_are_independent(lag):
    cells = shuffled(670_000, 0) * 64 // 670_000
    assert deviation(np.bincount(cells[:-lag] * 64 + cells[lag:])) < 4
