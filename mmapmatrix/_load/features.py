"""How rows become `x` and `y`, in terms that carry over to other data: names, not positions."""

from __future__ import annotations

import copy
import dataclasses
import math
import numbers
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence, Set, Sized
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import numpy as np

from mmapmatrix._base import Array, Indices, Mask, WarningKind, cached_property, listed, quoted, warn
from mmapmatrix._base.checks import boolean
from mmapmatrix._pickles import Portable
from mmapmatrix._store.rows import RowRange, has_names, is_scalar, listed_if_set
from mmapmatrix._table.categories import are_codes
from mmapmatrix._view.reduce import moments_of, scan, shown_if_long
from mmapmatrix._view.view import View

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

    # The fields of version 2. A spec that uses none is saved as version 1, which earlier releases read.
    sample_weight: str | None = None
    target_mean: list[float] | None = None
    target_scale: list[float] | None = None
    absent_codes: dict[str, list[int]] | None = None
    """With `split_categorical`: for each categorical feature, the codes that no training row has."""
    sequence: dict[str, Any] | None = None
    """The `horizon` and `groups` of a `SequenceDataset`."""

    @property
    def targets(self) -> list[str]:
        return as_list(self.target)

    @property
    def coded_features(self) -> list[str]:
        """Those that `split_categorical` serves apart."""
        return (
            [] if self.absent_codes is None else [name for name in self.features if name in self.categories]
        )

    def to_dict(self) -> dict[str, Any]:
        fields = {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}
        kept = {name: value for name, value in fields.items() if name not in _ADDED or value is not None}
        return {"version": 2 if kept.keys() & _ADDED else 1, **copy.deepcopy(kept)}

    @classmethod
    def from_dict(cls, saved: Any) -> Spec:
        if not isinstance(saved, Mapping) or "version" not in saved:
            raise TypeError("like takes a MatrixDataset, or the spec of one")
        if saved["version"] != (2 if saved.keys() & _ADDED else 1):
            raise ValueError(f"this spec has version {saved['version']!r}; upgrade mmapmatrix to use it")
        names = [field.name for field in dataclasses.fields(cls) if field.name in saved]
        try:
            spec = cls(**{name: copy.deepcopy(saved[name]) for name in names})
            is_sound = spec._is_sound()
        except (AttributeError, KeyError, TypeError):
            is_sound = False
        if not is_sound:
            raise ValueError("this spec is damaged; take it again from the training set")
        return spec

    def _is_sound(self) -> bool:
        def are_numbers(count: int, *lists: list[float] | None) -> bool:
            return all(
                each is None or (len(each) == count and all(map(math.isfinite, each))) for each in lists
            )

        absent, sequence = self.absent_codes or {}, self.sequence or {"horizon": 0, "groups": []}
        return (
            {self.dtype, self.target_dtype} <= ELEMENTS.keys()
            and are_numbers(len(self.features), self.fill, self.mean, self.scale)
            and are_numbers(len(self.targets or self.target_mean or ()), self.target_mean, self.target_scale)
            and (self.mean is None) == (self.scale is None)
            and (self.target_mean is None) == (self.target_scale is None)
            and isinstance(self.sample_weight, str | None)
            and absent.keys() == set(self.coded_features)
            and all(code in range(len(self.categories[name])) for name in absent for code in absent[name])
            and sequence["horizon"] >= 0
            and isinstance(sequence["groups"], list)
        )


_ADDED = {field.name for field in dataclasses.fields(Spec) if field.default is None}


# ---- Which columns are the features and the target.

ColumnKeys = str | int | slice | Sequence[str | int]


_HOW_TO_JOIN = (
    "; to train on values of your own, make them columns with matrix.join(other), where other is a DataFrame "
    "or a named Series with the matrix's row labels, if it has any, and then give their names"
)


def column_names(view: View, key: Any, argument: str) -> str | list[str]:
    """The name of one column, or the names of several. `argument` is what the caller passed `key` as."""
    key = listed_if_set(key) if argument in ("exclude", "standardize") else key
    if _holds_values(view, key, is_target=argument == "target"):
        advice = _HOW_TO_JOIN if argument in ("target", "features") else ""
        raise ValueError(
            f"{argument} takes the names or positions of columns, but this {type(key).__name__} "
            f"holds values for {len(key):,} rows{advice}"
        )
    names = list(view.select(columns=key).names)
    return names[0] if is_scalar(key) else names


def _holds_values(view: View, key: Any, is_target: bool) -> bool:
    """Whether `key` is data, as scikit-learn's `y` is. Class numbers would pass for positions."""
    if is_scalar(key) or not hasattr(key, "__len__") or not len(key):
        return False
    if np.ndim(key) != 1:
        return np.ndim(key) > 1
    rows, width = view.shape
    items = np.asarray(key)
    has_one_a_row = len(items) == rows
    is_series = hasattr(key, "to_frame") and hasattr(key, "index")
    if has_names(key):
        has_repeats = len(set(items.tolist())) < len(items)
        return (has_repeats and has_one_a_row) or (is_series and not set(key) & set(view.by_name))
    if is_target and is_series and has_one_a_row and list(key.index) != list(view.names):
        return True
    if items.dtype == bool:
        return has_one_a_row and rows != width
    if items.dtype.kind not in "iu":
        return has_one_a_row or len(items) > width
    # Too many for targets: the values of all the rows, perhaps, given for a part of a split.
    if is_target and len(items) > width:
        return True
    try:
        return has_one_a_row and len(np.unique(view.places_of(items))) < rows
    except IndexError:
        return has_one_a_row


