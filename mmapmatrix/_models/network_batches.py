"""What the network trains on: batches from a `Loader` on this rank's device, as places or else standardized."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from mmapmatrix._base import Floats
from mmapmatrix._load.encoder import widen
from mmapmatrix._load.features import Spec, as_list
from mmapmatrix._load.tensors import Loader, MatrixDataset
from mmapmatrix._models.design import CodedEncoder
from mmapmatrix._models.examples import CANNOT_SQUARE, Examples
from mmapmatrix._models.moments import Measures
from mmapmatrix._models.network_devices import Place
from mmapmatrix._models.network_inputs import Bins

Batch = tuple[tuple[Tensor, ...], Tensor, Tensor]
"""The network's arguments, the targets, and the weight of each row, which is 0 if it lacks a target."""


@dataclass(frozen=True)
class Scaling:
    """The network sees `(value - mean) / scale`, for each input and then each target."""

    means: Floats
    scales: Floats
    """The standard deviations. One is infinite for an input that never varies in training, which then always gives 0.
    """
    mean_weight: float
    """What the weights are divided by, so that their unit changes neither the steps nor the penalty."""

    @classmethod
    def of(cls, spec: Spec, measures: Measures) -> Scaling:
        stats = measures.stats
        varies, width = stats.min < stats.max, spec.width
        if not np.isfinite(stats.std[varies]).all() or not stats.std[varies].all():
            raise ValueError(CANNOT_SQUARE)
        input_scales = np.where(varies[:width], np.where(spec.is_numeric, stats.std[:width], 1), np.inf)
        target_scales = np.where(varies[width:], stats.std[width:], 1)
        return cls(np.nan_to_num(stats.mean), np.append(input_scales, target_scales), measures.weight / measures.rows)


def standardizing(spec: Spec, means: Floats, scales: Floats) -> Spec:
    """`spec` with its inputs filled and scaled. The arrays are those of a `Scaling`."""
    means, scales = means[: spec.width], scales[: spec.width]
    return replace(spec, fill=means, mean=means, scale=np.where(np.isinf(scales), 0, scales))


@dataclass(frozen=True)
class Batches:
    """Each pass is an epoch."""

    loader: Loader
    finish: Callable[[Any], Batch]
    """What is left to do to a batch once it is on the device."""

    def __len__(self) -> int:
        return len(self.loader)

    def __iter__(self) -> Iterator[Batch]:
        return map(self.finish, self.loader)


@dataclass(frozen=True)
class Feeding:
    """How examples become batches."""

    scaling: Scaling
    place: Place
    bins: Bins | None
    """None for the plain network."""

    def batches(self, examples: Examples, classes: Floats | None, size: int, **order: Any) -> Batches:
        """With `classes`, as they are read, a target is its number among them. `order` is for the loader."""
        spec, device = examples.spec, self.place.device
        # Rows go to a CUDA device as they are, many batches in one copy. MPS lacks float64, so the CPU prepares for it.
        here = device if device.type == "cuda" else torch.device("cpu")
        bounds = None if classes is None else torch.tensor(classes[:-1], device=here)
        placing = None
        if self.bins is not None:
            encoder = CodedEncoder(examples.view, replace(spec, fill=self.scaling.means[: spec.width]))
            placing = Placing(encoder, self.bins, here)

        def prepared(batch: tuple[Tensor, Tensor]) -> Batch:
            features, targets, weights = _weighted(len(spec.targets), *batch)
            targets = targets.float() if bounds is None else torch.searchsorted(bounds, targets[:, 0].contiguous())
            return (features,) if placing is None else placing(features), targets, weights

        dataset = MatrixDataset.__new__(MatrixDataset)
        served = self._served(examples, has_classes=classes is not None)
        dataset._set_up(examples.view, served, transform=None if here == device else prepared)
        tables = {  # on the device, so that only the codes have to travel
            at: (torch.tensor(rows, device=device), torch.tensor(table, dtype=torch.float32, device=device))
            for at, (rows, table) in (dataset._encoder.one_hot_tables if placing is None else {}).items()
        }

        def finished(batch: Any) -> Batch:
            inputs, targets, weights = prepared(batch) if here == device else batch
            return (widen(inputs[0], tables, torch),) if tables else inputs, targets, weights

        return Batches(Loader(dataset, size, device=device, **order), finished)

    def _served(self, examples: Examples, has_classes: bool) -> Spec:
        spec, scaling = examples.spec, self.scaling
        # A dataset would check the weights of the rows that have no target too, so they go as a last target.
        weight = as_list(spec.sample_weight)
        means, scales = (0.0, 1.0) if has_classes else (scaling.means[spec.width :], scaling.scales[spec.width :])
        served = replace(
            spec,
            dtype="float32" if self.bins is None or np.can_cast(examples.view.dtype, np.float32) else "float64",
            target=(*spec.targets, *weight),
            sample_weight=None,
            target_mean=np.append(means, [0.0] * len(weight)),
            target_scale=np.append(scales, [scaling.mean_weight] * len(weight)),
        )
        return standardizing(served, scaling.means, scaling.scales) if self.bins is None else served


