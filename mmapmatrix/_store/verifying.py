"""`verify`: reading files against their checksums."""

import os
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from itertools import pairwise

from mmapmatrix._messages import counted, notify
from mmapmatrix._progress import progress_bar
from mmapmatrix._sources import Source
from mmapmatrix._store import npy
from mmapmatrix._store.contract import Store
from mmapmatrix._store.hdf5 import open_dataset
from mmapmatrix._store.hdf5_dataset import Dataset
from mmapmatrix._store.mapping import MappedFile
from mmapmatrix._store.metadata import StoredMetadata, checksum
from mmapmatrix._store.opening import kind_of, local_files
from mmapmatrix._threads import ordered_map, usable_cores
from mmapmatrix.errors import FormatError

_PIECE_BYTES = 8 << 20
_SHOWN = 5

Advance = Callable[[float], object]
"""Takes the share of the file that is done."""


@dataclass(frozen=True)
class Verdict:
    """What was found in one file."""

    path: str
    damage: str | None = None
    has_checksums: bool = True


def verify(source: Source, *, key: str | None = None, progress: bool | None = None) -> None:
    """Read every byte of the data, labels and metadata of `source` against the stored checksums.

    Raises FormatError, naming the damaged files and rows. Files with nothing to check against get a
    MatrixWarning. `source` and `key` are as for `open`, but the files need not fit together.
    """
    verdicts = list(check_files(source, key, progress))
    unchecked = [verdict.path for verdict in verdicts if not verdict.has_checksums]
    if unchecked:
        notify(nothing_to_check(unchecked))
    damage = [verdict.damage for verdict in verdicts if verdict.damage]
    if damage:
        more = [f"and {counted(len(damage) - _SHOWN, 'more file')}"] if len(damage) > _SHOWN else []
        raise FormatError("\n".join(damage[:_SHOWN] + more))


def nothing_to_check(paths: list[str]) -> str:
    others = f" and {counted(len(paths) - 1, 'other file')} have" if len(paths) > 1 else " has"
    return (
        f"{paths[0]}{others} no stored checksums, so there is nothing to check the values against; "
        "files that mmapmatrix writes have them (for .npy, in the .meta)"
    )


def check_files(source: Source, key: str | None, progress: bool | None) -> Iterator[Verdict]:
    """A verdict on each file. Damage to one does not keep the rest from being read."""
    paths = local_files(source)
    sizes = [os.path.getsize(path) for path in paths]
    done = size = 0
    with progress_bar(progress, "verifying", sum(sizes)) as show:

        def advance(share: float) -> None:
            show(done + int(share * size))

        for path, size in zip(paths, sizes, strict=True):
            yield _check_file(path, key, advance)
            done += size


def _check_file(path: str, key: str | None, advance: Advance) -> Verdict:
    while True:
        file = None
        try:
            file = MappedFile.open(path)
            check = {"npy": _check_npy, "npz": _check_npz, "hdf5": _check_hdf5}[kind_of(file)]
            return Verdict(path, has_checksums=check(file, key, advance))
        except FormatError as error:
            if not (file and file.is_replaced()):  # else it was held against its successor's .meta
                return Verdict(path, str(error))


def _check_npy(file: MappedFile, key: str | None, advance: Advance) -> bool:
    # Not `open`'s test of a .meta: a flipped byte in the sample would make it look like another file's.
    array, stored = npy.map_npy(file), npy.read_meta_of(file)
    if stored is None:
        return False
    if (stored.shape, stored.dtype) != (array.shape, array.dtype) or not array.flags.c_contiguous:
        order = "" if array.flags.c_contiguous else " in Fortran order"
        raise FormatError(
            f"{file.path} is {array.shape} {array.dtype}{order}, but its .meta describes {stored.shape} "
            f"{stored.dtype}: either the header is damaged, or the .meta belongs to other data and should go"
        )
    _check_stored(file, stored, lambda start, stop: checksum(array[start:stop]), advance)
    return True


def _check_hdf5(file: MappedFile, key: str | None, advance: Advance) -> bool:
    dataset = Dataset(file, key)
    store = open_dataset(file, dataset.key, quiet=True)
    if dataset.has_row_chunks:
        _ = dataset.chunk_table  # checked here, a bad table is one fault and not one for each block
    if dataset.stored:
        # Checksums are of the bytes as stored, whatever this machine's byte order.
        _check_stored(
            file,
            dataset.stored,
            lambda start, stop: checksum(store.read(start, stop).astype(dataset.dtype, copy=False)),
            advance,
        )
        return True
    if dataset.filters:
        _decode_all(store, advance)
    return dataset.has_filter_checksums


def _check_npz(file: MappedFile, key: str | None, advance: Advance) -> bool:
    from mmapmatrix._store.npz import Member, open_zip

    wanted = None if key is None else Member(file, key).entry.filename
    with open_zip(file) as archive:
        entries = [entry for entry in archive.infolist() if wanted in (None, entry.filename)]
        done, total = 0, sum(entry.file_size for entry in entries)
        for entry in entries:
            with archive.open(entry) as stream:  # it checks the CRC at the end
                while piece := stream.read(1 << 20):
                    done += len(piece)
                    advance(done / total)
    return True


def _decode_all(store: Store, advance: Advance) -> None:
    rows, step = store.shape[0], max(_PIECE_BYTES // max(store.row_bytes, 1), 1)

    def decode(start: int) -> int:
        return start + len(store.read(start, min(start + step, rows)))

    with closing(ordered_map(decode, range(0, rows, step), usable_cores())) as stops:
        for stop in stops:
            advance(stop / rows)


def _check_stored(
    file: MappedFile, stored: StoredMetadata, checksum_of: Callable[[int, int], int], advance: Advance
) -> None:
    assert stored.metadata.checksums is not None
    stops, expected = stored.metadata.checksums.T.tolist()
    bounds, rows = [0, *stops], stored.shape[0]
    if bounds[-1] != rows or any(start >= stop for start, stop in pairwise(bounds)):
        raise FormatError(f"{file.path} is damaged: its checksums do not cover its rows")

    def is_sound(block: int) -> bool:
        try:
            return bool(checksum_of(bounds[block], bounds[block + 1]) == expected[block])
        except FormatError:
            return False

    spans: list[list[int]] = []
    with closing(ordered_map(is_sound, range(len(stops)), usable_cores(), ahead=16)) as results:
        for (start, stop), sound in zip(pairwise(bounds), results, strict=True):
            if not sound and spans and spans[-1][1] == start:
                spans[-1][1] = stop
            elif not sound:
                spans.append([start, stop])
            advance(stop / rows)

    faults = [f"rows {start:,} to {stop - 1:,}" for start, stop in spans[:_SHOWN]]
    if len(spans) > _SHOWN:
        faults.append(f"{counted(len(spans) - _SHOWN, 'more run')} of rows")
    if any(checksum(array) != digest for array, digest in stored.unchecked.values()):
        faults.append("its row labels")
    if faults:
        stale = spans == [[0, rows]] and stored.sample_checksum is not None
        hint = "; if it was rewritten by another tool, remove its .meta" if stale else ""
        raise FormatError(f"{file.path} is damaged: the checksums are wrong for {', '.join(faults)}{hint}")
