"""`to_lightgbm` and `to_xgboost`, against the libraries' own training from memory."""

import json
import os
import pickle
import signal
import sys
import threading
import tracemalloc
from contextlib import suppress
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import xgboost

import mmapmatrix as mm
from mmapmatrix._base.threads import running_tasks
from mmapmatrix._models.boosting import BoostingSet
from mmapmatrix.regress import to_lightgbm, to_xgboost
from tests.matrices import write_matrix

CITIES = ("Oslo", "São Paulo", "東京", "Lima", "Zürich", "Accra")
COLUMNS = ["a", "city", "y", "b", "w"]
FEATURES = ["a", "city", "b"]


class LightGBM:
    make = staticmethod(to_lightgbm)

    def train(self, data, valid=None, rounds=8, model=None, **params):
        """The model, and its error on `valid` after each round."""
        log, params = {}, {"verbose": -1, "num_threads": 1, "min_data_per_group": 5, **params}
        options = {"valid_sets": valid and [valid], "callbacks": [lightgbm.record_evaluation(log)]}
        booster = lightgbm.train({"metric": "rmse", **params}, data, rounds, init_model=model, **options)
        return booster, valid and next(iter(log["valid_0"].values()))

    def in_memory(self, x, y, weight=None):
        return lightgbm.Dataset(
            x, y.copy(), weight=weight if weight is None else weight.copy(), categorical_feature=[1]
        )

    def predict(self, booster, x):
        return booster.predict(x)

    def reloaded(self, booster):
        booster.save_model("model.txt")
        return lightgbm.Booster(model_file="model.txt")

    def gains(self, booster):
        return dict(zip(booster.dump_model()["feature_names"], booster.feature_importance("gain"), strict=True))

    def classes(self, count):
        return {"objective": "multiclass", "num_class": count, "metric": "multi_error"}


class XGBoost:
    make = staticmethod(to_xgboost)

    def train(self, data, valid=None, rounds=8, model=None, **params):
        log, evals = {}, [] if valid is None else [(valid, "valid")]
        options = {"evals": evals, "evals_result": log, "verbose_eval": False, "xgb_model": model}
        booster = xgboost.train({"nthread": 1, "max_depth": 4, **params}, data, rounds, **options)
        return booster, valid and next(iter(log["valid"].values()))

    def in_memory(self, x, y, weight=None):
        kinds = {"feature_types": ["q", "c", "q"], "enable_categorical": True}
        return xgboost.QuantileDMatrix(x, y, weight=weight, **kinds)

    def predict(self, booster, x):
        return booster.inplace_predict(x)

    def reloaded(self, booster):
        booster.save_model("model.json")
        return xgboost.Booster(model_file="model.json")

    def gains(self, booster):
        assert json.loads(booster.get_dump(dump_format="json")[0])
        return booster.get_score(importance_type="total_gain")

    def classes(self, count):
        return {"objective": "multi:softprob", "num_class": count, "eval_metric": "merror"}


@pytest.fixture(params=[LightGBM, XGBoost])
def library(request):
    return request.param()


@pytest.fixture(autouse=True)
def small_batches(in_a_folder, configure):
    configure(boosting_batch_bytes=3000, boosting_page_bytes=3000, scan_bytes=3000)
    with xgboost.config_context(nthread=1):
        yield


def rows(count=700, seed=0):
    """The features take few values, so that the bins do not depend on how the rows are cut into batches."""
    random = np.random.default_rng(seed)
    a, b, city = (
        random.integers(-20, 20, count) / 4,
        random.integers(0, 30, count),
        random.integers(0, 6, count),
    )
    y = a + (b > 10) + np.array([0, 9, -4, 6, 2, -9])[city] + random.normal(size=count)
    values = np.column_stack([a, city, y, b, random.integers(0, 4, count)]).astype("float32")
    values[::11, 0] = values[::13, 1] = np.nan
    return values


def stored(values, path="data.npy", **options):
    return write_matrix(path, values, COLUMNS, categories={"city": CITIES}, **options)


