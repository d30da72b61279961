"""The table's fields: how many there are, their names, and what becomes of each."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mmapmatrix._messages import counted, listed, quoted, unknown_column
from mmapmatrix._text import lookalikes
from mmapmatrix._text.head import Head
from mmapmatrix._text.options import INFER, Column
from mmapmatrix._text.sample import EMPTY, MAX_FIELDS, TEXT, Refusal, Sample, is_number


@dataclass(frozen=True)
class Schema:
    """The columns of the output, which every source must provide."""

    columns: tuple[str, ...]
    categorical: tuple[str, ...] = ()
    index_name: str | None = None
    has_index: bool = False
    left_out: tuple[str, ...] = ()


@dataclass(frozen=True)
class Fields:
    """Where a file has the schema's columns."""

    names: tuple[str, ...]
    of_columns: tuple[int, ...]
    label: int | None
    usual_count: int
    most_count: int
    """Both count closing separators too."""


class FieldFinder:
    """One file's fields. `first_schema`, `schema_like` or `match` then says what to do with them."""

    def __init__(self, sample: Sample, head: Head, expected_width: int | None = None) -> None:
        self._sample = sample
        self._options = sample.dialect.options
        self._head = head
        self.notices: list[str] = []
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
        if (
            self._is_short_header
            and self._options.index_col in (INFER, None)
            and not self._opens_with_labels()
        ):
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

    def first_schema(self) -> tuple[Schema, Fields]:
        """By the options, and where those are silent, by what the sample holds."""
        options = self._options
        excluded, categorical = self._positions(options.exclude), self._positions(options.categorical)
        used = None if options.usecols is None else self._positions(options.usecols)
        label = self._label(excluded | categorical)
        names = self._names_around(label)
        if label in categorical:
            raise ValueError(f"{quoted(names[label])} cannot be both index_col and categorical")
        kept = sorted((set(range(self._width)) if used is None else used | categorical) - excluded - {label})
        text = [at for at in self._with_text if at not in categorical and used is None and self._is_text(at)]
        left_out = [at for at in text if at not in excluded and at != label]
        if left_out:
            kept = sorted(set(kept) - set(left_out))
            self.notices.append(
                f"left out {counted(len(left_out), 'column')} of text: {listed([names[at] for at in left_out])}; "
                "keep one as codes with categorical or as row labels with index_col, or list it in exclude"
            )
        if len(kept) > MAX_FIELDS:
            raise Refusal(f"the table has over {MAX_FIELDS:,} columns, which is the limit")
        if not kept:
            raise Refusal(
                "no column of numbers is left; check sep, or name the columns of text in categorical"
                if left_out or label is not None
                else "usecols and exclude leave no column",
                int(self._sample.records["line"][min(self._head.first_row, len(self._sample.records) - 1)]),
            )
        schema = Schema(
            columns=tuple([names[at] for at in kept]),
            categorical=tuple(names[at] for at in kept if at in categorical) if categorical else (),
            index_name=self._index_name(label),
            has_index=label is not None,
            left_out=tuple(names[at] for at in left_out),
        )
        return schema, Fields(names, tuple(kept), label, self._usual, self._most)

    def schema_like(self, like: Schema) -> tuple[Schema, Fields]:
        """The columns of another matrix, in its order, less those that the options leave out."""
        options = self._options
        wanted = set(like.columns)
        by_name = [name for name in options.exclude if name in wanted and self._names]
        excluded = self._positions(name for name in options.exclude if name not in by_name)
        known = self._by_name if self._names else {}
        label = known.get(like.index_name or "") if options.index_col == INFER else None
        if label is None:
            opens_with_column = (
                like.categorical[:1] == like.columns[:1] if not self._names else self._names[0] in wanted
            )
            label = self._label(
                excluded | ({0} if opens_with_column and (self._names or not like.has_index) else set())
            )
        names = self._names_around(label)
        dropped = {*by_name, *(names[at] for at in excluded)}
        if options.usecols is not None:
            dropped |= wanted - {names[at] for at in self._positions(options.usecols)}
        columns = tuple(name for name in like.columns if name not in dropped)
        places = {name: at for at, name in enumerate(names) if at != label}
        if absent := [name for name in columns if name not in places]:
            raise Refusal(
                f"the columns {listed(absent)} of like are not here; list them in exclude to do without"
            )
        if extra := [name for name in places if name not in wanted and name not in dropped]:
            self.notices.append(
                f"left out {counted(len(extra), 'column')} that like does not have: {listed(extra)}"
            )
        if fresh := {names[at] for at in self._positions(options.categorical)} - {*like.categorical}:
            raise ValueError(f"{listed(sorted(fresh))} cannot be categorical, as it is not in like")
        categorical = tuple(name for name in like.categorical if name not in dropped)
        schema = Schema(columns, categorical, self._index_name(label), label is not None, tuple(extra))
        return schema, Fields(names, tuple(places[name] for name in columns), label, self._usual, self._most)

    def match(self, first: Fields, first_path: str) -> Fields:
        """The same columns as an earlier file has, by name."""
        label = first.label
        if label is not None and self._names:
            label = self._by_name.get(first.names[label], label)
        names = self._names_around(label if label is None or label < self._width else None)
        if set(names) != set(first.names):
            absent = [name for name in first.names if name not in set(names)]
            extra = [name for name in names if name not in set(first.names)]
            parts = [f"{verb} {listed(some)}" for verb, some in (("lacks", absent), ("adds", extra)) if some]
            cause = "" if self._names else " (it has no header)"
            raise Refusal(f"its columns differ from those of {first_path}: it {' and '.join(parts)}{cause}")
        places = {name: at for at, name in enumerate(names)}
        return Fields(
            names, tuple(places[first.names[at]] for at in first.of_columns), label, self._usual, self._most
        )

    def _label(self, claimed: set[int]) -> int | None:
        index_col = self._options.index_col
        if index_col != INFER:
            return None if index_col is None else self._positions([index_col]).pop()
        is_unnamed = self._written is not None and not self._written[0]
        return 0 if self._width > 1 and 0 not in claimed and (is_unnamed or self._is_text(0)) else None

    def _index_name(self, label: int | None) -> str | None:
        return (
            self._names[label]
            if label is not None and self._names and self._written and self._written[label]
            else None
        )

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
        return {name: at for at, name in enumerate(self._names or ())}

    def _positions(self, columns: Iterable[Column]) -> set[int]:
        return {position_of(column, self._by_name, self._width) for column in columns}

    @cached_property
    def _with_text(self) -> list[int]:
        return [int(at) for at in np.flatnonzero((self._sample.looks[self._grid] == TEXT).any(axis=0))]

    def _is_text(self, field: int) -> bool:
        """Mostly words, and not just one or two that stand in for numbers."""
        cells = self._sample.cells[self._grid[:, field]]
        numbers = int(is_number(cells["look"]).sum())
        texts = cells[cells["look"] == TEXT]
        if len(texts) <= numbers:
            return False
        tally = Counter(self._sample.strings(texts[:: -(-len(texts) // 48)]))
        words = {text: count for text, count in tally.items() if lookalikes.is_word(text)}
        if field == 0 and words:  # a vocabulary has marks of punctuation among its words
            words = {text: count for text, count in tally.items() if not lookalikes.is_amount(text)}
        word_count = len(texts) * sum(words.values()) / tally.total()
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


def position_of(column: Column, by_name: dict[str, int], width: int) -> int:
    """A name, a position, or a position in digits, as a command line gives it."""
    if isinstance(column, str):
        if column in by_name:
            return by_name[column]
        if not (column.isascii() and column.removeprefix("-").isdigit()):
            hint = f"there is no column {quoted(column)}: the table has no header, so give positions or names"
            raise ValueError(unknown_column(column, by_name) if by_name else hint)
    if not -width <= int(column) < width:
        raise ValueError(f"there is no column at position {column}: the table has {counted(width, 'column')}")
    return int(column) % width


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
