"""A profile in a live notebook, where a finding opens the browser and the columns have pages. It needs anywidget."""

from __future__ import annotations

import os
from collections.abc import Callable
from importlib.resources import files
from typing import Any

import anywidget
import ipywidgets
import traitlets
from IPython.display import display

from mmapmatrix._base import counted, printable
from mmapmatrix._inspect.browser.opening import browser_at
from mmapmatrix._inspect.profile.layout import ProfileLayout, profile_text
from mmapmatrix._inspect.profile.page import LEGEND, columns_html, findings_html, profile_html, styled, words_html

_COLUMNS_OF_A_PAGE = 100

Answer = dict[str, Any]

# Without its kernel a widget shows only an error, of which the report above it has no need.
_HIDES_ERROR = """<style>
.jp-OutputArea-child:has(.mm-saved-report) + .jp-OutputArea-child:not(:has(.mm-live)) {display: none}
</style>"""


class _Part(anywidget.AnyWidget):
    """The findings or the columns. Each asks the kernel for its HTML, and so shows only while there is one."""

    _esm = (files(__package__) / "widget.js").read_text("utf-8")
    _css = (files(__package__) / "widget.css").read_text("utf-8")

    about = traitlets.Dict().tag(sync=True)

    def __init__(self, answer: Callable[[dict[str, Any]], Answer], **about: Any) -> None:
        super().__init__(about=about)
        self.on_msg(lambda widget, question, buffers: self.send({"id": question["id"], **answer(question)}))


class LiveProfile:
    def __init__(self, layout: ProfileLayout) -> None:
        self._layout, self._saved_id = layout, f"mm-{os.urandom(8).hex()}"
        self._browser_box = ipywidgets.VBox()
        self._browser_box.add_class("mm-browser-box")

    def display(self) -> None:
        """Show the plain report, which stays in a saved notebook, and then the widget, which hides it if it works."""
        layout = self._layout
        html = f'{_HIDES_ERROR}<div class="mm-saved-report {self._saved_id}">{profile_html(layout)}</div>'
        display({"text/html": html, "text/plain": profile_text(layout)}, raw=True)
        findings = _Part(self._answer, part="findings", saved=self._saved_id)
        columns = _Part(self._answer, part="columns", hasPages=len(layout.names) > _COLUMNS_OF_A_PAGE)
        box = ipywidgets.VBox([findings, self._browser_box, columns])
        box.add_class("mm-live-profile")
        display(box._repr_mimebundle_() | {"text/plain": ""}, raw=True)

    def _answer(self, question: dict[str, Any]) -> Answer:
        """An error goes to the page, since a raised one would reach only the server's log."""
        answers: dict[str, Callable[..., Answer]] = {
            "findings": lambda: {"html": styled([findings_html(self._layout, is_live=True)])},
            "columns": self._columns,
            "show": self._show,
        }
        try:
            return answers[question["name"]](**question["arguments"])
        except (Exception, KeyboardInterrupt) as error:
            return {"error": printable(str(error) or type(error).__name__)}

    def _columns(self, page: int, text: str, flagged: bool) -> Answer:
        """A page of the columns whose names contain `text`, or with `flagged` of those that also have findings."""
        layout, wanted = self._layout, text.casefold()
        lines = [
            line
            for line, name in enumerate(layout.names)
            if wanted in name.casefold() and (not flagged or name in layout.findings_of)
        ]
        last = max(len(lines) - 1, 0) // _COLUMNS_OF_A_PAGE
        page = min(max(page, 0), last)
        start = page * _COLUMNS_OF_A_PAGE
        shown = lines[start : start + _COLUMNS_OF_A_PAGE]
        parts = [columns_html(layout, shown, is_live=True), f'<div class="mm-dim">{words_html(LEGEND)}</div>']
        count = counted(len(lines), "column")
        status = f"{start + 1:,} to {start + len(shown):,} of {count}" if last else count
        return {"html": styled(parts) if shown else "", "page": page, "last": last, "status": status}

    def _show(self, number: int | None) -> Answer:
        """Open the browser at a finding's cell in place of any that is open, or with None only close that."""
        earlier, opened = self._browser_box.children, []
        if number is not None and (place := self._layout.findings[number]._place):
            opened = [browser_at(place.origin.opened[0], place.origin.matrix_of, place.row, place.column)]
        self._browser_box.children = opened
        for browser in earlier:
            browser.close()
        return {}
