"""An example of a source: the table `rows` of an SQLite database."""

import sqlite3
from contextlib import closing
from functools import partial

import numpy as np

from mmapmatrix._convert.sources.typed import Loaded, TypedSource
from mmapmatrix._io.paths import identify
from mmapmatrix._table.plan import Offer


class SqliteSource(TypedSource):
    def describe(self):
        path = self.request.paths[0]
        names = tuple(name for _, name, *_ in query(path, "pragma table_info(rows)"))
        return Offer(names, where=path)

    def pieces(self):
        (path,) = self.request.paths
        self.identities.append(identify(path).to_json())
        ((count,),) = query(path, "select count(*) from rows")
        count = count if self.request.options.nrows is None else min(count, self.request.options.nrows)
        for start in range(self.rows_done, count, 1000):
            yield self.piece(partial(self.load, path, start, min(1000, count - start)), 0, start, path)

    def load(self, path, start, count, dtype):
        rows = np.array(query(path, "select * from rows order by rowid limit ? offset ?", count, start), float)
        return Loaded(rows[:, self.plan.places], {place: rows[:, place] for place in self.cell_places})


open_source = SqliteSource


def query(path, text, *values):
    with closing(sqlite3.connect(path)) as database:
        return database.execute(text, values).fetchall()


def write(path, values):
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("create table rows (a, b)")
        database.executemany("insert into rows values (?, ?)", values.tolist())
    return path
