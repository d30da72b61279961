"""The rows that two views have in common, whatever joins and lists of parts they were reached through."""

import numpy as np

from mmapmatrix._base import Indices, Kind, notify
from mmapmatrix._matrix.join_store import base_of
from mmapmatrix._matrix.numbering import row_number
from mmapmatrix._matrix.view import View

ABSENT = -1
_SAMPLED_ROWS = 4096


def sampled_positions(view: View) -> Indices:
    """Evenly spread, and few enough for a check that costs the same for any number of rows."""
    return np.linspace(0, len(view) - 1, min(len(view), _SAMPLED_ROWS)).round().astype(np.int64)


def share_a_file(ours: View, theirs: View) -> bool:
    return not _part_starts(ours).keys().isdisjoint(_part_starts(theirs))


def stored_rows(ours: View, theirs: View, positions: Indices) -> Indices:
    """Where the rows at these positions of `theirs` are in the matrix that was opened for `ours`, or ABSENT."""
    our_starts, their_starts = _part_starts(ours), _part_starts(theirs)
    if not their_starts:
        return np.full(len(positions), ABSENT)
    rows, starts = base_of(theirs).rows.take(positions), np.array(list(their_starts.values()))
    parts = np.searchsorted(starts, rows, "right") - 1
    moved = np.array([our_starts.get(token, ABSENT) for token in their_starts])[parts]
    return np.where(moved == ABSENT, ABSENT, moved + rows - starts[parts])


def positions_in(ours: View, theirs: View, positions: Indices) -> Indices:
    """Where the rows at these positions of `theirs` are in `ours`, or ABSENT."""
    if not len(ours) or not share_a_file(ours, theirs):
        return np.full(len(positions), ABSENT)
    rows, wanted, last = base_of(ours).rows, stored_rows(ours, theirs, positions), len(ours) - 1
    if rows.spread is not None:  # they rise, and so need not be listed
        found = np.minimum(rows.count_below(wanted), last)
    else:
        order = np.argsort(listed := rows.between(0, len(rows)))
        found = order[np.minimum(np.searchsorted(listed, wanted, sorter=order), last)]
    return np.where(rows.take(found) == wanted, found, ABSENT)


def tell_of_overlap(train: View, valid: View) -> None:
    some = sampled_positions(valid)
    if len(shared := some[positions_in(train, valid, some) != ABSENT]):
        share = "all" if len(shared) == len(some) else f"about {100 * len(shared) / len(some):.3g}%"
        notify(
            Kind.VALIDATED_ON_TRAINING_ROWS,
            f"{share} of the validation rows are training rows too, such as row {row_number(valid, shared[0]):,}, "
            "so their error flatters the model; take both from one call of split or folds",
        )


def _part_starts(view: View) -> dict[str, int]:
    """The first row of each part, by its token. Values in memory are in no file."""
    parts = [part for part in base_of(view).store.parts if part.files]
    starts = np.cumsum([0, *(part.shape[0] for part in parts)]).tolist()
    return {repr(part.token): start for part, start in zip(parts, starts, strict=False)}
