"""What to look at in the columns of a matrix, and what to type about it."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from mmapmatrix._base import Indices, Mask, cached_property, counted, either, quoted
from mmapmatrix._inspect.cells import number
from mmapmatrix._inspect.profile.columns import digits_to_tell_apart
from mmapmatrix._inspect.profile.findings import (
    Finding,
    MessageParts,
    first_at,
    in_batch,
    key_of,
    literal,
    row_name,
    rows_and_share,
)
from mmapmatrix._inspect.profile.passes import Bulk, FirstPass, few_negatives
from mmapmatrix._inspect.profile.places import Origin, Place
from mmapmatrix._inspect.profile.spellings import told_apart
from mmapmatrix._view.view import View

_NAME_OF_IDS = re.compile(
    r"(?i:(^|[^a-z])(id|[ug]u?id|key|code|sku|ean|isbn|phone|account_no|timestamp|epoch)s?([^a-z]|$))|[a-z]I[Dd]s?$"
)
_WORDS = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_OF_AMOUNTS = re.compile(
    "(age|amount|amt|area|charge|cost|count|distance|duration|fare|fee|height|income|length|mass|payment|population|"
    "price|qty|quantity|rent|revenue|salary|sale|size|speed|surcharge|tax|tip|toll|unit|volume|wage|weight)s?"
)
_OF_SIGNED = re.compile(
    "(adjustment|altitude|anomaly|balance|change|chg|delay|delta|deviation|diff|difference|elevation|error|gain|growth|"
    "lat|latitude|log|lon|longitude|margin|net|offset|pnl|profit|residual|return|score|temp|temperature|z)s?"
)
_SHORTEST_STUCK = 24  # rows
_FEWEST_CHANGES = 50  # in a column that is expected to move
_SHORTEST_HOLE, _ALWAYS_LONG = 24, 1000  # rows. Between the two, a stretch of missing values needs 1% of all


@dataclass
class Examiner:
    """Collects the findings of a view's columns, which it gets a group at a time, in their order."""

    view: View
    origin: Origin
    findings: list[Finding] = field(default_factory=list)
    _originals: dict[Any, int] = field(default_factory=dict)

    def examine(self, start: int, first: FirstPass, codes: tuple[Mask, Mask], bulk: Bulk) -> None:
        group = _Group(self.view, start, first, codes, bulk)
        of_values = group.missing_codes, group.outliers, group.infinities, group.negatives, group.spellings
        of_rows = group.stuck, group.rounded_ids, group.missing_stretches, group.mostly_missing, group.constant
        for rule in (*of_values, *of_rows, lambda: group.duplicates(self._originals)):
            self.findings += [hit.finding(self.origin, self.view.names[start + at], start + at) for at, hit in rule()]


class Hit(NamedTuple):
    """A finding that has yet to learn its column."""

    kind: str
    words: MessageParts
    """The words after the column's name, and code and words by turns."""
    row: Any = None
    rows: tuple[Any, ...] = (None,)
    """The selector of a `Place`, and its arguments."""

    def finding(self, origin: Origin, name: str, column: int | str) -> Finding:
        place = Place(origin, None if self.row is None else int(self.row), column, self.rows[0], self.rows[1:])
        return Finding(self.kind, name, (f"{quoted(name)} {self.words[0]}", *self.words[1:]), place)


_Found = Iterator[tuple[int, Hit]]
"""Hits, each with its column in the group."""


