"""Another build of the parser against the cases of `make_cases.py`, in the file that the variable CASES names."""

import os
import pickle
from pathlib import Path

import numpy as np
import pytest

from mmapmatrix._native import kernels
from tests.native.test_numbers import parse

FLOATS, TABLES = pickle.loads(Path(os.environ["CASES"]).read_bytes())


@pytest.mark.parametrize("name", FLOATS)
def test_each_string_gives_its_bits(name, kernel):
    texts, expected = FLOATS[name]
    fits, bits = np.isfinite(expected), f"u{expected.itemsize}"
    values, report = parse(texts[fits], expected.dtype)
    assert report.bad_row is None, report.bad_row.text
    assert texts[fits][values[: fits.sum()].view(bits) != expected[fits].view(bits)].tolist() == []

    step = 1 if name.startswith("published") else 25  # each takes a call of its own
    for text in texts[~fits][::step]:
        assert parse(["1"] * 7 + [text], expected.dtype, 8)[1].bad_row.fault == kernels.Fault.OUT_OF_RANGE, text


def test_tables_are_read_as_by_the_usual_build(kernel):
    for table, block, outcomes in TABLES:
        for request, expected in outcomes.items():
            assert table.outcome(block, kernel, *request) == expected, (table, request)
