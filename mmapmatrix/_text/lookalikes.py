"""Text that stands where a number was meant. It is never dropped as text, and has its own remedy."""

import re

_NUMBER = r"(?:\d+[.,]?\d*|[.,]\d+)(?:[eE][-+]?\d+)?"
_GROUPED = r"\d{1,3}(?:(?:\.\d{3})+(?:,\d+)?|(?:[,'’_\s]\d{2,3})*[,'’_\s]\d{3}(?:[.,]\d+)?)"
_SIGNED = rf"[-+−–]?\s?(?:{_GROUPED}|{_NUMBER})"
_CURRENCY_WORDS = (
    "USD",
    "EUR",
    "GBP",
    "CHF",
    "JPY",
    "CNY",
    "INR",
    "CAD",
    "AUD",
    "kr",
    "kr.",
    "zł",
    "Rs",
    "Rs.",
)
_PLACEHOLDERS = {"na", "nd", "bdl", "bql", "lod", "missing", "nil"}
_CURRENCY = rf"(?:[A-Z]{{0,2}}[$¢£¥\u20a0-\u20bf]|{'|'.join(map(re.escape, _CURRENCY_WORDS))})"
_MARKED = rf"[-+−]?(?:{_CURRENCY}\s*)?{_SIGNED}\s*(?:{_CURRENCY}|[%‰])?"
_REWRITE = "write it as a plain number, or leave the column out with exclude"

# Each is a pattern, whether it is one number with a decoration, and what to say.
_KINDS = [
    (r"[-+]?[1-9]\d{0,2},\d{3}", True, "pass thousands=',' or decimal=',', whichever the comma is"),
    (r"[-+]?\d*,\d+([eE][-+]?\d+)?", True, "if the comma is its decimal point, pass decimal=','"),
    (r"[-+]?\d{1,3}(,\d{2,3})+(\.\d+)?", True, "it has thousands separators; pass thousands=','"),
    (
        r"[-+]?\d{1,3}(\.\d{3})+(,\d+)?",
        True,
        "if it has thousands separators, pass thousands='.' and decimal=','",
    ),
    (
        r"[-+]?\d*\.\d+([eE][-+]?\d+)?",
        True,
        "other cells have a decimal comma; pass decimal to say which is meant",
    ),
    (r"[-+]?\d{1,3}(\s\d{3})+([.,]\d+)?", True, "it has spaces between its thousands; pass thousands=' '"),
    (rf"[-+]?{_GROUPED}", True, "it has thousands separators; pass that character as thousands"),
    (rf"'{_SIGNED}'", True, 'it is in single quotes; pass quotechar="\'"'),
    (rf'"{_SIGNED}"', True, "it is in quotes; pass quotechar='\"'"),
    (rf"{_SIGNED}\s*[%‰]", True, f"it is a percentage; {_REWRITE}"),
    (
        rf"{_CURRENCY}?\s*\({_MARKED}\)|{_SIGNED}-",
        True,
        f"it is a negative amount as accountants write it; {_REWRITE}",
    ),
    (_MARKED, True, f"it is an amount with a currency or other sign; {_REWRITE}"),
    (rf"[<>≤≥~]=?\s*{_SIGNED}", True, "it is a bound, not a value; list it in na_values, or write a number"),
    (rf"""=?["']?{_SIGNED}["']?""", True, f"a spreadsheet has marked it as text; {_REWRITE}"),
    (
        r"#[A-Z/0]+[!?]|#{3,}",
        False,
        "it is a spreadsheet's error value; mend it, or list it in na_values to read it as missing",
    ),
    (
        rf"(?i:[\W_]+|[<>]\s*[a-z]{{2,4}}|n\.?[ad]\.?|{'|'.join(_PLACEHOLDERS)}|\\N)",
        False,
        "if it stands for a missing value, list it in na_values",
    ),
    (rf"{_SIGNED}(\s*[;|,\t]\s*{_SIGNED})+", False, "it holds several numbers; check sep, or use exclude"),
]
_LONGEST = 64  # which also bounds what the patterns can cost


def is_amount(text: str) -> bool:
    """Whether it is a number with a decoration: 1,234.5 or $5 or 12%."""
    kind = _kind(text)
    return kind is not None and kind[1]


def is_word(text: str) -> bool:
    """Whether a cell that is not a number is text in its own right."""
    return _kind(text) is None


def remedy(text: str) -> str | None:
    kind = _kind(text)
    return kind[2] if kind else None


def _kind(text: str) -> tuple[str, bool, str] | None:
    text = text.strip()
    is_name = text[:1].isalpha() and text.replace(" ", "_").isidentifier()
    is_plain = is_name and not text.startswith(_CURRENCY_WORDS) and text.lower() not in _PLACEHOLDERS
    if len(text) > _LONGEST or is_plain:  # so a clean file never waits for the patterns to compile
        return None
    return next((kind for kind in _KINDS if re.fullmatch(kind[0], text)), None)
