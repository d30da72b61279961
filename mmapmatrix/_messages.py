"""Wording that messages share, and the one way to give a notice."""

import inspect
import os
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar

from mmapmatrix.errors import MatrixWarning

_PACKAGE_FOLDER = os.path.dirname(__file__) + os.sep
_withheld: ContextVar[list[str] | None] = ContextVar("withheld", default=None)


def notify(message: str) -> None:
    """Give a notice, attributed to the first caller outside this package."""
    if (withheld := _withheld.get()) is not None:
        withheld.append(printable(message))
        return
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_back and frame.f_code.co_filename.startswith(_PACKAGE_FOLDER):
        frame, level = frame.f_back, level + 1
    warnings.warn(printable(message), MatrixWarning, stacklevel=level)


@contextmanager
def withholding_notices() -> Iterator[list[str]]:
    """This thread's notices go into the list meanwhile. `warnings` could do that only for a whole process."""
    notices: list[str] = []
    token = _withheld.set(notices)
    try:
        yield notices
    finally:
        _withheld.reset(token)


def printable(text: str) -> str:
    """`text` with control characters spelled out, so that a terminal shows it and does not obey it."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def quoted(text: str, limit: int = 60) -> str:
    """A user's text, short and safe to print."""
    return repr(str(text)) if len(text) <= limit else repr(text[:limit]) + "..."


def listed(names: Sequence[str], limit: int = 6) -> str:
    """The first few names, and how many more there are."""
    shown = ", ".join(quoted(name) for name in names[:limit])
    return shown if len(names) <= limit else f"{shown} and {len(names) - limit:,} more"


def counted(count: int, noun: str) -> str:
    """'1 row', '2,000 rows'."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def unknown_column(name: str, columns: Iterable[str]) -> str:
    """The message for a column that is not there, with the nearest names that are."""
    known = list(columns)
    import difflib  # late, to keep `import mmapmatrix` quick

    by_folded = {column.casefold(): column for column in known[:20_000]}  # difflib takes 10 µs a name
    nearest = [by_folded[match] for match in difflib.get_close_matches(name.casefold(), by_folded)]
    hint = f"did you mean {listed(nearest)}?" if nearest else f"the columns are {listed(known)}"
    return f"no column is named {quoted(name)}; {hint}"


def byte_size(count: float) -> str:
    """'512 B', '1.5 GB': powers of 1,000."""
    for unit in ("B", "kB", "MB", "GB", "TB"):
        if count < 999.95:
            return f"{count:.0f} B" if unit == "B" else f"{count:.1f} {unit}"
        count /= 1000
    return f"{count:.1f} PB"
