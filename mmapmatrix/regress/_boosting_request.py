"""The arguments of `to_lightgbm` and `to_xgboost` as a spec: a new one, a training set's, or a model's."""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np

from mmapmatrix._base import Array, listed, quoted, unknown_column
from mmapmatrix._features.columns import as_list, column_names
from mmapmatrix._features.fitting import Choices, fit_spec
from mmapmatrix._features.spec import Spec
from mmapmatrix._features.weights import weight_column
from mmapmatrix._table.frames import labels_of_index
from mmapmatrix._view.splits import tell_of_overlap
from mmapmatrix._view.view import View
from mmapmatrix.regress._tables import names_a_column, weight_values

TrainedColumns = Callable[[Any, View], tuple[list[str], dict[str, list[str]]]]
"""The view's columns that are a model's features, and the categories that those had in training."""


@dataclasses.dataclass(frozen=True)
class Request:
    view: View
    target: Any
    features: Any
    exclude: Any
    sample_weight: Any
    dtype: str

    def spec(
        self, reference: Any, model_class: type, trained_columns: TrainedColumns, set_class: type
    ) -> Spec:
        """It has no target only for rows that a model is to predict."""
        if self.view.dtype.kind == "c":
            raise ValueError("boosting takes real numbers, and this matrix is complex")
        if reference is None:
            spec = self._new_spec()
        elif isinstance(reference, model_class):
            spec = self._following(self._spec_of_model(*trained_columns(reference, self.view)))
        elif isinstance(reference, set_class) and hasattr(reference, "_rows"):
            spec = self._following(reference._rows.spec)
            tell_of_overlap(reference._rows.view, self.view)
        else:
            raise TypeError(
                "reference is a training set that this function made, or a Booster, "
                f"not this {type(reference).__name__}"
            )
        names = [*spec.targets, *spec.features]
        if len(set(names)) < len(names):
            twice = next(name for name in names if names.count(name) > 1)
            raise ValueError(
                f"{quoted(twice)} is there twice among the target and the features; give it once"
            )
        return spec

    def weights(self) -> Array | None:
        """Those that were given as values."""
        if self.sample_weight is None or names_a_column(self.sample_weight):
            return None
        values = weight_values(self.sample_weight, len(self.view))
        if _has_other_labels(self.sample_weight, self.view):
            raise ValueError(
                "sample_weight is a Series whose labels are not the matrix's, in its order; match them with "
                "matrix.join(series) and give its name, or give series.to_numpy() to go by position"
            )
        with np.errstate(over="ignore"):
            return values.astype(np.float32)

    def _new_spec(self) -> Spec:
        if self.target is None:
            raise ValueError(
                "give the column to predict as target; or for rows to predict, the Booster as reference"
            )
        weight = self.sample_weight if names_a_column(self.sample_weight) else None
        plain: Any = {"standardize": False, "standardize_target": False, "split_categorical": False}
        choices = Choices(
            self.target,
            self.features,
            self.exclude,
            weight,
            self.dtype,
            "float32",
            fill_missing=None,
            **plain,
        )
        return fit_spec(self.view, choices)

    def _spec_of_model(self, features: list[str], categories: dict[str, list[str]]) -> Spec:
        target = None if self.target is None else column_names(self.view, self.target, "target")
        if target is None and self.sample_weight is not None:
            raise ValueError("sample_weight needs a target")
        if coded := [name for name in as_list(target) if name in self.view.categories]:
            raise ValueError(
                f"a Booster does not know which class of {listed(coded)} each code stood for; give the training set "
                "as reference, or give none and convert this data with like= the training matrix"
            )
        return Spec(features, target, self.dtype, "float32", categories, fill=None, mean=None, scale=None)

    def _following(self, spec: Spec) -> Spec:
        """The arguments may repeat what `spec` says. Its column of weights is taken if the view has it."""
        view = self.view
        for name in (name for name in [*spec.features, *spec.targets] if name not in view.by_name):
            raise KeyError(unknown_column(name, view.names))
        chosen = spec.features if self.features is None else self._names(self.features, "features")
        left_out = set([] if self.exclude is None else self._names(self.exclude, "exclude"))
        has_other_target = self.target is not None and self._names(self.target, "target") != spec.targets
        if has_other_target or [name for name in chosen if name not in left_out] != spec.features:
            raise ValueError(
                "reference sets the target and the features; leave out target, features and exclude"
            )
        key = (
            spec.sample_weight
            if self.sample_weight is None and spec.sample_weight in view.by_name
            else self.sample_weight
        )
        weight = (
            weight_column(view, key, "sample_weight") if key is not None and names_a_column(key) else None
        )
        return dataclasses.replace(spec, dtype=self.dtype, sample_weight=weight)

    def _names(self, key: Any, argument: str) -> list[str]:
        return as_list(column_names(self.view, key, argument))


def _has_other_labels(values: Any, view: View) -> bool:
    """A default `RangeIndex` is no label."""
    if view.index is None or not hasattr(values, "iloc") or (labels := labels_of_index(values.index)) is None:
        return False
    return not np.array_equal(labels.take(np.arange(len(view))), np.asarray(view.index))
