"""Deciding how to read a file, once, from a bounded sample of its first lines."""

from __future__ import annotations

import re
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from mmapmatrix._base import (
    Indices,
    WarningKind,
    WarningRecord,
    byte_size,
    cached_property,
    collecting_warnings,
    config,
    emit,
)
from mmapmatrix._io.formats import FormatKind, format_by_start
from mmapmatrix._native import kernels
from mmapmatrix._table.options import INFER, SPACES, ReadOptions
from mmapmatrix._table.schema import MAX_COLUMNS, Schema
from mmapmatrix._text import errors as lookalikes
from mmapmatrix._text.detect.dialects import best_reading, refuse_ambiguous_marks, with_declared_separator
from mmapmatrix._text.detect.fields import FieldFinder, differences
from mmapmatrix._text.detect.header import (
    MOST_TITLES,
    Head,
    find_head,
    is_sentence,
    with_header_rows,
    with_known_header,
)
from mmapmatrix._text.detect.sample import EMPTY, TEXT, Refusal, Sample
from mmapmatrix._text.errors import Fault, Remedy, line_too_long, parse_error
from mmapmatrix._text.layout import Layout
from mmapmatrix._text.parse import Parser
from mmapmatrix._text.stream import LineTooLong, Text, TextBuffer, TextStream, doubled, line_ends


