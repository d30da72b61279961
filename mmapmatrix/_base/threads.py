"""Work on a stream of items in parallel, and keep their order."""

import queue
import sys
import threading
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import contextmanager
from typing import Generic, TypeVar

from mmapmatrix._base.notices import Notice, Total, collecting_notices, give

Item = TypeVar("Item")
Result = TypeVar("Result")
_Outcome = tuple[tuple[Result] | BaseException, list[Notice | Total]]


def ordered_map(
    work: Callable[[Item], Result], items: Iterable[Item], threads: int, turns: "Turns | None" = None
) -> Generator[Result, None, None]:
    """Yield `work(item)` for each item, in order, with at most `threads + 2` results alive.

    The workers take turns to advance `items`, so reading overlaps with the work, and an item is
    still in the cache of the core that read it. An error in either is raised in its place in the
    order, and notices are given there. Close the generator to stop the threads, and any `turns`
    that they wait for.
    """
    if threads < 1:
        raise ValueError(f"threads is at least 1, not {threads}")
    run = _OrderedRun(work, items, threads + 2)
    workers = [threading.Thread(target=run.serve, name="mmapmatrix", daemon=True) for _ in range(threads)]
    try:
        for worker in workers:
            worker.start()
        yield from run.results()
    finally:
        run.stopped = run.is_abandoned = True
        if turns:
            turns.stop()
        for _ in workers:
            run.permits.put(None)
        for worker in workers:
            if worker.is_alive() and worker is not threading.current_thread():
                worker.join(timeout=1)  # one that waits on a silent pipe cannot be woken
                if worker in run.working and not sys.is_finalizing():
                    worker.join()  # one that the exit catches in native code would abort the process


class Stopped(Exception):
    """Ends a thread whose result nobody waits for any more."""


class Turns:
    """Lets threads through one at a time, in the order of their numbers from 0."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._next: int | None = 0

    @contextmanager
    def take(self, number: int) -> Iterator[None]:
        """A turn that raises is the last: the later ones wait for `stop`, and then raise Stopped."""
        with self._changed:
            self._changed.wait_for(lambda: self._next in (number, None))
            if self._next is None:
                raise Stopped
        yield
        with self._changed:
            self._next = None if self._next is None else number + 1
            self._changed.notify_all()

    def stop(self) -> None:
        with self._changed:
            self._next = None
            self._changed.notify_all()


class _End(Exception):
    pass


class _OrderedRun(Generic[Item, Result]):
    def __init__(self, work: Callable[[Item], Result], items: Iterable[Item], limit: int) -> None:
        self.stopped = False
        self.is_abandoned = False
        self.working: set[threading.Thread] = set()
        self.permits: queue.SimpleQueue[None] = queue.SimpleQueue()
        self._work = work
        self._items = iter(items)
        self._turn = threading.Lock()
        self._taken = 0
        self._done: queue.SimpleQueue[tuple[int, _Outcome[Result]]] = queue.SimpleQueue()
        for _ in range(limit):
            self.permits.put(None)

    def serve(self) -> None:
        while True:
            self.permits.get()
            if self.stopped:  # the turn may be held by one that waits on its source
                return
            try:
                with collecting_notices() as notices:
                    with self._turn:
                        if self.stopped:
                            return
                        number = self._taken
                        self._taken += 1
                        item = self._next_item()
                    self.working.add(threading.current_thread())
                    if not self.is_abandoned:
                        self._done.put((number, ((self._work(item),), notices)))
                del item
            except BaseException as error:
                self.stopped = True
                self._done.put((number, (error, notices)))
                return
            finally:
                self.working.discard(threading.current_thread())

    def _next_item(self) -> Item:
        try:
            return next(self._items)
        except StopIteration:
            raise _End from None

    def results(self) -> Generator[Result, None, None]:
        early: dict[int, _Outcome[Result]] = {}
        wanted = 0
        while True:
            while wanted not in early:
                early.update([self._done.get()])
            outcome, notices = early.pop(wanted)
            give(*notices)
            if isinstance(outcome, _End):
                return
            if isinstance(outcome, BaseException):
                raise outcome
            yield outcome[0]
            del outcome
            wanted += 1
            self.permits.put(None)
