"""A profile's findings: what looks wrong in a matrix, what to type about it, and which of very many are shown."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from mmapmatrix._base import Indices, Mask, config, counted, either, listed, quoted
from mmapmatrix._inspect.cells import number
from mmapmatrix._inspect.preview import numbered_cells
from mmapmatrix._inspect.profile.columns import digits_to_tell_apart, percent
from mmapmatrix._inspect.profile.passes import Bulk, FirstPass
from mmapmatrix._saving import Pickled
from mmapmatrix._table.side_columns import name_of_labels
from mmapmatrix._view.index import require_index
from mmapmatrix._view.reduce import Run, reduce
from mmapmatrix._view.view import View, row_number

KINDS = {
    "missing_code": "Missing code?",
    "outliers": "Far outliers",
    "infinite": "Infinities",
    "stuck": "Stuck",
    "rounded_ids": "Rounded ids",
    "time_goes_back": "Time goes back",
    "time_repeats": "Time repeats",
    "mostly_missing": "Mostly missing",
    "constant": "Constant",
    "duplicate": "Duplicate",
}
"""The heading of each kind of finding. Those that make numbers wrong come first."""

_DROPPED_KINDS = ("mostly_missing", "constant", "duplicate")
_SHOWN_OF_A_KIND = 3

MessageParts = tuple[str, ...]
"""A message as prose and code by turns."""


@dataclass(frozen=True)
class Finding(Pickled):
    """Something in a profile to look at. It has a `kind`, a `column` and a `message`.

    >>> finding = mm.open("homes.npy").filter({"city": "Lima"}).profile().findings[0]
    >>> finding.kind, finding.column
    ('constant', 'city')
    """

    kind: str
    column: str
    _words: MessageParts = field(repr=False)

    @property
    def message(self) -> str:
        """What was found, and what to type about it, with code between backticks."""
        return plain(self._words)

    def __repr__(self) -> str:
        return f"Finding(kind={self.kind!r}, column={self.column!r}, message={self.message!r})"


def plain(words: MessageParts) -> str:
    return "".join(f"`{part}`" if at % 2 else part for at, part in enumerate(words))


def digest(findings: Sequence[Finding]) -> list[tuple[str, list[MessageParts]]]:
    """For each kind, its heading and its first few findings, with one more line for all the others."""
    sections = []
    for kind, group in groupby(findings, lambda finding: finding.kind):
        all_ = list(group)
        shown = len(all_) if len(all_) <= _SHOWN_OF_A_KIND + 1 else _SHOWN_OF_A_KIND
        lines = [finding._words for finding in all_[:shown]]
        if rest := [finding.column for finding in all_[shown:]]:
            each = f"for f in m.profile().findings if f.kind == {kind!r}"
            if kind in _DROPPED_KINDS:
                advice = f"To leave out all {len(all_):,}: ", f"m.select(exclude=[f.column {each}])"
            else:
                advice = f"To read all {len(all_):,}: ", f"[f.message {each}]"
            lines.append((f"Likewise {listed(rest, 4)}. {advice[0]}", advice[1]))
        sections.append((KINDS[kind], lines))
    return sections


# ---- What to look at in the columns of a matrix, and what to type about it.

_NAME_OF_IDS = re.compile(
    r"(?i:(^|[^a-z])(id|[ug]u?id|key|code|sku|ean|isbn|phone|account_no|timestamp|epoch)s?([^a-z]|$))|[a-z]I[Dd]s?$"
)
_SHORTEST_STUCK = 24  # rows
_FEWEST_CHANGES = 50  # in a column that is expected to move


@dataclass
class Examiner:
    """Collects the findings of a view's columns, which it gets a group at a time, in their order."""

    view: View
    findings: list[Finding] = field(default_factory=list)
    _originals: dict[Any, int] = field(default_factory=dict)

    def examine(self, start: int, first: FirstPass, codes: tuple[Mask, Mask], bulk: Bulk) -> None:
        group = _Group(self.view, start, first, codes, bulk)
        rules = group.missing_codes, group.outliers, group.infinities, group.stuck, group.rounded_ids
        for rule in (*rules, group.mostly_missing, group.constant, lambda: group.duplicates(self._originals)):
            for kind, at, text, *advice in rule():
                name = self.view.names[start + at]
                self.findings.append(Finding(kind, name, (f"{quoted(name)} {text}", *advice)))


