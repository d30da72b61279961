"""An output is the whole old matrix or the whole new one: under kills, full disks and other writers."""

import errno
import itertools
import json
import os
import pickle
import resource
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import mmapmatrix as mm
from tests.matrices import write_matrix
from tests.write import publishing
from tests.write.publishing import values_of, write_version

NAMES = {"x.npy": ["x.npy", "x.npy.meta"], "x.h5": ["x.h5"]}


@pytest.fixture(params=NAMES)
def out(request, tmp_path):
    return tmp_path / request.param


@pytest.fixture(scope="module")
def is_killed():
    command = [sys.executable, "-m", publishing.__name__]
    root = publishing.__file__.removesuffix("tests/write/publishing.py")
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, cwd=root) as server:

        def write(out, version, kill_at):
            print(json.dumps([str(out), version, kill_at]), file=server.stdin, flush=True)
            return {"killed\n": True, "finished\n": False}[server.stdout.readline()]

        yield write


def version_at(out):
    """Checks that values, names, statistics and checksums are all of one version."""
    if not out.exists():
        return None
    matrix = mm.open(out)
    version = int(matrix[1000, 0])
    assert np.array_equal(matrix[:], values_of(version))
    assert matrix.columns == (f"a{version}", f"b{version}", f"c{version}")
    assert_array_equal(matrix.stats.max, version)
    mm.verify(out)
    return version


def assert_tidy(out):
    assert sorted(os.listdir(out.parent)) == NAMES[out.name]


@pytest.mark.parametrize("before", [None, 1], ids=["fresh", "overwrite"])
@pytest.mark.slow
def test_a_kill_at_every_step(out, before, is_killed, tmp_path):
    seen = []
    for step in itertools.count():
        target = tmp_path / str(step) / out.name
        target.parent.mkdir()
        if before:
            write_version(target, before)
        if not is_killed(target, 2, step):
            break
        seen.append(version_at(target))
        with suppress(KeyError), mm.create(target, overwrite=True):
            raise KeyError("a later run that fails cleans up, and changes nothing")
        assert version_at(target) == seen[-1]
        assert sorted(os.listdir(target.parent)) == (NAMES[out.name] if seen[-1] else [])
    assert [version for version, _ in itertools.groupby(seen)] == [before, 2]


@pytest.mark.parametrize("kills", [15, pytest.param(200, marks=pytest.mark.exhaustive)])
def test_kills_at_random_moments(out, is_killed, kills):
    started = time.perf_counter()
    is_killed(out, 1, None)
    span, random, current = time.perf_counter() - started, np.random.default_rng(0), 1
    for version in itertools.count(2):  # each run starts in the wreck of the last
        was_killed = is_killed(out, version, random.uniform(0, span * 1.2))
        previous, current = current, version_at(out)
        assert current == version or (was_killed and current == previous)
        span *= 1.02 if current == previous else 0.9  # keeps the kills near the end, however busy the machine
        kills -= was_killed
        if not kills:
            break
    write_version(out, 0)
    assert_tidy(out)


def test_readers_see_whole_versions_while_it_is_replaced(out):
    write_version(out, 1)
    with ThreadPoolExecutor(1) as pool:
        writing = pool.submit(lambda: [write_version(out, version) for version in range(2, 20)])
        while not writing.done():
            assert version_at(out)
        writing.result()


def test_an_open_matrix_keeps_its_data_and_its_pickle_is_refused(out):
    old = write_matrix(out, [[1.0], [2.0]], ["old"], index=["a", "b"])
    pickled = pickle.dumps(old)
    write_matrix(out, [[3.0], [4.0]], ["new"], index=["c", "d"])
    assert (old[:].tolist(), old.columns, list(old.index)) == ([[1], [2]], ("old",), ["a", "b"])
    with pytest.raises(mm.FormatError, match="replaced"):
        pickle.loads(pickled)


def test_a_pickle_refuses_to_lose_its_names(tmp_path):
    pickled = pickle.dumps(write_matrix(tmp_path / "x.npy", [[1.0]], ["a"]))
    (tmp_path / "x.npy.meta").unlink()
    with pytest.raises(mm.FormatError, match="meta was replaced or removed"):
        pickle.loads(pickled)


def test_the_second_writer_is_refused(out):
    with mm.create(out) as first:
        first.append([1, 2])
        with pytest.raises(FileExistsError, match="being written by another run"):
            write_version(out, 2)
        first.append([3, 4])
    assert mm.open(out)[:].tolist() == [[1, 2], [3, 4]]
    assert_tidy(out)


def test_racing_writers_take_turns_or_are_refused(out):
    start, refusals = threading.Barrier(3), set()

    def race(version):
        start.wait()
        for _ in range(3):
            while True:
                try:
                    write_version(out, version)
                    break
                except FileExistsError as error:
                    refusals.add(str(error))
                    time.sleep(0.001)

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(race, [1, 2, 3]))
    assert refusals <= {f"{out} is being written by another run"}
    assert version_at(out) in (1, 2, 3)
    assert_tidy(out)


def test_a_file_that_appears_meanwhile_is_kept(out):
    with pytest.raises(FileExistsError, match="overwrite"), mm.create(out, columns=["a"]):
        out.write_text("theirs")
    assert out.read_text() == "theirs"


def test_a_strangers_partial_is_kept(out):
    theirs = out.with_name(f"{out.name}.partial")
    theirs.write_text("theirs")
    with pytest.raises(FileExistsError, match="in the way"):
        write_version(out, 1)
    theirs.unlink()
    (theirs / "notes").mkdir(parents=True)
    with pytest.raises(FileExistsError, match="in the way"):
        write_version(out, 1)
    assert os.listdir(theirs) == ["notes"]


def test_a_link_is_written_through(out):
    write_version(out, 1)
    link = out.with_stem("link")
    link.symlink_to(out)
    write_version(link, 2)
    assert (link.is_symlink(), version_at(link), version_at(out)) == (True, 2, 2)


@pytest.mark.parametrize(("name", "compression"), [("x.npy", None), ("x.h5", None), ("x.h5", "gzip")])
@pytest.mark.parametrize("call", ["pwrite", "fsync", "ftruncate", "mkdir"])
def test_a_disk_that_fills_at_every_write(name, compression, call, tmp_path, monkeypatch):
    out, real = tmp_path / name, getattr(os, call)
    write_version(out, 1)
    for full_at in itertools.count():
        calls = itertools.count()

        def failing(*arguments, calls=calls, full_at=full_at):
            if next(calls) >= full_at:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            return real(*arguments)

        with monkeypatch.context() as patched:
            patched.setattr(os, call, failing)
            try:
                write_matrix(out, values_of(2), ["a2", "b2", "c2"], index=range(30_000), compression=compression)
                break
            except OSError as error:
                failure = error
        assert failure.errno == errno.ENOSPC
        if version_at(out) == 2:  # only the syncs of the folder come after the rename
            assert call == "fsync"
            write_version(out, 1)
        else:
            assert_tidy(out)
            assert call == "mkdir" or f"no room to write {out}" in str(failure)
    assert full_at > 0
    assert version_at(out) == 2


@pytest.mark.parametrize("limit", [0, 100, 5000, 300_000])
def test_a_real_limit_on_file_size(out, limit, tmp_path):
    write_version(out, 1)
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (limit, usual[1]))
    try:
        with pytest.raises(OSError, match="no room"):
            write_version(out, 2)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
    assert version_at(out) == 1
    assert_tidy(out)
