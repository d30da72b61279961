"""Tables as people save them."""

import re
from datetime import datetime

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import mmapmatrix as mm

NAN = float("nan")
ROWS = [[1, 2.5, -3], [4, 0.5, 6]]
CLEAN = "a,b,c\n1,2.5,-3\n4,0.5,6\n"

LIKE_THE_CLEAN_FILE = {
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "aligned": "  a    b\t c\n  1  2.5  -3\n  4\t\t0.5   6  \n",
    "a sep= line": "sep=;\r\na;b;c\r\n1;2.5;-3\r\n4;0.5;6\r\n",
    "CR": CLEAN.replace("\n", "\r"),
    "mixed line ends": "a,b,c\r\n1,2.5,-3\r4,0.5,6\n",
    "a BOM, no last line end": "\ufeff" + CLEAN.rstrip(),
    "padding": " a , b ,c\n 1 ,\t2.5, -3\n4, 0.5 , 6 \n",
    "quotes": '"a","b","c"\n"1","2.5", "-3"\n"4"," 0.5 ","6"\n',
    "single quotes": "a,b,c\n1,2.5,'-3'\n4,0.5,'6'\n",
    "blank lines": "\n \na,b,c\n\n1,2.5,-3\n\t\n4,0.5,6\n\n\n",
    "comments": '# made, by "me\n% 7\na,b,c\n# 1,2,3\n1,2.5,-3\n  #9,9,9\n4,0.5,6\n# end',
    "numpy's header": "# A test.\n# a b c\n1 2.5 -3\n4 0.5 6\n",
    "numpy's header with commas": "#a,b,c\n1,2.5,-3\n4,0.5,6\n",
    "numpy's header with commas above spaces": "# a, b, c\n1 2.5 -3\n4 0.5 6\n",
    "closing separators": CLEAN.replace("\n", ",,\n"),
    "closing separators on the rows": "a,b,c\n1,2.5,-3,\n4,0.5,6,\n",
    "a closing separator on the header": "a,b,c,\n1,2.5,-3\n4,0.5,6\n",
    "decimal commas": "a;b;c\n1;2,5;-3\n4;0,5;6\n",
    "decimal commas and spaces": "a b c\n1 2,5 -3\n4 0,5 6\n",
    "other spellings": "a,b,c\n+1.,25D-1,-3e0\n04,.5,6.000\n",
    "titles": "Sales report\nMade on 2024-05-01 by the team, in 3 days\n\n" + CLEAN,
    "a padded title": "Sales,,\n,,\n" + CLEAN,
    "a title of the table's width": "Berlin, Paris, Rome\n" + CLEAN,
    "keys and values": "Station,42\nHeight,3.5\n" + CLEAN,
    "padded keys and values": "Year,2020,\nBy,Kim,\n" + CLEAN,
    "a padded shape line": "2,3,\n" + CLEAN,
    "a ruled line": "a b c\n--------\n1 2.5 -3\n4 0.5 6\n",
    "a ruled line in parts": "a|b|c\n---|:--:|---\n1|2.5|-3\n4|0.5|6\n",
    "units in brackets": "a,b,c\n[s],,(m/s)\n1,2.5,-3\n4,0.5,6\n",
    "a shape line": "2,3\n" + CLEAN,
    "prose above spaces": "The three words\nand then 2 more lines\n" + CLEAN.replace(",", " "),
    "bare separators below": CLEAN + ",,\n,,\n",
    "joined files": "\ufeffa,b,c\n1,2.5,-3\n\ufeffa,b,c\n4,0.5,6\n",
    "joined files of numpy's": "#a,b,c\n1,2.5,-3\n#a,b,c\n4,0.5,6\n",
    "a row of totals": CLEAN + "Total,3,3\n",
}


