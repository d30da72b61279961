"""Targets and weights that have labels go by them."""

import numpy as np
import pandas as pd
import pytest

import mmapmatrix as mm
from mmapmatrix.regress import LinearRegressor

RANDOM = np.random.default_rng(0)
X, WEIGHTS, SHUFFLED = RANDOM.normal(size=(40, 2)), RANDOM.uniform(0.1, 9, 40), RANDOM.permutation(40)
Y = X @ [1, 2] + RANDOM.normal(size=40)
LABELS = {
    "text": pd.Index([f"r{at}" for at in range(40)]),
    "integers": pd.Index(np.arange(40) * 3),
    "times": pd.date_range("2024", periods=40, tz="Europe/Oslo"),
}


@pytest.fixture(params=["frame", "matrix"])
def table(request, tmp_path):
    def make(labels, rows=slice(None)):
        frame = pd.DataFrame(X, labels, ["a", "b"]).iloc[rows]
        return frame if request.param == "frame" else mm.convert(frame, tmp_path / "x.npy", dtype="float64")

    return make


def assert_fits_as_arrays(table, y, weights, rows=slice(None)):
    expected = LinearRegressor().fit(X[rows], Y[rows], sample_weight=WEIGHTS[rows])
    model = LinearRegressor().fit(table, y, sample_weight=weights)
    np.testing.assert_allclose(model.coef_.ravel(), expected.coef_)
    score = expected.score(X[rows], Y[rows], sample_weight=WEIGHTS[rows])
    assert model.score(table, y, sample_weight=weights) == pytest.approx(score)


@pytest.mark.parametrize("kind", LABELS)
def test_a_series_may_have_any_order_and_further_rows(table, kind):
    y, weights = pd.Series(Y, LABELS[kind]), pd.Series(WEIGHTS, LABELS[kind])
    some = table(LABELS[kind], slice(30))
    assert_fits_as_arrays(some, y.iloc[SHUFFLED], weights[::-1], slice(30))
    assert_fits_as_arrays(some, y.iloc[SHUFFLED].to_frame("y"), WEIGHTS[:30], slice(30))


def test_a_matrix_of_targets_goes_by_its_labels(table, tmp_path):
    y = mm.convert(pd.DataFrame({"y": Y}, LABELS["text"])[::-1], tmp_path / "y.npy", dtype="float64")
    assert_fits_as_arrays(table(LABELS["text"]), y, WEIGHTS)


def test_shuffled_rows_find_theirs_in_a_series_with_the_default_index(table):
    assert_fits_as_arrays(table(None, SHUFFLED), pd.Series(Y), pd.Series(WEIGHTS), SHUFFLED)


@pytest.mark.parametrize("labels", [None, LABELS["text"], np.arange(40) + 1000])
def test_the_default_index_goes_by_position_where_it_can_match_nothing(table, labels):
    assert_fits_as_arrays(table(labels), pd.Series(Y), pd.Series(WEIGHTS))


def test_repeated_labels_need_the_same_order(table):
    labels = pd.Index(list("uvwx") * 10)
    rows, y = table(labels), pd.Series(Y, labels)
    assert_fits_as_arrays(rows, y, pd.Series(WEIGHTS, labels))
    with pytest.raises(ValueError, match=r"y is matched with the rows by its labels, but .* more than once.*to_numpy"):
        LinearRegressor().fit(rows, y[::-1])


def test_a_label_that_is_absent_is_refused(table):
    rows, weights = table(LABELS["text"]), pd.Series(WEIGHTS, LABELS["text"]).rename({"r7": "other"})
    with pytest.raises(ValueError, match=r"sample_weight is matched .* 1 of 40 rows.* such as 'r7'"):
        LinearRegressor().fit(rows, Y, sample_weight=weights)


def test_labels_are_not_dropped_for_rows_that_have_none(table):
    with pytest.raises(ValueError, match="y is matched with the rows by its labels"):
        LinearRegressor().fit(table(None), pd.Series(Y, LABELS["text"]))
