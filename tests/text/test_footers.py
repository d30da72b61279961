"""What stands below a table: closing lines, `skipfooter`, and other tables."""

import gzip
import tracemalloc

import pytest

import mmapmatrix as mm

TABLE = "k,a,b\nx,1,2\ny,3,4\n"
ROWS = [[1, 2], [3, 4]]


@pytest.mark.parametrize(
    "footer",
    [
        "!table_end",
        "Source: the census of 2020\n",
        "\n-----\n(2 rows)\n\n# made by hand\n",
        "Notes: a, b, c, d\r\n",
    ],
)
def test_closing_lines_are_skipped_however_far_down(read, footer):
    for copies in (1, 30_000):
        matrix = read(TABLE + "z,5,6\n" * copies + footer)
        assert (len(matrix), matrix[-1, -2:].tolist()) == (2 + copies, [5, 6])
        assert not matrix.warned


@pytest.mark.parametrize(
    "rest",
    [
        "z",
        "z,NA\n",
        "z,a b,c d\n",
        "z,x,x\n",
        "a label of many words,lost,late\n",
        "z,$5\n",
        "2024-01-03\n",
        "a note\nz,5,6\n",
        "mean,2,3,4\nThe end\n",
    ],
)
def test_a_cut_off_row_and_a_note_between_rows_stay_errors(read, rest):
    with pytest.raises(mm.ParseError, match="line 4"):
        read(TABLE + rest)


@pytest.mark.parametrize(
    "text",
    [
        "a,b\n1,2\n3,4\npending,failed\n",
        "a,b\n1,2\n3,4\npending,\n",
        "a\n1\n3\npending\n",
        "a b c\n1 2 3\n4 5 7\nx y z\n",
    ],
)
def test_a_last_row_of_words_is_no_footer(read, text):
    with pytest.raises(mm.ParseError, match="line 4.*skipfooter=1"):
        read(text)


@pytest.mark.parametrize("note", ["Source: a survey,", "Made by the lab, in May", "End of report,", "(2 rows)"])
def test_prose_of_the_table_s_width_is_a_footer(read, note):
    assert read(f"a,b\n1,2\n3,4\n{note}\n")[:].tolist() == ROWS


@pytest.mark.slow
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_the_end_is_found_wherever_the_text_is_cut(read, configure, end):
    configure(text_piece_bytes_a_column=0)
    notes, text = f"Made here{end}{end}by us{end}", TABLE.replace("\n", end)
    for size in range(1, 40, 3):
        configure(text_piece_bytes=size)
        matrix = read(text + notes)
        assert matrix[:].tolist() == ROWS
        assert read(f"{text}{notes}z,5,6", skipfooter=4)[:].tolist() == ROWS
        with pytest.raises(mm.ParseError, match="line 4"):
            read(f"{text}{notes}z,5,6{end}")


def test_the_last_line_of_a_quoted_field_is_no_note(read):
    assert len(read('a,t\n1,x\n2,"one\ntwo\nthree"\n')) == 2


def test_a_long_footer_has_no_say_in_the_dialect(read):
    assert read(TABLE + "1;2;3;4\n" * 40_000, skipfooter=40_000)[:].tolist() == ROWS


def test_skipfooter_streams(read):
    text = gzip.compress(b"a,b\n" + (b"1," + b" " * 500 + b"2\n") * 130_000 + b"sum,7\n", 1)
    tracemalloc.start()
    try:
        assert len(read(text, "table.csv.gz", skipfooter=1, threads=1, dtype="int8")) == 130_000
        assert tracemalloc.get_traced_memory()[1] < 40e6  # of 65 MB
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("rows", [2, 40_000])
@pytest.mark.parametrize("second", ["t,u,v\n7,8,9\n7,8,9\n", "\nt,u\n7,8\n7,8\n"])
def test_two_tables_are_told_apart(read, rows, second):
    text = "Title\na,b\n" + "1,2\n" * rows + second
    start = text.count("\n") - 3
    with pytest.raises(mm.ParseError, match=f"2 tables.*skiprows=1, nrows={rows};.*skiprows={start}") as caught:
        read(text)
    assert "on_bad_lines" not in str(caught.value)
    assert read(text, skiprows=1, nrows=rows).shape == (rows, 2)
    assert read(text, skiprows=start, nrows=2)[:, :2].tolist() == [[7, 8]] * 2


def test_a_table_is_not_skipped_as_titles(read):
    with pytest.raises(mm.ParseError, match="2 tables.*skiprows=0, nrows=2;.*skiprows=3"):
        read("a,b\n1,2\n3,4\nx;y\n" + "5;6\n" * 20)
    with pytest.raises(mm.ParseError, match="2 tables.*skiprows=0, nrows=2;.*skiprows=3"):
        read("k,a\nx,1\ny,2\nt,u,v,w\n" + "5,6,7,8\n" * 20)


def test_nrows_does_not_choose_the_table(read):
    text = "Run of v2\nset a b c\nfix 1 all up 2\nfix 2 all up 3\nT P\n1 2\n3 4\n5 6\n7 8\n"
    for nrows in (1, 2, 3):
        assert read(text, nrows=nrows)[:].tolist() == read(text)[:nrows].tolist()
