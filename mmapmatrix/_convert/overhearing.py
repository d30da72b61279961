"""Collecting the notices of one thread, in a process where other threads collect theirs."""

import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from mmapmatrix.errors import MatrixWarning

# The state of `warnings` is the whole process's: the first listener sets it, and the last puts it back.
_lock = threading.Lock()
_restore = ExitStack()
_listeners: dict[int, list[str]] = {}


@contextmanager
def overheard() -> Iterator[list[str]]:
    """The notices that this thread gives meanwhile go into the list, and are not shown."""
    notices: list[str] = []
    with _lock:
        if not _listeners:
            _divert()
        _listeners[threading.get_ident()] = notices
    try:
        yield notices
    finally:
        with _lock:
            del _listeners[threading.get_ident()]
            if not _listeners:
                _restore.close()


def _divert() -> None:
    _restore.enter_context(warnings.catch_warnings())
    warnings.simplefilter("always", MatrixWarning)
    show = warnings.showwarning

    def route(message: Any, category: Any, *details: Any, **more: Any) -> None:
        notices = _listeners.get(threading.get_ident())
        if notices is None or not issubclass(category, MatrixWarning):
            show(message, category, *details, **more)
        else:
            notices.append(str(message))

    warnings.showwarning = route
