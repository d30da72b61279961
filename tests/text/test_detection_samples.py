"""The samples that the detection rules are shown on are true."""

import pytest

from mmapmatrix._text import errors


@pytest.mark.parametrize("rule", errors.AMOUNTS + errors.DAMAGED + errors.OTHERS, ids=lambda rule: rule[0])
def test_a_lookalike_s_sample_meets_its_own_rule_first(rule):
    assert errors.cause(rule[0]) == rule[2]
    assert errors.is_amount(rule[0]) == (rule in errors.AMOUNTS)


@pytest.mark.parametrize(
    ("text", "columns", "rows"),
    [
        ("Survey of 2020\ntime,speed,mass\n[s],[m/s],[kg]\n1,2.5,70", "time speed mass", 1),
        ("2 3\n1 2 3\n4 5 6", "0 1 2", 2),
        ("Sales, by region\nnorth,south\n1,2", "north south", 1),
        ("# x y\n1 2", "x y", 1),
        (",10,20\na,1,2", "10 20", 1),
        ('"10","20"\n1,2', "10 20", 1),
        ("0,1,2\n0.5,1.5,2.5", "0 1 2", 1),
        ("land,1960,1961,1962\nChad,3,4,5", "1960 1961 1962", 1),
        ("1,5;2,5", "0 1", 1),
        ("1,5", "0 1", 1),
        ("$5,$6", "0 1", 1),
        ("1.234.567,8", "0 1", 1),
        ("id,pixels\n7,0 0 255 9", "id pixels.0 pixels.1 pixels.2 pixels.3", 1),
        ("'1','5'", "0 1", 1),
        ("a,b,\n1,2,", "a b", 1),
        ("a,b\nx,1,2", "a b", 1),
        (",a,b\n0,1,2", "a b", 1),
    ],
)
def test_a_rule_s_sample_is_read_as_it_says(read, text, columns, rows):
    matrix = read(text)
    assert (matrix.columns, len(matrix)) == (tuple(columns.split()), rows)
    assert not matrix.warned


@pytest.mark.parametrize("text", ["0,1,2\n4,5,6", "1,2,3,4,5,6\n9,2,7,1,8,3", "81234,2019,1000\n" + "1,7,0.5\n" * 8])
def test_a_sample_of_a_doubt_is_refused(read, text):
    with pytest.raises(ValueError, match="could be the header or a row"):
        read(text)
