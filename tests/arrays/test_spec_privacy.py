"""A spec is saved with a model, so it names no category of rows that were left out."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest

import mmapmatrix as mm
from mmapmatrix.numpy import MatrixDataset

FRAME = pd.DataFrame({"who": ["zoe", "hidden", "ann"] * 2, "x": np.arange(6.0), "y": ["no", "maybe", "yes"] * 2})


@pytest.fixture
def matrix(tmp_path):
    return mm.convert(FRAME, tmp_path / "all.npy", categorical=["who", "y"])


@pytest.fixture
def train(matrix):
    return MatrixDataset(matrix.filter({"who": ["ann", "zoe"]}), target="y")


def test_a_spec_names_only_the_categories_of_the_training_rows(matrix, train):
    valid = matrix.filter({"who": "hidden"})
    for dataset in (train, MatrixDataset(valid, like=train), MatrixDataset(valid, like=train.spec)):
        expected = {"who": ["zoe", "(unused 1)", "ann"], "y": ["(unused 0)", "no", "yes"]}
        assert dataset.spec["categories"] == expected


def test_other_rows_of_the_file_keep_their_codes_and_classes(matrix, train):
    by_spec, by_dataset = (MatrixDataset(matrix, like=like) for like in (json.loads(json.dumps(train.spec)), train))
    assert by_spec.classes == by_dataset.classes == ["maybe", "no", "yes"]
    for dataset in (by_spec, by_dataset):
        x, y = dataset[:3]
        assert (x[:, 0].tolist(), y.tolist()) == ([0, 1, 2], [1, 0, 2])


def test_in_another_file_a_category_that_was_left_out_is_new(train, tmp_path):
    other = mm.convert(FRAME[::-1][["who", "x"]], tmp_path / "other.npy", categorical=["who"])
    dataset = MatrixDataset(other, like=train.spec)
    assert dataset[[0, 2]][:, 0].tolist() == [2, 0]
    with pytest.raises(ValueError, match="the new category 'hidden'"):
        dataset[1]


def test_a_pickled_validation_set_keeps_the_categories_of_training(matrix, train):
    valid = MatrixDataset(matrix.filter({"who": "ann"}), like=train.spec)
    assert "zoe" in pickle.loads(pickle.dumps(valid)).spec["categories"]["who"]
