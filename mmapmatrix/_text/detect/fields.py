"""A file's fields: how many there are, their names, and which hold labels or words.

a,b,       a separator that closes every line makes no column
1,2,

a,b        a header one name short, as R writes it: the first field is the label
x,1,2

,a,b       so is a first field without a name, or one of words
0,1,2
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from mmapmatrix._base import cached_property, column_differences, counted
from mmapmatrix._table.option_checks import INFER, Column
from mmapmatrix._table.planner import Offer, Plan, PlanRefusal, plan_columns, position_of
from mmapmatrix._table.schema import Schema, positions_by_name
from mmapmatrix._text import lookalikes
from mmapmatrix._text.detect.head import Head
from mmapmatrix._text.detect.sample import EMPTY, TEXT, Refusal, Sample, is_number
from mmapmatrix._text.layout import Fields, Layout


class FieldFinder:
    """One file's fields. `plan` or `match` then says what to do with them."""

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

        written = self._written_names(usual, filled[counts == usual].tolist())
        widest = int(filled[counts == usual].max(initial=0))
        self._width = len(written) if written else max(widest, min(expected_width or 0, usual), 1)
        is_whole = (counts >= self._width) & (filled <= self._width)
        self._grid = sample.grid(rows[is_whole], self._width)
        is_closed = usual > self._width >= widest
        self._usual = usual if is_closed and (counts[is_whole] >= usual).mean() > 0.5 else self._width
        # A lone long row is faulty, even where what it has too much of is empty.
        spare = counts[is_whole & (counts > self._width)]
        self._most = int(spare.max()) if len(spare) > 1 or is_closed else self._width
        self._written = written
        self._names = _unique(written) if written else None
        is_unguided = self._options.index_col in (INFER, None)
        if self._is_short_header and is_unguided and not self._opens_with_labels():
            could_be_decimal = self._width == 2 and sample.dialect.sep == ","
            raise Refusal(
                f"the header has {counted(self._width - 1, 'name')} but the rows have {self._width} fields; pass "
                "index_col=0 if the first is a row label, skiprows=1 if the line is a title, or else sep or names"
                + ("; if it is one column with decimal commas, pass decimal=','" if could_be_decimal else ""),
                int(sample.records["line"][head.header]),
            )

    def _written_names(self, usual: int, filled: list[int]) -> list[str] | None:
        """A name for each field, as the header or `names` has it."""
        quote = self._sample.dialect.quotechar or '"'
        names = list(
            self._options.names or (n.replace(quote * 2, quote).strip() for n in self._head.names or ())
        )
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
        """By the options, and where those are silent, by what the sample holds."""
        options = self._options
        claimed = options.exclude + options.categorical
        label = self._label_for(like) if like else self._label(self._positions(claimed))
        names = self._names_around(label)
        wanted = () if like or options.usecols is not None else self._with_text
        texts = [names[at] for at in wanted if self._is_text(at)]
        offer = Offer(names, {}, False, None, where=path, texts=texts, is_named=bool(self._names))
        try:
            plan = plan_columns(offer, label, options, like)
        except PlanRefusal as refusal:
            line = self._sample.records["line"][min(self._head.first_row, len(self._sample.records) - 1)]
            raise Refusal(refusal.args[1], None if like else int(line)) from None
        if label is not None and not (self._written and self._written[label]):
            plan = replace(plan, index_name=None)
        return plan, Fields(names, plan.places, label, self._usual, self._most)

    def match(self, earlier: Layout) -> tuple[Plan, Fields]:
        """The same columns as an earlier file has, by name."""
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
        return earlier.plan, Fields(names, of_columns, label, self._usual, self._most)

    def _label(self, claimed: set[int]) -> int | None:
        """`claimed` are the fields that an option wants for something else."""
        index_col = self._options.index_col
        if index_col != INFER:
            return None if index_col is None else self._positions([index_col]).pop()
        is_unnamed = self._written is not None and not self._written[0]
        return 0 if self._width > 1 and 0 not in claimed and (is_unnamed or self._is_text(0)) else None

    def _label_for(self, like: Schema) -> int | None:
        """The field with the name of like's labels. Else the usual one, unless like has that as a column."""
        if self._options.index_col == INFER and like.index_name in self._by_name:
            return self._by_name[like.index_name]
        wanted = set(like.columns)
        of_like = wanted if self._names else ()  # they may be excluded because the file lacks them
        excluded = self._positions(name for name in self._options.exclude if name not in of_like)
        opens_with_categories = like.categorical[:1] == [0] and not like.has_labels
        opens_with_column = self._names[0] in wanted if self._names else opens_with_categories
        return self._label(excluded | ({0} if opens_with_column else set()))

    def _names_around(self, label: int | None) -> tuple[str, ...]:
        """Without a header, the fields other than the label are "0", "1", ..."""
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
        return [int(at) for at in np.flatnonzero((self._sample.looks[self._grid] == TEXT).any(axis=0))]

    def _is_text(self, field: int) -> bool:
        """Such as `cat`, `dog`, `7`, `eel`: mostly words. In `1`, `none`, `none` the word stands in for a number."""
        cells = self._sample.cells[self._grid[:, field]]
        numbers = int(is_number(cells["look"]).sum())
        texts = cells[cells["look"] == TEXT]
        if len(texts) <= numbers:
            return False
        counts = Counter(self._sample.strings(texts[:: -(-len(texts) // 48)]))
        words = {text: count for text, count in counts.items() if lookalikes.is_word(text)}
        if field == 0 and words:  # a vocabulary has marks of punctuation among its words
            words = {text: count for text, count in counts.items() if not lookalikes.is_amount(text)}
        word_count = len(texts) * sum(words.values()) / counts.total()
        is_varied = len(set(self._sample.strings(texts))) > 2 if numbers else True
        return is_varied and 2 * word_count > numbers + len(texts)

    @property
    def header_cells(self) -> list[str]:
        """What a repeat of the header would hold; nothing where a row could hold the same."""
        head, sample = self._head, self._sample
        if head.header is None or sample.records["is_comment"][head.header]:
            return []
        cells = sample.cells_of(head.header)[: sample.filled[head.header]]
        is_unlike_rows = (cells["look"] == TEXT).any() or (cells["look"][:1] == EMPTY).any()
        return sample.strings(cells) if is_unlike_rows else []


def _unique(names: Sequence[str]) -> tuple[str, ...]:
    """As pandas does it: `a`, `a.1`, and `Unnamed: 2`."""
    taken = set(names)
    if len(taken) == len(names) and "" not in taken:
        return tuple(names)
    result: dict[str, None] = {}
    repeats: Counter[str] = Counter()
    for position, written in enumerate(names):
        name = base = written or f"Unnamed: {position}"
        while name in result or (name != written and name in taken):
            repeats[base] += 1
            name = f"{base}.{repeats[base]}"
        result[name] = None
    return tuple(result)