def reordered(values, path="other.npy"):
    """The same rows, with the columns and the codes in another order."""
    values = values.copy()
    values[:, 1] = len(CITIES) - 1 - values[:, 1]
    return write_matrix(path, values[:, ::-1], COLUMNS[::-1], categories={"city": CITIES[::-1]})


def as_text(values):
    frame = pd.DataFrame(values, columns=COLUMNS)
    frame["city"] = pd.Categorical.from_codes(np.nan_to_num(values[:, 1], nan=-1).astype(int), CITIES)
    frame.to_csv("data.csv", index=False)
    return mm.open("data.csv", categorical={"city": list(CITIES)})


def in_parts(values):
    stored(values[:300], "first.npy")
    stored(values[300:], "second.npy")
    return mm.open(["first.npy", "second.npy"])


SOURCES = {
    "npy": stored,
    "float64": lambda values: stored(values.astype("float64")),
    "hdf5": lambda values: stored(values, "data.h5", compression="gzip"),
    "csv": as_text,
    "parts": in_parts,
    "rows": lambda values: stored(np.repeat(values[::-1], 2, axis=0)).select(slice(None, None, -2)),
    "join": lambda values: stored(values).select(exclude="b").join(pd.DataFrame({"b": values[:, 3]})),
}


@pytest.mark.parametrize("source", SOURCES)
def test_the_model_is_the_one_from_memory(library, source):
    values = rows()
    x, data = values[:, [0, 1, 3]], library.make(SOURCES[source](values), target="y", sample_weight="w")
    expected, _ = library.train(library.in_memory(x, values[:, 2], values[:, 4]))
    np.testing.assert_allclose(library.predict(library.train(data)[0], x), library.predict(expected, x), atol=1e-5)


@pytest.mark.parametrize("dtype", ["int8", "int64", "float16", ">f4"])
def test_any_dtype(library, dtype):
    values = np.nan_to_num(rows()).round()
    np.save("plain.npy", values.astype(dtype))
    booster, _ = library.train(library.make("plain.npy", target=2, exclude=-1))
    expected, _ = library.train(library.make(write_matrix("float.npy", values), target=2, exclude=-1))
    got = booster.predict(library.make("plain.npy", reference=booster))
    np.testing.assert_array_equal(got, library.predict(expected, values[:, [0, 1, 3]]))


def test_a_validation_set_takes_the_columns_codes_and_weights_of_its_reference(library):
    data, values = library.make(stored(rows()), target="y", sample_weight="w"), rows(300, seed=1)
    booster, errors = library.train(data, library.make(reordered(values), reference=data))
    misses = library.predict(booster, values[:, [0, 1, 3]]) - values[:, 2]
    assert errors[-1] == pytest.approx(np.average(misses**2, weights=values[:, 4]) ** 0.5, rel=1e-5)
    unweighted = library.make(reordered(values).select(exclude="w"), target="y", reference=data)
    assert library.train(data, unweighted)[1][-1] == pytest.approx(np.mean(misses**2) ** 0.5, rel=1e-5)


@pytest.mark.parametrize("unseen", ["Accra", "Lima"])
def test_a_category_that_the_training_rows_lack_is_missing(library, unseen):
    values = rows()
    past = stored(rows(seed=1)).filter(lambda batch: batch["city"] != unseen)
    data, future = library.make(past, target="y", exclude="w"), reordered(values)
    with pytest.warns(mm.MatrixWarning, match=f"training saw no 'city={unseen}'"):
        valid = library.make(future, reference=data)
    booster, errors = library.train(data, valid)
    x = values[:, [0, 1, 3]]
    x[x[:, 1] == CITIES.index(unseen), 1] = np.nan
    expected = library.predict(booster, x)
    assert errors[-1] == pytest.approx(np.mean((expected - values[:, 2]) ** 2) ** 0.5, rel=1e-5)
    with pytest.warns(mm.MatrixWarning, match=f"training saw no 'city={unseen}'"):
        np.testing.assert_array_equal(booster.predict(library.make(future, reference=booster)), expected)


