"""XGBoost's side of `to_xgboost`.

Before 3.4, XGBoost measures the categories of a pandas frame in characters, and then cuts their UTF-8 at those lengths.
From the first that is not ASCII they come out garbled, and it takes each for the next greater one that the model knows.
So with such a release, all the texts of such a feature get a *mark* in the model. It sorts them before any real text,
which makes XGBoost refuse a frame that has not come through `to_xgboost`.
"""

import functools
import inspect
import json
import threading
import weakref
from collections.abc import Callable, Collection, Generator, Sequence
from contextlib import closing
from typing import Any

import numpy as np
import xgboost

from mmapmatrix._base import Array, Floats, Indices, config, listed, ordered_map, quoted, require, system
from mmapmatrix._load.features import Spec
from mmapmatrix._models.boosting import BoostingSet
from mmapmatrix._models.boosting_memory import FEWER, xgboost_bins, xgboost_sketches, xgboost_training
from mmapmatrix._models.boosting_trees import XGBOOST, Objective, TrainingNote, Trees
from mmapmatrix._models.losses import Binomial, Multinomial
from mmapmatrix._table.schema import Schema
from mmapmatrix._view.view import View

_MARK = "\u00a0"  # XGBoost compares signed bytes, and no character starts with a lower one than this does
_GARBLES_FRAMES = tuple(map(int, xgboost.__version__.split(".")[:2])) < (3, 4)
_MAX_BIN, _DEPTH = 256, 6  # XGBoost's defaults. A deeper tree need not have more nodes
_NOTE = "mmapmatrix"
_FIRST_ROUND = "mmapmatrix_first_round"  # of the latest training. A best iteration before it is out of date
_TO_DISK = f"give to_xgboost a cache_prefix, which keeps the bins on disk, or {FEWER}"
_TRAINING_STEPS = (xgboost.Booster.update.__code__, xgboost.Booster.boost.__code__)


class _LeavesNote:
    """A training set that leaves its `TrainingNote` among the attributes of each booster that is trained on it.

    XGBoost has no way for a set to do that. But each round asks the set for its rows, and the booster is the one that
    asks. Should that change, `evaluate` has to be told the target, as for any other booster. The first round is also
    where a training is checked, since only then is its objective known.
    """

    _rows: BoostingSet

    @functools.cached_property
    def _boosters(self) -> weakref.WeakSet[Any]:
        return weakref.WeakSet()

    def num_row(self) -> int:
        frame = inspect.currentframe()
        for _ in range(3):  # this method, perhaps a helper, and the round
            if frame is not None and frame.f_code not in _TRAINING_STEPS:
                frame = frame.f_back
        is_round = frame is not None and frame.f_code in _TRAINING_STEPS
        if frame is not None and is_round and (booster := frame.f_locals["self"]) not in self._boosters:
            has_own_objective = frame.f_code.co_name == "boost" or frame.f_locals.get("fobj") is not None
            self._check_training(json.loads(booster.save_config())["learner"], has_own_objective)
            self._boosters.add(booster)
            booster.set_attr(**{_NOTE: self._rows.note.to_text(), _FIRST_ROUND: str(booster.num_boosted_rounds())})
        return int(super().num_row())  # type: ignore[misc]

    def _check_training(self, learner: dict[str, Any], has_own_objective: bool) -> None:
        rows, objective = self._rows, _objective_of(learner, bool(self._rows.note.classes))
        if not has_own_objective:
            rows.note.require_suits(objective.name, objective.power is not None, objective.kind == "classes")
        tree = learner["gradient_booster"].get("gtree", learner["gradient_booster"]).get("tree_train_param", {})
        nodes = min(1 << (int(tree.get("max_depth", 1)) or _DEPTH), int(tree.get("max_leaves", 0)) or 1 << _DEPTH)
        outputs = max(objective.outputs, len(rows.spec.targets))
        size = xgboost_training(rows.shape, int(tree.get("max_bin", _MAX_BIN)), outputs, nodes)
        rows.shape.require(size, "training XGBoost", _TO_DISK if isinstance(self, _BinsInMemory) else FEWER)


