"""Make a CSV, convert it, show it, and train a small network on it.

python docs/demo.py FOLDER [ROWS]
"""

import sys
import time
from pathlib import Path

import numpy as np
import torch

import mmapmatrix as mm
from mmapmatrix.torch import Loader, MatrixDataset

FEATURES = 30


def write_csv(path, rows):
    """Readings of sensors, and a noisy curved function of them."""
    random = np.random.default_rng(0)
    weights = random.normal(size=FEATURES) / 4
    line = ",".join(["%.6f"] * (FEATURES + 1)) + "\n"
    with path.open("w") as file:
        file.write("".join(f"sensor{number}," for number in range(FEATURES)) + "output\n")
        for start in range(0, rows, 10_000):
            x = random.normal(size=(min(10_000, rows - start), FEATURES))
            y = x @ weights + x[:, 0] * x[:, 1] + np.sin(2 * x[:, 2]) + random.normal(0, 0.1, len(x))
            file.write(line * len(x) % tuple(np.column_stack([x, y]).ravel().tolist()))


def train(matrix):
    train_rows, valid_rows = matrix.split(0.9, 0.1, seed=0)
    train_set = MatrixDataset(train_rows, target="output", standardize=True)
    valid_set = MatrixDataset(valid_rows, like=train_set)
    torch.manual_seed(0)
    torch.set_num_threads(1)  # the network is too small to share out, and the loader has threads of its own
    layers = torch.nn.Linear(FEATURES, 64), torch.nn.ReLU(), torch.nn.Linear(64, 1), torch.nn.Flatten(0)
    model = torch.nn.Sequential(*layers)
    optimizer = torch.optim.Adam(model.parameters(), 1e-3)

    @torch.no_grad()
    def error():
        squares = sum((model(x) - y).square().sum().item() for x, y in Loader(valid_set, 8192))
        return (squares / len(valid_set)) ** 0.5

    print(f"untrained  validation RMSE {error():.3f}")
    loader = Loader(train_set, batch_size=1024, shuffle=True)
    for epoch in range(1, 6):
        for x, y in loader:
            optimizer.zero_grad()
            torch.nn.functional.mse_loss(model(x), y).backward()
            optimizer.step()
        print(f"epoch {epoch}    validation RMSE {error():.3f}")


def main(folder, rows=1_000_000):
    source = Path(folder, "sensors.csv")
    source.parent.mkdir(parents=True, exist_ok=True)
    print(f"Writing {source} ...", flush=True)
    write_csv(source, int(rows))
    started = time.perf_counter()
    matrix = mm.convert(source, source.with_suffix(".npy"), overwrite=True)
    print(f"Converted its {source.stat().st_size / 1e6:,.0f} MB in {time.perf_counter() - started:.2f} s.\n")
    print(matrix, end="\n\n")
    train(matrix)


if __name__ == "__main__":
    main(*sys.argv[1:])
