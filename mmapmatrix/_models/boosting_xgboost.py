"""XGBoost's side of `to_xgboost`.

Before 3.4, XGBoost measures the categories of a pandas frame in characters, and then cuts their UTF-8 at those lengths.
From the first that is not ASCII they come out garbled, and it takes each for the next greater one that the model knows.
So with such a release, all the texts of such a feature get a *mark* in the model. It sorts them before any real text,
which makes XGBoost refuse a frame that has not come through `to_xgboost`.
"""

from collections.abc import Callable, Collection, Generator, Sequence
from contextlib import closing
from typing import Any

import numpy as np
import xgboost

from mmapmatrix._base import Array, config, listed, ordered_map, quoted, require
from mmapmatrix._models.boosting import XGBOOST, BoostingSet
from mmapmatrix._table.schema import Schema
from mmapmatrix._view.view import View

_MARK = "\u00a0"  # XGBoost compares signed bytes, and no character starts with a lower one than this does
_GARBLES_FRAMES = tuple(map(int, xgboost.__version__.split(".")[:2])) < (3, 4)


class _Batches(xgboost.DataIter):  # type: ignore[misc]
    """A view's batches, which XGBoost goes through several times."""

    def __init__(self, rows: BoostingSet, marked: Collection[str], cache_prefix: str | None) -> None:
        super().__init__(cache_prefix)
        size = config().boosting_batch_bytes if cache_prefix is None else config().boosting_page_bytes
        self._rows, self._step, self._as_data = rows, rows.batch_rows(size), _data_maker(rows, marked)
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
    bins, marked = None if isinstance(reference, xgboost.Booster) else reference, _marked_features(rows, reference)
    max_bin = bins.max_bin if max_bin is None and bins is not None else max_bin

    def build(config: dict[str, Any]) -> Any:
        batches = _Batches(rows, marked, cache_prefix)
        try:
            with xgboost.config_context(**config):  # each thread has its own configuration
                return kind(batches, ref=bins, max_bin=max_bin, enable_categorical=True)
        finally:
            batches.reset()

    # On the main thread, Ctrl-C would be raised in a callback from C, and taken there for the end of the rows.
    with closing(ordered_map(build, [xgboost.get_config()], threads=1)) as results:
        matrix = next(results)
    matrix._rows, matrix._marked, matrix.classes = rows, marked, rows.classes
    return matrix


def rows_to_predict(rows: BoostingSet, booster: Any) -> Any:
    """A DMatrix that is not binned: with any bins but those of training, the predictions would be slightly off."""
    data = _data_maker(rows, _marked_features(rows, booster))(rows.all_features())
    return xgboost.DMatrix(data, feature_names=rows.names, enable_categorical=True)


def trained_columns(booster: Any, view: View) -> tuple[list[str], dict[str, list[str]]]:
    """The view's columns that are the booster's features, and the categories that those had in training."""
    if booster.feature_names is None:
        raise ValueError("this model has no feature names to match columns by; train it on a set from to_xgboost")
    features = XGBOOST.columns_of(booster.feature_names, view.names)
    coded = [at for at, kind in enumerate(booster.feature_types or ()) if kind == "c"]
    if not coded:
        return features, {}
    texts = _categories_in(booster)
    if lost := [features[at] for at in coded if texts[at] is None and features[at] in view.categories]:
        raise ValueError(
            f"this model lacks the texts of the categories of {listed(lost)}, which XGBoost drops from a slice of a "
            "model and with save_best; keep the whole model and give predict an iteration_range, or give the "
            "training set as reference"
        )
    known = {features[at]: texts[at] for at in coded if texts[at] is not None}
    if garbled := [name for name, values in known.items() if _is_garbled(values, view.categories.get(name, ()))]:
        raise ValueError(
            f"this model has garbled the categories of {quoted(garbled[0])} that are not ASCII, as XGBoost before 3.4 "
            "does with a pandas frame; train it again on a set from to_xgboost"
        )
    return features, {name: _without_marks(list(map(str, values.to_pylist()))) for name, values in known.items()}


def _categories_in(booster: Any) -> list[Any]:
    """For each feature, an Arrow array of its categories, or None."""
    require("pyarrow", "xgboost")
    return [values for _, values in booster.get_categories(export_to_arrow=True).to_arrow()]


def _is_garbled(values: Any, ours: Sequence[str]) -> bool:
    """Whether a model's categories were cut by characters, so that some of `ours` would be taken for new ones."""
    if values.type != "string":
        return False
    known = values.view("binary").to_pylist()
    if (first := next((at for at, text in enumerate(known) if not text.isascii()), None)) is None:
        return False
    try:
        texts = [text.decode() for text in known]
    except UnicodeDecodeError:
        return True
    if _are_marked(texts) or not {text for text in texts if not text.isascii()}.isdisjoint(ours):
        return False
    return not set(map(len, known[first:])).isdisjoint(map(len, set(ours) - set(texts)))


def _are_marked(texts: Sequence[Any]) -> bool:
    return all(isinstance(text, str) and text.startswith(_MARK) for text in texts)


def _without_marks(texts: list[str]) -> list[str]:
    return [text.removeprefix(_MARK) for text in texts] if _are_marked(texts) else texts


def _marked_features(rows: BoostingSet, reference: Any) -> set[str]:
    """The features whose texts get the mark. A set with a reference has to agree with it."""
    coded, texts = rows.spec.categorical, rows.spec.categories
    if reference is None:
        return {name for name in coded.values() if _GARBLES_FRAMES and not all(map(str.isascii, texts[name]))}
    if not isinstance(reference, xgboost.Booster):
        return set(reference._marked)
    known = _categories_in(reference) if coded else []
    return {name for at, name in coded.items() if _are_marked(known[at].to_pylist())}


def _data_maker(rows: BoostingSet, marked: Collection[str]) -> Callable[[Array], Any]:
    """The function that makes XGBoost's data of a batch.

    Categories go as Arrow dictionaries, whose texts a model saves.
    """
    spec, arrow = rows.spec, None
    if spec.categorical:
        pyarrow = require("pyarrow", "xgboost")
        from mmapmatrix._table.arrow import ArrowBatches

        categories = {name: spec.categories[name] for name in spec.categorical.values()}
        categories |= {name: tuple(_MARK + text for text in categories[name]) for name in marked}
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
