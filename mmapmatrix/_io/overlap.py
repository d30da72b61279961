"""Keeping an output from replacing what it is made of."""

import os
import sys
from collections.abc import Iterable
from contextlib import suppress

from mmapmatrix._io.companions import meta_path
from mmapmatrix._io.paths import STANDARD_INPUT, is_url


def refuse_output_among(paths: Iterable[str], out: str) -> None:
    """`out` may be a folder of parts, which is replaced with all that is in it."""
    written = list(filter(os.path.exists, (out, meta_path(out))))
    for path in paths if written else ():
        folder = os.path.dirname(os.path.realpath(path))
        is_inside = not is_url(path) and path != STANDARD_INPUT and is_same_file(folder, out)
        for name in (name for name in written if is_inside or is_same_file(path, name)):
            verb = "holds" if is_inside else "is"
            raise ValueError(
                f"{name} {verb} a source, so it cannot be the output; choose another name or folder"
            )


def is_same_file(source: str, path: str) -> bool:
    with suppress(OSError):  # standard input may be no file at all
        return not is_url(source) and os.path.samestat(
            os.stat(sys.stdin.fileno() if source == STANDARD_INPUT else source), os.stat(path)
        )
    return False
