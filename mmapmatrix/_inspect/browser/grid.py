"""`Matrix.browse`: the answers to what the grid asks. Each is a short piece of work, whatever the matrix's size."""

from __future__ import annotations

import re
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from html import escape
from typing import Any, Protocol

import numpy as np

from mmapmatrix._base import Mask, config, printable, quoted, require
from mmapmatrix._inspect.preview import Preview, numbered_cells, shown_columns, shown_width
from mmapmatrix._inspect.rendering import summary_html, summary_text
from mmapmatrix._inspect.summary import Heading, Summary, heading_of
from mmapmatrix._table.side_columns import name_of_labels
from mmapmatrix._view.filter import all_of
from mmapmatrix._view.index import require_index
from mmapmatrix._view.view import View, direction, positions_between, row_number, row_numbers

_MOST_ROWS, _MOST_COLUMNS = 200, 200  # of a page; more than any screen holds
_TEXT_LENGTH = 200


def browse(view: View) -> Any:
    return browser_or_summary(heading_of(view), Preview(view).summary, ViewGrid(view))


class ViewGrid:
    """The `Grid` of a view."""

    def __init__(self, view: View) -> None:
        self._view = view
        self.label_name = None if view.index is None else view.index.name or "label"

    def page(self, top: int, bottom: int, left: int, right: int) -> Answer:
        places = np.array(range(shown_width(self._view))[left:right][:_MOST_COLUMNS], np.int64)
        shown, _ = shown_columns(self._view.select(slice(top, bottom)).select(slice(_MOST_ROWS)), places)
        cells = replace(numbered_cells(shown, np.arange(len(shown))), text_length=_TEXT_LENGTH)
        columns = [
            {
                "name": printable(name),
                "isText": name in shown.categories if isinstance(entry, int) else entry.type.is_text,
                "cells": cells.texts_or_none(at, None, shown.own_dtype(entry) if isinstance(entry, int) else None),
            }
            for at, (name, entry) in enumerate(zip(cells.names, cells.entries, strict=True))
        ]
        labels = None if self.label_name is None else cells.label_texts()
        return {"numbers": row_numbers(shown).tolist(), "labels": labels, "columns": columns}

    def find_row(self, text: str, start: int) -> Answer:
        view, digits = self._view, re.sub(r"[\s,_]", "", text)
        if not re.fullmatch(r"-?\d{1,18}", digits):
            return {"note": f"{quoted(text)} is not a row's number."}
        number = int(digits)
        if number < 0:  # from the end, as in Python
            return {"row": max(len(view) + number, 0)}
        if not direction(view):
            return self._search(lambda run: row_numbers(run) == number, start, f"has the number {number:,}")
        found = positions_between(view, number, number)
        if found:
            return {"row": found.start}
        neighbours = [at for at in (found.start - 1, found.start) if 0 <= at < len(view)]
        nearest = min(neighbours, key=lambda at: abs(row_number(view, at) - number))
        return {"row": nearest, "note": f"There is no row {number:,} here; this is the nearest."}

    def find_label(self, text: str, start: int) -> Answer:
        labels_only, index = self._view.select(columns=slice(0)), require_index(self._view.index)
        try:
            label = int(text) if index.dtype.kind in "iu" else text if index.dtype.hasobject else text.strip()
            test = all_of(labels_only, {name_of_labels(index.name): label})
        except (TypeError, ValueError):
            example = quoted(str(index[0]))
            return {"note": f"{quoted(text)} cannot be a label here; the first is {example}."}
        return self._search(test, start, f"has the label {quoted(text)}")

    def find_column(self, text: str, start: int) -> Answer:
        names, wanted = self._view.schema.names(), text.casefold()
        matches = [at for at, name in enumerate(names) if wanted in name.casefold()]
        if not matches:
            return {"note": f"No column's name contains {quoted(text)}."}
        matches.sort(key=lambda at: len(names[at]) != len(text))  # an exact match comes first
        turn = start % len(matches)
        note = f"Match {turn + 1:,} of {len(matches):,}; Enter goes to the next." if len(matches) > 1 else ""
        return {"column": matches[turn], "note": note, "again": turn + 1}

    def _search(self, test: Callable[[View], Mask], start: int, what: str) -> Answer:
        """Search for a moment. The grid then asks for the rest, so it can show the progress and stop at any time."""
        rest, deadline = self._view.select(slice(start, None)), time.monotonic() + config().search_seconds
        for run in rest.without_sides().bounded_runs(config().labels_at_a_time):
            hits = start + run.start + np.flatnonzero(test(rest.select(run)))
            if len(hits):
                return {"row": int(hits[0]), "again": int(hits[0]) + 1}
            if time.monotonic() >= deadline:
                return {"resume": start + run.stop}
        return {"note": f"No row {what}.", "noteAgain": f"No later row {what}."}


# ---- What the grid in the page may ask of the kernel.

Answer = dict[str, Any]


class Grid(Protocol):
    """What a grid may ask. Rows and columns are positions, and cells go as text, as JavaScript would round an int64.

    A search looks for `text` from `start`, which is 0 at first. Its answer has some of these:

    - `row` or `column`: where to go.
    - `note`: what to tell the user, and `noteAgain` in its place if an earlier search found the same text.
    - `again`: the `start` that finds the next match.
    - `resume`: nothing so far; ask again with this `start`, which is a row.
    """

    label_name: str | None
    """The name of the row labels, or None where the rows have none."""

    def page(self, top: int, bottom: int, left: int, right: int) -> Answer:
        """The rows' `numbers` and `labels`, and `columns`, each with `name`, `isText` and `cells` (None if missing)."""

    def find_row(self, text: str, start: int) -> Answer: ...

    def find_label(self, text: str, start: int) -> Answer: ...

    def find_column(self, text: str, start: int) -> Answer: ...


def browser_or_summary(heading: Heading, summarize: Callable[[], Summary], grid: Grid) -> Any:
    if not all(heading.shown_shape):
        return StandIn(summarize(), "There are no cells to browse, so here is the summary.")
    if "IPython" not in sys.modules or not hasattr(sys.modules["IPython"].get_ipython(), "kernel"):
        return StandIn(summarize(), "The browser runs only in a notebook with a kernel, so here is the summary.")
    try:
        require("anywidget", "notebook")
    except ModuleNotFoundError as error:
        return StandIn(summarize(), f"Here is the summary in place of the browser: {error}; then reload the page.")
    from mmapmatrix._inspect.browser.widget import Browser

    return Browser(heading, summarize, grid)


# ---- What is shown in the grid's place.


@dataclass(frozen=True)
class StandIn:
    """The summary, under the reason why there is no grid."""

    summary: Summary
    reason: str

    def __repr__(self) -> str:
        return f"{self.reason}\n\n{summary_text(self.summary)}"

    def _repr_html_(self) -> str:
        return f"<p><i>{escape(self.reason)}</i></p>{summary_html(self.summary)}"


# ---- The browser: a grid in a notebook, or the summary where that cannot run.

__all__ = ["Answer", "browser_or_summary"]
