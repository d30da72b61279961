"""Forecasts of the memory that LightGBM and XGBoost take, so that a job too large is an error and not a killed process.

The figures are the sizes of the arrays in LightGBM 4.7 and XGBoost 3.2, and were checked against the measured peaks.
Where an array's size cannot be known they take the smaller one, so as to refuse few jobs that fit.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from mmapmatrix._base import Array, Floats, Indices, Mask, counted, require_memory, system

FEWER = "take fewer rows or features, as with split or filter"


@dataclass(frozen=True)
class SetShape:
    """What decides the size of a set. The arrays have a value for each feature, and come from a sample of the rows."""

    rows: int
    distinct: Floats
    """How many values a feature takes. That is infinite where the sample hardly repeats any."""
    is_categorical: Mask
    commonest: Floats
    """The share of the rows that have the commonest value, which may be the missing one."""

    @classmethod
    def of(cls, rows: int, sample: Array, categories: dict[int, int]) -> SetShape:
        """`categories` has their number for the position of each categorical feature."""
        ordered = np.sort(np.where(np.isnan(sample), np.inf, sample), axis=0)
        is_first = np.vstack([np.ones((1, sample.shape[1]), bool), ordered[1:] != ordered[:-1]])
        places = np.arange(len(sample))[:, np.newaxis]
        longest = (places - np.maximum.accumulate(places * is_first)).max(axis=0) + 1
        distinct = is_first.sum(axis=0).astype(np.float64)
        distinct[distinct > np.maximum(0.9 * (len(sample) - longest), len(sample) / 8)] = np.inf
        distinct[list(categories)] = list(categories.values())
        return cls(rows, distinct, np.isin(np.arange(len(distinct)), list(categories)), longest / len(sample))

    def bins(self, max_bin: int) -> Floats:
        return np.where(self.is_categorical, self.distinct, np.minimum(self.distinct, max_bin))

    def require(self, size: float, library: str, remedy: str = FEWER) -> None:
        system.trim_heap()
        shape = f"{counted(self.rows, 'row')} of {counted(len(self.distinct), 'feature')}"
        require_memory(int(size), f"{library}, on {shape},", remedy)


def _bytes_of_a_bin(bins: Floats) -> Array:
    return np.select([bins <= 1 << 8, bins <= 1 << 16], [1, 2], 4)


def _histograms(shape: SetShape, max_bin: int, count: int) -> float:
    return 16 * count * float(shape.bins(max_bin).sum())


# ---- XGBoost


def xgboost_bins(shape: SetShape, max_bin: int, missing: Indices) -> float:
    """The bins are kept by row and again by column. One missing value makes those by row take four bytes each."""
    rows, width = shape.rows, int(_bytes_of_a_bin(shape.bins(max_bin)).max())
    if not missing.any():
        return rows * (8 + 2 * width * len(missing))
    present = rows - missing
    by_column = np.where(present < rows / 5, present * (width + 8 + 1 / 8), rows * (width + 1 / 8))
    return float(8 * rows + 4 * present.sum() + by_column.sum())


def xgboost_sketches(shape: SetShape, max_bin: int, missing: Indices) -> float:
    """The quantile sketches from which the bins are chosen. They are freed before the bins are filled.

    A feature's sketch has levels that each stand for twice the values of the last. Few distinct values fill only one.
    """
    present, choices = shape.rows - missing, np.arange(1, 40)
    levels = 1 + np.searchsorted((8.0 * max_bin * choices + 1) * 2.0**choices, present)
    entries = np.minimum(8 * max_bin * levels + 1, present)
    copies = np.where(levels == 1, 2.5, 5 + levels * np.isinf(shape.distinct))  # with the queue and the summaries
    return 16.0 * float((entries * copies)[~shape.is_categorical].sum())


def xgboost_training(shape: SetShape, max_bin: int, outputs: int, nodes: int) -> float:
    """Each row's place in the tree, each output's prediction and derivatives, and each node's histogram."""
    return shape.rows * (28 + 12 * outputs + 8 * (outputs > 1)) + _histograms(shape, max_bin, nodes)


# ---- LightGBM


def lightgbm_bins(shape: SetShape, max_bin: int) -> float:
    """Sixteen bins or fewer take half a byte, and a feature that mostly has one value keeps only the others."""
    bins = shape.bins(max_bin)
    widths = _bytes_of_a_bin(bins)
    dense, sparse = np.where(bins <= 16, 0.5, widths), (1 - shape.commonest) * (1 + widths)
    return shape.rows * float(np.where(shape.commonest >= 0.7, sparse, dense).sum())


def lightgbm_sample(shape: SetShape, rows: int) -> float:
    """The sample from which the bins are chosen: rows of float64, and then each feature's values with their rows."""
    return min(rows, shape.rows) * float((16 + 4 * (1 - shape.commonest)).sum())


def lightgbm_second_layout(shape: SetShape, max_bin: int) -> float:
    """A copy of the bins by row, which LightGBM tries unless `force_col_wise` is set."""
    width = int(_bytes_of_a_bin(shape.bins(max_bin)).max())
    return shape.rows * width * float(np.minimum(2 * (1 - shape.commonest), 1).sum())


def lightgbm_training(shape: SetShape, max_bin: int, outputs: int, leaves: int) -> float:
    """Each row's place and reordered derivatives, each output's score and derivatives, and each leaf's histogram."""
    return shape.rows * (20 + 16 * outputs) + _histograms(shape, max_bin, leaves)
