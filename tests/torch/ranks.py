"""Run by torchrun for test_frameworks.py: each rank trains, and writes down what it was served."""

import json
import sys
from pathlib import Path

import lightning
import torch
from torch.nn.parallel import DistributedDataParallel

from mmapmatrix._base import tuning
from mmapmatrix.torch import Loader, MatrixDataset


class Regressor(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.linear = torch.nn.Linear(2, 1)
        self.served = {}

    def training_step(self, batch, _):
        x, y, rows = batch
        self.served.setdefault(self.current_epoch, []).extend(rows.tolist())
        return torch.nn.functional.mse_loss(self.linear(x)[:, 0], y)

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1)


def trainer(folder, **options):
    quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
    return lightning.Trainer(default_root_dir=folder, accelerator="cpu", **quiet, **options)


def make_loader(path):
    # 1,003 rows leave one of two ranks with just three full batches, and the other with a row more.
    return Loader(MatrixDataset(path, target="id", standardize=True, with_rows=True), 167, shuffle=True)


def main(path, folder):
    tuning.BLOCK_BYTES, tuning.WINDOW_BYTES = 120, 2400
    loader = make_loader(path)
    torch.distributed.init_process_group("gloo")
    model = DistributedDataParallel(torch.nn.Linear(2, 1))
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    result = {"ddp": [], "losses": [], "states": []}
    for _ in range(2):
        result["ddp"].append([])
        for x, y, rows in loader:
            optimizer.zero_grad()
            loss = torch.nn.functional.mse_loss(model(x)[:, 0], y)
            loss.backward()
            optimizer.step()
            result["ddp"][-1] += rows.tolist()
            result["losses"].append(loss.item())
            result["states"].append(loader.state_dict())
    result["weights"] = model.module.weight.tolist()

    module = Regressor()
    trainer(folder, max_epochs=2, devices=2, strategy="ddp", enable_checkpointing=False).fit(
        module, make_loader(path)
    )
    result["lightning"] = list(module.served.values())
    Path(folder, f"{torch.distributed.get_rank()}.json").write_text(json.dumps(result))
    torch.distributed.barrier()
    torch.distributed.destroy_process_group()


if __name__ == "__main__":
    main(*sys.argv[1:])
