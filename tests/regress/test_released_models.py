"""Models and specs of release 9b27066, which read other programs' HDF5 files bare, do as they did or refuse."""

import json
import pickle
from pathlib import Path

import h5py
import lightgbm
import numpy as np
import pytest
import xgboost

import mmapmatrix as mm
from mmapmatrix.numpy import MatrixDataset
from mmapmatrix.regress import LinearRegressor, to_lightgbm, to_xgboost

FOLDER = Path(__file__).parents[1] / "fixtures" / "models"
RECORDED = json.loads((FOLDER / "predictions.json").read_text())
CAUSES = {
    "packed.h5": "the attributes 'add_offset', 'scale_factor'",
    "matlab.h5": "the attributes 'MATLAB_class'",
    "named.h5ad": "column 0 of .* is named 'CD4'",
    "reordered.h5ad": "column 0 of .* is named '1'",
}


def predictions(model, path):
    if isinstance(model, LinearRegressor):
        return model.predict(path)
    return model.predict((to_xgboost if isinstance(model, xgboost.Booster) else to_lightgbm)(path, reference=model))


@pytest.fixture(params=["linear.model", "linear.pickle", "linear.again", "lightgbm.txt", "xgboost.json"])
def released(request, tmp_path):
    """A model, and what it predicted."""
    LinearRegressor.load(FOLDER / "linear.model").save(tmp_path / "again")
    load = {
        ".model": LinearRegressor.load,
        ".pickle": lambda path: pickle.loads(path.read_bytes()),
        ".again": lambda _: LinearRegressor.load(tmp_path / "again"),
        ".txt": lambda path: lightgbm.Booster(model_file=path),
        ".json": lambda path: xgboost.Booster(model_file=path),
    }
    path = FOLDER / request.param
    return load[path.suffix](path), RECORDED[path.stem]


def test_a_file_that_is_read_as_it_was_is_predicted_as_before(released):
    model, expected = released
    for name in ("plain.h5", "counted.h5ad"):
        np.testing.assert_allclose(predictions(model, FOLDER / name), expected, rtol=1e-6)


def test_a_file_that_is_read_otherwise_is_refused_by_name(released, tmp_path):
    with pytest.raises(ValueError, match=f"copy.npy .* {CAUSES['packed.h5']}"):
        predictions(released[0], mm.convert(FOLDER / "packed.h5", tmp_path / "copy.npy"))
    for name, cause in CAUSES.items():
        with pytest.raises(ValueError, match=f"{cause}.*fit it again"):
            predictions(released[0], FOLDER / name)


def test_the_bare_array_is_still_predicted_but_the_file_not_scored():
    model = LinearRegressor.load(FOLDER / "linear.model")
    with h5py.File(FOLDER / "packed.h5") as file:
        np.testing.assert_allclose(model.predict(file["t"][:, :2]), RECORDED["linear"])
    with pytest.raises(ValueError, match="fit it again"):
        model.score(FOLDER / "packed.h5")


@pytest.mark.parametrize("way", ["saved", "pickled"])
def test_a_new_model_predicts_the_true_values(way, tmp_path):
    for name in ("packed.h5", "reordered.h5ad"):
        matrix = mm.open(FOLDER / name)
        model = LinearRegressor().fit(matrix, target=2)
        model.save(tmp_path / name)
        model = LinearRegressor.load(tmp_path / name) if way == "saved" else pickle.loads(pickle.dumps(model))
        np.testing.assert_allclose(model.predict(matrix), model.predict(matrix[:, :2]))


@pytest.mark.parametrize("name", ["packed.h5", "reordered.h5ad"])
def test_a_new_booster_predicts_the_true_values_of_the_file_and_of_its_copy(name, tmp_path):
    matrix = mm.open(FOLDER / name)
    light = lightgbm.train({"verbose": -1, "num_threads": 1, "min_data_in_leaf": 5}, to_lightgbm(matrix, target=2), 1)
    extreme = xgboost.train({"nthread": 1}, to_xgboost(matrix, target=2), 1)
    for rows in (matrix, mm.convert(matrix, tmp_path / "copy.npy")):
        np.testing.assert_allclose(predictions(light, rows), light.predict(matrix[:, :2]))
        np.testing.assert_allclose(predictions(extreme, rows), extreme.inplace_predict(matrix[:, :2]))


@pytest.mark.parametrize("way", ["saved", "saved again", "dataset", "pickled"])
def test_a_released_spec_serves_what_it_did_or_refuses_by_name(way, tmp_path):
    recorded = json.loads((FOLDER / "dataset.json").read_text())
    plain = MatrixDataset(FOLDER / "plain.h5", like=recorded["spec"])
    ways = {"saved": recorded["spec"], "saved again": plain.spec, "dataset": plain}
    like = pickle.loads(pickle.dumps(plain)) if way == "pickled" else ways[way]
    with h5py.File(FOLDER / "packed.h5") as file:
        bare = mm.convert(file["t"][:], tmp_path / "bare.npy")
    for same in (FOLDER / "plain.h5", FOLDER / "counted.h5ad", bare):
        np.testing.assert_allclose(MatrixDataset(same, like=like)[:3][0], recorded["x"], rtol=1e-6)
    for name, cause in CAUSES.items():
        with pytest.raises(ValueError, match=f"{cause}.*this spec.*make the training set again"):
            MatrixDataset(FOLDER / name, like=like)
    with pytest.raises(ValueError, match=f"copy.npy .* {CAUSES['packed.h5']}"):
        MatrixDataset(mm.convert(FOLDER / "packed.h5", tmp_path / "copy.npy"), like=like)


@pytest.mark.parametrize("name", CAUSES)
def test_a_new_spec_serves_the_true_values(name):
    train = MatrixDataset(FOLDER / name, target=2, standardize=True)
    for like in (json.loads(json.dumps(train.spec)), pickle.loads(pickle.dumps(train))):
        np.testing.assert_array_equal(MatrixDataset(FOLDER / name, like=like)[:][0], train[:][0])
