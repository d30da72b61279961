"""The rows of Parquet files."""

import re
from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from mmapmatrix._convert import arrow_columns
from mmapmatrix._convert.feed import CannotResume, Prepare, Ready
from mmapmatrix._convert.parquet_file import ParquetFile, describe
from mmapmatrix._convert.plan import Offer, Plan, note_lost_digits, plan_columns
from mmapmatrix._convert.planned_feed import Loaded, Piece, PlannedFeed
from mmapmatrix._matrix.matrix import Matrix
from mmapmatrix._messages import listed, notify, quoted
from mmapmatrix._sources import is_url
from mmapmatrix._text.options import INFER, ReadOptions
from mmapmatrix._text.source import source_name
from mmapmatrix.errors import FormatError

BATCH_CELLS = 1 << 20
_MOST_ROWS = 1 << 16
MOST_UNASKED_CATEGORIES = 1_000_000
_PARTITION = re.compile(r"(?:^|/)(\w+)=[^/]*(?=/)")


@dataclass(frozen=True)
class Layout:
    """What the first file decides for all."""

    first: str
    names: tuple[str, ...]
    """The columns, less the index where that is no column of the output."""
    plan: Plan
    label_dtype: np.dtype[Any] | None


def plan_parquet(paths: list[str], options: ReadOptions, like: Matrix | None) -> Layout:
    for path in paths:  # a file without rows may lack the types
        with closing(ParquetFile(path)) as file:
            if file.rows:
                break
    is_index_kept = options.index_col in (INFER, file.index_name) and options.index_col is not None
    hidden = file.index if is_index_kept or file.index_name is None else None
    kinds = {name: kind for name, kind in file.types.items() if name != hidden}
    is_counter = file.index == range(file.rows) and file.index_name is None
    has_labels = file.index is not None and not is_counter and is_index_kept
    texts = {name: () for name, kind in kinds.items() if arrow_columns.is_text(kind)}
    unusable = {
        name: str(kind)
        for name, kind in kinds.items()
        if name not in texts and not arrow_columns.is_number(kind)
    }
    doubles = {name for name, kind in kinds.items() if arrow_columns.is_double(kind)}
    offer = Offer(file.name, list(kinds), texts, has_labels, file.index_name, unusable, doubles)
    plan = plan_columns(offer, options, like)
    plain = [name for name in plan.unasked if not pa.types.is_dictionary(kinds[name])]
    if plain:
        notify(
            f"{file.name}: the text in {listed(plain)} becomes the codes of categories; "
            "list such a column in categorical or exclude, or make it the row labels with index_col"
        )
    if partitions := [name for name in _PARTITION.findall(file.name) if name not in file.types]:
        notify(f"{file.name}: left out {listed(partitions)}, which only the names of its folders hold")

    dtype = None
    if plan.has_labels:
        label = file.index if plan.label is None else list(kinds)[plan.label]
        kind = file.types[label] if isinstance(label, str) else pa.int64()
        if (dtype := arrow_columns.label_dtype(kind)) is None:
            raise ValueError(
                f"{file.name}: row labels cannot be of type {kind}; choose another index_col, or None"
            )
    return Layout(file.name, tuple(kinds), plan, dtype)


