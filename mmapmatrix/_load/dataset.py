"""What a dataset of rows does in any framework."""

from __future__ import annotations

import copy
import dataclasses
import itertools
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import timedelta
from types import SimpleNamespace
from typing import Any, Literal

import numpy as np

from mmapmatrix._base import Array, Indices, at_least, cached_property, counted, listed
from mmapmatrix._base.checks import boolean
from mmapmatrix._io.paths import Paths
from mmapmatrix._load.earlier import require_read_as_before
from mmapmatrix._load.encoder import Encoder, OutputArray, Role, SequenceEncoder
from mmapmatrix._load.features import (
    ColumnKeys,
    Spec,
    SpecArguments,
    fit_spec,
    horizon_of,
    reuse_spec,
    targets_among_features,
    view_for,
    with_sides_named,
    without_other_rows,
)
from mmapmatrix._load.order import Sequences
from mmapmatrix._load.series import checked_gap, cut_into_series
from mmapmatrix._matrix.matrix import Groups, Matrix, matrix_of
from mmapmatrix._matrix.opening import view_of
from mmapmatrix._saving import Pickled
from mmapmatrix._store.rows import is_scalar
from mmapmatrix._view.groups import consecutive_groups, group_columns
from mmapmatrix._view.indexing import position_array
from mmapmatrix._view.join_store import with_values_of
from mmapmatrix._view.time_order import times_to_cut_by
from mmapmatrix._view.view import View


