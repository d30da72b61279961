"""Choosing the dialect: the reading of the sample with the largest share of numeric cells.

1,5;2,5              semicolons and decimal commas make every cell a number; commas alone do not
1,5                  with no other separator, a comma separates
id,pixels            a header that fits every row exactly keeps the commas,
7,0 0 255 9          however many numbers the spaces would give
$5,$6                amounts count as numbers, and dates and malformed amounts nearly so
1.234.567,8          points that can only part thousands make the decimal mark a comma, even between commas
'1','2'              single quotes are tried where they enclose a number
1,234;5,678          refused: the commas could be decimal or part the thousands
2.155;980            refused too, as semicolons are usual where points part the thousands
"""

import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from mmapmatrix._base import Indices, Mask, quoted
from mmapmatrix._base.wording import separator_in_words
from mmapmatrix._table.evidence import trait
from mmapmatrix._table.options import INFER, SPACES, ReadOptions
from mmapmatrix._text import errors
from mmapmatrix._text.detect.sample import (
    EMPTY,
    REAL,
    TEXT,
    Refusal,
    Sample,
    could_part_thousands,
    cuts_a_vector,
    is_number,
    may_hold_vectors,
    vector_cells,
)
from mmapmatrix._text.errors import Remedy
from mmapmatrix._text.layout import Dialect

_SEPARATORS = (",", ";", "\t", "|", "::", SPACES)  # in order of preference
_AMOUNT_WORTH = 0.9  # a malformed amount speaks for its reading too, so that the error can name the true cause
_HEADER_WORTH = 0.25
_NUDGE = 1e-6
# Between commas a quoted `1,2` may be a list, so it takes more to make a decimal mark of the comma.
_GROUPED_BY_POINTS = re.compile(rb"\.\d{3}\.\d{3}")
_QUOTED_WITH_A_COMMA = re.compile(
    rb'"(?:[^",]*\d\.\d{3},\d+[^",]*"'  # "1.234,5"
    rb'|[^",]*\d,\d\d?[ \xc2\xa0]*(?:%|\xe2\x82|[A-Za-z]+")'  # "2,5%" and "2,50 €"
    rb'|[^",\d]+\d+,\d\d")'  # "€2,50"
)
_ROW_OF_FRACTIONS = re.compile(r"(?=.*\d\.\d+[,;|\s]+-?\d)[-+\d.eE,;|\s]+")


def best_reading(text: bytes, options: ReadOptions, is_complete: bool) -> Sample:
    """The sample under its best dialect. Raises Refusal where two are as good as each other, and give other numbers."""
    best, best_score, rival = None, -np.inf, None
    is_delimited = False
    for dialect in _candidates(text, options):
        sample = Sample(text, dialect, is_complete)
        if best and dialect.decimal != best.dialect.decimal and _lacks_cause_for_commas(sample, best):
            continue
        if dialect.sep != SPACES:
            is_delimited = is_delimited or _has_exact_header(sample)
        elif is_delimited and not (sample.numbers[sample.content[:1]].any() or _has_exact_header(sample)):
            continue  # the spaces are inside cells, such as a list of pixels, however many numbers they part
        score = _score(sample)
        if best and _gains_only_by_a_footer(sample, best):
            continue
        if score > best_score:
            best, best_score, rival = sample, score, None
        elif best and score == best_score and _have_same_cells(best, sample):
            has_lone_long_row = (best.counts[best.content] > best.filled[best.content].max(initial=0)).sum() == 1
            best = sample if has_lone_long_row and dialect.sep == SPACES and best.dialect.sep == "\t" else best
        elif best and score == best_score and not _have_same_numbers(best, sample):
            rival = sample
    assert best is not None
    if may_hold_vectors(best) and (with_vectors := _reading_with_vectors(best, best_score, is_complete)):
        return with_vectors
    if rival and rival.dialect.sep != best.dialect.sep:
        first, second = (separator_in_words(sample.dialect.sep) for sample in (best, rival))
        remedies = [
            Remedy(f"for {separator_in_words(it.dialect.sep)}", {"sep": it.dialect.sep}) for it in (best, rival)
        ]
        raise Refusal(f"the fields could as well be separated by {first} as by {second}", remedies=remedies)
    return best


