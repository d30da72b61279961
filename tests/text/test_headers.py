"""Headers of several rows, notes above them, and first rows that are in doubt."""

import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import mmapmatrix as mm

NAN = float("nan")
ROWS = [[1.5, 2], [3, 4.5]]
BODY, LABELLED = "1.5,2\n3,4.5\n", "p,1.5,2\nq,3,4.5\n"
PRICES = "Price,Close,Open\nTicker,XY,XY\nDate,,\n" + LABELLED
STATION = '"LOG","hill","M1","7","v2","run.prg","9","Hourly"\n'

HEADERS = {
    "a pivot table": (",sales,sales\nyear,2001,2002\ncity,,\n" + LABELLED, "sales.2001 sales.2002", "city"),
    "two values in one year": (
        ",cost,sales\nyear,2001,2001\ncity,,\n" + LABELLED,
        "cost.2001 sales.2001",
        "city",
    ),
    "years with no name below": (
        ",sales,sales\nyear,2001,2002\n" + LABELLED,
        "sales.2001 sales.2002",
        "year",
    ),
    "prices": (PRICES, "Close.XY Open.XY", "Date"),
    "tickers like numbers": (
        "Price,Low,Low\nTicker,72.T,07.HK\nDate,,\n" + LABELLED,
        "Low.72.T Low.07.HK",
        "Date",
    ),
    "levels of counts": ("net,1,1\nnode,2,2\nside,l,r\n,,\n0,1.5,2\n1,3,4.5\n", "1.2.l 1.2.r", None),
    "spaces after the commas": (PRICES.replace(",", ", "), "Close.XY Open.XY", "Date"),
    "no units": ("id,a,b\n,-,-\n" + LABELLED, "a b", "id"),
    "poses": ("by,net,net\npart,nose,nose\naxis,x,y\n0,1.5,2\n1,3,4.5\n", "net.nose.x net.nose.y", None),
    "a logger": (STATION + "time,wind,air\nTS,m/s,Deg C\n,Avg,Min\n" + LABELLED, "wind air", "time"),
    "a station line as wide as the table": (
        "LOG,hill,Hourly\ntime,wind,air\nTS,,\n,Avg,Min\n" + LABELLED,
        "wind air",
        "time",
    ),
    "bare units": ("time,damp\ns,%\n" + BODY, "time damp", None),
    "units between spaces": ("time speed\ns m/s\n" + BODY.replace(",", " "), "time speed", None),
    "units under repeated names": ("heat,heat\ndegC,degF\n" + BODY, "heat heat.1", None),
    "units in comments": ("# run 7\n# time speed\n# s m/s\n" + BODY.replace(",", " "), "time speed", None),
    "notes": ('^SERIES = 1\n!size,"7","8"\n!begin\nid,a,b\n' + LABELLED + "!end", "a b", "id"),
    "notes past the first sample": ("!size,7,8\n" * 15_000 + "!begin\nid,a,b\n" + LABELLED, "a b", "id"),
}


@pytest.mark.parametrize(("text", "columns", "index_name"), HEADERS.values(), ids=HEADERS)
def test_a_header_of_several_rows(read, text, columns, index_name):
    matrix = read(text)
    assert (matrix[:].tolist(), matrix.columns) == (ROWS, tuple(columns.split()))
    assert (matrix.index and matrix.index.name) == index_name
    assert not matrix.warned
    assert read(text, nrows=1)[:].tolist() == ROWS[:1]


@pytest.mark.parametrize("top", [["A", "B"], [2001, 2002]])
@pytest.mark.parametrize("header", ["infer", [0, 1]])
def test_what_pandas_writes_comes_back(read, top, header):
    columns = pd.MultiIndex.from_product([top, ["x", "y"]], names=["upper", "lower"])
    frame = pd.DataFrame(np.arange(12).reshape(3, 4) / 4, pd.Index([7, 8, 9], name="id"), columns)
    matrix = read(frame.to_csv(), header=header)
    assert matrix.columns == tuple(f"{upper}.{lower}" for upper, lower in columns)
    assert (matrix[:].tolist(), list(matrix.index), matrix.index.name) == (
        frame.values.tolist(),
        [7, 8, 9],
        "id",
    )


def test_the_name_of_the_index_is_no_row_below_one_declared_level(read):
    matrix = read(PRICES, header=1)
    assert (matrix[:].tolist(), matrix.columns) == (ROWS, ("XY", "XY.1"))
    assert matrix.index.name == "Date"


