"""Deciding how to read a file, once, from a bounded sample of its first lines."""

from dataclasses import dataclass, replace

from mmapmatrix._base import Indices, collecting_notices, give, tuning
from mmapmatrix._io.formats import Role, format_by_start
from mmapmatrix._table.option_checks import INFER
from mmapmatrix._table.options import ReadOptions
from mmapmatrix._table.schema import MAX_COLUMNS, Schema
from mmapmatrix._text.detect.dialects import best_reading, refuse_ambiguous_commas, with_declared_separator
from mmapmatrix._text.detect.fields import FieldFinder
from mmapmatrix._text.detect.head import Head, find_head
from mmapmatrix._text.detect.sample import Refusal, Sample
from mmapmatrix._text.faults import line_too_long, parse_error
from mmapmatrix._text.layout import Layout
from mmapmatrix._text.stream import LineTooLong, TextStream, doubled, line_ends

_SAMPLE_BYTES = 1 << 17
_LONG_LINES_BYTES = 1 << 21  # up to here the sample grows to have eight lines, and beyond it to have two
_MOST_KEPT_LINES = 1000


def sniff(
    stream: TextStream, options: ReadOptions, like: Schema | None = None, first: Layout | None = None
) -> Layout:
    """Read the head of `stream`, give notice of what was in doubt, and leave it at the first row.

    The columns are those of an earlier file `first`, or else of `like`, or else the file's own.
    """
    path = stream.source.name
    lines = _Lines(stream)
    try:
        options = lines.skip_as_told(options)
        sample, head = _read_head(lines, options)
        refuse_ambiguous_commas(sample, head.first_row)
        finder = FieldFinder(sample, head, len(first.fields.names) if first else None)
        with collecting_notices() as planned:
            plan, fields = finder.match(first) if first else finder.plan(path, like)
    except Refusal as refusal:
        line = None if refusal.line is None else lines.number(refusal.line)
        raise parse_error(path, str(refusal), line, refusal.column) from None
    except LineTooLong:
        raise line_too_long(path, lines.number(lines.count)) from None

    start = int(sample.records["end"][head.first_row - 1]) if head.first_row else 0
    lines_above = lines.start_rows_at(start, sample.text)
    give(*(notice.at(path) for notice in head.notices), *planned)
    return Layout(
        path=path,
        dialect=sample.dialect,
        plan=plan,
        fields=fields,
        header=tuple(finder.header_cells),
        header_line=None if head.header is None else lines.number(int(sample.records["line"][head.header])),
        offset=stream.offset,
        lines_above=lines_above,
        titles=len(head.titles),
        comments_above=int(sample.records["is_comment"][: head.first_row].sum()),
        stated_rows=head.stated_rows and (head.stated_rows[0], lines.number(head.stated_rows[1])),
        has_rows=finder.has_rows,
    )


@dataclass
class _Lines:
    """The lines at the start of a stream, less those that are skipped."""

    stream: TextStream
    count: int = 0
    """In the last sample."""
    _kept: bytes = b""
    """From between the skipped lines; the stream is past them."""
    _kept_numbers: tuple[int, ...] = ()
    _passed: int = 0

    def skip_as_told(self, options: ReadOptions) -> ReadOptions:
        length, options = with_declared_separator(self.stream.peek(64)[0], options)
        self.stream.advance(length)
        self._passed = int(length > 0)
        for start, stop in () if options.skiprows == INFER else options.skiprows:
            if start - self._passed + len(self._kept_numbers) > _MOST_KEPT_LINES:
                raise ValueError(_ONLY_ABOVE)
            self._kept += self.stream.take_lines(max(start - self._passed, 0), keep=True)
            self._kept_numbers += tuple(range(self._passed + 1, start + 1))
            self.stream.take_lines(stop - max(start, self._passed), keep=False)
            self._passed = stop
        return options

    def sample(self, size: int) -> tuple[bytes, bool]:
        """At least `size` bytes' worth of whole lines, and whether that is all."""
        while True:
            text, is_complete = self.stream.peek(size)
            text = self._kept + text
            self.count = max(text.count(b"\n"), text.count(b"\r") if b"\r" in text else 0)
            is_enough = self.count >= (8 if size < _LONG_LINES_BYTES else 2 if size < 1 << 26 else 1)
            if is_complete or is_enough:
                return text, is_complete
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


