"""A loader's state tells one joined matrix from another."""

import pickle

import numpy as np
import pandas as pd
import pytest

from mmapmatrix.numpy import Loader, MatrixDataset
from tests.matrices import write_matrix

ROW = np.arange(3000)


def loader_of(path, left_out=100, changed=77, unweighted=200, on_labels=False):
    values = np.column_stack([ROW, changed == ROW]).astype(np.float32)
    matrix = write_matrix(path, values, ["row", "flag"], index=ROW if on_labels else None)
    rows = np.delete(ROW, left_out)
    weights = pd.DataFrame({"w": 1.0 * (rows != unweighted)}, index=rows if on_labels else None)
    joined = matrix.select(rows).join(weights[::-1] if on_labels else weights)
    return Loader(MatrixDataset(joined), 500, weights="w")


@pytest.mark.parametrize("on_labels", [False, True])
def test_the_same_join_of_a_copy_goes_on(tmp_path, on_labels):
    first, second = (loader_of(tmp_path / name, on_labels=on_labels) for name in ("a.npy", "b.npy"))
    batches = iter(first)
    next(batches)
    second = pickle.loads(pickle.dumps(second))
    second.load_state_dict(first.state_dict())
    assert np.array_equal(np.concatenate(list(second)), np.concatenate(list(batches)))


@pytest.mark.parametrize(
    ("change", "named"),
    [({"left_out": 101}, "selection"), ({"changed": 78}, "checksums"), ({"unweighted": 202}, "values")],
)
def test_a_difference_of_one_row_under_a_join_is_refused(tmp_path, change, named):
    state = loader_of(tmp_path / "a.npy").state_dict()
    with pytest.raises(ValueError, match=f"what differs: {named}"):
        loader_of(tmp_path / "b.npy", **change).load_state_dict(state)
