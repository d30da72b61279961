"""The rows of a matrix: one that is open, or any file that `open` takes."""

from __future__ import annotations

import hashlib
import itertools
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from mmapmatrix._base import DType, WarningRecord, collecting_warnings, config, emit, progress_bar
from mmapmatrix._convert.sources.checking import DamageCheck
from mmapmatrix._convert.sources.source import Job, Request
from mmapmatrix._convert.sources.typed import Cells, Loaded, Loader, TypedSource
from mmapmatrix._io.files import FileIdentity, changed_while_read
from mmapmatrix._io.formats import NPY
from mmapmatrix._io.names import (
    Chain,
    absolute,
    already_resolved,
    is_url,
    is_web,
    options_of,
    own_name,
    reached_with,
    source_name,
)
from mmapmatrix._io.paths import meta_path
from mmapmatrix._io.remote import RemoteFile
from mmapmatrix._store.metadata import RANKS
from mmapmatrix._store.opening import open_parts
from mmapmatrix._store.packing import RESCALING
from mmapmatrix._store.pandas_hdf5 import FrameStore
from mmapmatrix._store.store import ASSIGNED, Store
from mmapmatrix._table.casting import cast_rows
from mmapmatrix._table.categories import has_same_codes, words_of_codes
from mmapmatrix._table.pieces import Check, Piece
from mmapmatrix._table.plan import Family, Offer, Plan
from mmapmatrix._view.reduce import Trail
from mmapmatrix._view.splits import shard_rows
from mmapmatrix._view.used_categories import UsedCategories
from mmapmatrix._view.view import View

_FEWEST_ROWS = 8  # the statistics of a batch cost the same whatever its rows


