"""A file's fields: how many there are, their names, and which hold labels, words or times.

a,b,       a separator that closes every line makes no column
1,2,

a,b        a header one name short, as R writes it: the first field is the label
x,1,2

,a,b       so is a first field without a name
0,1,2
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from functools import partial

import numpy as np

from mmapmatrix._base import (
    Array,
    Mask,
    cached_property,
    column_differences,
    counted,
)
from mmapmatrix._table.evidence import SCALES, Traits, trait
from mmapmatrix._table.options import INFER, SPACES, Column, ReadOptions
from mmapmatrix._table.plan import (
    NO_NUMBERS,
    Family,
    Offer,
    Plan,
    PlanRefusal,
    label_position,
    plan_columns,
    position_of,
)
from mmapmatrix._table.roles import FEW_ROWS, VARIED_WORDS
from mmapmatrix._table.schema import Schema, distinct_names, numbered_names, positions_by_name
from mmapmatrix._text import errors
from mmapmatrix._text.detect.header import Head
from mmapmatrix._text.detect.sample import (
    EMPTY,
    MISSING,
    TEXT,
    Refusal,
    Sample,
    VectorColumn,
    is_number,
    vector_column,
)
from mmapmatrix._text.errors import Remedy
from mmapmatrix._text.layout import Fields, Hints, Layout

_MOST_JUDGED = 64
_AFFIXES = re.compile(r"\d(?:[\d.,' ]*\d)?")


class FieldFinder:
    """Finds one file's fields. `plan` or `match` then says what to do with them."""

    def __init__(
        self, sample: Sample, head: Head, expected_width: int | None = None, keys: Collection[str] = ()
    ) -> None:
        self._sample = sample
        self._options = sample.dialect.options
        self._head = head
        rows = sample.content[sample.content >= head.first_row]
        counts, filled = sample.counts[rows], sample.filled[rows]
        self.has_rows = len(rows) > 0
        usual = sample.width if self.has_rows else 0
        if head.names and self.has_rows and counts[0] == len(head.names):
            usual = len(head.names)

        widest = int(filled[counts == usual].max(initial=0))
        names, usecols = self._options.names, self._options.usecols
        names_only_usecols = names and isinstance(usecols, tuple) and len(set(usecols)) == len(names) < widest
        if names_only_usecols:
            self._options = replace(self._options, names=None)
        written = self._written_names(usual, filled[counts == usual].tolist())
        if names_only_usecols:
            written = self._with_usecols_named(written or [str(at) for at in range(widest)])
        self._width = len(written) if written else max(widest, min(expected_width or 0, usual), 1)
        is_whole = (counts >= self._width) & (filled <= self._width)
        self._grid = sample.grid(rows[is_whole], self._width)
        is_closed = usual > self._width >= widest
        self._usual = usual if is_closed and (counts[is_whole] >= usual).mean() > 0.5 else self._width
        # A lone long row is faulty, even where what it has too much of is empty.
        spare = counts[is_whole & (counts > self._width)]
        self._most = int(spare.max()) if len(spare) > 1 or is_closed else self._width
        self._written = written
        self._names = distinct_names(written) if written else None
        if absent := [key for key in keys if key not in self._by_name]:
            self._options = replace(
                self._options, exclude=tuple(it for it in self._options.exclude if it not in absent)
            )
        is_unguided = self._options.index_col in (INFER, None)
        if self._is_short_header and is_unguided and not self._opens_with_labels():
            line = int(sample.records["line"][head.header])
            remedies = [
                Remedy("if the first is a row label", {"index_col": 0}),
                Remedy("if the line is a title", {"skiprows": line + 1}),
            ]
            if self._width == 2 and sample.dialect.sep == ",":
                remedies.append(Remedy("if it is one column with decimal commas", {"decimal": ",", "sep": ";"}))
            reason = f"the header has {counted(self._width - 1, 'name')} but the rows have {self._width} fields"
            raise Refusal(reason, line, remedies=remedies)

    def _with_usecols_named(self, written: list[str]) -> list[str]:
        """The fields' names, with `names` given to the `usecols` in the file's order.

        `usecols` then holds positions.
        """
        names, usecols = self._sample.dialect.options.names or (), self._options.usecols
        assert isinstance(usecols, tuple)
        by_name = positions_by_name(written) if self._head.names else {}
        if set(usecols) == set(names) and not by_name.keys() >= set(names) and not all(map(str.isdigit, names)):
            raise Refusal(f"the rows have {len(written)} fields, so give as many names, or usecols as positions")
        places = sorted({position_of(column, by_name, len(written)) for column in usecols})
        renamed = ["" if name in names else name for name in written]
        for at, name in zip(places, names, strict=False):
            renamed[at] = name
        self._options = replace(self._options, usecols=tuple(places))
        return renamed

    def _written_names(self, usual: int, filled: list[int]) -> list[str] | None:
        """A name for each field, as the header or `names` has it."""
        quote = self._sample.dialect.quotechar or '"'
        cells = self._head.names or []
        if quote in "".join(cells):
            cells = [cell.replace(quote * 2, quote) for cell in cells]
        names = list(self._options.names or map(str.strip, cells))
        count = len(names)
        while names and not names[-1]:
            names.pop()
        common = sorted(filled)[len(filled) // 2] if filled else 0
        self._is_short_header = bool(names) and count < usual and common == len(names) + 1
        if names and count == usual - 1 == len(names) and max(filled, default=0) == usual:
            self._is_short_header = self._is_short_header or 2 * filled.count(usual) > len(filled)
        if self._is_short_header and not self._options.names:
            return ["", *names]
        self._is_short_header = False
        unnamed = min(count, max(filled, default=0)) - len(names)
        return names + [""] * unnamed if names else None

    def _opens_with_labels(self) -> bool:
        is_quoted = np.asarray(self._sample.cells["is_quoted"][self._grid].all(axis=0))
        is_marked = bool(is_quoted[0] and not is_quoted.all())  # as R marks its row names
        return self._options.index_col is not None and (self._is_text(0) or is_marked)

    def plan(self, path: str, like: Schema | None, is_dtype_given: bool) -> tuple[Plan, Fields]:
        """Plan the columns by the options, and where those are silent, by what the sample holds."""
        options = self._options = self._options.resolved(self._names or range(self._width))
        claimed = options.exclude + options.categorical_columns + options.expand + options.side_column_names
        label = self._label_for(like) if like else self._label(self._positions(self._less_elements(claimed)))
        vectors = self._vectors()
        is_wanted = self._is_wanted(like)
        families = {at: family for at in self._with_text if is_wanted(at) and (family := self._family(at)) is not None}
        families |= {at: Family.TEXT for at, it in vectors.items() if is_wanted(at) and not it.is_even}
        asked = self._positions(options.expand)
        vectors = {
            at: it for at, it in vectors.items() if it.is_even or at in asked or like or self._sample.needs_vectors
        }
        families |= {at: Family.TEXT for at in vectors if like is None}
        if label is not None and label in vectors and like and f"{self._name_of(label)}.0" in like.by_name:
            label = None
        names = self._names_around(label)
        offer = Offer(
            names,
            where=path,
            families={names[at]: family for at, family in families.items()},
            is_typed=False,
            is_named=bool(self._names),
            vectors={names[at]: column.length for at, column in vectors.items()},
        )
        line = int(self._sample.records["line"][min(self._head.first_row, len(self._sample.records) - 1)])
        try:
            plan = plan_columns(offer, label, options, like, is_dtype_given)
        except PlanRefusal as refusal:
            raise Refusal(refusal.args[1], None if like else line) from None
        if self._width == 1 and plan.families.get(0) is Family.TEXT and self._are_numbers_with_separators(0):
            raise Refusal(NO_NUMBERS, line, remedies=[Remedy("to store its texts as codes", {"categorical": [0]})])
        if label is not None and not (self._written and self._written[label]):
            plan = replace(plan, index_name=None)
        return plan, self._fields(names)

    def hints(self, plan: Plan, head_bytes: int) -> Hints:
        """What the sample shows of the columns that the plan has in the array."""
        sample, looks = self._sample, self._sample.cells["look"][self._grid]
        is_number_column = np.zeros(self._width, bool)
        is_number_column[np.delete(plan.place_array, plan.categorical)] = True
        is_number_column[list(dict(plan.lengths))] = False
        is_open, bare, affixes = is_number_column & (looks <= MISSING).all(axis=0), [], []
        for at in (at for at in self._with_text if is_number_column[at]):
            cells = self._cells_in(at)
            traits = sample.census(cells)[1]
            with_unit, count = cells[traits & np.uint64(trait.UNIT | trait.CURRENCY) != 0], partial(_count_with, traits)
            is_open[at] = not count(trait.NUMBER) and all(map(_is_mark, sample.strings(cells[traits == trait.WORD])))
            if 0 < count(trait.UNIT) <= count(trait.BARE):
                bare.append(at)
            elif 2 * len(with_unit) > count(trait.NUMBER):
                forms = Counter(_AFFIXES.sub("\0", text) for text in sample.strings(with_unit[:32]))
                prefix, _, suffix = forms.most_common(1)[0][0].partition("\0")
                affixes += [(at, prefix, suffix)] * (not re.search(r"[-−()]|^ ?[KkMmBbT]", f"{suffix} {prefix}"))
        is_open &= plan.is_free
        open_places = tuple(np.flatnonzero(is_open).tolist())
        return Hints(open_places, tuple(bare), tuple(affixes), sample.shows_decimal_mark, head_bytes)

    def _is_wanted(self, like: Schema | None) -> Callable[[int], bool]:
        """Whether it matters what a field holds. `like` has said that already."""
        used = set(self._used()) if isinstance(self._options.usecols, tuple) else range(self._width)
        return lambda at: like is None and at in used

    def _name_of(self, field: int) -> str:
        return self._names[field] if self._names else str(field)

    def _are_numbers_with_separators(self, field: int) -> bool:
        """Whether a field is like `1~2~3`, which is rather a sign of an unknown separator."""
        texts = self._sample.strings(self._cells_in(field)[:8])
        return all(re.fullmatch(r"[-+\d.eE]+([^\w.+-]{1,3}[-+\d.eE]+)+", text.strip()) for text in texts)

    @property
    def options(self) -> ReadOptions:
        """The options as they were given, but with no function among them once there is a plan."""
        given = self._sample.dialect.options
        return self._options if callable(given.usecols) else replace(given, exclude=self._options.exclude)

    def _fields(self, names: tuple[str, ...], moved: tuple[int, ...] = ()) -> Fields:
        missing = [(self._positions([it]).pop(), texts) for it, texts in self._options.missing_by_column.items()]
        # A writer that translates its line ends twice leaves a blank line below every row.
        blank_is_row = self._most == 1 and b"\r\r\n" not in self._sample.text
        return Fields(names, self._usual, self._most, tuple(missing), moved, blank_is_row, self._sample.has_spaced_rows)

    def _less_elements(self, columns: Iterable[Column]) -> list[Column]:
        """These columns without names such as `emb.3`, which only the planner knows."""
        return [it for it in columns if it in self._by_name or str(it).rpartition(".")[0] not in self._by_name]

    def _vectors(self) -> dict[int, VectorColumn]:
        asked = self._positions(self._options.expand)
        fields = sorted({*self._with_text, *asked})
        found = {at: vector_column(self._sample, self._cells_in(at), is_asked=at in asked) for at in fields}
        # A whole line of bare numbers in one field is rather a sign of the wrong separator.
        return {at: it for at, it in found.items() if it and (it.is_bracketed or self._width > 1 or asked)}

    def _used(self) -> list[int]:
        usecols = self._options.usecols
        return sorted(self._positions(self._less_elements(usecols))) if isinstance(usecols, tuple) else []

    def _cells_in(self, field: int) -> Array:
        return np.asarray(self._sample.cells[self._grid[:, field]])

    def match(self, earlier: Layout) -> tuple[Plan, Fields]:
        """Find in this file the same columns as an earlier file has, by name."""
        first, label = earlier.fields, earlier.plan.label
        if label is not None and self._names:
            label = self._by_name.get(first.names[label], label)
        names = self._names_around(label if label is None or label < self._width else None)
        if differences := column_differences(names, first.names):
            cause = "" if self._names else " (it has no header)"
            raise Refusal(f"its columns differ from those of {earlier.path}: {differences}{cause}")
        moved = () if names == first.names else tuple(map(positions_by_name(names).__getitem__, first.names))
        return earlier.plan, self._fields(names, moved)

    def _label(self, claimed: set[int], takes_text: bool = False) -> int | None:
        """The field of row labels, if that is certain. `claimed` are the fields that an option wants otherwise."""
        index_col = self._options.index_col
        if index_col is None:
            return None
        if index_col != INFER:  # the labels below a short header have no name, and so are never among the usecols
            return label_position(index_col, [] if self._is_short_header else self._used(), self._by_name, self._width)
        is_unnamed = self._head.has_labels or (self._written is not None and not self._written[0])
        if isinstance(self._options.usecols, tuple) and 0 not in self._used():
            takes_text = takes_text or self._opens_with_ids_or_times()
        return 0 if self._width > 1 and 0 not in claimed and (is_unnamed or (takes_text and self._is_text(0))) else None

    def _opens_with_ids_or_times(self) -> bool:
        """Whether the sample's first field is one that becomes the index, and not categories."""
        if not self._is_text(0):
            return False
        texts = self._sample.strings(self._cells_in(0))
        distinct, rows = len(set(texts)), len(texts)
        return self._family(0) is Family.TIMES or (distinct == rows if rows < FEW_ROWS else 2 * distinct > rows)

    def _label_for(self, like: Schema) -> int | None:
        """The field that has the name of `like`'s labels.

        Failing that, the usual one, unless `like` has it as a column.
        """
        if self._options.index_col == INFER and like.index_name in self._by_name:
            return self._by_name[like.index_name]
        if self._options.index_col == INFER and not self._names:
            for side in (side for side in like.sides if side.key is None and side.position):
                return side.position + like.sides.index(side)
        wanted = {*like.columns, *(side.key for side in like.sides)}
        of_like = wanted if self._names else ()  # they may be excluded because the file lacks them
        excluded = self._positions(it for it in self._less_elements(self._options.exclude) if it not in of_like)
        opens_with_categories = like.categorical[:1] == [0] and not like.has_labels
        opens_with_column = self._names[0] in wanted if self._names else opens_with_categories
        return self._label(excluded | ({0} if opens_with_column else set()), takes_text=True)

    def _names_around(self, label: int | None) -> tuple[str, ...]:
        """The fields' names. Without a header, those other than the label are "0", "1", ..."""
        if self._names:
            return self._names
        names = list(map(str, range(self._width - (label is not None))))
        if label is not None:
            names.insert(label, "the row labels")
        return tuple(names)

    @cached_property
    def _by_name(self) -> dict[str, int]:
        return positions_by_name(self._names or ())

    def _positions(self, columns: Iterable[Column]) -> set[int]:
        return {position_of(column, self._by_name, self._width) for column in columns}

    @cached_property
    def _with_text(self) -> list[int]:
        return [int(at) for at in np.flatnonzero((self._sample.cells["look"][self._grid] == TEXT).any(axis=0))]

    def _is_text(self, field: int) -> bool:
        return field in self._with_text and self._family(field) is not None

    def _family(self, field: int) -> Family | None:
        """What a field with some text holds, or None for numbers.

        `cat`, `dog`, `7`, `eel` is text, and so are codes of which a fifth have letters. In `1`, `none`, `none` a word
        stands for a number.
        """
        sample, cells = self._sample, self._cells_in(field)
        if is_number(cells["look"]).any() and self._has_numbers.mean() >= 0.5:  # then a line without any is no row
            cells = cells[self._has_numbers]
        census, traits = sample.census(cells)
        count = partial(_count_with, traits)
        present, times = count(trait.NUMBER | trait.WORD | trait.TIME), count(trait.TIME)
        if times and 2 * times >= present:
            return Family.TEXT if self._options.parse_dates is False else Family.TIMES
        with_units = count(trait.UNIT | trait.CURRENCY | SCALES)
        if census.traits & trait.OTHER_UNIT and with_units > count(trait.BARE):
            return Family.TEXT

        # Beside words, one such letter alone is part of a code, as in 1B, 2B and SS.
        has_codes = census.traits & trait.WORD and (census.traits & (SCALES | trait.CURRENCY)).bit_count() == 1
        others = cells[traits & np.uint64(trait.WORD | trait.TIME | (SCALES if has_codes else 0)) != 0]
        texts = Counter(sample.strings(others[:: len(others) // _MOST_JUDGED + 1]))
        words = Counter({text: times for text, times in texts.items() if errors.is_word(text)})
        if sample.dialect.sep == SPACES and not self._written:
            words = Counter({text: times for text, times in words.items() if not errors.may_touch(text)})
        marks = sum(times for text, times in texts.items() if _is_mark(text))
        share = len(others) / max(texts.total() * present, 1)
        numbers = count(trait.NUMBER) - count(trait.UNIT | SCALES | trait.BOOLEAN)
        if not words:
            return None
        if not numbers and not count(trait.BOOLEAN):
            return Family.TEXT if 2 * (words.total() + marks) * share >= 1 else None
        is_varied = not numbers or len(words) >= VARIED_WORDS
        return Family.TEXT if is_varied and 5 * (words.total() + marks * (field == 0)) * share >= 1 else None

    @cached_property
    def _has_numbers(self) -> Mask:
        return np.asarray(is_number(self._sample.looks[self._grid]).any(axis=1))

    @property
    def header_cells(self) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """The cells of a repeat of the header.

        They come first in the pair if no row could hold the same, and else second.
        """
        head, sample = self._head, self._sample
        if head.header is None:
            return (), ()
        cells = sample.cells_of(head.header)[: sample.filled[head.header]]
        if sample.records["is_comment"][head.header] and len(cells) < self._width:
            return (), ()
        is_unlike_rows = (cells["look"] == TEXT).any() or (cells["look"][:1] == EMPTY).any() or head.stands_out
        texts = tuple(sample.strings(cells))
        return (texts, ()) if is_unlike_rows else ((), texts)


def _count_with(traits: Traits, wanted: int) -> int:
    return int(np.count_nonzero(traits & np.uint64(wanted)))


def _is_mark(text: str) -> bool:
    """Whether a cell is a placeholder or a bound, such as `-` or `<5`: a fault among numbers, but text by itself."""
    return not errors.is_word(text) and (not errors.is_meant_as_number(text) or text.lstrip()[:1] in "<>≤≥")


class KnownNames:
    """The names that a file's columns have to have: those of an earlier file, or else of `like`."""

    def __init__(self, first: Layout | None, like: Schema | None) -> None:
        self._first, self._like = first, like

    def are_in(self, cells: list[str]) -> bool:
        """Whether a first row is the header. `0,1` may be a row where `like` has merely numbered its columns."""
        if self._first:
            return tuple(cells) == (self._first.header or self._first.numeric_header)
        names = self._like.columns if self._like else ()
        return set(map(self._bare, cells)).issuperset(names) and names != numbered_names(len(names))

    def unguarded(self, head: Head) -> Head:
        """The head with no apostrophe before those of its names that our CSV has guarded as formulas."""
        has_guards = self._like and head.names and "'" in "".join(head.names)
        return replace(head, names=list(map(self._bare, head.names or ()))) if has_guards else head

    def _bare(self, name: str) -> str:
        return name[1:] if name.startswith("'") and name[1:].replace('""', '"') in self._of_like else name

    @cached_property
    def _of_like(self) -> set[str | None]:
        return {*self._like.names(), self._like.index_name} if self._like else set()
