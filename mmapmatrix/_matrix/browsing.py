"""`m.browse`: the answers to what the grid asks. Each is a short piece of work, whatever the matrix's size."""

import re
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from mmapmatrix._base import Mask, config, printable, quoted
from mmapmatrix._display.browser import Answer, browser_or_summary
from mmapmatrix._matrix.heading import heading_of
from mmapmatrix._matrix.index import bounded_runs, require_index
from mmapmatrix._matrix.join_store import own_dtype
from mmapmatrix._matrix.numbering import direction, positions_between, row_number, row_numbers
from mmapmatrix._matrix.preview import Preview, numbered_cells
from mmapmatrix._matrix.scans.conditions import all_of
from mmapmatrix._matrix.view import View
from mmapmatrix._table.side_columns import name_of_labels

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
        shown = self._view.select(slice(top, bottom), slice(left, right))
        shown = shown.select(slice(_MOST_ROWS), slice(_MOST_COLUMNS))
        cells = replace(numbered_cells(shown, np.arange(len(shown))), text_length=_TEXT_LENGTH)
        columns = []
        for at, name in enumerate(cells.names):
            values = cells.values[:, [at]].astype(own_dtype(shown, at))
            texts = replace(cells, values=values, names=(name,)).column_texts(0, digits=None)
            is_missing = np.isnan(values[:, 0])
            columns.append(
                {
                    "name": printable(name),
                    "isText": name in cells.categories,
                    "cells": [None if gone else text for text, gone in zip(texts, is_missing, strict=True)],
                }
            )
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
            label = int(text) if index.dtype.kind == "i" else text if index.dtype.hasobject else text.strip()
            test = all_of(labels_only, {name_of_labels(index.name): label})
        except (TypeError, ValueError):
            example = quoted(str(index[0]))
            return {"note": f"{quoted(text)} cannot be a label here; the first is {example}."}
        return self._search(test, start, f"has the label {quoted(text)}")

    def find_column(self, text: str, start: int) -> Answer:
        names, wanted = self._view.names, text.casefold()
        matches = [at for at, name in enumerate(names) if wanted in name.casefold()]
        if not matches:
            return {"note": f"No column's name contains {quoted(text)}."}
        matches.sort(key=lambda at: len(names[at]) != len(text))  # the very name comes first
        turn = start % len(matches)
        note = f"Match {turn + 1:,} of {len(matches):,}; Enter goes to the next." if len(matches) > 1 else ""
        return {"column": matches[turn], "note": note, "again": turn + 1}

    def _search(self, test: Callable[[View], Mask], start: int, what: str) -> Answer:
        """Works for a moment. The grid asks for the rest, so it can show the progress and stop at any time."""
        rest, deadline = self._view.select(slice(start, None)), time.monotonic() + config.SEARCH_SECONDS
        for run in bounded_runs(rest.store.metadata.labels, rest.rows, config.LABELS_AT_A_TIME):
            hits = start + run.start + np.flatnonzero(test(rest.select(run)))
            if len(hits):
                return {"row": int(hits[0]), "again": int(hits[0]) + 1}
            if time.monotonic() >= deadline:
                return {"resume": start + run.stop}
        return {"note": f"No row {what}.", "noteAgain": f"No later row {what}."}
