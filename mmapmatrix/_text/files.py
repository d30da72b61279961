"""The one loop over the text files of a table. `convert` and `open` both read through it."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import cache, partial
from itertools import accumulate, groupby
from typing import Any

from mmapmatrix._base import DType, cached_property, collecting_warnings, config, emit, listed
from mmapmatrix._io.archives import ByteStream
from mmapmatrix._io.names import as_typed, hive_keys, is_url, without_folders
from mmapmatrix._io.paths import is_file, size_of_file
from mmapmatrix._io.remote import is_concurrent
from mmapmatrix._table.categories import CategoryCoder
from mmapmatrix._table.options import SPACES, ReadOptions
from mmapmatrix._table.pieces import Piece, SerialPieces
from mmapmatrix._table.plan import Plan
from mmapmatrix._table.roles import Draft, Rules
from mmapmatrix._table.schema import Schema
from mmapmatrix._table.survey import Basis, Survey
from mmapmatrix._text.bundles import Bundler
from mmapmatrix._text.detect.advice import Call
from mmapmatrix._text.detect.sniff import Opening, sniff
from mmapmatrix._text.errors import Fault, parse_error
from mmapmatrix._text.footer import Footer
from mmapmatrix._text.layout import Layout
from mmapmatrix._text.parse import Parser
from mmapmatrix._text.pieces import FileReader
from mmapmatrix._text.reading import FileRecord, Reading
from mmapmatrix._text.sampling import Sampler, parser_for, require_columns
from mmapmatrix._text.stream import Cutter, TextStream
from mmapmatrix.errors import ParseError

_LEAST_PIECES = 48
_LEAST_FILES_A_BUNDLE = 4

_LARGEST_PIECE_BYTES = 16 << 20
_SAMPLES, _SAMPLE_BYTES = 8, 8 << 10


class TextFiles:
    """The files of one table. `first` is the layout that decides the columns, which is the first file's with rows.

    `call` is what the user typed, for advice to repeat. A cluster's task is told what was `decided` for the whole
    table, and a second pass gets the `basis` that the first has found.
    """

    def __init__(
        self,
        paths: Sequence[str],
        options: ReadOptions,
        rules: Rules,
        call: Call,
        like: Schema | None = None,
        decided: tuple[Layout, Draft] | None = None,
        basis: Basis | None = None,
    ) -> None:
        self._paths, self.options, self._rules, self._like = paths, options, rules, like
        self._streams: dict[int, TextStream] = {}
        self._call = call
        self._advisers: dict[int, Callable[[Fault], ParseError]] = {}
        self._opened_early: dict[int, Layout] = {}
        self._keys = _varying_keys(paths)
        self._sizes = list(map(size_of_file, paths))
        """None for a URL or a pipe."""
        self._first_number: int | None = None
        try:
            self.first, self.survey = self._settle(decided, basis)
            # By now a function for usecols has been resolved, and the keys of folders have left exclude.
            own = self.first.dialect.options
            self.options = replace(options, usecols=own.usecols, exclude=own.exclude)
            plan = self.survey.plan
            coder = CategoryCoder(plan.columns, plan.categories, self.survey.dtype, False, plan.given)
        except BaseException:
            self.close()
            raise
        self.reading = Reading(coder, self.survey, options.nrows, len(paths), self._streams)

    def _settle(self, decided: tuple[Layout, Draft] | None, basis: Basis | None) -> tuple[Layout, Survey]:
        can_read_again = self.can_be_read_again
        if decided:
            assert basis
            return decided[0], Survey(decided[1], basis, can_read_again)
        number, layout = self._find_first()
        self._first_number = number
        self._refuse_lost_keys(layout)
        sampler = Sampler(self._streams[number], layout, self._rules)
        basis = basis or sampler.guess(self.total, is_only_file=number == len(self._paths) - 1)
        survey = Survey(sampler.draft, basis, can_read_again)
        try:
            require_columns(survey, layout)
        except Fault as fault:
            raise self._advisers[number](fault) from None
        return layout, survey

    def _refuse_lost_keys(self, layout: Layout) -> None:
        """Refuse files that differ in a column which only the names of their folders hold, unless it is not wanted."""
        is_chosen = self._like is not None or self.options.usecols is not None
        lost = [key for key in self._keys if key not in layout.fields.names and key not in self.options.exclude]
        if lost and not is_chosen:
            reason = (
                f"only the names of the folders hold {listed(lost)}, and for files of text those are not read. "
                f"To do without, pass exclude={[*self.options.exclude, *lost]}; to keep them, convert "
                "pyarrow.dataset.dataset(folder, format='csv', partitioning='hive').scanner().to_reader()"
            )
            raise parse_error(layout.path, reason)

    @cached_property
    def total(self) -> int | None:
        """The stored bytes, where they are known without a request for each URL."""
        if len(self._paths) == 1 and self._streams:
            identity = self._streams[0].source.identity
            return identity.size if identity else None
        return None if None in self._sizes else sum(filter(None, self._sizes))

    @property
    def can_be_read_again(self) -> bool:
        return all(map(is_url, self._other_than_files))

    @property
    def _other_than_files(self) -> list[str]:
        return [path for path, size in zip(self._paths, self._sizes, strict=True) if size is None]

    def pieces(self) -> Iterator[Piece | SerialPieces[Piece]]:
        """The pieces of the files, from where `reading` stands."""
        numbers = range(max(len(self.reading.records) - 1, 0), len(self._paths))
        # A pipe may stay silent until those before it have been read.
        may_read_early = all(is_url(path) and is_concurrent(path) for path in self._other_than_files)
        if len(numbers) > 1 and self.options.nrows is None and may_read_early:
            yield from map(SerialPieces, self._series(numbers))
            return
        for number in numbers:
            yield from self._pieces_of(number)
            if self.reading.rows_wanted == 0:
                return

    def close(self) -> None:
        for stream in list(self._streams.values()):
            stream.source.close()

    def _series(self, numbers: range) -> Iterator[Iterator[Piece]]:
        """The pieces of each large file, and of each run of small ones. The runs are the same after a resume."""
        bundler, size = self._bundler(), self._bundle_bytes
        shares = [end // size for end in accumulate(each or 0 for each in self._sizes)]

        def run_of(number: int) -> int | None:
            own = self._sizes[number]
            return None if own is None or own > size // _LEAST_FILES_A_BUNDLE or number in begun else shares[number]

        begun = {*self._opened_early, *range(len(self.reading.records))}
        for run, members in groupby(numbers, run_of):
            if bundler and run is not None:
                yield bundler.pieces(list(members), size)
            else:
                yield from map(self._pieces_of, members)

    @property
    def _bundle_bytes(self) -> int:
        return config().text_piece_bytes

    def _bundler(self) -> Bundler | None:
        number, layout = self._first_number, self.first
        if number is None or self._sizes[number] is None or layout.offset > self._bundle_bytes:
            return None
        if not Bundler.suits(layout):
            return None
        with closing(self._open_bytes(number)) as source:
            source.fill(memoryview(head := bytearray(layout.offset)))
        parser_in = cache(partial(self._parser_for, layout))
        return Bundler(self.reading, layout, bytes(head), parser_in, self._open_bytes, self._pieces_of)

    def _pieces_of(self, number: int) -> Iterator[Piece]:
        layout = self._opened_early.pop(number, None) or self._open(number, self.first)
        stream, records = self._streams[number], self.reading.records
        record = (
            records[number]
            if number < len(records)
            else FileRecord.start(replace(layout, plan=self.survey.plan), stream.source.identity)
        )
        parser_in = cache(partial(self._parser_for, layout))
        parser = parser_in(self.survey.dtype)
        footer, advise = Footer(parser, layout, stream), self._advisers.pop(number)
        cutter = Cutter(parser.dialect, footer.start, layout.offset)
        reopen = partial(self._open_stream, number) if can_be_read_again(self._paths[number]) else None
        yield from self._cut(
            FileReader(
                self.reading, number, stream, parser, record, cutter, advise, parser_in, footer.summaries, reopen
            )
        )

    def _parser_for(self, layout: Layout, dtype: DType) -> Parser:
        return parser_for(layout, self.survey, dtype)

    def _cut(self, file: FileReader) -> Iterator[Piece]:
        source, size = file.stream.source, self._piece_bytes(file)
        # A smaller file gains nothing, and may be one of those that misstate their size, as in /proc.
        is_large = source.identity is not None and source.identity.size > size
        if source.has_ranges and (is_large or self.reading.section):
            return file.range_pieces(size)
        return file.streamed_pieces(size)

    def _piece_bytes(self, file: FileReader) -> int:
        """The size of this file's pieces. Python's work is the same for any size, so a large source gets large ones.

        The size never rests on the machine, so that checksums and statistics come out the same on each.
        """
        layout, least = file.parser.layout, config().text_piece_bytes
        plan, size = layout.plan, min((self.total or 0) // _LEAST_PIECES, config().text_piece_factor * least)
        if size > least:
            row_bytes = (
                len(plan.columns) * self.survey.dtype.itemsize + 24 * len(plan.sides) + 16 * len(plan.categories)
            )
            growth = max(_lines_a_byte(sample, layout) for sample in _samples_of(file.stream)) * row_bytes
            # A thread holds the text, and about three copies of its rows on their way to the disk.
            size = min(size, int(config().text_piece_bytes_a_thread / (1 + 3 * growth)))
        wide = config().text_piece_bytes_a_column * max(len(layout.fields.names), len(plan.columns))
        return min(max(size, least, wide), _LARGEST_PIECE_BYTES)

    def _find_first(self) -> tuple[int, Layout]:
        """The number and layout of the first file with rows, as a header alone does not show the types."""
        for number in range(len(self._paths)):
            with collecting_warnings() as warnings:
                layout = self._opened_early[number] = self._open(number, None)
            if layout.has_rows or number == len(self._paths) - 1:
                break
            if self._streams[number].source.identity:  # a pipe could not be opened again
                self._streams.pop(number).source.close()
                del self._opened_early[number], self._advisers[number]
        emit(*warnings)
        return number, layout

    def _open(self, number: int, first: Layout | None) -> Layout:
        stream = self._streams[number] = self._open_stream(number)
        opening = Opening(stream)
        advise = self._advisers[number] = partial(_advise, opening, self.options, self._rules, self._like, self._call)
        try:
            return sniff(opening, self.options, self._like, first, self._rules.is_dtype_given, self._keys)
        except Fault as fault:
            raise advise(fault) from None

    def _open_stream(self, number: int) -> TextStream:
        return TextStream(self._open_bytes(number), self.options.skipfooter)

    def _open_bytes(self, number: int) -> ByteStream:
        return ByteStream(self._paths[number], self.options.encoding)


def _varying_keys(paths: Sequence[str]) -> list[str]:
    """The keys of Hive's folders, such as `year=2024/`, that tell some of these files from others."""
    pairs = {pair for path in paths if "=" in as_typed(path) for pair in hive_keys(path).items()}
    return sorted(key for key, values in Counter(key for key, _ in pairs).items() if values > 1)


