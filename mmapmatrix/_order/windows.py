"""What an order is. docs/training.md describes those that there are.

- A *position* is a row's number in the view that is trained on.
- An *order* lists every position once for an epoch: the share of rank 0, then that of rank 1, and so on.
  It is never stored, but computed for any interval that is asked for.
- A *window* is a set of positions that are in memory together. An order is served one window at a time.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from mmapmatrix._native import kernels
from mmapmatrix._order.blocks import Runs
from mmapmatrix._order.tiling import Tiling


class Window:
    """Positions that are in memory together, and the part of their order that is to be served."""

    def __init__(self, runs: Runs, key: int | None, served: range) -> None:
        self.runs = runs
        self.size = int(runs.lengths.sum())
        self._served = served
        self._permutation = None if key is None else kernels.Permutation(self.size, key)
        self._sequence = kernels.Runs(runs.firsts, runs.lengths)

    def __len__(self) -> int:
        return len(self._served)

    def fill(self, start: int, positions: NDArray[np.int64]) -> None:
        """Write the positions that are served from `start` on."""
        start += self._served.start
        if self._permutation is None:
            start += int(self.runs.firsts[0])
            positions[:] = np.arange(start, start + len(positions))
        else:
            self._permutation.fill(start, positions, self._sequence)


@dataclass(frozen=True)
class Order(ABC):
    tiling: Tiling
    seed: int
    epoch: int
    world_size: int

    def windows(self, intervals: Iterable[range]) -> Iterator[Window]:
        return chain.from_iterable(map(self.windows_of, intervals))

    @abstractmethod
    def windows_of(self, interval: range) -> Iterator[Window]:
        """The windows that serve an interval of the order, which is not empty."""
