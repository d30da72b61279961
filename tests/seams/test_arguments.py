"""What one call takes, its neighbours take too, and they refuse alike."""

import numpy as np
import pandas as pd
import pytest

import mmapmatrix as mm
from mmapmatrix._base import progress
from mmapmatrix.numpy import Loader, MatrixDataset
from mmapmatrix.regress import LinearRegressor


@pytest.fixture
def m(in_a_folder):
    days = pd.date_range("2024-01-20", periods=40, name="day")
    rows = np.arange(40)
    return mm.convert(pd.DataFrame({"a": rows, "b": rows % 4, "c": rows % 3, "y": rows**2}, days), "m.npy")


def test_a_set_is_taken_where_order_does_not_matter(m):
    assert m.select(exclude={"a", "b"}).columns == ("c", "y")
    assert mm.convert(m, "less.npy", exclude={"a", "b"}).columns == ("c", "y")
    assert MatrixDataset(m, target="y", exclude={"a", "b"}).spec["features"] == ["c"]
    assert LinearRegressor().fit(m, target="y", exclude={"a", "b"}).coef_.shape == (1,)


def test_a_set_is_refused_where_order_matters(m):
    for call in (
        lambda: m.select(columns={"a", "b"}),
        lambda: m.select(labels={"2024-01-20", "2024-01-21"}),
        lambda: MatrixDataset(m, features={"a", "b"}),
        lambda: mm.convert(m, "sorted.npy", sort_by={"b", "c"}),
        lambda: mm.convert("in.csv", "named.npy", names={"b", "c"}),
    ):
        with pytest.raises((TypeError, IndexError), match="give a list"):
            call()


def test_groups_are_named_as_any_columns_are(m):
    expected = m.split(0.5, 0.5, groups=["b", "c"])[0].row_numbers().tolist()
    for names in (m.head().columns[1:3], np.array(["b", "c"])):
        assert m.split(0.5, 0.5, groups=names)[0].row_numbers().tolist() == expected
    with pytest.raises(TypeError, match="to group by values of your own"):
        m.split(0.5, 0.5, groups=np.array(["b", "c"] * 20))


@pytest.mark.parametrize("labels", ["2024-02", ["2024-02-03", "2024-01-20"], np.arange(40) % 3 == 0])
def test_select_takes_the_labels_that_loc_does(m, labels):
    assert np.array_equal(m.select(labels=labels)[:], m.loc[labels])


def test_the_labels_are_not_taken_for_a_missing_column(m):
    assert m["day"].tolist() == m.index[:].tolist()
    assert MatrixDataset(m, exclude=["a", "day"]).spec == MatrixDataset(m, exclude="a").spec


def test_a_wrong_number_is_named(m):
    for name, call in [
        ("n", m.head),
        ("size", m.batches),
        ("size", lambda value: m.shards(size=value)),
        ("count", lambda value: m.shard(value, 0)),
        ("count", m.folds),
        ("seed", lambda value: m.split(0.5, 0.5, seed=value)),
        ("seed", lambda value: m.sample(seed=value)),
        ("seed", lambda value: m.folds(seed=value)),
        ("seed", lambda value: Loader(MatrixDataset(m), 2, seed=value)),
        ("threads", lambda value: mm.convert(m, "copy.npy", threads=value)),
        ("nrows", lambda value: mm.convert(m, "copy.npy", nrows=value)),
    ]:
        with pytest.raises(TypeError, match=f"^{name} is a whole number, not 1000.0"):
            call(1e3)


@pytest.mark.parametrize("argument", ["usecols", "exclude", "categorical", "index_col", "sort_by"])
def test_convert_refuses_an_absent_column_alike_in_every_argument(m, argument):
    for column, message in (("z", "no column is named 'z'"), (9, "no column at position 9")):
        with pytest.raises(ValueError, match=message):
            mm.convert(m, "copy.npy", **{argument: column})


def test_an_argument_of_the_wrong_kind_is_named(m):
    for name, call in [
        ("groups", lambda: m.folds(groups=True)),
        ("dtype", lambda: m.to_numpy("U3")),
        ("categories", mm.create("new.npy", categories=["a"]).__enter__),
        ("categories", mm.create("new.npy", categories={0: ["low"]}).__enter__),
    ]:
        with pytest.raises(TypeError, match=f"^{name} "):
            call()
    for texts in (None, "ab", frozenset("ab"), ["a", "a"]):
        with pytest.raises(ValueError, match="the categories of 'a' are a list of texts"):
            mm.create("new.npy", categories={"a": texts}).__enter__()


def test_a_path_and_a_matrix_in_each_others_place(m):
    with pytest.raises(TypeError, match=r"give mmapmatrix.open\(path\)"):
        m.join("m.npy")
    assert mm.open(m).to_pandas().equals(m.to_pandas())


def test_every_long_scan_shows_its_progress(m, monkeypatch, configure, capsys):
    monkeypatch.setattr(progress, "_is_watched", lambda: True)
    for doing, call in [
        ("measuring", lambda view: view.stats),
        ("measuring", lambda view: MatrixDataset(view, standardize=True)),
        ("reading", mm.Matrix.to_pandas),
        ("comparing", lambda view: (view == 0).any()),
        ("filtering", lambda view: view.filter({"b": 1})),
    ]:
        for quiet_bytes, is_shown in ((10**6, False), (0, True)):
            configure(quiet_scan_bytes=quiet_bytes)
            call(m.select(slice(1, None)))
            assert (doing in capsys.readouterr().err) == is_shown
