"""Text that stands where a number was meant. It is never dropped as text, and its error names the cause."""

import re
from functools import lru_cache

_NUMBER = r"(?:\d+[.,]?\d*|[.,]\d+)(?:[eE][-+]?\d+)?"
_GROUPED = r"\d{1,3}(?:(?:\.\d{3})+(?:,\d+)?|(?:[,'’_\s]\d{2,3})*[,'’_\s]\d{3}(?:[.,]\d+)?)"
_SIGNED = rf"[-+−–]?\s?(?:{_GROUPED}|{_NUMBER})"
_CURRENCY_WORDS: tuple[str, ...] = ("USD", "EUR", "GBP", "CHF", "JPY", "CNY", "INR", "CAD", "AUD")
_CURRENCY_WORDS += ("kr", "kr.", "zł", "Rs", "Rs.")
_PLACEHOLDERS = {"na", "nd", "bdl", "bql", "lod", "missing", "nil"}
_CURRENCY = rf"(?:[A-Z]{{0,2}}[$¢£¥\u20a0-\u20bf]|{'|'.join(map(re.escape, _CURRENCY_WORDS))})"
_MARKED = rf"[-+−]?(?:{_CURRENCY}\s*)?{_SIGNED}\s*(?:{_CURRENCY}|[%‰])?"
_REWRITE = "it has to be a plain number"
_FIXED = r"\d*\.\d+"
_SCIENTIFIC = r"\d*\.\d*[eEdD][-+]\d{2,3}"
_TOUCHING = "it is numbers that touch, as full fields of a fixed width do; write them with a separator"

_MISSING = rf"(?i:[\W_]+|[<>]\s*[a-z]{{2,4}}|n\.?[ad]\.?|{'|'.join(_PLACEHOLDERS)}|\\N)"

# Each is a sample, its pattern, and its cause. The first that matches counts.
# fmt: off
AMOUNTS = [
    ("1,234", r"[-+]?[1-9]\d{0,2},\d{3}", "its comma is a decimal point or parts the thousands"),
    ("1,5", r"[-+]?\d*,\d+([eE][-+]?\d+)?", "it has a decimal comma"),
    ("1,234.5", r"[-+]?\d{1,3}(,\d{2,3})+(\.\d+)?", "it has commas between its thousands"),
    ("1.234,5", r"[-+]?\d{1,3}(\.\d{3})+(,\d+)?", "it has points between its thousands"),
    ("1.5", r"[-+]?\d*\.\d+([eE][-+]?\d+)?", "other cells have a decimal comma"),
    ("1 234", r"[-+]?\d{1,3}(\s\d{3})+([.,]\d+)?", "it has spaces between its thousands"),
    ("1'234", rf"[-+]?{_GROUPED}", "it has thousands separators"),
    ("'5'", rf"'{_SIGNED}'", "it is in single quotes"),
    ('"5"', rf'"{_SIGNED}"', "it is in quotes"),
    ("12%", rf"{_SIGNED}\s*[%‰]", f"it is a percentage; {_REWRITE}"),
    ("($5)", rf"{_CURRENCY}?\s*\({_MARKED}\)|{_SIGNED}-",
        f"it is a negative amount as accountants write it; {_REWRITE}"),
    ("$5", _MARKED, f"it is an amount with a currency or other sign; {_REWRITE}"),
    ("<0.01", rf"[<>≤≥~]=?\s*{_SIGNED}", "it is a bound, not a value"),
    ('="007"', rf"""=?["']?{_SIGNED}["']?""", f"a spreadsheet has marked it as text; {_REWRITE}"),
]
DAMAGED = [
    ("1.0E+00-2.0E+00", rf"[-+]?{_SCIENTIFIC}(?:[-+]?{_SCIENTIFIC}|[-+]{_FIXED})+|[-+]?{_FIXED}(?:[-+]{_SCIENTIFIC})+",
        _TOUCHING),
    ("-1.25-2.50", rf"-{_FIXED}-{_FIXED}|[-+]?{_FIXED}(?:-{_FIXED}){{2,}}|-?\d+\.\d{{5,}}\.\d{{3,}}", _TOUCHING),
    ("2.5-120", r"[-+]?\d?\.\d+[-+](?:[12]\d\d|3[0-2]\d)",
        "Fortran leaves out the E before an exponent of three digits; write it with a format such as ES15.6E3"),
    ("1\x009", r"(?=.*\d)[-+\d.,eE]*\0[-+\d.,eE\0]*", "it has a NUL byte, so the file may be damaged"),
]
OTHERS = [
    ("#DIV/0!", r"#[A-Z/0]+[!?]|#{3,}",
        "it is a spreadsheet's error value"),
    ("n.d.", _MISSING, "it looks like a placeholder"),
    ("1;2;3", rf"{_SIGNED}(\s*[;|,\t]\s*{_SIGNED})+", "it holds several numbers"),
]
# fmt: on
_LONGEST = 64  # which also bounds what the patterns can cost


def is_amount(text: str) -> bool:
    """Whether it is a number with a decoration: 1,234.5 or $5 or 12%."""
    return _kind(text) in AMOUNTS


def is_damaged(text: str) -> bool:
    """Whether it was a number, or several, before its writer or its disk spoiled it."""
    return _kind(text) in DAMAGED


def is_meant_as_number(text: str) -> bool:
    return _kind(text) in AMOUNTS + DAMAGED


def may_touch(text: str) -> bool:
    """Such as 1.25-2.50, which is a range among labels, but two numbers among fields of a fixed width."""
    found = re.fullmatch(r"\d+\.(\d{2,})-\d+\.(\d+)", text)
    return found is not None and len(found[1]) == len(found[2])


def are_touching(text: str) -> bool:
    return cause(text) == _TOUCHING or may_touch(text)


def is_word(text: str) -> bool:
    """Whether a cell that is not a number is text in its own right."""
    return _kind(text) is None


def cause(text: str) -> str | None:
    kind = _kind(text)
    return kind[2] if kind else None


def _kind(text: str) -> tuple[str, str, str] | None:
    if len(text := text.strip()) <= _LONGEST:
        return _first_match(text)
    start = re.match(r"[-+\d.eEdD]*\d(?=-\d*\.)", text[:_LONGEST])  # a whole row of numbers may touch
    return _kind(start[0]) if start and is_damaged(start[0]) else None


@lru_cache(maxsize=1024)  # detection asks several things of the same cells, and many files have one header
def _first_match(text: str) -> tuple[str, str, str] | None:
    is_name = text[:1].isalpha() and text.replace(" ", "_").isidentifier()
    if is_name and not text.startswith(_CURRENCY_WORDS) and text.lower() not in _PLACEHOLDERS:
        return None  # so a clean file never waits for the patterns to compile
    if re.fullmatch(r"\d{4}-\d\d-\d\d[-+ \d:.TZ]*", text):
        return None  # nor does one with dates
    return next((kind for kind in AMOUNTS + DAMAGED + OTHERS if re.fullmatch(kind[1], text)), None)