def as_list(names: str | list[str] | None) -> list[str]:
    return [names] if isinstance(names, str) else names or []


def choose_columns(view: View, target: Any, features: Any) -> tuple[list[str], str | list[str] | None]:
    """The names of the features, by default all but the target, and the target's name or names."""
    target = None if target is None else column_names(view, target, "target")
    targets = set(as_list(target))
    others = [name for name in view.names if name not in targets]
    names = others if features is None else as_list(column_names(view, features, "features"))
    if not names or target == []:
        raise ValueError("there must be at least one feature, and a list of targets cannot be empty")
    return names, target


def require_same_kinds(names: Iterable[str], trained: Collection[str], view: View) -> None:
    """`trained` are the columns that had categories in training."""
    for name in (name for name in names if (name in trained) != (name in view.categories)):
        then, now = ("categorical", "numeric") if name in trained else ("numeric", "categorical")
        raise ValueError(
            f"{quoted(name)} was {then} in training, but is {now} here, and a column that is categorical in only one "
            "of them cannot be matched; convert this data with like= the training matrix"
        )


# ---- What makes a column fit to be weights.

GIVEN_WEIGHTS = "sample_weight"
"""Stands for the column, where the weights came as values."""


def weight_column(view: View, key: Any, argument: str) -> str:
    """Its name. `argument` is what the caller passed `key` as."""
    if not is_scalar(key) or isinstance(key, bool):
        raise TypeError(
            f"{argument} is the name or position of one column, not a {type(key).__name__}; to weigh by values "
            "of your own, make them a column with matrix.join(series), and give its name"
        )
    (name,) = as_list(column_names(view, key, argument))
    if name in view.categories:
        raise ValueError(f"{argument} takes a column of numbers, and {quoted(name)} is categorical")
    return name


def require_weights(weights: Array, name: str, row_at: Callable[[int], Any]) -> None:
    """`row_at` gives the row of a place in `weights`."""
    if len(weights) and not (weights.min() >= 0 and weights.max() < np.inf):
        at = int(np.argmin((weights >= 0) & (weights < np.inf)))
        found = "a missing weight" if np.isnan(weights[at]) else f"the weight {weights[at]:g}"
        place, remedy = f"column {quoted(name)}", f"matrix.filter({{{quoted(name)}: slice(0, numpy.inf)}})"
        if name.rstrip("_") == GIVEN_WEIGHTS:  # with underscores, if the name was taken
            place, remedy = GIVEN_WEIGHTS, "filter"
        raise ValueError(
            f"row {row_at(at):,} has {found} in {place}, but a weight is finite and not negative; "
            f"leave such rows out with {remedy}"
        )


# ---- From a dataset's arguments and the statistics of its rows to a spec.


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
        warn_of_numbered_classes(name, spec.categories[name])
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
        warn(WarningKind.SCALED_CODES, f"standardize leaves the category codes of {listed(coded)} alone")
    return set(names)


