"""The parser of the command line."""

import importlib
from typing import Annotated

import typer

from mmapmatrix._version import __version__

_COMMANDS = ("convert", "info", "head", "verify", "fit", "predict")


def application(wanted: str) -> typer.Typer:
    """Only the `wanted` command is imported, if there is one of that name."""
    parser = typer.Typer(
        add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None
    )
    parser.callback()(_options)
    for name in [wanted] if wanted in _COMMANDS else _COMMANDS:
        parser.command(name)(importlib.import_module(f"{__package__}.{name}").command)
    return parser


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
