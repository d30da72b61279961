"""The read options as flags: from the words of a command line to what the library takes."""

import csv
from collections.abc import Mapping
from typing import Any

_LISTS = ("names", "usecols", "exclude", "categorical", "na_values")
_SWITCHABLE = ("header", "index_col", "skiprows", "quotechar", "comment")


def read_options(flags: Mapping[str, Any]) -> dict[str, Any]:
    """Flags that were not given are None, and are left out."""
    return {name: _value(name, given) for name, given in flags.items() if given is not None}


def items(given: list[str]) -> list[str]:
    """A flag may be repeated, and each may list several values, quoted as in a CSV."""
    return [
        item.strip() for flag in given for item in next(csv.reader([flag], skipinitialspace=True), []) or [""]
    ]


def _value(name: str, given: Any) -> Any:
    if name in _LISTS:
        return items(given)
    if name in _SWITCHABLE and given.lower() == "none":
        return None
    if name in ("header", "skiprows") and given != "infer":
        numbers = [number.strip() for number in given.split(",") if number.strip()]
        if not numbers or not all(map(str.isdecimal, numbers)) or (name == "header" and "," in given):
            raise ValueError(f"--{name} takes a number or none, not {given!r}")
        return list(map(int, numbers)) if "," in given else int(given)
    return given
