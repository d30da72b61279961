"""The kernels for Gram matrices. Products of small integers are exact, however an instruction set rounds."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from mmapmatrix._native import kernels


@pytest.mark.parametrize("width", [8, 16, 24, 40, 72])
def test_products_of_columns(width, kernel):
    tile, gram = (
        np.random.default_rng(0).integers(-99, 99, (601, width)).astype(float),
        np.ones((width, width)),
    )
    kernels.add_column_products(tile, gram)
    assert_array_equal(np.triu(gram), np.triu(1 + tile.T @ tile))
