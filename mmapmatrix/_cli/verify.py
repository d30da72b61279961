"""`mmapmatrix verify`: check files against their checksums."""

import argparse

from mmapmatrix._base import counted, printable
from mmapmatrix._cli.flags import Flags
from mmapmatrix._cli.terminal import say, show
from mmapmatrix._matrix.verify import check_files
from mmapmatrix.errors import FormatError


def add_flags(flags: Flags) -> None:
    flags.add_data("Files, globs or folders of .npy, HDF5 or .npz.")
    flags.add_options("progress")


def run(given: argparse.Namespace) -> None:
    verdicts = list(check_files(given.sources, given.key, given.progress))
    for verdict in verdicts:
        outcome = "ok" if verdict.has_checksums else "not checked"
        show(printable(f"{verdict.path}: {'FAILED' if verdict.damage else outcome}"))
    faults = [verdict.fault for verdict in verdicts if verdict.fault]
    if len(faults) == 1:
        raise FormatError(faults[0])
    if faults:
        for line in faults:
            say(f"error: {line}")
        raise FormatError(f"{len(faults):,} of {counted(len(verdicts), 'file')} failed")
