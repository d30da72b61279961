"""Views of views, on every layout, against pandas."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mmapmatrix as mm
from mmapmatrix._store.hdf5 import DecodedStore
from mmapmatrix._store.store import ArrayStore
from tests.seams import steps
from tests.seams.meters import as_plain, assert_same_table, numbers_of, sorted_readings, stored_readings

ALL_STEPS = [*steps.KEEPING_SERIES, *steps.SAVING, steps.scramble, steps.split]


@pytest.fixture(autouse=True)
def short_runs(configure):
    configure(scan_bytes=9000, labels_at_a_time=300)


def test_every_layout_holds_the_same_table(stored):
    assert_same_table(stored, sorted_readings())


@pytest.mark.parametrize("number", steps.chains(2, 40))
def test_steps_in_any_order(stored, number, request, tmp_path):
    both = steps.after(steps.random_steps(request.node.name, ALL_STEPS), stored, tmp_path)
    matrix, frame = both.matrix, both.frame
    assert_same_table(matrix, frame)
    assert as_plain(pa.table(matrix).to_pandas()).equals(as_plain(frame))
    assert as_plain(matrix.tail(4)).equals(as_plain(frame.tail(4)))
    assert_array_equal(matrix.row_numbers(), both.numbered[steps.NUMBER])

    values = numbers_of(frame, matrix.columns, matrix.categories)
    rows = [len(values) - 1, 0, 5, 5]
    assert_array_equal(matrix[rows, ::-2], values[rows, ::-2])
    assert_array_equal(matrix.loc["2024-01-03"], values[frame.index.day == 3])
    is_number = ~np.isin(matrix.columns, list(matrix.categories))
    weights = np.arange(values.shape[1]) * is_number
    assert_allclose(matrix.stats.std[is_number], np.nanstd(values[:, is_number], axis=0), rtol=1e-12)
    assert_allclose(matrix @ weights, values[:, is_number] @ weights[is_number], rtol=1e-12)
    assert_array_equal(
        matrix.quantile([0.25, 1])[:, is_number], np.nanquantile(values[:, is_number], [0.25, 1], axis=0)
    )
    counts = matrix.value_counts("site")
    assert counts[counts > 0].to_dict() == frame["site"].value_counts().to_dict()
    assert matrix.profile().to_pandas()["missing"].tolist() == frame.isna().sum().tolist()
    assert f"{len(frame):,}" in repr(matrix).splitlines()[0]
    assert "degrees" in matrix.describe()
    try:
        mm.verify(matrix)
    except mm.FormatError as error:
        assert all("no stored checksums" in line for line in str(error).splitlines())  # noqa: PT017


def test_a_column_of_a_join_is_read_from_its_own_side_alone(tmp_path, monkeypatch):
    both = steps.after([steps.join_owners, steps.join_weather], stored_readings(tmp_path, "gzip"), tmp_path)
    monkeypatch.setattr(DecodedStore, "_chunk", None)
    assert_array_equal(both.matrix["rooms"], both.frame["rooms"])
    assert len(both.matrix.filter({"site": "west"})) == (both.frame["site"] == "west").sum()
    assert len(both.matrix.folds(3, groups="site")[0][1].value_counts("site").loc[lambda n: n > 0]) == 1


def test_any_cells_of_a_join_are_those_of_its_whole_rows(tmp_path):
    chosen = [steps.join_stored_owners, steps.rotate_columns, steps.join_weather]
    both = steps.after(chosen, stored_readings(tmp_path, "hdf5"), tmp_path)
    expected = numbers_of(both.frame, both.matrix.columns, both.matrix.categories)
    for rows in (slice(None), slice(300, 2, -7), [400, 0, 400], []):
        for columns in (slice(None, None, -1), slice(1, None, 3), slice(-3, None), [-1, 0, 7, -1], []):
            assert_array_equal(both.matrix[rows, columns], expected[rows][:, columns])


def test_a_scan_beyond_memory_lets_go_of_the_pages_under_a_join(tmp_path, monkeypatch, configure):
    left = mm.convert(np.ones((4000, 3), "f4"), tmp_path / "left.npy")
    both = left.select(slice(1000, None)).join(pd.DataFrame({"y": np.ones(3000)}))
    unmapped = set()
    configure(unmap_every_bytes=1, free_memory=50_000)
    monkeypatch.setattr(ArrayStore, "unmap", lambda _, start, stop: unmapped.update(range(start, stop)))
    assert both.sum() == 12_000
    assert unmapped == set(range(1000, 4000))
