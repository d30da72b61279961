"""The arguments of `fit`, `score` and `predict`, as one view and a spec of its features, targets and weights.

A regressor takes a matrix, a path, a DataFrame or an array, and targets and weights either as columns or as values.
Values are joined to the view as further columns, so that everything after this module sees one kind of table.
"""

from __future__ import annotations

import itertools
import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np

from mmapmatrix._base import Array, Indices, WarningKind, counted, listed, quoted, require, warn
from mmapmatrix._convert.sources.request import mapped_files
from mmapmatrix._io.publishing import Readers
from mmapmatrix._load.encoder import Encoder
from mmapmatrix._load.features import (
    Spec,
    SpecArguments,
    as_list,
    choose_columns,
    column_names,
    require_distinct,
    units_of,
    view_for,
    weight_column,
    with_sides_named,
)
from mmapmatrix._matrix.matrix import Matrix, matrix_of
from mmapmatrix._matrix.opening import view_of
from mmapmatrix._models.matching import in_order_of
from mmapmatrix._store.opening import is_text, local_files
from mmapmatrix._store.rows import RowRange, has_names, is_scalar
from mmapmatrix._table.frames import (
    Content,
    Frame,
    as_pandas,
    frame_names,
    index_name,
    is_counter,
    is_frame,
    labels_of_index,
)
from mmapmatrix._table.schema import numbered_names, storable_names
from mmapmatrix._table.side_columns import NumberColumn
from mmapmatrix._view.advice import assigned_among
from mmapmatrix._view.join_store import JoinStore, MemoryStore, with_values_of
from mmapmatrix._view.reduce import moments_of
from mmapmatrix._view.view import View
from mmapmatrix._view.weights import GIVEN_WEIGHTS

if TYPE_CHECKING:
    from mmapmatrix._view.sorted_groups import SortedGroups

MAX_CATEGORIES = 1000
"""The most categories of one feature that are widened to one-hot."""
FOR_THE_RATES = ", or exposure=1 for the rates"


