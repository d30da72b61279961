"""`mmapmatrix verify`: check files against their checksums."""

import argparse

from mmapmatrix._base import counted, printable
from mmapmatrix._cli.flags import Flags
from mmapmatrix._cli.terminal import say, show
from mmapmatrix._matrix.verify import check_files, warn_of_unchecked
from mmapmatrix.errors import FormatError


def add_flags(flags: Flags) -> None:
    flags.add_data("Files, globs or folders of .npy, HDF5 or .npz.")
    flags.add_options("progress")


def run(given: argparse.Namespace) -> None:
    verdicts = list(check_files(given.sources, given.key, given.progress))
    for verdict in verdicts:
        outcome = "ok" if verdict.has_checksums else "not checked"
        show(printable(f"{verdict.path}: {'FAILED' if verdict.damage else outcome}"))
    warn_of_unchecked(verdicts)
    damage = [verdict.damage for verdict in verdicts if verdict.damage]
    if len(damage) == 1:
        raise FormatError(damage[0])
    if damage:
        for line in damage:
            say(f"error: {line}")
        raise FormatError(f"{len(damage):,} of {counted(len(verdicts), 'file')} failed")
