"""An output tells nobody what its source would not have: by its mode, its categories or its records."""

import os
import stat
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import mmapmatrix as mm
from mmapmatrix._io.publishing import Readers
from tests.matrices import write_matrix

pytestmark = pytest.mark.usefixtures("in_a_folder")

OUTPUTS = ["out.npy", "out.h5", "out.csv", "out.parquet"]


@pytest.fixture(autouse=True)
def usual_umask():
    earlier = os.umask(0o022)
    yield
    os.umask(earlier)


def modes(pattern):
    return {stat.S_IMODE(path.stat().st_mode) for path in Path().glob(pattern)}


def table(name, mode):
    Path(name).write_text("x,y\n1,2\n")
    os.chmod(name, mode)
    return name


@pytest.mark.parametrize("out", OUTPUTS)
@pytest.mark.parametrize(("least", "expected"), [(0o644, 0o644), (0o640, 0o640), (0o600, 0o600), (0o400, 0o600)])
def test_an_output_is_as_private_as_its_most_private_source(least, expected, out):
    seen = set()

    def look(rows):
        seen.update(modes(f"{out}.partial"))
        return rows

    mm.convert([table("a.csv", 0o666), table("b.csv", least)], out, transform=look)
    assert modes("out.*") == {expected}
    assert {mode & 0o044 for mode in seen} == {expected & 0o044}


def test_a_readable_output_that_is_replaced_becomes_private():
    mm.convert(table("a.csv", 0o644), "out.npy")
    mm.convert(table("a.csv", 0o600), "out.npy", overwrite=True)
    assert modes("out.*") == {0o600}


def private(suffix=""):
    write_matrix("secret.npy", [[0.0]], ["k"], categories={"k": ("a",)})
    os.chmod(f"secret.npy{suffix}", 0o600)
    return mm.open("secret.npy")


def archived():
    with zipfile.ZipFile("secret.zip", "w") as archive:
        archive.write(table("a.csv", 0o644))
    os.chmod("secret.zip", 0o600)
    return "zip://a.csv::secret.zip"


def mapped():
    private()
    return np.load("secret.npy", mmap_mode="r")


SOURCES = {
    "view": lambda: private().select([0]),
    "meta": lambda: private(".meta"),
    "join": lambda: write_matrix("open.npy", [[1.0]]).join(private()),
    "archive": archived,
    "file URL": lambda: f"file://{os.path.abspath(table('a.csv', 0o600))}",
    "memmap": mapped,
}


@pytest.mark.parametrize("make", SOURCES.values(), ids=SOURCES)
def test_every_way_to_a_private_file_counts(make):
    mm.convert(make(), "out.npy")
    assert modes("out.*") == {0o600}


def test_categories_that_are_lent_stay_private():
    mm.convert(pd.DataFrame({"k": ["a"]}), "out.npy", like=private())
    assert modes("out.*") == {0o600}


def test_what_one_group_may_read_is_not_for_another():
    own = os.stat(table("a.csv", 0o664)).st_gid
    assert Readers(False, own) & Readers(False, own + 1) == Readers(False)
    Readers(False, own + 1).restrict("a.csv")
    assert modes("a.csv") == {0o600}


def test_a_clusters_folder_is_private(client):
    mm.convert(table("a.csv", 0o600), "parts", client=client)
    assert (modes("parts"), modes("parts/*")) == ({0o700}, {0o600})


# ---- Categories


@pytest.fixture
def people():
    """The order is neither natural nor that of first appearance."""
    who = pd.Categorical(["ann", "secret", None, "zoe"], ["zoe", "secret", "unused", "ann"], ordered=True)
    return mm.convert(pd.DataFrame({"x": [1.0, 9.0, 2.0, 3.0], "who": who}), "people.npy")


def assert_only_used(frame):
    assert frame["who"].cat.categories.tolist() == ["zoe", "ann"]
    assert frame["who"].astype(object).fillna("").tolist() == ["ann", "", "zoe"]


