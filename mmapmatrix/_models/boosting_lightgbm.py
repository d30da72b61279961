"""LightGBM's side of `to_lightgbm`."""

from __future__ import annotations

import re
from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from typing import Any, Self
from urllib.parse import quote, unquote

import lightgbm
import numpy as np

from mmapmatrix._base import Array, Floats, config, system
from mmapmatrix._load.features import Spec
from mmapmatrix._models import boosting_memory as memory
from mmapmatrix._models.boosting import BoostingSet
from mmapmatrix._models.boosting_trees import LIGHTGBM, Objective, TrainingNote, Trees
from mmapmatrix._models.losses import Binomial
from mmapmatrix._models.validation import refuse_overlap
from mmapmatrix._table.categories import are_values, value_of_category
from mmapmatrix._view.fold_positions import note_rows_of
from mmapmatrix._view.used_categories import is_unused
from mmapmatrix._view.view import View

_LIGHTGBM_SAMPLE_ROWS = 200_000  # LightGBM's default
_LEAST_SAMPLE_ROWS = 2_000  # about 8 for each of 255 bins
# A model saves its set's parameters. This one is otherwise read only by a set that LightGBM loads from text.
_NOTE_PARAMETER, _NOTE_START = "label_column", "mmapmatrix"
_BATCHES_KEPT = 5  # the reading threads' heaps keep about this many batches' memory after binning, as measured
_LOG_LINKS = ("poisson", "gamma", "tweedie")
_OWN_OBJECTIVES = ("none", "null", "custom", "na")  # LightGBM's names for a function of the user's


class MatrixSequence(lightgbm.Sequence):  # type: ignore[misc]
    """A view as a `lightgbm.Sequence`.

    LightGBM asks for a rising sample of rows, then all batches; a scan serves each.
    """

    def __init__(self, rows: BoostingSet, view: View) -> None:
        self._rows, self._view = rows, view
        self.batch_size = rows.batch_rows(config().boosting_batch_bytes)
        self._scan: Generator[Array, None, None] | None = None
        self._number, self._current = -1, np.empty(0)

    def __len__(self) -> int:
        return len(self._view)

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, int | np.integer):
            number, row = divmod(range(len(self))[key], self.batch_size)
            return self._batch(number, "sampling")[row].astype(np.float64)  # LightGBM samples in float64
        if not isinstance(key, slice):  # a fold of `lightgbm.cv`, which keeps this and never reads it
            return MatrixSequence(self._rows, self._view.select(key))
        rows = range(len(self))[key]
        number = rows.start // self.batch_size
        if rows and rows == range(len(self))[number * self.batch_size :][: self.batch_size]:
            return self._batch(number, "binning")
        return self._rows.features(self._view.select(key))

    def predict(self, predictor: Any, **options: Any) -> Array:
        with closing(self._rows.batches(self._view, self._rows.features, self.batch_size, "predicting")) as batches:
            return np.concatenate([predictor.predict(data=batch, **options) for batch in batches])

    def stop(self) -> None:
        """End the scan that is under way."""
        if self._scan is not None:
            self._scan.close()
        self._scan, self._number, self._current = None, -1, np.empty(0)

    def _batch(self, number: int, doing: str) -> Array:
        if self._scan is None or not self._number <= number <= self._number + 1:
            self.stop()
            rest = self._view.select(slice(number * self.batch_size, None))
            self._scan = self._rows.batches(rest, self._rows.features, self.batch_size, doing)
        if number != self._number:
            self._number, self._current = number, next(self._scan)
        return self._current


