import io
import re

import matplotlib
import numpy as np
import pandas as pd
import pytest

from tests.matrices import write_matrix

KINDS = ["overview", "hist", "corr"]


def test_the_overview_spans_the_matrix_and_marks_missing_values(tmp_path):
    values = np.arange(4000.0)[:, np.newaxis] * [1, -1e6]
    values[3000:, 1] = np.nan
    axes = write_matrix(tmp_path / "m.npy", values).plot().axes[0]
    drawn = axes.images[0].get_array()
    assert (drawn[0].tolist(), drawn[-1, 0]) == ([0, 1], 1)
    assert drawn.mask.mean(axis=0).tolist() == [0, 0.25]
    assert axes.get_title() == "400 rows sampled from 4,000"
    assert axes.get_yticklabels()[-1].get_text() == "3,999"


def test_histograms_count_values_and_categories(tmp_path):
    values = np.array([[1, 1], [1, 0], [3, 1], [np.nan, 1]])
    numbers, kinds = write_matrix(tmp_path / "m.npy", values, categories={"1": ("cat", "dog")}).plot("hist").axes
    assert numbers.patches[0].get_data().values.tolist() == [2, 0, 1]
    assert numbers.get_title() == "0\n25% missing"
    assert [label.get_text() for label in kinds.get_yticklabels()] == ["cat", "dog"]
    assert [bar.get_width() for bar in kinds.patches] == [1, 3]


def bars_and_notes(figure):
    (axes,) = figure.axes
    return axes.patches[0].get_data().values.tolist(), [text.get_text() for text in axes.texts]


@pytest.mark.parametrize(("dtype", "first"), [("int64", 2**60), ("int64", -(2**63)), ("uint64", 2**64 - 100)])
def test_a_histogram_zooms_exactly_on_large_integers(tmp_path, dtype, first):
    matrix = write_matrix(tmp_path / "m.npy", np.array([[first + at] for at in range(100)], dtype))
    figure = matrix.plot("hist", range=(first + 10, first + 19), bins=2)
    assert bars_and_notes(figure) == ([5, 5], ["10 below", "80 above"])
    assert str(abs(first + 10)) in figure.axes[0].get_xlabel()
    assert bars_and_notes(matrix.plot("hist", range=(first, first + 99), bins=1)) == ([100], [])


def test_a_range_wider_than_the_dtype_has_no_infinity(tmp_path):
    matrix = write_matrix(tmp_path / "m.npy", np.array([[-np.inf], [-1], [1], [2], [np.inf]], np.float32))
    figure = matrix.plot("hist", range=(-1e40, 1e40), bins=2)
    assert bars_and_notes(figure) == ([1, 2], ["1 below", "1 above"])


def test_labels_beyond_a_histograms_range_stand_apart(tmp_path):
    days = np.datetime64("2024-01-01", "us") + np.array([*range(19), "NaT"], "m8[D]")
    matrix = write_matrix(tmp_path / "m.npy", np.zeros((20, 1)), index=days)
    figure = matrix.plot("hist", x="index", range=("2024-01-05", "2024-01-10"), bins=2)
    assert bars_and_notes(figure) == ([3, 3], ["4 below", "9 above"])
    assert figure.axes[0].get_title() == "index\n5% missing"


def test_a_histogram_with_a_value_is_not_all_missing(tmp_path):
    matrix = write_matrix(tmp_path / "m.npy", np.append(1, np.full(9999, np.nan))[:, np.newaxis])
    assert matrix.plot("hist").axes[0].get_title() == "0\n>99.9% missing"


def test_tables_number_rows_as_the_opened_matrix_does(tmp_path):
    view = write_matrix(tmp_path / "m.npy", np.arange(20)[:, np.newaxis]).select(slice(None, None, -3))
    assert (view.head(2).index.tolist(), view.tail(2).index.tolist()) == ([19, 16], [4, 1])
    frame = view.sample(3, seed=0)
    assert frame.index.tolist() == frame["0"].tolist()


def test_correlations_are_pairwise_and_leave_categories_out(tmp_path):
    random = np.random.default_rng(0)
    values = random.normal(size=(200, 5)) @ random.normal(size=(5, 5)) + [0, 1e6, 0, 0, 0]
    values[random.random(values.shape) < 0.2] = np.nan
    values[:, 3:] = 0.1, 0
    expected = pd.DataFrame(values[:, :4]).corr()
    figure = write_matrix(tmp_path / "m.npy", values, categories={"4": ("only",)}).plot("corr")
    np.testing.assert_allclose(figure.axes[0].images[0].get_array().filled(np.nan), expected, atol=1e-8)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", KINDS)
def test_awkward_values_and_names_are_drawn(tmp_path, kind):
    values = np.array([[np.nan, np.inf, 7, 1e300], [np.nan, -np.inf, 7, -1e300]])
    matrix = write_matrix(tmp_path / "m.npy", values, [r"$\bad{$", "\x1b", "c" * 500, ""], index=["$^$", "b"])
    figure = matrix.plot(kind)
    figure.savefig(io.BytesIO(), dpi=30)  # a name that was taken for a formula would fail here
    texts = {text.get_text().partition("\n")[0] for text in figure.findobj(matplotlib.text.Text)}
    assert {r"$\bad{$", r"\x1b", "2 rows"} <= texts
    assert any(re.fullmatch("c{11,13}…c{11,13}", text) for text in texts)
    if kind == "hist":
        assert {"1 below,", "1 above,"} <= texts
        assert [bar.get_height() for bar in figure.axes[1].patches if hasattr(bar, "get_height")] == [1, 1]
    else:
        only_the_last = np.where(np.arange(16).reshape(4, 4) == 15, 1, np.nan)
        expected = only_the_last if kind == "corr" else [[np.nan, 1, 0.5, 1], [np.nan, 0, 0.5, 0]]
        np.testing.assert_array_equal(figure.axes[0].images[0].get_array().filled(np.nan), expected)


def test_a_wide_matrix_is_thinned_or_refused(tmp_path):
    matrix = write_matrix(tmp_path / "m.npy", np.zeros((3, 300_000), "uint8"))
    assert matrix.plot().axes[0].get_title() == "3 rows, 400 of 300,000 columns"
    assert matrix.plot("hist").axes[-1].get_title() == "299999"
    with pytest.raises(MemoryError, match=r"300,000 columns needs 7.2 TB.*m\.select"):
        matrix.plot("corr")


def test_refusals(tmp_path):
    matrix = write_matrix(tmp_path / "m.npy", np.zeros((3, 2)))
    with pytest.raises(ValueError, match="'overview', 'hist' or 'corr'"):
        matrix.plot("pie")
    with pytest.raises(ValueError, match="nothing to plot"):
        matrix.select([]).plot()
