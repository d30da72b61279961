"""Writing a matrix back out as CSV."""

from __future__ import annotations

import re
import threading
from collections.abc import Callable, Iterable
from contextlib import closing, suppress
from dataclasses import dataclass

import numpy as np

from mmapmatrix._base import Array, Bytes, DType, Indices, WarningKind, collecting_warnings, counted, listed, warn
from mmapmatrix._convert.writers.writer import Writer
from mmapmatrix._io.archives import ByteStream
from mmapmatrix._io.output import OutputFile
from mmapmatrix._native import kernels
from mmapmatrix._store.metadata import Metadata
from mmapmatrix._store.store import Store
from mmapmatrix._table.categories import MISSING, are_codes, distinct_values, require_codes
from mmapmatrix._table.options import ReadOptions
from mmapmatrix._table.side_columns import NumberColumn, SideColumn, TextColumn

_FORMULA = re.compile(r"[\t\r]|\s*[=+@-].", re.DOTALL)
_NUMBER = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?")
_NEEDS_QUOTES = re.compile(r'[",;\t\r\n]|\A[\s#\ufeff]|\s\Z|\A\Z')
_NO_TEXT = TextColumn.of([])


@dataclass(frozen=True)
class RenderedBatch:
    """Rows as text. `formulas` counts the labels that a spreadsheet would have run, and that were defused."""

    text: Bytes
    rows: int
    formulas: int
    has_labels: bool


class CsvWriter(Writer):
    """The writer of CSV. The first batch decides whether there are labels."""

    suffixes = (".csv",)
    compression_obstacle = "a CSV is written without compression; write .h5 for that"
    resume_obstacle = "a CSV is never resumed; .npy can be"
    writes_header_first = has_room_for_every_digit = True

    _file: OutputFile | None = None

    def start(self, describe: Callable[[], Metadata]) -> None:
        metadata = describe()
        assert metadata.columns is not None
        if not metadata.columns:
            raise ValueError("a CSV has at least one column")
        self.width = len(metadata.columns)
        self._columns = metadata.columns
        self._index_name = metadata.index_name
        self._describe, self._learning = describe, threading.Lock()
        self._fields = {at: list[str]() for at, name in enumerate(self._columns) if name in metadata.categories}
        self._formulas = self._word_formulas = 0
        self._learn(metadata)

    def prepare(self, values: Array, labels: SideColumn | None = None) -> RenderedBatch:
        if values.shape[1] != self.width:
            raise ValueError(f"rows of {values.shape[1]:,} columns do not fit {self.width:,} column names")
        for at, words in self._fields.items():
            if not are_codes(values[:, at], len(words)).all():
                with self._learning:  # the categories may have grown with the rows
                    self._learn(self._describe())
                require_codes(values[:, at], self._columns[at], len(words))
        values, texts, bounds = self._with_own_words(values)
        labels = labels if self.keeps_labels else None
        fields, formulas = (_NO_TEXT, 0) if labels is None else _label_fields(labels)
        ends = None if labels is None else fields.ends
        text = kernels.format_lines(values, fields.text, ends, texts.text, texts.ends, bounds)
        return RenderedBatch(text, len(values), formulas, labels is not None)

    def add(self, prepared: RenderedBatch) -> None:
        file = self._file or self._write_header(prepared.has_labels)
        assert prepared.has_labels == self.has_labels
        file.append(prepared.text)
        self.rows += prepared.rows
        self._formulas += prepared.formulas

    def finish(self, metadata: Metadata) -> None:
        super().finish(metadata)
        if formulas := self._formulas + self._word_formulas:
            warn(
                WarningKind.CSV_READS_BACK_CHANGED,
                f"in {self._out}, an apostrophe was put before {counted(formulas, 'text')} that a "
                "spreadsheet would run as a formula (names, labels or categories starting with = + - or @)",
            )

    def open_result(self) -> Store:

        return open_written_csv(self._out, self._metadata, self.rows, self.dtype, self.has_labels)

    def _complete(self, metadata: Metadata) -> None:
        self._metadata = metadata
        (self._file or self._write_header(False)).sync()

    def _close_files(self) -> None:
        if self._file:
            self._file.close()

    def _write_header(self, has_labels: bool) -> OutputFile:
        self.workspace.clear()
        self.has_labels = has_labels
        self._file = OutputFile(self.workspace.data)
        names = [self._index_name or "", *self._columns] if has_labels else list(self._columns)
        # Quotes tell names that look like numbers from a row.
        is_quoted = any(_NUMBER.fullmatch(name) for name in self._columns)
        fields = [_field(name, is_quoted) for name in names]
        if has_labels and not self._index_name:
            fields[0] = ""  # as pandas marks a column of row labels
        self._formulas += sum(map(_is_formula, names))
        self._file.append(f"{','.join(fields)}\n".encode())
        return self._file

    def _learn(self, metadata: Metadata) -> None:
        for at, fields in self._fields.items():
            fresh = metadata.categories[self._columns[at]][len(fields) :]
            fields += map(_field, fresh)
            self._word_formulas += sum(map(_is_formula, fresh))

    def _with_own_words(self, values: Array) -> tuple[Array, TextColumn, Indices]:
        """The rows, the fields that their codes stand for, and where each column's fields start among those.

        Where a column has more categories than the batch has rows, only those that it uses are listed.
        """
        values = values.copy(order="C") if self._fields else np.ascontiguousarray(values)
        words, counts = list[str](), np.zeros(self.width + 1, np.int64)
        for at, known in self._fields.items():
            if len(known) <= len(values):
                own = known[:]
            else:
                codes, places = distinct_values(values[:, at])
                values[:, at] = np.where(places == MISSING, values[:, at], places)
                own = [known[code] for code in codes.astype(np.int64).tolist()]
            words += own
            counts[at + 1] = len(own)
        return values, TextColumn.of(words), np.cumsum(counts)


