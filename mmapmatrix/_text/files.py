"""The one loop over the text files of a table. `convert` and `open` both read through it."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import Any

from mmapmatrix._base import DType, collecting_notices, give
from mmapmatrix._io.archives import ByteStream
from mmapmatrix._io.paths import is_file
from mmapmatrix._table.casting import RoundingNotice
from mmapmatrix._table.categories import CategoryCoder
from mmapmatrix._table.options import ReadOptions
from mmapmatrix._table.planner import Plan
from mmapmatrix._table.schema import Schema
from mmapmatrix._table.splits import Split
from mmapmatrix._text.detect.calls import Call
from mmapmatrix._text.detect.footer import Footer
from mmapmatrix._text.detect.opening import Opening
from mmapmatrix._text.detect.sniff import sniff
from mmapmatrix._text.faults import Fault
from mmapmatrix._text.layout import Layout
from mmapmatrix._text.parse import Parser
from mmapmatrix._text.reader import FileReader, FileRecord, Reading
from mmapmatrix._text.stream import FooterFinder, TextStream
from mmapmatrix.errors import ParseError


class TextFiles:
    """`first` is the layout of the file that decides the columns: by default, the first that has rows.

    `call` is what the user typed, for advice to repeat.
    """

    def __init__(
        self,
        paths: Sequence[str],
        options: ReadOptions,
        dtype: DType,
        call: Call,
        like: Schema | None = None,
        first: Layout | None = None,
    ) -> None:
        self._paths, self.options, self._dtype, self._like = paths, options, dtype, like
        self._streams: dict[int, TextStream] = {}
        self._call = call
        self._advisers: dict[int, Callable[[Fault], ParseError]] = {}
        self._opened_early: dict[int, Layout] = {}
        try:
            self.first = first or self._find_first()
            self.options = replace(options, usecols=self.first.dialect.options.usecols)  # no function now
            plan = self.first.plan
            coder = CategoryCoder(plan.columns, plan.categories, dtype, plan.is_fixed, plan.given)
        except BaseException:
            self.close()
            raise
        self.reading = Reading(coder, RoundingNotice(dtype), options.nrows, len(paths), self._streams)

    @property
    def total(self) -> int | None:
        """The stored bytes, where they are known without a request for each URL."""
        if len(self._paths) == 1 and self._streams:
            identity = self._streams[0].source.identity
            return identity.size if identity else None
        return sum(map(os.path.getsize, self._paths)) if all(map(is_file, self._paths)) else None

    def splits(self, split_bytes: int, marks: tuple[int, int, int] | None = None) -> Iterator[Split]:
        """From where `reading` stands. `marks` is for the Parser."""
        records = self.reading.records
        for number in range(max(len(records) - 1, 0), len(self._paths)):
            layout = self._opened_early.pop(number, None) or self._open(number, self.first)
            stream = self._streams[number]
            is_resumed = number < len(records)
            record = records[number] if is_resumed else FileRecord.start(layout, stream.source.identity)
            stream.advance(record.offset - stream.offset)
            parser = Parser(layout, self._dtype, marks)
            footer, advise = _footer_finder(parser, stream), self._advisers.pop(number)
            yield from FileReader(self.reading, number, stream, parser, record, footer, advise).splits(
                split_bytes
            )
            if self.reading.rows_wanted == 0:
                return

    def close(self) -> None:
        for stream in list(self._streams.values()):
            stream.source.close()

    def _find_first(self) -> Layout:
        """A header alone does not show which columns are text."""
        for number in range(len(self._paths)):
            with collecting_notices() as notices:
                layout = self._opened_early[number] = self._open(number, None)
            if layout.has_rows or number == len(self._paths) - 1:
                break
            if self._streams[number].source.identity:  # a pipe could not be opened again
                self._streams.pop(number).source.close()
                del self._opened_early[number], self._advisers[number]
        give(*notices)
        return layout

    def _open(self, number: int, first: Layout | None) -> Layout:
        stream = self._streams[number] = TextStream(
            self._open_bytes(self._paths[number]), self.options.skipfooter
        )
        opening = Opening(stream)
        advise = self._advisers[number] = partial(
            _advise, opening, self.options, self._dtype, self._like, self._call
        )
        try:
            return sniff(opening, self.options, self._like, first)
        except Fault as fault:
            raise advise(fault) from None

    def _open_bytes(self, path: str) -> ByteStream:
        return ByteStream(path, self.options.encoding)


def _footer_finder(parser: Parser, stream: TextStream) -> FooterFinder:
    footer = Footer(parser)
    return lambda text, size, is_cut_off: footer.start(
        text, size, stream.offset == parser.layout.offset, is_cut_off
    )


def _advise(
    opening: Opening, options: ReadOptions, dtype: DType, like: Schema | None, call: Call, fault: Fault
) -> ParseError:
    from mmapmatrix._text.detect.advice import Adviser  # late, so that a clean file does not pay for it

    return Adviser(opening, options, dtype, like, call).advise(fault)


def advised(fault: Fault, path: str, dtype: DType) -> ParseError:
    """For a bad cell that is found long after its file was opened."""
    assert fault.bad is not None
    options = fault.bad.layout.dialect.options
    with closing(ByteStream(path)) as source, collecting_notices():
        opening = Opening(TextStream(source, options.skipfooter))
        sniff(opening, options, first=fault.bad.layout)
    return _advise(opening, options, dtype, None, Call.of_open([path], dtype), fault)


def text_provenance(records: Iterable[FileRecord], options: ReadOptions, plan: Plan) -> dict[str, Any]:
    sources = [{"path": it.name, "bytes": it.size, **it.decisions, **it.counts.nonzero()} for it in records]
    return {"sources": sources, "options": options.changed(), "left_out": plan.left_out}
