"""`assign`: its values against pandas, when its functions run, what its trial refuses, and where its view can go."""

import datetime
import gc
import pickle
import threading
import weakref
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal

import mmapmatrix as mm
from mmapmatrix.numpy import Loader, MatrixDataset
from mmapmatrix.regress import LinearRegressor

ROWS = 300
MINUTE = np.timedelta64(1, "m")


def trips_frame(seed=0, zone=None):
    chance = np.random.default_rng(seed)
    start = pd.Timestamp("2024-03-25", tz="UTC") + pd.to_timedelta(np.sort(chance.integers(0, 10**6, ROWS)), "s")
    start = (start.tz_convert(zone) if zone else start.tz_localize(None)).as_unit("us")
    return pd.DataFrame(
        {
            "a": chance.normal(size=ROWS).astype(np.float32),
            "start": start,
            "b": np.where(chance.random(ROWS) < 0.1, np.nan, chance.random(ROWS)).astype(np.float32),
            "zone": pd.Categorical(chance.choice(["N", "S", None], ROWS)),
            "end": start + pd.to_timedelta(chance.integers(60, 4000, ROWS), "s"),
            "c": chance.integers(0, 9, ROWS).astype(np.float32),
        },
        pd.Index([f"t{number}" for number in chance.permutation(ROWS)], name="id"),
    )


@pytest.fixture
def frame():
    return trips_frame()


@pytest.fixture
def trips(frame, tmp_path):
    return mm.convert(frame, tmp_path / "trips.npy")


class Counted:
    """A function of a batch that counts the rows of each call."""

    def __init__(self, function):
        self.function, self.calls = function, []

    def __call__(self, rows):
        self.calls.append(len(rows))
        return self.function(rows)


def assert_same(matrix, frame):
    ours = matrix.to_pandas()
    assert (list(ours.columns), list(ours.index)) == (list(frame.columns), list(frame.index))
    for name in frame:
        if frame[name].dtype.kind in "biuf":
            assert_allclose(ours[name].astype(float), frame[name].astype(float), rtol=1e-6, err_msg=name)
        else:
            assert ours[name].astype(object).equals(frame[name].astype(object)), name


def stored(kind, frame, folder):
    if kind == "parts":
        return mm.open([mm.convert(frame[at : at + 100], folder / f"{at}.npy") for at in range(0, ROWS, 100)])
    if kind == "join":
        return mm.convert(frame.iloc[:, :-1], folder / "left.npy").join(frame["c"].iloc[::-1])
    options = {"compression": "gzip"} if kind == "h5" else {}
    return mm.convert(frame, folder / f"trips.{kind}", **options)


