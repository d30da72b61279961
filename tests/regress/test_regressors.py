"""What all regressors promise."""

import csv
import json
import pickle

import numpy as np
import pytest

import mmapmatrix as mm
from mmapmatrix.regress import ElasticNetRegressor, LinearRegressor
from tests.matrices import write_matrix

COLUMNS = ["size", "town", "age", "price"]
TOWNS = {"town": ("Ash", "Birch", "Cedar", "Deal")}
LABELS = [f"house {row}" for row in range(400)]

pytestmark = pytest.mark.filterwarnings("ignore:the best alpha:mmapmatrix.MatrixWarning")


def small_net():
    return ElasticNetRegressor([0.01, 0.1], l1_ratio=0.9)


def small_mlp():
    from mmapmatrix.torch import MLPRegressor

    return MLPRegressor((16,), batch_size=64, max_iter=12, learning_rate_init=0.02)


@pytest.fixture(scope="module", params=[LinearRegressor, small_net, small_mlp], ids=["linear", "net", "mlp"])
def make(request):
    return request.param


@pytest.fixture(scope="module")
def houses(tmp_path_factory):
    """No house is in Deal."""
    random = np.random.default_rng(0)
    size, town, age = random.normal(90, 20, 400), random.integers(0, 3, 400), random.normal(30, 9, 400)
    price = 1e6 + 2 * size - age + np.array([0, 90, -40])[town] + random.normal(size=400)
    path = tmp_path_factory.mktemp("houses") / "houses.npy"
    return write_matrix(path, np.column_stack([size, town, age, price]), COLUMNS, index=LABELS, categories=TOWNS)


@pytest.fixture(scope="module")
def model(make, houses):
    return make().fit(houses, target="price")


def test_codes_are_not_quantities(model, houses):
    assert model.score(houses) > 0.95


def test_columns_and_categories_are_matched_by_name(model, houses, tmp_path):
    values = np.column_stack([houses["age"], np.full(400, np.inf), 2 - houses["town"], houses["size"]])
    other = write_matrix(
        tmp_path / "other.h5",
        values,
        ["age", "extra", "town", "size"],
        categories={"town": TOWNS["town"][2::-1]},
    )
    np.testing.assert_allclose(model.predict(other), model.predict(houses), rtol=1e-10)


def test_an_unseen_category_is_treated_as_missing(model, tmp_path):
    values = np.array([[80, code, 20] for code in (np.nan, 0, 1, 2)])
    other = write_matrix(tmp_path / "other.npy", values, COLUMNS[:3], categories={"town": ("Elm", "Deal", "Birch")})
    with pytest.warns(mm.MatrixWarning, match="training saw no 'town=Deal', 'town=Elm'"):
        missing, new, absent, known = model.predict(other)
    assert [new, absent] == pytest.approx([missing, missing], rel=1e-10)
    assert known > missing + 20


def test_a_missing_feature_takes_the_training_mean(model, houses, tmp_path):
    values = np.array([[np.nan, 1, 20], [model._means[0], 1, 20]])
    first, second = model.predict(write_matrix(tmp_path / "other.npy", values, COLUMNS[:3], categories=TOWNS))
    assert first == pytest.approx(second, rel=1e-10)
    assert model._means[0] == pytest.approx(houses["size"].mean(), rel=0.02)


@pytest.mark.parametrize("suffix", [".npy", ".h5"])
def test_predictions_stream_to_a_matrix_with_their_labels(model, houses, tmp_path, suffix):
    view = houses.select(slice(None, None, -1))
    written = model.predict(view, out=tmp_path / f"out{suffix}")
    np.testing.assert_array_equal(written["predicted_price"], model.predict(view))
    assert list(written.index) == LABELS[::-1]
    with pytest.raises(FileExistsError):
        model.predict(view, out=tmp_path / f"out{suffix}")
    assert model.predict(houses.select([]), out=tmp_path / f"out{suffix}", overwrite=True).shape == (0, 1)


def test_predictions_stream_to_csv(model, houses, tmp_path):
    assert model.predict(houses, out=tmp_path / "out.csv") is None
    header, *rows = csv.reader((tmp_path / "out.csv").read_text().splitlines())
    assert header == ["", "predicted_price"]
    assert [(label, float(text)) for label, text in rows] == list(zip(LABELS, model.predict(houses), strict=True))


def test_a_failed_prediction_leaves_no_file(model, houses, tmp_path):
    values = np.array(houses)
    values[-1, 2] = np.inf
    other = write_matrix(tmp_path / "other.h5", values, COLUMNS, categories=TOWNS)
    with pytest.raises(ValueError, match="infinite value in 'age'"):
        model.predict(other, out=tmp_path / "out.npy")
    with pytest.raises(ValueError, match="the data itself"):
        model.predict(other, out=tmp_path / "other.h5", overwrite=True)
    with pytest.raises(ValueError, match=r"\.npy, \.h5, \.hdf5, \.csv or \.parquet"):
        model.predict(houses, out=tmp_path / "out.txt")
    assert [path.name for path in tmp_path.iterdir()] == ["other.h5"]


