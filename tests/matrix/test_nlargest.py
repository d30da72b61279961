"""`Matrix.nlargest` and `Matrix.nsmallest`, against a stable sort in pandas."""

import numpy as np
import pandas as pd
import pytest

import mmapmatrix as mm
from mmapmatrix._base import configured


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    random, rows = np.random.default_rng(0), 500
    frame = pd.DataFrame(
        {
            "x": random.choice([-np.inf, -1.5, -0.0, 0.0, 2, 3, np.inf], rows),
            "rising": np.arange(rows) / 2,
            "big": pd.array(random.choice([1 - 2**63, -(2**60), 2**60, 2**60 + 1, 2**63 - 1], rows), "Int64"),
            "at": pd.Timestamp("2024") + pd.to_timedelta(random.integers(0, 900, rows), "h"),
            "size": pd.Categorical(random.choice(["s", "m", "l"], rows), ["s", "m", "l"], ordered=True),
            "note": random.choice(["", "B", "a", "a10", "a2", "é", "\U0001f600", "a" * 40], rows),
        }
    )
    frame = frame.mask(random.random(frame.shape) < 0.3).set_axis(pd.Index(random.permutation(rows), name="id"))
    matrix = mm.convert(frame, tmp_path_factory.mktemp("ranks") / "t.npy", side_columns=["note"])
    return matrix, frame.assign(**{"at.hour": frame["at"].dt.hour}).reset_index()


@pytest.mark.parametrize("column", ["x", "rising", "big", "at", "at.hour", "size", "id", "note"])
@pytest.mark.parametrize("is_largest", [False, True])
def test_the_rows_are_the_first_of_a_stable_sort(stored, column, is_largest):
    matrix, frame = stored
    order = frame.sort_values(column, ascending=not is_largest, kind="stable").index.tolist()
    for count in 0, 1, 7, 90, 400, 9999:
        with configured(labels_at_a_time=48):
            rows = (matrix.nlargest if is_largest else matrix.nsmallest)(count, column)
        assert rows.row_numbers().tolist() == order[:count]
        assert (rows.columns, rows.side_columns) == (matrix.columns, matrix.side_columns)


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint64", "float16", "longdouble"])
def test_every_dtype_in_a_view(tmp_path, dtype):
    values = np.random.default_rng(0).integers(-128 * (dtype == "int8"), 128, (300, 2)).astype(dtype)
    np.save(tmp_path / "t.npy", values)
    view, column = mm.open(tmp_path / "t.npy").select(slice(None, None, -1)), values[::-1, 1].astype(float)
    with configured(labels_at_a_time=48):
        assert np.array_equal(view.nlargest(9, 1)[:], values[::-1][np.argsort(-column, kind="stable")[:9]])
        assert np.array_equal(view.nsmallest(9, 1)[:], values[::-1][np.argsort(column, kind="stable")[:9]])


def test_mistakes(stored, tmp_path):
    days = pd.DataFrame({"x": [1, 2], "day": ["1/2/2024", "31/1/2024"]})
    with pytest.raises(ValueError, match="dates as text"):
        mm.convert(days, tmp_path / "days.npy", side_columns={"day": "text"}).nlargest(1, "day")
    np.save(tmp_path / "complex.npy", [[1j]])
    with pytest.raises(TypeError, match="complex"):
        mm.open(tmp_path / "complex.npy").nlargest(1, 0)
    with pytest.raises(TypeError, match="one column"):
        stored[0].nlargest(3, ["x", "at"])
    with pytest.raises(TypeError, match="n "):
        stored[0].nlargest("x", 3)
    with pytest.raises(ValueError, match="n "):
        stored[0].nsmallest(-1, "x")
