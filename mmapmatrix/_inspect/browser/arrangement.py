"""What the user has chosen in the headers' menus: the view that it gives, and the Python that gives the same.

Filters come first, then the sort, and hiding last, so that a hidden column still filters and sorts. A sort is
`nlargest` or `nsmallest`: one scan finds its first rows in bounded memory, and another finds more if they are wanted.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from mmapmatrix._base import config, machine
from mmapmatrix._base.progress import progress_sent_to
from mmapmatrix._base.threads import Stopped, start_task
from mmapmatrix._base.wording import shortened
from mmapmatrix._inspect.browser.conditions import (
    Condition,
    condition_of,
    form_of,
    in_python,
    in_words,
    kind_of,
    listed_categories,
    needs_numpy,
)
from mmapmatrix._inspect.browser.grid import Answer, ViewGrid
from mmapmatrix._inspect.preview import shown_width
from mmapmatrix._inspect.summary import heading_of
from mmapmatrix._view.extremes import bytes_a_ranked_row, extreme_rows
from mmapmatrix._view.filter import filtered
from mmapmatrix._view.view import View

_GROWTH = 4  # of the sorted rows with each scan, so that few scans reach any row that one can scroll to
_FIRST_SORT_BYTES = 512 << 20  # or a quarter of the free memory, if that is less
_FEWEST_SORTED_ROWS = 100
_HIDDEN_CHIPS = 6
_LINE_LENGTH = 100


class Sort(NamedTuple):
    column: str
    is_descending: bool
    most_rows: int
    """How many of the first rows are put in order."""


@dataclass(frozen=True)
class RowChoice:
    filters: Mapping[str, Condition] = field(default_factory=dict)
    sort: Sort | None = None


class Rows(NamedTuple):
    """A choice, with the rows that pass its filters, and those of them that its sort has put in order."""

    choice: RowChoice
    passing: View
    ordered: View


class Arrangement:
    """The filters, the sort and the hidden columns of one browser.

    The methods that change them give `wait`'s answer: `doing` and its `progress` from 0 to 1 while a scan is under way,
    and nothing once the change has been made. Until then, and after an error or a stop, the view stays as it was.
    """

    def __init__(self, source: View) -> None:
        self._source = source
        self._scan: _Scan | None = None
        self._version = 0
        self._show(Rows(RowChoice(), source, source), ())

    # ---- What the page may ask

    def menu(self, column: str) -> Answer:
        """What a header's menu needs to know. `filter` is the form as it was filled, or None."""
        filters, kind = self._wanted.filters, kind_of(self._source, column)
        return {
            "kind": kind,
            "filter": form_of(filters[column]) if column in filters else None,
            "zone": self._source.side(column).zone if kind == "times" else None,
            "canHide": not self._source.names_labels(column) and shown_width(self.view) > 1,
            **(self.categories(column, "") if kind == "categories" else {}),
        }

    def categories(self, column: str, search: str) -> Answer:
        return listed_categories(self._source, column, search)

    def filter(self, column: str, form: dict[str, Any] | None = None) -> Answer:
        """Filter a column by a filled form, in place of its earlier filter. An empty form removes that."""
        filters = dict(self._wanted.filters)
        if form:
            filters[column] = condition_of(self._source, column, form)
        else:
            filters.pop(column, None)
        return self._choose(replace(self._wanted, filters=filters))

    def sort(self, column: str | None = None, is_descending: bool = False) -> Answer:
        """Sort by a column, or with None go back to the matrix's order."""
        if column is None:
            return self._choose(replace(self._wanted, sort=None))
        fitting = min(_FIRST_SORT_BYTES, machine.free_memory() // 4) // bytes_a_ranked_row(self._source, column)
        count = min(config().first_sorted_rows, max(round(fitting, 1 - len(str(fitting))), _FEWEST_SORTED_ROWS))
        return self._choose(replace(self._wanted, sort=Sort(column, is_descending, count)))

    def sort_more(self) -> Answer:
        sort = self._rows.choice.sort
        if self._scan or sort is None or sort.most_rows >= len(self._rows.passing):
            return self.wait()
        return self._choose(replace(self._rows.choice, sort=sort._replace(most_rows=sort.most_rows * _GROWTH)))

    def hide(self, column: str) -> Answer:
        if shown_width(self.view) == 1:
            raise ValueError("The last column cannot be hidden.")
        self._show(self._rows, tuple(dict.fromkeys([*self._hidden, column])))
        return self.wait()

    def unhide(self, columns: list[str]) -> Answer:
        self._show(self._rows, tuple(name for name in self._hidden if name not in columns))
        return self.wait()

    def reset(self) -> Answer:
        self.stop()
        self._show(Rows(RowChoice(), self._source, self._source), ())
        return {}

    def wait(self) -> Answer:
        """Wait a moment for the scan. The page asks again, so between two answers the kernel serves other requests."""
        if (scan := self._scan) is None:
            return {}
        if not scan.task.wait(config().search_seconds):
            return {"doing": scan.doing, "progress": scan.progress}
        self._scan = None
        self._show(scan.task.result(), self._hidden)
        return {}

    def stop(self) -> Answer:
        if self._scan:
            self._scan.is_stopped, self._scan = True, None
        return {}

    # ---- What is on screen

    def state(self) -> Answer:
        """What the page shows around the cells. Each chip names a choice, and has the question that undoes it."""
        (choice, passing, _), view = self._rows, self.view
        chips = [_chip(in_words(name, it), "filter", column=name) for name, it in choice.filters.items()]
        if sort := choice.sort:
            order = "descending" if sort.is_descending else "ascending"
            chips.append(_chip(f"sorted by {shortened(sort.column, 32)}, {order}", "sort"))
        hidden = list(self._hidden)
        named = hidden if len(hidden) <= _HIDDEN_CHIPS else hidden[: _HIDDEN_CHIPS - 1]
        chips += [_chip(f"{shortened(name, 32)} hidden", "unhide", columns=[name]) for name in named]
        if rest := hidden[len(named) :]:
            chips.append(_chip(f"{len(rest):,} more hidden", "unhide", columns=rest))
        heading = heading_of(view.with_rows(passing.rows))
        return {
            "version": self._version,
            "order": repr((choice.filters, sort and sort[:2])),  # while it is the same, so are the first rows
            "rows": len(view),
            "passingRows": len(passing),
            "columns": shown_width(view),
            "title": heading.title,
            "origin": heading.origin(with_folder=False),
            "chips": chips,
            "filtered": list(choice.filters),
            "sort": sort and {"column": sort.column, "isDescending": sort.is_descending},
        }

    def code(self, name: str) -> str:
        """The Python that makes `view` of the matrix in the variable `name`. Its last statement is an expression."""
        (choice, _, ordered), calls = self._rows, []
        if choice.filters:
            entries = ", ".join(f"{column!r}: {in_python(it)}" for column, it in choice.filters.items())
            calls.append(f".filter({{{entries}}})")
        if sort := choice.sort:
            calls.append(f".{'nlargest' if sort.is_descending else 'nsmallest'}({len(ordered):_}, {sort.column!r})")
        if self._hidden:
            calls.append(f".select(exclude={list(self._hidden)!r})")
        expression = "".join([name, *calls])
        if len(expression) > _LINE_LENGTH and len(calls) > 1:
            expression = "\n    ".join(["(", name + calls[0], *calls[1:]]) + "\n)"
        return "import numpy as np\n" * any(map(needs_numpy, choice.filters.values())) + expression

    @property
    def _wanted(self) -> RowChoice:
        """The latest choice, to which the next one adds, even if its scan has not ended."""
        return self._scan.choice if self._scan else self._rows.choice

    def _choose(self, choice: RowChoice) -> Answer:
        self.stop()
        self._scan = _Scan(self._source, choice, self._rows)
        return self.wait()

    def _show(self, rows: Rows, hidden: tuple[str, ...]) -> None:
        self.view = rows.ordered.without(list(hidden)) if hidden else rows.ordered
        self.grid = ViewGrid(self.view)
        self._rows, self._hidden = rows, hidden
        self._version += 1


def _chip(text: str, undo: str, **arguments: Any) -> Answer:
    return {"text": text, "undo": undo, "arguments": arguments}


class _Scan:
    """Finds the rows of a choice on another thread, and changes nothing. It ends after a run once `is_stopped`."""

    def __init__(self, source: View, choice: RowChoice, earlier: Rows) -> None:
        self.choice, self.is_stopped = choice, False
        self.doing, self.progress = "Sorting" if choice.filters == earlier.choice.filters else "Filtering", 0.0
        self.task = start_task(lambda: self._find(source, earlier))

    def _find(self, source: View, earlier: Rows) -> Rows:
        filters, sort, passing = self.choice.filters, self.choice.sort, earlier.passing
        with progress_sent_to(self._report):
            if filters != earlier.choice.filters:
                passing = filtered(source, filters) if filters else source
            if sort is None:
                return Rows(self.choice, passing, passing)
            self.doing, self.progress = "Sorting", 0.0
            return Rows(self.choice, passing, extreme_rows(passing, sort.most_rows, sort.column, sort.is_descending))

    def _report(self, doing: str, done: int, total: int | None) -> None:
        if self.is_stopped:
            raise Stopped
        self.progress = done / total if total else 0.0
