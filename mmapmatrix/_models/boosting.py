"""`to_lightgbm` and `to_xgboost`: a matrix as a boosting library's data set. A library is imported only when used."""

from __future__ import annotations

import dataclasses
import itertools
import os
from collections.abc import Callable, Generator, Sequence
from functools import cached_property, partial
from typing import Any, TypeVar

import numpy as np

from mmapmatrix._base import (
    Array,
    Floats,
    Mask,
    at_least,
    config,
    listed,
    quoted,
    require,
    require_memory,
    unknown_column,
)
from mmapmatrix._base.checks import checked_progress
from mmapmatrix._io.paths import PathName
from mmapmatrix._load.earlier import require_read_as_before
from mmapmatrix._load.encoder import Encoder, Role, named_categories, warn_of_unseen
from mmapmatrix._load.features import (
    Spec,
    SpecArguments,
    as_list,
    as_target,
    column_names,
    column_places,
    fit_spec,
    has_other_columns,
    names_of,
    require_distinct,
    require_same_kinds,
    require_some_weight,
    weight_column,
    with_sides_named,
)
from mmapmatrix._matrix.matrix import matrix_of
from mmapmatrix._matrix.opening import view_of
from mmapmatrix._models.boosting_memory import FEWER, SetShape
from mmapmatrix._models.boosting_trees import LIGHTGBM, XGBOOST, Naming, TrainingNote, Trees, trees_of, usable_names
from mmapmatrix._models.examples import (
    Examples,
    found_again,
    names_a_column,
    report_skipped,
    values_and_column,
    view_of_frame,
    weight_values,
)
from mmapmatrix._models.matching import in_order_of
from mmapmatrix._models.outcomes import Outcomes
from mmapmatrix._models.validation import refuse_overlap
from mmapmatrix._table.categories import UNSEEN, codes_by_text, codes_in_use, recode
from mmapmatrix._table.frames import as_pandas, frame_names, is_frame
from mmapmatrix._view.advice import require_assigned
from mmapmatrix._view.join_store import with_values_of
from mmapmatrix._view.reduce import Run, reduce, scan, scan_into
from mmapmatrix._view.used_categories import is_unused, without_unused
from mmapmatrix._view.view import View, row_number
from mmapmatrix._view.weights import GIVEN_WEIGHTS, require_weights

_MOST_LIGHTGBM_ROWS = 2**31 - 1
_SAMPLED_RUNS, _SAMPLED_RUN_ROWS = 8, 256  # runs, since single rows would each decode a chunk of a compressed file


