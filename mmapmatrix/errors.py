"""The errors and the warning that mmapmatrix raises."""

__all__ = ["FormatError", "MatrixError", "MatrixWarning", "ParseError"]


class MatrixError(Exception):
    """The base of mmapmatrix's own errors.

    >>> issubclass(mm.ParseError, mm.MatrixError)
    True
    """


class FormatError(MatrixError, ValueError):
    """A stored file is damaged, was replaced, or is of a kind that cannot be read.

    >>> open("empty.npy", "w").close()
    >>> mm.open("empty.npy")  # doctest: +ELLIPSIS
    Traceback (most recent call last):
    mmapmatrix.errors.FormatError: ...empty.npy is empty
    """


class ParseError(MatrixError, ValueError):
    """Text cannot be read as a table.

    Args:
        message: The place, the cause and what to do about it.
        path: The file.
        line: From 1, or None where the fault has no line.
        column: From 1, or None where the fault has no column.

    >>> try:
    ...     mm.convert("homes.csv", "small.npy", exclude="city", dtype="int8")
    ... except mm.ParseError as error:
    ...     print(error.path, error.line, error.column)
    homes.csv 2 5
    """

    def __init__(
        self, message: str, path: str | None = None, line: int | None = None, column: int | None = None
    ) -> None:
        super().__init__(message)
        self.path = path
        self.line = line
        self.column = column


class MatrixWarning(UserWarning):
    """A warning that the work went on, but the result may not be what was expected.

    >>> import warnings
    >>> with open("rain.csv", "w") as file:
    ...     print("day,mm", "01/02/2024,3", "03/02/2024,0", sep="\\n", file=file)
    >>> with warnings.catch_warnings(record=True, action="always") as caught:
    ...     m = mm.convert("rain.csv", "rain.npy")
    >>> print(caught[0].message)  # doctest: +ELLIPSIS
    kept 'day' as text, as each of its dates could have the day or the month first; pass dayfirst...
    """
