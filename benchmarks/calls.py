"""Every public call at a small size, a usual one and ten times that, beside pandas, polars and NumPy in memory.

One thing grows at a time: rows, columns, categories, labels, groups or files. A call is a line of Python, as for
`timeit`, over the names of `Inputs`. Each size runs in a fresh process.
"""

import re
import statistics
import subprocess
import sys
import timeit
import warnings
from functools import cached_property

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa

import mmapmatrix as mm
from benchmarks.runner import apart, chosen, measure, read_through, show
from mmapmatrix import decomposition, regress
from mmapmatrix._base.system import trim_heap
from mmapmatrix.numpy import Loader, MatrixDataset, SequenceDataset

# ---- The tables. Each has the columns `x`, `y` and `key`, and a `side` table that joins with it.


def numbers(rows, names):
    return pd.DataFrame(np.random.default_rng(0).random((rows, len(names)), np.float32), columns=names)


def draws(count, rows):
    """Numbers below `count` in a random order, among which each occurs."""
    return np.random.default_rng(count).permutation(rows) % count


def with_rows(size):
    frame = numbers(size, ["x", "y", *"abcdefg"])
    frame["key"] = pd.Categorical.from_codes(draws(20, size), [f"k{n}" for n in range(20)])
    return frame.set_axis(pd.date_range("2000-01-01", periods=size, freq="min", name="time"))


def with_columns(size):
    return numbers(200, ["x", "y", *(f"c{n}" for n in range(size - 2))])


def with_categories(size):
    key = pd.Categorical.from_codes(draws(size, 4 * size), [f"k{n}" for n in range(size)])
    return numbers(4 * size, ["x", "y"]).assign(key=key)


def with_labels(size):
    return numbers(size, ["x", "y"]).set_axis(pd.Index("k" + pd.Series(draws(size, size)).astype(str), name="key"))


def with_groups(size):
    keys = {"key": draws(size, 4 * size), "kind": draws(3, 4 * size)}
    return numbers(4 * size, ["x", "y"]).assign(**{name: key.astype("f4") for name, key in keys.items()})


def with_files(size):
    return numbers(100 * size, ["x", "y", *"abc"])


class Inputs:
    """What a call may name. Each is made when it is first used, which is in a run that is not timed."""

    def __init__(self, make, size, folder):
        self.df, self.size, self.folder = make(size), size, folder
        self.out, self.rows = str(folder / "out"), np.random.default_rng(1).integers(len(self.df), size=64)

    def file(self, name, source=None, **options):
        if not (path := self.folder / name).exists():
            mm.convert(self.df if source is None else source, path, **options)
        return str(read_through(path))

    @property
    def m(self):
        """A new view each time, since a view keeps what it has measured."""
        return self.opened.select()

    @property
    def part(self):
        """A view whose statistics are not stored."""
        return self.opened.select(slice(1, None), exclude=list(self.opened.categories))

    def parts(self, suffix):
        if not (folder := self.folder / suffix).exists():
            folder.mkdir()
            for number, shard in enumerate(self.opened.shards(size=100)):
                mm.convert(shard, folder / f"{number:05}.{suffix}")
        return sorted(map(str, read_through(folder).glob(f"*.{suffix}")))

    npy = cached_property(lambda self: self.file("table.npy"))
    csv = cached_property(lambda self: self.file("table.csv"))
    parquet = cached_property(lambda self: self.file("table.parquet"))
    csvs = cached_property(lambda self: self.parts("csv"))
    npys = cached_property(lambda self: self.parts("npy"))
    opened = cached_property(lambda self: mm.open(self.npy))
    together = cached_property(lambda self: mm.open(self.npys))
    memmap = cached_property(lambda self: np.load(self.npy, mmap_mode="r"))
    pf = cached_property(lambda self: pl.from_pandas(self.df, include_index=self.df.index.name is not None))
    nf = cached_property(lambda self: self.df.select_dtypes("number").iloc[1:])
    array = cached_property(lambda self: np.ascontiguousarray(self.nf))
    names = cached_property(lambda self: list(self.df.columns))
    wanted = cached_property(lambda self: [f"k{n}" for n in range(0, self.size, 100)])
    days = cached_property(lambda self: list(self.df.index.normalize().unique().strftime("%Y-%m-%d")[::2]))
    ds = cached_property(lambda self: MatrixDataset(self.opened, target="y"))
    model = cached_property(lambda self: regress.LinearRegressor(1).fit(self.opened, target="y"))
    saved = cached_property(lambda self: self.model.save(f"{self.out}.model") or f"{self.out}.model")
    side = cached_property(lambda self: mm.open(self.file("side.npy", self.side_df)))
    side_pf = cached_property(lambda self: pl.from_pandas(self.side_df, include_index=True))

    @cached_property
    def side_df(self):
        keys = self.df.reset_index()["key"].drop_duplicates().sample(frac=1, random_state=0)
        return pd.DataFrame({"z": np.ones(len(keys), "f4")}, keys.astype("i8" if keys.dtype == "f4" else str))


