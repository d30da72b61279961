"""What all regressors share: scikit-learn's estimator protocol, predicting, scoring, saving and loading.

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
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterable, Mapping
from contextlib import closing
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self, overload

import numpy as np

from mmapmatrix._base import Array, Floats, listed, quoted, require_memory, system
from mmapmatrix._base.checks import boolean, checked_progress
from mmapmatrix._convert.sources.checking import DamageCheck
from mmapmatrix._convert.writers import writer_for
from mmapmatrix._io.formats import is_matrix_name
from mmapmatrix._io.paths import PathName, is_same_file
from mmapmatrix._io.publishing import Readers, Workspace, readable_only_by
from mmapmatrix._load.earlier import require_read_as_before
from mmapmatrix._load.encoder import warn_of_unseen
from mmapmatrix._load.features import Spec, as_list, column_names, require_some_weight
from mmapmatrix._matrix.matrix import Matrix
from mmapmatrix._models.examples import (
    Examples,
    by_label,
    is_array,
    is_stored,
    opened,
    outline_of,
    readers_of,
    report_skipped,
    take_labels,
)
from mmapmatrix._models.moments import WeightedMoments
from mmapmatrix._saving import Pickled
from mmapmatrix._store.metadata import RANKS, Metadata
from mmapmatrix._table.casting import RoundingWarner, cast_rows
from mmapmatrix._table.frames import index_name, is_frame
from mmapmatrix._table.schema import storable_names
from mmapmatrix._view.reduce import reduce, scan
from mmapmatrix._view.used_categories import UsedCategories, without_unused
from mmapmatrix._view.view import View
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
TAKES_THE_MEAN = ", and takes the training mean"


@dataclass(frozen=True)
class Errors:
    """The errors of some predictions, with one value for each target."""

    rmse: Floats
    r2: Floats


@dataclass(frozen=True)
class Evaluation:
    rows: int
    model: Errors
    baseline: Errors
    """The errors of always predicting the training mean."""


@dataclass(frozen=True)
class Outputs:
    """What a model gives for each row."""

    names: tuple[str, ...]
    of_rows: Callable[[Any], Floats]
    """Gives a column for each name, from a batch of the model's encoder."""
    categories: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """The texts of the columns that hold codes."""
    exposure: Any = None


class Model(Estimator, Pickled, ABC):
    """What is fitted to a spec's inputs, gives some numbers for each row, and is saved to a file.

    Fitted attributes end in an underscore, as in scikit-learn.
    """

    _KIND: ClassVar[str]

    feature_names_in_: tuple[str, ...]
    n_features_in_: int
    n_samples_seen_: int
    n_samples_skipped_: int
    """Training rows that were left out for a missing target."""

    _spec: Spec
    _means: Floats
    """The training means of the inputs, then of the targets."""
    _readers = Readers()
    """Who may read what the model was fitted on, or loaded from. Nobody else may read the files that it writes."""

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
        file = ModelFile(self._KIND, FORMAT_VERSION if self._spec.knows_conventions else 1, description, arrays)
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
        """What reads the batches that `_predict_rows` takes."""
        return examples.encoder()

    def _predict_rows(self, rows: Any) -> Floats:
        """A column for each output, from what the encoder's `read_complete` gave. It is called from many threads."""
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

    @abstractmethod
    def _output_names(self) -> tuple[str, ...]:
        """The names of the columns that `_predict_batch` gives."""

    def _apply(
        self,
        matrix: Any,
        doing: str,
        out: PathName | None,
        keep: Any,
        overwrite: bool,
        progress: bool | None,
        outputs: Outputs | None = None,
    ) -> Floats | Matrix | None:
        """The outputs for every row, as an array or in the file `out`. By default they are `_predict_rows`."""
        overwrite, progress = boolean(overwrite, "overwrite"), checked_progress(progress)
        self._require_fitted()
        if keep is not None and (out is None or is_array(matrix)):
            raise ValueError("keep copies named columns into a file, so it needs out=, and a Matrix or a DataFrame")
        matrix = self._opened(matrix)
        kept = [] if keep is None else _kept_columns(matrix, keep)
        outputs = outputs or Outputs(self._output_names(), self._predict_rows)
        examples = Examples.to_predict(self._fitted_spec(), type(self).__name__, matrix, kept, outputs.exposure)
        view, names, encoder = examples.view, outputs.names, self._encoder(examples)

        def predict(run: View) -> Floats:
            return outputs.of_rows(encoder.read_complete(run))

        def batches() -> Generator[Floats, None, None]:
            yield from scan(view, predict, doing=doing, progress=progress, **encoder.scan_options())
            warn_of_unseen(sorted(encoder.unseen), TAKES_THE_MEAN)

        if out is not None:
            if is_frame(matrix):
                take_labels(view, matrix)
            # Without `closing`, a failed write would leave the threads waiting.
            with readable_only_by(self._readers & readers_of(matrix)), closing(batches()) as stream:
                path = os.path.expanduser(out)
                return write_predictions(stream, view.select(columns=kept), names, path, overwrite, outputs.categories)
        remedy = "stream them to a file with out="
        require_memory(8 * len(view) * len(names), f"{doing} {len(view):,} rows", remedy)
        predictions, done = np.empty((len(view), len(names))), 0
        for batch in batches():
            predictions[done : done + len(batch)] = batch
            done += len(batch)
        return predictions[:, 0] if self._spec.has_one_target and len(names) == 1 else predictions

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
            out: A `.npy`, `.h5`, `.csv` or `.parquet` file to stream them to, with the row labels. The result
                is then that file as a `Matrix`, or None for CSV and Parquet.
            keep: Columns to copy into `out`, before the predictions. If a target is among them, its
                prediction is named `predicted_NAME`.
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
        return float(self._evaluate(matrix, checked_progress(progress), y, sample_weight).model.r2.mean())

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
        return self._spec.targets

    def _examples_to_score(self, matrix: Any, y: Any = None, sample_weight: Any = None) -> Examples:
        self._require_fitted()
        return Examples.to_score(self._fitted_spec(), type(self).__name__, self._opened(matrix), y, sample_weight)

    def _evaluate(self, matrix: Any, progress: bool | None, y: Any = None, sample_weight: Any = None) -> Evaluation:
        encoder = self._encoder(self._examples_to_score(matrix, y, sample_weight))
        names = self._spec.targets

        def measure(run: View) -> tuple[WeightedMoments, Floats]:
            complete = encoder.read_complete(run)
            rows = complete.only(complete.has_weight)
            squares = np.square(self._predict_rows(rows) - rows.targets)
            total = squares.sum(axis=0) if rows.weights is None else rows.weights @ squares
            return WeightedMoments.of(rows.targets, rows.weights, len(complete.targets)), total

        def merge(earlier: tuple[WeightedMoments, Floats], later: Any) -> tuple[WeightedMoments, Floats]:
            return earlier[0].merge(later[0]), earlier[1] + later[1]

        moments, squares = reduce(encoder.view, measure, merge, "scoring", progress=progress, **encoder.scan_options())
        report_skipped(encoder.view, encoder.spec.targets, moments.rows_with_target, "the score", names)
        require_some_weight(moments.rows_with_target, moments.plain.rows)
        warn_of_unseen(sorted(encoder.unseen), TAKES_THE_MEAN)
        stats = moments.to_stats(names)
        variance = stats.std**2
        of_the_mean = variance + (stats.mean - self._means[self._spec.width :]) ** 2
        errors = errors_of(squares / moments.weights, variance), errors_of(of_the_mean, variance)
        return Evaluation(moments.rows_with_target, *errors)