@pytest.mark.parametrize("text", LIKE_THE_CLEAN_FILE.values(), ids=LIKE_THE_CLEAN_FILE)
def test_it_reads_as_the_clean_file(read, text, kernel):
    matrix = read(text)
    assert (matrix[:].tolist(), matrix.columns, matrix.index, matrix.warned) == (
        ROWS,
        ("a", "b", "c"),
        None,
        "",
    )


@pytest.mark.parametrize(
    ("text", "cells"),
    [
        ("#1.2\n2\t3\nk\tt\ta\tb\tc\nx\tu\t1\t2.5\t-3\ny\tv\t4\t0.5\t6\n", ["u", "v"]),
        ("a,b,c,t\n1,2.5,-3,192.168.100.5\n4,0.5,6,10.20.130.7\n", ["192.168.100.5", "10.20.130.7"]),
        ("a,t,b,c\n1,18.00.00,2.5,-3\n4,19.00.00,0.5,6\n", ["18.00.00", "19.00.00"]),
        ('a,b,t,c\n1,2.5,"x,""y""\n9,9",-3\n4,0.5,5" pipe,6\n', ['x,"y"\n9,9', '5" pipe']),
    ],
)
def test_text_between_the_numbers_is_kept(read, text, cells):
    frame = read(text).to_pandas()
    assert (frame[["a", "b", "c"]].values.tolist(), list(frame["t"])) == (ROWS, cells)


@pytest.mark.parametrize(
    ("text", "columns", "rows"),
    [
        ("1,2\n3,4\n", "0 1", [[1, 2], [3, 4]]),
        ("\ufeff1,2,\n3,4,\n", "0 1", [[1, 2], [3, 4]]),
        ("Some numbers\n1,2,3\n", "0 1 2", [[1, 2, 3]]),
        (",,\n1,2,3\n", "0 1 2", [[1, 2, 3]]),
        ("NA,NA\n3,4\n", "0 1", [[NAN, NAN], [3, 4]]),
        (",2\n3,4\n", "0 1", [[NAN, 2], [3, 4]]),
        ("a,a,a.1,\n1,2,3,4\n", "a a.2 a.1 Unnamed:~3", [[1, 2, 3, 4]]),
        ("a,b,c\n1,2,\n3,4,\n", "a b c", [[1, 2, NAN], [3, 4, NAN]]),
        ("a,b\n,\n1,2\n,\n3,4\n", "a b", [[NAN, NAN], [1, 2], [NAN, NAN], [3, 4]]),
        ("a\tb\n1\t\n\t4\n", "a b", [[1, NAN], [NAN, 4]]),
        ("a,b\n#N/A,2\n3,4\n", "a b", [[NAN, 2], [3, 4]]),
        ("a,b\nTrue,2\nFALSE,4\n", "a b", [[1, 2], [0, 4]]),
        ("#,b\n1,2\n", "# b", [[1, 2]]),
        ('my value\n1.5\n""\n2\n', "my~value", [[1.5], [NAN], [2]]),
        ("label,0,1\n7,0.5,2\n8,1,3\n", "label 0 1", [[7, 0.5, 2], [8, 1, 3]]),
        ('"x, m","say ""y"""\n1,2\n', 'x,~m say~"y"', [[1, 2]]),
        ("a;b\n1,234;0,5\n", "a b", [[1.234, 0.5]]),
    ],
)
def test_names_and_gaps(read, text, columns, rows):
    matrix = read(text)
    assert list(matrix.columns) == [name.replace("~", " ") for name in columns.split()]
    assert_array_equal(matrix[:], np.array(rows, float), strict=True)