# ---- The calls: ours, and then the peers'. `df` is a pandas frame and `pf` a polars one. `nf` and `array` have the
# values of `part`.


def store(source, out, suffix="npy", **options):
    return mm.convert(source, f"{out}.{suffix}", overwrite=True, **options)


def append(frame, out, rows):
    with mm.create(f"{out}.npy", overwrite=True) as writer:
        for start in range(0, len(frame), rows):
            writer.append(frame.iloc[start : start + rows])


def command(*words):
    subprocess.run([sys.executable, "-m", "mmapmatrix", *words], check=True, stdout=subprocess.DEVNULL)


def epoch(dataset):
    return sum(len(y) for _, y in Loader(dataset, 1024, shuffle=True))


def split_xy(rows):
    return np.array(rows[..., 1:]), np.array(rows[..., 0])


EVERY_SHAPE = [
    ("store(csv, out)", "pd.read_csv(csv)", "pl.read_csv(csv, try_parse_dates=True)"),
    ("store(df, out)", "df.to_feather(out, compression='uncompressed')", "pf.write_ipc(out)"),
    ("store(parquet, out)", "pd.read_parquet(parquet)", "pl.read_parquet(parquet)"),
    ("store(m, out, 'csv')", "pf.write_csv(out)"),
    ("store(m, out, 'parquet')", "df.to_parquet(out)", "pf.write_parquet(out)"),
    ("mm.open(npy)", "np.load(npy, mmap_mode='r')"),
    ("mm.verify(npy)",),
    ("m.to_pandas()", "df.copy()", "pf.to_pandas()"),
    ("pa.table(m)", "pa.table(df)"),
    ("m.head()", "df.head()"),
    ("repr(m)", "repr(df)"),
    ("m.describe()", "df.describe()"),
    ("m.profile()", "df.describe(include='all')"),
    ("command('info', npy)",),
    ("command('profile', npy)",),
]
BY_KEY = [
    ("m.value_counts('key')", "df.value_counts('key')", "pf['key'].value_counts(sort=True)"),
    ("m.groupby('key').mean('x')", "df.groupby('key')['x'].mean()", "pf.group_by('key').agg(pl.mean('x')).sort('key')"),
    ("m.split(0.8, 0.2, groups='key')", "df.groupby('key').ngroup()"),
    ("list(m.folds(2, groups='key'))", "df.groupby('key').ngroup()"),
    ("store(m, out, sort_by='key')", "df.sort_values('key')", "pf.sort('key')"),
]
JOIN_ON_KEY = "m.join(side, on='key')", "df.join(side_df, on='key')"
REDUCTIONS = [
    *((f"part.{name}(axis=0)", f"nf.{name}()", f"array.{name}(axis=0)") for name in ("sum", "mean", "std", "max")),
    ("part.mean(axis=1)", "nf.mean(axis=1)", "array.mean(axis=1)"),
    ("part.quantile(0.5)", "nf.median()", "np.median(array, axis=0)"),
    ("part @ array[0]", "nf @ array[0]", "array @ array[0]"),
    ("part.corrwith('y')", "nf.corrwith(nf['y'])"),
    ("part.to_numpy()", "array.copy()"),
]
MODELS = [
    ("regress.LinearRegressor(1).fit(m, target='y')",),
    ("regress.ElasticNetRegressor(0.01).fit(m, target='y')",),
    ("model.predict(m)",),
    ("model.score(m)",),
    ("decomposition.PCA(2).fit(part)",),
    ("epoch(MatrixDataset(m, target='y'))",),
]
ROWS = [
    *EVERY_SHAPE,
    *BY_KEY,
    *REDUCTIONS,
    *MODELS,
    JOIN_ON_KEY,
    ("opened[7]", "memmap[7]"),
    ("opened[rows]", "memmap[rows]"),
    ("opened['x']", "memmap[:, 0]"),
    ("ds[7]", "split_xy(memmap[7])"),
    ("ds[rows]", "split_xy(memmap[rows])"),
    ("opened.loc['2000-01-01', ['x', 'y']]", "df.loc['2000-01-01', ['x', 'y']]"),
    ("m['time.hour']", "df.index.hour", "pf['time'].dt.hour()"),
    ("m.filter({'x': slice(0.5, None)})", "df[df['x'] >= 0.5]", "pf.filter(pl.col('x') >= 0.5)"),
    ("m.filter(lambda r: r['x'] > r['y'])", "df[df['x'] > df['y']]", "pf.filter(pl.col('x') > pl.col('y'))"),
    ("m.filter({'time': days})", "df[df.index.normalize().isin(pd.to_datetime(days))]"),
    ("m.assign(z=lambda r: r['x'] / r['y'])['z']", "df.assign(z=df['x'] / df['y'])['z']"),
    ("m.nlargest(10, 'x')", "df.nlargest(10, 'x')", "pf.top_k(10, by='x')"),
    ("m.sample(5)", "df.sample(5)", "pf.sample(5)"),
    ("m.split(0.8, 0.2)[0].row_numbers()", "df.sample(frac=0.8).index"),
    ("list(m.folds(walk_forward=True))",),
    ("sum(map(len, m.batches(1024)))",),
    ("part.corr()", "nf.corr()", "np.corrcoef(array.T)"),
    ("append(df, out, 10_000)",),
    ("store(m, out, sort_by='x')", "df.sort_values('x')", "pf.sort('x')"),
    ("store(m, out, 'h5')",),
    ("len(mm.open(csv))", "len(pl.read_csv(csv, try_parse_dates=True))"),
    ("epoch(SequenceDataset(m, 8, target='y'))",),
    ("regress.to_lightgbm(m, target='y').construct()",),
    ("regress.to_xgboost(m, target='y')",),
    *((f"m.plot({kind})",) for kind in ("", "'hist'", "'corr'", "'line', y='y'", "'scatter', x='x', y='y'")),
    ("command('convert', csv, '-o', f'{out}.npy', '--overwrite')",),
    ("command('head', npy)",),
    ("command('verify', npy)",),
    ("command('fit', npy, '--target', 'y', '-o', f'{out}.fit', '--overwrite')",),
    ("command('predict', saved, npy, '-o', f'{out}.npy', '--overwrite')",),
]
COLUMNS = [
    *EVERY_SHAPE,
    *REDUCTIONS,
    *MODELS,
    ("m.select(columns=names[::2])", "df[names[::2]]"),
    ("store(csv, out, na_values=dict.fromkeys(names, [-1]))", "pd.read_csv(csv, na_values=dict.fromkeys(names, [-1]))"),
    ("store(m, out, sort_by=names[::10])", "df.sort_values(names[::10])"),
    ("store(m, out, transpose=True)", "df.T.copy()"),
]
CATEGORIES = [
    *EVERY_SHAPE,
    *BY_KEY,
    JOIN_ON_KEY,
    ("m.filter({'key': 'k7'})", "df[df['key'] == 'k7']"),
    ("m.filter({'key': wanted})", "df[df['key'].isin(wanted)]"),
    ("append(df, out, 2000)",),
    ("epoch(MatrixDataset(m, target='y', split_categorical=True))",),
]
LABELS = [
    *EVERY_SHAPE,
    *BY_KEY,
    ("m.join(side)", "df.join(side_df)", "pf.join(side_pf, on='key', maintain_order='left')"),
    ("opened.loc['k7']", "df.loc['k7']"),
    ("opened.loc[wanted]", "df.loc[wanted]"),
    ("m.filter({'key': wanted})", "df[df.index.isin(wanted)]", "pf.filter(pl.col('key').is_in(wanted))"),
]
GROUPS = [
    *BY_KEY,
    JOIN_ON_KEY,
    ("m.split(0.8, 0.2, groups=['key', 'kind'])", "df.groupby(['key', 'kind']).ngroup()"),
    ("m.groupby(['key', 'kind']).std('x')", "df.groupby(['key', 'kind'])['x'].std()"),
]
FILES = [
    ("store(csvs, out)", "pd.concat(map(pd.read_csv, csvs))", "pl.scan_csv(csvs).collect()"),
    ("len(mm.open(csvs))", "len(pl.scan_csv(csvs).collect())"),
    ("len(mm.open(npys))", "sum(len(np.load(path, mmap_mode='r')) for path in npys)"),
    ("store(together, out)",),
    ("together[rows]",),
    ("repr(together)",),
    ("mm.verify(npys)",),
    ("epoch(MatrixDataset(together, target='y'))",),
]
GROWING = {
    "rows": (with_rows, 100, 500_000, ROWS),
    "columns": (with_columns, 10, 2000, COLUMNS),
    "categories": (with_categories, 25, 30_000, CATEGORIES),
    "labels": (with_labels, 100, 300_000, LABELS),
    "groups": (with_groups, 25, 100_000, GROUPS),
    "files": (with_files, 5, 500, FILES),
}
"""What makes the table, its small and its usual size, and the calls."""

