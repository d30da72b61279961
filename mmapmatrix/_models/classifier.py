"""What all classifiers share: finding the classes, predicting them, and matching other rows' classes with them."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from mmapmatrix._base import Array, Floats
from mmapmatrix._io.paths import PathName
from mmapmatrix._load.features import Spec
from mmapmatrix._matrix.matrix import Matrix
from mmapmatrix._models.estimator import Regressor
from mmapmatrix._models.examples import Examples
from mmapmatrix._models.metrics import Classes
from mmapmatrix._models.outcomes import Outcomes, is_text, texts_of, with_values
from mmapmatrix._models.predicting import Outputs, Predictor, predicted


class Classifier(Regressor):
    """A model whose `_predict_rows` gives the probability of each of `classes_`.

    Its `_scoring_encoder` reads a class as its value, or if it is a text as its place in the spec's categories.
    """

    _estimator_type = "classifier"

    classes_: Array

    def predict(
        self,
        matrix: Any,
        *,
        out: PathName | None = None,
        keep: Any = None,
        overwrite: bool = False,
        progress: bool | None = None,
    ) -> Any:
        """The likeliest of `classes_` for every row. For a rare outcome that is nearly always the common one.

        Args:
            matrix: A `Matrix`, whatever `mmapmatrix.open` takes, or a DataFrame. Or an array of just the
                features, in the order of `feature_names_in_`.
            out: A file to stream them to, as for `LinearRegressor.predict`.
            keep: Columns to copy into `out`, before the predictions.
            overwrite: Replace `out` if it exists.
            progress: Show a bar. By default, on a terminal and in Jupyter.

        >>> from mmapmatrix.regress import LogisticRegression
        >>> model = LogisticRegression().fit([[1], [2], [3], [4]], ["no", "yes", "no", "yes"])
        >>> model.predict([[0], [5]]).tolist()
        ['no', 'yes']
        """
        self._require_fitted()
        return predict_classes(self, self.classes_, matrix, out, keep, overwrite, progress)

    def predict_proba(
        self,
        matrix: Any,
        *,
        out: PathName | None = None,
        keep: Any = None,
        overwrite: bool = False,
        progress: bool | None = None,
    ) -> Any:
        """For every row, the probability of each of `classes_`.

        Args:
            matrix: A `Matrix`, whatever `mmapmatrix.open` takes, or a DataFrame. Or an array of just the
                features, in the order of `feature_names_in_`.
            out: A file to stream them to, as for `LinearRegressor.predict`. Its columns are named "target=class".
            keep: Columns to copy into `out`, before the probabilities.
            overwrite: Replace `out` if it exists.
            progress: Show a bar. By default, on a terminal and in Jupyter.

        >>> from mmapmatrix.regress import LogisticRegression
        >>> model = LogisticRegression().fit([[1], [2], [3], [4]], ["no", "yes", "no", "yes"])
        >>> model.predict_proba([[4]]).round(2).tolist()
        [[0.2, 0.8]]
        """
        return self._apply(matrix, "predicting", out, keep, overwrite, progress)

    def score(self, matrix: Any, y: Any = None, *, sample_weight: Any = None, progress: bool | None = None) -> float:
        """The accuracy over the rows that have a class.

        Args:
            matrix: A `Matrix`, whatever `mmapmatrix.open` takes, or a DataFrame. Or an array of just the
                features, in the order of `feature_names_in_`.
            y: The true classes, in place of the column that has the target's name.
            sample_weight: How much each row counts: a column's name or position, or a value for each row.
            progress: Show a bar. By default, on a terminal and in Jupyter.

        >>> from mmapmatrix.regress import LogisticRegression
        >>> x, y = [[1], [2], [3], [4]], ["no", "yes", "no", "yes"]
        >>> LogisticRegression().fit(x, y).score(x, y)
        0.5
        """
        return self._score(self._examples_to_score(matrix, y, sample_weight), progress)

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import ClassifierTags

        tags = replace(super().__sklearn_tags__(), estimator_type="classifier", regressor_tags=None)
        tags.classifier_tags, tags.target_tags.multi_output = ClassifierTags(), False
        return tags

    def _output_names(self) -> tuple[str, ...]:
        return class_columns(self._spec, self.classes_)

    def _task(self) -> Classes:
        return Classes(class_values(self.classes_))

    def _examples_to_score(self, matrix: Any, y: Any = None, sample_weight: Any = None) -> Examples:
        self._require_fitted()
        return classes_to_score(self._fitted_spec(), self._name, self.classes_, self._opened(matrix), y, sample_weight)

    def _set_classes(self, classes: Array) -> None:
        self.classes_ = classes
        if (texts := _texts(classes)) is not None:
            self._spec = replace(self._spec, categories={**self._spec.categories, self._spec.targets[0]: texts})


# ---- For `fit`


def examples_of_classes(
    table: Any, y: Any, target: Any, features: Any, exclude: Any, sample_weight: Any
) -> tuple[Examples, Outcomes]:
    """The examples for the arguments of `fit`, and the rules for their classes, which are not yet known."""
    y, texts = _plain(y), None
    if is_text(y):
        texts, places = texts_of(y)
        y = with_values(y, places)
    examples = Examples.to_fit(table, y, target, features, exclude, sample_weight, takes_classes=True)
    outcomes = Outcomes.of(examples, None)
    return examples, outcomes if texts is None else replace(outcomes, texts=tuple(texts.tolist()))


def classes_found(outcomes: Outcomes, y: Any) -> Array:
    """`classes_`, once the outcomes know their classes. They are texts, or else have the dtype of `y` or int64."""
    classes = np.asarray(outcomes.classes)
    if outcomes.texts is not None:
        return np.array([outcomes.texts[int(place)] for place in classes.tolist()])
    if y is not None and not (dtype := np.asarray(_plain(y)).dtype).hasobject:
        return classes.astype(dtype)
    return classes.astype(np.int64) if np.abs(classes).max() < 2**63 else classes


# ---- For a fitted classifier, which may be a booster


def class_values(classes: Array) -> Floats:
    """Each class as it is read from a column."""
    return (classes if _texts(classes) is None else np.arange(len(classes))).astype(np.float64)


def class_columns(spec: Spec, classes: Array) -> tuple[str, ...]:
    return tuple(f"{spec.targets[0]}={each}" for each in classes.tolist())


def predict_classes(
    model: Predictor, classes: Array, table: Any, out: Any, keep: Any, overwrite: bool, progress: Any, **more: Any
) -> Any:
    """The likeliest class of every row. `more` has further fields of the `Outputs`."""
    name, texts = predicted(model._spec.targets[0]), _texts(classes)
    values = classes if out is not None and texts is None else np.arange(len(classes))

    def likeliest(rows: Any) -> Floats:
        return np.asarray(values[model._predict_rows(rows).argmax(axis=1), np.newaxis], np.float64)

    outputs = Outputs((name,), likeliest, {} if texts is None else {name: texts}, **more)
    found: Any = model._apply(table, "predicting", out, keep, overwrite, progress, outputs)
    return classes[found.astype(np.intp)] if out is None else found


def classes_to_score(
    spec: Spec, model: str, classes: Array, table: Any, y: Any, sample_weight: Any, **more: Any
) -> Examples:
    """Examples whose targets are read as `class_values`, or as some other number for a class that is not among them."""
    (name,), y = spec.targets, _plain(y)
    if (texts := _texts(classes)) is None:
        return Examples.to_score(spec, model, table, y, sample_weight, **more)
    if y is not None:
        given, places = texts_of(y)
        numbers = {text: number for number, text in enumerate(dict.fromkeys([*texts, *given.tolist()]))}
        by_place = np.array([*map(numbers.get, given.tolist()), np.nan], np.float64)
        y = with_values(y, by_place[np.nan_to_num(places, nan=-1).astype(np.intp)])
        spec = replace(spec, categories={key: each for key, each in spec.categories.items() if key != name})
    examples = Examples.to_score(spec, model, table, y, sample_weight, **more)
    if y is not None:
        return examples
    # Classes that training never saw come after the others, so that they are not taken for missing.
    known = {name: tuple(dict.fromkeys([*texts, *examples.view.categories.get(name, ())]))}
    return replace(examples, spec=replace(examples.spec, categories={**spec.categories, **known}))


def _texts(classes: Array) -> tuple[str, ...] | None:
    return tuple(classes.tolist()) if classes.dtype.kind == "U" else None


def _plain(y: Any) -> Any:
    """Classes as an array, a Series or a DataFrame, in which a categorical of numbers is those numbers."""
    if isinstance(y, Matrix):
        y = y.to_pandas()
    elif y is not None and not isinstance(y, str) and not hasattr(y, "iloc") and not np.ma.isMaskedArray(y):
        return np.asarray(y)
    is_categorical = hasattr(y, "iloc") and "category" in map(str, np.atleast_1d(y.dtypes))
    return with_values(y, np.asarray(y)) if is_categorical and not is_text(y) else y
