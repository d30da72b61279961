"""Deciding how to read a file, once, from a bounded sample of its first lines."""

from contextlib import suppress
from dataclasses import replace

from mmapmatrix._base import Indices, collecting_notices, config, give
from mmapmatrix._table.options import ReadOptions
from mmapmatrix._table.schema import MAX_COLUMNS, Schema
from mmapmatrix._text.detect.dialects import best_reading, refuse_ambiguous_commas
from mmapmatrix._text.detect.doubts import differences, points_in_doubt
from mmapmatrix._text.detect.fields import FieldFinder
from mmapmatrix._text.detect.head import Head, find_head, with_known_header
from mmapmatrix._text.detect.header_rows import with_header_rows
from mmapmatrix._text.detect.opening import MOST_KEPT_LINES, Opening
from mmapmatrix._text.detect.other_formats import refuse_binary, refuse_other_formats
from mmapmatrix._text.detect.sample import Refusal, Sample
from mmapmatrix._text.detect.tables import tables_among_titles
from mmapmatrix._text.faults import Fault, Remedy, line_too_long, parse_error
from mmapmatrix._text.layout import Layout
from mmapmatrix._text.stream import LineTooLong, doubled, line_ends

_SAMPLE_BYTES = 1 << 17


def sniff(
    opening: Opening, options: ReadOptions, like: Schema | None = None, first: Layout | None = None
) -> Layout:
    """Read the head of a stream, give notice of what was in doubt, and leave it at the first row.

    The columns are those of an earlier file `first`, or else of `like`, or else the file's own.
    """
    path = opening.stream.source.name
    try:
        options = opening.skip_as_told(options)
        sample, head = _read_head(opening, options)
        if first:
            head = with_known_header(sample, head, first.header or first.numeric_header)
        refuse_ambiguous_commas(sample, head.first_row)
        finder = FieldFinder(sample, head, len(first.fields.names) if first else None)
        with collecting_notices() as planned:
            plan, fields = finder.match(first) if first else finder.plan(path, like)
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
    )
    notices = [*head.notices, *points_in_doubt(sample, layout, head.first_row)]
    give(
        *(notice.at(path) for notice in notices),
        *planned,
        *(differences(sample, layout, first) if first else ()),
    )
    return layout


def _read_head(opening: Opening, options: ReadOptions) -> tuple[Sample, Head]:
    if options.nrows is None:
        return _read_enough(opening, options)
    nrows, whole = max(options.nrows, 1), None
    text, is_complete = _checked_sample(opening, _SAMPLE_BYTES, options)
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
    size = _SAMPLE_BYTES
    while True:
        text, is_complete = _checked_sample(opening, size, options)
        sample, head = _read(text, options, is_complete)
        rows = _rows(sample, head)
        has_table = sample.numbers[rows].sum() >= 2 or (len(rows) and options.categorical)
        if has_table or is_complete or len(text) >= config.MAX_PREAMBLE_BYTES // 2:
            head.notices += tables_among_titles(sample, head, opening.number(0) - 1)
            return sample, head
        size = min(8 * size, config.MAX_PREAMBLE_BYTES) if size < config.MAX_PREAMBLE_BYTES else doubled(size)


def _read(text: bytes, options: ReadOptions, is_complete: bool) -> tuple[Sample, Head]:
    sample = best_reading(text, options, is_complete)
    if sample.counts.max(initial=0) > MAX_COLUMNS + 1:
        line = int(sample.records["line"][sample.counts.argmax()])
        raise Refusal(f"this line has over {MAX_COLUMNS:,} fields, which is the limit", line)
    head = with_header_rows(sample, find_head(sample))
    if head.header is not None and sample.records["has_stray_quote"][head.header]:
        record = sample.records[head.header]
        remedies = [Remedy("if quotes are plain text", {"quotechar": None})]
        raise Refusal(
            "a quote in the header is not closed", int(record["line"]), int(record["count"]) - 1, remedies
        )
    if not len(sample.content) and head.header is None and not options.names and is_complete:
        raise Refusal(
            "there is no table here: " + ("it has only comments" if sample.filled.any() else "it is empty")
        )
    return sample, head


def _read_within(text: bytes, options: ReadOptions, is_complete: bool, nrows: int) -> tuple[Sample, Head]:
    """Lengthens the sample until it has `nrows` rows, so that what follows them has no say."""
    ends = line_ends(text)
    count = nrows
    for _ in range(MOST_KEPT_LINES):
        if count >= len(ends):
            break
        lacking = 1
        with suppress(Refusal):
            sample, head = _read(text[: ends[count - 1]], options, is_complete=False)
            rows = _rows(sample, head)
            rows = rows[sample.records["has_stray_quote"][rows] == 0]  # one that the cut has left open
            lacking = nrows - len(rows) if sample.numbers[rows].any() or options.categorical else 1
            if lacking <= 0:
                return sample, replace(head, stated_rows=None)
        count += max(lacking, 1)
    sample, head = _read(text, options, is_complete)
    return sample, replace(head, stated_rows=None)


def _cut_after(sample: Sample, head: Head, nrows: int) -> tuple[Sample, Head] | None:
    """None where the table does not open with a row of its own width."""
    rows = _rows(sample, head)[:nrows]
    if not len(rows) or not sample.filled[rows[0]] <= sample.width <= sample.counts[rows[0]]:
        return None
    part = sample.first(int(rows[-1]) + 1)
    vars(part)["width"] = sample.width  # or the titles could outvote the few rows
    return part, replace(head, stated_rows=None)


def _is_misread_in_part(sample: Sample) -> bool:
    """A few lines of vectors, or of a field that goes on below, may look like another table."""
    has_vectors = bool((sample.looks != sample.cells["look"]).any())
    return has_vectors or len(line_ends(sample.text[: sample.records["end"][-1]])) > len(sample.records)


def _rows(sample: Sample, head: Head) -> Indices:
    return sample.content[sample.content >= head.first_row]


def _first_row_at(sample: Sample, head: Head) -> list[int]:
    return list(sample.records["start"][_rows(sample, head)[:1]].tolist())


def _end_of_head(sample: Sample, head: Head) -> int:
    return int(sample.records["end"][head.first_row - 1]) if head.first_row else 0
