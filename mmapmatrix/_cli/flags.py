"""The parser of the command line, and flags made from the table of options."""

from __future__ import annotations

import argparse
import csv
import io
import json
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import mmapmatrix as mm
from mmapmatrix._table.options import INFER, OPTIONS


class Flags(argparse.ArgumentParser):
    """A parser whose flags take whatever word follows, as `--na-values -999,-1` needs. Operands may stand anywhere."""

    def __init__(self, command: str, description: str | None) -> None:
        super().__init__(f"mmapmatrix {command}".strip(), description=description, allow_abbrev=False)

    def add_options(self, *names: str) -> None:
        for name in names:
            option = OPTIONS[name]
            settings = {**FORMS[option.form][0], **({"metavar": option.metavar} if option.metavar else {})}
            self.add_argument(f"--{_flag_for(name)}", dest=name, help=option.help.replace("%", "%%"), **settings)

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


def flags_of(options: Mapping[str, Any]) -> list[str]:
    """The words that `options_of` reads as these keyword arguments."""
    words = []
    for name, value in options.items():
        form, flag = OPTIONS[name].form, _flag_for(name)
        if form in ("flag", "switch"):
            words += [f"--{flag}"] if value else [f"--no-{flag}"] * (form == "switch")
        elif form == "dict":  # it may hold secrets
            words += [f"--{flag}", "..."]
        elif isinstance(value, dict):
            words += [f"--{flag}", json.dumps(value)]
        elif isinstance(value, list):
            line = io.StringIO()
            csv.writer(line, lineterminator="," * (form == "lines" and len(value) == 1)).writerow(value)
            words += [f"--{flag}", line.getvalue()]
        else:
            words += [f"--{flag}", "none" if value is None else "tab" if value == "\t" else str(value)]
    return words


def items(given: list[str]) -> list[str]:
    """The values of a flag that may be repeated, each time with several values that are quoted as in a CSV."""
    return [item.strip() for flag in given for item in next(csv.reader([flag], skipinitialspace=True), []) or [""]]


def _flag_for(name: str) -> str:
    """An option's flag, without its two dashes."""
    return (OPTIONS[name].flag or name).replace("_", "-")


def _as_it_is(name: str, given: Any) -> Any:
    return given


def _optional(name: str, given: str) -> str | None:
    return None if given.lower() == "none" else given


def _lines(name: str, given: str) -> Any:
    if given == INFER or _optional(name, given) is None:
        return _optional(name, given)
    numbers = [number.strip() for number in given.split(",") if number.strip()]
    if not numbers or not all(map(str.isdecimal, numbers)):
        raise ValueError(f"--{name} takes a number, a list such as 0,1, or none, not {given!r}")
    return list(map(int, numbers)) if "," in given else int(given)


def _list_or_dict(name: str, given: list[str]) -> Any:
    """A flag's values as a list, or as a dict if they are JSON, which no list of names or values looks like."""
    dicts = [flag for flag in given if re.match(r"""\s*\{\s*["'].*:""", flag)]
    if not dicts:
        return items(given)
    if len(dicts) < len(given):
        raise ValueError(f"--{_flag_for(name)} takes either lists or dicts, not both")
    example = '{"a": ["x", "y"]}'
    return {column: values for text in dicts for column, values in _dict(name, text, example).items()}


def _list_or_switch(name: str, given: list[str]) -> Any:
    return given[0].lower() == "true" if len(given) == 1 and given[0].lower() in ("true", "false") else items(given)


def _dict(name: str, given: str, example: str = '{"anon": true}') -> Any:
    try:
        return json.loads(given)
    except json.JSONDecodeError as error:
        raise ValueError(f"--{_flag_for(name)} takes a dict as JSON, such as '{example}' ({error})") from None


FORMS: dict[str, tuple[dict[str, Any], Callable[[str, Any], Any]]] = {
    "text": ({}, _as_it_is),
    "optional": ({}, _optional),
    "integer": ({"type": int}, _as_it_is),
    "lines": ({}, _lines),
    "list": ({"action": "append"}, lambda name, given: items(given)),
    "list or dict": ({"action": "append"}, _list_or_dict),
    "list or switch": ({"action": "append"}, _list_or_switch),
    "text or dict": ({}, lambda name, given: _dict(name, given) if given.lstrip().startswith("{") else given),
    "dict": ({}, _dict),
    "flag": ({"action": "store_true"}, _as_it_is),
    "switch": ({"action": argparse.BooleanOptionalAction}, _as_it_is),
}
"""For each form of an option: how argparse takes its flag, and the function that makes the argument from that."""


# ---- Columns as a flag names them.


def columns_of(arguments: list[str], matrix: mm.Matrix) -> list[str | int]:
    """The columns that a flag names. A name that exists wins over being split at its commas, or read as a position."""
    known = {*matrix.columns, *matrix.side_columns}
    names = [name for given in arguments for name in ([given] if given in known else items([given]))]
    return [int(name) if name not in known and name.removeprefix("-").isdecimal() else name for name in names]
