"""Lines and scatter plots."""

import io
import tracemalloc
import warnings

import numpy as np
import pandas as pd
import pytest
from matplotlib import dates, pyplot

import mmapmatrix as mm
from mmapmatrix._base import progress
from mmapmatrix._store import store as store_module
from tests.display.figures import band, density, legend, notes, saved, title
from tests.matrices import write_matrix
from tests.store.stores import STORES

DTYPES = [
    "float16",
    "float32",
    "float64",
    "int8",
    "uint16",
    "int32",
    "uint32",
    "int64",
    "uint64",
    "longdouble",
]


@pytest.fixture(autouse=True)
def short_runs(configure):
    configure(scan_bytes=8000)


@pytest.mark.usefixtures("kernel")
@pytest.mark.parametrize("dtype", DTYPES)
def test_both_agree_with_numpy_in_any_dtype(tmp_path, dtype):
    x, y = np.random.default_rng(0).uniform(0, 100, (2, 3001)).astype(dtype)
    matrix, x, y = saved(tmp_path, x, y), x.astype(float), y.astype(float)
    ranges = (16, 80), (-0.5, 63.5)
    counts = density(matrix.plot("scatter", bins=(16, 8), range=ranges))
    assert counts.tolist() == np.histogram2d(x, y, (16, 8), ranges)[0].T.tolist()

    places, lows, highs = band(matrix.plot("line", x=0, bins=16, range=ranges[0]))
    groups = pd.Series(y).groupby(np.minimum((x - 16) // 4, 15).astype(int) + 99 * (x > 80))
    assert places.tolist() == list(range(18, 80, 4))
    assert [lows.tolist(), highs.tolist()] == groups.agg(["min", "max"]).loc[0:15].T.to_numpy().tolist()


@pytest.mark.slow
@pytest.mark.parametrize(
    "store", ["our npy", "our gzip hdf5", "unaligned fortran npz", "big-endian npy", "csv", "mixed parts"]
)
def test_any_store_and_view(tmp_path, store):
    values = np.random.default_rng(0).normal(size=(2000, 3))
    matrix = STORES[store](tmp_path, values)
    for rows in (slice(None), slice(None, None, -3), np.random.default_rng(1).permutation(2000)[:900]):
        view, kept = matrix.select(rows, [2, 0]), values[rows]
        expected = np.histogram2d(kept[:, 2], kept[:, 0], 9)[0].T
        assert density(view.plot("scatter", bins=9)).tolist() == expected.tolist()
        numbers = np.sort(np.arange(2000)[rows])
        numbers = numbers[(numbers >= 500) & (numbers <= 600)]
        figure = view.plot("line", y="0", range=(500, 600))
        places, _, highs = band(figure)
        assert places[~np.isnan(places)].tolist() == numbers.tolist()
        assert highs[~np.isnan(highs)].tolist() == values[numbers, 0].tolist()
        assert title(figure) == f"{len(numbers)} of {len(view):,} rows"


def test_one_spike_and_one_stray_point_reach_the_picture_in_little_memory(tmp_path, configure):
    configure(scan_bytes=1 << 18)
    values = np.random.default_rng(0).random((4_000_000, 2), "float32")
    values[1_234_567] = 50
    matrix = saved(tmp_path, values)
    for kind, place in ("line", (1_234_567, 45)), ("scatter", None):
        matrix.select(slice(9)).plot(kind)  # which imports
        tracemalloc.start()
        figure = matrix.plot(kind)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < values.nbytes / 2
        figure.canvas.draw()
        place = place or (figure.axes[0].get_xlim()[1], figure.axes[0].get_ylim()[1])  # an outlier is on the frame
        across, up = figure.axes[0].transData.transform(place).astype(int)
        picture = np.asarray(figure.canvas.buffer_rgba())[::-1]
        assert picture[up - 2 : up + 3, across - 2 : across + 3, :3].min() < 128


def city(rows=20_000):
    """Places in a city, of which 3% are at its airport, and 1% at (0, 0) as the receiver had no fix."""
    places = np.random.default_rng(0).normal([-73.97, 40.75], 0.02, (rows, 2))
    places[1::33] = places[1::33] / 5 + np.array([-73.75, 40.65]) - np.array([-73.97, 40.75]) / 5
    places[::100] = 0
    return places


@pytest.mark.parametrize("store", ["our npy", "npy", "our gzip hdf5"])
def test_a_scatter_trims_far_outliers_and_counts_them(tmp_path, store):
    places = city()
    matrix = STORES[store](tmp_path, places)
    figure = matrix.plot("scatter")
    left, right, bottom, top = figure.axes[0].images[0].get_extent()
    assert max(right - left, top - bottom) < 0.5
    assert title(figure) == "19,800 of 20,000 rows; the rest are missing or out of range"
    assert notes(figure) == ["not drawn: 200 above, up to 0", "not drawn: 200 below, down to 0"]
    expected = np.histogram2d(*places.T, density(figure).shape[::-1], [(left, right), (bottom, top)])[0].T
    assert density(figure).tolist() == expected.tolist()
    everything = matrix.plot("scatter", range=[(-np.inf, np.inf)] * 2)
    assert (title(everything), notes(everything)) == ("20,000 rows", [])


@pytest.mark.parametrize(
    "draw",
    [
        lambda random, rows: random.normal(size=rows),
        lambda random, rows: np.insert(random.normal(size=rows - 2), 20_000, [-6.2, 6.2]),
        lambda random, rows: random.random(rows),
        lambda random, rows: random.random(rows) < 0.002,
        lambda random, rows: random.uniform(0.01, 1, rows) ** 3 * (random.random(rows) < 0.06),
        lambda random, rows: random.normal(size=rows) + 1000 * (random.random(rows) < 0.4),
    ],
    ids=["normal", "the extremes of a billion normal values", "even", "rare flag", "rain", "two towns"],
)
def test_a_scatter_trims_nothing_of_what_is_ordinary(tmp_path, draw):
    random = np.random.default_rng(0)
    figure = saved(tmp_path, draw(random, 50_000), random.random(50_000)).plot("scatter")
    assert (title(figure), notes(figure)) == ("50,000 rows", [])


def test_whole_numbers_make_no_stripes_in_rows_that_are_decoded(tmp_path):
    values = np.column_stack([np.arange(600.0), np.zeros(600)])
    assert set(density(STORES["our gzip hdf5"](tmp_path, values).plot("scatter")).flat) == {3}


def test_what_is_not_finite_is_marked_or_counted(tmp_path):
    y = np.array([1, 2, np.nan, 4, np.inf, 6, 7, -np.inf])
    matrix = write_matrix(tmp_path / "m.npy", np.column_stack([np.arange(8), y]))
    figure = matrix.plot("line", y=1)
    np.testing.assert_array_equal(band(figure)[2], np.where(np.isfinite(y), y, np.nan))
    *_, alone, missing, below, above = figure.axes[0].lines
    assert [line.get_xdata()[0] for line in (alone, missing, below, above)] == [3, 2, 7, 4]
    assert legend(figure.axes[0]) == ["missing", "−∞", "∞"]
    assert title(matrix.plot("scatter")) == "5 of 8 rows; the rest are missing or infinite"


def test_no_line_crosses_a_gap(tmp_path):
    view = saved(tmp_path, np.arange(100.0)).select([0, 1, 2, 4, 97, 98, 99])
    np.testing.assert_array_equal(band(view.plot("line"))[0], [0, 1, 2, 4, np.nan, 97, 98, 99])


@pytest.mark.parametrize("unit", ["s", "ns"])
def test_time_labels(tmp_path, unit):
    times = (np.datetime64("2024-01-01", "h") + np.arange(24 * 90).astype("m8[h]")).astype(f"M8[{unit}]")
    times[5] = np.datetime64("NaT", unit)
    frame = pd.DataFrame({"hour": np.arange(len(times))}, pd.Index(times, name="time"))
    matrix = mm.convert(frame, tmp_path / "m.npy")
    assert title(matrix.plot("line", x="time")) == "2,159 of 2,160 rows"
    figure = matrix.plot("line", x="time", range=("2024-02", pd.Timestamp("2024-02-02")))
    assert band(figure)[2].tolist() == list(range(744, 769))
    assert figure.axes[0].get_xlim() == tuple(dates.date2num(times[[744, 768]]))
    ends = "2024-01-31T23:59:59.999999999", "2024-02-01T00:59:59.999999999"
    assert density(matrix.plot("scatter", x="time", y="hour", range=ends)).sum() == 1
    assert title(matrix.plot("line", x="time", range=("1000", None))) == "2,159 of 2,160 rows"
    with pytest.raises(TypeError, match="holds times"):
        matrix.plot("line", x="time", range=(0, 5))


def test_a_range_is_exact_where_a_float_is_not(tmp_path):
    first = 2**62 + 1
    figure = saved(tmp_path, first + np.arange(9), np.arange(9)).plot("line", x=0, range=(first + 2, first + 4))
    assert [each.tolist() for each in band(figure)] == [[0, 1, 2], [2, 3, 4], [2, 3, 4]]
    assert figure.axes[0].get_xlabel() == f"0 − {first + 2}"
    tenths = saved(tmp_path, np.float32([0.1, 0.2, 0.3, 0.4]), np.float32([1, 2, 3, 400]))
    figure = tenths.plot("scatter", range=(0.1, 0.3))
    assert density(figure).sum() == 3
    assert figure.axes[0].get_xlim() == (0.1, 0.3)
    assert figure.axes[0].get_ylim()[1] < 4  # y fits the rows that are left


def test_a_zoom_reads_only_its_rows(tmp_path):
    np.lib.format.open_memmap(tmp_path / "m.npy", "w+", "float32", (10**11, 2))[-7] = 5
    figure = mm.open(tmp_path / "m.npy").plot("line", y=0, range=(10**11 - 10, None))
    assert band(figure)[2].tolist() == [0, 0, 0, 5, 0, 0, 0, 0, 0, 0]


def test_whole_numbers_and_categories_get_a_square_each(tmp_path):
    values = np.array([[0, 3], [1, 5], [1, 5.0]])
    figure = write_matrix(tmp_path / "m.npy", values, categories={"0": ("cat", "dog")}).plot("scatter")
    assert density(figure).tolist() == [[1, 0], [0, 0], [0, 2]]
    assert [label.get_text() for label in figure.axes[0].get_xticklabels()] == ["cat", "dog"]
    assert density(saved(tmp_path, [0, 1, 0.5], [3, 5, 5]).plot("scatter")).shape[1] > 100
    evenly = density(saved(tmp_path, np.arange(600), np.zeros(600, int)).plot("scatter"))
    assert set(evenly.flat) == {3}


def test_the_users_own_axes(tmp_path):
    matrix = write_matrix(tmp_path / "m.npy", np.eye(3), ["_a", "b", "c"])
    figure = pyplot.figure()
    axes = figure.subfigures(1, 2)[0].subplots(6)
    axes[0].set_title("mine")
    assert matrix.plot("line", ax=axes[0]) is figure
    assert legend(axes[0]) == ["_a", "b", "c"]
    assert (axes[0].get_title(), axes[0].get_title("left")) == ("mine", "")
    matrix.plot("line", y=["c", "b"], ax=axes[1:3])
    assert [each.get_ylabel() for each in axes[1:3]] == ["c", "b"]
    for kind, own in zip(["overview", "corr", "scatter"], axes[3:], strict=True):
        assert matrix.select(columns=[0, 1]).plot(kind, ax=own) is figure
        assert own.images
    assert pyplot.get_fignums() == [figure.number]


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["line", "scatter", "mean"])
@pytest.mark.parametrize(
    "values", [[np.nan] * 2, [7, 7], [1e30, 1e30], [1e300, -1.7e308], [5e-324, 0], [True, False]], ids=str
)
def test_awkward_values_and_names_are_drawn(tmp_path, kind, values):
    columns, is_float = np.column_stack([values, [0, 1]]), not isinstance(values[0], bool)
    names, kinds = [r"$\bad{$", "$^$\x1b"], {"$^$\x1b": ("$_$", "b")}
    matrix = write_matrix(tmp_path / "m.npy", columns, names, categories=kinds)
    matrix = matrix if is_float else saved(tmp_path, columns.astype(bool))
    with warnings.catch_warnings(action="error"):
        matrix.plot(kind, x=0, y=1).savefig(io.BytesIO(), dpi=20)
        matrix.plot(kind, x=1, y=0).savefig(io.BytesIO(), dpi=20)


@pytest.mark.parametrize("kind", ["line", "scatter", "mean"])
def test_a_long_plot_shows_progress_and_stops_at_ctrl_c(tmp_path, monkeypatch, configure, capsys, kind):
    matrix, reads, read_cells = saved(tmp_path, np.zeros((200_000, 2))), [], store_module.read_cells

    def interrupted(*arguments):
        reads.append(None)
        if len(reads) == 20:
            raise KeyboardInterrupt
        return read_cells(*arguments)

    configure(quiet_scan_bytes=0)
    monkeypatch.setattr(progress, "_is_watched", lambda: True)
    monkeypatch.setattr(store_module, "read_cells", interrupted)
    with pytest.raises(KeyboardInterrupt):
        matrix.plot(kind, y=1)
    assert "/200k" in capsys.readouterr().err
    assert len(reads) < 200
    assert not pyplot.get_fignums()


def test_text_shows_progress_at_a_size_where_mapped_rows_need_none(tmp_path, monkeypatch, configure, capsys):
    (tmp_path / "m.csv").write_text("a,b\n" + "1.5,2\n" * 1000)
    text = mm.open(tmp_path / "m.csv")
    mapped = saved(tmp_path, text[:])
    configure(quiet_scan_bytes=10 * mapped.nbytes)
    monkeypatch.setattr(progress, "_is_watched", lambda: True)
    mapped.plot("line")
    assert not capsys.readouterr().err
    text.plot("line")
    assert "plotting" in capsys.readouterr().err
    text.plot("hist", x="a")
    assert "plotting, pass 1" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("kind", "options", "error", "message"),
    [
        ("scatter", {}, TypeError, "needs its columns"),
        ("scatter", {"x": ["a"], "y": "b"}, TypeError, "one column's name"),
        ("line", {"y": "d"}, KeyError, "no column is named 'd'"),
        ("line", {"y": []}, ValueError, "from 1 to 64 columns"),
        ("line", {"x": "index"}, TypeError, "are text"),
        ("line", {"bins": 0}, ValueError, "bins is at least 1"),
        ("line", {"bins": [1, 2]}, TypeError, "bins is a whole number"),
        ("scatter", {"y": 0, "bins": 10**6}, MemoryError, "ask for fewer"),
        ("line", {"range": 5}, TypeError, "is a pair"),
        ("line", {"range": (2, 1)}, ValueError, "not from 2 to 1"),
        ("line", {"range": (0, np.nan)}, ValueError, "None leaves an end open"),
        ("line", {"range": ("a", "b")}, TypeError, "holds numbers"),
        ("line", {"ax": "left"}, TypeError, "matplotlib Axes"),
        ("corr", {"x": "a"}, TypeError, r"not for 'corr'; to draw some columns, use m\.select"),
    ],
)
def test_refusals(tmp_path, kind, options, error, message):
    matrix = write_matrix(tmp_path / "m.npy", np.eye(3), list("abc"), index=list("xyz"))
    with pytest.raises(error, match=message):
        matrix.plot(kind, **options)


@pytest.mark.parametrize("options", [{}, {"range": (95, 400)}])
def test_labels_that_spell_numbers_are_drawn_like_a_column(tmp_path, options):
    waves = np.arange(90, 1100, 0.5)
    values = np.column_stack([waves, np.sin(waves)])
    matrix = write_matrix(tmp_path / "m.npy", values, ["wave", "y"], index=list(map(str, waves)))
    keys = "index", "wave"
    np.testing.assert_array_equal(*(band(matrix.plot("line", x=x, y="y", **options)) for x in keys))
    np.testing.assert_array_equal(*(density(matrix.plot("scatter", x=x, y="y", **options)) for x in keys))
    assert matrix.plot("hist", x="index", **options).axes
