"""The first pass of a profile: all that can be counted before anything is known of a column."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from mmapmatrix._base import Array, DType, Floats, Indices, Mask, cached_property
from mmapmatrix._display.profile_columns import BINS, MOST_DISTINCT
from mmapmatrix._matrix.scans.column_scans import ColumnScans, Give, thread_count, values_of_keys
from mmapmatrix._matrix.scans.ranks import RankSearch
from mmapmatrix._native import kernels
from mmapmatrix._table.moments import Moments

_MOST_CATEGORIES = 1 << 16  # that are each counted
_BYTES_A_DISTINCT_VALUE = 96  # in a hash table that has just grown
_OTHER_BYTES = 4096  # for each column and thread, in any pass


@dataclass(frozen=True)
class Occurrences:
    """Some values of each column, a row for each column. The places that it does not fill have a count of 0."""

    values: Array
    counts: Indices
    first_rows: Indices
    """Positions in the view."""

    @classmethod
    def of(cls, records: Indices, dtype: DType) -> "Occurrences":
        return cls(values_of_keys(records[..., 0], dtype), records[..., 1], records[..., 2])

    @cached_property
    def floats(self) -> Floats:
        """NaN where there is none."""
        return np.where(self.counts > 0, self.values.astype(np.float64), np.nan)


@dataclass(frozen=True)
class FirstPass:
    """Each array has a value, or a row, for each column."""

    rows: int
    present: Indices
    is_categorical: Mask
    moments: Moments
    distinct: Indices
    """-1 where there are too many to count."""
    lowest: Occurrences
    highest: Occurrences
    """From the highest down."""
    commonest: Occurrences
    """Only of the columns whose distinct values were counted."""
    stretches: Occurrences
    """The longest stretches of consecutive rows with one value."""
    first_missing: Indices
    repeats: Indices
    """How many rows have the value of the row before."""
    rises: Indices
    falls: Indices
    is_whole: Mask
    fingerprints: Indices

    @property
    def ends(self) -> tuple[Occurrences, Occurrences]:
        return self.lowest, self.highest

    @cached_property
    def infinite(self) -> Indices:
        low, high = self.lowest, self.highest
        below, above = low.counts * (low.floats == -np.inf), high.counts * (high.floats == np.inf)
        return np.asarray(below[:, 0] + above[:, 0])

    @cached_property
    def is_sorted(self) -> Mask:
        """One step may go the other way, to the NaNs that sorting puts last."""
        return np.asarray(np.minimum(self.rises, self.falls) <= (self.present < self.rows))

    def has_distinct(self, least: int) -> Mask:
        return (self.distinct < 0) | (self.distinct >= least)


def least_column_bytes(rows: int) -> int:
    """The memory that a profile needs for a column, beside that of its quantiles."""
    return (min(rows, MOST_DISTINCT) * _BYTES_A_DISTINCT_VALUE + _OTHER_BYTES) * thread_count()


def first_pass(scans: ColumnScans, search: RankSearch, known: Moments | None) -> FirstPass:
    """It is also the first pass of `search`."""
    view, model, threads = scans.view, scans.model, scans.threads
    width, dtype = model.shape[1], model.dtype
    sizes = np.array([len(view.categories.get(name, ())) for name in view.names])
    distinct_keys = kernels.DistinctKeys(model, threads, np.clip(sizes, MOST_DISTINCT, _MOST_CATEGORIES))
    sequences, moments = kernels.Sequences(model, threads), known or Moments.empty(width)

    def measure(values: Array, give: Give) -> Any:
        of_run = kernels.Sequences(model, threads)
        give([search.kernel, distinct_keys, of_run])
        return of_run, None if known else Moments.of(values)

    def take(measured: Any) -> None:
        sequences.append(measured[0])
        if not known:
            moments.merge(measured[1])

    scans.feed_runs(measure, take)
    distinct, facts = np.empty(width, np.int64), np.empty((width, 1, 7), np.int64)
    lengths = kernels.KEPT_EXTREMES, kernels.KEPT_EXTREMES, BINS, kernels.KEPT_STRETCHES
    lists = [np.zeros((width, length, 3), np.int64) for length in lengths]
    distinct_keys.fill(distinct, *lists[:3])
    sequences.fill(facts, lists[3])
    lowest, highest, commonest, stretches = (Occurrences.of(records, dtype) for records in lists)
    first_missing, repeats, rises, falls, has_fractions = facts[:, 0, :5].T
    return FirstPass(
        rows=len(view),
        present=search.present(),
        is_categorical=np.array([name in view.categories for name in view.names]),
        moments=moments,
        distinct=distinct,
        lowest=lowest,
        highest=highest,
        commonest=commonest,
        stretches=stretches,
        first_missing=first_missing,
        repeats=repeats,
        rises=rises,
        falls=falls,
        is_whole=has_fractions == 0,
        fingerprints=facts[:, 0, 5:],
    )
