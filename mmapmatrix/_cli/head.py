"""`mmapmatrix head`."""

import math
import shutil
import sys
from typing import Annotated

import typer

import mmapmatrix as mm
from mmapmatrix._cli._parameters import Key, Sources
from mmapmatrix._cli._terminal import show
from mmapmatrix._display.text import cells_text
from mmapmatrix._memory import require_memory

_BYTES_A_CELL = 200  # as Python strings


def command(
    sources: Sources,
    rows: Annotated[int, typer.Option("-n", "--rows", min=0, help="How many rows.")] = 10,
    key: Key = None,
) -> None:
    """Print the first rows, exactly. A terminal gets the columns that fit; a pipe gets them all."""
    matrix = mm.open(sources, key=key)
    count = min(rows, len(matrix))
    size = count * matrix.shape[1] * _BYTES_A_CELL
    require_memory(size, f"a table of {count:,} rows", "ask for fewer, or convert the matrix to .csv")
    width = shutil.get_terminal_size().columns if sys.stdout.isatty() else math.inf
    show(cells_text(matrix._look().first_cells(count), width, digits=None))
