"""The merge tree of `reduce`, and that no result depends on the number of threads."""

import numpy as np
import pytest

from mmapmatrix._base import configured, machine
from mmapmatrix._view.reduce import merged_in_tree
from mmapmatrix.regress import ElasticNetRegressor, LinearRegressor
from tests.matrices import write_matrix


@pytest.mark.parametrize("count", [1, 2, 31, 32, 33, 1024, 1025, 40_000])
def test_the_tree_keeps_the_order_and_stays_shallow(count):
    def merge(earlier, later):
        assert earlier[1] == later[0]
        return earlier[0], later[1], 1 + max(earlier[2], later[2])

    start, stop, depth = merged_in_tree(((at, at + 1, 0) for at in range(count)), merge)
    assert (start, stop) == (0, count)
    assert depth < 4 * 32


def test_every_digit_is_the_same_on_any_number_of_cores(tmp_path):
    values = np.random.default_rng(0).normal(size=(30_000, 5)) * [1e-3, 1, 1e6, 7, 3] + 1e3
    values[::17, 1] = np.nan
    whole = write_matrix(tmp_path / "m.npy", values)

    def results(cores):
        with configured(cores=cores, scan_bytes=10_000, fit_batch_cells=2000):
            view = whole.select(slice(1, None))
            ridge = LinearRegressor(1.0).fit(view, target=4, cv=3)
            lasso = ElasticNetRegressor(0.01).fit(view, target=4)
            found = view.sum(axis=0), view.stats.std, view.quantile(0.3), ridge.coef_, ridge.mse_path_, lasso.coef_
            return [array.tobytes() for array in found], ridge.score(view), repr(view.profile())

    assert results(1) == results(2) == results(7)


def test_threads_follow_the_cores_the_tasks_and_the_memory():
    with configured(cores=64, free_memory=4 << 30):
        assert machine.threads_for() == 64
        assert machine.threads_for(tasks=5) == 5
        assert machine.threads_for(bytes_each=100 << 20) == 10  # in a quarter of the memory
        assert machine.threads_for(bytes_each=10 << 30) == 1
