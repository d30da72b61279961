"""Checking what a conversion reads of stored matrices, since its output gets checksums that would certify damage."""

from collections import Counter
from collections.abc import Collection, Iterator

import numpy as np

from mmapmatrix._base import Indices, Mask, config
from mmapmatrix._base.ranges import by_run
from mmapmatrix._store.checksums import Blocks, SideChecksum, long_sides
from mmapmatrix._store.metadata import damaged_side
from mmapmatrix._store.npz import PlainMemberStore
from mmapmatrix._store.parts import ConcatStore
from mmapmatrix._store.store import ConvertedStore, Store
from mmapmatrix._table.side_columns import SideKey
from mmapmatrix._view.join_store import JoinStore
from mmapmatrix._view.view import View
from mmapmatrix.errors import FormatError

_LEAST_SHARE = 1 / 64  # of a file's rows, for which all of something long is read to check its single checksum
_SAMPLED_ROWS = 1 << 16
_WAY_ON = (
    "Restore the file. To read the values anyway, use open, which does not check them; "
    "to store those, append its batches() to mmapmatrix.create"
)


class DamageCheck:
    """The checks of one view. Each block is checked once, by the first thread that needs a row of it."""

    def __init__(self, view: View) -> None:
        self._view = view
        self._files: dict[Store, tuple[Blocks, Mask]] = {}
        self._sides: dict[Store, dict[SideKey, SideChecksum]] = {}

    def check_rows(self, run: View) -> None:
        """Check the blocks that some of the view's rows lie in."""
        run.store.require_whole()
        for store, rows in _in_files(run.store, run.rows.between(0, len(run))):
            if store.stored is None:
                continue
            if store not in self._files:
                blocks = Blocks(store, store.stored)
                self._files.setdefault(store, (blocks, np.zeros(len(blocks.bounds) - 1, bool)))
            blocks, is_taken = self._files[store]
            lowest, highest = int(rows.min()), int(rows.max())
            for checksum in self._sides.get(store, {}).values():
                checksum.advance(highest + 1)
            touched = blocks.of_rows(np.array([lowest, highest]))
            if not is_taken[touched[0] + 1 : touched[1]].all():
                touched = blocks.of_rows(rows)
            for block in np.unique(touched[~is_taken[touched]]).tolist():
                if not is_taken[block]:
                    is_taken[block] = True
                    if not blocks.is_sound(block, is_read_next=True):
                        is_taken[block] = False
                        start, stop = blocks.bounds[block : block + 2].tolist()
                        fault = f"the checksum of rows {start:,} to {stop - 1:,} is wrong"
                        raise FormatError(f"{store.identity.path} is damaged or was edited: {fault}. {_WAY_ON}")

    def check_sides(self) -> None:
        """Check the side columns that `begin_wholes` took on. After the last row, little is left to read for that."""
        for store, checksums in self._sides.items():
            for key in (key for key, checksum in checksums.items() if not checksum.is_right()):
                raise damaged_side(store.identity.path, key)

    def begin_wholes(self, sides: Collection[SideKey]) -> None:
        """See to what has a single checksum. The arrays of .npz files are checked now, and these side columns later."""
        view, step = self._view, len(self._view) // _SAMPLED_ROWS + 1
        view.store.require_whole()
        wanted = Counter[Store]()
        for store, rows in _in_files(view.store, view.rows.take(np.arange(0, len(view), step))):
            wanted[store] += len(rows) * step
        for store, count in wanted.items():
            is_much = count >= _LEAST_SHARE * store.shape[0]
            if store.stored and is_much:  # a short side column checks itself when it is first read
                long = long_sides(store.stored).intersection(sides)
                self._sides[store] = {
                    key: SideChecksum(it) for key, it in store.stored.unchecked.items() if key in long
                }
            is_short = store.shape[0] * store.row_bytes <= config().checked_label_bytes
            if isinstance(store, PlainMemberStore) and (is_much or is_short) and not store.is_sound():
                raise FormatError(f"{store.member.where} is damaged: its CRC is wrong. {_WAY_ON}")


def _in_files(store: Store, rows: Indices) -> Iterator[tuple[Store, Indices]]:
    """The stores of single files that these rows are read from, each with its own rows."""
    if not len(rows):
        return
    if isinstance(store, ConvertedStore):
        yield from _in_files(store.inner, rows)
    elif isinstance(store, ConcatStore):
        first, last = (np.searchsorted(store.part_starts, [rows.min(), rows.max()], "right") - 1).tolist()
        if first == last:
            yield from _in_files(store.parts[first], rows - store.part_starts[first])
        else:
            for at, _, within in by_run(store.part_starts, rows):
                yield from _in_files(store.parts[at], within)
    elif not store.wrapped:
        yield store, rows
    for number, (inner, taken) in enumerate(store.wrapped):
        if number and isinstance(store, JoinStore) and store.matches is not None:
            rows = store.matches[rows].astype(np.int64)
            rows = rows[rows >= 0]
        yield from _in_files(inner, taken.take(rows))
