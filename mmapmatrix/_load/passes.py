"""The passes over a loader: which one its position follows, and ending those that are left unfinished."""

import atexit
import contextlib
import weakref
from collections.abc import Generator, Iterator
from typing import Any

from mmapmatrix._base import Kind, cached_property, notify
from mmapmatrix._load.state import Pass, Position


class PassCounter:
    """A base class, because its attributes are those of the loaders in users' pickles."""

    _position: Position
    _pass: Pass | None
    _has_told_of_passes = False

    def _counted(self, batches: Iterator[Any], current: Pass) -> Iterator[Any]:
        """The loader follows the pass that last handed over a batch, unless that was a peek inside another."""
        open_passes = self._open_passes
        open_passes[id(current)] = current
        if id(self._pass) not in open_passes:
            self._position, self._pass = current.start, current
        try:
            for batch in batches:
                current.handed_over += 1
                if self._pass is not current and not current.is_peek and id(current) in open_passes:
                    self._position, self._pass = current.start, current
                yield batch
            if id(current) in open_passes:
                self._position, self._pass = Position(current.start.epoch + 1), None
        finally:
            open_passes.pop(id(current), None)

    @cached_property
    def _open_passes(self) -> dict[int, Pass]:
        """By their ids: those that began since the position was last set, and can still go on."""
        return {}

    def _forget_passes(self) -> None:
        self._pass = None
        self._open_passes.clear()

    def _tell_of_other_passes(self) -> None:
        """A loop that waits for an inner one looks just like an iterator that was left lying."""
        others = [other for other in list(self._open_passes.values()) if other is not self._pass]
        if not self._has_told_of_passes and any(1 < other.handed_over < other.steps for other in others):
            self._has_told_of_passes = True
            notify(
                Kind.NESTED_PASS,
                "this state is that of the latest pass, but an earlier pass over the same Loader is unfinished; "
                "if that is the one to resume, give the inner loop a Loader of its own",
            )

    @property
    def _next_start(self) -> Position:
        return Position(self._position.epoch + 1) if self._pass and not self._pass.is_peek else self._position


_unfinished: "weakref.WeakSet[Generator[Any, None, None]]" = weakref.WeakSet()


def closed_at_exit(batches: Generator[Any, None, None]) -> Iterator[Any]:
    _unfinished.add(batches)
    return batches


@atexit.register
def _stop_threads() -> None:
    """A thread that comes back from native code while Python shuts down would abort the process."""
    for batches in list(_unfinished):
        with contextlib.suppress(ValueError):  # another thread is running it
            batches.close()