def random_step(chance, matrix, frame):
    """The same assignment, or choice of rows, for both."""
    numbers = [name for name in frame if frame[name].dtype.kind in "fi"]
    times = [name for name in frame if frame[name].dtype.kind == "M"]
    x, y = map(str, chance.choice(numbers, 2))
    t, u = map(str, chance.choice(times, 2))
    name, values = str(chance.choice(["b", "c", "end", "p", "q", "r"])), chance.random(len(frame))
    choices = [
        (lambda r: r[x] * r[y] + 1, None),
        (lambda r: np.log1p(abs(r[x])), None),
        (lambda r: r[x] > r[y], None),
        (lambda r: np.where(r["zone"] == "N", r[x], -r[y]), None),
        (lambda r: (r[t] - r[u]) / MINUTE, None),
        (lambda r: r[t] + 90 * MINUTE, None),
        (lambda r: r[f"{t}.hour"] // 6, lambda r: r[t].dt.hour // 6),
        (lambda r: r["zone"], None),
        (lambda r: r[[x, y]].sum(axis=1), lambda r: r[x] + r[y]),
        (values, None),
        (pd.Series(values, frame.index).sort_values(), None),
        (2.5, None),
    ]
    if (choice := chance.integers(len(choices) + 2)) >= len(choices):
        rows = values < 0.8 if choice == len(choices) else chance.permutation(len(frame))
        return matrix.select(rows), frame.iloc[rows]
    ours, theirs = choices[choice]
    return matrix.assign(**{name: ours}), frame.assign(**{name: ours if theirs is None else theirs})


@pytest.mark.parametrize("kind", ["npy", "h5", "parts", "join"])
@pytest.mark.parametrize("seed", range(6))
def test_random_programs_agree_with_pandas(kind, seed, tmp_path, configure):
    frame, chance = trips_frame(seed, "Europe/Oslo" if seed % 2 else None), np.random.default_rng([seed, len(kind)])
    matrix = stored(kind, frame, tmp_path)
    configure(scan_bytes=4096)
    for _ in range(8):
        matrix, frame = random_step(chance, matrix, frame)
    assert_same(matrix, frame)
    assert_same(pickle.loads(pickle.dumps(matrix)), frame)
    assert_same(mm.convert(matrix, tmp_path / "copy.npy"), frame)
    every = matrix[:]
    rows, columns = chance.integers(len(matrix), size=20), chance.integers(matrix.shape[1], size=4)
    assert_array_equal(matrix[rows, columns], every[np.ix_(rows, columns)])
    features = [str(name) for name in chance.permutation(matrix.columns)]
    dataset = MatrixDataset(matrix, features=features, dtype="float64", fill_missing="keep")
    assert_array_equal(np.concatenate(list(Loader(dataset, 32))), matrix[:, features])


@pytest.mark.parametrize(
    ("value", "dtype"),
    [
        (lambda r: r["a"] * 2, "float32"),
        (lambda r: r["a"] > 0, "float32"),
        (lambda r: r["start"] + MINUTE, "float32"),
        (lambda r: r["start.hour"], "float64"),
        (lambda r: r["a"].astype(float), "float64"),
        (np.zeros(ROWS, np.int16), "float32"),
        (np.zeros(ROWS), "float64"),
        (3, "float32"),
        (0.1, "float64"),
        ("March", "float32"),
    ],
)
def test_the_dtype_holds_both(trips, value, dtype):
    view = trips.assign(new=value)
    assert view.dtype == view[:].dtype == dtype
    assert_array_equal(view["a"], trips["a"])


def test_a_function_runs_only_when_its_column_is_read(trips, frame):
    first, second, other = Counted(lambda r: r["a"] + 1), Counted(lambda r: r["p"] * r["p"]), Counted(lambda r: r["c"])
    view = trips.assign(p=first, other=other, q=second, last=trips["c"] ** 2)
    assert max(first.calls) <= 64
    first.calls, second.calls, other.calls = [], [], []
    view["a"], view[:, ["a", "last"]], view["start"], view.select(exclude=["p", "q", "other"]).stats
    view.filter({"a": slice(0, None), "last": 4}), view.filter(lambda r: r["a"] > r[:, 1])
    LinearRegressor().fit(view, target="a", features=["c", "last"])
    list(Loader(MatrixDataset(view, target="a", features=["last"]), 8))
    assert first.calls + second.calls == []
    assert_allclose(view[:, ["p", "q"]][:, 1], (frame["a"] + 1) ** 2)
    assert (first.calls, second.calls, other.calls) == ([ROWS], [ROWS], [])


def test_a_function_runs_once_for_many_batches(trips):
    view = trips.assign(p=(function := Counted(lambda r: r["a"] * 2)))
    dataset = MatrixDataset(view, target="p", features=["a", "c"])
    function.calls = []
    x, y = map(np.concatenate, zip(*Loader(dataset, 4, shuffle=True), strict=True))
    assert_array_equal(y, 2 * x[:, 0])
    assert_array_equal(np.concatenate(list(view.batches(7)))[:, -1], 2 * trips["a"])
    assert function.calls == [ROWS, ROWS]


def test_an_epoch_keeps_its_order_and_scales_and_checks_computed_columns(trips):
    some = trips.filter({"c": slice(2, None)})
    view = some.assign(p=lambda r: r["a"] * 2, gap=lambda r: r["b"] + 1)

    def epoch(matrix, **options):
        return np.concatenate(list(Loader(MatrixDataset(matrix, **options), 16, shuffle=True, seed=3)))

    plain = epoch(some, features=["a", "b"], standardize=True, fill_missing="mean")
    computed = epoch(view, features=["p", "a", "gap"], standardize=True, fill_missing="mean")
    assert_allclose(computed, plain[:, [0, 0, 1]], atol=1e-5)
    with pytest.raises(ValueError, match="missing value in column 'gap'"):
        epoch(view, features=["a", "gap"])
    with pytest.raises(ValueError, match="missing value in column 'b'"):
        epoch(view, features=["p", "a", "b"])


def test_names_keep_the_meaning_that_they_had(trips):
    def scaled(rows, shift=0):
        return rows["c"] * power + shift

    view = trips
    for power in (1, 2):
        view = view.assign(**{f"p{power}": lambda r: r["c"] ** power, f"s{power}": partial(scaled, shift=1)})  # noqa: B023
    view = view.assign(last=lambda r: r["c"] + view.shape[1])
    c = trips["c"]
    assert_array_equal(view[:, 4:].T, [c, c + 1, c**2, 2 * c + 1, c + 8])
    names = {"trips": trips}
    exec("k = 1\ndef f(r): return r['c'] * k\nview = trips.assign(p=lambda r: f(r))\nk = 2", names)
    assert_array_equal(names["view"]["p"], c)


def test_a_long_chain_does_not_nest(trips):
    view = trips.select(slice(3), ["c"])
    for _ in range(60):
        view = view.assign(c=lambda r: r[:, 0] + 1)
    assert_array_equal(view["c"], trips[:3, "c"] + 60)
    assert len(list(view._view.with_wrapped())) == 2


def test_a_loop_over_arrays_and_series_does_not_nest(trips, frame):
    view = trips
    for number in range(5):
        view = view.assign(**{f"p{number}": frame["c"].iloc[::-1] * number, "c": view["c"] + 1})
    assert_array_equal(view[:, ["p4", "c"]].T, [4 * frame["c"], frame["c"] + 5])
    assert len(list(view._view.with_wrapped())) == 2


def test_later_functions_get_booleans_and_integers(trips, frame):
    view = trips.assign(high=lambda r: r["a"] > 0, slot=lambda r: r["start.hour"] // 12).select(slice(1, None))
    view = view.assign(rate=lambda r: np.array([1.5, 2.5])[r["slot"]] * ~r["high"])
    expected = np.where(frame["start"].dt.hour < 12, 1.5, 2.5) * (frame["a"] <= 0)
    assert_array_equal(view["rate"], expected[1:])
    assert len(view.filter(lambda r: r["high"])) == (frame["a"][1:] > 0).sum()


def test_a_column_that_the_trial_did_not_see_is_read_when_asked_for(trips):
    rare = trips["a"][20]
    view = trips.assign(p=lambda r: np.where(r["a"] == rare, r["c"] + 1, 0) if (r["a"] == rare).any() else r["a"] * 0)
    served = np.concatenate(list(Loader(MatrixDataset(view, features=["p"]), 50)))
    assert served.sum() == view["p"].sum() == trips["c"][20] + 1


def test_times_keep_their_zone(tmp_path):
    frame = trips_frame(zone="Asia/Tokyo").reset_index().set_index("start")
    view = mm.convert(frame, tmp_path / "zoned.npy").assign(
        later=lambda r: np.asarray(r["start"]) + 60 * MINUTE,
        day=lambda r: r["start.date"],
        mixed=lambda r: np.where(r["start.date"] == "2024-03-26", r["start"], r["end"]),
        wait=lambda r: r["end"] - r["start"],
        hour=lambda r: r["later.hour"],
        fixed=pd.Timestamp("2024-01-01 09:00", tz="Asia/Tokyo"),
    )
    assert_array_equal(view["hour"], (frame.index.hour + 1) % 24)
    assert_array_equal(view["day.hour"], 0)
    assert_array_equal(view["fixed.hour"], 9)
    assert_array_equal(view["wait"], frame["end"] - frame.index)
    assert_array_equal(view["mixed.hour"], np.where(frame.index.day == 26, frame.index.hour, frame["end"].dt.hour))
    with pytest.raises(ValueError, match="unclear in which zone"):
        view.assign(bad=lambda r: np.maximum(np.asarray(r["start.date"]), np.asarray(r["end"])))


def test_durations_of_python_and_pandas_are_added(trips, frame):
    for hour in (datetime.timedelta(hours=1), pd.Timedelta("1h")):
        assert_array_equal(trips.assign(t=lambda r: r["start"] + hour)["t"], frame["start"] + hour)  # noqa: B023


def test_a_function_may_give_categories(trips, frame, tmp_path):
    def band(rows):
        return pd.cut(rows["b"], [0, 0.5, 1], labels=["low", "high"])

    view = trips.assign(
        band=band,
        slot=lambda r: pd.Categorical(r["start.hour"] // 12, [0, 1]),
        zone=lambda r: np.where(r["a"] > 1, None, np.where(r["a"] > 0, "S", r["zone"])),
    )
    slot = (frame["start"].dt.hour // 12).astype(str).astype("category")
    zone = frame["zone"].mask(frame["a"] > 0, "S").mask(frame["a"] > 1)
    assert_same(mm.convert(view, tmp_path / "copy.npy"), frame.assign(band=band, slot=slot, zone=zone))
    assert len(view.filter(lambda r: r["band"] > "low")) == (frame["b"] > 0.5).sum()


def test_long_integers_stay_exact_and_gaps_stay_missing(tmp_path):
    frame = pd.DataFrame({"n": pd.array([2**60 + 1, None, 2**60 + 4], "Int64"), "x": [1, 2, 3]})
    view = mm.convert(frame, tmp_path / "ids.npy").assign(
        next=lambda r: r["n"] + 1, odd=lambda r: r["n"] % 2 == 1, even=lambda r: ~r["odd"]
    )
    assert view.side_columns == ("n", "next")
    assert view["next"].tolist() == [2**60 + 2, None, 2**60 + 5]
    assert_array_equal(view[:, ["odd", "even"]].T, [[1, np.nan, 0], [0, np.nan, 1]])


def test_values_that_the_trials_dtype_would_change_are_errors(tmp_path):
    np.save(tmp_path / "whole.npy", np.arange(1000).reshape(-1, 1))
    whole = mm.open(tmp_path / "whole.npy")
    with pytest.raises(TypeError, match="gave int64 for its trial rows, and float64 for others"):
        whole.assign(p=lambda r: r["0"] / 2 if (r["0"] == 21).any() else r["0"])[:]
    with pytest.raises(ValueError, match="'p' has integers that float64, the dtype after assign, would change"):
        whole.assign(q=0.5, p=lambda r: (r["0"] == 21) * (2**60 + 1))[:]
    with pytest.raises(ValueError, match="'p' has missing values, which int64 cannot hold"):
        whole.assign(p=lambda r: np.ma.masked_equal(r["0"], 21))[:]


def test_values_are_copied_and_keep_their_kind(trips, frame):
    values, words = np.arange(ROWS, dtype=np.float32), np.where(frame["a"] > 0, "up", "down")
    view = trips.assign(a=values, way=words, copy=trips["zone"], when=trips["end"], count=pd.Series(range(ROWS)))
    expected = frame.assign(a=values.copy(), way=words, copy=frame["zone"], when=frame["end"], count=range(ROWS))
    values[:] = 0
    assert_same(view, expected)
    kinds = {"n": frame["c"].astype(int).astype("category"), "gap": frame["c"].astype("Int64").mask(frame["a"] > 0)}
    kinds |= {"note": frame.index.to_series(), "wait": frame["end"] - frame["start"], "flag": frame["a"] > 0}
    turned = trips.assign(**{name: series.iloc[::-1] for name, series in kinds.items()})
    assert_same(pickle.loads(pickle.dumps(turned)), frame.assign(**kinds))
    assert_array_equal(turned.assign(calm=lambda r: ~r["flag"])["calm"], frame["a"] <= 0)
    assert view.filter({"way": "up"}).shape[0] == (frame["a"] > 0).sum()


@pytest.mark.parametrize(
    ("value", "error", "message"),
    [
        (lambda r: r["a"] - r["a"].mean(), ValueError, "does not work row by row"),
        (lambda r: r["c"] / r["c"].max(), ValueError, "does not work row by row"),
        (lambda r: np.roll(r["a"], 1), ValueError, "lags and rolling windows"),
        (lambda r: np.cumsum(r["c"]), ValueError, "does not work row by row"),
        (lambda r: np.arange(len(r)), ValueError, "does not work row by row"),
        (lambda r: r["start"] - r["start"].min(), ValueError, "does not work row by row"),
        (lambda r: pd.Series(r["a"]).fillna(pd.Series(r["a"]).mean()), ValueError, "does not work row by row"),
        (lambda r: np.random.default_rng().random(len(r)), ValueError, "other values each time"),
        (lambda r: r["a"].mean(), ValueError, "not a single value"),
        (lambda r: None, ValueError, "not None"),
        (lambda r: r[["a", "b"]], ValueError, r"not shape \(64, 2\)"),
        (lambda r: r["id"], TypeError, "numbers, booleans or times"),
        (lambda r: r["zone"] * 2, TypeError, "codes are no numbers"),
        (lambda r: np.maximum(r["c"], r["zone"]), TypeError, "codes are no numbers"),
        (lambda r: np.where(r["a"] > 0, r["zone"], 0), TypeError, "codes are no numbers"),
        (lambda r: pd.Categorical(r["c"]), ValueError, "other categories for other rows"),
        (lambda r: r["a"].shift(1), AttributeError, "Lags and rolling windows"),
        (lambda r: r["start"].dt.hour, AttributeError, r"r\['time.hour'\]"),
        (lambda r: r["zoen"], KeyError, "did you mean 'zone'"),
        (lambda r: r.a, AttributeError, r"write batch\['a'\]"),
        (lambda r: r["new"], KeyError, "no column is named 'new'"),
        (np.zeros(ROWS - 1), ValueError, "a value for each of the 300 rows"),
        (pd.Series([1.0], ["t1"]), ValueError, "matched with the rows by its labels"),
        (pd.DataFrame({"a": [1]}), TypeError, r"use m.join\(table\)"),
        (None, TypeError, "takes a function"),
    ],
)
def test_a_mistake_fails_at_once(trips, value, error, message):
    with pytest.raises(error, match=message):
        trips.assign(new=value)


def test_the_labels_cannot_be_replaced(trips):
    with pytest.raises(ValueError, match="name of the row labels"):
        trips.assign(id=1)


def test_views_of_no_rows_and_of_one(trips):
    for rows in (0, 1):
        view = trips.select(slice(rows)).assign(p=lambda r: r["c"] + 1, t=lambda r: r["end"] + MINUTE)
        assert_array_equal(view["p"], trips[:rows, "c"] + 1)
        assert_array_equal(view["t"], trips[:rows, "end"] + MINUTE)


def test_computed_columns_work_like_stored_ones(trips, tmp_path):
    view = trips.assign(p=lambda r: r["c"] * 2, late=lambda r: r["end"] + 600 * MINUTE, b=lambda r: r["b"] * 3)
    copy = mm.convert(view, tmp_path / "copy.npy")
    for ask in (
        lambda m: m.filter({"p": [2, 4], "late": "2024-03-27"}).to_pandas(),
        lambda m: m.value_counts("p").to_frame(),
        lambda m: m.split(0.5, 0.5, groups="late.date", seed=1)[0].head(),
        lambda m: m.profile().to_pandas().drop(columns=["commonest", "histogram", "edges"], errors="ignore"),
        lambda m: m.describe(),
        lambda m: pa.table(m).to_pandas(),
        lambda m: mm.open([m, m]).tail(),
    ):
        assert_frame_equal(ask(view), ask(copy))
    assert repr(view).splitlines()[2:8] == repr(copy).splitlines()[2:8]
    fits = [LinearRegressor().fit(m, target="a", features=["p", "b", "late.hour"]).coef_ for m in (view, copy)]
    assert_allclose(*fits)


def test_a_model_says_which_columns_were_computed(trips, tmp_path):
    def prepared(matrix):
        return matrix.assign(p=lambda r: r["c"] ** 2, b=lambda r: np.sqrt(r["b"]))

    LinearRegressor().fit(prepared(trips), target="a", features=["p", "b"]).save(tmp_path / "fit.model")
    model = LinearRegressor.load(tmp_path / "fit.model")
    expected = model.predict(prepared(trips))
    for table in (trips, trips.head(), tmp_path / "trips.npy"):
        with pytest.raises(KeyError, match="lacks 'p', which was computed with assign"):
            model.predict(table)
    with pytest.raises(ValueError, match="'b' was replaced with values computed by assign"):
        model.predict(trips.assign(p=lambda r: r["c"] ** 2))
    assert_allclose(model.predict(mm.convert(prepared(trips), tmp_path / "stored.npy")), expected)
    assert_allclose(model.predict(prepared(trips).to_pandas()), expected)
    training = MatrixDataset(prepared(trips), target="a", features=["p"])
    with pytest.raises(KeyError, match="computed with assign"):
        MatrixDataset(trips, like=training.spec)


def test_dask_tells_functions_apart(trips):
    import dask.array
    from dask.base import tokenize

    views = [trips.assign(p=lambda r, k=k: r["c"] * k) for k in (1, 2, 2)]
    assert tokenize(views[0]) != tokenize(views[1]) == tokenize(views[2])
    given = [tokenize(trips.assign(p=np.full(ROWS, k))) for k in (1, 2, 2)]
    assert given[0] != given[1] == given[2]
    assert_array_equal(dask.array.from_array(views[1], (100, -1))[:, -1].compute(), 2 * trips["c"])


def test_a_function_that_cannot_be_pickled_is_named(trips):
    lock = threading.Lock()
    view = trips.assign(p=lambda r: r["c"] + lock.locked())
    with pytest.raises(TypeError, match="function for 'p' cannot go to another process"):
        pickle.dumps(view)


def test_closing_needs_no_collection(trips):
    view = trips.assign(t=lambda r: r["end"] + MINUTE, p=lambda r: r["t.hour"])
    view["t"], view["p"]
    store = weakref.ref(view._view.store)
    gc.disable()
    try:
        view.close()
        assert store() is None
    finally:
        gc.enable()


def test_a_slice_of_names_has_both_ends(trips, frame):
    for key in (slice("b", "c"), slice(None, "b"), slice("zone", None), slice("c", "a", -1), slice("start", "end")):
        assert_same(trips.select(columns=key), frame.loc[:, key])
        assert_same(trips.select(exclude=key), frame.drop(columns=frame.loc[:, key].columns))
        assert_array_equal(trips[:, key], trips.select(columns=key)[:])
        assert_array_equal(trips.loc[:, key], trips[:, key])
    assert MatrixDataset(trips, features=slice("a", "b"), fill_missing=0).spec["features"] == ["a", "b"]
    for key, error, message in [
        ((slice(None), slice("c", "a")), ValueError, "'c' comes after 'a'"),
        ((slice(None), slice("a", 2)), TypeError, "names or positions, not both"),
        ((slice(None), slice("a", "zoen")), KeyError, "did you mean 'zone'"),
        (slice("a", "c"), TypeError, r"m\[:, 'a':'c'\]"),
    ]:
        with pytest.raises(error, match=message):
            trips[key]


@pytest.mark.parametrize(
    ("name", "advice"),
    [
        ("rolling", "Lags and rolling windows"),
        ("shift", "docs/features.md"),
        ("zone", r"m\['zone'\]"),
        ("foo", "'foo'$"),
    ],
)
def test_a_missing_method_points_the_way(trips, name, advice):
    with pytest.raises(AttributeError, match=advice):
        getattr(trips, name)


def test_the_error_of_a_property_is_not_hidden(trips):
    class Faulty(mm.Matrix):
        @property
        def area(self):
            return self.shape.product

    trips.__class__ = Faulty
    with pytest.raises(AttributeError, match="'tuple' object has no attribute 'product'"):
        _ = trips.area


def test_setting_a_column_and_a_method_in_a_filter_point_the_way(trips):
    with pytest.raises(TypeError, match=r"m\.assign"):
        trips["new"] = 1
    with pytest.raises(AttributeError, match="numpy.isin"):
        trips.filter(lambda r: r["c"].isin([1]))
