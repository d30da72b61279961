"""Arguments of datasets, loaders and regressors that could be taken for something else."""

import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose

import mmapmatrix as mm
from mmapmatrix.regress import LinearRegressor
from mmapmatrix.torch import BucketSampler, Loader, MatrixDataset, MLPRegressor
from tests.matrices import write_matrix

NAN = np.nan
CLASSES = np.arange(20) % 2
VALUES = np.random.default_rng(0).normal(5, 3, (20, 4))


@pytest.fixture
def matrix(tmp_path):
    return write_matrix(tmp_path / "m.npy", VALUES, ["a", "b", "c", "y"])


@pytest.fixture
def coded(tmp_path):
    values = [[1, 0, 4], [NAN, NAN, 6], [3, 1, 8]]
    return write_matrix(tmp_path / "coded.npy", values, ["a", "site", "y"], categories={"site": ("N", "S")})


VECTORS = {
    "array": CLASSES,
    "list": CLASSES.tolist(),
    "series": pd.Series(CLASSES),
    "tensor": torch.from_numpy(CLASSES),
    "floats": VALUES[:, 0],
    "booleans": CLASSES == 1,
    "counts": np.arange(20),
    "texts": pd.Series(["cat", "dog"] * 10),
    "texts that name columns": pd.Categorical(["a", "b"] * 10),
    "frame": pd.DataFrame({"y": CLASSES}),
}


@pytest.mark.parametrize("values", VECTORS.values(), ids=VECTORS)
def test_values_are_not_taken_for_columns(matrix, values):
    trained = MatrixDataset(matrix, target="y")
    for take in (MatrixDataset, LinearRegressor().fit, MLPRegressor().fit):
        with pytest.raises(ValueError, match="target takes .* values for 20 rows.*matrix.join"):
            take(matrix, target=values)
        with pytest.raises(ValueError, match="features takes .* values for 20 rows.*matrix.join"):
            take(matrix, target="y", features=values)
    with pytest.raises(ValueError, match="values for 20 rows"):
        MatrixDataset(matrix, like=trained, target=values)
    with pytest.raises(TypeError, match="by is the name .*matrix.join"):
        BucketSampler(matrix, values, 4)


def test_the_advice_to_join_works(matrix):
    joined = matrix.join(pd.Series(CLASSES, name="class"))
    assert MatrixDataset(joined, target="class")[:][1].tolist() == CLASSES.tolist()
    assert [len(set(CLASSES[rows])) for rows in BucketSampler(joined, "class", 10, buckets=2)] == [1, 1]


def test_values_are_known_for_a_split_and_for_a_wide_matrix(matrix, tmp_path):
    wide = write_matrix(tmp_path / "wide.npy", VALUES.T)
    square = matrix.select(slice(4))
    for rows, values in (
        (matrix.split(0.5, 0.5)[0], CLASSES),
        (wide, [0, 1, 1, 0]),
        (wide, pd.Series([7, 3, 9, 1])),
        (square, pd.Series([True, False, False, False])),
    ):
        with pytest.raises(ValueError, match="holds values"):
            MatrixDataset(rows, target=values)


@pytest.mark.parametrize("rows", [2, 4, 20])
def test_positions_names_and_masks_still_pick_columns(matrix, rows):
    mask = np.array([False, True, False, True])
    masks = [mask, pd.Series(mask, matrix.columns)]
    names = [["b", -1], pd.Series(["b", "y"]), pd.Index(["b", "y"])]
    for key in ([1, 3], (1, -1), np.array([1, 3]), pd.Index([1, 3]), range(1, 4, 2), *masks, *names):
        for argument in ("target", "features"):
            assert MatrixDataset(matrix.select(slice(rows)), **{argument: key}).spec[argument] == ["b", "y"]
    assert MatrixDataset(matrix, features=[0, 0, 1, 1, 2]).spec["features"] == list("aabbc")


@pytest.mark.parametrize("classes", [["0", "1"], ["no", "yes"], ["-1", "2", "10", "?"], ["a2", "a10"]])
def test_classes_are_numbered_by_their_texts_whatever_the_order_of_the_rows(tmp_path, classes):
    for at, texts in enumerate((classes, classes[::-1])):
        matrix = mm.convert(pd.DataFrame({"a": 1.0, "y": texts}), tmp_path / f"{at}.npy", categorical=["y"])
        trained = MatrixDataset(matrix, target="y")
        for dataset in (trained, MatrixDataset(matrix, like=trained.spec)):
            assert dataset.classes == classes
            assert [classes[number] for number in dataset[:][1]] == texts
    assert MatrixDataset(matrix, target="a").classes is MatrixDataset(matrix).classes is None
    assert MatrixDataset(matrix.join(pd.Series(0.0, range(len(matrix)), name="x")), target=["y", "a"]).classes == [
        classes,
        None,
    ]


