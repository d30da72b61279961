"""The one pool of threads, and the two ways to hand it work.

- `ordered_map` works on a stream of items in parallel, and keeps their order.
- `start_task` and `TaskQueue` run single tasks behind the caller's back, such as a sync or a checkpoint.

The pool has no size of its own: a task that finds no idle thread gets a new one, so tasks may wait for each other.
Each user decides how many to run, by `machine.threads_for`. The threads are daemons, which is why this is not a
`ThreadPoolExecutor`: Python would wait at exit for one that reads a silent pipe, or serves an unfinished epoch.
The last section says how they, and a user's daemon threads inside our calls, are stopped at exit.
"""

from __future__ import annotations

import atexit
import functools
import os
import queue
import sys
import threading
import time
import traceback
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from contextvars import Context, ContextVar
from functools import partial
from types import FrameType
from typing import Any, Generic, TypeVar, cast

from mmapmatrix._base.configuration import config, configured
from mmapmatrix._base.warnings import WarningRecord, WarningTotal, collecting_warnings, emit
from mmapmatrix._native import kernels

Item = TypeVar("Item")
Result = TypeVar("Result")

_PACKAGE = __name__.partition(".")[0]
_IDLE_SECONDS = 1.0
_POLL_SECONDS = 0.05


class Stopped(Exception):
    """Ends a task whose result nobody waits for any more."""


class Task(Generic[Result]):
    """One call on a thread of the pool. It sees its maker's configuration, and no other state of that thread."""

    def __init__(self, work: Callable[[], Result]) -> None:
        self._work: Callable[[], Result] | None = work
        self._config = config()
        self._error: BaseException | None = None
        self._done = threading.Event()
        self.thread: int | None = None
        """The identifier of the thread that is running it."""

    @property
    def is_done(self) -> bool:
        return self._done.is_set()

    def wait(self, timeout: float | None = None) -> bool:
        """Wait, and say whether the task is done.

        A task never waits for itself, as a finalizer inside it might ask it to. Nor does the interpreter's last
        collection wait, by which time no other thread runs.
        """
        timeout = 0 if sys.is_finalizing() else timeout
        return self.thread != threading.get_ident() and self._done.wait(timeout)

    def result(self) -> Result:
        self.wait()
        if self._error is not None:
            raise self._error
        return self._result

    def _run(self) -> None:
        work, self._work, self.thread = self._work, None, threading.get_ident()
        assert work is not None
        try:
            with configured(self._config):
                self._result = work()
        except BaseException as error:
            self._error = error
        self.thread = None


# ---- The pool

_Inbox = queue.SimpleQueue[Task[Any] | None]
_idle: list[tuple[threading.Thread, _Inbox]] = []
_running: set[Task[Any]] = set()


def start_task(work: Callable[[], Result]) -> Task[Result]:
    """Run `work` on a thread of the pool, at once."""
    task = Task(work)
    try:
        _, inbox = _idle.pop()
    except IndexError:
        inbox = _Inbox()
        threading.Thread(target=_serve, args=[inbox], name=_PACKAGE, daemon=True).start()
    _running.add(task)
    inbox.put(task)
    return task


def running_tasks() -> int:
    return len(_running)


def _serve(inbox: _Inbox) -> None:
    entry = threading.current_thread(), inbox
    while True:
        try:
            task = inbox.get(timeout=_IDLE_SECONDS)
        except queue.Empty:
            with suppress(ValueError):  # it has just been taken from the list, so a task is on its way
                return _idle.remove(entry)
            continue
        if task is None:
            return None
        Context().run(task._run)
        _running.discard(task)
        _idle.append(entry)
        task._done.set()
        del task  # or its result would live as long as this thread is idle


def _end_idle_threads() -> None:
    """End the idle threads before a fork, since Python warns of forking a process that has other threads."""
    with suppress(IndexError):
        while True:
            thread, inbox = _idle.pop()
            inbox.put(None)
            thread.join()


