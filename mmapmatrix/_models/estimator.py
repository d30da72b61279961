"""What all regressors share: scikit-learn's estimator protocol, scoring, saving and loading.

A new model subclasses `Regressor`, and has `_KIND`, its name in a saved file. Its `fit` gets `Examples`, learns from
them, and calls `_remember`. It also provides `_predict_batch`, `_arrays` and `_restore`. Nothing here imports
scikit-learn unless it is the one that asks.
"""

from __future__ import annotations

import inspect
import json
import os
import sys
import zipfile
from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self, overload

import numpy as np

from mmapmatrix._base import Array, Floats, listed, quoted, system
from mmapmatrix._base.checks import boolean, checked_progress
from mmapmatrix._io.paths import PathName
from mmapmatrix._io.publishing import Readers, Workspace, readable_only_by
from mmapmatrix._load.earlier import require_read_as_before
from mmapmatrix._load.features import Spec
from mmapmatrix._matrix.matrix import Matrix
from mmapmatrix._models.examples import (
    Examples,
    is_stored,
    opened,
    outline_of,
)
from mmapmatrix._models.metrics import Classes, Quantities, measure
from mmapmatrix._models.predicting import Predictor, predicted
from mmapmatrix._saving import Pickled
from mmapmatrix._view.used_categories import without_unused
from mmapmatrix.errors import FormatError