class RowDataset(Pickled, ABC):
    """A dataset of rows in any framework. A subclass says how an array becomes one of its framework's."""

    _sequences: Sequences | None = None
    """The sequences, in a dataset whose items are sequences of rows."""
    _like: RowDataset | Spec | None = None
    """What `like` gave, which knows the categories of the training rows."""

    def __init__(
        self,
        matrix_or_path: Matrix | Paths,
        *,
        target: ColumnKeys | None = None,
        features: ColumnKeys | None = None,
        exclude: ColumnKeys | None = None,
        sample_weight: str | int | None = None,
        dtype: Any = np.float32,
        target_dtype: Any = None,
        standardize: bool | ColumnKeys = False,
        standardize_target: bool = False,
        fill_missing: float | Literal["mean", "keep"] | None = None,
        split_categorical: bool = False,
        like: RowDataset | Mapping[str, Any] | None = None,
        with_rows: bool = False,
        transform: Callable[[Any], Any] | None = None,
    ) -> None:
        with_rows = boolean(with_rows, "with_rows")
        if transform is not None and not callable(transform):
            raise TypeError(f"transform is a function of a batch, not {type(transform).__name__}")
        model = None if like is None else like._spec if isinstance(like, RowDataset) else Spec.from_dict(like)
        view = view_of(matrix_or_path) if model is None else view_for(matrix_or_path, model)
        if model is not None and not model.knows_conventions:
            require_read_as_before(view, (*model.features, *model.targets), "spec")
        view, (target, features, exclude, sample_weight) = with_sides_named(
            view, target, features, exclude, sample_weight
        )
        view = view if model is None else with_values_of(view, (*model.features, *model.targets))
        self._like = like if isinstance(like, RowDataset) else model
        keeps_missing = isinstance(fill_missing, str) and fill_missing == "keep"
        given = SpecArguments(
            target,
            features,
            exclude,
            sample_weight,
            self._dtype_name(dtype),
            None if target_dtype is None else self._dtype_name(target_dtype),
            standardize,
            boolean(standardize_target, "standardize_target"),
            None if keeps_missing else fill_missing,
            boolean(split_categorical, "split_categorical"),
        )
        spec = self._spec_for(view, given, model)
        refuses_missing = not keeps_missing and (model is None or model.refuses_missing)
        self._set_up(view, dataclasses.replace(spec, refuses_missing=refuses_missing), with_rows, transform)
        self._encoder = self._new_encoder()  # now, so that columns that do not match are refused at once

    def _spec_for(self, view: View, given: SpecArguments, model: Spec | None) -> Spec:
        spec = fit_spec(view, given) if model is None else reuse_spec(model, view, given)
        if not horizon_of(spec.sequence) and (shared := targets_among_features(spec)):
            raise ValueError(
                f"the target {listed(shared)} is among the features, so x would hold its own y; leave it out of them, "
                "or give a SequenceDataset a horizon. For an autoencoder, give no target, and use x as y"
            )
        return spec

    def _set_up(
        self, view: View, spec: Spec, with_rows: bool = False, transform: Callable[[Any], Any] | None = None
    ) -> None:
        if view.dtype.kind == "c" or view.dtype.itemsize > 8:
            raise TypeError(f"a matrix of {view.dtype} cannot be trained on; save it as real 64-bit numbers")
        self._matrix = matrix_of(view)  # a Matrix of our own, which outlives the caller's `close`
        self._spec, self._with_rows, self._transform = spec, with_rows, transform

    @staticmethod
    @abstractmethod
    def _wrapper(dtype: str) -> Callable[[Array], Any]:
        """The function that makes a field of a batch from an array that the Encoder filled for this dtype."""

    @staticmethod
    @abstractmethod
    def _dtype_name(dtype: Any) -> str:
        """A key of `ELEMENTS` for one of the framework's dtypes."""

    @property
    def spec(self) -> dict[str, Any]:
        """What `like` reuses, as JSON-able data. It names no category that only rows outside the training set have."""
        return self._spec_to_save.to_dict()

    @cached_property
    def _spec_to_save(self) -> Spec:
        if self._like is None:
            return without_other_rows(self._spec, view_of(self._matrix))
        model = self._like._spec_to_save if isinstance(self._like, RowDataset) else self._like
        return dataclasses.replace(self._spec, categories=model.categories)

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._like = self._spec  # a pickle does not say which rows were the training set's

    @property
    def classes(self) -> Any:
        """The texts of a categorical target, in the order of the numbers in `y`, and None for a numeric one.

        A list of targets gives a list of those.

        >>> from mmapmatrix.numpy import MatrixDataset
        >>> dataset = MatrixDataset("homes.npy", target="city")
        >>> dataset.classes[dataset[0][1]]
        'Oslo'
        """
        spec = self._spec
        each = [list(spec.categories[name]) if name in spec.categories else None for name in spec.targets]
        return each[0] if spec.has_one_target else each or None

    @property
    def cardinalities(self) -> list[int]:
        """With `split_categorical`, how many codes each column of codes has, and so how many rows its embedding.

        The last stands for whatever is missing or not in the training rows.
        """
        return [len(self._spec.categories[name]) + 1 for name in self._spec.coded_features]

    def inverse_target(self, y: Any) -> Any:
        """Predictions in the target's own units. Without `standardize_target` they come back as they are.

        Args:
            y: A tensor or an array. With several targets, they are its last axis.

        >>> from mmapmatrix.numpy import MatrixDataset
        >>> dataset = MatrixDataset("homes.npy", target="price", standardize_target=True)
        >>> dataset.inverse_target(dataset[:2][1]).round().tolist()
        [300.0, 400.0]
        """
        mean, scale = self._spec.target_mean, self._spec.target_scale
        if mean is None:
            return y
        both = np.array([mean, scale])
        y, both = self._widened_with(y, both if len(mean) > 1 else both[:, 0])
        if len(mean) > 1 and tuple(y.shape[-1:]) != (len(mean),):
            raise ValueError(f"the last axis of y has the {len(mean)} targets, but its shape is {tuple(y.shape)}")
        return y * both[1] + both[0]

    def _widened_with(self, y: Any, constants: Array) -> tuple[Any, Any]:
        """`y` and some constants in one floating dtype of at least 32 bits, since a target's own units may
        overflow 16.
        """
        y = y if hasattr(y, "astype") else np.asarray(y)
        dtype = np.float32 if hasattr(y, "dtype") and y.dtype.itemsize < 8 else np.float64
        return y.astype(dtype), constants.astype(dtype)

    def __len__(self) -> int:
        return len(self._matrix)

    def __repr__(self) -> str:
        features, target = len(self._spec.features), self._shown_target
        return f"<MatrixDataset {len(self):,} × {features:,} {self._spec.dtype}, target {target!r}>"

    @property
    def _shown_target(self) -> str | list[str] | None:
        return list(target) if isinstance(target := self._spec.target, tuple) else target

    @cached_property
    def _encoder(self) -> Encoder:
        return self._new_encoder()

    def _new_encoder(self) -> Encoder:
        return Encoder(view_of(self._matrix), self._spec)

    @staticmethod
    @abstractmethod
    def _first_of(batch: Any) -> Any:
        """The first item of a batch that a transform has made."""

    def _get(self, key: Any) -> Any:
        """`ds[key]`: one item, or a batch."""
        if isinstance(key, tuple):
            raise IndexError("a dataset is indexed by rows alone; choose columns with features and target")
        encoder, transform = self._encoder, self._transform
        numbers = position_array(key, len(self), "row" if self._sequences is None else "sequence")
        arrays = encoder.allocate(len(numbers))
        encoder.gather(numbers, arrays)
        is_one = is_scalar(key)
        leading = () if is_one and transform is None else numbers.shape
        whole = zip(self._fields, self._with_numbers(numbers, arrays), strict=True)
        batch = self._batch_of([wrap(array.reshape(leading + shape)) for (wrap, shape), array in whole])
        if transform is None:
            return batch
        return self._first_of(transform(batch)) if is_one else transform(batch)

    def _batch_of(self, fields: list[Any]) -> Any:
        """`x`, or a tuple with `y`, the weights and the rows. With `split_categorical`, `x` is the first two fields."""
        if self._spec.absent_codes is not None:
            fields[:2] = [tuple(fields[:2])]
        return tuple(fields) if len(fields) > 1 else fields[0]

    def _cut(self, numbers: Indices, arrays: list[Array], edges: Sequence[int]) -> Iterator[Any]:
        """What was gathered, cut at `edges` into batches like those of `_batch_of`, with no Python call for each."""
        parts = list(itertools.starmap(slice, itertools.pairwise(edges)))
        whole = zip(self._fields, self._with_numbers(numbers, arrays), strict=True)
        # Slicing before wrapping gives each batch a storage of just its own size.
        fields: list[Iterator[Any]] = [
            map(wrap, map(array.reshape(len(array), *shape).__getitem__, parts)) for (wrap, shape), array in whole
        ]
        if self._spec.absent_codes is not None:
            fields[:2] = [zip(*fields[:2], strict=True)]
        return zip(*fields, strict=True) if len(fields) > 1 else fields[0]

    def _with_numbers(self, numbers: Indices, arrays: list[Array]) -> list[Array]:
        return [*arrays, self._row_numbers(numbers)] if self._with_rows else arrays

    def _row_numbers(self, numbers: Indices) -> Indices:
        """What `with_rows` gives for these items."""
        return numbers if self._sequences is None else self._sequences.first_rows(numbers)

    @property
    def _field_types(self) -> list[tuple[str, tuple[int, ...]]]:
        """For each array of a batch, the name of its dtype and the shape of one item."""
        types = [(output.dtype_name, self._item_shape(output)) for output in self._encoder.outputs]
        return [*types, ("int64", ())] if self._with_rows else types

    @cached_property
    def _fields(self) -> list[tuple[Callable[[Array], Any], tuple[int, ...]]]:
        """For each array of a batch, what wraps it for the framework, and the shape of one item."""
        return [(self._wrapper(name), shape) for name, shape in self._field_types]

    def _item_shape(self, output: OutputArray) -> tuple[int, ...]:
        is_one_target = output.role is Role.TARGET and self._spec.has_one_target
        return () if is_one_target or output.role is Role.WEIGHT else (len(output.names),)