# ---- Timing

_LEAST_SECONDS = 0.01  # of a timed loop
_SLOW_SECONDS = 0.5  # a contender that takes longer is timed only once
_ONLY_IN_CALLS = pa, decomposition, regress, SequenceDataset  # linters do not look into the strings


def library_of(code):
    names = set(compile(code, code, "eval").co_names)
    return "polars" if names & {"pf", "pl"} else "pandas" if names & {"df", "nf", "pd"} else "NumPy"


def require_agreement(code, ours, theirs):
    """Numbers must be close, and tables as long. A peer that only stands in for the work has nothing to compare."""
    if isinstance(ours, np.ndarray) and ours.dtype.kind == "f" and ours.shape == np.shape(theirs):
        assert np.allclose(ours, theirs, rtol=0.02), code  # the peers' float32 sums drift
    elif (
        isinstance(ours, mm.Matrix | pd.DataFrame | pd.Series)
        and hasattr(theirs, "shape")
        and not code.endswith("describe()")
    ):
        assert len(ours) == len(theirs), code


def function_of(code, inputs):
    """A call as a function. Its names are looked up now, but for the views that must be new each time."""
    names = [name for name in re.findall(r"(?<![\w.'])\w+", code) if name in dir(inputs)]
    function = eval(f"lambda m=None, part=None: {code}", globals() | {name: getattr(inputs, name) for name in names})
    if "m" in names:
        return lambda: function(m=inputs.m)
    return (lambda: function(part=inputs.part)) if "part" in names else function


