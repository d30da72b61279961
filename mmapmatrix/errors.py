"""The errors and the warning that mmapmatrix raises."""

__all__ = ["FormatError", "MatrixError", "MatrixWarning", "ParseError"]


class MatrixError(Exception):
    """The base of mmapmatrix's own errors."""


class FormatError(MatrixError, ValueError):
    """A stored file is damaged, was replaced, or is of a kind that cannot be read."""


class ParseError(MatrixError, ValueError):
    """Text cannot be read as a table of numbers.

    `line` and `column` count from 1, and are `None` where the fault has no such place.
    """

    def __init__(
        self, message: str, path: str | None = None, line: int | None = None, column: int | None = None
    ) -> None:
        super().__init__(message)
        self.path = path
        self.line = line
        self.column = column


class MatrixWarning(UserWarning):
    """A notice: the work went on, but the result may not be what was expected."""
