import contextlib
import copy
import gc
import itertools
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
import torch
from numpy.testing import assert_array_equal

import mmapmatrix as mm
from mmapmatrix import numpy as mm_numpy
from mmapmatrix._base.threads import running_tasks
from mmapmatrix._load.paging import Pager
from mmapmatrix.torch import Loader, MatrixDataset
from tests.matrices import write_matrix
from tests.store.stores import STORES

pytestmark = pytest.mark.usefixtures("small_windows")
each_order = pytest.mark.parametrize("shuffle", [False, True, "full"])

VIEWS = {
    "whole": lambda matrix: matrix,
    "split": lambda matrix: matrix.split(0.7, 0.3)[0],
    "sparse": lambda matrix: matrix.select(slice(5, None, 37)),
    "reversed": lambda matrix: matrix.select(slice(None, None, -1)),
    "mask": lambda matrix: matrix.select(np.arange(len(matrix)) % 2000 < 300),
    "repeats": lambda matrix: matrix.select(np.random.default_rng(0).integers(len(matrix), size=700)),
}


def ids(batches):
    return [int(row) for _, y in batches for row in y.tolist()]


@pytest.mark.filterwarnings("ignore:shuffle=.full. decodes")
@pytest.mark.parametrize("make", STORES.values(), ids=STORES)
def test_every_row_once_from_every_store_and_view(make, tmp_path, configure):
    configure(window_bytes=20_000, decode_bytes=5000, free_memory=0)
    matrix = make(tmp_path, np.random.default_rng(0).normal(size=(4500, 5)).astype(np.float32))
    for pick, shuffle in itertools.product(VIEWS.values(), [False, True, "full"]):
        view = pick(matrix)
        batches = Loader(MatrixDataset(view, target=2, with_rows=True), 333, shuffle=shuffle)
        x, y, rows = (torch.cat(field).numpy() for field in zip(*batches, strict=True))
        assert_array_equal(np.sort(rows), np.arange(len(view)))
        assert (np.diff(rows) == 1).all() == (not shuffle)
        assert_array_equal(np.insert(x, 2, y, axis=1), view[rows])


