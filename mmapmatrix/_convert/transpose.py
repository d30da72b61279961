"""`transpose`: each run of rows is saved as a transposed tile, and a part of the output reads a piece of every tile."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from mmapmatrix._base import Array, WarningKind, counted, listed, warn
from mmapmatrix._convert.rearrange import Rearranged, Rearranger, RowFile, Rows
from mmapmatrix._convert.sources.source import Source
from mmapmatrix._convert.writers.writer import Writer
from mmapmatrix._store.metadata import Metadata
from mmapmatrix._table.cells import PLAIN, CellReader, census_of
from mmapmatrix._table.evidence import Evidence, Observed
from mmapmatrix._table.plan import Family, Plan
from mmapmatrix._table.roles import Draft, decide
from mmapmatrix._table.schema import MAX_COLUMNS, Side, distinct_names, numbered_names, storable_names
from mmapmatrix._table.side_columns import TEXT, HeldColumn, Sides, TextColumn, copied


class Transposer(Rearranger):
    doing = "transposing"
    resume_obstacle = "a transpose is never resumed"

    def __init__(self, writer: Writer, source: Source) -> None:
        super().__init__(writer, source.request.job)
        self._expected_rows = None if self._job.transform else source.rows
        self._labels: list[Array] = []
        self._tiles: list[range] = []
        """For each saved tile, the source's rows in it."""
        self._file: RowFile | None = None
        self._tile: Array | None = None
        self._spare: Array | None = None
        self._filled = self._height = 0

    def start(self, describe: Callable[[], Metadata]) -> None:
        if sides := [key for key in describe().sides if key is not None]:
            raise ValueError(
                f"a transposed table cannot keep the side columns {listed(sides)}, as a row has one type; "
                "leave such a column out with exclude, or make it the row labels with index_col"
            )
        if categorical := list(describe().categories):
            raise ValueError(
                f"the categories of {listed(categorical)} cannot be transposed, as a row has no categories; "
                "leave such a column out with exclude, or make it the row labels with index_col"
            )
        if self._expected_rows is not None:
            self._require_width(self._expected_rows, is_final=True)

    def prepare(self, values: Array, sides: Sides) -> tuple[Array, Array | None]:
        # Transposing costs least here, while the batch is in the cache of its core.
        return np.ascontiguousarray(values.T), copied(sides[None]).values if None in sides else None

    def add(self, prepared: tuple[Array, Array | None]) -> None:
        columns, labels = prepared
        height, count = columns.shape
        self._require_width(self.rows + count, is_final=False)
        if self.rows and height != self._height:
            raise ValueError(f"rows of {height:,} columns cannot follow rows of {self._height:,}")
        self._height = height
        self._labels += [] if labels is None else [labels]
        while columns.size:
            if self._tile is not None and self._filled == self._tile.shape[1]:
                self._save_tile()
            self._tile = self._new_tile() if self._tile is None else self._tile
            piece = columns[:, : self._tile.shape[1] - self._filled]
            self._tile[:, self._filled : self._filled + piece.shape[1]] = piece
            self._filled, self.rows = self._filled + piece.shape[1], self.rows + piece.shape[1]
            self._bytes, columns = self._bytes + piece.nbytes, columns[:, piece.shape[1] :]

    def _require_width(self, width: int, is_final: bool) -> None:
        names = self._job.columns
        if width > MAX_COLUMNS or (is_final and not width):
            had = "no rows" if not width else f"over {MAX_COLUMNS:,} rows"
            raise ValueError(f"the source has {had}, and a transposed matrix would have 1 to {MAX_COLUMNS:,} columns")
        if names is not None and (width != len(names) if is_final else width > len(names)):
            had = f"{width:,}" if is_final else "more"
            raise ValueError(f"columns has {counted(len(names), 'name')}, but the transposed rows have {had} columns")

    def _new_tile(self) -> Array:
        most = max(self._run_bytes // (self._height * self.dtype.itemsize), 1)
        return np.empty((self._height, min(most, self._expected_rows or MAX_COLUMNS)), self.dtype)

    def _save_tile(self) -> None:
        assert self._tile is not None
        file = self._file = self._new_file(1) if self._file is None else self._file
        tile = self._tile[:, : self._filled]
        self._save_behind(lambda: file.append(Rows(np.ascontiguousarray(tile))))
        self._tiles.append(range(self.rows - self._filled, self.rows))
        self._tile, self._spare, self._filled = self._spare, self._tile, 0

    def _output(self, metadata: Metadata) -> Rearranged:
        self._require_width(self.rows, is_final=True)
        if self._file is not None:
            self._save_tile()
            self._tile = self._spare = None
        names = metadata.columns or ()
        is_bare = not self._labels and names == numbered_names(len(names))
        self._new_sides: Sides = {} if is_bare else {None: labels_of_names(names)}
        columns = self._job.columns or self._names()
        turned = Metadata(columns, self._new_sides, provenance=metadata.provenance)
        return Rearranged(turned, self._height, self.rows * self.dtype.itemsize, self._load)

    def _runs_in_a_part(self) -> int:
        return len(self._tiles)

    def _names(self) -> tuple[str, ...]:
        if not self._labels:
            return numbered_names(self.rows)
        labels, self._labels = np.concatenate(self._labels), []
        texts = labels.tolist() if labels.dtype.hasobject else _spelled(labels)
        if not any(texts):  # an empty first column labels nothing
            return numbered_names(self.rows)
        names = distinct_names(texts)
        if changed := [name for name, text in zip(names, texts, strict=True) if name != text]:
            text = f"{counted(len(changed), 'row label')} that repeated or were empty became the column names"
            warn(WarningKind.LABELS_CHANGED, f"{text} {listed(changed)}")
        return storable_names(names)

    def _load(self, part: range, step: int) -> Iterator[Rows]:
        if self._file is None:
            assert self._tile is not None
            values = self._tile[part.start : part.stop, : self.rows]
        else:
            values = np.empty((len(part), self.rows), self.dtype)
            for tile in self._tiles:
                start, width = tile.start * self._height, len(tile)
                cells = self._file.read([range(start + part.start * width, start + part.stop * width)])
                values[:, tile.start : tile.stop] = cells.values.reshape(-1, width)
        for at in range(0, len(part), step):
            rows = np.array(part[at : at + step])
            yield Rows(values[at : at + step], {key: column.read(rows) for key, column in self._new_sides.items()})


def _spelled(labels: Array) -> list[str]:
    """Labels as column names. Times all get the coarsest unit that loses nothing, and a missing one is empty."""
    if labels.dtype.kind == "M":
        is_missing = np.isnat(labels)
        coarser = (labels.astype(f"M8[{unit}]") for unit in ("D", "s", "ms", "us"))
        times = next((times for times in coarser if ((times == labels) | is_missing).all()), labels)
        labels = np.where(is_missing, "", times.astype(str))
    return list(map(str, labels.tolist()))


def labels_of_names(names: Sequence[str]) -> HeldColumn:
    """Column names as row labels: integers or times if all are such, as in the first column of a CSV."""
    cells, observed = TextColumn.of(names), Observed(Evidence.blank(1, len(names)))
    observed.evidence.note_census(0, census_of(cells, PLAIN)[0])
    plan = Plan((), sides=(Side(None, TEXT),), places=(), side_places=(0,), families={0: Family.EXACT})
    (side,) = decide(Draft(plan=plan, head=observed.evidence), observed.evidence).sides
    return CellReader(0, side.type).read(cells, None, observed)
