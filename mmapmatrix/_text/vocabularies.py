"""The codes of categorical columns."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mmapmatrix._messages import quoted
from mmapmatrix._text.faults import cell_error, not_utf8
from mmapmatrix._text.parse import Parsed
from mmapmatrix._text.table import Table

_MISSING, _UNSEEN = -1, -2


class Vocabularies:
    """Codes by first appearance: only `learn` adds any, and it takes the blocks in order."""

    def __init__(
        self, table: Table, dtype: np.dtype[Any], known: Mapping[str, Sequence[str]], is_fixed: bool
    ) -> None:
        self._columns = table.category_columns
        self._names = [table.schema.columns[column] for column in self._columns]
        self._dtype = dtype
        self._is_fixed = is_fixed
        self._limit = code_limit(dtype)
        self._codes = [
            {value.encode(): at for at, value in enumerate(known.get(name, ()))} for name in self._names
        ]
        for name, codes in zip(self._names, self._codes, strict=True):
            if len(codes) > self._limit:
                raise ValueError(
                    f"{quoted(name)} has {len(codes):,} categories, too many for {dtype}; {_WIDEN}"
                )

    def as_dict(self) -> dict[str, tuple[str, ...]]:
        pairs = zip(self._names, self._codes, strict=True)
        return {name: tuple(map(bytes.decode, codes)) for name, codes in pairs}

    def fill_in(self, parsed: Parsed) -> dict[str, int] | None:
        """Write the codes into the block's values, and count for each column those that are unseen.

        Any thread may try. None means that the block has to go through `learn` first.
        """
        unseen = {}
        local = np.frombuffer(parsed.report.codes, np.int32).reshape(len(parsed.values), len(self._codes))
        for at, codes in enumerate(self._codes):
            values = parsed.report.category_values(at)
            table: NDArray[Any] = np.array(
                [*(codes.get(value, _UNSEEN) for value in values), _MISSING], np.float64
            )
            if (table == _UNSEEN).any():
                if not self._is_fixed or self._dtype.kind != "f":
                    return None
                unseen[self._names[at]] = int(np.count_nonzero(table[local[:, at]] == _UNSEEN))
            table[table < 0] = (
                np.nan if self._dtype.kind == "f" else 0
            )  # the parser refuses those for integers
            parsed.values[:, self._columns[at]] = table.astype(self._dtype)[local[:, at]]
        return unseen

    def learn(self, parsed: Parsed, table: Table, lines_before: int) -> None:
        """Give codes to the block's new values, or raise ParseError for the first that can have none."""
        faults = []
        for at, codes in enumerate(self._codes):
            for local, value in enumerate(parsed.report.category_values(at)):
                if value in codes or (self._is_fixed and self._dtype.kind == "f"):
                    continue
                if reason := self._refusal(value, len(codes)):
                    line = lines_before + parsed.report.category_line(at, local) + 1
                    faults.append((line, table.fields.of_columns[self._columns[at]], reason))
                    break
                codes[value] = len(codes)
        if faults:
            line, field, reason = min(faults)
            raise cell_error(table, reason, line, field)

    def _refusal(self, value: bytes, count: int) -> str | None:
        try:
            text = value.decode()
        except UnicodeDecodeError:
            return not_utf8(value)
        if self._is_fixed:
            return f"{quoted(text)} is not a category of like, and only a float dtype can hold it as missing"
        if count == self._limit:
            return f"{quoted(text)} is one category more than the {count:,} that {self._dtype} can number; {_WIDEN}"
        return None


_WIDEN = "choose a wider dtype, or leave the column out with exclude"


def code_limit(dtype: np.dtype[Any]) -> int:
    """How many codes the dtype holds exactly."""
    return int(2 ** (np.finfo(dtype).nmant + 1) if dtype.kind == "f" else np.iinfo(dtype).max) + 1
