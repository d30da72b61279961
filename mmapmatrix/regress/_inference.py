"""The table of `LinearRegressor.summary`."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mmapmatrix._base import Floats, require

_LEVEL = 0.95


def coefficient_table(
    estimates: Floats, errors: Floats, freedom: int, names: Sequence[str], targets: Sequence[str] | None
) -> Any:
    """The arrays have a row for each target and a column for each name."""
    pandas, special = require("pandas", "notebook"), require("scipy.special", "notebook")
    estimates, errors = estimates.ravel(), errors.ravel()
    with np.errstate(divide="ignore", invalid="ignore"):  # an exact fit has no error
        t = estimates / errors
    margins = special.stdtrit(freedom, (1 + _LEVEL) / 2) * errors
    columns = {"coef": estimates, "stderr": errors, "t": t, "p": 2 * special.stdtr(freedom, -np.abs(t))}
    index = names if targets is None else pandas.MultiIndex.from_product([targets, names])
    return pandas.DataFrame({**columns, "lower": estimates - margins, "upper": estimates + margins}, index)
