"""The way in: how the rows of any source are read on many threads and still come out in order.

A *piece* is a part of a source that can be loaded without the others. Its *commit* is the little that needs the pieces
before it, such as line numbers and new category codes, and gives *batches* of rows. `SerialPieces` are those that can
only be cut one after another, as a gzip file's are.
"""

from __future__ import annotations

import shutil
import tempfile
import threading
import weakref
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing, nullcontext, suppress
from dataclasses import dataclass, field
from typing import Any, Generic, Protocol, TypeVar

from mmapmatrix._base import (
    Array,
    Turns,
    WarningRecord,
    WarningTotal,
    collecting_warnings,
    config,
    emit,
    machine,
    ordered_map,
    system,
)
from mmapmatrix._table.side_columns import Sides

Prepared = TypeVar("Prepared")


@dataclass(frozen=True)
class Batch:
    values: Array
    sides: Sides
    done: int
    """How many bytes of the source have been read, up to the end of this batch."""
    bookmark: Callable[[], dict[str, Any]] | None
    """Gives the place after this batch as JSON-able data, for a checkpoint. None if the source cannot go on from there.
    """
    complete: Callable[[], None] = field(default=lambda: None, kw_only=True)
    """The work that the commit has left for any thread to do. `values` is whole only after it."""


class Piece(ABC):
    is_last = False
    """Whether no more rows are wanted, which `commit` decides. Faults in later pieces are then never raised."""
    held_bytes = 0
    """The bytes that the piece holds in memory before it is loaded."""

    def set_aside(self, spill: SpillFile) -> None:
        """Move the held bytes to the disk, from where `load` fetches them."""
        raise NotImplementedError

    @abstractmethod
    def load(self) -> None:
        """Do the costly part of the work. Pieces load in parallel."""

    @abstractmethod
    def commit(self) -> Sequence[Batch]:
        """Give the piece's batches. This runs after `load`, and after the commit of the piece before."""

    def release(self) -> None:  # noqa: B027
        """Give back the piece's memory, now that its batches have been used."""


# The pieces at work, the files that are read ahead and the spill files get a share each. The output has the rest.
_SHARES_OF_DESCRIPTORS = 6


