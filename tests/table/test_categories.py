"""Faults in categories are found in the order of the rows."""

import pytest

import mmapmatrix as mm


def test_the_first_row_that_can_have_no_code_is_named(tmp_path):
    rows = [f"a{max(row - 5, 0)},b{row}\n" for row in range(140)]
    (tmp_path / "in.csv").write_text("a,b\n" + "".join(rows))
    with pytest.raises(mm.ParseError, match=r"line 130, column 2 \('b'\)"):
        mm.convert(tmp_path / "in.csv", tmp_path / "out.npy", categorical=["a", "b"], dtype="int8")


def test_a_category_that_is_not_utf8_is_refused_at_its_line(tmp_path):
    (tmp_path / "in.csv").write_bytes(b"x,town\n" + "1,Köln\n".encode() * 30_000 + b"2,K\xf6ln\n")
    with pytest.raises(mm.ParseError, match=r"line 30002, column 2 .* is not UTF-8"):
        mm.convert(tmp_path / "in.csv", tmp_path / "out.npy", categorical="town")