_Found = Iterator[tuple[Any, ...]]
"""Findings, each as its kind, a column of the group, the words after the column's name, and code and words by turns."""


@dataclass(frozen=True)
class _Group:
    view: View
    start: int
    first: FirstPass
    codes: tuple[Mask, Mask]
    bulk: Bulk

    def missing_codes(self) -> _Found:
        marks, ends = np.hstack(self.codes), self.first.ends
        all_values = np.hstack([end.values for end in ends])
        counts, rows = np.hstack([end.counts for end in ends]), np.hstack([end.first_rows for end in ends])
        for at in _marked(marks.any(axis=1)):
            values, count = all_values[at, marks[at]], int(counts[at, marks[at]].sum())
            spelled = [literal(self._own(at, value)) for value in values]
            text = (
                f"is {either(spelled)} in {rows_and_share(count, len(self.view))}, "
                f"{first_at(self.view, rows[at, marks[at]].min(), count)}. "
                f"{self._usual(at, 0, 100, 'Most others')}. If that means missing, "
            )
            tests = [f"{in_batch(self.view, self.start + at)} != {literal(value)}" for value in values]
            test = tests[0] if len(tests) == 1 else " & ".join(f"({each})" for each in tests)
            words = [f"{text}drop the rows: ", f"m.filter(lambda rows: {test})"]
            # A larger number may have been rounded, and would then not match the text.
            is_as_written = abs(values.astype(np.float64)).max() < min(_exact_limit(self.view.dtype), 1e9)
            if is_as_written and _is_as_parsed(self.view):
                option = f"na_values={{{self.view.names[self.start + at]!r}: [{', '.join(spelled)}]}}"
                words[:1] = f"{text}convert again with ", option, ", or drop the rows: "
            yield "missing_code", at, *words

    def outliers(self) -> _Found:
        for is_high, side in enumerate(self.bulk.outliers):
            for at in _marked(side.counts > 0):
                count, (near, far) = int(side.counts[at]), (side.nearest[at], side.farthest[at])
                sizes = number(near, 5) if near == far else f"{number(near, 5)} to {number(far, 5)}"
                cut = _round_between(float(self.bulk.percentiles[50][at]), float(near))
                bounds = f"{cut}, None" if is_high else f"None, {cut}"
                text = (
                    f"has {counted(count, 'value')} far {'above' if is_high else 'below'} the rest ({sizes}), "
                    f"{first_at(self.view, side.first_rows[at], count)}. "
                    f"{self._usual(at, 5, 95, 'Nine in ten')}. To look: "
                )
                yield "outliers", at, text, f"m.filter({{{self._key(at)}: slice({bounds})}})"

    def infinities(self) -> _Found:
        for at in _marked(self.first.infinite > 0):
            count = int(self.first.infinite[at])
            row = min(end.first_rows[at, 0] for end in self.first.ends if np.isinf(end.floats[at, 0]))
            text = f"is infinite in {rows_and_share(count, len(self.view))}, {first_at(self.view, row, count)}"
            code = f"m.filter(lambda rows: abs({in_batch(self.view, self.start + at)}) != float('inf'))"
            yield "infinite", at, f"{text}, which spoils its mean and any fit. To drop the rows: ", code

    def stuck(self) -> _Found:
        """Columns with a run of one value far longer than their others, and than chance would give at their
        rate of repeats.
        """
        first, stretches = self.first, self.first.stretches
        is_told = np.isinf(stretches.floats)
        for end, marks in zip(first.ends, self.codes, strict=True):
            is_told |= (stretches.floats[..., np.newaxis] == np.where(marks, end.floats, np.nan)[:, np.newaxis]).any(
                axis=2
            )
        # A column that often rests at zero is idle then, and not stuck.
        is_zero = stretches.floats == 0
        zeros = (first.lowest.counts * (first.lowest.floats == 0)).sum(axis=1)
        is_idle = (is_zero.sum(axis=1) >= 3) | (zeros > (stretches.counts * is_zero).sum(axis=1))
        lengths = stretches.counts * ~(is_told | (is_zero & is_idle[:, np.newaxis]))
        places, longest = lengths.argmax(axis=1), lengths.max(axis=1)
        starts = stretches.first_rows[np.arange(len(places)), places]
        within = np.maximum(stretches.counts - 1, 0).sum(axis=1)
        rate = np.maximum(first.repeats - within, 1) / np.maximum(first.present - within, 1)
        is_stuck = (longest >= _SHORTEST_STUCK) & (longest >= 4 * stretches.counts[:, -1]) & (rate <= 0.95)
        # If all the repeats were of one value, its share of the rows would be the square root of their rate.
        is_stuck &= first.present * rate ** (longest / 2) < 1e-6
        is_stuck &= (first.rises + first.falls >= _FEWEST_CHANGES) & first.has_distinct(3) & ~first.is_categorical
        is_stuck &= ~(first.is_sorted & ((starts == 0) | (starts + longest >= first.present)))
        for at in _marked(is_stuck):
            start, rows, value = int(starts[at]), int(longest[at]), stretches.values[at, places[at]]
            text = f"stays at {number(self._own(at, value), 6)} for {rows:,} rows, from {row_name(self.view, start)}"
            code = f"m.select(slice({start}, {start + rows}))"
            yield "stuck", at, f"{text}, and otherwise keeps changing. To look: ", code

    def rounded_ids(self) -> _Found:
        """Columns of ids that the dtype has rounded.

        Any large float is whole, so the name or the order must speak for ids.
        """
        first, (low, high) = self.first, (self.bulk.percentiles[end].astype(np.float64) for end in (0, 100))
        largest = np.maximum(abs(low), abs(high))
        is_possible = first.is_whole & ~first.is_categorical & (largest > _exact_limit(np.dtype(np.float16)))
        for at in _marked(is_possible & (self.view.dtype.kind == "f")):
            dtype = self.view.own_dtype(self.start + at)
            if largest[at] <= _exact_limit(dtype):
                continue
            step = float(np.spacing(dtype.type(largest[at] / 2))) * 2  # the largest float has no next one
            # A counter that has each value several times: the numbers in between were rounded to these.
            counts_on = first.is_sorted[at] and first.repeats[at] >= first.present[at] / 20
            counts_on &= first.rises[at] + first.falls[at] >= max((high[at] / 2 - low[at] / 2) / step, 3)
            if counts_on or _NAME_OF_IDS.search(self.view.names[self.start + at]):
                text = (
                    f"looks like ids, up to {largest[at]:,.0f}, where {dtype} holds only one whole number "
                    f"in {step:,.0f}. Different ids may have become equal. Convert the source again with "
                )
                if dtype == np.float64:
                    yield "rounded_ids", at, text, f"side_columns=[{self.view.names[self.start + at]!r}]"
                else:
                    yield "rounded_ids", at, text, "dtype='float64'"

    def mostly_missing(self) -> _Found:
        rows = len(self.view)
        for at in _marked(self.first.present * 2 < rows):
            count = rows - int(self.first.present[at])
            where = f"{rows_and_share(count, rows)}, {first_at(self.view, self.first.first_missing[at], count)}"
            yield ("mostly_missing", at, *self._to_drop(at, f"is missing in {'every row' if count == rows else where}"))

    def constant(self) -> _Found:
        first, rows = self.first, len(self.view)
        for at in _marked((first.distinct == 1) & (first.present * 2 >= rows) & (first.present > 1)):
            value, texts = (first.lowest.values[at, 0], self.view.categories.get(self.view.names[self.start + at], ()))
            spelled = quoted(texts[int(value)]) if 0 <= value < len(texts) else number(self._own(at, value), 6)
            but = " that has a value" * bool(first.present[at] < rows)
            yield "constant", at, *self._to_drop(at, f"is {spelled} in every row{but}")

    def duplicates(self, originals: dict[Any, int]) -> _Found:
        """Columns that equal an earlier one.

        `originals` has the first column with each fingerprint, over all groups so far.
        """
        for at in _marked(self.first.has_distinct(2)):
            column = self.start + at
            texts = self.view.categories.get(self.view.names[column])
            original = originals.setdefault((self.first.fingerprints[at].tobytes(), texts), column)
            if original != column:
                yield ("duplicate", at, *self._to_drop(at, f"equals {quoted(self.view.names[original])} in every row"))

    def _to_drop(self, at: int, text: str) -> tuple[str, str]:
        return f"{text}. To leave it out: ", f"m.select(exclude=[{self._key(at)}])"

    def _usual(self, at: int, low: int, high: int, subject: str) -> str:
        values = [self._own(at, self.bulk.percentiles[end][at]) for end in (low, high)]
        ends = [number(value, digits_to_tell_apart(*values)) for value in values]
        return f"{subject} are {ends[0]}" if ends[0] == ends[1] else f"{subject} are from {ends[0]} to {ends[1]}"

    def _key(self, at: int) -> str:
        return key_of(self.view, self.start + at)

    def _own(self, at: int, value: Any) -> Any:
        """A value in the dtype that its column had before any join, in which it has its shortest spelling."""
        return self.view.own_dtype(self.start + at).type(value) if value.dtype.kind == "f" else value


