"""SIGKILL of the command leaves the whole old matrix or the whole new one, and a rerun makes good."""

import itertools
import os
import re
import shutil
import signal
import time
from collections import Counter

import numpy as np
import pytest

from tests.convert.stopping import FLAGS, contents, doomed_commands, write_table

KILLED = -signal.SIGKILL


@pytest.fixture(scope="module")
def run():
    with doomed_commands() as run:
        yield run


def command(source, out):
    return "convert", source, "-o", out, "--overwrite", *FLAGS


def unbroken(run, source, out):
    assert run(*command(source, out)) == [0, ""]
    return contents(out)


@pytest.mark.parametrize(
    ("name", "block", "warning"),
    [
        ("x.npy", 10, "going on after .* rows, from the checkpoint in {}"),
        ("x.npy", 2, "starting afresh.* {}: it stopped before its first checkpoint"),
        ("x.h5", 10, "starting afresh.* {}: HDF5 has no journal"),
    ],
)
def test_the_same_command_goes_on_or_says_why_not(name, block, warning, run, tmp_path):
    source, out = write_table(tmp_path / "table.csv"), tmp_path / name
    assert run(*command(source, out), block=block)[0] == KILLED
    assert not out.exists()
    status, errors = run(*command(source, out))
    assert status == 0
    assert re.search(warning.format(f"{out}.partial"), errors)
    assert not os.path.exists(f"{out}.partial")
    assert contents(out) == unbroken(run, source, out.with_stem("unbroken"))


@pytest.mark.slow
def test_a_kill_at_every_step_of_a_resumed_run(run, tmp_path):
    """From the loading of one checkpoint, through the saving of the next, to the last rename."""
    source = write_table(tmp_path / "table.csv", range(900), "int64")
    expected, start = unbroken(run, source, tmp_path / "unbroken.npy"), tmp_path / "start"
    start.mkdir()
    assert run(*command(source, start / "x.npy"), block=5)[0] == KILLED
    for step in itertools.count():
        out = shutil.copytree(start, tmp_path / str(step)) / "x.npy"
        if run(*command(source, out), step=step)[0] == 0:
            break
        if out.exists():
            assert contents(out) == expected
            continue
        status, errors = run(*command(source, out))
        assert (status, "going on after" in errors) == (0, True)
        assert contents(out) == expected
        assert sorted(os.listdir(out.parent)) == ["x.npy", "x.npy.meta"]
    assert step > 20


@pytest.mark.slow
@pytest.mark.parametrize("kills", [10, pytest.param(200, marks=pytest.mark.exhaustive)])
@pytest.mark.parametrize("name", ["x.npy", "x.h5"])
def test_kills_at_random_moments(name, kills, run, tmp_path):
    """Two tables of one shape replace each other, and each run starts in the wreck of the last."""
    out, random, outcomes = tmp_path / name, np.random.default_rng(0), Counter()
    sources = [write_table(tmp_path / f"{seed}.csv", range(40 * kills + 2000), seed=seed) for seed in (0, 1)]
    started = time.perf_counter()
    tables = [unbroken(run, source, out.with_stem(source.stem)) for source in sources]
    span, old, new = (time.perf_counter() - started) / 2, None, 0
    # Only a .npy can resume, and a kill has to come after a checkpoint for that.
    recovery = "resumed" if name == "x.npy" else "started afresh"
    while outcomes["kills"] < kills or (not outcomes[recovery] and outcomes["kills"] < kills + 200):
        status, errors = run(*command(sources[new], out), seconds=random.uniform(0, span))
        assert status in (0, KILLED), errors
        found = tables.index(contents(out)) if out.exists() else None
        assert found == new or (status == KILLED and found == old)
        outcomes["resumed"] += "going on after" in errors
        outcomes["started afresh"] += "starting afresh" in errors
        if status == KILLED:
            outcomes.update(["kills", "absent" if found is None else "new" if found == new else "old"])
        span *= 0.9 if found == new else 1.05  # follows the run's length, however busy the machine
        if found == new:
            outcomes["completed"] += 1
            old, new = new, 1 - new
            if outcomes["completed"] % 4 == 0:
                out.unlink()  # and a .meta stays, to be mistaken for the next one's
                old = None
    assert outcomes[recovery], outcomes
    assert name == "x.npy" or not outcomes["resumed"]
    assert run(*command(sources[new], out))[0] == 0
    assert contents(out) == tables[new]
    assert not os.path.exists(f"{out}.partial")
