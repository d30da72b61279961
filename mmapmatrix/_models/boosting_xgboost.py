"""XGBoost's side of `to_xgboost`."""

from collections.abc import Callable, Generator
from contextlib import closing
from typing import Any

import numpy as np
import xgboost

from mmapmatrix._base import Array, config, listed, ordered_map, require
from mmapmatrix._models.boosting import XGBOOST, BoostingSet
from mmapmatrix._table.schema import Schema
from mmapmatrix._view.view import View


class _Batches(xgboost.DataIter):  # type: ignore[misc]
    """A view's batches, which XGBoost goes through several times."""

    def __init__(self, rows: BoostingSet, cache_prefix: str | None) -> None:
        super().__init__(cache_prefix)
        size = config().boosting_batch_bytes if cache_prefix is None else config().boosting_page_bytes
        self._rows, self._step, self._as_data = rows, rows.batch_rows(size), _data_maker(rows)
        self._scan: Generator[Any, None, None] | None = None
        self._start = 0

    def reset(self) -> None:
        if self._scan is not None:
            self._scan.close()
        self._scan, self._start = None, 0

    def next(self, input_data: Callable[..., None]) -> bool:
        rows, some = self._rows, slice(self._start, self._start + self._step)
        if self._scan is None:
            self._scan = rows.batches(rows.view, lambda run: self._as_data(rows.features(run)), self._step, "binning")
        if (data := next(self._scan, None)) is None:
            return False
        weights = None if rows.weights is None else rows.weights[some]
        input_data(data=data, label=rows.labels[some], weight=weights, feature_names=rows.names)
        self._start = some.stop
        return True


def quantile_matrix(rows: BoostingSet, reference: Any, max_bin: int | None, cache_prefix: str | None) -> Any:
    kind = xgboost.QuantileDMatrix if cache_prefix is None else xgboost.ExtMemQuantileDMatrix
    max_bin = reference.max_bin if max_bin is None and reference is not None else max_bin

    def build(config: dict[str, Any]) -> Any:
        batches = _Batches(rows, cache_prefix)
        try:
            with xgboost.config_context(**config):  # each thread has its own configuration
                return kind(batches, ref=reference, max_bin=max_bin, enable_categorical=True)
        finally:
            batches.reset()

    # On the main thread, Ctrl-C would be raised in a callback from C, and taken there for the end of the rows.
    with closing(ordered_map(build, [xgboost.get_config()], threads=1)) as results:
        matrix = next(results)
    matrix._rows, matrix.classes = rows, rows.classes
    return matrix


def rows_to_predict(rows: BoostingSet) -> Any:
    """A DMatrix that is not binned: with any bins but those of training, the predictions would be slightly off."""
    return xgboost.DMatrix(_data_maker(rows)(rows.all_features()), feature_names=rows.names, enable_categorical=True)


def trained_columns(booster: Any, view: View) -> tuple[list[str], dict[str, list[str]]]:
    """The view's columns that are the booster's features, and the categories that those had in training."""
    if booster.feature_names is None:
        raise ValueError("this model has no feature names to match columns by; train it on a set from to_xgboost")
    features = XGBOOST.columns_of(booster.feature_names, view.names)
    coded = [at for at, kind in enumerate(booster.feature_types or ()) if kind == "c"]
    if not coded:
        return features, {}
    require("pyarrow", "xgboost")
    texts = [values for _, values in booster.get_categories(export_to_arrow=True).to_arrow()]
    if lost := [features[at] for at in coded if texts[at] is None and features[at] in view.categories]:
        raise ValueError(
            f"this model lacks the texts of the categories of {listed(lost)}, which XGBoost drops from a slice of a "
            "model and with save_best; keep the whole model and give predict an iteration_range, or give the "
            "training set as reference"
        )
    return features, {features[at]: list(map(str, texts[at].to_pylist())) for at in coded if texts[at] is not None}


def _data_maker(rows: BoostingSet) -> Callable[[Array], Any]:
    """The function that makes XGBoost's data of a batch.

    Categories go as Arrow dictionaries, whose texts a model saves.
    """
    spec, arrow = rows.spec, None
    if spec.categorical:
        pyarrow = require("pyarrow", "xgboost")
        from mmapmatrix._table.arrow import ArrowBatches

        categories = {name: spec.categories[name] for name in spec.categorical.values()}
        arrow = ArrowBatches(Schema(spec.features, categories), np.dtype(spec.dtype))

    def as_data(features: Array) -> Any:
        if (is_infinite := np.isinf(features)).any():
            names = [spec.features[at] for at in np.flatnonzero(is_infinite.any(axis=0))]
            raise ValueError(
                f"{listed(names)} has a value that is infinite in float32, which XGBoost refuses; leave those "
                "rows or columns out, or convert with na_values=['inf', '-inf']"
            )
        return features if arrow is None else pyarrow.Table.from_batches([arrow.of(features, {})])

    return as_data
