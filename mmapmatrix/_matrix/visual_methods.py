"""The methods of `Matrix` that draw it."""

from abc import abstractmethod
from typing import TYPE_CHECKING, Any, Literal

from mmapmatrix._matrix.view import View

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class VisualMethods:
    """They need the `notebook` extra."""

    @property
    @abstractmethod
    def _view(self) -> View: ...

    def plot(self, kind: Literal["overview", "hist", "corr"] = "overview") -> "Figure":
        """A matplotlib figure, from sampled rows.

        Args:
            kind: A heat map of the whole matrix, a histogram of each column, or their correlations.

        >>> mm.open("homes.npy").plot("hist").savefig("homes.png")
        """
        from mmapmatrix._matrix.preview import Preview  # late, like that below, for a quick start

        return Preview(self._view).plot(kind)

    def browse(self) -> Any:
        """A grid in a notebook that scrolls through every row and column, and reads only what it shows.

        It is a Jupyter widget. Where that cannot run, it is the summary, with the reason.

        >>> print(repr(mm.open("homes.npy").browse()).splitlines()[0])
        The browser runs only in a notebook with a kernel, so here is the summary.
        """
        from mmapmatrix._matrix.browsing import browse

        return browse(self._view)
