"""The lines at the start of a stream, less those that `skiprows` skips."""

from dataclasses import dataclass

from mmapmatrix._table.option_checks import INFER
from mmapmatrix._table.options import ReadOptions
from mmapmatrix._text.detect.dialects import with_declared_separator
from mmapmatrix._text.stream import TextStream, doubled, line_ends

MOST_KEPT_LINES = 1000
_LONG_LINES_BYTES = 1 << 21  # up to here the sample grows to have eight lines, and beyond it to have two
_MOST_REMEMBERED_BYTES = 1 << 22
_ONLY_ABOVE = "skiprows can list only lines above the first row; for the last lines use skipfooter"


@dataclass
class Opening:
    stream: TextStream
    count: int = 0
    """The lines of the last sample."""
    is_complete: bool = False
    _text: bytes | None = None
    _declared: bytes = b""
    _kept: bytes = b""
    """From between the skipped lines; the stream is past them."""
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
