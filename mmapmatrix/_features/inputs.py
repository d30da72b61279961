"""Which columns a regressor reads, and what it remembers of them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mmapmatrix._base import Indices, Mask, cached_property, listed, quoted
from mmapmatrix._features.columns import as_list, choose_columns, column_names
from mmapmatrix._pickles import Portable
from mmapmatrix._store.rows import RowRange
from mmapmatrix._view.view import View

MAX_CATEGORIES = 1000


@dataclass(frozen=True)
class Inputs(Portable):
    """A model's *inputs* are its features in order, each categorical one widened to a column a category."""

    features: tuple[str, ...]
    targets: tuple[str, ...]
    vocabularies: dict[str, tuple[str, ...]]
    has_one_target: bool
    """The target was given alone, not in a list, so results have no axis for it."""

    @classmethod
    def of(cls, view: View, target: Any, features: Any, exclude: Any = None) -> "Inputs":
        """All are names or positions. The features default to all other columns, and lose those in `exclude`."""
        if target is None:
            raise ValueError("target is the name or position of the column to predict, or a list of them")
        names, target_names = _chosen(view, by_position(view, target), features)
        if exclude is not None:
            left_out = set(as_list(column_names(view, by_position(view, exclude), "exclude")))
            names = [name for name in names if name not in left_out]
        if not names:
            raise ValueError("there must be at least one feature, and none is left")
        targets = tuple(as_list(target_names))
        can_repeat = features is not None or not isinstance(view.columns, RowRange)  # a store's names differ
        _refuse_repeats(targets, names if can_repeat else ())

        categories = view.categories
        if coded := [name for name in targets if name in categories]:
            raise ValueError(
                f"the target {listed(coded)} is categorical, and its codes are not quantities; "
                "train a classifier on it with MatrixDataset"
            )
        vocabularies = {
            name: tuple(categories[name]) for name in (names if categories else ()) if name in categories
        }
        if large := [name for name, values in vocabularies.items() if len(values) > MAX_CATEGORIES]:
            raise ValueError(
                f"{quoted(large[0])} has {len(vocabularies[large[0]]):,} categories, and at most "
                f"{MAX_CATEGORIES:,} are one-hot encoded; leave it out of features (--features), "
                "or give it an embedding in a model of your own"
            )
        return cls(tuple(names), targets, vocabularies, isinstance(target_names, str))

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> "Inputs":
        vocabularies = {name: tuple(values) for name, values in fields["vocabularies"].items()}
        return cls(
            tuple(fields["features"]), tuple(fields["targets"]), vocabularies, fields["has_one_target"]
        )

    @cached_property
    def starts(self) -> Indices:
        """Each feature's first input, and then the number of inputs."""
        if not self.vocabularies:
            return np.arange(len(self.features) + 1)
        widths = [len(self.vocabularies[name]) if name in self.vocabularies else 1 for name in self.features]
        return np.cumsum([0, *widths])

    @property
    def width(self) -> int:
        return int(self.starts[-1])

    @cached_property
    def one_hots(self) -> dict[int, slice]:
        """The inputs of each categorical feature, by its position among the features."""
        features = self.features if self.vocabularies else ()
        coded = [at for at, name in enumerate(features) if name in self.vocabularies]
        return {at: slice(*self.starts[at : at + 2].tolist()) for at in coded}

    @cached_property
    def leaders(self) -> Indices:
        """For each input, the first input of its feature."""
        return np.repeat(self.starts[:-1], np.diff(self.starts))

    @cached_property
    def is_numeric(self) -> Mask:
        """For each input, whether it is a feature as stored."""
        mask = np.ones(self.width, bool)
        for inputs in self.one_hots.values():
            mask[inputs] = False
        return mask

    @cached_property
    def input_names(self) -> tuple[str, ...]:
        if not self.vocabularies:
            return self.features
        names: list[str] = []
        for name in self.features:
            values = self.vocabularies.get(name)
            names += [name] if values is None else [f"{name}={value}" for value in values]
        return tuple(names)


def by_position(view: View, key: Any) -> Any:
    """One name as its position. For a wide matrix, that is far quicker than a table of all its names."""
    if isinstance(key, str) and view.names[-1:] == (key,):  # where a target most often is
        return len(view.names) - 1
    try:
        return view.names.index(key) if isinstance(key, str) else key
    except ValueError:
        return key


def _chosen(view: View, target: Any, features: Any) -> tuple[Sequence[str], str | list[str] | None]:
    """What `choose_columns` gives. One target and all the rest need no look at each name."""
    if features is not None or not isinstance(target, int) or not isinstance(view.columns, RowRange):
        return choose_columns(view, target, features)
    (at,) = view.places_of(target)
    return view.names[:at] + view.names[at + 1 :], view.names[at]


def _refuse_repeats(targets: tuple[str, ...], features: Sequence[str]) -> None:
    seen: set[str] = set()
    for name in (*targets, *features):
        if name in seen:
            raise ValueError(f"{quoted(name)} is there twice among the target and the features; give it once")
        seen.add(name)
