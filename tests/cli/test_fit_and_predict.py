import numpy as np
import pytest
from sklearn.metrics import r2_score, root_mean_squared_error

import mmapmatrix as mm
from mmapmatrix.regress import LinearRegressor
from mmapmatrix.torch import MLPClassifier
from tests.matrices import write_matrix


@pytest.fixture(autouse=True)
def files(in_a_folder):
    random = np.random.default_rng(0)
    for name, shift in (("train.npy", 0), ("valid.npy", 1)):
        x = random.normal(shift, 1, (500, 3))
        y = x @ [1, 2, 3] + random.normal(size=500)
        write_matrix(name, np.column_stack([x, y]), ["a", "b, c", "d", "y"], index=np.arange(500) + 1000)


def figures(out, model):
    (line,) = (line for line in out.splitlines() if line.startswith("y ") and model in line)
    return [float(text) for text in line.split()[-2:]]


@pytest.mark.parametrize("valid", [[], ["--valid", "valid.npy"]])
def test_fit_prints_held_out_errors_beside_those_of_the_mean(cli, valid):
    status, out, error = cli("fit", "train.npy", "--target", "y", "-o", "model", *valid)
    assert (status, error) == (0, "")
    train = mm.open("train.npy")
    train, held_out = (train, mm.open("valid.npy")) if valid else train.split(0.9, 0.1)
    model, truth = LinearRegressor.load("model"), held_out["y"]
    np.testing.assert_array_equal(model.coef_, LinearRegressor().fit(train, target="y").coef_)
    for name, guess in (("linear", model.predict(held_out)), ("the mean", 0 * truth + train["y"].mean())):
        expected = [root_mean_squared_error(truth, guess), r2_score(truth, guess)]
        assert figures(out, name) == pytest.approx(expected, abs=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize(
    "model",
    [["linear"], ["mlp", "--max-iter", 20, "--hidden-layer-sizes", "32,32", "--device", "cpu"]],
    ids=lambda it: it[0],
)
def test_fit_then_predict(cli, model):
    status, out, _ = cli("fit", "train.npy", "--target", "y", "-o", "model", "--model", *model)
    assert status == 0
    assert figures(out, model[0])[0] < figures(out, "the mean")[0] / 2
    for name in ("out.npy", "out.h5", "out.csv"):
        assert cli("predict", "model", "train.npy", "-o", name) == (
            0,
            f"{name}: predicted 'y' for 500 rows\n",
            "",
        )
    written = mm.open("out.npy")
    assert r2_score(mm.open("train.npy")["y"], written["predicted_y"]) > 0.8
    np.testing.assert_array_equal(mm.open("out.h5"), written)
    np.testing.assert_array_equal(
        np.loadtxt("out.csv", delimiter=",", skiprows=1), np.column_stack([written.index, written])
    )


@pytest.mark.parametrize(
    ("flags", "texts"), [(["mlp"], ("low", "high")), (["mlp-classifier", "--embedding-size", 0], None)], ids=str
)
def test_the_network_classifies(cli, flags, texts):
    x = mm.open("train.npy")[:, :2]
    is_high = x[:, 0] > 0
    write_matrix("m.npy", np.column_stack([x, is_high]), ["a", "b", "y"], categories={"y": texts} if texts else None)
    settings = "--max-iter", 8, "--hidden-layer-sizes", 64, "--device", "cpu"
    status, out, _ = cli("fit", "m.npy", "--target", "y", "-o", "model", *settings, "--model", *flags)
    assert status == 0
    assert min(figures(out, "mlp-classifier")) > 0.85  # the accuracy and the AUC
    assert cli("predict", "model", "m.npy", "-o", "out.npy")[0] == 0
    model = MLPClassifier.load("model")
    assert (set(model.classes_.tolist()), model.embeddings_ is None) == (set(texts or (0, 1)), not texts)
    np.testing.assert_allclose(mm.open("out.npy"), model.predict_proba("m.npy"), atol=1e-6)


def test_columns_are_names_or_positions(cli):
    assert cli("fit", "train.npy", "--target", "-1,a", "--features", "b, c", "--features", "2", "-o", "model")[0] == 0
    model = LinearRegressor.load("model")
    assert (model.feature_names_in_, model.coef_.shape) == (("b, c", "d"), (2, 2))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--target", "z"], "no column is named 'z'"),
        (["--holdout", "1"], "between 0 and 1"),
        (["--max-iter", "3"], "for --model mlp"),
        (["--model", "mlp", "--hidden-layer-sizes", "big"], "takes numbers with commas"),
        (["--device", "cpu"], "--device is for --model mlp"),
        (["--model", "mlp", "--device", "gpu"], "--device cannot be used"),
        (["--model", "mlp", "--device", "cuda:99"], "CUDA device"),
        (["--valid", ""], "error"),
        (["--valid", "narrow.npy"], "no column is named 'b, c'"),
        (["-o", "narrow.npy"], "exists"),
        (["-o", "train.npy", "--overwrite"], "the data itself"),
        (["-o", "absent/model"], "does not exist"),
    ],
)
def test_bad_arguments_are_refused_before_any_training(cli, monkeypatch, tmp_path, arguments, message):
    write_matrix("narrow.npy", np.ones((3, 2)), ["a", "y"])
    before = sorted(tmp_path.iterdir())
    monkeypatch.setattr(LinearRegressor, "fit", lambda *_, **__: pytest.fail("it trained"))
    status, out, error = cli("fit", "train.npy", "--target", "y", "-o", "model", *arguments)
    assert (status, out) == (1, "")
    assert message in error
    assert sorted(tmp_path.iterdir()) == before


def test_predict_with_a_file_that_is_no_model(cli):
    status, _, error = cli("predict", "train.npy", "valid.npy", "-o", "out.npy")
    assert status == 1
    assert "train.npy is not an mmapmatrix model" in error