@pytest.mark.parametrize(
    ("text", "is_header"),
    [
        (",0,1\n0,5,6\n1,7,8\n", True),
        ("0,1,2\n.5,1.5,2.5\n", True),
        ("land,1990,1995,2000\nA,.5,1.5,2.5\nB,1,2,3\n", True),
        (",10,20\nA,1,2\nB,3,4\n", True),
        ("land,code,1960,1961,1962\nA,a,,5400,5500\nB,b,1,2,3\n", True),
        ("1950,1970,1990,2000,2005,2006\n.5,.5,.5,.5,.5,.5\n", True),
        ("A,1990,1991,1992\nB,1980,1985,1999\n", False),
        ("k,400.5,402.1,404,406,408.9,410\nx,1,3,2,5,1,1\n", False),
        ("0,1,2\n3,4,5\n", False),
        ("0,1\n.5,1.5\n", False),
        ("2001,2002,2003\n3,4,5\n", False),
        ("400,410,430\n.5,.5,.5\n.1,.2,.3\n.1,.2,.3\n", False),
    ],
)
def test_a_first_row_of_counting_numbers_or_years(read, text, is_header):
    if is_header:
        assert len(read(text)) == text.count("\n") - 1
    else:
        with pytest.raises(mm.ParseError, match="line 1: .* header=0; .* header=None"):
            read(text)
        assert len(read(text, header=None)) == text.count("\n")
    assert len(read(text, header=0)) == text.count("\n") - 1


@pytest.mark.parametrize(
    ("text", "labels", "name"),
    [
        ("gene,a,b\nnull,1,2\nBRCA 1,3,4\n", ["null", "BRCA 1"], "gene"),
        ('"","a","b"\n"x ""1""",1,2\n"y,\nz",3,4\n', ['x "1"', "y,\nz"], None),
        (",a,b\n5,1,2\n-7,3,4\n", [5, -7], None),
        (",a,b\n007,1,2\n8,3,4\n", ["007", "8"], None),
        ("a\tb\ng1\t1\t2\ng2\t3\t4\n", ["g1", "g2"], None),
        ('"a" "b"\n"1" 1 2\n"2" 3 4\n', [1, 2], None),
        ('"a b" "c"\n"x y" 1 2\n"z" 3 4\n', ["x y", "z"], None),
        ('2 2\n" 1 2 \nö" 3 4 \n', ['"', 'ö"'], None),
        ("# 1 2\nthe 3 4\n", ["#", "the"], None),
        ("colour,a,b\n#ff0000,1,2\n#00ff00,3,4\n", ["#ff0000", "#00ff00"], "colour"),
        ("day,a,b\nJan 5 2020,1,2\nJan 6 2020,3,4\n", [datetime(2020, 1, 5), datetime(2020, 1, 6)], "day"),
    ],
)
def test_row_labels(read, text, labels, name):
    matrix = read(text)
    assert (matrix[:].tolist(), matrix.index[:].tolist(), matrix.index.name) == (
        [[1, 2], [3, 4]],
        labels,
        name,
    )
    assert matrix.loc[labels[1]].tolist() == [3, 4]


def test_words_with_quotes_past_the_sample(read):
    matrix = read("word 1 2\nother 3 4\nthird 5 6\n" * 20_000 + '"quoted" 7 8\n" 9 0\n')
    assert matrix.categories["0"] == ("word", "other", "third", '"quoted"', '"')


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        (["9007199254740993", "-1"], np.array([9007199254740993, -1])),
        (["2024-02-29", "0001-01-01 23:59"], np.array(["2024-02-29", "0001-01-01T23:59"], "M8[us]")),
        (["2024-01-01T00:00:01.123456789", ""], np.array(["2024-01-01T00:00:01.123456789", "NaT"], "M8[ns]")),
        (
            ["2024-01-01T01:30:00+01:30", "1969-12-31T23:59:59.5Z"],
            np.array(["2024", "1969-12-31T23:59:59.5"], "M8[us]"),
        ),
        (["2024-01-01T00:00Z", "2024-01-01T00:00"], None),
        (["2023-02-29", "2023-03-01"], None),
        (["9223372036854775808", "1"], np.array([2**63, 1], np.uint64)),
        (["9223372036854775808", "-1"], None),
        (["18446744073709551616", "1"], None),
    ],
)
def test_labels_stay_exact(read, labels, expected):
    matrix = read(f"a,ts\n1,{labels[0]}\n2,{labels[1]}\n", index_col="ts", dtype="float32")
    assert_array_equal(
        np.asarray(matrix.index), np.array(labels, object) if expected is None else expected, strict=True
    )


