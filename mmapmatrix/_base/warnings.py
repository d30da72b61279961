"""Notices: what the user is told while the work goes on. Each reaches them as a MatrixWarning.

Code calls `notify` wherever it runs. A thread or a cluster worker collects its notices, and whoever takes
its result gives them again, in order. Inside `merging_notices`, a thousand files then say what one would.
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


class Kind(Enum):
    """What a notice is about. Totals are told in this order."""

    # Reading a table
    TITLE_LINES = auto()
    UNDERLINE = auto()
    NUMBERS_AS_HEADER = auto()
    NUMBERS_AS_ROW = auto()
    OTHER_TABLE = auto()
    HEADER_ROWS = auto()
    POINTS_AS_DECIMAL = auto()
    HEADER_UNLIKE_PANDAS = auto()
    INDEX_UNLIKE_PANDAS = auto()
    COLUMNS_LEFT_OUT = auto()
    EXPANDED = auto()
    VECTORS_AS_LABELS = auto()
    TEXT_AS_CATEGORIES = auto()
    INDEX_LEVELS = auto()
    ROUNDED_INTEGERS = auto()
    ROUNDED_FRACTIONS = auto()
    BAD_ROWS = auto()
    REPEATED_HEADERS = auto()
    BARE_ROWS = auto()
    BLANK_LINES = auto()
    SUMMARY_ROW = auto()
    FOOTER = auto()
    FILES_DIFFER = auto()
    UNSEEN_CATEGORIES = auto()
    # Stored files
    FILES_LEFT_OUT = auto()
    IGNORED_METADATA = auto()
    TRANSPOSED = auto()
    PACKED_VALUES = auto()
    REPEATED_LABEL = auto()
    LABELS_CHANGED = auto()
    NO_CHECKSUMS = auto()
    NO_MATCHES = auto()
    CODE_OR_TEXT = auto()
    # Writing
    CHECKPOINT = auto()
    DISK_SPACE = auto()
    OUTPUT_NAME = auto()
    NO_LOCK = auto()
    SORTED_AS_TEXT = auto()
    NAMES_LEFT_OUT = auto()
    CATEGORIES_LEFT_OUT = auto()
    CSV_READS_BACK_CHANGED = auto()
    # Training
    MISSING_VALUES = auto()
    NUMBERED_CLASSES = auto()
    DEPENDENT_FEATURES = auto()
    INEXACT_FIT = auto()
    ALPHA_AT_EDGE = auto()
    TARGET_AS_FEATURE = auto()
    FOLDS_BY_POSITION = auto()
    VALIDATED_ON_TRAINING_ROWS = auto()
    FITTED_HERE = auto()
    SHARED_AMONG_RANKS = auto()
    POOR_SHUFFLE = auto()
    NESTED_PASS = auto()
    SCALED_CODES = auto()
    RENAMED_FEATURES = auto()
    REPEATED_FLAG = auto()
    ORDER_OF_GROUPS = auto()
    SHORT_GROUPS = auto()
    GAPS_IN_SEQUENCES = auto()


@dataclass(frozen=True)
class Notice:
    """`place` is the file that it is about. Of several files with the same kind, only the first is told."""

    kind: Kind
    text: str
    place: str | None = None

    def at(self, place: str) -> "Notice":
        return Notice(self.kind, f"{place}: {self.text}", place)


@dataclass(frozen=True)
class Total:
    """A notice whose `counts` add up over files and workers. It is told at the end, in the first one's words."""

    kind: Kind
    counts: Counter[str]
    wording: Callable[[Counter[str]], str]
    """Gives "" where the counts are not worth a notice. It travels from workers, so it is no lambda."""

    @property
    def text(self) -> str:
        return self.wording(self.counts)


def _warn(notice: Notice | Total) -> None:
    """The warning is attributed to the first caller outside this package."""
    frame, level = inspect.currentframe(), 1
    ours = (_PACKAGE_FOLDER, contextlib.__file__)
    while frame and frame.f_back and frame.f_code.co_filename.startswith(ours):
        frame, level = frame.f_back, level + 1
    if text := notice.text:
        warnings.warn(printable(text), MatrixWarning, stacklevel=level)


_listener: ContextVar[Callable[[Notice | Total], None]] = ContextVar("listener", default=_warn)


def notify(kind: Kind, text: str, place: str | None = None) -> None:
    give(Notice(kind, text, place))


def give(*notices: Notice | Total) -> None:
    for notice in notices:
        _listener.get()(notice)


@contextmanager
def collecting_notices() -> Iterator[list[Notice | Total]]:
    """This thread's notices go into the list meanwhile. `warnings` could do that only for a whole process."""
    notices: list[Notice | Total] = []
    token = _listener.set(notices.append)
    try:
        yield notices
    finally:
        _listener.reset(token)


@contextmanager
def merging_notices() -> Iterator[None]:
    """Pass on the first few notices of each kind at once, and the totals if the work ends well."""
    pass_on = _listener.get()
    told: dict[Kind, list[Notice]] = {}
    totals: dict[Kind, Total] = {}

    def merge(notice: Notice | Total) -> None:
        if isinstance(notice, Total):
            first = totals.get(notice.kind)
            totals[notice.kind] = replace(first, counts=first.counts + notice.counts) if first else notice
            return
        earlier = told.setdefault(notice.kind, [])
        is_elsewhere = earlier and earlier[0].place != notice.place
        if not is_elsewhere and notice not in earlier and len(earlier) < MOST_OF_A_KIND:
            earlier.append(notice)
            pass_on(notice)

    token = _listener.set(merge)
    try:
        yield
    finally:
        _listener.reset(token)
    give(*(totals[kind] for kind in Kind if kind in totals))
