"""Validation rows are no training rows, and with a time index they are the latest."""

import numpy as np
import pandas as pd
import pytest

import mmapmatrix as mm
from mmapmatrix.regress import ElasticNetRegressor, LinearRegressor
from mmapmatrix.torch import MLPRegressor
from tests.matrices import write_matrix

VALUES = np.random.default_rng(0).normal(size=(200, 3)).cumsum(axis=0)
DAYS = pd.DataFrame(VALUES, pd.date_range("2024", periods=200, name="day"), ["a", "b", "y"])
SHUFFLED = DAYS.sample(frac=1, random_state=0)


@pytest.fixture(params=["matrix", "frame", "periods"])
def shuffled(request, tmp_path):
    if request.param == "matrix":
        return mm.convert(SHUFFLED, tmp_path / "days.npy", dtype="float64")
    return SHUFFLED if request.param == "frame" else SHUFFLED.to_period("D")


def network():
    return MLPRegressor(4, max_iter=1)


def test_the_network_stops_on_the_latest_rows(shuffled):
    model = network().fit(shuffled, target="y")
    assert model.validation_scores_ == pytest.approx([model.score(DAYS[180:])], rel=1e-4)


@pytest.mark.parametrize("cv", [None, 3])
def test_a_count_of_folds_walks_forward(shuffled, cv, tmp_path):
    model, ordered = ElasticNetRegressor("auto"), mm.convert(DAYS, tmp_path / "ordered.npy", dtype="float64")
    expected = model.fit(ordered, target="y", cv=ordered.folds(cv or 5, walk_forward=True)).mse_path_
    np.testing.assert_allclose(model.fit(shuffled, target="y", cv=cv).mse_path_, expected, rtol=1e-6)
    np.testing.assert_allclose(model.fit(shuffled, SHUFFLED.y.to_numpy(), cv=cv).mse_path_, expected, rtol=1e-6)


def test_a_missing_time_is_refused_with_the_way_on():
    frame = DAYS.set_axis(DAYS.index.where(np.arange(200) != 3))
    with pytest.raises(ValueError, match=r"row 3 .* has no time.*cv=matrix\.folds"):
        LinearRegressor().fit(frame, target="y", cv=3)
    with pytest.raises(ValueError, match=r"row 3 .* has no time.*as valid"):
        network().fit(frame, target="y")


def test_one_shared_row_among_many_is_found(tmp_path, configure):
    configure(labels_at_a_time=1000)
    matrix = write_matrix(tmp_path / "long.npy", np.random.default_rng(0).normal(size=(30_000, 2)))
    valid = matrix.select(np.insert(np.arange(10_000, 30_000), 2, 7777))
    with pytest.raises(ValueError, match="include 1 training row, such as row 7,777"):
        network().fit(matrix.select(slice(10_000)), target=1, valid=valid)


def test_rows_in_memory_are_not_validated_on_either():
    x, y, frame = VALUES[:, :2], VALUES[:, 2], DAYS.reset_index(drop=True)
    with pytest.raises(ValueError, match="include 10 training rows"):
        network().fit(x[:150], y[:150], valid=(x[140:], y[140:]))
    with pytest.raises(ValueError, match="a copy of the training rows"):
        network().fit(x, y, valid=(x.copy(), y))
    with pytest.raises(ValueError, match="include 10 training rows"):
        network().fit(frame[:150], target="y", valid=frame[140:])
    assert network().fit(x[::2], y[::2], valid=(x[1::2], y[1::2])).n_samples_seen_ == 100
    assert network().fit(frame[:150], target="y", valid=frame[150:].reset_index(drop=True)).n_samples_seen_ == 150


def months(tmp_path, suffix):
    """Three files of equal length, whose categories come in different orders."""
    paths = [tmp_path / f"{name}.{suffix}" for name in ("jan", "feb", "mar")]
    for seed, path in enumerate(paths):
        random = np.random.default_rng(seed)
        month = pd.DataFrame(random.normal(size=(40, 2)).round(3), columns=["a", "y"])
        mm.convert(month.assign(k=np.tile(np.roll(["p", "q", "r", "s"], seed), 10)), path)
    return paths


@pytest.mark.parametrize("suffix", ["npy", "csv", "h5"])
def test_a_file_in_both_sets_of_files_is_found(tmp_path, suffix):
    jan, feb, mar = months(tmp_path, suffix)
    train, valid = mm.open([jan, feb]), mm.open([feb, mar])
    with pytest.raises(ValueError, match="include 40 training rows, such as row 40"):
        network().fit(train, target="y", valid=valid)
    with pytest.raises(ValueError, match="include 5 training rows, such as row 55"):
        network().fit(train.select(slice(60)), target="y", valid=valid.select(slice(15, None)))
    assert network().fit(train.select(slice(60)), target="y", valid=valid.select(slice(20, None))).n_samples_seen_ == 60


def test_a_source_that_went_into_both_matrices_is_found(tmp_path):
    jan, feb, mar = months(tmp_path, "csv")
    train = mm.convert([jan, feb], tmp_path / "train.npy")
    for valid in mm.convert([mar, feb], tmp_path / "valid.npy", dtype="float64"), mm.open(feb):
        with pytest.raises(ValueError, match="include 40 training rows, such as row 40"):
            network().fit(train, target="y", valid=valid)
    assert network().fit(train, target="y", valid=mm.open(mar)).n_samples_seen_ == 80


def test_files_that_differ_in_one_target_are_no_copies(tmp_path):
    calendar = np.column_stack([np.arange(5000.0), np.zeros(5000)])
    train = write_matrix(tmp_path / "one.npy", calendar)
    calendar[1234, 1] = 1
    assert network().fit(train, target=1, valid=write_matrix(tmp_path / "other.npy", calendar)).n_samples_seen_ == 5000