_ONLY_ABOVE = "skiprows can list only lines above the first row; for others use on_bad_lines='skip'"


def _read_head(lines: _Lines, options: ReadOptions) -> tuple[Sample, Head]:
    size = _SAMPLE_BYTES
    while True:
        text, is_complete = lines.sample(size)
        _refuse_binary(text)
        if options.nrows is not None:
            return _read_head_within(text, options, is_complete, max(options.nrows, 1))
        sample, head = _read(text, options, is_complete)
        rows = sample.content[sample.content >= head.first_row]
        has_table = sample.numbers[rows].sum() >= 2 or (len(rows) and options.categorical)
        if has_table or is_complete or len(text) >= tuning.MAX_PREAMBLE_BYTES // 2:
            return sample, head
        size = min(8 * size, tuning.MAX_PREAMBLE_BYTES) if size < tuning.MAX_PREAMBLE_BYTES else doubled(size)


def _read(text: bytes, options: ReadOptions, is_complete: bool) -> tuple[Sample, Head]:
    sample = best_reading(text, options, is_complete)
    if sample.counts.max(initial=0) > MAX_COLUMNS + 1:
        line = int(sample.records["line"][sample.counts.argmax()])
        raise Refusal(f"this line has over {MAX_COLUMNS:,} fields, which is the limit", line)
    head = find_head(sample)
    if head.header is not None and sample.records["has_stray_quote"][head.header]:
        record = sample.records[head.header]
        reason = (
            "a quote in the header is not closed; close it, or pass quotechar=None if quotes are plain text"
        )
        raise Refusal(reason, int(record["line"]), int(record["count"]) - 1)
    if not len(sample.content) and head.header is None and not options.names and is_complete:
        raise Refusal(
            "there is no table here: " + ("it has only comments" if sample.filled.any() else "it is empty")
        )
    return sample, head


def _read_head_within(
    text: bytes, options: ReadOptions, is_complete: bool, nrows: int
) -> tuple[Sample, Head]:
    """Lengthens the sample until it has `nrows` rows, so that what follows them has no say."""
    ends = line_ends(text)
    count = nrows
    for _ in range(_MOST_KEPT_LINES):
        if count >= len(ends):
            break
        lacking = 1
        try:
            sample, head = _read(text[: ends[count - 1]], options, is_complete=False)
        except Refusal:
            pass
        else:
            rows = sample.content[sample.content >= head.first_row]
            lacking = nrows - len(rows) if sample.numbers[rows].any() or options.categorical else 1
            if lacking <= 0 and not _is_title(sample, rows, text, options):
                return sample, replace(head, stated_rows=None)
        count += max(lacking, 1)
    sample, head = _read(text, options, is_complete)
    return sample, replace(head, stated_rows=None)


def _is_title(sample: Sample, rows: Indices, text: bytes, options: ReadOptions) -> bool:
    """Whether the few rows found are titles with numbers in them, as the lines below them show."""
    if len(rows) > 8 or not sample.texts[rows].all() or rows[0] != sample.content[0]:
        return False
    try:
        whole, head = _read(text, options, is_complete=False)
    except Refusal:
        return False
    return bool(head.first_row) and bool(
        whole.records["end"][head.first_row - 1] > sample.records["start"][rows[0]]
    )


def _refuse_binary(text: bytes) -> None:
    if found := format_by_start(text, *Role):
        readable = "a binary matrix or archive; unpack it, and give it as a file"
        kind = found.name if found.role is Role.UNREADABLE else readable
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