def read_pieces(
    pieces: Iterable[Piece | SerialPieces[Piece]],
    prepare: Callable[[Any], Prepared],
    threads: int,
    place: Callable[[Prepared], Callable[[], Any]] = lambda prepared: lambda: prepared,
    scratch: str | None = None,
) -> Generator[tuple[Any, Any], None, None]:
    """Yield each batch with its result, in order. Both are valid until the next is asked for.

    One thread takes a piece through five steps, so that its rows stay near one core:

        load        commit      prepare     place       the function from `place`, which gives the result
        parallel    in order    parallel    in order    parallel

    `scratch` is a folder for what is read ahead of later files, where that outgrows the memory for it.
    """
    commits, places = Turns(), Turns()
    most_files = max(machine.spare_descriptors() // _SHARES_OF_DESCRIPTORS, 1)
    threads = min(threads, most_files)

    def prepared(batch: Batch) -> Prepared:
        batch.complete()
        return prepare(batch)

    def one_by_one(number: int, batches: Sequence[Batch]) -> Iterator[Any]:
        with places.take(number):
            yield from (place(prepared(batch))() for batch in batches)

    def work(numbered: tuple[int, Piece]) -> tuple[Piece, Sequence[Batch], Iterable[Any]]:
        number, piece = numbered
        piece.load()
        with commits.take(number):
            batches = piece.commit()
            if piece.is_last:
                commits.stop()
        if len(batches) > 1:  # all at once they could fill the memory, so the caller's thread takes them in turn
            return piece, batches, one_by_one(number, batches)
        ready = list(map(prepared, batches))
        with places.take(number):
            placed = list(map(place, ready))
        return piece, batches, [finish() for finish in placed]

    with (
        closing(ReadAhead(pieces, threads, scratch, most_files)) as ahead,
        closing(ordered_map(work, enumerate(ahead), threads, (commits, places), ahead.step)) as done,
    ):
        for piece, batches, results in done:
            yield from zip(batches, results, strict=True)
            if piece.is_last:
                return
            piece.release()


@dataclass
class Check(Piece):
    """A piece without rows, whose commit runs `action` once all the pieces before it are committed."""

    action: Callable[[], None]

    def load(self) -> None:
        """There is nothing to load."""

    def commit(self) -> list[Batch]:
        self.action()
        return []


# ---- Reading ahead in the files or row groups that come after the current one.
#
# Only one thread at a time can unpack a gzip file. The others would stand idle, so each takes a step in a later
# file instead. What they read waits in memory, and beyond a limit on the disk, until its turn comes.


class SpillFile:
    """A file without a name, which goes with its last user, and with a process that is killed."""

    def __init__(self, folder: str) -> None:
        self._file = tempfile.TemporaryFile(dir=folder, buffering=0)  # noqa: SIM115
        weakref.finalize(self, self._file.close).atexit = False  # a daemon thread may still be reading then

    @property
    def size(self) -> int:
        return self._file.tell()

    def put(self, data: Any) -> range:
        """Append some bytes, and return the place to `get` them from."""
        start, rest = self._file.tell(), memoryview(data)
        while rest:
            rest = rest[self._file.write(rest) :]
        return range(start, self._file.tell())

    def get(self, place: range, buffer: Any) -> None:
        rest = memoryview(buffer)[: len(place)]
        while rest:
            if not (count := system.read_at(self._file.fileno(), rest, place.stop - len(rest))):
                raise OSError("a temporary file was cut short while it was in use")
            rest = rest[count:]


class _Held(Protocol):
    held_bytes: int

    def set_aside(self, spill: SpillFile) -> None: ...


Item = TypeVar("Item", bound=_Held, covariant=True)


@dataclass(frozen=True)
class SerialPieces(Generic[Item]):
    """Pieces that can only be cut in order, by one thread at a time. Several such series are read side by side.

    A source yields either these or bare pieces.
    """

    pieces: Iterator[Item]
    memory: int = 0
    """The bytes that the series' reader holds while it is open."""


@dataclass
class _Step:
    """The outcome of cutting one more piece of a series. Its error and warnings belong at its place in the order."""

    piece: Any = None
    error: Exception | None = None
    warnings: list[WarningRecord | WarningTotal] = field(default_factory=list)
    in_memory: int = 0
    on_disk: int = 0


@dataclass
class _Open:
    series: SerialPieces[Any]
    lock: threading.Lock = field(default_factory=threading.Lock)
    steps: deque[_Step] = field(default_factory=deque)
    is_worth_a_step: bool = True
    spill: SpillFile | None = None


class ReadAhead(Generic[Item]):
    """Iterates over the pieces in order, on one thread at a time. Any other thread may call `step`."""

    def __init__(
        self, source: Iterable[Item | SerialPieces[Item]], threads: int, scratch: str | None, most_files: int
    ) -> None:
        """`most_files` limits the open series, and likewise the spill files."""
        self._source, self._threads, self._scratch = iter(source), threads, scratch
        self._most_files = most_files
        self._spills: weakref.WeakSet[SpillFile] = weakref.WeakSet()
        self._lock = threading.Lock()
        self._open: deque[_Open] = deque()
        self._has_more = True
        self._in_memory = self._on_disk = 0

    def __iter__(self) -> Iterator[Item]:
        for item in self._source:
            if isinstance(item, SerialPieces):
                self._open.append(_Open(item))
                yield from self._in_series()
                return
            yield item

    def step(self) -> bool:
        """Read one piece of a later series. False if there is none to read, or no room for it."""
        if not self._open or not (later := self._claim()):
            return False
        try:
            step = _advance(later.series.pieces)
            # Pieces that hold nothing cost nothing to cut, so there is no gain in doing that early.
            later.is_worth_a_step = step.piece is not None and step.piece.held_bytes > 0
            if later.is_worth_a_step:
                self._find_room(later, step)
            later.steps.append(step)
        finally:
            later.lock.release()
        return True

    def close(self) -> None:
        self._has_more = False
        self._open.clear()

    def _in_series(self) -> Iterator[Item]:
        while current := self._current():
            # While another thread is still in this series, there may be work in a later one.
            while not current.steps and current.lock.locked() and self.step():
                pass
            with nullcontext() if current.steps else current.lock:
                step = current.steps.popleft() if current.steps else _advance(current.series.pieces)
            with self._lock:
                self._in_memory -= step.in_memory
                self._on_disk -= step.on_disk
                if step.piece is None and self._open:
                    self._open.popleft()
            emit(*step.warnings)
            if step.error:
                raise step.error
            if step.piece is not None:
                yield step.piece

    def _current(self) -> _Open | None:
        with self._lock:
            return self._open[0] if self._open else self._open_next()

    def _claim(self) -> _Open | None:
        with self._lock:
            if self._in_memory >= self._memory and not self._has_disk():
                return None
            for later in list(self._open)[1:]:
                if later.is_worth_a_step and later.lock.acquire(blocking=False):
                    return later
            readers = sum(each.series.memory for each in self._open)
            is_full = len(self._open) >= min(2 * self._threads, self._most_files)
            if is_full or (readers and readers > machine.free_memory() // 4):
                return None
            if opened := self._open_next():
                opened.lock.acquire()
            return opened

    def _open_next(self) -> _Open | None:
        if not self._has_more:
            return None
        found = _advance(self._source)
        self._has_more = found.piece is not None
        if found.piece is None and not found.error and not found.warnings:
            return None
        self._open.append(_Open(SerialPieces(_replayed(found), found.piece.memory if found.piece else 0)))
        return self._open[-1]

    @property
    def _memory(self) -> int:
        return self._threads * config().read_ahead_bytes_a_thread

    def _has_disk(self) -> bool:
        """Whether there is room to spill more. Most of the disk stays free for the output."""
        with suppress(OSError):
            if self._scratch and len(self._spills) < self._most_files and not system.is_in_memory(self._scratch):
                return shutil.disk_usage(self._scratch).free > 4 * (self._on_disk + self._memory)
        return False

    def _find_room(self, later: _Open, step: _Step) -> None:
        size, scratch = step.piece.held_bytes, self._scratch
        if scratch and self._in_memory >= self._memory and self._has_disk():
            try:
                if later.spill is None or later.spill.size >= config().spill_file_bytes:
                    later.spill = SpillFile(scratch)
                    self._spills.add(later.spill)
                step.piece.set_aside(later.spill)
                step.on_disk = size
            except Exception:  # reading ahead only saves time, so it is no reason to fail
                self._scratch = None
        step.in_memory = size - step.on_disk
        with self._lock:
            self._in_memory += step.in_memory
            self._on_disk += step.on_disk


def _advance(items: Iterator[Any]) -> _Step:
    with collecting_warnings() as warnings:
        try:
            return _Step(next(items, None), None, warnings)
        except Exception as error:
            return _Step(None, error, warnings)


def _replayed(found: _Step) -> Iterator[Any]:
    """The pieces of a series, after any warnings and error that came of opening it."""
    emit(*found.warnings)
    if found.error:
        raise found.error
    if found.piece:
        yield from found.piece.pieces
