"""How long a fresh process takes, against one that imports NumPy."""

import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
from reporting import medians, show

import mmapmatrix as mm

REPEATS = 31


def timed(*arguments):
    started = time.perf_counter()
    subprocess.run([sys.executable, *arguments], check=True, stdout=subprocess.DEVNULL)
    return {"seconds": time.perf_counter() - started}


def main():
    with tempfile.TemporaryDirectory() as folder:
        runs = {f"import {name}": partial(timed, "-c", f"import {name}") for name in ("numpy", "mmapmatrix")}
        piece = np.random.default_rng(0).random((25_000, 100), np.float32)
        for name, pieces in {"10 MB.npy": 1, "2 GB.npy": 200, "2 GB.h5": 200}.items():
            with mm.create(Path(folder, name)) as writer:
                for _ in range(pieces):
                    writer.append(piece)
        np.lib.format.open_memmap(Path(folder, "sparse 1 TB.npy"), "w+", np.float32, (2_500_000_000, 100))
        for path in sorted(path for path in Path(folder).iterdir() if path.suffix != ".meta"):
            runs[f"info, {path.name}"] = partial(timed, "-m", "mmapmatrix", "info", path)
        runs["info --json, 2 GB.npy"] = partial(
            timed, "-m", "mmapmatrix", "info", "--json", Path(folder, "2 GB.npy")
        )
        seconds = {name: got["seconds"] for name, got in medians(runs, REPEATS).items()}
    lines = [
        [name, f"{took:.3f}", f"{took / seconds['import numpy']:.2f}×"] for name, took in seconds.items()
    ]
    show(f"Medians of {REPEATS}", ["", "seconds", "of NumPy's"], lines)


if __name__ == "__main__":
    main()
