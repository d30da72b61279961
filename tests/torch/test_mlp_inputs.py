"""What the network makes of gaps, categories, wide tables and long epochs, and what it keeps of them."""

import copy
import json
import pickle

import numpy as np
import pandas as pd
import pytest

import mmapmatrix as mm
from mmapmatrix._models import network_predicting
from mmapmatrix.regress import evaluate, importances
from mmapmatrix.torch import MLPRegressor
from tests.matrices import write_matrix

QUICK = {"hidden_layer_sizes": 32, "batch_size": 100, "learning_rate_init": 0.01, "max_iter": 5}


@pytest.fixture(scope="module")
def shops():
    """A gap in `stock` means something of its own, and `town` has more categories than `kind`, which comes first."""
    random = np.random.default_rng(0)
    size, stock = random.uniform(0, 1, (2, 2000))
    kind, town = random.integers(0, 2, 2000), random.integers(0, 5, 2000)
    stock[::4] = np.nan
    sales = (size > 0.7) + np.nan_to_num(stock, nan=-2) + kind + town % 2
    columns = {"kind": np.array(["b", "a"])[kind], "size": size, "town": np.array([*"vwxyz"])[town], "stock": stock}
    return pd.DataFrame({**columns, "sales": sales})


@pytest.fixture(scope="module")
def model(shops):
    return MLPRegressor(**QUICK).fit(shops, target="sales")


def test_a_gap_has_an_embedding_of_its_own(shops, model):
    errors = model.predict(shops) - shops["sales"]
    assert errors[shops["stock"].isna()].abs().mean() < 0.25
    assert model.score(shops) > 0.95


@pytest.mark.slow
def test_dropout_leaves_no_bias_on_a_table_without_noise():
    x = np.random.default_rng(0).uniform(size=(30_000, 3))
    y = np.sin(6 * x[:, 0]) + x[:, 1] * x[:, 2]
    model = MLPRegressor(max_iter=12).fit(x, y)
    assert min(model.validation_scores_[-3:]) > 0.99985  # with dropout before a ReLU, the error is twice that


def test_a_gap_that_training_never_saw_takes_the_mean(shops):
    model = MLPRegressor(**QUICK | {"max_iter": 1}, early_stopping=False).fit(shops, target="sales")
    gaps, means = (model.predict(shops[:9].assign(size=value)) for value in (np.nan, shops["size"].mean()))
    np.testing.assert_allclose(gaps, means, atol=1e-5)


def test_values_beyond_the_training_rows_count_as_the_nearest(shops, model):
    np.testing.assert_array_equal(*(model.predict(shops[:9].assign(size=value)) for value in (1.0, 1e30)))
    with pytest.raises(ValueError, match="'size'"):
        model.predict(shops[:9].assign(size=np.inf))


def test_a_new_category_counts_as_missing(shops, model):
    with pytest.warns(mm.MatrixWarning, match="town=new"):
        found = model.predict(shops[:9].assign(town="new"))
    np.testing.assert_array_equal(found, model.predict(shops[:9].assign(town=np.nan)))


def test_the_edges_come_from_the_rows_that_are_trained_on():
    x = np.arange(300.0)[:, np.newaxis]
    weights = (x[:, 0] >= 50) * 1.0
    model = MLPRegressor(2, max_iter=1).fit(
        x[:200], -x[:200, 0], sample_weight=weights[:200], valid=(x[200:], -x[200:, 0])
    )
    edges = model.embeddings_["edges"][0]
    assert (edges.min(), edges.max()) == (50, 199)


@pytest.mark.parametrize("features", [["size"], ["kind"], ["kind", "town"]])
def test_either_kind_of_feature_may_be_absent(shops, features, tmp_path):
    model = MLPRegressor(**QUICK | {"max_iter": 1}).fit(
        shops[:1500], target="sales", features=features, valid=shops[1500:]
    )
    model.save(tmp_path / "model")
    assert MLPRegressor.load(tmp_path / "model").score(shops[1500:]) == pytest.approx(
        model.validation_scores_[0], abs=1e-5
    )


@pytest.mark.parametrize("dtype", ["uint8", "int64", "float16"])
def test_any_real_dtype_gives_the_model_of_its_values(dtype, tmp_path):
    values = np.random.default_rng(0).integers(0, 9, (200, 3)).astype(dtype)
    ours, theirs = (
        MLPRegressor(4, max_iter=1).fit(each, target=-1).predict(each)
        for each in (write_matrix(tmp_path / f"{it}.npy", values.astype(it)) for it in (dtype, "float64"))
    )
    np.testing.assert_allclose(ours, theirs, rtol=1e-4)


