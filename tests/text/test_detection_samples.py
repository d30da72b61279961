"""The samples that the detection rules are shown on are true."""

import pytest

from mmapmatrix._text import errors


@pytest.mark.parametrize("rule", errors.AMOUNTS + errors.DAMAGED + errors.OTHERS, ids=lambda rule: rule[0])
def test_a_lookalike_s_sample_meets_its_own_rule_first(rule):
    assert errors.cause(rule[0]) == rule[2]
    assert errors.is_amount(rule[0]) == (rule in errors.AMOUNTS)


@pytest.mark.parametrize(
    ("text", "columns", "rows", "warning"),
    [
        (
            "Survey of 2020\ntime,speed,mass\n[s],[m/s],[kg]\n1,2.5,70",
            "time speed mass",
            1,
            "above the table",
        ),
        ("2 3\n1 2 3\n4 5 6", "0 1 2", 2, "above the table"),
        ("Sales, by region\nnorth,south\n1,2", "north south", 1, "above the table"),
        ("# x y\n1 2", "x y", 1, ""),
        (",10,20\na,1,2", "10 20", 1, "as the column names"),
        ('"10","20"\n1,2', "10 20", 1, "as the column names"),
        ("0,1,2\n0.5,1.5,2.5", "0 1 2", 1, "as the column names"),
        ("land,1960,1961,1962\nChad,3,4,5", "1960 1961 1962", 1, "as the column names"),
        ("0,1,2\n4,5,6", "0 1 2", 2, "as a row"),
        ("1,2,3,4,5,6\n9,2,7,1,8,3", "0 1 2 3 4 5", 2, "as a row"),
        ("1,5;2,5", "0 1", 1, ""),
        ("1,5", "0 1", 1, ""),
        ("$5,$6", "0 1", 1, ""),
        ("1.234.567,8", "0 1", 1, ""),
        ("id,pixels\n7,0 0 255 9", "id pixels.0 pixels.1 pixels.2 pixels.3", 1, ""),
        ("'1','5'", "0 1", 1, ""),
        ("a,b,\n1,2,", "a b", 1, ""),
        ("a,b\nx,1,2", "a b", 1, ""),
        (",a,b\n0,1,2", "a b", 1, ""),
    ],
)
def test_a_rule_s_sample_is_read_as_it_says(read, text, columns, rows, warning):
    matrix = read(text)
    assert (matrix.columns, len(matrix)) == (tuple(columns.split()), rows)
    assert warning in matrix.warned if warning else not matrix.warned
