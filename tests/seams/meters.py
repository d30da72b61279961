"""One small project, kept twice: as matrices in several layouts, and as DataFrames that pandas alone works on."""

import warnings

import numpy as np
import pandas as pd

import mmapmatrix as mm
from mmapmatrix._base import configured

METERS = [f"m{number:02}" for number in range(12)]
LAYOUTS = ("npy", "hdf5", "gzip", "parts", "mixed parts", "text")
_HOURS = pd.date_range("2024-01-01", periods=90, freq="h", name="time").as_unit("us")
_OPTIONS = {"index_col": "time", "expand": "shape", "categorical": ["meter", "state"]}


def readings():
    """Hourly, as they were logged: the meters by turns, some starting late. Eighths are exact in float32."""
    rng = np.random.default_rng(0)
    pairs = [(time, meter) for at, time in enumerate(_HOURS) for late, meter in enumerate(METERS) if at >= 3 * late]
    frame = pd.DataFrame(pairs, columns=["time", "meter"]).set_index("time")
    frame["id"] = np.arange(len(frame))
    frame[["shape.0", "shape.1", "shape.2"]] = rng.integers(-99, 99, (len(frame), 3)) / 8
    frame["state"] = rng.choice(["on", "off", "idle", "fault"], len(frame), p=[0.6, 0.2, 0.15, 0.05])
    frame["volts"] = np.where(rng.random(len(frame)) < 0.1, np.nan, rng.integers(1700, 1900, len(frame)) / 8)
    frame["load"] = rng.integers(0, 999, len(frame)) / 8
    frame["trust"] = rng.choice([0, 1, 5], len(frame))
    return frame


def sorted_readings():
    return readings().sort_values(["meter", "time"], kind="stable")


def owners():
    """A row for all but one of the meters, in another order."""
    names = pd.Index(METERS[:4] + METERS[:4:-1], name="meter")
    return pd.DataFrame({"site": (["north", "south", "west"] * 4)[:11], "rooms": np.arange(11.0) + 1}, names)


def weather():
    """A row for every hour but the first few, from the newest."""
    return pd.DataFrame({"degrees": np.arange(90) / 4, "stress": np.arange(90) % 4}, _HOURS)[:3:-1]


def write_csv(frame, path):
    vectors = [str(list(row)) for row in frame.filter(like="shape.").to_numpy().tolist()]
    frame = frame.assign(**{"shape.0": vectors}).drop(columns=["shape.1", "shape.2"])
    frame.rename(columns={"shape.0": "shape"}).to_csv(path)
    return path


def stored_readings(folder, layout):
    """Equal to `sorted_readings`. Each part is converted alone, and so has category codes of its own."""
    with configured(
        hdf5_chunk_bytes=600,
        compressed_hdf5_chunk_bytes=600,
        smallest_text_chunk_bytes=600,
        text_chunk_lines=8,
    ):
        if layout == "text":
            return mm.open(write_csv(sorted_readings(), folder / "sorted.csv"), **_OPTIONS)
        if "parts" not in layout:
            return _converted(readings(), folder, "all", layout, sort_by=["meter", "time"])
        whole, edges = sorted_readings(), [0, 1, 130, 131, 400, 555, 800, None]
        kinds = ["npy", "hdf5", "gzip"] if layout == "mixed parts" else ["npy"]
        for at in range(len(edges) - 1):
            _converted(whole[edges[at] : edges[at + 1]], folder, f"part-{at}", kinds[at % len(kinds)])
        return mm.open(sorted(path for path in folder.glob("part-*") if path.suffix in (".npy", ".h5")))


def _converted(frame, folder, name, kind, **options):
    out = folder / f"{name}.{'npy' if kind == 'npy' else 'h5'}"
    compression = "gzip" if kind == "gzip" else None
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", mm.MatrixWarning)
        return mm.convert(write_csv(frame, folder / f"{name}.csv"), out, compression=compression, **_OPTIONS, **options)


def as_plain(frame):
    """Numbers as float64 and categories as their texts, so that frames compare whatever their codes."""
    kinds = {name: float if dtype.kind in "iuf" else object for name, dtype in frame.dtypes.items()}
    return frame.astype(kinds)


def assert_same_table(matrix, frame):
    pd.testing.assert_frame_equal(
        as_plain(matrix.to_pandas()),
        as_plain(frame),
        check_exact=True,
        check_index_type=False,
        check_column_type=False,
        check_freq=False,
    )


def numbers_of(frame, names, categories):
    """Columns as float64, with each text as its place in `categories`."""
    columns = [
        frame[name].astype(object).map({text: code for code, text in enumerate(categories[name])})
        if name in categories
        else frame[name]
        for name in names
    ]
    return np.column_stack([column.to_numpy(float) for column in columns])


def first_rows_of_sequences(frame, span, stride):
    """Within the runs of one meter."""
    runs = (frame["meter"] != frame["meter"].shift()).cumsum().to_numpy()
    rows = np.arange(len(frame))
    return [row for run in np.unique(runs) for row in rows[runs == run][: 1 - span or None][::stride].tolist()]
