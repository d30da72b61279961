"""Deciding how to read a file, once, from a bounded sample of its first lines."""

from __future__ import annotations

import re
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from mmapmatrix._base import (
    Indices,
    byte_size,
    config,
)
from mmapmatrix._io.formats import FormatKind, format_by_start
from mmapmatrix._table.options import INFER, SPACES, ReadOptions
from mmapmatrix._table.schema import MAX_COLUMNS, Schema
from mmapmatrix._text.detect.dialects import best_reading, refuse_ambiguous_marks, with_declared_separator
from mmapmatrix._text.detect.fields import FieldFinder, KnownNames
from mmapmatrix._text.detect.header import (
    MOST_TITLES,
    Head,
    below_blank_lines,
    find_head,
    is_sentence,
    refuse_doubtful_row,
    with_header_rows,
    with_known_header,
)
from mmapmatrix._text.detect.sample import EMPTY, Refusal, Sample
from mmapmatrix._text.errors import Fault, Remedy, line_too_long, parse_error
from mmapmatrix._text.layout import Layout
from mmapmatrix._text.stream import LineTooLong, TextStream, doubled, line_ends


def sniff(
    opening: Opening,
    options: ReadOptions,
    like: Schema | None = None,
    first: Layout | None = None,
    is_dtype_given: bool = False,
    keys: Collection[str] = (),
) -> Layout:
    """Read the head of a stream, and leave the stream at the first row.

    The columns are those of an earlier file `first`, or else of `like`, or else the file's own. `keys` are columns
    that only its folders may hold, and that `exclude` may name all the same.
    """
    path = opening.stream.source.name
    try:
        options = opening.skip_as_told(options)
        sample, head = _read_head(opening, options)
        known = KnownNames(first, like)
        head = with_known_header(sample, head, known.are_in) if first or like else head
        refuse_doubtful_row(sample, head)
        has_same_mark = first is None or first.dialect.decimal == sample.dialect.decimal
        if not (first and first.hints.has_sure_mark and has_same_mark):
            refuse_ambiguous_marks(sample, head.first_row, is_unexpected=not has_same_mark)
        head = below_blank_lines(sample, head)
        finder = FieldFinder(sample, known.unguarded(head), len(first.fields.names) if first else None, keys)
        plan, fields = finder.match(first) if first else finder.plan(path, like, is_dtype_given)
    except Refusal as refusal:
        line = None if refusal.line is None else opening.number(refusal.line)
        raise Fault(parse_error(path, str(refusal), line, refusal.column), refusal.remedies) from None
    except LineTooLong:
        raise line_too_long(path, opening.number(opening.count)) from None

    lines_above = opening.start_rows_at(_end_of_head(sample, head), sample.text)
    header, numeric_header = finder.header_cells
    return Layout(
        path=path,
        dialect=replace(sample.dialect, options=finder.options),
        plan=plan,
        fields=fields,
        header=header,
        header_line=None if head.header is None else opening.number(int(sample.records["line"][head.header])),
        offset=opening.stream.offset,
        lines_above=lines_above,
        titles=len(head.titles),
        comments_above=int(sample.records["is_comment"][: head.first_row].sum()),
        stated_rows=head.stated_rows and (head.stated_rows[0], opening.number(head.stated_rows[1])),
        has_rows=finder.has_rows,
        numeric_header=numeric_header,
        hints=first.hints if first else finder.hints(plan, len(sample.text) - _end_of_head(sample, head)),
    )


def _read_head(opening: Opening, options: ReadOptions) -> tuple[Sample, Head]:
    if options.nrows is None:
        return _read_enough(opening, options)
    nrows, whole = max(options.nrows, 1), None
    text, is_complete = _checked_sample(opening, config().head_bytes, options)
    with suppress(Refusal, LineTooLong):  # faults below the rows that are wanted do not count
        whole = _cut_after(*_read_enough(opening, options), nrows)
    if whole and _is_misread_in_part(whole[0]):
        return whole
    try:
        short = _read_within(text, options, is_complete, nrows)
    except Refusal:
        if whole is None:
            raise
        return whole
    # Where the table starts is for the whole sample to say, so that nrows does not choose another.
    if whole and _first_row_at(*whole) != _first_row_at(*short):
        return whole
    return short[0], replace(short[1], doubtful_row=whole[1].doubtful_row) if whole else short[1]


def _checked_sample(opening: Opening, size: int, options: ReadOptions) -> tuple[bytes, bool]:
    text, is_complete = opening.sample(size)
    refuse_binary(text)
    refuse_other_formats(text, options)
    return text, is_complete


