"""Vectors in a cell."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import mmapmatrix as mm

NAN = float("nan")
SPELLINGS = [
    '"[{}, {}, {}]"',
    '"[ {}  {}\r\n {} ]"',
    '"{{{},{},{}}}"',
    "({} {} {})",
    "[{}, {}, {}]",
    "{} {} {}",
    "{}|{}|{}",
    "{};{};{}",
    '"array([{}, {}, {}], dtype=float32)"',
    '"[np.float32({}), np.float32({}), np.float32({})]"',
]


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_vector_becomes_columns_in_its_place(read, spelling, kernel):
    first, second = spelling.format(0.5, -2, "1e-3"), spelling.format(7, 0.25, 1.5)
    matrix = read(f"a,v,b\n1,{first},2\n3,{second},4\n5,,6\n", expand="v")
    assert (matrix.columns, matrix.warned) == (("a", "v.0", "v.1", "v.2", "b"), "")
    assert_array_equal(matrix[:], [[1, 0.5, -2, 0.001, 2], [3, 7, 0.25, 1.5, 4], [5, NAN, NAN, NAN, 6]])
    alone = read(f"word,v\naa,{first}\nbb,{second}\n")
    assert (alone[:].tolist(), list(alone.index)) == ([[0.5, -2, 0.001], [7, 0.25, 1.5]], ["aa", "bb"])


@pytest.mark.parametrize("write", [lambda row: str(row.tolist()), lambda row: np.array2string(row, precision=25)])
def test_long_vectors_are_exact_however_the_text_is_cut(read, configure, write, kernel):
    configure(text_piece_bytes=5000, text_piece_bytes_a_column=0)
    values = np.random.default_rng(0).normal(size=(40, 131))
    text = "id,v\n" + "".join(f'{at},"{write(row)}"\n' for at, row in enumerate(values))
    assert_array_equal(read(text, expand=["v"], index_col="id", threads=3)[:], values)


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        ("[1.5, 2, 3]\n[4, 5, 6]\n", [[1.5, 2, 3], [4, 5, 6]]),
        ("[[1 2 3]\n [4 5 6]]\n", [[1, 2, 3], [4, 5, 6]]),
        ("# t U\n0.1 (1 2 3)\n0.2 (4 5 6)\n", [[0.1, 1, 2, 3], [0.2, 4, 5, 6]]),
        ("id,v\n1,2|3\n4,5|6\n", [[1, 2, 3], [4, 5, 6]]),
        ('v,text\n"[1, 2]",aa\n"[3, 4]",bb\n', [[1, 2, 0], [3, 4, 1]]),
    ],
)
def test_no_option_is_needed_where_there_is_no_other_reading(read, text, rows):
    assert read(text)[:].tolist() == rows


@pytest.mark.parametrize("text", ['y,v\n1,"[1, 2]"\n2,"[3, 4]"\n', 'v,y\n"[1, 2]",1\n"[3, 4]",2\n'])
def test_beside_numbers_a_vector_is_expanded_unless_it_is_wanted_as_text(read, text):
    matrix = read(text)
    assert (matrix["v.1"].tolist(), matrix.shape, matrix.warned) == ([2, 4], (2, 3), "")
    assert list(read(text, side_columns="v")["v"]) == ["[1, 2]", "[3, 4]"]


def test_names_above_rows_in_brackets_are_not_matched_with_pieces_of_them(read):
    with pytest.raises(mm.ParseError, match="line 2.*is a title, pass skiprows=1\\b"):
        read("a,b,c\n[1,2,3]\n[4,5,6]\n")
    assert read("a,b,c\n[1,2,3]\n[4,5,6]\n", skiprows=1)[:].tolist() == [[1, 2, 3], [4, 5, 6]]


@pytest.mark.parametrize("first", ["[ 1e-05 -2.]", "[nan, 2]", "(inf 2)"])
def test_a_first_vector_is_not_taken_for_units(read, first):
    assert read(f'v\n"{first}"\n"[3, 4]"\n').shape == (2, 2)


def test_nrows_does_not_cut_a_vector_of_several_lines(read):
    assert read('t,v\n"x, y","[1.5  2.\n  3.]"\nz,"[4 5\n 6]"\n', nrows=1)[:].tolist() == [[1.5, 2, 3]]


def test_lists_of_any_length_are_text(read):
    matrix = read('y,tags\n1,"[1, 2]"\n2,"[3]"\n3,"[4, 5, 6]"\n')
    assert matrix.categories == {"tags": ("[1, 2]", "[3]", "[4, 5, 6]")}


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        ("[5, 6]", "length 2, but .* have 3"),
        ("[]", "length 0"),
        ("[" + "1, " * 200 + "1]", "length 201"),
        ("[5 ... 6]", "abridged"),
        ("[5, 6, ..., 7, 8]", "abridged"),
        ("[5, x, 6]", "'x' is not a number"),
        ("[5, 6, 7", "not a number"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_vector_is_an_error_at_its_line(read, cell, message, kernel):
    with pytest.raises(mm.ParseError, match=rf"line 5, column 2 \('v'\).*{message}"):
        read(f'id,v\n1,"[1 2\n 3]"\n2,"[1, 2, 3]"\n3,"{cell}"\n4,"[1, 2, 3]"\n', expand="v")


def test_other_options_meet_the_elements(read):
    text = 'v,kind,y\n"{1,NULL,-1}",a,-1\n"{4,5,6}",b,8\n'
    train = read(text, expand="v", categorical={1: ["b", "a"]}, exclude="v.0", na_values={"v": -1})
    assert train.columns == ("v.1", "v.2", "kind", "y")
    assert_array_equal(train[:], [[NAN, NAN, 1, -1], [5, 6, 0, 8]])
    assert read('y,kind,v\n3,a,"[7, 8, 9]"\n', like=train)[:].tolist() == [[8, 9, 1, 3]]
    assert read(text, usecols=["v"]).columns == ("v.0", "v.1", "v.2")


@pytest.mark.parametrize(
    ("text", "message"),
    [("a,v\n1,2\n", "'v' holds no vectors"), ("v.0,v\n1,1 2\n", "there is a column 'v.0'")],
)
def test_what_cannot_be_expanded_is_refused(read, text, message):
    with pytest.raises(mm.ParseError, match=message):
        read(text, expand="v")
