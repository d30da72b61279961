"""What a source of rows provides to the pipeline, and what it is asked for."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from mmapmatrix._base import DType, machine
from mmapmatrix._io.files import FileIdentity
from mmapmatrix._io.names import source_name
from mmapmatrix._io.paths import identify
from mmapmatrix._table.categories import CategoryCoder
from mmapmatrix._table.options import ConvertOptions, ReadOptions
from mmapmatrix._table.pieces import Piece, SerialPieces
from mmapmatrix._table.plan import Plan
from mmapmatrix._table.roles import FLOAT64, Rules
from mmapmatrix._table.schema import Schema
from mmapmatrix._table.survey import Basis, Survey
from mmapmatrix._text.reading import FileSection, Reached
from mmapmatrix._view.view import View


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
    """The files, resolved. Messages name them by their `source_name`."""
    job: Job
    options: ReadOptions
    like: Schema | None = None
    view: View | None = None
    """The matrix, where one was given in place of paths."""
    table: Any = None
    """The array, DataFrame or Arrow stream, where one was given in place of paths."""
    never_narrows: bool = False
    """Whether the output is for other programs and is never mapped, so that float32 would be no gain."""
    basis: Basis | None = None
    """What the plan rests on, where that is no longer the source's to guess: in a second pass, and on a cluster."""
    decided: Any = None
    """For a cluster's part: the `decided` of the whole source, so that all parts get the same columns."""
    first_row: int = 0
    """For a cluster's part: where messages start to count its rows."""
    section: FileSection | None = None
    """For a cluster's part: its share of a file of text."""
    scratch: str | None = None
    """On a cluster: a folder that all workers see, until the run ends."""


class CannotResume(Exception):
    """The reason why a conversion has to start afresh."""


class Source(ABC):
    """What `convert` reads. A subclass needs `pieces` and `provenance`; the rest serves resuming and clusters."""

    survey: Survey
    coder: CategoryCoder
    decided: Any
    """What the source decided from its first file, before any guess."""
    total: int | None = None
    """The source's size in bytes, for the progress bar."""
    rows: int | None = None
    """The row count, where that is known before the rows are read."""

    def __init__(self, request: Request) -> None:
        self.request = request

    @property
    def plan(self) -> Plan:
        return self.survey.plan

    @property
    def dtype(self) -> DType:
        return self.survey.dtype

    def rules(self, is_wide: bool) -> Rules:
        """What the call says about the columns. `is_wide` makes float64 the default."""
        request, like = self.request, self.request.like
        is_wide = is_wide or request.never_narrows or (like is not None and like.dtype == FLOAT64)
        return Rules.of(request.options, request.job.dtype, is_wide, request.job.transpose)

    def for_a_part(self, **changes: Any) -> Request:
        return replace(self.request, decided=self.decided, basis=self.survey.basis, **changes)

    @abstractmethod
    def pieces(self) -> Iterator[Piece | SerialPieces[Piece]]:
        """The source's pieces in order. Every run must cut them in the same places."""

    @abstractmethod
    def provenance(self, plan: Plan) -> dict[str, Any]:
        """Where the rows came from, and what was decided and skipped, as JSON-able data, for the final `plan`."""

    def recipe(self) -> dict[str, Any] | None:
        """All that decides the rows, apart from the files' contents, as JSON-able data.

        None if the source cannot resume.
        """
        return None

    def resume(self, bookmark: dict[str, Any]) -> None:
        """Make `pieces` start after a batch's bookmark. Raises CannotResume, and then nothing has changed."""
        raise CannotResume("this source cannot be resumed")

    def parts(self, workers: int) -> list[Request]:
        """The tasks of a cluster: by default, one for each file."""
        if self.request.options.nrows is not None and len(self.request.paths) > 1:
            raise ValueError("nrows counts through the files in turn, which a cluster cannot; leave out client")
        return [self.for_a_part(paths=[path]) for path in self.request.paths]

    def reached(self) -> Reached | None:
        """What joins a cluster's part of a text file to its neighbours. It is asked for after the last piece."""
        return None

    def close(self) -> None:  # noqa: B027
        """Let go of the files."""

    def _listed_sources(self) -> dict[str, Any]:
        """A recipe's entry for the files: where their names lead, and not how they were typed."""
        return {"the list of sources": [source_name(str(path)) for path in self.request.paths]}

    def _require_same_files(self, identities: Iterable[Any]) -> None:
        """Raise CannotResume unless the first few files still have these identities, from a bookmark."""
        for path, identity in zip(self.request.paths, identities, strict=False):
            if identify(path) != FileIdentity(*identity):
                raise CannotResume(f"{source_name(path)} has changed")
