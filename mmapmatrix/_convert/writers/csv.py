"""Writing a matrix back out as CSV."""

from __future__ import annotations

import re
import threading
from collections.abc import Callable
from dataclasses import dataclass
from itertools import repeat

import numpy as np

from mmapmatrix._base import Array, Bytes, DType, Indices, WarningKind, counted, quoted, warn
from mmapmatrix._convert.writers.writer import Writer
from mmapmatrix._io.output import OutputFile
from mmapmatrix._native import kernels
from mmapmatrix._store.metadata import Metadata
from mmapmatrix._store.store import Store
from mmapmatrix._table.categories import Words, are_codes, require_codes, require_memory_to_export
from mmapmatrix._table.cells import PLAIN, census_of
from mmapmatrix._table.evidence import trait
from mmapmatrix._table.options import ReadOptions
from mmapmatrix._table.schema import Schema
from mmapmatrix._table.side_columns import Sides, TextColumn, concatenated

_BYTES_A_FIELD, _BYTES_A_LETTER = 64, 6  # of a category, while it is quoted


@dataclass(frozen=True)
class RenderedBatch:
    """Rows as text. `formulas` counts the texts that a spreadsheet would have run, and that were defused."""

    text: Bytes
    rows: int
    formulas: int


class CsvWriter(Writer):
    suffixes = (".csv",)
    compression_obstacle = "a CSV is written without compression; write .h5 for that"
    resume_obstacle = "a CSV is never resumed; .npy can be"
    writes_header_first = has_room_for_every_digit = True

    def _begin(self) -> None:
        self._file: OutputFile | None = None
        self._last_lines: Bytes | None = None

    def start(self, describe: Callable[[], Metadata]) -> None:
        metadata = describe()
        assert metadata.columns is not None
        if not metadata.columns:
            raise ValueError("a CSV has at least one column")
        self.width = len(metadata.columns)
        self._columns = metadata.columns
        self._schema = metadata.schema
        self._describe, self._learning = describe, threading.Lock()
        self._fields = {at: TextColumn.of([]) for at in self._schema.categorical}
        self._formulas = self._word_formulas = 0
        self._learn(metadata)

    def prepare(self, values: Array, sides: Sides) -> RenderedBatch:
        if values.shape[1] != self.width:
            raise ValueError(f"rows of {values.shape[1]:,} columns do not fit {self.width:,} column names")
        for at in self._fields:
            if not are_codes(values[:, at], len(self._fields[at])).all():
                with self._learning:  # the categories may have grown with the rows
                    self._learn(self._describe())
                require_codes(values[:, at], self._columns[at], len(self._fields[at]))
        values, texts, bounds = self._with_own_words(values)
        fields, formulas = [], 0
        for side in self._schema.sides:
            column, own = sides[side.key].spelled(), 0
            if side.type.is_text:
                column, own = _fields(column, empty_is_missing=side.key is not None)
            fields.append((np.ascontiguousarray(column.text), np.ascontiguousarray(column.ends), side.position))
            formulas += own
        return RenderedBatch(
            kernels.format_lines(values, fields, texts.text, texts.ends, bounds), len(values), formulas
        )

    def add(self, prepared: RenderedBatch) -> None:
        (self._file or self._write_header()).append(prepared.text)
        self._last_lines = prepared.text if prepared.rows else self._last_lines
        self.rows += prepared.rows
        self._formulas += prepared.formulas

    def finish(self, metadata: Metadata) -> None:
        super().finish(metadata)
        if formulas := self._formulas + self._word_formulas:
            warn(
                WarningKind.CSV_READS_BACK_CHANGED,
                f"in {self._out}, an apostrophe was put before {counted(formulas, 'text')} that a "
                "spreadsheet would run as a formula (names or cells starting with = + - or @); "
                "reading the file with like takes them off again",
            )

    def open_result(self) -> Store:

        return open_written_csv(self._out, self._metadata.schema, self.rows, self.dtype)

    def _complete(self, metadata: Metadata) -> None:
        self._metadata = metadata
        file = self._file or self._write_header()
        if self._last_lines is not None and (self._fields or self._schema.sides):
            line = _last_record(bytes(self._last_lines))
            if (marked := _marked_as_a_row(line)) != line:
                file.write(marked, file.reserve(len(marked) - len(line)) - len(line))
        file.sync()

    def _close_files(self) -> None:
        if self._file:
            self._file.close()

    def _write_header(self) -> OutputFile:
        self.workspace.clear()
        self._file, schema = OutputFile(self.workspace.data), self._schema
        entries = schema.order()
        names = [schema.columns[it] if isinstance(it, int) else it.key or schema.index_name or "" for it in entries]
        # Quotes tell names that look like numbers, amounts or missing values from a row.
        traits = census_of(TextColumn.of(self._columns), PLAIN)[0].traits
        is_quoted = bool(traits & (trait.NUMBER | trait.MISSING_WORD))
        fields, formulas = _fields(TextColumn.of(names), is_quoted)
        cells = fields.values.tolist()
        for at in (at for at, it in enumerate(entries) if not isinstance(it, int) and not names[at]):
            cells[at] = ""  # as pandas marks a column of row labels
        self._formulas += formulas
        self._file.append(f"{','.join(cells)}\n".encode())
        return self._file

    def _learn(self, metadata: Metadata) -> None:
        for at, known in self._fields.items():
            if not (fresh := metadata.categories[self._columns[at]][len(known) :]):
                continue
            if not all(map(str.strip, fresh, repeat(" \t\xa0"))):
                raise ValueError(
                    f"{quoted(self._columns[at])} has an empty category, which a CSV cannot tell from a missing value; "
                    "write .parquet, .npy or .h5, or leave the column out"
                )
            require_memory_to_export([fresh], _BYTES_A_FIELD, _BYTES_A_LETTER, "a CSV")
            spelled, formulas = _fields(Words(fresh, np.arange(len(fresh))).as_column())
            self._fields[at] = _end_to_end([known, spelled])
            self._word_formulas += formulas

    def _with_own_words(self, values: Array) -> tuple[Array, TextColumn, Indices]:
        """The rows, the fields that their codes stand for, and where each column's fields start among those.

        Where a column has more categories than the batch has rows, each row's own field is listed instead.
        """
        values = values.copy(order="C") if self._fields else np.ascontiguousarray(values)
        words, counts = [TextColumn.of([])], np.zeros(self.width + 1, np.int64)
        for at, known in self._fields.items():
            if len(known) > len(values):
                rows = np.flatnonzero(values[:, at] == values[:, at])
                known = known.read(values[rows, at].astype(np.int64))
                values[rows, at] = np.arange(len(rows))
            words.append(known)
            counts[at + 1] = len(known)
        return values, _end_to_end(words), np.cumsum(counts)