class _BinsInMemory(_LeavesNote, xgboost.QuantileDMatrix):  # type: ignore[misc]
    pass


class _BinsOnDisk(_LeavesNote, xgboost.ExtMemQuantileDMatrix):  # type: ignore[misc]
    pass


class _Batches(xgboost.DataIter):  # type: ignore[misc]
    """A view's batches, which XGBoost goes through several times.

    Its first pass only counts. After it, `check` gets each feature's count of missing values.
    """

    def __init__(
        self,
        rows: BoostingSet,
        marked: Collection[str],
        cache_prefix: str | None,
        check: Callable[[Indices], None],
    ) -> None:
        super().__init__(cache_prefix)
        size = config().boosting_batch_bytes if cache_prefix is None else config().boosting_page_bytes
        self._rows, self._step, self._as_data = rows, rows.batch_rows(size), _data_maker(rows.spec, marked)
        self._scan: Generator[Any, None, None] | None = None
        self._start, self._check = 0, check
        self._missing: Indices | None = np.zeros(len(rows.names), np.int64)

    def reset(self) -> None:
        if self._scan is not None:
            self._scan.close()
        self._scan, self._start = None, 0

    def next(self, input_data: Callable[..., None]) -> bool:
        rows, some = self._rows, slice(self._start, self._start + self._step)
        if self._scan is None:
            system.trim_heap()  # or what XGBoost freed after the last pass would still count
            self._scan = rows.batches(rows.view, self._read, self._step, "binning")
        if (batch := next(self._scan, None)) is None:
            if self._missing is not None:
                self._check(self._missing)
            self._missing = None
            return False
        data, missing = batch
        if self._missing is not None:
            self._missing += missing
        weights = None if rows.weights is None else rows.weights[some]
        margins = _margins(None if rows.offsets is None else rows.offsets[some], len(rows.spec.targets))
        input_data(data=data, label=rows.labels[some], weight=weights, base_margin=margins, feature_names=rows.names)
        self._start = some.stop
        return True

    def _read(self, run: View) -> tuple[Any, Indices | int]:
        features = self._rows.features(run)
        is_counted = self._missing is not None and (is_missing := np.isnan(features)).any()
        return self._as_data(features), np.count_nonzero(is_missing, axis=0) if is_counted else 0


def quantile_matrix(rows: BoostingSet, reference: Any, max_bin: int | None, cache_prefix: str | None) -> Any:
    kind = _BinsInMemory if cache_prefix is None else _BinsOnDisk
    bins, marked = None if isinstance(reference, xgboost.Booster) else reference, _marked_features(rows, reference)
    max_bin = bins.max_bin if max_bin is None and bins is not None else max_bin

    def require_room(missing: Indices) -> None:
        shape, most, sketches, besides = rows.shape, max_bin or _MAX_BIN, 0.0, float(rows.outcome_bytes)
        if bins is None:  # XGBoost copies the outcomes, but ours go before training starts
            sketches = xgboost_sketches(shape, most, missing)
            besides = max(besides, xgboost_training(shape, most, len(rows.spec.targets), nodes=1))
        held = xgboost_bins(shape, most, missing) if cache_prefix is None else 0
        remedy = _TO_DISK if held and held + besides > sketches else FEWER
        shape.require(max(sketches, held + besides), "XGBoost", remedy)

    def build(config: dict[str, Any]) -> Any:
        batches = _Batches(rows, marked, cache_prefix, require_room)
        try:
            with xgboost.config_context(**config):  # each thread has its own configuration
                return kind(batches, ref=bins, max_bin=max_bin, enable_categorical=True)
        finally:
            batches.reset()

    # On the main thread, Ctrl-C would be raised in a callback from C, and taken there for the end of the rows.
    with closing(ordered_map(build, [xgboost.get_config()], threads=1)) as results:
        matrix = next(results)
    rows.forget_outcomes()
    matrix._rows, matrix._marked, matrix.classes = rows, marked, rows.classes
    return matrix


