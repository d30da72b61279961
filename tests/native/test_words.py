"""Labels and categories, against what Python makes of the same bytes."""

import random

import numpy as np

from mmapmatrix._native import kernels
from mmapmatrix._table.side_columns import UntypedText
from mmapmatrix._text.stream import TextBuffer
from tests.native.forcing import using_kernels

DIALECT = kernels.Dialect(",", '"', ".", "", "", False, True, [], [])


def parse(text, role):
    """Of rows with a word and a number."""
    block, is_label = TextBuffer.of(text), role == "label"
    columns = 1 if is_label else 2
    runs, categories = [(1, columns - 1, 1)], [] if is_label else [0]
    layout = kernels.Layout(2, 2, 2, columns, runs, categories, 0 if is_label else None, [], True)
    out, buffer = np.empty((block.size, columns), "float32"), np.frombuffer(block.buffer, np.uint8)
    return kernels.parse(buffer, block.size, DIALECT, layout, out, None, False, False)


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
    labels = UntypedText(parse(text, "label").label_text, parse(text, "label").label_ends)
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
        assert parse(b"a,1\nb" + label + b",1\n", "label").bad_label == (None if is_good else 1), label
        verdicts.add((len(label), is_good))
    assert len(verdicts) == 8
    assert parse(b"a\xc3,1\n\xa9b,1\n", "label").bad_label == 0


def test_labels_are_integers_only_in_their_own_spelling():
    chance = random.Random(0)
    numbers = [chance.choice([1, 1, -1]) * chance.randrange(10 ** chance.randint(1, 18)) for _ in range(3000)]
    assert UntypedText.of(map(str, numbers)).parsed_as(0).tolist() == numbers
    for text in ["", "007", "-0", "+1", "1 ", "1:", "/1", "1.0", "12345678x", "x12345678", "1é", str(2**63)]:
        assert UntypedText.of(["1" * 17, text]).parsed_as(0) is None, text


def test_times_follow_their_dates():
    steps = np.random.default_rng(0).choice([0, 1, 10**6, 10**10, 10**11, 10**13], 2000)
    times = np.datetime64("1969-12-30", "us") + np.cumsum(steps).astype("timedelta64[us]")
    for unit in ("D", "m", "s", "ms", "us"):
        labels = UntypedText.of(np.datetime_as_string(times, unit).tolist())
        assert np.array_equal(labels.parsed_as(1), times.astype(f"datetime64[{unit}]"))
    for text in ["2023-02-29", "2023-02-28x", "2023-02-28T24:00", "2023-02-2", "2023-02-28T1:00"]:
        assert UntypedText.of(["2023-02-28", text]).parsed_as(1) is None, text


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