def _read_enough(opening: Opening, options: ReadOptions) -> tuple[Sample, Head]:
    size = config().head_bytes
    while True:
        text, is_complete = _checked_sample(opening, size, options)
        sample, head = _read(text, options, is_complete)
        rows = _rows(sample, head)
        has_table = sample.numbers[rows].sum() >= 2 or len(rows) > (0 if options.categorical else MOST_TITLES)
        is_at_limit = not is_complete and len(text) >= config().max_preamble_bytes // 2
        if is_at_limit and not len(sample.content):
            reason = f"no table starts in the first {byte_size(len(text))}, which have only comments and blank lines"
            raise Refusal(f"{reason}; pass skiprows to start further down")
        if has_table or is_complete or is_at_limit:
            refuse_table_among_titles(sample, head, opening.number(0) - 1)
            return sample, head
        size = min(8 * size, config().max_preamble_bytes) if size < config().max_preamble_bytes else doubled(size)


def _read(text: bytes, options: ReadOptions, is_complete: bool) -> tuple[Sample, Head]:
    sample = best_reading(text, options, is_complete)
    if sample.counts.max(initial=0) > MAX_COLUMNS + 1:
        line = int(sample.records["line"][sample.counts.argmax()])
        raise Refusal(f"this line has over {MAX_COLUMNS:,} fields, which is the limit", line)
    head = with_header_rows(sample, find_head(sample))
    if head.header is not None and sample.records["has_stray_quote"][head.header]:
        record = sample.records[head.header]
        remedies = [Remedy("if quotes are plain text", {"quotechar": None})]
        raise Refusal("a quote in the header is not closed", int(record["line"]), int(record["count"]) - 1, remedies)
    if not len(sample.content) and head.header is None and not options.names and is_complete:
        raise Refusal("there is no table here: " + ("it has only comments" if sample.filled.any() else "it is empty"))
    return sample, head


def _read_within(text: bytes, options: ReadOptions, is_complete: bool, nrows: int) -> tuple[Sample, Head]:
    """Read a sample that has just `nrows` rows, so that what follows them has no say."""
    ends = line_ends(text)
    count = nrows
    for _ in range(MOST_KEPT_LINES):
        if count >= len(ends):
            break
        lacking = 1
        with suppress(Refusal):
            sample, head = _read(text[: ends[count - 1]], options, is_complete=False)
            rows = _rows(sample, head)
            # Without a record whose quote the cut has left open.
            rows = rows[sample.records["has_stray_quote"][rows] == 0]
            lacking = nrows - len(rows) if sample.numbers[rows].any() or options.categorical else 1
            if lacking <= 0:
                return sample, replace(head, stated_rows=None)
        count += max(lacking, 1)
    sample, head = _read(text, options, is_complete)
    return sample, replace(head, stated_rows=None)


def _cut_after(sample: Sample, head: Head, nrows: int) -> tuple[Sample, Head] | None:
    """The sample up to its row `nrows`. None where the table does not open with a row of its own width."""
    rows = _rows(sample, head)[:nrows]
    if not len(rows) or not sample.filled[rows[0]] <= sample.width <= sample.counts[rows[0]]:
        return None
    part = sample.first(int(rows[-1]) + 1)
    vars(part)["width"] = sample.width  # or the titles could outvote the few rows
    return part, replace(head, stated_rows=None)


def _is_misread_in_part(sample: Sample) -> bool:
    """Whether a few lines of this sample could look like another table, as with vectors or a field of several lines."""
    return sample.has_vectors or len(line_ends(sample.text[: sample.records["end"][-1]])) > len(sample.records)


def _rows(sample: Sample, head: Head) -> Indices:
    return sample.content[sample.content >= head.first_row]


def _first_row_at(sample: Sample, head: Head) -> list[int]:
    return list(sample.records["start"][_rows(sample, head)[:1]].tolist())


def _end_of_head(sample: Sample, head: Head) -> int:
    return int(sample.records["end"][head.first_row - 1]) if head.first_row else 0


# ---- The lines at the start of a stream, less those that `skiprows` skips.

MOST_KEPT_LINES = 1000
_LONG_LINES_BYTES = 1 << 21  # up to here the sample grows to have eight lines, and beyond it to have two
_MOST_REMEMBERED_BYTES = 1 << 22
_ONLY_ABOVE = "skiprows can list only lines above the first row; for the last lines use skipfooter"


