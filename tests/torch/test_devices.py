"""Batches on their way to a device, and the MLP's choice of one. The GPUs here are make-believe."""

import dataclasses
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch.nn.utils.rnn import pack_padded_sequence
from torch.overrides import TorchFunctionMode
from torch.utils.data import DataLoader

from mmapmatrix.torch import Loader, MatrixDataset, MLPRegressor
from tests.matrices import write_matrix


@dataclasses.dataclass(frozen=True, slots=True)
class Batch:
    x: object
    y: torch.Tensor
    doubled: torch.Tensor = dataclasses.field(init=False)

    def __post_init__(self):
        object.__setattr__(self, "doubled", 2 * self.y)


class MovesInPlace:
    def to(self, device):
        self.device = device


def packed(x):
    return pack_padded_sequence(x, [2, 1] * (len(x) // 2), batch_first=True, enforce_sorted=False)


def first_on_meta(matrix, transform):
    return next(iter(Loader(MatrixDataset(matrix, target="id", transform=transform), 8, device="meta")))


def test_a_dataclass_goes_to_the_device(numbered):
    batch = first_on_meta(numbered, lambda it: Batch([SimpleNamespace(x=it[0]), MovesInPlace()], it[1]))
    moved = batch.x[0].x, batch.x[1], batch.y, batch.doubled
    assert [field.device.type for field in moved] == ["meta"] * 4


def test_a_packed_sequence_keeps_its_sizes_on_the_cpu(numbered):
    x, y = first_on_meta(numbered, lambda it: (packed(it[0]), it[1]))
    assert [field.device.type for field in (x.data, x.sorted_indices, y)] == ["meta"] * 3
    assert x.batch_sizes.tolist() == [8, 4]


def test_a_dataclass_is_cut_into_samples_and_a_packed_sequence_is_not(numbered):
    dataset = MatrixDataset(numbered, target="id", transform=lambda it: Batch(*it))
    assert dataset[3].x.tolist() == [6, -3]
    assert [sample.y.tolist() for sample in next(iter(DataLoader(dataset, 3, collate_fn=list)))] == [0, 1, 2]
    with pytest.raises(ValueError, match="PackedSequence, which cannot be cut into samples; use Loader"):
        next(iter(DataLoader(MatrixDataset(numbered, transform=packed), 2)))


class Chosen(Exception):
    pass


@pytest.mark.parametrize(
    ("visible", "current", "given", "expected"),
    [
        (1, 0, None, "cuda:0"),
        (4, 0, None, "cuda:3"),
        (2, 0, None, "cuda:1"),
        (4, 2, None, "cuda:2"),
        (4, 0, "cuda", "cuda:3"),
        (4, 0, "cuda:1", "cuda:1"),
    ],
)
def test_the_fourth_rank_takes_a_gpu_that_it_can_see(numbered, monkeypatch, visible, current, given, expected):
    def set_device(device):
        raise Chosen(str(device))

    monkeypatch.setenv("WORLD_SIZE", "4")
    monkeypatch.setenv("LOCAL_RANK", "3")
    answers = {
        "is_available": True,
        "is_initialized": current > 0,
        "device_count": visible,
        "current_device": current,
    }
    for name, value in answers.items():
        monkeypatch.setattr(torch.cuda, name, lambda value=value: value)
    monkeypatch.setattr(torch.cuda, "set_device", set_device)
    monkeypatch.setattr(torch.distributed, "init_process_group", lambda *_: pytest.fail("no GPU was set"))
    with pytest.raises(Chosen, match=expected):
        MLPRegressor().fit(numbered, target="id", device=given)


class MakeBelieveMps(TorchFunctionMode):
    """Keeps on the CPU whatever is sent to MPS, and notes its dtype."""

    def __init__(self):
        super().__init__()
        self.dtypes = set()

    def __torch_function__(self, function, types, args=(), kwargs=None):
        def is_mps(value):
            return isinstance(value, torch.device) and value.type == "mps"

        kwargs = kwargs or {}
        if function in (torch.device, torch._C._nn._parse_to) or not any(map(is_mps, [*args, *kwargs.values()])):
            return function(*args, **kwargs)
        kwargs = {name: "cpu" if is_mps(value) else value for name, value in kwargs.items()}
        result = function(*("cpu" if is_mps(value) else value for value in args), **kwargs)
        self.dtypes.add(result.dtype)
        return result


@pytest.fixture
def mac(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)


@pytest.mark.usefixtures("mac")
def test_mps_is_used_and_never_gets_a_float64(tmp_path):
    values = np.column_stack([np.arange(200) % 2, np.arange(200), 1e12 + np.arange(200)])
    matrix = write_matrix(tmp_path / "m.npy", values, categories={"0": ("u", "v")})
    with MakeBelieveMps() as mps:
        model = MLPRegressor(4, max_iter=2).fit(matrix, target=-1)
    assert mps.dtypes == {torch.float32, torch.int64}
    assert model.loss_curve_ == MLPRegressor(4, max_iter=2).fit(matrix, target=-1, device="cpu").loss_curve_


@pytest.mark.usefixtures("mac")
def test_several_ranks_do_not_share_mps(numbered, monkeypatch):
    def init_process_group(backend):
        raise Chosen(backend)

    monkeypatch.setenv("WORLD_SIZE", "2")
    monkeypatch.setattr(torch.distributed, "init_process_group", init_process_group)
    with pytest.raises(Chosen, match="gloo"):
        MLPRegressor().fit(numbered, target="id")
    with pytest.raises(ValueError, match="several ranks cannot train on MPS"):
        MLPRegressor().fit(numbered, target="id", device="mps")


def test_a_device_that_is_not_there_is_refused_at_once(numbered, monkeypatch):
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
    for device, message in (("mps", "no MPS device"), ("cuda:99", "CUDA device")):
        with pytest.raises(RuntimeError, match=message):
            Loader(MatrixDataset(numbered), 8, device=device)
        with pytest.raises(RuntimeError, match=message):
            MLPRegressor().fit(numbered, target="id", device=device)
