"""The spec: which columns become `x` and `y`, and how they are coded, filled and scaled.

A spec speaks in names and texts, never in positions and codes, so one that was made from the training rows carries
over to any other data. Datasets, regressors and the boosting adapters all make one here, and `encoder.py` applies
it.
"""

from __future__ import annotations

import copy
import dataclasses
import itertools
import math
import numbers
import os
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence, Set, Sized
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from mmapmatrix._base import Floats, Indices, Mask, cached_property, listed, quoted
from mmapmatrix._base.checks import boolean
from mmapmatrix._matrix import opening
from mmapmatrix._matrix.matrix import Matrix
from mmapmatrix._matrix.opening import view_of
from mmapmatrix._store.opening import is_text, local_files
from mmapmatrix._store.rows import RowRange, has_names, is_scalar, listed_if_set
from mmapmatrix._table.times import TIME_PARTS
from mmapmatrix._view.advice import assigned_among
from mmapmatrix._view.join_store import with_values_of
from mmapmatrix._view.reduce import moments_of
from mmapmatrix._view.used_categories import codes_used_by, lacks_rows, with_unused_from, without_unused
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


SPEC_VERSION = 3
_ARRAYS = ("fill", "mean", "scale", "target_mean", "target_scale")
_OPTIONAL = (
    "sample_weight",
    "target_mean",
    "target_scale",
    "absent_codes",
    "sequence",
    "refuses_missing",
    "units",
    "assigned",
    "read_bare",
)
"""The keys that a saved spec leaves out where they are None. Version 1 had none of them."""


