"""Telling a line of units from a line of names."""

import re
from collections.abc import Sequence

_SYMBOL = (
    r"[fpnuµμmcdhkMGT]?(?:m|g|s|A|K|V|W|J|N|Pa|Hz|[lL]|mol|eV|Wh|Ah|bar|rad|[oO]hms?|Ω|Sv|Gy|lx)|[CFST]|[kMGT]B"
    r"|h|hrs?|sec|min|d|yrs?|ft|in|mi|lbs?|kts?|mph|rpm|psi|atm|pp[mbt]|dB\w?|px|mmHg|cal|kcal|USD|EUR|GBP"
)
_WORD = (
    r"(?i:(?:milli|micro|centi|kilo)?(?:seconds?|met(?:er|re)s?|grams?|volts?|amps?|watts?|lit(?:er|re)s?)"
    r"|minutes|hours|days|years|percent|unitless|counts|celsius|kelvin|fahrenheit|knots|feet|inches"
    r"|deg(?:rees?)?[ _]?(?:[a-z]|north|east|celsius)?|utc|[ymdhs]{2,4}(?:[-/:. T][ymdhs]{2,4})+)"
)
_FACTOR = rf"(?:{_SYMBOL}|{_WORD}|[°º]\s?[A-Z]?|[%‰$€£])(?:\^?-?\d|[²³]|\*\*-?\d)?"
_UNIT = (
    rf"(?!\([\d.,]+\)|.[-+.\d]+[,\s]+[-+.\d])(?:\[.*\]|\(.*\))|(?:1/)?{_FACTOR}(?:[/*·. ]{_FACTOR}){{0,4}}"
)
_ALSO_A_NAME = r"[^sm%]|[A-Za-z]{4,}(?<!deg[CFKT])|[A-Z]{3}|min|in|\w\d"


def is_unit(text: str) -> bool:
    """Such as `m/s`, `Deg C`, `%`, `W/m^2` or `[ticks]`."""
    return len(text) <= 32 and re.fullmatch(_UNIT, text.strip()) is not None


def cannot_be_names(texts: Sequence[str]) -> bool:
    """Units that are sure enough to give way to the line above. `T V` and `hours volts` are also names."""
    symbols = [
        text.strip() for text in texts[:256] if is_unit(text) and not re.fullmatch(_ALSO_A_NAME, text.strip())
    ]
    return bool(symbols) and are_units(texts)


def are_units(texts: Sequence[str]) -> bool:
    """Most of them are. Single letters and `min` could as well be names, so those alone must all be."""
    filled = [text.strip() for text in texts[:256] if text.strip() not in ("", "-")]
    units = list(filter(is_unit, filled))
    is_sure = any(
        not (len(unit) == 1 and unit.isalpha()) and not re.fullmatch(r"min|in|\w\d", unit) for unit in units
    )
    if is_sure:
        return 2 * len(units) >= len(filled)
    return bool(filled) and len(units) == len(filled) and not any(unit[-1].isdigit() for unit in units)