@dataclass(frozen=True)
class Examples:
    """The rows that a model is fitted or scored on."""

    view: View
    spec: Spec
    exposure: str | None = None
    """The column of exposures. It is read with the targets, as the last of them."""
    init_score: str | None = None
    """The column of a booster's starting scores. It is read with the targets too, before the exposures."""

    @classmethod
    def to_fit(
        cls,
        table: Any,
        y: Any,
        target: Any,
        features: Any,
        exclude: Any,
        sample_weight: Any,
        exposure: Any = None,
        takes_classes: bool = False,
        needs_target: bool = True,
    ) -> Examples:
        table = opened(table)
        view = outline_of(table)
        require_one_truth(y, target)
        if y is None and target is None and needs_target:
            raise ValueError(
                "fit requires y to be passed, but the target y is None; give its values as y, or as target the name "
                "or position of the column to predict, or a list of them"
            )
        y, sample_weight = in_order_of(table, y, "y"), in_order_of(table, sample_weight, "sample_weight")
        weight_key = sample_weight if names_a_column(sample_weight) else None
        exposure, exposed = values_and_column(table, exposure)
        view, (target, features, exclude, weight_key, _) = with_sides_named(
            view, target, features, exclude, weight_key, exposed
        )
        sample_weight = sample_weight if weight_key is None else weight_key
        # Positions count the caller's columns, so they become names before any is added or left out.
        given = {"target": target, "features": features, "exclude": exclude}
        target, features, exclude = (
            None if key is None else column_names(view, by_label(table, key, argument), argument)
            for argument, key in given.items()
        )
        weight, left_out = _weight_column(table, view, sample_weight), as_list(exclude)
        if exposed is not None:
            exposed = weight_column(view, exposed, "exposure")
            left_out += [exposed] * (features is None)
        if is_frame(table):
            wanted = set(view.names if features is None else as_list(features)) - set(left_out)
            wanted |= {*as_list(target), *as_list(weight), *as_list(exposed)}
            timed = table.to_timestamp() if table.index.inferred_type == "period" else table
            has_times = timed.index.inferred_type in ("datetime64", "date")
            view = view_of_frame(timed, wanted, is_all=features is None, has_labels=has_times)
            left_out = [name for name in left_out if name in view.by_name]
        if y is not None:
            values = _values_of_y(y, len(view))
            if features is None and not is_array(table):
                left_out += leave_out_targets(view, y, values, [*left_out, *as_list(weight)])
            elif not is_array(table) or len(view) >= _LEAST_ROWS_OF_AN_ARRAY:
                unused = set() if features is None else set(view.names) - set(as_list(features))
                refuse_targets_as_features(_copies_of_y(view, values, {*unused, *left_out, *as_list(weight)}))
            names = unused_names(view, _names_of_y(y, values))
            view = with_columns(view, values.reshape(len(view), len(names)), names)
            target = names[0] if values.ndim == 1 else names
        view, weight = _weighted(view, weight, sample_weight)
        given_columns = SpecArguments(target, features, left_out or None, weight, "float64", "float64")
        return cls(view, _spec_to_fit(view, given_columns, takes_classes)).with_outcome("exposure", exposure, exposed)

    @classmethod
    def to_predict(
        cls, spec: Spec, model: str, table: Any, kept: Sequence[str], exposure: Any = None, init_score: Any = None
    ) -> Examples:
        exposure, exposed = values_and_column(table, exposure)
        init_score, start = values_and_column(table, init_score, "init_score")
        view = view_to_predict(spec, model, table, [*kept, *as_list(exposed), *as_list(start)])
        examples = cls(view, replace(spec, target=None))
        return examples.with_outcome("init_score", init_score, start).with_outcome("exposure", exposure, exposed)

    @classmethod
    def to_score(
        cls,
        spec: Spec,
        model: str,
        table: Any,
        y: Any,
        sample_weight: Any,
        exposure: Any = None,
        init_score: Any = None,
    ) -> Examples:
        table = opened(table, spec)
        if y is None and is_array(table):
            raise ValueError("an array has the features alone, so give the targets too, as in score(X, y)")
        y, sample_weight = in_order_of(table, y, "y"), in_order_of(table, sample_weight, "sample_weight")
        weight = None
        if is_scalar(sample_weight):
            outline = outline_of(table)
            weight = sample_weight if outline.is_side(sample_weight) else _weight_column(table, outline, sample_weight)
        if weight is not None and is_array(table):
            raise ValueError("an array has the features alone, so give sample_weight as values")
        exposure, exposed = values_and_column(table, exposure)
        init_score, start = values_and_column(table, init_score, "init_score")
        outcomes = [*(spec.targets if y is None else ()), *as_list(weight)]
        view = with_values_of(
            view_to_predict(spec, model, table, [*outcomes, *as_list(exposed), *as_list(start)]), outcomes
        )
        if y is not None:
            values, names = _values_of_y(y, len(view)), unused_names(view, spec.targets)
            if (count := 1 if values.ndim == 1 else values.shape[1]) != len(names):
                raise ValueError(f"y has {counted(count, 'column')}, but the model predicts {len(names):,}")
            view = with_columns(view, values.reshape(len(view), count), names)
            spec = replace(spec, target=tuple(names))
        view, weight = _weighted(view, weight, sample_weight)
        examples = cls(view, replace(spec, sample_weight=weight))
        return examples.with_outcome("init_score", init_score, start).with_outcome("exposure", exposure, exposed)

    def with_outcome(self, argument: str, given: Any, column: str | None) -> Examples:
        """These examples with their exposure or starting score, which was `given` as a column or as values."""
        if given is None:
            return self
        view = with_values_of(self.view, as_list(column))
        view, column = _weighted(view, column, given, argument)
        assert column is not None
        if column in self.spec.targets:
            raise ValueError(f"{quoted(column)} cannot be both the target and the {argument}")
        units = {**units_of(view, [column]), **self.spec.units}
        assigned = {**assigned_among(view, [column]), **self.spec.assigned}
        spec = replace(self.spec, target=(*self.spec.targets, column), units=units, assigned=assigned)
        return replace(self, view=view, spec=spec, **{argument: column})

    def in_order_of_texts(self) -> Examples:
        """These examples with each feature's categories in their order, so that no fit depends on the stored codes."""
        ordered = {name: self.view.order_of(name).in_order for name in self.spec.categorical.values()}
        return (
            replace(self, spec=replace(self.spec, categories={**self.spec.categories, **ordered})) if ordered else self
        )

    def places_of_codes(self) -> Indices | None:
        """`ReorderedSpec.places` for examples that are `in_order_of_texts`, or None if that moved no category."""
        ranks = [self.view.order_of(name).ranks for name in self.spec.categorical.values()]
        return np.concatenate(ranks) if any((np.diff(each) < 0).any() for each in ranks) else None

    def encoder(self) -> Encoder:
        require_real(self.view)
        return Encoder(self.view, self.spec)


