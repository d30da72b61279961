"""PCA against scikit-learn's, by each of its methods."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import decomposition
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import mmapmatrix as mm
from mmapmatrix._cli import main
from mmapmatrix._models import pca_solvers
from mmapmatrix.decomposition import PCA
from mmapmatrix.regress import LinearRegressor
from tests.matrices import write_matrix

ATTRIBUTES = ["explained_variance_", "explained_variance_ratio_", "singular_values_", "noise_variance_"]


def planted(random, rows, width, rank=6, share_missing=0.0):
    """Noise and some strong directions, with a mean and a unit for each column."""
    strong = random.normal(size=(rows, rank)) * np.geomspace(6, 1, rank) @ random.normal(size=(rank, width))
    values = (strong + random.normal(size=(rows, width)) + random.normal(0, 50, width)) * random.uniform(1, 3, width)
    values[1:][random.random((rows - 1, width)) < share_missing] = np.nan
    return values


def assert_like_scikit_learn(pca, table, values, tolerance=1e-8):
    filled = SimpleImputer(keep_empty_features=True).fit_transform(values.astype(np.float64))
    scaler = StandardScaler(with_std=pca.standardize).fit(filled)
    theirs = decomposition.PCA(pca.n_components, svd_solver="full").fit(scaled := scaler.transform(filled))
    assert (pca.n_components_, pca.n_samples_) == (theirs.n_components_, len(values))
    for name in ATTRIBUTES:
        assert_allclose(getattr(pca, name), getattr(theirs, name), rtol=tolerance, atol=1e-11, err_msg=name)
    assert_allclose(pca.mean_, scaler.mean_, rtol=1e-12)
    assert_allclose(pca.scale_, scaler.scale_ if pca.standardize else 1, rtol=1e-10)
    assert_allclose(pca.components_ @ pca.components_.T, np.eye(pca.n_components_), atol=1e-9)
    varies = theirs.explained_variance_ratio_ > 1e-20  # the others point anywhere
    assert_allclose(pca.components_[varies], theirs.components_[varies], atol=tolerance)
    assert_allclose(pca.transform(table), theirs.transform(scaled), atol=tolerance * theirs.singular_values_[0])


@pytest.mark.parametrize("seed", range(36))
def test_tall_and_wide_agree_with_scikit_learn(tmp_path, configure, seed):
    random = np.random.default_rng(seed)
    configure(least_wide_inputs=int(random.choice([4, 256])), fit_batch_cells=int(random.choice([400, 1 << 20])))
    rows, width = [(300, 9), (12, 70), (20, 20)][seed % 3]
    values = planted(random, rows, width, share_missing=random.choice([0, 0.1])).astype(random.choice(["f4", "f8"]))
    values[:, random.integers(width)] = random.choice([0.1, np.nan])
    matrix = write_matrix(tmp_path / "m.npy", values)
    pca = PCA([None, 1, 4, 0.9][seed % 4], standardize=bool(random.integers(2))).fit(matrix)
    assert_like_scikit_learn(pca, matrix, values)


@pytest.fixture
def passes(monkeypatch):
    """Has PCA iterate whatever the size, and lists the products that it takes."""
    products, iterate = [], pca_solvers.leading_eigenpairs
    monkeypatch.setattr(pca_solvers, "is_iterating_quicker", lambda *_: True)
    monkeypatch.setattr(
        pca_solvers,
        "leading_eigenpairs",
        lambda times, *more: iterate(lambda vectors: products.append(vectors.shape) or times(vectors), *more),
    )
    return products


@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize("shape", [(300, 200), (200, 300)])
def test_iterating_finds_strong_components_in_few_passes(configure, passes, shape, standardize):
    configure(fit_batch_cells=20_000)
    values = planted(np.random.default_rng(0), *shape, share_missing=0.02)
    values[:, 3], values[:, 4] = 0.1, np.nan
    assert_like_scikit_learn(PCA(3, standardize=standardize).fit(values), values, values, tolerance=2e-5)
    assert 0 < len(passes) <= 5


@pytest.mark.parametrize("shape", [(500, 400), (400, 500)])
def test_iterating_has_its_stated_accuracy_on_noise(passes, shape):
    values = np.random.default_rng(0).normal(size=shape)
    pca, centred = PCA(3).fit(values), values - values.mean(axis=0)
    images = pca.components_ @ centred.T @ centred / (len(values) - 1)
    residuals = np.linalg.norm(images - pca.explained_variance_[:, np.newaxis] * pca.components_, axis=1)
    assert (residuals <= 1e-3 * pca.explained_variance_).all()
    assert_allclose(pca.singular_values_, np.linalg.svd(centred, compute_uv=False)[:3], rtol=1e-4)
    assert passes


def test_iterating_restarts_on_an_even_spectrum():
    diagonal, products = np.linspace(2, 0, 3000), []
    values, vectors = pca_solvers.leading_eigenpairs(
        lambda block: products.append(block.shape) or diagonal[:, np.newaxis] * block, 3000, 2
    )
    assert 12 < len(products) < 60
    assert_allclose(values, diagonal[:2], rtol=1e-3)
    assert (np.linalg.norm(diagonal[:, np.newaxis] * vectors - vectors * values, axis=0) <= 1e-3 * values).all()


@pytest.mark.parametrize("rank", [0, 1])
@pytest.mark.parametrize("shape", [(300, 200), (200, 300)])
def test_iterating_ends_where_the_rank_runs_out(passes, shape, rank):
    random = np.random.default_rng(0)
    values = 5 + random.normal(size=(shape[0], rank)) @ random.normal(size=(rank, shape[1]))
    pca = PCA(3).fit(values)
    assert_allclose(pca.explained_variance_ratio_, [rank, 0, 0], atol=1e-12)
    assert_allclose(pca.components_ @ pca.components_.T, np.eye(3), atol=1e-9)
    assert len(passes) <= 2


@pytest.mark.parametrize(
    ("count", "shape", "iterates"),
    [
        (10, (2000, 10**6), True),
        (100, (2000, 2000), True),
        (100, (10**6, 2000), False),
        (300, (2000, 2000), False),
        (1, (1000, 1000), False),
    ],
)
def test_only_a_few_components_of_a_large_square_are_iterated_for(count, shape, iterates):
    assert pca_solvers.is_iterating_quicker(count, *shape) == iterates


@pytest.mark.parametrize("shape", [(400, 5), (8, 300)])
def test_a_large_mean_costs_no_digits(shape):
    small = np.random.default_rng(0).integers(-99, 99, shape) + 0.0
    found, expected = PCA(3).fit(small + 1e13), decomposition.PCA(3, svd_solver="full").fit(small)
    assert_allclose(found.explained_variance_, expected.explained_variance_, rtol=1e-11)
    assert_allclose(found.components_, expected.components_, atol=1e-10)


def test_small_components_of_a_tall_matrix_keep_their_digits():
    random = np.random.default_rng(0)
    values = random.normal(size=(200, 3)) * [1e6, 1, 1e-3] @ np.linalg.qr(random.normal(size=(3, 3))).Q
    expected = np.linalg.svd(values - values.mean(axis=0), compute_uv=False)
    assert_allclose(PCA().fit(values).singular_values_, expected, rtol=1e-5)


@pytest.fixture
def trips():
    random = np.random.default_rng(0)
    frame = pd.DataFrame(planted(random, 120, 3), pd.date_range("2024-01-01", periods=120, freq="h", name="start"))
    zones = pd.Categorical(random.choice(["x", "y", "z", None], 120, p=[0.5, 0.3, 0.1, 0.1]))
    return frame.set_axis(list("abc"), axis=1).assign(zone=zones)


@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize("rows", [120, 5])
def test_categories_and_parts_of_times(tmp_path, configure, trips, rows, standardize):
    configure(least_wide_inputs=2)
    trips = trips[:rows].assign(zone=lambda it: it["zone"].cat.remove_unused_categories())
    matrix = mm.convert(trips, tmp_path / "m.npy")
    pca = PCA(3, standardize=standardize).fit(matrix, features=["a", "zone", "b", "c", "start.hour"])
    hot = pd.get_dummies(trips["zone"], prefix="zone", prefix_sep="=", dtype=float).mask(trips["zone"].isna())
    wide = pd.concat([trips, hot], axis=1).assign(**{"start.hour": trips.index.hour})[list(pca.input_names_)]
    assert_like_scikit_learn(pca, matrix, wide.to_numpy())


@pytest.mark.parametrize("rows", [120, 7])
def test_a_category_that_every_row_has_adds_no_variance(tmp_path, configure, trips, rows):
    configure(least_wide_inputs=2, fit_batch_cells=100)
    frame = trips[:rows].assign(**{f"same{at}": pd.Categorical(["u", None, "u"] * 40)[:rows] for at in range(5)})
    pca = PCA(standardize=True).fit(frame, exclude="zone")
    assert_allclose(pca.explained_variance_.sum(), 3 * rows / (rows - 1))


def test_transform_matches_by_name_and_streams_with_the_labels(tmp_path, configure, trips):
    configure(fit_batch_cells=100)
    pca = PCA(2).fit(trips, exclude="c")
    other = trips.iloc[:, ::-1].assign(zone=trips["zone"].cat.reorder_categories(["z", "x", "y"]))
    reduced = pca.transform(mm.convert(other, tmp_path / "m.npy"), tmp_path / "out.npy", keep="c")
    assert reduced.columns == ("c", "pca0", "pca1")
    assert_array_equal(reduced.index[:], trips.index)
    assert_allclose(reduced[:], np.column_stack([trips["c"], pca.transform(trips)]), atol=1e-10)
    assert PCA(1).fit_transform(trips).shape == (120, 1)
    with pytest.raises(FileExistsError):
        pca.transform(trips, tmp_path / "out.npy")


def test_all_components_give_the_rows_back():
    values = planted(np.random.default_rng(0), 30, 5)
    pca = PCA(standardize=True)
    assert_allclose(pca.inverse_transform(pca.fit_transform(values, exclude=[1])), values[:, [0, 2, 3, 4]])
    with pytest.raises(ValueError, match="5 columns, and this PCA has 4 components"):
        pca.inverse_transform(values)


@pytest.mark.parametrize("wanted", [None, 2, 0.8])
def test_it_is_saved_and_pickled_whole(tmp_path, trips, wanted):
    pca = PCA(wanted, standardize=True).fit(trips)
    pca.save(tmp_path / "pca.model")
    pickle.loads(pickle.dumps(pca)).save(tmp_path / "again.model")
    for loaded in (PCA.load(tmp_path / "pca.model"), PCA.load(tmp_path / "again.model")):
        assert (loaded.get_params(), loaded.input_names_) == (pca.get_params(), pca.input_names_)
        for name in [*ATTRIBUTES, "components_", "mean_", "scale_"]:
            assert_array_equal(getattr(loaded, name), getattr(pca, name))
        assert_array_equal(loaded.transform(trips), pca.transform(trips))
    with pytest.raises(mm.FormatError, match=r"use PCA\.load"):
        LinearRegressor.load(tmp_path / "pca.model")


def test_the_command_transforms(in_a_folder, trips):
    trips.to_csv("trips.csv")
    (pca := PCA(2).fit("trips.csv")).save("pca.model")
    with pytest.raises(SystemExit, match="0"):
        main(["predict", "pca.model", "trips.csv", "-o", "out.npy"])
    assert_allclose(mm.open("out.npy")[:], pca.transform(trips), atol=1e-9)


def test_a_missing_assigned_column_is_said_to_be_computed(tmp_path, trips):
    matrix = mm.convert(trips, tmp_path / "m.npy")
    PCA(1).fit(matrix.assign(d=lambda r: r["a"] * r["b"])).save(tmp_path / "pca.model")
    with pytest.raises(KeyError, match="computed with assign"):
        PCA.load(tmp_path / "pca.model").transform(matrix)


@pytest.mark.parametrize("wanted", [0, -1, 1.0, 2.5, True, "mle", 4])
def test_a_wrong_count_is_refused(wanted):
    with pytest.raises(ValueError, match="at most 3 components" if wanted == 4 else "n_components is a whole number"):
        PCA(wanted).fit(np.eye(5, 3))


@pytest.mark.parametrize("shape", [(30, 4), (4, 300), (300, 200), (200, 300)])
@pytest.mark.parametrize(("factor", "message"), [(np.inf, "infinite value"), (1e200, "square"), (1e-200, "square")])
def test_values_that_cannot_be_squared_are_refused(request, shape, factor, message):
    if min(shape) > 100:
        request.getfixturevalue("passes")
    with pytest.raises(ValueError, match=message):
        PCA(2).fit(np.random.default_rng(0).uniform(1, 2, shape) * factor)


def test_other_mistakes(configure, trips):
    with pytest.raises(TypeError, match="features="):
        PCA(2).fit(trips, ["a", "b"])
    with pytest.raises(ValueError, match="at least 2 rows"):
        PCA(1).fit(trips[:1])
    with pytest.raises(ValueError, match="not fitted"):
        PCA(1).transform(trips)
    configure(free_memory=1 << 30)
    with pytest.raises(MemoryError, match="give n_components as a smaller whole number"):
        PCA(0.9).fit(np.broadcast_to(0.0, (20_000, 20_000)))


def test_it_is_a_step_of_a_pipeline():
    values = planted(np.random.default_rng(0), 60, 5)
    x, y = values[:, 1:], values[:, 0]
    ours, theirs = (make_pipeline(step, LinearRegressor()).fit(x, y) for step in (PCA(2), decomposition.PCA(2)))
    assert_allclose(ours.predict(x), theirs.predict(x))


@pytest.mark.filterwarnings("ignore")
def test_the_estimator_checks():
    results = check_estimator(PCA(), on_fail=None)
    failed = {result["check_name"] for result in results if result["status"] == "failed"}
    assert failed == {"check_estimators_empty_data_messages"}  # it asks for scikit-learn's own wording
    assert sum(result["status"] == "passed" for result in results) > 35