@dataclass(frozen=True, eq=False)
class Spec:
    """How rows become `x` and `y`.

    The columns of `x` are its *inputs*. They are the features, except that with `one_hot` each categorical feature
    is widened to a column of 0 and 1 for each of its categories.
    """

    features: tuple[str, ...]
    target: str | tuple[str, ...] | None = None
    """The targets. A single name gives a `y` with no axis for them."""
    dtype: str = "float64"
    target_dtype: str = "float64"
    categories: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """For each categorical feature and target, the texts of the codes that are served. A target's are in order."""
    fill: Floats | None = None
    """For each input, what a missing value becomes before it is scaled."""
    mean: Floats | None = None
    scale: Floats | None = None
    """An input is served as `(value - mean) / scale`. A scale of 0 marks a constant, which gives 0."""
    sample_weight: str | None = None
    target_mean: Floats | None = None
    target_scale: Floats | None = None
    absent_codes: Mapping[str, list[int]] | None = None
    """With `split_categorical`: for each categorical feature, the codes that no training row has."""
    sequence: dict[str, Any] | None = None
    """The `horizon` and `groups` of a `SequenceDataset`, and its `max_gap` unless it takes the rows as they come."""
    one_hot: bool = False
    refuses_missing: bool = False
    """Whether gathering a NaN or an infinity is an error. Models deal with those themselves, and leave it off."""
    units: Mapping[str, str] = field(default_factory=dict)
    """The unit or currency that each feature and target had in training, if it had one."""
    assigned: Mapping[str, int] = field(default_factory=dict)
    """For each column that `assign` made in training, how often it was replaced."""
    knows_conventions: bool = False
    """False for the spec of an earlier release, which `earlier.py` describes."""
    unsorted: tuple[str, ...] = ()
    """For a model: the categorical features whose codes are not in the order of their texts."""

    @property
    def targets(self) -> tuple[str, ...]:
        return (self.target,) if isinstance(self.target, str) else self.target or ()

    @property
    def has_one_target(self) -> bool:
        return isinstance(self.target, str)

    @cached_property
    def categorical(self) -> dict[int, str]:
        """The categorical features, by their positions among all."""
        features = self.features if self.categories else ()
        return {at: name for at, name in enumerate(features) if name in self.categories}

    @property
    def coded_features(self) -> list[str]:
        """The features that `split_categorical` serves apart from the others."""
        return [] if self.absent_codes is None else list(self.categorical.values())

    @cached_property
    def starts(self) -> Indices:
        """Each feature's first input, and then the number of inputs."""
        widths = np.ones(len(self.features), np.int64)
        for at, name in self.categorical.items() if self.one_hot else ():
            widths[at] = len(self.categories[name])
        return np.append(0, np.cumsum(widths))

    @property
    def width(self) -> int:
        """The number of inputs."""
        return int(self.starts[-1])

    @cached_property
    def one_hots(self) -> dict[int, slice]:
        """The inputs of each feature that is widened, by its position among the features."""
        return {at: slice(*self.starts[at : at + 2].tolist()) for at in self.categorical if self.one_hot}

    @cached_property
    def is_numeric(self) -> Mask:
        """For each input, whether it is a feature as stored, and not one category of one."""
        mask = np.ones(self.width, bool)
        for inputs in self.one_hots.values():
            mask[inputs] = False
        return mask

    @cached_property
    def input_names(self) -> tuple[str, ...]:
        """The features' names, with "name=category" for each input of one that is widened."""
        if not self.one_hots:
            return self.features
        names: list[str] = []
        for name in self.features:
            names += [f"{name}={text}" for text in self.categories[name]] if name in self.categories else [name]
        return tuple(names)

    def to_dict(self) -> dict[str, Any]:
        """The JSON-able form that docs/formats.md specifies."""
        arrays = {name: None if (values := getattr(self, name)) is None else values.tolist() for name in _ARRAYS}
        saved = {
            "version": SPEC_VERSION,
            "features": list(self.features),
            "target": list(self.target) if isinstance(self.target, tuple) else self.target,
            "dtype": self.dtype,
            "target_dtype": self.target_dtype,
            "categories": {name: list(texts) for name, texts in self.categories.items()},
            **arrays,
            "sample_weight": self.sample_weight,
            "absent_codes": copy.deepcopy(self.absent_codes),
            "sequence": copy.deepcopy(self.sequence),
            "refuses_missing": self.refuses_missing or None,
            "units": dict(self.units) or None,
            "assigned": dict(self.assigned) or None,
            "read_bare": not self.knows_conventions or None,
        }
        return {key: value for key, value in saved.items() if key not in _OPTIONAL or value is not None}

    @classmethod
    def from_dict(cls, saved: Any) -> Spec:
        if not isinstance(saved, Mapping) or "version" not in saved:
            raise TypeError("like takes a MatrixDataset, or the spec of one")
        if saved["version"] not in (1, 2, SPEC_VERSION):
            raise ValueError(f"this spec has version {saved['version']!r}; upgrade mmapmatrix to use it")
        given = {**dict.fromkeys(_OPTIONAL), **saved}
        with suppress(AttributeError, KeyError, TypeError, ValueError):
            arrays: Any = {name: None if given[name] is None else np.array(given[name], np.float64) for name in _ARRAYS}
            spec = cls(
                tuple(given["features"]),
                as_target(given["target"]),
                given["dtype"],
                given["target_dtype"],
                {name: tuple(texts) for name, texts in given["categories"].items()},
                **arrays,
                **{name: copy.deepcopy(given[name]) for name in ("sample_weight", "absent_codes", "sequence")},
                refuses_missing=bool(given["refuses_missing"]) if given["version"] > 2 else given["fill"] is not None,
                units=dict(given["units"] or {}),
                assigned=dict(given["assigned"] or {}),
                knows_conventions=given["version"] > 2 and not given["read_bare"],
            )
            if spec._is_sound():
                return spec
        raise ValueError("this spec is damaged; take it again from the training set")

    def _is_sound(self) -> bool:
        def are_numbers(count: int, *arrays: Floats | None) -> bool:
            return all(each is None or (each.shape == (count,) and np.isfinite(each).all()) for each in arrays)

        absent, sequence = self.absent_codes or {}, self.sequence or {"horizon": 0, "groups": []}
        # A spec for data without the target keeps the target's scaling, for `inverse_target`.
        scaled_targets = len(self.targets) or (0 if self.target_mean is None else len(self.target_mean))
        return (
            {self.dtype, self.target_dtype} <= ELEMENTS.keys()
            and are_numbers(len(self.features), self.fill, self.mean, self.scale)
            and are_numbers(scaled_targets, self.target_mean, self.target_scale)
            and (self.mean is None) == (self.scale is None)
            and (self.target_mean is None) == (self.target_scale is None)
            and isinstance(self.sample_weight, str | None)
            and absent.keys() == set(self.coded_features)
            and all(code in range(len(self.categories[name])) for name in absent for code in absent[name])
            and sequence["horizon"] >= 0
            and isinstance(sequence["groups"], list)
            and (sequence.get("max_gap") is None or (type(sequence["max_gap"]) is int and sequence["max_gap"] > 0))
        )