def _lacks_cause_for_commas(sample: Sample, best: Sample) -> bool:
    """Whether a reading has a decimal comma although no comma could be one but in quotes, and no number proves it."""
    dialect = sample.dialect
    if dialect.decimal != "," or (dialect.sep != "," and b"," in sample.text):
        return False
    return not sample.has_sure_mark or (best.dialect.sep == dialect.sep and best.has_sure_mark)


def _reading_with_vectors(plain: Sample, plain_score: float, is_complete: bool) -> Sample | None:
    """The best reading in which a vector counts as a number, if it is better than `plain`."""
    text, options = plain.text, plain.dialect.options
    has_numbers = bool(plain.numbers[plain.content].any())
    if _has_exact_header(plain) and plain.dialect.sep != SPACES and not cuts_a_vector(plain):
        return plain.with_numbers_at(vector_cells(plain, with_bare=True)) if options.expand else None
    best, best_score = None, plain_score if has_numbers and not options.expand else -np.inf
    has_brackets = any(bracket in text for bracket in b"])}")
    for dialect in _candidates(text, options):
        for brackets in (False, True)[: 1 + has_brackets]:
            split = Sample(text, replace(dialect, brackets=brackets), is_complete)
            is_parted = np.median(split.counts[split.content]) > 1 if len(split.content) else False
            sample = split.with_numbers_at(
                vector_cells(split, with_bare=bool(is_parted or (options.expand and not brackets)))
            )
            if is_parted and not (options.expand or _has_exact_header(sample)):
                sample = split.with_numbers_at(vector_cells(split, with_bare=False))
            with_vectors = np.count_nonzero(sample.numbers > split.numbers)
            is_throughout = 2 * with_vectors > np.count_nonzero(sample.numbers) or (options.expand and with_vectors)
            share = np.mean(sample.numbers[sample.content] > 0) if options.expand and with_vectors else 1
            weight = float(share) * (1 if is_parted or brackets else _NUDGE)
            if is_throughout and (score := _score(sample) * weight) > best_score:
                best, best_score = sample, score
    if best is None or options.expand:
        return best
    best.needs_vectors = not _have_same_cells(best, plain)
    return best if best.needs_vectors or not has_numbers else None


def refuse_ambiguous_marks(sample: Sample, first_row: int, is_unexpected: bool = False) -> None:
    """Refuse a sample whose detected decimal marks could all be thousands separators, and plausibly are.

    `is_unexpected` says that an earlier file has the other mark.
    """
    options, mark = sample.dialect.options, sample.dialect.decimal
    if options.decimal != INFER or options.thousands:
        return
    rows = sample.content[(sample.content >= first_row) & (sample.counts[sample.content] >= sample.width)]
    grid = sample.grid(rows, sample.width)
    is_continental = is_unexpected or mark == "," or sample.dialect.sep == ";"
    is_suspect = sample.looks[grid] == REAL if is_continental else _sums_in_doubt(sample, grid)
    if not is_suspect.any() or sample.has_sure_mark:
        return
    texts, name = sample.strings(sample.cells[grid[is_suspect]]), "comma" if mark == "," else "point"
    for (row, column), text in zip(np.argwhere(is_suspect), texts, strict=True):
        if mark in text and could_part_thousands(text):
            remedies = [Remedy("for the first", {"decimal": mark}), Remedy("for the second", {"thousands": mark})]
            reason = f"{quoted(text)} could have a decimal {name} or a thousands separator"
            raise Refusal(reason, int(sample.records["line"][rows[row]]), int(column), remedies)


def _sums_in_doubt(sample: Sample, grid: Indices) -> Mask:
    """Which cells are money, which seldom has three decimals. Prices of fuel, such as `$3.459`, are let pass."""
    is_sum = sample.have(trait.CURRENCY)[grid]
    for column in np.flatnonzero(is_sum.any(axis=0)).tolist():
        texts = sample.strings(sample.cells[grid[is_sum[:, column], column]])
        if all(re.search(r"[$£]\d+\.", text) for text in texts) and not all(text.endswith("0") for text in texts):
            is_sum[:, column] = False
    return is_sum


