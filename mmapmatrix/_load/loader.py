"""What a loader does in any framework: epochs, steps and saved states."""

from __future__ import annotations

import atexit
import contextlib
import weakref
from abc import ABC, abstractmethod
from collections.abc import Generator, Iterator, Mapping
from itertools import takewhile
from typing import Any, ClassVar

from mmapmatrix._base import (
    WarningKind,
    at_least,
    byte_size,
    cached_property,
    config,
    either,
    warn,
)
from mmapmatrix._base.buffers import Recycler
from mmapmatrix._base.checks import boolean, whole_number
from mmapmatrix._load.dataset import RowDataset, SequencesOfRows, require_dataset
from mmapmatrix._load.order import ORDERS, Order, SequenceOrder, Shuffle, Tiling, positions_of_batches
from mmapmatrix._load.paging import Pager
from mmapmatrix._load.slabs import Carrier, HostCarrier, prefetch_batches
from mmapmatrix._load.state import (
    Pass,
    Position,
    Stage,
    describe_additions,
    describe_data,
    load_state,
    require_same_classes,
    save_state,
    saved_sequences,
)
from mmapmatrix._load.weighted import ItemWeights, WeightedOrder, measure_weights
from mmapmatrix._saving import Pickled


class EpochLoader(Pickled, ABC):
    """A loader in any framework. A subclass says what its rank is, and may change the batches."""

    _dataset_class: ClassVar[type[RowDataset]]
    _shared_ranks: tuple[int, int] | None = None
    _weights: ItemWeights | None = None
    _position: Position
    _pass: Pass | None
    """The pass that the position follows."""

    def __init__(
        self,
        dataset: RowDataset,
        batch_size: int,
        *,
        shuffle: Shuffle = False,
        seed: int = 0,
        weights: str | int | None = None,
        drop_last: bool = False,
        rank: int | None = None,
        world_size: int | None = None,
    ) -> None:
        require_dataset(dataset, self._dataset_class, batch_size)
        if shuffle not in tuple(ORDERS):
            raise ValueError(f"shuffle is {either(list(map(repr, ORDERS)))}, not {shuffle!r}")
        self.dataset = dataset
        self.batch_size = at_least(1, batch_size, "batch_size")
        self._shuffle = next(key for key in ORDERS if key == shuffle)
        self._seed = whole_number(seed, "seed")
        self._drop_last = boolean(drop_last, "drop_last")
        self._given_rank, self._given_world_size = given_ranks(rank, world_size)
        self._position, self._pass = Position(0), None
        if weights is not None:
            self._shuffle = self._shuffle or True
            self._weights = measure_weights(dataset, weights, self._tiling)

    @abstractmethod
    def _find_rank(self) -> tuple[int, int]:
        """The rank and the world size, as given or else from the framework."""

    def _require_agreement(self) -> None:
        """Refuse a shuffle that other ranks do not share, where there is a way to ask them."""

    def _new_carrier(self) -> Carrier[Any]:
        return HostCarrier(self.dataset, self._recycler)

    def _deliver(self, batches: Iterator[Any]) -> Iterator[Any]:
        """The last change to the batches, which comes after the transform."""
        return batches

    @property
    def epoch(self) -> int:
        """The epoch under way, or the next one once a pass has run out."""
        return self._position.epoch

    @property
    def sampler(self) -> _Epochs:
        """An object with `set_epoch`, since `loader.sampler.set_epoch` is where training frameworks look."""
        return _Epochs(self)

    @property
    def batch_sampler(self) -> _BatchPositions:
        """The batches' positions, for frameworks only: Lightning inspects them, and Accelerate skips batches
        through them.
        """
        return _BatchPositions(self)

    def set_epoch(self, epoch: int) -> None:
        """Make the next pass this epoch, from its start or from where `load_state_dict` left it.

        Args:
            epoch: From 0.

        >>> from mmapmatrix.torch import Loader, MatrixDataset
        >>> loader = Loader(MatrixDataset("homes.npy", target="price"), 3, shuffle=True)
        >>> loader.set_epoch(7)
        >>> loader.epoch
        7
        """
        epoch = at_least(0, epoch, "epoch")
        if epoch != self.epoch or (self._pass and not self._pass.is_peek):
            self._position = Position(epoch)
        self._forget_passes()

    def state_dict(self) -> dict[str, Any]:
        """The point after the last batch handed over: small, JSON-able, and the same on every rank.

        >>> from mmapmatrix.torch import Loader, MatrixDataset
        >>> loader = Loader(MatrixDataset("homes.npy", target="price"), 3, shuffle=True)
        >>> loader.state_dict()["epoch"]
        0
        """
        position, current = self._position, self._waiting_pass() or self._pass
        if current and current.handed_over == current.steps:
            position = Position(current.start.epoch + 1)
        elif current:
            position = current.start.advanced(current.handed_over)
        return save_state(position, self._seed, self._shuffle, self._data)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Make the next pass go on from a saved point, with its seed. World and batch size may differ.

        Args:
            state: What `state_dict` gave, for the same rows and `shuffle`.

        >>> from mmapmatrix.torch import Loader, MatrixDataset
        >>> loader = Loader(MatrixDataset("homes.npy", target="price"), 3, shuffle=True)
        >>> first = next(iter(loader))
        >>> loader.load_state_dict(loader.state_dict())
        >>> [len(y) for x, y in loader]
        [1]
        """
        require_same_classes(state, self.dataset._encoder.view, self.dataset._spec)
        if (earlier := self._ignoring_times_if_saved_so(state)) is not None:
            earlier._position, earlier._seed = load_state(state, self._shuffle, earlier._data)
            vars(self).update(vars(earlier))
        else:
            self._position, self._seed = load_state(state, self._shuffle, self._data)
        self._forget_passes()

    def _ignoring_times_if_saved_so(self, state: Any) -> EpochLoader | None:
        """A loader like this one of the sequences that run across gaps in time, if the state is for those."""
        saved = saved_sequences(state)
        if not isinstance(self.dataset, SequencesOfRows) or saved in (None, self._data["sequences"]):
            return None
        dataset = self.dataset._ignoring_times()
        if saved != describe_additions(sequences=dataset._sequences)["sequences"]:
            return None
        other = object.__new__(type(self))
        vars(other).update({name: value for name, value in vars(self).items() if name not in ("_data", "_tiling")})
        other.dataset = dataset
        if self._weights is not None:
            key = self._weights.view.names[0] if self._weights.classes is None else "balanced"
            other._weights = measure_weights(dataset, key, other._tiling)
        return other

    def __len__(self) -> int:
        """The steps of a whole epoch, on any rank."""
        return Position(0, (self._stage,)).schedule(len(self.dataset)).steps

    def __iter__(self) -> Iterator[Any]:
        return closed_at_exit(self._serve())

    def _serve(self) -> Generator[Any, None, None]:
        # None of this runs before the first batch is asked for, since Lightning calls `iter` before `set_epoch`.
        start = self._next_start.continued_as(self._stage)
        schedule, first_step = start.schedule(len(self.dataset)), start.stages[-1].steps
        encoder, carrier, rank = self.dataset._encoder, self._new_carrier(), self._ranks[0]
        gathered = prefetch_batches(encoder, carrier, self._pager, self._order(start), schedule, rank, first_step)
        with contextlib.closing(gathered):
            transform = self.dataset._transform
            batches = gathered if transform is None else (transform(batch) for batch in gathered)
            yield from self._counted(self._deliver(batches), Pass(start, schedule.steps - first_step))

    def _serve_positions(self) -> Iterator[list[int]]:
        """The batches of a whole epoch, even a restored one, since the caller skips what it has had."""
        resumed = self._next_start.continued_as(self._stage)
        if len(resumed.stages) > 1:
            raise ValueError(
                "this epoch began with another world size or batch size, so its batches cannot be skipped by "
                "count; iterate the loader itself, which goes on from its state"
            )
        start = Position(resumed.epoch, (self._stage,))
        schedule = start.schedule(len(self.dataset))
        batches = positions_of_batches(self._order(start), schedule, self._ranks[0])
        yield from self._counted(batches, Pass(start, schedule.steps))

    def _order(self, start: Position) -> Order:
        if self._shuffle and self._ranks[1] > 1:
            self._require_agreement()
        tiling, settings = self._tiling, (self._seed, start.epoch, start.stages[0].world_size)
        if self._weights is None:
            order = ORDERS[self._shuffle](tiling, *settings)
        else:
            order = WeightedOrder(tiling, *settings, self._weights.for_order(), self._shuffle == "full")
        sequences = self.dataset._sequences
        return order if sequences is None else SequenceOrder(tiling, *settings, order, sequences)

    @property
    def _stage(self) -> Stage:
        return Stage(self._ranks[1], self.batch_size, self._drop_last)

    @property
    def _ranks(self) -> tuple[int, int]:
        """The rank and the world size.

        A process that was alone asks again, as `len` may come before the ranks are started.
        """
        if self._shared_ranks is not None:
            return self._shared_ranks
        rank, world_size = self._find_rank()
        if world_size > 1 and self._given_world_size is None and not self._shuffle:
            is_uneven = len(self.dataset) % world_size and not self._drop_last
            caution = ". Their last batches differ in size, so gather results as objects, not as tensors"
            warn(
                WarningKind.SHARED_AMONG_RANKS,
                f"this unshuffled Loader gives each of the {world_size} ranks its own share of the rows; "
                f"pass world_size=1 to see all rows on one rank, or world_size={world_size} to confirm"
                f"{caution if is_uneven else ''}",
            )
        if world_size > 1:
            self._shared_ranks = rank, world_size
        return rank, world_size

    @cached_property
    def _pager(self) -> Pager:
        pager = Pager(self.dataset._encoder.view)
        if pager.tiling.rows > pager.tiling.window_rows and pager.chunk_bytes:
            if self._shuffle == "full":
                text = 'shuffle="full" decodes a whole chunk for nearly every row here; use shuffle=True'
                warn(WarningKind.POOR_SHUFFLE, text)
            elif self._shuffle and pager.chunk_bytes > config().coarse_chunk_bytes:
                warn(
                    WarningKind.POOR_SHUFFLE,
                    f"this matrix is decoded in pieces of up to {byte_size(pager.chunk_bytes)}, and a shuffle mixes "
                    f"only {byte_size(config().window_bytes)} of them at a time; convert it for a better shuffle",
                )
        return pager

    @cached_property
    def _recycler(self) -> Recycler:
        return Recycler()

    @cached_property
    def _data(self) -> dict[str, Any]:
        data = describe_data(self.dataset._encoder.view, self._tiling)
        return data | describe_additions(sequences=self.dataset._sequences, weights=self._weights)

    @cached_property
    def _tiling(self) -> Tiling:
        """The tiling of the dataset's items, which are rows or sequences."""
        sequences, of_rows = self.dataset._sequences, self._pager.tiling
        return of_rows if sequences is None else sequences.tiling(of_rows)

    # ---- Passes: which one the position follows, where several are open at once

    def _counted(self, batches: Iterator[Any], current: Pass) -> Iterator[Any]:
        """Count a pass's batches. The position follows the pass that last handed one over, unless that was a peek."""
        open_passes = self._open_passes
        open_passes[id(current)] = current
        if id(self._pass) not in open_passes:
            self._position, self._pass = current.start, current
        try:
            for batch in batches:
                current.handed_over, current.overtaken = current.handed_over + 1, 0
                if current.handed_over == 2:  # no peek, then
                    for earlier in takewhile(lambda other: other is not current, list(open_passes.values())):
                        earlier.overtaken += 1
                if self._pass is not current and not current.is_peek and id(current) in open_passes:
                    self._position, self._pass = current.start, current
                yield batch
                if len(open_passes) > 1:
                    for later in takewhile(lambda other: other is not current, list(open_passes.values())[::-1]):
                        later.is_inner = True
            if id(current) in open_passes:
                self._position, self._pass = Position(current.start.epoch + 1), None
        finally:
            open_passes.pop(id(current), None)

    @cached_property
    def _open_passes(self) -> dict[int, Pass]:
        """The passes that began since the position was last set and can still go on, by their ids."""
        return {}

    def _forget_passes(self) -> None:
        self._pass = None
        self._open_passes.clear()

    def _waiting_pass(self) -> Pass | None:
        """The outer loop's pass, if it has waited for an inner one that is now over.

        A loop that waits looks just like an iterator left lying. After one later pass, taking it for a loop at worst
        repeats that pass. During one, or after several, only a peek is taken to be left lying.
        """
        passes = [each for each in list(self._open_passes.values()) if not (each.is_inner and each.is_peek)]
        waiting = [each for each in passes if each.overtaken]
        is_inner_over = all(each.overtaken or each.is_peek for each in passes)
        unfinished = [each for each in waiting if 1 < each.handed_over < each.steps]
        if any(each.overtaken > 1 or not is_inner_over for each in unfinished):
            raise RuntimeError(
                "an earlier pass over this Loader is unfinished, so it is unclear which pass to resume; give an inner "
                "loop a Loader of its own, or delete the iterator that is left lying"
            )
        return next((each for each in waiting if each.overtaken == 1 and is_inner_over), None)

    @property
    def _next_start(self) -> Position:
        return Position(self._position.epoch + 1) if self._pass and not self._pass.is_peek else self._position