def sniff(
    opening: Opening,
    options: ReadOptions,
    like: Schema | None = None,
    first: Layout | None = None,
    is_dtype_given: bool = False,
) -> Layout:
    """Read the head of a stream, warn of what was in doubt, and leave the stream at the first row.

    The columns are those of an earlier file `first`, or else of `like`, or else the file's own.
    """
    path = opening.stream.source.name
    try:
        options = opening.skip_as_told(options)
        sample, head = _read_head(opening, options)
        if first:
            head = with_known_header(sample, head, first.header or first.numeric_header)
        if not (first and first.hints.has_sure_mark and first.dialect.decimal == sample.dialect.decimal):
            refuse_ambiguous_marks(sample, head.first_row)
        finder = FieldFinder(sample, head, len(first.fields.names) if first else None)
        with collecting_warnings() as planned:
            plan, fields = finder.match(first) if first else finder.plan(path, like, is_dtype_given)
    except Refusal as refusal:
        line = None if refusal.line is None else opening.number(refusal.line)
        raise Fault(parse_error(path, str(refusal), line, refusal.column), refusal.remedies) from None
    except LineTooLong:
        raise line_too_long(path, opening.number(opening.count)) from None

    lines_above = opening.start_rows_at(_end_of_head(sample, head), sample.text)
    header, numeric_header = finder.header_cells
    layout = Layout(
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
    emit(
        *(warning.at(path) for warning in head.warnings),
        *planned,
        *(differences(sample, layout, first) if first else ()),
    )
    return layout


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
    return whole if whole and _first_row_at(*whole) != _first_row_at(*short) else short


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
            head.warnings += tables_among_titles(sample, head, opening.number(0) - 1)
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
                tables.append(Table(_top_of_header(sample, record), is_named=True))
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


def tables_among_titles(sample: Sample, head: Head, first_line: int) -> list[WarningRecord]:
    """A warning if the skipped titles hold a table: names above bare numbers, and not just keys and values."""
    titles = [record for record in head.titles if head.header is None or record < head.header]
    if len(titles) < 3 or sample.notes:
        return []
    text = sample.text[: sample.records["end"][titles[-1]]]
    own = int(sample.records["line"][titles[-1]]) + 1 + first_line
    for sep in dict.fromkeys([sample.dialect.sep, ",", ";", "\t", SPACES]):
        above = Sample(text, replace(sample.dialect, sep=sep, decimal="." if sep == "," else sample.dialect.decimal))
        for table in (it for it in find_tables(above) if it.is_named and it.rows > 1):
            first = {"skiprows": table.line + first_line, "nrows": table.rows}
            if not table.has_words:
                remedies = [Remedy("for table 1", first), Remedy("for table 2", {"skiprows": own})]
                raise Refusal("the file holds 2 tables", own - first_line, remedies=remedies)
            if sep == sample.dialect.sep:
                how = f"for that pass skiprows={first['skiprows']}, nrows={table.rows}, and for this skiprows={own}"
                return [WarningRecord(WarningKind.OTHER_TABLE, f"the lines above the table hold another table; {how}")]
    return []


def _names(sample: Sample, record: int, below: int) -> bool:
    texts = [text for text in sample.strings(sample.cells_of(record)[:64]) if text]
    fits = sample.filled[below] - 1 <= sample.filled[record] <= sample.counts[below]
    return bool(fits and (len(set(texts)) > 1 or sample.looks_of(record)[0] == EMPTY))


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


# ---- Closing lines, which are skipped however far into the file they are.
#
#   Source: a survey      a note: it is no row, it has words, and none of its cells is a number
#   !table_end            so is an end marker, or a ruled line
#   g3,NA                 a row, if a bad one: it has a cell that only a row would have
#   g3,oops,oops          a row too: it fills a table that has labels
#   g                     with no line end, it may be a row that was cut off in its label
#
# A note with a row below it stays an error. Each piece holds back the notes at its end, for the next to judge.

_MOST_LINES = 1000
_LONGEST_LINE = 4096
_NO_ROW = (kernels.Fault.SHORT_ROW, kernels.Fault.LONG_ROW, kernels.Fault.NOT_NUMBER, kernels.Fault.OTHER_LENGTH)
_ONLY_NUMBERS = re.compile(rb"[-+ \t]*\.?\d[-+\d.eE,;| \t]*[\r\n]+")
_NUMBER = re.compile(rb"-?\d+(\.\d+)?[\r\n]+")
_RULE = re.compile(rb"[-=_*+|`~ \t]{3,}[\r\n]+")
_WORDS_OF_NUMBERS = ("nan", "null", "none", "n/a", "infinity", "true", "false")


class Footer:
    def __init__(self, parser: Parser) -> None:
        self._parser, self._layout = parser, parser.layout
        self._quote = (self._layout.dialect.quotechar or "\0").encode()

    @cached_property
    def _numeric(self) -> set[int]:
        return set(np.delete(self._layout.of_columns, self._layout.plan.categorical).tolist())

    def start(self, text: Text, size: int, is_first: bool, is_cut_off: bool) -> int:
        """Where the notes at the end of `text[:size]` begin, or `size`. `is_first` says that no row came before."""
        found, stop, notes = size, size, list[bytes]()
        for _ in range(_MOST_LINES):
            if not stop:
                found = size if is_first else found
                break
            floor = max(stop - _LONGEST_LINE, 0)
            end = stop - 1 - (text[max(stop - 2, 0) : stop] == b"\r\n")
            start = max(text.rfind(b"\n", floor, end), text.rfind(b"\r", floor, end)) + 1
            line = bytes(text[start:stop]) if start or not floor else b""
            if (
                not line
                or self._ends_in_a_number(line)
                or _ONLY_NUMBERS.fullmatch(line)
                or (line.count(self._quote) % 2 and line[:1] not in b"#%")
            ):
                break
            report = self._parser.parse(TextBuffer.of(line)).report
            if report.rows or (report.bad_row and not (report.bad_row.fault in _NO_ROW and self._is_note(line))):
                break
            if report.bad_row:
                found, notes = start, [*notes, line]
            stop = start
        else:
            return size
        if found < size and kernels.whole_records(np.frombuffer(text, np.uint8), found, self._parser.dialect) < found:
            return size  # those lines are the end of a quoted field
        is_doubtful = is_cut_off and len(notes) == 1 and found + len(notes[0]) == size
        return size if is_doubtful and self._may_open_a_row(notes[0]) else found

    def _ends_in_a_number(self, line: bytes) -> bool:
        """Whether a line ends in a number, and so is no note.

        This spares nearly every piece a parse while others wait.
        """
        dialect = self._layout.dialect
        _, separator, last = line.rpartition(b" " if dialect.sep == SPACES else dialect.sep.encode())
        is_unmarked = line[:1].isalnum() or line.startswith(self._quote)
        has_comment = dialect.options.comment not in (None, INFER) and str(dialect.options.comment).encode() in line
        return bool(separator and is_unmarked and not has_comment and _NUMBER.fullmatch(last))

    def _is_note(self, line: bytes) -> bool:
        dialect, width = self._layout.dialect, len(self._layout.fields.names)
        sample = Sample(line, dialect)
        if dialect.options.comment is None and line.startswith((b"#", b"%")):  # such lines were said to be rows
            return False
        is_short = sample.counts[0] < width
        if re.match(rb"[!^][A-Za-z]", line) and (is_short or not sample.numbers[0]):
            return True
        if _RULE.fullmatch(line):  # elsewhere, `---,---` is a row of placeholders
            return bool(is_short and sample.counts[0] == 1) or (b"--" in line and dialect.sep in (SPACES, "|"))
        cells = sample.cells[sample.looks != EMPTY]
        texts = [text.strip() for text in sample.strings(cells)]
        if (cells["look"] != TEXT).any() or b"\0" in line or not any(char.isalpha() for char in "".join(texts)):
            return False
        if any(map(lookalikes.is_meant_as_number, texts)) or not lookalikes.is_word(texts[0]):
            return False
        if any(re.match(r"[-+\[{]*\.?\d", text) and not re.search(r"[^\W\d]{3}", text) for text in texts):
            return False  # such as 4x, or a date
        is_long = len(texts[0].split()) > 2 or any(len(text.split()) > 3 for text in texts)
        is_sentence = is_long or ":" in texts[0] or (dialect.sep == SPACES and len(texts) > 2)
        is_one_word_for_all = len(texts) > 1 and len(set(texts[len(texts) > 2 :])) == 1
        fills_a_row = width <= sample.counts[0] and sample.filled[0] <= width and len(texts) > 1
        has_words = len(self._numeric) < width
        return not (fills_a_row and (is_one_word_for_all or (has_words and not is_sentence)))

    def _may_open_a_row(self, line: bytes) -> bool:
        text = line.decode(errors="replace").strip().lower()
        if 0 in self._numeric:
            return any(word.startswith(text) for word in _WORDS_OF_NUMBERS)
        return not re.match(r"[!^][a-z]|[^,;\t|]*: \w|\(.*\)$", text)
