"""How rows become `x` and `y`, in terms that carry over to other data: names, not positions."""

import copy
import dataclasses
import math
import numbers
from collections.abc import Mapping, Set, Sized
from dataclasses import dataclass
from typing import Any

import numpy as np

from mmapmatrix._base import Kind, listed, notify
from mmapmatrix._base.checks import boolean
from mmapmatrix._features.classes import tell_of_numbered_classes
from mmapmatrix._features.columns import as_list, choose_columns, column_names
from mmapmatrix._matrix.keys import is_scalar
from mmapmatrix._matrix.scan import moments_of
from mmapmatrix._matrix.view import View
from mmapmatrix._pickles import Portable

_VERSION = 1

ELEMENTS = {
    "float16": ("f", 2),
    "bfloat16": ("B", 2),
    "float32": ("f", 4),
    "float64": ("f", 8),
    "bool": ("b", 1),
    **{f"int{8 * size}": ("i", size) for size in (1, 2, 4, 8)},
    **{f"uint{8 * size}": ("u", size) for size in (1, 2, 4, 8)},
}
"""The dtypes of batches, with the kind and size that the native code knows them by."""


@dataclass(frozen=True)
class Spec(Portable):
    """`fill`, `mean` and `scale` have a value for each feature. A scale of 0 marks a constant column."""

    features: list[str]
    target: str | list[str] | None
    dtype: str
    target_dtype: str
    categories: dict[str, list[str]]
    fill: list[float] | None
    mean: list[float] | None
    scale: list[float] | None

    @property
    def targets(self) -> list[str]:
        return as_list(self.target)

    def to_dict(self) -> dict[str, Any]:
        fields = {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}
        return {"version": _VERSION, **copy.deepcopy(fields)}

    @classmethod
    def from_dict(cls, saved: Any) -> "Spec":
        if not isinstance(saved, Mapping) or "version" not in saved:
            raise TypeError("like takes a MatrixDataset, or the spec of one")
        if saved["version"] != _VERSION:
            raise ValueError(f"this spec has version {saved['version']!r}; upgrade mmapmatrix to use it")
        try:
            spec = cls(**{field.name: copy.deepcopy(saved[field.name]) for field in dataclasses.fields(cls)})
            is_sound = {spec.dtype, spec.target_dtype} <= ELEMENTS.keys() and all(
                values is None or (len(values) == len(spec.features) and all(map(math.isfinite, values)))
                for values in (spec.fill, spec.mean, spec.scale)
            )
        except (KeyError, TypeError):
            is_sound = False
        if not is_sound or (spec.mean is None) != (spec.scale is None):
            raise ValueError("this spec is damaged; take it again from the training set")
        return spec


def fit_spec(
    view: View,
    target: Any,
    features: Any,
    dtype: str,
    target_dtype: str | None,
    standardize: Any,
    fill_missing: Any,
) -> Spec:
    """The spec for these arguments of a dataset, with the statistics of `view`."""
    names, target = choose_columns(view, target, features)
    targets, categories = set(as_list(target)), view.categories
    if target_dtype is None:
        target_dtype = "int64" if targets and targets <= categories.keys() else dtype
    used = {name: list(categories[name]) for name in [*names, *as_list(target)] if name in categories}
    spec = Spec(names, target, dtype, target_dtype, used, fill=None, mean=None, scale=None)
    for name in (name for name in spec.targets if name in used):
        tell_of_numbered_classes(name, used[name])
    fills_mean = isinstance(fill_missing, str) and fill_missing == "mean"
    scaled = _columns_to_scale(view, spec, standardize)
    if (scaled or fills_mean) and "float" not in dtype:
        raise ValueError(f'standardize and fill_missing="mean" need a floating dtype, not {dtype}')
    if fill_missing is not None and not fills_mean:
        is_number = isinstance(fill_missing, numbers.Real) and not isinstance(fill_missing, bool)
        if not is_number or not math.isfinite(fill_missing):
            raise ValueError(f'fill_missing is a finite number or "mean", not {fill_missing!r}')
        spec = _with_fill(spec, view, float(fill_missing))
    return _with_statistics(spec, view, scaled, fills_mean) if scaled or fills_mean else spec


