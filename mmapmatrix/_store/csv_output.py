"""Writing a matrix back out as CSV."""

import os
import re
import threading
from collections.abc import Callable
from dataclasses import dataclass
from itertools import chain
from types import TracebackType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mmapmatrix._messages import counted, notify, quoted
from mmapmatrix._native import kernels
from mmapmatrix._store.labels import ArrayLabels, Labels, TextLabels
from mmapmatrix._store.metadata import Metadata
from mmapmatrix._store.output import OutputFile
from mmapmatrix._store.publish import Workspace
from mmapmatrix._store.writer import Block, no_room_error

CSV_SUFFIX = ".csv"
_FORMULA = re.compile(r"[\t\r]|\s*[=+@-].", re.DOTALL)
_NUMBER = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?")
_NEEDS_QUOTES = re.compile(r'[",;\t\r\n]|\A[\s#\ufeff]|\s\Z|\A\Z')
_NO_TEXT = TextLabels.of([])


@dataclass(frozen=True)
class CsvBlock:
    """Rows as text. `formulas` counts the labels that had to be defused."""

    text: NDArray[np.uint8]
    rows: int
    formulas: int
    has_labels: bool


class CsvWriter:
    """MatrixWriter's interface for a CSV. Nothing appears at `out` before `finish`.

    `describe` comes before any rows; the first block decides whether there are labels. `render` does
    the costly part of `write`, and can run on any thread.
    """

    def __init__(self, out: str, overwrite: bool) -> None:
        if os.path.isdir(out):
            raise IsADirectoryError(f"cannot write {out}: it is a folder")
        self.rows = 0
        self.has_labels = False
        self._out = out
        self._formulas = 0
        self._file: OutputFile | None = None
        self._learning = threading.Lock()
        self.workspace = Workspace(out, overwrite)

    def describe(self, metadata: Metadata, latest: Callable[[], Metadata] | None = None) -> None:
        """Give the names and the categories. Where those grow with the rows, `latest` has them so far."""
        assert metadata.columns is not None
        if not metadata.columns:
            raise ValueError("a CSV has at least one column")
        self.width = len(metadata.columns)
        self._columns = metadata.columns
        self._index_name = metadata.index_name
        self._latest = latest or (lambda: metadata)
        self._fields = {
            at: list[str]() for at, name in enumerate(self._columns) if name in metadata.categories
        }
        self._word_formulas = 0
        self._learn(metadata)

    def render(self, values: NDArray[Any], labels: Labels | None = None) -> CsvBlock:
        if values.shape[1] != self.width:
            raise ValueError(f"rows of {values.shape[1]:,} columns do not fit {self.width:,} column names")
        if self._stray_code(values):
            with self._learning:
                self._learn(self._latest())
            if stray := self._stray_code(values):
                raise ValueError(stray)
        fields, formulas = (_NO_TEXT, 0) if labels is None else _label_fields(labels)
        ends = None if labels is None else fields.ends
        words, bounds = self._words
        text = kernels.format_lines(
            np.ascontiguousarray(values), fields.text, ends, words.text, words.ends, bounds
        )
        return CsvBlock(text, len(values), formulas, labels is not None)

    def write(self, block: Block | CsvBlock) -> None:
        if isinstance(block, Block):
            block = self.render(block.values, block.labels)
        file = self._file or self._start(block.has_labels)
        assert block.has_labels == self.has_labels
        file.append(block.text)
        self.rows += block.rows
        self._formulas += block.formulas

    def finish(self, metadata: Metadata | None = None) -> None:
        """Publish the file. All that a CSV can keep of `metadata` was given to `describe`."""
        file = self._file or self._start(False)
        file.sync()
        file.close()
        self.workspace.publish()
        if formulas := self._formulas + self._word_formulas:
            notify(
                f"in {self._out}, an apostrophe was put before {counted(formulas, 'text')} that a "
                "spreadsheet would run as a formula (names, labels or categories starting with = + - or @)"
            )

    def __enter__(self) -> "CsvWriter":
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        try:
            if self._file:
                self._file.close()
        finally:
            self.workspace.discard()
        if clearer := no_room_error(error, self._out):
            raise clearer from error

    def _start(self, has_labels: bool) -> OutputFile:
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
        bounds = np.cumsum([0, *(len(self._fields.get(at, ())) for at in range(self.width))])
        self._words = TextLabels.of(chain.from_iterable(self._fields.values())), bounds

    def _stray_code(self, values: NDArray[Any]) -> str | None:
        """What to say of the first value that should be a code and is none."""
        bounds = self._words[1]
        for at in self._fields:
            codes, count = values[:, at].astype(np.float64), bounds[at + 1] - bounds[at]
            is_stray = ~np.isnan(codes) & ((codes < 0) | (codes >= count) | (codes != np.floor(codes)))
            if is_stray.any():
                return (
                    f"{values[is_stray.argmax(), at]} in the column {quoted(self._columns[at])} "
                    f"is not one of the codes of its {count:,} categories"
                )
        return None


def _is_formula(text: str) -> bool:
    return bool(_FORMULA.match(text)) and not _NUMBER.fullmatch(text)


def _field(text: str, is_quoted: bool = False) -> str:
    if _is_formula(text):
        text = f"'{text}"
    return '"' + text.replace('"', '""') + '"' if is_quoted or _NEEDS_QUOTES.search(text) else text


def _fields(texts: list[str]) -> tuple[TextLabels, int]:
    """The texts as fields, and how many were formulas."""
    return TextLabels.of(map(_field, texts)), sum(map(_is_formula, texts))


def _label_fields(labels: Labels) -> tuple[TextLabels, int]:
    if isinstance(labels, TextLabels) and _is_plain(labels):
        return labels, 0
    values = labels.values if isinstance(labels, ArrayLabels) else labels.take(np.arange(len(labels)))
    if values.dtype.hasobject:
        return _fields(values.tolist())
    if values.dtype.kind == "M":
        padded = np.where(np.isnat(values), b"", values.astype("S"))
        cells = padded.view(np.uint8).reshape(len(values), padded.itemsize)
        return TextLabels(cells[cells != 0], np.cumsum(np.count_nonzero(cells, axis=1))), 0
    column = np.ascontiguousarray(values).reshape(-1, 1)
    lines = kernels.format_lines(
        column, _NO_TEXT.text, None, _NO_TEXT.text, _NO_TEXT.ends, np.zeros(2, np.int64)
    )
    is_break = lines == ord("\n")
    return TextLabels(lines[~is_break], np.flatnonzero(is_break) - np.arange(len(values))), 0


def _is_plain(labels: TextLabels) -> bool:
    """Whether every label is its own field, found without a Python step for each."""
    starts = np.append(0, labels.ends)[:-1]
    if (labels.ends <= starts).any() or np.isin(labels.text, list(b'",;\t\r\n')).any():
        return False
    first, last = labels.text[starts], labels.text[labels.ends - 1]
    is_visible = (first > 32) & (first < 127) & (last > 32) & (last < 127)
    return bool(is_visible.all()) and not np.isin(first, list(b"=+@-#")).any()
