"""Lists of numbers in Parquet, Arrow and pandas, as columns."""

import os

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_array_equal

import mmapmatrix as mm

NAN = np.nan


@pytest.fixture(autouse=True)
def small_pieces(in_a_folder, configure):
    configure(least_lane_cells=1, parquet_piece_cells=1)  # 16 rows


@pytest.fixture(params=["parquet", "stream", "pandas"])
def form(request):
    def parquet(table):
        try:
            pq.write_table(table, "in.parquet", row_group_size=30)
        except pa.ArrowNotImplementedError:
            pytest.skip("an older pyarrow cannot write a null list of fixed size")
        return "in.parquet"

    forms = {"parquet": parquet, "stream": lambda table: table.to_reader(18), "pandas": pa.Table.to_pandas}
    return forms[request.param]


def table_with(lists, kind=None):
    rows = np.arange(len(lists))
    return pa.table({"a": rows, "v": pa.array(lists, kind), "z": -rows})


@pytest.mark.parametrize("kind", [pa.list_(pa.int8()), pa.large_list(pa.float64()), pa.list_(pa.float32(), 3)])
def test_a_list_becomes_columns_in_its_place(form, kind):
    lists = [None] * 20 + [[row, None, 1] for row in range(20)] + [None, [7, 8, 9]]
    m = mm.convert(form(table_with(lists, kind)), "out.npy", expand="v")
    assert m.columns == ("a", "v.0", "v.1", "v.2", "z")
    assert_array_equal(m[:, 1:4], np.array([cell or [NAN] * 3 for cell in lists], float))
    assert_array_equal(m[:, "z"], -np.arange(42))


@pytest.mark.parametrize("odd", [[], [1], [1, 2, 3]])
def test_a_list_of_another_length_is_an_error_at_its_row(form, odd):
    with pytest.raises(
        ValueError, match=rf"row 35, column 'v.0': this list has {len(odd)} values?, but the first has 2"
    ):
        mm.convert(form(table_with([[1, 2]] * 35 + [odd])), "out.npy", expand="v")
    assert not os.path.exists("out.npy")


def test_a_value_that_does_not_fit_is_placed_and_one_that_is_left_out_is_no_fault(form):
    table = table_with([[1, 2, 3]] * 33 + [[1, 300, 4]])
    with pytest.raises(ValueError, match=r"row 33, column 'v.1': 300 is outside int8"):
        mm.convert(form(table), "out.npy", expand="v", dtype="int8")
    m = mm.convert(form(table), "out.npy", expand="v", dtype="int8", exclude="v.1")
    assert m[-1].tolist() == [33, 1, 4, -33]
    with pytest.raises(ValueError, match=r"row 1, column 'v.0': this value is missing"):
        mm.convert(form(table_with([[1, 2], None])), "none.npy", expand="v", dtype="int8")


def test_lists_whose_lengths_often_differ_are_text(form):
    m = mm.convert(form(table_with([[1, 2], [3], None, []])), "out.npy")
    assert (m.columns, m.categories) == (("a", "v", "z"), {"v": ("[1, 2]", "[3]", "[]")})
    assert_array_equal(m["v"], [0, 1, NAN, 2])


def test_lists_of_long_integers_are_never_rounded_unasked(form):
    table = table_with([[1, 2], [3, 2**62 + 1]])
    with pytest.raises(ValueError, match=r"row 1, column 'v.1'.*dtype='int64'.*side_columns"):
        mm.convert(form(table), "out.npy")
    assert mm.convert(form(table), "a.npy", dtype="int64")[1, "v.1"] == 2**62 + 1
    assert mm.convert(form(table), "b.npy", side_columns="v")["v"][1] == f"[3, {2**62 + 1}]"


def test_lists_are_expanded_unasked_and_like_finds_them(form):
    table = table_with([[1, 2], [3, 4]])
    assert mm.convert(form(table.select(["v"])), "a.npy")[:].tolist() == [[1, 2], [3, 4]]
    model = mm.convert(form(table), "b.npy").select(columns=["v.1", "z", "v.0", "a"])
    assert mm.convert(form(table), "c.npy", like=model)[1].tolist() == [4, -1, 3, 1]


def test_an_element_cannot_be_categorical(form):
    model = mm.convert(np.array([[5, 6]]), "model.npy", columns=["v.0", "v.1"], categorical=0)
    with pytest.raises(ValueError, match=r"'v\.0' is an element of a list"):
        mm.convert(form(table_with([[5, 6]]).select(["v"])), "out.npy", like=model)


def test_lists_that_are_all_null_have_no_length():
    with pytest.raises(ValueError, match="'v' holds no vectors of numbers"):
        mm.convert(table_with([None], pa.list_(pa.int8())), "out.npy", expand="v")


def test_each_file_must_have_such_lists():
    for name, lists in {"1": [[1, 2]], "2": [None], "3": [[1, 2, 3]], "4": [5]}.items():
        pq.write_table(table_with(lists), f"{name}.parquet")
    assert_array_equal(mm.convert("[12].parquet", "a.npy", expand="v")[:, 1:3], [[1, 2], [NAN, NAN]])
    with pytest.raises(ValueError, match=r"3.parquet, row 0.*has 3 values"):
        mm.convert("[13].parquet", "b.npy", expand="v")
    with pytest.raises(mm.FormatError, match="4.parquet.*'v' is of type int64, not list"):
        mm.convert("[14].parquet", "b.npy", expand="v")
