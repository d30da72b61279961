"""The arguments of `fit`, `score` and `predict`, as one view with names for its features, targets and weights."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mmapmatrix._base import Array, Floats, Kind, counted, notify
from mmapmatrix._features.columns import as_list, column_names
from mmapmatrix._features.input_encoder import InputEncoder
from mmapmatrix._features.inputs import Inputs, by_position
from mmapmatrix._features.weights import GIVEN_WEIGHTS, weight_column
from mmapmatrix._matrix.opening import view_of
from mmapmatrix._store.rows import is_scalar
from mmapmatrix._table.frames import is_counter, is_frame
from mmapmatrix._table.schema import numbered_names
from mmapmatrix._view.view import View
from mmapmatrix.regress import _tables
from mmapmatrix.regress._leaks import leave_out_targets


@dataclass(frozen=True)
class Examples:
    """Targets and weights that came as values are joined to the view as columns."""

    view: View
    inputs: Inputs
    weight: str | None = None

    @classmethod
    def to_fit(
        cls, table: Any, y: Any, target: Any, features: Any, exclude: Any, sample_weight: Any
    ) -> "Examples":
        table = _tables.opened(table)
        view = _tables.outline_of(table)
        if y is not None and target is not None:
            raise ValueError("give either target, which names a column, or its values as y, but not both")
        if y is None and target is None:
            raise ValueError(
                "fit requires y to be passed, but the target y is None; give its values as y, or as target the name "
                "or position of the column to predict, or a list of them"
            )
        _tell_of_other_order(table, y=y, sample_weight=sample_weight)
        # Positions count the caller's columns, so they become names before any is added or left out.
        given = {"target": target, "features": features, "exclude": exclude}
        target, features, exclude = (
            None
            if key is None
            else column_names(view, by_position(view, _tables.by_label(table, key, argument)), argument)
            for argument, key in given.items()
        )
        weight, left_out = _weight_column(table, view, sample_weight), as_list(exclude)
        if is_frame(table):
            wanted = set(view.names if features is None else as_list(features)) - set(left_out)
            view = _tables.view_of_frame(table, wanted | {*as_list(target), *as_list(weight)})
            left_out = [name for name in left_out if name in view.by_name]
        if y is not None:
            values = _values_of_y(y, len(view))
            if features is None and not _tables.is_array(table):
                left_out += leave_out_targets(view, y, values, [*left_out, *as_list(weight)])
            names = _unused(view, _names_of_y(y, values))
            view = _tables.with_columns(view, values.reshape(len(view), len(names)), names)
            target = names[0] if values.ndim == 1 else names
        view, weight = _weighted(view, weight, sample_weight)
        left_out += as_list(weight) if features is None else []
        return cls(view, Inputs.of(view, target, features, left_out or None), weight)

    @classmethod
    def to_score(cls, inputs: Inputs, model: str, table: Any, y: Any, sample_weight: Any) -> "Examples":
        if y is None and _tables.is_array(table):
            raise ValueError("an array has the features alone, so give the targets too, as in score(X, y)")
        _tell_of_other_order(table, y=y, sample_weight=sample_weight)
        weight = (
            _weight_column(table, _tables.outline_of(table), sample_weight)
            if is_scalar(sample_weight)
            else None
        )
        if weight is not None and _tables.is_array(table):
            raise ValueError("an array has the features alone, so give sample_weight as values")
        view = view_to_predict(
            inputs, model, table, [*(inputs.targets if y is None else ()), *as_list(weight)]
        )
        if y is not None:
            values, names = _values_of_y(y, len(view)), _unused(view, inputs.targets)
            if (count := 1 if values.ndim == 1 else values.shape[1]) != len(names):
                raise ValueError(f"y has {counted(count, 'column')}, but the model predicts {len(names):,}")
            view = _tables.with_columns(view, values.reshape(len(view), count), names)
            inputs = replace(inputs, targets=tuple(names))
        view, weight = _weighted(view, weight, sample_weight)
        return cls(view, inputs, weight)

    def encoder(self, means: Floats | None = None, scales: Floats | None = None) -> InputEncoder:
        return InputEncoder(self.inputs, self.view, means, scales, weight=self.weight)


def view_to_predict(inputs: Inputs, model: str, table: Any, others: Sequence[str] = ()) -> View:
    """An array has the features in the model's order, and its codes. Of a DataFrame, `others` are needed too."""
    if _tables.is_stored(table):
        return view_of(table)
    if is_frame(table):
        names = _tables.outline_of(table).names
        is_by_position = inputs.features == numbered_names(len(names)) and set(names) != set(inputs.features)
        if not is_by_position:
            return _tables.view_of_frame(table, {*inputs.features, *others}, inputs.vocabularies)
    values = _tables.rows_of(table)
    if values.shape[1] != len(inputs.features):
        raise ValueError(
            f"X has {values.shape[1]} features, but {model} is expecting {len(inputs.features)} features as input; "
            "an array has just those of feature_names_in_, in that order, while a Matrix is matched by name"
        )
    return _tables.view_of_array(values, inputs.features, inputs.vocabularies)


