"""What to make of the rows."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Transform = Callable[[NDArray[Any]], ArrayLike]


@dataclass(frozen=True)
class Job:
    """`convert`'s arguments about the output, checked."""

    out: str
    dtype: np.dtype[Any]
    is_default_dtype: bool
    overwrite: bool
    compression: str | None
    threads: int
    progress: bool | None
    transform: Transform | None
    columns: tuple[str, ...] | None
