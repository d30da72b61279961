"""A view's rows as a boosting library takes them: targets and weights whole, and the features by batches."""

import dataclasses
from collections.abc import Callable, Generator
from contextlib import closing
from typing import TypeVar

import numpy as np

from mmapmatrix._base import Array, Indices, Kind, Mask, config, listed, notify, require_memory
from mmapmatrix._features.columns import as_list, require_same_kinds
from mmapmatrix._features.encoder import Encoder, Role
from mmapmatrix._features.input_encoder import require_weight
from mmapmatrix._features.spec import Spec
from mmapmatrix._features.weights import GIVEN_WEIGHTS, require_weights
from mmapmatrix._table.categories import UNSEEN, codes_by_text, has_same_codes, recode, require_codes
from mmapmatrix._view.reduce import even_edges, scan
from mmapmatrix._view.view import View, row_number
from mmapmatrix.regress._faults import report_skipped

Result = TypeVar("Result")


class BoostingRows:
    """Making it takes one scan, which leaves out the rows that lack a target. Without a target, all rows stay.

    `weights` are given where no column has them. `is_training` says that the codes in `spec` are this view's own,
    and not those of a reference.
    """

    def __init__(
        self, view: View, spec: Spec, weights: Array | None, is_training: bool, progress: bool | None
    ) -> None:
        require_same_kinds([*spec.features, *spec.targets], spec.categories, view)
        values, used = _survey(view, spec, progress)
        self.spec, self.progress = _without_later_categories(spec, used) if is_training else spec, progress
        _tell_of_unseen(view, self.spec, used)

        labels = values[:, : len(spec.targets)]
        is_kept = _has_target(labels, spec)
        if spec.targets:
            report_skipped(spec.targets, len(view), int(is_kept.sum()), "the data set")
        self.view = view if is_kept.all() else view.where(is_kept)
        self.labels = labels[is_kept]
        weights = weights if spec.sample_weight is None else values[:, -1]
        self.weights = None if weights is None else _kept_weights(view, weights, is_kept, spec.sample_weight)
        self.coded = [at for at, name in enumerate(spec.features) if name in spec.categories]
        """The positions of the categorical features."""
        self._encoder = Encoder(self.view, self.spec, [Role.FEATURES])

    def __len__(self) -> int:
        return len(self.view)

    def features(self, run: View) -> Array:
        """Those of some of our rows, with the spec's codes and NaN for what is missing."""
        with np.errstate(over="ignore"):
            return np.ascontiguousarray(self._encoder.encode(run)[0], self.spec.dtype)

    def all_features(self) -> Array:
        (rows, width), dtype = (len(self), len(self.spec.features)), np.dtype(self.spec.dtype)
        remedy = "predict for one of matrix.shards(size=...) at a time"
        require_memory(2 * rows * width * dtype.itemsize, f"predicting {rows:,} rows at once", remedy)
        out, step = np.empty((rows, width), dtype), self.batch_rows(config.BOOSTING_BATCH_BYTES)
        with closing(self.batches(self.view, self.features, step, "reading")) as batches:
            for start, batch in zip(range(0, rows, step), batches, strict=True):
                out[start : start + step] = batch
        return out

    def batch_rows(self, size: int) -> int:
        """How many rows to take at a time, for batches of about `size` bytes."""
        return max(size // max(self.view.shape[1] * self.view.dtype.itemsize, self._encoder.row_bytes), 1)

    def batches(
        self, view: View, work: Callable[[View], Result], step: int, doing: str
    ) -> Generator[Result, None, None]:
        """`work` of each `step` rows of `view`, which has some of ours."""
        threads = max(config.BOOSTING_BYTES_IN_FLIGHT // (step * self._encoder.row_bytes), 1)
        edges = even_edges(view, step)
        return scan(view, work, edges=edges, threads=threads, doing=doing, progress=self.progress)

    def fits(self, reference: "BoostingRows") -> bool:
        """Whether each of our columns and codes means what it does in `reference`."""
        ours, theirs = self.spec, reference.spec
        return (
            ours.features == theirs.features
            and ours.categories.keys() == theirs.categories.keys()
            and all(
                has_same_codes(texts, theirs.categories[name])
                or has_same_codes(theirs.categories[name], texts)
                for name, texts in ours.categories.items()
            )
        )


def _survey(view: View, spec: Spec, progress: bool | None) -> tuple[Array, dict[str, Mask]]:
    """The targets and then the weights, and which of the view's codes occur in each categorical column.

    Codes count only in rows that have a target. A categorical target comes in the spec's codes.
    """
    names = spec.targets + as_list(spec.sample_weight)
    coded = [name for name in dict.fromkeys(spec.features + spec.targets) if name in spec.categories]
    used = {name: np.zeros(len(view.categories[name]), bool) for name in coded}
    columns = view.select(columns=list(dict.fromkeys(names + coded)))
    classes = {
        at: recode(view.categories[name], codes_by_text(spec.categories[name]))
        for at, name in enumerate(spec.targets)
        if name in used
    }

    def survey(run: View) -> tuple[Array, list[Indices]]:
        cells = run.read()
        with np.errstate(over="ignore"):
            values = cells[:, [columns.by_name[name] for name in names]].astype(np.float32)
        cells = cells[~np.isnan(values[:, : len(spec.targets)]).any(axis=1)]
        found = []
        for name in coded:
            codes = np.unique(cells[:, columns.by_name[name]])
            require_codes(codes, name, len(used[name]))
            found.append(codes[codes == codes].astype(np.int64))
        for at, table in classes.items():
            new = table[np.nan_to_num(values[:, at]).astype(np.int64)]
            values[:, at] = np.where((new == UNSEEN) | np.isnan(values[:, at]), np.nan, new)
        return values, found

    require_memory(8 * len(view) * len(names), f"the targets of {len(view):,} rows", "select fewer rows")
    values, done = np.empty((len(view), len(names)), np.float32), 0
    if columns.shape[1]:
        with closing(scan(columns, survey, doing="reading targets", progress=progress)) as parts:
            for part, found in parts:
                values[done : done + len(part)] = part
                done += len(part)
                for name, codes in zip(coded, found, strict=True):
                    used[name][codes] = True
    return values, used


def _without_later_categories(spec: Spec, used: dict[str, Mask]) -> Spec:
    """Ends each feature's categories at the last one that training has. No code changes.

    XGBoost would put a validation row with a later code into the bin of that last category.
    """
    ends = {
        name: int(np.flatnonzero(used[name]).max(initial=0)) + 1 for name in spec.features if name in used
    }
    return dataclasses.replace(
        spec, categories={name: texts[: ends.get(name)] for name, texts in spec.categories.items()}
    )


def _tell_of_unseen(view: View, spec: Spec, used: dict[str, Mask]) -> None:
    unseen = []
    for name, is_used in used.items():
        texts, known = view.categories[name], set(spec.categories[name])
        unseen += [f"{name}={texts[code]}" for code in np.flatnonzero(is_used) if texts[code] not in known]
    if unseen:
        notify(
            Kind.UNSEEN_CATEGORIES, f"training saw no {listed(unseen)}; such a category is treated as missing"
        )


def _has_target(labels: Array, spec: Spec) -> Mask:
    if infinite := [spec.targets[at] for at in np.flatnonzero(np.isinf(labels).any(axis=0))]:
        raise ValueError(
            f"the target {listed(infinite)} has a value that is infinite in float32, which is what boosting "
            "keeps it in; leave those rows out with filter"
        )
    return np.asarray(~np.isnan(labels).any(axis=1))


def _kept_weights(view: View, weights: Array, is_kept: Mask, column: str | None) -> Array:
    weights = weights[is_kept]
    require_weights(
        weights, column or GIVEN_WEIGHTS, lambda at: row_number(view, np.flatnonzero(is_kept)[at])
    )
    require_weight(len(weights), int(np.count_nonzero(weights)))
    return weights
