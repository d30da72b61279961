"""What is particular to the MLP. tests/regress/test_regressors.py has what it shares."""

import os
import subprocess
import sys

import numpy as np
import pytest
import torch

import mmapmatrix as mm
from mmapmatrix.regress import LinearRegressor
from mmapmatrix.torch import MLPClassifier, MLPRegressor
from tests.matrices import write_matrix

QUICK = {"hidden_layer_sizes": (32, 32), "batch_size": 100, "learning_rate_init": 0.01, "max_iter": 10}

TWO_RANKS = f"""
import os
import mmapmatrix as mm
from mmapmatrix._models import network_batches as batches
from mmapmatrix.torch import MLPClassifier, MLPRegressor

rows, weighted = [], batches._weighted
batches._weighted = lambda count, x, y: rows.append(len(x)) or weighted(count, x, y)
matrix = mm.open("curved.npy")
valid, train = matrix.select(slice(200)), matrix.select(slice(200, None))
model = MLPRegressor(**{QUICK}).fit(train, target=-1, valid=valid, device="cpu")
model.save("model-" + os.environ["RANK"])
assert sum(rows) == (model.n_iter_ * 1800 + 200) // 2  # the validation rows are read once
classifier = MLPClassifier(**{QUICK | {"max_iter": 3}}).fit("ids.npy", target=-1, sample_weight=1, device="cpu")
classifier.save("classifier-" + os.environ["RANK"])
"""


def curved_values(rows=2000):
    """No straight line fits, and nothing is near unit scale."""
    x = np.random.default_rng(0).uniform(-1, 1, (rows, 2))
    return np.column_stack([x * [1e-4, 1e3] + [0, 1e12], 1e9 + 50 * (x[:, 0] ** 2 + x[:, 0] * x[:, 1])])


@pytest.fixture
def curved(tmp_path):
    return write_matrix(tmp_path / "curved.npy", curved_values())


@pytest.mark.parametrize(
    "device",
    ["cpu", pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU"))],
)
def test_learns_what_a_line_cannot(curved, device):
    train, test = curved.split(0.8, 0.2)
    model = MLPRegressor(**QUICK).fit(train, target=-1, device=device)
    assert LinearRegressor().fit(train, target=-1).score(test) < 0.1
    assert model.score(test) > 0.95
    assert model.loss_curve_[-1] < model.loss_curve_[0] / 10
    assert model.n_iter_ == len(model.loss_curve_) == len(model.validation_scores_)
    assert model.n_samples_seen_ == 1440


def test_a_seed_repeats_and_leaves_the_global_generator_alone(curved):
    state = torch.get_rng_state()
    first, again, other = (
        MLPRegressor(8, max_iter=1, random_state=seed).fit(curved, target=-1).predict(curved) for seed in (1, 1, 2)
    )
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)
    assert torch.equal(state, torch.get_rng_state())


def test_stops_early_and_keeps_the_best_epoch(curved, tmp_path):
    upside_down = write_matrix(tmp_path / "valid.npy", curved_values(300) * [1, 1, -1] + [0, 0, 2e9])
    model = MLPRegressor(**QUICK | {"n_iter_no_change": 2}).fit(curved, target=-1, valid=upside_down)
    assert model.n_iter_ == np.argmax(model.validation_scores_) + 3 < QUICK["max_iter"]
    assert model.n_samples_seen_ == 2000
    assert model.score(upside_down) == pytest.approx(max(model.validation_scores_), abs=1e-4)
    assert model.validation_scores_[-1] < max(model.validation_scores_) - 0.001


def test_a_model_whose_settings_changed_after_its_fit_loads_as_it_was_fitted(curved, tmp_path):
    model = MLPRegressor(**QUICK | {"max_iter": 1}).fit(curved, target=-1)
    model.set_params(hidden_layer_sizes=(3, 4, 5)).save(tmp_path / "model.npz")
    np.testing.assert_array_equal(MLPRegressor.load(tmp_path / "model.npz").predict(curved), model.predict(curved))


def test_without_early_stopping_it_takes_every_row_and_epoch(curved):
    model = MLPRegressor(4, max_iter=3, n_iter_no_change=1, tol=0.99, early_stopping=False, batch_size=500)
    model.fit(curved, target=[2, 0])
    assert (model.n_iter_, model.n_samples_seen_, model.validation_scores_) == (3, 2000, [])
    assert model.predict(curved).shape == (2000, 2)


def test_training_and_prediction_prepare_rows_alike(tmp_path):
    """The score from the training batches is that of `predict`, with every kind of gap in the data."""
    random = np.random.default_rng(1)
    codes = random.integers(0, 3, 2000)
    values = np.column_stack([np.full(2000, 7), codes, curved_values()])
    values[:, -1] += np.array([0, 30, -30])[codes]
    values[random.random(values.shape) < 0.05] = np.nan
    train = write_matrix(tmp_path / "train.npy", values, categories={"1": ("a", "b", "c", "absent")})
    values[:, 0], values[::5, 1], values[::7, 1] = 8, 3, 4
    valid = write_matrix(tmp_path / "valid.npy", values, categories={"1": ("a", "b", "c", "new", "absent")})
    skipped = np.isnan(values[:, -1]).sum()
    with pytest.warns(mm.MatrixWarning, match=f"missing in {skipped} of 2,000 rows"):
        model = MLPRegressor(**QUICK).fit(train, target=-1, valid=valid)
    assert (model.n_samples_seen_, model.n_samples_skipped_) == (2000 - skipped, skipped)
    with pytest.warns(mm.MatrixWarning):
        assert 0.5 < model.score(valid) == pytest.approx(max(model.validation_scores_), abs=1e-5)


def test_a_progress_bar_names_the_epoch(curved, capsys):
    MLPRegressor(4, max_iter=2, batch_size=500).fit(curved, target=-1, progress=True)
    assert "epoch 2, validation R²" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"hidden_layer_sizes": (8, 0)}, "hidden_layer_sizes"),
        ({"batch_size": 0}, "batch_size"),
        ({"max_iter": 0}, "max_iter"),
        ({"validation_fraction": 1}, "validation_fraction"),
        ({"validation_fraction": 1e-6}, "0 to validate on"),
        ({"learning_rate_init": 1e20}, "lower learning_rate_init"),
    ],
)
def test_bad_settings(curved, settings, message):
    with pytest.raises(ValueError, match=message):
        MLPRegressor(**settings).fit(curved, target=-1)


@pytest.mark.slow
def test_two_ranks_share_the_rows_and_end_with_one_model(curved, tmp_path):
    (tmp_path / "train.py").write_text(TWO_RANKS)
    codes = np.random.default_rng(0).integers(0, 50, 2011)  # of so many categories that their embeddings are sparse
    values, texts = np.column_stack([codes * 30, 1 + codes % 2, codes % 3]), tuple(f"id{at}" for at in range(1500))
    ids = write_matrix(tmp_path / "ids.npy", values.astype(np.float32), categories={"0": texts})
    rendezvous = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    subprocess.run(
        [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", *rendezvous, "train.py"],
        cwd=tmp_path,
        env=os.environ | {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"},
        check=True,
    )
    first, second = (MLPRegressor.load(tmp_path / f"model-{rank}") for rank in range(2))
    np.testing.assert_array_equal(first.predict(curved), second.predict(curved))
    assert first.loss_curve_ == second.loss_curve_
    assert first.score(curved) > 0.9
    first, second = (MLPClassifier.load(tmp_path / f"classifier-{rank}") for rank in range(2))
    np.testing.assert_array_equal(first.predict_proba(ids), second.predict_proba(ids))
    assert first.score(ids) > 0.9
