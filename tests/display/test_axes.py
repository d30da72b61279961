"""Log axes, and how the numbers on any axis are spelled."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from tests.display.figures import band, legend, means, notes, saved, steps, tick_texts, title
from tests.matrices import write_matrix


@pytest.fixture(scope="module")
def amounts():
    values = 10 ** np.random.default_rng(0).uniform(-1, 4, (3000, 2))
    values[:5, 0], values[5:7, 0], values[7, 0], values[10:13, 1] = 0, -3, np.nan, 0
    return values


def scales(figure):
    return figure.axes[0].get_xscale(), figure.axes[0].get_yscale()


def test_a_histogram_of_logarithms_counts_what_has_none(tmp_path, amounts):
    figure = saved(tmp_path, amounts).plot("hist", x=0, log="x")
    (counts,), edges = steps(figure.axes[0])
    assert_allclose(np.diff(np.log10(edges)), 0.2)
    assert counts.tolist() == np.histogram(amounts[8:, 0], edges)[0].tolist()
    assert (counts.sum(), notes(figure)) == (2992, ["not drawn: 7 zero or negative"])
    assert (figure.axes[0].get_title(), scales(figure)) == ("0\n0.0333% missing", ("log", "linear"))


def test_a_scatter_of_logarithms(tmp_path, amounts):
    figure = saved(tmp_path, amounts).plot("scatter", log=True, bins=(5, 4), range=[(0.1, 10_000), (1, 10_000)])
    mesh, edges = figure.axes[0].collections[0], [10.0 ** np.arange(-1, 5), 10.0 ** np.arange(5)]
    assert_allclose(mesh.get_coordinates()[0, :, 0], edges[0])
    assert mesh.get_array().filled(0).tolist() == np.histogram2d(*amounts[8:].T, edges)[0].T.tolist()
    assert notes(figure) == ["not drawn: 7 zero or negative", "not drawn: 3 zero or negative"]


def test_means_in_bins_of_logarithms_are_plain_means(tmp_path, amounts):
    figure = saved(tmp_path, amounts).plot("mean", x=0, y=1, log="xy", bins=5, range=(0.1, 10_000))
    expected = pd.Series(amounts[8:, 1]).groupby(np.log10(amounts[8:, 0]) // 1).mean()
    assert_allclose(means(figure), [[10 ** (expected.index + 0.5), expected]])
    assert notes(figure) == ["not drawn: 7 zero or negative"]


def test_a_mean_that_has_no_logarithm_is_counted(tmp_path):
    figure = saved(tmp_path, [0, 0, 1, 1, 2], [-1, 5, -3, 1, 4]).plot("mean", x=0, y=1, log=True)
    assert_allclose(means(figure)[0][1], [2, np.nan, 4])
    assert (title(figure), notes(figure)) == ("3 of 5 rows", ["not drawn: 1 mean ≤ 0, of 2 rows"])


def test_a_line_marks_what_has_no_logarithm(tmp_path):
    figure = saved(tmp_path, [1, 10, 0, -5, 100, 1000]).plot("line", log=True)
    assert_allclose(band(figure)[2], [1, 10, np.nan, np.nan, 100, 1000])
    assert legend(figure.axes[0]) == ["2 zero or negative"]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_both_ends_of_a_log_range_count(tmp_path, dtype):
    matrix = saved(tmp_path, np.array([0.05, 0.1, 0.2, 0.3, 0.4], dtype))
    assert steps(matrix.plot("hist", log="x", range=(0.1, 0.3)).axes[0])[0].sum() == 3


@pytest.mark.parametrize(
    ("kind", "options", "expected"),
    [
        ("hist", {"x": 0}, ("linear", "log")),
        ("line", {"x": 0, "y": 1}, ("linear", "log")),
        ("mean", {"x": 0, "y": 1}, ("linear", "log")),
        ("scatter", {"x": 0, "y": 1}, ("log", "log")),
        ("scatter", {"y": 1}, ("linear", "log")),
    ],
)
def test_which_axes_true_means(tmp_path, amounts, kind, options, expected):
    assert scales(saved(tmp_path, amounts).plot(kind, log=True, **options)) == expected


@pytest.mark.slow
@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", ["hist", "line", "mean", "scatter"])
@pytest.mark.parametrize(
    "values", [[np.nan] * 2, [0, -1], [7, 7], [5e-324, 1], [5e-324, 1.7e308], [1, np.inf]], ids=str
)
def test_awkward_values_are_drawn_on_log_axes(tmp_path, kind, values):
    matrix = saved(tmp_path, values, values, [0, 1])
    figure = matrix.plot(kind, x=0, y=None if kind == "hist" else 1, hue=2, log="xy")
    figure.canvas.draw()
    assert scales(figure) == ("log", "log")


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"log": "z"}, ValueError, "'x', 'y' or 'xy', not 'z'"),
        ({"log": "x"}, TypeError, "holds categories, and only numbers can have a log axis"),
        ({"log": "y", "range": (None, (0, 5))}, ValueError, "cannot reach 0.*None leaves it open"),
    ],
)
def test_refusals(tmp_path, options, error, message):
    with pytest.raises(error, match=message):
        write_matrix(tmp_path / "m.npy", np.eye(2), categories={"0": ("a", "b")}).plot("scatter", **options)


@pytest.mark.parametrize(
    ("ends", "some"),
    [
        ((-4e6, 4e6), {"−2,000,000", "0", "2,000,000"}),
        ((1e6, 1e6 + 1), {"1,000,000.0", "1,000,001.0"}),
        ((0, 0.0007), {"0.0000", "0.0002"}),
        ((0, 2e12), {"0", "1e12", "2e12"}),
        ((0, 2e-6), {"0", "1e−6", "2e−6"}),
    ],
)
def test_numbers_are_spelled_one_way_on_all_axes(tmp_path, ends, some):
    matrix = saved(tmp_path, *[np.linspace(*ends, 50)] * 2)
    for kind in "line", "scatter", "mean":
        axis = matrix.plot(kind, x=0, y=1, range=(ends, ends)).axes[0].yaxis
        texts = tick_texts(axis)
        assert some <= set(texts)
        assert len({"e" in text for text in texts if text != "0"}) == 1
        assert not axis.get_offset_text().get_text()


def test_a_year_has_no_comma_and_a_log_axis_no_exponent(tmp_path):
    values = np.column_stack([np.arange(2010, 2015), 10.0 ** np.arange(5)])
    axes = write_matrix(tmp_path / "m.npy", values, ["year", "sales"]).plot("mean", x=0, y=1, log=True).axes[0]
    assert tick_texts(axes.xaxis) == ["2010", "2011", "2012", "2013", "2014"]
    assert tick_texts(axes.yaxis) == ["1", "10", "100", "1,000", "10,000"]
