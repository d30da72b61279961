"""The categories that a view's rows use. The others would tell an export's reader about the rows that were left out."""

from collections.abc import Mapping
from contextlib import closing
from dataclasses import replace
from itertools import compress

import numpy as np

from mmapmatrix._base import Array, Mask
from mmapmatrix._table.categories import are_codes, codes_in_use, require_codes
from mmapmatrix._table.schema import Schema
from mmapmatrix._view.join_store import JoinStore
from mmapmatrix._view.reduce import scan, shown_if_long
from mmapmatrix._view.view import View


class UsedCategories:
    """A schema with only the categories that are in use, in their order, and the way from its old codes to those."""

    def __init__(self, schema: Schema, is_used: Mapping[str, Mask]) -> None:
        self.is_used = {name: mask for name, mask in is_used.items() if not mask.all()}
        """Which codes are in use, for each column that has others too."""
        kept = {name: tuple(compress(schema.categories[name], mask)) for name, mask in self.is_used.items()}
        self.schema = replace(schema, categories={**schema.categories, **kept})
        self._new_codes = {name: np.cumsum(mask) - 1 for name, mask in self.is_used.items()}

    @classmethod
    def of_values(cls, schema: Schema, values: Array) -> "UsedCategories":
        return cls(schema, _in_use(schema, values))

    @classmethod
    def of_view(cls, view: View) -> "UsedCategories":
        """All the categories of a view that lacks no rows. Any other is scanned, until each has been seen."""
        schema = view.schema
        if not schema.categorical or not lacks_rows(view):
            return cls(schema, {})
        coded = view.select(columns=schema.categorical)
        own = coded.schema
        is_used = {name: np.zeros(len(texts), bool) for name, texts in own.categories.items()}
        runs = scan(
            coded, lambda run: _in_use(own, run.read()), doing="finding categories", progress=shown_if_long(view)
        )
        with closing(runs):
            for found in runs:
                for name, mask in found.items():
                    is_used[name] |= mask
                if all(mask.all() for mask in is_used.values()):
                    break
        return cls(schema, is_used)

    def recoded(self, values: Array) -> Array:
        """Rows with the codes of `schema`. They are changed in place, if they are writeable."""
        if not self._new_codes:
            return values
        values = values if values.flags.writeable else values.copy()
        for at in self.schema.categorical:
            if (table := self._new_codes.get(name := self.schema.columns[at])) is not None:
                codes = values[:, at]
                require_codes(codes, name, len(table))
                is_present = codes == codes
                codes[is_present] = table[codes[is_present].astype(np.intp)]
        return values


def lacks_rows(view: View) -> bool:
    """Whether some rows of a view's files may be no part of it."""
    store = view.store
    if not view.has_all_rows or (isinstance(store, JoinStore) and store.matches is not None):
        return True
    inner = [View(part) for part in store.parts if part.wrapped and part is not store]
    return any(map(lacks_rows, [*inner, *(View(each, rows) for each, rows in store.wrapped)]))


def _in_use(schema: Schema, values: Array) -> dict[str, Mask]:
    """Which codes each categorical column has. A value that is no code is left for the reader of the rows to report."""
    found: dict[str, Mask] = {}
    for at in schema.categorical:
        name, codes = schema.columns[at], values[:, at]
        count = len(schema.categories[name])
        found[name] = codes_in_use(codes[are_codes(codes, count)], name, count)
    return found
