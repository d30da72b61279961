"""What the MLP trains on: standardized, one-hot batches from a `Loader`, on this rank's device."""

import atexit
import os
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, distributed

from mmapmatrix._matrix.matrix import Matrix
from mmapmatrix._stats import Stats
from mmapmatrix.errors import MatrixWarning
from mmapmatrix.regress._base import Floats
from mmapmatrix.regress._schema import Schema
from mmapmatrix.torch._arguments import find_rank
from mmapmatrix.torch._dataset import MatrixDataset
from mmapmatrix.torch._loader import Loader
from mmapmatrix.torch._spec import Spec

_VALIDATION_BATCH = 1024


@dataclass(frozen=True)
class Place:
    device: torch.device
    rank: int
    world_size: int

    @classmethod
    def find(cls, device: Any) -> "Place":
        """Under `torchrun`, this starts the process group if the script has not."""
        if device is None and torch.cuda.is_available():
            device = f"cuda:{os.environ.get('LOCAL_RANK', torch.cuda.current_device())}"
        device = torch.device("cpu" if device is None else device)
        if int(os.environ.get("WORLD_SIZE") or 1) > 1 and not distributed.is_initialized():
            if device.type == "cuda" and device.index is not None:
                torch.cuda.set_device(device)
            distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
            atexit.register(_leave_group)
        return cls(device, *find_rank(None, None))


def _leave_group() -> None:
    if distributed.is_initialized():
        distributed.destroy_process_group()


@dataclass(frozen=True)
class Scaling:
    """The network sees `(value - mean) / scale`, for each input and then each target."""

    means: Floats
    scales: Floats
    """Infinite for an input that never varies in training, which then always gives 0."""

    @classmethod
    def of(cls, schema: Schema, stats: Stats) -> "Scaling":
        varies, width = stats.min < stats.max, schema.width
        if not np.isfinite(stats.std[varies]).all() or not stats.std[varies].all():
            raise ValueError("a column's values are too large or too small to square in float64; rescale it")
        input_scales = np.where(varies[:width], np.where(schema.is_numeric, stats.std[:width], 1), np.inf)
        target_scales = np.where(varies[width:], stats.std[width:], 1)
        return cls(np.nan_to_num(stats.mean), np.append(input_scales, target_scales))


@dataclass(frozen=True)
class Epochs:
    """Each pass gives inputs, targets, and 1 or 0 for whether each row has its targets."""

    loader: Loader
    prepare: Callable[[Tensor, Tensor], tuple[Tensor, Tensor, Tensor]]

    def __len__(self) -> int:
        return len(self.loader)

    def __iter__(self) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
        return (self.prepare(*batch) for batch in self.loader)


class Batches:
    """The dataset fills and scales the numeric features; categories are widened on the device."""

    def __init__(self, schema: Schema, scaling: Scaling, place: Place, size: int, seed: int) -> None:
        self.schema, self.scaling = schema, scaling
        self._place, self._size, self._seed = place, size, seed
        self._target_means = torch.tensor(scaling.means[schema.width :], device=place.device)
        self._target_scales = torch.tensor(scaling.scales[schema.width :], device=place.device)
        self._one_hots = {at: self._one_hot_table(inputs) for at, inputs in schema.one_hots.items()}

    def shuffled(self, matrix: Matrix) -> Epochs:
        """Shared out among the ranks."""
        dataset, device = self._dataset(matrix), self._place.device
        return Epochs(
            Loader(dataset, self._size, shuffle=True, seed=self._seed, device=device), self._prepare
        )

    def in_order(self, matrix: Matrix) -> Epochs:
        """This rank's shard, which may be empty: nothing waits for it step by step."""
        dataset = self._dataset(matrix.shard(self._place.world_size, self._place.rank))
        size = max(self._size, _VALIDATION_BATCH)
        return Epochs(Loader(dataset, size, world_size=1, device=self._place.device), self._prepare)

    def _dataset(self, matrix: Matrix) -> MatrixDataset:
        schema = self.schema
        means, scales = np.zeros(len(schema.features)), np.ones(len(schema.features))
        numeric = np.delete(np.arange(len(means)), list(schema.one_hots))
        means[numeric] = self.scaling.means[schema.starts[numeric]]
        scales[numeric] = np.nan_to_num(self.scaling.scales[schema.starts[numeric]], posinf=0)
        fills = means.copy()
        for at in schema.one_hots:
            fills[at] = len(schema.vocabularies[schema.features[at]])
        spec = Spec(
            features=list(schema.features),
            target=list(schema.targets),
            dtype="float32",
            target_dtype="float64",
            categories={name: list(values) for name, values in schema.vocabularies.items()},
            fill=fills.tolist(),
            mean=means.tolist(),
            scale=scales.tolist(),
        )
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", MatrixWarning)  # of NaNs that would reach the model: none does
            return MatrixDataset(matrix, like=spec.to_dict())

    def _one_hot_table(self, inputs: slice) -> Tensor:
        """The inputs for each code, and last for a missing one. An unseen category is a missing one."""
        shares, scales = self.scaling.means[inputs], self.scaling.scales[inputs]
        table = (np.eye(len(shares) + 1, len(shares)) - shares) / scales
        table[np.append(shares == 0, True)] = 0
        return torch.tensor(table, dtype=torch.float32, device=self._place.device)

    def _prepare(self, features: Tensor, targets: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        if self._one_hots:
            pieces, start = [], 0
            for at, table in self._one_hots.items():
                pieces += [features[:, start:at], table[features[:, at].long()]]
                start = at + 1
            features = torch.cat([*pieces, features[:, start:]], dim=1)
        # Rows without a target get no weight. Dropping them could leave a rank without its batch.
        has_targets = ~targets.isnan().any(dim=1, keepdim=True)
        targets = ((targets - self._target_means) / self._target_scales).nan_to_num()
        return features, targets.float(), has_targets.float()