class ParquetFeed(PlannedFeed):
    def __init__(
        self,
        paths: list[str],
        options: ReadOptions,
        dtype: np.dtype[Any],
        layout: Layout,
        is_default_dtype: bool,
    ) -> None:
        sources = [{"path": source_name(path)} for path in paths]
        super().__init__(layout.plan, dtype, {"sources": sources, "options": options.changed()})
        self._paths = paths
        self._options = options
        self._layout = layout
        self._is_default_dtype = is_default_dtype
        self._doubles: set[str] = set()
        self._step = min(max(BATCH_CELLS // len(layout.plan.columns), 16), _MOST_ROWS)
        self._identities: dict[int, Any] = {}
        is_quick = len(paths) == 1 or not any(map(is_url, paths))
        self.total = sum(describe(path)[0] for path in paths) if is_quick else None

    def batches(self, prepare: Prepare[Ready], threads: int) -> Generator[Ready, None, None]:
        yield from super().batches(prepare, threads)
        # pandas writes a column of integers as doubles in just those files where one is missing.
        untold = self._doubles - {*self.plan.doubles, *self.plan.categories}
        note_lost_digits([name for name in self.plan.columns if name in untold], self._is_default_dtype)

    def recipe(self) -> dict[str, Any]:
        return {
            "the list of sources": list(map(source_name, self._paths)),
            "the choice of rows and columns": [self._options.nrows, asdict(self.plan)],
            "the size of a block": self._step,
        }

    def position(self) -> dict[str, Any]:
        return {**super().position(), "files": list(self._identities.values())}

    def resume(self, position: dict[str, Any]) -> None:
        for path, identity in zip(self._paths, position["files"], strict=False):
            if describe(path)[1] != identity:
                raise CannotResume(f"{source_name(path)} has changed")
        super().resume(position)

    def _pieces(self, skip: int) -> Generator[Piece, None, None]:
        wanted, rows_before, done = self._options.nrows, 0, 0
        for number, path in enumerate(self._paths):
            if wanted is not None and rows_before >= wanted:
                return
            with closing(ParquetFile(path)) as file:
                self._identities[number] = file.identity
                stop = file.rows if wanted is None else min(file.rows, wanted - rows_before)
                if stop:
                    yield from self._pieces_of(file, skip - rows_before, stop, done)
            rows_before, done = rows_before + file.rows, done + file.size

    def _pieces_of(self, file: ParquetFile, skip: int, stop: int, done: int) -> Iterator[Piece]:
        plan = self.plan
        label = self._label_of(file)
        self._require_same_columns(file)
        self._doubles.update(name for name in plan.columns if arrow_columns.is_double(file.types[name]))
        read = list(dict.fromkeys([*plan.columns, label] if isinstance(label, str) else plan.columns))
        coded = [at for at, name in enumerate(plan.columns) if name in plan.categories]
        for start, whole in file.batches(read, self._step, skip):
            batch = whole.slice(0, max(stop - start, 0))
            if isinstance(label, range):
                counted = label[start : start + len(batch)]
                labels = pa.array(np.arange(counted.start, counted.stop, counted.step))
            else:
                labels = None if label is None else batch.column(label)
            words = {at: arrow_columns.words(batch.column(plan.columns[at])) for at in coded}
            so_far = done + file.size * (start + len(batch)) // file.rows
            yield Piece(
                f"{file.name}, ", start, len(batch), words, partial(self._load, batch, labels), so_far
            )
            self._refuse_endless_categories(file)
            if start + len(batch) == stop < file.rows:
                return

    def _load(self, batch: Any, labels: Any) -> Loaded:
        plan, rounded = self.plan, []
        columns = np.empty((len(plan.columns), len(batch)), self.dtype)
        arrays = dict(zip(batch.schema.names, batch.columns, strict=True))
        for at, name in enumerate(plan.columns):
            if name not in plan.categories:
                columns[at], is_rounded = arrow_columns.numbers(arrays[name], self.dtype, at)
                rounded += [at] * is_rounded
        dtype = self._layout.label_dtype
        return (
            np.ascontiguousarray(columns.T),
            None if dtype is None else arrow_columns.labels(labels, dtype),
            rounded,
        )

    def _label_of(self, file: ParquetFile) -> str | range | None:
        layout = self._layout
        if layout.label_dtype is None:
            return None
        label = file.index if self.plan.label is None else layout.names[self.plan.label]
        kind = pa.int64() if isinstance(label, range) else file.types.get(label or "")
        dtype = None if kind is None else arrow_columns.label_dtype(kind)
        if dtype is None or dtype.kind != layout.label_dtype.kind:
            raise FormatError(
                f"{file.name} does not have row labels of the kind that {layout.first} has; "
                "pass index_col=None to do without"
            )
        return label

    def _require_same_columns(self, file: ParquetFile) -> None:
        layout = self._layout
        expected = set(layout.names)
        absent = [name for name in layout.names if name not in file.types]
        extra = [name for name in file.types if name not in expected and name != file.index]
        mismatch = f"{file.name}: its columns differ from those of {layout.first}"
        if parts := [f"{verb} {listed(some)}" for verb, some in (("lacks", absent), ("adds", extra)) if some]:
            raise FormatError(f"{mismatch}: it {' and '.join(parts)}")
        for name in self.plan.columns:
            kind = file.types[name]
            if not arrow_columns.is_number(kind) and not (
                arrow_columns.is_text(kind) and name in self._codes
            ):
                raise FormatError(
                    f"{mismatch}: {quoted(name)} is of type {kind}; list it in categorical or exclude"
                )

    def _refuse_endless_categories(self, file: ParquetFile) -> None:
        for name in self.plan.unasked:
            if len(self._codes[name]) > MOST_UNASKED_CATEGORIES:
                raise ValueError(
                    f"{file.name}: {quoted(name)} has over {MOST_UNASKED_CATEGORIES:,} different texts, which would "
                    "all be held in memory; make it the row labels with index_col, or name it in exclude or categorical"
                )
