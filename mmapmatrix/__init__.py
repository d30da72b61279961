"""Numeric tables too big for memory: convert once, open without loading, train on the rows."""

from mmapmatrix._matrix.creating import create
from mmapmatrix._matrix.matrix import Matrix
from mmapmatrix._matrix.opening import open
from mmapmatrix._stats import Stats
from mmapmatrix._store.verifying import verify
from mmapmatrix.errors import FormatError, MatrixError, MatrixWarning, ParseError

__version__ = "0.1.0"

__all__ = [
    "FormatError",
    "Matrix",
    "MatrixError",
    "MatrixWarning",
    "ParseError",
    "Stats",
    "create",
    "open",
    "verify",
]