class Estimator:
    """scikit-learn's protocol. The settings are the arguments of `__init__`, kept as given under their own names."""

    _estimator_type = "regressor"  # how scikit-learn recognized a regressor before its version 1.6

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The settings, by name.

        Args:
            deep: Changes nothing, as no setting is an estimator. scikit-learn passes it.

        >>> from mmapmatrix.regress import LinearRegressor
        >>> LinearRegressor(alpha=2.0).get_params()
        {'alpha': 2.0, 'fit_intercept': True}
        """
        return {name: getattr(self, name) for name in inspect.signature(type(self)).parameters}

    def set_params(self, **settings: Any) -> Self:
        """Change some settings, for the next `fit`.

        Args:
            settings: Their new values, by name.

        >>> from mmapmatrix.regress import LinearRegressor
        >>> LinearRegressor().set_params(alpha=2.0)
        LinearRegressor(alpha=2.0)
        """
        known = list(self.get_params())
        if unknown := [name for name in settings if name not in known]:
            raise ValueError(f"{type(self).__name__} has no setting {quoted(unknown[0])}, only {listed(known, 12)}")
        for name, value in settings.items():
            setattr(self, name, value)
        return self

    def __repr__(self) -> str:
        defaults = inspect.signature(type(self)).parameters
        changed = [
            f"{name}={value!r}"
            for name, value in self.get_params().items()
            if not np.array_equal(value, defaults[name].default)
        ]
        return f"{type(self).__name__}({', '.join(changed)})"

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "n_features_in_")

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import InputTags, RegressorTags, Tags, TargetTags

        return Tags(
            estimator_type="regressor",
            target_tags=TargetTags(required=True, multi_output=True),
            regressor_tags=RegressorTags(),
            input_tags=InputTags(allow_nan=True),
        )

    def get_metadata_routing(self) -> Any:
        """What scikit-learn's tools may pass to `fit` and `score`, where its metadata routing is on.

        >>> from mmapmatrix.regress import LinearRegressor
        >>> LinearRegressor().get_metadata_routing().score.requests
        {'sample_weight': None}
        """
        from sklearn.utils.metadata_routing import MetadataRequest, get_routing_for_object

        if hasattr(self, "_metadata_request"):  # scikit-learn's `clone` carries over an attribute of this name
            return get_routing_for_object(self._metadata_request)
        request = MetadataRequest(owner=type(self).__name__)
        for method in ("fit", "score"):
            taken = inspect.signature(getattr(self, method)).parameters if hasattr(self, method) else {}
            for name in (name for name in ("sample_weight", "exposure") if name in taken):
                getattr(request, method).add_request(param=name, alias=None)
        return request

    def _require_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            # Where scikit-learn is in use, raise its own kind of ValueError, which its tools catch.
            error = getattr(sys.modules.get("sklearn.exceptions"), "NotFittedError", ValueError)
            raise error(f"this {type(self).__name__} is not fitted yet; call fit first")


# ---- Predicting and scoring


UNCHANGED = "$UNCHANGED$"  # scikit-learn's word for a request that stays as it is


class Model(Estimator, Pickled, Predictor):
    """What is fitted to a spec's inputs, gives some numbers for each row, and is saved to a file.

    Fitted attributes end in an underscore, as in scikit-learn.
    """

    _KIND: ClassVar[str]

    feature_names_in_: tuple[str, ...]
    n_features_in_: int
    n_samples_seen_: int
    n_samples_skipped_: int
    """Training rows that were left out for a missing target."""

    _means: Floats
    """The training means of the inputs, then of the targets."""

    def save(self, path: PathName, *, overwrite: bool = False) -> None:
        """Write the fitted model to one versioned file, with no pickle in it.

        Nobody can read it who could not read the files that the model was fitted on.

        Args:
            path: The file.
            overwrite: Replace it if it exists.

        >>> from mmapmatrix.regress import LinearRegressor
        >>> model = LinearRegressor().fit("homes.npy", target="price", features=["area"])
        >>> model.save("price.model")
        """
        self._require_fitted()
        description = {
            "settings": {name: np.asarray(value).tolist() for name, value in self.get_params().items()},
            "schema": _schema_of(self._spec),
            "rows": [self.n_samples_seen_, self.n_samples_skipped_],
        }
        arrays = {"means": self._means, **self._arrays()}
        file = ModelFile(self._KIND, self._format_version(), description, arrays)
        with readable_only_by(self._readers):
            file.write(os.path.expanduser(path), boolean(overwrite, "overwrite"))

    @classmethod
    def load(cls, path: PathName) -> Self:
        """The model that `save` wrote.

        Args:
            path: The file.

        >>> from mmapmatrix.regress import LinearRegressor
        >>> model = LinearRegressor().fit("homes.npy", target="price", features=["area"])
        >>> model.save("price.model")
        >>> LinearRegressor.load("price.model").coef_names_
        ('area',)
        """
        path = os.path.expanduser(path)
        file = ModelFile.read(path)
        if file.kind != cls._KIND:
            raise FormatError(f"{path} holds a model of class {file.kind}; use {file.kind}.load")
        try:
            model = cls(**file.description["settings"])
            spec = replace(spec_of_schema(file.description["schema"]), knows_conventions=file.version > 1)
            model._set_columns(
                spec, file.arrays["means"].reshape(spec.width + len(spec.targets)), *file.description["rows"]
            )
            model._restore(file.arrays)
        except (LookupError, TypeError, ValueError, RuntimeError) as error:
            raise FormatError(f"{path} is damaged: its parts do not fit together ({error})") from error
        model._readers = Readers.of([path])
        return model

    def _encoder(self, examples: Examples) -> Any:
        return examples.encoder()

    def _predict_rows(self, rows: Any) -> Floats:
        return self._predict_batch(rows.inputs)

    def _predict_batch(self, inputs: Array) -> Floats:
        """`_predict_rows` for the usual encoder, whose inputs are widened and finite."""
        raise NotImplementedError

    @abstractmethod
    def _arrays(self) -> dict[str, Array]:
        """The arrays that were learned, by name, for the model's file."""

    @abstractmethod
    def _restore(self, arrays: dict[str, Array]) -> None:
        """Set the fitted attributes from what `_arrays` gave."""

    def _format_version(self) -> int:
        """The earliest version of the file's format that can hold this model."""
        return 2 if self._spec.knows_conventions else 1

    def _opened(self, table: Any) -> Any:
        table = opened(table, self._spec)
        if not self._spec.knows_conventions and is_stored(table):
            require_read_as_before(outline_of(table), self._spec.features)
        return table

    def _fitted_spec(self) -> Spec:
        """How rows become the inputs that `_predict_batch` takes."""
        return replace(self._spec, fill=self._means[: self._spec.width])

    def _remember(self, spec: Spec, means: Floats, seen: int, skipped: int) -> None:
        """Keep what a fit has found out about its rows, without the categories that none of them has."""
        names = {spec.features[at]: inputs for at, inputs in spec.one_hots.items()}
        categories = {name: without_unused(spec.categories[name], means[at] != 0) for name, at in names.items()}
        self._set_columns(replace(spec, categories=categories, sample_weight=None), means, seen, skipped)

    def _set_columns(self, spec: Spec, means: Floats, seen: int, skipped: int) -> None:
        self._spec, self._means = spec, means
        self.feature_names_in_, self.n_features_in_ = spec.features, len(spec.features)
        self.n_samples_seen_, self.n_samples_skipped_ = seen, skipped