@dataclass
class Opening:
    stream: TextStream
    count: int = 0
    """How many lines the last sample has."""
    is_complete: bool = False
    _text: bytes | None = None
    _declared: bytes = b""
    _kept: bytes = b""
    """The lines from between the skipped ones. The stream is past them."""
    _kept_numbers: tuple[int, ...] = ()
    _passed: int = 0

    def skip_as_told(self, options: ReadOptions) -> ReadOptions:
        start_of_file = self.stream.peek(64)[0]
        length, options = with_declared_separator(start_of_file, options)
        self.stream.advance(length)
        self._declared, self._passed = start_of_file[:length], int(length > 0)
        for start, stop in () if options.skiprows == INFER else options.skiprows:
            if start - self._passed + len(self._kept_numbers) > MOST_KEPT_LINES:
                raise ValueError(_ONLY_ABOVE)
            self._kept += self.stream.take_lines(max(start - self._passed, 0), keep=True)
            self._kept_numbers += tuple(range(self._passed + 1, start + 1))
            self.stream.take_lines(stop - max(start, self._passed), keep=False)
            self._passed = stop
        return options

    def sample(self, size: int) -> tuple[bytes, bool]:
        """At least `size` bytes' worth of whole lines, and whether that is all."""
        while True:
            text, self.is_complete = self.stream.peek(size)
            self._text = text if len(text) + self._passed <= _MOST_REMEMBERED_BYTES else None
            text = self._kept + text
            self.count = max(text.count(b"\n"), text.count(b"\r") if b"\r" in text else 0)
            is_enough = self.count >= (8 if size < _LONG_LINES_BYTES else 2 if size < 1 << 26 else 1)
            if self.is_complete or is_enough:
                return text, self.is_complete
            size = doubled(size)

    def number(self, line: int) -> int:
        """A line of the sample as the file counts it, from 1."""
        kept = self._kept_numbers
        return kept[line] if line < len(kept) else line - len(kept) + self._passed + 1

    def start_rows_at(self, offset: int, text: bytes) -> int:
        """Move the stream to this place in the sample, and say how many lines are behind it."""
        if self._kept[offset:].strip():
            raise ValueError(_ONLY_ABOVE)
        above = text[len(self._kept) : offset]
        self.stream.advance(len(above))
        return self._passed + len(line_ends(above))

    def as_file(self) -> bytes | None:
        """The last sample with each line at its own number, to try options on. None if that would take long."""
        if self._text is None:
            return None
        lines = [b" \n"] * self._passed
        lines[: bool(self._declared)] = [self._declared] * bool(self._declared)
        for number, line in zip(self._kept_numbers, self._kept.splitlines(keepends=True), strict=False):
            lines[number - 1] = line
        return b"".join(lines) + self._text


# ---- Several tables in one file.
#
# month,year      a table: a line of names, and the rows with numbers below it
# 1,2018
# t,a,b,c         another: its names differ, and its rows have their width
# x,1.5,2,3
#
# Rows of another width after a blank line are a table too, without names.


@dataclass
class Table:
    line: int
    """The table's first line, from 0."""
    is_named: bool
    rows: int = 0
    has_words: bool = False
    may_be_rows: bool = False
    """Whether it has the width of the table right above it, so that its names could be a bad row of that one."""


def find_tables(sample: Sample) -> list[Table]:
    tables: list[Table] = []
    content = sample.content.tolist()
    numbers, counts, texts = sample.numbers.tolist(), sample.counts.tolist(), sample.texts.tolist()
    bare = np.cumsum((sample.filled == 0) & (sample.counts > 1)).tolist()
    seen: set[str] = set()
    last = -1  # the record of the last table's last row, while that table goes on
    for record, below in zip(content, [*content[1:], None], strict=True):
        if not numbers[record] and texts[record] > (texts[last] if last >= 0 else 0):
            is_repeat = sample.line_of(record) in seen
            seen.add(sample.line_of(record))
            if below is not None and numbers[below] and not is_repeat and _names(sample, record, below):
                is_joined = last >= 0 and last == record - 1 and counts[record] == counts[last] == counts[below]
                tables.append(Table(_top_of_header(sample, record), is_named=True, may_be_rows=is_joined))
                last = -1
            continue
        is_apart = last >= 0 and counts[record] != counts[last] and not sample.filled[record - 1]
        opens_rows = numbers[record] and below is not None and counts[below] == counts[record]
        if opens_rows and (is_apart or not tables):
            is_top = record == content[0] and not sample.notes  # a comment above it may have the names
            tables.append(Table(0 if is_top else _top_of_header(sample, record), is_named=False))
            last = -1
        if tables and (numbers[record] or last >= 0) and (last < 0 or counts[record] == counts[last]):
            tables[-1].rows += 1 + (bare[record] - bare[last] if last >= 0 else 0)
            tables[-1].has_words |= texts[record] > 0
            last = record
    return tables


def _top_of_header(sample: Sample, record: int) -> int:
    """The line at which the names begin, as they may have several."""
    while record and not sample.numbers[record - 1] and sample.counts[record - 1] == sample.counts[record]:
        if sample.filled[record - 1] < 2 or sample.records["is_comment"][record - 1] or is_sentence(sample, record - 1):
            break
        record -= 1
    return int(sample.records["line"][record])