class Placing:
    """Gives the places of the numbers and of the categories, from features that are as the encoder's view has them."""

    def __init__(self, encoder: CodedEncoder, bins: Bins, device: torch.device) -> None:
        layout, self._bins = encoder.layout, bins
        # For one categorical feature after another: the place of a missing value, and then that of each code.
        tables = [np.roll(table, 1) - at.start for (table, _), at in zip(encoder._tables, layout.levels, strict=True)]
        self._places = torch.tensor(np.concatenate([[], *tables]), dtype=torch.float32, device=device)
        self._firsts = torch.tensor(np.cumsum([1, *map(len, tables)])[:-1], device=device)
        self._coded = torch.tensor(layout.features, dtype=torch.int64, device=device)
        self._numeric = torch.tensor(np.delete(np.arange(len(encoder.spec.features)), layout.features), device=device)
        self._edges, self._missing = (torch.tensor(each, device=device) for each in (bins.edges, bins.missing))

    def __call__(self, features: Tensor) -> tuple[Tensor, Tensor]:
        numbers, places = features, features[:, :0]
        if len(self._coded):
            # Measuring the rows has checked their codes.
            codes = features.index_select(1, self._coded).nan_to_num_(-1).long()
            numbers, places = features.index_select(1, self._numeric), self._places.take(codes + self._firsts)
        if features.device.type == "cpu":
            return torch.from_numpy(self._bins.places(numbers.numpy())), places
        return searched_places(numbers, self._edges, self._missing), places


def searched_places(numbers: Tensor, edges: Tensor, missing: Tensor) -> Tensor:
    """`Bins.places` on any device."""
    values = numbers.T.double().contiguous()
    bins = (torch.searchsorted(edges, values) - 1).clamp_(0, edges.shape[1] - 2)
    low, high = edges.gather(1, bins), edges.gather(1, bins + 1)
    places = bins.float() + ((values - low) / (high - low)).clamp_(min=0).float()
    return torch.where(values.isnan(), missing.unsqueeze(1), places).T


def _weighted(target_count: int, features: Tensor, outcomes: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Give rows without a target no weight. Dropping them could leave a rank without its batch."""
    targets, given = outcomes.tensor_split([target_count], dim=1)
    has_targets = ~targets.isnan().any(dim=1, keepdim=True)
    weights = (torch.where(has_targets, given, 0) if given.shape[1] else has_targets).float()
    is_used = weights > 0  # any other row was never checked, and an infinity in it would spread through a weight of 0
    if features.device.type == "cpu" and is_used.all():  # asking a GPU would make the step wait
        return features, targets, weights
    return torch.where(is_used, features, 0), torch.where(is_used, targets, 0), weights
