"""What a generalized linear model predicts: counts, amounts or classes, perhaps with an exposure, and their checks."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, NoReturn

import numpy as np

from mmapmatrix._base import Array, Floats, Mask, listed, quoted
from mmapmatrix._models.design import CodedEncoder, CodedRows
from mmapmatrix._models.examples import Examples
from mmapmatrix._models.losses import Loss, Tweedie, log_loss_for
from mmapmatrix._table.natural_order import ranks_of
from mmapmatrix._view.view import View, row_number

MOST_CLASSES = 1000


@dataclass(frozen=True, eq=False)
class Outcomes:
    """The rules for the columns that are read as targets: the target itself, and then the exposure, if there are any.

    A class is read as its value, or in a categorical column as the place of its text among `texts`.
    """

    target: str | None
    exposure: str | None
    family: Tweedie | None
    """None for classes."""
    texts: tuple[str, ...] | None = None
    classes: Floats | None = None
    """The classes as they are read, rising, once they are known."""

    @classmethod
    def of(cls, examples: Examples, family: Tweedie | None) -> Outcomes:
        spec, exposure = examples.spec, examples.exposure
        target = spec.targets[0] if len(spec.targets) > (exposure is not None) else None
        return cls(target, exposure, family, spec.categories.get(target or ""))

    @property
    def loss(self) -> Loss:
        if self.family is not None:
            return self.family
        assert self.classes is not None
        return log_loss_for(len(self.classes))

    def label(self, value: float) -> str:
        """A class, in words."""
        return f"{value:.17g}" if self.texts is None else quoted(self.texts[int(value)])

    def checked(self, targets: Floats, is_used: Mask, run: View) -> Floats:
        """The targets of a run, with each known class as its number. One of the used rows out of range is an error."""
        values = targets[:, 0] if self.target is not None else None
        self.require_exposures(targets, None if self.target is None else is_used, run)
        if values is None:
            return targets
        if self.family is not None:
            if (is_out := is_used & ~self.family.is_in_range(values)).any():
                name = {1: "a Poisson", 2: "a gamma"}.get(self.family.power, "a Tweedie")  # type: ignore[call-overload]
                rule, test = ("above 0", "> 0") if self.family.power == 2 else ("0 or more", ">= 0")
                other = ', or use the family "tweedie"' * bool(values[is_out.argmax()] == 0)
                _refuse(values, is_out, run, self.target, f"{name} target is {rule}", test, other)
        elif self.classes is None:
            if (is_out := is_used & (values != np.floor(values))).any():
                raise ValueError(
                    f"row {row_number(run, int(is_out.argmax())):,} has {values[is_out.argmax()]:g} in "
                    f"{quoted(self.target or '')}, but classes are whole numbers or texts (Unknown label type: "
                    "continuous); fit GLMRegressor or LinearRegressor to a quantity"
                )
        else:
            numbers = self.numbered(targets)
            is_new = self.classes[numbers[:, 0].astype(np.intp)] != values
            if (is_out := is_used & is_new).any():
                raise ValueError(
                    f"row {row_number(run, int(is_out.argmax())):,} has the class "
                    f"{self.label(values[is_out.argmax()])} in {quoted(self.target or '')}, which training never saw; "
                    "leave such rows out with filter"
                )
            return numbers
        return targets

    def numbered(self, targets: Floats) -> Floats:
        """Targets that were checked before, with each class as its number."""
        if self.classes is None:
            return targets
        if len(self.classes) == 2:
            return np.asarray(targets == self.classes[1], np.float64)
        return np.searchsorted(self.classes[:-1], targets).astype(np.float64)

    def with_classes(self, values: Floats) -> Outcomes:
        """These rules, once the distinct values of the target are known."""
        if len(values) < 2:
            raise ValueError(
                f"{quoted(self.target or '')} has only one class, {self.label(values[0])}, in the rows that have some "
                "weight, and a classifier needs two or more"
            )
        self.require_few_classes(len(values))
        return replace(self, classes=values)

    def require_few_classes(self, count: int) -> None:
        if count > MOST_CLASSES:
            raise ValueError(
                f"{quoted(self.target or '')} has more than {MOST_CLASSES:,} classes; "
                "if it is a count, fit GLMRegressor, and otherwise merge the rare classes"
            )

    def null_model(self, by_stratum: dict[float, Floats], fold: int | None) -> tuple[Floats, float]:
        """The intercepts of the model without features, and the loss's curvature there, from each stratum's `sums`.

        With exposures these may be near guesses. `fold` is the one that trains on the rows.
        """
        name, where = quoted(self.target or ""), "" if fold is None else f" that fold {fold} trains on"
        remedy, loss = "" if fold is None else "; make fewer folds, or choose them yourself with cv", self.loss
        if self.classes is None:
            weight, target, exposure = np.sum(list(by_stratum.values()), axis=0)[:, np.newaxis]
            if not target[0]:
                raise ValueError(f"{name} is 0 in all the rows{where}, so its log has no finite intercept{remedy}")
            return loss.link(target / exposure), loss.scale(target / weight)
        if absent := [self.label(value) for value in self.classes.tolist() if value not in by_stratum]:
            raise ValueError(f"no row{where} has the class {absent[0]} of {name}{remedy}")
        weights = np.array([by_stratum[value][0] for value in self.classes.tolist()])
        return np.log(weights / weights[0])[-loss.size :], loss.scale(weights[-loss.size :] / weights.sum())

    def strata(self, targets: Floats) -> Floats:
        """Each row's *stratum*: its class as it is read, or else whether its target is above 0."""
        return targets[:, 0] if self.family is None else (targets[:, 0] > 0).astype(np.float64)

    def sums(self, targets: Floats, weights: Floats) -> Floats:
        """The sums of the weights, and the weighted sums of the targets and of the exposures."""
        total = weights.sum()
        return np.array([total, weights @ targets[:, 0], total if self.exposure is None else weights @ targets[:, -1]])

    def offsets(self, targets: Floats) -> Floats | float:
        return 0.0 if self.exposure is None else np.log(targets[:, -1])

    def separation(self, cause: str) -> ValueError:
        return ValueError(
            f"{cause}, so the best coefficients are infinite (separation); set a penalty, such as alpha=1e-4 "
            "(--alpha 1e-4) or a list to choose from, or leave out what separates"
        )

    def pure_categories(self, names: list[str], stratum: float) -> ValueError:
        """The error for categories that have no row in a stratum."""
        lacked = "above 0" if self.family is not None else f"of the class {self.label(stratum)}"
        return self.separation(f"no row of {listed(names)} has a {quoted(self.target or '')} {lacked}")

    def require_exposures(self, targets: Floats, is_used: Mask | None, run: View) -> None:
        """Check the last column of the targets, if it is an exposure. `is_used` is None for rows to predict."""
        if self.exposure is None:
            return
        exposures = targets[:, -1]
        if is_used is None:  # a prediction is due for every row, and no exposure predicts 0
            if (is_out := ~(exposures >= 0)).any():
                _refuse(exposures, is_out, run, self.exposure, "an exposure is 0 or more", ">= 0")
        elif (is_out := is_used & (exposures <= 0)).any():
            _refuse(exposures, is_out, run, self.exposure, "an exposure is above 0", "> 0")


