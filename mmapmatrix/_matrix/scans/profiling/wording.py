"""How a finding names a row and spells a value, and the code that it advises."""

from typing import Any

import numpy as np

from mmapmatrix._base import counted
from mmapmatrix._display.cells import Cells, number
from mmapmatrix._display.profile_columns import percent
from mmapmatrix._matrix.numbering import row_number
from mmapmatrix._matrix.view import View


def row_name(view: View, position: int) -> str:
    """By its number in the matrix that was opened, and its label."""
    positions = np.array([position])
    name = f"row {row_number(view, position):,}"
    if view.index is None:
        return name
    return f"{name} ({Cells(np.empty((1, 0)), (), view.index[positions], None, {}).label_texts()[0]})"


def rows_and_share(count: int, rows: int) -> str:
    return counted(count, "row") + (f" ({percent(count, rows)})" if count * 1000 >= rows else "")


def first_at(view: View, position: int, count: int) -> str:
    return f"{'first ' * (count > 1)}at {row_name(view, position)}"


def literal(value: Any) -> str:
    """Python for a finite number, which compares equal to it."""
    return number(value, None)


def key_of(view: View, column: int) -> str:
    """Python for a column: its name, unless an earlier column has that too."""
    name = view.names[column]
    return repr(name if view.by_name[name] == column else column)


def in_batch(view: View, column: int) -> str:
    """Python for a column of the batch `rows`, which a filter's function gets."""
    key = key_of(view, column)
    return f"rows[:, {key}]" if key.isdecimal() else f"rows[{key}]"
