"""What a summary says, apart from how it is laid out."""

from __future__ import annotations

import contextlib
import math
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, TypeVar

import numpy as np

from mmapmatrix._base import Array, DType, Floats, Indices, byte_size, counted, printable
from mmapmatrix._base.wording import separator_in_words, shortened
from mmapmatrix._inspect.bulk import bulk_range
from mmapmatrix._inspect.cells import Cells, number, side_texts
from mmapmatrix._inspect.profile.columns import digits_to_tell_apart
from mmapmatrix._table.moments import Stats
from mmapmatrix._table.schema import Side
from mmapmatrix._table.side_columns import Sides
from mmapmatrix._table.survey import float64_remark
from mmapmatrix._view.view import View

Item = TypeVar("Item")

BINS = 16
STATISTICS = ("mean", "std", "min", "max")
_FACTS = 24


@dataclass(frozen=True)
class ColumnSummary:
    """A column's line, as text that is not yet escaped."""

    name: str
    missing: str
    statistics: tuple[str, ...]
    """The values of STATISTICS, or one remark for a column that has none."""
    histogram: tuple[int, ...]
    ends: tuple[str, str] = "", ""
    """The lowest and highest value in the histogram, with an arrowhead where outliers lie beyond."""


@dataclass(frozen=True)
class Heading:
    """What a matrix is, and where."""

    shape: tuple[int, int]
    dtype: DType
    stored_shape: tuple[int, int]
    paths: tuple[str, ...]
    format: str
    disk_bytes: int
    side_count: int = 0
    """How many side columns there are, not counting the row labels."""

    @property
    def title(self) -> str:
        beside = f", and {counted(self.side_count, 'side column')}" if self.side_count else ""
        return f"{counted(self.shape[0], 'row')} × {counted(self.shape[1], 'column')}, {self.dtype}{beside}"

    @property
    def shown_shape(self) -> tuple[int, int]:
        return self.shape[0], self.shape[1] + self.side_count

    def origin(self, *, with_folder: bool) -> str:
        """Where the matrix is. It is safe to print, but not yet escaped."""
        path = printable(nearby(self.paths[0]) if with_folder else os.path.basename(self.paths[0]))
        origin = f"{path}{and_more_files(len(self.paths))} ({self.format}, {byte_size(self.disk_bytes)} on disk)"
        if self.shape == self.stored_shape:
            return origin
        return f"a view of {self.stored_shape[0]:,} × {self.stored_shape[1]:,} in {origin}"


