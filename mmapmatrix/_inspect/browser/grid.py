"""The cells that the grid asks for, and its searches. Each is a short piece of work, whatever the matrix's size."""

from __future__ import annotations

import re
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from mmapmatrix._base import Mask, config, printable, quoted
from mmapmatrix._inspect.browser.clipboard import copied
from mmapmatrix._inspect.preview import numbered_cells, shown_columns, shown_width
from mmapmatrix._table.side_columns import name_of_labels
from mmapmatrix._view.filter import all_of
from mmapmatrix._view.index import require_index
from mmapmatrix._view.view import View, direction, positions_between, row_number, row_numbers

_MOST_ROWS, _MOST_COLUMNS = 200, 200  # of a page; more than any screen holds
_MOST_COPIED_CELLS = 200_000
_TEXT_LENGTH = 200


Answer = dict[str, Any]


class ViewGrid:
    """The cells of a view. Rows and columns are positions, and cells go as text, as JavaScript would round an int64.

    A search looks for `text` from `start`, which is 0 at first. Its answer has some of these:

    - `row` or `column`: where to go.
    - `note`: what to tell the user, and `noteAgain` in its place if an earlier search found the same text.
    - `again`: the `start` that finds the next match.
    - `resume`: nothing so far; ask again with this `start`, which is a row.
    """

    def __init__(self, view: View) -> None:
        self._view = view

    def page(self, top: int, bottom: int, left: int, right: int) -> Answer:
        """The rows' `numbers` and `labels`, and the `columns`, whose `cells` are None where they are missing."""
        places = np.array(range(shown_width(self._view))[left:right][:_MOST_COLUMNS], np.int64)
        shown, _ = shown_columns(self._view.select(slice(top, bottom)).select(slice(_MOST_ROWS)), places)
        cells = replace(numbered_cells(shown, np.arange(len(shown))), text_length=_TEXT_LENGTH)
        columns = [
            {
                "key": name,
                "name": printable(name),
                "isText": name in shown.categories if isinstance(entry, int) else entry.type.is_text,
                "cells": cells.texts_or_none(at, None, shown.own_dtype(entry) if isinstance(entry, int) else None),
            }
            for at, (name, entry) in enumerate(zip(cells.names, cells.entries, strict=True))
        ]
        labels = None if shown.index is None else cells.label_texts()
        return {"numbers": row_numbers(shown).tolist(), "labels": labels, "columns": columns}

    def copy(self, top: int, bottom: int, left: int, right: int, with_names: bool) -> Answer:
        """A range of cells for the clipboard, by MIME type."""
        if (count := (bottom - top) * (right - left)) > _MOST_COPIED_CELLS:
            raise ValueError(
                f"{count:,} cells are too many to copy; the most is {_MOST_COPIED_CELLS:,}. "
                "mm.convert(view, 'out.csv') writes any number."
            )
        return copied(shown_columns(self._view.select(slice(top, bottom)), np.arange(left, right))[0], with_names)

    def find_row(self, text: str, start: int) -> Answer:
        view, digits = self._view, re.sub(r"[\s,_]", "", text)
        if not re.fullmatch(r"-?\d{1,18}", digits):
            return {"note": f"{quoted(text)} is not a row's number."}
        number = int(digits)
        if not len(view):
            return {"note": "There are no rows."}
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
        if not len(self._view):
            return {"note": "There are no rows."}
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
