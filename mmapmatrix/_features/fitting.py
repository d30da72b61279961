"""From a dataset's arguments and the statistics of its rows to a spec."""

import dataclasses
import math
import numbers
from collections.abc import Set, Sized
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import numpy as np

from mmapmatrix._base import Indices, Kind, listed, notify
from mmapmatrix._base.checks import boolean
from mmapmatrix._features.classes import tell_of_numbered_classes
from mmapmatrix._features.columns import as_list, choose_columns, column_names
from mmapmatrix._features.spec import Spec
from mmapmatrix._features.weights import weight_column
from mmapmatrix._store.rows import is_scalar
from mmapmatrix._table.categories import are_codes
from mmapmatrix._view.reduce import moments_of, scan, shown_if_long
from mmapmatrix._view.view import View


@dataclass(frozen=True)
class Choices:
    """The arguments of a dataset that a spec is made from, with the dtypes by name."""

    target: Any
    features: Any
    exclude: Any
    sample_weight: Any
    dtype: str
    target_dtype: str | None
    standardize: Any
    standardize_target: bool
    fill_missing: Any
    split_categorical: bool
    sequence: dict[str, Any] | None = None


def fit_spec(view: View, choices: Choices) -> Spec:
    """The spec for these choices, with the statistics of `view`."""
    spec, dtype, fill_missing = _with_columns(view, choices), choices.dtype, choices.fill_missing
    for name in (name for name in spec.targets if name in spec.categories):
        tell_of_numbered_classes(name, spec.categories[name])
    fills_mean = isinstance(fill_missing, str) and fill_missing == "mean"
    scaled = _columns_to_scale(view, spec, choices.standardize)
    if (scaled or fills_mean) and "float" not in dtype:
        raise ValueError(f'standardize and fill_missing="mean" need a floating dtype, not {dtype}')
    if choices.split_categorical:
        spec = _with_absent_codes(spec, view)
    if choices.standardize_target:
        spec = _with_target_statistics(spec, view)
    if fill_missing is not None and not fills_mean:
        is_number = isinstance(fill_missing, numbers.Real) and not isinstance(fill_missing, bool)
        if not is_number or not math.isfinite(fill_missing):
            raise ValueError(f'fill_missing is a finite number or "mean", not {fill_missing!r}')
        spec = _with_fill(spec, view, float(fill_missing))
    return _with_statistics(spec, view, scaled, fills_mean) if scaled or fills_mean else spec


def _with_columns(view: View, choices: Choices) -> Spec:
    """A spec that fills and scales nothing."""
    names, target = choose_columns(view, choices.target, choices.features)
    weight = (
        None if choices.sample_weight is None else weight_column(view, choices.sample_weight, "sample_weight")
    )
    left_out = set(_excluded(view, choices.exclude))
    if choices.features is None:
        left_out.update(as_list(weight))
        if choices.sequence:
            left_out.update(choices.sequence["groups"])
            names = list(view.names) if choices.sequence["horizon"] else names
    if not (names := [name for name in names if name not in left_out]):
        raise ValueError(
            f"there must be at least one feature, and none is left without {listed(sorted(left_out))}"
        )
    targets, categories = set(as_list(target)), view.categories
    target_dtype = choices.target_dtype or (
        "int64" if targets and targets <= categories.keys() else choices.dtype
    )
    used = {name: list(categories[name]) for name in [*names, *as_list(target)] if name in categories}
    return Spec(
        names, target, choices.dtype, target_dtype, used, None, None, None, weight, sequence=choices.sequence
    )


def _excluded(view: View, exclude: Any) -> list[str]:
    return [] if exclude is None else as_list(column_names(view, exclude, "exclude"))


