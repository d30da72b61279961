"""Fitting on a loopback cluster."""

import os
import signal

import numpy as np
import pytest

from mmapmatrix._load.encoder import Encoder
from mmapmatrix.regress import ElasticNetRegressor, LinearRegressor
from tests.regress.peers import Panel, Problem

pytestmark = [
    pytest.mark.filterwarnings("ignore:.* is missing in:mmapmatrix.MatrixWarning"),
    pytest.mark.filterwarnings("ignore:the best alpha:mmapmatrix.MatrixWarning"),
]


@pytest.fixture
def stored(in_a_folder, configure):
    configure(cluster_part_bytes=8000)
    return Problem.of(15, 900, 5).store("data.npy")


def test_the_model_is_that_of_one_machine(client, stored):
    matrix, arguments = stored
    rows = np.arange(900)
    for make, more in [
        (LinearRegressor, {}),
        (lambda: LinearRegressor([1, 10]), {"cv": [(rows[rows % 3 > 0], rows[::3])], "sample_weight": rows}),
        (lambda: ElasticNetRegressor([0.1, 1]), {"cv": matrix.folds(3, groups="day")}),
    ]:
        here, there = (make().fit(matrix, **arguments | more, client=each) for each in (None, client))
        for name in ("coef_", "intercept_", "mse_path_", "n_samples_seen_"):
            np.testing.assert_allclose(getattr(there, name), getattr(here, name), atol=1e-9)


def test_further_passes_for_collinear_categories_run_on_the_workers(client, configure):
    configure(cluster_part_bytes=4000)
    panel = Panel.of(1)
    frame = panel.frame.assign(b=panel.frame["b"] + 1e6 * panel.frame["shop"].cat.codes.astype(float))
    here, there = (LinearRegressor().fit(frame, **panel.arguments, client=each) for each in (None, client))
    np.testing.assert_allclose(there.coef_, here.coef_, rtol=1e-6)
    np.testing.assert_allclose(there.stderr_, here.stderr_, rtol=1e-7)


def test_errors_come_back_as_they_are(client):
    with pytest.raises(ValueError, match="infinite value in '0'"):
        LinearRegressor().fit([[1], [np.inf]], [1, 2], client=client)
    with pytest.raises(TypeError, match="distributed.Client, not str"):
        LinearRegressor().fit([[1], [2]], [1, 2], client="127.0.0.1")


def test_a_wide_matrix_gives_the_same_model_with_a_client(client):
    here, there = (ElasticNetRegressor(0.01).fit(np.eye(3, 300), [1, 2, 4], client=it) for it in (None, client))
    np.testing.assert_array_equal(there.coef_, here.coef_)


def test_a_worker_killed_in_the_middle_of_its_rows(client, stored, tmp_path):
    (matrix, arguments), killed = stored, str(tmp_path / "killed")

    def die_once_at_row_450():
        Encoder.usual_read = Encoder.read

        def read(self, run, real=Encoder.read):
            if 450 in run.rows.between(0, len(run)) and not os.path.exists(killed):
                os.mkdir(killed)
                os.kill(os.getpid(), signal.SIGKILL)
            return real(self, run)

        Encoder.read = read

    client.run(die_once_at_row_450)
    there = LinearRegressor([1, 10]).fit(matrix, **arguments, client=client)
    client.wait_for_workers(2)  # other tests share the cluster
    client.run(lambda: setattr(Encoder, "read", getattr(Encoder, "usual_read", Encoder.read)))
    here = LinearRegressor([1, 10]).fit(matrix, **arguments)
    assert os.path.exists(killed)
    assert there.n_samples_seen_ == here.n_samples_seen_
    np.testing.assert_allclose(there.coef_, here.coef_, atol=1e-10)
    np.testing.assert_allclose(there.mse_path_, here.mse_path_)
