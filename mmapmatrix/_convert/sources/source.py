"""What a source of rows provides to the pipeline, and what it is asked for."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mmapmatrix._base import machine
from mmapmatrix._io.files import FileIdentity
from mmapmatrix._io.names import source_name
from mmapmatrix._io.paths import identify
from mmapmatrix._table.categories import CategoryCoder
from mmapmatrix._table.options import ConvertOptions, ReadOptions
from mmapmatrix._table.pieces import Piece, SerialPieces
from mmapmatrix._table.plan import Plan
from mmapmatrix._table.schema import Schema
from mmapmatrix._text.reading import FileSection, Reached
from mmapmatrix._view.view import View

DEFAULT_DTYPE = np.dtype("float32")


@dataclass(frozen=True)
class Job(ConvertOptions):
    """The checked options, less `like` and `client`, which do not travel to a cluster's workers."""

    out: str = ""

    @property
    def thread_count(self) -> int:
        return self.threads or machine.usable_cores()


@dataclass(frozen=True)
class Request:
    """All that it takes to open a source, in any process."""

    reader: str
    """The module of `sources/` that reads it."""
    paths: list[str]
    """Resolved, so messages take their `source_name`."""
    job: Job
    options: ReadOptions
    like: Schema | None = None
    view: View | None = None
    """Where a matrix was given in place of paths."""
    table: Any = None
    """Where an array, a DataFrame or an Arrow stream was given in place of paths."""
    prefers_own_dtype: bool = False
    decided: Any = None
    """For a cluster's part: the `decided` of the whole source, so that all parts get the same columns."""
    first_row: int = 0
    """For a cluster's part: where messages start to count its rows."""
    section: FileSection | None = None
    """For a cluster's part: its share of a file of text."""
    scratch: str | None = None
    """On a cluster: a folder that all workers see, until the run ends."""


class CannotResume(Exception):
    """Says why a conversion has to start afresh."""


class Source(ABC):
    """A source needs `pieces` and `provenance`. The rest serves resuming and clusters, and has defaults."""

    plan: Plan
    coder: CategoryCoder
    decided: Any
    """What it decided from its first file."""
    total: int | None = None
    """Its bytes, for the progress bar."""
    rows: int | None = None
    """Where that is known before they are read."""

    def __init__(self, request: Request) -> None:
        self.request = request
        self.dtype = request.job.dtype or DEFAULT_DTYPE

    @abstractmethod
    def pieces(self) -> Iterator[Piece | SerialPieces[Piece]]:
        """In order. Every run cuts them in the same places."""

    @abstractmethod
    def provenance(self) -> dict[str, Any]:
        """JSON-able: where the rows came from, and what was decided and skipped. It is asked for at the end."""

    def recipe(self) -> dict[str, Any] | None:
        """JSON-able: all that decides the rows, apart from the files' contents. None if it cannot resume."""
        return None

    def resume(self, bookmark: dict[str, Any]) -> None:
        """Make `pieces` start after a batch's bookmark. Raises CannotResume, and then nothing has changed."""
        raise CannotResume("this source cannot be resumed")

    def parts(self, workers: int) -> list[Request]:
        """The tasks of a cluster: by default, one for each file."""
        if self.request.options.nrows is not None and len(self.request.paths) > 1:
            raise ValueError("nrows counts through the files in turn, which a cluster cannot; leave out client")
        return [replace(self.request, paths=[path], decided=self.decided) for path in self.request.paths]

    def reached(self) -> Reached | None:
        """For text on a cluster, after the last piece: what joins this part to its neighbours."""
        return None

    def close(self) -> None:  # noqa: B027
        """Let go of the files."""

    def _listed_sources(self) -> dict[str, Any]:
        """For a recipe: where the names lead, and not how they were typed."""
        return {"the list of sources": [source_name(str(path)) for path in self.request.paths]}

    def _require_same_files(self, identities: Iterable[Any]) -> None:
        """`identities` are those of the first few files, from a bookmark."""
        for path, identity in zip(self.request.paths, identities, strict=False):
            if identify(path) != FileIdentity(*identity):
                raise CannotResume(f"{source_name(path)} has changed")
