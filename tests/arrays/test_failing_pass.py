"""An error in one batch ends the pass, whatever the other threads are waiting for."""

import numpy as np
import pytest

from mmapmatrix.numpy import Loader, MatrixDataset
from tests.matrices import write_matrix


@pytest.mark.timeout(30)
def test_a_nan_in_an_early_window_does_not_leave_later_batches_waiting(tmp_path, configure):
    configure(block_bytes=64, window_bytes=256, slab_bytes=1024, cores=4)
    values = np.ones((20_000, 2), "float32")
    values[:, 0] = np.where(np.arange(len(values)) % 500, 1, np.nan)
    dataset = MatrixDataset(write_matrix(tmp_path / "m.npy", values))
    for seed in range(20):
        with pytest.raises(ValueError, match="column '0'"):
            list(Loader(dataset, 64, shuffle=True, seed=seed))