def rows_to_predict(rows: BoostingSet, booster: Any) -> Any:
    """A DMatrix that is not binned: with any bins but those of training, the predictions would be slightly off."""
    data = _data_maker(rows.spec, _marked_features(rows, booster))(rows.all_features())
    trees = XGBoostTrees(booster)
    if rows.offsets is not None and trees.note.lacks_offsets:  # a margin would take the place of its own intercept
        raise ValueError(
            "this booster was trained without an exposure or init_score; only regress.predict adds an exposure"
        )
    margins = _margins(rows.offsets, trees.objective.outputs)
    return xgboost.DMatrix(data, base_margin=margins, feature_names=rows.names, enable_categorical=True)


def trees_of(model: Any) -> Trees | None:
    return XGBoostTrees(model) if isinstance(model, xgboost.Booster | xgboost.XGBModel) else None


class XGBoostTrees(Trees):
    naming = XGBOOST

    def __init__(self, model: Any) -> None:
        self._booster = booster = model if isinstance(model, xgboost.Booster) else model.get_booster()
        self._missing = getattr(model, "missing", np.nan)
        self.names, self.width = booster.feature_names, booster.num_features()
        self.note = TrainingNote.of_text(booster.attr(_NOTE))
        self.coded = [at for at, kind in enumerate(booster.feature_types or ()) if kind == "c"]
        learner = json.loads(booster.save_config())["learner"]
        self._is_linear = learner["gradient_booster"]["name"] == "gblinear"
        self.objective, self.classes = _objective_of(learner, bool(self.note.classes)), None
        self.gives_classes = isinstance(model, xgboost.XGBClassifier) or self.objective.name == "multi:softmax"

    def categories(self, features: list[str], view: View) -> dict[str, list[str]]:
        booster, coded = self._booster, self.coded
        if not coded:
            return {}
        texts = _categories_in(booster)
        if lost := [features[at] for at in coded if texts[at] is None and features[at] in view.categories]:
            raise ValueError(
                f"this model lacks the texts of the categories of {listed(lost)}, which XGBoost drops from a slice of "
                "a model and with save_best; keep the whole model, of which regress.predict takes the best rounds"
            )
        known = {features[at]: texts[at] for at in coded if texts[at] is not None}
        doubted = {} if booster.attr(_NOTE) else known  # our own sets give their texts whole
        if garbled := [name for name, values in doubted.items() if _is_garbled(values, view.categories.get(name, ()))]:
            raise ValueError(
                f"this model has garbled the categories of {quoted(garbled[0])} that are not ASCII, as XGBoost "
                "before 3.4 does with a pandas frame; train it again on a set from to_xgboost"
            )
        return {name: _without_marks(list(map(str, values.to_pylist()))) for name, values in known.items()}

    def predictor(self, spec: Spec) -> Callable[[Array, Floats | None], Floats]:
        booster, objective = self._booster.copy(), self.objective
        booster.set_param({"nthread": 1})  # the scan has a thread on each core already
        as_data, lock = _data_maker(spec, _marked_in(self._booster, spec)), threading.Lock()
        # From margins, the probabilities are float64, in which a sure one is still below 1.
        has_margins = objective.kind != "quantities" and objective.name != "binary:hinge"
        best = int(booster.attr("best_iteration") or -1)
        rounds = 0, best + 1 if best >= int(booster.attr(_FIRST_ROUND) or 0) else 0

        def predict(features: Array, offsets: Floats | None) -> Floats:
            with np.errstate(over="ignore"):
                data = as_data(np.ascontiguousarray(features, np.float32))
            options: dict[str, Any] = {"missing": self._missing, "base_margin": _margins(offsets, objective.outputs)}
            if self._is_linear:  # which predicts neither in place nor on several threads
                with lock:
                    data = xgboost.DMatrix(data, **options)
                    found = booster.predict(data, output_margin=has_margins, validate_features=False)
            else:
                options |= {"iteration_range": rounds, "predict_type": "margin" if has_margins else "value"}
                found = booster.inplace_predict(data, validate_features=False, **options)
            found = found.reshape(len(features), -1).astype(np.float64)
            if objective.kind == "classes":
                return np.ascontiguousarray(Multinomial(objective.outputs).means(found.T).T)
            if objective.kind == "two classes":
                return Binomial().means(np.hstack([-found, found])) if has_margins else np.hstack([1 - found, found])
            return np.asarray(found)

        return predict


