"""`mmapmatrix verify`."""

from typing import Annotated

import typer

from mmapmatrix._cli._terminal import say, show
from mmapmatrix._messages import counted, notify, printable
from mmapmatrix._store.verifying import check_files, nothing_to_check
from mmapmatrix.errors import FormatError


def command(
    sources: Annotated[list[str], typer.Argument(help="Files, globs or folders of .npy, HDF5 or .npz.")],
    key: Annotated[str | None, typer.Option(help="The array inside HDF5 or .npz.")] = None,
    progress: Annotated[bool | None, typer.Option(help="Show a bar. The default: on a terminal.")] = None,
) -> None:
    """Read every byte against the stored checksums. Exit status 1 means damage."""
    verdicts = list(check_files(sources, key, progress))
    for verdict in verdicts:
        outcome = "ok" if verdict.has_checksums else "not checked"
        show(printable(f"{verdict.path}: {'FAILED' if verdict.damage else outcome}"))
    unchecked = [verdict.path for verdict in verdicts if not verdict.has_checksums]
    if unchecked:
        notify(nothing_to_check(unchecked))
    damage = [verdict.damage for verdict in verdicts if verdict.damage]
    if len(damage) == 1:
        raise FormatError(damage[0])
    if damage:
        for line in damage:
            say(f"error: {line}")
        raise FormatError(f"{len(damage):,} of {counted(len(verdicts), 'file')} failed")
