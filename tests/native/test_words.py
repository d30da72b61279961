"""Labels and categories, against what Python makes of the same bytes."""

import random

import numpy as np
import pytest

from mmapmatrix._native import kernels
from mmapmatrix._table.side_columns import TextColumn
from mmapmatrix._text.stream import TextBuffer
from tests.native.forcing import using_kernels

DIALECT = kernels.Dialect(",", '"', ".", "", "", False, True, [], [])


def parse(text, role):
    """Of rows with a word and a number."""
    block, is_label = TextBuffer.of(text), role == "label"
    columns = 1 if is_label else 2
    runs, categories = [(1, columns - 1, 1)], [] if is_label else [0]
    layout = kernels.Layout(2, 2, 2, columns, runs, categories, [0] * is_label, [], True)
    out, buffer = np.empty((block.size, columns), "float32"), np.frombuffer(block.buffer, np.uint8)
    return kernels.parse(buffer, block.size, DIALECT, layout, out, None, False, False)


def own_integers(texts):
    column, values = TextColumn.of(texts), np.empty(len(texts), np.int64)
    return values.tolist() if kernels.read_own_integers(column.text, column.ends, values) else None


def as_times(texts):
    column, ticks = TextColumn.of(texts), np.empty(len(texts), np.int64)
    _, misfit = kernels.read_times(column.text, column.ends, DIALECT, kernels.TimeSpelling(), False, 0, ticks)
    return ticks.view("M8[us]") if misfit is None else None


def alike_words(count):
    """Many differ only in their length, or past their first sixteen bytes."""
    chance = random.Random(0)
    stems = ["", "a", "a" * 8, "a" * 15, "a" * 16, "a" * 40]
    return [
        chance.choice(stems) + f"w{chance.randrange(count // 12)}" + "\0" * chance.randrange(2) for _ in range(count)
    ]


def test_categories_get_codes_by_first_appearance(kernel):
    words = alike_words(12_000)
    report = parse("".join(f"{word},1\n" for word in words).encode(), "category")
    values = report.category_values(0).to_list()
    assert values == list(dict.fromkeys(words))
    assert [values[code] for code in report.category_codes(0)] == words
    assert report.category_line(0, 3000) == words.index(values[3000])


def test_a_category_is_its_text_however_it_is_quoted(kernel):
    report = parse(b'"a""b",1\na""b,1\na"b,1\n"c",1\nc,1\n', "category")
    assert report.category_values(0).to_list() == ['a"b', 'a""b', "c"]
    assert report.category_codes(0).tolist() == [0, 1, 0, 2, 2]


def test_views_outlive_their_report(kernel):
    words = alike_words(3000)
    text = "".join(f"{word},1\n" for word in words).encode()
    labels = TextColumn(parse(text, "label").side_text(0), parse(text, "label").side_ends(0))
    values, codes = parse(text, "category").category_values(0), parse(text, "category").category_codes(0)
    parse(text.upper(), "label"), parse(text.upper(), "category")  # they would take memory that was freed
    assert labels.take(np.arange(3000)).tolist() == [values[code] for code in codes.tolist()] == words


def test_each_label_is_utf8_by_itself():
    chance = random.Random(0)
    edges = b"a\x80\x8f\x90\x9f\xa0\xbf\xc0\xc1\xc2\xdf\xe0\xe1\xed\xef\xf0\xf1\xf4\xf5\xf8"
    verdicts = set()
    for _ in range(20_000):
        label = bytes([chance.choice(edges), *chance.choices(edges[:7], k=chance.randrange(4))])
        is_good = label.decode(errors="replace").encode() == label
        assert parse(b"a,1\nb" + label + b",1\n", "label").bad_texts == [None if is_good else 1], label
        verdicts.add((len(label), is_good))
    assert len(verdicts) == 8
    assert parse(b"a\xc3,1\n\xa9b,1\n", "label").bad_texts == [0]


def test_labels_are_integers_only_in_their_own_spelling():
    chance = random.Random(0)
    numbers = [chance.choice([1, 1, -1]) * chance.randrange(10 ** chance.randint(1, 18)) for _ in range(3000)]
    assert own_integers(list(map(str, numbers))) == numbers
    for text in ["", "007", "-0", "+1", "1 ", "1:", "/1", "1.0", "12345678x", "x12345678", "1é", str(2**63)]:
        assert own_integers(["1" * 17, text]) is None, text


def test_times_follow_their_dates():
    steps = np.random.default_rng(0).choice([0, 1, 10**6, 10**10, 10**11, 10**13], 2000)
    times = np.datetime64("1969-12-30", "us") + np.cumsum(steps).astype("timedelta64[us]")
    for unit in ("D", "m", "s", "ms", "us"):
        texts = np.datetime_as_string(times, unit).tolist()
        assert np.array_equal(as_times(texts), times.astype(f"datetime64[{unit}]"))
    for text in ["2023-02-29", "2023-02-28x", "2023-02-28T24:01", "2023-02-", "2023-02-28T1:0"]:
        assert as_times(["2023-02-28", text]) is None, text


def test_integers_of_every_length_in_blocks(kernel):
    chance = np.random.default_rng(0)
    for longest in (1, 8, 16, 18):
        values = chance.integers(10 ** chance.integers(1, longest + 1, 2000)).tolist()
        assert own_integers(list(map(str, values))) == values


@pytest.mark.parametrize("odd", ["", "00", "07", "1/", ":1", "1 ", "\u0661", "12345678901234x6", "x234567890123456"])
def test_one_label_in_a_block_that_is_no_integer(odd, kernel):
    for row in (256, 300, 511, 599):
        labels = list(map(str, range(600)))
        labels[row] = odd
        assert own_integers(labels) is None


def test_the_kernels_agree_on_where_whole_records_end(kernel):
    chance, verdicts = random.Random(0), set()
    cells = ['"a"', '"b,c"', '""', '"d""e"', "1", "2.5"] * 30 + [
        '"f\ng"',
        '"open',
        '5"',
        ' "h"',
        '"i"j',
        "\r",
    ]
    for _ in range(500):
        lines = (",".join(chance.choices(cells, k=2)) + "\n" for _ in range(chance.randrange(1, 90)))
        block = TextBuffer.of(("".join(lines) + chance.choice(["", '"last\nline\n'])).encode())
        buffer = np.frombuffer(block.buffer, np.uint8)
        size = kernels.whole_records(buffer, block.size, DIALECT)
        with using_kernels("portable"):
            assert kernels.whole_records(buffer, block.size, DIALECT) == size
        verdicts.add(size == block.size)
    assert verdicts == {True, False}
