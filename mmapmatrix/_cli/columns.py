"""Columns as a flag names them."""

import mmapmatrix as mm
from mmapmatrix._cli.flags import items


def columns_of(arguments: list[str], matrix: mm.Matrix) -> list[str | int]:
    """A name that is there wins over being split at its commas, or read as a position."""
    known = set(matrix.columns)
    names = [name for given in arguments for name in ([given] if given in known else items([given]))]
    return [int(name) if name not in known and name.removeprefix("-").isdecimal() else name for name in names]
