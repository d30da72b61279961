"""`m[key]` gives the same, and fails alike, whether NumPy serves the key from the map or the view reads it."""

import numpy as np
import pandas as pd
import pytest

import mmapmatrix as mm

ROWS = [3, -1, np.int64(2), np.uint8(2), slice(1, 7, 2), slice(None, None, -1), [4, -2, 4], np.array([5, 0], "i1"), []]
WRONG_ROWS = [99, -99, 2**70, [0, 99], [[0]], 1.5, slice(0.5, None), True, np.array([2**63], "u8")]
COLUMNS = [slice(None), 0, -1, "b", "city", slice(1, None), ["b", "a"], 7, "nothing"]
VIEWS = {
    "whole": lambda m: m,
    "strided": lambda m: m.select(slice(None, None, -2), slice(None, None, -1)),
    "scattered": lambda m: m.select([9, 2, 7, 7, 0, 11, 3, 5]),
}


def outcome(read):
    try:
        cells = read()
    except (IndexError, KeyError, TypeError) as error:
        return type(error), str(error)
    return type(cells), np.shape(cells), np.asarray(cells).tolist()


@pytest.mark.parametrize("view_of", VIEWS.values(), ids=VIEWS)
def test_a_mapped_array_gives_what_any_store_does(tmp_path, view_of):
    frame = pd.DataFrame({"a": np.arange(16.0), "city": pd.Categorical(["x", "y"] * 8), "b": -np.arange(16.0)})
    mapped = view_of(mm.convert(frame, tmp_path / "m.npy"))
    chunked = view_of(mm.convert(frame, tmp_path / "m.h5", compression="gzip"))
    rows = [*ROWS, *WRONG_ROWS]
    for key in [*rows, "a", "city", *((row, column) for row in rows for column in COLUMNS)]:
        assert outcome(lambda key=key: mapped[key]) == outcome(lambda key=key: chunked[key]), key


def test_a_closed_matrix_serves_no_more_rows(tmp_path):
    matrix = mm.convert(np.ones((3, 2)), tmp_path / "m.npy")
    assert matrix[0].tolist() == [1, 1]
    matrix.close()
    with pytest.raises(ValueError, match="closed"):
        matrix[0]
