import re

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import mmapmatrix as mm

NAN = float("nan")
TABLE = "a,b,c\n1,2,3\n4,5,6\n"


@pytest.mark.parametrize(
    ("text", "options", "columns", "rows"),
    [
        ("a:b\n1:2\n", {"sep": ":"}, "a b", [[1, 2]]),
        ("a b c\n1  3\n", {"sep": " "}, "a b c", [[1, NAN, 3]]),
        ("a\tb\n1\t2\n", {"sep": r"\t"}, "a b", [[1, 2]]),
        ("0,1,2\n.5,.5,.5\n", {"header": None}, "0 1 2", [[0, 1, 2], [0.5] * 3]),
        ("x,y\n\n7,8\n1,2\n", {"header": 1}, "7 8", [[1, 2]]),
        ("7,8\n7,8\n", {"header": 0}, "7 8", [[7, 8]]),
        ("#x,y\n1,2\n", {"header": 0}, "x y", [[1, 2]]),
        ("1,2\n", {"names": ["x", "y"]}, "x y", [[1, 2]]),
        ("1,\n2,\n", {"names": ["x", "y"]}, "x y", [[1, NAN], [2, NAN]]),
        (TABLE, {"names": ["x", "y", "z"], "usecols": ["z"]}, "z", [[3], [6]]),
        (TABLE, {"usecols": ["c", 0]}, "a c", [[1, 3], [4, 6]]),
        (TABLE, {"exclude": -1}, "a b", [[1, 2], [4, 5]]),
        (TABLE, {"index_col": "b"}, "a c", [[1, 3], [4, 6]]),
        (TABLE, {"exclude": "a", "columns": ["x", "y"]}, "x y", [[2, 3], [5, 6]]),
        ("a,b\n1,$5\n2,1e999\n", {"exclude": ["b"]}, "a", [[1], [2]]),
        (",a\n0,5\n", {"index_col": None}, "Unnamed:~0 a", [[0, 5]]),
        ("a,b\n1,2,3\n", {"index_col": 0}, "a b", [[2, 3]]),
        ('9 "9\n\n9,9,9\n' + TABLE, {"skiprows": 3}, "a b c", [[1, 2, 3], [4, 5, 6]]),
        ("a,b\nm,s\n1,2\n", {"skiprows": [1]}, "a b", [[1, 2]]),
        ("a,b\n" + "0,0\n" * 99_999 + "1,2\n", {"skiprows": range(1, 100_000)}, "a b", [[1, 2]]),
        (TABLE, {"nrows": 0}, "a b c", np.empty((0, 3))),
        (TABLE + "x;y\n" + "1;2\n" * 50, {"nrows": 2}, "a b c", [[1, 2, 3], [4, 5, 6]]),
        ("a,b\n1,2\n3,u\n4,v\n5,w\n", {"nrows": 1}, "a b", [[1, 2]]),
        ("Report 2020\nVersion 2\n" + TABLE, {"nrows": 1}, "a b c", [[1, 2, 3]]),
        ("a,b\n1,2\n,\n3,x\n", {"nrows": 2}, "a b", [[1, 2], [NAN, NAN]]),
        ("a,b\n-200.0,-\n-2e2,-200.001\n", {"na_values": [-200, "-"]}, "a b", [[NAN, NAN], [NAN, -200.001]]),
        ("a;b\n-200,0;1,5\n", {"na_values": "-200"}, "a b", [[NAN, 1.5]]),
        ("a,b\nx,2\n", {"na_values": ["x"], "keep_default_na": False}, "a b", [[NAN, 2]]),
        ("a\n1,5\n2\n", {"decimal": ","}, "a", [[1.5], [2]]),
        ('a,b\n"1,5","2,25"\n', {"decimal": ","}, "a b", [[1.5, 2.25]]),
        ("a;b\n1,234;5\n", {"decimal": ","}, "a b", [[1.234, 5]]),
        ("a;b\n1,234;5\n", {"thousands": ","}, "a b", [[1234, 5]]),
        ("a;b\n1.234,5;1.000\n", {"thousands": "."}, "a b", [[1234.5, 1000]]),
        ("a,t\n~1~,~x,y~\n", {"quotechar": "~"}, "a t", [[1, 0]]),
        ('t,a\n"x,1\ny",2\n', {"quotechar": None}, "a", [[1], [2]]),
        ('!x\na,b ! "names\n1,2!,3\n', {"comment": "!"}, "a b", [[1, 2]]),
        ("é,b\n1,2\n".encode("utf-16"), {"encoding": "UTF-16"}, "é b", [[1, 2]]),
        ("é,b\n1,2\n".encode("cp1252"), {"encoding": "cp1252"}, "é b", [[1, 2]]),
    ],
    ids=lambda value: ascii(value)[:40],
)
def test_options(read, text, options, columns, rows, kernel):
    matrix = read(text, **options)
    assert list(matrix.columns) == [name.replace("~", " ") for name in columns.split()]
    assert_array_equal(matrix[:], np.array(rows, float), strict=True)


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("price,area\n1,2\n", {"usecols": ["Prize"]}, "did you mean 'price'"),
        (TABLE, {"exclude": [3]}, "position 3"),
        ("1,2\n", {"index_col": "id"}, "no header"),
        (TABLE, {"delimiter": ","}, "did you mean sep"),
        (TABLE, {"sep": r"\s*,"}, "no word or pattern"),
        (TABLE, {"decimal": ",", "thousands": ","}, "cannot both"),
        (TABLE, {"header": True}, "number of one line"),
        (TABLE, {"nrows": -1}, "at least 0"),
        (TABLE, {"encoding": "klingon"}, "no text encoding"),
        (TABLE, {"skiprows": [2]}, "above the first row"),
        (TABLE, {"names": ["x", "y"]}, "3 fields"),
        (TABLE, {"columns": ["x"]}, "1 name"),
        (TABLE, {"header": None}, "line 1"),
        ("Title\n" + TABLE, {"skiprows": None}, "line 2"),
        (TABLE + "# end\n", {"comment": None}, "line 4"),
        ("a,b\n1,2\n3,NA\n5,6\n", {"keep_default_na": False}, "line 3"),
        (TABLE, {"categorical": "a", "side_columns": "a"}, "both side_columns and categorical"),
        ("a,b\nm,s\n1,2\n3,x\n", {"skiprows": [1]}, "line 4"),
        (b"a,b\n\x81,2\n", {"encoding": "cp1252"}, "not cp1252"),
    ],
)
def test_wrong_options(read, text, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        read(text, **options)


def test_a_number_near_a_missing_one_stays(read, kernel):
    matrix = read("a,b\n999999999,1000000000\n", na_values=[999999999], dtype="float32")
    assert_array_equal(matrix[0], [NAN, 1e9])


def test_skipped_rows_are_reported_and_recorded(read):
    matrix = read('k,a,b\nu,1,2\nv,9\nw,9,x\n"y,9,9\nz,3,4\nq,5,6\n', on_bad_lines="skip")
    assert (matrix[:].tolist(), list(matrix.index)) == ([[1, 2], [3, 4], [5, 6]], ["u", "z", "q"])
    assert re.search("skipped 3 bad rows: .*lines 3, 4, 5", matrix.warned)
    (source,) = matrix._view.store.metadata.provenance["sources"]
    assert (source["skipped_rows"], source["skipped_lines"], source["sep"]) == (3, [3, 4, 5], ",")


@pytest.mark.parametrize("threads", [1, 4])
def test_categories_are_numbered_by_first_appearance(read, configure, threads):
    configure(text_piece_bytes=200)
    cities = [f"c {number}" for number in np.random.default_rng(0).integers(300, size=2000)]
    matrix = read("city,a\n" + "".join(f"{city},1\n" for city in cities), categorical="city", threads=threads)
    assert matrix.categories == {"city": tuple(dict.fromkeys(cities))}
    assert [matrix.categories["city"][int(code)] for code in np.asarray(matrix["city"])] == cities
    assert matrix[:][:, 0].max() == len(set(cities)) - 1


def test_categories_of_all_kinds(read):
    matrix = read('k,v\n"a ""b""",7\nNA,07\n c ,\nc,7\nk,v\n', categorical=["k", "v"])
    assert matrix.categories == {"k": ('a "b"', "NA", "c"), "v": ("7", "07")}
    assert_array_equal(matrix[:], [[0, 0], [1, 1], [2, NAN], [2, 0]])


def test_a_vocabulary_too_large_for_the_dtype(read):
    text = "k,a\n" + "".join(f"w{row},1\n" for row in range(257))
    assert read(text, categorical="k", dtype="uint8", nrows=256)["k"].tolist() == list(range(256))
    with pytest.raises(mm.ParseError, match="line 258.*'w256'.*256 that uint8"):
        read(text, categorical="k", dtype="uint8")


def test_like_gives_the_same_columns_and_codes(read):
    train = read("a,city,y\n1,Oslo,2\n3,Rome,4\n", categorical=["city"])
    text = "city,extra,a\nRome,0,5\nLima,0,6\nOslo,0,7\nLima,0,8\n"
    with pytest.raises(mm.ParseError, match="'y'.*exclude"):
        read(text, like=train)
    test = read(text, like=train, exclude=["y"])
    assert (test.columns, test.categories) == (("a", "city"), {"city": ("Oslo", "Rome", "Lima")})
    assert_array_equal(test[:], [[5, 1], [6, 2], [7, 0], [8, 2]])
    assert not test.warned


def test_like_keeps_the_label_column(read):
    train = read("a,id\n1,10\n", index_col="id")
    assert list(read("a,id\n2,11\n", like=train).index) == [11]
