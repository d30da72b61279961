"""`mmapmatrix head`: print the first rows of a matrix."""

import argparse
import math
import shutil
import sys
from dataclasses import replace
from typing import Any

import mmapmatrix as mm
from mmapmatrix._base import at_least, require_memory
from mmapmatrix._cli.flags import Flags
from mmapmatrix._cli.terminal import show
from mmapmatrix._inspect.preview import Preview, shown_width
from mmapmatrix._inspect.rendering import cells_text
from mmapmatrix._matrix.opening import view_of
from mmapmatrix._store.opening import is_text, local_files

_BYTES_A_CELL = 200  # as Python strings
_ROWS_OF_TEXT = 10_000  # enough to tell what the columns hold, where opening all would read the whole file


def add_flags(flags: Flags) -> None:
    flags.add_data()
    flags.add_argument("-n", "--rows", type=count, default=10, help="How many rows. By default, 10.")


def count(text: str) -> int:
    return at_least(0, int(text), "rows")


def run(given: argparse.Namespace) -> None:
    is_table = all(map(is_text, local_files(given.sources)))
    options: dict[str, Any] = {"nrows": max(given.rows, _ROWS_OF_TEXT)} if is_table else {}
    view = view_of(mm.open(given.sources, key=given.key, **options))
    rows = min(given.rows, len(view))
    size = rows * shown_width(view) * _BYTES_A_CELL
    require_memory(size, f"a table of {rows:,} rows", "ask for fewer, or convert the matrix to .csv")
    cells = Preview(view).first_cells(rows)
    if sys.stdout.isatty():
        show(cells_text(cells, shutil.get_terminal_size().columns, digits=None))
    else:
        show(cells_text(replace(cells, text_length=sys.maxsize), math.inf, digits=None))