@dataclass(frozen=True, kw_only=True)
class Summary(Heading):
    provenance: Mapping[str, Any]
    edges: Cells
    """The first and last rows of the columns that are shown."""
    sample: Array
    """Sampled rows of those columns."""
    side_samples: Sides
    stats: Stats | None
    """The statistics of those columns, or None for complex numbers."""
    stats_are_exact: bool

    @property
    def headings(self) -> tuple[str, ...]:
        """The headings of a column's missing count and of its statistics."""
        return tuple(name if self.stats_are_exact else f"≈{name}" for name in ("missing", *STATISTICS))

    @property
    def columns(self) -> list[ColumnSummary]:
        stats, units = self.stats, self.edges.schema.units
        if not stats:
            return []
        lines = [self._column(stats, it) if isinstance(it, int) else self._side(it) for it in self.edges.entries]
        return [replace(it, name=f"{it.name} ({units[it.name]})") if it.name in units else it for it in lines]

    @property
    def remarks(self) -> list[str]:
        """What is sampled, and what is left out."""
        remarks = []
        if self.stats and len(self.sample) < self.shape[0]:
            sample = f"a sample of {counted(len(self.sample), 'row')}"
            sampled = "histograms and figures with ≈" if self.side_samples else "histograms"
            remarks.append(
                f"Statistics cover every row; {sampled} are from {sample}."
                if self.stats_are_exact
                else f"Statistics (≈) and histograms are from {sample}; m.stats reads every row."
            )
        if len(self.edges.entries) < self.shown_shape[1]:
            remarks.append(f"Showing {len(self.edges.entries)} of {self.shown_shape[1]:,} columns.")
        if self.dtype == np.float64 and (names := self.provenance.get("float64_for")):
            size = math.prod(self.stored_shape) * self.dtype.itemsize
            remarks.append(printable(f"{float64_remark(list(names), size, 'takes')}."))
        return remarks

    @property
    def facts(self) -> list[tuple[str, str]]:
        """The provenance as names and short values."""
        unsaid = {key: value for key, value in self.provenance.items() if key != "float64_for"}
        facts = list(islice(provenance_facts(unsaid), _FACTS + 1))
        return facts if len(facts) <= _FACTS else [*facts[:_FACTS], ("…", "info --json has the rest")]

    def _side(self, side: Side) -> ColumnSummary:
        column = self.side_samples[side.key]
        is_exact, present = len(column) == self.shape[0], np.flatnonzero(~column.is_missing())
        gaps = len(column) - len(present)
        missing = f"{gaps:,}" if is_exact else f"{'≈' * self.stats_are_exact}{100 * gaps / len(column):.3g}%"
        if not len(present):
            about = "no values" if is_exact else "no values in the sample"
        elif side.type.is_text:
            about = ", ".join(map(str, side_texts(column.read(present[:2]), 16))) + ", …" * (len(present) > 2)
        else:
            values = column.values[present]
            ends = side_texts(column.read(present[[values.argmin(), values.argmax()]]))
            about = f"{'' if is_exact else '≈'}{ends[0]} to {ends[1]}"
        return ColumnSummary(side.key or "", missing, (f"{side.type}: {about}",), ())

    def _column(self, stats: Stats, at: int) -> ColumnSummary:
        name, values = stats.columns[at], self.sample[:, at].astype(np.float64)
        missing = f"{stats.missing[at]:,}"
        if not self.stats_are_exact:
            missing = f"{100 * stats.missing[at] / len(values):.3g}%"
        if name in self.edges.schema.categories:
            vocabulary = self.edges.schema.categories[name]
            codes, counts = np.unique(values[(values >= 0) & (values < len(vocabulary))], return_counts=True)
            commonest = np.argsort(-counts, kind="stable")[:BINS]
            shown = [shortened(vocabulary[int(code)], 16) for code in codes[commonest[:2]]]
            listing = f": {', '.join(shown)}{', …' * (len(vocabulary) > len(shown))}" if shown else ""
            remark = f"{len(vocabulary):,} {'category' if len(vocabulary) == 1 else 'categories'}{listing}"
            return ColumnSummary(name, missing, (remark,), tuple(counts[commonest].tolist()))
        if not stats.count[at]:
            return ColumnSummary(
                name, missing, ("no values" if self.stats_are_exact else "no values in the sample",), ()
            )
        measures = tuple(number(getattr(stats, measure)[at], digits=5) for measure in STATISTICS)
        sample, extremes = self.sample[:, at], np.array([stats.min[at], stats.max[at]])
        if self.stats_are_exact and len(sample) < self.shape[0]:  # so that the bars reach them, or point to them
            is_exact = np.isinf(extremes) | (abs(extremes) < 2**53)
            sample = np.append(sample, extremes[is_exact].astype(sample.dtype))
        return ColumnSummary(name, missing, measures, *_bulk_histogram(sample))


def _bulk_histogram(sample: Array) -> tuple[tuple[int, ...], tuple[str, str]]:
    """A histogram without the far outliers, which would flatten it, and its two ends as text."""
    floats = sample.astype(np.float64)
    if not len(finite := floats[np.isfinite(floats)]):
        return (), ("", "")
    low, high = bulk_range(finite, finite.min(), finite.max())
    bulk = sample[(floats >= low) & (floats <= high)]
    digits = digits_to_tell_apart(float(bulk.min()), float(bulk.max()))
    first, last = (number(end + 0, digits) for end in (bulk.min(), bulk.max()))
    ends = "◂ " * bool((floats < low).any()) + first, last + " ▸" * bool((floats > high).any())
    return tuple(histogram(bulk.astype(np.float64), BINS)[0].tolist()), ends


