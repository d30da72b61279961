"""Whether the grid can run here."""

import sys
from collections.abc import Callable
from typing import Any

from mmapmatrix._base import require
from mmapmatrix._display.browser.contract import Grid
from mmapmatrix._display.browser.stand_in import StandIn
from mmapmatrix._display.summary import Heading, Summary


def browser_or_summary(heading: Heading, summarize: Callable[[], Summary], grid: Grid) -> Any:
    if not all(heading.shape):
        return StandIn(summarize(), "There are no cells to browse, so here is the summary.")
    if "IPython" not in sys.modules or not hasattr(sys.modules["IPython"].get_ipython(), "kernel"):
        return StandIn(
            summarize(), "The browser runs only in a notebook with a kernel, so here is the summary."
        )
    try:
        require("anywidget", "notebook")
    except ModuleNotFoundError as error:
        return StandIn(
            summarize(), f"Here is the summary in place of the browser: {error}; then reload the page."
        )
    from mmapmatrix._display.browser.widget import Browser

    return Browser(heading, summarize, grid)