def _forget_threads() -> None:
    """Forget the pool's threads in a forked child, which has none of them."""
    _idle.clear()
    _running.clear()
    _long_calls.clear()
    _streams.clear()


os.register_at_fork(before=_end_idle_threads, after_in_child=_forget_threads)


class TaskQueue:
    """Runs tasks in the order of their submission, at most `threads` at a time. An empty one holds no thread."""

    def __init__(self, threads: int = 1) -> None:
        self._threads = threads
        self._lock = threading.Lock()
        self._waiting: deque[Task[Any]] = deque()
        self._runners: list[Task[None]] = []
        self._busy = 0

    def submit(self, work: Callable[..., Result], *arguments: Any) -> Task[Result]:
        task = Task(partial(work, *arguments))
        with self._lock:
            self._waiting.append(task)
            if self._busy < self._threads:
                self._runners = [*(each for each in self._runners if not each.is_done), start_task(self._run_waiting)]
                self._busy += 1
        return task

    def finish(self, cancel: bool = False) -> None:
        """Wait for every task. With `cancel`, those that have not begun end in Stopped instead."""
        with self._lock:
            while cancel and self._waiting:
                task = self._waiting.pop()
                task._error = Stopped()
                task._done.set()
        for runner in self._runners:
            runner.wait()

    def _run_waiting(self) -> None:
        while True:
            with self._lock:
                if not self._waiting:
                    self._busy -= 1
                    return
                task = self._waiting.popleft()
            task._run()
            task._done.set()


# ---- Streams of items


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
    order, and warnings are given there. Close the generator to stop the workers, and any `turns`
    that they wait for. Any `ordered_map` inside `work` then stops too.
    """
    if threads < 1:
        raise ValueError(f"threads is at least 1, not {threads}")
    stream, workers = _Stream(work, items, threads, turns, meanwhile), []
    try:
        _streams.add(stream)
        stop_if_exiting()
        for number in range(threads):
            workers.append(start_task(partial(stream.serve, number)))
        yield from stream.results()
    finally:
        if not stream.is_inherited:
            stream.stop(workers)
        _streams.discard(stream)


def worker_number() -> int:
    """Which worker of an `ordered_map` runs the present `work`, from 0."""
    return _served.get()[1]


def stop_if_abandoned() -> None:
    """Raise Stopped if nobody waits any more for the present `work` of an `ordered_map`. Long work should call this."""
    stop_if_exiting()
    if (stream := _served.get()[0]) is not None and stream.is_abandoned:
        raise Stopped


class Turns:
    """Lets threads through one at a time, in the order of their numbers from 0."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._next: int | None = 0
        self._gates: dict[int, threading.Lock] = {}
        """A lock for each thread that waits, so that the end of a turn wakes one thread and not all."""

    @contextmanager
    def take(self, number: int) -> Iterator[None]:
        """Wait for a turn. One that raises is the last: the later ones wait for `stop`, and then raise Stopped."""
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
    """The outcome that takes the place after the last item."""


_Outcome = tuple[tuple[Result] | BaseException, list[WarningRecord | WarningTotal]]


