"""How the cells of a table are spelled."""

import contextlib
import math
from dataclasses import dataclass

from mmapmatrix._native import kernels
from mmapmatrix._pickles import Portable
from mmapmatrix._table.option_checks import INFER, SPACES
from mmapmatrix._table.options import ReadOptions

_SEPARATOR_WORDS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "pipes", SPACES: "spaces"}


@dataclass(frozen=True)
class Dialect(Portable):
    """What was detected or given. The rest of the spelling is in `options`."""

    sep: str
    quotechar: str | None
    decimal: str
    options: ReadOptions

    def native(self) -> kernels.Dialect:
        options = self.options
        return kernels.Dialect(
            separator="" if self.sep == SPACES else self.sep,
            quote=self.quotechar or "",
            decimal=self.decimal,
            thousands=options.thousands or "",
            comment="" if options.comment == INFER else options.comment or "",
            comment_lines=options.comment == INFER,
            default_missing=options.keep_default_na,
            missing_texts=list(options.na_values),
            missing_numbers=self._missing_numbers(),
        )

    def _missing_numbers(self) -> list[float]:
        """So that -200 also stands for -200.0, and for -200,0."""
        numbers = []
        for text in self.options.na_values:
            with contextlib.suppress(ValueError):
                numbers.append(float(text.lower().replace(self.decimal, ".").replace("d", "e")))
        return [number for number in numbers if not math.isnan(number)]


def separator_in_words(sep: str) -> str:
    return _SEPARATOR_WORDS.get(sep, repr(sep))
