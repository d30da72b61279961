import json
import pickle
import subprocess
import sys

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

import mmapmatrix as mm
from mmapmatrix.torch import MatrixDataset
from tests.matrices import write_matrix
from tests.store.stores import STORES

NAN = np.nan
VALUES = np.random.default_rng(0).normal(size=(2500, 9)).astype(np.float32)
STORED = ["float16", "float32", "float64", *(f"{u}int{bits}" for u in ("", "u") for bits in (8, 16, 32, 64))]


@pytest.fixture
def table(tmp_path):
    """Makes a matrix from named columns."""
    paths = (tmp_path / f"{number}.npy" for number in range(99))

    def make(categories=None, dtype="float32", **columns):
        values = np.array(list(columns.values()), dtype).T
        return write_matrix(next(paths), np.ascontiguousarray(values), list(columns), categories=categories)

    return make


@pytest.mark.parametrize("make", STORES.values(), ids=STORES)
def test_rows_of_every_store(make, tmp_path, kernel):
    view = make(tmp_path, VALUES).select(slice(None, None, -2), [8, 0, 1, 2, 5])
    expected = VALUES[::-2][:, [8, 0, 1, 2, 5]]
    for dtype in (torch.float32, torch.float64):
        dataset = MatrixDataset(view, target="1", dtype=dtype)
        for key in (7, -1, slice(3, 1200), slice(0), [5, 5, -3], torch.tensor([9, 2]), expected[:, 0] > 0):
            x, y = dataset[key]
            assert x.dtype == y.dtype == dtype
            assert_array_equal(x, expected[key][..., [0, 1, 3, 4]])
            assert_array_equal(y, expected[key][..., 2])


@pytest.mark.parametrize("width", [1, 2, 3, 5, 9, 17, 33, 64, 65, 1500])
def test_rows_of_every_length(width, tmp_path, kernel):
    values = np.random.default_rng(0).integers(256, size=(40, width), dtype=np.uint8)
    matrix = write_matrix(tmp_path / "m.npy", values)
    for dtype in (torch.uint8, torch.float32):
        assert_array_equal(MatrixDataset(matrix, dtype=dtype)[::-1], values[::-1])


def test_shapes(numbered):
    assert MatrixDataset(numbered)[:4].shape == (4, 3)
    assert [part.shape for part in MatrixDataset(numbered, target=-1)[0]] == [(2,), ()]
    assert [part.shape for part in MatrixDataset(numbered, target=["id"])[:4]] == [(4, 2), (4, 1)]
    x, y, rows = MatrixDataset(numbered.shard(2, 1), target=["minus", 0], features="id", with_rows=True)[[3]]
    assert (x.tolist(), y.tolist(), rows.tolist()) == ([[505]], [[-505, 1010]], [3])


def test_tensors_are_fresh_and_outlive_the_matrix(tmp_path):
    write_matrix(tmp_path / "m.npy", VALUES)
    with mm.open(tmp_path / "m.npy") as matrix:
        dataset = MatrixDataset(matrix)
    dataset[:5].zero_()
    assert_array_equal(dataset[:5], MatrixDataset(tmp_path / "m.npy")[:5])
    assert len(pickle.dumps(dataset)) < 2000
    assert_array_equal(pickle.loads(pickle.dumps(dataset))[:5], VALUES[:5])


@pytest.mark.parametrize("stored", STORED)
def test_every_cast(stored, table, kernel):
    matrix = table(dtype=stored, a=range(100), b=[0, 1] * 50)
    for name in [*STORED, "bfloat16"]:
        x, y = MatrixDataset(matrix, target="b", dtype=getattr(torch, name), target_dtype=torch.bool)[:]
        assert x.dtype == getattr(torch, name)
        assert (x[:, 0].tolist(), y.tolist()) == (list(range(100)), [False, True] * 50)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_narrow_floats_round_as_torch_does(dtype, tmp_path, kernel):
    matrix = write_matrix(tmp_path / "m.npy", VALUES)
    assert torch.equal(MatrixDataset(matrix, dtype=dtype)[:], torch.from_numpy(VALUES).to(dtype))


def test_long_integers_stay_exact(table):
    matrix = table(dtype="uint64", a=[2**63 - 1, 2**53 + 1])
    assert MatrixDataset(matrix, dtype=torch.int64, fill_missing=0)[:].tolist() == [[2**63 - 1], [2**53 + 1]]


@pytest.mark.parametrize(
    ("stored", "value", "dtype"),
    [
        ("float32", 2.5, torch.int64),
        ("float32", NAN, torch.int64),
        ("float64", 2.0**63, torch.int64),
        ("float32", 70000, torch.float16),
        ("float64", 1e39, torch.float32),
        ("int16", -1, torch.uint8),
        ("int16", 2, torch.bool),
        ("uint64", 2**63, torch.int64),
    ],
)
def test_a_value_that_does_not_fit_is_an_error(table, stored, value, dtype, kernel):
    matrix = table(dtype=stored, a=[0] * 3000, b=[1] * 2999 + [value], x=[0] * 3000)
    dataset = MatrixDataset(matrix, target=["a", "b"], features="x", target_dtype=dtype)
    assert len(dataset[:2999][1]) == 2999
    with pytest.raises(ValueError, match="row 2,999 has .* in column 'b'"):
        dataset[:]


