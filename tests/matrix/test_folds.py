import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from sklearn.model_selection import TimeSeriesSplit

import mmapmatrix as mm
from mmapmatrix._base import configured
from mmapmatrix._matrix.matrix import folding_of
from tests.matrices import write_matrix

ROWS = 30_000
ROW = np.arange(ROWS)
METER, HOUR = ROW // 1500 * 7 % 20, ROW % 1500
GROUPS = {"meter": METER, "hour": HOUR, "time": HOUR, ("site", "hour"): METER % 3 * 1500 + HOUR}


@pytest.fixture(scope="module")
def meters(tmp_path_factory):
    import pandas as pd

    site = pd.Categorical.from_codes(METER % 3, ["east", "north", "west"])
    times = pd.Index(np.datetime64("2024-01-01T00", "us") + HOUR.astype("m8[h]"), name="time")
    frame = pd.DataFrame({"row": ROW, "meter": METER, "hour": HOUR, "site": site}, times)
    return mm.convert(frame, tmp_path_factory.mktemp("folds") / "m.npy")


@pytest.fixture(autouse=True, scope="module")
def short_runs():
    with configured(scan_bytes=100_000):
        yield


def rows(view):
    return view["row"].astype(int)


@settings(max_examples=40)
@given(st.integers(2, 70), st.integers(0, 400), st.integers(), st.sampled_from([1, 3, -2]))
def test_random_folds_validate_on_each_row_once(meters, count, spare, seed, step):
    view = meters.select(slice(None, None, step)).select(slice(count + spare))
    validated = []
    for number, (train, valid) in enumerate(view.folds(count, seed=seed)):
        assert len(valid) == len(view) // count + (number < len(view) % count)
        assert_array_equal(rows(train), rows(view)[~np.isin(rows(view), rows(valid))])
        assert (np.diff(rows(valid)) * step > 0).all()
        validated += rows(valid).tolist()
    assert sorted(validated) == sorted(rows(view))


def test_random_folds_follow_no_period(meters):
    for _, valid in meters.folds(4):
        for period in (2, 4, 7, 64):
            shares = np.bincount(rows(valid) % period) / (ROWS / period)
            assert np.abs(shares - 0.25).max() < 0.09
        assert abs((np.diff(rows(valid)) == 1).mean() - 0.24) < 0.03


@pytest.mark.parametrize("groups", GROUPS)
def test_no_group_is_on_both_sides(meters, groups):
    group, validated = GROUPS[groups], []
    for train, valid in meters.folds(5, groups=groups, seed=3):
        assert not set(group[rows(train)]) & set(group[rows(valid)])
        assert_array_equal(rows(train), np.setdiff1d(ROW, rows(valid)))
        assert abs(len(valid) - ROWS / 5) <= np.bincount(group).max()
        validated += rows(valid).tolist()
    assert sorted(validated) == ROW.tolist()


@pytest.mark.parametrize("groups", GROUPS)
@pytest.mark.parametrize("random", [True, False])
def test_a_split_keeps_groups_whole(meters, groups, random):
    view, fractions = meters.split(0.9, 0.1)[0], (0.7, 0, 0.2, 0.1)
    parts = view.split(*fractions, groups=groups, random=random)
    found = [np.unique(GROUPS[groups][rows(part)]) for part in parts]
    assert sum(map(len, found)) == len(np.unique(GROUPS[groups][rows(view)]))
    assert_array_equal(np.sort(np.concatenate([rows(part) for part in parts])), rows(view))
    assert (np.diff(np.concatenate(found)) > 0).all() != random
    for part, fraction in zip(parts, fractions, strict=True):
        assert abs(len(part) - fraction * len(view)) <= np.bincount(GROUPS[groups]).max() * bool(fraction)


def test_each_part_gets_a_group_however_uneven_they_are(tmp_path):
    m = write_matrix(tmp_path / "m.npy", np.zeros((100, 1)), index=["a", "b"] + ["big"] * 98)
    for seed in range(6):
        assert sorted(map(len, m.split(0.98, 0.01, 0.01, groups="index", seed=seed))) == [1, 1, 98]
    assert [len(valid) for _, valid in m.folds(2, groups=["index", "0"], walk_forward=True)] == [1, 98]


