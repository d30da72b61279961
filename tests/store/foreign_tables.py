"""The tables in tests/fixtures/foreign, which pandas and anndata themselves wrote.

Run this file in that folder, with pandas and PyTables or with anndata installed, to add the file of their release.
"""

import datetime
from importlib.metadata import version
from importlib.util import find_spec

import numpy as np
import pandas as pd

ROWS = np.arange(6)
TIMES = pd.date_range("2024-03-30", periods=6, freq="12h")
X = np.arange(18, dtype="float32").reshape(6, 3)
_FIRST = pd.DataFrame({"a": ROWS / 7})

IN_BOTH_FORMATS = {
    "floats": _FIRST.assign(b=1.5).set_axis(pd.Index(list("uvwxyü"), name="N.")),
    "mixed": _FIRST.assign(k=ROWS, flag=ROWS % 2 == 0, id=ROWS + 2**60 + 1, é=np.float32(ROWS) / 3).set_axis(
        TIMES.tz_localize("Europe/Oslo").rename("when")
    ),
    "times": _FIRST.assign(
        naive=TIMES.where(ROWS != 2),
        zoned=TIMES.tz_localize("Asia/Tokyo"),
        utc=TIMES.tz_localize("UTC"),
        offset=TIMES.tz_localize(datetime.timezone(-datetime.timedelta(hours=5, minutes=30))),
        since=TIMES - TIMES[0],
    ),
    "series": _FIRST["a"],
}
TABLES = {
    "text": _FIRST.assign(word=["x", None, "é", "", "y", "x"]),
    "categorical": _FIRST.assign(size=pd.Categorical(["S", "L", None] * 2, ["S", "M", "L"])),
    "levels": _FIRST.set_axis(pd.MultiIndex.from_arrays([list("aabbcc"), ROWS % 2], names=["g", "h"])),
    "periods": _FIRST.set_axis(pd.period_range("2024", periods=6, freq="M")),
    "dates": _FIRST.set_axis(list(TIMES.date)),
}
OBS = pd.DataFrame(
    {
        "type": pd.Categorical(["T", "B", None] * 2),
        "cluster": pd.Categorical([3, 4] * 3),
        "count": np.int32(ROWS),
        "share": np.float32(ROWS) / 3,
        "kept": ROWS % 2 == 0,
        "barcode": np.array(list("uvwxyü"), object),
        "g1": 1.5,
    },
    [f"c{row}" for row in ROWS],
)
NULLABLE_OBS = {
    "id": pd.array([1, None, 3, 4, 5, 2**60 + 1], "Int64"),
    "alive": pd.array([True, None, False] * 2, "boolean"),
    "note": pd.array(["a", None, "", "é", "d", "e"], "string"),
}


def write_pandas():
    path = f"pandas-{pd.__version__}.h5"
    for name, frame in (IN_BOTH_FORMATS | TABLES).items():
        if name != "categorical":
            frame.to_hdf(path, key=f"fixed/{name}", complevel=int(name == "text"))  # or a pickle takes 1 MB
        columns = ["k"] if name == "mixed" else None
        frame.to_hdf(path, key=f"table/{name}", format="table", data_columns=columns, index=False, complevel=1)


def write_anndata():
    import anndata

    is_recent = hasattr(anndata, "settings")
    if is_recent:
        anndata.settings.allow_write_nullable_strings = True
    data = anndata.AnnData(X, OBS.assign(**NULLABLE_OBS if is_recent else {}), pd.DataFrame(index=["g1", "g2", "g2"]))
    data.layers["counts"], data.obsm["X_umap"] = 2 * X, X[:, :2]
    options = {"convert_strings_to_categoricals": False} if is_recent else {}
    data.write_h5ad(f"anndata-{version('anndata')}.h5ad", **options)


if __name__ == "__main__":
    if find_spec("tables"):
        write_pandas()
    if find_spec("anndata"):
        write_anndata()