def test_a_given_order_of_classes_is_kept(tmp_path):
    frame = pd.DataFrame({"a": 1.0, "y": ["high", "low"]})
    dataset = MatrixDataset(mm.convert(frame, tmp_path / "m.npy", categorical={"y": ["low", "high"]}), target="y")
    assert (dataset.classes, dataset[:][1].tolist()) == (["low", "high"], [1, 0])


@pytest.mark.parametrize("columns", [["b"], "b", {"b"}, [1], np.array([1]), slice(1, 2), pd.Index(["b"])], ids=repr)
def test_standardize_scales_just_its_columns(matrix, columns):
    expected = VALUES[:, :3].copy()
    expected[:, 1] = (expected[:, 1] - expected[:, 1].mean()) / expected[:, 1].std()
    trained = MatrixDataset(matrix, target="y", standardize=columns, dtype=torch.float64)
    for dataset in (trained, MatrixDataset(matrix, like=trained.spec)):
        assert_allclose(dataset[:][0], expected)
    with pytest.raises(ValueError, match="leave those out"):
        MatrixDataset(matrix, like=trained, standardize=columns)


def test_columns_that_are_not_scaled_are_still_filled_and_may_be_infinite(coded, tmp_path):
    assert MatrixDataset(coded, standardize=["y"], fill_missing="mean")[1].tolist() == [2, 2, 0]
    matrix = write_matrix(tmp_path / "m.npy", [[np.inf, 1], [0, 3]])
    assert MatrixDataset(matrix, standardize=[1], fill_missing="keep")[0].tolist() == [np.inf, -1]


def test_standardize_says_what_it_cannot_do(coded):
    for wrong in ("minmax", "False", 2, 0.5, abs):
        with pytest.raises(ValueError, match=f"standardize is True, False, .* not {wrong!r}"):
            MatrixDataset(coded, standardize=wrong)
    with pytest.raises(ValueError, match="only features, so leave out 'y'"):
        MatrixDataset(coded, target="y", standardize=["a", "y"])
    with pytest.raises(KeyError, match="did you mean 'site'"):
        MatrixDataset(coded, standardize=["sites"])
    with pytest.raises(ValueError, match="leave out the categorical 'site'"):
        MatrixDataset(coded, standardize=["a", "site"])


@pytest.mark.parametrize("fill", [0, 1, 0.5])
def test_a_fill_never_passes_for_a_category(coded, fill):
    trained = MatrixDataset(coded, fill_missing=fill)
    assert trained[1].tolist() == MatrixDataset(coded, like=trained)[1].tolist() == [fill, 2, 6]


def fitted(matrix):
    return LinearRegressor().fit(matrix, target="y")


SWITCHES = [
    ("with_rows", lambda m, it: MatrixDataset(m, with_rows=it)),
    ("drop_last", lambda m, it: Loader(MatrixDataset(m), 3, drop_last=it)),
    ("fit_intercept", lambda m, it: LinearRegressor(fit_intercept=it).fit(m, target="y")),
    ("early_stopping", lambda m, it: MLPRegressor(early_stopping=it).fit(m, target="y")),
    ("progress", lambda m, it: LinearRegressor().fit(m, target="y", progress=it)),
    ("progress", lambda m, it: MLPRegressor().fit(m, target="y", progress=it)),
    ("progress", lambda m, it: fitted(m).predict(m, progress=it)),
    ("progress", lambda m, it: fitted(m).score(m, progress=it)),
    ("overwrite", lambda m, it: fitted(m).predict(m, out="kept.npy", overwrite=it)),
    ("overwrite", lambda m, it: fitted(m).save("kept.npy", overwrite=it)),
]


@pytest.mark.parametrize(("name", "call"), SWITCHES)
def test_a_switch_takes_no_text(in_a_folder, matrix, tmp_path, name, call):
    (tmp_path / "kept.npy").write_text("kept")
    with pytest.raises(TypeError, match=f"{name} is True or False, not 'no'"):
        call(matrix, "no")
    assert (tmp_path / "kept.npy").read_text() == "kept"


@pytest.mark.parametrize("value", [0, 1, None, np.True_, np.False_, np.int64(1)], ids=repr)
def test_a_switch_takes_what_stands_for_true_or_false(matrix, value):
    dataset = MatrixDataset(matrix, target="y", standardize=value, with_rows=value)
    assert dataset.spec == MatrixDataset(matrix, target="y", standardize=bool(value)).spec
    assert len(dataset[0]) == (3 if value else 2)
    assert len(Loader(dataset, 3, drop_last=value)) == (6 if value else 7)
    assert (LinearRegressor(fit_intercept=value).fit(matrix, target="y").intercept_ != 0) == bool(value)


def test_a_transform_is_a_function(matrix):
    with pytest.raises(TypeError, match="transform is a function"):
        MatrixDataset(matrix, transform=[abs])


def test_a_loader_says_how_to_wrap_a_matrix(matrix):
    for rows in (matrix, "m.npy"):
        with pytest.raises(TypeError, match=r"Loader\(MatrixDataset\(matrix, target=\.\.\.\), 64\)"):
            Loader(rows, 64)
