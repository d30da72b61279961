import json
import os
import subprocess
import sys

import numpy as np
import pytest

import mmapmatrix as mm
from tests.matrices import write_matrix


@pytest.fixture
def path(tmp_path):
    values = np.column_stack([np.arange(30) / 3, np.full(30, np.nan), np.arange(30) % 2])
    labels = [f"row {row}" for row in range(30)]
    write_matrix(tmp_path / "m.npy", values, ["x", "gap\x1b", "pet"], index=labels, categories={"pet": ("cat", "dog")})
    return tmp_path / "m.npy"


def test_info_is_the_repr(cli, path):
    assert cli("info", path) == (0, f"{mm.open(path)!r}\n", "")


def test_info_as_json(cli, path):
    status, out, _ = cli("info", path, "--json")
    info = json.loads(out, parse_constant=pytest.fail)
    assert (status, info["shape"], info["dtype"], info["columns"]) == (
        0,
        [30, 3],
        "float64",
        ["x", "gap\x1b", "pet"],
    )
    assert info["files"] == [{"path": str(path), "bytes": path.stat().st_size}]
    assert (info["index"]["dtype"], info["categories"]) == ("text", {"pet": ["cat", "dog"]})
    assert (info["stats"]["max"], info["stats"]["missing"]) == ([29 / 3, None, 1], [0, 30, 0])


def test_json_has_no_statistics_that_would_take_a_pass(cli, tmp_path):
    np.savez(tmp_path / "other.npz", a=np.ones((2, 3)), b=np.ones((4, 5)))
    info = json.loads(cli("info", "--json", "--key", "b", tmp_path / "other.npz")[1])
    assert (info["shape"], info["stats"], info["index"]) == ([4, 5], None, None)


def test_info_loads_nothing_heavy_and_suits_an_ascii_terminal(path):
    command = [sys.executable, "-X", "importtime", "-m", "mmapmatrix", "info", path]
    done = subprocess.run(command, capture_output=True, check=True, env=os.environ | {"PYTHONIOENCODING": "ascii"})
    loaded = {line.split()[-1] for line in done.stderr.decode().splitlines()}
    assert "numpy" in loaded
    assert not loaded & {"pandas", "matplotlib", "torch", "tqdm", "rich"}
    assert done.stdout.startswith(b"Matrix: 30 rows ? 3 columns")


def test_head_is_exact(cli, path):
    assert cli("head", path, "-n", 2)[1].splitlines() == [
        r"                        x  gap\x1b  pet",
        r"row 0                   0      NaN  cat",
        r"row 1  0.3333333333333333      NaN  dog",
    ]
    assert [len(cli("head", path, *more)[1].splitlines()) for more in ([], ["-n", 0], ["-n", 99])] == [
        11,
        1,
        31,
    ]


def test_head_reads_only_the_start_of_a_table_of_text(cli, tmp_path):
    (path := tmp_path / "x.csv").write_text("x,y\n" + "1,2.5\n" * 300_000 + "1,2,3,4\n1,2\n")
    assert cli("info", path)[0] == 1
    status, out, _ = cli("head", path, "-n", 2)
    assert (status, out.split()) == (0, ["x", "y", "0", "1", "2.5", "1", "1", "2.5"])
    assert len(cli("head", path, "-n", 10_001)[1].splitlines()) == 10_002


def test_a_pipe_gets_every_column(cli, tmp_path):
    write_matrix(tmp_path / "wide.npy", np.arange(500)[np.newaxis])
    assert cli("head", tmp_path / "wide.npy")[1].splitlines()[1].split() == ["0", *map(str, range(500))]


@pytest.mark.parametrize("command", ["info", "head"])
def test_a_missing_file_is_one_line(cli, tmp_path, command):
    status, out, error = cli(command, tmp_path / "absent.npy")
    assert (status, out, error.count("\n")) == (1, "", 1)
    assert "absent.npy" in error
