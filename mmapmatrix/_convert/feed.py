"""What a source of rows provides to the pipeline."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from mmapmatrix._store.labels import Labels
from mmapmatrix._store.metadata import Metadata

Ready = TypeVar("Ready")
Prepare = Callable[[NDArray[Any], Labels | None], Ready]


class CannotResume(Exception):
    """Says why a conversion has to start afresh."""


class Feed(ABC):
    """Rows in order. `total` and `done` are in bytes of the source; a pipe has no total."""

    dtype: np.dtype[Any]
    """The output's."""
    total: int | None
    done: int = 0
    has_labels: bool
    has_labels_as_written = False
    """Whether its labels are text that may spell integers or timestamps."""

    @abstractmethod
    def metadata(self) -> Metadata:
        """The names; once the rows are through, the whole categories and the provenance too."""

    @abstractmethod
    def batches(self, prepare: Prepare[Ready], threads: int) -> Generator[Ready, None, None]:
        """`prepare` of each batch, which runs on many threads. A batch is valid until the next is asked for."""

    def recipe(self) -> dict[str, Any] | None:
        """JSON-able: all that decides the rows, but for the sources' contents. None if it cannot resume."""
        return None

    def position(self) -> dict[str, Any] | None:
        """JSON-able: where the next batch starts. None where that is no place to come back to."""
        return None

    def resume(self, position: dict[str, Any]) -> None:
        """Go to `position` before the first batch. Raises CannotResume, and then nothing has changed."""
        raise CannotResume("this source cannot be resumed")

    def close(self) -> None:  # noqa: B027
        """Let go of the sources."""
