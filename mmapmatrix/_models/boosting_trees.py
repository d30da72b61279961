"""What a trained booster says of itself: its objective, its note of training, and the names of its features."""

from __future__ import annotations

import importlib
import json
import re
import zlib
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass, field, fields
from typing import Any, Literal

from mmapmatrix._base import Array, Floats, listed, quoted, unknown_column
from mmapmatrix._load.earlier import is_read_otherwise
from mmapmatrix._load.features import Spec
from mmapmatrix._table.times import TIME_PARTS
from mmapmatrix._view.view import View

_LIBRARIES = ("lightgbm", "xgboost")


@dataclass(frozen=True)
class TrainingNote:
    """What it takes to use a booster rightly, beyond what its library keeps.

    A set from `to_lightgbm` or `to_xgboost` leaves this in the booster that is trained on it, and in its saved file.
    """

    target: str | list[str] | None = None
    classes: list[str] | None = None
    """The texts of a categorical target, in the order of their numbers."""
    exposure: str | bool = False
    """Its column. True if it was given as values, and False if there was none."""
    init_score: str | bool = False
    units: dict[str, str] = field(default_factory=dict)
    assigned: dict[str, int] = field(default_factory=dict)

    @property
    def lacks_offsets(self) -> bool:
        """Whether the booster is known to have been trained with neither an exposure nor a starting score."""
        return self.target is not None and not self.exposure and not self.init_score

    def require_suits(self, objective: str, has_log_link: bool, has_many_classes: bool) -> None:
        """Refuse to train with an objective for which the exposure or the starting score means nothing."""
        if self.exposure and not has_log_link:
            raise needs_log_link(objective)
        if self.init_score and has_many_classes:
            raise ValueError(
                f"init_score has one score for each row, but the objective {quoted(objective)} has one for each class; "
                "leave it out, or make its column a feature"
            )

    def to_text(self) -> str:
        return json.dumps({name: value for name, value in asdict(self).items() if value}, separators=(",", ":"))

    @classmethod
    def of_text(cls, text: str | None) -> TrainingNote:
        """An empty note stands for that of a booster that was trained in another way."""
        members = json.loads(text or "{}")
        return cls(**{each.name: members[each.name] for each in fields(cls) if each.name in members})


def needs_log_link(objective: str) -> ValueError:
    return ValueError(
        f"an exposure needs a log link, which the objective {quoted(objective)} lacks; "
        "train with a Poisson, gamma or Tweedie objective"
    )


@dataclass(frozen=True)
class Objective:
    name: str
    outputs: int
    kind: Literal["quantities", "two classes", "classes"] = "quantities"
    power: float | None = None
    """The Tweedie power, if the objective is a deviance with a log link."""
    splits_at_zero: bool = False
    """Whether any target above 0 is the second of two classes, and any other the first."""


class Trees(ABC):
    """What a library's adapter has to say of a booster, or of the scikit-learn estimator around one."""

    naming: Naming
    note: TrainingNote
    objective: Objective
    names: list[str] | None
    """What the booster calls its features. None if it was trained on an array."""
    width: int
    coded: list[int]
    """The positions of the features whose categories it knows."""
    classes: Array | None
    """An estimator's `classes_`."""
    gives_classes: bool
    """Whether its own `predict` gives classes, and not probabilities."""

    @abstractmethod
    def categories(self, features: list[str], view: View) -> dict[str, list[str]]:
        """The categories that these columns of a view had in training."""

    @abstractmethod
    def predictor(self, spec: Spec) -> Callable[[Array, Floats | None], Floats]:
        """A thread-safe function of a batch's features and offsets, which may be None.

        It gives float64, with a column for each output, or for two classes the probability of each.
        """


def trees_of(model: Any) -> Trees | None:
    """The adapter for a booster or an estimator of either library. Anything else gives None."""
    packages = {base.__module__.partition(".")[0] for base in type(model).__mro__}
    for library in (name for name in _LIBRARIES if name in packages):
        found: Trees | None = importlib.import_module(f"mmapmatrix._models.boosting_{library}").trees_of(model)
        return found
    return None


# ---- Columns' names as LightGBM and XGBoost take them, and the way back.


def usable_names(view: View) -> list[str]:
    """Whatever of a view can be a feature: its columns, its side columns, and the parts of its times."""
    sides = [name for name in (*view.side_positions, view.store.metadata.index_name) if name]
    parts = (f"{name}.{part}" for name in sides for part in TIME_PARTS)
    return list(dict.fromkeys([*view.names, *filter(view.is_side, [*sides, *parts])]))


@dataclass(frozen=True)
class Naming:
    """A library's rule for feature names. A refused character becomes "_", and a tag parts the names that then clash.

    A tag depends on its name alone, so a saved model finds its columns in a matrix of any order.
    """

    library: str
    refused: re.Pattern[str]

    def names_for(self, view: View, columns: Sequence[str]) -> list[str]:
        """The library's names for some columns of a training set."""
        # Nothing but its names can tell a booster from one of an earlier release.
        if is_read_otherwise(view, list(filter(str.isdecimal, columns))):
            columns = [self._tagged(column) if column.isdecimal() else column for column in columns]
        plain = [self._plain(column) for column in columns]
        uses = Counter(plain)
        return [
            name if name == column or uses[name] == 1 else self._tagged(column)
            for column, name in zip(columns, plain, strict=True)
        ]

    def columns_of(self, names: Sequence[str], columns: Iterable[str]) -> list[str]:
        """Which of a matrix's `columns` a model knows as `names`."""
        found = self.candidates(names, columns := list(columns))
        for name in names:
            if not found[name]:
                raise KeyError(
                    f"the model needs a column that this matrix lacks: {unknown_column(name, columns)}; "
                    "if assign computed it for training, call the same assign here"
                )
            if len(found[name]) > 1:
                raise ValueError(
                    f"the model's feature {quoted(name)} could be any of {listed(found[name])}; "
                    "leave out the others with select(exclude=...)"
                )
        return [found[name][0] for name in names]

    def candidates(self, names: Sequence[str], columns: Iterable[str]) -> dict[str, list[str]]:
        """For each of a model's `names`, the columns that would get it."""
        found: dict[str, list[str]] = {name: [] for name in names}
        for column in columns:
            tagged = self._tagged(column)
            found.get(tagged if tagged in found else self._plain(column), []).append(column)
        return found

    def is_among(self, column: str, names: Sequence[str]) -> bool:
        return self._plain(column) in names or self._tagged(column) in names

    def _plain(self, column: str) -> str:
        return self.refused.sub("_", column) or "_"

    def _tagged(self, column: str) -> str:
        return f"{self._plain(column)}_{zlib.crc32(column.encode(errors='surrogatepass')):08x}"


# Both libraries take control characters, but then write dumps that are not JSON.
LIGHTGBM = Naming("LightGBM", re.compile(r'[\x00-\x1f ",:\[\]{}]'))
XGBOOST = Naming("XGBoost", re.compile(r"[\x00-\x1f\[\]<]"))
