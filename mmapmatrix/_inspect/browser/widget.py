"""The kernel's end of the grid. Importing this needs anywidget."""

import os
from collections.abc import Callable
from importlib.resources import files
from typing import Any

import anywidget
import traitlets
from IPython.display import display

from mmapmatrix._base import printable
from mmapmatrix._inspect.browser.grid import Answer, Grid, StandIn
from mmapmatrix._inspect.summary import Heading, Summary

_QUESTIONS = ("page", "find_row", "find_label", "find_column")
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
    # A widget is one module, which can import no other file. So the scripts are joined, and each uses those before it.
    _esm = _source("kernel.js", "axis.js", "page.js", "grid.js", "browser.js")
    _css = _source("browser.css")

    about = traitlets.Dict().tag(sync=True)

    def __init__(self, heading: Heading, summarize: Callable[[], Summary], grid: Grid) -> None:
        self._grid, self._summarize = grid, summarize
        self._stand_in_id = f"mm-{os.urandom(8).hex()}"
        about = {
            "rows": heading.shape[0],
            "columns": heading.shown_shape[1],
            "title": heading.title,
            "origin": heading.origin(with_folder=False),
            "labelName": grid.label_name and printable(grid.label_name),
            "standIn": self._stand_in_id,
        }
        super().__init__(about=about)
        self.on_msg(lambda widget, question, buffers: self.send(self._answer(**question)))

    def _answer(self, id: str, name: str, arguments: dict[str, Any]) -> Answer:
        """Answer a question.

        An error goes to the grid's status line, since a raised one would reach only the server's log.
        """
        try:
            if name not in _QUESTIONS:
                raise ValueError(f"the grid cannot be asked for {name!r}")
            return {"id": id, "answer": getattr(self._grid, name)(**arguments)}
        except (Exception, KeyboardInterrupt) as error:
            return {"id": id, "error": printable(str(error) or type(error).__name__)}

    def _ipython_display_(self) -> None:
        """Show the grid, and the summary as an output that stays in a saved notebook.

        A grid that works hides the summary.
        """
        widget, metadata = self._repr_mimebundle_() or ({}, {})
        display(widget | {"text/plain": ""}, metadata=metadata, raw=True)
        stand_in = StandIn(self._summarize(), _NO_ANSWER)  # made only now, while the page builds the grid
        html = f'{_LATE}<div class="mm-stand-in {self._stand_in_id}">{stand_in._repr_html_()}</div>'
        display({"text/html": html, "text/plain": repr(stand_in)}, raw=True)
