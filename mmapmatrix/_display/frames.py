"""DataFrames."""

from collections.abc import Collection
from typing import Any

import numpy as np

from mmapmatrix._base import require
from mmapmatrix._display.cells import Cells
from mmapmatrix._display.summary import STATISTICS
from mmapmatrix._table.frames import frame_of
from mmapmatrix._table.moments import Stats


def cells_frame(cells: Cells) -> Any:
    """A copy, with categorical columns decoded."""
    # pandas can neither print nor sort all that float16 holds
    values = cells.values.astype(np.float32 if cells.values.dtype == np.float16 else cells.values.dtype)
    return frame_of(values, cells.names, cells.labels, cells.index_name, cells.categories)


def stats_frame(stats: Stats, categorical: Collection[str], caption: str | None) -> Any:
    """A row a statistic. `caption` goes in the corner, where it shows wherever the frame does."""
    pandas = require("pandas", "notebook")
    is_coded = [name in categorical for name in stats.columns]
    measures = [np.where(is_coded, np.nan, getattr(stats, measure)) for measure in STATISTICS]
    table = np.vstack([stats.count, stats.missing, *measures])
    columns = pandas.Index(stats.columns, name=caption)
    return pandas.DataFrame(table, ["count", "missing", *STATISTICS], columns)
