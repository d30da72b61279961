"""All that is decided about one text file: how its cells are spelled, its fields, and where its rows start."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mmapmatrix._base import Indices, cached_property
from mmapmatrix._native import kernels
from mmapmatrix._table.cells import CellReader
from mmapmatrix._table.evidence import Traits, trait
from mmapmatrix._table.options import INFER, SPACES, ReadOptions
from mmapmatrix._table.plan import Plan
from mmapmatrix._table.side_columns import SideType
from mmapmatrix._table.survey import allowed_by

_MISSING_CATEGORIES = ("", "NA", "N/A", "n/a", "#N/A", "#NA", "<NA>", "NaN", "nan", "NULL", "null", "None", "?", "\\N")


@dataclass(frozen=True)
class Dialect:
    """How the cells of a table are spelled, as detected or given. The rest of the spelling is in `options`."""

    sep: str
    quotechar: str | None
    decimal: str
    options: ReadOptions
    brackets: bool = False
    """Whether brackets hold a field together, as in `0.1 (1 2 3)`."""

    def native(self, missing: Sequence[str] = (), has_defaults: bool = True) -> kernels.Dialect:
        """The parser's dialect.

        `missing` are further missing values, and `has_defaults` can turn the usual ones off.
        """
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
        """The parser's dialect for a sample, whose columns are not known yet: what is missing in one is
        missing in all.
        """
        return self.native(list({text for texts in self.options.missing_by_column.values() for text in texts}))

    def _numbers_among(self, texts: Sequence[str]) -> list[float]:
        """The missing values that are numbers, so that -200 also stands for -200.0, and for -200,0."""
        numbers = []
        for text in texts:
            with contextlib.suppress(ValueError):
                numbers.append(float(text.lower().replace(self.decimal, ".").replace("d", "e")))
        return [number for number in numbers if not math.isnan(number)]


# ---- Everything that was decided about one file.


@dataclass(frozen=True)
class Fields:
    """A file's fields. Those of the first file are the places of the plan."""

    names: tuple[str, ...]
    usual_count: int
    most_count: int
    """The commonest and the highest number of fields in a row, with those that closing separators make."""
    missing: tuple[tuple[int, tuple[str, ...]], ...] = ()
    """The fields that have missing values of their own, each with those values."""
    moved: tuple[int, ...] = ()
    """The field of each place, where a later file has its columns in another order."""
    blank_is_row: bool = False
    """Whether a blank line between rows is a missing value, as it is in a table of one field."""
    has_spaced_rows: bool = False
    """Whether rows have a space after the separator, which is then no sign of a comment's prose."""

    def at(self, place: int) -> int:
        return self.moved[place] if self.moved else place


@dataclass(frozen=True)
class Hints:
    """What the first rows show of the columns that begin in the array, by place."""

    open_places: tuple[int, ...] = ()
    """Those without a value."""
    bare_places: tuple[int, ...] = ()
    """Those in which a few cells have a unit, which are slips among the many that have none."""
    affixes: tuple[tuple[int, str, str], ...] = ()
    """What stands before and after the number in the amounts of a column."""
    has_sure_mark: bool = False
    head_bytes: int = 0
    """How many bytes those rows take."""


