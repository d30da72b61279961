"""Steps that can follow each other in any order. Each is taken by a matrix, and by pandas on its own."""

import pickle
import random
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import mmapmatrix as mm
from tests.seams.meters import owners, sorted_readings, weather

NUMBER = "number in the opened matrix"


@dataclass(frozen=True)
class Both:
    matrix: mm.Matrix
    numbered: pd.DataFrame
    folder: Path

    @classmethod
    def start(cls, matrix, folder):
        return cls(matrix, None, folder).reopened(matrix, sorted_readings())

    @property
    def frame(self):
        return self.numbered.drop(columns=NUMBER)

    def then(self, matrix, numbered):
        return replace(self, matrix=matrix, numbered=numbered)

    def reopened(self, matrix, frame):
        return self.then(matrix, frame.assign(**{NUMBER: np.arange(len(frame))}))

    def new_path(self, suffix):
        return self.folder / f"{len(list(self.folder.iterdir()))}{suffix}"

    def with_ids(self, part):
        """For a random choice, of which pandas can check only that it has whole rows, in their order."""
        return self.then(part, self.numbered[self.numbered["id"].isin(part["id"])])


def _join(both, other, table, on, how):
    if table.columns[0] in both.frame:
        return both
    keys = both.frame.index if on is None else both.frame[on]
    added = {name: column.to_numpy() for name, column in table.reindex(keys).items()}
    is_kept = np.asarray(keys.isin(table.index)) | (how == "left")
    return both.then(both.matrix.join(other, on=on, how=how), both.numbered.assign(**added)[is_kept])


def join_owners(both):
    return _join(both, owners(), owners(), "meter", "inner")


def join_stored_owners(both):
    other = mm.convert(owners(), both.new_path(".h5"), categorical="site", compression="gzip")
    return _join(both, other.select(slice(None, None, -1)), owners(), "meter", "left")


def join_weather(both):
    return _join(both, weather(), weather(), None, "left")


def join_joined_weather(both):
    """The other side is itself a join, of a matrix in two parts."""
    parts = [both.new_path(f"-{at}.npy") for at in range(2)]
    for path, rows in zip(parts, (slice(30), slice(30, None)), strict=True):
        mm.convert(weather().iloc[rows, :1], path, dtype="float16")
    return _join(both, mm.open(parts).join(weather()["stress"].sort_index()), weather(), None, "inner")


def filter_by_values(both):
    frame = both.numbered
    kept = frame[frame["state"].isin(["on", "off", "fault"]) & (frame["shape.1"] < 10.5)]
    return both.then(both.matrix.filter({"state": ["on", "off", "fault"], "shape.1": slice(10.5)}), kept)


def filter_by_time(both):
    kept = both.numbered[both.numbered.index >= "2024-01-01 09:00"]
    return both.then(both.matrix.filter({"time": slice("2024-01-01T09", None)}), kept)


def filter_by_function(both):
    def is_kept(rows):
        is_south = rows["site"] == "south" if "site" in rows.columns else False
        return (rows["meter"] != "m02") & ~(is_south & (rows["volts"] > 230))

    return both.then(both.matrix.filter(is_kept), both.numbered[is_kept(both.frame)])


def reverse(both):
    return both.then(both.matrix.select(slice(None, None, -1)), both.numbered[::-1])


def trim(both):
    return both.then(both.matrix.select(slice(7, -5)), both.numbered[7:-5])


def scramble(both):
    rows = np.random.default_rng(0).permutation(len(both.matrix))[3:]
    return both.then(both.matrix.select(rows), both.numbered.iloc[rows])


def rotate_columns(both):
    names = [*both.matrix.columns[3:], *both.matrix.columns[:3]]
    return both.then(both.matrix.select(columns=names), both.numbered[[*names, NUMBER]])


def drop_a_column(both):
    names = [name for name in both.matrix.columns if name in ("shape.2", "rooms")]
    return both.then(both.matrix.select(exclude=names), both.numbered.drop(columns=names))


def split(both):
    first, second = both.matrix.split(0.8, 0.2, seed=3)
    assert sorted([*first["id"], *second["id"]]) == sorted(both.frame["id"])
    return both.with_ids(first)


def fold_by_meter(both):
    train, valid = map(both.with_ids, both.matrix.folds(4, groups="meter")[1])
    assert len(train.frame) + len(valid.frame) == len(both.frame)
    assert not set(train.frame["meter"]) & set(valid.frame["meter"])
    return train


def walk_forward(both):
    times = both.frame.index.unique().sort_values()
    past = both.numbered[both.frame.index < times[-(len(times) // 8) - 1]]
    return both.then(both.matrix.folds(7, groups="time", walk_forward=True, gap=1)[-1][0], past)


def sort(both, suffix=".npy", **options):
    """Categories sort by their codes, which is the one thing that pandas is told."""
    meters = pd.Categorical(both.frame["meter"], both.matrix.categories["meter"])
    order = np.lexsort([both.frame.index, meters.codes])
    matrix = mm.convert(both.matrix, both.new_path(suffix), sort_by=["meter", "time"], **options)
    return both.reopened(matrix, both.frame.iloc[order])


def sort_into_hdf5(both):
    return sort(both, ".h5", compression="gzip")


def save_as_parquet(both):
    return both.reopened(mm.convert(both.matrix, both.new_path(".parquet")), both.frame)


def save_as_csv(both):
    return both.reopened(mm.convert(both.matrix, both.new_path(".csv")), both.frame)


def save_in_parts(both):
    paths = []
    for at, shard in enumerate(both.matrix.shards(size=97)):
        paths.append(both.new_path(".npy" if at % 3 == 2 else ".h5"))
        mm.convert(shard, paths[-1], compression="gzip" if at % 3 == 0 else None)
    return both.reopened(mm.open(paths), both.frame)


def append_in_shards(both):
    path = both.new_path(".h5")
    with mm.create(path) as writer:
        for shard in both.matrix.shards(size=150):
            writer.append(shard)
    return both.reopened(mm.open(path), both.frame)


def unpickle(both):
    return both.then(pickle.loads(pickle.dumps(both.matrix)), both.numbered)


JOINS = [join_owners, join_stored_owners, join_weather, join_joined_weather]
KEEPING_SERIES = [filter_by_values, filter_by_time, filter_by_function, reverse, trim, rotate_columns]
KEEPING_SERIES += [drop_a_column, fold_by_meter, walk_forward, unpickle]
"""Each meter's rows stay together."""
SAVING = [sort, sort_into_hdf5, save_as_parquet, save_as_csv, append_in_shards]


def chains(quick, all_told):
    """Numbers that tell the chains of one test apart. All but the first few run only on request."""
    return [*range(quick), *(pytest.param(at, marks=pytest.mark.exhaustive) for at in range(quick, all_told))]


def random_steps(seed, others):
    """Two joins and three other steps, in any order."""
    chance = random.Random(seed)
    steps = [chance.choice(JOINS[:2]), chance.choice(JOINS[2:]), *chance.sample(others, 3)]
    chance.shuffle(steps)
    return steps


def after(steps, matrix, folder):
    both = Both.start(matrix, folder)
    for step in steps:
        print(step.__name__)  # shown if the test fails
        both = step(both)
    return both
