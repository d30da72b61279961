"""Seeded tables, written in many ways and cut into blocks at every byte."""

import csv
import io
import random

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import mmapmatrix as mm


def written_table(seed):
    """Text, and the values, names and labels that it stands for."""
    chance = random.Random(seed)
    width, height = chance.choice([2, 3, 5, 30]), chance.choice([4, 9, 40])
    sep = chance.choice([",", ",", ";", "\t", "|", " "])
    formats = [chance.choice(["%.0f", "%.2f", "%r", "%.4e"]) for _ in range(width)]
    cells = [[form % (chance.gauss(0, 1) * 10 ** chance.randint(0, 4)) for form in formats] for _ in range(height)]
    values = np.array(cells, float)
    if sep != "," and chance.random() < 0.3:
        cells = [[cell.replace(".", ",") for cell in row] for row in cells]
    for row in chance.sample(range(1, height), 2):
        column = chance.randrange(width)
        cells[row][column], values[row, column] = (
            chance.choice(["NA", "nan", "?"] + [""] * (sep != " ")),
            np.nan,
        )
    names = [f"{chance.choice(['x', 'größe_', 'T'])}{at}" for at in range(width)] if chance.random() < 0.7 else None
    words = ["the", "o'clock", "ß"] + ["New York", "a,b;c", 'say "hi"', "two\nlines"] * (sep != " ")
    labels = [f"{chance.choice(words)}{row}" for row in range(height)] if chance.random() < 0.4 else None
    rows = [[label, *row] for label, row in zip(labels, cells, strict=True)] if labels else cells
    rows = [[chance.choice(["id"] + [""] * (sep != " "))] * bool(labels) + names, *rows] if names else rows

    quoting = csv.QUOTE_ALL if sep != " " and chance.random() < 0.2 else csv.QUOTE_MINIMAL
    closing = sep * (chance.random() < 0.2)
    lines = chance.choice([[], [], ["Measurements of the second run, as of the last day of May"], ["# a note: 1", ""]])
    for row in rows:
        line = io.StringIO()
        csv.writer(line, delimiter=sep, quoting=quoting).writerow(row)
        lines += [
            line.getvalue().removesuffix("\r\n") + closing,
            *chance.choice([[]] * 8 + [[""], ['# "sic']]),
        ]
    end = chance.choice(["\n", "\r\n", "\r"])
    return chance.choice(["", "\ufeff"]) + end.join(lines) + chance.choice(["", end]), values, names, labels


def assert_reads_back(read, seed):
    text, values, names, labels = written_table(seed)
    matrix = read(text)
    assert_array_equal(matrix[:], values, err_msg=text[:500], strict=True)
    assert names is None or list(matrix.columns) == names, text[:500]
    assert (matrix.index and list(matrix.index)) == labels, text[:500]


@pytest.mark.slow
def test_the_dialect_is_detected(read):
    for seed in range(250):
        assert_reads_back(read, seed)


@pytest.mark.exhaustive
def test_the_dialect_of_many_more_is_detected(read):
    for seed in range(250, 6000):
        assert_reads_back(read, seed)


AWKWARD = (
    'k,a,note,c\r\nx,1.5,"p,\r\n""q""",u\r\n\r\n# "open\r\n,,,\r\n"y\ny",-2e1,5" z,v\rk,a,note,c\n'
    'bad,1\n"z", 0.000001234567890123456789 ,,u\n,,,\n,,,\nw,"4","\n\n",NA\n,,,\r\n'
)


@pytest.mark.slow
def test_blocks_can_be_cut_at_every_byte(read, configure, kernel):
    configure(text_piece_bytes_a_column=0)
    gap = [np.nan, np.nan]
    for size in range(1, len(AWKWARD) + 2):
        configure(text_piece_bytes=size)
        matrix = read(AWKWARD, index_col="k", side_columns="note", on_bad_lines="skip", threads=3)
        assert_array_equal(matrix[:], [[1.5, 0], gap, [-20, 1], [0.000001234567890123456789, 0], gap, gap, [4, 2]])
        assert list(matrix["note"]) == ['p,\r\n"q"', "", '5" z', "", "", "", "\n\n"]
        assert list(matrix.index) == ["x", "", "y\ny", "z", "", "", "w"]
        assert matrix.warned.endswith("table.csv, line 10")


def test_the_first_error_is_reported_whatever_the_threads(read, configure):
    configure(text_piece_bytes=256)
    for line in (40, 1000, 2999):
        rows = ["1,2"] * (line - 1) + ["3,x"] + ["y"] * 500 + ["1,2"] * 3000
        with pytest.raises(mm.ParseError) as caught:
            read("\r\n".join(rows), threads=8)
        assert (caught.value.line, caught.value.column) == (line, 2)


@pytest.mark.parametrize("rows_before", [0, 100_000])
def test_a_line_past_the_limit_is_refused(read, configure, rows_before):
    configure(max_line_bytes=1 << 21)
    with pytest.raises(mm.ParseError, match="limit") as caught:
        read("1,2\n" * rows_before + "7" * (1 << 23))
    assert caught.value.line == rows_before + 1


@pytest.mark.slow
def test_too_many_columns_are_refused(read):
    with pytest.raises(mm.ParseError, match="2,000,000"):
        read("1," * 2_000_000 + "1\n")


def test_an_unclosed_quote_is_refused_without_reading_on(read):
    with pytest.raises(mm.ParseError, match="line 3.*not closed"):
        read('a,t\n1,x\n2,"y\n' + "3,some text\n" * 3_000_000)


def test_lines_longer_than_a_block(read):
    values = np.arange(900_000).reshape(3, -1)
    assert_array_equal(read("".join(",".join(map(str, row)) + "\n" for row in values + 5))[:], values + 5)