@dataclass(frozen=True)
class Layout:
    path: str
    dialect: Dialect
    plan: Plan
    """The plan of the first file, which decides the columns of all."""
    fields: Fields
    header: tuple[str, ...]
    """The cells of a line that repeats the header."""
    header_line: int | None
    offset: int
    lines_above: int
    """Where the rows start, in bytes and in lines."""
    titles: int
    comments_above: int
    stated_rows: tuple[int, int] | None
    """The row count that a shape line states, and the number of that line."""
    has_rows: bool
    numeric_header: tuple[str, ...] = ()
    """The cells of a header that a row could hold too, so that it is known only at the top of a later file."""
    hints: Hints = Hints()

    @cached_property
    def of_columns(self) -> Indices:
        """The field of each column of the array."""
        places = self.plan.place_array
        return np.array(self.fields.moved)[places] if self.fields.moved else places

    @property
    def side_fields(self) -> list[int]:
        return [self.fields.at(place) for place in self.plan.side_places if place is not None]

    def native(self, allowed: Traits | None = None, tallies: bool = False) -> kernels.Layout:
        """The parser's layout. By default it allows the amounts that the plan has found."""
        plan, of_columns, categories = self.plan, self.of_columns, self.plan.categorical
        vectors, own_dialects = plan.vectors.values(), self._own_dialects()
        columns = np.delete(np.arange(len(of_columns)), categories + [at for it in vectors for at in it.columns])
        allowed = allowed_by(plan, len(self.fields.names)) if allowed is None else allowed
        numeric = (
            dict(zip(plan.place_array[columns].tolist(), columns.tolist(), strict=True)) if self.hints.affixes else {}
        )
        return kernels.Layout(
            width=len(self.fields.names),
            usual_fields=self.fields.usual_count,
            most_fields=self.fields.most_count,
            columns=len(of_columns),
            runs=_runs(of_columns[columns], columns, alone=own_dialects),
            category_fields=of_columns[categories].tolist(),
            text_fields=self.side_fields,
            header=self.header,
            skip_bad_rows=self.dialect.options.on_bad_lines == "skip",
            vectors=[(int(of_columns[it.columns[0]]), it.length, _runs(it.elements, it.columns)) for it in vectors],
            own_dialects=list(own_dialects.items()),
            allowed=allowed,
            affixes=[
                (numeric[place], prefix, suffix)
                for place, prefix, suffix in self.hints.affixes
                if place in numeric and int(allowed[numeric[place]]) & (trait.UNIT | trait.CURRENCY)
            ],
            tallies=tallies,
            needed_categories=[int(of_columns[at]) for at in categories if plan.columns[at] not in plan.unasked],
            blank_is_row=self.fields.blank_is_row,
            has_spaced_rows=self.fields.has_spaced_rows,
        )

    def cell_reader(self, place: int, type: SideType) -> CellReader:
        """The reader of a side column's cells, or of a categorical column's texts."""
        plan, own = self.plan, self._own_missing.get(self.fields.at(place), ())
        is_verbatim = place in plan.verbatim_places
        dialect = (
            replace(self.dialect, options=replace(self.dialect.options, na_values=())) if is_verbatim else self.dialect
        )
        native = dialect.native(() if is_verbatim else own)
        return CellReader(place, type, native, place in plan.date_formats, plan.date_formats.get(place, ""))

    @cached_property
    def _own_missing(self) -> dict[int, tuple[str, ...]]:
        return dict(self.fields.missing)

    def _own_dialects(self) -> dict[int, kernels.Dialect]:
        missing, plan = self._own_missing, self.plan
        by_texts = {texts: self.dialect.native(texts) for texts in set(missing.values())}
        dialects = {field: by_texts[texts] for field, texts in missing.items()}
        # Where the categories are listed, NA and its like are missing values unless they are among them.
        for name in plan.given if self.dialect.options.keep_default_na else ():
            texts, field = plan.categories[name], int(self.of_columns[plan.by_name[name]])
            others = [text for text in _MISSING_CATEGORIES if text not in texts]
            dialects[field] = self.dialect.native([*missing.get(field, ()), *others], has_defaults=False)
        return dialects

    def decisions(self) -> dict[str, Any]:
        """What was detected, as the matrix's provenance records it."""
        return {
            "sep": self.dialect.sep,
            "quotechar": self.dialect.quotechar,
            "decimal": self.dialect.decimal,
            "header_line": self.header_line,
            "index_col": None if self.plan.label is None else self.fields.at(self.plan.label),
            "title_lines": self.titles,
        }


def _runs(
    fields: Sequence[int] | Indices, columns: Sequence[int] | Indices, alone: Collection[int] = ()
) -> list[tuple[int, int, int]]:
    """Consecutive fields that go to consecutive columns: the first of each, and how many there are."""
    fields, columns = np.asarray(fields), np.asarray(columns)
    is_start = (np.diff(columns, prepend=-2) != 1) | (np.diff(fields, prepend=-2) != 1)
    if alone:
        is_start |= np.isin(fields, list(alone)) | np.isin(fields - 1, list(alone))
    starts = np.flatnonzero(is_start)
    runs = np.column_stack([fields[starts], columns[starts], np.diff(starts, append=len(columns))])
    return sorted(map(tuple, runs.tolist()))