class _Stream(Generic[Item, Result]):
    """What the workers and the caller of one `ordered_map` share."""

    def __init__(
        self,
        work: Callable[[Item], Result],
        items: Iterable[Item],
        threads: int,
        turns: Sequence[Turns],
        meanwhile: Callable[[], bool],
    ) -> None:
        self.is_abandoned = False
        self.caller = threading.get_ident()
        """The thread that last asked for a result."""
        self._threads, self._turns = threads, turns
        self._is_stopped = False
        self._process = os.getpid()
        self._work, self._meanwhile = work, meanwhile
        self._items = iter(items)
        self._turn = threading.Lock()
        self._taken = 0
        self._working: set[int] = set()
        """The numbers of the workers that are inside `work`."""
        self._done: queue.SimpleQueue[tuple[int, _Outcome[Result]]] = queue.SimpleQueue()
        self._early: dict[int, _Outcome[Result]] = {}
        self._permits: queue.SimpleQueue[None] = queue.SimpleQueue()
        for _ in range(threads + 2):
            self._permits.put(None)

    @property
    def is_inherited(self) -> bool:
        """Whether this is a forked process, which has none of the workers, and may have their locks held."""
        return os.getpid() != self._process

    @property
    def is_working(self) -> bool:
        return bool(self._working)

    def abandon(self) -> None:
        """Have the workers take no more items, and wake the caller if it waits for one."""
        self._is_stopped = self.is_abandoned = True
        for each in self._turns:
            each.stop()
        for _ in range(self._threads):
            self._permits.put(None)
        self._done.put((-1, (Stopped(), [])))

    def stop(self, workers: list[Task[None]]) -> None:
        self.abandon()
        deadline = time.monotonic() + 1  # a worker that waits on a silent pipe cannot be woken
        for number, worker in enumerate(workers):
            worker.wait(max(deadline - time.monotonic(), 0))
            if number in self._working:
                worker.wait()
        # An error among the unclaimed results leads back here through its traceback, and that cycle would keep them
        # all.
        self._early.clear()
        while not self._done.empty():
            self._done.get()

    def serve(self, worker: int) -> None:
        _served.set((self, worker))
        while True:
            self._permits.get()
            if self._is_stopped:  # the turn may be held by a worker that waits on its source
                return
            try:
                with collecting_warnings() as warnings:
                    failure = self._wait_for_turn()
                    try:
                        if self._is_stopped:
                            return
                        number = self._taken
                        self._taken += 1
                        if failure:
                            raise failure
                        item = self._next_item()
                    finally:
                        self._turn.release()
                    self._working.add(worker)
                    if not self.is_abandoned:
                        self._done.put((number, ((self._work(item),), warnings)))
                del item
            except BaseException as error:
                self._is_stopped = True
                self._done.put((number, (error, warnings)))
                return
            finally:
                self._working.discard(worker)

    def results(self) -> Generator[Result, None, None]:
        early, wanted = self._early, 0
        while True:
            if self.is_inherited:
                raise RuntimeError(
                    "this pass began before the process was forked, and its threads stayed in the parent; "
                    "start a new pass here"
                )
            self.caller = threading.get_ident()
            stop_if_abandoned()
            while wanted not in early and not self.is_abandoned:
                early.update([self._done.get()])
            if self.is_abandoned:  # only the exit abandons a stream whose caller is still there
                raise SystemExit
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
            self._permits.put(None)

    def _wait_for_turn(self) -> BaseException | None:
        """Take the turn to advance the items. An error of `meanwhile` is returned, to be given a place in the order."""
        failure = None
        try:
            while not self._turn.acquire(blocking=False):
                if self._is_stopped or not self._meanwhile():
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


_served: ContextVar[tuple[_Stream[Any, Any] | None, int]] = ContextVar("served", default=(None, 0))
_streams: set[_Stream[Any, Any]] = set()


# ---- Calls that cannot be interrupted

_long_calls: set[Task[Any]] = set()


def interruptibly(call: Callable[..., Result], *arguments: Any) -> Result:
    """`call(*arguments)`, such as one of LAPACK's on a large matrix, in a way that Ctrl-C does not wait for.

    The call runs on another thread, and is left to finish alone if the caller is stopped. So it must change nothing,
    and release the GIL.
    """
    stop_if_abandoned()
    _long_calls.add(task := start_task(partial(call, *arguments)))
    while not task.wait(_POLL_SECONDS):
        stop_if_abandoned()
    _long_calls.difference_update([each for each in list(_long_calls) if each.is_done])
    return task.result()