def test_standardize_uses_the_view_and_spares_constants_codes_and_target(table, kernel):
    far = 1e9 + np.array([1, 2, 3, 500])
    matrix = table({"c": ("u", "v")}, "float64", far=far, same=[0.1] * 4, c=[0, 1, 1, 0], y=[5, 6, 7, 8])
    x, y = MatrixDataset(matrix.select(slice(3)), target="y", standardize=True)[:]
    assert_allclose(x, [[-(1.5**0.5), 0, 0], [0, 0, 1], [1.5**0.5, 0, 1]], rtol=1e-6)
    assert y.tolist() == [5, 6, 7]


def test_fill_missing(table, kernel):
    matrix = table({"c": ("u", "v")}, a=[1, NAN, 3], empty=[NAN] * 3, c=[0, NAN, 1])
    assert MatrixDataset(matrix, fill_missing=-1)[1].tolist() == [-1, -1, -1]
    assert MatrixDataset(matrix, fill_missing="mean")[1].tolist() == [2, 0, 2]
    assert MatrixDataset(matrix, fill_missing="mean", standardize=True)[1].tolist() == [0, 0, 2]
    assert MatrixDataset(matrix, fill_missing=5, standardize=True)[1].tolist() == [3, 0, 5]


def test_like_matches_columns_and_vocabularies_by_name(table):
    train = table({"c": ("u", "v"), "y": ("no", "yes")}, a=[1, 3, NAN], c=[0, 1, 1], y=[0, 1, 1])
    test = table({"c": ("v", "u"), "y": ("yes", "no")}, y=[0, 1], extra=[9, 9], c=[0, 1], a=[NAN, 12])
    train_set = MatrixDataset(train, target="y", standardize=True, fill_missing="mean", dtype=torch.float64)
    for like in (train_set, json.loads(json.dumps(train_set.spec, allow_nan=False))):
        x, y = MatrixDataset(test, like=like)[:]
        assert (x.tolist(), y.tolist()) == ([[0, 1], [10, 0]], [1, 0])
        assert (x.dtype, y.dtype) == (torch.float64, torch.int64)
    assert MatrixDataset(test.select(columns=["a", "c"]), like=train_set)[1].tolist() == [10, 0]


def test_a_new_category_counts_as_missing(table):
    train = table({"c": ("u",), "y": ("no",)}, c=[0], y=[0])
    test = table({"c": ("u", "new"), "y": ("no", "maybe")}, c=[1, 0], y=[0, 1])
    with pytest.raises(ValueError, match="row 0 has the new category 'new' in column 'c'.*fill_missing"):
        MatrixDataset(test, like=MatrixDataset(train, target="y"))[0]
    dataset = MatrixDataset(test, like=MatrixDataset(train, target="y", fill_missing=-1))
    assert dataset[0][0].tolist() == [-1]
    with pytest.raises(ValueError, match="new category 'maybe'"):
        dataset[1]


def test_like_refuses_what_does_not_match(table):
    matrix = table({"c": ("u",)}, a=[1], c=[0])
    train_set = MatrixDataset(matrix, fill_missing=0)
    with pytest.raises(KeyError, match="'c'"):
        MatrixDataset(table(a=[1]), like=train_set)
    with pytest.raises(ValueError, match="categorical in only one"):
        MatrixDataset(table(a=[1], c=[0]), like=train_set)
    for option in ({"target": "a"}, {"features": ["a"]}, {"standardize": True}, {"fill_missing": 1}):
        with pytest.raises(ValueError, match="leave those out"):
            MatrixDataset(matrix, like=train_set, **option)
    with pytest.raises(ValueError, match="upgrade"):
        MatrixDataset(matrix, like={**train_set.spec, "version": 4})
    with pytest.raises(ValueError, match="damaged"):
        MatrixDataset(matrix, like={**train_set.spec, "fill": [0]})


def test_transform_always_gets_a_batch(numbered):
    dataset = MatrixDataset(numbered, target="id", transform=lambda batch: {"sum": batch[0].sum(dim=1)})
    assert dataset[2:4]["sum"].tolist() == [2, 3]
    assert dataset[5]["sum"].item() == 5


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target": "idd"}, "did you mean 'id'"),
        ({"target": [0, 1, 2]}, "at least one feature"),
        ({"dtype": "float32"}, "torch dtype"),
        ({"fill_missing": "median"}, "finite number"),
        ({"standardize": True, "dtype": torch.int32}, "floating dtype"),
    ],
)
def test_bad_arguments(numbered, options, message):
    with pytest.raises((KeyError, TypeError, ValueError), match=message):
        MatrixDataset(numbered, **options)


def test_what_cannot_be_prepared_is_refused(table):
    with pytest.raises(ValueError, match="'a' is infinite"):
        MatrixDataset(table(a=[1, np.inf]), standardize=True)
    with pytest.raises(ValueError, match="cannot tell the 300 categories"):
        MatrixDataset(table({"a": tuple(map(str, range(300)))}, a=[1]), dtype=torch.bfloat16)
    with pytest.raises(IndexError):
        MatrixDataset(table(a=[1]))[1]


def test_without_torch_the_message_names_the_extra():
    script = "import sys; sys.modules['torch'] = None; import mmapmatrix.torch"
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "'torch' extra" in result.stderr
