"""The way to the GPU. Tests that take `card` run on simulated streams, and on a real device where there is one."""

import itertools
import threading

import numpy as np
import pytest
import torch

from mmapmatrix._base.threads import running_tasks
from mmapmatrix._load import devices
from mmapmatrix._load.dataset import map_fields
from mmapmatrix._load.encoder import Encoder
from mmapmatrix.torch import Loader, MatrixDataset, SequenceDataset
from tests.matrices import write_matrix
from tests.torch import simulated_cuda
from tests.torch.simulated_cuda import SimulatedCuda

TIMINGS = {"slow copies": (True, False), "slow kernels": (False, True), "all slow": (True, True)}
needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")


@pytest.fixture(autouse=True)
def small_slabs(small_windows, configure):
    configure(most_slab_batches=3, cores=3)
    devices._side_stream.cache_clear()
    yield
    devices._side_stream.cache_clear()


@pytest.fixture
def simulated(request, monkeypatch):
    with SimulatedCuda(*TIMINGS[getattr(request, "param", "all slow")]) as cuda:
        cuda.install(monkeypatch)
        yield cuda


@pytest.fixture(params=[*TIMINGS, pytest.param("real", marks=needs_cuda)])
def card(request, monkeypatch):
    """Gives the function that tells whether a tensor is on the card."""
    if request.param == "real":
        yield lambda tensor: tensor.is_cuda
        return
    with SimulatedCuda(*TIMINGS[request.param]) as cuda:
        cuda.install(monkeypatch)
        yield cuda.is_on_card


def changed(change, batch):
    if isinstance(batch, torch.Tensor):
        return change(batch)
    return map_fields(lambda field: changed(change, field), batch)


def contents(batches):
    """The batches with each tensor as its dtype, shape and values. None is read before all have been served."""
    return changed(lambda tensor: (tensor.dtype, tensor.shape, tensor.cpu().tolist()), list(batches))


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    values = np.arange(211, dtype=np.float32)[:, np.newaxis] % np.float32([3, 211, 7, 2])
    path = tmp_path_factory.mktemp("mixed") / "m.npy"
    return write_matrix(path, values, ["kind", "id", "w", "flag"], categories={"kind": ("a", "b", "c")})


DATASETS = {
    "x alone": lambda matrix: MatrixDataset(matrix, dtype=torch.int16),
    "every field": lambda matrix: MatrixDataset(
        matrix, target=["id"], sample_weight="w", split_categorical=True, with_rows=True, dtype=torch.bfloat16
    ),
    "no codes": lambda matrix: MatrixDataset(
        matrix, target="flag", target_dtype=torch.bool, exclude="kind", split_categorical=True, dtype=torch.float64
    ),
    "no numbers": lambda matrix: MatrixDataset(matrix, features="kind", split_categorical=True),
    "sequences": lambda matrix: SequenceDataset(matrix, 3, horizon=2, stride=2, target="id", with_rows=True),
    "no rows": lambda matrix: MatrixDataset(matrix.select([])),
    "a transform": lambda matrix: MatrixDataset(matrix, transform=lambda x: {"parts": [x[:, ::2], x.sum()], "n": 1}),
}


@pytest.mark.parametrize("make", DATASETS.values(), ids=DATASETS)
def test_batches_that_are_kept_are_those_of_the_cpu(card, mixed, make):
    served = list(Loader(make(mixed), 7, shuffle=True, device="cuda"))
    assert contents(served) == contents(Loader(make(mixed), 7, shuffle=True))
    changed(lambda tensor: card(tensor) or pytest.fail("a tensor stayed behind"), served)


@pytest.mark.parametrize(
    "options",
    [{"weights": "id"}, {"rank": 1, "world_size": 3}, {"drop_last": True, "shuffle": "full"}, {"batch_size": 10**12}],
    ids=str,
)
def test_orders_and_states_are_those_of_the_cpu(card, dataset, options):
    def run(device):
        loader, resumed = (Loader(dataset, **{"batch_size": 37} | options, device=device) for _ in range(2))
        first = [(batch, loader.state_dict()) for batch in itertools.islice(loader, 4)]
        resumed.load_state_dict(loader.state_dict())
        return contents([first, list(resumed), list(resumed), resumed.state_dict()])

    assert run("cuda") == run(None)


def test_each_batch_may_be_taken_on_another_stream(card, dataset):
    batches, served = iter(Loader(dataset, 20, device="cuda")), []
    first = next(batches)
    streams = [torch.cuda.Stream(), torch.cuda.Stream()]
    for stream in itertools.islice(itertools.cycle(streams), 50):
        with torch.cuda.stream(stream):
            served.append(next(batches))
    for stream in streams:
        stream.synchronize()
    assert contents([first, *served]) == contents(Loader(dataset, 20))


def test_passes_may_be_nested(card, dataset):
    def run(loader):
        return contents((batch, list(itertools.islice(loader, 5))) for batch in loader)

    assert run(Loader(dataset, 100, shuffle=True, device="cuda")) == run(Loader(dataset, 100, shuffle=True))


