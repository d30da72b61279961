"""The groups of a view, which are its rows that agree in some columns or in their label."""

from __future__ import annotations

from bisect import bisect_left
from collections import deque
from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from mmapmatrix._base import Array, Indices, config, listed, printable, quoted, require_memory
from mmapmatrix._store.rows import has_names, is_scalar
from mmapmatrix._table.casting import as_int64
from mmapmatrix._table.keys import (
    KeyColumn,
    Keys,
    KeyTable,
    Ranks,
    Tally,
    key_ranks,
    order_by_ranks,
    sorting_order,
    values_of,
)
from mmapmatrix._table.natural_order import natural_ranks
from mmapmatrix._table.side_columns import HeldColumn, NumberColumn, TextColumn
from mmapmatrix._table.text_order import by_code, refuse_dates
from mmapmatrix._table.times import TIME_PARTS
from mmapmatrix._view.column_scans import counting_bytes, run_rows
from mmapmatrix._view.index import bounded_runs
from mmapmatrix._view.reduce import Result, Run, scan, shown_if_long
from mmapmatrix._view.view import View, row_number

KEY_PASSES = 8
"""About how many plain scans take as long as one that hashes keys."""

_SAMPLED_TEXTS = 256
GROUPING_REMEDY = "take coarser groups, or fewer rows"
_ORDERING_BYTES_A_GROUP = 56


def group_columns(view: View, groups: Any, argument: str = "groups") -> list[str]:
    """The names in a `groups` argument. One may be that of the row labels."""
    given = [groups] if is_scalar(groups) else groups
    # Some of `frame.columns` are names, but a Series of texts has values.
    if has_names(given) and not hasattr(given, "iloc"):
        given = list(given)
    if not isinstance(given, list | tuple) or not given or not all(map(is_scalar, given)):
        raise _not_columns(groups, argument)
    if len(set(given)) < len(given) or len(given) > view.shape[1] + len(view.side_positions) * (1 + len(TIME_PARTS)):
        raise _not_columns(groups, argument)
    places = [view.place_or_side(key, argument) for key in given]
    return [key if place is None else view.names[place] for key, place in zip(given, places, strict=True)]


def _not_columns(groups: Any, argument: str) -> TypeError:
    return TypeError(
        f"{argument} is a column, a side column, the name of the row labels, or a list of different ones, which this "
        f"{type(groups).__name__} is not; to group by values of your own, make them a column with "
        "matrix.assign(name=values), and give its name"
    )


