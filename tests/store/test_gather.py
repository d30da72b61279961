"""Every store gives its rows to the native gather, and tables refuse what lies outside them."""

import gc

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from mmapmatrix._native import kernels
from mmapmatrix._native.kernels import RowTable
from mmapmatrix._store.gather import ranges_within, rows_in, table_of, table_of_ranges
from mmapmatrix._store.store import Store
from tests.matrices import write_matrix
from tests.store.stores import STORES

VALUES = np.random.default_rng(0).normal(size=(9001, 9)).astype(np.float32)
RANGES = np.array([[0, 1], [5, 1200], [1200, 1201], [1300, 1310], [8000, 9001]])


def gathered(table, rows, columns=range(9)):
    out = np.empty((len(rows), len(columns)), np.float32)
    recipe = kernels.Recipe(("f", 4), ("f", 4), list(columns), {}, [], [], [])
    assert table.gather(np.asarray(rows), [recipe], [out]) is None
    return out


@pytest.mark.parametrize("make", STORES.values(), ids=STORES)
@pytest.mark.slow
def test_held_rows_outlive_their_store_and_their_release(make, tmp_path):
    store = make(tmp_path, VALUES)._view.store
    chunks = store.chunks
    assert (chunks[:, 0] < chunks[:, 1]).all()
    assert (chunks[1:, 0] >= chunks[:-1, 1]).all()
    tables = [store.hold(RANGES), Store.hold(store, RANGES)]
    del store
    gc.collect()
    rows = np.random.default_rng(1).permutation(rows_in(RANGES))
    for table in tables:
        table.request(RANGES)
        table.release(RANGES)
        assert_array_equal(gathered(table, rows), VALUES[rows])
        assert_array_equal(gathered(table, rows, [8, 2, 3, 2]), VALUES[rows][:, [8, 2, 3, 2]])


def test_tables_of_any_layout_join(tmp_path):
    parts = [STORES[name](tmp_path, VALUES)._view.store.mapped_rows for name in ("our hdf5", "fortran npy")]
    parts += [table_of(VALUES[:0]), table_of(VALUES.astype(">f4"))]
    table = RowTable.join(parts, [0, 9001, 18002, 18002])
    rows = np.random.default_rng(1).permutation(3 * 9001)
    assert_array_equal(gathered(table, rows), VALUES[rows % 9001])
    with pytest.raises(ValueError, match="rise"):
        RowTable.join(parts, [0, 9000, 18002, 18002])
    with pytest.raises(ValueError, match="differ"):
        RowTable.join([parts[0], table_of(VALUES[:, :3])], [0, 9001])


@pytest.mark.parametrize("row", [-1, 1, 4, 1201, 7999, 9001, 2**62])
def test_a_row_that_is_not_held_is_refused(row):
    with pytest.raises(IndexError):
        gathered(table_of_ranges(VALUES[rows_in(RANGES)], RANGES), [0, row])


def test_nothing_outside_a_buffer_is_reached():
    with pytest.raises(ValueError, match="outside"):
        table_of_ranges(VALUES[:10], np.array([[0, 11]]))
    with pytest.raises(ValueError, match="column"):
        gathered(table_of(VALUES), [0], [9])
    recipe = kernels.Recipe(("f", 4), ("f", 4), [0, 1], {}, [], [], [])
    with pytest.raises(TypeError):  # writes to a copy would be lost
        table_of(VALUES).gather(np.arange(2), [recipe], [np.empty((2, 4), np.float32)[:, ::2]])


@pytest.mark.skipif("sys.platform != 'linux'")
@pytest.mark.parametrize("name", ["m.npy", "m.h5"])
def test_release_unmaps(tmp_path, name):
    def resident_kb():
        with open("/proc/self/smaps") as maps:
            return int(maps.read().split(f"{tmp_path / name}\n")[1].split("Rss:")[1].split()[0])

    table = write_matrix(tmp_path / name, VALUES)._view.store.mapped_rows
    gathered(table, np.arange(9001))
    assert resident_kb() > 300
    table.release(np.array([[0, 9001]]))
    assert resident_kb() < 100


def test_ranges_within():
    assert ranges_within(RANGES, 1, 1305).tolist() == [[5, 1200], [1200, 1201], [1300, 1305]]
    assert ranges_within(RANGES, 1201, 1300).tolist() == ranges_within(RANGES, 9, 9).tolist() == []


@pytest.mark.usefixtures("kernel")
@pytest.mark.parametrize("width", [255, 256, 257, 271, 272, 1000])
def test_long_rows_are_copied_whole_and_no_further(width):
    values = np.random.default_rng(0).normal(size=(40, 2 * width + 2)).astype(np.float32)
    rows, columns = np.arange(39, -1, -3), [*range(width + 2, 2 * width + 2), *range(1, width + 1)]
    out = np.zeros((len(rows) + 1, len(columns)), np.float32)
    recipe = kernels.Recipe(("f", 4), ("f", 4), columns, {}, [], [], [])
    assert table_of(values).gather(rows, [recipe], [out[:-1]]) is None
    assert_array_equal(out, np.vstack([values[rows][:, columns], np.zeros(len(columns))]))
