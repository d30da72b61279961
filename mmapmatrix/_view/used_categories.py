"""The categories that a view's rows use. The others would tell an export's reader about the rows that were left out."""

import re
from collections.abc import Mapping, Sequence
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
        return cls(schema, codes_used_by(view, list(schema.categories)) if lacks_rows(view) else {})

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


def codes_used_by(view: View, names: list[str]) -> dict[str, Mask]:
    """Which codes each of these categorical columns has. It is no reduction, as the first run mostly ends it."""
    is_used = {name: np.zeros(len(view.categories[name]), bool) for name in names}
    if not names:
        return is_used
    coded = view.select(columns=names)
    schema = coded.schema
    runs = scan(
        coded, lambda run: _in_use(schema, run.read()), doing="finding categories", progress=shown_if_long(view)
    )
    with closing(runs):
        for found in runs:
            for name, mask in found.items():
                is_used[name] |= mask
            if all(mask.all() for mask in is_used.values()):
                break
    return is_used


def without_unused(texts: Sequence[str], is_used: Mask) -> tuple[str, ...]:
    """Categories for a model to keep. The text of one that it never saw is private, but its code stays taken."""
    kept, used = list(texts), set(compress(texts, is_used))
    for code in np.flatnonzero(~is_used).tolist():
        kept[code] = f"(unused {code})"
        while kept[code] in used:
            kept[code] += "_"
    return tuple(kept)


def is_unused(text: str) -> bool:
    """Whether `without_unused` may have made this text."""
    return re.fullmatch(r"\(unused \d+\)_*", text) is not None


def with_unused_from(kept: Sequence[str], texts: Sequence[str]) -> tuple[str, ...]:
    """Undo `without_unused`, if `texts` has all the other categories at the same codes, as their own file does."""
    agree = len(texts) >= len(kept) and all(
        ours == theirs or is_unused(ours) for ours, theirs in zip(kept, texts, strict=False)
    )
    return tuple(texts[: len(kept)] if agree else kept)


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
