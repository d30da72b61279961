"""`plot("mean")` against pandas."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from matplotlib import dates, pyplot
from numpy.testing import assert_allclose, assert_array_equal

import mmapmatrix as mm
from tests.display.figures import legend, means, notes, saved, tick_texts, title
from tests.matrices import write_matrix
from tests.store.stores import STORES


@pytest.fixture(autouse=True)
def short_runs(configure):
    configure(scan_bytes=8000)


@pytest.fixture(scope="module")
def frame():
    random, rows = np.random.default_rng(0), 3000
    seconds = np.sort(random.integers(0, 20 * 86_400, rows)).astype("m8[s]")
    frame = pd.DataFrame(
        {
            "pickup": (pd.Timestamp("2024-03-01", tz="UTC") + pd.to_timedelta(seconds)).tz_convert("America/New_York"),
            "zone": random.choice(["z10", "z2", "z1"], rows),
            "shift": random.choice(["night", "day"], rows),
            "paid": random.choice(["yes", "no"], rows),
            "distance": random.uniform(0, 10, rows),
            "fare": random.gamma(4, 3, rows),
        }
    )
    for name in ["zone", "shift", "paid", "distance", "fare"]:
        frame.loc[random.random(rows) < 0.03, name] = np.nan
    return frame


@pytest.fixture(scope="module")
def trips(frame, tmp_path_factory):
    return mm.convert(frame, tmp_path_factory.mktemp("means") / "trips.npy", side_columns=["shift"])


def band_heights(figure):
    """How high the band is at each of its places."""
    corners = np.vstack([path.vertices for path in figure.axes[0].collections[0].get_paths()])
    return pd.Series(corners[:, 1]).groupby(corners[:, 0]).agg(np.ptp).to_numpy()


def bar_heights(figure, curve=0):
    return [top - bottom for (_, bottom), (_, top) in figure.axes[0].collections[curve].get_segments()]


@pytest.mark.usefixtures("kernel")
def test_means_and_spreads_by_bin(trips, frame):
    figure = trips.plot("mean", x="distance", y="fare", bins=8, range=(1, 9))
    groups = frame["fare"].groupby(pd.cut(frame["distance"], range(1, 10)), observed=True)
    assert_allclose(means(figure), [[np.arange(1.5, 9), groups.mean()]], rtol=1e-12)
    assert_allclose(band_heights(figure), 2 * groups.std(), rtol=1e-12)
    assert title(figure) == f"{groups.count().sum():,} of 3,000 rows, in bins of 1"
    assert (figure.axes[0].get_xlabel(), figure.axes[0].get_ylabel()) == ("distance", "mean fare")


@pytest.mark.parametrize(("x", "texts"), [("zone", ["z1", "z2", "z10"]), ("shift", ["day", "night"])])
def test_categories_and_side_columns_of_text_go_by_their_texts(trips, frame, x, texts):
    figure, groups = trips.plot("mean", x=x, y="fare"), frame.groupby(x)["fare"]
    assert tick_texts(figure.axes[0].xaxis) == texts
    assert_allclose(means(figure)[0][1], groups.mean()[texts])
    assert_allclose(bar_heights(figure), 2 * groups.std()[texts])


def test_times_and_their_parts_go_by_the_clocks_of_their_zone(trips, frame):
    local = frame["pickup"].dt.tz_localize(None)  # summer time starts on the way
    by_hour = frame["fare"].groupby(local.dt.hour).mean()
    assert_allclose(means(trips.plot("mean", x="pickup.hour", y="fare")), [[by_hour.index, by_hour]])
    figure, by_bin = trips.plot("mean", x="pickup", y="fare"), frame["fare"].groupby(local.dt.floor("6h")).mean()
    assert title(figure).endswith("in bins of 6 hours")
    assert_allclose(means(figure), [[dates.date2num(by_bin.index) + 1 / 8, by_bin]], rtol=1e-12)
    by_day = frame["fare"].groupby(local.dt.date).mean()
    assert_allclose(means(trips.plot("mean", x="pickup.date", y="fare"))[0][1], by_day)


def test_each_hue_has_its_curve_and_each_column_its_panel(trips, frame):
    figure = trips.plot("mean", x="zone", y=["fare", "distance"], hue="shift")
    assert legend(figure) == ["day", "night"]
    for panel, y in enumerate(["fare", "distance"]):
        expected = frame.pivot_table(y, "shift", "zone")[["z1", "z2", "z10"]]
        assert_allclose([heights for _, heights in means(figure, panel)], expected)
    fewest, most = sorted(len(frame[["zone", "shift", y]].dropna()) for y in ("fare", "distance"))
    assert title(figure) == f"{fewest:,} to {most:,} of 3,000 rows"


def test_the_mean_of_two_categories_is_a_share(trips, frame):
    figure = trips.plot("mean", x="zone", y="paid")
    shares = frame["paid"].map({"no": 0, "yes": 1}).groupby(frame["zone"]).mean()
    assert_allclose(means(figure)[0][1], shares[["z1", "z2", "z10"]])
    assert (figure.axes[0].get_ylabel(), bar_heights(figure)) == ("share of paid = yes", [])


def test_a_filtered_view_with_an_assigned_column(trips, frame):
    view = trips.assign(rate=lambda rows: rows["fare"] / rows["distance"]).filter({"zone": ["z2", "z10"]})
    figure, rates = view.plot("mean", x="zone", y="rate"), (frame["fare"] / frame["distance"]).groupby(frame["zone"])
    assert tick_texts(figure.axes[0].xaxis) == ["z2", "z10"]
    assert_allclose(means(figure)[0][1], rates.mean()[["z2", "z10"]])


def test_only_the_commonest_of_many_categories_are_drawn(tmp_path):
    codes = np.repeat(np.arange(50.0), np.arange(1, 51))
    texts = {"0": tuple(f"c{code}" for code in range(50))}
    matrix = write_matrix(tmp_path / "m.npy", np.column_stack([codes, codes]), categories=texts)
    assert title(matrix.plot("mean", x=0, y=1)) == "1,220 of 1,275 rows, the 40 commonest of 50 categories"
    assert means(matrix.plot("mean", x=0, y=1, bins=3))[0][1].tolist() == [47, 48, 49]


def test_rounded_values_stay_in_the_bin_that_starts_at_them(tmp_path):
    tenths = np.arange(50, dtype="float32") / 10
    matrix = saved(tmp_path, np.append(tenths, np.float32(4.95)), np.append(tenths, tenths[-1]))
    assert_array_equal(means(matrix.plot("mean", x=0, y=1))[0][1], tenths)


def test_a_large_mean_costs_the_spread_no_digits(tmp_path):
    noise, x = np.random.default_rng(0).normal(size=5000), np.arange(5000) % 5
    y = 1e10 + noise
    expected = pd.Series(y - 1e10).groupby(x).std()
    assert_allclose(band_heights(saved(tmp_path, x, y).plot("mean", x=0, y=1)), 2 * expected, rtol=1e-5)


def test_bins_of_few_rows_are_hollow_and_infinities_are_left_out(tmp_path):
    figure = saved(tmp_path, [0] * 30 + [1] * 30, [2] * 30 + [4] * 29 + [np.inf]).plot("mean", x=0, y=1)
    assert means(figure)[0].tolist() == [[0, 1], [2, 4]]
    assert figure.axes[0].lines[1].get_xydata().tolist() == [[1, 4]]
    assert (title(figure), legend(figure.axes[0])[-1]) == ("59 of 60 rows", "under 30 rows")


def test_an_absurd_x_is_trimmed_and_an_absurd_y_widens_only_its_band(tmp_path):
    x = np.arange(40_000.0) % 20
    y = x + np.random.default_rng(0).normal(size=len(x))
    x[5], y[10] = -999, 10_000
    figure = saved(tmp_path, x, y).plot("mean", x=0, y=1)
    assert notes(figure) == ["not drawn: 1 below, at −999"]
    assert_allclose(means(figure)[0][1], pd.Series(y).groupby(x).mean().iloc[1:])
    assert np.ptp(figure.axes[0].get_ylim()) < 30


def test_a_weak_effect_is_enlarged_and_noise_is_not(tmp_path):
    x, noise = np.arange(40_000) % 5, np.random.default_rng(0).normal(0, 100, 40_000)
    matrix = saved(tmp_path, x, noise + 3 * x, noise)
    weak, none = (matrix.plot("mean", x=0, y=y).axes[0] for y in (1, 2))
    assert np.ptp(weak.get_ylim()) < 20 < 200 < np.ptp(none.get_ylim())
    assert (legend(weak), legend(none)) == (["± 1 standard deviation, about 100"], ["± 1 standard deviation"])


@pytest.mark.slow
@pytest.mark.parametrize("store", STORES)
def test_any_store_and_view(tmp_path, store):
    random = np.random.default_rng(0)
    values = np.column_stack([random.integers(0, 9, 1500), random.normal(size=1500), random.integers(0, 2, 1500)])
    matrix = STORES[store](tmp_path, values)
    for rows in slice(None), random.permutation(1500)[:900]:
        figure = matrix.select(rows).plot("mean", x=0, y=1, hue=2)
        expected = pd.DataFrame(values[rows]).pivot_table(1, 2, 0)
        assert_allclose(means(figure), [[range(9), heights] for heights in expected.to_numpy()], atol=1e-12)


def test_the_threads_change_no_pixel(trips, configure):
    def pictures(threads):
        configure(cores=threads)
        figures = [trips.plot(kind, x="distance", y="fare", hue="shift") for kind in ("mean", "scatter")]
        return [each.tolist() for each in means(figures[0])], figures[1].axes[0].images[0].get_array().tobytes()

    assert pictures(1) == pictures(5)


def test_memory_does_not_grow_with_the_rows(tmp_path, configure):
    configure(scan_bytes=1 << 18)
    values = np.random.default_rng(0).integers(1, 5, (2_000_000, 3)).astype("float32")
    matrix, options = saved(tmp_path, values), {"x": 0, "y": 1, "hue": 2, "log": "x"}
    matrix.select(slice(9)).plot("mean", **options)  # which imports
    tracemalloc.start()
    matrix.plot("mean", **options)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < values.nbytes / 3


def test_a_legend_stays_over_the_users_narrow_axes(trips):
    figure, axes = pyplot.subplots(1, 3, figsize=(9, 3))
    assert trips.plot("mean", x="pickup.hour", y=["fare", "distance"], ax=axes[1]) is figure
    figure.canvas.draw()
    assert legend(axes[1]) == ["mean fare", "mean distance", "± 1 standard deviation"]
    assert axes[1].get_legend().get_window_extent().x0 >= axes[1].bbox.x0


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"x": "zone"}, TypeError, "needs its columns"),
        ({"y": "zone"}, TypeError, r"3 categories, so it has no mean.*hue='zone'"),
        ({"y": "pickup"}, TypeError, "holds times"),
        ({"x": "zone", "y": "fare", "range": (0, 1)}, TypeError, "categories, which have no range"),
        ({"y": "fare", "bins": 10**5}, ValueError, "bins is at most 10,000"),
    ],
)
def test_refusals(trips, options, error, message):
    with pytest.raises(error, match=message):
        trips.plot("mean", **options)
