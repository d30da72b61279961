"""What the commands print."""

import io
import sys

from mmapmatrix._base import printable


def show(text: str) -> None:
    """Print, with "?" for what the terminal's encoding lacks."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    print(text, flush=True)


def say(line: str) -> None:
    """One line on standard error."""
    if sys.stderr is None:  # it was closed, and `print` would turn to standard output
        return
    clear_progress_bar = "\r\x1b[K" if sys.stderr.isatty() else ""
    print(clear_progress_bar + printable(line), file=sys.stderr)