def _with_fill(spec: Spec, view: View, value: float) -> Spec:
    """Where `value` would pass for a category's code, that column gets the code after its last."""
    own_codes = {name: len(texts) for name, texts in spec.categories.items() if -1 < value < len(texts)}
    if own_codes and spec.absent_codes is None and (moments := view.known_moments or view.stored_moments):
        missing = moments.to_stats(view.names).missing
        if names := [name for name in spec.features if name in own_codes and missing[view.by_name[name]]]:
            warn(
                WarningKind.MISSING_VALUES,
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


# ---- The warning for a categorical target whose classes are numbers, but not their own codes.

_MOST_SPELLED_OUT = 10


def warn_of_numbered_classes(name: str, texts: Sequence[str]) -> None:
    """A few other texts, such as "?", are often what made a column of numbers categorical."""
    numbers = {text: number for text in texts if math.isfinite(number := _number(text))}
    moved = [(text, code) for code, text in enumerate(texts) if numbers.get(text, code) != code]
    if not moved or 2 * len(numbers) < len(texts):
        return
    ordered = sorted(texts, key=lambda text: numbers.get(text, math.inf))
    if all(numbers.get(text, code) == code for code, text in enumerate(ordered)):
        spelled = [*map(quoted, ordered[:_MOST_SPELLED_OUT]), *["..."] * (len(texts) > _MOST_SPELLED_OUT)]
        remedy = f"convert with categorical={{{quoted(name)}: [{', '.join(spelled)}]}} to make them agree"
    else:
        remedy = f"matrix.categories[{quoted(name)}] has the text of each code"
    examples = ", ".join(f"{quoted(text)} is {code}" for text, code in moved[:3])
    warn(
        WarningKind.NUMBERED_CLASSES,
        f"the target {quoted(name)} is categorical, so y holds codes and not the numbers that its texts spell "
        f"({examples}); {remedy}",
    )


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan


# ---- Which columns a regressor reads, and what it remembers of them.

MAX_CATEGORIES = 1000


@dataclass(frozen=True)
class Inputs(Portable):
    """A model's *inputs* are its features in order, each categorical one widened to a column a category."""

    features: tuple[str, ...]
    targets: tuple[str, ...]
    vocabularies: dict[str, tuple[str, ...]]
    has_one_target: bool
    """The target was given alone, not in a list, so results have no axis for it."""

    @classmethod
    def of(cls, view: View, target: Any, features: Any, exclude: Any = None) -> Inputs:
        """All are names or positions. The features default to all other columns, and lose those in `exclude`."""
        if target is None:
            raise ValueError("target is the name or position of the column to predict, or a list of them")
        names, target_names = _chosen(view, by_position(view, target), features)
        if exclude is not None:
            left_out = set(as_list(column_names(view, by_position(view, exclude), "exclude")))
            names = [name for name in names if name not in left_out]
        if not names:
            raise ValueError("there must be at least one feature, and none is left")
        targets = tuple(as_list(target_names))
        can_repeat = features is not None or not isinstance(view.columns, RowRange)  # a store's names differ
        _refuse_repeats(targets, names if can_repeat else ())

        categories = view.categories
        if coded := [name for name in targets if name in categories]:
            raise ValueError(
                f"the target {listed(coded)} is categorical, and its codes are not quantities; "
                "train a classifier on it with MatrixDataset"
            )
        vocabularies = {
            name: tuple(categories[name]) for name in (names if categories else ()) if name in categories
        }
        if large := [name for name, values in vocabularies.items() if len(values) > MAX_CATEGORIES]:
            raise ValueError(
                f"{quoted(large[0])} has {len(vocabularies[large[0]]):,} categories, and at most "
                f"{MAX_CATEGORIES:,} are one-hot encoded; leave it out of features (--features), "
                "or give it an embedding in a model of your own"
            )
        return cls(tuple(names), targets, vocabularies, isinstance(target_names, str))

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> Inputs:
        vocabularies = {name: tuple(values) for name, values in fields["vocabularies"].items()}
        return cls(
            tuple(fields["features"]), tuple(fields["targets"]), vocabularies, fields["has_one_target"]
        )

    @cached_property
    def starts(self) -> Indices:
        """Each feature's first input, and then the number of inputs."""
        if not self.vocabularies:
            return np.arange(len(self.features) + 1)
        widths = [len(self.vocabularies[name]) if name in self.vocabularies else 1 for name in self.features]
        return np.cumsum([0, *widths])

    @property
    def width(self) -> int:
        return int(self.starts[-1])

    @cached_property
    def one_hots(self) -> dict[int, slice]:
        """The inputs of each categorical feature, by its position among the features."""
        features = self.features if self.vocabularies else ()
        coded = [at for at, name in enumerate(features) if name in self.vocabularies]
        return {at: slice(*self.starts[at : at + 2].tolist()) for at in coded}

    @cached_property
    def leaders(self) -> Indices:
        """For each input, the first input of its feature."""
        return np.repeat(self.starts[:-1], np.diff(self.starts))

    @cached_property
    def is_numeric(self) -> Mask:
        """For each input, whether it is a feature as stored."""
        mask = np.ones(self.width, bool)
        for inputs in self.one_hots.values():
            mask[inputs] = False
        return mask

    @cached_property
    def input_names(self) -> tuple[str, ...]:
        if not self.vocabularies:
            return self.features
        names: list[str] = []
        for name in self.features:
            values = self.vocabularies.get(name)
            names += [name] if values is None else [f"{name}={value}" for value in values]
        return tuple(names)


def by_position(view: View, key: Any) -> Any:
    """One name as its position. For a wide matrix, that is far quicker than a table of all its names."""
    if isinstance(key, str) and view.names[-1:] == (key,):  # where a target most often is
        return len(view.names) - 1
    try:
        return view.names.index(key) if isinstance(key, str) else key
    except ValueError:
        return key


def _chosen(view: View, target: Any, features: Any) -> tuple[Sequence[str], str | list[str] | None]:
    """What `choose_columns` gives. One target and all the rest need no look at each name."""
    if features is not None or not isinstance(target, int) or not isinstance(view.columns, RowRange):
        return choose_columns(view, target, features)
    (at,) = view.places_of(target)
    return view.names[:at] + view.names[at + 1 :], view.names[at]


def _refuse_repeats(targets: tuple[str, ...], features: Sequence[str]) -> None:
    seen: set[str] = set()
    for name in (*targets, *features):
        if name in seen:
            raise ValueError(f"{quoted(name)} is there twice among the target and the features; give it once")
        seen.add(name)
