"""Numeric tables too big for memory: convert once, open without loading, train on the rows."""

from mmapmatrix._convert.api import convert
from mmapmatrix._convert.create import create
from mmapmatrix._matrix.matrix import Matrix
from mmapmatrix._matrix.opening import open
from mmapmatrix._matrix.verify import verify
from mmapmatrix._pickles import make_public as _make_public
from mmapmatrix._table.moments import Stats
from mmapmatrix._version import __version__ as __version__
from mmapmatrix.errors import FormatError, MatrixError, MatrixWarning, ParseError

__all__ = [
    "FormatError",
    "Matrix",
    "MatrixError",
    "MatrixWarning",
    "ParseError",
    "Stats",
    "convert",
    "create",
    "open",
    "verify",
]


_make_public(__name__, Matrix, Stats)
