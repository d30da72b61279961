"""What the sources share that are Python objects, and not files."""

from typing import Any

from mmapmatrix._convert.sources.typed import TypedSource


class ObjectSource(TypedSource):
    def provenance(self) -> dict[str, Any]:
        return {**super().provenance(), "sources": [{"path": self.offer.where}]}

    def recipe(self) -> None:
        """There is no telling whether an object is the same as before."""

    def bytes_of(self, rows: int) -> int:
        """For the progress bar, which counts the bytes of the output here."""
        wanted = self.request.options.nrows
        return min(rows, rows if wanted is None else wanted) * len(self.plan.columns) * self.dtype.itemsize


def name_of(table: object) -> str:
    """For messages and records, such as <pandas.DataFrame>. A `repr` would hold data."""
    kind = type(table)
    return f"<{kind.__module__.partition('.')[0].lstrip('_')}.{kind.__name__}>"
