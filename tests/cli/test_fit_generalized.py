"""`fit` and `predict` for counts, amounts and classes."""

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

import mmapmatrix as mm
from mmapmatrix.regress import GLMRegressor, LogisticRegression


@pytest.fixture(autouse=True)
def frame(in_a_folder):
    random = np.random.default_rng(0)
    x, years = random.normal(size=400), random.uniform(0.2, 2, 400)
    claims = random.poisson(years * np.exp(x))
    frame = pd.DataFrame({"x": x, "years": years, "claims": claims, "any": np.where(claims, "yes", "no")})
    mm.convert(frame[:300], "train.npy")
    mm.convert(frame[300:][::-1], "valid.npy")
    return frame


def fit(cli, *flags):
    status, out, error = cli("fit", "train.npy", "--valid", "valid.npy", "-o", "model", *flags)
    assert (status, error) == (0, "")
    heading, *rows = (line.split() for line in out.split("\n\n")[1].splitlines())
    return heading[2:], [[float(text) for text in row if text[-1].isdigit()] for row in rows], out


def test_a_count_with_its_exposure(cli, frame):
    flags = "--model", "tweedie", "--power", 1.2, "--target", "claims", "--exposure", "years", "--exclude", "any"
    heading, figures, out = fit(cli, *flags)
    assert "for 'claims'" in out
    train, valid = frame[:300], frame[300:]
    model = GLMRegressor("tweedie", power=1.2).fit(train, target="claims", features=["x"], exposure="years")
    both = model.predict(valid), valid["years"] * train["claims"].sum() / train["years"].sum()
    deviances = [metrics.mean_tweedie_deviance(valid["claims"], each, power=1.2) for each in both]
    assert heading == ["deviance", "D²"]
    np.testing.assert_allclose([row[0] for row in figures], deviances, rtol=1e-4)
    assert figures[0][1] == pytest.approx(model.score(valid), abs=1e-4)
    for flags, exposure in ((), None), (("--exposure", 1), 1):
        assert cli("predict", "model", "train.npy", "-o", "out.npy", "--overwrite", *flags)[0] == 0
        np.testing.assert_allclose(mm.open("out.npy")[:, 0], model.predict(train, exposure=exposure), rtol=1e-6)


def test_classes_under_a_lasso(cli, frame):
    heading, figures, out = fit(cli, "--model", "logistic", "--target", "any", "--exclude", "claims", "--alpha", "auto")
    model, valid = LogisticRegression.load("model"), frame[300:]
    assert (model.l1_ratio, model.standardize, model.deviance_path_.shape) == (1, True, (100, 5))
    assert heading == ["log", "loss", "accuracy", "AUC"]
    expected = metrics.log_loss(valid["any"], model.predict_proba(valid)), np.mean(model.predict(valid) == valid["any"])
    np.testing.assert_allclose(figures[0][:2], expected, rtol=1e-4)
    assert figures[0][2] == round(metrics.roc_auc_score(valid["any"], model.predict_proba(valid)[:, 1]), 4)
    assert figures[1][2] == 0.5
    assert f"alpha {model.alpha_:g} is the best of 100, with a log loss of" in out
    assert cli("predict", "model", "valid.npy", "-o", "out.npy")[0] == 0
    np.testing.assert_allclose(mm.open("out.npy")["any=yes"], model.predict_proba(valid)[::-1, 1])


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--exposure", "years"], "--exposure is for --model poisson"),
        (["--model", "gamma", "--power", 1.5], "--power is for --model tweedie"),
        (["--model", "poisson", "--standardize"], "give --alpha too"),
        (["--model", "gamma"], "has 0 in 'claims', but a gamma target is above 0"),
        (["--model", "poisson"], "no row of 'any=no' has a 'claims' above 0"),
    ],
)
def test_mistakes(cli, flags, message):
    status, _, error = cli("fit", "train.npy", "--target", "claims", "-o", "model", *flags)
    assert status == 1
    assert message in error
