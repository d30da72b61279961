"""What the commands that open a matrix share."""

import io
import sys
from typing import Annotated

import typer

import mmapmatrix as mm

Sources = Annotated[
    list[str], typer.Argument(metavar="DATA...", help="A matrix, or the files, glob or folder of its parts.")
]
Key = Annotated[str | None, typer.Option(help="The array inside an HDF5 or .npz file.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace the output if it exists.")]


def open_sources(sources: list[str], key: str | None) -> mm.Matrix:
    return mm.open(sources, key=key)


def show(text: str) -> None:
    """Print, with "?" for what the terminal's encoding lacks."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    print(text, flush=True)
