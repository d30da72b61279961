"""The way in: how the rows of any source are read on many threads and still come out in order.

A *split* is a piece of a source that can be loaded without the others. Its *commit* is the little that
needs the splits before it, such as line numbers and new category codes. That gives *batches* of rows.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import chain
from typing import Any, TypeVar

from mmapmatrix._base import Array, Turns, ordered_map
from mmapmatrix._table.labels import Labels

Result = TypeVar("Result")


@dataclass(frozen=True)
class Batch:
    values: Array
    labels: Labels | None
    done: int
    """How many bytes of the source lie behind it."""
    bookmark: Callable[[], dict[str, Any]] | None
    """Gives, as JSON-able data, the place after this batch, if the source can go on from there."""


class Split(ABC):
    is_last = False
    """`commit` sets it where no more rows are wanted. Faults in later splits are then never raised."""

    @abstractmethod
    def load(self) -> None:
        """The costly part. Splits load in parallel."""

    @abstractmethod
    def commit(self) -> Sequence[Batch]:
        """Runs after `load`, and after the commit of the split before."""

    def release(self) -> None:  # noqa: B027
        """Its batches have been used, so their memory is free again."""


def read_splits(
    splits: Iterable[Split], finish: Callable[[Any], Result], threads: int
) -> Generator[tuple[Any, Result], None, None]:
    """Each batch with `finish` of it, in order. Both are valid until the next is asked for.

    One thread takes a split through all three steps, so its rows stay in the cache of one core.
    """
    turns = Turns()

    def work(numbered: tuple[int, Split]) -> tuple[Split, Sequence[Batch], list[Result]]:
        number, split = numbered
        split.load()
        with turns.take(number):
            batches = split.commit()
            if split.is_last:
                turns.stop()
        return split, batches, [finish(batch) for batch in batches[-1:]]

    with closing(ordered_map(work, enumerate(splits), threads, turns)) as results:
        for split, batches, last in results:
            # A split with many batches would fill the memory if all were finished ahead.
            yield from zip(batches, chain(map(finish, batches[:-1]), last), strict=True)
            if split.is_last:
                return
            split.release()


@dataclass
class Check(Split):
    """No rows, but something to do once all the splits before it are loaded."""

    action: Callable[[], None]

    def load(self) -> None:
        """There is nothing to load."""

    def commit(self) -> list[Batch]:
        self.action()
        return []
