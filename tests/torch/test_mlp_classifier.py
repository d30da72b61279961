"""What is particular to MLPClassifier."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss
from sklearn.utils.estimator_checks import check_estimator

import mmapmatrix as mm
from mmapmatrix.regress import evaluate
from mmapmatrix.torch import MLPClassifier, MLPRegressor
from tests.matrices import write_matrix
from tests.regress.test_protocol import ROUNDING

QUICK = {"hidden_layer_sizes": 32, "batch_size": 100, "learning_rate_init": 0.02, "max_iter": 5}


@pytest.fixture(scope="module")
def rings():
    """Two features, and the number of the ring that they are in."""
    x = np.random.default_rng(0).uniform(-1, 1, (1500, 2))
    return x, np.digitize(np.hypot(*x.T), [0.6, 0.95])


def explained(model, table, truth):
    shares = pd.Series(truth).value_counts(normalize=True)
    return 1 - log_loss(truth, model.predict_proba(table), labels=model.classes_) / -(shares @ np.log(shares))


@pytest.mark.parametrize("embedding_size", [8, 0])
def test_classes_go_by_their_texts_and_not_by_their_codes(rings, tmp_path, embedding_size):
    x, ring = rings
    texts, values = np.array(["c", "a", "b"]), np.column_stack([x, ring])
    train = write_matrix(tmp_path / "train.npy", values[:1200], categories={"2": (*texts.tolist(), "absent")})
    values[:, 2] = 3 - ring
    valid = write_matrix(tmp_path / "valid.npy", values[1200:], categories={"2": ("other", *texts[::-1].tolist())})
    model = MLPClassifier(**QUICK, embedding_size=embedding_size).fit(train, target=-1, valid=valid)
    truth = texts[ring[1200:]]
    assert sorted(model.classes_) == ["a", "b", "c"]
    assert 0.8 < model.score(valid) == np.mean(model.predict(valid) == truth)
    probabilities = pd.DataFrame(model.predict_proba(valid), columns=model.classes_)
    loss = log_loss(truth, probabilities[["a", "b", "c"]])
    assert evaluate(model, valid)["log_loss"].item() == pytest.approx(loss)
    assert max(model.validation_scores_) == pytest.approx(
        1 - loss / log_loss(truth, [np.bincount(ring[1200:])[[1, 2, 0]] / 300] * 300), abs=1e-4
    )


@pytest.mark.parametrize("classes", [[-5, 2**40, 2**40 + 1], ["a", "b", "c"], [False, True, True]], ids=str)
def test_classes_keep_their_type_through_files_and_pickles(rings, tmp_path, classes):
    x, y = rings[0], np.array(classes)[rings[1]]
    model = MLPClassifier(**QUICK).fit(x[:1200], y[:1200], valid=(x[1200:], y[1200:]))
    assert max(model.validation_scores_) == pytest.approx(explained(model, x[1200:], y[1200:]), abs=1e-4)
    model.save(tmp_path / "model")
    for again in (MLPClassifier.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert (predicted := again.predict(x)).dtype == y.dtype
        assert 0.85 < np.mean(predicted == y) == again.score(x, y)
        np.testing.assert_array_equal(again.predict_proba(x), model.predict_proba(x))
    with pytest.raises(mm.FormatError, match="use MLPClassifier.load"):
        MLPRegressor.load(tmp_path / "model")


def test_weights_set_the_probabilities_and_rows_without_a_class_are_left_out():
    y, weights = np.tile([0, 1, 2, np.nan], 200), np.tile([3.0, 1, 0, 5], 200)
    with pytest.warns(mm.MatrixWarning, match="missing in 200"):
        model = MLPClassifier(**QUICK, early_stopping=False).fit(np.ones((800, 1)), y, sample_weight=weights)
    assert (model.classes_.tolist(), model.class_prior_.tolist()) == ([0, 1], [0.75, 0.25])
    np.testing.assert_allclose(model.predict_proba([[1]]), [[0.75, 0.25]], atol=0.05)


def test_what_is_no_class_is_refused(rings):
    x, ring = rings
    for arguments, message in [
        ({"y": x[:, 0] / 3}, "whole numbers or texts"),
        ({"y": 0 * ring}, "only one class"),
        ({"y": np.arange(1500)}, "more than 1,000 classes"),
        ({"y": np.column_stack([ring, ring])}, "one target"),
        ({"y": ring, "valid": (x + 1, ring + 1)}, "class 3 .* never saw"),
        ({"y": ring.astype(str), "valid": (x + 1, (ring + 1).astype(str))}, "class 3 .* never saw"),
    ]:
        with pytest.raises(ValueError, match=message):
            MLPClassifier(2, max_iter=1).fit(x, **arguments)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
def test_the_estimator_checks():
    model = MLPClassifier(16, batch_size=128, max_iter=8, learning_rate_init=0.05, early_stopping=False)
    failed = {result["check_name"] for result in check_estimator(model, on_fail=None) if result["status"] == "failed"}
    assert failed - ROUNDING == {
        "check_estimators_empty_data_messages",
        "check_sample_weight_equivalence_on_dense_data",
        "check_supervised_y_2d",
    }