def refuse_table_among_titles(sample: Sample, head: Head, first_line: int) -> None:
    """Refuse titles that hold a table: names above numbers, and not just keys and values or the commands of a log."""
    titles = [record for record in head.titles if head.header is None or record < head.header]
    if len(titles) < 3 or sample.notes:
        return
    text = sample.text[: sample.records["end"][titles[-1]]]
    own = int(sample.records["line"][titles[-1]]) + 1 + first_line
    for sep in dict.fromkeys([sample.dialect.sep, ",", ";", "\t", SPACES]):
        above = Sample(text, replace(sample.dialect, sep=sep, decimal="." if sep == "," else sample.dialect.decimal))
        for table in (it for it in find_tables(above) if it.is_named and it.rows > 1):
            first = {"skiprows": table.line + first_line, "nrows": table.rows}
            if not table.has_words or sep == sample.dialect.sep != SPACES:
                remedies = [Remedy("for table 1", first), Remedy("for table 2", {"skiprows": own})]
                raise Refusal("the file holds 2 tables", own - first_line, remedies=remedies)


def _names(sample: Sample, record: int, below: int) -> bool:
    texts = [text for text in sample.strings(sample.cells_of(record)[:64]) if text]
    fits = sample.filled[below] - 1 <= sample.filled[record] <= sample.counts[below]
    return bool(
        fits
        and not sample.records["is_comment"][record]
        and (len(set(texts)) > 1 or sample.looks_of(record)[0] == EMPTY)
    )


# ---- Files that are no table, and are named rather than misread.
#
# %%MatrixMarket matrix ...     Matrix Market
# 1 3:0.5 7:0.25                LIBSVM: a target, then rising indices with their values
# {"id": 1, "v": [0.1, 0.2]}    JSON, or JSON Lines

_START_BYTES = 1 << 13
_STORE_IT = "and store its rows with mmapmatrix.create"


def refuse_binary(text: bytes) -> None:
    if found := format_by_start(text, *FormatKind):
        readable = "a binary matrix or archive; unpack it, and give it as a file"
        kind = found.name if found.kind is FormatKind.UNREADABLE else readable
        raise Refusal(f"this is not a table of text but {kind}")
    start = text[:4096]
    if start.startswith((b"\xff\xfe", b"\xfe\xff")) or 8 * start.count(b"\0") > len(start) > 8:
        raise Refusal("this is binary, or text that is not UTF-8; for UTF-16 pass encoding='utf-16'")
    try:
        text.isascii() or text.decode()
    except UnicodeDecodeError as error:
        line = len(line_ends(text[: error.start]))
        reason = f"byte {text[error.start]:#x} is not UTF-8; if the file is text, pass its encoding, such as 'cp1252'"
        raise Refusal(reason, line) from None


def refuse_other_formats(text: bytes, options: ReadOptions) -> None:
    """Refuse a file of another format, unless an option shows that the user has looked at it."""
    if (options.skiprows, options.header, options.comment) != (INFER,) * 3 or options.usecols is not None:
        return
    start = text[:_START_BYTES].removeprefix(b"\xef\xbb\xbf").lstrip()
    if start[:14].lower() == b"%%matrixmarket":
        raise Refusal(f"this is Matrix Market, not a table; read it with scipy.io.mmread, {_STORE_IT}")
    if start[:1] in b"[{" and re.match(rb'(\[\s*)?\{\s*"(?:[^"\\]|\\.)*"\s*:', start):
        is_lines = re.match(rb"\{[^\r\n]", start) is not None
        kind, call = ("JSON Lines", "read_json(path, lines=True)") if is_lines else ("JSON", "read_json(path)")
        raise Refusal(f"this is {kind}, not a table; read it with pandas.{call}, save it as Parquet, and convert that")
    if b":" in start and _is_libsvm(start):
        raise Refusal(f"this is LIBSVM, not a table; read it with sklearn.datasets.load_svmlight_file, {_STORE_IT}")


def _is_libsvm(start: bytes) -> bool:
    """Whether a text opens as LIBSVM does. Times of day, as in `1 12:30 13:45`, do not count."""
    lines = [line.partition(b"#")[0].split() for line in start.splitlines()]
    values: list[bytes] = []
    for words in filter(None, lines[:20]):
        words = words[:-1] if len(start) > _START_BYTES // 2 and len(words) > 2 else words  # it may be cut short
        has_target = re.fullmatch(rb"[-+\d.,eE]+", words[0]) is not None
        pairs = [re.fullmatch(rb"(\d+):([-+\d.eE]+)", it) for it in words[has_target:] if not it.startswith(b"qid:")]
        indices = [int(pair[1][:18]) for pair in pairs if pair]
        if len(indices) < len(pairs) or indices != sorted(set(indices)) or not (has_target or values):
            return False
        values += [pair[2] for pair in pairs if pair]
    return not all(re.fullmatch(rb"[0-5]\d(\.\d+)?", value) for value in values)
