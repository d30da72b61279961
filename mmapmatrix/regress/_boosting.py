"""`to_lightgbm` and `to_xgboost`. Each library is imported only when its function is called."""

import os
from typing import Any

import numpy as np

from mmapmatrix._base import at_least, listed, require
from mmapmatrix._base.checks import checked_progress
from mmapmatrix._io.paths import PathName, Paths
from mmapmatrix._matrix.matrix import Matrix
from mmapmatrix._matrix.opening import view_of


def to_lightgbm(
    matrix: Matrix | Paths,
    *,
    target: Any = None,
    features: Any = None,
    exclude: Any = None,
    sample_weight: Any = None,
    reference: Any = None,
    progress: bool | None = None,
) -> Any:
    """A `lightgbm.Dataset` that is binned by batches, with the matrix's names and categories.

    Rows that lack a target are left out. Give parameters such as `max_bin` to `lightgbm.train`.

    Args:
        matrix: A `Matrix`, or whatever `mmapmatrix.open` takes.
        target: The name or position of the column to predict. A categorical one gives its codes as classes.
        features: Names or positions. By default, all other columns.
        exclude: Columns that are no features.
        sample_weight: A column, or a value for each row.
        reference: For a validation set, the training set, whose columns, codes and bins it takes. Or a
            `Booster`, whose features and codes it takes. With a `Booster` and no target, the result is an
            array of all the rows, for its `predict`.
        progress: Show a bar. By default, on a terminal and in Jupyter.

    >>> import lightgbm
    >>> from mmapmatrix.regress import to_lightgbm
    >>> booster = lightgbm.train({"verbose": -1}, to_lightgbm("homes.npy", target="price"))
    >>> booster.predict(to_lightgbm("homes.npy", reference=booster)).shape
    (4,)
    """
    library, view = require("lightgbm", "lightgbm"), view_of(matrix)
    from mmapmatrix.regress import _boosting_lightgbm as adapter
    from mmapmatrix.regress._boosting_names import LIGHTGBM
    from mmapmatrix.regress._boosting_request import Request
    from mmapmatrix.regress._boosting_rows import BoostingRows

    dtype = "float32" if np.can_cast(view.dtype, np.float32) else "float64"
    request = Request(view, target, features, exclude, sample_weight, dtype)
    spec = request.spec(reference, library.Booster, adapter.trained_columns, adapter.MatrixDataset)
    if len(spec.targets) > 1:
        raise ValueError(f"LightGBM learns one target, so make a set for each of {listed(spec.targets)}")
    rows = BoostingRows(view, spec, request.weights(), reference is None, checked_progress(progress))
    if reference is None:
        LIGHTGBM.tell_of_changes(spec.features)
    if not spec.targets:
        return rows.all_features()
    return adapter.MatrixDataset(rows, None if isinstance(reference, library.Booster) else reference)


def to_xgboost(
    matrix: Matrix | Paths,
    *,
    target: Any = None,
    features: Any = None,
    exclude: Any = None,
    sample_weight: Any = None,
    reference: Any = None,
    max_bin: int | None = None,
    cache_prefix: PathName | None = None,
    progress: bool | None = None,
) -> Any:
    """An `xgboost.QuantileDMatrix` that is binned by batches, with the matrix's names and categories.

    Rows that lack a target are left out.

    Args:
        matrix: A `Matrix`, or whatever `mmapmatrix.open` takes.
        target: The name or position of the column to predict, or a list of them. A categorical one gives
            its codes as classes.
        features: Names or positions. By default, all other columns.
        exclude: Columns that are no features.
        sample_weight: A column, or a value for each row.
        reference: For a validation set, the training set, whose columns, codes and bins it takes. Or a
            `Booster`, whose features and codes it takes. With a `Booster` and no target, the result is a
            `DMatrix` of all the rows, for its `predict`.
        max_bin: The most bins of a feature: 256, or the reference's. Give `xgboost.train` the same.
        cache_prefix: Keep the bins on disk, in files whose paths start with this. The result is then an
            `ExtMemQuantileDMatrix`.
        progress: Show a bar. By default, on a terminal and in Jupyter.

    >>> import xgboost
    >>> from mmapmatrix.regress import to_xgboost
    >>> booster = xgboost.train({}, to_xgboost("homes.npy", target="price"))
    >>> booster.predict(to_xgboost("homes.npy", reference=booster)).shape
    (4,)
    """
    library, view = require("xgboost", "xgboost"), view_of(matrix)
    from mmapmatrix.regress import _boosting_xgboost as adapter
    from mmapmatrix.regress._boosting_names import XGBOOST
    from mmapmatrix.regress._boosting_request import Request
    from mmapmatrix.regress._boosting_rows import BoostingRows

    max_bin = None if max_bin is None else at_least(2, max_bin, "max_bin")
    prefix = None if cache_prefix is None else os.path.abspath(os.path.expanduser(cache_prefix))
    if prefix is not None and not os.path.isdir(folder := os.path.dirname(prefix)):
        raise FileNotFoundError(f"the folder of cache_prefix, {folder}, does not exist")
    request = Request(view, target, features, exclude, sample_weight, "float32")
    spec = request.spec(reference, library.Booster, adapter.trained_columns, library.DMatrix)
    rows = BoostingRows(view, spec, request.weights(), reference is None, checked_progress(progress))
    if reference is None:
        XGBOOST.tell_of_changes(spec.features)
    if not spec.targets:
        return adapter.rows_to_predict(rows)
    bins = None if isinstance(reference, library.Booster) else reference
    return adapter.quantile_matrix(rows, bins, max_bin, prefix)
