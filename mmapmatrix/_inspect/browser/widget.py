"""The kernel's end of the grid. Importing this needs anywidget."""

import os
from collections.abc import Callable
from importlib.resources import files
from itertools import count
from typing import Any

import anywidget
import IPython
import traitlets
from IPython.display import display

from mmapmatrix._base import printable
from mmapmatrix._inspect.browser.arrangement import Arrangement
from mmapmatrix._inspect.browser.grid import Answer
from mmapmatrix._inspect.browser.stand_in import StandIn
from mmapmatrix._inspect.preview import Preview
from mmapmatrix._table.side_columns import name_of_labels
from mmapmatrix._view.view import View

_GRID_QUESTIONS = ("page", "copy", "find_row", "find_label", "find_column")
_ARRANGEMENT_QUESTIONS = (
    "menu",
    "categories",
    "filter",
    "sort",
    "sort_more",
    "hide",
    "unhide",
    "reset",
    "wait",
    "stop",
)
_NO_ANSWER = (
    "The browser needs the kernel that ran this cell, which is busy or has stopped, so here is the summary. "
    "Run the cell again to browse."
)

# For its first second the stand-in takes no room, so that it does not flash before a grid that works.
_LATE = """<style>
@keyframes mm-late {from, to {max-height: 0; overflow: hidden}}
.mm-stand-in {animation: mm-late 1s}
</style>"""


def _source(*names: str) -> str:
    return "\n".join((files(__package__) / name).read_text("utf-8") for name in names)


class Browser(anywidget.AnyWidget):
    """A grid over a matrix. `view` is the matrix on screen, and `code` is the Python that makes it."""

    # A widget is one module, which can import no other file. So the scripts are joined, and each uses those before it.
    _esm = _source("kernel.js", "axis.js", "page.js", "grid.js", "menu.js", "clipboard.js", "browser.js")
    _css = _source("browser.css")

    about = traitlets.Dict().tag(sync=True)
    """What never changes."""
    shown = traitlets.Dict().tag(sync=True)
    """The arrangement's state, and its code."""

    def __init__(self, source: View, matrix_of: Callable[[View], Any], start: dict[str, int]) -> None:
        """`start` may have the `row` and the `column` to open at, as positions."""
        self._source, self._matrix_of, self._arrangement = source, matrix_of, Arrangement(source)
        self._stand_in_id = f"mm-{os.urandom(8).hex()}"
        about: Answer = {"start": start, "standIn": self._stand_in_id, "labels": None}
        if (index := source.index) is not None:
            key = name_of_labels(index.name)  # a column of that name would take the labels' filter and sort
            about["labels"] = {
                "name": printable(index.name or "label"),
                "key": key if source.names_labels(key) else None,
            }
        super().__init__(about=about, shown=self._state())
        self.on_msg(lambda widget, question, buffers: self.send(self._answer(**question)))

    @property
    def view(self) -> Any:
        """The matrix on screen, with its filters and its order, and without the hidden columns."""
        return self._matrix_of(self._arrangement.view)

    @property
    def code(self) -> str:
        """The Python that makes `view` from the matrix that is browsed, by the name that the notebook has for that."""
        variables, matrix_type = getattr(IPython.get_ipython(), "user_ns", {}), type(self._matrix_of(self._source))
        for name, value in list(variables.items()):
            if type(value) is matrix_type and value._open_view is self._source and not name.startswith("_"):
                return self._arrangement.code(name)
        name = next(name for name in (f"m{number or ''}" for number in count()) if name not in variables)
        return f"# {name} is the matrix that you are browsing\n{self._arrangement.code(name)}"

    def close(self) -> None:
        if hasattr(self, "_arrangement"):  # the collector also closes a widget whose making failed
            self._arrangement.stop()
        super().close()

    def _state(self) -> Answer:
        return self._arrangement.state() | {"code": self.code}

    def _answer(self, id: str, name: str, arguments: dict[str, Any]) -> Answer:
        """Answer a question, and first tell the page of any change that it has made.

        An error goes to the grid's status line, since a raised one would reach only the server's log.
        """
        arrangement = self._arrangement
        try:
            if name not in _GRID_QUESTIONS + _ARRANGEMENT_QUESTIONS:
                raise ValueError(f"the grid cannot be asked for {name!r}")
            grid = arrangement.grid
            answer = getattr(grid if name in _GRID_QUESTIONS else arrangement, name)(**arguments)
            if arrangement.grid is not grid:
                self.shown = self._state()
            return {"id": id, "answer": answer}
        except (Exception, KeyboardInterrupt) as error:
            if isinstance(error, KeyboardInterrupt):
                arrangement.stop()
            return {"id": id, "error": printable(str(error) or type(error).__name__)}

    def _ipython_display_(self) -> None:
        """Show the grid, and the summary as an output that stays in a saved notebook.

        A grid that works hides the summary.
        """
        widget, metadata = self._repr_mimebundle_() or ({}, {})
        display(widget | {"text/plain": ""}, metadata=metadata, raw=True)
        stand_in = StandIn(Preview(self._source).summary(), _NO_ANSWER)  # made only now, while the page builds the grid
        html = f'{_LATE}<div class="mm-stand-in {self._stand_in_id}">{stand_in._repr_html_()}</div>'
        display({"text/html": html, "text/plain": repr(stand_in)}, raw=True)