@dataclass(frozen=True)
class _Group:
    view: View
    start: int
    first: FirstPass
    codes: tuple[Mask, Mask]
    bulk: Bulk

    def missing_codes(self) -> _Found:
        """Columns in which an extreme value is a customary code that stands apart, or is another whole number that is
        frequent and either far from the rest or alone below zero.
        """
        marks, ends = np.hstack(self.codes), self.first.ends
        all_values = np.hstack([end.values for end in ends])
        counts, rows = np.hstack([end.counts for end in ends]), np.hstack([end.first_rows for end in ends])
        for at in _marked(marks.any(axis=1)):
            values, count = all_values[at, marks[at]], int(counts[at, marks[at]].sum())
            spelled, row = [literal(self._own(at, value)) for value in values], rows[at, marks[at]].min()
            text = (
                f"is {either(spelled)} in {rows_and_share(count, len(self.view))}, "
                f"{first_at(self.view, row, count)}. "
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
            yield at, Hit("missing_code", tuple(words), row, ("among", values))

    def outliers(self) -> _Found:
        """Columns with up to 5% of their values past a gap, 9 times as far out as the 5th or 95th percentile.

        For a normal column that is 15 standard deviations. A heavy tail, or under 20,000 rows, needs a wider gap. A
        column with under 20 values, or that is 98% one value, is not judged.
        """
        for is_high, side in enumerate(self.bulk.outliers):
            for at in _marked(side.counts > 0):
                count, (near, far) = int(side.counts[at]), (side.nearest[at], side.farthest[at])
                if not is_high and near < 0 and self._has_stray_negatives[at]:
                    continue  # they are among the negative values, which have a finding
                sizes = number(near, 5) if near == far else f"{number(near, 5)} to {number(far, 5)}"
                cut = _round_between(float(self.bulk.percentiles[50][at]), float(near))
                bounds = f"{cut}, None" if is_high else f"None, {cut}"
                text = (
                    f"has {counted(count, 'value')} far {'above' if is_high else 'below'} the rest ({sizes}), "
                    f"{first_at(self.view, side.first_rows[at], count)}. "
                    f"{self._usual(at, 5, 95, 'Nine in ten')}. To look: "
                )
                code, rows = f"m.filter({{{self._key(at)}: slice({bounds})}})", self._between(at, *sorted((near, far)))
                yield at, Hit("outliers", (text, code), side.first_rows[at], rows)

    def infinities(self) -> _Found:
        for at in _marked(self.first.infinite > 0):
            count = int(self.first.infinite[at])
            row = min(end.first_rows[at, 0] for end in self.first.ends if np.isinf(end.floats[at, 0]))
            text = f"is infinite in {rows_and_share(count, len(self.view))}, {first_at(self.view, row, count)}"
            code = f"m.filter(lambda rows: abs({in_batch(self.view, self.start + at)}) != float('inf'))"
            words = f"{text}, which spoils its mean and any fit. To drop the rows: ", code
            yield at, Hit("infinite", words, row, ("beyond", np.inf))

    def negatives(self) -> _Found:
        lowest, counts = self.first.lowest, few_negatives(self.first, self.codes)
        for at in _marked(self._has_stray_negatives):
            place = int((~self.codes[0][at] & np.isfinite(lowest.floats[at])).argmax())
            count, value, row = int(counts[at]), lowest.values[at, place], lowest.first_rows[at, place]
            text = (
                f"is negative in {rows_and_share(count, len(self.view))}, {'down to' if count > 1 else 'with'} "
                f"{number(self._own(at, value), 6)} at {row_name(self.view, row)}. "
                f"{self._usual(at, 5, 95, 'Nine in ten')}. To look: "
            )
            code = f"m.filter({{{self._key(at)}: slice(None, 0)}})"
            yield at, Hit("negatives", (text, code), row, self._between(at, value, 0, but=0))

    @cached_property
    def _has_stray_negatives(self) -> Mask:
        """Which columns hold amounts, by their name or their shape, and yet a few negative values.

        Amounts lean against zero and have a long upper tail. In a signed column the lower tail merely runs on past
        zero, so its negative values are small beside that tail's width.
        """
        counts, at = few_negatives(self.first, self.codes), self.bulk.percentiles
        p5, p25, p50, p75, p95 = (at[percent].astype(np.float64) for percent in (5, 25, 50, 75, 95))
        with np.errstate(all="ignore"):
            typical = -self.bulk.typical_negative.astype(np.float64)
            is_stray = (p95 - p50 >= 2 * (p50 - p5)) & (typical >= 1.5 * (p25 - p5)) & (typical >= p95 / 100)
        is_stray &= (p75 > 0) | (counts * 200 <= self.first.present)  # of mostly zeros, both signs may be rare
        is_possible = (counts > 0) & (p95 > 0) & self.first.has_distinct(5)
        for column in _marked(is_possible):
            words = {word.lower() for word in _WORDS.findall(self.view.names[self.start + column])}
            is_stray[column] |= any(map(_OF_AMOUNTS.fullmatch, words))
            is_stray[column] &= not any(map(_OF_SIGNED.fullmatch, words))
        return np.asarray(is_stray & is_possible)

    def spellings(self) -> _Found:
        for at, sets in self.first.look_alikes.items():
            texts, worst = self.view.categories[self.view.names[self.start + at]], sets[0][:4]
            rare = [spelling for each in sets for spelling in each[1:]]
            spelled = told_apart([texts[spelling.code] for spelling in worst])
            each = [f"{text} ({counted(it.rows, 'row')})" for text, it in zip(spelled, worst, strict=True)]
            each += [f"{len(sets[0]) - len(worst):,} more"] * (len(sets[0]) > len(worst))
            row = min(spelling.first_row for spelling in worst[1:])
            text = f"has {', '.join(each[:-1])} and {each[-1]} as different categories"
            text += f", and {counted(len(sets) - 1, 'more such set')}" * (len(sets) > 1)
            text += f". A rarer spelling is at {row_name(self.view, row)}. To look: "
            wanted = ", ".join(told_apart([texts[spelling.code] for spelling in worst], repr)[1:])
            code = f"m.filter({{{self._key(at)}: [{wanted}]}})"
            yield at, Hit("spellings", (text, code), row, ("among", np.array([spelling.code for spelling in rare])))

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
            words = f"{text}, and otherwise keeps changing. To look: ", code
            yield at, Hit("stuck", words, start, ("stretches", (start, start + rows)))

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
                name, end = self.view.names[self.start + at], first.ends[int(abs(high[at]) >= abs(low[at]))]
                code = f"side_columns=[{name!r}]" if dtype == np.float64 else "dtype='float64'"
                yield at, Hit("rounded_ids", (text, code), end.first_rows[at, 0], ("beyond", _exact_limit(dtype)))

    def missing_stretches(self) -> _Found:
        first = self.first
        for at in _marked((first.holes[:, 0, 0] >= _SHORTEST_HOLE) & (first.present * 2 >= first.rows)):
            # Sorting by a column puts its missing values together.
            is_sorted = first.is_sorted[at] and first.distinct[at] != 1
            if hit := missing_stretch(self.view, first.holes[at], int(first.present[at]), is_sorted):
                yield at, hit

    def mostly_missing(self) -> _Found:
        rows = len(self.view)
        for at in _marked(self.first.present * 2 < rows):
            count = rows - int(self.first.present[at])
            row = int(self.first.first_missing[at])
            where = f"{rows_and_share(count, rows)}, {first_at(self.view, row, count)}"
            if self.first.holes[at, 0, 0] == count:
                where += f". They are one stretch, up to {row_name(self.view, row + count - 1)}"
            words = self._to_drop(at, f"is missing in {'every row' if count == rows else where}")
            yield at, Hit("mostly_missing", words, row, ("missing",))

    def constant(self) -> _Found:
        first, rows = self.first, len(self.view)
        for at in _marked((first.distinct == 1) & (first.present * 2 >= rows) & (first.present > 1)):
            value, texts = (first.lowest.values[at, 0], self.view.categories.get(self.view.names[self.start + at], ()))
            spelled = quoted(texts[int(value)]) if 0 <= value < len(texts) else number(self._own(at, value), 6)
            but = " that has a value" * bool(first.present[at] < rows)
            yield at, Hit("constant", self._to_drop(at, f"is {spelled} in every row{but}"))

    def duplicates(self, originals: dict[Any, int]) -> _Found:
        """Columns that equal an earlier one, by a 128-bit fingerprint, and are not constant.

        `originals` has the first column with each fingerprint, over all groups so far.
        """
        for at in _marked(self.first.has_distinct(2)):
            column = self.start + at
            texts = self.view.categories.get(self.view.names[column])
            original = originals.setdefault((self.first.fingerprints[at].tobytes(), texts), column)
            if original != column:
                text = f"equals {quoted(self.view.names[original])} in every row"
                yield at, Hit("duplicate", self._to_drop(at, text))

    def _between(self, at: int, low: Any, high: Any, but: Any = ()) -> tuple[Any, ...]:
        """The selector of the values from `low` to `high`, less the missing codes and `but`."""
        codes = [end.values[at, marks[at]] for end, marks in zip(self.first.ends, self.codes, strict=True)]
        return "between", low, high, np.concatenate([*codes, np.array(but, codes[0].dtype).reshape(-1)])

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


def missing_stretch(view: View, holes: Indices, present: int, is_sorted: bool = False) -> Hit | None:
    """The finding for a column's longest stretches of missing values, each a length and a first row, if they are far
    longer than its others and than chance would give.
    """
    rows, (*longest, (usual, _)) = len(view), holes.tolist()
    least = max(_SHORTEST_HOLE, min(rows / 100, _ALWAYS_LONG), 4 * usual)
    long = [(length, start) for length, start in longest if length >= least]
    within = sum(length for length, _ in long)
    rate = (rows - present - within) / max(rows - within, 1)
    # A lag or a moving average begins with a short stretch.
    long = [(length, start) for length, start in long if rows * rate**length < 1e-6 and (start or length * 20 >= rows)]
    if not long or (is_sorted and within == rows - present and sum(long[0]) == rows):
        return None
    length, start = long[0]
    last = "the end" if start + length == rows else row_name(view, start + length - 1)
    text = f"is missing in a stretch of {rows_and_share(length, rows)}, from {row_name(view, start)} to {last}"
    if len(long) > 1:
        text += f", and in {len(long) - 1} more"
    words = f"{text}. To look: ", f"m.select(slice({start}, {start + length}))"
    return Hit("missing_stretch", words, start, ("stretches", *((start, start + length) for length, start in long)))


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
