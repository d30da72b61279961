"""Checkpoints, from which a conversion that was stopped goes on."""

import json
import logging
import os
import time
from typing import Any

import numpy as np

from mmapmatrix._base import Task, TaskQueue, WarningKind, config, counted, system, warn
from mmapmatrix._convert.sources.source import CannotResume, Source
from mmapmatrix._convert.writers.writer import CHECKPOINT, Sink
from mmapmatrix._io.output import OutputFile
from mmapmatrix._io.publishing import sync_folder
from mmapmatrix._table.pieces import Batch
from mmapmatrix._version import __version__

_LAYOUT = 7  # of the checkpoint file; a run that finds another starts afresh


class Checkpoints:
    """A conversion's checkpoints. Each is noted between two batches, and saved on a thread after the rows it counts."""

    def __init__(self, source: Source, writer: Sink, obstacle: str | None) -> None:
        """`obstacle` says why there can be no checkpoints, where there is such a reason."""
        self._source, self._writer = source, writer
        self._path = writer.workspace.path(CHECKPOINT)
        recipe = source.recipe()
        self._obstacle = obstacle or (None if recipe is not None else "this source cannot be read again")
        settings = {"dtype": str(source.request.job.dtype), "columns": source.request.job.columns, **(recipe or {})}
        version = [__version__, _LAYOUT, config().hdf5_headroom_bytes]  # the headroom says where the labels lie
        recipe = {"the version of mmapmatrix": version, **settings}
        self._recipe = json.loads(json.dumps(recipe))
        self._due = time.monotonic() + config().checkpoint_seconds
        self._saver = TaskQueue()
        self._saving: Task[None] | None = None

    def resume(self) -> int:
        """Go on from an earlier run if there was one and that is safe. Returns the bytes of source that are done."""
        workspace = self._writer.workspace
        if not os.path.exists(workspace.data):
            self.start_afresh()  # a run that was killed as it tidied up may have left its checkpoint
            return 0
        try:
            saved = self._load()
            self._source.resume(saved["bookmark"])
        except CannotResume as reason:
            text = f"starting afresh, and removing what an earlier run left in {workspace.folder}: {reason}"
            warn(WarningKind.CHECKPOINT, text)
            self.start_afresh()
            return 0
        self._writer.restore(saved["writer"])
        rows = counted(self._writer.rows, "row")
        logging.getLogger("mmapmatrix").info("going on after %s, from the checkpoint in %s", rows, workspace.folder)
        return int(saved["done"])

    def save_if_due(self, batch: Batch) -> None:
        """Start to save a checkpoint after `batch`, which has just been written, if one is due."""
        started = time.monotonic()
        if self._obstacle or started < self._due or (self._saving and not self._saving.is_done):
            return
        if self._saving:
            self._saving.result()
        if batch.bookmark is None or (state := self._writer.state()) is None:
            return
        files = self._writer.files
        arrays = {name: state.pop(name) for name in list(state) if isinstance(state[name], np.ndarray)}
        sizes = {os.path.basename(file.path): size for file, size in files.items()}
        saved = {"recipe": self._recipe, "bookmark": batch.bookmark(), "done": batch.done}
        saved |= {"writer": state, "sizes": sizes}
        arrays["text"] = np.frombuffer(json.dumps(saved).encode(), np.uint8)
        self._saving = self._saver.submit(self._save, list(files), arrays)
        least = (time.monotonic() - started) / config().checkpoint_share_of_time
        self._due = started + max(config().checkpoint_seconds, least)

    def close(self) -> None:
        self._saver.finish()

    def start_afresh(self) -> None:
        """Remove an earlier run's files.

        Its checkpoint goes first, so that it cannot describe new rows after a power cut.
        """
        if os.path.exists(self._path):
            os.unlink(self._path)
            sync_folder(self._writer.workspace.folder)
        self._writer.workspace.clear()

    def _save(self, files: list[OutputFile], arrays: dict[str, Any]) -> None:
        for file in files:
            file.sync()
        with open(f"{self._path}.new", "wb") as new:
            np.savez(new, **arrays)  # a zip, which has checksums of its own
            new.flush()
            system.sync(new.fileno())
        os.replace(new.name, self._path)
        sync_folder(self._writer.workspace.folder)

    def _load(self) -> dict[str, Any]:
        if self._obstacle or not os.path.exists(self._path):
            raise CannotResume(self._obstacle or "it stopped before its first checkpoint")
        try:
            with open(self._path, "rb") as file, np.load(file) as archive:
                arrays = dict(archive)
            saved: dict[str, Any] = json.loads(arrays.pop("text").tobytes())
            if changed := [name for name, now in self._recipe.items() if saved["recipe"].get(name) != now]:
                raise CannotResume(f"{changed[0]} has changed")
            saved["writer"] |= arrays
            path_of = self._writer.workspace.path
            if any(os.path.getsize(path_of(name)) < size for name, size in saved["sizes"].items()):
                raise CannotResume("its files are shorter than its checkpoint says")
        except CannotResume:
            raise
        except Exception as error:  # whatever is wrong with it, a fresh start mends it
            raise CannotResume(f"its checkpoint is damaged ({error})") from error
        return saved
