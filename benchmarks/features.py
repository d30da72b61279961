"""Group means, correlations, principal components and assigned columns, beside peers that have their data in memory."""

from functools import partial

import numpy as np

import mmapmatrix as mm
from benchmarks.runner import (
    apart,
    evict,
    measure,
    median_times,
    medians,
    megabytes,
    needs,
    recache,
    show,
    show_times,
    written,
)
from benchmarks.shaping import uniform
from mmapmatrix.decomposition import PCA


def group_means(options):
    """The means of 10 columns by 1,000 keys."""
    import polars as pl

    def fill(piece, numbers):
        piece[:, -1] = np.floor(piece[:, -1] * 1000)

    rows = int(10_000_000 * options.scale)
    whole = mm.open(recache(written(options.folder / f"groups-{rows}.npy", rows, 11, fill)))
    frame = whole.to_pandas().astype({"10": "int32"})
    table = pl.from_pandas(frame)
    works = {
        "mmapmatrix": lambda: whole.select().groupby("10").mean(),
        "polars": lambda: table.group_by("10").mean().sort("10").drop("10"),
        "polars, streaming": lambda: (
            table.lazy().group_by("10").mean().sort("10").drop("10").collect(engine="streaming")
        ),
        "pandas": lambda: frame.groupby("10").mean(),
    }
    show_agreeing(f"Group means of {whole.shape} float32", works, options, 1e-3)


def show_agreeing(title, works, options, tolerance):
    ours, *others = (np.asarray(work()) for work in works.values())
    for theirs in others:
        np.testing.assert_allclose(ours, theirs, atol=tolerance)
    show_times(title, median_times(works, options.repeats))


def correlations(options):
    """All pairs of 100 columns, complete and with 2% missing."""

    def fill(piece, numbers):
        piece[np.random.default_rng(numbers[0]).random(piece.shape) < 0.02] = np.nan

    whole = mm.open(path := recache(uniform(options, 4e8)))
    values = np.load(path)
    works = {
        "mmapmatrix": lambda: whole.select().corr(),
        "numpy.corrcoef": partial(np.corrcoef, values, rowvar=False),
        "numpy.corrcoef, in float32": partial(np.corrcoef, values, rowvar=False, dtype="float32"),
    }
    show_agreeing(f"Correlations of {whole.shape} float32", works, options, 1e-4)
    gappy = mm.open(recache(written(options.folder / f"gappy-{len(whole)}.npy", len(whole), 100, fill)))
    works = {"mmapmatrix": lambda: gappy.select().corr(), "pandas": gappy.to_pandas().corr}
    show_agreeing("The same with 2% missing", works, options, 1e-9)


def components(options):
    """Ten principal components of a tall and of a wide matrix."""
    from sklearn import decomposition

    def fill(piece, numbers):
        piece[:, :20] *= np.arange(60, 20, -2)

    for rows, width in ((int(1_000_000 * options.scale), 100), (500, int(100_000 * options.scale))):
        path = recache(written(options.folder / f"components-{rows}x{width}.npy", rows, width, fill))
        whole, values = mm.open(path), np.load(path)
        works = {
            "mmapmatrix": lambda whole=whole: PCA(10).fit(whole.select()).explained_variance_ratio_,
            "scikit-learn": lambda values=values: decomposition.PCA(10).fit(values).explained_variance_ratio_,
        }
        show_agreeing(f"PCA of {whole.shape} float32", works, options, 1e-3)


def fit_components(path):
    model, figures = measure(partial(PCA(10).fit, path), watch_memory=True)
    assert np.allclose(model.explained_variance_, 1 / 12, rtol=0.05)  # that of uniform noise
    return figures | {"read": figures["read"] / path.stat().st_size}


@needs("cap")
def components_beyond_memory(options):
    """PCA of a cold file that is larger than the memory which --cap allows."""
    path = uniform(options, 4e9)
    results = medians({"PCA": lambda: apart(fit_components, evict(path), cap=options.cap)}, options.repeats)
    columns = {"seconds": "{seconds:.3g}", "disk read / file": "{read:.2f}", "private MB": megabytes("private")}
    show(f"{4 * options.scale:g} GB, under the cap", results, columns)


def assigned(options):
    """A shuffled epoch with three assigned columns, against a plain one."""
    from mmapmatrix.torch import Loader, MatrixDataset

    def epoch(loader):
        assert sum(len(x) for x, _ in loader) == len(loader.dataset)

    for width in (20, 100):
        whole = mm.open(recache(uniform(options, 1e9, width)))
        more = whole.assign(
            ratio=lambda r: r["1"] / (1 + r["2"]), log=lambda r: np.log1p(r["3"]), flag=lambda r: r["4"] > r["5"]
        )
        loaders = {"plain": whole, "assigned": more}
        loaders = {name: Loader(MatrixDataset(view, target="0"), 1024, shuffle=True) for name, view in loaders.items()}
        works = {name: partial(epoch, loader) for name, loader in loaders.items()}
        median_times(works, 1)
        show_times(f"A shuffled epoch over {width} columns", median_times(works, options.repeats))


CASES = group_means, correlations, components, components_beyond_memory, assigned
