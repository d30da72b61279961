"""`verify`: reading files against their checksums."""

import copy
import itertools
import os
from bisect import bisect_left
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

from mmapmatrix._base import counted, progress_bar
from mmapmatrix._io.files import MappedFile
from mmapmatrix._io.names import source_name
from mmapmatrix._io.paths import Paths
from mmapmatrix._matrix.matrix import Matrix
from mmapmatrix._store.checksums import Blocks, damaged_sides
from mmapmatrix._store.metadata import StoredMetadata, side_in_words
from mmapmatrix._store.opening import local_files, module_for
from mmapmatrix._store.store import Checklist, Store
from mmapmatrix._view.reduce import scan
from mmapmatrix._view.view import View
from mmapmatrix.errors import FormatError, MatrixError

_SHOWN = 5

Advance = Callable[[float], object]
"""A progress callback, which takes the share of the file that is done."""


@dataclass(frozen=True)
class Verdict:
    """What was found in one file."""

    path: str
    damage: str | None = None
    has_checksums: bool = True

    @property
    def fault(self) -> str | None:
        """Why the file is not known to be sound."""
        if self.damage or self.has_checksums:
            return self.damage
        return (
            f"{self.path} has no stored checksums, so its values cannot be checked; "
            "files that mmapmatrix writes have them (for .npy, in the .meta)"
        )


_Check = tuple[str, Callable[[Advance], Verdict]]
"""A path, and what checks its file."""


def verify(source: Matrix | Paths, *, key: str | None = None, progress: bool | None = None) -> None:
    """Read every byte of the data, labels and metadata against the stored checksums.

    Raises FormatError, naming the damaged files and rows, and the files that have nothing to check against.

    Args:
        source: As for `open`, but the files need not fit together. Of a `Matrix`, the whole of its files.
        key: The array inside HDF5 or `.npz`.
        progress: Show a bar. By default, on a terminal and in Jupyter.

    >>> mm.verify("homes.npy")  # silent where all is well
    """
    if isinstance(source, Matrix):
        verdicts = list(_run(_checks_of(source._view, key), progress))
    else:
        verdicts = list(check_files(source, key, progress))
    # Damage comes first, as only the first few files are named.
    damage = [it.fault for it in sorted(verdicts, key=lambda it: not it.damage) if it.fault]
    if damage:
        more = [f"and {counted(len(damage) - _SHOWN, 'more file')}"] if len(damage) > _SHOWN else []
        raise FormatError("\n".join(damage[:_SHOWN] + more))


def check_files(source: Paths, key: str | None, progress: bool | None) -> Iterator[Verdict]:
    """A verdict on each file. Damage to one does not keep the rest from being read."""
    return _run([(path, partial(_check_file, path, key)) for path in local_files(source)], progress)


def _checks_of(view: View, key: str | None) -> list[_Check]:
    """The check of each file of a view.

    Each has its own key, since the sides of a join may be two arrays of one file.
    """
    stores = [side.store for side in view.with_wrapped() if not side.store.wrapped]
    stores += [it.store for each in stores for part in each.parts if part.wrapped for it in View(part).with_wrapped()]
    parts = {
        (it.files[0].path, key or it.key): it for each in stores for it in each.parts if it.files and not it.wrapped
    }
    return [
        (path, partial(_check_file, path, own_key) if part.has_checklist else partial(_check_by_reading, part))
        for (path, own_key), part in parts.items()
    ]


def _run(checks: list[_Check], progress: bool | None) -> Iterator[Verdict]:
    sizes = [os.path.getsize(path) for path, _ in checks]
    done = size = 0
    with progress_bar(progress, "verifying", sum(sizes)) as show:

        def advance(share: float) -> None:
            show(done + int(share * size))

        for (_, check), size in zip(checks, sizes, strict=True):
            yield check(advance)
            done += size


def _check_file(path: str, key: str | None, advance: Advance) -> Verdict:
    while True:
        file = None
        try:
            file = MappedFile.open(path)
            checklist: Checklist = module_for(file).checklist(file, key, advance)
            if checklist.store and checklist.stored:
                _check_stored(file, View(checklist.store), checklist.stored, advance)
            elif checklist.store:
                _decode_all(View(checklist.store), advance)
            return Verdict(source_name(path), has_checksums=checklist.has_checksums)
        except FormatError as error:
            # A file that was replaced meanwhile may have been checked against the .meta of its successor.
            if not (file and file.is_replaced()):
                return Verdict(source_name(path), str(error))


def _check_by_reading(store: Store, advance: Advance) -> Verdict:
    path = store.files[0].path
    try:
        _decode_all(View(copy.copy(store)), advance)  # the copy opens the file again, with no chunk in the cache
    except MatrixError as error:
        return Verdict(path, str(error))
    return Verdict(path, has_checksums=store.has_checked_rows)


def _decode_all(view: View, advance: Advance) -> None:
    def decode(run: View) -> int:
        run.read_sides()
        return len(run.read())

    with closing(scan(view, decode)) as lengths:
        for done in itertools.accumulate(lengths):
            advance(done / len(view))


def _check_stored(file: MappedFile, view: View, stored: StoredMetadata, advance: Advance) -> None:
    blocks, rows = Blocks(view.store, stored), stored.shape[0]
    bounds, spans = blocks.bounds.tolist(), list[list[int]]()
    with closing(scan(view, lambda run: blocks.is_sound(bisect_left(bounds, run.start)), edges=bounds)) as found:
        for (start, stop), sound in zip(pairwise(bounds), found, strict=True):
            if not sound and spans and spans[-1][1] == start:
                spans[-1][1] = stop
            elif not sound:
                spans.append([start, stop])
            advance(stop / rows)

    faults = [f"rows {start:,} to {stop - 1:,}" for start, stop in spans[:_SHOWN]]
    if len(spans) > _SHOWN:
        faults.append(f"{counted(len(spans) - _SHOWN, 'more run')} of rows")
    faults += [f"its {side_in_words(key)}" for key in damaged_sides(stored, stored.unchecked)]
    if faults:
        stale = spans == [[0, rows]] and stored.sample_checksum is not None
        hint = "; if it was rewritten by another tool, remove its .meta" if stale else ""
        raise FormatError(f"{file.path} is damaged: the checksums are wrong for {', '.join(faults)}{hint}")
