"""Work on a stream of items in parallel, and keep their order."""

from __future__ import annotations

import atexit
import os
import queue
import sys
import threading
import time
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Generic, TypeVar

from mmapmatrix._base.warnings import WarningRecord, WarningTotal, collecting_warnings, emit

Item = TypeVar("Item")
Result = TypeVar("Result")
_Outcome = tuple[tuple[Result] | BaseException, list[WarningRecord | WarningTotal]]


def ordered_map(
    work: Callable[[Item], Result],
    items: Iterable[Item],
    threads: int,
    turns: Sequence[Turns] = (),
    meanwhile: Callable[[], bool] = lambda: False,
) -> Generator[Result, None, None]:
    """Yield `work(item)` for each item, in order, with at most `threads + 2` results alive.

    The workers take turns to advance `items`. One that would have to wait for that calls `meanwhile`
    instead, for as long as it returns True. An error in `items` or `work` is raised in its place in the
    order, and warnings are given there. Close the generator to stop the threads, and any `turns`
    that they wait for. Any `ordered_map` inside `work` then stops too.
    """
    if threads < 1:
        raise ValueError(f"threads is at least 1, not {threads}")
    run = _OrderedRun(work, items, threads + 2, meanwhile)
    workers = [threading.Thread(target=run.serve, name="mmapmatrix", daemon=True) for _ in range(threads)]
    try:
        for worker in workers:
            worker.start()
        yield from run.results()
    finally:
        if not run.is_inherited:
            run.stop(workers, turns)


def stop_if_abandoned() -> None:
    """For long work inside `ordered_map`: raises Stopped once nobody waits for its result."""
    if (run := _served_run.get()) is not None and run.is_abandoned:
        raise Stopped


class Stopped(Exception):
    """Ends a thread whose result nobody waits for any more."""