def key_edges(view: View, names: Sequence[str | None]) -> list[int]:
    """The first row of each run over these columns, a multiple of 8, and then the row count. None is the labels."""
    indexes = [view.index if name is None else view.side(name) for name in names if name not in view.by_name]
    step = config().labels_at_a_time
    if len(indexes) < len(names) or view.store.array is None:
        step = min(step, run_rows(view.select(columns=slice(len(names)))))
    runs = bounded_runs([index._labels for index in indexes if index is not None], view.rows, step)
    return sorted({run.start // 8 * 8 for run in runs} | {0, len(view)})


def numbered_runs(
    view: View, edges: Sequence[int], read: Callable[[View], Keys], table: KeyTable, doing: str
) -> Generator[Indices, None, None]:
    """Yield the numbers of each run's keys, which join `table` in the order of the rows."""
    with closing(numbered_results(view, edges, lambda run: (read(run), None), table, doing)) as runs:
        yield from (numbers for numbers, _ in runs)


def numbered_results(
    view: View, edges: Sequence[int], measure: Callable[[View], tuple[Keys, Result]], table: KeyTable, doing: str
) -> Generator[tuple[Indices, Result], None, None]:
    """`numbered_runs`, for work that gives something else beside the keys.

    The threads of the scan look up the keys that the table has already, unless most turn out to be new.
    """
    are_mostly_known = True

    def work(run: Run) -> tuple[Keys, Indices | None, Result]:
        keys, result = measure(run)
        return keys, table.find(keys) if are_mostly_known else None, result

    table.add(measure(view.select(slice(0)))[0])
    with closing(scan(view, work, edges=edges, doing=doing, progress=shown_if_long(view, KEY_PASSES))) as runs:
        for keys, found, result in runs:
            known, numbers = len(table), table.add(keys, found)
            are_mostly_known = 4 * (len(table) - known) < len(numbers)
            yield numbers, result


def keys_in(run: View, names: Sequence[str]) -> list[KeyColumn]:
    """The keys by which splits and sequences group some rows. To those, a missing text is an empty one."""
    columns = [run.side(name)._shared() if run.is_side(name) else run.read(columns=name)[:, 0] for name in names]
    return [column.as_served() if isinstance(column, TextColumn) else column for column in columns]


def codes_of(column: Array, count: int) -> Indices:
    """A column of so many categories as int64, with `count` for a missing one."""
    dtype = column.dtype if column.dtype == np.float32 and count < 1 << 24 else np.dtype(np.float64)
    return np.fmin(column, dtype.type(count), dtype=dtype).astype(np.int64)


def typed_keys(view: View, names: Sequence[str], table: KeyTable) -> list[HeldColumn]:
    """The keys of a table, each in the type of its column."""
    sides = [view.side(name)._labels if view.is_side(name) else None for name in names]
    return [
        keys
        if isinstance(keys, TextColumn)
        else NumberColumn(keys, side.type, side.has_gaps)
        if side is not None
        else NumberColumn(keys)
        for keys, side in zip(table.keys(), sides, strict=True)
    ]


@dataclass(frozen=True)
class Groups:
    """The groups of a view, numbered in the order of their first rows."""

    view: View
    names: list[str]
    table: KeyTable
    keys: list[HeldColumn]
    sizes: Indices
    edges: list[int]
    kept: list[Array]
    """The numbers of the first runs' rows, as far as they take little memory."""

    @classmethod
    def of(cls, view: View, names: list[str]) -> Groups:
        table, tally, edges, kept = table_of_groups(names), Tally(), key_edges(view, names), list[Array]()
        room = counting_bytes() // 4
        with closing(numbered_runs(view, edges, partial(keys_in, names=names), table, "grouping")) as runs:
            for numbers in runs:
                tally.add(numbers, len(table))
                dtype = np.min_scalar_type(len(table))
                if (room := room - len(numbers) * dtype.itemsize) >= 0:
                    kept.append(numbers.astype(dtype))
        return cls(view, names, table, _whole_keys(view, names, table), tally.counts, edges, kept)

    def __len__(self) -> int:
        return len(self.table)

    def numbers_in(self, run: Run) -> Array:
        """The group of each row of one of the runs between `edges`."""
        at = bisect_left(self.edges, run.start)
        return self.kept[at] if at < len(self.kept) else self.table.find(keys_in(run, self.names))

    def order(self, is_for_time: bool) -> Indices:
        """The groups in rising order. Seeded splits rest on it, so it must never change.

        Categories go by their texts. With `is_for_time`, later groups lie later, so all texts are in natural order.
        """
        what = f"ordering {len(self):,} groups by {listed(self.names)}"
        require_memory(len(self) * _ORDERING_BYTES_A_GROUP, what, GROUPING_REMEDY)
        ranks = (self._ranks(at, is_for_time) for at in reversed(range(len(self.names))))
        return order_by_ranks(ranks, len(self))

    def _ranks(self, at: int, is_for_time: bool) -> Ranks:
        view, name, column = self.view, self.names[at], self.keys[at]
        if name in view.categories:
            if is_for_time:
                view.order_of(name).require_meaning()
            return key_ranks(by_code(view.order_of(name).ranks, column.values, -1))
        if not isinstance(column, TextColumn):
            return key_ranks(column)
        column = column.with_gaps_empty()
        if is_for_time:
            refuse_dates(name, column.take(np.arange(min(len(column), _SAMPLED_TEXTS))))
            if not view.side(name)._labels.type.is_unmarked:
                return key_ranks(natural_ranks(column))
        return key_ranks(column)


def table_of_groups(names: list[str]) -> KeyTable:
    return KeyTable(f"grouping by {listed(names)}", GROUPING_REMEDY)


def _whole_keys(view: View, names: list[str], table: KeyTable) -> list[HeldColumn]:
    """The keys of a table of groups. A missing number or time is an error, which takes a scan to find its row."""
    keys = typed_keys(view, names, table)
    if any(isinstance(column, NumberColumn) and column.is_missing().any() for column in keys):
        deque(scan(view, partial(_require_groups, names=names), edges=key_edges(view, names)), maxlen=0)
    return keys


def _require_groups(run: View, names: list[str]) -> None:
    for name, column in zip(names, keys_in(run, names), strict=True):
        held = NumberColumn(column) if isinstance(column, np.ndarray) else column
        if isinstance(held, NumberColumn) and (is_missing := held.is_missing()).any():
            raise _missing_group(run, name, int(is_missing.argmax()))


def _missing_group(run: View, name: str, position: int) -> ValueError:
    row = row_number(run, position)
    texts = f"list(matrix.categories[{quoted(name)}])" if name in run.categories else None
    least = "'0001-01-01'" if run.is_side(name) and run.side(name).dtype.kind == "M" else "-numpy.inf"
    return ValueError(
        f"row {row:,} of the file has no value in {quoted(name)}, and so is in no group; leave such rows out "
        f"with matrix.filter({{{quoted(name)}: {texts or f'slice({least}, None)'}}})"
    )


def consecutive_groups(view: View, names: list[str]) -> Indices:
    """Each group's first row, and then the row count. A group that comes back later is an error."""
    table, edges = table_of_groups(names), key_edges(view, names)
    firsts, last = list[Indices](), -1
    with closing(numbered_runs(view, edges, partial(keys_in, names=names), table, "grouping")) as runs:
        for start, numbers in zip(edges, runs, strict=False):
            steps = np.diff(numbers, prepend=last)
            if steps.min() < 0:
                _whole_keys(view, names, table)
                raise _comes_back(view, names, start + int((steps < 0).argmax()))
            firsts.append(start + np.flatnonzero(steps))
            last = numbers[-1]
    _whole_keys(view, names, table)
    return np.concatenate([*firsts, [len(view)]])


def _comes_back(view: View, names: list[str], row: int) -> ValueError:
    first = view.select(slice(row, row + 1))
    group = ", ".join(f"{name}={_shown(first, name)}" for name in names)
    return ValueError(
        f"the group {printable(group)} comes back in row {row:,}, but a group's rows must be consecutive; "
        f"sort them with convert(..., sort_by={names!r}), which keeps their order within each group"
    )


def _shown(row: View, name: str) -> str:
    value = values_of(keys_in(row, [name])[0])[0]
    if name in row.categories:
        return quoted(row.categories[name][int(value)])
    return quoted(value) if isinstance(value, str) else str(value).removesuffix(".0")


def shared_groups(ours: View, theirs: View, names: list[str]) -> list[TextColumn]:
    """The groups that both views have, in order, as texts that mean the same whatever the codes, dtypes and units."""
    table, others = KeyTable.of(_spelled_groups(ours, names)), _spelled_groups(theirs, names)
    shared = [column.read(np.flatnonzero(table.has(others))) for column in others]
    return [column.read(sorting_order(shared)) for column in shared]


def _spelled_groups(view: View, names: list[str]) -> list[TextColumn]:
    def spelled(name: str, column: HeldColumn) -> TextColumn:
        if name in view.categories:
            return TextColumn.of(view.categories[name]).read(column.values.astype(np.int64))
        if column.dtype.kind == "M":
            return TextColumn.of(np.datetime_as_string(column.values, "auto").tolist())
        if column.dtype.kind in "iuO":
            return column.spelled()
        if column.dtype.kind == "f" and (whole := as_int64(column.values))[1].all():
            return NumberColumn(whole[0]).spelled()
        return TextColumn.of(
            str(int(it)) if isinstance(it, np.floating) and it.is_integer() else str(it) for it in column.values
        )

    return list(map(spelled, names, Groups.of(view, names).keys))