def _marked(mask: Any) -> list[int]:
    return list(map(int, np.flatnonzero(mask)))


def _exact_limit(dtype: np.dtype[Any]) -> float:
    """The number up to which the dtype holds every whole number."""
    return 2.0 ** (np.finfo(dtype).nmant + 1) if dtype.kind == "f" else np.inf


def _round_between(median: float, outlier: float) -> str:
    """A short number in the gap before an outlier, which takes at least two thirds of the way from the median."""
    middle, room = median / 3 + outlier / 3 * 2, abs(outlier / 4 - median / 4)
    rounded = (float(f"{middle:.{digits}g}") for digits in range(1, 18))
    return literal(next(each for each in rounded if abs(each - middle) <= room))


def _is_as_parsed(view: View) -> bool:
    """Whether the columns are those of a text file, for which `na_values` works."""
    provenance = view.store.metadata.provenance
    sources, options = provenance.get("sources") or [{}], provenance.get("options", {})
    return "sep" in sources[0] and not options.get("transpose") and not options.get("expand")


# ---- Time labels that repeat or go back.

_EXAMPLES = 64


@dataclass(frozen=True)
class _Steps:
    """The steps of one direction, each from a label to the next that is not NaT."""

    count: int = 0
    examples: list[list[int]] = field(default_factory=list)
    """For the first few steps, the positions before and after each."""

    def __add__(self, later: _Steps) -> _Steps:
        return _Steps(self.count + later.count, (self.examples + later.examples)[:_EXAMPLES])