@dataclass(frozen=True, eq=False, kw_only=True)
class ReorderedSpec(Spec):
    """A model's spec whose categories stand in another order than the training matrix's codes, which an array has."""

    places: Indices
    """For each code of each categorical feature in turn, its place among that feature's categories."""

    @classmethod
    def of(cls, spec: Spec, places: Indices) -> ReorderedSpec:
        return cls(**{field.name: getattr(spec, field.name) for field in fields(Spec)}, places=places)

    def texts_by_code(self) -> Categories:
        places, found = iter(self.places.tolist()), {}
        for name in self.categorical.values():
            texts = self.categories[name]
            found[name] = tuple(texts[place] for place in itertools.islice(places, len(texts)))
        return found


def _spec_to_fit(view: View, given: SpecArguments, takes_classes: bool) -> Spec:
    spec = replace(choose_columns(view, given), one_hot=True)
    if given.features is not None or len(spec.targets) > 1 or not isinstance(view.columns, RowRange):
        require_distinct(spec)  # otherwise the names are a store's own, which differ
    if not takes_classes and (coded := [name for name in spec.targets if name in spec.categories]):
        raise ValueError(
            f"the target {listed(coded)} is categorical, and its codes are not quantities; fit LogisticRegression "
            "(--model logistic), or train a classifier on it with MatrixDataset"
        )
    return spec


def require_few_categories(spec: Spec) -> None:
    """Refuse a feature with too many categories for a method that widens them."""
    for name in spec.categorical.values():
        if len(texts := spec.categories[name]) > MAX_CATEGORIES:
            raise ValueError(
                f"{quoted(name)} has {len(texts):,} categories, and at most {MAX_CATEGORIES:,} are one-hot encoded; "
                "leave it out of features (--features), or give it an embedding in a model of your own"
            )


def require_one_truth(y: Any, target: Any) -> None:
    if y is not None and target is not None:
        raise ValueError("give either target, which names a column, or its values as y, but not both")


def require_real(view: View) -> None:
    if view.dtype.kind == "c":
        raise ValueError("a regressor takes real numbers, and this matrix is complex")


def view_to_predict(spec: Spec, model: str, table: Any, others: Sequence[str] = ()) -> View:
    """A table to predict, as a view. An array has the features in the model's order, with the codes of training.

    Of a DataFrame, only the features and `others` are read.
    """
    if is_stored(table):
        return with_values_of(view_of(table), spec.features)
    if is_frame(table):
        names = outline_of(table).names
        is_by_position = spec.features == numbered_names(len(names)) and set(names) != set(spec.features)
        if not is_by_position:
            return with_values_of(
                view_of_frame(table, {*spec.features, *others}, spec.categories, others), spec.features
            )
    values = rows_of(table)
    if values.shape[1] != len(spec.features):
        raise ValueError(
            f"X has {values.shape[1]} features, but {model} is expecting {len(spec.features)} features as input; "
            "an array has just those of feature_names_in_, in that order, while a Matrix is matched by name"
        )
    return view_of_array(
        values, spec.features, spec.texts_by_code() if isinstance(spec, ReorderedSpec) else spec.categories
    )


def _values_of_y(y: Any, rows: int) -> Array:
    if isinstance(y, str) or (isinstance(y, list | tuple) and any(isinstance(item, str) for item in y)):
        raise TypeError("y takes the values to predict; give the name of their column as target=")
    if is_frame(y) and any(name == "category" for name in map(str, np.atleast_1d(getattr(y, "dtypes", ())))):
        raise ValueError("y is categorical, and a regressor predicts quantities")
    values = numbers(y, "y")
    if values.ndim not in (1, 2) or len(values) != rows:
        raise ValueError(
            f"y has a value or a row of them for each of the matrix's {rows:,} rows, but its shape is {values.shape}"
        )
    return values


