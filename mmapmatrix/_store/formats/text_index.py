"""The one pass over text files that are opened without being converted."""

import os
import stat
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass

from mmapmatrix._base import DType, cached_property, config, machine, merging_notices, progress_bar
from mmapmatrix._io.archives import ByteStream
from mmapmatrix._io.files import FileIdentity
from mmapmatrix._pickles import Portable
from mmapmatrix._store.formats.text_chunks import Chunks, chunk_spacing, chunks_of
from mmapmatrix._table.casting import RoundingNotice
from mmapmatrix._table.categories import CategoryCoder
from mmapmatrix._table.labels import NARROW_KINDS, SpelledLabels
from mmapmatrix._table.options import ReadOptions
from mmapmatrix._table.splits import Split, read_splits
from mmapmatrix._text.counts import Counts
from mmapmatrix._text.detect.calls import Call
from mmapmatrix._text.files import TextFiles
from mmapmatrix._text.layout import Layout
from mmapmatrix._text.parse import Parser
from mmapmatrix._text.reader import FileReader, TextBatch
from mmapmatrix.errors import FormatError, ParseError

_QUIET_BYTES = 1 << 30  # less is indexed before anyone could read a progress bar


@dataclass(frozen=True, eq=False)
class Findings(Portable):
    """What holds for all the files that were opened together."""

    dtype: DType
    columns: tuple[str, ...]
    categories: Mapping[str, tuple[str, ...]]
    has_labels: bool
    narrow_kind: int | None
    """Which of NARROW_KINDS holds every label."""
    rounding: RoundingNotice

    @cached_property
    def coder(self) -> CategoryCoder:
        return CategoryCoder(self.columns, self.categories, self.dtype, is_fixed=True)


@dataclass(frozen=True, eq=False)
class IndexedFile(Portable):
    identity: FileIdentity
    layout: Layout
    chunks: Chunks
    counts: Counts


def index_files(
    paths: Sequence[str], options: ReadOptions, dtype: DType
) -> tuple[list[IndexedFile], Findings]:
    """Find the rows that `convert` would write, and give its notices.

    Numbers are parsed only where the rows, labels or categories depend on that. Otherwise a cell that
    is no number is found when it is read.
    """
    if options.encoding != "utf-8":
        raise ValueError(f"only UTF-8 can be read in place; convert text in {options.encoding} first")
    with merging_notices():
        with closing(_Indexer(paths, options, dtype)) as indexer:
            plan = indexer.first.plan
            if options.on_bad_lines == "skip" or plan.has_labels or plan.categories or plan.lengths:
                return indexer.run()
            indexer.reading.count_only = True
            # A bad cell may come before this fault, and the first is the one to name.
            with suppress(ParseError):
                return indexer.run()
        with closing(_Indexer(paths, options, dtype)) as indexer:
            return indexer.run()


class _Indexer(TextFiles):
    def __init__(self, paths: Sequence[str], options: ReadOptions, dtype: DType) -> None:
        self._layouts: dict[int, Layout] = {}
        super().__init__(paths, options, dtype, Call.of_open(paths, dtype))

    def run(self) -> tuple[list[IndexedFile], Findings]:
        total = self.total or 0
        threads = min(machine.usable_cores(), total // config.INDEX_SPLIT_BYTES + 1)
        chunks: dict[str, list[Chunks]] = {path: [] for path in self._paths}
        narrow_kinds, has_label_text = frozenset(range(len(NARROW_KINDS))), False
        results = read_splits(self.splits(), _examine, threads)
        bar = progress_bar(None if total > _QUIET_BYTES else False, "indexing", total)
        with closing(results), bar as show:
            for batch, (found, kinds) in results:
                chunks[batch.path] += found
                narrow_kinds &= narrow_kinds if kinds is None else kinds
                has_label_text |= kinds is not None and len(batch.labels.text) > 0
                show(batch.done)
        files = []
        for number, record in enumerate(self.reading.records):
            layout = self._layouts[number]
            joined = Chunks.joined(chunks[record.name], layout.offset, layout.lines_above, record.counts.rows)
            files.append(IndexedFile(FileIdentity(*record.identity or ()), layout, joined, record.counts))
        categories, narrow_kind = self.reading.coder.categories(), min(narrow_kinds, default=None)
        columns, rounding = self.first.plan.columns, self.reading.rounding
        return files, Findings(self._dtype, columns, categories, has_label_text, narrow_kind, rounding)

    def _parser_for(self, layout: Layout) -> Parser:
        return Parser(layout, self._dtype, chunk_spacing())

    def _cut(self, file: FileReader) -> Iterator[Split]:
        """Chunks end where splits do, and the order of an epoch rests on them. So these cuts never change."""
        return file.streamed_splits(config.INDEX_SPLIT_BYTES)

    def _open(self, number: int, first: Layout | None) -> Layout:
        try:
            self._layouts[number] = super()._open(number, first)
        except ParseError as error:
            if "not UTF-8" in str(error):
                error.args = (f"{error}. Only convert takes an encoding; open reads UTF-8 alone",)
            raise
        return self._layouts[number]

    def _open_bytes(self, path: str) -> ByteStream:
        if not stat.S_ISREG(os.stat(path).st_mode):
            raise FormatError(
                f"{path} is not a regular file, so its rows cannot be read again; convert it first"
            )
        stream = ByteStream(path)
        if stream.archive:
            stream.close()
            raise FormatError(
                f"{path} is compressed with {stream.archive}, so its rows cannot be read in place; convert it first"
            )
        return stream


def _examine(batch: TextBatch) -> tuple[list[Chunks], frozenset[int] | None]:
    """A batch's chunks, and which narrow kinds hold its labels."""
    kinds = batch.labels.narrow_kinds() if isinstance(batch.labels, SpelledLabels) else None
    return [chunks_of(batch.parsed)] if batch.parsed else [], kinds