def _kept_columns(table: Any, keep: Any) -> list[str]:
    """The columns that `keep` names. The row labels are always kept, so their name asks for nothing more."""
    view = outline_of(table)
    if isinstance(keep, str | list | tuple):
        own = index_name(table.index) if is_frame(table) else None
        keys = [keep] if isinstance(keep, str) else keep
        keep = [key for key in keys if not view.names_labels(key) and (key != own or key in view.by_name)]
    keep = by_label(table, keep, "keep")
    if isinstance(keep, list) and any(map(view.is_side, keep)):
        return [key if view.is_side(key) else str(column_names(view, key, "keep")) for key in keep]
    return as_list(column_names(view, keep, "keep"))


def errors_of(mean_squared: Floats, variance: Floats) -> Errors:
    # A constant target scores 1 if it is hit and 0 if not, as in scikit-learn.
    unexplained = np.divide(mean_squared, variance, out=np.sign(mean_squared), where=variance > 0)
    return Errors(np.sqrt(mean_squared), 1 - unexplained)


# ---- A fitted model on disk: a .npz of float arrays and one JSON description (see docs/formats.md).

FORMAT = "mmapmatrix model"
FORMAT_VERSION = 2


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


# ---- Streaming predictions to a file.

_DTYPE = np.dtype(np.float64)


def write_predictions(
    batches: Iterable[Floats],
    kept: View,
    targets: tuple[str, ...],
    out: str,
    overwrite: bool,
    categories: Mapping[str, tuple[str, ...]] | None = None,
) -> Matrix | None:
    """Write each row of `kept`, with its label and then its predictions. The file appears whole or not at all."""
    refuse_own_file(kept, out)
    damage, keys = DamageCheck(kept), {*kept.names, *kept.side_positions}
    damage.begin_wholes(keys | {key.rpartition(".")[0] for key in keys if key})  # "day.hour" comes from "day"
    predicted = [
        f"predicted_{name}" if name in kept.by_name or name in kept.side_positions else name for name in targets
    ]
    names = storable_names([*kept.names, *predicted])
    # A DataFrame keeps the categories of the rows that were dropped from it, with nothing to show that any were.
    is_in_memory = bool(kept.categories) and not kept.paths
    used = UsedCategories.of_values(kept.schema, kept.read()) if is_in_memory else UsedCategories.of_view(kept)
    ranks = {
        name: list(map(kept.store.metadata.ranks_by_text(name).get, used.schema.categories[name]))
        for name in used.is_used
        if name in used.schema.ordered
    }
    stored_names = dict(zip(targets, names[len(kept.names) :], strict=True))
    coded = {**used.schema.categories, **{stored_names[name]: texts for name, texts in (categories or {}).items()}}
    schema = replace(used.schema, columns=names, categories=coded)
    metadata = replace(Metadata.of(schema), provenance={RANKS: ranks} if ranks else {})
    rounding = RoundingWarner(_DTYPE)
    with writer_for(out)(out, _DTYPE, overwrite) as writer:
        writer.start(lambda: metadata)
        for batch in batches:
            rows = kept.select(slice(writer.rows, writer.rows + len(batch)))
            if kept.names:
                damage.check_rows(rows)
                own = rows.read_for_export(_DTYPE) if writer.has_room_for_every_digit else rows.read_as_written()
                copied, rounded = cast_rows(own, _DTYPE)
                rounding.note(rounded, names)
                batch = np.hstack([used.recoded(copied), batch])
            for run in rows.bounded_runs(max(len(batch), 1)):
                writer.write(writer.prepare(batch[run], rows.select(run).read_sides()))
        damage.check_sides()
        writer.finish(metadata)
    return Matrix(writer.open_result()) if is_matrix_name(out) else None


def refuse_own_file(view: View, out: str) -> None:
    if any(is_same_file(path, out) for path in view.paths):
        raise ValueError(f"{out} is the data itself; write to another file")
