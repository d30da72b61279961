"""Row labels, and rows by label."""

import datetime
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from mmapmatrix._base import machine
from tests.matrices import write_matrix

LABELS = {
    "text": ["the", "", "é\0", "007", "the", "NaN", "7"],
    "integers": [5, -1, 2**63 - 1, 2**53 + 1, 5, 0, -(2**63)],
    "times": np.array([10, 20, 0, -5, 10, 7, 10**10], "datetime64[s]"),
}


@pytest.fixture
def labelled(tmp_path, configure):
    configure(labels_at_a_time=3)

    def make(labels, name="x.npy"):
        return write_matrix(tmp_path / name, np.arange(2.0 * len(labels)).reshape(-1, 2), ["a", "b"], index=labels)

    return make


@pytest.mark.parametrize("name", ["x.npy", "x.h5"])
@pytest.mark.parametrize("labels", LABELS.values(), ids=LABELS)
def test_labels_come_back_and_find_their_rows(labelled, labels, name):
    matrix, labels = labelled(labels, name), list(labels)
    index = matrix.index
    assert list(index) == list(np.asarray(index)) == labels
    assert (index[-1], list(index[::-2]), list(index[[3, 0]])) == (
        labels[-1],
        labels[::-2],
        [labels[3], labels[0]],
    )
    assert index.get_indexer(labels).tolist() == index.get_indexer(index).tolist() == [0, 1, 2, 3, 0, 5, 6]
    assert_array_equal(matrix.loc[labels[3]], [6, 7])
    assert_array_equal(matrix.loc[[labels[5], labels[4]], "b"], [11, 1, 9])
    assert_array_equal(matrix.loc[index == labels[0]], [[0, 1], [8, 9]])
    assert matrix.loc[[]].shape == (0, 2)

    view = matrix.select([6, 4, 2])
    assert view.index.get_indexer(labels).tolist() == [1, -1, 2, -1, 1, -1, 0]
    copied = pickle.loads(pickle.dumps(view.index))
    assert (list(copied), copied._label_rows) == (list(view.index), None)


@pytest.mark.parametrize(
    ("kind", "present", "absent"),
    [
        ("text", ["7", np.str_("007")], [7, "é", b"the", None, np.nan]),
        (
            "integers",
            [5.0, "5", np.uint8(5)],
            [5.5, "05", 2**53, float(2**53), 2**63, 2**64 - 1, None, np.nan],
        ),
        (
            "times",
            ["1970-01-01", datetime.datetime(1970, 1, 1, 0, 0, 7), pd.Timestamp(10**10)],
            [10, "1970-01-01T00:00:10.5", pd.Timestamp(10**10 + 1), "soon", None],
        ),
    ],
)
def test_only_the_very_label_is_found(labelled, kind, present, absent):
    index = labelled(LABELS[kind]).index
    assert [label for label in present + absent if label in index] == present


@pytest.mark.parametrize("labels", LABELS.values(), ids=LABELS)
@pytest.mark.parametrize("has_room", [True, False])
def test_a_label_is_found_alike_by_a_scan_and_in_the_table(labelled, labels, has_room, monkeypatch):
    monkeypatch.setattr(machine, "fits_in_memory", lambda size: has_room)
    matrix = labelled(labels)
    for _ in range(3):
        assert [matrix.loc[label, "a"].tolist() for label in labels] == [[0, 8], 2, 4, 6, [0, 8], 10, 12]
    assert (matrix.index._label_rows is not None) == has_room


def test_many_labels_are_found_at_once(labelled):
    times = pd.date_range("2024-01-01", periods=4, freq="h")
    assert labelled(times.to_numpy()).index.get_indexer(times[::-1].shift(1, "h")).tolist() == [-1, 3, 2, 1]
    index = labelled([7, -1, 5], "y.npy").index
    assert index.get_indexer(np.array([2**64 - 1, 5], np.uint64)).tolist() == [-1, 2]
    assert index.get_indexer([5, 2**70, -1]).tolist() == index.get_indexer(pd.Series([5, 6, -1])).tolist() == [2, -1, 1]


def test_times_compare_across_units(labelled):
    index = labelled(np.array(["2024-01-01T00:00:00.000000001", "2024-01-02", "NaT"], "M8[ns]")).index
    assert (index < "2024-01-02").tolist() == (index == pd.Timestamp(index[0])).tolist() == [True, False, False]
    for far in ("2300-01-01", "9999-12-31"):
        assert (index < far).tolist() == [True, True, False]
        assert far not in index
    assert (index != "2024-01-02").tolist() == [True, False, True]


def test_loc_says_what_is_wrong(labelled, tmp_path):
    matrix = labelled(LABELS["text"])
    with pytest.raises(KeyError, match="no row has the label 'of'"):
        matrix.loc[["the", "of"]]
    with pytest.raises(TypeError, match="mask"):
        matrix.loc["a":"b"]
    with pytest.raises(TypeError, match="list of labels"):
        matrix.index.get_indexer("the")
    with pytest.raises(IndexError, match=r"\.loc"):
        matrix["the", 0]
    with pytest.raises(TypeError, match="index_col"):
        write_matrix(tmp_path / "bare.npy", [[1]]).loc[0]


def test_it_shows_its_first_labels(labelled):
    assert repr(labelled([3, 4]).index) == "Index([3, 4], length=2, dtype=int64, name=None)"
    assert repr(labelled(["\x1b"] * 6).index).startswith("Index(['\\x1b', ")


@pytest.mark.parametrize("step", ["MS", "D", "6h", "90s"])
@pytest.mark.parametrize("key", ["2024", "2024-02", "2024-02-01", "2024-02-01 06", "2024-02-01T06:00"])
def test_a_coarse_time_gives_its_period_as_in_pandas(tmp_path, step, key):
    times = pd.date_range("2024-02-01", periods=400, freq=step)
    frame = pd.DataFrame({"a": np.arange(400.0), "b": 1.0}, times)
    matrix = write_matrix(tmp_path / "x.npy", frame, ["a", "b"], index=times.to_numpy())
    if key not in frame.index:
        assert key not in matrix.index
        return
    expected = frame.loc[key].to_numpy()
    # Months are not coarser than monthly labels, although pandas takes them to be.
    assert_array_equal(matrix.loc[key], expected[0] if (step, key) == ("MS", "2024-02") else expected, strict=True)
    assert key in matrix.index


def test_a_period_need_not_start_with_a_label(labelled):
    matrix = labelled(np.array(["2024-03-02", "2024-02-29", "NaT", "2024-03-09"], "M8[us]"))
    assert matrix.loc["2024-03", "a"].tolist() == [0, 6]
    assert ("2024-03" in matrix.index, "2024-04" in matrix.index) == (True, False)
    with pytest.raises(KeyError, match="within '2024-04'"):
        matrix.loc["2024-04"]


@pytest.mark.parametrize("labels", LABELS.values(), ids=LABELS)
def test_a_repeated_label_gives_all_its_rows(labelled, labels):
    matrix = labelled(labels)
    assert matrix.loc[labels[0], "a"].tolist() == [0, 8]
    assert matrix.select(labels=[labels[0], labels[1], labels[0]])["a"].tolist() == [0, 8, 2, 0, 8]
    assert matrix.select(slice(4)).loc[labels[0], "a"] == 0
