"""`GroupBy`: the public face of a view's groups."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from mmapmatrix._base import listed
from mmapmatrix._saving import pickled_state, saved_fields
from mmapmatrix._view.view import View

if TYPE_CHECKING:
    from mmapmatrix._view.group_totals import Statistic

Column = str | int
Columns = Column | Iterable[Column] | slice | None

_ADVICE = {
    "size": "count() gives the rows of each group",
    "var": "square std()",
    "transform": "join a result back, as in m.join(m.groupby(keys).mean('x').rename('mean_x'), on=keys)",
}
_OTHERWISE = (
    "it has count, sum, mean, std, min and max, and DuckDB or polars compute others from the matrix as a stream"
)


class GroupBy:
    """What `Matrix.groupby` gives. Each statistic is one scan, and leaves missing values out.

    It is pandas' Series for one column, and otherwise its DataFrame, with a row for each group, sorted by key.
    `groups["price"].mean()` is `groups.mean("price")`.

    >>> mm.open("homes.npy").groupby("city")["price"].mean().to_dict()
    {'Lima': 275.0, 'Oslo': 460.0}
    """

    def __init__(self, view: View, keys: list[str], columns: Columns = None) -> None:
        self._view, self._keys, self._columns = view, keys, columns

    def count(self, columns: Columns = None, *, weights: Column | None = None) -> Any:
        """The rows of each group, as a Series that is named "count".

        Args:
            columns: Count the values of these that are not missing, in place of the rows.
            weights: A column that says how often each row counts.

        >>> mm.open("homes.npy").groupby("city").count().to_dict()
        {'Lima': 2, 'Oslo': 2}
        """
        return self._compute("count", columns, weights)

    def sum(self, columns: Columns = None, *, weights: Column | None = None) -> Any:
        """Each group's sum, in float64. That of integers without weights is exact, or else an OverflowError.

        Args:
            columns: One or several, which may be side columns. By default the array's other numbers.
            weights: A column that says how often each row counts.

        >>> mm.open("homes.npy").groupby("city").sum().loc["Oslo"].to_dict()
        {'rooms': 6.0, 'area': 160.0, 'price': 920.0}
        """
        return self._compute("sum", columns, weights)

    def mean(self, columns: Columns = None, *, weights: Column | None = None) -> Any:
        """Each group's mean, in float64.

        Args:
            columns: One or several, which may be side columns. By default the array's other numbers.
            weights: A column that says how often each row counts.

        >>> mm.open("homes.npy").groupby("city").mean("price", weights="rooms").round().to_dict()
        {'Lima': 338.0, 'Oslo': 513.0}
        """
        return self._compute("mean", columns, weights)

    def std(self, columns: Columns = None, *, weights: Column | None = None) -> Any:
        """Each group's standard deviation, in float64 and with ddof 1.

        Args:
            columns: One or several, which may be side columns. By default the array's other numbers.
            weights: A column that says how often each row counts. The divisor is their sum less 1.

        >>> mm.open("homes.npy").groupby("city").std("price").round().to_dict()
        {'Lima': 177.0, 'Oslo': 226.0}
        """
        return self._compute("std", columns, weights)

    def min(self, columns: Columns = None, *, weights: Column | None = None) -> Any:
        """Each group's lowest value.

        Args:
            columns: One or several, which may be side columns. By default the array's other numbers.
            weights: A column whose zeros leave their rows out.

        >>> mm.open("homes.npy").groupby("city").min("area").to_dict()
        {'Lima': 30.0, 'Oslo': 50.0}
        """
        return self._compute("min", columns, weights)

    def max(self, columns: Columns = None, *, weights: Column | None = None) -> Any:
        """Each group's highest value.

        Args:
            columns: One or several, which may be side columns. By default the array's other numbers.
            weights: A column whose zeros leave their rows out.

        >>> mm.open("homes.npy").groupby("city").max(["rooms", "area"]).to_numpy().tolist()
        [[3.0, 80.0], [4.0, 110.0]]
        """
        return self._compute("max", columns, weights)

    def __getitem__(self, columns: Columns) -> GroupBy:
        return GroupBy(self._view, self._keys, columns)

    def __iter__(self) -> Any:
        raise TypeError("groups cannot be gone through; m.filter({key: value}) gives the rows of one")

    def __repr__(self) -> str:
        return f"<{len(self._view):,} rows grouped by {listed(self._keys)}; call count, sum, mean, std, min or max>"

    if not TYPE_CHECKING:  # so that a type checker still reports a wrong name

        def __getattr__(self, name: str) -> Any:
            raise AttributeError(f"'GroupBy' object has no attribute {name!r}; {_ADVICE.get(name, _OTHERWISE)}")

    def __getstate__(self) -> dict[str, Any]:
        return pickled_state(view=self._view, keys=self._keys, columns=self._columns)

    def __setstate__(self, state: dict[str, Any]) -> None:
        GroupBy.__init__(self, **saved_fields(state))

    def _compute(self, statistic: Statistic, columns: Columns, weights: Column | None) -> Any:
        from mmapmatrix._view.groupby import grouped

        if columns is not None and self._columns is not None:
            raise TypeError(f"name the columns in the brackets or in {statistic}(...), not in both")
        return grouped(self._view, self._keys, statistic, self._columns if columns is None else columns, weights)
