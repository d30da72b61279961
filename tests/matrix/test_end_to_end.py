"""`open` of several matrices and views as one."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import mmapmatrix as mm

pytestmark = pytest.mark.usefixtures("in_a_folder")


def month(number, cities, dtype="float32", suffix="npy"):
    """Four rows, of which the second has an `x` of 0.1."""
    frame = pd.DataFrame(
        {
            "x": np.array([0, 0.1, 0.2, 0.3], dtype),
            "city": pd.Categorical(cities * 2, cities),
            "note": [f"{number}-{row}" for row in range(4)],
        },
        pd.date_range(f"2024-{number}-01", periods=4, name="day"),
    )
    return mm.convert(frame, f"{number}.{suffix}", side_columns=["note"], dtype=dtype)


def with_features(matrix):
    return matrix.assign(third=lambda r: r["x"].astype("f8") / 3, is_high=lambda r: r["x"] > 0.15)


@pytest.fixture
def jan():
    return month(1, ["Oslo", "Lima"])


@pytest.fixture
def feb():
    return month(2, ["Rome", "Oslo"], suffix="h5")


@pytest.mark.parametrize(
    "view",
    [
        lambda m: m,
        lambda m: m.select([3, 0, 0]),
        lambda m: m.filter({"city": "Oslo"}),
        lambda m: m.select(columns=["city", "day.month"]),
        with_features,
        lambda m: with_features(m).select([2, 1], ["is_high", "note", "city"]),
        lambda m: m.join(pd.DataFrame({"rank": [1, 2, 3]}, ["Lima", "Oslo", "Rome"]), on="city"),
    ],
)
def test_views_follow_one_another_as_in_pandas(jan, feb, view):
    parts = [view(jan), view(feb).select([]), view(feb), view(jan)]
    expected = pd.concat([part.to_pandas() for part in parts]).to_dict("split")
    whole = mm.open(parts)
    for same in whole, pickle.loads(pickle.dumps(whole)), mm.open(iter(parts)), mm.open([mm.open(parts[:3]), parts[3]]):
        assert same.to_pandas().to_dict("split") == expected
    rows, columns = [len(whole) - 1, 0, len(parts[0]), 0], list(whole.columns[::-1])
    assert_array_equal(whole[rows, columns], np.asarray(whole)[rows][:, ::-1])
    assert_array_equal(whole[1:-1, columns[:1]], np.asarray(whole)[1:-1, -1:])


def test_paths_may_stand_among_matrices_and_convert_takes_the_list(jan, feb):
    assert mm.open([jan.select([0]), "2.h5"])["note"][:].tolist() == ["1-0", "2-0", "2-1", "2-2", "2-3"]
    both = mm.convert([jan.select([1]), feb.select([0])], "both.npy")
    assert both.to_pandas()["city"].tolist() == ["Lima", "Rome"]


def test_a_float32_is_found_as_it_was_written_in_any_part(jan, feb):
    wide = month(3, ["Oslo", "Rome"], "float64")
    for parts, count in [
        ([with_features(jan), with_features(feb)], 2),
        ([with_features(jan), with_features(wide)], 2),
        ([mm.open([jan, wide]).select([1, 5]), wide, feb], 4),
    ]:
        whole = mm.open(parts)
        assert len(whole.filter({"x": 0.1})) == len(whole.filter(lambda r: r["x"] == 0.1)) == count
        assert_array_equal(whole[:, "x"], np.concatenate([part[:, "x"] for part in parts]))


def test_assigned_booleans_stay_such_for_a_function(jan, feb):
    whole = mm.open([with_features(jan), with_features(feb)])
    assert whole.filter(lambda r: ~r["is_high"] & (r["city"] == "Oslo"))["note"][:].tolist() == ["1-0", "2-1"]


def test_a_function_runs_only_when_its_column_is_read(jan, feb):
    calls = []
    whole = mm.open([m.assign(twice=lambda r: calls.append(1) or 2 * r["x"]) for m in (jan, feb)])
    calls.clear()
    assert whole[:, "city"].tolist() == [0, 1, 0, 1, 2, 0, 2, 0]
    assert (len(whole.filter(lambda r: r["x"] > 0.25)), calls) == (2, [])
    assert_array_equal(whole[:, "twice"], 2 * whole[:, "x"])


def test_views_of_parts_of_an_ordered_column_get_its_order_back():
    sizes = ["small", "medium", "large", "huge"]
    every = mm.convert(pd.DataFrame({"size": pd.Categorical(sizes, sizes, ordered=True)}), "every.npy")
    upper, lower = mm.convert(every.select([2, 3]), "upper.npy"), mm.convert(every.select([0, 1]), "lower.npy")
    whole = mm.open([upper.select([1, 0]), lower.select([1])])
    assert whole.filter({"size": slice("large", None)}).to_pandas()["size"].tolist() == ["huge", "large"]


def test_what_does_not_fit_is_named(jan, feb):
    with pytest.raises(mm.FormatError, match=r"with a view of .*1\.npy: .*it lacks 'third', 'is_high'"):
        mm.open([with_features(jan), feb])
    with pytest.raises(mm.FormatError, match=r"is 'city', not 'x'.*select\(columns="):
        mm.open([jan, feb.select(columns=["city", "x"])])
    with pytest.raises(TypeError, match="takes no options"):
        mm.open([jan, "2.h5"], key="data")
