"""What every writer provides. Callers ask for its capabilities, and never for its class.

A new format is a `Writer` with four methods: `prepare`, `add`, `_complete` and `_close_files`. The other members have
defaults. They are for a format that can resume, or that threads can write side by side.
"""

import errno
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import replace
from types import TracebackType
from typing import Any, ClassVar, Self

from numpy.typing import DTypeLike

from mmapmatrix._base import Array, DType
from mmapmatrix._io.names import without_folders
from mmapmatrix._io.output import OutputFile
from mmapmatrix._io.publishing import Workspace
from mmapmatrix._store.metadata import RANKS, Metadata, has_metadata
from mmapmatrix._store.opening import open_parts
from mmapmatrix._store.store import Store
from mmapmatrix._table.casting import storable_dtype
from mmapmatrix._table.side_columns import Sides
from mmapmatrix.errors import MatrixError

CHECKPOINT = "checkpoint"
"""The name of a checkpoint's file. A workspace that has one outlives an error."""


class Sink(ABC):
    """Takes a conversion's rows: `start`, then `write(prepare(...))` for each batch in order, then `finish`.

    A caller with many threads takes the steps of `write` itself, so that each thread writes its own rows.
    """

    resume_obstacle: ClassVar[str | None]
    """Why the sink cannot go on after a stop. One that can has None, and `state`, `restore` and `files`."""
    writes_header_first: ClassVar[bool] = False
    """Whether the names and the side columns must be known before the first row."""

    def __init__(self, workspace: Workspace, dtype: DType) -> None:
        self.workspace, self.dtype, self.rows = workspace, dtype, 0
        self.source_bytes = 0
        """The source's size, where a caller knows it, as a hint of whether the file will be large."""

    def start(self, describe: Callable[[], Metadata]) -> None:  # noqa: B027
        """Get ready for the first batch. `describe` gives the schema, with the categories so far."""

    @abstractmethod
    def prepare(self, values: Array, sides: Sides) -> Any:
        """Do the costly part of writing a batch. This can run on any thread."""

    def place(self, prepared: Any) -> Callable[[], Any]:
        """Set room aside for a batch. It is called in order, on any thread, and may be some batches ahead of `add`.

        The function that it gives fills that room, on any thread, and gives what `add` takes.
        """
        return lambda: prepared

    @abstractmethod
    def add(self, prepared: Any) -> None:
        """Count a batch as written. It is called in order. Its arrays may be used again as soon as this returns."""

    def write(self, prepared: Any) -> None:
        self.add(self.place(prepared)())

    def state(self) -> dict[str, Any] | None:
        """How far the sink has come, as arrays and JSON-able data. That holds once its `files` are synced."""
        return None

    def restore(self, state: Mapping[str, Any]) -> None:
        """Go on from the files of an earlier run, which are at least as long as they were at `state`."""
        raise NotImplementedError

    @property
    def files(self) -> dict[OutputFile, int]:
        """The sink's files, each with the bytes that the batches up to the last `add` take in it."""
        return {}

    @abstractmethod
    def finish(self, metadata: Metadata) -> None:
        """Publish the file. Side columns, statistics and checksums come from the batches, not from `metadata`."""

    @abstractmethod
    def peak_bytes(self) -> int:
        """What the rows so far will take on the disk, at the most."""


class Writer(Sink):
    """A sink that makes a file.

    Use it as a context: nothing appears at `out` before `finish`, and leaving cleans up.
    """

    suffixes: ClassVar[tuple[str, ...]]
    compression_obstacle: ClassVar[str | None] = None
    """Why the format takes no compression, if it takes none."""
    has_meta_file: ClassVar[bool] = False
    """Whether there is a .meta, which `_complete` then writes at the workspace's `new_meta_path`."""
    has_room_for_every_digit: ClassVar[bool] = False
    """Whether the file is for other programs and is never mapped, so that a narrow dtype would be no gain."""

    def __init__(
        self, out: str, dtype: DTypeLike, overwrite: bool, compression: str | None = None, threads: int = 1
    ) -> None:
        storable = storable_dtype(dtype)
        if os.path.isdir(out):
            raise IsADirectoryError(f"cannot write {out}: it is a folder")
        if compression and self.compression_obstacle:
            raise ValueError(self.compression_obstacle)
        require_compression(compression)
        self._compression, self._threads = compression, threads
        self._is_published = False
        super().__init__(Workspace(out, overwrite, has_metadata if self.has_meta_file else None), storable)
        self._begin()

    def restart(self) -> None:
        """Forget all rows, for a second pass over the source."""
        self._close_files()
        self.rows = 0
        self._begin()

    def _begin(self) -> None:
        """Set up whatever the writer has before its first batch."""

    def _as_stored(self, metadata: Metadata) -> Metadata:
        index_name, provenance = metadata.index_name if None in metadata.sides else None, dict(metadata.provenance)
        if "sources" in provenance:
            provenance["sources"] = [{**each, "path": without_folders(each["path"])} for each in provenance["sources"]]
        ranks = {name: it for name, it in provenance.pop(RANKS, {}).items() if name in metadata.categories}
        return replace(metadata, index_name=index_name, provenance=provenance, ranks=ranks)

    @property
    def _out(self) -> str:
        return self.workspace.name

    def finish(self, metadata: Metadata) -> None:
        self._complete(self._as_stored(metadata))
        self._close_files()
        self.workspace.publish()
        self._is_published = True

    def open_result(self) -> Store:
        return open_parts([self.workspace.out])

    def peak_bytes(self) -> int:
        return os.path.getsize(self.workspace.data) if self.rows else 0

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        is_kept = error is not None and not self._is_published and os.path.exists(self.workspace.path(CHECKPOINT))
        try:
            self._close_files()
        finally:
            if is_kept:
                self.workspace.release()
            else:
                self.workspace.discard()
        reported = _no_room_error(error, self._out) or error
        if reported and is_kept:
            _add_to_message(
                reported,
                f"The work so far is kept in {self.workspace.folder}: while the source stays as it is, "
                "the same conversion goes on from there, and deleting the folder frees the space.",
            )
        if reported and reported is not error:
            raise reported from error

    @abstractmethod
    def _complete(self, metadata: Metadata) -> None:
        """Write all that is left, and sync it."""

    @abstractmethod
    def _close_files(self) -> None:
        """Close the files, finished or not. It must be safe to call this twice."""


def require_compression(compression: str | None) -> None:
    if compression not in (None, "gzip"):
        raise ValueError(f"compression is 'gzip' or None, not {compression!r}")


def _no_room_error(error: BaseException | None, out: str) -> OSError | None:
    """A clearer error, if `error` is about a full disk."""
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return OSError(error.errno, f"there is no room to write {out} ({os.strerror(error.errno)}); make some")
    return None


def _add_to_message(error: BaseException, sentence: str) -> None:
    if isinstance(error, OSError) and error.strerror:
        error.strerror = f"{error.strerror}. {sentence}"
    elif isinstance(error, MatrixError | OSError) and len(error.args) == 1:
        error.args = (f"{error}. {sentence}",)
    else:
        error.add_note(sentence)
