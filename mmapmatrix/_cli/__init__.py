"""The `mmapmatrix` command. Each module here is one command, run by its function `command`."""

import os
import sys
import warnings
from collections.abc import Sequence
from typing import Any, NoReturn

import mmapmatrix as mm
from mmapmatrix._cli._terminal import say, show_summary

_USER_ERRORS = (mm.MatrixError, ValueError, LookupError, OSError, MemoryError, ModuleNotFoundError)


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    """Run a command. A notice is a line on standard error; so is an error, with exit status 1."""
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    with warnings.catch_warnings():
        warnings.simplefilter("always", mm.MatrixWarning)
        warnings.showwarning = _show_notice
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
    name, *rest = arguments or [""]
    if name == "info" and rest and not any(argument.startswith("-") for argument in rest):
        show_summary(mm.open(rest))  # loading the parser of flags would take longer than this does
        return
    from mmapmatrix._cli._application import application

    application(name)(arguments, prog_name="mmapmatrix")


def _describe(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"{os.fsdecode(error.filename)}: {error.strerror}" if error.filename else error.strerror
    message = str(error.args[0] if isinstance(error, KeyError) and error.args else error)
    return ". ".join([message or type(error).__name__, *getattr(error, "__notes__", ())])


def _show_notice(message: Warning | str, *details: Any, **more: Any) -> None:
    say(f"notice: {message}")
