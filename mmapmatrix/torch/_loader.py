"""`Loader`."""

import atexit
import contextlib
import operator
import weakref
from collections.abc import Generator, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch

from mmapmatrix._messages import byte_size, notify
from mmapmatrix._order import windows
from mmapmatrix._order.windows import EpochOrder, Shuffle
from mmapmatrix.torch._arguments import at_least, find_rank
from mmapmatrix.torch._dataset import MatrixDataset
from mmapmatrix.torch._device import on_device
from mmapmatrix.torch._paging import Pager
from mmapmatrix.torch._prefetch import prefetch_batches
from mmapmatrix.torch._state import Position, Stage, describe_data, load_state, save_state

_COARSE_BAND_BYTES = 8 << 20


@dataclass
class _Pass:
    """One run through the loader."""

    start: Position
    steps: int
    handed_over: int = 0

    @property
    def is_peek(self) -> bool:
        return self.handed_over <= 1


class Loader:
    """Batches of a `MatrixDataset`, prefetched on threads, with every row once an epoch across all ranks.

    Each pass is the next epoch, unless `set_epoch` says otherwise or the last pass took only one batch.

    Args:
        shuffle: True permutes blocks of the file and then the rows within large windows of them, which
            stays fast beyond memory. "full" permutes all rows at once, for data that is cached.
        drop_last: Serve full batches only.
        rank, world_size: By default those of `torch.distributed`, at first use. `world_size=1` serves all rows.
        device: Where to put the batches.
    """

    def __init__(
        self,
        dataset: MatrixDataset,
        batch_size: int,
        *,
        shuffle: Shuffle = False,
        seed: int = 0,
        drop_last: bool = False,
        rank: int | None = None,
        world_size: int | None = None,
        device: torch.device | str | int | None = None,
    ) -> None:
        if not isinstance(dataset, MatrixDataset):
            raise TypeError(
                f"Loader takes a MatrixDataset, not {type(dataset).__name__}; "
                "for part of the rows, make one of matrix.select(...) or matrix.split(...)"
            )
        if type(dataset).__getitem__ is not MatrixDataset.__getitem__:
            raise TypeError("Loader would bypass this subclass's __getitem__; use transform instead")
        if shuffle not in (False, True, "full"):
            raise ValueError(f'shuffle is False, True or "full", not {shuffle!r}')
        self.dataset = dataset
        self.batch_size = at_least(1, batch_size, "batch_size")
        self._shuffle: Shuffle = "full" if shuffle == "full" else bool(shuffle)
        self._seed = operator.index(seed)
        self._drop_last = bool(drop_last)
        self._given_rank = None if rank is None else at_least(0, rank, "rank")
        self._given_world_size = None if world_size is None else at_least(1, world_size, "world_size")
        if rank is not None and world_size is not None:
            find_rank(rank, world_size)
        self._device = None if device is None else torch.device(device)
        if self._device and self._device.type == "cuda" and not torch.cuda.is_available():
            raise RuntimeError(f"device is {device!r}, but torch finds no CUDA device")
        self._position = Position(0)
        self._pass: _Pass | None = None

    @property
    def epoch(self) -> int:
        """The epoch under way, or the next one once a pass has run out."""
        return self._position.epoch

    @property
    def sampler(self) -> "_Epochs":
        """Only for `loader.sampler.set_epoch`, which is where training frameworks look."""
        return _Epochs(self)

    def set_epoch(self, epoch: int) -> None:
        """Make the next pass this epoch, from its start or from where `load_state_dict` left it."""
        epoch = at_least(0, epoch, "epoch")
        if epoch != self.epoch or (self._pass and not self._pass.is_peek):
            self._position = Position(epoch)
        self._pass = None

    def state_dict(self) -> dict[str, Any]:
        """The point after the last batch handed over: small, JSON-able, and the same on every rank."""
        position, current = self._position, self._pass
        if current and current.handed_over == current.steps:
            position = Position(self.epoch + 1)
        elif current:
            position = current.start.advanced(current.handed_over)
        return save_state(position, self._seed, self._shuffle, self._data)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Make the next pass go on from a saved point, with its seed. World and batch size may differ."""
        self._position, self._seed = load_state(state, self._shuffle, self._data)
        self._pass = None

    def __len__(self) -> int:
        """The steps of a whole epoch, on any rank."""
        return Position(0, (self._stage,)).schedule(len(self.dataset)).steps

    def __iter__(self) -> Iterator[Any]:
        batches = self._serve()
        _unfinished.add(batches)
        return batches

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in self.__dict__.items() if name not in ("_pager", "_ranks")}

    def _serve(self) -> Generator[Any, None, None]:
        # None of this runs before the first batch is asked for: Lightning calls `iter` before `set_epoch`.
        if self._pass and not self._pass.is_peek:
            self._position, self._pass = Position(self.epoch + 1), None
        start = self._position.continued_as(self._stage)
        schedule, first_step = start.schedule(len(self.dataset)), start.stages[-1].steps
        order = EpochOrder(
            self._pager.tiling, self._shuffle, self._seed, start.epoch, start.stages[0].world_size
        )
        current = self._pass = _Pass(start, schedule.steps - first_step)
        gathered = prefetch_batches(
            self.dataset._gatherer, self._pager, order, schedule, self._ranks[0], first_step
        )
        with contextlib.closing(gathered):
            transform = self.dataset._transform
            batches = gathered if transform is None else (transform(batch) for batch in gathered)
            for batch in batches if self._device is None else on_device(batches, self._device):
                current.handed_over += 1
                yield batch
        if self._pass is current:
            self._position, self._pass = Position(start.epoch + 1), None

    @property
    def _stage(self) -> Stage:
        return Stage(self._ranks[1], self.batch_size, self._drop_last)

    @cached_property
    def _ranks(self) -> tuple[int, int]:
        rank, world_size = find_rank(self._given_rank, self._given_world_size)
        if world_size > 1 and self._given_world_size is None and not self._shuffle:
            notify(
                f"this unshuffled Loader gives each of the {world_size} ranks its own share of the rows; "
                f"pass world_size=1 to see all rows on one rank, or world_size={world_size} to confirm"
            )
        return rank, world_size

    @cached_property
    def _pager(self) -> Pager:
        pager = Pager(self.dataset._matrix)
        if pager.tiling.rows > pager.tiling.window_rows and pager.band_bytes:
            if self._shuffle == "full":
                notify('shuffle="full" decodes a whole chunk for nearly every row here; use shuffle=True')
            elif self._shuffle and pager.band_bytes > _COARSE_BAND_BYTES:
                notify(
                    f"this matrix is decoded in pieces of up to {byte_size(pager.band_bytes)}, and a shuffle mixes "
                    f"only {byte_size(windows.WINDOW_BYTES)} of them at a time; convert it for a better shuffle"
                )
        return pager

    @cached_property
    def _data(self) -> dict[str, Any]:
        return describe_data(self.dataset._matrix, self._pager.tiling)


class _Epochs:
    def __init__(self, loader: Loader) -> None:
        self.set_epoch = loader.set_epoch


_unfinished: "weakref.WeakSet[Generator[Any, None, None]]" = weakref.WeakSet()


@atexit.register
def _stop_threads() -> None:
    """A thread that comes back from native code while Python shuts down would abort the process."""
    for batches in list(_unfinished):
        with contextlib.suppress(ValueError):  # another thread is running it
            batches.close()