def histogram(values: Floats, bins: int) -> tuple[Indices, Floats]:
    """Counts and edges over the finite values. Whole numbers get bins of a whole width, to avoid a comb."""
    values = values[np.isfinite(values)]
    if not len(values):
        return np.zeros(0, np.int64), np.zeros(1)
    halves = values / 2  # the whole range may overflow
    low, span = halves.min(), halves.max() - halves.min()
    if span < 10 * bins and (span == 0 or (values == values.round()).all()):
        width = np.ceil((2 * span + 1) / bins)
        counts = np.bincount(((values - values.min()) // width).astype(np.int64))
        return counts, values.min() - 0.5 + width * np.arange(len(counts) + 1)
    counts = np.bincount(np.minimum((halves - low) / span * bins, bins - 1).astype(np.int64))
    return counts, 2 * (low + span * np.linspace(0, 1, bins + 1))


def with_gap(items: Sequence[Item], gap: int | None, filler: Item) -> list[Item]:
    """`items`, with `filler` put in before position `gap`."""
    return list(items) if gap is None else [*items[:gap], filler, *items[gap:]]


# ---- How a matrix was made, in words.

_ITEMS_OF_A_LIST = 4
_LONGEST = 240
_SKIPPED = {
    "comment_lines": "comment",
    "title_lines": "title",
    "footer_lines": "closing line",
    "blank_lines": "blank line",
    "skipped_rows": "bad row",
}


def provenance_facts(provenance: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    """The provenance as names and short values, with whatever a later release records that this one has no
    words for.
    """
    for key, value in provenance.items():
        name = prefix + str(key).replace("_", " ")
        if key == "sources" and value and isinstance(value, list) and all(map(_is_source, value)):
            yield "source" if len(value) == 1 else name, shortened(_sources(value), _LONGEST)
        elif key == "assigned" and value and isinstance(value, Mapping):
            yield name, shortened(", ".join(map(str, value)), _LONGEST)
        elif isinstance(value, Mapping) and any(isinstance(item, Mapping) for item in value.values()):
            yield from provenance_facts(value, f"{name}: ")
        elif isinstance(value, list) and len(value) > 1 and isinstance(value[0], Mapping):
            yield f"{name} (the first of {len(value):,})", shortened(_spelled(value[0]), _LONGEST)
        elif value not in (None, [], (), {}):
            yield name, shortened(_spelled(value), _LONGEST)


def how_it_was_read(sources: Sequence[Mapping[str, Any]]) -> list[str]:
    """What was decided about the first of some files of text, and what was skipped in all."""
    first = sources[0]
    if "sep" not in first:
        return []
    words = [f"separated by {separator_in_words(first['sep'])}"]
    words += ["decimal comma"] * (first.get("decimal") == ",")
    words.append(f"header on line {first['header_line']}" if first.get("header_line") else "no header")
    words += [] if first.get("index_col") is None else [f"row labels from column {first['index_col'] + 1}"]
    for name, noun in _SKIPPED.items():
        if count := sum(source.get(name, 0) for source in sources):
            words.append(f"{counted(count, noun)} skipped")
    return words


def nearby(path: str) -> str:
    """A path, made relative if it is under the working folder."""
    with contextlib.suppress(OSError):  # the working folder may have been removed
        return path.removeprefix(os.getcwd() + os.sep)
    return path


def and_more_files(count: int) -> str:
    """The words that follow the name of the first of so many files."""
    return f" and {counted(count - 1, 'more file')}" if count > 1 else ""


def _is_source(value: Any) -> bool:
    return isinstance(value, Mapping) and "path" in value


def _sources(sources: Sequence[Mapping[str, Any]]) -> str:
    size = sum(source.get("bytes", 0) for source in sources)
    about = [byte_size(size)] * (size > 0) + how_it_was_read(sources)
    first = shortened(nearby(str(sources[0]["path"])), 100)
    return f"{first}{and_more_files(len(sources))}" + (f" ({', '.join(about)})" if about else "")


def _spelled(value: Any, nested: bool = False) -> str:
    if isinstance(value, Mapping):
        text = ", ".join(f"{key}={_spelled(item, True)}" for key, item in value.items())
    elif isinstance(value, list | tuple):
        more = [f"and {len(value) - _ITEMS_OF_A_LIST:,} more"] * (len(value) > _ITEMS_OF_A_LIST)
        items = [_spelled(item, nested) for item in value[:_ITEMS_OF_A_LIST]]
        text = (", " if nested else "; ").join(items + more)
    else:
        return repr(value) if nested else str(value)
    return f"[{text}]" if nested else text


def heading_of(view: View) -> Heading:
    store = view.store
    return Heading(
        view.shape, view.dtype, store.shape, tuple(view.paths), store.format, disk_bytes(view), side_count(view)
    )


def disk_bytes(view: View) -> int:
    """The size of the files that a view reads, with the side columns that a .npy has in its .meta."""
    parts = {part for each in view.with_wrapped() for part in each.store.parts}
    return sum(file.size for file in view.store.files) + sum(part.metadata.bytes_apart for part in parts)


def side_count(view: View) -> int:
    return len(view.side_positions) - (None in view.side_positions)