def test_data_that_does_not_fit_the_model(model, houses, tmp_path):
    with pytest.raises(KeyError, match="no column is named 'age'"):
        model.predict(houses.select(columns=["size", "town"]))
    with pytest.raises(ValueError, match="'town' was categorical in training, but is numeric here"):
        model.predict(write_matrix(tmp_path / "plain.npy", houses[:], COLUMNS))
    with pytest.raises(ValueError, match="'town' is not one of the codes"):
        model.predict(write_matrix(tmp_path / "stray.npy", [[1, -1, 1]], COLUMNS[:3], categories=TOWNS))
    with pytest.raises(ValueError, match="X has 4 features, but .* is expecting 3"):
        model.predict(houses[:5])


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"target": "prize"}, KeyError, "did you mean 'price'"),
        ({"target": 4}, IndexError, "out of range"),
        ({"target": None}, ValueError, "column to predict"),
        ({"target": "town"}, ValueError, "categorical"),
        ({"target": "price", "features": ["age", -1]}, ValueError, "'price' is there twice"),
        ({"target": "price", "features": []}, ValueError, "at least one"),
    ],
)
def test_bad_columns(make, houses, arguments, error, message):
    with pytest.raises(error, match=message):
        make().fit(houses, **arguments)


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        ((slice(None), 1, np.nan), "'1' is missing in all"),
        ((slice(50, 90), 0, np.inf), "infinite value in '0'"),
        ((slice(50, 90), 1, -np.inf), "infinite value in '1'"),
    ],
)
def test_data_that_cannot_be_fitted(make, tmp_path, cell, message):
    values = np.arange(200.0).reshape(100, 2)
    values[cell[:2]] = cell[2]
    with pytest.raises(ValueError, match=message):
        make().fit(write_matrix(tmp_path / "bad.npy", values), target=1)


def test_a_plain_network_refuses_too_many_categories(tmp_path):
    matrix = write_matrix(tmp_path / "bad.npy", np.zeros((100, 2)), categories={"0": tuple(map(str, range(1001)))})
    with pytest.raises(ValueError, match="1,001 categories.*features"):
        small_mlp().set_params(embedding_size=0).fit(matrix, target=1)


def test_no_rows_and_no_fit(make, houses, tmp_path):
    with pytest.raises(ValueError, match="no rows"):
        make().fit(houses.select([]), target="price")
    for use in (lambda model: model.predict(houses), lambda model: model.save(tmp_path / "model")):
        with pytest.raises(ValueError, match="not fitted"):
            use(make())


def test_save_and_load(model, houses, tmp_path):
    path = tmp_path / "model"
    model.save(path)
    for loaded in (type(model).load(path), pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(loaded.predict(houses), model.predict(houses))
        assert repr(loaded) == repr(model)
        assert vars(loaded).keys() >= {name for name in vars(model) if not name.startswith("_")}
    with pytest.raises(FileExistsError):
        model.save(path)
    model.save(path, overwrite=True)
    assert list(tmp_path.iterdir()) == [path]


def test_a_damaged_model_is_refused_or_unharmed(model, houses, tmp_path):
    path = tmp_path / "model"
    model.save(path)
    whole, refused, expected = path.read_bytes(), 0, model.predict(houses.select([0, 1]))
    for at in range(0, len(whole), 97):
        for damaged in (whole[:at], whole[:at] + bytes([whole[at] ^ 4]) + whole[at + 1 :]):
            path.write_bytes(damaged)
            try:
                np.testing.assert_array_equal(type(model).load(path).predict(houses.select([0, 1])), expected)
            except mm.FormatError:
                refused += 1
    assert refused > len(whole) // 97


@pytest.mark.parametrize(
    ("header", "arrays", "message"),
    [
        ({"format_version": 4}, {}, "upgrade mmapmatrix"),
        ({"kind": "Forest"}, {}, "Forest"),
        ({}, {"means": np.zeros(2)}, "do not fit together"),
        ({}, {"means": np.array([print], object)}, "allow_pickle"),
    ],
)
def test_other_model_files(model, tmp_path, header, arrays, message):
    model.save(tmp_path / "model")
    with np.load(tmp_path / "model") as saved:
        description = json.dumps(json.loads(saved["description"].item()) | header).encode()
        np.savez(tmp_path / "changed.npz", **{**saved, "description": description, **arrays})
    with pytest.raises(mm.FormatError, match=message):
        type(model).load(tmp_path / "changed.npz")


def test_a_regressor_takes_the_files_that_open_takes(tmp_path):
    paths = [tmp_path / f"{part}.npy" for part in range(2)]
    for part, path in enumerate(paths):
        write_matrix(path, [[part, 3.0 * part], [part + 2, 3.0 * part + 6]], ["x", "y"])
    np.testing.assert_allclose(LinearRegressor().fit(paths, target="y").predict(paths), [0, 6, 3, 9], atol=1e-9)
