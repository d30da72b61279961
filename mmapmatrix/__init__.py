"""Numeric tables too big for memory: convert once, open without loading, train on the rows."""

from typing import TYPE_CHECKING

from mmapmatrix._convert.api import convert
from mmapmatrix._convert.create import Appender as _Appender
from mmapmatrix._convert.create import create
from mmapmatrix._matrix.groupby import GroupBy
from mmapmatrix._matrix.matrix import Folds, Matrix
from mmapmatrix._matrix.opening import open
from mmapmatrix._matrix.verify import verify
from mmapmatrix._saving import hide_annotations as _hide_annotations
from mmapmatrix._saving import make_public as _make_public
from mmapmatrix._table.moments import Stats
from mmapmatrix._version import __version__ as __version__
from mmapmatrix._view.index import Index
from mmapmatrix.errors import FormatError, MatrixError, MatrixWarning, ParseError

if TYPE_CHECKING:
    from mmapmatrix._inspect.profile.findings import Finding
    from mmapmatrix._inspect.profile.report import Profile

__all__ = [
    "Finding",
    "Folds",
    "FormatError",
    "GroupBy",
    "Index",
    "Matrix",
    "MatrixError",
    "MatrixWarning",
    "ParseError",
    "Profile",
    "Stats",
    "convert",
    "create",
    "open",
    "verify",
]

_make_public(__name__, Folds, GroupBy, Index, Matrix, Stats)
_hide_annotations(_Appender)

if not TYPE_CHECKING:

    def __getattr__(name: str) -> type:
        """The profile's classes are imported on first use, as most programs never need them."""
        if name not in ("Finding", "Profile"):
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from mmapmatrix._inspect.profile import report

        return getattr(report, name)
