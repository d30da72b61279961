"""A table of text that a release opened in place and pickled keeps the rows that it had."""

import os
import pickle
import shutil
from pathlib import Path

import pytest

from tests.compat.pickled import PLACEHOLDERS, relocated

FIXTURES = Path(__file__).parents[1] / "fixtures" / "text"


@pytest.mark.parametrize(("name", "values"), [("blank_line.csv", [1, 3]), ("totals.csv", [1, 2, 3])])
def test_a_pickle_keeps_its_rows(in_a_folder, name, values):
    status = os.stat(shutil.copy(FIXTURES / name, name))
    data = (FIXTURES / f"{name}.pickle").read_bytes()
    loaded = pickle.loads(relocated(data, PLACEHOLDERS, [os.getcwd(), status.st_ino, status.st_mtime_ns]))
    for matrix in (loaded, pickle.loads(pickle.dumps(loaded))):
        assert matrix[:][:, 0].tolist() == values