@pytest.mark.parametrize("groups", [None, *GROUPS])
@pytest.mark.parametrize(("count", "gap"), [(2, 0), (3, 4), (6, 1)])
def test_walking_forward_cuts_as_scikit_learn_does(meters, groups, count, gap, tmp_path):
    meters = meters if groups else mm.convert(meters, tmp_path / "bare.npy", index_col=None)
    group = ROW if groups is None else GROUPS[groups]
    distinct = np.unique(group)
    folds = meters.folds(count, groups=groups, walk_forward=True, gap=gap)
    for ours, theirs in zip(folds, TimeSeriesSplit(count, gap=gap).split(distinct), strict=True):
        for side, places in zip(ours, theirs, strict=True):
            assert_array_equal(rows(side), np.flatnonzero(np.isin(group, distinct[places])))


@pytest.mark.parametrize("groups", [None, "meter", "time"])
@pytest.mark.parametrize("walk", [{}, {"walk_forward": True, "gap": 2}])
def test_the_description_of_folds_agrees_with_their_views(meters, groups, walk):
    view = meters.select(slice(7, None))
    folds = view.folds(4, groups=groups, **walk)
    for pairs in (folds, folds[1:], [folds[2], folds[0]], pickle.loads(pickle.dumps(folds))):
        folding = folding_of(pairs)
        parts = np.concatenate([folding.partition.parts_between(*run) for run in [(0, 99), (99, len(view))]])
        for (train, valid), trains, validates in zip(pairs, folding.trains, folding.validates, strict=True):
            assert_array_equal(rows(train), rows(view)[trains[parts]])
            assert_array_equal(rows(valid), rows(view)[validates[parts]])
    assert folding_of([folds[0][::-1]]) is None
    assert folding_of([view.split(0.5, 0.5)]) is None


@pytest.mark.parametrize("groups", [None, "meter"])
def test_a_fold_pickles_without_its_rows(meters, groups):
    train = meters.folds(groups=groups)[0][0]
    assert len(pickle.dumps(train)) < len(pickle.dumps(meters)) + 600
    assert_array_equal(rows(pickle.loads(pickle.dumps(train))), rows(train))


def test_seeded_folds_are_a_format(meters):
    valid = rows(meters.folds(5, seed=1)[2][1])
    assert (valid[:6].tolist(), int(valid @ valid)) == ([11, 12, 15, 21, 24, 26], 1799944494053)
    assert np.unique(meters.folds(5, groups="meter", seed=1)[2][1]["meter"]).tolist() == [5, 7, 12, 16]
    assert np.unique(meters.split(0.8, 0.2, groups="meter", seed=2)[1]["meter"]).tolist() == [0, 1, 3, 12]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"count": 1}, "at least 2"),
        ({"count": ROWS + 1}, "30,000 rows, too few"),
        ({"groups": "site"}, "3 groups by 'site', too few for 5"),
        ({"groups": "site", "count": 3, "walk_forward": True}, "too few to walk forward"),
        ({"walk_forward": True, "gap": 5000}, "gap=5000"),
        ({"gap": 1}, "needs walk_forward"),
        ({"groups": METER}, "matrix.assign"),
        ({"groups": METER.tolist()}, "matrix.assign"),
        ({"groups": "metre"}, "did you mean 'meter'"),
    ],
)
def test_bad_arguments_are_named(meters, arguments, message):
    with pytest.raises((ValueError, TypeError, KeyError), match=message):
        meters.folds(**arguments)


@pytest.mark.parametrize("name", ["number", "code", "index"])
def test_a_row_in_no_group_is_an_error_whose_advice_works(tmp_path, name):
    values, times = [[0, 0], [1, 1], [np.nan] * 2, [1, 1]], np.array([0, 1, "NaT", 1], "M8[us]")
    categories = {"code": ("a", "b")}
    matrix = write_matrix(tmp_path / "m.npy", values, ["number", "code"], index=times, categories=categories)
    with pytest.raises(ValueError, match="row 2 of the file") as raised:
        matrix.select(slice(1, None)).split(0.5, 0.5, groups=name)
    mended = eval(str(raised.value).partition(" with ")[2], {"matrix": matrix, "numpy": np})
    assert sorted(map(len, mended.split(0.5, 0.5, groups=name))) == [1, 2]


@pytest.mark.parametrize(("groups", "expected"), [("month", [[0], [2]]), ("index", [[1], [2]])])
def test_texts_are_walked_in_their_natural_order(tmp_path, groups, expected):
    months = {"month": ("2024-02", "2024-01", "2024-03")}
    m = write_matrix(tmp_path / "m.npy", [[0], [1], [2]], ["month"], categories=months, index=["t8", "t9", "t10"])
    assert [valid.row_numbers().tolist() for _, valid in m.folds(2, groups=groups, walk_forward=True)] == expected