def test_a_saved_model_predicts_every_row_of_other_columns_and_codes(library):
    booster, _ = library.train(library.make(stored(rows()), target="y", features=FEATURES))
    values = rows(250, seed=1)
    values[::3, 2] = np.nan
    expected = library.predict(booster, values[:, [0, 1, 3]])
    for model in (booster, library.reloaded(booster), pickle.loads(pickle.dumps(booster))):
        found = [model.predict(library.make(shard, reference=model)) for shard in reordered(values).shards(size=200)]
        np.testing.assert_array_equal(np.concatenate(found), expected)


def test_the_model_matches_the_categories_of_a_dataframe(library):
    values = rows()
    matrix = write_matrix("plain.npy", values, COLUMNS, categories={"city": tuple("uvwxyz")})
    booster = library.reloaded(library.train(library.make(matrix, target="y", exclude="w"))[0])
    frame = matrix.select(columns=FEATURES).to_pandas()
    frame["city"] = frame["city"].cat.reorder_categories(list("zyxwvu"))
    np.testing.assert_array_equal(library.predict(booster, frame), library.predict(booster, values[:, [0, 1, 3]]))


def test_training_goes_on_from_a_saved_model(library):
    values = rows()
    x, data = values[:, [0, 1, 3]], library.make(stored(values), target="y", exclude="w")
    expected = library.predict(library.train(data, rounds=6)[0], x)
    first = library.reloaded(library.train(data, rounds=3)[0])
    data = library.make(reordered(values), target="y", reference=first)
    new = rows(seed=1)
    booster, errors = library.train(data, library.make(stored(new, "new.npy"), reference=data), rounds=3, model=first)
    np.testing.assert_allclose(library.predict(booster, x), expected, atol=1e-5)
    misses = library.predict(booster, new[:, [0, 1, 3]]) - new[:, 2]
    assert errors[-1] == pytest.approx(np.mean(misses**2) ** 0.5, rel=1e-5)


def test_a_series_of_weights_goes_by_its_labels(library):
    values, labels = rows(), [f"r{at}" for at in range(700)]
    matrix, weights = stored(values, index=labels), pd.Series(values[:, 4], labels)
    for given in (weights, weights[::-1], weights.reset_index(drop=True)):
        np.testing.assert_array_equal(library.make(matrix, target="y", sample_weight=given).get_weight(), weights)
    with pytest.raises(ValueError, match="sample_weight is matched with the rows by its labels, but 1 of 700"):
        library.make(matrix, target="y", sample_weight=weights[1:])


def test_rows_without_a_target_are_left_out_with_their_weights(library):
    values = rows()
    values[::7, [2, 4]] = np.nan
    kept = values[~np.isnan(values[:, 2])]
    x = kept[:, [0, 1, 3]]
    expected = library.predict(library.train(library.in_memory(x, kept[:, 2], kept[:, 4]))[0], x)
    for weights in ("w", values[:, 4]):
        with pytest.warns(mm.MatrixWarning, match="'y' is missing in 100 of 700 rows"):
            data = library.make(stored(values), target="y", features=FEATURES, sample_weight=weights)
        np.testing.assert_allclose(library.predict(library.train(data)[0], x), expected, atol=1e-5)


def test_a_categorical_target_gives_the_classes_of_training(library):
    earlier, values = (each[~np.isnan(each[:, 1])] for each in (rows(seed=1), rows()))
    data = library.make(stored(earlier), target="city")
    valid = library.make(reordered(values), reference=data)
    booster, errors = library.train(data, valid, **library.classes(6))
    truth = [data.classes.index(CITIES[int(code)]) for code in values[:, 1]]
    np.testing.assert_array_equal(valid.get_label(), truth)
    classes = booster.predict(library.make("other.npy", reference=booster)).argmax(axis=1)
    assert errors[-1] == pytest.approx(np.mean(classes != truth))
    np.testing.assert_array_equal(library.make("other.npy", target="city", reference=booster).get_label(), truth)
    with pytest.raises(ValueError, match="which class of 'city'"):
        library.make("other.npy", target="city", reference=library.train(library.make(stored(earlier), target="y"))[0])


