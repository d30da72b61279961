"""What a dataset of sequences does in any framework."""

import dataclasses
from typing import Any

import numpy as np

from mmapmatrix._base import Indices, Kind, at_least, counted, listed, notify
from mmapmatrix._features.encoder import Encoder, Output, Role
from mmapmatrix._features.fitting import Choices
from mmapmatrix._features.sequence_encoder import SequenceEncoder
from mmapmatrix._features.spec import Spec
from mmapmatrix._io.paths import Paths
from mmapmatrix._load.dataset import RowDataset
from mmapmatrix._matrix.matrix import Groups, Matrix
from mmapmatrix._matrix.opening import view_of
from mmapmatrix._order.sequences import Sequences
from mmapmatrix._store.rows import RowMap
from mmapmatrix._view.groups import consecutive_groups, group_columns
from mmapmatrix._view.join_store import base_of
from mmapmatrix._view.splits import is_drawn_at_random
from mmapmatrix._view.view import View


class _LeftOut(int):
    """A default that can be told from the same number given."""


_NO_HORIZON = _LeftOut(0)


class SequencesOfRows(RowDataset):
    """Comes before a framework's `MatrixDataset` in the bases of its `SequenceDataset`."""

    _sequences: Sequences

    def __init__(
        self,
        matrix: Matrix | Paths,
        length: int,
        *,
        horizon: int = _NO_HORIZON,
        stride: int = 1,
        groups: Groups | None = None,
        **arguments: Any,
    ) -> None:
        length, stride = at_least(1, length, "length"), at_least(1, stride, "stride")
        given_horizon = None if horizon is _NO_HORIZON else at_least(0, horizon, "horizon")
        self._given = length, stride, given_horizon, groups
        super().__init__(matrix, **arguments)
        del self._given

    def _spec_for(self, view: View, choices: Choices, model: Spec | None) -> Spec:
        length, stride, horizon, groups = self._given
        inherited = (model and model.sequence) or {"horizon": 0, "groups": []}
        horizon = inherited["horizon"] if horizon is None else horizon
        groups = _inherited_groups(view, inherited["groups"]) if groups is None else groups
        names = [] if isinstance(groups, list | tuple) and not groups else group_columns(view, groups)
        if horizon and choices.target is None and not (model and model.targets):
            raise ValueError(f"horizon={horizon} asks for the next targets, so give a target")
        edges = consecutive_groups(view, names) if names else np.array([0, len(view)])
        choices = dataclasses.replace(choices, sequence={"horizon": horizon, "groups": names})
        spec = super()._spec_for(view, choices, model)
        self._sequences = Sequences.within(edges, length, horizon if spec.targets else 0, stride)
        _tell_of_short_groups(edges, self._sequences, names)
        _tell_of_gaps(base_of(view).rows, edges, self._sequences.span)
        return spec

    def __len__(self) -> int:
        return len(self._sequences)

    def __repr__(self) -> str:
        spec, sequences = self._spec, self._sequences
        shape = f"{len(self):,} × {sequences.length:,} × {len(spec.features):,} {spec.dtype}"
        return f"<SequenceDataset {shape}, target {spec.target!r}, horizon {sequences.horizon:,}>"

    def _new_encoder(self) -> Encoder:
        return SequenceEncoder(view_of(self._matrix), self._spec, self._sequences)

    def _item_shape(self, output: Output) -> tuple[int, ...]:
        is_input = output.role in (Role.FEATURES, Role.CODES)
        steps = self._sequences.length if is_input else self._sequences.horizon
        return (steps, *super()._item_shape(output)) if steps else super()._item_shape(output)


def _inherited_groups(view: View, names: list[str]) -> list[str]:
    if absent := [name for name in names if name not in view.by_name and not view.names_labels(name)]:
        raise KeyError(
            f"like gives the groups {listed(absent)}, which this matrix lacks; if it is one series, pass groups=[]"
        )
    return names


def _tell_of_short_groups(edges: Indices, sequences: Sequences, names: list[str]) -> None:
    sizes = np.diff(edges)
    short = sizes[sizes < sequences.span]
    needed = (
        f"a sequence takes {counted(sequences.span, 'row')}{' with its horizon' * bool(sequences.horizon)}"
    )
    if not len(sequences):
        longest = f"the longest group by {listed(names)}" if names else "the matrix"
        raise ValueError(f"{needed}, and {longest} has {sizes.max(initial=0):,}; give a shorter length")
    if len(short):
        notify(
            Kind.SHORT_GROUPS,
            f"{needed}, so {len(short):,} of the {len(sizes):,} groups by {listed(names)} "
            f"{'is' if len(short) == 1 else 'are'} too short for one, and {counted(int(short.sum()), 'row')} left out",
        )


def _tell_of_gaps(rows: RowMap, edges: Indices, span: int) -> None:
    """A view that takes every n-th row of a group has no gaps, nor has one in an order of the user's own."""
    if span == 1:
        return
    if is_drawn_at_random(rows):
        notify(
            Kind.GAPS_IN_SEQUENCES,
            "these rows were drawn at random, so their sequences skip the rows in between; for a time series, "
            "use split(random=False), folds(walk_forward=True), or split(groups=...) with the dataset's groups",
        )
    elif rows.spread not in (None, 1):
        is_served = np.diff(edges) >= span
        starts, ends = edges[:-1][is_served], edges[1:][is_served] - 1
        firsts = rows.take(starts)
        steps = rows.take(starts + 1) - firsts
        if uneven := int(np.count_nonzero(rows.take(ends) - firsts != steps * (ends - starts))):
            notify(
                Kind.GAPS_IN_SEQUENCES,
                f"this view leaves out rows of the file in the middle of {uneven:,} of its {len(starts):,} series, "
                "and sequences and their horizons run across those gaps; if they are gaps in time, add a column "
                "that changes at each of them to groups, such as the one that the rows were split by",
            )
