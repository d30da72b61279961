"""Writing a matrix: its rows, and the statistics and checksums that come from the same pass."""

import errno
import os
from array import array
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from types import TracebackType
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from mmapmatrix._messages import quoted
from mmapmatrix._stats import Moments
from mmapmatrix._store.labels import Labels
from mmapmatrix._store.metadata import Metadata, checksum
from mmapmatrix._store.output import OutputFile
from mmapmatrix._store.publish import Workspace
from mmapmatrix._store.sinks import Hdf5Sink, NpySink
from mmapmatrix._store.spool import LabelSpool
from mmapmatrix.errors import MatrixError

NPY_SUFFIX = ".npy"
HDF5_SUFFIXES = (".h5", ".hdf5")
CHECKPOINT = "checkpoint"
"""A workspace that has this file outlives an error."""
MAX_COLUMNS = 2_000_000
_MAX_NAME_LENGTH = 1024


@dataclass(frozen=True)
class Block:
    """Rows ready to write. `of` does the costly part, and can run on any thread."""

    values: NDArray[Any]
    moments: Moments
    checksum: int
    labels: Labels | None
    """ArrayLabels or TextLabels, in every block of a matrix or in none."""

    @classmethod
    def of(cls, values: NDArray[Any], labels: Labels | None = None) -> "Block":
        values = np.ascontiguousarray(values)
        return cls(values, Moments.of(values), checksum(values), labels)


@dataclass(frozen=True)
class WriterState:
    """How far a .npy has come. It holds once the writer's `files` have been synced."""

    rows: int
    moments: NDArray[np.float64]
    checksums: NDArray[np.uint64]
    label_dtype: str | None
    label_lengths: dict[str, int]
    file_sizes: dict[str, int]


class MatrixWriter:
    """Takes blocks in order. Nothing appears at `out` before `finish`; leaving without it cleans up."""

    def __init__(
        self, out: str, dtype: DTypeLike, overwrite: bool, compression: str | None = None, threads: int = 1
    ) -> None:
        self.dtype = storable_dtype(dtype)
        self.rows = 0
        self._out = out
        self.is_hdf5 = _is_hdf5_output(out, compression)
        self._compression = compression
        self._threads = threads
        self._is_published = False
        self._sink: NpySink | Hdf5Sink | None = None
        self._moments = Moments.empty(0)
        self._checksums = array("Q")
        self.workspace = Workspace(out, overwrite)
        self.labels = LabelSpool(self.workspace)

    @property
    def width(self) -> int | None:
        """The first block decides it."""
        return self._moments.table.shape[1] if self._sink else None

    def write(self, block: Block) -> None:
        """The block's arrays may be used again as soon as this returns."""
        rows, width = block.values.shape
        assert block.values.dtype == self.dtype
        sink = self._sink_for(width)
        if block.labels is not None:
            self.labels.append(block.labels)
        if rows:
            sink.append(block.values)
            self.rows += rows
            self._moments.merge(block.moments)
            self._checksums.extend((self.rows, block.checksum))

    def finish(self, metadata: Metadata) -> None:
        """Publish the matrix. Its labels, moments and checksums are those of the blocks."""
        assert metadata.columns is not None
        shape = (self.rows, len(metadata.columns))
        sink = self._sink_for(shape[1])
        checksums = np.frombuffer(self._checksums, np.uint64).reshape(-1, 2)
        sink.finish(shape, replace(metadata, moments=self._moments, checksums=checksums), self.labels)
        self._close_files()
        self.workspace.publish()
        self._is_published = True

    @property
    def files(self) -> list[OutputFile]:
        assert isinstance(self._sink, NpySink)
        return [self._sink.file, *(spooled.file for spooled in self.labels.arrays.values())]

    def state(self) -> WriterState:
        return WriterState(
            self.rows,
            self._moments.table.copy(),
            np.array(self._checksums, np.uint64),
            None if self.labels.dtype is None else self.labels.dtype.str,
            {name: len(spooled) for name, spooled in self.labels.arrays.items()},
            {os.path.basename(file.path): file.size for file in self.files},
        )

    def restore(self, state: WriterState) -> None:
        """Go on from the files of an earlier run, which are at least as long as `state` says."""
        self.rows = state.rows
        self._moments = Moments(state.rows, state.moments)
        self._checksums = array("Q", state.checksums.tobytes())
        self._sink = NpySink(self.workspace, self.dtype, state.moments.shape[1], state.rows)
        if state.label_dtype:
            self.labels.start(np.dtype(state.label_dtype), state.label_lengths)

    def __enter__(self) -> "MatrixWriter":
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        is_kept = (
            error is not None and not self._is_published and os.path.exists(self.workspace.path(CHECKPOINT))
        )
        try:
            self._close_files()
        finally:
            if is_kept:
                self.workspace.release()
            else:
                self.workspace.discard()
        reported = no_room_error(error, self._out) or error
        if reported and is_kept:
            _add_to_message(
                reported,
                f"The work so far is kept in {self.workspace.folder}: while the source stays as it is, "
                "the same conversion goes on from there, and deleting the folder frees the space.",
            )
        if reported and reported is not error:
            raise reported from error

    def _sink_for(self, width: int) -> NpySink | Hdf5Sink:
        if self._sink is None:
            if not 1 <= width <= MAX_COLUMNS:
                raise ValueError(f"a matrix has 1 to {MAX_COLUMNS:,} columns, not {width:,}")
            self.workspace.clear()
            self._moments = Moments.empty(width)
            self._sink = (
                Hdf5Sink(self.workspace, self.dtype, width, self._compression, self._threads)
                if self.is_hdf5
                else NpySink(self.workspace, self.dtype, width)
            )
        if width != self.width:
            raise ValueError(f"rows of {width:,} columns cannot follow rows of {self.width:,}")
        return self._sink

    def _close_files(self) -> None:
        self.labels.close()
        if self._sink:
            self._sink.close()


