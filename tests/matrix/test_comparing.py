"""Comparing a matrix or a categorical column with a value gives the right answer."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import mmapmatrix as mm


@pytest.fixture
def sites(tmp_path):
    (tmp_path / "in.csv").write_text("id,site,x\na,S,1\nb,N,-9999\nc,,3\nd,N,4\n")
    return mm.convert(tmp_path / "in.csv", tmp_path / "out.npy", categorical="site")


@pytest.mark.parametrize(
    "pick",
    [
        lambda m: m["site"],
        lambda m: m[:, 0],
        lambda m: m[["site"]][:, 0],
        lambda m: m.loc[list("abcd"), "site"],
        lambda m: m[::-1, "site"][::-1].copy(),
    ],
)
def test_a_categorical_column_equals_its_texts(sites, pick):
    column = pick(sites)
    assert_array_equal(column == "N", [False, True, False, True], strict=True)
    assert (column != "N").tolist() == [True, False, True, False]
    with pytest.raises(TypeError, match="compare it with one of those, and not with 1;"):
        assert column == 1
    assert (column == np.array(list("SSSN"))).tolist() == [True, False, False, True]
    assert np.isin(column, ["S", "E"]).tolist() == [True, False, False, False]
    assert ("S" in column, "E" in column, (column == "E").any()) == (True, False, False)
    assert sites[column == "N", "x"].tolist() == [-9999, 4]


def test_a_categorical_column_is_otherwise_an_array_of_codes(sites):
    column, codes = sites["site"], np.float32([0, 1, np.nan, 1])
    assert_array_equal(column, codes, strict=True)
    assert repr(column) == repr(codes)
    assert (np.nansum(np.asarray(column)), pd.Series(column).count()) == (2, 3)
    for result in (
        column + 1,
        np.sort(column),
        np.concatenate([column, column]),
        pickle.loads(pickle.dumps(column)),
    ):
        assert type(result) is np.ndarray
    mine = column.copy()
    mine += 1
    assert_array_equal(mine, codes + 1)


def test_a_matrix_compares_cell_by_cell(sites):
    expected = np.asarray(sites) == -9999
    assert_array_equal(sites == -9999, expected)
    assert_array_equal(sites != -9999, ~expected)
    assert_array_equal(~(sites == [0, 3]) | (sites == 1), (np.asarray(sites) != [0, 3]) | (np.asarray(sites) == 1))
    assert ((sites == -9999).sum(), np.any(sites == -9999), (sites == -9999).shape) == (1, True, (4, 2))
    assert list(sites.select((sites == "N").any(axis=1)).index) == ["b", "d"]


def test_a_matrix_is_still_hashable_and_usable_in_a_list(sites, monkeypatch):
    other = sites.select()
    monkeypatch.delattr(type(sites._view), "read")
    assert [0, "N", None, (1, 2), other, sites].index(sites) == 5
    assert {sites: 1, other: 2}[other] == 2
    assert sites != other
    assert 0 not in [sites]