def labelled(name, texts):
    return mm.convert(
        pd.DataFrame({"x": np.random.default_rng(len(name)).random(len(texts)), "y": texts}), name, categorical="y"
    )


@pytest.mark.parametrize(("texts", "classes"), [("yes no yes", "no yes"), ("no yes", "no yes"), ("10 9 2", "2 9 10")])
def test_classes_are_numbered_in_the_order_of_their_texts(library, texts, classes):
    texts, classes = texts.split(), classes.split()
    data = library.make(labelled("a.npy", texts), target="y")
    valid = library.make(labelled("bb.npy", texts[::-1]), reference=data)
    assert data.classes == valid.classes == tuple(classes)
    library.train(data, valid, rounds=1)
    assert [classes[int(number)] for number in data.get_label()] == texts
    assert [classes[int(number)] for number in valid.get_label()] == texts[::-1]


def test_a_class_that_training_lacks_is_not_left_out_of_validation(library):
    data = library.make(labelled("a.npy", ["no", "yes"]), target="y")
    with pytest.raises(ValueError, match="the training set has no class 'y=maybe'"):
        library.make(labelled("bb.npy", ["no", "maybe", "yes"]), reference=data)


def test_validation_rows_are_no_training_rows(library):
    matrix = stored(rows())
    data = library.make(matrix.select(slice(500)), target="y")
    with pytest.raises(ValueError, match="include 1 training row, such as row 499"):
        library.make(matrix.select(slice(499, None)), reference=data)
    with pytest.raises(ValueError, match="a copy of the training rows"):
        library.make(reordered(rows()[:500]), reference=data)


def test_lightgbm_checks_a_validation_set_that_was_made_without_a_reference():
    matrix = stored(rows())
    data = to_lightgbm(matrix.select(slice(500)).filter(lambda batch: batch["city"] != "Lima"), target="y")
    assert len(LightGBM().train(data, to_lightgbm(matrix.select(slice(500, None)), target="y"))[1]) == 8
    with pytest.raises(ValueError, match="training rows, such as row"):
        LightGBM().train(data, to_lightgbm(matrix.select(slice(400, None)), target="y"))


def test_a_model_has_no_category_of_the_rows_that_were_left_out(library):
    matrix = stored(rows()).filter({"city": ["Oslo", "Zürich"]})
    booster = library.train(library.make(matrix, target="y", features=FEATURES))[0]
    texts = (
        booster.pandas_categorical[0]
        if isinstance(library, LightGBM)
        else booster.get_categories(export_to_arrow=True).to_arrow()[1][1].to_pylist()
    )
    assert [text.lstrip() for text in texts if "unused" not in text] == ["Oslo", "Zürich"]
    expected = library.predict(booster, np.asarray(matrix[FEATURES]))
    np.testing.assert_array_equal(booster.predict(library.make(matrix, reference=booster)), expected)


def numbered(values):
    """A model whose prediction is ten times the place of a category among `values`. It never saw the second."""
    frame = pd.DataFrame({"k": pd.Categorical(values * 200, values), "y": [0.0, 10, 20, 30][: len(values)] * 200})
    matrix = mm.convert(frame, "numbered.npy", categorical="k").filter(
        {"y": [0, 20, 30] if len(values) > 2 else [0, 10]}
    )
    library = LightGBM()
    return matrix, library.reloaded(library.train(to_lightgbm(matrix, target="y"), rounds=20, learning_rate=0.5)[0])


@pytest.mark.parametrize("values", [[3, 7, -1, 12], [0.5, 7.0, 2.0, 1.25], [True, False], ["01", "2", "3", "4"]])
def test_lightgbm_predicts_a_frame_whose_categories_are_numbers(values):
    matrix, booster = numbered(values)
    seen = [at for at in range(len(values)) if at != 1 or len(values) == 2]
    frame = pd.DataFrame({"k": pd.Categorical([values[at] for at in seen])})
    np.testing.assert_allclose(booster.predict(frame), np.multiply(10, seen), atol=0.01)
    np.testing.assert_allclose(booster.predict(to_lightgbm(matrix, reference=booster)), matrix["y"], atol=0.01)


