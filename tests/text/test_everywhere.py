"""The further options give the same matrix on a cluster, in place, and after an interrupted run."""

import warnings

import pytest
from numpy.testing import assert_array_equal

import mmapmatrix as mm
from tests.convert.stopping import after_block, going_on, press_ctrl_c

HEAD = "!note\nid::y::v::gain::junk\n::::::m/s::kg\n"
OPTIONS = {
    "expand": ["v"],
    "categorical": {"y": ["1", "0", "2"]},
    "na_values": {"gain": [-1]},
    "usecols": lambda name: name != "junk",
    "skipfooter": 1,
}


@pytest.fixture
def paths(tmp_path):
    paths = [tmp_path / f"{part}.csv" for part in range(2)]
    for part, path in enumerate(paths):
        rows = "".join(f'r{part}_{row}::{row % 3}::"[{row}, -1]"::{row % 4 - 1}::7\n' for row in range(300))
        path.write_text(f"{HEAD}{rows}Made by us\nsum::1\n")
    return paths


def seen(make, *arguments, **options):
    with warnings.catch_warnings(record=True, action="always") as caught:
        matrix = make(*arguments, **OPTIONS, **options)
    warned = sorted(str(it.message) for it in caught if it.category is mm.MatrixWarning)
    return matrix[:].tobytes(), matrix.columns, list(matrix.index), dict(matrix.categories), warned


def test_an_interrupted_run_goes_on(paths, tmp_path, monkeypatch, small_steps):
    *unbroken, warned = seen(mm.convert, paths, tmp_path / "whole.npy")
    with after_block(5, press_ctrl_c), pytest.raises(KeyboardInterrupt):
        seen(mm.convert, paths, tmp_path / "out.npy")
    with going_on():
        *resumed, more_warnings = seen(mm.convert, paths, tmp_path / "out.npy")
    assert resumed == unbroken
    assert set(more_warnings) <= set(warned)


def test_a_cluster_and_opening_in_place_agree_with_converting(paths, tmp_path, client):
    converted = seen(mm.convert, paths, tmp_path / "out.npy")
    assert_array_equal(mm.open(tmp_path / "out.npy")[:2], [[1, 0, -1, float("nan")], [0, 1, -1, 0]])
    assert seen(mm.open, paths) == converted
    assert seen(mm.convert, paths, tmp_path / "parts", client=client) == converted
    with pytest.raises(mm.ParseError, match="pass skipfooter=2"), warnings.catch_warnings(action="ignore"):
        mm.convert(paths, tmp_path / "other", client=client, **OPTIONS | {"skipfooter": 0})