def _names_of_y(y: Any, values: Array) -> list[str]:
    if values.ndim == 1:
        return [name if isinstance(name := getattr(y, "name", None), str) and name else "y"]
    return list(map(str, getattr(y, "columns", [f"y{at}" for at in range(values.shape[1])])))


def unused_names(view: View, names: Sequence[str]) -> list[str]:
    """The names, with underscores added to those that the view has."""
    found: dict[str, None] = {}
    taken = view.names if len(names) == 1 else view.by_name  # a table of a wide matrix's names is slow to make
    for name in names:
        while name in taken or name in found:
            name += "_"
        found[name] = None
    return list(found)


def _weight_column(table: Any, view: View, sample_weight: Any) -> str | None:
    if not names_a_column(sample_weight):
        return None
    return weight_column(view, by_label(table, sample_weight, "sample_weight"), "sample_weight")


def _weighted(view: View, column: str | None, given: Any, argument: str = GIVEN_WEIGHTS) -> tuple[View, str | None]:
    """The view and its column of weights or exposures, which is added unless `given` named one."""
    if column is not None:
        weight_column(view, column, argument)  # a DataFrame's outline had no categories
    if column is not None or given is None:
        return view, column
    values = weight_values(given, len(view), argument)
    (name,) = unused_names(view, [argument])
    return with_columns(view, values[:, np.newaxis], [name]), name


def values_and_column(table: Any, given: Any, argument: str = "exposure") -> tuple[Any, str | None]:
    """Exposures or starting scores in the order of the rows, and the name of their column if they are one."""
    if isinstance(given, str):
        return given, given
    if given is not None and np.ndim(given) == 0:
        raise TypeError(f"{argument} is a column's name, or a value for each row, not {given!r}")
    return in_order_of(table, given, argument), None


# ---- Whatever a regressor is given, as a view: a matrix, a path, an array or a DataFrame.
#
# A table goes through `opened` before any other function here.

Categories = Mapping[str, tuple[str, ...]]


def is_stored(table: Any) -> bool:
    """Whether a table is a `Matrix`, or something that `open` takes."""
    if isinstance(table, list | tuple):
        return all(isinstance(item, str | os.PathLike) for item in table)
    return isinstance(table, Matrix | str | os.PathLike)


def is_array(table: Any) -> bool:
    """Whether a table is an array, whose columns have no names."""
    return not is_stored(table) and not is_frame(table)


def opened(table: Any, spec: Spec | None = None) -> Any:
    """Paths as a `Matrix`, and any DataFrame as one of pandas, so that neither is made twice.

    A table of text is read with the categorical columns and the times that a fitted model's `spec` needs.
    """
    if is_stored(table):
        return matrix_of(view_of(table) if spec is None else view_for(table, spec))
    if is_frame(table):
        return as_pandas(table)
    if hasattr(getattr(table, "dataset", table), "inverse_target"):  # NumPy would load it, row by row
        raise TypeError(
            f"a regressor reads the rows by itself, so give it the Matrix and not a {type(table).__name__}; "
            "to fit sequences, give it their x, reshaped to one row each, and their y"
        )
    return table


def text_header(table: Any) -> list[str] | None:
    """The names in the first file, if `table` is the path of a table of text."""
    paths = [] if isinstance(table, Matrix) else local_files(table)
    if not paths or not is_text(paths[0]):
        return None
    from mmapmatrix._store.text import names_in  # late, for programs that read no text

    return list(names_in(paths[0]))


def readers_of(table: Any) -> Readers:
    """Who may read the files behind a table."""
    return Readers.of(view_of(table).paths if is_stored(table) else mapped_files(table))


def numbers(values: Any, argument: str) -> Array:
    """An array of real numbers, and the same memory if it is one already. What is masked is missing."""
    if hasattr(values, "toarray"):
        raise TypeError(f"{argument} is sparse, and a regressor takes dense values; give it .toarray()")
    if np.ma.is_masked(values):
        values = values.astype(np.result_type(values.dtype, np.float64)).filled(np.nan)
    array = np.asarray(values)
    if array.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: a regressor takes real numbers for {argument}")
    if array.dtype.hasobject and hasattr(values, "iloc"):
        array = np.asarray(values.to_numpy(object, na_value=np.nan))
    if array.dtype.kind not in "biufO":
        raise ValueError(f"{argument} takes numbers, not values of type {array.dtype}")
    try:
        return array.astype(np.float64) if array.dtype.hasobject else array
    except (TypeError, ValueError) as error:
        raise type(error)(f"{argument} takes numbers: {error}") from None


