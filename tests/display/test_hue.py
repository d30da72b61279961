"""`hue=` of each kind of plot."""

import io
import pickle

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_rgb
from numpy.testing import assert_allclose

import mmapmatrix as mm
from tests.display.figures import legend, means, saved, steps, title


def converted(folder, side_columns=None, **columns):
    return mm.convert(pd.DataFrame(columns), folder / "m.npy", side_columns=side_columns)


def legend_colours(figure):
    return [to_rgb(patch.get_facecolor()) for patch in figure.legends[0].get_patches()]


@pytest.mark.usefixtures("kernel")
@pytest.mark.parametrize("side_columns", [None, ["kind"]])
def test_histograms_and_lines_count_each_category_apart(tmp_path, configure, side_columns):
    configure(scan_bytes=8000)
    random, texts = np.random.default_rng(0), ["k1", "k2", "k10"]
    x, y, kind = random.uniform(0, 8, 4000), random.normal(size=4000), random.choice([*texts[::-1], None], 4000)
    matrix, drawn = converted(tmp_path, side_columns, x=x, y=y, kind=kind), f"{pd.notna(kind).sum():,} of 4,000 rows"

    figure = matrix.plot("hist", x="x", hue="kind")
    counts, edges = steps(figure.axes[0])
    assert (legend(figure), figure.get_suptitle()) == (texts, drawn)
    assert counts.tolist() == [np.histogram(x[kind == text], edges)[0].tolist() for text in texts]

    figure = matrix.plot("line", x="x", y="y", hue="kind", bins=8, range=(0, 8))
    ends = pd.Series(y).groupby([kind, x // 1]).agg(["max", "min"])
    assert (legend(figure), title(figure)) == (texts, drawn)
    expected = [ends.loc[text, end].tolist() for text in texts for end in ("max", "min")]
    assert [line.get_ydata().tolist() for line in figure.axes[0].lines] == expected


def test_bars_of_categories_are_stacked(tmp_path):
    axes = converted(tmp_path, n=range(6), pet=list("ddddcc"), kind=list("abbbaa")).plot("hist", x="pet", hue="kind")
    assert [(bar.get_x(), bar.get_width()) for bar in axes.axes[0].patches] == [(0, 2), (0, 1), (2, 0), (1, 3)]


@pytest.mark.parametrize("bins", [(1, 1), (1, 40), (40, 1), 200], ids=str)
def test_a_scatter_has_only_the_legends_colours_in_the_shares_of_the_rows(tmp_path, bins):
    random = np.random.default_rng(0)
    figure = saved(tmp_path, *random.random((2, 80_000)), random.random(80_000) < 0.25).plot(
        "scatter", x=0, y=1, hue=2, bins=bins
    )
    cells = np.asarray(figure.axes[0].images[0].get_array())
    shown = cells[cells[..., 3] > 0, :3]
    first, second = ((shown == colour).all(axis=1) for colour in legend_colours(figure))
    assert (first | second).all()
    assert second.mean() == pytest.approx(0.25, abs=0.02)


def test_a_scatter_colours_each_square_where_it_is(tmp_path):
    figure = saved(tmp_path, [0, 0, 1], [0, 1, 1], [7, 8, 9]).plot("scatter", x=0, y=1, hue=2)
    corners = np.asarray(figure.axes[0].images[0].get_array())[[0, -1, -1, 0], [0, 0, -1, -1]]
    assert_allclose(corners[:3, :3], legend_colours(figure))
    assert (corners[:, 3] > 0).tolist() == [True, True, True, False]


def test_rare_categories_share_a_colour(tmp_path):
    numbers = np.repeat(np.arange(14), np.arange(1, 15))
    figure = converted(tmp_path, y=numbers, x=0, kind=[f"k{it}" for it in numbers]).plot(
        "mean", x="x", y="y", hue="kind"
    )
    assert legend(figure) == [*(f"k{it}" for it in range(5, 14)), "5 others"]
    assert_allclose([heights[0] for _, heights in means(figure)], [*range(5, 14), numbers[numbers < 5].mean()])


def test_a_filter_leaves_each_category_its_colour(tmp_path):
    matrix = converted(tmp_path, y=range(6), kind=list("abcabc"))
    whole, part = (each.plot("line", y="y", hue="kind") for each in (matrix, matrix.filter({"kind": ["b", "c"]})))
    assert (legend(part), legend_colours(part)) == (["b", "c"], legend_colours(whole)[1:])


@pytest.mark.parametrize(
    ("values", "hue", "labels"),
    [
        ([-1, 3, np.nan], "h", ["−1", "3"]),
        (np.float32([0.1, 2.5, np.nan]), "h", ["0.1", "2.5"]),
        ([-np.inf, 1e9, np.nan], "h", ["−inf", "1000000000"]),
        (pd.array([2**62 + 1, 2**62 + 2, None], "Int64"), "h", [str(2**62 + 1), str(2**62 + 2)]),
        (pd.array([2**63 + 1, 2**63 + 2, None], "UInt64"), "h", [str(2**63 + 1), str(2**63 + 2)]),
        (pd.to_timedelta([1.5, 60, None], unit="s"), "h", ["1.5", "60"]),
        (pd.to_datetime(["2024-01-31 23:00", "2024-02-01 01:00", None]), "h.month", ["1", "2"]),
        (pd.to_datetime(["2024-01-31 23:00", "2024-02-01 01:00", None]), "h.date", ["2024-01-31", "2024-02-01"]),
    ],
)
def test_numbers_and_times_as_the_hue(tmp_path, values, hue, labels):
    figure = converted(tmp_path, x=np.zeros(3, "f4"), y=np.float32([5, 6, 7]), h=values).plot(
        "mean", x="x", y="y", hue=hue
    )
    assert (legend(figure), title(figure)) == (labels, "2 of 3 rows")
    assert [heights.tolist() for _, heights in means(figure)] == [[5], [6]]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", ["mean", "scatter", "line", "hist"])
def test_users_text_stays_text(tmp_path, kind):
    name, texts = r"$\hue{$", ["$x^$", "<b>&\x1b", "_hidden"]
    matrix = converted(tmp_path, **{"$_$": [1.0, 2, 3] * 2, name: texts * 2})
    figure = matrix.plot(kind, x=name, hue=name, **({} if kind == "hist" else {"y": "$_$"}))
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        figure.savefig(picture := io.StringIO(), format="svg")  # a text that was taken for a formula would fail here
    assert legend(figure) == ["$x^$", r"<b>&\x1b", "_hidden"]
    assert figure.legends[0].get_title().get_text() == name
    assert r"&lt;b&gt;&amp;\x1b" in picture.getvalue()
    assert b"mmapmatrix" not in pickle.dumps(figure)


@pytest.mark.parametrize(
    ("hue", "error", "message"),
    [
        ("y", ValueError, "up to 31 different values, and 'y' has more; make a column of a few groups"),
        ("time", ValueError, r"take a part of the times, such as 'time\.month'"),
        ("id", ValueError, "over 10,000 different texts"),
        ("empty", ValueError, "nothing to colour by"),
        ("kind", KeyError, "no column is named 'kind'"),
        (["y"], TypeError, "hue"),
    ],
)
def test_refusals(tmp_path, hue, error, message):
    rows = np.arange(10_001)
    matrix = converted(tmp_path, y=rows, time=rows.astype("M8[s]"), id=[f"r{row}" for row in rows], empty=np.nan)
    with pytest.raises(error, match=message):
        matrix.plot("mean", y="y", hue=hue)