def test_lightgbm_predicts_our_own_frame_with_numbered_categories():
    matrix, booster = numbered([3, 7, -1, 12])
    np.testing.assert_allclose(booster.predict(matrix.to_pandas()[["k"]]), matrix["y"], atol=0.01)


def test_a_model_of_a_released_file_predicts_numbers_through_to_lightgbm():
    matrix = mm.open(Path(__file__).parents[1] / "fixtures" / "models" / "numbered.npy")
    booster = LightGBM().train(to_lightgbm(matrix, target="y"), rounds=20, learning_rate=0.5)[0]
    frame = pd.DataFrame({"cyl": pd.Categorical([4, 6, 8])})
    np.testing.assert_allclose(booster.predict(to_lightgbm(frame, reference=booster)), [40, 60, 80], atol=0.01)
    np.testing.assert_allclose(booster.predict(matrix.to_pandas()[["cyl"]]), matrix["y"], atol=0.01)


def by_text(texts):
    """A frame whose target is ten times the place of its category."""
    return pd.DataFrame({"k": pd.Categorical(texts * 50, texts), "y": list(10.0 * np.arange(len(texts))) * 50})


def test_a_frame_is_predicted_by_the_texts_of_its_categories(library):
    frame = by_text(["8", "4", "6"])
    booster = library.train(library.make(frame, target="y"), rounds=20, learning_rate=0.5)[0]
    for values in pd.Categorical([4, 8]), pd.Categorical(["4", "8"]):
        other = pd.DataFrame({"k": values, "when": pd.date_range("2024", periods=2)})
        np.testing.assert_allclose(booster.predict(library.make(other, reference=booster)), [10, 0], atol=0.01)


NOT_ASCII = [["é", "è", "z"], ["é", "aa", "a", "ab"], ["Lima", "São Paulo", "Zürich", "東京"], ["a", "Zürich"]]


@pytest.mark.parametrize("texts", NOT_ASCII)
def test_xgboost_never_mistakes_categories_that_are_not_ascii(texts):
    frame, library = by_text(texts), XGBoost()
    first = library.reloaded(library.train(to_xgboost(frame, target="y"), rounds=10, eta=0.5)[0])
    booster = library.train(to_xgboost(frame, target="y", reference=first), model=first, eta=0.5)[0]
    np.testing.assert_allclose(booster.predict(to_xgboost(frame, reference=booster)), frame.y, atol=0.1)
    with suppress(xgboost.core.XGBoostError, UnicodeDecodeError):  # the second, where its message has a garbled text
        np.testing.assert_allclose(booster.inplace_predict(frame[["k"]]), frame.y, atol=0.1)


@pytest.mark.parametrize("texts", NOT_ASCII)
def test_an_xgboost_model_of_other_data_is_right_or_refused(texts):
    frame, library = by_text(texts), XGBoost()

    def predictions(data):
        booster = library.train(xgboost.DMatrix(data, frame.y, enable_categorical=True), rounds=18, eta=0.5)[0]
        return booster.predict(to_xgboost(frame, reference=booster))

    codes = pa.DictionaryArray.from_arrays(frame.k.cat.codes.to_numpy(), pa.array(texts))
    np.testing.assert_allclose(predictions(pa.table({"k": codes})), frame.y, atol=0.1)
    if tuple(map(int, xgboost.__version__.split(".")[:2])) < (3, 4):
        with pytest.raises(ValueError, match="garbled the categories of 'k'"):
            predictions(frame[["k"]])
    else:
        np.testing.assert_allclose(predictions(frame[["k"]]), frame.y, atol=0.1)


def test_lightgbm_refuses_more_rows_than_it_can_count():
    np.lib.format.open_memmap("long.npy", "w+", "uint8", (2**31, 2))
    with pytest.raises(ValueError, match="at most 2,147,483,647, and this matrix has 2,147,483,648"):
        to_lightgbm("long.npy", target=1)