def test_very_many_categories_are_learned_without_widening(tmp_path):
    random = np.random.default_rng(0)
    codes, effects = random.integers(0, 100, 4000) * 500, random.normal(size=50_000)
    values = np.column_stack([codes % 3, codes, effects[codes]])
    categories = {"0": ("a", "b", "c"), "1": tuple(f"id{at}" for at in range(50_000))}
    train, test = write_matrix(tmp_path / "m.npy", values, categories=categories).split(0.8, 0.2)
    model = MLPRegressor(**QUICK).fit(train, target=-1, valid=test)
    assert 0.9 < model.score(test) == pytest.approx(max(model.validation_scores_), abs=1e-5)
    assert model.coefs_[0].shape == (16, 32)


def test_a_wide_table_gets_short_embeddings():
    x = np.random.default_rng(0).normal(size=(64, 1000))
    model = MLPRegressor(4, max_iter=1, early_stopping=False).fit(x, -x[:, 0])
    assert model.coefs_[0].shape == (1000, 4)
    assert np.isfinite(model.predict(x)).all()


def test_several_weighted_targets_are_evaluated(shops):
    table = shops.assign(half=shops["sales"] / 2 + 100, w=np.tile([1.0, 2, 0, 1, 1], 400))
    table.loc[table["w"] == 0, ["sales", "half"]] = 1e3
    model = MLPRegressor(**QUICK).fit(table, target=["sales", "half"], sample_weight="w")
    assert (evaluate(model, table, sample_weight="w")["r2"] > 0.9).tolist() == [True, True]


def test_the_importances_find_the_feature_that_matters_most(shops, model):
    assert importances(model, shops).index[0] == "stock"


def test_a_long_epoch_is_validated_and_ended_on_the_way(shops, configure):
    configure(network_round_steps=4, network_validation_runs=2)
    train, valid = shops[:1200], shops[1200:]
    whole = MLPRegressor(**QUICK | {"max_iter": 2}).fit(train, target="sales", valid=valid)
    assert (whole.n_iter_, len(whole.loss_curve_), len(whole.validation_scores_)) == (2, 6, 6)
    sample = pd.concat([valid[:256], valid[-256:]])
    assert whole.score(sample) == pytest.approx(max(whole.validation_scores_), abs=1e-5)
    stopped = MLPRegressor(**QUICK, n_iter_no_change=1, tol=0.99).fit(train, target="sales", valid=valid)
    assert (stopped.n_iter_, stopped.loss_curve_) == (1, whole.loss_curve_[:2])


def test_files_pickles_and_copies_predict_the_same(shops, model, tmp_path):
    model.save(tmp_path / "model")
    pickled = pickle.dumps(model)
    assert b"_models" not in pickled
    for again in (MLPRegressor.load(tmp_path / "model"), pickle.loads(pickled), copy.deepcopy(model)):
        assert (repr(again), again.n_iter_) == (repr(model), model.n_iter_)
        np.testing.assert_array_equal(again.predict(shops), model.predict(shops))


def test_the_file_is_as_the_formats_page_says(shops, model, tmp_path):
    model.save(tmp_path / "model")
    with np.load(tmp_path / "model") as archive:
        saved = dict(archive)
    vocabularies, inputs = json.loads(saved["description"].item())["schema"]["vocabularies"], []
    for name, edges, table in zip(["size", "stock"], saved["edges"], saved["number_embeddings"], strict=True):
        edges = edges[np.isfinite(edges)]
        found = np.column_stack([np.interp(shops[name], edges, each[: len(edges)]) for each in table.T])
        inputs.append(np.where(np.isnan(found), table[-1], found))
    for name, first in (("town", 0), ("kind", 6)):
        inputs.append(saved["category_embeddings"][[first + vocabularies[name].index(it) for it in shops[name]]])
    hidden = np.maximum(np.hstack(inputs) @ saved["coef_0"] + saved["intercept_0"], 0)
    outputs = (hidden @ saved["coef_1"] + saved["intercept_1"])[:, 0] * saved["scales"][-1] + saved["means"][-1]
    np.testing.assert_allclose(outputs, model.predict(shops), atol=1e-4)


@pytest.mark.parametrize("name", ["edges", "has_gaps", "number_embeddings", "category_embeddings"])
def test_embeddings_that_do_not_fit_are_damage(model, tmp_path, name):
    model.save(tmp_path / "model")
    with np.load(tmp_path / "model") as saved:
        np.savez(tmp_path / "changed.npz", **{**saved, name: saved[name][1:]})
    with pytest.raises(mm.FormatError, match="do not fit together"):
        MLPRegressor.load(tmp_path / "changed.npz")


def test_a_gpu_predicts_what_the_cpu_does(shops, model, monkeypatch):
    monkeypatch.setattr(network_predicting, "uses_torch", lambda device: True)
    np.testing.assert_allclose(copy.deepcopy(model).predict(shops), model.predict(shops), atol=1e-5)
