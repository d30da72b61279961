"""A name is resolved once, as the system does: through links, and in the folder where it was given."""

import os
import pickle
import sys
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import mmapmatrix as mm


def save(path, value):
    path, frame = Path(path), pd.DataFrame({"x": np.float32([value])})
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".npy":
        np.save(path, frame.to_numpy())
    else:
        (frame.to_csv if path.suffix == ".csv" else frame.to_parquet)(path, index=False)


def point(link, target):
    os.remove(link)
    os.symlink(target, link)


@pytest.fixture(autouse=True)
def folders(in_a_folder):
    os.makedirs("disk/run")
    os.mkdir("other")
    os.symlink("disk/run", "latest")


@pytest.mark.parametrize("name", ["x.npy", "x.csv"])
def test_the_parent_of_a_link_is_that_of_its_target(name):
    save(name, 1)
    save(f"disk/{name}", 2)
    for source in (f"latest/../{name}", "latest/../x.*"):
        assert pickle.loads(pickle.dumps(mm.open(source)))[:].tolist() == [[2]]
        assert mm.convert(source, "copy.h5", overwrite=True)[:].tolist() == [[2]]


@pytest.mark.parametrize("name", ["out.npy", "out.csv"])
def test_the_result_is_the_file_that_was_written(name):
    save("in.csv", 1)
    save(name, 2)
    assert mm.convert("in.csv", f"latest/../{name}")[:].tolist() == [[1]]
    assert Path("disk", name).exists()


def test_verify_reads_the_file_that_was_named():
    save("in.csv", 1)
    mm.convert("in.csv", "x.npy")
    Path("disk/x.npy").write_bytes(Path("x.npy").read_bytes()[:-1])
    with pytest.raises(mm.FormatError, match="cut off"):
        mm.verify("latest/../x.npy")


@pytest.mark.parametrize("out", ["out.npy", "out.csv"])
@pytest.mark.parametrize("source", ["latest/*.csv", "latest/*.parquet", "file://latest/*.csv"])
@pytest.mark.parametrize("change", ["chdir", "link"])
def test_a_change_during_a_conversion_moves_nothing(source, out, change, tmp_path):
    for number in range(12):
        save(f"disk/run/{number}{Path(source).suffix}", number)
        save(f"other/latest/{number}{Path(source).suffix}", -1)
    save(f"other/{out}", -1)

    def meddle(rows):
        if change == "chdir":
            os.chdir(tmp_path / "other")
        elif rows[0, 0] == 0:
            point("latest", "other/latest")
        return rows

    assert mm.convert(source, out, transform=meddle, threads=1)[:, 0].tolist() == list(range(12))
    assert mm.open(tmp_path / out).shape == (12, 1)


def test_an_archive_stays_where_it_was_named(tmp_path):
    for folder, sign in ((".", 1), ("other", -1)):
        with zipfile.ZipFile(f"{folder}/all.zip", "w") as archive:
            for number in range(12):
                archive.writestr(f"{number}.csv", f"x\n{sign * number}\n")
    with_chdir = {"transform": lambda rows: os.chdir(tmp_path / "other") or rows, "threads": 1}
    assert mm.convert("zip://*.csv::all.zip", "out.npy", **with_chdir)[:, 0].tolist() == list(range(12))
    assert mm.convert("zip://1.csv::all.zip", "out.npy")[:].tolist() == [[-1]]


@pytest.mark.parametrize("name", ["x.npy", "x.csv"])
def test_an_open_matrix_stays_with_its_folder(name):
    save(f"disk/run/{name}", 1)
    save(f"other/{name}", 2)
    matrix = mm.open(f"latest/{name}")
    point("latest", "other")
    assert matrix[:].tolist() == pickle.loads(pickle.dumps(matrix))[:].tolist() == [[1]]


def test_names_are_shown_as_they_were_typed(cli):
    save("disk/a.csv", 1)
    matrix = mm.convert("latest/../a.csv", "out.npy")
    assert matrix._view.store.metadata.provenance["sources"][0]["path"] == "a.csv"
    assert cli("verify", "latest/../../out.npy")[:2] == (0, "latest/../../out.npy: ok\n")
    Path("disk/b.csv").write_text("x\n1\n2,3\n4\n")
    with pytest.raises(mm.ParseError, match=r"^latest/\.\./b\.csv, line 3"):
        mm.convert("latest/../*.csv", "out.h5")


@pytest.mark.parametrize("is_gone", [True, False], ids=["closed by the shell", "closed by the program"])
@pytest.mark.parametrize("flags", [[], ["--overwrite"]])
def test_a_closed_standard_input(is_gone, flags, cli, monkeypatch):
    with open("out.npy" if flags else "unrelated", "w") as closed:
        monkeypatch.setattr(sys, "stdin", None if is_gone else closed)
    status, _, errors = cli("convert", "-", "-o", "out.npy", *flags)
    assert (status, errors.count("\n")) == (1, 1)
    assert "standard input is closed" in errors
    assert not os.path.exists("out.npy.partial")
