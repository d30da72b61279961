"""A linear model goes by the texts of its categories, and never by the order in which the rows were stored."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import mmapmatrix as mm
from mmapmatrix.regress import ElasticNetRegressor, GLMRegressor, LinearRegressor, LogisticRegression, evaluate

FEATURES = ["shop", "x", "member"]
NAMES = ("shop=s2", "shop=s9", "shop=s10", "x", "member=no", "member=yes")
MODELS = [LinearRegressor(), ElasticNetRegressor(0.01), GLMRegressor("poisson"), LogisticRegression()]


@pytest.fixture
def frame(in_a_folder):
    """Its categories are equally common, so only their order can choose the references."""
    random, rows = np.random.default_rng(0), 120
    shop, member = np.resize(["s10", "s2", "s9"], rows), np.resize(["yes", "no"], rows)
    x = random.normal(size=rows).round(2)
    y = random.logistic(size=rows) < x + (shop == "s9") - (member == "no")
    return pd.DataFrame({"shop": shop, "x": x, "member": member, "y": y * 1})


def converted(frame, name):
    frame.to_csv(f"{name}.csv", index=False)
    return mm.convert(f"{name}.csv", f"{name}.npy")


@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_shuffling_the_rows_of_a_csv_changes_nothing(frame, model):
    one, other = converted(frame, "one"), converted(frame[::-1], "other")
    assert all(one.categories[name] != other.categories[name] for name in ("shop", "member"))
    first, second = (type(model)(**model.get_params()).fit(each, target="y") for each in (one, other))
    assert first.coef_names_ == second.coef_names_ == NAMES
    np.testing.assert_allclose(first.coef_, second.coef_, atol=1e-7)
    if not model.alpha:
        pd.testing.assert_frame_equal(first.summary(one), second.summary(other))
        assert first.summary().query("coef == 0").index.tolist() == ["shop=s2", "member=no"]


@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_an_array_still_has_the_codes_of_the_training_matrix(frame, model):
    matrix = converted(frame, "rows")
    model.fit(matrix, target="y").save("model")
    x, expected = matrix[:, FEATURES], evaluate(model, matrix)
    for each in (model, type(model).load("model"), pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(each.predict(x), model.predict(matrix))
        pd.testing.assert_frame_equal(evaluate(each, x, matrix["y"]), expected)


def test_a_given_order_stays_and_a_second_fit_forgets_the_codes_of_the_first(frame):
    model, order = LinearRegressor().fit(converted(frame, "rows"), target="y"), ["s9", "s10", "s2"]
    matrix = mm.convert("rows.csv", "given.npy", categorical={"shop": order, "member": ["yes", "no"]})
    assert model.fit(matrix, target="y").coef_names_[:3] == tuple(f"shop={text}" for text in order)
    assert model.coef_[0] == 0
    np.testing.assert_array_equal(model.predict(matrix[:, FEATURES]), model.predict(matrix))


def test_a_wide_fit_has_the_same_order(frame, configure):
    configure(least_wide_inputs=1)
    frame = frame[:12].assign(**{f"z{at}": np.sin(np.arange(12) * at) for at in range(1, 20)})
    one, other = converted(frame, "one"), converted(frame[::-1], "other")
    for model in (LinearRegressor(1), LogisticRegression(0.1)):
        first = model.fit(one, target="y").coef_
        np.testing.assert_allclose(model.fit(other, target="y").coef_, first, atol=1e-6)
        assert model.coef_names_[: len(NAMES)] == NAMES


def test_places_that_are_no_permutation_are_damage(frame):
    LinearRegressor().fit(converted(frame, "rows"), target="y").save("model")
    with np.load("model") as members:
        np.savez("damaged.npz", **{**members, "places": np.zeros_like(members["places"])})
    with pytest.raises(mm.FormatError, match="places of the codes"):
        LinearRegressor.load("damaged.npz")


def test_a_file_of_an_earlier_release_keeps_its_stored_order():
    matrix = mm.open(Path(__file__).parents[1] / "fixtures/releases/9b27066/stored/homes.npy")
    texts = list(matrix.categories["kind"])
    assert texts != sorted(texts)
    with pytest.warns(mm.MatrixWarning, match="'age' is missing"):
        model = LinearRegressor().fit(matrix, target="age", features=["kind"])
    assert model.coef_names_ == tuple(f"kind={text}" for text in texts)
