"""The methods of `Matrix` that tell exactly how its values are spread."""

from abc import abstractmethod
from typing import Any

from numpy.typing import ArrayLike

from mmapmatrix._matrix.view import View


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