def _is_formula(text: str) -> bool:
    return bool(_FORMULA.match(text)) and not _NUMBER.fullmatch(text)


def _field(text: str, is_quoted: bool = False) -> str:
    if _is_formula(text):
        text = f"'{text}"
    return '"' + text.replace('"', '""') + '"' if is_quoted or _NEEDS_QUOTES.search(text) else text


def _fields(texts: list[str]) -> tuple[TextColumn, int]:
    """The texts as fields, and how many were formulas."""
    return TextColumn.of(map(_field, texts)), sum(map(_is_formula, texts))


def _label_fields(labels: SideColumn) -> tuple[TextColumn, int]:
    if isinstance(labels, TextColumn) and _is_plain(labels):
        return labels, 0
    values = labels.values if isinstance(labels, NumberColumn) else labels.take(np.arange(len(labels)))
    if values.dtype.hasobject:
        return _fields(values.tolist())
    if values.dtype.kind == "M":
        padded = np.where(np.isnat(values), b"", values.astype("S"))
        cells = padded.view(np.uint8).reshape(len(values), padded.itemsize)
        return TextColumn(cells[cells != 0], np.cumsum(np.count_nonzero(cells, axis=1))), 0
    return TextColumn.of_integers(values), 0


def _is_plain(labels: TextColumn) -> bool:
    """Whether every label can be written as it is, found without a Python step for each."""
    starts = np.append(0, labels.ends)[:-1]
    if (labels.ends <= starts).any() or np.isin(labels.text, list(b'",;\t\r\n')).any():
        return False
    first, last = labels.text[starts], labels.text[labels.ends - 1]
    is_visible = (first > 32) & (first < 127) & (last > 32) & (last < 127)
    return bool(is_visible.all()) and not np.isin(first, list(b"=+@-#")).any()


# ---- The CSV that a conversion wrote, as a matrix.

_OUR_MISSING = ("", "NaN")
_LONGEST_MISSING = len("#N/A N/A")


def open_written_csv(out: str, metadata: Metadata, rows: int, dtype: DType, has_labels: bool) -> Store:
    """The store of a CSV that we wrote. Nothing is detected, and there is no second pass until its rows are wanted."""
    from mmapmatrix._store.text import open_text_later  # late, like those below, as it brings in all of _text

    names, categories = metadata.columns or (), metadata.categories
    if doubtful := _read_as_missing(word for words in categories.values() for word in words):
        is_hopeless = any(word in _OUR_MISSING for word in doubtful)
        remedy = "a .npy or .h5 keeps them" if is_hopeless else "pass keep_default_na=False, na_values=['', 'NaN']"
        text = f"the categories {listed(doubtful)} will be read from {out} as missing values; {remedy}"
        warn(WarningKind.CSV_READS_BACK_CHANGED, text)
    if not _header_is_detected(out):
        remedy = "read it with header=0, or rename them with columns"
        warn(WarningKind.CSV_READS_BACK_CHANGED, f"the column names in {out} look like a row, so {remedy}")
    options = ReadOptions(
        sep=",",
        header=0,
        index_col=0 if has_labels else None,
        skiprows=(),
        na_values=_OUR_MISSING if doubtful else (),
        keep_default_na=not doubtful,
        decimal=".",
        quotechar='"',
        comment=None,
        categorical=tuple(at for at, name in enumerate(names, has_labels) if name in categories),
    )
    return open_text_later(out, options, dtype, (rows, len(names)))


def _header_is_detected(out: str) -> bool:
    from mmapmatrix._text.detect.sniff import Opening, sniff
    from mmapmatrix._text.stream import TextStream

    # A file that cannot be detected at all is refused, and so never misread.
    with closing(ByteStream(out)) as source, collecting_warnings(), suppress(ValueError):
        return bool(sniff(Opening(TextStream(source)), ReadOptions()).header_line == 1)
    return True


def _read_as_missing(words: Iterable[str]) -> list[str]:
    """The words that the parser would read as missing values."""
    from mmapmatrix._text.layout import Dialect

    dialect = Dialect(",", '"', ".", ReadOptions()).native()
    short = (word for word in words if len(word.strip()) <= _LONGEST_MISSING)
    return sorted({word for word in short if kernels.is_missing_category(word, dialect)})