def has_long_calls() -> bool:
    """Whether a call of `interruptibly` was left to finish alone, and has not."""
    return not all(task.is_done for task in list(_long_calls))


def _wait_for_long_calls() -> None:
    """Let long calls finish before the exit, at which BLAS frees its buffers. A script that dies of Ctrl-C need not."""
    is_script = not hasattr(sys, "ps1")
    if not (is_script and type(getattr(sys, "last_value", None)) is KeyboardInterrupt):
        for task in list(_long_calls):
            task.wait()


def one_blas_thread() -> AbstractContextManager[Any]:
    """Limit BLAS to one thread during work on our own threads, with which it would fight for the cores."""
    return cast(AbstractContextManager[Any], _blas().limit(limits=1))


@functools.cache
def _blas() -> Any:
    """The controller of the BLAS libraries, kept because finding them takes milliseconds."""
    from threadpoolctl import ThreadpoolController  # type: ignore[import-untyped,unused-ignore]

    return ThreadpoolController().select(user_api="blas")


# ---- The exit
#
# Python ends without regard for daemon threads. One that it catches in HDF5, Arrow or BLAS leaves a lock held or uses
# freed memory, and the process hangs or aborts. So first every call of ours on another thread ends in SystemExit,
# which cleans up as Ctrl-C does and ends a thread in silence.

_MOST_EXIT_SECONDS = 3.0  # a thread may be reading a silent pipe, or be in a user's function
_READER_SECONDS = 0.5  # for another library's thread, which reads ahead, to come back for its error

_is_exiting = False
_last_calls: list[Callable[[], object]] = []


def at_exit(call: Callable[[], object]) -> None:
    """Make a call after all exit handlers, once the other threads have left our code."""
    _last_calls.append(call)


def stop_if_exiting() -> None:
    """End a thread that the exit would leave behind. Call this before a library that would not outlast that."""
    if _is_exiting:
        raise SystemExit


class _LastExitHandler:
    """Acts after every other exit handler, as one of those may call us, or wait for a thread that does.

    `atexit` has no way to ask for the last place, but it lets go of its handlers only once it has called them all.
    """

    _was_called = False  # multiprocessing drops the handlers of a forked child without calling them

    def __call__(self) -> None:
        self._was_called = True

    def __del__(self) -> None:
        if self._was_called:
            _stop_other_threads()
            for call in _last_calls:
                call()


atexit.register(_LastExitHandler())


def _stop_other_threads() -> None:
    global _is_exiting
    _is_exiting, start = True, time.monotonic()
    started = [each for each in threading.enumerate() if not isinstance(each, threading._DummyThread)]
    kernels.park_at_exit([each.ident for each in started if each.daemon and each.ident])
    streams, pythons = list(_streams), {each.ident for each in started}
    read_elsewhere = {stream for stream in streams if stream.caller not in pythons}
    for stream in streams:
        stream.abandon()
    calls = _calls_on_other_threads()
    while time.monotonic() < start + _MOST_EXIT_SECONDS:
        is_read = time.monotonic() < start + _READER_SECONDS and read_elsewhere & _streams
        if not (is_read or calls & _calls_on_other_threads() or any(stream.is_working for stream in streams)):
            break
        time.sleep(_POLL_SECONDS / 10)
    if read_elsewhere:
        time.sleep(_POLL_SECONDS)  # the reader needs the GIL to let go of its batches
    _wait_for_long_calls()


def _calls_on_other_threads() -> set[FrameType]:
    """The outermost frame of ours on each thread, apart from this one and the pool's."""
    calls = set()
    for thread, innermost in sys._current_frames().items():
        frames = [frame for frame, _ in traceback.walk_stack(innermost)]
        ours = [frame for frame in frames if str(frame.f_globals.get("__name__")).partition(".")[0] == _PACKAGE]
        if ours and thread != threading.get_ident() and ours[-1].f_code is not _serve.__code__:
            calls.add(ours[-1])
    return calls
