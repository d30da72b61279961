"""The files that sequences.py reads. Each is made once, and kept in the folder."""

from pathlib import Path

import numpy as np

import mmapmatrix as mm

METER_ROWS = 50_000
CYCLE = 1 << 24  # float32 is exact up to here
SIGNALS = ["load", "heat", "level"]
_PIECE_BYTES = 32 << 20


def _written(path: Path, names: list[str], rows: int, fill) -> Path:
    """`fill(piece, numbers)` writes its columns of the rows with these numbers. The others stay random."""
    if not path.exists():
        piece = np.random.default_rng(0).random((_PIECE_BYTES // (4 * len(names)), len(names)), np.float32)
        with mm.create(path, columns=names) as writer:
            for start in range(0, rows, len(piece)):
                fill(piece[: rows - start], np.arange(start, min(start + len(piece), rows)))
                writer.append(piece[: rows - start])
    return path


def meters(folder: Path, size: float) -> Path:
    """20 features and then the meter. The first is the row's number, so that a batch can be checked."""
    rows = max(int(size) // (4 * 21 * METER_ROWS), 1) * METER_ROWS

    def fill(piece, numbers):
        piece[:, 0], piece[:, -1] = numbers % CYCLE, numbers // METER_ROWS

    names = ["load", *(f"x{at}" for at in range(19)), "meter"]
    return _written(folder / f"meters-{rows}.npy", names, rows, fill)


def rare_classes(folder: Path, size: float, columns: int) -> Path:
    """It ends with a weight, and with two classes of 1%: one at the end of the file, and one all over it."""
    rows = int(size) // (4 * columns)

    def fill(piece, numbers):
        piece[:, -2], piece[:, -1] = numbers >= 0.99 * rows, numbers * 0.6180339887 % 1 < 0.01

    names = [*(f"x{at}" for at in range(columns - 3)), "weight", "sorted", "scattered"]
    return _written(folder / f"classes-{rows}x{columns}.npy", names, rows, fill)


def simulated(folder: Path, count: int, hours: int, width: int, seed: int) -> Path:
    """Meters whose rhythm and level change along the file: the worst case for a shuffle by blocks.

    Unused columns make it many windows long with few rows to train on.
    """
    path = folder / f"simulated-{count}x{hours}x{width}-{seed}.npy"
    if path.exists():
        return path
    random, level = np.random.default_rng(seed), np.linspace(-1, 1, count)
    heat = np.zeros((hours, count))
    for hour, push in enumerate(random.normal(0, 0.3, heat.shape)):
        heat[hour] = 0.95 * heat[hour - 1] + push
    phase = np.arange(hours)[:, None] * (0.5 + 0.3 * level) + random.uniform(0, 7, count)
    load = (
        level + np.sin(phase) * (1 + 0.5 * np.tanh(np.roll(heat, 6, 0))) + random.normal(0, 0.2, heat.shape)
    )
    table = (
        np.stack(np.broadcast_arrays(load, heat, level, np.arange(count)), -1).swapaxes(0, 1).reshape(-1, 4)
    )

    def fill(piece, numbers):
        piece[:, :4] = table[numbers]

    return _written(path, [*SIGNALS, "meter", *(f"unused{at}" for at in range(width - 4))], len(table), fill)