@pytest.mark.parametrize("names", ["k,a,b", ",a,b"])
def test_a_row_of_missing_values_is_not_the_name_of_the_index(read, names):
    assert_array_equal(read(f"{names}\nx,1,2\ny,,\nz,3,4\n")[:], [[1, 2], [NAN, NAN], [3, 4]])


@pytest.mark.parametrize(
    "row", ["x,1.5,oops", "x,l.5,O.2", "x,1x,2x", "x,absent,absent", "x,m,", "x,-,-", "x,lost,late"]
)
def test_a_mistyped_row_is_never_a_header(read, row):
    with pytest.raises(mm.ParseError, match="line 2"):
        read(f"k,a,b\n{row}\n{LABELLED}")


def test_labels_may_open_as_notes_do(read):
    assert list(read("^GSPC,1,2\n^DJI,3,4\nXY,5,6\n").index) == ["^GSPC", "^DJI", "XY"]
    assert list(read("! 1 2\nthe 3 4\n").index) == ["!", "the"]


@pytest.mark.parametrize(
    ("first", "rest", "is_header"),
    [
        ("kind,1,2,3", "A,.5,.2,.7\nB,.1,.9,.3\n", True),
        ("1,2,3,4", ".5,.2,.7,.1\n.1,.9,.3,.2\n", True),
        ("7738,7675,7174,7170", "64.3,67.6,67.5,61.2\n" * 5, True),
        ("1,2,3", ".5,.2,.7\n", False),
        ("7738,7675,7174", "64,67,61\n" * 3, False),
        ("81234 2019 1000 0 3001", "1 7 0 12 0.5\n1 8 0 12 0.25\n" * 9, False),
        ("17,3", "5000,900\n5010,905\n" * 9, False),
        ("5000", "1\n2\n3\n" * 9, False),
    ],
)
def test_an_implausible_first_row_is_a_header_or_is_refused(read, first, rest, is_header):
    text, rows = f"{first}\n{rest}", rest.count("\n")
    for options in () if is_header else ({}, {"nrows": 1}):
        with pytest.raises(mm.ParseError, match="line 1: .* could be the header or a row"):
            read(text, **options)
    assert len(read(text, **{} if is_header else {"header": 0})) == rows


@pytest.mark.parametrize("first", ["0,0", "900,2", "40,35", "900,800.5"])
def test_a_first_row_that_is_only_unusual_is_a_row(read, first):
    assert len(read(f"{first}\n" + "20,24\n25,21\n" * 9)) == 19


def test_what_else_is_known_settles_a_doubtful_first_row(read, tmp_path):
    assert len(read("0,1\n5,6\n", names=["a", "b"])) == 2
    assert len(read("# a b\n0 1\n5 6\n")) == 2
    assert len(read("0,1\n5,6\n", like=read("3,3\n5,6\n"))) == 2
    assert len(read("2020,2021\n5,6\n", like=read("2020,2021\n7,8\n", header=0))) == 1
    (tmp_path / "parts").mkdir()
    assert converted(tmp_path / "parts", "3,3\n", "0,1\n5,6\n") == ([[3, 3], [0, 1], [5, 6]], "")


def test_the_advice_for_a_doubtful_row_counts_the_comments_above_it(read):
    with pytest.raises(mm.ParseError, match="line 2: .* header=1"):
        read("# made by hand\n2020,2021\n5,6\n")


def converted(folder, *texts):
    for number, text in enumerate(texts):
        (folder / f"{number}.csv").write_text(text)
    with warnings.catch_warnings(record=True, action="always") as warned:
        matrix = mm.convert(folder / "*.csv", folder / "out.npy")
    return matrix[:].tolist(), "\n".join(str(warning.message) for warning in warned)


@pytest.mark.parametrize("parts", [["0,1,2\n1.5,2.5,3.5", "0,1,2\n4,5,6"], ["0,1,2\n1.5,2.5,3.5\n0,1,2\n4,5,6"]])
def test_a_line_that_equals_the_first_header_is_a_header(tmp_path, parts, kernel):
    assert converted(tmp_path, *parts)[0] == [[1.5, 2.5, 3.5], [4, 5, 6]]


def test_each_later_file_has_its_own_header_and_decimal_mark(tmp_path):
    rows, warned = converted(tmp_path, "0;1;2\n1.5;2.5;3.5", "4;5;6", "0;1;2\n7,5;8,5;9,5", "1;1;1")
    assert (rows, warned) == ([[1.5, 2.5, 3.5], [4, 5, 6], [7.5, 8.5, 9.5], [1, 1, 1]], "")


