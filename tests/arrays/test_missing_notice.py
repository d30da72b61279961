"""The warning about missing values is about the rows of the dataset, so following its advice ends it."""

import numpy as np
import pytest

import mmapmatrix as mm
from mmapmatrix.numpy import MatrixDataset
from tests.matrices import write_matrix


@pytest.fixture
def with_target(tmp_path):
    values = np.array([[1, 2, np.nan], [3, np.nan, 4], [5, 6, 7], [np.nan, 8, np.nan]], "float32")
    matrix = write_matrix(tmp_path / "m.npy", values, ["a", "b", "y"])
    return matrix.filter(lambda rows: ~np.isnan(rows["y"]))


def test_only_the_rows_of_the_view_count(with_target):
    assert MatrixDataset(with_target, target="y", features=["a"])[:][1].tolist() == [4, 7]
    with pytest.warns(mm.MatrixWarning, match="missing values in 'b';.*have a target$"):
        MatrixDataset(with_target, target="y")


def test_a_large_file_is_scanned_only_on_request(with_target, configure):
    configure(unasked_check_bytes=47)
    with pytest.warns(mm.MatrixWarning, match="missing values in 'a', 'y';.*ask for its stats"):
        MatrixDataset(with_target, target="y", features=["a"])
    assert with_target.stats.missing.tolist() == [0, 1, 0]
    MatrixDataset(with_target, target="y", features=["a"])
