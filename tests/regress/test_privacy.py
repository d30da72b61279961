"""What a model writes tells nothing of rows that were left out, and is as private as its sources."""

import os
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

import mmapmatrix as mm
from mmapmatrix.regress import ElasticNetRegressor, LinearRegressor
from mmapmatrix.torch import MLPRegressor

MODELS = [LinearRegressor(), ElasticNetRegressor(0.01), MLPRegressor(4, max_iter=1)]
WHO = pd.Categorical(["ann", "hidden", "zoe"] * 20)
FRAME = pd.DataFrame({"who": WHO, "x": np.random.default_rng(0).normal(size=60), "y": WHO.codes * 2.0})


@pytest.fixture
def matrix(in_a_folder):
    usual = os.umask(0o022)
    yield mm.convert(FRAME, "data.npy")
    os.umask(usual)


@pytest.fixture(params=["matrix", "frame"])
def some(request, matrix):
    return matrix.filter({"who": ["ann", "zoe"]}) if request.param == "matrix" else FRAME[FRAME.who != "hidden"]


def mode(path):
    return os.stat(path).st_mode & 0o777


@pytest.mark.parametrize("model", MODELS, ids=lambda it: type(it).__name__)
def test_a_model_has_no_category_of_other_rows_and_keeps_their_codes(model, matrix, some):
    model = clone(model).fit(some, target="y")
    model.save("model")
    for written in (Path("model").read_bytes(), pickle.dumps(model)):
        assert b"zoe" in written
        assert b"hidden" not in written.replace(b"hidden_layer", b"")
    codes = np.asarray(matrix.filter({"who": ["ann", "zoe"]})[["who", "x"]])
    np.testing.assert_allclose(type(model).load("model").predict(codes), model.predict(some), atol=1e-6)


def test_a_wide_model_has_no_category_of_other_rows():
    frame = pd.concat([FRAME, pd.DataFrame(np.random.default_rng(0).normal(size=(60, 300))).add_prefix("g")], axis=1)
    for model in (LinearRegressor(1), ElasticNetRegressor(0.1)):
        assert b"hidden" not in pickle.dumps(model.fit(frame[frame.who != "hidden"], target="y"))


@pytest.mark.parametrize("out", ["out.npy", "out.parquet"])
def test_predictions_have_only_the_categories_of_their_rows(matrix, some, out):
    LinearRegressor().fit(matrix, target="y").predict(some, out=out, keep="who")
    written = pd.read_parquet(out) if out.endswith("parquet") else mm.open(out).to_pandas()
    assert list(written["who"]) == ["ann", "zoe"] * 20
    assert not any(b"hidden" in path.read_bytes() for path in Path().glob("out.*"))


def test_shards_of_predictions_open_as_one_with_their_categories_in_order(matrix):
    order = ["zoe", "hidden", "ann"]
    ordered = mm.convert(matrix, "ordered.npy", categorical={"who": order})
    model = LinearRegressor().fit(ordered, target="y")
    for at in range(3):
        model.predict(ordered.select(slice(at, at + 1)), out=f"part{at}.npy", keep="who")
    assert list(mm.convert(mm.open("part*.npy"), "sorted.npy", sort_by="who").to_pandas()["who"]) == order


@pytest.mark.parametrize("model", MODELS, ids=lambda it: type(it).__name__)
def test_files_are_as_private_as_what_they_come_from(model, matrix):
    model, private = clone(model), mm.convert(matrix, "private.npy")
    os.chmod("private.npy", 0o600)
    model.fit(matrix, target="y").save("public.model")
    model.predict(matrix, out="public.csv")
    assert mode("public.model") == mode("public.csv") == 0o644
    model.predict(private, out="of_rows.npy")
    model.fit("private.npy", target="y").save("private.model")
    type(model).load("private.model").predict(matrix, out="of_model.csv")
    assert {mode(it) for it in ("of_rows.npy", "of_rows.npy.meta", "private.model", "of_model.csv")} == {0o600}
