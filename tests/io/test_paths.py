"""Which files a path, glob, folder or list means."""

import io
import os
from pathlib import Path

import pytest

from mmapmatrix._io.names import is_url
from mmapmatrix._io.paths import expand_sources


@pytest.fixture(autouse=True)
def folder(in_a_folder, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    names = "p10.csv p2.csv p1.csv notes.txt .hidden.csv _SUCCESS p1.csv.meta x.partial/a.csv deep/p3.csv"
    for name in names.split():
        Path("in", name).parent.mkdir(parents=True, exist_ok=True)
        Path("in", name).touch()


def expand(source):
    return expand_sources(source, lambda paths: [path for path in paths if not path.endswith(".txt")])


PARTS = ["in/p1.csv", "in/p2.csv", "in/p10.csv"]


@pytest.mark.parametrize(
    ("source", "files"),
    [
        ("in", PARTS),
        (Path("in"), PARTS),
        ("in/*.csv", PARTS),
        ("./in/p[12].csv", ["./in/p1.csv", "./in/p2.csv"]),
        ("in/*", ["in/notes.txt", *PARTS]),
        ("in/**/*.csv", ["in/deep/p3.csv", *PARTS]),
        ("in/d*", ["in/deep/p3.csv"]),
        ("in/notes.txt", ["in/notes.txt"]),
        ("in/.hidden.csv", ["in/.hidden.csv"]),
        (
            ["in/p2.csv", Path("in/deep"), "-", "in/p1*.csv"],
            ["in/p2.csv", "in/deep/p3.csv", "-", *PARTS[::2]],
        ),
        (iter(PARTS), PARTS),
    ],
)
def test_expansion(source, files):
    assert expand(source) == files


def test_the_home_folder(tmp_path):
    assert expand("~/in/*.csv") == [str(tmp_path / part) for part in PARTS]


def test_a_file_by_that_very_name_is_no_glob():
    Path("in/p[12].csv").touch()
    assert expand("in/p[12].csv") == ["in/p[12].csv"]


def test_a_pipe_passes_through():
    os.mkfifo("pipe")
    assert expand("pipe") == ["pipe"]


@pytest.mark.parametrize(
    ("source", "kind", "message"),
    [
        ("in/absent.csv", FileNotFoundError, "absent.csv"),
        ("in/*.tsv", FileNotFoundError, "no file matches in/\\*.tsv"),
        (".", FileNotFoundError, "has no file"),
        ([], ValueError, "empty"),
        (["in", "in/p2.csv"], ValueError, "in/p2.csv is named twice"),
        (["-", "-"], ValueError, "twice"),
        (3, TypeError, "not int"),
        ([[1.0]], TypeError, "not list"),
        (io.StringIO("in"), TypeError, "not StringIO"),
    ],
)
def test_refusals(source, kind, message):
    with pytest.raises(kind, match=message):
        expand(source)


def test_a_link_to_another_part_is_a_repeat():
    os.symlink("p10.csv", "in/latest.csv")
    with pytest.raises(ValueError, match=r"also as in/latest\.csv"):
        expand("in")


def test_urls_are_told_from_paths():
    assert all(map(is_url, ["s3://b/k", "https://h/x?y", "zip://a::s3://b/k", "simplecache::s3://b/k"]))
    assert not any(map(is_url, ["a.csv", "c://x", "in/s3://b", Path("s3://b/k"), None]))
