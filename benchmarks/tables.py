"""An ordinary table, converted with no options: an id, two times, three categories and ten amounts."""

import os
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.runner import apart, chosen, measure, medians, megabytes, recache, show, show_times

ROWS = 2_500_000
_PIECE_ROWS = 250_000
CATEGORIES = {"vendor": 4, "zone": 260, "payment": 6}
AMOUNTS = [f"amount {number}" for number in range(10)]
FORMS = {
    "bare": "ISO times, and amounts as bare numbers",
    "signs": "ISO times, and amounts with a dollar sign, which polars leaves as text",
    "european": "times as 31/12/2023 23:59, and amounts as bare numbers",
}


def piece(first):
    import polars as pl

    random, numbers = np.random.default_rng(first), np.arange(first, first + _PIECE_ROWS)
    start = np.datetime64("2023-01-13", "ms") + (numbers * 7 + random.integers(600, size=_PIECE_ROWS)) * 1000
    columns = {
        "id": "T" + pl.Series(numbers * 7919 % 10**10).cast(pl.String).str.zfill(10),
        "start": start,
        "end": start + random.integers(60, 7200, _PIECE_ROWS) * 1000,
        **{
            name: f"{name} " + pl.Series(random.integers(count, size=_PIECE_ROWS)).cast(pl.String)
            for name, count in CATEGORIES.items()
        },
        **{name: random.lognormal(at / 3, 0.8, _PIECE_ROWS).round(2) for at, name in enumerate(AMOUNTS)},
    }
    return pl.DataFrame(columns)


def written(folder, form, rows):
    import polars as pl

    path = folder / f"trips-{form}-{rows}.csv"
    spelling = "%d/%m/%Y %H:%M:%S" if form == "european" else "%Y-%m-%d %H:%M:%S"
    if not path.exists():
        with (folder / "unfinished").open("wb") as file:
            for first in range(0, rows, _PIECE_ROWS):
                frame = piece(first)
                if form == "signs":
                    cents = pl.col(AMOUNTS).cast(pl.Decimal(12, 2)).cast(pl.String)
                    frame = frame.with_columns(("$" + cents).name.keep())
                frame.write_csv(file, include_header=not first, datetime_format=spelling, float_precision=2)
        (folder / "unfinished").rename(path)
    return recache(path)


def ours(path, rows):
    import h5py  # noqa: F401

    import mmapmatrix as mm

    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        mm.convert(path, Path(folder, "imports.npy"), nrows=10)
        os.sync()
        matrix, figures = measure(partial(mm.convert, path, Path(folder, "out.npy")))
        found, last = matrix.select(slice(-_PIECE_ROWS, None)).to_pandas().reset_index(), piece(rows - _PIECE_ROWS)
        for name in last.columns:
            expected = last[name].to_numpy()
            np.testing.assert_array_equal(
                found[name].to_numpy(), expected.astype("f4") if name in AMOUNTS else expected
            )
        assert (len(matrix), list(matrix.categories)) == (rows, list(CATEGORIES))
    return figures


def polars(path, rows, is_told):
    """Into memory, with the dates parsed. It keeps no file."""
    import polars as pl

    types = dict.fromkeys(["start", "end"], pl.Datetime) | dict.fromkeys(CATEGORIES, pl.Categorical)
    options = {"schema_overrides": types, "quote_char": None} if is_told else {"try_parse_dates": True}
    pl.read_csv(path, n_rows=10, **options)
    frame, figures = measure(partial(pl.read_csv, path, **options))
    assert (len(frame), frame["end"][-1]) == (rows, piece(rows - _PIECE_ROWS)["end"][-1])
    return figures


def rows_at(scale):
    return max(round(ROWS * scale / _PIECE_ROWS), 1) * _PIECE_ROWS


def whole(options):
    """Beside polars, which only reads the table into memory."""
    rows = rows_at(options.scale)
    for form, title in chosen(FORMS, options).items():
        path = written(options.folder, form, rows)
        runs = {
            "mmapmatrix": partial(apart, ours, path, rows),
            "polars, try_parse_dates": partial(apart, polars, path, rows, False),
            "polars, told the types": partial(apart, polars, path, rows, True),
        }
        more = {"peak MB": megabytes("peak"), "CPU seconds": "{cpu:.2f}"}
        show_times(f"{title}; {path.stat().st_size / 1e6:,.0f} MB", medians(runs, options.repeats), **more)


def growth(options):
    """Time for a row, and memory, at two sizes."""
    sizes = [rows_at(options.scale * factor) for factor in (1, 10)]
    runs = {f"{rows:,} rows": partial(apart, ours, written(options.folder, "bare", rows), rows) for rows in sizes}
    show(FORMS["bare"], medians(runs, options.repeats), {"seconds": "{seconds:.3g}", "peak MB": megabytes("peak")})


CASES = [whole, growth]
