"""`Matrix.groupby`, against pandas."""

import pickle

import numpy as np
import pandas as pd
import pytest

import mmapmatrix as mm
from mmapmatrix._base import configured
from mmapmatrix._view.sorted_groups import SortedGroups

STATISTICS = ["count", "sum", "mean", "std", "min", "max"]
NUMBERS = ["a", "b", "c", "d", "e", "f", "g"]
KEYS = ["few", "many", "kind", "note", "big", "at.hour", "at.date", "id"]


def table(seed, rows=1500):
    """Keys of every kind, with gaps. The group few=2 has no value of a, few=3 no weight, and no row is of kind z."""
    random = np.random.default_rng(seed)

    def gappy(values, share=0.1):
        return pd.Series(values).mask(random.random(rows) < share)

    frame = pd.DataFrame({name: gappy(random.normal(size=rows).astype("f4")) for name in NUMBERS})
    frame["few"] = gappy(random.integers(-2, 5, rows).astype("f4"))
    frame["many"] = random.integers(0, rows // 2, rows).astype("f4")
    frame["kind"] = gappy(pd.Categorical(random.choice(["x", "w", "y"], rows), ["y", "z", "w", "x"]))
    frame["times"] = (random.integers(0, 4, rows) * (frame["few"] != 3)).astype("f4")
    frame["note"] = gappy(random.choice(["", "p", "q", "r"], rows))
    frame["big"] = gappy(pd.array(2**53 + random.integers(0, 4, rows), "Int64"))
    minutes = pd.to_timedelta(random.integers(0, 5000, rows), "min")
    frame["at"] = gappy(pd.Timestamp("2024-03-29", tz="Europe/Oslo") + minutes)
    frame["took"] = gappy(pd.to_timedelta(random.integers(0, 900, rows), "s"))
    frame.loc[frame["few"] == 2, "a"] = np.nan
    return frame.set_axis(pd.Index(random.choice(["k", "l", "m"], rows), name="id"))


def for_pandas(frame):
    """The table with its keys as columns, and with doubles for the sums."""
    times = {"at.hour": frame["at"].dt.hour, "at.date": frame["at"].dt.tz_localize(None).dt.normalize()}
    kind = frame["kind"].cat.reorder_categories(["w", "x", "y", "z"])
    return frame.assign(**times, kind=kind).astype(dict.fromkeys(NUMBERS, "f8")).reset_index()


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    frame = table(0)
    return mm.convert(frame, tmp_path_factory.mktemp("groups") / "t.npy", side_columns=["note", "big"]), frame


def assert_same(ours, theirs):
    assert ours.index.names == theirs.index.names
    assert ours.index.tolist() == theirs.index.tolist()
    assert list(ours.columns) == list(theirs.columns)
    np.testing.assert_allclose(ours.to_numpy("f8"), theirs.to_numpy("f8"), rtol=1e-11, atol=1e-13)


@pytest.mark.parametrize("seed", range(24))
def test_statistics_agree_with_pandas_on_any_keys_rows_and_runs(stored, seed):
    random, (matrix, frame) = np.random.default_rng(seed), stored
    keys = [KEYS[seed % 8], *random.choice([key for key in KEYS if key != KEYS[seed % 8]], seed // 8, False).tolist()]
    columns = random.choice(NUMBERS, random.integers(1, 8), False).tolist() if seed % 3 else NUMBERS
    rows = [slice(None), slice(None, None, -2), random.random(len(frame)) < 0.7, random.integers(0, 900, 1000)][
        seed % 4
    ]
    ours, theirs = matrix.select(rows).groupby(keys), for_pandas(frame).iloc[rows].groupby(keys, observed=True)
    with configured(labels_at_a_time=int(random.choice([200, 704, 4000]))):
        for statistic in STATISTICS:
            assert_same(getattr(ours, statistic)(columns), getattr(theirs[columns], statistic)())
        assert_same(ours.count().to_frame(), theirs.size().to_frame("count"))


@pytest.mark.parametrize("keys", [["few"], ["many"], ["kind", "at.hour"]])
def test_whole_weights_are_repeats_and_a_group_without_weight_stays(stored, kernel, keys):
    matrix, frame = stored[0], for_pandas(stored[1])
    every = frame.groupby(keys, observed=True).size().index
    repeated = frame.loc[frame.index.repeat(frame["times"].astype(int))].groupby(keys, observed=True)
    with configured(labels_at_a_time=400):
        for statistic in STATISTICS:
            empty = 0 if statistic in ("count", "sum") else np.nan
            theirs = getattr(repeated[NUMBERS], statistic)().reindex(every, fill_value=empty)
            assert_same(getattr(matrix.groupby(keys), statistic)(NUMBERS, weights="times"), theirs)
        assert (
            matrix.groupby(keys).count(weights="times").tolist()
            == repeated.size().reindex(every, fill_value=0).tolist()
        )


def test_weights_may_be_fractions_in_a_side_column(tmp_path):
    frame = pd.DataFrame({"k": [1, 1, 1, 2], "x": [1, 3, 8, np.inf], "w": [0.5, 1.25, 2.0, 0]})
    groups = mm.convert(frame, tmp_path / "t.npy", side_columns=["w"]).groupby("k")
    assert groups.mean("x", weights="w")[1] == pytest.approx(np.average([1, 3, 8], weights=[0.5, 1.25, 2]))
    assert groups.sum("x", weights="w").tolist() == [20.25, 0]
    assert groups.sum("x")[2] == np.inf


@pytest.mark.parametrize("name", ["t.h5", "t.csv", "t-*.npy"])
def test_other_stores_give_the_same(stored, tmp_path, name):
    matrix = stored[0].select(columns=["a", "few", "b", "c", "kind"])
    for number, part in enumerate(matrix.shards(size=800) if "*" in name else [matrix]):
        mm.convert(part, tmp_path / name.replace("*", str(number)))
    ours, theirs = (it.groupby(["kind", "few"]).mean(["c", "a"]) for it in (mm.open(tmp_path / name), matrix))
    assert_same(ours, theirs)


def test_the_default_columns_are_the_other_numbers(stored):
    groups = stored[0].groupby("few")
    assert list(groups.mean().columns) == [*NUMBERS, "many", "times"]
    assert list(groups.mean(weights="times").columns) == [*NUMBERS, "many"]
    assert groups["b"].mean().equals(groups.mean(1))
    assert (groups.mean("b").name, groups.count().name, groups.count().dtype) == ("b", "count", np.int64)
    assert (groups.max("b").dtype, groups.sum("b").dtype) == (np.float32, np.float64)
    assert pickle.loads(pickle.dumps(groups[["a"]])).std().equals(groups.std(["a"]))


def test_side_columns_keep_their_types(stored):
    matrix, frame = stored[0], for_pandas(stored[1])
    for key in "few", "many":
        ours, theirs = matrix.groupby(key), frame.groupby(key)
        for statistic, columns in {
            "count": ["note", "a", "kind", "at", "big"],
            "sum": ["took", "big"],
            "min": ["at", "took", "big"],
            "max": ["big", "at", "took"],
        }.items():
            result = getattr(ours, statistic)(columns)
            pd.testing.assert_frame_equal(
                result, getattr(theirs[columns], statistic)(), check_dtype=False, check_exact=True
            )
        for statistic, name in ("mean", "at"), ("mean", "took"), ("std", "took"):
            result, wanted = getattr(ours, statistic)(name), getattr(theirs[name], statistic)()
            assert result.isna().equals(wanted.isna())
            assert (result - wanted).abs().max() < pd.Timedelta(1, "s")
        np.testing.assert_allclose(ours.mean("at.hour"), theirs["at.hour"].mean())
    assert str(ours.mean("at").dt.tz) == "Europe/Oslo"
    assert matrix.groupby("at.hour").count().index.dtype == np.int64


@pytest.mark.parametrize(
    "dtype", ["bool", "int8", "uint16", "int32", "int64", "uint64", "float16", ">f8", "longdouble"]
)
def test_every_dtype(tmp_path, dtype):
    values = np.random.default_rng(0).integers(0 if dtype[0] in "bu" else -4, 5, (900, 4)).astype(dtype)
    np.save(tmp_path / "t.npy", np.asfortranarray(values))
    theirs = pd.DataFrame(values.astype("f8"), columns=list("0123")).groupby("1")
    with configured(labels_at_a_time=400):
        for statistic in STATISTICS[1:]:
            assert_same(getattr(mm.open(tmp_path / "t.npy").groupby(1), statistic)(), getattr(theirs, statistic)())


@pytest.mark.parametrize("dtype", ["int64", "uint64"])
def test_integers_are_exact_or_overflow(tmp_path, dtype):
    most, least = int(np.iinfo(dtype).max), int(np.iinfo(dtype).min)
    rows = [[0, most - 5], [0, 5], [1, least], [1, 3], *[[0, 0], [1, 0]] * 40, [0, 1]]
    np.save(tmp_path / "t.npy", np.array(rows, dtype))
    matrix = mm.open(tmp_path / "t.npy")
    with configured(labels_at_a_time=32):
        assert matrix.select(slice(-1)).groupby(0).sum(1).tolist() == [most, least + 3]
        assert (matrix.groupby(0).max(1).tolist(), matrix.groupby(0).min(1).tolist()) == ([most - 5, 3], [0, least])
        with pytest.raises(OverflowError, match=f"sum of '1' does not fit in {dtype}"):
            matrix.groupby(0).sum()


def test_results_have_the_same_bits_on_any_threads_and_keep_small_spreads(tmp_path, kernel):
    random = np.random.default_rng(0)
    keys, noise = np.concatenate([random.integers(0, 5, 3000), random.integers(0, 900, 3000)]), random.random(6000)
    np.save(tmp_path / "t.npy", np.column_stack([keys, 1e9 + noise]))
    groups, results = mm.open(tmp_path / "t.npy").groupby(0), []
    for cores in 1, 2, 5:
        with configured(cores=cores, labels_at_a_time=256):
            results.append(pd.concat([groups.sum(1), groups.std(1)], axis=1))
    assert all(result.equals(results[0]) for result in results)
    np.testing.assert_allclose(results[0].iloc[:5, 1], pd.Series(noise).groupby(keys).std()[:5], rtol=1e-6)


@pytest.mark.parametrize("stray", [-0.0, 0.5, -3, 700, 2.0**40, np.inf, np.nan])
@pytest.mark.parametrize("column", [0, 1])
def test_one_stray_key_or_value_among_small_whole_ones(tmp_path, stray, column):
    values = np.column_stack([np.arange(4000) % 5, np.arange(4000.0)])
    values[1001, column] = stray
    np.save(tmp_path / "t.npy", values)
    assert_same(
        mm.open(tmp_path / "t.npy").groupby(0).mean(), pd.DataFrame(values, columns=["0", "1"]).groupby("0").mean()
    )


def test_texts_are_in_their_given_or_natural_order(tmp_path):
    texts = ["a10", "a2", "B1", "a2"]
    size = pd.Categorical(["low", "high", "mid", "high"], ["low", "mid", "high"], ordered=True)
    frame = pd.DataFrame({"c": pd.Categorical(texts), "t": texts, "size": size, "n": pd.Categorical([10, 9, 9, 1])})
    matrix = mm.convert(frame, tmp_path / "t.npy", side_columns=["t"])
    for key in "c", "t":
        assert list(matrix.groupby(key).count().items()) == [("a2", 2), ("a10", 1), ("B1", 1)]
    assert list(matrix.groupby("size").count().sort_index().index) == ["low", "mid", "high"]
    assert list(matrix.groupby("n").count().items()) == [(1, 1), (9, 2), (10, 1)]
    assert matrix.join(matrix.groupby("n").count(), on="n")["count"].tolist() == [1, 2, 2, 1]


def test_assigned_columns_are_computed_once_and_only_if_used(stored):
    calls = []

    def noted(name, function):
        return lambda rows: calls.append((name, len(rows))) or function(rows)

    matrix = stored[0].assign(
        up=noted("up", lambda r: r["b"] > 0), unused=noted("unused", lambda r: r["c"]), sq=lambda r: r["up"] * r["c"]
    )
    calls.clear()
    frame = for_pandas(stored[1]).assign(up=lambda f: (f["b"] > 0) * 1.0, sq=lambda f: f["up"] * f["c"])
    assert_same(matrix.groupby("up").mean(["sq", "a"]), frame.groupby("up")[["sq", "a"]].mean())
    assert calls == [("up", len(matrix))]


@pytest.mark.parametrize("keys", [[key] for key in KEYS] + [["kind", "few"], ["at.date", "note", "big"], ["id", "few"]])
def test_a_result_joins_back(stored, keys):
    matrix, frame = stored[0], for_pandas(stored[1])
    joined = matrix.join(matrix.groupby(keys).mean("b").rename("usual"), on=keys, how="left")
    np.testing.assert_allclose(joined["usual"], frame.groupby(keys, observed=True)["b"].transform("mean"), rtol=1e-11)


def test_no_rows_give_no_groups(stored):
    for keys in "kind", "note", ["few", "at.date"]:
        groups = stored[0].select(slice(0)).groupby(keys)
        assert (groups.count().shape, groups.std(["a", "took"]).shape) == ((0,), (0, 2))


def test_rows_get_the_numbers_of_their_sorted_groups(stored):
    groups, theirs = SortedGroups.of(stored[0]._view, ["kind", "note"], "by"), for_pandas(stored[1])
    theirs = theirs.groupby(["kind", "note"], observed=True)
    assert groups.numbers_between(3, 900).tolist() == theirs.ngroup().fillna(-1)[3:900].tolist()
    assert (len(groups), groups.index().tolist()) == (theirs.ngroups, theirs.size().index.tolist())


def test_too_many_groups_are_refused_before_they_take_the_memory(tmp_path):
    np.save(tmp_path / "t.npy", np.arange(40_000 * 50, dtype="f4").reshape(-1, 50))
    with configured(free_memory=1 << 20), pytest.raises(MemoryError, match="groups needs .* take coarser groups"):
        mm.open(tmp_path / "t.npy").groupby(0).std()


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda m: m.groupby("fwe"), KeyError, "few"),
        (lambda m: m.groupby(m["few"]), TypeError, "keys is a column.*assign"),
        (lambda m: m.groupby("few").mean("kind"), TypeError, "'kind' holds categories, so it has no mean"),
        (lambda m: m.groupby("few").max("note"), TypeError, "'note' holds text"),
        (lambda m: m.groupby("few").sum("at"), TypeError, "'at' holds times, so it has no sum"),
        (lambda m: m.groupby("few").sum(["a", 0]), ValueError, "'a' twice"),
        (lambda m: m.groupby("few").sum([]), ValueError, "no column"),
        (lambda m: m.groupby("few").sum(weights="kind"), TypeError, "weights takes a column of numbers"),
        (lambda m: m.groupby("few").sum(weights=m["times"]), TypeError, "assign"),
        (lambda m: m.groupby("few").sum(weights="b"), ValueError, "a weight is finite and not negative"),
        (lambda m: m.groupby("few").sum(weights="big"), ValueError, "a missing weight in column 'big'"),
        (lambda m: m.groupby("few")["a"].sum("b"), TypeError, "not in both"),
        (lambda m: m.groupby("few").size(), AttributeError, r"count\(\) gives the rows"),
        (lambda m: list(m.groupby("few")), TypeError, "filter"),
        (lambda m: m.select(columns=["few", "kind"]).groupby("few").mean(), ValueError, "no column of numbers"),
    ],
)
def test_mistakes_name_the_way_on(stored, call, error, message):
    with pytest.raises(error, match=message):
        call(stored[0])
