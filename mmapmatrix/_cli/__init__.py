"""The `mmapmatrix` command. Each module here is one command, run by its function `command`."""

import importlib
import os
import pkgutil
import sys
import warnings
from collections.abc import Sequence
from typing import Annotated, Any, NoReturn

import typer

from mmapmatrix._messages import printable
from mmapmatrix._version import __version__
from mmapmatrix.errors import MatrixError, MatrixWarning

_USER_ERRORS = (MatrixError, ValueError, LookupError, OSError, MemoryError, ModuleNotFoundError)


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    """Run a command. A notice is a line on standard error; so is an error, with exit status 1."""
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    with warnings.catch_warnings():
        warnings.simplefilter("always", MatrixWarning)
        warnings.showwarning = _show_notice
        try:
            _application(arguments)(arguments, prog_name="mmapmatrix")
        except _USER_ERRORS as error:
            _say(f"error: {_describe(error)}")
            sys.exit(1)
    sys.exit(0)


def _application(arguments: list[str]) -> typer.Typer:
    application = typer.Typer(
        add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None
    )
    application.callback()(_options)
    names = [module.name for module in pkgutil.iter_modules(__path__) if not module.name.startswith("_")]
    # Only the command that runs is imported, so that each starts as fast as it can.
    for name in arguments[:1] if arguments and arguments[0] in names else names:
        application.command(name)(importlib.import_module(f"{__name__}.{name}").command)
    return application


def _show_version(asked: bool) -> None:
    if asked:
        print(f"mmapmatrix {__version__}")
        raise typer.Exit


def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Numeric tables too big for memory: convert once, open without loading, train on the rows."""


def _describe(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"{os.fsdecode(error.filename)}: {error.strerror}" if error.filename else error.strerror
    message = str(error.args[0] if isinstance(error, KeyError) and error.args else error)
    return ". ".join([message or type(error).__name__, *getattr(error, "__notes__", ())])


def _show_notice(message: Warning | str, *details: Any, **more: Any) -> None:
    _say(f"notice: {message}")


def _say(line: str) -> None:
    clear_progress_bar = "\r\x1b[K" if sys.stderr.isatty() else ""
    print(clear_progress_bar + printable(line), file=sys.stderr)
