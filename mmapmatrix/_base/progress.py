"""Progress bars: on a terminal and in Jupyter, never in a pipe."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from mmapmatrix._base.checks import boolean
from mmapmatrix._base.wording import printable


@contextmanager
def progress_bar(
    show: bool | None, description: str, total: int | None, unit: str = "B", initial: int = 0
) -> Iterator[Callable[[int], object]]:
    """Give a function that takes the amount done so far. `show=None` decides by where we run."""
    if not (_is_watched() if show is None else boolean(show, "progress")):
        yield lambda done: None
        return
    # Not `tqdm.auto`: its bars in Jupyter are widgets, which a saved notebook shows as errors.
    from tqdm import tqdm

    with tqdm(
        desc=printable(description), total=total, initial=initial, unit=unit, unit_scale=True, leave=False
    ) as bar:
        yield lambda done: bar.update(done - bar.n)


def _is_watched() -> bool:
    ipython = sys.modules.get("IPython")
    in_jupyter = ipython is not None and hasattr(ipython.get_ipython(), "kernel")
    return in_jupyter or (sys.stderr is not None and sys.stderr.isatty())