def _end_to_end(parts: list[TextColumn]) -> TextColumn:
    whole = concatenated(parts)
    assert isinstance(whole, TextColumn)
    return whole


def _fields(texts: TextColumn, is_quoted: bool = False, empty_is_missing: bool = False) -> tuple[TextColumn, int]:
    """The texts as fields, and how many were formulas."""
    fields, formulas = kernels.format_fields(texts.text, texts.ends, is_quoted, empty_is_missing)
    return TextColumn.of_texts(fields), formulas


def _last_record(lines: bytes) -> bytes:
    """The last record of some that we wrote, in which a line end is inside quotes if an odd number of them follow."""
    start, quotes = len(lines), 0
    while start == len(lines) or quotes % 2:
        stop, start = start, lines.rfind(b"\n", 0, start - 1) + 1
        quotes += lines.count(b'"', start, stop)
    return lines[start:]


def _marked_as_a_row(record: bytes) -> bytes:
    """A last record with quotes round a label such as Total, so that it is not read back as a summary."""
    from mmapmatrix._text.totals import is_summary_label  # late, as it brings in much of _text

    def marked(field: re.Match[bytes]) -> bytes:
        return b'"%s"' % field[0] if is_summary_label(field[0].decode()) else field[0]

    return re.sub(rb'(?:"[^"]*")+|(?<![^,])[^-\d,\n"][^,\n]*', marked, record)


# ---- The CSV that a conversion wrote, as a matrix.


def open_written_csv(out: str, schema: Schema, rows: int, dtype: DType) -> Store:
    """The store of a CSV that we wrote. Nothing is detected, and there is no second pass until its rows are wanted."""
    from mmapmatrix._store.text import open_text_later  # late, as it brings in all of _text

    sides = {at: entry for at, entry in enumerate(schema.order()) if not isinstance(entry, int)}
    options = ReadOptions(
        sep=",",
        header=0,
        index_col=next((at for at, side in sides.items() if side.key is None), None),
        skiprows=(),
        decimal=".",
        quotechar='"',
        comment=None,
        skipfooter=0,
    )
    return open_text_later(out, options, schema, dtype, (rows, len(schema.columns)))