# ---- Choosing columns

ColumnKeys = str | int | slice | Sequence[str | int]


_HOW_TO_JOIN = (
    "; to train on values of your own, make them columns with matrix.join(other), where other is a DataFrame "
    "or a named Series with the matrix's row labels, if it has any, and then give their names"
)


def with_sides_named(view: View, *keys: Any) -> tuple[View, list[Any]]:
    """The view with the side columns and parts of times that a target, features, exclude and a weight name, as columns.

    The keys come back as names where positions would now count otherwise, and `exclude`, the third, without sides.
    """
    named = [
        [key] if isinstance(key, str) else list(key) if isinstance(key, list | tuple | set) else [] for key in keys
    ]
    if not view.side_positions or not any(view.is_side(name) for names in named for name in names):
        return view, list(keys)

    def as_names(key: Any, items: list[Any]) -> Any:
        if key is None or isinstance(key, str):
            return key
        if not items:
            return column_names(view, key, "features")
        return [item if isinstance(item, str) else column_names(view, item, "features") for item in items]

    results = list(map(as_names, keys, named))
    results[2] = [name for name in as_list(results[2]) if not view.is_side(name)] or None
    return with_values_of(view, (name for at, names in enumerate(named) if at != 2 for name in names)), results


def view_for(source: Any, spec: Spec) -> View:
    """A matrix or a path as a view. Text is read with the categorical columns and the times that a spec needs."""
    paths = (
        []
        if isinstance(source, Matrix) or not isinstance(source, str | os.PathLike | list | tuple)
        else local_files(source)
    )
    if not paths or not is_text(paths[0]):
        return view_of(source)
    from mmapmatrix._store.text import names_in  # late, for programs that read no text

    names = set(names_in(paths[0]))
    stems = (name.rpartition(".") for name in spec.features if name not in names)
    times = {stem for stem, _, part in stems if part in TIME_PARTS and stem in names}
    coded = [name for name in spec.categories if name in names]
    return view_of(opening.open(source, categorical=coded, parse_dates=sorted(times)))


def column_names(view: View, key: Any, argument: str) -> str | list[str]:
    """The name of one column, or the names of several. `argument` is what the caller passed `key` as."""
    key = listed_if_set(key) if argument in ("exclude", "standardize") else key
    if _holds_values(view, key, is_target=argument == "target"):
        advice = _HOW_TO_JOIN if argument in ("target", "features") else ""
        raise ValueError(
            f"{argument} takes the names or positions of columns, but this {type(key).__name__} "
            f"holds values for {len(key):,} rows{advice}"
        )
    picked = view.select(columns=_by_position(view, key))
    if picked.chosen_sides:
        view.places_of(key)  # it says that a side column is no part of the array
    names = list(picked.names)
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


def as_list(names: str | Sequence[str] | None) -> list[str]:
    return [names] if isinstance(names, str) else list(names or ())


def as_target(names: str | Sequence[str] | None) -> str | tuple[str, ...] | None:
    return names if names is None or isinstance(names, str) else tuple(names)


def names_of(view: View, key: Any, argument: str) -> list[str]:
    """`column_names` as a list, which is empty for None."""
    return [] if key is None else as_list(column_names(view, key, argument))


def _by_position(view: View, key: Any) -> Any:
    """One name as its position. For a wide matrix, that is far quicker than a table of all its names."""
    if isinstance(key, str) and view.names[-1:] == (key,):  # where a target most often is
        return len(view.names) - 1
    try:
        return view.names.index(key) if isinstance(key, str) else key
    except ValueError:
        return key