class Turns:
    """Lets threads through one at a time, in the order of their numbers from 0."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._next: int | None = 0
        self._gates: dict[int, threading.Lock] = {}
        """One for each thread that waits, so that the end of a turn wakes one thread and not all."""

    @contextmanager
    def take(self, number: int) -> Iterator[None]:
        """A turn that raises is the last: the later ones wait for `stop`, and then raise Stopped."""
        gate = threading.Lock()
        with self._lock:
            if self._next not in (number, None):
                self._gates[number] = gate
                gate.acquire()
        gate.acquire()
        if self._next is None:
            raise Stopped
        yield
        with self._lock:
            self._next = None if self._next is None else number + 1
            if following := self._gates.pop(number + 1, None):
                following.release()

    def stop(self) -> None:
        with self._lock:
            self._next = None
            while self._gates:
                self._gates.popitem()[1].release()


class _End(Exception):
    pass


class _OrderedRun(Generic[Item, Result]):
    def __init__(
        self, work: Callable[[Item], Result], items: Iterable[Item], limit: int, meanwhile: Callable[[], bool]
    ) -> None:
        self.stopped = False
        self.is_abandoned = False
        self._process = os.getpid()
        self.working: set[threading.Thread] = set()
        self.permits: queue.SimpleQueue[None] = queue.SimpleQueue()
        self._work, self._meanwhile = work, meanwhile
        self._items = iter(items)
        self._turn = threading.Lock()
        self._taken = 0
        self._done: queue.SimpleQueue[tuple[int, _Outcome[Result]]] = queue.SimpleQueue()
        self._early: dict[int, _Outcome[Result]] = {}
        for _ in range(limit):
            self.permits.put(None)

    @property
    def is_inherited(self) -> bool:
        """A forked process has none of the threads, and may have their locks as they held them."""
        return os.getpid() != self._process

    def stop(self, workers: list[threading.Thread], turns: Sequence[Turns]) -> None:
        self.stopped = self.is_abandoned = True
        for each in turns:
            each.stop()
        for _ in workers:
            self.permits.put(None)
        deadline = time.monotonic() + 1  # one that waits on a silent pipe cannot be woken
        for worker in workers:
            if worker.is_alive() and worker is not threading.current_thread():
                worker.join(timeout=max(deadline - time.monotonic(), 0))
                if worker in self.working and not sys.is_finalizing():
                    worker.join()  # one that the exit catches in native code would abort the process
        # An error among these leads back here through its traceback, and the cycle would keep them all.
        self._early.clear()
        while not self._done.empty():
            self._done.get()

    def serve(self) -> None:
        _served_run.set(self)
        while True:
            self.permits.get()
            if self.stopped:  # the turn may be held by one that waits on its source
                return
            try:
                with collecting_warnings() as warnings:
                    failure = self._wait_for_turn()
                    try:
                        if self.stopped:
                            return
                        number = self._taken
                        self._taken += 1
                        if failure:
                            raise failure
                        item = self._next_item()
                    finally:
                        self._turn.release()
                    self.working.add(threading.current_thread())
                    if not self.is_abandoned:
                        self._done.put((number, ((self._work(item),), warnings)))
                del item
            except BaseException as error:
                self.stopped = True
                self._done.put((number, (error, warnings)))
                return
            finally:
                self.working.discard(threading.current_thread())

    def _wait_for_turn(self) -> BaseException | None:
        """Gives an error of `meanwhile`, which gets its place in the order only once the turn is ours."""
        failure = None
        try:
            while not self._turn.acquire(blocking=False):
                if self.stopped or not self._meanwhile():
                    break
            else:
                return None
        except BaseException as error:
            failure = error
        self._turn.acquire()
        return failure

    def _next_item(self) -> Item:
        try:
            return next(self._items)
        except StopIteration:
            raise _End from None

    def results(self) -> Generator[Result, None, None]:
        early, wanted = self._early, 0
        while True:
            if self.is_inherited:
                raise RuntimeError(
                    "this pass began before the process was forked, and its threads stayed in the parent; "
                    "start a new pass here"
                )
            stop_if_abandoned()
            while wanted not in early:
                early.update([self._done.get()])
            outcome, warnings = early.pop(wanted)
            emit(*warnings)
            try:
                if isinstance(outcome, _End):
                    return
                if isinstance(outcome, BaseException):
                    raise outcome
                yield outcome[0]
            finally:
                del outcome  # an error's traceback holds this frame, which must not hold the error
            wanted += 1
            self.permits.put(None)


_served_run: ContextVar[_OrderedRun[Any, Any] | None] = ContextVar("served_run", default=None)


# ---- Ctrl-C during a call that cannot be interrupted, such as one of LAPACK's on a large matrix.


_THREAD_NAME = "mmapmatrix-long-call"
_POLL_SECONDS = 0.05


def interruptibly(call: Callable[..., Result], *arguments: Any) -> Result:
    """`call(*arguments)` on a thread of its own, which is left to finish alone if the caller is stopped.

    So it must change nothing, and release the GIL. It must not use our kernels, in which a thread cannot
    outlive the interpreter.
    """
    outcome: Future[Result] = Future()
    is_done = threading.Event()

    def run() -> None:
        try:
            outcome.set_result(call(*arguments))
        except BaseException as error:
            outcome.set_exception(error)
        is_done.set()

    stop_if_abandoned()
    thread = threading.Thread(target=run, name=_THREAD_NAME, daemon=True)
    thread.start()
    while not is_done.wait(_POLL_SECONDS):  # a `join` that is interrupted would mark the thread as ended
        stop_if_abandoned()
    thread.join()
    return outcome.result()


def unfinished_calls() -> list[threading.Thread]:
    return [thread for thread in threading.enumerate() if thread.name == _THREAD_NAME]


@atexit.register
def _wait_for_calls() -> None:
    """BLAS frees its buffers at exit, even under a call. A script that dies of Ctrl-C never gets that far."""
    is_script = not hasattr(sys, "ps1")
    if not (is_script and type(getattr(sys, "last_value", None)) is KeyboardInterrupt):
        for thread in unfinished_calls():
            thread.join()