def to_lightgbm(
    matrix: Any,
    *,
    target: Any = None,
    features: Any = None,
    exclude: Any = None,
    sample_weight: Any = None,
    exposure: Any = None,
    init_score: Any = None,
    reference: Any = None,
    progress: bool | None = None,
) -> Any:
    """A `lightgbm.Dataset` that is binned by batches, with the matrix's names and categories.

    Rows that lack a target are left out, which `lightgbm.cv(folds=matrix.folds(...))` allows for. Targets and weights
    are kept in float32, and a set has fewer than 2³¹ rows.

    The rows are binned when training starts, in three reads, so give parameters such as `max_bin` to `lightgbm.train`.
    Changing one bins them again. `lightgbm.cv` and `init_model` work by batches too. Two defaults differ:
    `feature_pre_filter` is off, and with more than 100 features `bin_construct_sample_cnt` is lowered to 20 million
    values, but at least 2,000 rows. With `linear_tree` a validation set is refused, as LightGBM would crash on it.

    The booster's own `predict` matches a DataFrame's categories by value, and takes one of another type for missing.
    So the model has them as `to_pandas` gives them. `regress.predict` matches by text.

    Args:
        matrix: A `Matrix`, whatever `mmapmatrix.open` takes, or a DataFrame.
        target: The name or position of the column to predict. The classes of a categorical one are numbered
            in the order of their texts, which the set has as `classes`.
        features: Names or positions. By default, all other columns.
        exclude: Columns that are no features.
        sample_weight: A column, or a value for each row. A Series goes by its labels.
        exposure: What each row's target is in proportion to, for a Poisson, gamma or Tweedie objective: a column's
            name, or a value for each row. Its log is added to the starting score.
        init_score: The raw score that each row starts from: a column's name, or a value for each row.
        reference: For a validation set, the training set, whose columns, codes and bins it takes. Or a
            `Booster`, whose features and codes it takes. With a `Booster` and no target, the result is an
            array of all the rows, for its `predict`.
        progress: Show a bar. By default, on a terminal and in Jupyter.

    >>> import lightgbm
    >>> from mmapmatrix.regress import to_lightgbm
    >>> booster = lightgbm.train({"verbose": -1}, to_lightgbm("homes.npy", target="price"))
    >>> booster.feature_name()
    ['rooms', 'area', 'city']
    """
    library = require("lightgbm", "lightgbm")
    from mmapmatrix._models import boosting_lightgbm as adapter

    request = BoostingArguments.of(matrix, target, features, exclude, sample_weight, reference, LIGHTGBM)
    if target is not None or not isinstance(reference, library.Booster):
        request = request.with_offsets(exposure, init_score)
    elif exposure is not None or init_score is not None:
        raise ValueError("LightGBM predicts from the features alone; give exposure and init_score to regress.predict")
    if not np.can_cast((view := request.view).dtype, np.float32):
        request = dataclasses.replace(request, dtype="float64")
    spec = request.spec(reference, library.Booster, adapter.BinnedDataset)
    if len(spec.targets) > 1:
        raise ValueError(f"LightGBM learns one target, so make a set for each of {listed(spec.targets)}")
    if spec.targets and len(view) > _MOST_LIGHTGBM_ROWS:
        raise ValueError(
            f"LightGBM counts rows in 32 bits, so a set has at most {_MOST_LIGHTGBM_ROWS:,}, and this matrix has "
            f"{len(view):,}; train on a part from split or filter, or use to_xgboost"
        )
    names = request.trained_names or LIGHTGBM.names_for(view, spec.features)
    rows = BoostingSet(request, spec, names, reference is None, checked_progress(progress))
    if not spec.targets:
        return rows.all_features()
    return adapter.BinnedDataset(rows, None if isinstance(reference, library.Booster) else reference)


def to_xgboost(
    matrix: Any,
    *,
    target: Any = None,
    features: Any = None,
    exclude: Any = None,
    sample_weight: Any = None,
    exposure: Any = None,
    init_score: Any = None,
    reference: Any = None,
    max_bin: int | None = None,
    cache_prefix: PathName | None = None,
    progress: bool | None = None,
) -> Any:
    """An `xgboost.QuantileDMatrix` that is binned by batches, with the matrix's names and categories.

    Rows that lack a target are left out. All values are kept in float32, and none may be infinite.

    The rows are binned at once, in five reads. `xgboost.cv` cannot cut such a set, so loop over `matrix.folds(...)`.
    Do not predict on a set that was made without a `reference`, because its bins are its own. XGBoost 3.2 drops the
    categories' texts from a slice of a model, and with `EarlyStopping(save_best=True)`, so keep the whole model.

    The booster's own `predict` takes a DataFrame's categories only as texts, and before XGBoost 3.4 only if all are
    ASCII. `regress.predict` takes any.

    Args:
        matrix: A `Matrix`, whatever `mmapmatrix.open` takes, or a DataFrame.
        target: The name or position of the column to predict, or a list of them. The classes of a
            categorical one are numbered in the order of their texts, which the set has as `classes`.
        features: Names or positions. By default, all other columns.
        exclude: Columns that are no features.
        sample_weight: A column, or a value for each row. A Series goes by its labels.
        exposure: What each row's target is in proportion to, for a Poisson, gamma or Tweedie objective: a column's
            name, or a value for each row. Its log is added to the starting score.
        init_score: The raw score that each row starts from: a column's name, or a value for each row.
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
    >>> booster.feature_names
    ['rooms', 'area', 'city']
    """
    library = require("xgboost", "xgboost")
    from mmapmatrix._models import boosting_xgboost as adapter

    max_bin = None if max_bin is None else at_least(2, max_bin, "max_bin")
    prefix = None if cache_prefix is None else os.path.abspath(os.path.expanduser(cache_prefix))
    if prefix is not None and not os.path.isdir(folder := os.path.dirname(prefix)):
        raise FileNotFoundError(f"the folder of cache_prefix, {folder}, does not exist")
    request = BoostingArguments.of(matrix, target, features, exclude, sample_weight, reference, XGBOOST)
    request = request.with_offsets(exposure, init_score)
    spec = request.spec(reference, library.Booster, library.DMatrix)
    names = request.trained_names or XGBOOST.names_for(request.view, spec.features)
    rows = BoostingSet(request, spec, names, reference is None, checked_progress(progress))
    if not spec.targets:
        return adapter.rows_to_predict(rows, reference)
    return adapter.quantile_matrix(rows, reference, max_bin, prefix)


