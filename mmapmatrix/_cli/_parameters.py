"""The arguments and flags that several commands have."""

from typing import Annotated

import typer

Sources = Annotated[
    list[str], typer.Argument(metavar="DATA...", help="A matrix, or the files, glob or folder of its parts.")
]
Key = Annotated[str | None, typer.Option(help="The array inside an HDF5 or .npz file.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace the output if it exists.")]