class BinnedDataset(lightgbm.Dataset):  # type: ignore[misc]
    """A `lightgbm.Dataset` that keeps its way to the rows, so that it can bin them again if a parameter calls
    for it.
    """

    def __init__(self, rows: BoostingSet, reference: BinnedDataset | None) -> None:
        self._rows, self._sequence, spec = rows, MatrixSequence(rows, rows.view), rows.spec
        note = (rows if reference is None else reference._rows).note  # LightGBM warns of parameters that differ
        super().__init__(
            self._sequence,
            label=rows.labels[:, 0],
            weight=rows.weights,
            init_score=rows.offsets,
            reference=reference,
            feature_name=rows.names,
            categorical_feature=list(spec.categorical) or "auto",
            params={**_default_params(len(spec.features)), _NOTE_PARAMETER: _NOTE_START + quote(note.to_text(), "")},
            free_raw_data=False,
        )
        # The model saves these categories, and matches a DataFrame's with them, as `LightGBMTrees` does.
        numeric, texts = rows.view.schema.numeric, spec.categories
        self.pandas_categorical = [
            category_values(texts[name]) if name in numeric else list(texts[name]) for name in spec.categorical.values()
        ]

    @property
    def classes(self) -> tuple[str, ...] | None:
        """The texts of a categorical target, in the order of their numbers."""
        return self._rows.classes

    def get_label(self) -> Array:
        """The labels, from which `Folds.split` learns which rows the set has: `lightgbm.cv` shows it nothing else."""
        labels: Array = super().get_label()
        note_rows_of(labels, self._rows.view)
        return labels

    def construct(self) -> Self:
        """Bin the rows, and work around several faults in LightGBM's own handling of a `Sequence`."""
        if self._handle is not None:
            return self
        if self.reference is not None and _is_on(self.reference.get_params(), "linear_tree"):
            raise ValueError(
                "with linear_tree, LightGBM crashes on a validation set that comes by batches; "
                "validate with lightgbm.cv, or on arrays with the training set's create_valid"
            )
        self._require_room(self.params, trains=False)
        self._start_row = 0  # or LightGBM would go on from the end of the last binning, past its memory
        try:
            super().construct()
            if self.weight is None:  # or the set would have weights of 0, where its reference has any
                self.set_field("weight", None)
        except BaseException:
            self._free_handle()  # or the next call would take the half-filled bins for whole
            raise
        finally:
            self._sequence.stop()
        system.trim_heap()  # or the sample would stay beside what training takes
        return self

    def set_reference(self, reference: Any) -> Any:
        """Refuse a validation set that does not fit.

        `lightgbm.train` calls this, and matches columns and codes by position.
        """
        if isinstance(reference, BinnedDataset) and not self._rows.fits(reference._rows):
            raise ValueError(
                "this validation set has other columns, category codes, classes or starting scores than the training "
                "set; make it with to_lightgbm(matrix, reference=the training set)"
            )
        if isinstance(reference, BinnedDataset) and reference is not self and reference is not self.reference:
            refuse_overlap(reference._rows.view, self._rows.view)
        return super().set_reference(reference)

    def _update_params(self, params: dict[str, Any] | None) -> Any:
        """Refuse a training that makes no sense or is too large. `lightgbm.train` and `cv` start by calling this."""
        if self.reference is not None or not params:
            return super()._update_params(params)
        name = str(_setting(params, "objective", "regression"))
        if name not in _OWN_OBJECTIVES:
            self._rows.note.require_suits(name, name in _LOG_LINKS, int(_setting(params, "num_class", 1)) > 1)
        super()._update_params(params)
        self._require_room({**self.params, **params}, trains=True)
        return self

    def _require_room(self, params: dict[str, Any], trains: bool) -> None:
        shape, max_bin = self._rows.shape, int(_setting(params, "max_bin", 255))
        size, sample, remedy = 0.0, 0.0, memory.FEWER
        if self._handle is None:  # the outcomes are copied into the library, and back out of it
            size = memory.lightgbm_bins(shape, max_bin) + 2 * self._rows.outcome_bytes
            size += 8 * len(self._rows) * (self._rows.offsets is not None)  # which it keeps in float64
            size += _BATCHES_KEPT * min(config().boosting_batch_bytes, self._rows.view.nbytes)
            sampled = int(_setting(params, "bin_construct_sample_cnt", _LIGHTGBM_SAMPLE_ROWS))
            sample = memory.lightgbm_sample(shape, sampled if self.reference is None else 0)
        if trains:
            is_pooled = float(_setting(params, "histogram_pool_size", -1)) > 0
            leaves = 2 if is_pooled else int(_setting(params, "num_leaves", 31))
            size += memory.lightgbm_training(shape, max_bin, int(_setting(params, "num_class", 1)), leaves)
            if not _is_on(params, "force_col_wise"):
                size += memory.lightgbm_second_layout(shape, max_bin)
                remedy = f"set the parameter force_col_wise, which keeps one copy of the bins and not two, or {remedy}"
        if sample > size:
            remedy = f"lower the parameter bin_construct_sample_cnt, or {memory.FEWER}"
        shape.require(max(size, sample), "LightGBM", remedy)

    def _set_init_score_by_predictor(self, predictor: Any, data: Any, used_indices: Any) -> Any:
        """Predict by batches for `init_model`, for which LightGBM would read all the rows into memory."""
        if predictor is None and self._rows.offsets is not None:
            return self.set_init_score(self._rows.offsets)
        if predictor is not None and isinstance(data, MatrixSequence):
            predictor = _ByBatches(predictor, self._rows.offsets)
        return super()._set_init_score_by_predictor(predictor, data, used_indices)


class _ByBatches:
    def __init__(self, predictor: Any, offsets: Floats | None) -> None:
        self._predictor, self.num_class, self._offsets = predictor, predictor.num_class, offsets

    def predict(self, data: MatrixSequence, **options: Any) -> Array:
        scores = data.predict(self._predictor, **options)
        return scores if self._offsets is None else scores + self._offsets


def _setting(params: dict[str, Any], name: str, default: Any) -> Any:
    """A parameter's value, under any of its aliases."""
    aliases = lightgbm.basic._ConfigAliases.get_sorted(name)
    return next((params[alias] for alias in aliases if params.get(alias) is not None), default)