def names_a_column(sample_weight: Any) -> bool:
    if isinstance(sample_weight, float | bool):
        raise TypeError(f"sample_weight is a column, or a value for each row, not {sample_weight!r}")
    return is_scalar(sample_weight)


def weight_values(given: Any, rows: int, argument: str = "sample_weight") -> Array:
    values = numbers(given, argument)
    if values.shape != (rows,):
        raise ValueError(
            f"{argument} is a column, or a value for each of the matrix's {rows:,} rows, "
            f"but its shape is {values.shape}"
        )
    return values


def rows_of(values: Any) -> Array:
    array = numbers(values, "the matrix")
    if array.ndim != 2:
        raise ValueError(
            f"the matrix has a row for each sample and a column for each feature, but this has shape {array.shape}. "
            "Reshape your data: reshape(-1, 1) makes one feature of it, and reshape(1, -1) one sample"
        )
    return array


def view_of_array(values: Array, names: Sequence[str] | None = None, categories: Categories | None = None) -> View:
    """A view that shares the caller's memory. By default the columns are named by their positions."""
    names = numbered_names(values.shape[1]) if names is None else tuple(names)
    return _in_memory(
        MemoryStore(values.astype(values.dtype.newbyteorder("="), copy=False).view(), names, categories or {})
    )


def _in_memory(store: MemoryStore) -> View:
    store.array = store.values  # so that any columns of it are read without a copy
    return View(store)


def outline_of(table: Any) -> View:
    """A view to choose columns from. A DataFrame's has no values yet, since some may not be numbers."""
    if is_stored(table):
        return view_of(table)
    if not is_frame(table):
        return view_of_array(rows_of(table))
    names = storable_names(frame_names(table))
    times = [name for name, dtype in zip(names, table.dtypes, strict=True) if dtype.kind == "M"]
    outline = view_of_array(np.broadcast_to(0.0, table.shape), names)
    sides: dict[str | None, Any] = dict.fromkeys(times, no_times := NumberColumn(np.empty(0, "M8[s]")))
    if labels := _name_of_times(table):
        sides[None] = no_times
    outline.store.metadata = replace(outline.store.metadata, sides=sides, index_name=labels)
    return outline


def _name_of_times(table: Any) -> str | None:
    """The name of a DataFrame's index, if that holds times, whose parts are then columns too."""
    return index_name(table.index) if table.index.dtype.kind == "M" else None


def by_label(table: Any, key: Any, argument: str) -> Any:
    """Integers that label columns of a DataFrame, as those columns' names. Any other key stays as it is."""
    if key is None or not is_frame(table) or is_counter(table.columns) or is_frame(key):
        return key
    is_several = isinstance(key, list | tuple | range) or getattr(key, "ndim", 0) == 1
    items = list(key) if is_several else [key]
    labels = {label for label in table.columns if _is_integer(label)}
    integers = [item for item in items if _is_integer(item)]
    if labels.isdisjoint(integers):
        return key
    if others := [str(item) for item in integers if item not in labels]:
        raise ValueError(
            f"{argument} has integers that label columns of the DataFrame, but no column is labelled "
            f"{listed(others)}; give labels alone"
        )
    names = [str(item) if _is_integer(item) else item for item in items]
    return names if is_several else names[0]


def _is_integer(value: Any) -> bool:
    return isinstance(value, int | np.integer) and not isinstance(value, bool)


