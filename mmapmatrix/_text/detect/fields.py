"""A file's fields: how many there are, their names, and which hold labels or words.

a,b,       a separator that closes every line makes no column
1,2,

a,b        a header one name short, as R writes it: the first field is the label
x,1,2

,a,b       so is a first field without a name, or one of words
0,1,2
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from mmapmatrix._base import (
    Array,
    WarningKind,
    WarningRecord,
    WarningTotal,
    cached_property,
    column_differences,
    counted,
    emit,
    quoted,
)
from mmapmatrix._table.options import INFER, SPACES, Column, ReadOptions
from mmapmatrix._table.plan import NO_NUMBERS, Offer, Plan, PlanRefusal, plan_columns, position_of
from mmapmatrix._table.schema import Schema, distinct_names, positions_by_name
from mmapmatrix._text import errors
from mmapmatrix._text.detect.header import Head
from mmapmatrix._text.detect.sample import EMPTY, REAL, TEXT, Refusal, Sample, VectorColumn, is_number, vector_column
from mmapmatrix._text.errors import Remedy
from mmapmatrix._text.layout import Fields, Layout


class FieldFinder:
    """Finds one file's fields. `plan` or `match` then says what to do with them."""

    def __init__(self, sample: Sample, head: Head, expected_width: int | None = None) -> None:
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

    def plan(self, path: str, like: Schema | None) -> tuple[Plan, Fields]:
        """Plan the columns by the options, and where those are silent, by what the sample holds."""
        options = self._options = self._options.resolved(self._names or range(self._width))
        claimed = options.exclude + options.categorical_columns + options.expand
        vectors = self._vectors()
        label = self._label_for(like) if like else self._label(self._positions(self._less_elements(claimed)))
        wanted = () if like or options.usecols is not None else self._with_text
        words = [at for at in wanted if at in vectors or self._is_text(at)]
        if label is not None and label in vectors and options.index_col == INFER:
            is_label = len(words) < self._width and not self._is_wanted_expanded(label, vectors[label], like)
            label = label if is_label else None
        if len(words) < self._width and wanted:
            vectors = self._less_uneven(vectors)
        names = self._names_around(label)
        offer = Offer(
            names,
            {},
            False,
            None,
            where=path,
            texts=[names[at] for at in words],
            is_named=bool(self._names),
            vectors={names[at]: column.length for at, column in vectors.items()},
            only_as_vectors=[names[at] for at, column in vectors.items() if self._cannot_be_text(at, column)],
        )
        try:
            plan = plan_columns(offer, label, options, like)
        except PlanRefusal as refusal:
            line = self._sample.records["line"][min(self._head.first_row, len(self._sample.records) - 1)]
            reason = refusal.args[1]
            if reason == NO_NUMBERS and words:
                texts = [names[at] if self._names else at for at in words]
                remedies = [Remedy("to store its texts as codes", {"categorical": texts})]
                raise Refusal(reason, int(line), remedies=remedies) from None
            raise Refusal(refusal.args[1], None if like else int(line)) from None
        if label is not None and not (self._written and self._written[label]):
            plan = replace(plan, index_name=None)
        if label is not None:
            doubts = label_in_doubt(label, self._names, options, self._used(), is_vectors=label in vectors)
            emit(*(warning.at(path) for warning in doubts))
        return plan, self._fields(names, plan.places, label)

    @property
    def options(self) -> ReadOptions:
        """The options as they were given, but with no function among them once there is a plan."""
        given = self._sample.dialect.options
        return self._options if callable(given.usecols) else given

    def _fields(self, names: tuple[str, ...], of_columns: tuple[int, ...], label: int | None) -> Fields:
        missing = [(self._positions([it]).pop(), texts) for it, texts in self._options.missing_by_column.items()]
        return Fields(names, of_columns, label, self._usual, self._most, tuple(missing))

    def _less_elements(self, columns: Iterable[Column]) -> list[Column]:
        """These columns without names such as `emb.3`, which only the planner knows."""
        return [it for it in columns if it in self._by_name or str(it).rpartition(".")[0] not in self._by_name]

    def _vectors(self) -> dict[int, VectorColumn]:
        asked = self._positions(self._options.expand)
        fields = sorted({*self._with_text, *asked})
        found = {at: vector_column(self._sample, self._cells_in(at), is_asked=at in asked) for at in fields}
        # A whole line of bare numbers in one field is rather a sign of the wrong separator.
        return {at: it for at, it in found.items() if it and (it.is_bracketed or self._width > 1 or asked)}

    def _less_uneven(self, vectors: dict[int, VectorColumn]) -> dict[int, VectorColumn]:
        """The vectors without lists of varying length, which beside numbers are text unless `expand` names them."""
        asked = self._positions(self._options.expand)
        return {at: it for at, it in vectors.items() if it.is_even or at in asked or self._cannot_be_text(at, it)}

    def _cannot_be_text(self, field: int, column: VectorColumn) -> bool:
        """Whether a column is too like numbers to be left out, as `1|2|3` is, or is held together only by its
        brackets.
        """
        is_doubtful = not column.is_bracketed and self._options.sep != INFER  # as sep may be wrong
        return self._sample.needs_vectors or not (is_doubtful or self._is_text(field))

    def _is_wanted_expanded(self, field: int, column: VectorColumn, like: Schema | None) -> bool:
        name, usecols = self._names[field] if self._names else str(field), self._options.usecols
        if like:
            return f"{name}.0" in like.by_name
        return self._cannot_be_text(field, column) or (isinstance(usecols, tuple) and set(usecols) <= {name, field})

    def _used(self) -> list[int]:
        usecols = self._options.usecols
        return sorted(self._positions(self._less_elements(usecols))) if isinstance(usecols, tuple) else []

    def _cells_in(self, field: int) -> Array:
        return np.asarray(self._sample.cells[self._grid[:, field]])

    def match(self, earlier: Layout) -> tuple[Plan, Fields]:
        """Find in this file the same columns as an earlier file has, by name."""
        first = earlier.fields
        label = first.label
        if label is not None and self._names:
            label = self._by_name.get(first.names[label], label)
        names = self._names_around(label if label is None or label < self._width else None)
        if differences := column_differences(names, first.names):
            cause = "" if self._names else " (it has no header)"
            raise Refusal(f"its columns differ from those of {earlier.path}: {differences}{cause}")
        places = {name: at for at, name in enumerate(names)}
        of_columns = tuple(places[first.names[at]] for at in first.of_columns)
        return earlier.plan, self._fields(names, of_columns, label)

    def _label(self, claimed: set[int]) -> int | None:
        """The field of row labels, if any. `claimed` are the fields that an option wants for something else."""
        index_col = self._options.index_col
        if index_col != INFER:
            return None if index_col is None else self._positions([index_col]).pop()
        is_unnamed = self._head.has_labels or (self._written is not None and not self._written[0])
        return 0 if self._width > 1 and 0 not in claimed and (is_unnamed or self._is_text(0)) else None

    def _label_for(self, like: Schema) -> int | None:
        """The field that has the name of `like`'s labels.

        Failing that, the usual one, unless `like` has it as a column.
        """
        if self._options.index_col == INFER and like.index_name in self._by_name:
            return self._by_name[like.index_name]
        wanted = set(like.columns)
        of_like = wanted if self._names else ()  # they may be excluded because the file lacks them
        excluded = self._positions(it for it in self._less_elements(self._options.exclude) if it not in of_like)
        opens_with_categories = like.categorical[:1] == [0] and not like.has_labels
        opens_with_column = self._names[0] in wanted if self._names else opens_with_categories
        return self._label(excluded | ({0} if opens_with_column else set()))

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
        """Whether a field is mostly words, as `cat`, `dog`, `7`, `eel` is.

        In `1`, `none`, `none` a word stands for a number.
        """
        cells = self._cells_in(field)
        numbers = int(is_number(cells["look"]).sum())
        texts = cells[cells["look"] == TEXT]
        if len(texts) <= numbers:
            return False
        counts = Counter(self._sample.strings(texts[:: -(-len(texts) // 48)]))
        words = {text: count for text, count in counts.items() if errors.is_word(text)}
        if self._sample.dialect.sep == SPACES and not self._written:
            words = {text: count for text, count in words.items() if not errors.may_touch(text)}
        if field == 0 and words:  # a vocabulary has marks of punctuation among its words
            words = {text: count for text, count in counts.items() if not errors.is_meant_as_number(text)}
        word_count = len(texts) * sum(words.values()) / counts.total()
        is_varied = len(set(self._sample.strings(texts))) > 2 if numbers else True
        return is_varied and 2 * word_count > numbers + len(texts)

    @property
    def header_cells(self) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """The cells of a repeat of the header.

        They come first in the pair if no row could hold the same, and else second.
        """
        head, sample = self._head, self._sample
        if head.header is None or sample.records["is_comment"][head.header]:
            return (), ()
        cells = sample.cells_of(head.header)[: sample.filled[head.header]]
        is_unlike_rows = (cells["look"] == TEXT).any() or (cells["look"][:1] == EMPTY).any() or head.stands_out
        texts = tuple(sample.strings(cells))
        return (texts, ()) if is_unlike_rows else ((), texts)


# ---- Readings that stand, but get a warning, as another could be meant.
#
#   a;b                   points that could all part thousands, in a file of semicolons
#   2.155;980
#
# The others are row labels that are vectors, or that pandas would take from another column, and a later file whose
# header, decimal point or titles are not as in the first.

_MOST_FILES_SHOWN = 3


def points_in_doubt(sample: Sample, layout: Layout, first_row: int) -> Iterator[WarningRecord]:
    dialect, options = sample.dialect, sample.dialect.options
    if dialect.sep != ";" or dialect.decimal != "." or options.decimal != INFER or options.thousands:
        return
    rows = sample.content[(sample.content >= first_row) & (sample.counts[sample.content] >= len(layout.fields.names))]
    cells = sample.cells[sample.grid(rows, len(layout.fields.names))[:, np.array(layout.fields.of_columns)]]
    cells = cells[cells["look"] == REAL]
    is_grouped = re.compile(r"\s*[-+−]?[1-9]\d{0,2}\.\d{3}\s*").fullmatch
    if len(cells) and all(all(map(is_grouped, sample.strings(some))) for some in (cells[:8], cells)):
        example = quoted(sample.strings(cells[:1])[0])
        text = f"took the point in {example} as a decimal point"
        text += "; pass thousands='.' if it parts the thousands, or else decimal='.'"
        yield WarningRecord(WarningKind.POINTS_AS_DECIMAL, text)


def label_in_doubt(
    label: int, names: Sequence[str] | None, options: ReadOptions, used: list[int], is_vectors: bool
) -> Iterator[WarningRecord]:
    """Warnings about the choice of the row labels. `used` are the positions of the `usecols`."""
    index_col = options.index_col
    if is_vectors and index_col == INFER:
        how = f"pass expand={[names[label] if names else label]} to make columns of them"
        yield WarningRecord(WarningKind.VECTORS_AS_LABELS, f"took the first column's vectors as row labels; {how}")
    if not used or index_col is None or index_col == INFER or index_col in (names or ()):
        return
    at = int(index_col)
    if -len(used) <= at < len(used) and used[at] != label:
        ours, theirs = (quoted(names[it]) if names else f"column {it}" for it in (label, used[at]))
        text = (
            f"index_col={at} counts among the file's columns, so the row labels are {ours}; "
            f"pandas counts among the usecols, and would take {theirs}. "
            f"For that pass index_col={used[at]}, or give its name"
        )
        yield WarningRecord(WarningKind.INDEX_UNLIKE_PANDAS, text)


def differences(sample: Sample, layout: Layout, first: Layout) -> Iterator[WarningTotal]:
    """How a file differs from the first. It is a total, so that no file's difference is dropped as a repeat."""
    found = []
    if (layout.header_line is None) != (first.header_line is None):
        found.append("with no header" if layout.header_line is None else "with a header")
    if layout.dialect.decimal != first.dialect.decimal and (sample.looks == REAL).any():
        found.append("with a decimal " + ("comma" if layout.dialect.decimal == "," else "point"))
    if layout.titles != first.titles:
        found.append(f"with {counted(layout.titles, 'line')} skipped above its rows")
    if found and layout.has_rows:
        is_told = len(found) == 1 and layout.titles > 0 == first.titles
        yield WarningTotal(
            WarningKind.FILES_DIFFER, Counter([f"{' and '.join(found)}\0{layout.path}"]), partial(_wording, is_told)
        )


def _wording(is_first_told: bool, counts: Counter[str]) -> str:
    """The message about files that differ from the first. The first file with titles has had a warning of its own."""
    if is_first_told and len(counts) == 1:
        return ""
    paths: dict[str, list[str]] = {}
    for how, _, path in (key.partition("\0") for key in counts):
        paths.setdefault(how, []).append(path)
    parts = []
    for how, names in paths.items():
        more = f" and {len(names) - _MOST_FILES_SHOWN:,} more" * (len(names) > _MOST_FILES_SHOWN)
        parts.append(f"{', '.join(names[:_MOST_FILES_SHOWN])}{more} {how}")
    return f"unlike the first file, read {'; '.join(parts)}"
