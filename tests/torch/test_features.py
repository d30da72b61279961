"""`exclude`, `sample_weight`, `standardize_target` and `split_categorical`."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from torch.utils.data import DataLoader

import mmapmatrix as mm
from mmapmatrix.torch import Loader, MatrixDataset
from tests.matrices import write_matrix

NAN = np.nan
NAMES = ["id", "city", "area", "w", "kind", "price"]
CATEGORIES = {"city": ("Oslo", "Lima", "Pune"), "kind": ("flat", "house")}
VALUES = np.float32(
    [
        [0, 0, 50, 1, 1, 300],
        [1, 2, NAN, 0, NAN, 400],
        [2, 0, 110, 2.5, 0, 620],
        [3, NAN, 20, 70_000, 0, 150],
        [4, 1, 30, 1, 1, 90_000],
    ]
)
KEEP = {"fill_missing": "keep"}


@pytest.fixture(scope="module")
def homes(tmp_path_factory):
    return write_matrix(tmp_path_factory.mktemp("homes") / "m.npy", VALUES, NAMES, categories=CATEGORIES)


def saved(dataset):
    return json.loads(json.dumps(dataset.spec))


def test_exclude_leaves_columns_out_of_the_features(homes):
    dataset = MatrixDataset(homes, target="price", exclude=["id", 1, "price"], **KEEP)
    assert dataset.spec["features"] == ["area", "w", "kind"]
    assert_array_equal(dataset[:][0], VALUES[:, 2:5])
    assert MatrixDataset(homes, features=slice(3), exclude="city").spec["features"] == ["id", "area"]
    later = MatrixDataset(homes.select(exclude="id"), like=saved(dataset), exclude="id")
    assert_array_equal(later[:][0], VALUES[:, 2:5])
    with pytest.raises(ValueError, match="none is left without 'area'"):
        MatrixDataset(homes, features="area", exclude="area")
    with pytest.raises(ValueError, match="leave those out"):
        MatrixDataset(homes, like=dataset, exclude="area")
    with pytest.raises(KeyError, match="did you mean 'area'"):
        MatrixDataset(homes, exclude="aera")


def test_exclude_takes_a_set_as_standardize_does(homes):
    dataset = MatrixDataset(homes, target="price", exclude={"id", "city"}, **KEEP)
    assert_array_equal(dataset[:][0], VALUES[:, 2:5])
    later = MatrixDataset(homes.select(exclude="id"), like=dataset, exclude={"id", "city"})
    assert_array_equal(later[:][0], VALUES[:, 2:5])


def test_a_batch_is_x_y_weight_and_rows(homes):
    dataset = MatrixDataset(
        homes, target="id", sample_weight="w", dtype=torch.float16, exclude="price", with_rows=True, **KEEP
    )
    assert dataset.spec["features"] == ["city", "area", "kind"]
    for batches in (Loader(dataset, 2, shuffle=True), DataLoader(dataset, 2, shuffle=True)):
        for _, y, weight, rows in batches:
            assert weight.dtype == torch.float32  # 70,000 is beyond float16
            assert_array_equal(weight, VALUES[rows.numpy(), 3])
            assert y.tolist() == rows.tolist()
    assert dataset[2][2].item() == 2.5
    assert_array_equal(MatrixDataset(homes, sample_weight=3, **KEEP)[:][1], VALUES[:, 3])


def test_like_carries_the_weight_where_there_is_one(homes):
    spec = saved(MatrixDataset(homes, target="price", sample_weight="w", exclude="id", **KEEP))
    assert_array_equal(MatrixDataset(homes, like=spec)[:][2], VALUES[:, 3])
    assert_array_equal(MatrixDataset(homes, like=spec, sample_weight="id")[:][2], VALUES[:, 0])
    assert len(MatrixDataset(homes.select(exclude="w"), like=spec)[:]) == 2
    assert MatrixDataset(homes.select(exclude="price"), like=spec)[:].shape == (5, 3)


@pytest.mark.parametrize(
    ("bad", "found"), [(-1, "the weight -1"), (NAN, "a missing weight"), (np.inf, "the weight inf")]
)
def test_a_bad_weight_is_an_error_with_its_row_and_advice_that_works(homes, bad, found):
    matrix = homes.join(pd.Series([1, 1, 1, bad, 0], name="mine"))
    with pytest.raises(ValueError, match=f"row 3 has {found} in column 'mine'") as raised:
        list(Loader(MatrixDataset(matrix, target="price", sample_weight="mine", **KEEP), 2, shuffle=True))
    mended = eval(str(raised.value).partition(" with ")[2], {"matrix": matrix, "numpy": np})
    assert MatrixDataset(mended, sample_weight="mine", **KEEP)[:][1].tolist() == [1, 1, 1, 0]


@pytest.mark.parametrize("target", ["price", ["price", "id"]])
def test_the_target_is_scaled_by_the_training_rows_and_back(homes, target):
    train = MatrixDataset(homes.select(slice(4)), target=target, standardize_target=True, **KEEP)
    values = homes[:, target].astype(float)
    test = MatrixDataset(homes, like=saved(train))
    y = test[:][1]
    assert_allclose(y, (values - values[:4].mean(axis=0)) / values[:4].std(axis=0), rtol=1e-6)
    unlabelled = MatrixDataset(homes.select(exclude=target), like=train)
    for dataset in (train, MatrixDataset(homes, like=saved(unlabelled))):
        assert_allclose(dataset.inverse_target(y), values, rtol=1e-5, atol=1e-6)
    assert_allclose(train.inverse_target(y.half()), values, rtol=1e-2, atol=1e-2)
    assert_allclose(train.inverse_target(y.tolist()), values, rtol=1e-5, atol=1e-6)
    assert train.inverse_target(y[0]).shape == y[0].shape
    assert train.inverse_target(y.requires_grad_()).requires_grad
    assert MatrixDataset(homes, target=target).inverse_target(y) is y


def test_a_constant_target_is_only_shifted_and_a_missing_one_can_be_kept(homes):
    train = MatrixDataset(homes.select([0, 1]), target="area", features="id", standardize_target=True, fill_missing=0)
    assert_array_equal(MatrixDataset(homes, like=train, **KEEP)[:3][1], [0, NAN, 60])


def test_categories_are_served_apart_with_a_last_code_for_the_rest(homes):
    options = {"target": "price", "exclude": ["id", "w"], "standardize": True, "fill_missing": "mean"}
    train = MatrixDataset(homes.select(slice(4)), split_categorical=True, **options)
    assert train.cardinalities == [4, 3]
    for like in (train, saved(train), pickle.loads(pickle.dumps(train))):
        dataset = MatrixDataset(homes, like=like)
        for (numbers, codes), y in [dataset[:], *Loader(dataset, 5), *DataLoader(dataset, 5)]:
            assert codes.dtype == torch.int64
            assert codes.tolist() == [[0, 1], [2, 2], [0, 0], [3, 0], [3, 1]]  # Lima is in no training row
            assert_allclose(numbers[:, 0], np.array([-10, 0, 50, -40, -30]) / np.std([50, 110, 20]), rtol=1e-6)
            assert_array_equal(y, VALUES[:, 5])
    assert dataset[1][0][1].tolist() == [2, 2]


def test_codes_are_matched_by_text_in_another_file(homes, tmp_path):
    train = MatrixDataset(homes, features=["city"], split_categorical=True)
    other = write_matrix(
        tmp_path / "m.npy",
        np.int8([[0], [1], [2], [9]]),
        ["city"],
        categories={"city": ("Pune", "Rome", "Oslo")},
    )
    numbers, codes = MatrixDataset(other, like=train)[:]
    assert (numbers.shape, codes[:, 0].tolist()) == ((4, 0), [2, 3, 0, 3])


def test_either_side_may_be_empty_or_joined(homes):
    numbers, codes = MatrixDataset(homes, features=["id"], split_categorical=True)[:]
    assert (numbers.shape, codes.shape) == ((5, 1), (5, 0))
    joined = homes.join(pd.DataFrame({"floor": pd.Categorical(list("babab")), "n": range(5)}))
    numbers, codes = MatrixDataset(joined, features=["floor", "id", "kind", "n"], split_categorical=True)[:2]
    assert (numbers.tolist(), codes.tolist()) == ([[0, 0], [1, 1]], [[1, 1], [0, 2]])


def test_what_a_spec_holds(homes):
    options = {"sample_weight": "w", "standardize_target": True, "split_categorical": True}
    spec = saved(MatrixDataset(homes.select([0, 2]), target="price", features=["city", "area"], **options))
    assert spec == {
        "version": 3,
        "features": ["city", "area"],
        "target": "price",
        "dtype": "float32",
        "target_dtype": "float32",
        "categories": {"city": ["Oslo", "(unused 1)", "(unused 2)"]},
        **dict.fromkeys(["fill", "mean", "scale"]),
        "sample_weight": "w",
        "target_mean": [460],
        "target_scale": [160],
        "absent_codes": {"city": [1, 2]},
        "refuses_missing": True,
    }
    for damage in (
        {"target_scale": None},
        {"absent_codes": {"city": [3]}},
        {"absent_codes": {}},
        {"sequence": 1},
        {"sequence": {"horizon": 0, "groups": [], "max_gap": "1h"}},
    ):
        with pytest.raises(ValueError, match="damaged"):
            MatrixDataset(homes, like=spec | damage)
    with pytest.raises(ValueError, match="upgrade"):
        MatrixDataset(homes, like=spec | {"version": 4})


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"sample_weight": "city"}, "'city' is categorical"),
        ({"sample_weight": np.ones(5)}, "matrix.join"),
        ({"standardize_target": True}, "needs a target"),
        ({"standardize_target": True, "target": "kind"}, "'kind' is categorical"),
        ({"standardize_target": True, "target": "id", "target_dtype": torch.int32}, "floating target_dtype"),
        ({"split_categorical": "city"}, "True or False"),
    ],
)
def test_bad_arguments_are_named(homes, arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        MatrixDataset(homes, **arguments)


@pytest.mark.parametrize("name", ["standardize_target", "split_categorical"])
def test_like_refuses_to_fit_anew(homes, name):
    with pytest.raises(ValueError, match="give those to the training set"):
        MatrixDataset(homes, like=MatrixDataset(homes, target="price"), **{name: True})
    fitted = MatrixDataset(homes, target="price", **{name: True})
    assert MatrixDataset(homes, like=fitted, **{name: True}).spec == fitted.spec


def test_a_fold_is_scaled_and_filled_by_its_own_training_rows(tmp_path):
    values = np.arange(40.0).reshape(-1, 2)
    values[[0, 19], 0] = NAN
    with mm.create(tmp_path / "m.npy", columns=["a", "y"]) as writer:
        writer.append(values)
    past, future = mm.open(tmp_path / "m.npy").folds(3, walk_forward=True)[0]
    spec = MatrixDataset(past, target="y", standardize=True, standardize_target=True, fill_missing="mean").spec
    assert (spec["fill"], spec["mean"], spec["target_mean"]) == ([5], [5], [5])
    assert MatrixDataset(future, like=spec).spec == spec
