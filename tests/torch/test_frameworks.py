"""`Loader` under torchrun, DDP and Lightning."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest


def test_two_ranks_under_ddp_and_lightning(numbered, tmp_path):
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    loopback = ["--master-addr=127.0.0.1", "--local-addr=127.0.0.1", f"--master-port={port}"]
    result = subprocess.run(
        [
            *torchrun,
            *loopback,
            Path(__file__).with_name("ranks.py"),
            numbered._view.store.files[0].path,
            tmp_path,
        ],
        env={**os.environ, "GLOO_SOCKET_IFNAME": "lo" if sys.platform == "linux" else "lo0"},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr
    first, second = (json.loads((tmp_path / f"{rank}.json").read_text()) for rank in range(2))
    for epoch in range(2):
        assert sorted(first["ddp"][epoch] + second["ddp"][epoch]) == list(range(1003))
    assert first["ddp"][0] != first["ddp"][1]
    assert (first["lightning"], second["lightning"]) == (first["ddp"], second["ddp"])
    assert (first["weights"], first["states"]) == (second["weights"], second["states"])
    assert first["losses"][-1] < first["losses"][0] / 5


@pytest.mark.usefixtures("small_windows")
@pytest.mark.filterwarnings("ignore::UserWarning:lightning")
def test_lightning_resumes_from_any_step(numbered, tmp_path):
    from lightning.pytorch.callbacks import ModelCheckpoint

    from tests.torch.ranks import Regressor, make_loader, trainer

    def served(**options):
        module = Regressor()
        every_step = ModelCheckpoint(
            tmp_path / str(len(options)), "{step}", save_top_k=-1, every_n_train_steps=1
        )
        trainer(tmp_path, max_epochs=2, callbacks=[every_step]).fit(module, make_loader(numbered), **options)
        return [row for rows in module.served.values() for row in rows]

    whole = served()
    assert sorted(whole) == sorted(2 * list(range(1003)))
    for step, rows in {1: 167, 3: 501, 6: 1002, 7: 1003, 9: 1337}.items():
        assert served(ckpt_path=tmp_path / "0" / f"step={step}.ckpt") == whole[rows:], step
