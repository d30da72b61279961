"""`Profile`: what `m.profile()` gives."""

from collections import defaultdict
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from mmapmatrix._base import require
from mmapmatrix._display.findings import Finding
from mmapmatrix._display.profile_columns import MEASURES, Columns
from mmapmatrix._display.profile_html import profile_html
from mmapmatrix._display.profile_layout import Layout
from mmapmatrix._display.profile_text import profile_text
from mmapmatrix._display.summary import Heading
from mmapmatrix._pickles import Portable

if TYPE_CHECKING:
    from pandas import DataFrame


@dataclass(frozen=True, eq=False, repr=False)
class Profile(Portable):
    """An exact report on every row of a matrix. It shows as HTML in Jupyter, and as text anywhere else."""

    _heading: Heading
    _columns: Columns
    findings: list[Finding]
    """What to look at. Each has a `kind`, a `column` and a `message`."""

    def to_pandas(self) -> "DataFrame":
        """A row for each column: its counts, measures, commonest values, histogram and kinds of findings."""
        pandas = require("pandas", "notebook")
        names = ["count", "missing", "infinite", "distinct", *MEASURES]
        names += ["commonest", "histogram", "edges", "below", "above", "findings"]
        records = records_of(self)
        frame = pandas.DataFrame(records, pandas.Index(self._columns.names, name="column"), names)
        return frame.astype({"distinct": "Int64"})

    def __repr__(self) -> str:
        return profile_text(layout_of(self))

    def _repr_html_(self) -> str:
        return profile_html(layout_of(self))


def layout_of(profile: Profile) -> Layout:
    return Layout(profile._heading, profile._columns, profile.findings)


def records_of(profile: Profile) -> list[dict[str, Any]]:
    """All that is known of each column, in Python's own types."""
    columns, rows, kinds = profile._columns, profile._heading.shape[0], defaultdict(list)
    for finding in profile.findings:
        kinds[finding.column].append(finding.kind)
    records = []
    for at, name in enumerate(columns.names):
        present, distinct, histogram = (
            int(columns.present[at]),
            int(columns.distinct[at]),
            columns.histogram_of(at),
        )
        measures = columns.measures(at)
        records.append(
            {
                "column": name,
                "count": present,
                "missing": rows - present,
                "infinite": int(columns.infinite[at]),
                "distinct": distinct if distinct >= 0 else None,
                **{measure: measures[measure].item() if measures else np.nan for measure in MEASURES},
                "commonest": [
                    (value if isinstance(value, str) else value.item(), count)
                    for value, count in columns.commonest(at)
                ],
                "histogram": histogram.counts,
                "edges": histogram.edges,
                "below": histogram.below,
                "above": histogram.above,
                "findings": list(dict.fromkeys(kinds.get(name, ()))),
            }
        )
    return records
