"""Advice is tried before it is given: an error names only options with which the sample reads as a table.

For a bad row past the sample, the trial is on the sample and on the lines from that row on.
"""

import copy
import io
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, cast

import numpy as np

from mmapmatrix._base import DType, collecting_notices, printable
from mmapmatrix._io.archives import ByteStream
from mmapmatrix._native import kernels
from mmapmatrix._table.options import ReadOptions
from mmapmatrix._table.schema import Schema
from mmapmatrix._text.detect.calls import Call, as_passed, spelled
from mmapmatrix._text.detect.footer import Footer
from mmapmatrix._text.detect.opening import Opening
from mmapmatrix._text.detect.remedies import SKIP, other_separators, remedies_for
from mmapmatrix._text.detect.sample import Sample
from mmapmatrix._text.detect.sniff import sniff
from mmapmatrix._text.detect.tables import Table, find_tables
from mmapmatrix._text.faults import Fault, Remedy
from mmapmatrix._text.parse import Parser
from mmapmatrix._text.stream import TextBuffer, TextStream, line_ends
from mmapmatrix.errors import ParseError

_LINES_FROM_A_LATE_ROW = 32
_MOST_TRIED_BYTES = 1 << 23
_MOST_TRIALS = 60
_MOST_STEPS = 4
_MOST_TABLES = 4


@dataclass(frozen=True)
class Adviser:
    opening: Opening
    options: ReadOptions
    dtype: DType
    like: Schema | None
    call: Call

    def advise(self, fault: Fault) -> ParseError:
        message, remedies = str(fault), list[Remedy]()
        if (text := self.opening.as_file()) is not None:
            trials = _Trials(self, text, fault)
            remedies = trials.working()
            message += f"; the file holds {trials.table_count} tables" if trials.table_count else ""
        elif fault.bad or fault.remedies:
            message += ". The first lines are too long to try options on"
            untried = fault.remedies or remedies_for(fault.bad, fault.line or 1, self.dtype)  # type: ignore[arg-type]
            remedies = [remedy for remedy in untried if remedy is not SKIP]
        if remedies:
            advice = printable("; ".join(f"{when}, pass {spelled(options)}" for when, options in remedies))
            message += f". {advice[0].upper()}{advice[1:]}"
        elif fault.bad or fault.remedies:
            message += ". No option that was tried gives a table, so the file has to be mended"
        error = ParseError(message, fault.path, fault.line, fault.column)
        if remedies:
            self.call.note_on(error, fault.path or "", self.options, remedies[0].options)
        return error


class _Read(NamedTuple):
    rows: int
    skipped: int


class _Memory(io.BytesIO):
    """As much of a ByteStream as a TextStream uses."""

    name = "the sample"
    fill = io.BytesIO.readinto

    def skip(self, count: int) -> None:
        self.seek(count, io.SEEK_CUR)