def _candidates(text: bytes, options: ReadOptions) -> Iterator[Dialect]:
    taken = (options.quotechar, options.comment)
    separators = [options.sep]
    if options.sep == INFER:
        allowed = [sep for sep in _SEPARATORS if sep[0] not in taken]
        # A separator that does not occur stands for a table of a single column.
        lone = next(sep for sep in allowed if sep not in (options.decimal, options.thousands))
        separators = [sep for sep in allowed if sep == lone or _occurs(sep, text)]
    for sep in separators:
        decimals = [options.decimal]
        if options.decimal == INFER:
            decimals = [","] if options.thousands == "." else ["."]
            is_free = "," not in (options.thousands, *taken, *decimals)
            if is_free and ((sep != "," and _occurs(",", text)) or _hints_at_commas(text)):
                decimals.append(",")
        quotes = [options.quotechar]
        if options.quotechar == INFER:
            quotes = ['"']
            if sep == SPACES or (sep == "\t" and b'"' in text):
                quotes = [None, '"'] if b'"' in text else [None]
            if b"'" in text and options.thousands != "'" and re.search(rb"'[-+]?[\d.]+'", text):
                quotes.append("'")
            quotes = [it for it in quotes if it is None or (it not in sep and it != options.comment)] or [None]
        for decimal in decimals:
            yield from (Dialect(sep, quote, decimal, options) for quote in quotes)


def _hints_at_commas(text: bytes) -> bool:
    return any(pattern.search(text) for pattern in (_GROUPED_BY_POINTS, _QUOTED_WITH_A_COMMA))


def _occurs(sep: str, text: bytes) -> bool:
    return (b" " in text or b"\t" in text) if sep == SPACES else sep.encode() in text


def _score(sample: Sample) -> float:
    dialect, options = sample.dialect, sample.dialect.options
    is_unguided = options.decimal == options.sep == INFER and not options.thousands
    if dialect.decimal == "," != dialect.sep and sample.width == 1 and is_unguided:
        return -1.0  # with no other separator, the commas must be the separators
    has_fractions = (sample.looks == REAL).any()
    if dialect.decimal == "," and options.decimal == INFER and not (options.thousands or has_fractions):
        return -1.0  # or a few rows of whole numbers would make titles of the rows above them
    content = sample.content
    numeric = content[sample.numbers[content] > 0]
    # Titles and the header say nothing about the share, and must not drown a short table.
    body = content[content >= numeric[0]] if len(numeric) else content[1:]
    passed = content[: min(len(content) - len(body), 8)].tolist() if len(numeric) else []
    if unread := [record for record in passed if _ROW_OF_FRACTIONS.fullmatch(sample.line_of(record)[:200])]:
        body = content[content >= unread[0]]  # no title, but a row that this reading fails on
    rows = body[(sample.counts[body] >= sample.width) | (sample.filled[body] == sample.width - 1)]
    rows = rows[(sample.filled[rows] <= sample.width) & (sample.records["has_stray_quote"][rows] == 0)]
    rows = rows[(sample.counts[rows] >= sample.width) | _has_closing_separators(sample, rows)]
    numbers = sample.numbers[rows].sum() + _AMOUNT_WORTH * (_amounts(sample, rows) + sample.times[rows].sum())
    cells = (sample.numbers[body] + sample.texts[body]).sum()
    score = float(numbers / max(cells, 1)) * (len(rows) / max(len(body), 1))

    above = content[content < body[0]] if len(body) else content
    above = above[: 0 if _amounts(sample, above[-1:]) else None]  # a row of amounts names nothing
    if sample.width > 1 and len(above):
        is_index_name = len(above) > 2 and sample.filled[above[-1]] == 1 < sample.counts[above[-1]]  # as `Date,,`
        names = int(sample.filled[above[-2 if is_index_name else -1]])
        widest = int(sample.filled[rows].max(initial=names))
        is_header = names > 1 and widest - 1 <= names <= sample.width
        score += _HEADER_WORTH * is_header * (1 if dialect.sep != SPACES or len(numeric) else 0.5)
    elif len(above) and len(numeric):
        score += _HEADER_WORTH * (sample.counts[above[-1]] == 1) * score

    # Between readings that are otherwise equal, prefer a decimal point, double quotes, and several columns.
    score -= _NUDGE * (dialect.decimal == ",") + _NUDGE * (dialect.quotechar == "'")
    score -= 2 * _NUDGE * (sample.width == 1 and bool(len(numeric)))
    score -= 4 * _NUDGE * (dialect.sep in (options.decimal, options.thousands))
    if dialect.quotechar == '"' and options.quotechar == INFER and dialect.sep in (SPACES, "\t"):
        score += _NUDGE * (b'"' in sample.text) * (0.5 if dialect.sep == "\t" or _quotes_text(sample) else -0.5)
    return score


