"""The parser of the command line, and flags made from the table of options."""

import argparse
import csv
import re
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from mmapmatrix._table.option_checks import INFER
from mmapmatrix._table.options import OPTIONS


class Flags(argparse.ArgumentParser):
    """A flag takes whatever word follows it, as `--na-values -999,-1` needs, and operands may stand anywhere."""

    def __init__(self, command: str, description: str | None) -> None:
        super().__init__(f"mmapmatrix {command}".strip(), description=description, allow_abbrev=False)

    def add_options(self, *names: str) -> None:
        for name in names:
            option = OPTIONS[name]
            settings = {**FORMS[option.form][0], **({"metavar": option.metavar} if option.metavar else {})}
            flag = "--" + (option.flag or name).replace("_", "-")
            self.add_argument(flag, dest=name, help=option.help, **settings)

    def add_data(self, help: str = "A matrix, or the files, glob or folder of its parts.") -> None:
        self.add_argument("sources", nargs="+", metavar="DATA", help=help)
        self.add_options("key")

    def add_out(self, metavar: str, help: str) -> None:
        self.add_argument("-o", "--out", required=True, metavar=metavar, help=help)

    def read(self, arguments: Sequence[str]) -> argparse.Namespace:
        takes_value = {flag for each in self._actions if each.nargs is None for flag in each.option_strings}
        flags, operands, words = [], list[str](), iter(arguments)
        for word in words:
            if word == "--":
                operands += words
            elif word == "-" or not word.startswith("-"):
                operands.append(word)
            else:
                value = next(words, None) if word in takes_value else None
                flags.append(word if value is None else f"{word}={value}")
        # Before Python 3.13, argparse drops a value of "--". No real argument can hold the NUL that guards it.
        guarded = [re.sub("^([^=]*)=--$", "\\1=\0", flag) for flag in flags]
        found = self.parse_args([*guarded, "--", *operands] if operands else guarded)
        for name, value in vars(found).items():
            if isinstance(value, list):
                setattr(found, name, ["--" if item == "\0" else item for item in value])
        return found


def options_of(flags: argparse.Namespace) -> dict[str, Any]:
    """The keyword arguments for those options that were given."""
    given = {name: value for name, value in vars(flags).items() if name in OPTIONS and value is not None}
    return {name: FORMS[OPTIONS[name].form][1](name, value) for name, value in given.items()}


def items(given: list[str]) -> list[str]:
    """A flag may be repeated, and each may list several values, quoted as in a CSV."""
    return [
        item.strip() for flag in given for item in next(csv.reader([flag], skipinitialspace=True), []) or [""]
    ]


def _as_it_is(name: str, given: Any) -> Any:
    return given


def _optional(name: str, given: str) -> str | None:
    return None if given.lower() == "none" else given


def _lines(name: str, given: str, takes_list: bool = True) -> Any:
    if given == INFER or _optional(name, given) is None:
        return _optional(name, given)
    numbers = [number.strip() for number in given.split(",") if number.strip()]
    if not numbers or not all(map(str.isdecimal, numbers)) or ("," in given and not takes_list):
        raise ValueError(f"--{name} takes a number or none, not {given!r}")
    return list(map(int, numbers)) if "," in given else int(given)


FORMS: dict[str, tuple[dict[str, Any], Callable[[str, Any], Any]]] = {
    "text": ({}, _as_it_is),
    "optional": ({}, _optional),
    "integer": ({"type": int}, _as_it_is),
    "line": ({}, partial(_lines, takes_list=False)),
    "lines": ({}, _lines),
    "list": ({"action": "append"}, lambda name, given: items(given)),
    "flag": ({"action": "store_true"}, _as_it_is),
    "switch": ({"action": argparse.BooleanOptionalAction}, _as_it_is),
}
"""For each form of an option: how argparse takes its flag, and what makes the argument of that."""