# ---- The arguments of `to_lightgbm` and `to_xgboost` as a spec: a new one, a training set's, or a model's.


@dataclasses.dataclass(frozen=True)
class BoostingArguments:
    view: View
    target: Any
    features: Any
    exclude: Any
    sample_weight: Any
    trained_names: list[str]
    """What the reference, if there is one, calls its features."""
    trees: Trees | None
    """The reference, if it is a booster."""
    note: TrainingNote
    """What the reference was trained with."""
    table: Any
    """The matrix or the DataFrame, by whose labels a Series is matched."""
    dtype: str = "float32"
    exposure: Any = None
    init_score: Any = None

    @classmethod
    def of(
        cls, matrix: Any, target: Any, features: Any, exclude: Any, weight: Any, reference: Any, naming: Naming
    ) -> BoostingArguments:
        """The arguments, for a view that has a column for each part of a time which they or the reference name."""
        is_column = weight is not None and names_a_column(weight)
        if is_frame(matrix):
            table = as_pandas(matrix)
            view = view_of_frame(table, frame_names(table), is_all=True, has_labels=table.index.dtype.kind == "M")
            weight = in_order_of(table, weight, GIVEN_WEIGHTS)
        else:
            table = matrix_of(view := view_of(matrix))
        view, keys = with_sides_named(view, target, features, exclude, weight if is_column else None)
        trained, names, note, trees = list[str](), list[str](), TrainingNote(), trees_of(reference)
        if hasattr(reference, "_rows"):
            rows = reference._rows
            trained, names, note = [*rows.spec.features, *rows.spec.targets], rows.names, rows.note
        elif trees is not None:
            names, note = trees.names or [], trees.note
            trained = [each for found in naming.candidates(names, usable_names(view)).values() for each in found]
        view, weight = with_values_of(view, trained), keys[3] if is_column else weight
        return cls(view, keys[0], keys[1], keys[2], weight, names, trees, note, table)

    def with_offsets(self, exposure: Any, init_score: Any) -> BoostingArguments:
        """These arguments with an exposure and a starting score, which by default are the reference's columns."""
        given = {"exposure": exposure, "init_score": init_score}
        found = {name: found_again(self.table, each, getattr(self.note, name), name) for name, each in given.items()}
        return dataclasses.replace(self, **found)

    def examples(self, spec: Spec) -> Examples:
        """The rows, whose targets are followed by their starting scores and exposures."""
        examples = Examples(self.view, spec)
        for name in ("init_score", "exposure"):
            examples = examples.with_outcome(name, *values_and_column(self.table, getattr(self, name), name))
        return examples

    def spec(self, reference: Any, model_class: type, set_class: type) -> Spec:
        """The spec of the data set. It lacks a target only for rows that a model is to predict."""
        if self.view.dtype.kind == "c":
            raise ValueError("boosting takes real numbers, and this matrix is complex")
        if reference is None:
            spec = self._new_spec()
        elif isinstance(reference, model_class) and self.trees is not None:
            require_read_as_before(self.view, list(filter(str.isdecimal, self.trained_names)))
            spec = self._following(self._spec_of_model(self.trees))
        elif isinstance(reference, set_class) and hasattr(reference, "_rows"):
            spec = self._following(reference._rows.spec)
            refuse_overlap(reference._rows.view, self.view)
        else:
            raise TypeError(
                "reference is a training set that this function made, or a Booster, "
                f"not this {type(reference).__name__}"
            )
        require_distinct(spec)
        return spec

    def weights(self) -> Array | None:
        """The weights, if they were given as values and not as a column."""
        if self.sample_weight is None or names_a_column(self.sample_weight):
            return None
        values = weight_values(in_order_of(self.view, self.sample_weight, "sample_weight"), len(self.view))
        with np.errstate(over="ignore"):
            return values.astype(np.float32)

    def _new_spec(self) -> Spec:
        if self.target is None:
            raise ValueError("give the column to predict as target; or for rows to predict, the Booster as reference")
        weight = self.sample_weight if names_a_column(self.sample_weight) else None
        given = self._for_spec(weight)
        offsets = [key for key in (self.exposure, self.init_score) if isinstance(key, str) and key in self.view.by_name]
        if offsets and self.features is None:
            given = dataclasses.replace(given, exclude=[*names_of(self.view, self.exclude, "exclude"), *offsets])
        return fit_spec(self.view, given)

    def _for_spec(self, weight: Any) -> SpecArguments:
        return SpecArguments(self.target, self.features, self.exclude, weight, self.dtype, "float32")

    def _spec_of_model(self, trees: Trees) -> Spec:
        if trees.names is None:
            library = trees.naming.library.lower()
            raise ValueError(f"this model has no feature names to match columns by; train it on to_{library}'s set")
        features = trees.naming.columns_of(trees.names, self.view.names)
        categories, note = trees.categories(features, self.view), self.note
        target = None if self.target is None else column_names(self.view, self.target, "target")
        if target is None and self.sample_weight is not None:
            raise ValueError("sample_weight needs a target")
        if note.classes and as_list(target) == as_list(note.target):
            categories[as_list(target)[0]] = note.classes
        elif coded := [name for name in as_list(target) if name in self.view.categories]:
            raise ValueError(
                f"this Booster does not know which class of {listed(coded)} each number stood for; give the training "
                "set as reference, or give none and convert this data with like= the training matrix"
            )
        return Spec(
            tuple(features),
            as_target(target),
            self.dtype,
            "float32",
            {name: tuple(texts) for name, texts in categories.items()},
            units=note.units,
            assigned=note.assigned,
        )

    def _following(self, spec: Spec) -> Spec:
        """A reference's spec for this view.

        The arguments may repeat it, and its weights are taken if the view has them.
        """
        view = self.view
        require_assigned(view, [*spec.features, *spec.targets], spec.assigned)
        for name in (name for name in [*spec.features, *spec.targets] if name not in view.by_name):
            raise KeyError(unknown_column(name, view.names))
        if self.target is not None and tuple(names_of(view, self.target, "target")) == spec.targets:
            spec = dataclasses.replace(spec, target=as_target(column_names(view, self.target, "target")))
        if has_other_columns(spec, view, self._for_spec(None)):
            raise ValueError("reference sets the target and the features; leave out target, features and exclude")
        key = (
            spec.sample_weight
            if self.sample_weight is None and spec.sample_weight in view.by_name
            else self.sample_weight
        )
        weight = weight_column(view, key, "sample_weight") if key is not None and names_a_column(key) else None
        return dataclasses.replace(spec, dtype=self.dtype, sample_weight=weight)


