"""Everything that was decided about one file."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from mmapmatrix._native import kernels
from mmapmatrix._pickles import Portable
from mmapmatrix._table.planner import Plan
from mmapmatrix._text.dialect import Dialect


@dataclass(frozen=True)
class Fields(Portable):
    """Where a file has the plan's columns."""

    names: tuple[str, ...]
    of_columns: tuple[int, ...]
    label: int | None
    usual_count: int
    most_count: int
    """The commonest and the highest number of fields in a row, with those that closing separators make."""


@dataclass(frozen=True)
class Layout(Portable):
    path: str
    dialect: Dialect
    plan: Plan
    """That of the first file, which decides the columns of all."""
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
    """What a shape line says, and its line."""
    has_rows: bool

    def native(self) -> kernels.Layout:
        of_columns, categories = self.fields.of_columns, self.plan.categorical
        columns = np.delete(np.arange(len(of_columns)), categories)
        fields = np.array(of_columns)[columns]
        starts = np.flatnonzero((np.diff(columns, prepend=-2) != 1) | (np.diff(fields, prepend=-2) != 1))
        runs = np.column_stack([fields[starts], columns[starts], np.diff(starts, append=len(columns))])
        return kernels.Layout(
            width=len(self.fields.names),
            usual_fields=self.fields.usual_count,
            most_fields=self.fields.most_count,
            columns=len(of_columns),
            runs=sorted(map(tuple, runs.tolist())),
            category_fields=[of_columns[column] for column in categories],
            label_field=self.fields.label,
            header=self.header,
            skip_bad_rows=self.dialect.options.on_bad_lines == "skip",
        )

    def decisions(self) -> dict[str, Any]:
        """For the metadata."""
        return {
            "sep": self.dialect.sep,
            "quotechar": self.dialect.quotechar,
            "decimal": self.dialect.decimal,
            "header_line": self.header_line,
            "index_col": self.fields.label,
            "title_lines": self.titles,
        }
