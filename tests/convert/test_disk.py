"""A disk without room, a source that changes, and a second run on one output."""

import errno
import os
import resource
import shutil
from contextlib import contextmanager

import numpy as np
import pytest

import mmapmatrix as mm
from mmapmatrix._io.publishing import Workspace
from tests.convert.stopping import FLAGS, OPTIONS, after_block, contents, going_on, write_table

pytestmark = pytest.mark.usefixtures("small_steps")


@pytest.fixture
def source(tmp_path):
    return write_table(tmp_path / "table.csv")


@pytest.fixture(params=["x.npy", "x.h5"])
def out(request, tmp_path):
    return tmp_path / request.param


@contextmanager
def files_limited_to(size):
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, usual[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)


@pytest.mark.parametrize("limit", [20_000, 30_000], ids=["in the rows", "in the metadata"])
def test_after_a_full_disk(limit, source, out, cli):
    with files_limited_to(limit):
        status, _, errors = cli("convert", source, "-o", out, *FLAGS)
    is_resumable = out.suffix == ".npy"
    assert status == 1
    assert errors.startswith(f"error: there is no room to write {out}")
    assert (f"kept in {out}.partial" in errors) == os.path.exists(f"{out}.partial") == is_resumable
    assert not out.exists()
    with going_on(is_expected=is_resumable):
        assert cli("convert", source, "-o", out, *FLAGS)[0] == 0
    mm.convert(source, out.with_stem("unbroken"), **OPTIONS)
    assert contents(out) == contents(out.with_stem("unbroken"))


def test_a_checkpoint_without_room_leaves_the_one_before(source, tmp_path, monkeypatch):
    def savez(file, **arrays):
        file.write(b"PK")
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    out = tmp_path / "x.npy"
    with (
        monkeypatch.context() as patch,
        after_block(6, lambda: patch.setattr("numpy.savez", savez)) as blocks,
        pytest.raises(OSError, match=r"no room.*kept in"),
    ):
        mm.convert(source, out, **OPTIONS)
    with going_on(f"{sum(blocks[:4])}"):
        mm.convert(source, out, **OPTIONS)
    mm.convert(source, tmp_path / "unbroken.npy", **OPTIONS)
    assert contents(out) == contents(tmp_path / "unbroken.npy")


@pytest.mark.slow
@pytest.mark.parametrize(("name", "nrows"), [("x.npy", None), ("x.h5", None), ("x.csv", None), ("x.npy", 200_000)])
@pytest.mark.parametrize("share", [0.7, 1.3])
def test_the_warning_comes_early_and_only_if_it_will_not_fit(
    name, nrows, share, tmp_path, monkeypatch, configure, recwarn
):
    source, out = tmp_path / "table.csv", tmp_path / "disk" / name
    source.write_text("id,a,b\n" + "".join(f"row {row:012},1,2\n" for row in range(400_000)))
    out.parent.mkdir()

    options = {"dtype": "float64", "index_col": "id", "nrows": nrows}

    def used():
        return sum(path.stat().st_size for path in out.parent.rglob("*") if path.is_file())

    peak, publish = [], Workspace.publish
    configure(text_piece_bytes=1 << 18, estimate_after_bytes=2 << 20)
    monkeypatch.setattr(Workspace, "publish", lambda self: (peak.append(used()), publish(self)))
    mm.convert(source, out, **options)
    shutil.rmtree(out.parent)
    out.parent.mkdir()

    usage, asked_at = shutil.disk_usage(tmp_path), []

    def disk_usage(path):
        asked_at.append(used())
        return usage._replace(free=int(share * peak[0]) - used())

    monkeypatch.setattr(shutil, "disk_usage", disk_usage)
    mm.convert(source, out, **options)
    warnings = [warning for warning in recwarn if "but its disk has room for" in str(warning.message)]
    assert len(warnings) == (share < 1)
    assert asked_at[0] < peak[0] / 2


CHANGES = {
    "appended": lambda text: text + b"z,1,2,c0\n",
    "edited": lambda text: text.replace(b",1,c0\n", b",2,c0\n"),
    "cut within a row": lambda text: text[: text.index(b",2000,")],
    "shifted": lambda text: text.replace(b",1,c0\n", b",1,c000000000000\n"),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_source_that_changes_is_an_error(change, source, out):
    def rewrite():
        text = CHANGES[change](source.read_bytes())
        with source.open("r+b") as file:
            file.write(text)
            file.truncate()

    with after_block(2, rewrite), pytest.raises(OSError, match=f"{source} changed while it was read"):
        mm.convert(source, out, threads=1, **OPTIONS)
    assert not out.exists()


def test_a_matrix_that_changes_is_an_error(out, tmp_path, configure):
    configure(matrix_piece_bytes=1200)
    source = tmp_path / "source.npy"
    np.save(source, np.zeros((2000, 3), "float32"))
    os.utime(source, (0, 0))  # the clock of a file system is coarse

    def rewrite():
        with source.open("r+b") as file:
            np.save(file, np.ones((2000, 3), "float32"))

    with after_block(2, rewrite), pytest.raises(OSError, match=f"{source} changed while it was read"):
        mm.convert(source, out)
    assert not out.exists()


def test_the_second_conversion_is_refused(source, out, cli):
    answers = []
    with after_block(10, lambda: answers.append(cli("convert", source, "-o", out, "--overwrite", *FLAGS))):
        mm.convert(source, out, **OPTIONS)
    assert answers == [(1, "", f"error: {out} is being written by another run\n")]
    mm.convert(source, out.with_stem("unbroken"), **OPTIONS)
    assert contents(out) == contents(out.with_stem("unbroken"))
