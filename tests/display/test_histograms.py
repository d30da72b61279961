import io
import warnings

import numpy as np
import pytest
from matplotlib import pyplot

import mmapmatrix as mm
from tests.matrices import write_matrix


@pytest.fixture(scope="module")
def readings(tmp_path_factory):
    """More rows than a sample has, with a few that a sample would miss."""
    values = np.random.default_rng(0).normal(20, 3, (400_000, 2)).round(1).astype("float32")
    values[123_456:123_496, 0], values[7, 0], values[100:4100, 0] = -999.9, 1e9, np.nan
    return write_matrix(tmp_path_factory.mktemp("hist") / "m.npy", values, ["heat", "clean"])


def bars(axes):
    return axes.patches[0].get_data()[:2]


def remarks(axes):
    return [text.get_text() for text in axes.texts]


def test_outliers_stand_apart_and_every_row_is_counted(readings):
    figure = readings.plot("hist")
    heat, clean = figure.axes
    counts, edges = bars(heat)
    assert remarks(heat) == ["40 below,\ndown to −999.9", "1 above,\nat 1,000,000,000"]
    assert counts.sum() == 400_000 - 4041
    assert counts.max() < counts.sum() / 4
    below, above = heat.patches[1:]
    assert below.get_x() + below.get_width() < edges[0] < edges[-1] < above.get_x()
    assert (below.get_height(), above.get_height()) == (40, 1)
    assert edges[0] <= heat.get_xticks().min() < heat.get_xticks().max() <= edges[-1]
    assert (remarks(clean), bars(clean)[0].sum(), figure.get_suptitle()) == ([], 400_000, "400,000 rows")


def test_an_infinite_end_of_the_range_keeps_the_outliers_in_the_bins(readings):
    axes = readings.plot("hist", x="heat", range=(-np.inf, None)).axes[0]
    assert (remarks(axes), bars(axes)[0].sum()) == (["1 above,\nat 1,000,000,000"], 400_000 - 4001)


def test_few_and_many_outliers_look_different(tmp_path):
    values = np.random.default_rng(0).normal(size=(400_000, 1))
    values[:3], values[3:2691] = -1000, 1000
    axes = write_matrix(tmp_path / "m.npy", values).plot("hist").axes[0]
    sizes = {line.get_marker(): line.get_markersize() for line in axes.lines}
    assert [bar.get_height() for bar in axes.patches[1:]] == [3, 2688]
    assert sizes[">"] > 2 * sizes["<"]


@pytest.mark.parametrize("ends", [(18.1, 22.1), (18.1, None), (None, 22.1), (50, None), (None, -5), None])
def test_bins_and_range_count_as_numpy_does(readings, ends):
    view = readings.select(slice(None, 130_000, 3))
    axes = view.plot("hist", x="heat", bins=40, range=ends).axes[0]
    (counts, edges), values = bars(axes), view["heat"]
    assert counts.tolist() == np.histogram(values, edges.astype("float32"))[0].tolist()
    assert len(counts) == 40
    assert all(end in (None, edge) for end, edge in zip(ends or (), edges[[0, -1]], strict=False))
    apart = sum(int(text.split()[0].replace(",", "")) for text in remarks(axes))
    assert counts.sum() + apart == np.count_nonzero(~np.isnan(values))
    assert axes.get_title() == f"heat\n{100 * np.isnan(values).mean():.3g}% missing"


@pytest.mark.parametrize("dtype", ["uint8", "int64", "float16"])
def test_both_ends_of_a_range_count(tmp_path, dtype):
    matrix = write_matrix(tmp_path / "m.npy", np.arange(256, dtype=dtype)[:, np.newaxis])
    for ends in (3, 9), (2.5, 255), (-5, 300):
        counts = bars(matrix.plot("hist", bins=4, range=ends).axes[0])[0]
        assert counts.tolist() == np.histogram(np.arange(256), 4, ends)[0].tolist()


def test_only_the_bare_call_samples_a_huge_matrix(readings, tmp_path, configure):
    np.lib.format.open_memmap(tmp_path / "huge.npy", "w+", "float32", (10**11, 2))
    assert "sampled from 100,000,000,000" in mm.open(tmp_path / "huge.npy").plot("hist").get_suptitle()
    configure(unasked_histogram_bytes=0)
    assert readings.plot("hist", x=["clean"]).get_suptitle() == "400,000 rows"
    axes = pyplot.subplots(2)[1]
    readings.plot("hist", ax=axes)
    assert "sampled from 400,000" in axes[1].get_title()


def test_labels_and_categories_beside_numbers(tmp_path):
    days = np.array(["2024-01-01", "2024-01-02", "NaT", "2024-01-09"], "M8[us]")
    values = np.array([[0, 1], [1, 1], [1, 2], [1, 9.0]])
    matrix = write_matrix(tmp_path / "m.npy", values, index=days, categories={"0": ("cat", "dog")})
    kinds, times, numbers = matrix.plot("hist", x=["0", "index", "1"], bins=2).axes
    assert [bar.get_width() for bar in kinds.patches] == [1, 3]
    assert (bars(times)[0].tolist(), times.get_title()) == ([2, 1], "index\n25% missing")
    assert bars(numbers)[0].sum() + len(remarks(numbers)) == 4
    with pytest.raises(ValueError, match="1 Axes for 2 histograms"):
        matrix.plot("hist", ax=kinds)
    with pytest.raises(TypeError, match="name them as x"):
        matrix.plot("hist", y="1")


@pytest.mark.slow
@pytest.mark.parametrize("options", [{}, {"bins": 3}, {"range": (0, None)}], ids=str)
def test_awkward_values_are_drawn(tmp_path, options):
    values = np.array([[np.nan, np.inf, 0.3, 1.7e308, 1e30], [np.nan, -np.inf, 0.3, -1.7e308, 1e30]])
    with warnings.catch_warnings(action="error"):
        figure = write_matrix(tmp_path / "m.npy", values).plot("hist", **options)
        figure.savefig(io.BytesIO(), dpi=20)
    assert remarks(figure.axes[1]) == ["1 below,\nat −∞", "1 above,\nat ∞"]
    assert bars(figure.axes[2])[0].sum() == 2