def _has_exact_header(sample: Sample) -> bool:
    """Whether a header names each field of every row, as `a,b` does above `1,2`. Prose has a space after its commas."""
    numeric = np.flatnonzero(sample.numbers[sample.content])
    content = sample.content[: numeric[-1] + 1 if len(numeric) else None]  # without a footer
    if len(content) < 2 or sample.width < 2 or (sample.counts[content] != sample.width).any():
        return False
    is_prose = sample.dialect.sep + " " in sample.line_of(content[0])
    return bool(not sample.numbers[content[0]] and not is_prose)


def _has_closing_separators(sample: Sample, rows: Indices) -> bool:
    """Whether every row ends with a separator, as `1,2,` does."""
    return bool(sample.filled[rows].max(initial=0) < sample.width)


def _amounts(sample: Sample, rows: Indices) -> float:
    """How many cells of these rows are text but were meant as numbers, estimated from a few."""
    with_text = rows[sample.texts[rows] > 0]
    if not len(with_text):
        return 0
    some = with_text[:: -(-len(with_text) // 8)].tolist()
    cells = np.concatenate([sample.cells_of(row) for row in some])
    looks = np.concatenate([sample.looks_of(row) for row in some])
    texts = sample.strings(cells[looks == TEXT][:64])
    return float(sample.texts[rows].sum() * sum(map(errors.is_meant_as_number, texts)) / len(texts))


def _quotes_text(sample: Sample) -> bool:
    """Whether quotes are the writer's habit, as in R's `"a" 1 2`, and not a word, as in `" 0.1 0.2`."""
    records = sample.content[:50].tolist()
    is_quoted = [sample.cells_of(record)["is_quoted"].any().item() for record in records]
    return bool(records) and (2 * sum(is_quoted) > len(records) or (is_quoted[0] and not sample.numbers[records[0]]))


def _gains_only_by_a_footer(spaces: Sample, tabs: Sample) -> bool:
    """Whether spaces beat tabs only through a closing sentence that has as many words as the table has columns."""
    if (spaces.dialect.sep, tabs.dialect.sep) != (SPACES, "\t") or not len(tabs.content):
        return False
    last = tabs.content[-1]
    has_footer = tabs.counts[last] == 1 < tabs.width and not tabs.numbers[last]
    is_headed_by_spaces = tabs.counts[tabs.content[0]] == 1 and spaces.counts[spaces.content[0]] == tabs.width
    return bool(has_footer and not is_headed_by_spaces) and _have_same_cells(tabs, spaces)


def _have_same_cells(first: Sample, second: Sample) -> bool:
    """Whether two readings give the same cells, apart from those of titles and notes."""

    def places(sample: Sample) -> list[bytes]:
        is_row = (first.numbers > 0) | (second.numbers > 0)
        is_kept = np.repeat(is_row, sample.counts)[: len(sample.cells)] & (sample.looks != EMPTY)
        return [sample.cells["begin"][is_kept].tobytes(), sample.filled[is_row].tobytes()]

    is_listed = all(sample.counts.sum() == len(sample.cells) for sample in (first, second))
    return is_listed and len(first.records) == len(second.records) and places(first) == places(second)


def _have_same_numbers(first: Sample, second: Sample) -> bool:
    def places(sample: Sample) -> bytes:
        rows = sample.content[sample.counts[sample.content] == sample.width]
        cells = sample.cells[sample.grid(rows, min(sample.width, len(sample.cells)))].reshape(-1)
        return cells["begin"][is_number(cells["look"])].tobytes()

    return places(first) == places(second)


def with_declared_separator(text: bytes, options: ReadOptions) -> tuple[int, ReadOptions]:
    """Excel's first line `sep=;`: its length, and the options with that separator unless they have one."""
    declared = re.match(rb'(?:\xef\xbb\xbf)?"?(?i:sep)=([^\w\r\n"+\-\x80-\xff\0])"?[,;\t| ]*(?:\r\n|\r|\n)', text)
    if not declared:
        return 0, options
    return declared.end(), replace(options, sep=declared[1].decode()) if options.sep == INFER else options
