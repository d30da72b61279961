"""Reading windows from the disk straight into buffers that are used again.

Beyond memory, the page cache costs more than the disk does: each page is allocated, mapped, unmapped and
evicted, all to be used once. An *extent* is some consecutive rows that lie together in one file. Each is
either copied into the window's buffer here, or left to its map, so a read that is refused loses only speed.
"""

from __future__ import annotations

import os
from collections.abc import Generator
from contextlib import ExitStack, closing
from itertools import pairwise, starmap
from typing import NamedTuple

import numpy as np

from mmapmatrix._base import Bytes, Indices, Mask, Stopped, config, ordered_map, system
from mmapmatrix._base.buffers import BufferPool
from mmapmatrix._io import direct
from mmapmatrix._io.files import MappedFile
from mmapmatrix._native import kernels
from mmapmatrix._store.gather import Ranges, RowTable, are_cached

_QUEUED_READS = 128
_READING_THREADS = 32  # they only wait for the disk, in place of the kernel's queue where a file has none

_MOST_OPEN_FILES = 64
_MOST_RANGES = 1 << 17  # of a window; a longer list of them would take too much memory
_PROBE_EVERY = 16
_FAULTED_BYTES = 16 << 20  # by one thread at a time


class _Plan(NamedTuple):
    places: Indices
    """Where in the buffer each extent goes, for as many as fit."""
    files: Indices
    """The file of each read. The remaining arrays have an entry for each read too."""
    addresses: Indices
    sizes: Indices


