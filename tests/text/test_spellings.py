"""Missing values, categories, separators and labels, as other programs spell them."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import mmapmatrix as mm

NAN, INF = float("nan"), float("inf")


@pytest.mark.parametrize(
    ("text", "options", "columns", "rows"),
    [
        ("a,b,c,d\n\\N,1.#INF,-1.#INF00,-1.#IND\n", {}, "a b c d", [[NAN, INF, -INF, NAN]]),
        ("a,b\n1.#QNAN0e+000,-nan(ind)\n1,2\n", {}, "a b", [[NAN, NAN], [1, 2]]),
        ("1::2.5\n3::\n", {}, "0 1", [[1, 2.5], [3, NAN]]),
        ('a<>t<>b\n1<>"x<>\ny" <> 2\n', {"sep": "<>", "exclude": "t"}, "a b", [[1, 2]]),
        ("a§b\n1§2\n", {"sep": "§"}, "a b", [[1, 2]]),
        ("a\tb\n1\t2\n3\t4\t\n", {}, "a b", [[1, 2], [3, 4]]),
        ("a,b,c\n-1,-1.0,-1\n", {"na_values": {"b": [-1]}}, "a b c", [[-1, NAN, -1]]),
        ("a,b\nx,y\n1,2\n", {"na_values": {0: "x", "b": ["y"]}}, "a b", [[NAN, NAN], [1, 2]]),
        ("a,b,c\n1,2,3\n", {"usecols": lambda name: name != "b"}, "a c", [[1, 3]]),
        ("1,2,3\n", {"usecols": lambda at: at > 0}, "1 2", [[2, 3]]),
        ("1,2,3\n", {"usecols": [2, 0], "names": ["x", "z"]}, "x z", [[1, 3]]),
        ("a,b,c\n1,2,3\n", {"usecols": [1, 2], "names": ["a", "z"]}, "a z", [[2, 3]]),
    ],
)
def test_spellings(read, text, options, columns, rows, kernel):
    matrix = read(text, **options)
    assert (matrix.columns, matrix.warned) == (tuple(columns.split()), "")
    assert_array_equal(matrix[:], rows)


def test_a_missing_value_of_one_column_is_an_error_in_another(read):
    with pytest.raises(mm.ParseError, match=r"line 3.*na_values=\{'a': \['x'\], 'b': \['x'\]\}"):
        read("a,b\nx,1\n2,x\n3,4\n", na_values={"a": ["x"]})


def test_a_function_for_usecols_is_not_stored(tmp_path):
    (tmp_path / "in.csv").write_text("a,b\n1,2\n")
    opened = mm.open(tmp_path / "in.csv", usecols=lambda name: name == "b")
    assert pickle.loads(pickle.dumps(opened))[:].tolist() == [[2]]
    stored = mm.convert(tmp_path / "in.csv", tmp_path / "all.npy", usecols=lambda name: True)
    assert mm.convert(stored, tmp_path / "one.npy", usecols=lambda name: name == "a").columns == ("a",)


def test_none_and_na_are_categories(read):
    matrix = read("k,a\nnone,none\nna,na\nNA,1\nNone,1\n,1\n", categorical="k")
    assert matrix.categories["k"] == ("none", "na", "NA", "None")
    assert_array_equal(matrix[:], [[0, NAN], [1, NAN], [2, 1], [3, 1], [NAN, 1]])


@pytest.mark.parametrize("kind", ["csv", "parquet", "npy"])
def test_given_categories_have_their_order(tmp_path, kind):
    frame, source = pd.DataFrame({"y": [1, 0, 2, 1, 2], "x": range(5)}), tmp_path / f"in.{kind}"
    if kind == "npy":
        with mm.create(source, columns=["y", "x"]) as writer:
            writer.append(frame.values)
    else:
        getattr(frame, f"to_{kind}")(source, index=False)
    with pytest.raises(ValueError, match="'2' is not among .* which categorical lists"):
        mm.convert(source, tmp_path / "out.npy", categorical={"y": ["0", "1", "9"]})
    matrix = mm.convert(source, tmp_path / "out.npy", categorical={"y": ["0", "1", "9", "2"]})
    assert matrix.categories["y"] == ("0", "1", "9", "2")
    assert matrix[:][:, 0].tolist() == [1, 0, 3, 1, 3]
    again = mm.convert(matrix, tmp_path / "again.npy", categorical={"y": ["2", "1", "0"]})
    assert again[:][:, 0].tolist() == [1, 2, 0, 1, 0]


def test_given_categories_beside_open_ones(read):
    matrix = read("land,k\nUS,b\nNA,a\n,b\n", categorical={"land": ["NA", "US"], "k": None})
    assert matrix.categories == {"land": ("NA", "US"), "k": ("b", "a")}
    assert_array_equal(matrix[:], [[1, 0], [0, 1], [NAN, 0]])
    with pytest.raises(ValueError, match="other categories than like"):
        read("land,k\nUS,b\n", like=matrix, categorical={"k": ["a", "b"]})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"keep_default_na": "no"}, "True or False"),
        ({"overwrite": "no"}, "True or False"),
        ({"progress": "no"}, "True or False"),
        ({"categorical": {"a": "01"}}, "list of texts"),
        ({"categorical": {"a": {"0", "1"}}}, "in the order"),
        ({"categorical": {"a": ["0", "0"]}}, "twice"),
        ({"na_values": {"c": [1]}}, "no column is named 'c'"),
        ({"header": [0, 0]}, "each once"),
        ({"sep": '","', "quotechar": '"'}, "a part of sep"),
    ],
)
def test_an_option_that_cannot_be_meant_is_refused(read, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        read("a,b\n1,2\n", **options)


def test_line_ends_inside_quotes_stay_as_they_are(read):
    matrix = read('k,c,a\n"x\ry","p\rq",1\n"x\r\ny","p\nq",2\n', categorical="c")
    assert (list(matrix.index), matrix.categories["c"]) == (["x\ry", "x\r\ny"], ("p\rq", "p\nq"))


@pytest.mark.parametrize(
    ("cell", "cause"),
    [
        ("1.000E+00-2.000E+00", "touch"),
        ("1.000E+00-2.000E+00" + "-3.000E-01" * 9, "touch"),
        ("-1.250-2.500", "touch"),
        ("1.250-2.500", "touch"),
        ("2.5-120", "Fortran"),
        ("1\x009", "NUL"),
    ],
)
@pytest.mark.parametrize("line", ["{} 3.5\n", "3.5 {}\n"])
def test_a_spoiled_number_is_no_label_and_no_text(read, cell, cause, line):
    with pytest.raises(mm.ParseError, match=f"line 1.*{cause}"):
        read(line.format(cell) * 3)


@pytest.mark.parametrize("label", ["2020-01", "1.2.3", "1.2-3", "10.0.19041", "18.5-24.9", "0.00-0.25"])
def test_months_versions_and_ranges_stay_text(read, label):
    assert read(f"k,a\n{label},1\n{label},2\n").categories == {"k": (label,)}


def test_points_that_could_part_thousands_are_refused_between_semicolons(read):
    with pytest.raises(mm.ParseError, match=r"line 2, column 1: '2.155'.*decimal='\.'.*thousands='\.'"):
        read("a;b\n2.155;980\n12.000;7\n")
    assert not read("a;b\n2.155;980\n0.500;7\n").warned
    assert not read("a;b\n2.155;980\n", decimal=".").warned


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("%%MatrixMarket matrix coordinate real general\n2 2 1\n1 1 5\n", "Matrix Market.*mmread"),
        ("+1 qid:3 1:0.5 7:1 # a\n-1 qid:3 2:1e-3\n", "LIBSVM.*load_svmlight_file"),
        ('\ufeff{"a": 1, "b": 2}\n{"a": 3, "b": 4}\n', "JSON Lines.*read_json"),
        ('[\n  {"a": 1},\n  {"a": 2}\n]\n', "JSON, not"),
    ],
)
def test_other_formats_are_named(read, text, message):
    with pytest.raises(mm.ParseError, match=message):
        read(text)


def test_times_of_day_are_not_libsvm(read):
    assert read("1 12:30 13:45\n2 09:00 17:15\n").categories == {"1": ("12:30", "09:00"), "2": ("13:45", "17:15")}


@pytest.mark.parametrize("width", [5, 100])
def test_each_column_has_only_its_own_missing_values(read, kernel, width):
    """Row `r` has one number throughout, which stands for a missing value in column `r` alone."""
    numbers = np.random.default_rng(0).permutation(width) - 2.5
    lines = [[f"c{at}" for at in range(width)], *([str(number)] * width for number in numbers)]
    lines.append([f"gap{at}" for at in range(width - 1)] + ["1"])
    missing = {f"c{at}": [f"gap{at}", number] for at, number in enumerate(numbers)}
    matrix = read("".join(",".join(line) + "\n" for line in lines), na_values=missing)
    expected = np.where(np.eye(width), np.nan, numbers[:, None])
    assert_array_equal(matrix[:], [*expected, [np.nan] * (width - 1) + [1]])
