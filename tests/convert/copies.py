"""What the tests of copying share."""

import numpy as np
from numpy.testing import assert_array_equal

from tests.matrices import write_matrix

CITIES = ("Oslo", "Lima, Peru", "Pune")


def sales(path, rows=300, **options):
    """Names, text labels, a categorical column and a missing value."""
    numbers = np.arange(rows)
    values = np.column_stack([numbers, numbers % 3, numbers / 8]).astype("float32")
    values[1:2, 1:] = np.nan
    index = [f"row {number}" for number in numbers]
    return write_matrix(path, values, ["id", "city", "price"], index=index, categories={"city": CITIES}, **options)


def assert_same(copy, original):
    assert (copy.columns, dict(copy.categories)) == (original.columns, dict(original.categories))
    assert_array_equal(copy[:], original[:], strict=True)
    if original.index is None:
        assert copy.index is None
    else:
        assert copy.index.name == original.index.name
        assert_array_equal(copy.index[:], original.index[:], strict=True)


def decoded(matrix, name):
    return [None if np.isnan(code) else matrix.categories[name][int(code)] for code in matrix[name]]
