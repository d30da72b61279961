"""The way in: how the rows of any source are read on many threads and still come out in order.

A *split* is a piece of a source that can be loaded without the others. Its *commit* is the little that
needs the splits before it, such as line numbers and new category codes. That gives *batches* of rows.
A *strand* is a run of splits that can only be cut from its start, such as those of a gzip file.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any, TypeVar

from mmapmatrix._base import Array, Turns, ordered_map
from mmapmatrix._table.labels import Labels
from mmapmatrix._table.strands import ReadAhead, Shelf, Strand

Prepared = TypeVar("Prepared")


@dataclass(frozen=True)
class Batch:
    values: Array
    labels: Labels | None
    done: int
    """How many bytes of the source lie behind it."""
    bookmark: Callable[[], dict[str, Any]] | None
    """Gives, as JSON-able data, the place after this batch, if the source can go on from there."""
    complete: Callable[[], None] = field(default=lambda: None, kw_only=True)
    """What the commit has left for any thread to do. `values` is whole only after it."""


class Split(ABC):
    is_last = False
    """`commit` sets it where no more rows are wanted. Faults in later splits are then never raised."""
    held_bytes = 0
    """What it holds in memory before it is loaded."""

    def set_aside(self, shelf: Shelf) -> None:
        """Move those bytes to the disk. `load` fetches them."""
        raise NotImplementedError

    @abstractmethod
    def load(self) -> None:
        """The costly part. Splits load in parallel."""

    @abstractmethod
    def commit(self) -> Sequence[Batch]:
        """Runs after `load`, and after the commit of the split before."""

    def release(self) -> None:  # noqa: B027
        """Its batches have been used, so their memory is free again."""


def read_splits(
    splits: Iterable[Split | Strand[Split]],
    prepare: Callable[[Any], Prepared],
    threads: int,
    place: Callable[[Prepared], Callable[[], Any]] = lambda prepared: lambda: prepared,
    scratch: str | None = None,
) -> Generator[tuple[Any, Any], None, None]:
    """Each batch with its result, in order. Both are valid until the next is asked for.

    One thread takes a split through five steps, so that its rows stay near one core:

        load        commit      prepare     place       the function from `place`, which gives the result
        parallel    in order    parallel    in order    parallel

    `scratch` is a folder for what is read of later strands, where that outgrows the memory for it.
    """
    commits, places = Turns(), Turns()

    def prepared(batch: Batch) -> Prepared:
        batch.complete()
        return prepare(batch)

    def one_by_one(number: int, batches: Sequence[Batch]) -> Iterator[Any]:
        with places.take(number):
            yield from (place(prepared(batch))() for batch in batches)

    def work(numbered: tuple[int, Split]) -> tuple[Split, Sequence[Batch], Iterable[Any]]:
        number, split = numbered
        split.load()
        with commits.take(number):
            batches = split.commit()
            if split.is_last:
                commits.stop()
        if len(batches) > 1:  # they could fill the memory, so the caller's thread takes them in turn
            return split, batches, one_by_one(number, batches)
        ready = list(map(prepared, batches))
        with places.take(number):
            placed = list(map(place, ready))
        return split, batches, [finish() for finish in placed]

    with (
        closing(ReadAhead(splits, threads, scratch)) as ahead,
        closing(ordered_map(work, enumerate(ahead), threads, (commits, places), ahead.step)) as done,
    ):
        for split, batches, results in done:
            yield from zip(batches, results, strict=True)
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
