"""What is shown in the grid's place."""

from dataclasses import dataclass
from html import escape

from mmapmatrix._display.html import summary_html
from mmapmatrix._display.summary import Summary
from mmapmatrix._display.text import summary_text


@dataclass(frozen=True)
class StandIn:
    """The summary, under the reason why there is no grid."""

    summary: Summary
    reason: str

    def __repr__(self) -> str:
        return f"{self.reason}\n\n{summary_text(self.summary)}"

    def _repr_html_(self) -> str:
        return f"<p><i>{escape(self.reason)}</i></p>{summary_html(self.summary)}"