def column_places(view: View, names: tuple[str, ...]) -> Indices:
    """Where these columns are. Most often they are consecutive, which spares a wide matrix a look-up for each."""
    first = _by_position(view, names[0]) if names else 0
    if isinstance(first, int) and view.names[first : first + len(names)] == names:
        return np.arange(first, first + len(names))
    return view.places_of(names)


def default_features(view: View, left_out: Collection[str]) -> tuple[str, ...]:
    """All the columns but these. Leaving out a single one takes no look at each name of a wide matrix."""
    if len(left_out) == 1 and isinstance(view.columns, RowRange):  # the names in a range of columns all differ
        place = _by_position(view, *left_out)
        return view.names[:place] + view.names[place + 1 :] if isinstance(place, int) else view.names
    unwanted = set(left_out)
    return tuple(name for name in view.names if name not in unwanted)


def require_distinct(spec: Spec) -> None:
    """A model must not be given its target as a feature, nor any column twice."""
    names = spec.targets + spec.features
    if len(set(names)) < len(names):
        twice = Counter(names).most_common(1)[0][0]
        raise ValueError(f"{quoted(twice)} is there twice among the target and the features; give it once")


def horizon_of(sequence: Mapping[str, Any] | None) -> int:
    return 0 if sequence is None else int(sequence["horizon"])


def targets_among_features(spec: Spec) -> list[str]:
    shared = set(spec.targets).intersection(spec.features)
    return [name for name in spec.targets if name in shared]


def require_same_kinds(names: Iterable[str], trained: Collection[str], view: View) -> None:
    """Refuse a column that is categorical either in `view` or among `trained`, but not in both."""
    for name in (name for name in names if (name in trained) != (name in view.categories)):
        then, now = ("categorical", "numeric") if name in trained else ("numeric", "categorical")
        raise ValueError(
            f"{quoted(name)} was {then} in training, but is {now} here, and a column that is categorical in only one "
            "of them cannot be matched; convert this data with like= the training matrix, or in a DataFrame call "
            f"astype({'float' if now == 'categorical' else repr('category')}) on the column"
        )


# ---- Weights


def weight_column(view: View, key: Any, argument: str) -> str:
    """The name of a column of weights. `argument` is what the caller passed `key` as."""
    if not is_scalar(key) or isinstance(key, bool):
        raise TypeError(
            f"{argument} is the name or position of one column, not a {type(key).__name__}; to weigh by values "
            "of your own, make them a column with matrix.join(series), and give its name"
        )
    (name,) = as_list(column_names(view, key, argument))
    if name in view.categories:
        raise ValueError(f"{argument} takes a column of numbers, and {quoted(name)} is categorical")
    return name


def require_some_weight(rows: int, rows_with_weight: int) -> None:
    if rows and not rows_with_weight:
        raise ValueError("sample_weight is zero in every row that has a target")


# ---- Making a spec, from arguments and the statistics of the training rows


@dataclass(frozen=True)
class SpecArguments:
    """The arguments that a spec is made from, as the user gave them, but with the dtypes by name."""

    target: Any
    features: Any
    exclude: Any
    sample_weight: Any
    dtype: str
    target_dtype: str | None
    standardize: Any = False
    standardize_target: bool = False
    fill_missing: Any = None
    split_categorical: bool = False
    sequence: dict[str, Any] | None = None


def fit_spec(view: View, given: SpecArguments) -> Spec:
    """The spec for these arguments, with the statistics of `view`."""
    spec, dtype, fill_missing = choose_columns(view, given), given.dtype, given.fill_missing
    fills_mean = isinstance(fill_missing, str) and fill_missing == "mean"
    scaled = _columns_to_scale(view, spec, given.standardize)
    if (scaled or fills_mean) and "float" not in dtype:
        raise ValueError(f'standardize and fill_missing="mean" need a floating dtype, not {dtype}')
    if given.split_categorical:
        spec = _with_absent_codes(spec, view)
    if given.standardize_target:
        spec = _with_target_statistics(spec, view)
    if fill_missing is not None and not fills_mean:
        is_number = isinstance(fill_missing, numbers.Real) and not isinstance(fill_missing, bool)
        if not is_number or not math.isfinite(fill_missing):
            raise ValueError(f'fill_missing is a finite number, "mean" or "keep", not {fill_missing!r}')
        spec = _with_fill(spec, float(fill_missing))
    return _with_statistics(spec, view, scaled, fills_mean) if scaled or fills_mean else spec


