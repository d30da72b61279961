"""Text that stands where a number was meant. It is never dropped as text, and has its own remedy."""

import re

_NUMBER = r"(?:\d+[.,]?\d*|[.,]\d+)(?:[eE][-+]?\d+)?"
_GROUPED = r"\d{1,3}(?:(?:\.\d{3})+(?:,\d+)?|(?:[,'’_\s]\d{2,3})*[,'’_\s]\d{3}(?:[.,]\d+)?)"
_SIGNED = rf"[-+−–]?\s?(?:{_GROUPED}|{_NUMBER})"
_CURRENCY_WORDS: tuple[str, ...] = ("USD", "EUR", "GBP", "CHF", "JPY", "CNY", "INR", "CAD", "AUD")
_CURRENCY_WORDS += ("kr", "kr.", "zł", "Rs", "Rs.")
_PLACEHOLDERS = {"na", "nd", "bdl", "bql", "lod", "missing", "nil"}
_CURRENCY = rf"(?:[A-Z]{{0,2}}[$¢£¥\u20a0-\u20bf]|{'|'.join(map(re.escape, _CURRENCY_WORDS))})"
_MARKED = rf"[-+−]?(?:{_CURRENCY}\s*)?{_SIGNED}\s*(?:{_CURRENCY}|[%‰])?"
_REWRITE = "write it as a plain number, or leave the column out with exclude"

_MISSING = rf"(?i:[\W_]+|[<>]\s*[a-z]{{2,4}}|n\.?[ad]\.?|{'|'.join(_PLACEHOLDERS)}|\\N)"

# Each is a sample, its pattern, and what to say. The first that matches counts.
# fmt: off
AMOUNTS = [
    ("1,234", r"[-+]?[1-9]\d{0,2},\d{3}", "pass thousands=',' or decimal=',', whichever the comma is"),
    ("1,5", r"[-+]?\d*,\d+([eE][-+]?\d+)?", "if the comma is its decimal point, pass decimal=','"),
    ("1,234.5", r"[-+]?\d{1,3}(,\d{2,3})+(\.\d+)?", "it has thousands separators; pass thousands=','"),
    ("1.234,5", r"[-+]?\d{1,3}(\.\d{3})+(,\d+)?", "if it has thousands separators, pass thousands='.' and decimal=','"),
    ("1.5", r"[-+]?\d*\.\d+([eE][-+]?\d+)?", "other cells have a decimal comma; pass decimal to say which is meant"),
    ("1 234", r"[-+]?\d{1,3}(\s\d{3})+([.,]\d+)?", "it has spaces between its thousands; pass thousands=' '"),
    ("1'234", rf"[-+]?{_GROUPED}", "it has thousands separators; pass that character as thousands"),
    ("'5'", rf"'{_SIGNED}'", 'it is in single quotes; pass quotechar="\'"'),
    ('"5"', rf'"{_SIGNED}"', "it is in quotes; pass quotechar='\"'"),
    ("12%", rf"{_SIGNED}\s*[%‰]", f"it is a percentage; {_REWRITE}"),
    ("($5)", rf"{_CURRENCY}?\s*\({_MARKED}\)|{_SIGNED}-",
        f"it is a negative amount as accountants write it; {_REWRITE}"),
    ("$5", _MARKED, f"it is an amount with a currency or other sign; {_REWRITE}"),
    ("<0.01", rf"[<>≤≥~]=?\s*{_SIGNED}", "it is a bound, not a value; list it in na_values, or write a number"),
    ('="007"', rf"""=?["']?{_SIGNED}["']?""", f"a spreadsheet has marked it as text; {_REWRITE}"),
]
OTHERS = [
    ("#DIV/0!", r"#[A-Z/0]+[!?]|#{3,}",
        "it is a spreadsheet's error value; mend it, or list it in na_values to read it as missing"),
    ("n.d.", _MISSING, "if it stands for a missing value, list it in na_values"),
    ("1;2;3", rf"{_SIGNED}(\s*[;|,\t]\s*{_SIGNED})+", "it holds several numbers; check sep, or use exclude"),
]
# fmt: on
_LONGEST = 64  # which also bounds what the patterns can cost


def is_amount(text: str) -> bool:
    """Whether it is a number with a decoration: 1,234.5 or $5 or 12%."""
    return _kind(text) in AMOUNTS


def is_word(text: str) -> bool:
    """Whether a cell that is not a number is text in its own right."""
    return _kind(text) is None


def remedy(text: str) -> str | None:
    kind = _kind(text)
    return kind[2] if kind else None


def _kind(text: str) -> tuple[str, str, str] | None:
    text = text.strip()
    is_name = text[:1].isalpha() and text.replace(" ", "_").isidentifier()
    is_plain = is_name and not text.startswith(_CURRENCY_WORDS) and text.lower() not in _PLACEHOLDERS
    if len(text) > _LONGEST or is_plain:  # so a clean file never waits for the patterns to compile
        return None
    return next((kind for kind in AMOUNTS + OTHERS if re.fullmatch(kind[1], text)), None)