@pytest.mark.filterwarnings("ignore:.*is missing in")
@pytest.mark.parametrize("options", [{}, {"groups": "w"}, {"walk_forward": True}])
def test_lightgbm_cv_takes_our_folds(options):
    values = rows()
    values[::7, 2] = np.nan
    matrix, params = stored(values), {"verbose": -1, "num_threads": 1}
    folds, labelled = matrix.folds(3, **options), values[~np.isnan(values[:, 2]), 2]
    data = to_lightgbm(matrix, target="y")
    boosters = lightgbm.cv(params, data, 1, folds=folds, return_cvbooster=True)["cvbooster"].boosters
    for (train, valid), booster in zip(folds, boosters, strict=True):
        for side, data_set in (train, booster.train_set), (valid, booster.valid_sets[0]):
            np.testing.assert_array_equal(labelled[data_set.used_indices], side["y"][~np.isnan(side["y"])])
    with pytest.raises(ValueError, match="rows that are in none of these folds"):
        lightgbm.cv(params, data, 1, folds=matrix.select(slice(600)).folds(3))


def test_names_that_are_refused_are_changed_and_found_again(library):
    names = ["m[1]", "m]1[", "m_1_", 'a "b", {c}: <d>', "tab\there\x01", "größe", "y"]
    random = np.random.default_rng(0)
    x = random.normal(size=(500, 6))
    values = np.column_stack([x, x @ [6, 5, 4, 3, 2, 2]])
    data = library.make(write_matrix("odd.npy", values, names), target="y")
    booster = library.reloaded(library.train(data, rounds=20)[0])
    gains = library.gains(booster)
    assert len(gains) == 6
    assert {"m_1_", "größe", "tab_here_"} <= gains.keys()
    assert max(gains, key=gains.get).startswith("m_1__")
    other = write_matrix("other.npy", values[:, ::-1], names[::-1])
    np.testing.assert_array_equal(booster.predict(library.make(other, reference=booster)), library.predict(booster, x))


def test_a_name_that_could_be_two_columns_is_not_guessed(library):
    matrix = write_matrix("odd.npy", rows(), ["a[", "a_", "y", "b", "w"])
    booster, _ = library.train(library.make(matrix, target="y", exclude="a_"))
    with pytest.raises(ValueError, match=r"could be any of 'a\[', 'a_'"):
        library.make(matrix, reference=booster)
    assert len(booster.predict(library.make(matrix.select(exclude="a_"), reference=booster))) == 700


def changed(row, column, value):
    values = rows().astype("float64")
    values[row, column] = value
    return values


@pytest.mark.parametrize(
    ("values", "arguments", "error", "message"),
    [
        (rows(), {"target": None}, ValueError, "give the column to predict"),
        (rows(), {"features": ["a", "y"]}, ValueError, "'y' is there twice"),
        (rows(), {"exclude": "z"}, KeyError, "no column is named 'z'"),
        (rows(), {"sample_weight": "city"}, ValueError, "categorical"),
        (rows(), {"sample_weight": [1, 2]}, ValueError, "each of the matrix's 700 rows"),
        (rows(), {"sample_weight": 0.5}, TypeError, "a value for each row, not 0.5"),
        (rows(), {"sample_weight": -np.ones(700)}, ValueError, "has the weight -1 in sample_weight"),
        (rows(), {"sample_weight": np.zeros(700)}, ValueError, "zero in every row"),
        (rows(), {"reference": "data.npy"}, TypeError, "not this str"),
        (rows(0), {}, ValueError, "the matrix is empty"),
        (changed(slice(None), 2, np.nan), {}, ValueError, "missing in all"),
        (changed(600, 2, 1e39), {}, ValueError, "'y' has a value that is infinite"),
        (changed(600, 4, np.nan), {"sample_weight": "w"}, ValueError, "row 600 has a missing weight"),
        (changed(600, 1, 6), {}, ValueError, "not one of the codes"),
    ],
)
def test_bad_input_is_refused(library, values, arguments, error, message):
    with pytest.raises(error, match=message):
        library.make(stored(values), **{"target": "y", **arguments})