class MatrixSource(TypedSource):
    """A stored matrix as a source. Its rows come in its own dtype, unless their codes have to change."""

    _downloads: Any

    def __init__(self, request: Request) -> None:
        view, self._downloads = (request.view, None) if request.view is not None else open_files(request)
        _refuse_doing_twice(view, request.job)
        self._view = view if request.decided else view.select(slice(request.options.nrows))
        self.total, self.rows = self._view.nbytes, len(self._view)
        self.expected_rows = self.rows
        self._damage = DamageCheck(self._view)
        super().__init__(request)

    def prepare(self) -> None:
        view, plan = self._view, self.plan
        is_every_column = plan.places == tuple(range(view.shape[1]))
        # A side column that becomes categorical has no place in the array, so it borrows one until its codes come.
        self._picked = view if is_every_column else view.select(columns=np.minimum(plan.place_array, view.shape[1] - 1))
        self._recoded = [at for at in plan.categorical if self._needs_codes(plan.columns[at])]
        row_bytes = view.shape[1] * max(view.dtype.itemsize, 4)
        # A CSV spells its categories out, and so do labels that are made of them.
        text_bytes = sum(max(map(len, texts), default=0) for texts in view.categories.values())
        most = min(config().matrix_piece_bytes // row_bytes, config().label_bytes_at_a_time // max(text_bytes, 1))
        self._step = max(most, _FEWEST_ROWS)

    def needs_float64(self) -> bool:
        return self._view.dtype.kind == "f" and self._view.dtype.itemsize > 4

    def samples(self) -> Iterator[tuple[Loader, int, str | None]]:
        yield partial(self._load, slice(self.rows_of_a_sample())), 0, None

    def describe(self) -> Offer:
        offer = replace(offer_of(self._view), categories=UsedCategories.of_view(self._view).schema.categories)
        if self.request.view is not None or not all(isinstance(part, FrameStore) for part in self._view.store.parts):
            return offer
        # `open` cannot tell whether a frame's texts repeat, so it has them all beside the array.
        texts = dict.fromkeys((name for name, type in offer.side_types.items() if type.is_text), Family.TEXT)
        others = {name: type for name, type in offer.side_types.items() if name not in texts}
        return replace(offer, families=texts, side_types=others)

    def pieces(self) -> Iterator[Piece]:
        view, trail = self._view, Trail(self._view, self.rows_done)
        if not self.request.decided:  # for a cluster's part, `parts` has done it
            self._begin_wholes()
        for run in view.bounded_runs(self._step):
            start, stop = run.start, run.stop
            if start < self.rows_done:
                continue
            done = stop * view.shape[1] * view.dtype.itemsize
            piece = self.piece(partial(self._load, run), done, self.request.first_row + start)
            yield replace(piece, on_release=partial(trail.unmap_up_to, stop))
        yield Check(self._refuse_if_changed)
        yield Check(self._damage.check_sides)

    def provenance(self, plan: Plan) -> dict[str, Any]:
        store = self._view.store
        earlier = (part.metadata.provenance.get("conventions", ()) for part in store.parts)
        more: dict[str, Any] = {"conventions": sorted(store.conventions.union(*earlier)), RANKS: self._ranks(plan)}
        more[ASSIGNED] = self._view.assigned
        return super().provenance(plan) | {name: value for name, value in more.items() if value}

    def recipe(self) -> dict[str, Any]:
        return {
            "the source": self._downloads or hashlib.sha256(repr(self._view.token).encode()).hexdigest(),
            "the choice of rows and columns": [len(self._view), *self._choice()],
            "the size of a piece": self._step,
        }

    def parts(self, workers: int) -> list[Request]:
        self._begin_wholes()
        self._damage.check_sides()
        view, parts = self._view, self._view.store.parts
        if len(parts) > 1 and view.has_all_rows and _stand_alone(view.store):
            shards = [View(part, None, view.columns, view.chosen_sides) for part in parts]
        else:
            count = max(min(max(workers, -(-view.nbytes // config().cluster_part_bytes)), len(view)), 1)
            shards = [view.with_rows(shard_rows(view.rows, count, index)) for index in range(count)]
        whole = self.for_a_part()
        return [
            replace(whole, view=shard, paths=whole.paths if len(whole.paths) == 1 else shard.paths, first_row=first)
            for shard, first in zip(shards, itertools.accumulate(map(len, shards), initial=0), strict=False)
        ]

    def _begin_wholes(self) -> None:
        places = (*self.plan.side_places, *self.cell_places)
        self._damage.begin_wholes({None if place is None else self.offer.columns[place] for place in places})

    def _ranks(self, plan: Plan) -> dict[str, list[int]]:
        """The `Metadata.ranks` of the output."""
        metadata, ranks = self._view.store.metadata, {}
        for name in (name for name in plan.ordered if name in metadata.ordered and name in plan.categories):
            kept, rank_of = plan.categories[name], metadata.ranks_by_text(name)
            if all(text in rank_of for text in kept):
                found = [rank_of[text] for text in kept]
                if found == sorted(found) != list(range(len(found))):
                    ranks[name] = found
        return ranks

    def _needs_codes(self, name: str) -> bool:
        own = self._view.categories.get(name)
        return own is None or not has_same_codes(own, self.plan.categories[name])

    def _load(self, rows: slice, dtype: DType) -> Loaded:
        try:
            return self._read(rows, dtype)
        except Exception:
            self._damage.check_sides()  # damage that is not found yet may be the cause
            raise

    def _read(self, rows: slice, dtype: DType) -> Loaded:
        plan, run = self.plan, self._view.select(rows)
        self._damage.check_rows(run)
        picked, rounded = self._picked.select(rows), list[int]()
        is_export = self.request.never_narrows and self.request.job.dtype is None and not self.request.job.transform
        values = picked.read_for_export(dtype) if is_export else picked.read_as_written()
        cells: dict[int | None, Cells] = {
            place: self._cells(run, place) for place in self.cell_places if self._is_read_apart(place)
        }
        if self._recoded:
            values = values.copy()
            values[:, self._recoded] = 0
            values, rounded = cast_rows(values, dtype)
        if None in plan.side_places:
            cells[None] = run.read_side(None)
        return Loaded(values, cells, rounded)

    def _is_read_apart(self, place: int) -> bool:
        return place in self.plan.side_places or any(self.plan.places[at] == place for at in self._recoded)

    def _cells(self, run: View, place: int) -> Cells:
        name = self.offer.columns[place]
        if place >= run.shape[1]:
            return run.read_side(name)
        values = run.select(columns=place).read_as_written()[:, 0]
        own = run.categories.get(name)
        return np.ma.MaskedArray(values, values != values) if own is None else words_of_codes(values, name, own)

    def _refuse_if_changed(self) -> None:
        for file in self._view.store.files:
            with suppress(FileNotFoundError):  # a map keeps the bytes of a file that was removed or replaced
                now = FileIdentity.of(already_resolved(file.path))
                if now.inode == file.inode and now != file:
                    raise changed_while_read(file.path)


def _refuse_doing_twice(view: View, job: Job) -> None:
    """Refuse an option that may be meant to do what reading has done already."""
    way_on = "If it is meant for something else, convert without it first, and then convert that copy"
    if job.transform and (applied := sorted(view.store.conventions & RESCALING)):
        raise ValueError(
            f"the values of the source are unpacked by its {' and '.join(applied)} as they are read, so leave out a "
            f"transform that unpacks them. {way_on}"
        )
    if job.transpose and view.store.is_turned:
        raise ValueError(f"the source is read with the rows that it has in MATLAB, so leave out transpose. {way_on}")


def offer_of(view: View) -> Offer:
    if view.dtype.kind == "c":
        raise ValueError(f"the source is {view.dtype}, and only real numbers can be converted")
    dtype = view.dtype if view.dtype.kind in "iuf" and view.dtype.itemsize <= 8 else None
    schema, width = view.schema, view.shape[1]
    named = {side.key: side.type for side in schema.sides if side.key is not None}
    places = {name: width + number for number, name in enumerate(named)}
    entries = (entry for entry in schema.order() if isinstance(entry, int) or entry.key is not None)
    return Offer(
        (*schema.columns, *named),
        schema.categories,
        tuple(side for side in schema.sides if side.key is None),
        schema.index_name,
        schema.units,
        dtype,
        ordered=schema.ordered,
        numeric=schema.numeric,
        where=view.paths[0] if view.paths else "the source",
        side_types=named,
        sides_before_labels=next((at for at, side in enumerate(schema.sides) if side.key is None), 0),
        sequence=tuple(entry if isinstance(entry, int) else places[entry.key or ""] for entry in entries),
    )


def _stand_alone(store: Store) -> bool:
    """Whether each file, opened alone, has the dtype, side columns and categorical columns of the whole."""
    kinds = {
        (each.dtype, each.metadata.schema.sides, frozenset(each.metadata.categories)) for each in (store, *store.parts)
    }
    return len(kinds) == 1


open_source = MatrixSource


# ---- Local copies of remote matrices, which can be read only through a memory map.

_PIECE_BYTES = 16 << 20


def open_files(request: Request) -> tuple[View, Any]:
    """A view of the files as one matrix; and, if some had to be downloaded, what identifies their originals."""
    paths, job = request.paths, request.job
    opened = partial(open_parts, key=job.key, in_order=True)
    if not any(map(is_url, paths)):
        return View(opened(paths)), None
    parent = request.scratch or os.path.dirname(absolute(job.out))
    folder = tempfile.mkdtemp(".partial", "download-", parent)
    try:
        local = [_fetch(path, os.path.join(folder, str(at)), job) for at, path in enumerate(paths)]
        with collecting_warnings() as warnings:
            view = View(opened([path for path, _ in local]))
        for warning in warnings:  # advice must name the URL, as the copy is about to go
            for (copy, _), path in zip(local, paths, strict=True):
                if isinstance(warning, WarningRecord) and is_url(path):
                    warning = replace(warning, text=warning.text.replace(copy, source_name(path)))
            emit(warning)
    finally:
        # A map outlives its file's name, so from here on not even a kill leaves the copies behind.
        if not request.scratch:
            shutil.rmtree(folder)
    return view, [job.key, [repr(identity) for _, identities in local for identity in identities]]


def _fetch(url: str, folder: str, job: Job) -> tuple[str, list[FileIdentity]]:
    """Copy a remote object, and its .meta if it has one, into a new folder. Returns its path, and their identities."""
    if not is_url(url):
        return url, [FileIdentity.of(url)]
    os.mkdir(folder)
    with RemoteFile(url) as remote:
        path = os.path.join(folder, os.path.basename(own_name(url)))
        _copy(remote, path, job.progress)
    identities = [remote.identity]
    if path.lower().endswith(NPY.suffixes):
        chain = Chain.of(url)
        name, mark, query = chain.own.partition("?") if is_web(chain.own) else (chain.own, "", "")
        meta_url = chain.naming(meta_path(name) + mark + query)
        try:
            meta = RemoteFile(reached_with(meta_url, options_of(url)))
        except FileNotFoundError:
            pass
        except PermissionError as error:  # many servers say the same of a file that does not exist
            if not job.columns:
                raise PermissionError(
                    f"{source_name(meta_url)} cannot be read, and may hold names, categories and side columns; "
                    "to do without them, name the columns with columns (--columns), or download the .npy first"
                ) from error
        else:
            with meta:
                _copy(meta, meta_path(path), False)
            identities.append(meta.identity)
    return path, identities


def _copy(remote: RemoteFile, path: str, progress: bool | None) -> None:
    with open(path, "wb") as file, progress_bar(progress, remote.name, remote.size) as show:
        while piece := remote.read(min(_PIECE_BYTES, remote.size - remote.tell())):
            file.write(piece)
            show(file.tell())
