"""Where a loader stands, and its saved form."""

import dataclasses
import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from mmapmatrix._base import listed, quoted
from mmapmatrix._load.features import Spec
from mmapmatrix._load.order import Schedule, Shuffle, Tiling
from mmapmatrix._view.view import View

STATE_VERSION = 3
_ADDITIONS = ("sequences", "weights")
"""The keys of `data` that only some loaders have."""
_SAMPLED_ROWS = 16


@dataclass(frozen=True)
class Stage:
    """Steps taken with one world size and batch size."""

    world_size: int
    batch_size: int
    drop_last: bool
    steps: int = 0


@dataclass(frozen=True)
class Position:
    """A point in an epoch. Each stage shared out what the ones before it had left."""

    epoch: int
    stages: tuple[Stage, ...] = ()

    def continued_as(self, stage: Stage) -> "Position":
        """The same point, with a last stage that has the settings of `stage`."""
        taken = tuple(earlier for earlier in self.stages if earlier.steps)
        goes_on = taken and dataclasses.replace(taken[-1], steps=0) == stage
        return Position(self.epoch, taken if goes_on else (*taken, stage))

    def advanced(self, steps: int) -> "Position":
        *earlier, last = self.stages
        return Position(self.epoch, (*earlier, dataclasses.replace(last, steps=last.steps + steps)))

    def schedule(self, rows: int) -> Schedule:
        """The schedule of the last stage, from its first step."""
        intervals: tuple[range, ...] = (range(rows),)
        for stage in self.stages:
            schedule = Schedule(intervals, stage.world_size, stage.batch_size, stage.drop_last)
            if not 0 <= stage.steps <= schedule.steps:
                raise ValueError("this loader state is damaged: it counts steps that its epoch does not have")
            intervals = schedule.left_after(stage.steps)
        return schedule


@dataclass
class Pass:
    """One run through a loader."""

    start: Position
    steps: int
    handed_over: int = 0
    overtaken: int = 0
    """How many later passes have got under way since this one's last batch."""
    is_inner: bool = False
    """Whether an earlier pass has gone on since this one began."""

    @property
    def is_peek(self) -> bool:
        return self.handed_over <= 1


def describe_data(view: View, tiling: Tiling) -> dict[str, Any]:
    """What tells these rows from others. It holds no path, so that a copy of the file will do."""
    store = view.store
    store.require_whole()
    count = store.shape[0]
    sample = store.take(np.arange(_SAMPLED_ROWS if count else 0) * (count - 1) // (_SAMPLED_ROWS - 1))
    views = list(view.with_wrapped())  # a wrapper has no checksums, and hides which rows were selected before it
    stores = [each.store for each in views]
    selection = " ".join(each.rows.fingerprint() for each in views)
    held = "".join(f" {each.held_checksum}" for each in stores if each.held_checksum is not None)
    checksums = [each.metadata.checksums for each in stores if each.files and not each.wrapped]
    known = [each.tobytes() for each in checksums if each is not None]
    return {
        "rows": tiling.rows,
        "selection": _digest(selection.encode()),
        "values": _digest(f"{store.shape} {store.dtype}{held}".encode() + sample.tobytes()),
        "checksums": _digest(b"".join(known)) if len(known) == len(checksums) else None,
        "blocks": _digest(tiling.fingerprint().encode()),
    }


def describe_additions(**things: Any) -> dict[str, str]:
    """Digests of whatever else the order rests on. Each thing is None, or has a fingerprint."""
    return {name: _digest(thing.fingerprint().encode()) for name, thing in things.items() if thing is not None}


def save_state(position: Position, seed: int, shuffle: Shuffle, data: Mapping[str, Any]) -> dict[str, Any]:
    return {
        "version": STATE_VERSION,
        "data": dict(data),
        "shuffle": shuffle,
        "seed": seed,
        "epoch": position.epoch,
        "stages": [dataclasses.asdict(stage) for stage in position.stages if stage.steps],
    }


def load_state(state: Mapping[str, Any], shuffle: Shuffle, data: Mapping[str, Any]) -> tuple[Position, int]:
    """The position and the seed, once the state is known to be for this order of these rows."""
    if not isinstance(state, Mapping) or "version" not in state:
        raise ValueError("this is not the state_dict of a Loader")
    if state["version"] not in (1, 2, STATE_VERSION):  # version 1 had none of the additions
        raise ValueError(f"this loader state has version {state['version']!r}; upgrade mmapmatrix to use it")
    try:
        position = Position(state["epoch"], tuple(Stage(**stage) for stage in state["stages"]))
        seed, saved_shuffle = state["seed"], state["shuffle"]
        saved = {name: state["data"][name] for name in data if name not in _ADDITIONS}
        counts = [count for stage in position.stages for count in (stage.world_size, stage.batch_size, stage.steps)]
        is_sound = all(type(count) is int for count in [seed, position.epoch, *counts])
    except (KeyError, TypeError):
        is_sound = False
    if not is_sound or position.epoch < 0 or min(counts, default=1) < 1:
        raise ValueError("this loader state is damaged")
    for name in (name for name in _ADDITIONS if state["data"].get(name) != data.get(name)):
        was = "without" if name not in state["data"] else "with other" if name in data else "with"
        raise ValueError(
            f"this loader state was saved {was} {name}; make the dataset and the loader as they were, "
            "or start a new epoch with set_epoch"
        )
    differing = [name for name in saved if None not in (saved[name], data[name]) and saved[name] != data[name]]
    if differing:
        raise ValueError(
            f"this loader state is from other data (what differs: {', '.join(differing)}); "
            "open the same file and split it the same way, or start a new epoch with set_epoch"
        )
    if saved_shuffle != shuffle:
        raise ValueError(f"this loader state was saved with shuffle={saved_shuffle!r}, not {shuffle!r}")
    if position.stages:
        position.schedule(data["rows"])
    return position, seed


def saved_sequences(state: Any) -> Any:
    """The digest of a state's sequences, if it has one."""
    data = state.get("data") if isinstance(state, Mapping) else None
    return data.get("sequences") if isinstance(data, Mapping) else None


def require_same_classes(state: Any, view: View, spec: Spec) -> None:
    """Before version 3, classes were numbered by their codes. A model that resumes must not find them swapped."""
    if not isinstance(state, Mapping) or state.get("version") not in (1, 2):
        return
    for name in (name for name in spec.targets if name in spec.categories):
        if spec.categories[name] == view.order_of(name).in_order != tuple(view.categories[name]):
            raise ValueError(
                f"this loader state was saved when the classes of {quoted(name)} were numbered as they first appear "
                f"({listed(view.categories[name])}), and they now go by their texts; to keep those numbers, make the "
                f"dataset like= its saved spec, or list them in that order in categorical={{{quoted(name)}: [...]}}"
            )


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]
