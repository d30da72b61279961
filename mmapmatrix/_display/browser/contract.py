"""What the grid in the page may ask of the kernel."""

from typing import Any, Protocol

Answer = dict[str, Any]


class Grid(Protocol):
    """Rows and columns are positions. Cells go as text, as JavaScript would round integers of 64 bits.

    A search looks for `text` from `start`, which is 0 at first. Its answer has some of these:

    - `row` or `column`: where to go.
    - `note`: what to tell the user, and `noteAgain` in its place if an earlier search found the same text.
    - `again`: the `start` that finds the next match.
    - `resume`: nothing so far; ask again with this `start`, which is a row.
    """

    label_name: str | None
    """None where the rows have no labels."""

    def page(self, top: int, bottom: int, left: int, right: int) -> Answer:
        """The rows' `numbers` and `labels`, and `columns`, each with `name`, `isText` and `cells` (None if missing)."""

    def find_row(self, text: str, start: int) -> Answer: ...

    def find_label(self, text: str, start: int) -> Answer: ...

    def find_column(self, text: str, start: int) -> Answer: ...