class _Trials:
    def __init__(self, adviser: Adviser, text: bytes, fault: Fault) -> None:
        self._adviser, self._fault = adviser, fault
        self._text, self._is_complete = text, adviser.opening.is_complete
        self._passed = as_passed(replace(adviser.options, skipfooter=0))  # the text is without those lines
        self.table_count, self._has_tables = 0, False
        self._late_lines = self._hidden_lines = self._hidden_rows = 0
        if fault.bad and not self._is_complete:
            self._text = _whole_records(text, fault.bad.layout.dialect.native())
            self._joint = len(line_ends(self._text))
            if (fault.line or 0) > self._joint:
                ends = line_ends(fault.bad.text)[:_LINES_FROM_A_LATE_ROW]
                self._late_lines, self._hidden_lines = len(ends), (fault.line or 0) - 1 - self._joint
                self._text += fault.bad.text[: ends.max(initial=0)]
                self._is_complete = fault.bad.is_last and ends.max(initial=0) == len(fault.bad.text)
        self._left = max(min(_MOST_TRIALS, _MOST_TRIED_BYTES // (len(self._text) + 1)), 8)

    def working(self) -> list[Remedy]:
        fault = self._fault
        if not fault.bad and not fault.remedies:
            return []
        again = self._read({})
        if not isinstance(again, Fault):
            return []
        if again.bad and fault.bad:
            self._hidden_rows = fault.bad.rows_above - again.bad.rows_above
            tables = find_tables(Sample(self._text, again.bad.layout.dialect, self._is_complete))
            self._has_tables = len(tables) > 1
            start = {"skiprows": tables[0].line} if self._has_tables else {}
            if start and isinstance(self._read(start), _Read):  # the others were repeats of its header
                return [Remedy("to start at the header", start)]
            if self._has_tables and (found := list(self._choices(tables))):
                self.table_count = len(tables) if len(found) > 1 else 0
                return (
                    found
                    if len(found) > 1
                    else [Remedy("for the one table that can be read", found[0].options)]
                )
        return list(self._tried(self._remedies(again)))

    def _choices(self, tables: list[Table]) -> Iterator[Remedy]:
        """Each of the first few tables is read alone, to count its rows. The last may go on past the sample."""
        starts = [0, *line_ends(self._text).tolist()]
        for number, table in enumerate(tables[:_MOST_TABLES], 1):
            alone = copy.copy(self)
            if number < len(tables):
                alone._text, alone._is_complete = self._text[: starts[tables[number].line]], True
            alone._passed = {name: value for name, value in self._passed.items() if name != "nrows"}
            start = {"skiprows": table.line}
            options = alone._completed(start, alone._read(start), _MOST_STEPS)
            if options is not None and isinstance(read := alone._read(options), _Read):
                if alone._is_complete:
                    options.pop("skipfooter", None)
                    options["nrows"] = read.rows
                if isinstance(self._read(options), _Read):
                    yield Remedy(f"for table {number}", self._for_the_file(options))

    def _tried(self, remedies: list[Remedy]) -> Iterator[Remedy]:
        """Until one works, each is completed with what the next faults ask for."""
        outcomes = [(remedy, self._read(remedy.options)) for remedy in remedies]
        seen: list[Any] = []
        for (when, options), outcome in outcomes:
            whole = self._completed(options, outcome, 0 if seen else _MOST_STEPS)
            if whole is not None and when not in seen and whole not in seen:
                seen += [when, whole]
                yield Remedy(when, self._for_the_file(whole))

    def _completed(
        self, options: dict[str, Any], outcome: _Read | Fault | None, steps: int
    ) -> dict[str, Any] | None:
        if isinstance(outcome, _Read):
            return options if self._is_sound(options, outcome) else None
        is_all_left_out = outcome is not None and not outcome.bad and "exclude" in options
        for _, more in self._remedies(outcome) if outcome and steps and not is_all_left_out else ():
            merged = options | more
            undoes = any(
                not isinstance(more[name], list | dict) for name in options.keys() & more.keys() - {"dtype"}
            )
            if merged != options and not undoes and self._left > 0:
                further = self._read(merged)
                has_moved_on = not isinstance(further, Fault) or str(further) != str(outcome)
                if has_moved_on and (whole := self._completed(merged, further, steps - 1)) is not None:
                    return whole
        return None

    def _remedies(self, fault: Fault) -> list[Remedy]:
        if fault.bad:
            return list(remedies_for(fault.bad, fault.line or 1, self._adviser.dtype))
        has_no_numbers = any("categorical" in remedy.options for remedy in fault.remedies)
        return [*(other_separators(self._text) if has_no_numbers else ()), *fault.remedies]

    def _is_sound(self, options: dict[str, Any], read: _Read) -> bool:
        """Whether the table is more than what is left over."""
        if "on_bad_lines" in options:
            drops_the_rest = (
                self._late_lines > 3 and 2 * read.skipped > self._late_lines and not self._is_complete
            )
            return 0 < read.skipped <= read.rows and not drops_the_rest and not self._has_tables
        if "skipfooter" in options:  # it must not take good rows with it
            rest = self._read(
                {name: it for name, it in options.items() if name != "skipfooter"} | SKIP.options
            )
            return isinstance(rest, _Read) and rest.rows == read.rows >= rest.skipped
        return read.rows > 0

    def _for_the_file(self, options: dict[str, Any]) -> dict[str, Any]:
        """With the lines that the trial left out counted in."""
        options = dict(options)
        if "skipfooter" in options:
            options["skipfooter"] += self._adviser.options.skipfooter
        if self._late_lines and isinstance(start := options.get("skiprows"), int):
            if start >= self._joint:
                options["skiprows"] += self._hidden_lines
            elif "nrows" in options:
                options["nrows"] += self._hidden_rows
        return options

    def _read(self, changes: dict[str, Any]) -> _Read | Fault | None:
        """None where the options are refused outright."""
        self._left -= 1
        given = self._passed | changes
        dtype = np.dtype(given.pop("dtype", self._adviser.dtype))
        try:
            with collecting_notices():
                options = ReadOptions.of(given)
                stream = TextStream(cast(ByteStream, _Memory(self._text)), options.skipfooter)
                parser = Parser(sniff(Opening(stream), options, self._adviser.like), dtype)
        except Fault as fault:
            return fault
        except ValueError:
            return None
        rest = stream.peek(len(self._text) + 1)[0]
        if not self._is_complete:
            rest = _whole_records(rest, parser.dialect)
        if not rest:
            return _Read(0, 0)
        text = TextBuffer.of(rest)
        size = (
            Footer(parser).start(text.buffer, text.size, True, False)
            if self._is_complete and changes
            else text.size
        )
        parsed = parser.parse(
            replace(text, size=size, is_last=self._is_complete and size == text.size), most_rows=options.nrows
        )
        if error := parser.error_in(parsed, parser.layout.lines_above, 0):
            return error if isinstance(error, Fault) else None
        return _Read(parsed.report.rows, parsed.report.skipped_rows)


def _whole_records(lines: bytes, dialect: kernels.Dialect) -> bytes:
    """Less a last record that goes on below. One that is all there is stays, as its quote is never closed."""
    padded = np.frombuffer(lines + bytes(kernels.TEXT_PADDING), np.uint8)
    return lines[: kernels.whole_records(padded, len(lines), dialect)] or lines