def test_long_ids_that_end_in_a_point_and_zeros_stay_exact(read):
    matrix = read("a,id\n1,9007199254740993.0\n2,9007199254740994.00\n3,7.0\n", dtype=None)
    assert matrix["id"].tolist() == [9007199254740993, 9007199254740994, 7]


def test_a_late_word_among_ids_keeps_them_all_as_text(read):
    matrix = read(",a\n" + "".join(f"{row},1\n" for row in range(200_000)) + "x,1\n")
    assert matrix.index[[0, 199_999, -1]].tolist() == ["0", "199999", "x"]


def test_a_row_with_gaps_is_no_title(read):
    for text in ("x,1,\ny,2,3\n", "k,a,b\nx,1,\nk,a,b\ny,2,3\n"):
        assert_array_equal(read(text)[:], [[1, NAN], [2, 3]])


def test_a_shape_that_leaves_out_an_empty_column(read):
    assert_array_equal(read("2\t1\nk\tt\ta\nx\tna\t1\ny\tna\t2\n")[:], [[NAN, 1], [NAN, 2]])


def test_whole_numbers_at_the_end_do_not_choose_the_decimal_comma(read):
    assert read("the .1 .2\n, .3 .4\n1990 3 4\n", index_col=0)[:].tolist() == [[0.1, 0.2], [0.3, 0.4], [3, 4]]


def test_a_lone_number_at_the_end_does_not_make_one_column(read):
    matrix = read("The second run, as of the last day of May\n1.5\t2.5\t\n3\t4\t\n\t5\t\n")
    assert_array_equal(matrix[:], [[1.5, 2.5], [3, 4], [NAN, 5]])


def test_a_header_alone_gives_no_rows(read):
    for text in ("a,b\n", "a;b", "a b\n", "a\tb\r\n\r\n"):
        matrix = read(text)
        assert (matrix.shape, matrix.columns) == ((0, 2), ("a", "b"))


def test_a_long_preamble(read):
    assert read("# nothing to see here\n" * 20_000 + CLEAN)[:].tolist() == ROWS


