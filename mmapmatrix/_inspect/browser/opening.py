"""`Matrix.browse`: the widget at the cell that was asked for, or the summary where a widget cannot run."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

from mmapmatrix._base import require
from mmapmatrix._base.checks import whole_number
from mmapmatrix._inspect.browser.grid import ViewGrid
from mmapmatrix._inspect.browser.stand_in import StandIn
from mmapmatrix._inspect.preview import Preview, shown_width
from mmapmatrix._view.view import View, row_number

MatrixOf = Callable[[View], Any]
"""Gives a view its public face, which is a layer above this package."""


def browse(view: View, matrix_of: MatrixOf, row: int | None = None, column: str | int | None = None) -> Any:
    """The browser at the row that it shows with the number `row`."""
    return browser_at(view, matrix_of, None if row is None else _position_of(view, whole_number(row, "row")), column)


def browser_at(view: View, matrix_of: MatrixOf, position: int | None = None, column: str | int | None = None) -> Any:
    """The browser at a position in the view. It is a widget, unless `why_no_widget` or the lack of cells says no."""
    start = {} if position is None else {"row": int(position)}
    if column is not None and (place := _shown_place_of(view, column)) is not None:
        start["column"] = place
    has_cells = len(view) and shown_width(view)
    if reason := why_no_widget() if has_cells else "There are no cells to browse, so here is the summary.":
        return StandIn(Preview(view).summary(), reason)
    from mmapmatrix._inspect.browser.widget import Browser

    return Browser(view, matrix_of, start)


def why_no_widget() -> str | None:
    """The reason to show in the browser's place, or None in a live notebook that has all it needs."""
    if "IPython" not in sys.modules or not hasattr(sys.modules["IPython"].get_ipython(), "kernel"):
        return "The browser runs only in a notebook with a kernel, so here is the summary."
    try:
        require("anywidget", "notebook")
    except ModuleNotFoundError as error:
        return f"Here is the summary in place of the browser: {error}; then reload the page."
    return None


def _position_of(view: View, number: int) -> int:
    if -len(view) <= number < 0:
        return len(view) + number
    answer: dict[str, Any] = {"resume": 0} if number >= 0 and len(view) else {}
    while "resume" in answer:
        answer = ViewGrid(view).find_row(str(number), answer["resume"])
    if "row" in answer and row_number(view, answer["row"]) == number:
        return int(answer["row"])
    is_whole = view.base.has_all_rows
    advice = "" if is_whole else "; a view's rows keep the numbers that they have in the matrix, as row_numbers() gives"
    raise IndexError(f"there is no row {number:,} among these {len(view):,}{advice}")


def _shown_place_of(view: View, column: str | int) -> int | None:
    """A column's place where side columns count too. A part of times leads to those, and the labels have none."""
    place = view.place_or_side(column, "column")
    if place is not None:
        return place + sum(before <= place for key, before in view.side_positions.items() if key is not None)
    name = str(column) if column in view.side_positions else str(column).rpartition(".")[0]
    return view.schema.names().index(name) if name in view.side_positions and not view.names_labels(column) else None