def _samples_of(stream: TextStream) -> Iterator[bytes]:
    """The first rows and, where that is cheap, some from all over the file."""
    source = stream.source
    yield stream.peek(_SAMPLE_BYTES)[0]
    if source.has_ranges and not is_url(source.name) and source.identity and source.identity.size > _SAMPLE_BYTES:
        for number in range(1, _SAMPLES + 1):
            sample = bytearray(_SAMPLE_BYTES)
            source.fill_from((source.identity.size - _SAMPLE_BYTES) * number // _SAMPLES, memoryview(sample))
            yield bytes(sample)


def _lines_a_byte(text: bytes, layout: Layout) -> float:
    lines: float = text.count(b"\n") or text.count(b"\r")
    if lines < 2 and not layout.plan.lengths:  # the lines are longer than the sample, so its cells say more
        cells = len(text.split()) if layout.dialect.sep == SPACES else text.count(layout.dialect.sep.encode())
        lines = cells / len(layout.fields.names)
    return lines / max(len(text), 1)


def can_be_read_again(path: str) -> bool:
    return is_url(path) or is_file(path)


def _advise(
    opening: Opening, options: ReadOptions, rules: Rules, like: Schema | None, call: Call, fault: Fault
) -> ParseError:
    from mmapmatrix._text.detect.advice import Adviser  # late, so that a clean file does not pay for it

    return Adviser(opening, options, rules, like, call).advise(fault)


def advised(fault: Fault, path: str, dtype: DType) -> ParseError:
    """The error with advice, for a bad cell that is found long after its file was opened."""
    assert fault.bad is not None
    options = fault.bad.layout.dialect.options
    with closing(ByteStream(path)) as source, collecting_warnings():
        opening = Opening(TextStream(source, options.skipfooter))
        sniff(opening, options, first=fault.bad.layout)
    return _advise(opening, options, Rules.of(options, dtype, False), None, Call.of_open([path], dtype), fault)


def text_provenance(records: Iterable[FileRecord], options: ReadOptions, plan: Plan) -> dict[str, Any]:
    """What a matrix records of its files. It may be passed on, so it names none of their folders."""
    sources = [
        {"path": without_folders(it.name), "bytes": it.size, **it.decisions, **it.counts.nonzero()} for it in records
    ]
    return {"sources": sources, "options": options.changed(), **plan.provenance()}
