"""Whether the grid can run here."""

import sys
from typing import Any

from mmapmatrix._base import require
from mmapmatrix._display.browser.contract import Grid
from mmapmatrix._display.browser.stand_in import StandIn
from mmapmatrix._display.summary import Summary


def browser_or_summary(summary: Summary, grid: Grid) -> Any:
    if not all(summary.shape):
        return StandIn(summary, "There are no cells to browse, so here is the summary.")
    if "IPython" not in sys.modules or not hasattr(sys.modules["IPython"].get_ipython(), "kernel"):
        return StandIn(summary, "The browser runs only in a notebook with a kernel, so here is the summary.")
    try:
        require("anywidget", "notebook")
    except ModuleNotFoundError as error:
        return StandIn(
            summary, f"Here is the summary in place of the browser: {error}; then reload the page."
        )
    from mmapmatrix._display.browser.widget import Browser

    return Browser(summary, grid)