class DirectReader:
    """The direct reads of one pass, with a buffer for each window that is held. One thread at a time reads.

    Rows below `first_row` are left to the page cache, and so are those that it has, if `sees_cache`.
    """

    def __init__(self, files: tuple[MappedFile, ...], first_row: int, sees_cache: bool, threads: int) -> None:
        by_address = {file.address: file for file in map(DirectFile, files)}
        self._addresses = np.array(sorted(by_address), np.int64)
        self._files = [by_address[address] for address in self._addresses.tolist()]
        self._sizes = np.array([file.identity.size for file in self._files], np.int64)
        self._first_row, self._sees_cache, self._threads = first_row, sees_cache, threads
        self._reader = kernels.Reader()
        self._is_stopped = False
        self._buffers = BufferPool(direct.aligned_buffer)

    def read(self, table: RowTable, ranges: Ranges) -> tuple[RowTable, Bytes | None]:
        """A table of `ranges` and its buffer, which goes to `take_back` once the table is used no more."""
        if len(ranges) > _MOST_RANGES:
            return table, None
        extents = table.extents(ranges)
        addresses, sizes = extents[:, 2], extents[:, 3]
        files = np.searchsorted(self._addresses, addresses, "right") - 1
        is_ours = (sizes > 0) & (files >= 0) & (addresses < (self._addresses + self._sizes)[files])
        is_wanted = is_ours & (extents[:, 1] > self._first_row) & ~self._are_cached(table, extents[:, :2])

        is_fresh = not self._buffers.has_idle
        try:
            buffer = self._buffers.take(config().window_bytes)
        except OSError:  # a limit on address space or on private memory, which free memory does not show
            return table, None
        places, used = np.full(len(extents), -1), 0
        touched = np.flatnonzero(np.bincount(files[is_ours]))
        for start in range(0, len(touched), _MOST_OPEN_FILES):
            with ExitStack() as stack:
                # Files whose rows are all cached are opened too, since opening is what notices a change.
                descriptors = self._open(touched[start : start + _MOST_OPEN_FILES], stack)
                due = np.flatnonzero(is_wanted & (descriptors[files] >= 0))
                due = due[np.argsort(addresses[due], kind="stable")]
                alignment = self._alignment(descriptors)
                plan = _plan_reads(addresses[due], sizes[due], files[due], alignment, len(buffer) - used)
                due, size = due[: len(plan.places)], int(plan.sizes.sum())
                has_failed = self._carry_out(plan, descriptors, buffer[used:], is_fresh)
            places[due] = np.where(has_failed[files[due]], -1, used + plan.places)
            used = min(used + size + -size % direct.ALIGNMENT, len(buffer))
        # A buffer of no use is let go, since the page cache then needs the memory.
        return (table.moved(ranges, buffer, places), buffer) if (places >= 0).any() else (table, None)

    def take_back(self, buffer: Bytes) -> None:
        self._buffers.give_back(buffer)

    def stop(self) -> None:
        """Stop, from any thread. A `read` that is under way raises Stopped as soon as the disk has answered."""
        self._is_stopped = True
        self._reader.cancel()

    def _are_cached(self, table: RowTable, ranges: Ranges) -> Mask:
        """Which ranges are cached.

        The disk stands idle while we ask, so most are asked about only if a sample finds any.
        """
        is_worth_asking = self._sees_cache and are_cached(table, ranges[::_PROBE_EVERY]).any()
        return are_cached(table, ranges) if is_worth_asking else np.zeros(len(ranges), bool)

    def _open(self, files: Indices, stack: ExitStack) -> Indices:
        """Open these files. The result has a descriptor or -1 for each of all our files."""
        descriptors = np.full(len(self._files), -1)
        for at in files.tolist():
            if (descriptor := self._files[at].open(stack)) is not None:
                descriptors[at] = descriptor
        return descriptors

    def _opened(self, descriptors: Indices) -> dict[int, DirectFile]:
        return {int(descriptors[at]): self._files[at] for at in np.flatnonzero(descriptors >= 0).tolist()}

    def _alignment(self, descriptors: Indices) -> int:
        sectors = [file.sector_bytes or direct.ALIGNMENT for file in self._opened(descriptors).values()]
        return min(max(sectors, default=1), direct.ALIGNMENT)

    def _carry_out(self, plan: _Plan, descriptors: Indices, buffer: Bytes, is_fresh: bool) -> Mask:
        """Make the planned reads. Returns, for each of our files, whether any of its reads fell short."""
        opened, offsets = self._opened(descriptors), plan.addresses - self._addresses[plan.files]
        places, results = np.cumsum(plan.sizes) - plan.sizes, np.empty(len(offsets), np.int64)
        pieces = np.column_stack([descriptors[plan.files], offsets, plan.sizes, places])
        queued = _QUEUED_READS if all(file.sector_bytes for file in opened.values()) else 0
        with closing(_ready_parts(buffer, places, plan.sizes, self._threads if is_fresh else 0)) as parts:
            for part in parts:
                self._reader.read(pieces[part], buffer, results[part], queued, _READING_THREADS)
                if self._is_stopped:
                    raise Stopped
        for descriptor, file in opened.items():
            file.require_unchanged(descriptor, os.fstat(descriptor))
        for at in np.flatnonzero(results < 0).tolist():
            self._files[plan.files[at]].fail(-int(results[at]), int(offsets[at]), int(plan.sizes[at]))
        has_failed = np.zeros(len(self._files), bool)
        has_failed[plan.files[results < np.minimum(plan.sizes, self._sizes[plan.files] - offsets)]] = True
        return has_failed