class _Epochs:
    def __init__(self, loader: EpochLoader) -> None:
        self.set_epoch = loader.set_epoch


class _BatchPositions:
    """What a stock `DataLoader` takes as its `batch_sampler`. A run through it counts as a pass."""

    def __init__(self, loader: EpochLoader) -> None:
        self._loader = loader

    def __len__(self) -> int:
        return len(self._loader)

    def __iter__(self) -> Iterator[list[int]]:
        return self._loader._serve_positions()


def given_ranks(rank: int | None, world_size: int | None) -> tuple[int | None, int | None]:
    rank = None if rank is None else at_least(0, rank, "rank")
    world_size = None if world_size is None else at_least(1, world_size, "world_size")
    return (rank, world_size) if rank is None or world_size is None else checked_rank(rank, world_size)


def checked_rank(rank: int, world_size: int) -> tuple[int, int]:
    if rank >= world_size:
        raise ValueError(f"rank runs from 0 to {world_size - 1} for world_size={world_size}, so cannot be {rank}")
    return rank, world_size


# ---- Passes that are left unfinished

_unfinished: weakref.WeakSet[Generator[Any, None, None]] = weakref.WeakSet()


def closed_at_exit(batches: Generator[Any, None, None]) -> Iterator[Any]:
    _unfinished.add(batches)
    return batches


@atexit.register
def _stop_threads() -> None:
    """Close unfinished passes at exit, while their threads can still answer.

    Closing a pass waits for the threads that gather. Left to the last collection, it would wait for ever for one that
    `_base/threads.py` had given up on, as on a slow disk.
    """
    for batches in list(_unfinished):
        with contextlib.suppress(ValueError):  # another thread is running this generator
            batches.close()