# ---- A view's rows as a boosting library takes them: targets and weights whole, and the features by batches.

Result = TypeVar("Result")


class BoostingSet:
    """The rows that have a target, as a library takes them: targets and weights whole, and features by batches.

    Making it takes one scan. Without a target, all rows stay.
    `is_training` says that the codes in `spec` are this view's own, and not those of a reference. `names` are what
    the library calls the features.
    """

    def __init__(
        self, request: BoostingArguments, spec: Spec, names: list[str], is_training: bool, progress: bool | None
    ) -> None:
        view, weights, examples = request.view, request.weights(), request.examples(spec)
        # An exposure's unit and history have to be the same in other rows, as a feature's do.
        spec = dataclasses.replace(spec, units=examples.spec.units, assigned=examples.spec.assigned)
        require_same_kinds([*spec.features, *spec.targets], spec.categories, view)
        self.names, (outcomes, used) = names, _survey(examples.view, examples.spec, progress)
        self.spec, self.progress = _with_used_categories(spec, used) if is_training else spec, progress
        is_new = {
            name: recode(view.categories[name], codes_by_text(self.spec.categories[name])) == UNSEEN for name in used
        }
        unseen = {name: named_categories(view, name, used[name] & is_new[name]) for name in used}
        if classes := [each for name in spec.targets for each in unseen.get(name, ())]:
            raise ValueError(
                f"the training set has no class {listed(classes)}, so no model of it can be right for those rows; "
                "list all the classes with categorical= when you convert, or leave the rows out with filter"
            )
        warn_of_unseen([each for categories in unseen.values() for each in categories])
        labels = outcomes[:, : len(spec.targets)]
        if infinite := [spec.targets[at] for at in np.flatnonzero(np.isinf(labels).any(axis=0))]:
            raise ValueError(
                f"the target {listed(infinite)} has a value that is infinite in float32, which is what boosting "
                "keeps it in; leave those rows out with filter"
            )
        read = outcomes[:, : len(examples.spec.targets)]
        is_kept = np.asarray(~np.isnan(read).any(axis=1))
        Outcomes(None, examples.exposure, None).require_exposures(read, is_kept if spec.targets else None, view)
        if spec.targets:
            report_skipped(examples.view, examples.spec.targets, int(is_kept.sum()), "the data set")
        elif not is_kept.all():
            raise missing_start(view, is_kept, examples)
        self.offsets = _offsets(examples, read[is_kept, len(spec.targets) :])
        self.note = _note_of(request, self.spec, used)
        self.view, self.labels = view if is_kept.all() else view.where(is_kept), labels[is_kept]
        weights = weights if spec.sample_weight is None else outcomes[:, -1]
        self.weights = None if weights is None else weights[is_kept]
        if self.weights is not None:
            require_weights(self.weights, spec.sample_weight or GIVEN_WEIGHTS, partial(row_number, self.view))
            require_some_weight(len(self.weights), int(np.count_nonzero(self.weights)))
        self._encoder = Encoder(self.view, self.spec, [Role.FEATURES])

    def __len__(self) -> int:
        return len(self.view)

    def features(self, run: View) -> Array:
        """The features of some of our rows, with the spec's codes, and NaN for what is missing."""
        with np.errstate(over="ignore"):
            return np.ascontiguousarray(self._encoder.read(run).inputs, self.spec.dtype)

    @cached_property
    def shape(self) -> SetShape:
        length = min(_SAMPLED_RUN_ROWS, max(self.batch_rows(config().boosting_batch_bytes) // _SAMPLED_RUNS, 4))
        starts = range(0, len(self), max(len(self) // _SAMPLED_RUNS, length))
        sample = np.vstack([self.features(self.view.select(slice(start, start + length))) for start in starts])
        counts = {at: len(self.spec.categories[name]) for at, name in self.spec.categorical.items()}
        return SetShape.of(len(self), sample, counts)

    @property
    def outcome_bytes(self) -> int:
        """What the targets, weights and starting scores take in float32."""
        return 4 * len(self) * (len(self.spec.targets) + (self.weights is not None) + (self.offsets is not None))

    def forget_outcomes(self) -> None:
        """Free the targets, weights and starting scores, once a library has its own copy for good."""
        del self.labels, self.weights, self.offsets

    def all_features(self) -> Array:
        (rows, width), dtype = (len(self), len(self.spec.features)), np.dtype(self.spec.dtype)
        remedy = "give the booster and the matrix to regress.predict, which goes by batches"
        require_memory(2 * rows * width * dtype.itemsize, f"predicting {rows:,} rows at once", remedy)
        out, step = np.empty((rows, width), dtype), self.batch_rows(config().boosting_batch_bytes)
        return scan_into(out, self.view, self.features, "reading", step=step, progress=self.progress)

    def batch_rows(self, size: int) -> int:
        """How many rows to take at a time, for batches of about `size` bytes."""
        return max(size // max(self.view.shape[1] * self.view.dtype.itemsize, self._encoder.row_bytes), 1)

    def batches(
        self, view: View, work: Callable[[View], Result], step: int, doing: str
    ) -> Generator[Result, None, None]:
        """`work` of each `step` rows of `view`, which has some of ours."""
        return scan(
            view, work, step=step, run_bytes=2 * step * self._encoder.row_bytes, doing=doing, progress=self.progress
        )

    @property
    def classes(self) -> tuple[str, ...] | None:
        """The texts of one categorical target, in the order of their numbers."""
        return self.spec.categories.get(self.spec.targets[0]) if len(self.spec.targets) == 1 else None

    def fits(self, reference: BoostingSet) -> bool:
        """Whether each of our columns, codes and classes means what it does in `reference`."""
        ours, theirs = self.spec, reference.spec
        return (
            ours.features == theirs.features
            and (self.offsets is None) == (reference.offsets is None)
            and ours.categories.keys() == theirs.categories.keys()
            and all(_codes_agree(texts, theirs.categories[name]) for name, texts in ours.categories.items())
        )


def missing_start(view: View, has_start: Mask, examples: Examples) -> ValueError:
    return ValueError(
        f"row {row_number(view, int(has_start.argmin())):,} has a missing value in "
        f"{quoted(examples.init_score or '')}, and so no prediction; leave such rows out with filter"
    )


def _offsets(examples: Examples, columns: Array) -> Floats | None:
    """Each row's starting score plus the log of its exposure, from a column for each of the two that there is."""
    if not columns.shape[1]:
        return None
    columns = columns.astype(np.float64)
    if examples.exposure is not None:  # where nothing is exposed, the prediction is 0
        columns[:, -1] = np.log(np.maximum(columns[:, -1], np.finfo(np.float64).tiny))
    return np.asarray(columns.sum(axis=1))


def _note_of(request: BoostingArguments, spec: Spec, used: dict[str, Mask]) -> TrainingNote:
    classes = None
    if len(spec.targets) == 1 and (name := spec.targets[0]) in spec.categories:
        seen = {*itertools.compress(request.view.categories[name], used[name]), *(request.note.classes or ())}
        classes = list(without_unused(spec.categories[name], np.array([it in seen for it in spec.categories[name]])))
    given = request.exposure, request.init_score
    exposure, init_score = (each if isinstance(each, str) else each is not None for each in given)
    target = spec.targets[0] if spec.has_one_target else list(spec.targets)
    return TrainingNote(target, classes, exposure, init_score, dict(spec.units), dict(spec.assigned))


def _codes_agree(ours: Sequence[str], theirs: Sequence[str]) -> bool:
    """Whether no text has two codes in these categories, and no code two texts."""
    pairs = {(code, text) for texts in (ours, theirs) for code, text in enumerate(texts) if not is_unused(text)}
    return len(pairs) == len(dict(pairs)) == len({text for _, text in pairs})


def _survey(view: View, spec: Spec, progress: bool | None) -> tuple[Array, dict[str, Mask]]:
    """The targets and then the weights in float32, and which of the view's codes occur in each categorical column.

    A feature's codes count only in the rows that have a target.
    """
    used = {name: np.zeros(len(view.categories[name]), bool) for name in spec.categories}
    width = len(spec.targets) + (spec.sample_weight is not None)
    require_memory(12 * len(view) * width, f"the targets of {len(view):,} rows", FEWER)  # with their later copies
    outcomes = np.empty((len(view), width), np.float32)
    if not width and not used:
        return outcomes, used
    encoder = Encoder(view, dataclasses.replace(spec, features=()))
    read_codes = view.store.column_reader([view.columns.take(column_places(view, tuple(used)))])

    def survey(run: Run) -> dict[str, Mask]:
        rows, found = encoder.read(run), {}
        with np.errstate(over="ignore"):
            outcomes[run.start :][: len(run)] = (
                rows.targets if rows.weights is None else np.c_[rows.targets, rows.weights]
            )
        for name, codes in zip(used, read_codes(run.rows)[0].T, strict=True):
            found[name] = codes_in_use(codes if name in spec.targets else codes[rows.has_target], name, len(used[name]))
        return found

    def merge(earlier: dict[str, Mask], later: dict[str, Mask]) -> dict[str, Mask]:
        return {name: earlier[name] | later[name] for name in earlier}

    return outcomes, reduce(view, survey, merge, "reading targets", progress=progress)


def _with_used_categories(spec: Spec, used: dict[str, Mask]) -> Spec:
    """The spec with only those categories of the features that training has. No code changes.

    Each list ends at the last of them, as XGBoost would put a validation row with a later code into that one's bin.
    """
    categories = dict(spec.categories)
    for name in spec.categorical.values():
        end = int(np.flatnonzero(used[name]).max(initial=0)) + 1
        categories[name] = without_unused(categories[name][:end], used[name][:end])
    return dataclasses.replace(spec, categories=categories)
