"""Codes of categories, and their faults, which are found in the order of the rows."""

import numpy as np
import pytest

import mmapmatrix as mm
from mmapmatrix._table.categories import CategoryCoder, Words


def test_the_first_row_that_can_have_no_code_is_named(tmp_path):
    rows = [f"a{max(row - 5, 0)},b{row}\n" for row in range(140)]
    (tmp_path / "in.csv").write_text("a,b\n" + "".join(rows))
    with pytest.raises(mm.ParseError, match=r"line 130, column 2 \('b'\)"):
        mm.convert(tmp_path / "in.csv", tmp_path / "out.npy", categorical=["a", "b"], dtype="int8")


def test_a_category_that_is_not_utf8_is_refused_at_its_line(tmp_path):
    (tmp_path / "in.csv").write_bytes(b"x,town\n" + "1,Köln\n".encode() * 30_000 + b"2,K\xf6ln\n")
    with pytest.raises(mm.ParseError, match=r"line 30002, column 2 .* is not UTF-8"):
        mm.convert(tmp_path / "in.csv", tmp_path / "out.npy", categorical="town")


def test_any_text_keeps_its_code_and_its_spelling():
    texts = ["", "é", "\udcc3\udca9", "\ud800", "a\0b", "a", "long " * 9, "long " * 9 + "."]
    coder, values = CategoryCoder(["c"], {"c": ()}, np.dtype("f4"), is_fixed=False), np.empty((8, 1), "f4")
    for order in (texts, texts[::-1]):
        coder.encode({0: Words(order, np.arange(8))}, values)
        assert [texts[int(code)] for code in values[:, 0]] == order
    assert coder.categories() == {"c": tuple(texts)}


def test_a_text_that_was_added_after_it_was_looked_up_gets_no_second_code():
    coder, values = (
        CategoryCoder(["c"], {"c": ("old",)}, np.dtype("f4"), is_fixed=False),
        np.empty((3, 1), "f4"),
    )
    first, second = (coder.look_up({0: Words(texts, np.arange(3))}) for texts in (["a", "old", "b"], ["c", "b", "a"]))
    coder.assign(first)
    coder.assign(second).write(values)
    assert (values[:, 0].tolist(), coder.categories()["c"]) == ([3, 2, 1], ("old", "a", "b", "c"))
