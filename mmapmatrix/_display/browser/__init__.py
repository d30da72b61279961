"""The browser: a grid in a notebook, or the summary where that cannot run."""

from mmapmatrix._display.browser.choosing import browser_or_summary
from mmapmatrix._display.browser.contract import Answer

__all__ = ["Answer", "browser_or_summary"]
