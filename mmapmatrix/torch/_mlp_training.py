"""The MLP's network and its passes, on one rank of any number."""

import itertools
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn

from mmapmatrix._base import Array, Floats, progress_bar
from mmapmatrix.torch._mlp_batches import Epochs, Place


class Trainer:
    """A pass returns each target's weighted mean squared error over the rows of all ranks."""

    def __init__(self, sizes: list[int], place: Place, learning_rate: float, decay: float, seed: int) -> None:
        with torch.random.fork_rng(devices=[]):  # the caller's own random numbers stay as they were
            torch.default_generator.manual_seed(seed)
            self._layers = [nn.Linear(*shape, dtype=torch.float32) for shape in itertools.pairwise(sizes)]
        steps = [step for layer in self._layers for step in (layer, nn.ReLU())]
        self._network = nn.Sequential(*steps[:-1]).to(place.device)
        self._shared = (
            self._network if place.world_size == 1 else nn.parallel.DistributedDataParallel(self._network)
        )
        self._place, self._targets = place, sizes[-1]
        groups: list[dict[str, Any]] = [
            {"params": [layer.weight for layer in self._layers], "weight_decay": decay},
            {"params": [layer.bias for layer in self._layers]},
        ]
        self._optimizer = torch.optim.Adam(groups, learning_rate, fused=True)

    def train_epoch(self, epochs: Epochs, status: str, progress: bool | None) -> Floats:
        totals = self._zeros()
        with torch.enable_grad(), progress_bar(progress, status, len(epochs), " batches") as advance:
            for step, squared in enumerate(self._squared_errors(self._shared, epochs, totals), 1):
                self._optimizer.zero_grad()
                squared.mean().backward()
                self._optimizer.step()
                advance(step)
        return self._mean(totals)

    def evaluate(self, epochs: Epochs) -> Floats:
        totals = self._zeros()
        with torch.no_grad():
            for _ in self._squared_errors(self._network, epochs, totals):
                pass
        return self._mean(totals)

    def halve_learning_rate(self) -> None:
        for group in self._optimizer.param_groups:
            group["lr"] /= 2

    def layers(self) -> dict[str, Array]:
        """A copy of the weights, laid out as scikit-learn does."""
        return {
            f"{name}_{at}": values.detach().cpu().numpy().T.copy()
            for at, layer in enumerate(self._layers)
            for name, values in (("coef", layer.weight), ("intercept", layer.bias))
        }

    def _squared_errors(self, network: nn.Module, epochs: Epochs, totals: Tensor) -> Iterator[Tensor]:
        for inputs, targets, weights in epochs:
            squared = (network(inputs) - targets).square() * weights
            totals += torch.cat([squared.detach(), weights], dim=1).sum(dim=0).to(totals.device)
            yield squared

    def _zeros(self) -> Tensor:
        """Each target's sum of squared errors, then the weights'. It stays on the device, so no step waits."""
        device = "cpu" if self._place.device.type == "mps" else self._place.device  # MPS has no float64
        return torch.zeros(self._targets + 1, dtype=torch.float64, device=device)

    def _mean(self, totals: Tensor) -> Floats:
        if self._place.world_size > 1:
            torch.distributed.all_reduce(totals)
        return (totals[:-1] / totals[-1]).cpu().numpy()
