"""One of several files, with the category codes that they have together."""

from collections.abc import Mapping, Sequence

import numpy as np

from mmapmatrix._base import Array, Indices, quoted
from mmapmatrix._native.kernels import RowTable
from mmapmatrix._store.contract import Store
from mmapmatrix._store.metadata import Metadata
from mmapmatrix._store.row_tables import Ranges
from mmapmatrix._table.categories import are_codes, codes_by_text, has_same_codes, recode
from mmapmatrix._table.schema import positions_by_name
from mmapmatrix.errors import FormatError


def with_codes_of(parts: Sequence[Store], categories: Mapping[str, tuple[str, ...]]) -> list[Store]:
    """Each part as it is where its codes mean the same in `categories`, which has all their texts."""
    codes: dict[str, dict[str, int]] = {}
    results: list[Store] = []
    for part in parts:
        tables = {}
        for name, own in part.metadata.categories.items() if part.shape[0] else ():
            if not has_same_codes(own, categories[name]):
                codes[name] = codes.get(name) or codes_by_text(categories[name])
                tables[name] = recode(own, codes[name]).astype(part.dtype)
        results.append(RecodedStore(part, categories, tables) if tables else part)
    return results


class RecodedStore(Store):
    """`tables` has, by column, the new code for each stored one. It lives only inside a ConcatStore."""

    def __init__(
        self, part: Store, categories: Mapping[str, tuple[str, ...]], tables: Mapping[str, Array]
    ) -> None:
        self._part, self._tables = part, tables
        places = positions_by_name(part.metadata.columns or ())
        self._places = {name: places[name] for name in tables}
        self.shape, self.dtype, self.files, self.format = part.shape, part.dtype, part.files, part.format
        self.metadata = Metadata(part.metadata.columns, categories=categories)

    def read(self, start: int, stop: int) -> Array:
        rows = self._part.read(start, stop)
        return self._recoded(rows if rows.flags.writeable else rows.copy())

    def take(self, rows: Indices) -> Array:
        return self._recoded(self._part.take(rows))

    def read_cost(self, rows: Indices, columns: Indices) -> int:
        return self._part.read_cost(rows, np.arange(self.shape[1]))

    @property
    def chunks(self) -> Ranges:
        return self._part.chunks

    def hold(self, ranges: Ranges) -> RowTable:
        """Mapped pages are asked for all at once, and let go again, since the table has a copy of their rows."""
        if (mapped := self._part.mapped_rows) is None:
            return super().hold(ranges)
        mapped.request(ranges)
        table = super().hold(ranges)
        mapped.release(ranges)
        return table

    def _recoded(self, rows: Array) -> Array:
        for name, table in self._tables.items():
            codes = rows[:, self._places[name]]
            for stray in codes[~are_codes(codes, len(table))][:1]:
                raise FormatError(
                    f"{self.files[0].path} is damaged: {stray} in {quoted(name)} is not the code of a category"
                )
            is_present = codes == codes
            codes[is_present] = table[codes[is_present].astype(np.intp)]
        return rows
