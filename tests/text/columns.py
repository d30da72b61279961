"""Tables that are given by their columns."""

import csv
import io


def table_of(sep=",", **columns):
    """The text of these columns, after a column `x` that counts the rows from 7."""
    text, rows = io.StringIO(), zip(*columns.values(), strict=True)
    csv.writer(text, delimiter=sep).writerows([["x", *columns], *([x, *row] for x, row in enumerate(rows, 7))])
    return text.getvalue()
