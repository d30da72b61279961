"""The `mmapmatrix` command. Each of COMMANDS is a module here, with `add_flags(flags)` and `run(given)`."""

import argparse
import importlib
import os
import sys
import warnings
from collections.abc import Sequence
from typing import Any, NoReturn

import mmapmatrix as mm
from mmapmatrix._cli.flags import Flags
from mmapmatrix._cli.terminal import say

COMMANDS = {
    "convert": "Convert a table in one pass. What is not given is detected.",
    "info": "Summarize a matrix, without a pass over its rows.",
    "profile": "Read every row, and report on each column and on what looks wrong.",
    "head": "Print the first rows, exactly. A terminal gets the columns that fit; a pipe gets them all.",
    "verify": "Read every byte against the stored checksums. Exit status 1 means damage.",
    "fit": "Fit a regressor, save it, and print its error on held-out rows.",
    "predict": "Write a model's prediction for every row, under the row's label.",
}
_USER_ERRORS = (mm.MatrixError, ValueError, LookupError, OSError, MemoryError, ModuleNotFoundError)


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    """Run a command. A warning is a line on standard error; so is an error, with exit status 1."""
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    with warnings.catch_warnings():
        warnings.simplefilter("always", mm.MatrixWarning)
        warnings.showwarning = _show_warning
        try:
            _run(arguments)
        except BrokenPipeError:  # as in `mmapmatrix info x.npy | head`
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            sys.exit(1)
        except _USER_ERRORS as error:
            say(f"error: {_describe(error)}")
            sys.exit(1)
        except KeyboardInterrupt:
            sys.exit(130)
    sys.exit(0)


def _run(arguments: list[str]) -> None:
    arguments = arguments[1:] if arguments[:1] == ["--"] else arguments
    name = arguments[0] if arguments else ""
    if name not in COMMANDS:
        flags = Flags("", mm.__doc__)
        flags.add_argument("--version", action="version", version=f"mmapmatrix {mm.__version__}")
        commands = flags.add_subparsers(metavar="COMMAND", parser_class=argparse.ArgumentParser)
        for each, summary in COMMANDS.items():
            commands.add_parser(each, help=summary)
        if arguments:
            flags.parse_args(arguments)  # prints the help or the version, or says what is wrong
        flags.exit(2, flags.format_help())
    command, flags = importlib.import_module(f"{__name__}.{name}"), Flags(name, COMMANDS[name])
    command.add_flags(flags)
    command.run(flags.read(arguments[1:]))


def _describe(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"{os.fsdecode(error.filename)}: {error.strerror}" if error.filename else error.strerror
    message = str(error.args[0] if isinstance(error, KeyError) and error.args else error)
    return ". ".join([message or type(error).__name__, *getattr(error, "__notes__", ())])


def _show_warning(message: Warning | str, *details: Any, **more: Any) -> None:
    say(f"warning: {message}")
