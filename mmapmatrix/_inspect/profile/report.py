"""`Profile`, which `Matrix.profile` gives, and its figures as records."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from mmapmatrix._base import require
from mmapmatrix._inspect.profile.columns import MEASURES, ColumnProfiles
from mmapmatrix._inspect.profile.findings import Finding
from mmapmatrix._inspect.profile.layout import ProfileLayout, profile_text
from mmapmatrix._inspect.profile.page import profile_html
from mmapmatrix._inspect.profile.sides import SideProfile
from mmapmatrix._inspect.summary import Heading
from mmapmatrix._saving import Pickled, make_public

if TYPE_CHECKING:
    from pandas import DataFrame


@dataclass(frozen=True, eq=False, repr=False)
class Profile(Pickled):
    """What `Matrix.profile` gives: an exact report on every row. It shows as HTML in Jupyter, and elsewhere as text.

    >>> profile = mm.open("homes.npy").profile()
    >>> profile.findings
    []
    """

    _heading: Heading
    _columns: ColumnProfiles
    findings: list[Finding]
    """What to look at. Each has a `kind`, a `column`, a `message` and `rows`."""
    _sides: tuple[SideProfile, ...] = ()

    def to_pandas(self) -> DataFrame:
        """A row for each column: its counts, measures, commonest values, histogram and kinds of findings.

        - `count`, `missing` and `infinite` count the values that are not NaN, are NaN and are infinite.
          `missing_share` is from 0 to 1.
        - `distinct` is known up to 1,000 values, or up to 65,536 categories.
        - `mean`, `std` (ddof 0), `min`, the percentiles and `max` leave out NaN. Categories and side columns have none.
        - `commonest` has up to five values with their counts. Where `distinct` is unknown, it has only those that make
          up 5% of the column.
        - `histogram` has up to 32 counts, of the commonest categories or of bins that include their lower edge. The
          `edges` come from percentiles, so that outliers cannot flatten it. `below` and `above` count what is outside.
        - `range` has a side column's lowest and highest value, as text, which keeps every digit.

        >>> float(mm.open("homes.npy").profile().to_pandas().loc["price", "max"])
        620.0
        """
        pandas = require("pandas", "notebook")
        names = ["count", "missing", "infinite", "distinct", *MEASURES]
        names += ["commonest", "histogram", "edges", "below", "above", "findings", "type", "range", "missing_share"]
        records = records_of(self)
        frame = pandas.DataFrame(records, pandas.Index([each["column"] for each in records], name="column"), names)
        return frame.astype({"distinct": "Int64"})

    def __repr__(self) -> str:
        return profile_text(layout_of(self))

    def _repr_html_(self) -> str:
        return profile_html(layout_of(self))

    def _ipython_display_(self) -> None:
        """In a live notebook, add the controls. NotImplementedError tells IPython to show the plain report."""
        from mmapmatrix._inspect.browser.opening import why_no_widget

        layout = layout_of(self)
        if not (self.findings or layout.remark) or why_no_widget():
            raise NotImplementedError
        from mmapmatrix._inspect.profile.widget import LiveProfile

        LiveProfile(layout).display()


def layout_of(profile: Profile) -> ProfileLayout:
    return ProfileLayout(profile._heading, profile._columns, profile.findings, profile._sides)


def records_of(profile: Profile) -> list[dict[str, Any]]:
    """All that is known of each column, in Python's own types."""
    columns, rows, kinds = profile._columns, profile._heading.shape[0], defaultdict(list)
    for finding in profile.findings:
        kinds[finding.column].append(finding.kind)
    records: list[dict[str, Any]] = []
    for at, name in enumerate(columns.names):
        present, distinct, histogram = (int(columns.present[at]), int(columns.distinct[at]), columns.histogram_of(at))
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
                    (value if isinstance(value, str) else value.item(), count) for value, count in columns.commonest(at)
                ],
                "histogram": histogram.counts,
                "edges": histogram.edges,
                "below": histogram.below,
                "above": histogram.above,
                "findings": list(dict.fromkeys(kinds.get(name, ()))),
                "type": "categories" if name in columns.categories else str(profile._heading.dtype),
                "range": None,
            }
        )
    for side in reversed(profile._sides):
        counts = {"count": side.present, "missing": rows - side.present, "infinite": 0, "distinct": side.distinct}
        blanks = {"histogram": [], "edges": [], "below": 0, "above": 0, "findings": [*kinds[side.name]]}
        own = {"commonest": side.commonest, **blanks, "type": side.type, "range": side.range}
        records.insert(side.position, {"column": side.name, **counts, **dict.fromkeys(MEASURES, np.nan), **own})
    return [{**each, "missing_share": each["missing"] / rows if rows else np.nan} for each in records]


make_public("mmapmatrix", Finding, Profile)
