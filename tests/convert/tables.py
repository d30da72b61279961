"""Random tables with every kind of column, each cell both as a file spells it and as the value that it means."""

import csv
import datetime
import io
from dataclasses import dataclass
from decimal import Decimal

import numpy as np
import pyarrow as pa

ZONE = datetime.timezone(datetime.timedelta(hours=-5))
WORDS = ["Oslo", "Lima, Peru", 'a "b"', "None", "NA", "Zürich", "東京", "two\nlines", "no"]


@dataclass
class Column:
    type: pa.DataType
    texts: list
    values: list


def numbers(texts, spell=str):
    return Column(pa.float64(), list(map(spell, texts)), [Decimal(text) for text in texts])


def integers(values, type=None):
    return Column(type or pa.int64(), list(map(str, values)), values)


def strings(texts):
    return Column(pa.string(), texts, texts)


def times(random, rows, spelling, step, zone=None):
    start = datetime.datetime(2023, 12, 31, tzinfo=zone)  # its day can be no month
    values = [start + step * count for count in [0, *random.integers(0, 20_000, rows - 1).tolist()]]
    return Column(pa.timestamp("us", zone and "Etc/GMT+5"), [value.strftime(spelling) for value in values], values)


def with_one_late(random, column, other):
    """The column with one cell of the other, far below the rows that a plan is guessed from."""
    row = int(random.integers(len(column.texts) * 3 // 4, len(column.texts)))
    column.texts[row], column.values[row] = other.texts[0], other.values[0]
    return column


def starting_empty(column):
    rows = len(column.texts) * 2 // 3
    return Column(column.type, [""] * rows + column.texts[rows:], [None] * rows + column.values[rows:])


def cents(random, rows, most):
    return [f"{each / 100:.2f}" for each in random.integers(-most, most, rows).tolist()]


def eighths(random, rows):
    """Numbers that float32 holds. The first rows show that it does not print them whole."""
    return [3_560_133, *random.integers(2**23, size=rows - 1).tolist()]


def money(text):
    return f"(${-float(text):,.2f})" if text[0] == "-" else f"${float(text):,.2f}"


DAY, MINUTE = datetime.timedelta(days=1), datetime.timedelta(minutes=61)
KINDS = {
    "counts": lambda random, rows: integers(random.integers(-5, 1000, rows).tolist()),
    "cents": lambda random, rows: numbers(cents(random, rows, 10**5)),
    "eighths": lambda random, rows: numbers([str(each / 8) for each in eighths(random, rows)]),
    "singles": lambda random, rows: numbers([str(each) for each in random.normal(size=rows).astype("f4")]),
    "doubles": lambda random, rows: numbers([repr(each) for each in (random.normal(size=rows) ** 41).tolist()]),
    "epochs": lambda random, rows: integers((1_700_000_000 + random.integers(10**6, size=rows)).tolist()),
    "ids": lambda random, rows: integers(random.integers(-(2**62), 2**62, rows).tolist()),
    "hashes": lambda random, rows: integers(random.integers(2**63, 2**64 - 1, rows, "u8").tolist(), pa.uint64()),
    "money": lambda random, rows: numbers(cents(random, rows, 10**7), money),
    "percent": lambda random, rows: numbers(cents(random, rows, 10**4), "{}%".format),
    "weight": lambda random, rows: numbers(cents(random, rows, 10**4), "{} kg".format),
    "words": lambda random, rows: strings([WORDS[at] for at in [0, *random.integers(len(WORDS), size=rows - 1)]]),
    "names": lambda random, rows: strings([f"{WORDS[at % len(WORDS)]} n{at}" for at in random.permutation(rows)]),
    "iso": lambda random, rows: times(random, rows, "%Y-%m-%dT%H:%M:%S.%f", MINUTE + datetime.timedelta(0, 0, 7)),
    "zoned": lambda random, rows: times(random, rows, "%Y-%m-%d %H:%M:%S%z", MINUTE, ZONE),
    "british": lambda random, rows: times(random, rows, "%d/%m/%Y", DAY),
    "american": lambda random, rows: times(random, rows, "%m/%d/%Y %I:%M %p", MINUTE),
    "spelled": lambda random, rows: times(random, rows, "%d %b %Y", DAY),
}
SURPRISES = {
    "late_digits": lambda random, rows: with_one_late(random, KINDS["cents"](random, rows), numbers(["262144.01"])),
    "late_id": lambda random, rows: with_one_late(random, KINDS["counts"](random, rows), integers([2**60 + 1])),
    "late_words": lambda random, rows: starting_empty(KINDS["words"](random, rows)),
    "late_names": lambda random, rows: starting_empty(KINDS["names"](random, rows)),
    "late_times": lambda random, rows: starting_empty(KINDS["iso"](random, rows)),
}


def random_table(seed, has_surprises=True):
    """A dict of columns by name, with missing cells. One has numbers, as a matrix needs that."""
    random, kinds = np.random.default_rng(seed), KINDS | (SURPRISES if has_surprises else {})
    rows = int(random.choice([7, 150, 900]))
    names = [*random.choice(list(kinds), random.integers(2, 9), replace=False).tolist(), "x"]
    table = {name: kinds.get(name, KINDS["counts"])(random, rows) for name in random.permutation(names).tolist()}
    for column in (column for name, column in table.items() if name != "x" and random.random() < 0.4):
        for row in random.integers(2, rows, rows // 7).tolist():
            column.texts[row], column.values[row] = "", None
    return table


def as_csv(table, rows=slice(None)):
    text = io.StringIO()
    lines = list(zip(*(column.texts for column in table.values()), strict=True))
    csv.writer(text, lineterminator="\n").writerows([list(table), *lines[rows]])
    return text.getvalue().encode()


def as_arrow(table):
    def plain(value):
        return float(value) if isinstance(value, Decimal) else value

    return pa.table({name: pa.array(map(plain, column.values), column.type) for name, column in table.items()})


def cells_of_csv(path, table):
    """The values in a CSV that was exported from the table, read by the standard library."""
    with open(path, newline="", encoding="utf-8") as file:
        names, *lines = csv.reader(file)

    def value(text, type):
        if pa.types.is_timestamp(type):
            return datetime.datetime.fromisoformat(text).isoformat()
        return text if type == pa.string() else Decimal(repr(float(text)) if type == pa.float64() else text)

    return {
        name: [None if text == "" else value(text, table[name].type) for text in texts]
        for name, texts in zip(names, zip(*lines, strict=True), strict=True)
    }


def cells_of_arrow(exported, table, is_text):
    """The values in an Arrow table. A float32 that was read from text stands for the digits that were written."""

    def value(cell, text, is_single):
        if isinstance(cell, datetime.datetime):
            return cell.isoformat()
        if not isinstance(cell, float) or cell != cell:
            return None if cell != cell else cell
        return round(Decimal(cell), -text.as_tuple().exponent) if is_single else Decimal(repr(cell))

    return {
        name: [
            value(cell, Decimal(0) if meant is None or isinstance(meant, int) else meant, is_single)
            for cell, meant in zip(column.to_pylist(), table[name].values, strict=True)
        ]
        for name, column in zip(exported.column_names, exported.columns, strict=True)
        for is_single in [is_text and column.type == pa.float32()]
    }


def cells_meant(table):
    return {
        name: [value.isoformat() if isinstance(value, datetime.datetime) else value for value in column.values]
        for name, column in table.items()
    }
