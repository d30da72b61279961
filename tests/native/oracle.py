"""Decimal text to numbers by exact arithmetic, with nothing of the parser's."""

import math
from decimal import Decimal
from fractions import Fraction

import numpy as np


def exact(text):
    return Fraction(text.lower().replace("d", "e"))


def nearest_float(text, dtype):
    """Ties go to even. None where the number is too large."""
    info, size = np.finfo(dtype), abs(exact(text))
    if size:
        exponent = size.numerator.bit_length() - size.denominator.bit_length()
        exponent -= size < Fraction(2) ** exponent
        step = Fraction(2) ** (max(exponent, info.minexp) - info.nmant)
        size = round(size / step) * step
    if size > Fraction(float(info.max)):
        return None
    return math.copysign(float(size), -1 if text.startswith("-") else 1)


def error_in_last_places(text, dtype):
    """How far the nearest float is from the number, in units of the last digit that was written."""
    value, last_place = nearest_float(text, dtype), Decimal(text.lower().replace("d", "e")).as_tuple().exponent
    return math.inf if value is None else abs(Fraction(value) - exact(text)) / Fraction(10) ** last_place


def decimal_text(value):
    """A fraction whose denominator is a power of two, in full."""
    places = value.denominator.bit_length() - 1
    digits = str(value.numerator * 5**places).rjust(places + 1, "0")
    return f"{digits[: len(digits) - places]}.{digits[len(digits) - places :]}"
