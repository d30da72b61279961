"""The files that load.py reads. Each is made once, and kept in the folder."""

from pathlib import Path

import numpy as np
from load_peers import LARGEST_ID

import mmapmatrix as mm

INFORMATIVE = 16
_PIECE_BYTES = 32 << 20


def numbered(
    folder: Path, size: float, columns: int, suffix: str = "npy", compression: str | None = None
) -> Path:
    """Random rows that end with their number and start with its negative, so that a batch can be checked."""
    rows = int(size) // (4 * columns)
    path = folder / f"numbered-{rows}x{columns}{'-gzip' if compression else ''}.{suffix}"
    if not path.exists():
        piece = np.random.default_rng(0).random((max(_PIECE_BYTES // (4 * columns), 1), columns), np.float32)
        with mm.create(path, compression=compression) as writer:
            for start in range(0, rows, len(piece)):
                piece[:, -1] = np.arange(start, start + len(piece)) % LARGEST_ID
                piece[:, 0] = -piece[:, -1]
                writer.append(piece[: rows - start])
    return path


def as_arrow(path: Path) -> Path:
    """A .npy as the Arrow stream that Hugging Face datasets maps, with x as one fixed-size column."""
    import pyarrow as pa

    out = path.with_suffix(".arrow")
    if not out.exists():
        matrix, unfinished = mm.open(path), path.with_suffix(".unfinished")
        schema = pa.schema({"x": pa.list_(pa.float32(), matrix.shape[1] - 1), "y": pa.float32()})
        with pa.ipc.new_stream(str(unfinished), schema) as writer:
            for rows in matrix.batches(max(_PIECE_BYTES // (4 * matrix.shape[1]), 1)):
                x = pa.FixedSizeListArray.from_arrays(rows[:, :-1].ravel(), matrix.shape[1] - 1)
                writer.write_batch(pa.record_batch([x, pa.array(rows[:, -1].copy())], schema=schema))
        unfinished.rename(out)
    return out


def sparse(folder: Path, size: float, columns: int) -> Path:
    """All zeros, and no room taken on disk."""
    path = folder / "sparse.npy"
    np.lib.format.open_memmap(path, "w+", np.float32, (int(size) // (4 * columns), columns))
    return path


def regression_rows(count: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Features, and a noisy nonlinear target."""
    random = np.random.default_rng(seed)
    x = random.standard_normal((count, INFORMATIVE), np.float32)
    y = np.sin(2 * x[:, 0]) + x[:, 1] * x[:, 2] + np.abs(x[:, 3]) + 0.3 * x[:, 4:].sum(axis=1)
    return x, y + 0.3 * random.standard_normal(count, np.float32)


def sorted_by_target(folder: Path, size: float, columns: int) -> Path:
    """The worst case for a shuffle. Unused columns make it many windows long with few rows to train on."""
    rows = int(size) // (4 * columns)
    path = folder / f"sorted-{rows}x{columns}.npy"
    if not path.exists():
        x, y = regression_rows(rows, seed=0)
        with mm.create(path) as writer:
            for picked in np.array_split(np.argsort(y), int(size) // _PIECE_BYTES + 1):
                piece = np.zeros((len(picked), columns), np.float32)
                piece[:, :INFORMATIVE], piece[:, -1] = x[picked], y[picked]
                writer.append(piece)
    return path
