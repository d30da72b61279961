"""`mmapmatrix convert`."""

import contextlib
import dataclasses
import inspect
import os
import pty
import re
import subprocess
import sys
import termios

import numpy as np
import pytest

import mmapmatrix as mm
from mmapmatrix._table.options import ReadOptions

COMMAND = [sys.executable, "-m", "mmapmatrix", "convert"]


@pytest.fixture(autouse=True)
def source(in_a_folder, tmp_path):
    (tmp_path / "in.csv").write_text("a,b\n1,2.5\n3,4\n")
    return tmp_path / "in.csv"


def test_it_ends_with_one_line(cli):
    status, out, err = cli("convert", "in.csv", "-o", "out.npy", "--dtype", "float64")
    assert (status, err) == (0, "")
    assert re.fullmatch(r"out\.npy: 2 × 2 float64, 160 \w+, [\d.]+ s \(.*commas?, header on line 1\)\n", out)


def test_every_argument_has_a_flag(cli):
    names = {
        *inspect.signature(mm.convert).parameters,
        *(field.name for field in dataclasses.fields(ReadOptions)),
    }
    flags = set(re.findall(r"--([a-z-]+)", cli("convert", "--help")[1]))
    assert {name for name in names if name.replace("_", "-") not in flags} == {
        "source",
        "client",
        "read_options",
    }


def test_flags_reach_the_reader(cli, source):
    source.write_text("junk\nk;x;town;y\nr1;1.000,5;Bonn;-200\nr2;2;Ulm;7\nr3;9;Ulm;9\n")
    flags = "--skiprows 1 --sep ; --thousands . --categorical town --na-values -200 --nrows 2 --index-col k"
    assert cli("convert", "in.csv", "-o", "out.h5", "--compression", "gzip", *flags.split())[0] == 0
    matrix = mm.open("out.h5")
    np.testing.assert_array_equal(matrix, [[1000.5, 0, np.nan], [2, 1, 7]])
    assert (list(matrix.index), matrix.categories["town"]) == (["r1", "r2"], ("Bonn", "Ulm"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("in.csv -o out.npy --dtype int8", r"in\.csv.*line 2.*'b'.*'2\.5'"),
        ("absent.csv -o out.npy", "absent.csv"),
        ("in.csv -o absent/out.npy", "absent"),
        ("in.csv -o out.npy --usecols bb", "'b'"),
        ("in.csv -o out.npy --header x", "--header takes"),
    ],
)
def test_an_error_is_one_line(cli, arguments, message):
    status, out, err = cli("convert", *arguments.split())
    assert (status, out, err.count("\n")) == (1, "", 1)
    assert re.search(message, err)
    assert os.listdir() == ["in.csv"]


def test_a_warning_is_one_line_and_text_stays_text(cli, source):
    source.write_text("\x1b[2Jid,b\n16777217,1\n16777219,2\n")
    status, _, err = cli("convert", "in.csv", "-o", "out.npy", "--dtype", "float32")
    assert (status, err.count("\n"), "\x1b" in err) == (0, 1, False)
    assert re.match(r"warning: .*id.*float64", err)


def test_standard_input_and_no_bar_in_a_pipe():
    text = "x,y\n" + "1,2\n" * 600_000
    done = subprocess.run([*COMMAND, "-", "-o", "out.npy"], input=text, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert mm.open("out.npy").stats.count.tolist() == [600_000] * 2


@pytest.mark.slow
def test_a_terminal_gets_a_bar():
    terminal, its_end = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 100))
    slow = "import time\ndef slow(rows):\n    time.sleep(0.8)\n    return rows\n"
    with open("waiting.py", "w") as file:
        file.write(slow)
    subprocess.run([*COMMAND, "in.csv", "-o", "out.npy", "--transform", "waiting:slow"], stderr=its_end, check=True)
    os.close(its_end)
    shown = b""
    with contextlib.suppress(OSError):  # how a closed terminal ends
        while more := os.read(terminal, 4096):
            shown += more
    os.close(terminal)
    assert re.search(r"100%.*<00:00, *[\d.]+\w*B/s", shown.decode())


def test_a_malformed_scheduler_address_is_one_line(cli):
    status, _, err = cli("convert", "in.csv", "-o", "parts/", "--scheduler", "127.0.0.1:port")
    assert (status, err.count("\n")) == (1, 1)
    assert "no Dask scheduler to reach at 127.0.0.1:port" in err


def test_a_terminal_without_the_times_sign_still_gets_its_line(monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    done = subprocess.run([*COMMAND, "in.csv", "-o", "out.npy"], capture_output=True, text=True)
    assert (done.returncode, done.stdout[:8]) == (0, "out.npy:")
