"""Training the network on one rank of any number: its steps, its validation, and when to stop."""

from __future__ import annotations

import copy
import itertools
import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor, distributed, nn

from mmapmatrix._base import Array, Floats, progress_bar
from mmapmatrix._models.network_batches import Batch, Batches
from mmapmatrix._models.network_devices import Place
from mmapmatrix._models.network_layers import EmbeddingNetwork, Layers

Loss = Callable[[Tensor, Tensor], Tensor]
"""Gives a column of losses for each target, from the network's outputs and the targets."""

_WEIGHT_DECAY, _STEPS_AT_FULL_DECAY = 0.1, 128
_AVERAGING_SHARE = 0.005  # of each step's weights in the moving average
_STEPS_AN_AVERAGING = 4  # neighbouring steps differ too little to be worth a pass over the weights each


def squared_errors(outputs: Tensor, targets: Tensor) -> Tensor:
    return (outputs - targets).square()


def log_losses(outputs: Tensor, classes: Tensor) -> Tensor:
    return nn.functional.cross_entropy(outputs, classes, reduction="none").unsqueeze(1)


class Trainer:
    """Trains a network with Adam. A pass gives each target's weighted mean loss over the rows of all ranks."""

    stale_rounds_a_halving = 3

    def __init__(self, network: Layers, loss: Loss, place: Place, rate: float, alpha: float, batch_size: int) -> None:
        self.network = self.result = network.to(place.device)
        """`result` is the network that is validated and kept."""
        self._shared: nn.Module = network
        if place.world_size > 1:
            self._shared = nn.parallel.DistributedDataParallel(network, broadcast_buffers=False)
        self._loss, self._place, self._batch_size = loss, place, batch_size
        weights = {name: each for name, each in network.named_parameters() if each.requires_grad}
        penalized = [weights.pop(name) for name in list(weights) if name.endswith("weight")]
        self._optimizer = torch.optim.Adam(penalized, rate, weight_decay=2 * alpha / batch_size, fused=True)
        self._optimizer.add_param_group({"params": list(weights.values()), "weight_decay": 0})

    def train(self, batches: Iterable[Batch], targets: int, advance: Callable[[int], object]) -> Floats:
        totals = self._zeros(targets)
        with torch.enable_grad():
            for step, losses in enumerate(self._losses(self._shared, batches, totals), 1):
                self._optimizer.zero_grad()
                losses.mean().backward()
                self._step()
                advance(step)
        return self._mean(totals)

    def evaluate(self, batches: Iterable[Batch], targets: int) -> Floats:
        totals = self._zeros(targets)
        with torch.no_grad():
            for _ in self._losses(self.result, batches, totals):
                pass
        return self._mean(totals)

    def halve_learning_rate(self) -> None:
        for group in self._optimizer.param_groups:
            group["lr"] /= 2

    def _step(self) -> None:
        self._optimizer.step()

    def _losses(self, network: nn.Module, batches: Iterable[Batch], totals: Tensor) -> Iterator[Tensor]:
        for inputs, targets, weights in batches:
            losses = self._loss(network(*inputs), targets) * weights
            totals += torch.cat([losses.detach(), weights], dim=1).sum(dim=0).to(totals.device)
            yield losses

    def _zeros(self, targets: int) -> Tensor:
        """Empty sums of each target's losses, and of the weights. They stay on the device, so that no step waits."""
        device = "cpu" if self._place.device.type == "mps" else self._place.device  # MPS has no float64
        return torch.zeros(targets + 1, dtype=torch.float64, device=device)

    def _mean(self, totals: Tensor) -> Floats:
        if self._place.world_size > 1:
            distributed.all_reduce(totals)
        return (totals[:-1] / totals[-1].clamp(min=1e-300)).cpu().numpy()


