import numpy as np
import pytest

from mmapmatrix.torch import MatrixDataset
from tests.matrices import write_matrix


@pytest.fixture
def small_windows(configure):
    """Blocks of 10 rows of `numbered`, and windows of 200."""
    configure(block_bytes=120, window_bytes=2400)


@pytest.fixture(scope="session")
def numbered(tmp_path_factory):
    """1,003 rows, each with its number in column "id"."""
    values = np.arange(1003, dtype=np.float32)[:, np.newaxis] * np.float32([2, 1, -1])
    return write_matrix(tmp_path_factory.mktemp("numbered") / "m.npy", values, ["double", "id", "minus"])


@pytest.fixture(scope="session")
def dataset(numbered):
    return MatrixDataset(numbered, target="id")