def view_of_frame(
    table: Any,
    names: Collection[str],
    coded: Collection[str] = (),
    kept: Collection[str] = (),
    is_all: bool = False,
    has_labels: bool = False,
) -> View:
    """A view of those named columns that a DataFrame has. One of `coded` is categorical even if it is all missing.

    `names` may have parts of its times. Times themselves are an error, unless they are `kept` or `is_all` named them.
    """
    wanted, kept = {*names, *(name.rpartition(".")[0] for name in names)}, set(kept)
    table = table.iloc[:, [at for at, name in enumerate(frame_names(table)) if name in wanted]]
    is_wide_block = len(table) < table.shape[1] and set(table.dtypes) in ({np.dtype("f4")}, {np.dtype("f8")})
    if is_wide_block and not coded:  # pandas takes far longer to hand out a column than to copy a short one
        view = view_of_array(np.ascontiguousarray(table.to_numpy()), storable_names(frame_names(table)))
    else:
        frame = Frame(table, coded)
        frame.refuse(Content.VECTORS, Content.OTHER, advice="drop it")
        view = _in_memory(MemoryStore.of_frame(frame, np.float32))
    if has_labels or _name_of_times(table) in wanted:
        take_labels(view, table)
    return with_values_of(
        view, [name for name in names if name not in kept and not (is_all and name in view.side_positions)]
    )


def take_labels(view: View, table: Any) -> None:
    """Give a view from `view_of_frame` the DataFrame's row labels."""
    labels, name = labels_of_index(table.index), index_name(table.index)
    view.store.metadata = replace(
        view.store.metadata,
        sides={**({} if labels is None else {None: labels}), **view.store.metadata.sides},
        index_name=name,
    )
    vars(view).pop("side_positions", None)
    vars(view).pop("_index", None)


def with_columns(view: View, values: Array, names: Sequence[str]) -> View:
    """A view with further columns, whose `values` have a row for each of its own."""
    added = view_of_array(values.astype(np.float64), names)
    return View(JoinStore(view, added, None, np.result_type(view.dtype, added.dtype)))


def groups_of(table: Any, groups: Any, rows: int, argument: str) -> SortedGroups:
    """The groups of a table's rows, from the names of its columns or from a value for each row."""
    from mmapmatrix._view.sorted_groups import SortedGroups

    if not _are_columns(table, groups, rows):
        values = in_order_of(table, groups, argument)
        if np.shape(values) != (rows,):
            raise ValueError(
                f"{argument} is a column, a list of columns, or a value for each of the matrix's {rows:,} rows, "
                f"but its shape is {np.shape(values)}"
            )
        pandas = require("pandas", "notebook")
        table, groups = pandas.DataFrame({argument: pandas.Series(values).array}), argument
    if is_array(table):
        raise ValueError(f"an array has the features alone, so give {argument} as a value for each row")
    if is_stored(table):
        return SortedGroups.of(view_of(table), groups, argument)
    outline = outline_of(table)

    def name_of(key: Any) -> str:
        is_beside = isinstance(key, str) and (key == index_name(table.index) or outline.is_side(key))
        return key if is_beside else str(column_names(outline, by_label(table, key, argument), argument))

    names = [name_of(key) for key in ([groups] if is_scalar(groups) else groups)]
    return SortedGroups.of(view_of_frame(table, names, kept=names, has_labels=True), names, argument)


def _are_columns(table: Any, groups: Any, rows: int) -> bool:
    """Whether `groups` names columns. A list as long as the table does so only if it has just names of the table's."""
    if is_scalar(groups):
        return True
    if np.size(groups) != rows:
        return not hasattr(groups, "__array__") or has_names(groups)
    if not isinstance(groups, list | tuple) or is_array(table) or not all(isinstance(key, str) for key in groups):
        return False
    view = outline_of(table)
    return len(set(groups)) == rows and all(key in view.by_name or view.is_side(key) for key in groups)


def found_again(table: Any, given: Any, trained: str | bool, argument: str, remedy: str = "") -> Any:
    """The exposure or starting score that is given, or else the column that was `trained` with. True is for values."""
    if given is not None or not trained:
        return given
    if trained is not True and not is_array(table):
        view = outline_of(table)
        if trained in view.by_name or view.is_side(trained):
            return trained
    known = f"an {argument}" if trained is True else f"the {argument} {quoted(trained)}, which these rows lack"
    raise ValueError(f"this model was fitted with {known}; give {argument}= as a column's name or as values{remedy}")


def factor_and_exposure(exposure: Any) -> tuple[float, Any]:
    """An exposure to predict with, as a factor on all predictions and what is left to read for each row."""
    if not isinstance(exposure, Real):
        return 1.0, exposure
    if not 0 <= (factor := float(exposure)) < np.inf or isinstance(exposure, bool):
        raise ValueError(f"an exposure is finite, and 0 or more, not {exposure!r}")
    return factor, None


