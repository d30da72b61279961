"""The sample of a text file from which its plan is guessed: its first rows, and blocks from all over it."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np

from mmapmatrix._base import DType, Indices, config
from mmapmatrix._io.names import is_url
from mmapmatrix._table.casting import loses_in_print, may_print_short
from mmapmatrix._table.evidence import Evidence, Observed, trait
from mmapmatrix._table.plan import NO_NUMBERS
from mmapmatrix._table.roles import FLOAT32, FLOAT64, Draft, Rules
from mmapmatrix._table.survey import Basis, Survey, guessed
from mmapmatrix._text.errors import Fault, Remedy, parse_error
from mmapmatrix._text.footer import Footer
from mmapmatrix._text.layout import Layout
from mmapmatrix._text.parse import Parser
from mmapmatrix._text.seams import ByteRanges
from mmapmatrix._text.stream import Cutter, LineTooLong, TextBuffer, TextStream

_LEAST_SHARE = 16  # of a file that is not so many times its sample, a second pass costs too little to guard against
_LEAST_REMOTE_SHARE = 256  # and each block is a request
_PACKING = 4  # how many times its size an archive is taken to hold


class Sampler:
    """Looks at a file whose stream stands at its first row, and leaves it there."""

    def __init__(self, stream: TextStream, layout: Layout, rules: Rules, head_bytes: int | None = None) -> None:
        self._stream, self._layout, self._options = stream, layout, layout.dialect.options
        hints, known = layout.hints, Evidence.blank(len(layout.fields.names))
        known.traits[list(hints.bare_places)] = trait.BARE
        is_open = np.zeros(len(known.traits), bool)
        is_open[list(hints.open_places)] = True
        facts = {"open_places": is_open, "has_sure_mark": hints.has_sure_mark}

        self._survey = Survey(Draft.after_head(layout.plan, known, rules, **facts), Basis(known))
        dtype = FLOAT32 if rules.dtype is None else rules.dtype
        self._parser = Parser(layout, dtype, None, self._survey.allowed(layout.plan, dtype), tallies=True)
        self._cutter = Cutter(self._parser.dialect, Footer(self._parser, layout, stream).start, layout.offset)

        text, is_last = stream.peek((head_bytes or hints.head_bytes) + 1)
        head = self._cutter.cut(TextBuffer.of(text + b"\n").buffer, len(text), layout.offset, is_last)
        self._head, self.is_sound = self._observe(head)
        self._head.evidence.add(known)
        if rules.dtype is None and b"e+" not in text:  # as savetxt writes, a short decimal is short only by chance
            self._head.evidence.traits[self._losing_in_print(head)] |= np.uint64(trait.ROUNDED)
        self._bytes, self._has_all_wanted = head.size, self.is_sound and self._head.evidence.rows == self._options.nrows
        self._is_whole_file = self.is_sound and is_last
        self.draft = Draft.after_head(layout.plan, self._head.evidence, rules, **facts)

    def guess(self, total: int | None, is_only_file: bool) -> Basis:
        """The basis of the first plan, for a source of `total` stored bytes."""
        is_whole = self._has_all_wanted or (self._is_whole_file and is_only_file)
        blocks = [] if is_whole else list(self._blocks())
        others = [self._observe(block)[0] for block in blocks]
        rows = None
        if total is not None:
            sampled_rows = sum(each.evidence.rows for each in (self._head, *others))
            size = total * (_PACKING if self._stream.source.archive else 1)
            rows = size * sampled_rows // max(self._bytes + sum(block.size for block in blocks), 1)
        if self._options.nrows is not None:
            rows = min(self._options.nrows, self._options.nrows if rows is None else rows)
        return guessed(self._head, others, rows, is_whole)

    def _observe(self, text: TextBuffer) -> tuple[Observed, bool]:
        """What some records show, and whether they are all good."""
        parsed = self._parser.parse(text, most_rows=self._options.nrows)
        return self._parser.observe(parsed, self._survey)[1], not self._parser.has_error(parsed)

    def _losing_in_print(self, head: TextBuffer) -> Indices:
        plan, rows = self._layout.plan, self._options.nrows
        numbers = np.delete(np.arange(len(plan.columns)), plan.categorical)
        if not may_print_short(self._parser.parse(head, most_rows=rows).values[:, numbers]).any():
            return numbers[:0]
        wide = Parser(self._layout, FLOAT64, None, self._survey.allowed(plan, FLOAT64)).parse(head, most_rows=rows)
        return plan.place_array[numbers[loses_in_print(wide.values[:, numbers])]]

    def _blocks(self) -> Iterator[TextBuffer]:
        """Records from all over the file. There are none where they might be rows that the conversion leaves out."""
        source, count, options = self._stream.source, config().sample_blocks, self._options
        size = max(config().sample_block_bytes, 4 * self._bytes // max(self._head.evidence.rows, 1))
        if not source.has_ranges or not source.identity or options.nrows is not None or options.on_bad_lines == "skip":
            return
        start, end = self._layout.offset + self._bytes, source.identity.size
        count = min(count, (end - start) // (size * (_LEAST_REMOTE_SHARE if is_url(source.name) else _LEAST_SHARE)))
        with suppress(LineTooLong):
            ranges = ByteRanges(source, self._cutter, size, options.skipfooter)
            for number in range(1, count + 1):
                place = start + (end - start - size) * number // count
                if (first := ranges.guess_start(place, bytearray())) is not None:
                    yield ranges.records(first, min(place + size, ranges.end), bytearray())


def require_columns(survey: Survey, layout: Layout) -> None:
    """Refuse a table of which nothing is left for the array, once that is certain."""
    if not survey.plan.columns and not survey.is_surprised:
        plan = layout.plan
        texts = [plan.name_at(place) if plan.is_named else place for place in sorted(plan.families)]
        error = parse_error(layout.path, NO_NUMBERS, layout.lines_above + 1)
        raise Fault(error, [Remedy("to store its texts as codes", {"categorical": texts})])


def parser_for(layout: Layout, survey: Survey, dtype: DType, marks: tuple[int, int, int] | None = None) -> Parser:
    """A file's parser, by the plan of a survey."""
    return Parser(
        replace(layout, plan=survey.plan), dtype, marks, survey.allowed(survey.plan, dtype), survey.needs_tallies
    )