def _is_on(params: dict[str, Any], name: str) -> bool:
    return str(_setting(params, name, False)).lower() in ("true", "+")


def _default_params(width: int) -> dict[str, Any]:
    # From a Sequence, LightGBM would drop features by its default `min_data_in_leaf`, whatever the user's is.
    params: dict[str, Any] = {"feature_pre_filter": False}
    if (sample := config().boosting_sample_cells // width) < _LIGHTGBM_SAMPLE_ROWS:
        params["bin_construct_sample_cnt"] = max(sample, _LEAST_SAMPLE_ROWS)
    return params


def trees_of(model: Any) -> Trees | None:
    is_estimator = isinstance(model, getattr(lightgbm, "LGBMModel", ()))
    return LightGBMTrees(model) if is_estimator or isinstance(model, lightgbm.Booster) else None


class LightGBMTrees(Trees):
    naming = LIGHTGBM

    def __init__(self, model: Any) -> None:
        self._booster = booster = model if isinstance(model, lightgbm.Booster) else model.booster_
        self.classes = getattr(model, "classes_", None)
        self.gives_classes, self.width, names = self.classes is not None, booster.num_feature(), booster.feature_name()
        self.names = None if names == [f"Column_{at}" for at in range(self.width)] else names
        params = booster.params
        saved = str(params.get(_NOTE_PARAMETER))
        self.note = TrainingNote.of_text(unquote(saved[len(_NOTE_START) :]) if saved.startswith(_NOTE_START) else None)
        self._texts = booster.pandas_categorical or []
        self._places = params.get("categorical_column", params.get("categorical_feature")) or []
        # The places say more than the texts where a user declared some numbers to be categories.
        self.coded = list(self._places) if len(self._places) == len(self._texts) else []

        # The model's own line, as `params` has aliases. A function of the user's leaves none.
        text = booster.model_to_string(num_iteration=1)
        line = re.search("^objective=(.*)$", text, re.MULTILINE)
        words: list[str] = line[1].split() if line else ["custom"]
        name, self._settings = words[0], words[1:]
        power = {"poisson": 1.0, "gamma": 2.0}.get(name)
        if name == "tweedie":
            power = float(re.findall(r"^\[tweedie_variance_power: (.*)]$", text, re.MULTILINE)[-1])
        is_binary = name == "binary" or (name == "cross_entropy" and bool(self.note.classes))
        kind: Any = "two classes" if is_binary else "classes" if name.startswith("multiclass") else "quantities"
        self.objective = Objective(name, booster.num_model_per_iteration(), kind, power, name == "binary")

    def categories(self, features: list[str], view: View) -> dict[str, list[str]]:
        coded = [features[at] for at in self.coded]
        if len(self._places) != len(self._texts):
            coded = [name for name in features if name in view.categories]
        if len(coded) != len(self._texts):
            raise ValueError(
                f"the model knows the categories of {len(self._texts):,} of its features, but {len(coded):,} of them "
                "are categorical here; convert this data with like= the training matrix"
            )
        return {name: list(map(_spelled, values)) for name, values in zip(coded, self._texts, strict=True)}

    def predictor(self, spec: Spec) -> Callable[[Array, Floats | None], Floats]:
        def predict(features: Array, offsets: Floats | None) -> Floats:
            features = np.ascontiguousarray(features, np.float32 if np.can_cast(features.dtype, "f4") else np.float64)
            # The scan has a thread on each core already.
            found = self._booster.predict(features, num_threads=1).reshape(len(features), -1)
            found = found if offsets is None else self._started_from(found, offsets[:, np.newaxis])
            if self.objective.kind == "two classes":
                return np.hstack([1 - found, found])
            return np.asarray(found / found.sum(axis=1, keepdims=True) if self.objective.kind == "classes" else found)

        return predict

    def _started_from(self, predictions: Floats, offsets: Floats) -> Floats:
        """Predictions with these starting scores, which LightGBM itself adds only in training."""
        name = self.objective.name
        if self.objective.power is not None:
            return np.asarray(predictions * np.exp(offsets))
        if name in ("binary", "cross_entropy"):
            slope = float(dict(each.split(":") for each in self._settings).get("sigmoid", 1))
            with np.errstate(divide="ignore"):
                return Binomial().means(Binomial().link(predictions) + slope * offsets)
        if self._settings or name == "cross_entropy_lambda":
            raise ValueError(f"init_score cannot be added to the predictions of the objective {name!r}; leave it out")
        return predictions + offsets


def category_values(texts: Sequence[str]) -> list[Any]:
    """Categories as a DataFrame would have them: as numbers or booleans, if they are all spelled as those are."""
    if not are_values([text for text in texts if not is_unused(text)]):
        return list(texts)
    return [text if is_unused(text) else value_of_category(text) for text in texts]


def _spelled(value: Any) -> str:
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)
