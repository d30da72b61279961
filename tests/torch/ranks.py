"""Run by torchrun for test_frameworks.py: each rank trains, and writes down what it was served."""

import json
import sys
from pathlib import Path

import lightning
import torch
from accelerate import Accelerator
from lightning.pytorch.callbacks import ModelCheckpoint
from torch.nn.parallel import DistributedDataParallel

from mmapmatrix._base import configured
from mmapmatrix.torch import Loader, MatrixDataset, SequenceDataset


class Regressor(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.linear = torch.nn.Linear(2, 1)
        self.served = {}
        self.evaluated = []

    def training_step(self, batch, _):
        x, y, rows = batch
        self.served.setdefault(self.current_epoch, []).extend(rows.tolist())
        return torch.nn.functional.mse_loss(self.linear(x)[:, 0], y)

    def validation_step(self, batch, _):
        _, y, rows = batch
        self.evaluated += [] if self.trainer.sanity_checking else rows.tolist()
        self.log("mean", y.sum() / 1003, reduce_fx="sum", sync_dist=True)

    test_step = validation_step

    def predict_step(self, batch, _):
        x, _, rows = batch
        return rows, self.linear(x)[:, 0]

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1)


def trainer(folder, **options):
    quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
    return lightning.Trainer(default_root_dir=folder, accelerator="cpu", **quiet, **options)


def make_loader(path):
    # 1,003 rows leave one of two ranks with just three full batches, and the other with a row more.
    return Loader(MatrixDataset(path, target="id", standardize=True, with_rows=True), 167, shuffle=True)


def make_valid_loader(path, world_size=None):
    return Loader(MatrixDataset(path, target="id", standardize=True, with_rows=True), 100, world_size=world_size)


def with_lightning(path, folder):
    def ddp(**options):
        return trainer(folder, max_epochs=2, devices=2, strategy="ddp", **options)

    every_step = ModelCheckpoint(Path(folder, "lightning"), "{step}", save_top_k=-1, every_n_train_steps=1)
    every_epoch = ModelCheckpoint(Path(folder, "lightning"), "{epoch}", save_top_k=-1)
    module, valid = Regressor(), make_valid_loader(path, 2)
    ddp(callbacks=[every_step, every_epoch]).fit(module, make_loader(path), valid)
    result = {"trained": list(module.served.values()), "validated": module.evaluated[:], "resumed": {}}
    result["weights"] = module.linear.weight.tolist()
    tester = ddp(enable_checkpointing=False)
    result["means"] = [run(module, valid, verbose=False)[0]["mean"] for run in (tester.validate, tester.test)]
    rows, predictions = map(torch.cat, zip(*tester.predict(module, valid), strict=True))
    result["predicted"] = {"rows": rows.tolist(), "values": predictions.tolist()}
    result["expected"] = module.linear(valid.dataset[:][0])[:, 0].tolist()
    for name in ("step=2", "step=4", "epoch=0", "step=5"):
        resumed, checkpoint = Regressor(), Path(folder, "lightning", f"{name}.ckpt")
        ddp(enable_checkpointing=False).fit(resumed, make_loader(path), valid, ckpt_path=checkpoint)
        rows = [row for epoch in resumed.served.values() for row in epoch]
        result["resumed"][name] = {"rows": rows, "weights": resumed.linear.weight.tolist()}
    return result


def with_accelerate(path, folder, resume_from=None):
    """As docs/frameworks.md has it. Three batches make a step, and an epoch has four."""
    accelerator = Accelerator(cpu=True, gradient_accumulation_steps=3)
    model = torch.nn.Linear(2, 1)
    model, optimizer = accelerator.prepare(model, torch.optim.SGD(model.parameters(), 0.1, momentum=0.5))
    loader = Loader(make_loader(path).dataset, 167, shuffle=True, device=accelerator.device)
    accelerator.register_for_checkpointing(loader)
    if resume_from:
        accelerator.load_state(Path(folder, resume_from))
    batches, steps = [], 0
    for _ in range(loader.epoch, 3):
        for x, y, rows in loader:
            with accelerator.accumulate(model):
                accelerator.backward(torch.nn.functional.mse_loss(model(x)[:, 0], y))
                optimizer.step()
                optimizer.zero_grad()
            batches.append(rows.tolist())
            steps += accelerator.sync_gradients
            if accelerator.sync_gradients and not resume_from:
                accelerator.save_state(Path(folder, f"step-{steps}"))
    accelerator.wait_for_everyone()

    valid, gathered = make_valid_loader(path, accelerator.num_processes), []
    with torch.no_grad():
        for x, _, rows in valid:
            gathered += accelerator.gather_for_metrics([(rows, model(x)[:, 0].cpu())], use_gather_object=True)
        expected = model(valid.dataset[:][0])[:, 0]
    rows, predictions = map(torch.cat, zip(*gathered, strict=True))
    return {
        "batches": batches,
        "steps": steps,
        "weights": accelerator.unwrap_model(model).weight.tolist(),
        "predicted": {"rows": rows.tolist(), "values": predictions.tolist()},
        "expected": expected.tolist(),
    }


def with_sequences(path, weights):
    """The first rows of the sequences that this rank trained on, and the state after its third step."""
    dataset = SequenceDataset(
        path, 6, horizon=2, target="id", standardize=True, standardize_target=True, with_rows=True
    )
    loader, served = Loader(dataset, 50, shuffle=True, weights=weights), []
    model = DistributedDataParallel(torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(18, 2)))
    for x, y, rows in loader:
        torch.nn.functional.mse_loss(model(x), y).backward()
        served.append(rows.tolist())
        if len(served) == 3:
            state = loader.state_dict()
    return {"batches": served, "state": state}


@configured(block_bytes=120, window_bytes=2400)
def main(path, folder):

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

    result["sequences"] = {str(weights): with_sequences(path, weights) for weights in (None, "double")}
    result["lightning"] = with_lightning(path, folder)
    result["accelerate"] = with_accelerate(path, folder)
    result["accelerate resumed"] = [with_accelerate(path, folder, f"step-{step}") for step in (1, 2, 3)]
    try:
        next(iter(Loader(loader.dataset, 8, shuffle=True, seed=10 + torch.distributed.get_rank())))
    except ValueError as error:
        result["own seed"] = str(error)
    Path(folder, f"{torch.distributed.get_rank()}.json").write_text(json.dumps(result))
    torch.distributed.barrier()
    torch.distributed.destroy_process_group()


if __name__ == "__main__":
    main(*sys.argv[1:])