def require_dataset(dataset: Any, kind: Any, batch_size: Any) -> None:
    """Refuse what is not a dataset of the loader's own framework, whose `MatrixDataset` is `kind`."""
    if isinstance(dataset, Matrix | str | os.PathLike):
        raise TypeError(
            f"Loader takes a MatrixDataset, not {type(dataset).__name__}; wrap the matrix in one, which "
            f"says what x and y are: Loader(MatrixDataset(matrix, target=...), {batch_size!r})"
        )
    if isinstance(dataset, RowDataset) and not isinstance(dataset, kind):
        raise TypeError(
            f"this Loader takes the datasets of {kind.__module__}; import the Loader and the dataset from one module"
        )
    if not isinstance(dataset, kind):
        raise TypeError(
            f"Loader takes a MatrixDataset, not {type(dataset).__name__}; "
            "for part of the rows, make one of matrix.select(...) or matrix.split(...)"
        )
    if type(dataset).__getitem__ is not kind.__getitem__:
        raise TypeError("Loader would bypass this subclass's __getitem__; use transform instead")


# ---- What a dataset of sequences does in any framework.


class _LeftOut(int):
    """A default that can be told from the same number given."""


_NO_HORIZON = _LeftOut(0)


class SequencesOfRows(RowDataset):
    """A dataset of sequences in any framework. It comes before `MatrixDataset` among a `SequenceDataset`'s bases."""

    _sequences: Sequences

    def __init__(
        self,
        matrix: Matrix | Paths,
        length: int,
        *,
        horizon: int = _NO_HORIZON,
        stride: int = 1,
        groups: Groups | None = None,
        max_gap: timedelta | np.timedelta64 | str | Literal[False] | None = None,
        **arguments: Any,
    ) -> None:
        length, stride = at_least(1, length, "length"), at_least(1, stride, "stride")
        given_horizon = None if horizon is _NO_HORIZON else at_least(0, horizon, "horizon")
        self._given = length, stride, given_horizon, groups, checked_gap(max_gap)
        super().__init__(matrix, **arguments)
        del self._given

    def _spec_for(self, view: View, given: SpecArguments, model: Spec | None) -> Spec:
        length, stride, horizon, groups, gap = self._given
        inherited = (model and model.sequence) or {"horizon": 0, "groups": [], "max_gap": None}
        horizon = inherited["horizon"] if horizon is None else horizon
        groups = _inherited_groups(view, inherited["groups"]) if groups is None else groups
        names = [] if isinstance(groups, list | tuple) and not groups else group_columns(view, groups)
        if horizon and given.target is None and not (model and model.targets):
            raise ValueError(f"horizon={horizon} asks for the next targets, so give a target")
        if gap and times_to_cut_by(view) is None:
            raise ValueError("max_gap goes by the time index, and this matrix has none; convert it with index_col")
        gap = inherited.get("max_gap", False) if gap is None else gap
        sequence = {"horizon": horizon, "groups": names}
        spec = super()._spec_for(view, dataclasses.replace(given, sequence=sequence), model)
        horizon, group_edges = horizon if spec.targets else 0, _group_edges(view, names)
        edges, gap = cut_into_series(view, group_edges, names, length + horizon, gap)
        self._sequences = Sequences.within(edges, length, horizon, stride)
        if not len(self._sequences):
            raise _too_short(edges, self._sequences, names, has_gaps=len(edges) > len(group_edges))
        return spec if gap is False else dataclasses.replace(spec, sequence={**sequence, "max_gap": gap})

    def _ignoring_times(self) -> SequencesOfRows:
        """This dataset as `max_gap=False` would have made it."""
        assert self._spec.sequence is not None
        other, ours = object.__new__(type(self)), self._sequences
        vars(other).update({name: value for name, value in vars(self).items() if name != "_encoder"})
        sequence = {key: value for key, value in self._spec.sequence.items() if key != "max_gap"}
        edges = _group_edges(view_of(self._matrix), sequence["groups"])
        other._spec = dataclasses.replace(self._spec, sequence=sequence)
        other._sequences = Sequences.within(edges, ours.length, ours.horizon, ours.stride)
        return other

    def __len__(self) -> int:
        return len(self._sequences)

    def __repr__(self) -> str:
        spec, sequences = self._spec, self._sequences
        shape = f"{len(self):,} × {sequences.length:,} × {len(spec.features):,} {spec.dtype}"
        return f"<SequenceDataset {shape}, target {self._shown_target!r}, horizon {sequences.horizon:,}>"

    def _new_encoder(self) -> Encoder:
        return SequenceEncoder(view_of(self._matrix), self._spec, self._sequences)

    def _item_shape(self, output: OutputArray) -> tuple[int, ...]:
        is_input = output.role in (Role.FEATURES, Role.CODES)
        steps = self._sequences.length if is_input else self._sequences.horizon
        return (steps, *super()._item_shape(output)) if steps else super()._item_shape(output)


