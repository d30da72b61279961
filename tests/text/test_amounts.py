"""Amounts as people spell them, and the text that only looks like them."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import mmapmatrix as mm
from tests.text.advice import advised_options
from tests.text.columns import table_of

NAN = float("nan")
WITH_POINTS = [
    ("$", {"$27.50": 27.5, "$1,200": 1200, "-$4": -4, "$-5": -5, "($6.50)": -6.5, " $ (7) ": -7, " $ -  ": 0, "8": 8}),
    ("$", {"$1.5M": 1.5e6, "$300K": 3e5, "$2MM": 2e6, "$1.25 billion": 1.25e9, "$4bn": 4e9, "$5.00-": -5}),
    ("£", {"£1,200": 1200, "£2m": 2e6}),
    ("₹", {"₹1,23,456": 123456, "₹5,000": 5000}),
    ("￥", {"￥500": 500, "￥1,500": 1500}),
    ("€", {"€5.50": 5.5, "6 €": 6, "": NAN}),
    ("USD", {"USD 5": 5, "USD6.50": 6.5, "7 USD": 7, "$8 USD": 8}),
    ("CHF", {"CHF 1'234.50": 1234.5, "CHF 12.-": 12, "CHF 1’000.–": 1000}),
    ("%", {"12.5%": 12.5, "-3 %": -3, "+4%": 4, "(5%)": -5, "0": 0, "NA": NAN}),
    ("kg", {"5kg": 5, "6.5 kg": 6.5, "1.5e3 kg": 1500}),
    ("°C", {"12°C": 12, "−3.5 °C": -3.5}),
    ("km/h", {"50 km/h": 50, "7.5 km/h": 7.5}),
    ("m", {"1.5 m": 1.5, "2 m": 2}),
    (None, {"(1.5)": -1.5, "2-": -2, "–3": -3, "4": 4}),
    (None, {"1,234.5": 1234.5, "2,000": 2000, "3": 3}),
    (None, {"1,234,567": 1234567, "2,000": 2000}),
    (None, {"1 234": 1234, "12\xa0345.5": 12345.5, "1\u202f000": 1000}),
    (None, {"1.5K": 1500, "2M": 2e6, "3B": 3e9, "1.1T": 1.1e12, "950": 950}),
]
WITH_COMMAS = [
    (None, {"1.234.567": 1234567, "12.000": 12000, "999": 999}),
    (None, {"1.234,5": 1234.5, "2.000": 2000, "0,25": 0.25}),
    ("€", {"1.200,50 €": 1200.5, "3,10 €": 3.1, "1\xa0000,00\xa0€": 1000}),
    ("R$", {"R$ 1.200,50": 1200.5, "-R$ 3,10": -3.1}),
    ("$", {"$1.200.000": 1.2e6, "$3.100": 3100}),
    ("%", {"12,5%": 12.5, "3,125 %": 3.125}),
    ("kg", {"1,5 kg": 1.5, "2,25 kg": 2.25}),
]
LOOKALIKES = [
    ["1st", "2nd"],
    ["4th", "5th"],
    ["2A", "3A"],
    ["1B", "SS"],
    ["3D", "2D"],
    ["CAD1", "CAD2"],
    ["5 kg", "6 lb"],
    ["£5", "$6"],
    ["12 Main", "13 Oak"],
    ["5 pm", "6 pm"],
    ["10+", "20+"],
    ["5'", "6'"],
    ["18-24", "25-34"],
    ["192.168.100.200", "10.200.100.100"],
]


def units_of(matrix):
    return dict(matrix._view.store.metadata.units)


@pytest.mark.parametrize("sep", [",", ";"])
@pytest.mark.parametrize(("unit", "values"), WITH_POINTS + WITH_COMMAS, ids=lambda it: ascii(it)[:20])
def test_each_spelling_gives_its_number_and_unit(read, unit, values, sep):
    matrix = read(table_of(sep, v=values))
    assert_array_equal(matrix["v"], list(values.values()))
    assert (matrix.categories, units_of(matrix), matrix.warned) == ({}, {"v": unit} if unit else {}, "")


def test_the_kernels_read_long_columns_of_amounts(read, kernel):
    cents = np.random.default_rng(0).integers(-30_000, 200_000, 3000)
    prices = [f"${it / 100:,.2f}" if it >= 0 else f"(${-it / 100:,.2f})" for it in cents]
    matrix = read(table_of(price=prices, share=[f"{it / 100}%" for it in cents]), dtype=None)
    assert_array_equal(matrix[:, 1:], np.float32([cents / 100] * 2).T, strict=True)
    assert "$" in str(matrix)


@pytest.mark.parametrize("note", ["plain", "two\nlines"])
def test_a_late_number_without_the_unit_is_noticed_in_any_kind_of_line(read, kernel, note):
    matrix = read(table_of(v=["5 kg"] * 20_000 + ["6"], note=["a"] * 20_000 + [note]))
    assert (matrix["v"][-1], "some have no unit" in matrix.warned) == ("6", True)


def test_an_amount_that_float32_would_change_makes_float64(read, kernel):
    assert read(table_of(v=["$1.50"] * 50 + ["$262144.01"]), dtype=None)["v"][-1] == np.float64(262144.01)


def test_lookalikes_stay_text(read):
    matrix = read(table_of(**{f"v{at}": cells for at, cells in enumerate(LOOKALIKES)}))
    assert list(map(list, matrix.categories.values())) == LOOKALIKES


@pytest.mark.parametrize(
    ("cells", "warning"),
    [
        (["3B", "4B"], "alone"),
        (["300 K", "310 K"], "alone"),
        (["$5"] * 20_000 + ["€6"], "not all its amounts are in $"),
        (["5 kg"] * 3 + ["6"], "some have no unit"),
    ],
    ids=lambda it: ascii(it)[:20],
)
def test_a_column_in_doubt_stays_text_and_says_why(read, cells, warning):
    matrix = read(table_of(v=cells))
    assert (list(matrix["v"]), warning in matrix.warned) == (cells, True)


@pytest.mark.parametrize("cell", ["4B", "4x", "4%", "4 kg", "2A", "<4"])
@pytest.mark.parametrize("rows", [9, 20_000])
def test_one_decorated_cell_among_bare_numbers_is_a_slip(read, cell, rows):
    with pytest.raises(mm.ParseError, match=f"line {rows + 2}, column 2.*'{cell}'"):
        read(table_of(v=["5"] * rows + [cell, "6"]))


@pytest.mark.parametrize("sep", [",", ";"])
@pytest.mark.parametrize("cell", ["1,200", "€1,200", "R$ 1,200", "1,200%", "€1.200", "$1.200"])
def test_a_separator_that_could_be_a_decimal_mark_is_refused_with_both_readings(read, cell, sep):
    text = table_of(sep, v=[cell, cell])
    with pytest.raises(mm.ParseError, match="line 2, column 2") as caught:
        read(text)
    assert {read(text, **options)["v"][0] for options in advised_options(caught.value)[:2]} == {1.2, 1200}


@pytest.mark.parametrize(("grouped", "fraction"), [("1,200", "2.5"), ("1.200", "2,5")])
def test_another_column_can_show_the_decimal_mark(read, grouped, fraction):
    assert read(table_of(";", v=[grouped], w=[fraction]))[0].tolist() == [7, 1200, 2.5]


def test_so_can_another_column_of_amounts(read):
    assert read(table_of(v=["1,200"], w=["$2.50"]))[0].tolist() == [7, 1200, 2.5]


def test_prices_of_fuel_have_three_decimals(read):
    assert read(table_of(v=["$3.459", "$3.100"]))["v"].tolist() == [3.459, 3.1]


def test_between_commas_a_quoted_list_makes_no_decimal_comma(read):
    with pytest.raises(mm.ParseError, match="'1,2'.*decimal=','"):
        read(table_of(v=["1,2", "3,4"], w=["1.234", "5.678"]))


@pytest.mark.parametrize(
    ("text", "columns", "rows"),
    [
        ("1%,5kg\n2%,6kg\n", ("0", "1"), [[1, 5], [2, 6]]),
        ("5 kg,6 kg,1\n7 kg,8 kg,2\n", ("0", "1", "2"), [[5, 6, 1], [7, 8, 2]]),
        ("weight\n5 kg\n6 kg\n", ("weight",), [[5], [6]]),
        ("count\n1.234.567\n2.000\n", ("count",), [[1234567], [2000]]),
        ("Title\nprice;share\n5,50 €;1,5%\n6,10 €;2,5%\n", ("price", "share"), [[5.5, 1.5], [6.1, 2.5]]),
        ("1 apple\n2 pears\n", ("0", "1"), [[1, 0], [2, 1]]),
        ("A title\n100,200,300\n101,201,301\n", ("0", "1", "2"), [[100, 200, 300], [101, 201, 301]]),
    ],
)
def test_amounts_show_the_dialect_and_the_first_row_as_numbers_do(read, text, columns, rows):
    matrix = read(text)
    assert (matrix.columns, matrix[:].tolist()) == (columns, rows)