def _ready_parts(buffer: Bytes, places: Indices, sizes: Indices, threads: int) -> Generator[slice, None, None]:
    """Yield parts of the reads, each once `threads` have taken the page faults of its memory. With none, yield all.

    In a virtual machine, the faults of a fresh buffer can take longer than its reads do.
    """

    def take_faults(part: slice) -> slice:
        buffer[places[part][0] : places[part][-1] + sizes[part][-1] : direct.ALIGNMENT] = 0
        return part

    cuts = [*np.flatnonzero(np.diff(places // _FAULTED_BYTES, prepend=-1)).tolist(), len(places)]
    if threads and len(cuts) > 2:
        yield from ordered_map(take_faults, starmap(slice, pairwise(cuts)), min(threads, len(cuts) - 1))
    else:
        yield slice(None)


def _plan_reads(addresses: Indices, sizes: Indices, files: Indices, alignment: int, room: int) -> _Plan:
    """Aligned reads for extents that rise by address. They go end to end into `room` bytes, neighbours as one.

    A map starts on a page, so an aligned address in it is an aligned offset in its file.
    """
    lows = addresses - addresses % alignment
    highs = np.maximum.accumulate(addresses + sizes + -(addresses + sizes) % alignment)
    before = np.append(-1, highs[:-1])[: len(highs)]
    ends = np.cumsum(highs - np.maximum(lows, before))
    count = int(np.searchsorted(ends, room, "right"))
    places = (ends - (highs - addresses))[:count]
    # Two maps may lie side by side in memory.
    firsts = np.flatnonzero(((lows > before) | (np.diff(files, prepend=-1) != 0))[:count])
    starts, stops = lows[firsts], highs[np.append(firsts, count)[1:] - 1]

    most = config().direct_read_bytes
    counts = -((starts - stops) // most)
    runs = np.repeat(np.arange(len(firsts)), counts)
    begins = starts[runs] + most * (np.arange(len(runs)) - (np.cumsum(counts) - counts)[runs])
    return _Plan(places, files[firsts[runs]], begins, np.minimum(stops[runs] - begins, most))


# ---- Opening a mapped file again, to read the very same bytes past the page cache.

_SAMPLE_BYTES = 4 * direct.ALIGNMENT


class DirectFile:
    """A mapped file during one pass. Whenever it cannot be read directly, its map still has its rows."""

    def __init__(self, file: MappedFile) -> None:
        self.identity = file.identity
        self.address = file.bytes.ctypes.data
        self.sector_bytes: int | None = None
        """The disk's logical block size, which is known once the file has been opened, if it lies on a local disk."""
        self.is_refused = False
        self._modified_ns: int | None = None
        self._sample: bytes | None = None

    def open(self, stack: ExitStack) -> int | None:
        """A direct descriptor, which `stack` closes."""
        descriptor = None if self.is_refused else self._open_plainly(stack)
        if descriptor is None:
            return None
        if not direct.make_direct(descriptor):
            self.is_refused = True
            return None
        status = os.fstat(descriptor)
        self.sector_bytes = direct.sector_bytes(status.st_dev)
        self.require_unchanged(descriptor, status)
        return None if self.is_refused else descriptor

    def require_unchanged(self, descriptor: int, status: os.stat_result) -> None:
        """Refuse a file that is cut short, or was written anew in place since the pass began.

        A new time alone is no error: people touch their files, so that a scratch disk keeps them.
        """
        if status.st_size < self.identity.size:
            raise self.identity.changed_error()
        if status.st_mtime_ns == self._modified_ns:
            return
        sample = direct.aligned_buffer(_SAMPLE_BYTES)
        middle = self.identity.size // 2 // direct.ALIGNMENT * direct.ALIGNMENT
        try:
            system.read_at(descriptor, sample, middle)
        except OSError as error:
            self.fail(error.errno or 0, middle, _SAMPLE_BYTES)
            return
        found = sample[: self.identity.size - middle].tobytes()
        if self._sample not in (None, found):
            raise self.identity.changed_error()
        self._modified_ns, self._sample = status.st_mtime_ns, found

    def fail(self, number: int, offset: int, size: int) -> None:
        """Give up on a file after a direct read failed with this errno. If a plain read fails too, raise its error.

        The map would otherwise answer with SIGBUS.
        """
        self.is_refused = True
        if direct.is_refusal(OSError(number, os.strerror(number))):
            return
        with ExitStack() as stack:
            try:
                if (descriptor := self._open_plainly(stack)) is not None:
                    os.pread(descriptor, size, offset)
            except OSError as error:
                raise OSError(error.errno, error.strerror, self.identity.path) from None

    def _open_plainly(self, stack: ExitStack) -> int | None:
        try:
            descriptor = os.open(self.identity.path, os.O_RDONLY | os.O_NONBLOCK)  # a FIFO would wait
        except OSError:  # deleted, no longer ours to read, or there are too many open files
            return None
        stack.callback(os.close, descriptor)
        status = os.fstat(descriptor)
        return descriptor if status.st_ino == self.identity.inode or self.identity.is_same(status) else None
