"""Progress bars: on a terminal and in Jupyter, never in a pipe."""

import functools
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from mmapmatrix._base.checks import boolean
from mmapmatrix._base.configuration import config
from mmapmatrix._base.wording import printable

Listener = Callable[[str, int, int | None], object]
"""Takes what is being done, the amount done and the total. It stops the work by raising."""

_listener: ContextVar[Listener | None] = ContextVar("listener", default=None)


@contextmanager
def progress_sent_to(listener: Listener) -> Iterator[None]:
    """Have the work of this block report to `listener`, in place of drawing bars."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


@contextmanager
def progress_bar(
    show: bool | None, description: str, total: int | None, unit: str = "B", initial: int = 0
) -> Iterator[Callable[[int], object]]:
    """Give a function that takes the amount done so far. `show=None` decides by where we run."""
    if (listener := _listener.get()) is not None:
        yield lambda done: listener(description, done, total)
        return
    if not (_is_watched() if show is None else boolean(show, "progress")):
        yield lambda done: None
        return
    # Not `tqdm.auto`: its bars in Jupyter are widgets, which a saved notebook shows as errors.
    from tqdm import tqdm

    name, delay = printable(description), _quiet_seconds() if show is None else 0
    is_long = total is None or total >= 1000  # scaling would spell a count of 24 as 24.0
    with tqdm(desc=name, total=total, initial=initial, unit=unit, unit_scale=is_long, leave=False, delay=delay) as bar:
        yield lambda done: bar.update(done - bar.n)


def _is_watched() -> bool:
    return _jupyter() is not None or (sys.stderr is not None and sys.stderr.isatty())


def _jupyter() -> Any:
    """The IPython shell, if it is a Jupyter kernel's."""
    shell = ipython.get_ipython() if (ipython := sys.modules.get("IPython")) else None
    return shell if hasattr(shell, "kernel") else None


def _quiet_seconds() -> float:
    """How long to hold a bar back. Jupyter leaves a red strip where a bar was, so a quick cell gets none.

    The time counts from a cell's first bar, as a long fit may have a short one for each epoch.
    """
    if (shell := _jupyter()) is None:
        return 0
    return max(_first_bar_at(shell.execution_count) + config().quiet_cell_seconds - time.monotonic(), 0)


@functools.lru_cache(maxsize=1)
def _first_bar_at(cell: int) -> float:
    return time.monotonic()