def test_a_matrix_unlike_the_reference_is_refused(library):
    matrix = stored(rows())
    data = library.make(matrix, target="y")
    numeric = write_matrix("numeric.npy", rows(seed=1), COLUMNS)
    for reference in (data, library.train(data)[0]):
        with pytest.raises(KeyError, match="no column is named 'b'"):
            library.make(matrix.select(exclude="b"), reference=reference)
        with pytest.raises(ValueError, match="'city' was categorical in training"):
            library.make(numeric, reference=reference)
        with pytest.raises(ValueError, match="reference sets"):
            library.make(matrix, exclude="a", reference=reference)
    with pytest.raises(KeyError, match="no column is named 'y'"):
        library.make(matrix.select(exclude="y"), reference=data)


def test_a_validation_set_without_a_reference_cannot_mislead(library):
    data, valid = (
        library.make(matrix, target="y", features=FEATURES) for matrix in (stored(rows()), reordered(rows()))
    )
    with pytest.raises(ValueError, match="reference"):
        library.train(data, valid)


def test_a_library_that_is_not_installed(library, monkeypatch):
    name = type(library).__name__.lower()
    monkeypatch.setitem(sys.modules, name, None)
    with pytest.raises(ModuleNotFoundError, match=f"pip install {name}"):
        library.make(stored(rows()), target="y")


@pytest.mark.parametrize(
    "params",
    [{"max_bin": 7}, {"zero_as_missing": True}, {"min_data_in_leaf": 1}],
    ids=str,
)
def test_lightgbm_bins_again_for_new_parameters(params):
    library, values = LightGBM(), rows()
    values[:, 3], values[:5, 2:4] = 0, 100  # too rare to split on by default
    x, y, matrix = values[:, [0, 1, 3]], values[:, 2], stored(values)
    data = to_lightgbm(matrix, target="y", exclude="w")
    new = rows(seed=1)
    valid = to_lightgbm(stored(new, "new.npy"), reference=data)
    library.train(data, valid)
    booster, errors = library.train(data, valid, **params)
    expected = library.train(library.in_memory(x, y), **params)[0].predict(x)
    np.testing.assert_allclose(booster.predict(x), expected, atol=1e-5)
    misses = booster.predict(new[:, [0, 1, 3]]) - new[:, 2]
    assert errors[-1] == pytest.approx(np.mean(misses**2) ** 0.5, rel=1e-5)


def test_lightgbm_with_linear_trees():
    library, values = LightGBM(), rows()
    x, y, data = values[:, [0, 1, 3]], values[:, 2], to_lightgbm(stored(values), target="y", exclude="w")
    with pytest.raises(ValueError, match="with linear_tree"):
        library.train(data, to_lightgbm(stored(rows(seed=1), "new.npy"), reference=data), linear_tree=True)
    plain = library.in_memory(x, y)
    ours, expected = (
        library.train(it, it.create_valid(x, y.copy(), params=it.params), linear_tree=True)[1] for it in (data, plain)
    )
    assert ours == pytest.approx(expected)
    params = {"linear_tree": True, "verbose": -1, "num_threads": 1}
    ours, expected = (lightgbm.cv(params, it, 3, nfold=2, stratified=False) for it in (data, plain))
    assert ours["valid l2-mean"] == pytest.approx(expected["valid l2-mean"])


def test_lightgbm_cv_and_early_stopping():
    values, params = (
        rows(),
        {"verbose": -1, "num_threads": 1, "learning_rate": 0.8, "early_stopping_round": 2},
    )
    sets = (
        to_lightgbm(stored(values), target="y", exclude="w"),
        LightGBM().in_memory(values[:, [0, 1, 3]], values[:, 2]),
    )
    ours, expected = (lightgbm.cv(params, data, 200, nfold=3, stratified=False)["valid l2-mean"] for data in sets)
    assert len(ours) < 200
    assert ours == pytest.approx(expected)


