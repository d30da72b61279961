"""Quartiles beside polars, profiles, plots beside datashader and polars, and the display of a sparse terabyte."""

import io
import statistics
from functools import partial

import numpy as np
import pandas as pd

import mmapmatrix as mm
from benchmarks.runner import (
    CORES,
    apart,
    evict,
    measure,
    median_times,
    medians,
    needs,
    recache,
    show,
    show_times,
    sparse,
    written,
)

# ---- Quartiles and profiles

QUARTILES = [0.25, 0.5, 0.75]
DRAWS = {
    "normal": lambda rng, shape: rng.standard_normal(shape, np.float32),
    "skewed": lambda rng, shape: np.exp(rng.standard_normal(shape, np.float32)),
    "rounded": lambda rng, shape: (20 + 5 * rng.standard_normal(shape, np.float32)).round(1),
    "counts": lambda rng, shape: np.floor(3 * rng.standard_exponential(shape, np.float32)),
    "flags": lambda rng, shape: rng.random(shape, np.float32) < 0.3,
    "doubles": lambda rng, shape: rng.standard_normal(shape),
}
MIXED = ["normal", "skewed", "rounded", "counts", "flags"]


def drawn(options, kinds, rows, width=100):
    """Equally many columns of each kind. The first has -999.9 in its last rows."""
    random, rows = np.random.default_rng(0), int(rows * options.scale)

    def fill(piece, numbers):
        piece[:] = np.hstack([DRAWS[kind](random, (len(piece), width // len(kinds))) for kind in kinds])
        piece[numbers >= rows - 40, 0] = -999.9

    path = options.folder / f"{'-'.join(kinds)}-{rows}x{width}.npy"
    return written(path, rows, width, fill, dtype="float64" if kinds == ["doubles"] else "float32")


def quartiles(options):
    """Exact quartiles of a cached matrix, and in polars in memory."""
    import polars as pl

    one_by_one = [pl.all().quantile(share, "linear").name.suffix(f" {share}") for share in QUARTILES]
    for kind in ("normal", "doubles"):
        matrix = mm.open(recache(drawn(options, [kind], 1e6)))
        frame = pl.from_numpy(np.asfortranarray(matrix), orient="row")
        works = {
            "mmapmatrix": partial(matrix.quantile, QUARTILES),
            "polars, one by one": lambda frame=frame: frame.select(one_by_one).to_numpy().reshape(3, -1),
            "polars, together": lambda frame=frame: np.transpose(
                frame.select(pl.all().quantile(QUARTILES, "linear")).row(0)
            ),
        }
        ours, *others = (work() for work in works.values())
        assert np.array_equal(ours[:, :2], np.quantile(matrix[:, :2], QUARTILES, axis=0))
        assert all(np.allclose(ours, other, rtol=1e-6) for other in others)
        show_times(f"Quartiles of {matrix.shape} {matrix.dtype}", median_times(works, options.repeats))


def profile(options):
    """A profile of a cached matrix, against its quartiles."""
    normal, mixed = (mm.open(recache(drawn(options, kinds, 2.5e6))) for kinds in (["normal"], MIXED))
    counts = mixed.select(columns=slice(60, None))
    for name, matrix in {
        "Normal columns": normal,
        "Mixed columns": mixed,
        "Counts and flags": counts,
    }.items():
        report = matrix.profile()
        assert np.array_equal(report.to_pandas()[["25%", "50%", "75%"]].T, matrix.quantile(QUARTILES))
        assert [each.kind for each in report.findings] == ["missing_code"] * (matrix is not counts)
        works = {"quartiles": partial(matrix.quantile, QUARTILES), "profile": matrix.profile}
        show_times(f"{name}, {matrix.nbytes / 1e9:g} GB", median_times(works, options.repeats))


def profile_here(path):
    report, figures = measure(mm.open(path).profile)
    assert "missing_code" in [finding.kind for finding in report.findings]
    return figures | {"read": figures["read"] / path.stat().st_size}


@needs("cap")
def beyond_memory(options):
    """A profile of a cold file, once."""
    paths = [drawn(options, MIXED, rows, width) for rows, width in [(1e7, 100), (1e4, 50_000)]]
    results = {str(mm.open(path).shape): apart(profile_here, evict(path), cap=options.cap) for path in paths}
    show(
        "A profile of float32 under the cap",
        results,
        {"seconds": "{seconds:.1f}", "times read": "{read:.2f}"},
    )


# ---- Plots

SQUARES, LINE_PIXELS = (256, 208), (800, 300)


def points(options):
    """A file of ours, which has its statistics, and the same values as NumPy saves them."""
    count, random = int(50_000_000 * options.scale), np.random.default_rng(0)

    def fill(piece, numbers):
        random.standard_normal(dtype="float32", out=piece)[:, 1] += piece[:, 0] / 2

    ours = written(options.folder / f"points-{count}.npy", count, 2, fill, columns=["0", "1"])
    np.save(foreign := options.folder / "points-plain.npy", np.load(ours))
    return mm.open(recache(ours)), mm.open(recache(foreign))


def compare_plots(title, plot, matrices, shade, frame, ranges, repeats):
    """datashader only counts, and is warm. Ours makes the whole figure, from the file."""
    import dask.dataframe
    from matplotlib import pyplot

    pyplot.switch_backend("agg")
    parts = dask.dataframe.from_pandas(frame, npartitions=len(CORES)).persist()
    works = {
        "mmapmatrix": lambda: pyplot.close(plot(matrices[0])),
        "with no stored statistics": lambda: pyplot.close(plot(matrices[1])),
        "and saved as a PNG": lambda: (figure := plot(matrices[0])).savefig(io.BytesIO()) or pyplot.close(figure),
        "datashader": partial(shade, frame, {}),
        "given the ranges": partial(shade, frame, ranges),
        "given them, on Dask": partial(shade, parts, ranges),
    }
    median_times(works, 1)
    show_times(f"{title} of {len(frame):,} points", median_times(works, repeats))


def scatter(options):
    """A scatter of every row, beside datashader."""
    import datashader

    def plot(matrix):
        return matrix.plot("scatter", x="0", y="1")

    def shade(frame, ranges):
        return datashader.Canvas(*SQUARES, **ranges).points(frame, "x", "y").values

    count = len((matrices := points(options))[0])
    frame = pd.DataFrame({"x": matrices[0]["0"].copy(), "y": matrices[0]["1"].copy()})
    ranges = {f"{name}_range": (float(frame[name].min()), float(frame[name].max())) for name in "xy"}
    for matrix in matrices:
        counts = plot(matrix).axes[0].images[0].get_array().filled(0)
        assert counts.sum() == count
        # Points on an edge may round apart.
        assert np.abs(counts - shade(frame, ranges)).sum() <= count / 10_000
    compare_plots("A scatter", plot, matrices, shade, frame, ranges, options.repeats)


def line(options):
    """A line through every row, beside datashader."""
    import datashader

    def plot(matrix):
        return matrix.plot("line", y="1")

    def shade(frame, ranges):
        return datashader.Canvas(*LINE_PIXELS, **ranges).line(frame, "x", "y").values

    count = len((matrices := points(options))[0])
    frame = pd.DataFrame({"x": np.arange(count), "y": matrices[0]["1"].copy()})
    low, high = float(frame["y"].min()), float(frame["y"].max())
    ranges = {"x_range": (0, count - 1), "y_range": (low, high)}
    their_tops = LINE_PIXELS[1] - shade(frame, ranges)[::-1].argmax(axis=0)
    our_tops = (plot(matrices[0]).axes[0].lines[0].get_ydata() - low) / (high - low) * LINE_PIXELS[1]
    assert np.quantile(np.abs(our_tops - their_tops), 0.95) <= 1
    compare_plots("A line", plot, matrices, shade, frame, ranges, options.repeats)


def trips(options):
    """Distances from 0 to 10, fares that rise with them, and four vendors."""
    count, random = int(50_000_000 * options.scale), np.random.default_rng(0)

    def fill(piece, numbers):
        distances = 10 * random.random(len(piece), "float32")
        vendors = random.integers(0, 4, len(piece))
        piece[:] = np.column_stack([distances, 3 * distances + vendors + random.random(len(piece)), vendors])

    names, vendors = ["distance", "fare", "vendor"], {"vendor": list("abcd")}
    path = written(options.folder / f"trips-{count}.npy", count, 3, fill, columns=names, categories=vendors)
    return mm.open(recache(path))


def hue(options):
    """A scatter with a colour for each category, beside datashader's counts by category."""
    import datashader
    from matplotlib import colors, pyplot

    def plot():
        return matrix.plot("scatter", x="distance", y="fare", hue="vendor")

    def shade():
        return datashader.Canvas(*SQUARES, **ranges).points(frame, "distance", "fare", datashader.by("vendor")).values

    pyplot.switch_backend("agg")
    matrix = trips(options)
    frame = matrix.to_pandas()
    ranges = {f"{axis}_range": (frame[name].min(), frame[name].max()) for axis, name in zip("xy", frame, strict=False)}
    figure, counts = plot(), shade()
    cells, is_pure = figure.axes[0].images[0].get_array(), np.count_nonzero(counts, axis=-1) == 1
    palette = colors.to_rgba_array([patch.get_facecolor() for patch in figure.legends[0].get_patches()])
    # Points on an edge may round apart.
    assert (cells[is_pure, :3] == palette[counts.argmax(axis=-1)[is_pure], :3]).all(axis=-1).mean() > 0.99
    works = {"mmapmatrix": lambda: pyplot.close(plot()), "datashader, given the ranges": shade}
    show_times(f"A scatter of {len(frame):,} points in four colours", median_times(works, options.repeats))


def mean(options):
    """Means and spreads in 50 bins, alone and for each category, beside polars in memory, which draws nothing."""
    import polars as pl
    from matplotlib import pyplot

    def plot(hue):
        return matrix.plot("mean", x="distance", y="fare", hue=hue, bins=50, range=(0, 10))

    def group(hue):
        keys, fare = [*filter(None, [hue]), "distance"], pl.col("fare")
        binned = frame.lazy().with_columns((pl.col("distance") * 5).cast(pl.UInt8).clip(0, 49))
        return binned.group_by(keys).agg(fare.mean(), std=fare.std()).sort(keys).collect()

    pyplot.switch_backend("agg")
    matrix = trips(options)
    frame = pl.from_numpy(np.asfortranarray(matrix), list(matrix.columns), orient="row").cast({"vendor": pl.UInt8})
    for hue in None, "vendor":
        curves = [line.get_ydata() for line in plot(hue).axes[0].lines if not line.get_label().startswith("_")]
        assert np.allclose(np.concatenate(curves), group(hue)["fare"], rtol=1e-3)
        works = {"mmapmatrix": lambda hue=hue: pyplot.close(plot(hue)), "polars": partial(group, hue)}
        show_times(f"Means of {len(frame):,} rows, with hue={hue!r}", median_times(works, options.repeats))


# ---- A sparse terabyte


def summary_here(path):
    text, figures = measure(lambda: (matrix := mm.open(path))._repr_html_() + repr(matrix))
    assert text.count("1.0 TB on disk") == 2
    return figures


def summary(options):
    """Opening a sparse terabyte, and its summary as HTML and as text."""
    path = options.folder / "sparse.npy"

    def run(width, order):
        return apart(summary_here, sparse(path, 1e12, width, order == "F"))

    layouts = (100, "C"), (50_000, "C"), (100, "F")
    runs = {f"{width:,} columns, {order} order": partial(run, width, order) for width, order in layouts}
    show_times("Open and summarize", medians(runs, options.repeats))
    path.unlink()


# Both scripts resolve after the frame in which the grid has all its cells was painted.
_PAINTED = """
const painted = async (isReady) => {
  const frame = () => new Promise(requestAnimationFrame);
  const grid = () => document.querySelector(".mm-table[aria-busy=false]");
  while (!(grid() && isReady(grid()))) await frame();
  await frame();
};"""
OPENING = f"""async () => {{ {_PAINTED}
  const old = document.querySelector(".mm-table"), started = performance.now();
  jupyterapp.commands.execute("notebook:run-cell");
  await painted((grid) => grid !== old);
  return (performance.now() - started) / 1000;
}}"""
JUMPING = f"""async (row) => {{ {_PAINTED}
  const box = document.querySelector(".mm-boxes input"), started = performance.now();
  box.value = row;
  box.dispatchEvent(new KeyboardEvent("keydown", {{ key: "Enter" }}));
  await painted((grid) => grid.querySelector(".mm-line.mm-current .mm-number")?.textContent === row);
  return (performance.now() - started) / 1000;
}}"""


def browse(options):
    """From a key press to the painted cells, in JupyterLab. It needs the `browser` group and Chromium."""
    from tests.jupyterlab.lab import notebook_in

    values = np.load(path := sparse(options.folder / "sparse.npy", 1e12, 10), mmap_mode="r+")
    rows = np.random.default_rng(0).integers(len(values), size=40).tolist()
    values[rows, 0] = np.arange(1, 41)
    del values
    openings, jumps = [], []
    with notebook_in(options.folder) as notebook:
        notebook.run("import mmapmatrix as mm")
        notebook.type("mm.open('sparse.npy').browse()")
        for _ in range(options.repeats + 1):
            evict(path)
            openings.append(notebook.page.evaluate(OPENING))
        for mark, row in enumerate(rows, 1):
            jumps.append(notebook.page.evaluate(JUMPING, f"{row:,}"))
            assert [f"{row:,}", str(mark)] in [cells[:2] for cells in notebook.lines()]
    seconds = {
        "opening, a new kernel's first": openings[0],
        "opening, median of the later": statistics.median(openings[1:]),
        f"a jump, median of {len(jumps)}": statistics.median(jumps),
        "a jump, slowest": max(jumps),
    }
    path.unlink()
    show(
        "The browser, in Chromium",
        {name: {"seconds": it} for name, it in seconds.items()},
        {"seconds": "{seconds:.3f}"},
    )


CASES = quartiles, profile, beyond_memory, scatter, line, hue, mean, summary, browse
