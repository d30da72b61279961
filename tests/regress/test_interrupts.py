"""Ctrl-C in a wide fit."""

import subprocess
import sys

import numpy as np
import pytest

from mmapmatrix.regress import LinearRegressor
from tests.matrices import write_matrix

# LAPACK's routine is replaced by one that, like it, no signal can end. It sends Ctrl-C, and never returns.
INTERRUPTED = """
import os, signal, sys, threading
import numpy as np
from mmapmatrix._cli import main
from mmapmatrix.regress import LinearRegressor

def endless(*args, **kwargs):
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    os.kill(os.getpid(), signal.SIGINT)
    threading.Event().wait()

signal.signal(signal.SIGINT, signal.default_int_handler)
signal.alarm(30)
setattr(np.linalg, sys.argv[1], endless)
if sys.argv[2] == "command":
    main(["fit", "wide.npy", "--target", "0", "-o", "model"])
LinearRegressor().fit("wide.npy", target=0)
"""


@pytest.mark.parametrize(
    ("routine", "caller", "status"),
    [("cholesky", "command", 130), ("svd", "script", -2), ("eigh", "script", -2)],
)
def test_ctrl_c_does_not_wait_for_the_algebra(tmp_path, routine, caller, status):
    values = np.random.default_rng(0).normal(size=(510 if routine == "eigh" else 700, 520))
    np.save(tmp_path / "wide.npy", np.hstack([values, values[:, -1:]]))
    result = subprocess.run([sys.executable, "-c", INTERRUPTED, routine, caller], cwd=tmp_path, capture_output=True)
    assert result.returncode == status, result.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["wide.npy"]


def test_a_wide_fit_gives_its_result_and_its_errors(tmp_path, monkeypatch):
    random = np.random.default_rng(0)
    x, truth = random.normal(size=(1500, 510)), random.normal(size=510)
    matrix = write_matrix(tmp_path / "wide.npy", np.column_stack([x, x @ truth]))
    np.testing.assert_allclose(LinearRegressor().fit(matrix, target=-1).coef_, truth, atol=1e-9)
    monkeypatch.setattr(np.linalg, "cholesky", lambda _: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        LinearRegressor().fit(matrix, target=-1)
