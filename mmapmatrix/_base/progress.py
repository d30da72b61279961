"""Progress bars: on a terminal and in Jupyter, never in a pipe."""

import sys
import warnings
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
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Jupyter without ipywidgets gets the text bar, which is fine
        from tqdm.auto import tqdm

    with tqdm(
        desc=printable(description), total=total, initial=initial, unit=unit, unit_scale=True, leave=False
    ) as bar:
        yield lambda done: bar.update(done - bar.n)


def _is_watched() -> bool:
    ipython = sys.modules.get("IPython")
    in_jupyter = ipython is not None and hasattr(ipython.get_ipython(), "kernel")
    return in_jupyter or (sys.stderr is not None and sys.stderr.isatty())