def test_lightgbm_never_holds_the_rows(configure):
    configure(boosting_batch_bytes=100_000, scan_bytes=1 << 20, boosting_sample_cells=1)
    matrix = write_matrix("wide.npy", np.random.default_rng(0).integers(0, 4, (24_000, 100)).astype("float64"))
    params = {"verbose": -1, "num_threads": 1, "num_leaves": 2}
    tracemalloc.start()
    try:
        data = to_lightgbm(matrix, target=0)
        booster = lightgbm.train(params, data, 1)
        lightgbm.cv(params, data, 1, nfold=2, stratified=False)
        lightgbm.train(params, data, 1, init_model=booster)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < matrix.nbytes / 3


def test_lightgbm_takes_one_target_and_xgboost_several():
    values = rows()
    with pytest.raises(ValueError, match="LightGBM learns one target"):
        to_lightgbm(stored(values), target=["y", "w"])
    library, x = XGBoost(), values[:, [0, 1, 3]]
    booster, _ = library.train(to_xgboost("data.npy", target=["y", "w"]))
    expected, _ = library.train(library.in_memory(x, values[:, [2, 4]]))
    np.testing.assert_allclose(booster.inplace_predict(x), expected.inplace_predict(x), atol=1e-5)


def test_xgboost_with_fewer_bins_on_disk(tmp_path):
    library, matrix, found = XGBoost(), stored(rows()), []
    (tmp_path / "cache").mkdir()
    for prefixes in ([None, None], ["cache/train", "cache/valid"]):
        data = to_xgboost(matrix, target="y", max_bin=64, cache_prefix=prefixes[0])
        valid = to_xgboost(stored(rows(seed=1), "new.npy"), reference=data, cache_prefix=prefixes[1])
        booster, errors = library.train(data, valid, max_bin=64)
        assert bool(os.listdir("cache")) == bool(prefixes[0])
        found.append([*errors, *booster.predict(to_xgboost(matrix, reference=booster))])
    np.testing.assert_allclose(*found, atol=1e-4)
    with pytest.raises(FileNotFoundError, match="folder of cache_prefix"):
        to_xgboost(matrix, target="y", cache_prefix="absent/train")


def test_a_slice_of_an_xgboost_model_is_right_or_refused():
    values = rows()
    booster, _ = XGBoost().train(to_xgboost(stored(values), target="y", exclude="w"))
    expected, model = booster[:3].inplace_predict(values[:, [0, 1, 3]]), booster[:3]
    if model.get_categories().empty():  # as in XGBoost 3.2
        with pytest.raises(ValueError, match="keep the whole model"):
            to_xgboost("data.npy", reference=model)
        model = booster
    found = model.predict(to_xgboost(reordered(values), reference=model), iteration_range=(0, 3))
    np.testing.assert_array_equal(found, expected)


def test_xgboost_names_an_infinite_feature():
    with pytest.raises(ValueError, match="'b' has a value that is infinite"):
        to_xgboost(stored(changed(600, 3, -1e39)), target="y")


def test_ctrl_c_leaves_no_set_with_some_of_the_rows(library, monkeypatch, request):

    usual = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, usual))
    values, calls, features = rows(), [], BoostingSet.features

    def interrupted(self, run):
        calls.append(run)
        if len(calls) == 9:  # in the second pass
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            threading.Event().wait(0.2)
        return features(self, run)

    monkeypatch.setattr(BoostingSet, "features", interrupted)
    data, threads = None, running_tasks()
    with pytest.raises(KeyboardInterrupt):
        library.train(data := library.make(stored(values), target="y", exclude="w"))
    assert running_tasks() == threads
    x = values[:, [0, 1, 3]]
    booster, _ = library.train(data or library.make("data.npy", target="y", exclude="w"))
    expected, _ = library.train(library.in_memory(x, values[:, 2]))
    np.testing.assert_allclose(library.predict(booster, x), library.predict(expected, x), atol=1e-5)