class _Span(NamedTuple):
    """The steps within some rows, with the positions and the times of their first and last labels."""

    steps: list[_Steps]
    ends: Indices
    end_times: Indices


def time_findings(view: View, is_key: Mask, changes: Indices, progress: bool | None) -> Iterator[Finding]:
    """The findings about time labels. `is_key` marks the columns that could name a series, and `changes` counts their
    changes.

    Several series in one table, such as the readings of many meters, repeat their times or go back with good reason.
    """
    index = view.index
    if index is None or index.dtype.kind != "M" or len(view) < 2 or view.rows.spread is None:
        return
    back, same, forward = _count_steps(view, progress)
    name, steps = name_of_labels(index.name), back.count + same.count + forward.count
    has_key = name not in view.by_name  # or else the name would mean that column
    is_newest_first = back.count > 9 * forward.count
    wrong = forward if is_newest_first else back
    if wrong.count and not _parts_series(view, is_key & (changes <= 2 * wrong.count), wrong):
        (before, after), *_ = wrong.examples
        times = "once" if wrong.count == 1 else f"{wrong.count:,} times"
        turn = "run from the newest, but go forward" if is_newest_first else "go back"
        text = f"The time labels {turn} {times}, {first_at(view, after, wrong.count)}"
        text += f", after {row_name(view, before)}. To "
        if has_key:
            parts = f"{text}sort them: ", f"mm.convert(m, 'sorted.npy', sort_by={name!r})"
        else:
            parts = f"{text}look: ", f"m.select(slice({before}, {after + 1}))"
        yield Finding("time_goes_back", name, parts)
    if same.count and not (3 * same.count >= steps and _parts_series(view, is_key, same)):
        after = same.examples[0][1]
        text = f"The time label of {rows_and_share(same.count, len(view))} repeats the one before"
        label = repr(str(index[after]))
        code = f"m.filter({{{name!r}: {label}}})" if has_key else f"m.select(m.index == {label})"
        yield Finding("time_repeats", name, (f"{text}, {first_at(view, after, same.count)}. To look: ", code))


