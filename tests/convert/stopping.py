"""Conversions to stop. As a script it forks one for each request, so that Python starts only once.

Each line of input is `[arguments, moment]`. The command dies after writing `{"block": n}`, before
its `{"step": n}`-th change to the disk, or after `{"seconds": t}`. The answer is `[status, errors]`.
"""

import contextlib
import gzip
import io
import json
import logging
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pytest

import mmapmatrix as mm
from mmapmatrix._base import configured
from mmapmatrix._cli import main
from mmapmatrix._convert import checkpoint
from mmapmatrix._convert.writers.matrix import MatrixWriter
from tests.write.publishing import die_at_step

ROWS = 2400
LABELS = {
    "text": lambda row: f"é{row}",
    "int64": lambda row: str(2**60 + row),
    "datetime": lambda row: str(np.datetime64("2024-01-01T00:00:00") + np.timedelta64(row, "s")),
}


def write_table(path, rows=range(ROWS), labels="text", seed=0):
    """Some twenty small blocks, with missing values, and categories that keep appearing."""
    values = np.random.default_rng([seed, rows.start]).normal(size=len(rows))
    lines = [
        f"{LABELS[labels](row)},{value:.6f},{row if row % 7 else ''},c{row % (row // 50 + 1)}\n"
        for row, value in zip(rows, values, strict=True)
    ]
    text = "".join([f"id,x{seed},y,city\n", *lines]).encode()
    path.write_bytes(gzip.compress(text) if path.suffix == ".gz" else text)
    os.utime(path, (0, 0))  # so that a change shows, however coarse the file system's clock
    return path


OPTIONS = {"index_col": "id", "categorical": ["city"]}
FLAGS = ["--index-col", "id", "--categorical", "city"]


def contents(path):
    """All that a reader can learn from a verified matrix, in a form that `==` compares."""
    mm.verify(path)
    matrix = mm.open(path)
    labels = None if matrix.index is None else matrix.index[:]
    return {
        "data": (matrix.shape, matrix.dtype, matrix[:].tobytes()),
        "columns": matrix.columns,
        "labels": labels is not None and (matrix.index.name, labels.dtype, labels.tolist()),
        "sides": {name: matrix[name].tolist() for name in matrix.side_columns},
        "categories": dict(matrix.categories),
        "stats": {name: np.asarray(value).tobytes() for name, value in vars(matrix.stats).items()},
        "checksums": matrix._view.store.metadata.checksums.tolist(),
        "provenance": matrix._view.store.metadata.provenance,
    }


SMALL_STEPS = {"text_piece_bytes": 4096, "hdf5_headroom_bytes": 4096, "checkpoint_seconds": 0}


@contextlib.contextmanager
def taking_small_steps():
    """Small blocks, and a checkpoint after every fourth, so that a stop leaves rows past the last one."""
    save_if_due = checkpoint.Checkpoints.save_if_due

    def save_every_fourth(self, batch):
        self.calls = getattr(self, "calls", 0) + 1
        if self.calls % 4 == 0:
            save_if_due(self, batch)
            if self._saving:
                self._saving.wait()

    with (
        pytest.MonkeyPatch.context() as patch,
        configured(**SMALL_STEPS, checkpoint_share_of_time=float("inf")),
    ):
        patch.setattr(checkpoint.Checkpoints, "save_if_due", save_every_fourth)
        yield


@contextlib.contextmanager
def after_block(number, action):
    """Calls `action` once so many blocks are written. Yields the list of the blocks' row counts."""
    write, written = MatrixWriter.add, []

    def counting_write(self, block):
        write(self, block)
        written.append(len(block.measured.values))
        if len(written) == number:
            action()

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(MatrixWriter, "add", counting_write)
        yield written


@contextlib.contextmanager
def logging_to(stream):
    logger, handler = logging.getLogger("mmapmatrix"), logging.StreamHandler(stream)
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    try:
        yield stream
    finally:
        logger.removeHandler(handler)
        logger.setLevel(logging.NOTSET)


@contextlib.contextmanager
def going_on(rows=".*", is_expected=True):
    """Checks whether a conversion goes on from a checkpoint, after rows that match this pattern. Yields the log."""
    with logging_to(io.StringIO()) as log:
        yield log
    assert bool(re.search(f"going on after {rows} rows?,", log.getvalue())) == is_expected


def press_ctrl_c():
    usual = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    try:
        signal.raise_signal(signal.SIGINT)
    finally:
        signal.signal(signal.SIGINT, usual)


@contextlib.contextmanager
def doomed_commands():
    """Yields a function that runs the command in a process of its own, and kills it at a moment."""
    command, pipe = [sys.executable, "-m", __name__], subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, cwd=Path(__file__).parents[2]) as server:

        def run(*arguments, **moment):
            print(json.dumps([list(map(str, arguments)), moment]), file=server.stdin, flush=True)
            return json.loads(server.stdout.readline())

        yield run


def _run_command(arguments, moment, errors):
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    os.dup2(errors.fileno(), 2)
    # A kill at a random moment meets checkpoints as shipped, on a thread that races the writer, only more often.
    steps = configured(**SMALL_STEPS, checkpoint_share_of_time=0.5) if "seconds" in moment else taking_small_steps()
    if "step" in moment:
        die_at_step(moment["step"])
    try:
        with (
            logging_to(sys.stderr),
            steps,
            after_block(moment.get("block"), lambda: os.kill(os.getpid(), signal.SIGKILL)),
        ):
            main(arguments)
    except SystemExit as stopped:
        os._exit(stopped.code or 0)


def _serve():
    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.suppress(SystemExit),
        contextlib.redirect_stdout(None),
    ):
        source = write_table(Path(folder, "table.csv"))  # loads all that the children will need
        main(["convert", str(source), "-o", f"{folder}/x.npy", *FLAGS])
    for arguments, moment in map(json.loads, sys.stdin):
        with tempfile.TemporaryFile() as errors:
            child = os.fork()
            if not child:
                _run_command(arguments, moment, errors)
            if moment.get("seconds") is not None:
                time.sleep(moment["seconds"])
                os.kill(child, signal.SIGKILL)
            status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
            errors.seek(0)
            print(json.dumps([status, errors.read().decode()]), flush=True)


if __name__ == "__main__":
    _serve()
