"""What the regressors and boosting say of rows and values that they cannot use."""

from collections.abc import Sequence

from mmapmatrix._base import Kind, counted, listed, notify

CANNOT_SQUARE = "a column's values are too large or too small to square in float64; rescale it"
CANNOT_SUBTRACT = "a column's values are too large to subtract in float64; rescale it"


def report_skipped(names: Sequence[str], rows: int, used: int, purpose: str) -> None:
    """Count the rows that had no target, and refuse to go on if no row had one."""
    targets = listed(names)
    if not used:
        cause = f"{targets} is missing in all of them" if rows else "the matrix is empty"
        raise ValueError(f"there are no rows for {purpose}: {cause}")
    if used < rows:
        missing = f"{rows - used:,} of {counted(rows, 'row')}"
        notify(Kind.MISSING_VALUES, f"{targets} is missing in {missing}, left out of {purpose}")
