"""The specs and states that release 9b27066 saved keep their classes, sequences and missing values."""

import json
from pathlib import Path

import numpy as np
import pytest

import mmapmatrix as mm
from mmapmatrix.numpy import Loader, MatrixDataset, SequenceDataset

FOLDER = Path(__file__).parents[1] / "fixtures" / "training"
SAVED = json.loads((FOLDER / "saved.json").read_text())
STORED = FOLDER / "days.npy"


def rest(loader, state):
    loader.load_state_dict(state)
    return [y.tolist() for _, y in loader]


def test_a_spec_without_a_fill_keeps_missing_values():
    assert np.isnan(MatrixDataset(STORED, like=SAVED["no fill"])[5][0][0])
    with pytest.raises(ValueError, match="row 5 has a missing value in column 'x'"):
        MatrixDataset(STORED, like=SAVED["fill"])[5]


def test_a_spec_keeps_its_sequences():
    assert len(SequenceDataset(STORED, 3, horizon=1, target="y")) == 18
    dataset = SequenceDataset(STORED, 3, like=SAVED["sequences"]["spec"])
    assert len(dataset) == len(SequenceDataset(STORED, 3, like=dataset.spec)) == 21


@pytest.mark.parametrize(("name", "weights"), [("sequences", None), ("weighted sequences", "y")])
def test_a_state_keeps_its_sequences_and_so_do_later_ones(name, weights):
    dataset = SequenceDataset(STORED, 3, horizon=1, target="y", features="y")
    first, second = (Loader(dataset, 4, shuffle=True, weights=weights) for _ in range(2))
    first.load_state_dict(SAVED[name]["state"])
    state = first.state_dict()
    assert rest(first, SAVED[name]["state"]) == rest(second, state) == SAVED[name]["rest"]
    assert (len(dataset), len(first.dataset)) == (18, 21)


def test_a_stored_matrix_keeps_its_classes():
    dataset = MatrixDataset(STORED, target="sold", features="y")
    assert dataset.classes == ["yes", "no"]
    assert rest(Loader(dataset, 4), SAVED["classes"]["state"]) == SAVED["classes"]["rest"]


def test_a_state_never_resumes_with_other_classes():
    saved, text = SAVED["classes of text"], mm.open(FOLDER / "days.csv", index_col=0, categorical=["sold"])
    with pytest.raises(ValueError, match=r"classes of 'sold' were numbered as they first appear \('yes', 'no'\)"):
        rest(Loader(MatrixDataset(text, target="sold", features="y"), 4), saved["state"])
    listed = mm.open(FOLDER / "days.csv", index_col=0, categorical={"sold": ["yes", "no"]})
    for dataset in (MatrixDataset(text, like=saved["spec"]), MatrixDataset(listed, target="sold", features="y")):
        assert dataset.classes == ["yes", "no"]
        assert rest(Loader(dataset, 4), saved["state"]) == saved["rest"]
