"""What the MLP trains on: standardized, one-hot batches from a `Loader`, on this rank's device."""

import atexit
import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, distributed

from mmapmatrix._base import Floats
from mmapmatrix._features.input_encoder import InputEncoder, Measures, widen
from mmapmatrix._features.inputs import Inputs
from mmapmatrix._view.splits import shard_rows
from mmapmatrix.regress._examples import Examples
from mmapmatrix.regress._faults import CANNOT_SQUARE
from mmapmatrix.torch._data_loader import Loader
from mmapmatrix.torch._dataset import MatrixDataset
from mmapmatrix.torch._device import checked_device
from mmapmatrix.torch._ranks import find_rank

_VALIDATION_BATCH = 1024


@dataclass(frozen=True)
class Place:
    device: torch.device
    rank: int
    world_size: int

    @classmethod
    def find(cls, device: Any) -> "Place":
        """Under `torchrun`, this starts the process group if the script has not."""
        has_group = distributed.is_available() and distributed.is_initialized()
        ranks = distributed.get_world_size() if has_group else int(os.environ.get("WORLD_SIZE") or 1)
        device = _best_device(ranks) if device is None else checked_device(device)
        if ranks > 1 and device.type == "mps":
            raise ValueError("several ranks cannot train on MPS; start one process, or train on the CPU")
        if ranks > 1 and not has_group:
            if device.type == "cuda":
                device = _own_gpu() if device.index is None else device
                torch.cuda.set_device(device)
            distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
            atexit.register(_leave_group)
        return cls(device, *find_rank(None, None))


def _best_device(ranks: int) -> torch.device:
    if torch.cuda.is_available():
        return _own_gpu()
    return torch.device("mps" if ranks == 1 and torch.backends.mps.is_available() else "cpu")


def _own_gpu() -> torch.device:
    """The one that the script has set, or else this rank's. A scheduler may show each rank only its own."""
    by_rank = int(os.environ.get("LOCAL_RANK") or 0) % torch.cuda.device_count()
    chosen = torch.cuda.current_device() if torch.cuda.is_initialized() else 0
    return torch.device("cuda", chosen or by_rank)


def _leave_group() -> None:
    if distributed.is_initialized():
        distributed.destroy_process_group()


@dataclass(frozen=True)
class Scaling:
    """The network sees `(value - mean) / scale`, for each input and then each target."""

    means: Floats
    scales: Floats
    """Infinite for an input that never varies in training, which then always gives 0."""
    mean_weight: float
    """Weights are divided by it, so that their unit changes neither the steps nor the penalty."""

    @classmethod
    def of(cls, schema: Inputs, measures: Measures) -> "Scaling":
        stats = measures.stats
        varies, width = stats.min < stats.max, schema.width
        if not np.isfinite(stats.std[varies]).all() or not stats.std[varies].all():
            raise ValueError(CANNOT_SQUARE)
        input_scales = np.where(varies[:width], np.where(schema.is_numeric, stats.std[:width], 1), np.inf)
        target_scales = np.where(varies[width:], stats.std[width:], 1)
        return cls(
            np.nan_to_num(stats.mean), np.append(input_scales, target_scales), measures.weight / measures.rows
        )


@dataclass(frozen=True)
class Epochs:
    """Each pass gives inputs, targets, and the weight of each row, which is 0 if it lacks a target."""

    loader: Loader
    one_hots: dict[int, tuple[Tensor, Tensor]]

    def __len__(self) -> int:
        return len(self.loader)

    def __iter__(self) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
        return ((widen(x, self.one_hots, torch), y, weights) for x, y, weights in self.loader)


class Batches:
    """The same encoder as in `predict`, but its categories are widened on the device."""

    def __init__(self, schema: Inputs, scaling: Scaling, place: Place, size: int, seed: int) -> None:
        self.schema, self.scaling = schema, scaling
        self._place, self._size, self._seed = place, size, seed
        self._target_means = torch.tensor(scaling.means[schema.width :], device="cpu")
        self._target_scales = torch.tensor(scaling.scales[schema.width :], device="cpu")

    def shuffled(self, examples: Examples) -> Epochs:
        """Shared out among the ranks."""
        return self._epochs(examples, self._size, shuffle=True, seed=self._seed)

    def in_order(self, examples: Examples) -> Epochs:
        """This rank's shard, which may be empty: nothing waits for it step by step."""
        view = examples.view
        shard = view.with_rows(shard_rows(view.rows, self._place.world_size, self._place.rank))
        return self._epochs(replace(examples, view=shard), max(self._size, _VALIDATION_BATCH), world_size=1)

    def _epochs(self, examples: Examples, size: int, **order: Any) -> Epochs:
        device, view, scaling = self._place.device, examples.view, self.scaling
        encoder = InputEncoder(
            examples.inputs, view, scaling.means, scaling.scales, weight=examples.weight, dtype="float32"
        )
        one_hots = {
            at: (torch.tensor(rows, device=device), torch.tensor(table, dtype=torch.float32, device=device))
            for at, (rows, table) in encoder.one_hots.items()
        }
        dataset = MatrixDataset.__new__(MatrixDataset)
        dataset._set_up(view, encoder.spec, transform=lambda batch: self._prepare(*batch))
        return Epochs(Loader(dataset, size, device=device, **order), one_hots)

    def _prepare(self, features: Tensor, outcomes: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Before the move to the device: targets need float64 until they are scaled, and MPS has none."""
        targets, given = outcomes.tensor_split([len(self._target_means)], dim=1)
        # Rows without a target get no weight. Dropping them could leave a rank without its batch.
        has_targets = ~targets.isnan().any(dim=1, keepdim=True)
        targets = (targets - self._target_means) / self._target_scales
        weights = (
            torch.where(has_targets, given / self.scaling.mean_weight, 0) if given.shape[1] else has_targets
        )
        # Such a row was never checked, and an infinity in it would spread through a weight of 0.
        is_used = weights > 0
        return torch.where(is_used, features, 0), torch.where(is_used, targets, 0).float(), weights.float()
