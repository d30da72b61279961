"""One JupyterLab for all the tests, since it takes long to start. Each module writes its own files in `folder`."""

import pytest

from tests.jupyterlab.lab import notebook_in


@pytest.fixture(scope="session")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("lab")


@pytest.fixture(scope="session")
def lab(folder):
    with notebook_in(folder) as notebook:
        yield notebook


@pytest.fixture
def notebook(lab):
    lab.errors.clear()
    yield lab
    assert lab.hosts <= {"127.0.0.1", None}  # a blob has no host
    assert lab.errors == []