def choose_columns(view: View, given: SpecArguments) -> Spec:
    """A spec of the chosen columns, which fills and scales nothing."""
    target = None if given.target is None else as_target(column_names(view, given.target, "target"))
    chosen = None if given.features is None else names_of(view, given.features, "features")
    if target == () or chosen == []:
        raise ValueError("there must be at least one feature, and a list of targets cannot be empty")
    weight = None if given.sample_weight is None else weight_column(view, given.sample_weight, "sample_weight")
    targets, left_out = as_list(target), set(names_of(view, given.exclude, "exclude"))
    if chosen is None:
        sequence = given.sequence or {"horizon": 0, "groups": []}
        # With a horizon, `y` lies after the sequence, so the target's past is a fair feature.
        left_out.update(as_list(weight), sequence["groups"], () if sequence["horizon"] else targets)
        features = default_features(view, left_out)
    else:
        features = tuple(name for name in chosen if name not in left_out)
    if not features:
        advice = "; to forecast the target from its own past, give a horizon" if given.sequence and targets else ""
        raise ValueError(
            f"there must be at least one feature, and none is left without {listed(sorted(left_out))}{advice}"
        )
    known = view.categories
    categories = {name: known[name] for name in (*features, *targets) if name in known} if known else {}
    categories |= {name: view.order_of(name).in_order for name in targets if name in known}
    target_dtype = given.target_dtype or ("int64" if targets and known.keys() >= set(targets) else given.dtype)
    spec = Spec(features, target, given.dtype, target_dtype, categories, sample_weight=weight, sequence=given.sequence)
    units, assigned = units_of(view, features, targets), assigned_among(view, (*features, *targets))
    return dataclasses.replace(spec, units=units, assigned=assigned, knows_conventions=True)


def units_of(view: View, *groups: Iterable[str]) -> dict[str, str]:
    """The units of those named columns that have one."""
    units = view.store.metadata.units
    return {name: units[name] for names in groups for name in names if name in units} if units else {}


def _with_absent_codes(spec: Spec, view: View) -> Spec:
    """Note the categories that only other rows of the file have, of which an embedding would learn nothing."""
    is_used = codes_used_by(view, list(spec.categorical.values()))
    return dataclasses.replace(
        spec, absent_codes={name: np.flatnonzero(~mask).tolist() for name, mask in is_used.items()}
    )


def without_other_rows(spec: Spec, view: View) -> Spec:
    """A spec to be saved with a model, which names no category that only rows outside `view` have."""
    if not lacks_rows(view):
        return spec
    categories = dict(spec.categories)
    for name, is_used in codes_used_by(view, list(categories)).items():
        used = set(itertools.compress(view.categories[name], is_used))
        categories[name] = without_unused(categories[name], np.array([text in used for text in categories[name]], bool))
    return dataclasses.replace(spec, categories=categories)


def _with_other_rows(spec: Spec, view: View) -> Spec:
    """Undo `without_other_rows` for more rows of the same file, so that all their categories keep their codes."""
    categories = dict(spec.categories)
    for name in categories.keys() & view.categories.keys():
        texts = view.order_of(name).in_order if name in spec.targets else view.categories[name]
        categories[name] = with_unused_from(categories[name], texts)
    return dataclasses.replace(spec, categories=categories)


