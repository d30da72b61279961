"""The interpreter ends in silence, and with status 0, whatever other threads are doing in our calls."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import mmapmatrix as mm

IN_A_LOOP = """
import threading, time
has_run = threading.Event()
def loop():
    while True:
        {}
        has_run.set()
threading.Thread(target=loop, daemon=True).start()
has_run.wait()
time.sleep(0.013)
"""
LOADER = "from mmapmatrix.numpy import Loader, MatrixDataset\nloader = Loader(MatrixDataset(mm.open('z.h5')), 256)"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("exit")
    frame = pd.DataFrame(np.random.default_rng(0).random((20_000, 4))).add_prefix("c")
    frame.to_csv(folder / "a.csv", index=False)
    mm.convert(frame, folder / "z.h5", compression="gzip")
    mm.convert(np.ones((3_000_000, 2), "f4"), folder / "t.npy")
    return folder


def output_of(program, folder, before=""):
    command = [sys.executable, "-c", f"{before}\nimport mmapmatrix as mm\n{program}"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=60, check=False)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


@pytest.mark.slow
@pytest.mark.parametrize(
    ("before", "call"),
    [
        ("", "mm.convert('a.csv', 'out.npy', overwrite=True)"),
        ("", "mm.convert('a.csv', 'out.h5', overwrite=True, compression='gzip')"),
        ("", "mm.convert('z.h5', 'out.parquet', overwrite=True, sort_by='c1')"),
        ("", "mm.open('z.h5')[5]"),
        ("m = mm.open('t.npy')", "m[::-7]; m.quantile(0.3)"),
        (LOADER, "for batch in loader: has_run.set()"),
    ],
    ids=["convert", "to HDF5", "sort", "open", "kernels", "loader"],
)
def test_a_daemon_thread_is_inside_a_call(before, call, folder):
    assert [output_of(before + IN_A_LOOP.format(call), folder) for _ in range(3)] == [""] * 3


@pytest.mark.slow
def test_a_conversion_that_the_exit_stops_publishes_nothing(folder):
    program = """
import threading, time
has_begun = threading.Event()
def slowly(x):
    has_begun.set()
    time.sleep(0.2)
    return x
convert = lambda: mm.convert('t.npy', 'stopped.npy', transform=slowly, threads=1)
threading.Thread(target=convert, daemon=True).start()
has_begun.wait()
"""
    output_of(program, folder)
    assert not (folder / "stopped.npy").exists()


def test_a_daemon_thread_keeps_an_unfinished_hdf5_file_alive(folder):
    program = """
import threading, time
creating = mm.create('unfinished.h5')
creating.__enter__().append([[1.0]] * 300_000)
threading.Thread(target=lambda: time.sleep(60), daemon=True).start()
"""
    output_of(program, folder)
    assert not (folder / "unfinished.h5").exists()


@pytest.mark.slow
def test_a_reader_stops_early_on_an_arrow_stream(folder):
    program = """
import pyarrow as pa, pyarrow.dataset as ds
print(len(ds.Scanner.from_batches(pa.RecordBatchReader.from_stream(mm.open('t.npy'))).head(3)))
"""
    assert output_of(program, folder) == "3\n"


def test_an_early_exit_handler_may_call_us(folder):
    before = """
import atexit
@atexit.register
def finish():
    creating.__exit__(None, None, None)
    print(len(mm.convert('a.csv', 'late.npy')), mm.open('late.h5')[:].tolist())
"""
    program = "creating = mm.create('late.h5'); creating.__enter__().append([[1.0]])"
    assert output_of(program, folder, before) == "20000 [[1.0]]\n"


def test_an_exit_handler_may_wait_for_a_daemon_thread_to_finish(folder):
    before = """
import atexit, threading
is_time = threading.Event()
thread = threading.Thread(target=lambda: is_time.wait() and mm.convert('a.csv', 'waited.h5'), daemon=True)
thread.start()
atexit.register(lambda: (is_time.set(), thread.join()))
"""
    output_of("mm.open('z.h5')", folder, before)
    assert len(mm.open(folder / "waited.h5")) == 20_000