class Regressor(Model):
    """A model that predicts targets."""

    @overload
    def predict(self, matrix: Any, *, progress: bool | None = None) -> Floats: ...

    @overload
    def predict(
        self, matrix: Any, *, out: PathName, keep: Any = None, overwrite: bool = False, progress: bool | None = None
    ) -> Matrix | None: ...

    def predict(
        self,
        matrix: Any,
        *,
        out: PathName | None = None,
        keep: Any = None,
        overwrite: bool = False,
        progress: bool | None = None,
    ) -> Floats | Matrix | None:
        """A float64 prediction for every row, with columns and categories matched by name.

        Args:
            matrix: A `Matrix`, whatever `mmapmatrix.open` takes, or a DataFrame. Or an array of just the
                features, in the order of `feature_names_in_`.
            out: A `.npy`, `.h5`, `.csv` or `.parquet` file to stream them to, as `predicted_TARGET`, with the
                row labels. The result is then that file as a `Matrix`, or None for CSV and Parquet.
            keep: Columns to copy into `out`, before the predictions.
            overwrite: Replace `out` if it exists.
            progress: Show a bar. By default, on a terminal and in Jupyter.

        >>> from mmapmatrix.regress import LinearRegressor
        >>> model = LinearRegressor().fit("homes.npy", target="price", features=["area"])
        >>> model.predict("homes.npy").round().tolist()
        [270.0, 437.0, 604.0, 159.0]
        """
        return self._apply(matrix, "predicting", out, keep, overwrite, progress)

    def score(self, matrix: Any, y: Any = None, *, sample_weight: Any = None, progress: bool | None = None) -> float:
        """R² over the rows that have a target; with several targets, their average.

        Args:
            matrix: A `Matrix`, whatever `mmapmatrix.open` takes, or a DataFrame. Or an array of just the
                features, in the order of `feature_names_in_`.
            y: The true values, in place of the columns that have the targets' names.
            sample_weight: How much each row counts: a column's name or position, or a value for each row.
            progress: Show a bar. By default, on a terminal and in Jupyter.

        >>> from mmapmatrix.regress import LinearRegressor
        >>> model = LinearRegressor().fit("homes.npy", target="price", features=["area"])
        >>> round(model.score("homes.npy"), 2)
        0.98
        """
        return self._score(self._examples_to_score(matrix, y, sample_weight), progress)

    def set_fit_request(self, *, sample_weight: bool | str | None) -> Self:
        """Say whether scikit-learn's tools pass their weights to `fit`, where its metadata routing is on.

        Args:
            sample_weight: True or False, or the name that they have the weights under.

        >>> from mmapmatrix.regress import LinearRegressor
        >>> LinearRegressor().set_fit_request(sample_weight=True).get_metadata_routing().fit.requests
        {'sample_weight': True}
        """
        return self._with_request("fit", sample_weight=sample_weight)

    def set_score_request(self, *, sample_weight: bool | str | None) -> Self:
        """Say whether scikit-learn's tools pass their weights to `score`, where its metadata routing is on.

        Args:
            sample_weight: True or False, or the name that they have the weights under.

        >>> from mmapmatrix.regress import LinearRegressor
        >>> LinearRegressor().set_score_request(sample_weight="w").get_metadata_routing().score.requests
        {'sample_weight': 'w'}
        """
        return self._with_request("score", sample_weight=sample_weight)

    def _with_request(self, method: str, **aliases: bool | str | None) -> Self:
        self._metadata_request = self.get_metadata_routing()
        for name in (name for name, alias in aliases.items() if alias != UNCHANGED):
            getattr(self._metadata_request, method).add_request(param=name, alias=aliases[name])
        return self

    def _output_names(self) -> tuple[str, ...]:
        return tuple(map(predicted, self._spec.targets))

    def _task(self) -> Quantities | Classes:
        return Quantities(len(self._spec.targets))

    def _predict_baseline(self, rows: Any) -> Floats:
        return np.tile(self._means[self._spec.width :], (len(rows.targets), 1))

    def _score(self, examples: Examples, progress: bool | None) -> float:
        metric = self._task().scored
        figures = measure(self, examples, checked_progress(progress), with_baseline=metric == "d2", with_auc=False)
        return float(figures[0][metric].mean())

    def _examples_to_score(self, matrix: Any, y: Any = None, sample_weight: Any = None) -> Examples:
        self._require_fitted()
        return Examples.to_score(self._fitted_spec(), type(self).__name__, self._opened(matrix), y, sample_weight)