def _with_absent_codes(spec: Spec, view: View) -> Spec:
    """An embedding learns nothing of a category that is only in other rows of the file."""
    is_seen = {
        name: np.zeros(len(spec.categories[name]), bool) for name in spec.features if name in spec.categories
    }

    def codes_in(run: View) -> list[Indices]:
        columns = zip(run.read(columns=list(is_seen)).T, is_seen.values(), strict=True)
        return [
            values[are_codes(values, len(seen)) & (values == values)].astype(np.int64)
            for values, seen in columns
        ]

    if is_seen:
        with closing(scan(view, codes_in, doing="finding categories", progress=shown_if_long(view))) as runs:
            for found in runs:
                for codes, seen in zip(found, is_seen.values(), strict=True):
                    seen[codes] = True
                if all(seen.all() for seen in is_seen.values()):
                    break
    absent = {name: np.flatnonzero(~seen).tolist() for name, seen in is_seen.items()}
    return dataclasses.replace(spec, absent_codes=absent)


def _with_target_statistics(spec: Spec, view: View) -> Spec:
    """A constant target is only shifted, so that the scaling can be undone for other rows."""
    if not spec.targets:
        raise ValueError("standardize_target needs a target")
    if coded := [name for name in spec.targets if name in spec.categories]:
        raise ValueError(f"standardize_target scales numbers, and {listed(coded)} is categorical")
    _require_floating_target(spec)
    stats = (
        moments_of(view)
        .pick(np.array([view.by_name[name] for name in spec.targets]))
        .to_stats(tuple(spec.targets))
    )
    scale = np.where((stats.min < stats.max) & (stats.std != 0), stats.std, 1)
    if len(unfit := np.flatnonzero(~(np.isfinite(stats.mean) & np.isfinite(scale)))):
        raise ValueError(
            f"the target {listed([spec.targets[at] for at in unfit])} has no finite mean and spread to "
            "standardize by; select the rows where it is a finite number"
        )
    return dataclasses.replace(spec, target_mean=stats.mean.tolist(), target_scale=scale.tolist())


def _require_floating_target(spec: Spec) -> None:
    if "float" not in spec.target_dtype:
        raise ValueError(f"standardize_target needs a floating target_dtype, not {spec.target_dtype}")


def _columns_to_scale(view: View, spec: Spec, standardize: Any) -> set[str]:
    if isinstance(standardize, str) and standardize in view.by_name:
        standardize = [standardize]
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
    if own_codes and spec.absent_codes is None and (moments := view.known_moments or view.stored_moments):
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


def reuse_spec(spec: Spec, view: View, choices: Choices) -> Spec:
    """`spec` for `view`. Choices may repeat what it says, and only the dtypes and the weight may differ."""
    target, features = choices.target, choices.features
    has_other_target = target is not None and column_names(view, target, "target") != spec.target
    excluded = set(_names_if_absent_too(view, choices.exclude))
    chosen = spec.features if features is None else as_list(column_names(view, features, "features"))
    has_other_features = [name for name in chosen if name not in excluded] != spec.features
    refits = choices.fill_missing is not None or _columns_to_scale(view, spec, choices.standardize)
    if refits or has_other_target or has_other_features:
        raise ValueError("like sets the target, features, standardize and fill_missing; leave those out")
    if (choices.standardize_target and spec.target_mean is None) or (
        choices.split_categorical and spec.absent_codes is None
    ):
        raise ValueError("like sets standardize_target and split_categorical; give those to the training set")
    has_target = any(name in view.by_name for name in spec.targets)
    keeps_weight = spec.sample_weight in view.by_name and (has_target or not spec.targets)
    weight = spec.sample_weight if keeps_weight else None
    if choices.sample_weight is not None or weight is not None:
        given = weight if choices.sample_weight is None else choices.sample_weight
        weight = weight_column(view, given, "sample_weight")
    spec = dataclasses.replace(
        spec,
        target=spec.target if has_target else None,
        dtype=spec.dtype if choices.dtype == "float32" else choices.dtype,
        target_dtype=choices.target_dtype or spec.target_dtype,
        sample_weight=weight,
        sequence=choices.sequence,
    )
    if spec.target_mean is not None:
        _require_floating_target(spec)
    return spec


def _names_if_absent_too(view: View, exclude: Any) -> list[str]:
    """A column that was excluded from training need not be in later data."""
    given = [exclude] if is_scalar(exclude) else exclude
    if isinstance(given, list | tuple | Set) and all(isinstance(name, str) for name in given):
        return list(given)
    return _excluded(view, exclude)