def _inherited_groups(view: View, names: list[str]) -> list[str]:
    if absent := [name for name in names if name not in view.by_name and not view.is_side(name)]:
        raise KeyError(
            f"like gives the groups {listed(absent)}, which this matrix lacks; if it is one series, pass groups=[]"
        )
    return names


def _group_edges(view: View, names: list[str]) -> Indices:
    return consecutive_groups(view, names) if names else np.array([0, len(view)])


def _too_short(edges: Indices, sequences: Sequences, names: list[str], has_gaps: bool) -> ValueError:
    longest = f"the longest group by {listed(names)}" if names else "the matrix"
    longest, other = ("the longest run without a gap in time", " or a longer max_gap") if has_gaps else (longest, "")
    return ValueError(
        f"a sequence takes {counted(sequences.span, 'row')}{' with its horizon' * bool(sequences.horizon)}, "
        f"and {longest} has {np.diff(edges).max(initial=0):,}; give a shorter length{other}"
    )


# ---- The containers that a transform may put a batch's arrays in.


def map_fields(change: Callable[[Any], Any], batch: Any) -> Any:
    """A copy of a container with each of its own fields changed. Anything else comes back as it is."""
    if isinstance(batch, Mapping):
        return {key: change(value) for key, value in batch.items()}
    if isinstance(batch, tuple | list):
        fields = [change(field) for field in batch]
        return type(batch)(*fields) if hasattr(batch, "_fields") else type(batch)(fields)
    is_dataclass = dataclasses.is_dataclass(type(batch))
    if not is_dataclass and not isinstance(batch, SimpleNamespace):
        return batch
    # `dataclasses.replace` would run `__post_init__` again. Fields may be slots, frozen or unset.
    names = [field.name for field in dataclasses.fields(batch)] if is_dataclass else []
    changed = copy.copy(batch)
    for name in {*names, *getattr(batch, "__dict__", ())}:
        if hasattr(batch, name):
            object.__setattr__(changed, name, change(getattr(batch, name)))
    return changed
