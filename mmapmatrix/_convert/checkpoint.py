"""Checkpoints, from which a conversion that was stopped goes on."""

import json
import os
import time
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import numpy as np

from mmapmatrix._convert.feed import CannotResume, Feed
from mmapmatrix._messages import counted, notify
from mmapmatrix._store.output import OutputFile
from mmapmatrix._store.publish import sync_folder
from mmapmatrix._store.writer import CHECKPOINT, MatrixWriter, WriterState
from mmapmatrix._version import __version__

INTERVAL_SECONDS = 2.0
_MOST_SHARE_OF_TIME = 0.02  # a huge vocabulary makes checkpoints rarer, not the conversion slower
_ARRAYS = ("moments", "checksums")


class Checkpoints:
    """A checkpoint is noted between two batches, and reaches the disk on a thread, after the rows it counts."""

    def __init__(
        self, feed: Feed, writer: MatrixWriter, settings: dict[str, Any], obstacle: str | None
    ) -> None:
        """`obstacle` says why there can be no checkpoints, where there is such a reason."""
        self._feed = feed
        self._writer = writer
        self._path = writer.workspace.path(CHECKPOINT)
        recipe = feed.recipe()
        self._obstacle = obstacle or (None if recipe is not None else "this source cannot be read again")
        self._recipe = json.loads(
            json.dumps({"the version of mmapmatrix": __version__, **settings, **(recipe or {})})
        )
        self._due = time.monotonic() + INTERVAL_SECONDS
        self._saver = ThreadPoolExecutor(1, "mmapmatrix-checkpoint")
        self._saving: Future[None] | None = None

    def resume(self) -> None:
        """Go on from an earlier run if there was one and that is safe, and say what was done."""
        workspace = self._writer.workspace
        if not os.path.exists(workspace.data):
            self._start_afresh()  # a run that was killed as it tidied up may have left its checkpoint
            return
        try:
            position, state = self._load()
            self._feed.resume(position)
        except CannotResume as reason:
            notify(f"starting afresh, and removing what an earlier run left in {workspace.folder}: {reason}")
            self._start_afresh()
            return
        self._writer.restore(state)
        notify(f"going on after {counted(state.rows, 'row')}, from the checkpoint in {workspace.folder}")

    def save_if_due(self) -> None:
        started = time.monotonic()
        if self._obstacle or started < self._due or (self._saving and not self._saving.done()):
            return
        if self._saving:
            self._saving.result()
        position = self._feed.position()
        if position is None or self._writer.width is None:
            return
        state = vars(self._writer.state()).copy()
        arrays = {name: state.pop(name) for name in _ARRAYS}
        text = json.dumps({"recipe": self._recipe, "position": position, "writer": state})
        arrays["text"] = np.frombuffer(text.encode(), np.uint8)
        self._saving = self._saver.submit(self._save, self._writer.files, arrays)
        self._due = started + max(INTERVAL_SECONDS, (time.monotonic() - started) / _MOST_SHARE_OF_TIME)

    def close(self) -> None:
        self._saver.shutdown()

    def _start_afresh(self) -> None:
        """An old checkpoint must never come to describe new rows, not even after a power cut."""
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
            os.fsync(new.fileno())
        os.replace(new.name, self._path)
        sync_folder(self._writer.workspace.folder)

    def _load(self) -> tuple[dict[str, Any], WriterState]:
        if self._obstacle or not os.path.exists(self._path):
            raise CannotResume(self._obstacle or "it stopped before its first checkpoint")
        try:
            with open(self._path, "rb") as file, np.load(file) as arrays:
                saved = json.loads(arrays["text"].tobytes())
                changed = [name for name, value in self._recipe.items() if saved["recipe"].get(name) != value]
                if changed:
                    raise CannotResume(f"{changed[0]} has changed")
                state = WriterState(**saved["writer"], **{name: arrays[name] for name in _ARRAYS})
            sizes = state.file_sizes.items()
            if any(os.path.getsize(self._writer.workspace.path(name)) < size for name, size in sizes):
                raise CannotResume("its files are shorter than its checkpoint says")
        except CannotResume:
            raise
        except Exception as error:  # whatever is wrong with it, a fresh start mends it
            raise CannotResume(f"its checkpoint is damaged ({error})") from error
        return saved["position"], state
