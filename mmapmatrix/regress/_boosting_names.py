"""Columns' names as LightGBM and XGBoost take them, and the way back."""

import re
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from mmapmatrix._base import Kind, listed, notify, quoted, unknown_column


@dataclass(frozen=True)
class Naming:
    """A character that the library refuses becomes "_", and a tag tells apart the names that then clash.

    A tag depends on its name alone, so a saved model finds its columns in a matrix of any order.
    """

    library: str
    refused: re.Pattern[str]

    def accepted(self, columns: Sequence[str]) -> list[str]:
        plain = [self._plain(column) for column in columns]
        uses = Counter(plain)
        return [
            name if name == column or uses[name] == 1 else self._tagged(column)
            for column, name in zip(columns, plain, strict=True)
        ]

    def tell_of_changes(self, columns: Sequence[str]) -> None:
        """LightGBM's users know that it turns spaces into "_"."""
        pairs = zip(columns, self.accepted(columns), strict=True)
        if changed := {
            column: name for column, name in pairs if name not in (column, column.replace(" ", "_"))
        }:
            notify(
                Kind.RENAMED_FEATURES,
                f"{self.library} cannot take {listed(list(changed))} for a name, "
                f"so the model has {listed(list(changed.values()))}",
            )

    def columns_of(self, names: Sequence[str], columns: Iterable[str]) -> list[str]:
        """Which of a matrix's `columns` a model knows as `names`."""
        wanted, columns, found = set(names), list(columns), defaultdict(list)
        for column in columns:
            tagged = self._tagged(column)
            found[tagged if tagged in wanted else self._plain(column)].append(column)
        for name in names:
            if not found[name]:
                raise KeyError(
                    f"the model needs a column that this matrix lacks: {unknown_column(name, columns)}"
                )
            if len(found[name]) > 1:
                raise ValueError(
                    f"the model's feature {quoted(name)} could be any of {listed(found[name])}; "
                    "leave out the others with select(exclude=...)"
                )
        return [found[name][0] for name in names]

    def _plain(self, column: str) -> str:
        return self.refused.sub("_", column) or "_"

    def _tagged(self, column: str) -> str:
        return f"{self._plain(column)}_{zlib.crc32(column.encode(errors='surrogatepass')):08x}"


# Both take control characters, but then write dumps that are not JSON.
LIGHTGBM = Naming("LightGBM", re.compile(r'[\x00-\x1f ",:\[\]{}]'))
XGBOOST = Naming("XGBoost", re.compile(r"[\x00-\x1f\[\]<]"))
