"""The methods of `Matrix` that tell exactly how its values are spread."""

from abc import abstractmethod
from typing import TYPE_CHECKING, Any

from numpy.typing import ArrayLike

from mmapmatrix._base.checks import boolean
from mmapmatrix._matrix.view import View

if TYPE_CHECKING:
    from pandas import Series

    from mmapmatrix._display.profile import Profile


class ProfileMethods:
    """Each reads every row, on every core and in bounded memory."""

    @property
    @abstractmethod
    def _view(self) -> View: ...

    def quantile(self, q: ArrayLike = 0.5) -> Any:
        """Each column's exact quantiles, as `numpy.nanquantile(m, q, axis=0)` gives them. It takes a few scans.

        Args:
            q: A share from 0 to 1, or a list of them, for which the result has a row each.

        >>> mm.open("homes.npy").quantile([0.25, 0.5]).tolist()
        [[1.75, 45.0, 0.0, 262.5], [2.5, 65.0, 0.5, 350.0]]
        """
        from mmapmatrix._matrix.scans.quantiles import column_quantiles  # late, for a quick start

        return column_quantiles(self._view, q)

    def value_counts(self, column: str | int, *, normalize: bool = False, dropna: bool = True) -> "Series":
        """How often each value of a column occurs, from the commonest, as in pandas. Categories go by their text.

        Args:
            column: Its name or position, or the name of the labels.
            normalize: Give shares in place of counts.
            dropna: False counts the missing values too.

        >>> mm.open("homes.npy").value_counts("city").to_dict()
        {'Oslo': 2, 'Lima': 2}
        """
        from mmapmatrix._matrix.scans.value_counts import value_counts

        return value_counts(self._view, column, boolean(normalize, "normalize"), boolean(dropna, "dropna"))

    def profile(self) -> "Profile":
        """An exact report on each column, with findings about what looks wrong. It takes a few scans.

        It shows as HTML in Jupyter and as text elsewhere. Its `to_pandas()` has a row for each column, and each
        of its `findings` has a `kind`, a `column` and a `message`.

        >>> profile = mm.open("homes.npy").filter({"city": "Lima"}).profile()
        >>> float(profile.to_pandas().loc["price", "50%"])
        275.0
        >>> print(profile.findings[0].message)
        'city' is 'Lima' in every row. To leave it out: `m.select(exclude=['city'])`
        """
        from mmapmatrix._matrix.scans.profiling.profile import profile_of

        return profile_of(self._view)