def test_a_transform_gets_fresh_tensors_on_the_cpu_when_its_batch_is_due(card, numbered):
    seen = []
    dataset = MatrixDataset(numbered, target="id", transform=lambda batch: seen.append(batch) or batch)
    for step, _ in enumerate(Loader(dataset, 20, device="cuda"), 1):
        assert len(seen) == step
    assert not any(card(x) or x.is_pinned() for x, _ in seen)
    assert contents(seen) == contents(Loader(MatrixDataset(numbered, target="id"), 20))


def test_a_transform_may_write_its_own_pinned_tensor_again(card, numbered):
    pinned = torch.empty((20, 3), pin_memory=True)
    dataset = MatrixDataset(numbered, transform=pinned.copy_)
    served = Loader(dataset, 20, drop_last=True, device="cuda")
    assert contents(served) == contents(Loader(MatrixDataset(numbered), 20, drop_last=True))


def test_each_tensor_has_its_own_memory_and_version(card, dataset):
    (x, y), (later_x, _) = itertools.islice(Loader(dataset, 10, device="cuda"), 2)
    assert [(each.untyped_storage().nbytes(), each.is_contiguous()) for each in (x, y)] == [(80, True), (40, True)]
    before = x._version
    y.add_(1), later_x.zero_()
    assert x._version == before  # or autograd would refuse a loss that was computed from x


@needs_cuda
@pytest.mark.parametrize("slow", ["copies", "kernels"])
def test_a_real_stream_that_lags_changes_nothing(dataset, slow):
    side, served = devices._side_stream(torch.device("cuda", torch.cuda.current_device())), []
    for batch in Loader(dataset, 10, shuffle=True, device="cuda"):
        with torch.cuda.stream(side if slow == "copies" else torch.cuda.current_stream()):
            torch.cuda._sleep(2_000_000)
        served.append(batch)
    assert contents(served) == contents(Loader(dataset, 10, shuffle=True))


# ---- What only the simulation can see.


@pytest.mark.parametrize(
    ("simulated", "owner", "name"),
    [
        ("all slow", simulated_cuda.Event, "synchronize"),
        ("slow copies", simulated_cuda.Stream, "wait_event"),
        ("slow kernels", torch.Tensor, "record_stream"),
    ],
    indirect=["simulated"],
)
def test_the_simulation_notices_each_missing_rule(simulated, dataset, monkeypatch, owner, name):
    monkeypatch.setattr(owner, name, lambda *_: None)
    assert contents(Loader(dataset, 10, device="cuda")) != contents(Loader(dataset, 10))


def test_a_slab_is_one_copy_from_one_ring_and_is_sent_ahead(simulated, dataset):
    for step, _ in enumerate(Loader(dataset, 32, drop_last=True, device="cuda")):
        assert len(simulated.copied_bytes) == min(step // 3 + 2, 11)
    assert simulated.copied_bytes == [96 * 12] * 10 + [32 * 12]
    assert simulated.pinned_bytes == [(3 + 3) * (768 + 512)]
    assert simulated.threads == {threading.get_ident()}


def test_a_target_that_is_kept_holds_only_itself_on_the_card(simulated, dataset):
    kept = [y for _, y in Loader(dataset, 10, device="cuda")]
    assert simulated.allocated_bytes == sum(y.nbytes for y in kept) == 4 * 1003


def test_the_ring_has_a_limit(simulated, dataset, configure, monkeypatch):
    configure(cores=64)
    monkeypatch.setattr(devices, "_MOST_RING_BYTES", 4096)
    assert contents(Loader(dataset, 10, device="cuda")) == contents(Loader(dataset, 10))
    assert simulated.pinned_bytes == [4096]


@pytest.mark.parametrize("ending", ["break", "error"])
def test_a_pass_that_ends_early_leaves_no_copy_or_thread_running(simulated, tmp_path, ending):
    matrix = write_matrix(tmp_path / "m.npy", np.array([[1.0]] * 900 + [[np.nan]]))
    batches = iter(Loader(MatrixDataset(matrix), 10, device="cuda"))
    first = next(batches)
    if ending == "error":
        with pytest.raises(ValueError, match="row 900 has a missing value"):
            list(batches)
    del batches
    assert simulated.copies_done == len(simulated.copied_bytes) > 1
    assert (first.cpu().tolist(), running_tasks()) == ([[1.0]] * 10, 0)


@pytest.mark.parametrize("device", [None, "cuda"])
@pytest.mark.parametrize("shuffle", [False, True])
def test_every_core_gathers_at_once(simulated, dataset, configure, monkeypatch, device, shuffle):
    configure(cores=16, most_slab_batches=1)
    together, gather, calls = threading.Barrier(16, timeout=20), Encoder.gather, itertools.count()

    def gather_together(*arguments):
        if next(calls) < 16:
            together.wait()
        gather(*arguments)

    monkeypatch.setattr(Encoder, "gather", gather_together)
    assert sum(len(y) for _, y in Loader(dataset, 6, shuffle=shuffle, device=device)) == 1003
