"""`Loader` under torchrun, DDP, Lightning and Accelerate."""

import itertools
import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from mmapmatrix.numpy import Loader, SequenceDataset

ROWS = list(range(1003))


@pytest.fixture(scope="module")
def ranks(numbered, tmp_path_factory):
    """What each of two ranks wrote down. All the tests share one launch."""
    tmp_path = tmp_path_factory.mktemp("ranks")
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
    return [json.loads((tmp_path / f"{rank}.json").read_text()) for rank in range(2)]


@pytest.mark.slow
def test_two_ranks_under_ddp_and_lightning(ranks):
    first, second = ranks
    for epoch in range(2):
        assert sorted(first["ddp"][epoch] + second["ddp"][epoch]) == list(range(1003))
    assert first["ddp"][0] != first["ddp"][1]
    assert (first["lightning"]["trained"], second["lightning"]["trained"]) == (first["ddp"], second["ddp"])
    assert (first["weights"], first["states"]) == (second["weights"], second["states"])
    assert first["losses"][-1] < first["losses"][0] / 5


@pytest.mark.slow
def test_the_later_of_two_ranks_with_their_own_seeds_is_stopped(ranks):
    (error,) = (rank["own seed"] for rank in ranks if "own seed" in rank)
    assert "give every rank the same seed" in error


@pytest.mark.usefixtures("small_windows")
@pytest.mark.parametrize("weights", [None, "double"])
def test_sequences_on_two_ranks_go_on_in_one_process(ranks, numbered, weights):
    first, second = (rank["sequences"][str(weights)] for rank in ranks)
    dataset = SequenceDataset(numbered, 6, horizon=2, target="id", with_rows=True)
    loader = Loader(dataset, 64, shuffle=True, weights=weights)

    def served():
        return sorted(row for _, _, rows in loader for row in rows.tolist())

    whole = served()
    assert (whole == ROWS[:996]) == (weights is None)
    assert sorted(itertools.chain(*first["batches"], *second["batches"])) == whole
    assert first["state"] == second["state"]
    loader.load_state_dict(first["state"])
    assert served() == sorted(itertools.chain(*first["batches"][3:], *second["batches"][3:]))


def test_lightning_validates_tests_and_predicts_each_row_once(ranks):
    first, second = (rank["lightning"] for rank in ranks)
    assert sorted(first["validated"] + second["validated"]) == sorted(2 * ROWS)
    assert first["means"] == second["means"] == pytest.approx([501, 501])
    assert first["predicted"]["rows"] + second["predicted"]["rows"] == ROWS
    predictions = first["predicted"]["values"] + second["predicted"]["values"]
    assert predictions == pytest.approx(first["expected"], abs=1e-3)


def test_lightning_resumes_on_two_ranks(ranks):
    for run in (rank["lightning"] for rank in ranks):
        first, second = run["trained"]
        left = {"step=2": first[334:] + second, "step=4": second, "epoch=0": second, "step=5": second[167:]}
        assert run["resumed"] == {name: {"rows": rows, "weights": run["weights"]} for name, rows in left.items()}


def test_accelerate_accumulates_over_every_row_and_gathers_each_once(ranks):
    first, second = (rank["accelerate"] for rank in ranks)
    for start in (0, 4, 8):
        epoch = first["batches"][start : start + 4] + second["batches"][start : start + 4]
        assert sorted(row for batch in epoch for row in batch) == ROWS
    assert (first["steps"], first["weights"], first["predicted"]) == (
        4,
        second["weights"],
        second["predicted"],
    )
    rows, predictions = zip(*sorted(zip(*first["predicted"].values(), strict=True)), strict=True)
    assert list(rows) == ROWS
    assert predictions == pytest.approx(first["expected"], abs=1e-3)


def test_accelerate_resumes_on_two_ranks(ranks):
    for rank in ranks:
        whole = rank["accelerate"]
        resumed = [(run["batches"], run["weights"]) for run in rank["accelerate resumed"]]
        assert resumed == [(whole["batches"][3 * step :], whole["weights"]) for step in (1, 2, 3)]


@pytest.mark.usefixtures("small_windows")
@pytest.mark.filterwarnings("ignore::UserWarning:lightning", "ignore::FutureWarning:lightning")
def test_lightning_resumes_from_any_step(numbered, tmp_path):
    from lightning.pytorch.callbacks import ModelCheckpoint

    from tests.torch.ranks import Regressor, make_loader, trainer

    def served(**options):
        module = Regressor()
        every_step = ModelCheckpoint(tmp_path / str(len(options)), "{step}", save_top_k=-1, every_n_train_steps=1)
        trainer(tmp_path, max_epochs=2, callbacks=[every_step]).fit(module, make_loader(numbered), **options)
        return [row for rows in module.served.values() for row in rows]

    whole = served()
    assert sorted(whole) == sorted(2 * list(range(1003)))
    for step, rows in {1: 167, 3: 501, 6: 1002, 7: 1003, 9: 1337}.items():
        assert served(ckpt_path=tmp_path / "0" / f"step={step}.ckpt") == whole[rows:], step