def median_seconds(works, repeats):
    """The time of one call of each. They take turns, and a quick one is looped."""
    firsts = [timeit.timeit(work, number=1) for work in works]
    loops, times = [max(int(_LEAST_SECONDS / first), 1) for first in firsts], [[] for _ in works]
    for _ in range(repeats):
        for work, first, number, found in zip(works, firsts, loops, times, strict=True):
            found.append(first if first > _SLOW_SECONDS else timeit.timeit(work, number=number) / number)
    return list(map(statistics.median, times))


def time_calls(growing, calls, size, folder, options):
    """For each call, its seconds and added private bytes, and the seconds of each library beside it."""
    warnings.simplefilter("ignore", mm.MatrixWarning)
    inputs, found = Inputs(GROWING[growing][0], size, folder), {}
    for call in calls:
        ours, *peers = (function_of(code, inputs) for code in call)
        result = ours()
        for peer in peers:
            require_agreement(call[0], result, peer())
        del result
        trim_heap()
        added = measure(ours, watch_memory=True)[1]["added"]
        own, *theirs = median_seconds([ours, *peers], options.repeats)
        beside = dict(zip(map(library_of, call[1:]), theirs, strict=True))
        found[call[0]] = {"seconds": own, "added": added, "peers": beside}
    return found


def ratios(sizes, libraries=("pandas", "polars", "NumPy")):
    """Our time over that of the fastest of these libraries, at each size, and which that is at the largest."""
    times = [{name: each["peers"][name] for name in libraries if name in each["peers"]} for each in sizes]
    if not times[-1]:
        return ""
    found = (f"{each['seconds'] / min(peers.values()):.2f}" for each, peers in zip(sizes, times, strict=True))
    return " / ".join(found) + f" {min(times[-1], key=times[-1].get)}" * (len(libraries) > 1)


def every(options):
    """The time and memory of every call as its input grows, against the strongest of pandas, polars and NumPy."""
    results = {}
    named = {f"{growing}: {call[0]}": call for growing, (*_, calls) in GROWING.items() for call in calls}
    wanted = chosen(named, options)
    for growing, (_, small, usual, _) in GROWING.items():
        if not (calls := [call for name, call in wanted.items() if name.startswith(growing)]):
            continue
        for size in (small, *(int(usual * options.scale * factor) for factor in (1, 10))):
            (folder := options.folder / f"calls-{growing}-{size}").mkdir(exist_ok=True)
            for code, figures in apart(time_calls, growing, calls, size, folder, options).items():
                results.setdefault(f"{growing}: `{code}`", {"sizes": []})["sizes"].append(figures)
    columns = {
        "ms: small / usual / tenfold": lambda row: " / ".join(f"{1000 * it['seconds']:.3g}" for it in row["sizes"]),
        "growth": lambda row: f"{row['sizes'][2]['seconds'] / row['sizes'][1]['seconds']:.1f}×",
        "private MB": lambda row: " / ".join(f"{it['added'] / 1e6:.0f}" for it in row["sizes"][1:]),
        "time / pandas'": lambda row: ratios(row["sizes"], ["pandas"]),
        "time / the fastest's": lambda row: ratios(row["sizes"]),
    }
    show("Every call", results, columns)


CASES = [every]
