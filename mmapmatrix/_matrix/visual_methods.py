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

    def plot(
        self,
        kind: Literal["overview", "hist", "corr", "line", "scatter"] = "overview",
        *,
        x: Any = None,
        y: Any = None,
        bins: int | tuple[int, int] | None = None,
        range: Any = None,
        ax: Any = None,
    ) -> "Figure":
        """A matplotlib figure, whose title says which rows are in it.

        Args:
            kind: "line" has the lowest and highest value of each pixel column, "scatter" the density of the
                points, and "hist" a histogram of each column; these read every row. "overview" is a heat map
                of the matrix and "corr" the columns' correlations; these read a sample.
            x: A column, or the name of the labels. By default the rows' numbers. For "hist", one or more columns.
            y: A column, or for "line" several.
            bins: How many pixel columns, bars or squares; for "scatter" also a pair, across and up.
            range: `(low, high)` of x, or a pair of those for x and y. Both ends count, and None leaves one open.
            ax: The Axes to draw into, or one for each line or histogram.

        >>> m = mm.open("homes.npy")
        >>> m.plot("hist").savefig("homes.png")
        >>> m.plot("scatter", x="area", y="price", range=(40, 100)).axes[0].get_title("left")
        '2 of 4 rows; the rest are missing or out of range'
        """
        from mmapmatrix._matrix.plotting import plot  # late, like that below, for a quick start

        return plot(self._view, kind, ax, x=x, y=y, bins=bins, range=range)

    def browse(self) -> Any:
        """A grid in a notebook that scrolls through every row and column, and reads only what it shows.

        It is a Jupyter widget. Where that cannot run, it is the summary, with the reason.

        >>> print(repr(mm.open("homes.npy").browse()).splitlines()[0])
        The browser runs only in a notebook with a kernel, so here is the summary.
        """
        from mmapmatrix._matrix.browsing import browse

        return browse(self._view)