def _tell_of_other_order(table: Any, **given: Any) -> None:
    """Values go by position, as in scikit-learn. With the same labels in another order, that is a likely mistake."""
    for argument, values in given.items():
        labels = table.index if hasattr(values, "iloc") and not _tables.is_array(table) else None
        if labels is None or is_counter(labels) or is_counter(values.index) or len(labels) != len(values):
            continue
        ours = labels if is_frame(table) else np.asarray(labels)
        if not np.array_equal(values.index, ours) and values.index.isin(ours).all():
            notify(
                Kind.LABELS_CHANGED,
                f"{argument} has the matrix's row labels in another order, but is matched by position; to match by "
                f"label, join it to the matrix and name its column, or else give {argument}.to_numpy()",
            )


def _values_of_y(y: Any, rows: int) -> Array:
    if isinstance(y, str) or (isinstance(y, list | tuple) and any(isinstance(item, str) for item in y)):
        raise TypeError("y takes the values to predict; give the name of their column as target=")
    if is_frame(y) and any(name == "category" for name in map(str, np.atleast_1d(getattr(y, "dtypes", ())))):
        raise ValueError("y is categorical, and a regressor predicts quantities")
    values = _tables.numbers(y, "y")
    if values.ndim not in (1, 2) or len(values) != rows:
        raise ValueError(
            f"y has a value or a row of them for each of the matrix's {rows:,} rows, but its shape is {values.shape}"
        )
    return values


def _names_of_y(y: Any, values: Array) -> list[str]:
    if values.ndim == 1:
        return [name if isinstance(name := getattr(y, "name", None), str) and name else "y"]
    return list(map(str, getattr(y, "columns", [f"y{at}" for at in range(values.shape[1])])))


def _unused(view: View, names: Sequence[str]) -> list[str]:
    """The names, with underscores added to those that the view has."""
    found: list[str] = []
    for name in names:
        while name in view.names or name in found:
            name += "_"
        found.append(name)
    return found


def _weight_column(table: Any, view: View, sample_weight: Any) -> str | None:
    if not _tables.names_a_column(sample_weight):
        return None
    return weight_column(view, _tables.by_label(table, sample_weight, "sample_weight"), "sample_weight")


def _weighted(view: View, column: str | None, sample_weight: Any) -> tuple[View, str | None]:
    """The view and its column of weights, which is added unless `sample_weight` named one."""
    if column is not None:
        weight_column(
            view, by_position(view, column), "sample_weight"
        )  # a DataFrame's outline had no categories
    if column is not None or sample_weight is None:
        return view, column
    values = _tables.weight_values(sample_weight, len(view))
    (name,) = _unused(view, [GIVEN_WEIGHTS])
    return _tables.with_columns(view, values[:, np.newaxis], [name]), name