@each_order
@pytest.mark.parametrize(("world_size", "batch_size"), [(1, 64), (2, 501), (3, 2), (4, 50), (7, 2000), (17, 1)])
def test_ranks_take_equal_steps_and_every_row_once(dataset, shuffle, world_size, batch_size):
    served = []
    for rank in range(world_size):
        loader = Loader(dataset, batch_size, shuffle=shuffle, rank=rank, world_size=world_size)
        batches = list(loader)
        assert len(batches) == len(loader) == -(-1003 // (world_size * batch_size))
        assert all(0 < len(y) <= batch_size for _, y in batches)
        assert all(len(y) == batch_size for _, y in batches[:-2])
        served += ids(batches)
    assert sorted(served) == list(range(1003))


def test_drop_last(dataset):
    ranks = [list(Loader(dataset, 100, shuffle=True, drop_last=True, rank=at, world_size=3)) for at in range(3)]
    assert [[len(y) for _, y in batches] for batches in ranks] == [[100] * 3] * 3
    assert len(set(ids(itertools.chain(*ranks)))) == 900


@pytest.mark.parametrize(("world_size", "batch_size"), [(2, 1), (1004, 8)])
def test_fewer_rows_than_steps_is_an_error(dataset, world_size, batch_size):
    with pytest.raises(ValueError, match="same number of steps"):
        next(iter(Loader(dataset, batch_size, rank=0, world_size=world_size)))


@each_order
def test_no_rows(numbered, shuffle):
    loader = Loader(MatrixDataset(numbered.select([])), 4, shuffle=shuffle)
    assert (len(loader), list(loader), loader.state_dict()["epoch"]) == (0, [], 1)


def test_epochs(dataset):
    loader = Loader(dataset, 100, shuffle=True)
    peeked = ids([next(iter(loader))])
    epochs = [ids(loader), ids(loader)]
    assert epochs[0][:100] == peeked
    assert epochs[0] != epochs[1] != ids(Loader(dataset, 100, shuffle=True, seed=1))
    assert loader.epoch == 2
    list(itertools.islice(loader, 2))
    assert {loader.epoch for _ in loader} == {3}
    unstarted = iter(loader)
    loader.sampler.set_epoch(1)
    assert ids(unstarted) == epochs[1]
    assert ids(copy.deepcopy(loader)) == ids(loader)


def test_the_order_does_not_depend_on_batches_threads_or_columns(dataset, numbered, configure):
    expected = ids(Loader(dataset, 1003, shuffle=True))
    configure(cores=4, most_slab_batches=3)
    narrow = MatrixDataset(numbered.select(columns=["id", "minus"]), target="id")
    assert ids(Loader(narrow, 7, shuffle=True)) == expected


def test_batches_that_are_kept_are_not_overwritten(dataset, configure):
    configure(least_recycled_bytes=0, most_slab_batches=2)
    kept = [y[1:].numpy() for _, y in itertools.islice(Loader(dataset, 10), 0, None, 5)]
    assert [int(y[0]) for y in kept] == list(range(1, 1003, 50))
    x, _ = next(iter(Loader(dataset, 10)))
    assert x.is_contiguous()
    assert x.untyped_storage().nbytes() == x.nbytes


@pytest.mark.parametrize(
    ("name", "options", "rows", "batches"),
    [("m.npy", {}, 4000, 8), ("m.npy", {}, 400, 2), ("m.h5", {"compression": "gzip"}, 4000, 2)],
)
def test_only_a_long_pass_from_the_page_cache_has_large_buffers(tmp_path, configure, name, options, rows, batches):
    configure(slab_bytes=2 * 10 * (120 + 8))
    values = np.arange(rows * 30, dtype=np.float32).reshape(rows, 30)
    matrix = write_matrix(tmp_path / name, values, **options)
    kept = list(mm_numpy.Loader(mm_numpy.MatrixDataset(matrix), 10))
    assert kept[0].base.nbytes == batches * kept[0].nbytes
    assert np.array_equal(np.concatenate(kept), values)


@pytest.mark.slow
def test_buffers_outlast_a_whole_pass_but_not_a_broken_one(tmp_path, configure):
    configure(slab_bytes=1 << 20)
    values = np.arange(1 << 20, dtype=np.float32).reshape(-1, 256)
    dataset = mm_numpy.MatrixDataset(write_matrix(tmp_path / "m.npy", values))
    loader = mm_numpy.Loader(dataset, 1024, shuffle=True)
    tracemalloc.start()
    try:
        held = list(loader)[-1]
        expected, after_whole = hash(held.tobytes()), tracemalloc.get_traced_memory()[0]
        assert sum(map(len, loader)) == len(values)
        assert hash(held.tobytes()) == expected
        del held
        next(iter(loader))
        after_broken = tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
    assert after_broken < 1 << 20 < after_whole / 3


def test_breaking_out_stops_the_threads(dataset, configure):
    configure(most_slab_batches=1)
    for _ in Loader(dataset, 2, shuffle=True):
        assert running_tasks()
        break
    assert not running_tasks()


def test_errors_reach_the_caller(tmp_path, dataset, monkeypatch):
    matrix = write_matrix(tmp_path / "m.npy", np.array([[1.0]] * 900 + [[1.5]]))
    with pytest.raises(ValueError, match="row 900 has 1.5"):
        list(Loader(MatrixDataset(matrix, dtype=torch.int8), 10, shuffle=True))
    with pytest.raises(ZeroDivisionError):
        list(Loader(MatrixDataset(matrix, transform=lambda batch: 1 / 0), 10))
    monkeypatch.setattr(Pager, "fetch", lambda *_: open(tmp_path / "absent"))  # noqa: SIM115
    with pytest.raises(FileNotFoundError):
        list(Loader(dataset, 10))
    assert not running_tasks()


@pytest.mark.parametrize("ending", ["break", "error"])
def test_a_pass_that_ends_early_lets_go_of_its_windows(tmp_path, configure, ending):
    window = 2 << 20
    configure(window_bytes=window, block_bytes=64 << 10, slab_bytes=64 << 10)
    values = np.full((window // 64, 64), 1.5 if ending == "error" else 1, np.float32)
    matrix = write_matrix(tmp_path / "m.h5", values, compression="gzip")
    loader = Loader(MatrixDataset(matrix, dtype=torch.int8), 10, shuffle=True)
    gc.disable()  # a full collection may be hours away in a training loop
    tracemalloc.start()
    try:
        for _ in range(4):
            with contextlib.suppress(ValueError):
                next(iter(loader))
        kept = tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
        gc.enable()
    assert kept < window / 2


FORKS = """
import os, signal, sys, threading
from mmapmatrix._load.encoder import Encoder
from mmapmatrix.torch import Loader, MatrixDataset

# Keeps a thread in the middle of gathering, where a fork usually finds one.
is_gathering, may_go_on, fill = threading.Event(), threading.Event(), Encoder.gather
def slow_fill(self, positions, *rest):
    if positions[0] and os.getpid() == parent:
        is_gathering.set()
        may_go_on.wait()
    fill(self, positions, *rest)
Encoder.gather, parent = slow_fill, os.getpid()

loader = Loader(MatrixDataset(sys.argv[1]), 64)
batches = iter(loader)
next(batches)
is_gathering.wait()
for child in ("exits", "goes on", "starts anew"):
    if not os.fork():
        signal.alarm(20)
        try:
            print(child, child == "exits" or sum(map(len, batches if child == "goes on" else loader)))
        except RuntimeError as error:
            print(child, error)
        sys.exit()
    assert os.wait()[1] == 0, child
may_go_on.set()
print(sum(map(len, batches)))
"""


@pytest.mark.slow
def test_a_process_that_is_forked_during_a_pass_never_hangs(tmp_path):
    np.save(tmp_path / "m.npy", np.zeros((10**5, 2), np.float32))
    result = subprocess.run([sys.executable, "-c", FORKS, tmp_path / "m.npy"], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    exits, goes_on, starts_anew, parent = result.stdout.splitlines()
    assert (exits, starts_anew, parent) == ("exits True", "starts anew 100000", str(10**5 - 64))
    assert goes_on.endswith("start a new pass here")


SLOW_DISK = """
import threading, time
from mmapmatrix._base import threads
from mmapmatrix._load.encoder import Encoder

threads._MOST_EXIT_SECONDS, is_gathering, gather = 0, threading.Event(), Encoder.gather
def slowly(self, positions, *rest):
    if positions[0]:
        is_gathering.set()
        time.sleep(0.5)
    gather(self, positions, *rest)
Encoder.gather = slowly
"""


@pytest.mark.slow
@pytest.mark.parametrize("module", ["torch", "numpy"])
def test_an_unfinished_pass_does_not_spoil_the_exit(tmp_path, module):
    np.lib.format.open_memmap(tmp_path / "m.npy", "w+", np.float32, (10**7, 25))
    script = f"from mmapmatrix.{module} import *; it = iter(Loader(MatrixDataset('m.npy'), 64)); next(it)"
    if module == "numpy":  # in a namespace of its own, or its threads would keep `it` from being collected
        script = f"exec({SLOW_DISK!r}, disk := {{}}); {script}; disk['is_gathering'].wait()"
    result = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True, timeout=60)
    assert (result.returncode, result.stderr) == (0, "")


def test_a_transform_may_end_in_anything_and_batches_go_to_the_device(numbered):
    dataset = MatrixDataset(numbered, target="id", transform=lambda batch: {"pair": batch, "note": "text"})
    batch = next(iter(Loader(dataset, 8, device="meta")))
    assert (batch["pair"][0].device.type, batch["pair"][1].shape, batch["note"]) == ("meta", (8,), "text")


def test_ranks_come_from_the_process_group_at_first_use(dataset, monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "2")
    loader = Loader(dataset, 100)
    with pytest.raises(RuntimeError, match="no process group"):
        len(loader)
    assert len(Loader(dataset, 100, world_size=1)) == 11
    for name, value in {"is_initialized": True, "get_rank": 1, "get_world_size": 2}.items():
        monkeypatch.setattr(torch.distributed, name, lambda value=value: value)
    with pytest.warns(mm.MatrixWarning, match="gives each of the 2 ranks its own share"):
        assert ids(loader) == list(range(502, 1003))
    assert ids(Loader(dataset, 100, world_size=1)) == list(range(1003))
    assert ids(Loader(dataset, 100, world_size=2)) == list(range(502, 1003))


def test_a_len_before_the_ranks_start_does_not_give_each_all_rows(dataset, monkeypatch):
    loader = Loader(dataset, 100, shuffle=True)
    assert len(loader) == 11
    for name, value in {"is_initialized": True, "get_rank": 1, "get_world_size": 2}.items():
        monkeypatch.setattr(torch.distributed, name, lambda value=value: value)
    assert len(loader) == 6


@pytest.mark.parametrize(
    "options",
    [
        {"batch_size": 0},
        {"batch_size": 1.5},
        {"shuffle": "yes"},
        {"rank": 2, "world_size": 2},
        {"world_size": 2},
    ],
)
def test_bad_arguments(dataset, options):
    with pytest.raises((TypeError, ValueError), match=next(iter(options))):
        len(Loader(dataset, **{"batch_size": 4, **options}))
