"""What the commands print."""

import io
import json
import math
import sys
from typing import Any

from mmapmatrix._base import printable


def show(text: str) -> None:
    """Print, with "?" for what the terminal's encoding lacks."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    print(text, flush=True)


def show_json(value: Any) -> None:
    show(json.dumps(_without_nan(value)))


def _without_nan(value: Any) -> Any:
    """A value with None for each NaN and infinity, which JSON lacks."""
    if isinstance(value, dict):
        return {key: _without_nan(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_without_nan(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def say(line: str) -> None:
    """Print one line on standard error."""
    if sys.stderr is None:  # standard error was closed, and `print` would turn to standard output
        return
    clear_progress_bar = "\r\x1b[K" if sys.stderr.isatty() else ""
    print(clear_progress_bar + printable(line), file=sys.stderr)
