"""A booster of LightGBM or XGBoost as a `Predictor`, so that it predicts and is scored as our own models are."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from mmapmatrix._base import Array, Floats, counted, listed, quoted
from mmapmatrix._load.earlier import require_read_as_before
from mmapmatrix._load.encoder import Encoder, named_categories, warn_of_unseen
from mmapmatrix._load.features import Spec, as_list, as_target, column_names
from mmapmatrix._models.boosting import missing_start
from mmapmatrix._models.boosting_trees import Trees, needs_log_link, usable_names
from mmapmatrix._models.classifier import class_columns, class_values, classes_to_score
from mmapmatrix._models.examples import (
    Examples,
    by_label,
    found_again,
    is_array,
    is_stored,
    opened,
    outline_of,
    require_real,
    text_header,
    view_of_array,
    view_to_predict,
)
from mmapmatrix._models.losses import Tweedie
from mmapmatrix._models.metrics import Classes, Quantities
from mmapmatrix._models.outcomes import Outcomes
from mmapmatrix._models.predicting import Predictor, predicted
from mmapmatrix._table.categories import UNSEEN, codes_by_text, codes_in_use, recode
from mmapmatrix._table.schema import numbered_names
from mmapmatrix._table.times import TIME_PARTS
from mmapmatrix._view.advice import require_assigned
from mmapmatrix._view.used_categories import is_unused, without_unused
from mmapmatrix._view.view import View

_CELLS_A_ROW = 64  # that a row counts for in a scan. Trees are slow, so short runs share the work better
_UNKNOWN_TARGET = "y"  # as for our own models that were fitted to an array


class BoostedModel(Predictor):
    """A booster, with its features found among the columns of one table, which is then open as `table`.

    `offsets` has the exposure and the starting score, each as it is given or else by the column of training.
    """

    def __init__(
        self, trees: Trees, table: Any, exposure: Any, init_score: Any, target: Any = None, remedy: str = ""
    ) -> None:
        self.trees, note, objective = trees, trees.note, trees.objective
        self.classes = _classes_of(trees)
        are_texts = self.classes is not None and self.classes.dtype.kind == "U"
        is_named = isinstance(target, str) or target is None
        self.table = table = _opened_for(trees, table, as_list(target or note.target) if are_texts and is_named else [])
        features = self._features(table)
        view = view_of_array(np.empty((0, trees.width)), features)
        if not is_array(table):
            view = view_to_predict(Spec(tuple(features)), self._name, table)
        categories = {name: tuple(texts) for name, texts in trees.categories(features, view).items()}

        if target is not None:
            target = column_names(outline_of(table), by_label(table, target, "target"), "target")
        self._knows_target = (target := target or note.target) is not None
        count = 1 if self.classes is not None else objective.outputs
        target = target or (_UNKNOWN_TARGET if count == 1 else [f"{_UNKNOWN_TARGET}{at}" for at in range(count)])
        if are_texts and self.classes is not None:
            categories[as_list(target)[0]] = tuple(self.classes.tolist())
        self._spec = Spec(
            tuple(features), as_target(target), categories=categories, units=note.units, assigned=note.assigned
        )
        self._predict = trees.predictor(self._spec)

        exposure = found_again(table, exposure, note.exposure, "exposure", remedy)
        if exposure is not None and objective.power is None:
            raise needs_log_link(objective.name)
        if init_score is not None and note.lacks_offsets:
            raise ValueError("this booster was trained without init_score, and starts from its own; leave it out")
        init_score = found_again(table, init_score, note.init_score, "init_score")
        self.offsets = {"exposure": exposure, "init_score": init_score}
        # XGBoost adds an intercept unless it is given starting scores, as it was if it trained with an exposure.
        self._starts_from_zero = exposure is not None and init_score is None and not note.lacks_offsets

    def examples_to_score(self, y: Any, sample_weight: Any) -> Examples:
        objective, targets = self.trees.objective, self._spec.targets
        if y is None and not self._knows_target and not is_array(self.table):
            raise ValueError(
                "this booster does not know its target, as only one that is trained on a set from to_lightgbm or "
                "to_xgboost does; name the column with target="
            )
        if self.classes is None and self.trees.note.classes:
            raise ValueError(
                f"{listed(targets)} has classes, but the objective {quoted(objective.name)} gives no probabilities; "
                "train with an objective for two or more classes"
            )
        if len(targets) != (1 if self.classes is not None else objective.outputs):
            raise ValueError(
                f"this booster gives {counted(objective.outputs, 'number')} for each row, which cannot be compared "
                f"with {counted(len(targets), 'target')}; compute a metric of your own from predict"
            )
        offsets = self.offsets
        if self.classes is not None:
            if y is None and self.classes.dtype.kind != "U" and is_stored(self.table):
                self._require_numbered_classes()
            return classes_to_score(self._spec, self._name, self.classes, self.table, y, sample_weight, **offsets)
        return Examples.to_score(self._spec, self._name, self.table, y, sample_weight, **offsets)

    def _require_numbered_classes(self) -> None:
        if (name := self._spec.targets[0]) in outline_of(self.table).categories:
            raise ValueError(
                f"this booster knows its classes only by their numbers, but {quoted(name)} is categorical; give each "
                "row's number as y, or give the scikit-learn estimator in place of its booster"
            )

    def _features(self, table: Any) -> list[str]:
        trees = self.trees
        if trees.names is None:
            numbered = numbered_names(trees.width)
            if is_stored(table) and not outline_of(table).by_name.keys() >= set(numbered):
                raise ValueError(
                    "this booster has no feature names to match columns by; give it an array of its features, or "
                    f"train it on a set from to_{trees.naming.library.lower()}"
                )
            return list(numbered)
        if is_array(table):
            return trees.names
        view = outline_of(table)
        require_read_as_before(view, list(filter(str.isdecimal, trees.names)))
        used = [name for name in trees.note.assigned if trees.naming.is_among(name, trees.names)]
        require_assigned(view, used, trees.note.assigned)
        return trees.naming.columns_of(trees.names, usable_names(view))

    @property
    def _name(self) -> str:
        return "this booster"

    def _require_fitted(self) -> None:
        """A booster always is."""

    def _opened(self, table: Any) -> Any:
        return table

    def _fitted_spec(self) -> Spec:
        return self._spec

    def _encoder(self, examples: Examples) -> BoostedEncoder:
        return BoostedEncoder(examples, self._family())

    def _predict_rows(self, rows: BoostedRows) -> Floats:
        if not len(rows.inputs):
            return np.empty((0, len(self._output_names())))
        offsets = np.zeros(len(rows.inputs)) if self._starts_from_zero else rows.offsets
        predictions: Floats = self._predict(rows.inputs, offsets)
        return predictions if rows.exposures is None else predictions * rows.exposures[:, np.newaxis]

    def _output_names(self) -> tuple[str, ...]:
        if self.classes is not None:
            return class_columns(self._spec, self.classes)
        targets, count = self._spec.targets, self.trees.objective.outputs
        return tuple(map(predicted, targets if len(targets) == count else (f"{targets[0]}_{n}" for n in range(count))))

    def _task(self) -> Quantities | Classes:
        if self.classes is not None:
            is_by_sign = self.trees.objective.splits_at_zero and self.trees.classes is None
            return Classes(class_values(self.classes), is_by_sign and not self.trees.note.classes)
        return Quantities(len(self._spec.targets), self._family())

    def _family(self) -> Tweedie | None:
        return None if (power := self.trees.objective.power) is None else Tweedie(power)

    def _cells_a_row(self) -> int:
        return max(super()._cells_a_row(), _CELLS_A_ROW)

    def _warn_of_unseen(self, encoder: Any) -> None:
        warn_of_unseen(sorted(encoder.unseen))


def _classes_of(trees: Trees) -> Array | None:
    """What each probability is of, if the booster gives any."""
    objective, texts = trees.objective, trees.note.classes
    if objective.kind == "quantities":
        return None
    if trees.classes is not None:
        return trees.classes.astype(str) if trees.classes.dtype.kind in "OST" else trees.classes
    count = 2 if objective.kind == "two classes" else objective.outputs
    if not texts:
        return np.arange(count)
    if count < len(texts) and objective.kind == "two classes":  # LightGBM takes any number above 0 for the second
        texts = [texts[0], *(text for text in texts[1:] if not is_unused(text))]
        if len(texts) > 2:
            raise ValueError(
                f"the objective {quoted(objective.name)} is for two classes, which have to be the first two of the "
                f"target's, but this booster was trained on {listed(texts)}; train it for more classes"
            )
    return np.array(without_unused([*texts, *[""] * count][:count], np.arange(count) < len(texts)))


def _opened_for(trees: Trees, table: Any, coded: list[str]) -> Any:
    """A table as `opened` gives it. One of text is read with the categories and times that the booster needs."""
    if trees.names is None or not is_stored(table) or (header := text_header(table)) is None:
        return opened(table)
    parts = (f"{name}.{part}" for name in header for part in TIME_PARTS)
    has_parts = any(name.rpartition(".")[2] in TIME_PARTS for name in trees.names)
    found = trees.naming.candidates(trees.names, [*header, *(parts if has_parts else ())])
    coded = [*coded, *(column for at in trees.coded for column in found[trees.names[at]])]
    features = tuple(column for columns in found.values() for column in columns)
    return opened(table, Spec(features, categories=dict.fromkeys(coded, ())))


@dataclass(frozen=True)
class BoostedRows:
    """Rows that all have a target. The inputs keep their missing values."""

    inputs: Array
    targets: Floats
    weights: Floats | None
    offsets: Floats | None
    """The starting scores."""
    exposures: Floats | None

    @property
    def has_weight(self) -> Array:
        return np.ones(len(self.inputs), bool) if self.weights is None else self.weights > 0

    def only(self, is_kept: Array) -> BoostedRows:
        if is_kept.all():
            return self
        return BoostedRows(*(None if each is None else each[is_kept] for each in vars(self).values()))  # type: ignore[arg-type]


class BoostedEncoder:
    """Reads the features with the booster's codes, and checks the targets, exposures and starting scores."""

    def __init__(self, examples: Examples, family: Tweedie | None) -> None:
        view, spec = examples.view, examples.spec
        require_real(view)
        self._encoder, self._examples = Encoder(view, spec), examples
        self._width = len(spec.targets) - (examples.init_score is not None) - (examples.exposure is not None)
        self._family = family
        self.scan_options = self._encoder.scan_options
        self.unseen: set[str] = set()
        is_new = {
            name: recode(view.categories[name], codes_by_text(spec.categories[name])) == UNSEEN
            for name in spec.categorical.values()
        }
        self._is_new = {name: mask for name, mask in is_new.items() if mask.any()}

    def read_complete(self, run: View) -> BoostedRows:
        rows, examples, width = self._encoder.read(run), self._examples, self._width
        Outcomes(None, examples.exposure, None).require_exposures(rows.targets, rows.has_weight if width else None, run)
        for at, name in enumerate(examples.spec.targets[:width] if self._family is not None else ()):
            Outcomes(name, None, self._family).checked(rows.targets[:, at:], rows.has_weight, run)
        if not width and not rows.has_target.all():
            raise missing_start(run, rows.has_target, examples)
        for name, is_new in self._is_new.items():
            is_used = codes_in_use(run.read(columns=name)[rows.has_target, 0], name, len(is_new))
            self.unseen.update(named_categories(examples.view, name, is_used & is_new))
        exposures = None if examples.exposure is None else rows.targets[:, -1]
        offsets = None if examples.init_score is None else rows.targets[:, width]
        return BoostedRows(rows.inputs, rows.targets[:, :width], rows.weights, offsets, exposures).only(rows.has_target)
