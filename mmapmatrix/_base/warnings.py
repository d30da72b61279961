"""Warnings: what the user is told while the work goes on. Each reaches them as a MatrixWarning.

Code calls `warn` wherever it runs. A thread or a cluster worker collects its warnings, and whoever takes
its result gives them again, in order. Inside `merging_warnings`, a thousand files then say what one would.
"""

import contextlib
import inspect
import os
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from enum import Enum, auto

from mmapmatrix._base.wording import printable
from mmapmatrix.errors import MatrixWarning

_PACKAGE_FOLDER = os.path.dirname(os.path.dirname(__file__)) + os.sep
MOST_OF_A_KIND = 3


class WarningKind(Enum):
    """What a warning is about. Totals are told in this order."""

    # Reading a table
    COLUMNS_LEFT_OUT = auto()
    KEPT_AS_TEXT = auto()
    FLOAT64 = auto()
    ROUNDED_INTEGERS = auto()
    BAD_ROWS = auto()
    UNSEEN_CATEGORIES = auto()
    # Stored files
    LABELS_CHANGED = auto()
    # Writing
    CHECKPOINT = auto()
    DISK_SPACE = auto()
    NO_LOCK = auto()
    CSV_READS_BACK_CHANGED = auto()
    # Training
    MISSING_VALUES = auto()
    DEPENDENT_FEATURES = auto()
    INEXACT_FIT = auto()
    ALPHA_AT_EDGE = auto()
    TARGET_AS_FEATURE = auto()
    SHARED_AMONG_RANKS = auto()
    POOR_SHUFFLE = auto()


@dataclass(frozen=True)
class WarningRecord:
    """One warning. `place` is the file that it is about: of several files with one kind, only the first is reported."""

    kind: WarningKind
    text: str
    place: str | None = None

    def at(self, place: str) -> "WarningRecord":
        return WarningRecord(self.kind, f"{place}: {self.text}", place)


@dataclass(frozen=True)
class WarningTotal:
    """A warning whose `counts` add up over files and workers.

    It is given at the end, with the first one's `wording`.
    """

    kind: WarningKind
    counts: Counter[str]
    wording: Callable[[Counter[str]], str]
    """Makes the message, or "" where the counts are not worth one. It is pickled by workers, so it is no lambda."""

    @property
    def text(self) -> str:
        return self.wording(self.counts)


def _warn(warning: WarningRecord | WarningTotal) -> None:
    """Give a warning to Python, attributed to the first caller outside this package."""
    frame, level = inspect.currentframe(), 1
    ours = (_PACKAGE_FOLDER, contextlib.__file__)
    while frame and frame.f_back and frame.f_code.co_filename.startswith(ours):
        frame, level = frame.f_back, level + 1
    if text := warning.text:
        warnings.warn(printable(text), MatrixWarning, stacklevel=level)


_listener: ContextVar[Callable[[WarningRecord | WarningTotal], None]] = ContextVar("listener", default=_warn)


def warn(kind: WarningKind, text: str, place: str | None = None) -> None:
    emit(WarningRecord(kind, text, place))


def emit(*warnings: WarningRecord | WarningTotal) -> None:
    for warning in warnings:
        _listener.get()(warning)


@contextmanager
def collecting_warnings() -> Iterator[list[WarningRecord | WarningTotal]]:
    """Collect this thread's warnings in a list. The `warnings` module could do that only for a whole process."""
    warnings: list[WarningRecord | WarningTotal] = []
    token = _listener.set(warnings.append)
    try:
        yield warnings
    finally:
        _listener.reset(token)


@contextmanager
def merging_warnings() -> Iterator[Callable[[], None]]:
    """Pass on the first few warnings of each kind at once, and the totals if the work ends well.

    It gives a function that forgets the totals, for work that starts again.
    """
    pass_on = _listener.get()
    told: dict[WarningKind, list[WarningRecord]] = {}
    totals: dict[WarningKind, WarningTotal] = {}

    def merge(warning: WarningRecord | WarningTotal) -> None:
        if isinstance(warning, WarningTotal):
            first = totals.get(warning.kind)
            totals[warning.kind] = replace(first, counts=first.counts + warning.counts) if first else warning
            return
        earlier = told.setdefault(warning.kind, [])
        is_elsewhere = earlier and earlier[0].place != warning.place
        if not is_elsewhere and warning not in earlier and len(earlier) < MOST_OF_A_KIND:
            earlier.append(warning)
            pass_on(warning)

    token = _listener.set(merge)
    try:
        yield totals.clear
    finally:
        _listener.reset(token)
    emit(*(totals[kind] for kind in WarningKind if kind in totals))
