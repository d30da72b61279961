from contextlib import ExitStack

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
def cli(capsys):
    """Runs the command in this process, and gives its exit status, output and error output."""

    def run(*arguments):
        with pytest.raises(SystemExit) as stopped:
            main([str(argument) for argument in arguments])
        return (stopped.value.code or 0, *capsys.readouterr())

    return run
