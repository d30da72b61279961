"""How the cells of a table are spelled."""

import contextlib
import math
from collections.abc import Sequence
from dataclasses import dataclass

from mmapmatrix._native import kernels
from mmapmatrix._pickles import Portable
from mmapmatrix._table.option_checks import INFER, SPACES
from mmapmatrix._table.options import ReadOptions


@dataclass(frozen=True)
class Dialect(Portable):
    """What was detected or given. The rest of the spelling is in `options`."""

    sep: str
    quotechar: str | None
    decimal: str
    options: ReadOptions
    brackets: bool = False
    """Whether brackets hold a field together, as in `0.1 (1 2 3)`."""

    def native(self, missing: Sequence[str] = (), has_defaults: bool = True) -> kernels.Dialect:
        """`missing` are further missing values, and `has_defaults` can turn the usual ones off."""
        options, missing = self.options, [*self.options.missing_everywhere, *missing]
        return kernels.Dialect(
            separator="" if self.sep == SPACES else self.sep,
            quote=self.quotechar or "",
            decimal=self.decimal,
            thousands=options.thousands or "",
            comment="" if options.comment == INFER else options.comment or "",
            comment_lines=options.comment == INFER,
            default_missing=options.keep_default_na and has_defaults,
            missing_texts=missing,
            missing_numbers=self._numbers_among(missing),
            brackets=self.brackets,
        )

    def for_any_column(self) -> kernels.Dialect:
        """For a sample, whose columns are not known yet: what is missing in one is missing in all."""
        return self.native([text for texts in self.options.missing_by_column.values() for text in texts])

    def _numbers_among(self, texts: Sequence[str]) -> list[float]:
        """So that -200 also stands for -200.0, and for -200,0."""
        numbers = []
        for text in texts:
            with contextlib.suppress(ValueError):
                numbers.append(float(text.lower().replace(self.decimal, ".").replace("d", "e")))
        return [number for number in numbers if not math.isnan(number)]
