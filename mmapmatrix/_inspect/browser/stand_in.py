"""What is shown in the browser's place where that cannot run."""

from dataclasses import dataclass
from html import escape

from mmapmatrix._inspect.rendering import summary_html, summary_text
from mmapmatrix._inspect.summary import Summary


@dataclass(frozen=True)
class StandIn:
    """The summary, under the reason why there is no grid."""

    summary: Summary
    reason: str

    def __repr__(self) -> str:
        return f"{self.reason}\n\n{summary_text(self.summary)}"

    def _repr_html_(self) -> str:
        return f"<p><i>{escape(self.reason)}</i></p>{summary_html(self.summary)}"
