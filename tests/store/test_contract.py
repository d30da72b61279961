"""Every store behaves as the NumPy array that it was made from."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import mmapmatrix as mm
from tests.store.stores import STORES

ROWS, WIDTH = 2503, 9
VALUES = np.random.default_rng(0).normal(size=(ROWS, WIDTH)).astype(np.float32)
VALUES[5::97, 2] = np.nan

each_store = pytest.mark.parametrize("make", STORES.values(), ids=STORES)


@pytest.fixture(scope="module", params=STORES)
def matrix(request, tmp_path_factory):
    return STORES[request.param](tmp_path_factory.mktemp("store"), VALUES)


def keys(length):
    position = st.integers(-length, length - 1) if length else st.nothing()
    bound = st.none() | st.integers(-length - 3, length + 3)
    step = st.none() | st.sampled_from([1, 2, 7, -1, -3, 10**20])
    masks = st.integers(0, 99).map(lambda seed: np.random.default_rng(seed).random(length) < 0.3)
    lists = st.lists(position, max_size=12) if length else st.just([])
    return position | st.builds(slice, bound, bound, step) | lists | masks


def as_2d(key):
    return [key] if isinstance(key, int) else key


def test_it_describes_itself(matrix):
    assert (matrix.shape, matrix.dtype, matrix.ndim) == ((ROWS, WIDTH), np.float32, 2)
    assert (len(matrix), matrix.nbytes) == (ROWS, VALUES.nbytes)
    assert matrix.columns == tuple("012345678")
    assert matrix.index is None
    assert matrix.categories == {}


@settings(max_examples=60)
@given(rows=keys(ROWS), columns=keys(WIDTH))
def test_indexing(matrix, rows, columns):
    assert_array_equal(matrix[rows], VALUES[rows], strict=True)
    assert_array_equal(matrix[rows, columns], VALUES[rows][..., columns], strict=True)


@pytest.mark.slow
@settings(max_examples=30)
@given(data=st.data())
def test_views_of_views(matrix, data):
    view, expected = matrix, VALUES
    for _ in range(3):
        rows, columns = data.draw(keys(view.shape[0])), data.draw(keys(view.shape[1]))
        view, expected = view.select(rows, columns), expected[as_2d(rows)][:, as_2d(columns)]
        assert_array_equal(np.asarray(view), expected, strict=True)


def test_reads_in_many_pieces(matrix, configure):
    configure(scan_bytes=4000)
    assert_array_equal(matrix[3:, [4, 1]], VALUES[3:, [4, 1]])
    assert_array_equal(matrix[::-2], VALUES[::-2])
    assert_array_equal(np.array(list(matrix)), VALUES)


@pytest.mark.parametrize("key", [ROWS, -ROWS - 1, [0, ROWS], (0, WIDTH), [True], 1.5, [[0]], True, (0, 0, 0)])
def test_bad_indices_are_refused(matrix, key):
    with pytest.raises(IndexError):
        matrix[key]


def test_batches_cover_the_rows_once(matrix):
    batches = list(matrix.batches(1000))
    assert [len(batch) for batch in batches] == [1000, 1000, 503]
    assert_array_equal(np.concatenate(batches), VALUES)


@pytest.mark.parametrize("rows", [slice(None), slice(100, 2000, 3)])
def test_stats(matrix, rows):
    stats, expected = matrix.select(rows, [2, 0]).stats, VALUES[rows][:, [2, 0]].astype(np.float64)
    assert stats.columns == ("2", "0")
    assert_array_equal(stats.missing, np.isnan(expected).sum(axis=0))
    assert_array_equal(stats.count + stats.missing, len(expected))
    for name in ("mean", "std", "min", "max"):
        assert_allclose(getattr(stats, name), getattr(np, f"nan{name}")(expected, axis=0), rtol=1e-11)


def test_results_cannot_change_the_matrix(matrix):
    for result in (matrix[10:20], matrix[[10, 11]], matrix[10], np.asarray(matrix)):
        if result.flags.writeable:
            result[...] = 0
    assert_array_equal(matrix[10:20], VALUES[10:20])


def test_it_pickles_without_its_data(matrix):
    pickled = pickle.dumps(matrix.select(slice(5, None, 2), ["3", "1"]))
    assert len(pickled) < VALUES.nbytes / 15
    assert_array_equal(np.asarray(pickle.loads(pickled)), VALUES[5::2, [3, 1]])


def test_threads_share_it(matrix):
    picks = np.random.default_rng(1).integers(ROWS, size=(40, 50))
    with ThreadPoolExecutor(4) as pool:
        assert_array_equal(list(pool.map(matrix.__getitem__, picks)), VALUES[picks])


@each_store
def test_arrays_and_views_outlive_close(make, tmp_path):
    with make(tmp_path, VALUES) as matrix:
        rows, view = matrix[:10], matrix.select(slice(10))
    with pytest.raises(ValueError, match="closed"):
        matrix[0]
    assert_array_equal(view[:], VALUES[:10])
    del view
    assert_array_equal(rows, VALUES[:10])


@each_store
def test_a_pickle_refuses_another_file(make, tmp_path):
    pickled = pickle.dumps(make(tmp_path, VALUES))
    (tmp_path / "next").mkdir()
    make(tmp_path / "next", VALUES + 1)
    for file in list((tmp_path / "next").rglob("*")):
        if file.is_file():
            file.replace(tmp_path / file.relative_to(tmp_path / "next"))
    with pytest.raises(mm.FormatError, match="replaced"):
        pickle.loads(pickled)


@each_store
@pytest.mark.parametrize("dtype", ["float16", "float64", "int8", "uint16", "int64", "uint64"])
def test_dtypes(make, dtype, tmp_path):
    values = np.arange(120).reshape(40, 3).astype(dtype)
    matrix = make(tmp_path, values)
    assert_array_equal(matrix[::-1], values[::-1], strict=True)
    assert_allclose(matrix.stats.mean, [58.5, 59.5, 60.5])


@each_store
def test_no_rows(make, tmp_path):
    matrix = make(tmp_path, VALUES[:0])
    assert np.asarray(matrix).shape == matrix[[]].shape == (0, WIDTH)
    assert list(matrix.batches(5)) == []
    assert np.isnan(matrix.stats.mean).all()