def no_room_error(error: BaseException | None, out: str) -> OSError | None:
    """A clearer error, if `error` is about a full disk."""
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return OSError(
            error.errno, f"there is no room to write {out} ({os.strerror(error.errno)}); make some"
        )
    return None


def _add_to_message(error: BaseException, sentence: str) -> None:
    if isinstance(error, OSError) and error.strerror:
        error.strerror = f"{error.strerror}. {sentence}"
    elif isinstance(error, MatrixError | OSError) and len(error.args) == 1:
        error.args = (f"{error}. {sentence}",)
    else:
        error.add_note(sentence)


def storable_dtype(dtype: DTypeLike) -> np.dtype[Any]:
    """`dtype` as a NumPy dtype, if a matrix can be written in it."""
    try:
        resolved = None if dtype is None else np.dtype(dtype)
    except TypeError:
        resolved = None
    if resolved is None or resolved.kind not in "fiu" or resolved.itemsize > 8 or not resolved.isnative:
        raise ValueError(
            f"dtype is float16, float32, float64, or int or uint of 8, 16, 32 or 64 bits, not {dtype!r}"
        )
    return np.dtype(resolved.str)


def storable_names(columns: Sequence[str]) -> tuple[str, ...]:
    """`columns` as a tuple, if they can be a matrix's column names."""
    if isinstance(columns, str) or not all(issubclass(kind, str) for kind in set(map(type, columns))):
        raise TypeError("columns is a list of names, each a string")
    names = tuple(map(str, columns))
    if len(set(names)) < len(names):
        raise ValueError(f"the column name {quoted(Counter(names).most_common(1)[0][0])} is given twice")
    if "\0" in "".join(names) or max(map(len, names), default=0) > _MAX_NAME_LENGTH:
        unfit = next(name for name in names if "\0" in name or len(name) > _MAX_NAME_LENGTH)
        raise ValueError(f"the column name {quoted(unfit)} has a NUL or over {_MAX_NAME_LENGTH:,} characters")
    return names


def _is_hdf5_output(out: str, compression: str | None) -> bool:
    suffix = os.path.splitext(out)[1].lower()
    if suffix != NPY_SUFFIX and suffix not in HDF5_SUFFIXES:
        raise ValueError(
            f"the output's name picks its format, so it ends in .npy, .h5 or .hdf5: {out} does not"
        )
    if os.path.isdir(out):
        raise IsADirectoryError(f"cannot write {out}: it is a folder")
    if compression not in (None, "gzip"):
        raise ValueError(f"compression is 'gzip' or None, not {compression!r}")
    if compression and suffix == NPY_SUFFIX:
        raise ValueError("a .npy file cannot be compressed; write .h5 instead")
    return suffix != NPY_SUFFIX
