"""Several tables in one file.

month,year      a table: a line of names, and the rows with numbers below it
1,2018
t,a,b,c         another: its names differ, and its rows have their width
x,1.5,2,3

Rows of another width after a blank line are a table too, without names.
"""

from dataclasses import dataclass, replace

import numpy as np

from mmapmatrix._base import Kind, Notice
from mmapmatrix._table.option_checks import SPACES
from mmapmatrix._text.detect.head import Head, is_sentence
from mmapmatrix._text.detect.sample import EMPTY, Refusal, Sample
from mmapmatrix._text.faults import Remedy


@dataclass
class Table:
    line: int
    """Its first, from 0."""
    is_named: bool
    rows: int = 0
    has_words: bool = False


def find_tables(sample: Sample) -> list[Table]:
    tables: list[Table] = []
    content = sample.content.tolist()
    numbers, counts, texts = sample.numbers.tolist(), sample.counts.tolist(), sample.texts.tolist()
    bare = np.cumsum((sample.filled == 0) & (sample.counts > 1)).tolist()
    seen: set[str] = set()
    last = -1  # the record of the last table's last row, while that table goes on
    for record, below in zip(content, [*content[1:], None], strict=True):
        if not numbers[record] and texts[record] > (texts[last] if last >= 0 else 0):
            is_repeat = sample.line_of(record) in seen
            seen.add(sample.line_of(record))
            if below is not None and numbers[below] and not is_repeat and _names(sample, record, below):
                tables.append(Table(_top_of_header(sample, record), is_named=True))
                last = -1
            continue
        is_apart = last >= 0 and counts[record] != counts[last] and not sample.filled[record - 1]
        opens_rows = numbers[record] and below is not None and counts[below] == counts[record]
        if opens_rows and (is_apart or not tables):
            is_top = record == content[0] and not sample.notes  # a comment above it may have the names
            tables.append(Table(0 if is_top else _top_of_header(sample, record), is_named=False))
            last = -1
        if tables and (numbers[record] or last >= 0) and (last < 0 or counts[record] == counts[last]):
            tables[-1].rows += 1 + (bare[record] - bare[last] if last >= 0 else 0)
            tables[-1].has_words |= texts[record] > 0
            last = record
    return tables


def _top_of_header(sample: Sample, record: int) -> int:
    """The line at which the names begin, as they may have several."""
    while record and not sample.numbers[record - 1] and sample.counts[record - 1] == sample.counts[record]:
        if (
            sample.filled[record - 1] < 2
            or sample.records["is_comment"][record - 1]
            or is_sentence(sample, record - 1)
        ):
            break
        record -= 1
    return int(sample.records["line"][record])


def tables_among_titles(sample: Sample, head: Head, first_line: int) -> list[Notice]:
    """Labelled numbers may be a preamble's keys and values, but names above bare numbers are a table."""
    titles = [record for record in head.titles if head.header is None or record < head.header]
    if len(titles) < 3 or sample.notes:
        return []
    text = sample.text[: sample.records["end"][titles[-1]]]
    own = int(sample.records["line"][titles[-1]]) + 1 + first_line
    for sep in dict.fromkeys([sample.dialect.sep, ",", ";", "\t", SPACES]):
        above = Sample(
            text, replace(sample.dialect, sep=sep, decimal="." if sep == "," else sample.dialect.decimal)
        )
        for table in (it for it in find_tables(above) if it.is_named and it.rows > 1):
            first = {"skiprows": table.line + first_line, "nrows": table.rows}
            if not table.has_words:
                remedies = [Remedy("for table 1", first), Remedy("for table 2", {"skiprows": own})]
                raise Refusal("the file holds 2 tables", own - first_line, remedies=remedies)
            if sep == sample.dialect.sep:
                how = f"for that pass skiprows={first['skiprows']}, nrows={table.rows}, and for this skiprows={own}"
                return [Notice(Kind.OTHER_TABLE, f"the lines above the table hold another table; {how}")]
    return []


def _names(sample: Sample, record: int, below: int) -> bool:
    texts = [text for text in sample.strings(sample.cells_of(record)[:64]) if text]
    fits = sample.filled[below] - 1 <= sample.filled[record] <= sample.counts[below]
    return bool(fits and (len(set(texts)) > 1 or sample.looks_of(record)[0] == EMPTY))
