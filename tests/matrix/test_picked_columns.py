"""Views of listed columns give NumPy's answers by each of the ways in which their cells are picked."""

import numpy as np
import pytest

import mmapmatrix as mm

WIDTH, SPOILT = 40, 3
COLUMNS = [
    np.delete(np.arange(WIDTH), SPOILT),
    np.arange(4, WIDTH),
    np.arange(0, WIDTH, 2),
    np.array([9, 1, 9]),
    slice(SPOILT + 1, 12),
    slice(None, SPOILT, -1),
]
ROWS = [slice(1, None), slice(None, None, -2), np.random.default_rng(0).integers(2003, size=1500)]


@pytest.mark.parametrize(("dtype", "order"), [("f4", "C"), (">f8", "C"), ("f2", "C"), ("i2", "C"), ("f4", "F")])
def test_picked_cells_and_their_reductions(tmp_path, configure, kernel, dtype, order):
    configure(scan_bytes=100_000)
    values = np.random.default_rng(1).integers(-99, 99, (2003, WIDTH)).astype(dtype, order)
    values[:, SPOILT] = np.nan if values.dtype.kind == "f" else 30_000  # no view has this column
    np.save(tmp_path / "m.npy", values)
    matrix = mm.open(tmp_path / "m.npy")
    for rows, columns in ((rows, columns) for rows in ROWS for columns in COLUMNS):
        view, expected = matrix.select(rows, columns), values[rows][:, columns].astype("f8")
        weights = np.arange(expected.shape[1]) / 4
        assert np.array_equal(view.to_numpy(), expected)
        assert np.array_equal(view[:], expected)
        assert np.array_equal(view @ weights, expected @ weights)
        assert np.array_equal(view.sum(axis=0), expected.sum(axis=0))
        assert np.array_equal(view.min(axis=0), expected.min(axis=0))
        assert view.max() == expected.max()
        assert np.allclose(view.std(axis=0), expected.std(axis=0))


@pytest.mark.parametrize("row", [0, 31, 64, 98])
def test_the_extremes_of_short_rows_mind_every_row(tmp_path, kernel, row):
    values = np.zeros((99, 3), "f4")
    values[row] = 1, np.nan, -1
    np.save(tmp_path / "m.npy", values)
    matrix = mm.open(tmp_path / "m.npy")
    assert np.array_equal(np.max(matrix, axis=0), [1, np.nan, 0], equal_nan=True)
    assert np.nanmin(matrix, axis=0).tolist() == [0, 0, -1]
