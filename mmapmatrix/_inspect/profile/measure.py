"""The passes of a profile, for one group of columns after another."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from mmapmatrix._base import Array, Indices, Mask
from mmapmatrix._inspect.profile.columns import COMMON_SHARE, QUANTILES, ColumnProfiles
from mmapmatrix._inspect.profile.findings import KINDS
from mmapmatrix._inspect.profile.passes import (
    Bulk,
    FirstPass,
    Occurrences,
    bulk_ranks,
    first_pass,
    last_pass,
    least_column_bytes,
    missing_codes,
)
from mmapmatrix._inspect.profile.places import Face, Origin
from mmapmatrix._inspect.profile.report import Profile
from mmapmatrix._inspect.profile.rules import Examiner
from mmapmatrix._inspect.profile.sides import profile_sides
from mmapmatrix._inspect.profile.times import label_findings
from mmapmatrix._inspect.summary import heading_of
from mmapmatrix._view import quantiles as ranks
from mmapmatrix._view.column_scans import ColumnScans, scans_by_group, values_of_keys
from mmapmatrix._view.quantiles import interpolated, places_of, ranks_around
from mmapmatrix._view.reduce import shown_if_long
from mmapmatrix._view.view import View

_COST_IN_SCANS = 16
_RANKS = 16  # the distinct ranks that a profile asks for in most columns


@dataclass(frozen=True)
class _Measured:
    """A group of consecutive columns, from `start` on."""

    start: int
    first: FirstPass
    codes: tuple[Mask, Mask]
    bulk: Bulk
    columns: ColumnProfiles


def profile_of(view: View, progress: bool | None = None, face: Face | None = None) -> Profile:
    """A view's profile. Without `face`, its findings have no rows."""
    if view.dtype.kind == "c":
        raise TypeError("complex numbers have no order, and so no profile")
    heading, progress = (heading_of(view), shown_if_long(view, _COST_IN_SCANS) if progress is None else progress)
    origin = Origin(view, face)
    sides, of_sides = profile_sides(view, origin, progress)
    if not all(view.shape):
        return Profile(heading, ColumnProfiles.without_values(view.names, view.categories), of_sides, sides)
    examiner, parts, changes = Examiner(view, origin), list[ColumnProfiles](), []
    for group in _measured_groups(view, "profiling", progress, with_spellings=True):
        examiner.examine(group.start, group.first, group.codes, group.bulk)
        parts.append(group.columns)
        changes.append(group.first.rises + group.first.falls)
    columns = ColumnProfiles.side_by_side(parts)
    of_labels = label_findings(view, origin, columns.is_whole, np.concatenate(changes), progress)
    findings = [*examiner.findings, *of_sides, *of_labels]
    findings.sort(key=lambda finding: list(KINDS).index(finding.kind))
    return Profile(heading, columns, findings, sides)


def measure_columns(view: View, doing: str) -> ColumnProfiles:
    """A profile's figures without its findings, for a view that has values. `doing` labels the progress bar."""
    groups = _measured_groups(view, doing, shown_if_long(view, _COST_IN_SCANS))
    return ColumnProfiles.side_by_side([group.columns for group in groups])


def _measured_groups(
    view: View, doing: str, progress: bool | None, with_spellings: bool = False
) -> Iterator[_Measured]:
    moments = view.known_moments
    for_ranks, for_the_rest = ranks.least_column_bytes(len(view), _RANKS), least_column_bytes(len(view))
    for start, scans in scans_by_group(view, for_ranks + for_the_rest, doing, progress):
        search = ranks.RankSearch(scans, for_the_rest)
        known = moments and moments.pick(start + np.arange(scans.view.shape[1]))
        yield _later_passes(scans, search, first_pass(scans, search, known, with_spellings), start)


def _later_passes(scans: ColumnScans, search: ranks.RankSearch, first: FirstPass, start: int) -> _Measured:
    codes, present = missing_codes(first), first.present
    places = places_of(present, np.array(QUANTILES)[:, np.newaxis])
    around, (of_bulk, bulk_sizes) = ranks_around(places, present), bulk_ranks(first, codes)
    least_common = np.where(first.distinct < 0, np.ceil(COMMON_SHARE * present).astype(np.int64), present + 1)
    found = search.finish(np.vstack([*around, of_bulk]), least_common)
    low, high, in_bulk = np.split(found, [len(places), 2 * len(places)])
    bulk = last_pass(scans, first, codes, in_bulk, bulk_sizes)
    columns = _columns(scans.view, first, _quantiles(low, high, places % 1), _commonest(first, search), bulk)
    return _Measured(start, first, codes, bulk, columns)


def _quantiles(low: Array, high: Array, weights: Array) -> Array:
    """The quantiles between two neighbouring values.

    Next to an infinity NumPy's formula gives NaN, which means missing.
    """
    between = interpolated(low, high, weights, np.dtype(np.float64))
    return np.where((weights == 0) | np.isinf(low), low, np.where(np.isinf(high), high, between))


def _commonest(first: FirstPass, search: ranks.RankSearch) -> Occurrences:
    """The commonest values.

    Where there were too many distinct ones to count, the search for the quantiles found them.
    """
    values, counts = first.commonest.values.copy(), first.commonest.counts.copy()
    for column in np.flatnonzero(first.distinct < 0).tolist():
        if common := search.kernel.common(column):
            pairs: Indices = np.array(sorted(common, key=lambda pair: (-pair[1], pair[0])))
            values[column, : len(pairs)] = values_of_keys(pairs[:, 0], values.dtype)
            counts[column, : len(pairs)] = pairs[:, 1]
    return replace(first.commonest, values=values, counts=counts)


def _columns(view: View, first: FirstPass, quantiles: Array, commonest: Occurrences, bulk: Bulk) -> ColumnProfiles:
    stats = first.moments.to_stats(view.names)
    return ColumnProfiles(
        names=view.names,
        categories=view.categories,
        present=first.present,
        infinite=first.infinite,
        distinct=first.distinct,
        is_whole=first.is_whole,
        mean=stats.mean,
        std=stats.std,
        lowest=first.lowest.values[:, 0],
        quantiles=quantiles.T,
        highest=first.highest.values[:, 0],
        common_values=commonest.values,
        common_counts=commonest.counts,
        edges=bulk.edges,
        histogram=bulk.counts,
    )