class AveragingTrainer(Trainer):
    """A trainer whose result is a moving average of the weights, which has less of the steps' noise.

    The layers' weights also decay as in AdamW: by at most a fixed share an epoch, and so hardly on a huge table.
    """

    stale_rounds_a_halving = 6  # the average already does much of what a lower rate would
    network: EmbeddingNetwork

    def __init__(
        self,
        network: EmbeddingNetwork,
        loss: Loss,
        place: Place,
        rate: float,
        alpha: float,
        batch_size: int,
        steps: int,
    ) -> None:
        """`steps` are those of an epoch."""
        super().__init__(network, loss, place, rate, alpha, batch_size)
        self._decaying = [layer.weight.detach() for layer in network.linear]
        self._decay = _WEIGHT_DECAY * min(_STEPS_AT_FULL_DECAY / steps, 1)
        # Only the parameters are averaged, so the two networks share the rest.
        shared = {id(each): each for each in network.buffers()}
        self.result = copy.deepcopy(network, shared).eval()
        self._weights, self._averages = ([p.detach() for p in each.parameters()] for each in (network, self.result))
        self._steps = 0

    def _step(self) -> None:
        super()._step()
        rate = self._optimizer.param_groups[0]["lr"]
        if self.network.many:
            self.network.sparse.step(rate, self._place.world_size, self._batch_size)
        self._steps += 1
        if self._steps <= _STEPS_AN_AVERAGING or self._steps % _STEPS_AN_AVERAGING == 0:
            # At first the average is of the last tenth of the steps, so that it soon forgets the initial weights.
            share = min(_STEPS_AN_AVERAGING * max(_AVERAGING_SHARE, 10 / self._steps), 1)
            torch._foreach_lerp_(self._averages, self._weights, share)
            torch._foreach_mul_(self._decaying, math.exp(-_STEPS_AN_AVERAGING * rate * self._decay))


@dataclass(frozen=True)
class Validation:
    batches: Iterable[Batch]
    score: Callable[[Floats], float]
    """Gives what `validation_scores_` has, from each target's loss."""
    name: str


@dataclass(frozen=True)
class Schedule:
    """A *round* is the steps between two looks at the loss: an epoch, or an equal part of a long one."""

    epochs: int
    rounds_an_epoch: int
    patience: float
    """How many rounds without a gain end the training. With infinitely many, the last weights are kept."""
    tol: float


@dataclass
class History:
    losses: list[float] = field(default_factory=list)
    scores: list[float] = field(default_factory=list)
    epochs: int = 0
    weights: dict[str, Array] = field(default_factory=dict)


def train(
    trainer: Trainer,
    batches: Batches,
    targets: int,
    validation: Validation | None,
    schedule: Schedule,
    progress: bool | None,
) -> History:
    """Train until the loss stops falling. Every rank gets the same losses, and so takes the same decisions."""
    history, best, stale = History(), math.inf, 0
    ends = np.linspace(0, len(batches), schedule.rounds_an_epoch + 1).round().astype(int).tolist()
    for history.epochs in range(1, schedule.epochs + 1):
        epoch = iter(batches)
        for first, stop in itertools.pairwise(ends):
            status = f"epoch {history.epochs}"
            if validation is not None and history.scores:
                status += f", validation {validation.name} {history.scores[-1]:.4f}"
            # The last round runs the loader out, which is what begins its next epoch.
            steps = itertools.islice(epoch, stop - first if stop < len(batches) else None)
            with progress_bar(progress, status, len(batches), " batches", first) as advance:
                loss = float(trainer.train(steps, targets, lambda done: advance(first + done)).mean())  # noqa: B023
            history.losses.append(loss)
            if validation is not None:
                losses = trainer.evaluate(validation.batches, targets)
                history.scores.append(validation.score(losses))
                loss = float(losses.mean())
            if not math.isfinite(loss + history.losses[-1]):
                raise ValueError(f"the loss is not finite in epoch {history.epochs}; lower learning_rate_init")
            stale = 0 if loss < best * (1 - schedule.tol) else stale + 1
            if loss < best or schedule.patience == math.inf:
                best, history.weights = min(loss, best), trainer.result.arrays()
            if stale >= schedule.patience:
                return history
            if stale and stale % trainer.stale_rounds_a_halving == 0:
                trainer.halve_learning_rate()
    return history
