from contextlib import ExitStack, contextmanager

import pytest
from hypothesis import settings

from mmapmatrix._base import configured
from mmapmatrix._cli import main
from tests.convert.stopping import taking_small_steps
from tests.native.forcing import INSTRUCTION_SETS, using_kernels

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(params=INSTRUCTION_SETS)
def kernel(request):
    """Runs the test with the kernels of each instruction set that this processor has."""
    with using_kernels(request.param):
        yield request.param


@pytest.fixture
def configure():
    """`configure(scan_bytes=100)` passes sizes in for the rest of the test."""
    with configured(), ExitStack() as stack:
        yield lambda **sizes: stack.enter_context(configured(**sizes))


@pytest.fixture
def small_steps():
    with taking_small_steps():
        yield


@pytest.fixture
def in_a_folder(tmp_path, monkeypatch):
    """Runs the test in an empty folder. The workers of `client` are in another, where a relative path fails."""
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def client(tmp_path_factory):
    """A Dask cluster of two worker processes."""
    with loopback_client(tmp_path_factory.mktemp("dask"), n_workers=2, threads_per_worker=1) as client:
        yield client


@pytest.fixture
def client_here(tmp_path_factory):
    """A Dask cluster whose worker is in this process, and so sees what a test has patched or registered."""
    with loopback_client(tmp_path_factory.mktemp("dask"), n_workers=1, processes=False, protocol="tcp://") as client:
        yield client


@contextmanager
def loopback_client(folder, **options):
    from distributed import Client, LocalCluster

    scheduler = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    options |= {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": scheduler, "silence_logs": 50}
    with (
        LocalCluster(local_directory=str(folder), **options) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def cli(capsys):
    """Runs the command in this process, and gives its exit status, output and error output."""

    def run(*arguments):
        with pytest.raises(SystemExit) as stopped:
            main([str(argument) for argument in arguments])
        return (stopped.value.code or 0, *capsys.readouterr())

    return run