@pytest.mark.parametrize("options", [{}, {"sort_by": "x"}], ids=str)
@pytest.mark.parametrize("out", ["out.npy", "out.h5", "out.parquet"])
def test_a_copy_has_only_the_categories_of_its_rows(out, options, people):
    copy = mm.convert(people.filter({"x": slice(5)}), out, **options)
    assert_only_used(copy.to_pandas())
    assert not any(b"secret" in path.read_bytes() for path in Path().glob("out.*"))
    if out.endswith(".parquet"):
        assert_only_used(pq.read_table(out).to_pandas())


def test_nrows_leaves_categories_out(people):
    assert mm.convert("people.npy", "out.npy", nrows=1).categories == {"who": ("ann",)}


def test_a_cluster_leaves_categories_out(people, client):
    assert_only_used(mm.convert(people.select([0, 2, 3]), "parts", client=client).to_pandas())


def test_streams_leave_categories_out(people):
    for view in (people.filter({"x": slice(5)}), mm.open([people.select([0]), people.select([2, 3])])):
        assert_only_used(pa.table(view).to_pandas())


def test_rows_that_no_label_matches_leave_no_category():
    right = write_matrix("right.npy", [[0.0], [1.0]], ["who"], index=["a", "b"], categories={"who": ("secret", "ann")})
    joined = write_matrix("left.npy", [[1.0]], index=["b"]).join(right)
    assert mm.convert(joined, "out.npy").categories == {"who": ("ann",)}


def test_whole_matrices_like_and_lists_keep_their_categories(people):
    view = people.select([0])
    assert mm.convert(people, "whole.npy").categories == people.categories
    assert mm.convert(view, "like.npy", like=people).categories == people.categories
    assert mm.convert(view, "listed.npy", categorical={"who": ["bob", "ann"]}).categories == {"who": ("bob", "ann")}


def test_parts_of_an_ordered_column_go_back_into_its_order(people):
    mm.convert(people.select([0]), "part-0.npy")
    mm.convert(mm.convert(people.select([0, 1]), "two.npy").select([1]), "part-1.npy")
    mm.convert(people.select([3]), "part-2.npy")
    whole = mm.open("part-*.npy")
    assert whole.categories == {"who": ("zoe", "secret", "ann")}
    assert whole.to_pandas()["who"].tolist() == ["ann", "secret", "zoe"]
    assert (whole["who"] < "ann").tolist() == [False, True, True]


# ---- Records, and other people's files


@pytest.mark.parametrize("name", ["in.npy", "in.parquet"])
@pytest.mark.parametrize("out", ["out.npy", "out.h5"])
def test_no_folder_of_the_source_is_stored(name, out):
    os.mkdir("secret")
    copy = mm.convert(np.eye(2), f"secret/{name}")
    for source in (os.path.abspath(f"secret/{name}"), copy):
        assert mm.convert(source, out, overwrite=True)._view.store.metadata.provenance["sources"] == [{"path": name}]
        assert not any(b"secret" in path.read_bytes() for path in Path().glob("out.*"))


def test_a_users_own_meta_is_replaced_only_with_overwrite():
    Path("out.npy.meta").write_text("my notes")
    with pytest.raises(FileExistsError, match="out.npy.meta exists.*overwrite"):
        mm.convert(np.eye(2), "out.npy")
    with pytest.raises(FileExistsError, match="out.npy.meta exists.*overwrite"), mm.create("out.npy") as writer:
        writer.append(np.eye(2))
    assert (Path("out.npy.meta").read_text(), os.listdir()) == ("my notes", ["out.npy.meta"])
    mm.convert(np.eye(2), "out.npy", overwrite=True)
    os.remove("out.npy")
    assert mm.convert(np.eye(3), "out.npy").shape == (3, 3)  # our own is a leftover