def _objective_of(learner: dict[str, Any], has_classes: bool) -> Objective:
    name, sizes = learner["objective"]["name"], learner["learner_model_param"]
    outputs = max(int(sizes["num_class"]), int(sizes["num_target"]))
    power = {"count:poisson": 1.0, "reg:gamma": 2.0}.get(name)
    if name == "reg:tweedie":
        power = round(float(learner["objective"]["tweedie_regression_param"]["tweedie_variance_power"]), 6)
    is_binary = outputs == 1 and (name.startswith("binary:") or (name == "reg:logistic" and has_classes))
    kind: Any = "two classes" if is_binary else "classes" if name.startswith("multi:") else "quantities"
    return Objective(name, outputs, kind, power)


def _margins(offsets: Floats | None, outputs: int) -> Floats | None:
    return offsets if offsets is None or outputs == 1 else np.tile(offsets[:, np.newaxis], outputs)


def _categories_in(booster: Any) -> list[Any]:
    """For each feature, an Arrow array of its categories, or None."""
    require("pyarrow", "xgboost")
    return [values for _, values in booster.get_categories(export_to_arrow=True).to_arrow()]


def _is_garbled(values: Any, ours: Sequence[str]) -> bool:
    """Whether a model's categories were cut by characters, so that some of `ours` would be taken for new ones."""
    if values.type != "string":
        return False
    known = values.view("binary").to_pylist()
    if (first := next((at for at, text in enumerate(known) if not text.isascii()), None)) is None:
        return False
    try:
        texts = [text.decode() for text in known]
    except UnicodeDecodeError:
        return True
    if _are_marked(texts) or not {text for text in texts if not text.isascii()}.isdisjoint(ours):
        return False
    return not set(map(len, known[first:])).isdisjoint(map(len, set(ours) - set(texts)))


def _are_marked(texts: Sequence[Any]) -> bool:
    return all(isinstance(text, str) and text.startswith(_MARK) for text in texts)


def _without_marks(texts: list[str]) -> list[str]:
    return [text.removeprefix(_MARK) for text in texts] if _are_marked(texts) else texts


def _marked_features(rows: BoostingSet, reference: Any) -> set[str]:
    """The features whose texts get the mark. A set with a reference has to agree with it."""
    coded, texts = rows.spec.categorical, rows.spec.categories
    if reference is None:
        return {name for name in coded.values() if _GARBLES_FRAMES and not all(map(str.isascii, texts[name]))}
    return _marked_in(reference, rows.spec) if isinstance(reference, xgboost.Booster) else set(reference._marked)


def _marked_in(booster: Any, spec: Spec) -> set[str]:
    known = _categories_in(booster) if spec.categorical else []
    return {name for at, name in spec.categorical.items() if _are_marked(known[at].to_pylist())}


def _data_maker(spec: Spec, marked: Collection[str]) -> Callable[[Array], Any]:
    """The function that makes XGBoost's data of a batch.

    Categories go as Arrow dictionaries, whose texts a model saves.
    """
    arrow = None
    if spec.categorical:
        pyarrow = require("pyarrow", "xgboost")
        from mmapmatrix._table.arrow import ArrowBatches

        categories = {name: spec.categories[name] for name in spec.categorical.values()}
        categories |= {name: tuple(_MARK + text for text in categories[name]) for name in marked}
        arrow = ArrowBatches(Schema(spec.features, categories), np.dtype(np.float32))

    def as_data(features: Array) -> Any:
        if (is_infinite := np.isinf(features)).any():
            names = [spec.features[at] for at in np.flatnonzero(is_infinite.any(axis=0))]
            raise ValueError(
                f"{listed(names)} has a value that is infinite in float32, which XGBoost refuses; leave those "
                "rows or columns out, or convert with na_values=['inf', '-inf']"
            )
        return features if arrow is None else pyarrow.Table.from_batches([arrow.of(features, {})])

    return as_data