def _columns_to_scale(view: View, spec: Spec, standardize: Any) -> set[str]:
    if isinstance(standardize, str) and standardize in view.by_name:
        standardize = [standardize]
    elif isinstance(standardize, Set):
        standardize = list(standardize)
    elif is_scalar(standardize) or not isinstance(standardize, Sized | slice):
        try:
            return set(spec.features) if boolean(standardize, "standardize") else set()
        except TypeError:
            raise ValueError(
                f"standardize is True, False, a column's name or a list of columns, not {standardize!r}; "
                "it scales to mean 0 and deviation 1, and a transform can scale in any other way"
            ) from None
    names, features = as_list(column_names(view, standardize, "standardize")), set(spec.features)
    if others := [name for name in names if name not in features]:
        raise ValueError(f"standardize scales only features, so leave out {listed(others)}")
    if coded := [name for name in names if name in spec.categories]:
        notify(Kind.SCALED_CODES, f"standardize leaves the category codes of {listed(coded)} alone")
    return set(names)


def _with_fill(spec: Spec, view: View, value: float) -> Spec:
    """Where `value` would pass for a category's code, that column gets the code after its last."""
    own_codes = {name: len(texts) for name, texts in spec.categories.items() if -1 < value < len(texts)}
    if own_codes and (moments := view.known_moments or view.stored_moments):
        missing = moments.to_stats(view.names).missing
        if names := [name for name in spec.features if name in own_codes and missing[view.by_name[name]]]:
            notify(
                Kind.MISSING_VALUES,
                f"fill_missing={value:g} would pass for a category of {listed(names)}, so a missing one gets "
                "the code after its column's last; give an embedding one more row for it",
            )
    return dataclasses.replace(spec, fill=[float(own_codes.get(name, value)) for name in spec.features])


def _with_statistics(spec: Spec, view: View, scaled: set[str], fills_mean: bool) -> Spec:
    stats = moments_of(view).to_stats(view.names)
    places = [view.by_name[name] for name in spec.features]
    is_code = np.array([name in spec.categories for name in spec.features])
    mean = np.where(is_code | (stats.count[places] == 0), 0, stats.mean[places])
    scale = np.where(is_code, 1, np.where(stats.min[places] < stats.max[places], stats.std[places], 0))
    is_scaled = np.array([name in scaled for name in spec.features])
    infinite = np.flatnonzero((is_scaled | fills_mean) & ~(np.isfinite(mean) & np.isfinite(scale)))
    if len(infinite):
        raise ValueError(
            f"the mean or spread of {listed([spec.features[at] for at in infinite])} is infinite; "
            "leave out those columns, or the rows with infinities"
        )
    if fills_mean:
        # Codes have no mean, so a missing category gets a code of its own.
        sizes = [len(spec.categories.get(name, ())) for name in spec.features]
        spec = dataclasses.replace(spec, fill=np.where(is_code, sizes, mean).tolist())
    if not scaled:
        return spec
    mean, scale = np.where(is_scaled, mean, 0), np.where(is_scaled, scale, 1)
    return dataclasses.replace(spec, mean=mean.tolist(), scale=scale.tolist())


def reuse_spec(
    spec: Spec,
    view: View,
    target: Any,
    features: Any,
    dtype: str,
    target_dtype: str | None,
    standardize: Any,
    fill_missing: Any,
) -> Spec:
    """`spec` for `view`. Arguments may repeat what it says, and only the dtypes may differ."""
    has_other_target = target is not None and column_names(view, target, "target") != spec.target
    has_other_features = (
        features is not None and as_list(column_names(view, features, "features")) != spec.features
    )
    refits = fill_missing is not None or _columns_to_scale(view, spec, standardize)
    if refits or has_other_target or has_other_features:
        raise ValueError("like sets the target, features, standardize and fill_missing; leave those out")
    return dataclasses.replace(
        spec,
        target=spec.target if any(name in view.by_name for name in spec.targets) else None,
        dtype=spec.dtype if dtype == "float32" else dtype,
        target_dtype=target_dtype or spec.target_dtype,
    )