def _with_target_statistics(spec: Spec, view: View) -> Spec:
    """Standardize the targets. A constant one is only shifted, so that the scaling can be undone for other rows."""
    if not spec.targets:
        raise ValueError("standardize_target needs a target")
    if coded := [name for name in spec.targets if name in spec.categories]:
        raise ValueError(f"standardize_target scales numbers, and {listed(coded)} is categorical")
    _require_floating_target(spec)
    stats = moments_of(view).pick(column_places(view, spec.targets)).to_stats(spec.targets)
    scale = np.where((stats.min < stats.max) & (stats.std != 0), stats.std, 1)
    if len(unfit := np.flatnonzero(~(np.isfinite(stats.mean) & np.isfinite(scale)))):
        raise ValueError(
            f"the target {listed([spec.targets[at] for at in unfit])} has no finite mean and spread to "
            "standardize by; select the rows where it is a finite number"
        )
    return dataclasses.replace(spec, target_mean=stats.mean, target_scale=scale)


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
    names, features = names_of(view, standardize, "standardize"), set(spec.features)
    if others := [name for name in names if name not in features]:
        raise ValueError(f"standardize scales only features, so leave out {listed(others)}")
    if coded := [name for name in names if name in spec.categories]:
        raise ValueError(f"standardize scales numbers, so leave out the categorical {listed(coded)}")
    return set(names)


def _with_fill(spec: Spec, value: float) -> Spec:
    """Fill with a number. Where that would pass for a category's code, the column gets the code after its last."""
    own_codes = {name: len(texts) for name, texts in spec.categories.items() if -1 < value < len(texts)}
    return dataclasses.replace(spec, fill=np.array([own_codes.get(name, value) for name in spec.features], np.float64))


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
        spec = dataclasses.replace(spec, fill=np.where(is_code, sizes, mean))
    if not scaled:
        return spec
    mean, scale = np.where(is_scaled, mean, 0), np.where(is_scaled, scale, 1)
    return dataclasses.replace(spec, mean=mean, scale=scale)


def reuse_spec(spec: Spec, view: View, given: SpecArguments) -> Spec:
    """`spec` for another view. The arguments may repeat what it says, and only the dtypes and the weight may differ."""
    refits = given.fill_missing is not None or _columns_to_scale(view, spec, given.standardize)
    if refits or has_other_columns(spec, view, given):
        raise ValueError("like sets the target, features, standardize and fill_missing; leave those out")
    if (given.standardize_target and spec.target_mean is None) or (
        given.split_categorical and spec.absent_codes is None
    ):
        raise ValueError("like sets standardize_target and split_categorical; give those to the training set")
    has_target = any(name in view.by_name for name in spec.targets)
    if given.target is None and horizon_of(spec.sequence) and not horizon_of(given.sequence):
        has_target = has_target and not targets_among_features(spec)  # these rows are to be forecast from
    keeps_weight = spec.sample_weight in view.by_name and (has_target or not spec.targets)
    weight = spec.sample_weight if keeps_weight else None
    if given.sample_weight is not None or weight is not None:
        weight = weight_column(view, weight if given.sample_weight is None else given.sample_weight, "sample_weight")
    spec = dataclasses.replace(
        _with_other_rows(spec, view),
        target=spec.target if has_target else None,
        dtype=spec.dtype if given.dtype == "float32" else given.dtype,
        target_dtype=given.target_dtype or spec.target_dtype,
        sample_weight=weight,
        sequence=given.sequence,
    )
    if spec.target_mean is not None:
        _require_floating_target(spec)
    return spec


def has_other_columns(spec: Spec, view: View, given: SpecArguments) -> bool:
    """Whether the arguments choose another target or other features than `spec` has. They may repeat it."""
    if given.target is not None and as_target(column_names(view, given.target, "target")) != spec.target:
        return True
    # A column that was excluded from training need not be in later data.
    listed_keys = [given.exclude] if is_scalar(given.exclude) else given.exclude
    are_names = isinstance(listed_keys, list | tuple | Set) and all(isinstance(key, str) for key in listed_keys)
    excluded = set(listed_keys if are_names else names_of(view, given.exclude, "exclude"))
    chosen = spec.features if given.features is None else names_of(view, given.features, "features")
    return tuple(name for name in chosen if name not in excluded) != spec.features