# ---- Finding the columns that a `y` was taken from. As features they would give the answer away.

_SAMPLED_ROWS = 16
_LEAST_ROWS_OF_AN_ARRAY = 100  # scikit-learn's estimator checks fit toy arrays on one of their own columns


def leave_out_targets(view: View, y: Any, values: Array, left_out: Collection[str]) -> list[str]:
    """The further columns to leave out: those with the values or the name of one of `y`."""
    copies = _copies_of_y(view, values, left_out := set(left_out))
    labels = [getattr(y, "name", None)] if values.ndim == 1 else getattr(y, "columns", ())
    # Integer labels are often pandas' own numbering, which says nothing.
    named = [label for label in dict.fromkeys(labels) if isinstance(label, str) and label in view.by_name]
    if namesakes := [name for name in named if name not in copies and name not in left_out]:
        warn(
            WarningKind.TARGET_AS_FEATURE,
            f"y has the name of {listed(namesakes)} and may be computed from it, so that is left out of the "
            "features; to settle it, name it in exclude, or in features",
        )
    return copies + namesakes


def refuse_targets_as_features(names: Sequence[str]) -> None:
    if names:
        raise ValueError(
            f"the feature {listed(names)} has the values of y, and would give the answer away; "
            "leave it out of the features"
        )


def _copies_of_y(view: View, values: Array, left_out: Collection[str]) -> list[str]:
    targets = [values] if values.ndim == 1 else values.T
    return list(dict.fromkeys(name for target in targets for name in _copies(view, target, left_out)))


def _copies(view: View, target: Array, known: Collection[str]) -> list[str]:
    """The columns that equal a target. A few rows rule out nearly all, so the others can be read whole."""
    present = np.flatnonzero(np.isfinite(target))
    if not len(present) or view.dtype.kind == "c":
        return []
    extremes = present[[target[present].argmin(), target[present].argmax()]]
    if target[extremes[0]] == target[extremes[1]]:
        return []
    rows = np.union1d(extremes, present[:: max(len(present) // _SAMPLED_ROWS, 1)])
    suspects = np.arange(view.shape[1])
    for row in rows.tolist():
        suspects = suspects[_is_same(view.read(row)[0, suspects], target[row : row + 1])]
        if not len(suspects):
            return []
    return [
        view.names[at]
        for at in suspects.tolist()
        if view.names[at] not in known and _is_same(view.read(columns=at)[present, 0], target[present]).all()
    ]


def _is_same(stored: Array, given: Array) -> Array:
    """Whether values are equal, allowing that either may be the other rounded to a narrower float."""
    floats = [each.dtype for each in (stored, given) if each.dtype.kind == "f"]
    dtype = min(floats, key=lambda each: each.itemsize, default=np.dtype(np.float64))
    with np.errstate(over="ignore"):
        return np.asarray(stored.astype(dtype) == given.astype(dtype))


# ---- What the regressors and boosting say of rows and values that they cannot use.

CANNOT_SQUARE = "a column's values are too large or too small to square in float64; rescale it"
CANNOT_SUBTRACT = "a column's values are too large to subtract in float64; rescale it"


def report_skipped(view: View, targets: Sequence[str], used: int, purpose: str, names: Sequence[str] = ()) -> None:
    """Count the rows that had no target, and refuse to go on if no row had one.

    `names` are what the user calls the targets, if the view calls them otherwise.
    """
    if not (rows := len(view)):
        raise ValueError(f"there are no rows for {purpose}: the matrix is empty")
    if used == rows:
        return
    with_gaps = list(names or targets)
    if len(targets) > 1:
        missing = moments_of(view.select(columns=list(targets))).to_stats(tuple(targets)).missing
        with_gaps = list(itertools.compress(with_gaps, missing))
    subject = "one of " * (len(with_gaps) > 1) + listed(with_gaps)
    if not used:
        raise ValueError(f"there are no rows for {purpose}: {subject} is missing in all of them")
    share = f"{rows - used:,} of {counted(rows, 'row')}"
    warn(WarningKind.MISSING_VALUES, f"{subject} is missing in {share}, left out of {purpose}")