@pytest.mark.parametrize(
    ("text", "line", "column", "message"),
    [
        ("", None, None, "empty"),
        ("# a b\n", None, None, "only comments"),
        ("a,b\n1,2\n3,4x\n5,6\n", 3, 2, r"\('b'\): '4x' is not a number.*na_values"),
        ("1,4x\n3,4\n5,6\n", 1, 2, "'4x'.*header"),
        ("a,b\nm,s\n1,2\n", 2, 1, "'m'.*skiprows"),
        ("a,b\n---,---\n1,2\n", 2, 1, "na_values"),
        ("a,b\n(-1.5),(-2)\n1,2\n", 2, 1, "negative"),
        ("a\n1,5\n2,5\n", 1, None, "decimal=','"),
        ("a,b,c\n1,2,3\n4,5", 3, 3, "2 fields.*not 3.*'5'.*cut off"),
        ("a,b,c\n1,2\n3,4\n", 2, 3, "2 fields"),
        ("1,2\n3,4,5\n6,7,8\n", 1, 3, "2 fields"),
        ("a,b\n1,2\n3,4,5\n6,7,8\n", 3, 3, "3 fields.*'5'"),
        ("a,b\n1,2\n3,4,\n5,6\n", 3, 3, "3 fields"),
        ("a,b\n1,2,\n3,\n5,6,\n", 3, 2, "2 fields"),
        ("a,b\n1,2\n" + "3," * 500 + "3\n", 3, 3, "501 fields"),
        ("a,b\n1,5,2,5\n3,5,4,5\n", 2, 3, "4 fields"),
        ("5 2\nx 1 2\ny 3 4\n", 1, None, "gives 5 rows, but 2 follow"),
        ("a,b\n1,2,3\n4,5,6\n", 1, None, "index_col"),
        ("a;b\n1,234;5\n2,500;6\n", 2, 1, "decimal.*thousands"),
        ("1;x,2\n3;y,4\n", None, None, "commas.*semicolons.*sep"),
        ("a,b\n1,-\n2,-\n3,4\n", 2, 2, "na_values"),
        ("a,b\n1,***\n2,***\n3,4\n", 2, 2, "na_values"),
        ("a,b\n1,<LOD\n2,<LOD\n3,4\n", 2, 2, "na_values"),
        ("a,b\n1,absent\n2,absent\n3,4\n", 2, 2, "na_values"),
        ('a,b\n1,"1,234"\n', 2, 2, "thousands=','"),
        ("a,b\n1,12\n2,13\n3,14%\n", 4, 2, "percentage"),
        ("a,b\n1,2\n#DIV/0!,3\n", 3, 1, "spreadsheet"),
        ("a,b\n1,2\n#N/A,3,4\n", 3, 3, "3 fields"),
        ("a,b\n1,2\n3,4\n5\x009,6\n", 4, 1, "NUL"),
        ('a,"b,c\n1,2,3\n4,5,6\n', 1, 2, "quote in the header is not closed"),
        ('a,t\n1,x\n2,"y\n3,z\n4,"w" v\n', 3, 2, "quote.*not closed"),
        ('a,t,b\n1,"x\ny",2\n3,z,?!\n5,w,6\n', 4, 3, "not a number"),
        ("a\n" + "".join(f"k{row}\n" for row in range(100)), 2, None, "no column of numbers.*categorical"),
        (b"caf\xe9,b\n1,2\n", 1, None, "encoding"),
        ("a,b\n1,2\n".encode("utf-16"), None, None, "utf-16"),
        (b"k,a\n" + b"x,1\n" * 50_000 + b"\xe9,2\n", 50_002, 1, "encoding"),
        (b"%PDF-1.4\n1 2\n", None, None, "PDF"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1", None, None, "Excel"),
        ("a,b\n1,2\n3,\x1b[2J\n5,6\n", 3, 2, r"'\\x1b\[2J'"),
    ],
    ids=lambda value: ascii(value)[:40],
)
def test_refusals_name_the_place_and_the_cause(read, tmp_path, text, line, column, message):
    with pytest.raises(mm.ParseError, match=message) as caught:
        read(text)
    assert (caught.value.path, caught.value.line, caught.value.column) == (
        str(tmp_path / "table.csv"),
        line,
        column,
    )
    assert [path.name for path in tmp_path.iterdir()] == ["table.csv"]


@pytest.mark.parametrize(
    ("text", "dtype", "message"),
    [
        ("a,b\n1,2\n3,2.5\n", "int32", "'2.5' is not a whole number.*float"),
        ("a,b\n1,2\n3,256\n", "uint8", r"'256' is outside uint8 \(0 to 255\).*wider"),
        ("a,b\n1,2\n3,1e39\n", "float32", "outside float32"),
        ("a,b\n1,2\n3,NA\n", "int64", "missing value.*float"),
        ("a,b\n1,2\n,\n3,4\n", "int64", "missing value"),
    ],
)
def test_values_that_the_dtype_cannot_hold(read, text, dtype, message):
    with pytest.raises(mm.ParseError, match=f"line 3.*{message}"):
        read(text, dtype=dtype)


def test_rounded_ids_give_one_warning(read):
    matrix = read("id,x,ts\n" + "16777217,0.1,1700000001\n" * 100_000, dtype="float32")
    assert re.fullmatch("float32 cannot hold .* 'id', 'ts' .*float64.*side_columns", matrix.warned)