# ---- A fitted model on disk: a .npz of float arrays and one JSON description (see docs/formats.md).

FORMAT = "mmapmatrix model"
FORMAT_VERSION = 3


@dataclass(frozen=True)
class ModelFile:
    kind: str
    version: int
    description: dict[str, Any]
    arrays: dict[str, Array]

    def write(self, path: str, overwrite: bool) -> None:
        header = {"format": FORMAT, "format_version": self.version, "kind": self.kind, **self.description}
        members: dict[str, Any] = {"description": np.array(json.dumps(header).encode()), **self.arrays}
        workspace = Workspace(path, overwrite)
        try:
            with open(workspace.data, "wb") as file:
                np.savez(file, **members)
                file.flush()
                system.sync(file.fileno())
            workspace.publish()
        finally:
            workspace.discard()

    @classmethod
    def read(cls, path: str) -> ModelFile:
        with open(path, "rb") as file:
            try:
                with zipfile.ZipFile(file) as archive:
                    arrays = {_stem(name): _member(archive, name) for name in archive.namelist()}
                header = json.loads(arrays.pop("description").item())
                if header["format"] != FORMAT:
                    raise ValueError("it is of another format")
                version, kind = int(header["format_version"]), str(header["kind"])
            except Exception as error:  # zipfile and NumPy raise a dozen kinds between them
                raise FormatError(f"{path} is not an mmapmatrix model, or is damaged: {error}") from error
        if version > FORMAT_VERSION:
            raise FormatError(
                f"{path} has model format version {version}, and this release reads up to {FORMAT_VERSION}; "
                "upgrade mmapmatrix"
            )
        return cls(kind, version, header, arrays)


def _schema_of(spec: Spec) -> dict[str, Any]:
    """A model's columns, as its file has them."""
    columns = {
        "features": spec.features,
        "targets": spec.targets,
        **({"units": dict(spec.units)} if spec.units else {}),
        **({"assigned": dict(spec.assigned)} if spec.assigned else {}),
    }
    return {**columns, "vocabularies": dict(spec.categories), "has_one_target": spec.has_one_target}


def spec_of_schema(schema: Mapping[str, Any]) -> Spec:
    targets, categories = (
        tuple(schema["targets"]),
        {name: tuple(texts) for name, texts in schema["vocabularies"].items()},
    )
    return Spec(
        tuple(schema["features"]),
        targets[0] if schema["has_one_target"] else targets,
        categories=categories,
        one_hot=True,
        units=dict(schema.get("units", {})),
        assigned=dict(schema.get("assigned", {})),
    )


def _stem(name: str) -> str:
    return name.removesuffix(".npy")


def _member(archive: zipfile.ZipFile, name: str) -> Array:
    with archive.open(name) as member:
        array: Array = np.lib.format.read_array(member, allow_pickle=False)
        if member.read(1):  # reaching the end is also what checks the CRC
            raise ValueError(f"{name} is longer than its header says")
    return array