def _refuse(
    values: Floats, is_out: Mask, run: View, name: str | None, rule: str, test: str, other: str = ""
) -> NoReturn:
    at, name = int(is_out.argmax()), quoted(name or "")
    found = "a missing value" if np.isnan(values[at]) else f"{values[at]:g}"
    raise ValueError(
        f"row {row_number(run, at):,} has {found} in {name}, but {rule}; "
        f"leave such rows out, as with matrix.filter(lambda rows: rows[{name}] {test}){other}"
    )


@dataclass(frozen=True)
class CheckedRows(CodedRows):
    """Rows whose targets have passed `Outcomes.checked`, and no longer include the exposures."""

    exposures: Floats | None = None

    def only(self, kept: Array | slice) -> CheckedRows:
        rows = super().only(kept)
        exposures = None if self.exposures is None else self.exposures[kept]
        return self if rows is self else CheckedRows(**vars(rows), exposures=exposures)


class CheckingEncoder(CodedEncoder):
    def __init__(self, examples: Examples, outcomes: Outcomes) -> None:
        super().__init__(examples.view, examples.spec)
        self._outcomes = outcomes

    def read(self, run: View) -> CheckedRows:
        rows = super().read(run)
        targets, exposures = self._outcomes.checked(rows.targets, rows.has_weight, run), None
        if self._outcomes.exposure is not None:
            targets, exposures = targets[:, :-1], targets[:, -1]
        return CheckedRows(rows.numbers, rows.levels, targets, rows.weights, rows.has_target, exposures)


# ---- Classes that are given as `y`, which may be texts.


def is_text(y: Any) -> bool:
    """Whether `y` holds labels that are no numbers."""
    if y is None or isinstance(y, str):
        return False
    values = np.asarray(y)
    return values.dtype.kind in "UST" or (values.dtype.hasobject and any(isinstance(each, str) for each in values.flat))


def texts_of(y: Any) -> tuple[Array, Array]:
    """The distinct texts of `y` in their order, and the place of each value among them, or NaN where it is missing."""
    values = np.asarray(y.to_numpy(object, na_value=None) if hasattr(y, "iloc") else y)
    is_text = np.ones(values.shape, bool)
    if values.dtype.hasobject:
        is_text = np.frompyfunc(lambda each: each is not None and each == each, 1, 1)(values).astype(bool)
    texts, found = np.unique(values[is_text].astype(str) if values.dtype.kind != "T" else values, return_inverse=True)
    order = np.argsort(ranks_of(texts.tolist()), kind="stable")
    if getattr(getattr(y, "dtype", None), "ordered", False):
        order = np.argsort(y.dtype.categories.astype(str).get_indexer(texts))
    places = np.full(values.shape, np.nan)
    places[is_text] = np.argsort(order)[found.ravel()]
    return np.array(texts[order].tolist(), str), places


def with_values(y: Any, values: Array) -> Any:
    """`values` in the place of those of `y`, with its labels and name if it has any."""
    if not hasattr(y, "iloc"):
        return values
    return type(y)(values, y.index, name=y.name) if y.ndim == 1 else type(y)(values, y.index, y.columns)