def _parts_series(view: View, is_candidate: Mask, steps: _Steps) -> bool:
    """Whether one of the candidate columns changes at each of these steps."""
    columns = np.flatnonzero(is_candidate)[:_EXAMPLES]
    before, after = (view.read(rows, columns) for rows in np.transpose(steps.examples))
    return bool((before != after).all(axis=0).any())


def _count_steps(view: View, progress: bool | None) -> tuple[_Steps, ...]:
    """The steps between time labels that go back, those that stay, and those that go forward."""

    def span_of(positions: Indices, times: Indices) -> _Span:

        steps = []
        for compare in (np.less, np.equal, np.greater):
            places = np.flatnonzero(compare(times[1:], times[:-1]))
            steps.append(_Steps(len(places), [positions[at : at + 2].tolist() for at in places[:_EXAMPLES]]))
        return _Span(steps, positions[[0, -1]], times[[0, -1]])

    def measure(run: Run) -> _Span | None:
        times = require_index(run.index)[:]
        places = np.flatnonzero(~np.isnat(times))
        return span_of(run.start + places, times.view(np.int64)[places]) if len(places) else None

    def merge(earlier: _Span | None, later: _Span | None) -> _Span | None:
        if earlier is None or later is None:
            return earlier or later
        positions, times = np.append(earlier.ends, later.ends), np.append(earlier.end_times, later.end_times)
        seam = span_of(positions[1:3], times[1:3])
        steps = [
            first + between + last for first, between, last in zip(earlier.steps, seam.steps, later.steps, strict=True)
        ]
        return _Span(steps, positions[::3], times[::3])

    step = config().labels_at_a_time
    whole = reduce(view, measure, merge, "profiling the labels", step=step, run_bytes=24 * step, progress=progress)
    return tuple(whole.steps) if whole else (_Steps(),) * 3


# ---- How a finding names a row and spells a value, and the code that it advises.


def row_name(view: View, position: int) -> str:
    """A row as a message names it: by its number in the matrix that was opened, and its label."""
    name = f"row {row_number(view, position):,}"
    if view.index is None:
        return name
    return f"{name} ({numbered_cells(view.select(columns=slice(0)), np.array([position])).label_texts()[0]})"


def rows_and_share(count: int, rows: int) -> str:
    return counted(count, "row") + (f" ({percent(count, rows)})" if count * 1000 >= rows else "")


def first_at(view: View, position: int, count: int) -> str:
    return f"{'first ' * (count > 1)}at {row_name(view, position)}"


def literal(value: Any) -> str:
    """A finite number as Python code that compares equal to it."""
    return number(value, None)


def key_of(view: View, column: int) -> str:
    """Python code for a column: its name, unless an earlier column has that too."""
    name = view.names[column]
    return repr(name if view.by_name[name] == column else column)


def in_batch(view: View, column: int) -> str:
    """Python code for a column of the batch `rows`, which a filter's function gets."""
    key = key_of(view, column)
    return f"rows[:, {key}]" if key.isdecimal() else f"rows[{key}]"