def test_points_that_may_part_thousands_are_refused_after_a_file_with_decimal_commas(tmp_path):
    with pytest.raises(mm.ParseError, match="1.csv, line 2.*thousands"):
        converted(tmp_path, "a\tb\n0,5\t1", "a\tb\n2.125\t1")


PEOPLE = "Ann,Oslo\nBob,Rome\nCy,Oslo\n"
FILMS = "Up,kids\nJaws,horror\nCars,kids\n" * 4


@pytest.mark.parametrize(
    ("text", "names", "rows"),
    [
        ("name,city\n" + PEOPLE, ["name", "city"], 3),
        ("Made by us, in May\nname,city\n" + PEOPLE, ["name", "city"], 3),
        ("Our people,\nname,city\n" + PEOPLE, ["name", "city"], 3),
        (("name,city\n" + PEOPLE) * 2, ["name", "city"], 6),
        ("name,married\nAnn,married\nBob,single\n", ["name", "married"], 2),
        ("name,2024-01-01,2024-01-02\nAnn,here,away\nBob,away,away\n", ["name", "2024-01-01", "2024-01-02"], 2),
        ("text,label\nthis is very good,pos\nthat was so bad,neg\nwe saw 2 films,pos\n", ["text", "label"], 3),
        ("day,kind\nJan 5 2020,x\nJan 6 2020,y\n", ["day", "kind"], 2),
        ("film,kind\n" + FILMS + "300,war\n" + FILMS, ["film", "kind"], 25),
        ("film,kind\nUp,kids\nJaws,horror\n300,war\n1917,war\nBig,kids\nIt,horror\n", ["film", "kind"], 6),
        ("size,kind\nr1,low,x\nr2,high,y\n", [None, "size", "kind"], 2),
        ("kind\ncat\ndog\ncat\n", ["kind"], 3),
        ("p,x,s\ne,x,y\ne,b,s\np,x,y\n", ["0", "1", "2"], 4),
        ("2024-01-01,a\n2024-01-02,b\n", [None, "0"], 2),
        ("cat\ndog\ncat\ndog\n", ["0"], 4),
    ],
    ids=lambda value: ascii(value)[:30],
)
def test_the_header_of_a_table_without_numbers(read, text, names, rows):
    matrix = read(text)
    labels = [] if matrix.index is None else [matrix.index.name]
    assert ([*labels, *matrix.columns], len(matrix)) == (names, rows)


def test_a_first_line_of_words_that_is_barely_a_row_is_refused(read):
    for text in (PEOPLE, "A17,red\nB204,blue\n"):
        with pytest.raises(mm.ParseError, match="header=0.*header=None"):
            read(text)
    assert read(PEOPLE, header=0).columns == ("Oslo",)
    assert len(read("name,city\n" + PEOPLE, header=None)) == 4


def test_the_first_file_shows_the_decimal_mark_of_later_ones(tmp_path):
    assert converted(tmp_path, "a;b\n0.5;1", "a;b\n2.125;1") == ([[0.5, 1], [2.125, 1]], "")


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("mass\nx,1\ny,3\n", ["mass"]),
        ('"city"\n"x","Oslo"\n"y","Rome"\n', ["city"]),
        ("city,n\nx,Oslo,1\ny,Rome,2\n", ["city", "n"]),
        ("city n\nx Oslo 1\ny Rome 2\n", ["city", "n"]),
        ("A title\nname,city\nx,Ann,Oslo\ny,Bob,Rome\n", ["name", "city"]),
        ("# a,b\nx,1,2\ny,3,4\n", ["a", "b"]),
        ("mean length of a leaf,mass\nx,1,2\ny,3,4\n", ["mean length of a leaf", "mass"]),
        ("2020,2021\nx,1.5,2.5\ny,3.5,4.5\n", ["2020", "2021"]),
        ('"7","3"\n"x",1.5,2.5\n"y",3.5,4.5\n', ["7", "3"]),
        ("Sales of the last year\nx,1\ny,3\n", ["0"]),
        ("Sales\n\nx,1\ny,3\n", ["0"]),
    ],
)
def test_a_header_without_a_name_for_the_labels_keeps_its_names(read, text, names):
    matrix = read(text)
    assert (list(matrix.columns), list(matrix.index)) == (names, ["x", "y"])


@pytest.mark.parametrize("text", ["city\nAnn,Oslo\nBob,Rome\n", "a, b\nAnn,1,2\nBob,3,4\n"])
def test_a_short_line_that_could_be_the_header_or_a_title_is_an_error(read, text):
    with pytest.raises(mm.ParseError, match="line 1.*the header or a title.*header=0"):
        read(text)
    assert list(read(text, header=0).index) == ["Ann", "Bob"]
