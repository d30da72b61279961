"""Both kernels against an exact oracle."""

import random
from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from mmapmatrix._native import kernels
from mmapmatrix._table.evidence import trait
from mmapmatrix._text.stream import TextBuffer
from tests.native.oracle import decimal_text, error_in_last_places, exact, nearest_float

FLOATS = ["float16", "float32", "float64"]
INTEGERS = [f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)]
WIDTH = 23  # groups of eight, of four, and a rest


def parse(cells, dtype, width=WIDTH, decimal=".", thousands="", allowed=0):
    cells = list(cells)
    cells += ["0"] * (-len(cells) % width)
    rows = (";".join(cells[start : start + width]) + "\n" for start in range(0, len(cells), width))
    block = TextBuffer.of("".join(rows).encode())
    dialect = kernels.Dialect(";", "", decimal, thousands, "", False, True, [], [])
    allowed = np.full(width, allowed, np.uint64)
    layout = kernels.Layout(width, width, width, width, [(0, 0, width)], [], [], [], False, allowed=allowed)
    out = np.empty((len(cells) // width, width), dtype)
    buffer = np.frombuffer(block.buffer, np.uint8)
    return out.reshape(-1), kernels.parse(buffer, block.size, dialect, layout, out, None, False, False)


def assert_correctly_rounded(texts, dtype):
    pairs = [(text, value) for text in texts if (value := nearest_float(text, dtype)) is not None]
    values, report = parse([text for text, _ in pairs], dtype)
    assert report.bad_row is None, report.bad_row.text
    bits = f"u{values.itemsize}"
    wrong = np.flatnonzero(values[: len(pairs)].view(bits) != np.array([v for _, v in pairs], dtype).view(bits))
    assert [pairs[at][0] for at in wrong] == []


def spellings(seed, count):
    chance = random.Random(seed)

    def digits(most):
        return "".join(chance.choices(chance.choice(["0123456789", "09", "0005"]), k=chance.randint(0, most)))

    for _ in range(count):
        value = chance.gauss(0, 1) * 10.0 ** chance.randint(-9, 9)
        yield chance.choice(["%.6f", "%.18e", "%r", "%g", "%.0f", "%.9E", "%.15g"]) % value
        mantissa = digits(chance.choice([2, 8, 20])) + chance.choice([".", ".", ""]) + digits(chance.choice([3, 24]))
        size = chance.choice([9, 45, 330])
        exponent = f"{chance.choice('eEdD')}{chance.randint(-size, size):+0{chance.randint(1, 5)}}"
        if mantissa.strip("."):
            yield chance.choice(["", "", "-", "+"]) + mantissa + chance.choice(["", "", exponent])


def near_ties(seed, dtype, count):
    """Halfway between two neighbours, cut short, and a hair to either side."""
    chance, info = random.Random(seed), np.finfo(dtype)
    for _ in range(count):
        exponent = chance.choice([chance.randint(info.minexp, info.maxexp - 1), chance.randint(-12, 12)])
        odd = 2 * chance.randrange(chance.choice([0, 2**info.nmant]), 2 ** (info.nmant + 1)) + 1
        tie = decimal_text(odd * Fraction(2) ** (exponent - info.nmant - 1))
        yield from (tie, tie + "0" * 900 + "1", f"{float(tie):.{chance.randint(5, 19)}e}")
        yield tie[: max(tie.index("."), chance.randint(8, 30))]


@pytest.mark.slow
@pytest.mark.parametrize("dtype", FLOATS)
def test_floats_are_correctly_rounded(dtype, kernel):
    assert_correctly_rounded([*spellings(1, 6000), *near_ties(2, dtype, 1200)], dtype)


def of_one_spelling(seed, count):
    """Whole rows that suit each fast path, with now and then a cell that does not."""
    chance = random.Random(seed)
    for _ in range(count):
        most = chance.choice([4, 7, 8, 14, 15, 16, 31])
        exponent = chance.choice(["", "", "", "e{:+03}", "E{}"])
        for _ in range(WIDTH):
            digits = "".join(chance.choices("0123456789", k=chance.choice([most, chance.randint(1, most)])))
            point = chance.randint(0, min(len(digits), chance.choice([3, 17])))
            number = chance.choice([digits[:7], *[f"{digits[:point]}.{digits[point:]}"] * 5])
            yield chance.choice(["", "-"]) + number + exponent.format(chance.randint(-12, 3))


@pytest.mark.slow
@pytest.mark.parametrize("dtype", FLOATS)
def test_rows_of_one_spelling(dtype, kernel):
    assert_correctly_rounded(of_one_spelling(4, 1000), dtype)


@pytest.mark.exhaustive
@pytest.mark.timeout(3600)
@pytest.mark.parametrize("dtype", FLOATS)
def test_millions_of_floats(dtype, kernel):
    for seed in range(10):
        assert_correctly_rounded([*spellings(seed, 50_000), *near_ties(seed, dtype, 10_000)], dtype)
        assert_correctly_rounded(of_one_spelling(seed, 5000), dtype)


def test_float32_is_not_rounded_by_way_of_a_double(kernel):
    text = "1.00000005960464477539062500001"
    assert parse([text], "float32")[0][0] == np.nextafter(np.float32(1), np.float32(2)) != np.float32(float(text))


@pytest.mark.parametrize("dtype", FLOATS + INTEGERS)
def test_small_integers_in_every_place(dtype, kernel):
    top = 2048 if dtype in FLOATS else min(np.iinfo(dtype).max, 12_000)
    numbers = np.random.default_rng(0).integers(0, top, 5000, endpoint=True) // 10 ** (np.arange(5000) % 3)
    assert_array_equal(parse(map(str, numbers), dtype)[0][:5000], numbers)


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integers_are_exact_or_refused(dtype, kernel):
    limits = np.iinfo(dtype)
    edges = [f"{edge + step}{tail}" for edge in (limits.min, limits.max) for step in (-1, 0, 1) for tail in ("", ".0")]
    for text in [*edges, "-0", "1e2", "1200e-2", "1e19", "0e99", "7." + "0" * 30 + "1", *spellings(3, 300)]:
        values, report = parse(["1"] * 7 + [text], dtype, 8)
        if exact(text).denominator != 1:
            assert report.bad_row.fault == kernels.Fault.FRACTION, text
        elif limits.min <= exact(text) <= limits.max:
            assert (report.bad_row, int(values[7])) == (None, exact(text)), text
        else:
            assert report.bad_row.fault == kernels.Fault.OUT_OF_RANGE, text


@pytest.mark.parametrize(
    ("dtype", "text"),
    [
        ("float16", "65520"),
        ("float32", "3.5e38"),
        ("float64", "-1.8e308"),
        ("float64", "1e" + "9" * 30),
        ("int8", "inf"),
    ],
)
def test_overflow_is_an_error(dtype, text, kernel):
    assert parse([text], dtype)[1].bad_row.fault == kernels.Fault.OUT_OF_RANGE


@pytest.mark.parametrize("dtype", FLOATS)
def test_underflow_keeps_its_sign(dtype, kernel):
    values = parse(["1e-400", "-1e-" + "9" * 30, "-0.000", "0." + "0" * 5000 + "1e5001"], dtype)[0][:4]
    assert (values.tolist(), np.signbit(values).tolist()) == ([0, 0, 0, 1], [False, True, True, False])


NOT_NUMBERS = "- + . -. e5 1e 1e+ 1e5.0 1e5x 1.2.3 --1 +-1 1- 0x10 1_0 1,5 1f infx nan(1) 1e1e1 12: /1 ٣"


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64", "uint8"])
@pytest.mark.parametrize("place", [0, 9, 18, 22])
def test_a_cell_must_be_wholly_a_number(dtype, place, kernel):
    for text in [*NOT_NUMBERS.split(), "1 2", "1\0", "1.23456789012345678x", "1" * 40 + "x"]:
        for others in ("1", "1.0000", "1.0000000000", "1.00000000000000000000", "1.0e+00"):
            bad = parse([others] * place + [text] + [others] * (WIDTH - 1 - place), dtype)[1].bad_row
            assert (bad.fault, bad.field, bad.text.decode()) == (kernels.Fault.NOT_NUMBER, place, text)


def test_words_and_missing_values(kernel):
    words = ["TRUE", "false", "Inf", "-infinity", " 5 ", "−2", "7\xa0"]
    missing = ["", " ", "NA", "n/a", "#N/A", "NaN", "-nan", "NULL", "None", "?", "<NA>"]
    expected = [1, 0, np.inf, -np.inf, 5, -2, 7, *[np.nan] * len(missing)]
    assert_array_equal(parse(words + missing, "float32")[0][: len(expected)], expected)


def test_decimal_commas_and_thousands(kernel):
    values, _ = parse(["1,5", "-2.000,25", "12.34.567", "3,5e2"], "float64", 4, ",", ".")
    assert values.tolist() == [1.5, -2000.25, 1234567, 350]
    assert parse(["1 000", "2\xa0000.5", "3\u202f000"], "float32", 3, ".", " ")[0].tolist() == [
        1000,
        2000.5,
        3000,
    ]
    for text in ["1,5", "1,2345", ",123", "1234,567", "0,123", "1,234,", "1,23", "1.234,567"]:
        assert parse([text], "float64", 1, ".", ",")[1].bad_row is not None, text


@pytest.mark.parametrize(
    ("dtype", "text", "is_rounded"),
    [
        ("float32", "16777217", True),
        ("float32", "-1700000001.0", True),
        ("float32", "1.700000001e9", True),
        ("float32", "16777218", False),
        ("float32", "16777217.5", False),
        ("float32", "6.02e23", False),
        ("float16", "2049", True),
        ("float64", "9007199254740993", True),
        ("float64", str(2**70), False),
        ("float64", str(2**70 + 1), True),
    ],
)
def test_rounded_whole_numbers_are_reported(dtype, text, is_rounded, kernel):
    assert columns_with(trait.ROUNDED_WHOLE, parse(["1"] * 5 + [text], dtype)[1]) == ([5] if is_rounded else [])


def columns_with(traits, report):
    return np.flatnonzero(np.frombuffer(report.traits, np.uint64) & np.uint64(traits)).tolist()


def changed_by_float32(texts):
    """Those of the texts in whose column the parser reports a number that float32 does not keep."""
    cells = ["0.0"] * 8 + list(texts)  # the vector kernels leave the first bytes alone
    report = parse(cells, "float32", len(cells), allowed=trait.ROUNDED)[1]
    return [cells[at] for at in columns_with(trait.ROUNDED | trait.VAST_INTEGER, report)]


def test_float32_keeps_what_comes_back_at_the_digits_that_were_written(kernel):
    kept = ["0.1", "1234.567", "16777216", "16777218", "0.10000000149011612", "1.000000014901161194e-01", "1e-45"]
    changed = ["16777217", "1700000001.25", "262144.01", "0.100000000", "1e-60", "1e39", "2e-45", str(2**44)]
    assert changed_by_float32(kept + changed) == changed


def test_whether_float32_keeps_a_fraction_is_as_exact_arithmetic_says(kernel):
    texts = [text for text in (*spellings(5, 1000), *of_one_spelling(6, 200)) if not text.lstrip("+-").isdigit()]
    errors = {text: error_in_last_places(text, "float32") for text in texts if abs(exact(text)) < 2**53}
    clear = [text for text, error in errors.items() if not 0.49 <= error <= 0.51]  # writers break ties differently
    assert changed_by_float32(clear) == [text for text in clear if errors[text] > 0.5]


def test_the_boundary_checks_its_arguments():
    dialect = kernels.Dialect(",", "", ".", "", "", False, True, [], [])
    layout = kernels.Layout(2, 2, 2, 2, [(0, 0, 2)], [], [], [], False)
    buffer = np.frombuffer(TextBuffer.of(b"1,2\n3,4\n").buffer, np.uint8)
    for text, size, shape in [
        (buffer[:20], 8, (2, 2)),
        (buffer, 7, (2, 2)),
        (buffer, 8, (1, 2)),
        (buffer, 8, (4, 1)),
    ]:
        with pytest.raises(ValueError):
            kernels.parse(text, size, dialect, layout, np.empty(shape), None, False, False)
    with pytest.raises(ValueError, match="out of range"):
        kernels.Layout(2, 2, 2, 2, [(1, 0, 2)], [], [], [], False)
