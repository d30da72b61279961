"""Amounts in two units never pass for the same column. A column without a unit goes with any."""

import json
import pickle

import numpy as np
import pytest

import mmapmatrix as mm
from mmapmatrix.numpy import MatrixDataset
from mmapmatrix.regress import ElasticNetRegressor, LinearRegressor, to_lightgbm, to_xgboost

CONFLICT = "'w' is in kg here, but in lb in "


@pytest.fixture
def text(tmp_path):
    def write(unit, currency="$", first=1):
        path = tmp_path / f"{unit}-{len(list(tmp_path.iterdir()))}.csv"
        path.write_text(
            "w,y\n" + "".join(f"{n}{unit and ' '}{unit},{currency}{2 * n}\n" for n in range(first, first + 9))
        )
        return path

    return write


@pytest.fixture
def stored(text):
    def convert(*arguments, **options):
        path = text(*arguments)
        return mm.convert(path, path.with_suffix(".npy"), **options)

    return convert


@pytest.mark.parametrize("columns", [None, ["y", "w"], ["weight", "price"]])
def test_create_refuses_another_unit_and_goes_on(stored, columns, tmp_path):
    name = "weight" if columns == ["weight", "price"] else "w"
    with mm.create(tmp_path / "all.npy", columns=columns) as writer:
        for rows in (stored(""), stored("kg").select(slice(0)), stored("lb"), stored("")):
            writer.append(rows)
        with pytest.raises(ValueError, match=f"'{name}' is in kg here, but in lb in earlier rows"):
            writer.append(stored("kg").select(columns=["y", "w"]))
        writer.append(stored("lb"))
    assert mm.open(tmp_path / "all.npy")[name].tolist() == [*range(1, 10)] * 4
    assert mm.open(tmp_path / "all.npy")._view.schema.units[name] == "lb"


@pytest.mark.parametrize("kind", ["csv", "npy", "parquet"])
def test_like_refuses_another_unit(text, stored, kind, tmp_path):
    def source(unit):
        path = text(unit)
        if kind != "csv":
            mm.convert(path, path.with_suffix(f".{kind}"))
        return path.with_suffix(f".{kind}")

    train, out = stored("lb"), tmp_path / "out.npy"
    with pytest.raises(ValueError, match=CONFLICT + "like"):
        mm.convert(source("kg"), out, like=train)
    assert not out.exists()
    for unit, like in (("lb", train), ("", train), ("kg", stored(""))):
        assert mm.convert(source(unit), out, like=like, overwrite=True)["w"].tolist() == [*range(1, 10)]


def test_like_refuses_a_unit_that_only_late_rows_show(stored, tmp_path):
    (tmp_path / "late.csv").write_text("w,y\n" + ",$1\n" * 300_000 + "5 kg,$1\n")
    with pytest.raises(ValueError, match=CONFLICT + "like"):
        mm.convert(tmp_path / "late.csv", tmp_path / "out.npy", like=stored("lb"))


@pytest.mark.parametrize("model", [LinearRegressor(), ElasticNetRegressor(alpha=1e-9)], ids=repr)
def test_a_regressor_refuses_another_unit(text, stored, model, tmp_path):
    model.fit(stored("lb"), target="y").save(tmp_path / "model")
    for each in (model, type(model).load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        for rows in (text("kg"), stored("kg")):
            with pytest.raises(ValueError, match=CONFLICT + "training"):
                each.predict(rows)
        with pytest.raises(ValueError, match=r"'y' is in £ here, but in \$"):
            each.score(stored("lb", "£"))
        for rows in (text("lb"), text(""), text("lb", "£")):
            np.testing.assert_allclose(each.predict(rows), np.arange(2, 20, 2), rtol=1e-4)
    assert model.fit(stored(""), target="y").score(stored("kg")) == pytest.approx(1)


def test_a_dataset_refuses_another_unit(stored):
    train = MatrixDataset(stored("lb"), target="y")
    for like in (train, json.loads(json.dumps(train.spec))):
        with pytest.raises(ValueError, match=CONFLICT + "training"):
            MatrixDataset(stored("kg"), like=like)
        assert MatrixDataset(stored(""), like=like)[:][0].tolist() == train[:][0].tolist()


@pytest.mark.parametrize("to_set", [to_lightgbm, to_xgboost])
def test_a_validation_set_for_boosting_refuses_another_unit(stored, to_set):
    train = to_set(stored("lb"), target="y")
    with pytest.raises(ValueError, match=CONFLICT + "training"):
        to_set(stored("kg", "$", 20), reference=train)
